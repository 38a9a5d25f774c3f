"""The equation Lu = sigma(u) W' with its initial value."""

from dataclasses import dataclass

import numpy as np

from sherate.core.arrays import Array
from sherate.core.errors import InputError
from sherate.model.formula import Formula, parse
from sherate.model.grid import AXIS_NAMES, Grid, coordinates, describe_site
from sherate.model.noise import check_noise
from sherate.model.operator import Coefficients, Operator
from sherate.model.sigma import Sigma, SigmaLike, as_sigma
from sherate.numerics.expression import Expression


@dataclass(frozen=True)
class Equation:
    sigma: Sigma
    operator: Operator
    beta: float | None
    u0: Expression

    @classmethod
    def parse(
        cls,
        sigma: SigmaLike,
        *,
        u0: Formula = 0,
        diffusivity: Coefficients = 0.5,
        drift: Coefficients = 0,
        beta: float | None = None,
        dim: int = 1,
    ) -> "Equation":
        check_noise(beta, dim)
        return cls(
            as_sigma(sigma), Operator.parse(diffusivity, drift, dim=dim), beta, parse(u0, AXIS_NAMES[:dim], "u0")
        )

    @property
    def dim(self) -> int:
        return self.operator.dim

    def initial_frame(self, grid: Grid) -> Array:
        frame = np.zeros(grid.shape)
        frame[grid.free] = self.u0(**coordinates(grid.axes))[grid.free]
        if not np.isfinite(frame).all():
            site = describe_site(grid.axes, int(np.isfinite(frame).argmin()))
            raise InputError(f"u0 is not finite at {site}; give a bounded initial value.")
        start = frame[grid.free].ravel()
        defined = np.isfinite(self.sigma(start))
        if not defined.all():
            value = start[defined.argmin()]
            raise InputError(f"sigma is not finite at the initial value u = {value:.6g}; change sigma or u0.")
        return frame
