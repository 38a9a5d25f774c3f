"""Where a grid's sites and their ghosts lie in the kernel's flat buffers.

A ghost is a site just outside the grid that holds a copy: of the far side (periodic), of its neighbour (Neumann), or of
the zero at the start of the buffer (Dirichlet). On a line of n free sites a buffer is

    0 | ghost, u_1 ... u_n, ghost | room to overshoot

In more dimensions the padded frame is flattened, so that the neighbours along an axis are one stride away.
"""

import math

import numpy as np

from sherate._util.arrays import Array, Index
from sherate.model.grid import Grid
from sherate.simulation._jit.machine_code import aligned
from sherate.simulation._jit.simd import WHOLE, Kind
from sherate.simulation._jit.streams import DRAW

_GHOST_RULE = {"periodic": "wrap", "neumann": "edge"}


class Layout:
    """A buffer is one zero, the frame with its ghosts, and room for the kernel to overshoot.

    The kernel counts from `first`, the place of the first free site, and updates `span` places.
    `ghosts` has a row (ghost, original) for each copy that imposes the boundary condition.
    `visible` picks a frame out of a padded one; on a Dirichlet grid the ghosts are the boundary's own sites.
    """

    def __init__(self, grid: Grid, kind: Kind) -> None:
        self.grid, self.kind = grid, kind
        self.sites = grid.x[grid.free[0]].size
        self.padded = (self.sites + 2,) * grid.dim
        self.frame_size = math.prod(self.padded)
        self.strides = [(self.sites + 2) ** power for power in range(grid.dim - 1, -1, -1)]
        self.first = 1 + sum(self.strides)
        needed = (self.sites - 1) * sum(self.strides) + 1
        self.draw = DRAW // 2 if needed <= DRAW // 2 else DRAW  # a short row would waste half of a whole draw
        self.span = math.ceil(needed / self.draw) * self.draw
        self.size = 2 * self.first + self.span
        self.inner: Index = (..., *[slice(1, -1)] * grid.dim)
        self.visible: Index = (...,) if grid.boundary == "dirichlet" else self.inner
        places = 1 + np.arange(self.frame_size).reshape(self.padded)
        originals = np.pad(places[self.inner], 1, _GHOST_RULE.get(grid.boundary, "constant"))  # type: ignore[call-overload]
        is_ghost = originals != places
        self.ghosts = (np.stack([places[is_ghost], originals[is_ghost]], axis=1) - self.first).astype(WHOLE)

    def buffer(self, frame: Array | None = None) -> Array:
        buffer = aligned(self.size, self.kind, self.first)
        if frame is not None:
            self.frame(buffer)[self.grid.free] = frame[self.grid.free]
            buffer[self.first + self.ghosts[:, 0]] = buffer[self.first + self.ghosts[:, 1]]
        return buffer

    def frame(self, buffer: Array) -> Array:
        return buffer[1 : 1 + self.frame_size].reshape(self.padded)[self.visible]

    def free_sites(self, rows: Array) -> Array:
        """View `rows[..., span]` as [..., x, y, z] over the free sites."""
        shape = (*rows.shape[:-1], *[self.sites] * self.grid.dim)
        strides = (*rows.strides[:-1], *(stride * rows.itemsize for stride in self.strides))
        return np.lib.stride_tricks.as_strided(rows, shape, strides)
