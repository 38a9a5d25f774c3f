"""A lattice on a cube, with its boundary condition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_choice, require_count, require_memory, require_positive

BOUNDARIES = ("dirichlet", "neumann", "periodic")
AXIS_NAMES = ("x", "y", "z")
MAX_CELLS = 2**28


@dataclass(frozen=True)
class Grid:
    """`nx` cells along each side of [origin, origin + length]^dim.

    Dirichlet sites are the nx + 1 cell edges, with u = 0 at both ends, as in (12). Periodic sites are the nx left
    edges. Neumann sites are the nx cell centres, so that every site has a whole cell of noise.
    """

    nx: int
    length: float = 1.0
    dim: int = 1
    boundary: str = "dirichlet"
    origin: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(  # as Python's numbers, since NumPy's overflow or round
            nx=require_count("nx", self.nx, least=2),
            dim=require_count("dim", self.dim, most=3),
            length=require_positive("length", self.length),
        )
        require_choice("boundary", self.boundary, BOUNDARIES)
        if not 1e-30 <= self.length <= 1e30:
            raise InputError(f"length is {self.length}; choose units that put it between 1e-30 and 1e30.")
        cells = self.nx**self.dim
        if cells > MAX_CELLS:
            raise InputError(f"The grid has {cells:.3g} cells, too many for memory; lower nx to {MAX_CELLS:,} cells.")
        if cells > 2**20:
            require_memory("The grid", 100 * cells, "lower nx")

    @property
    def dx(self) -> float:
        return self.length / self.nx

    @cached_property
    def x(self) -> Array:
        """The sites along one side."""
        first = 0.5 if self.boundary == "neumann" else 0.0
        return self.origin + self.dx * (first + np.arange(self.nx + (self.boundary == "dirichlet")))

    @property
    def axes(self) -> tuple[Array, ...]:
        return (self.x,) * self.dim

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.x.size,) * self.dim

    @property
    def free(self) -> tuple[slice, ...]:
        """The index of the sites that evolve."""
        return (slice(1, -1) if self.boundary == "dirichlet" else slice(None),) * self.dim


def coordinates(axes: tuple[Array, ...]) -> dict[str, Array]:
    """The variables x, y, z of a formula, shaped to broadcast over a frame."""
    return dict(zip(AXIS_NAMES, np.meshgrid(*axes, indexing="ij", sparse=True), strict=False))


def describe_site(axes: tuple[Array, ...], index: int) -> str:
    """Name the site with this flat index in a frame, as in "x = 0.5, y = 0"."""
    place = np.unravel_index(index, [axis.size for axis in axes])
    return ", ".join(f"{name} = {axis[i]:.6g}" for name, axis, i in zip(AXIS_NAMES, axes, place, strict=False))
