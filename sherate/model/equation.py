"""A model with its initial value."""

from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.expression import Expression
from sherate.model.formula import Formula, parse
from sherate.model.grid import AXIS_NAMES, Grid, coordinates, describe_site
from sherate.model.model import Model
from sherate.model.noise import Noise
from sherate.model.operator import Operator
from sherate.model.sigma import Sigma, SigmaLike


@dataclass(frozen=True)
class Equation:
    model: Model
    u0: Expression

    @classmethod
    def of(cls, model: Model, u0: Formula = 0) -> "Equation":
        return cls(model, parse(u0, AXIS_NAMES[: model.dim], "u0"))

    def with_sigma(self, sigma: SigmaLike) -> "Equation":
        return Equation(self.model.replace(sigma=sigma), self.u0)

    @property
    def sigma(self) -> Sigma:
        return self.model.sigma

    @property
    def operator(self) -> Operator:
        return self.model.operator

    @property
    def noise(self) -> Noise:
        return self.model.noise

    @property
    def dim(self) -> int:
        return self.model.dim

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
        reacting = self.model.reaction(u=frame, t=0, **coordinates(grid.axes))[grid.free]
        if not np.isfinite(reacting).all():
            index = int(np.isfinite(reacting).argmin())
            site = describe_site(tuple(axis[grid.free[0]] for axis in grid.axes), index)
            raise InputError(
                f"The reaction is not finite at the start, where {site} and u = {start[index]:.6g}; change it or u0."
            )
        return frame
