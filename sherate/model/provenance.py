"""How a simulated field was made."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sherate._util.errors import InputError, require_count, require_positive
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import Model
from sherate.model.operator import Coefficients


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The arguments of `sherate.simulate` that made a field. A file stores them as its `settings`.

    `dt` is the step that was taken. `sigma` is text: the formula, or the name of a Python function. `rng` is the seed,
    or None if the caller gave the noise.
    """

    sigma: str
    nx: int
    t_end: float
    dt: float
    length: float
    u0: Formula
    boundary: str
    diffusivity: Coefficients
    drift: Coefficients
    beta: float | None
    dim: int
    paths: int
    frames: int
    stride: int
    dtype: str
    rng: int | None
    reaction: Formula = 0
    correlation_length: float | None = None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Provenance | None":
        """Read what a file stores; None if that does not describe a simulation."""
        try:
            provenance = cls(**settings)
            require_count("stride", provenance.stride)
            require_positive("dt", provenance.dt)
            require_positive("t_end", provenance.t_end)
            return provenance if provenance.grid.dim == provenance.additive_model.dim else None
        except (TypeError, InputError):
            return None

    @property
    def settings(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @cached_property
    def grid(self) -> Grid:
        """The lattice of the simulation, of which the field keeps every `stride`-th site."""
        return Grid(self.nx, self.length, self.dim, self.boundary)

    @cached_property
    def additive_model(self) -> Model:
        """The model with sigma = 1: all that an estimator of sigma may know."""
        return Model(
            1,
            reaction=self.reaction,
            diffusivity=self.diffusivity,
            drift=self.drift,
            beta=self.beta,
            correlation_length=self.correlation_length,
            dim=self.dim,
        )
