"""The scheme (12) in plain NumPy. This is the specification, which the compiled kernel must equal step by step:

    u <- u + dt (sum a_ij D_ij u + sum b_i D_i u + f(u, x, t)) + sigma(u) sqrt(dt v) z.

D_i and D_ij are centred differences. v is the variance of the noise's average over a cell, which for white noise is
1 / dx, and z is the noise of a site, with variance 1. Every term is taken at the start of the step.

The differences are written out here, and not taken from `numerics.differences`, so that the check is independent.
"""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate.model.grid import Grid, coordinates
from sherate.model.model import Model
from sherate.simulation.sheet import coloured


def reference_step(model: Model, grid: Grid, frame: Array, t: float, dt: float, normals: Array) -> Array:
    """The frame at time t + dt, from `frame` at time `t` and one step's independent `normals`, as `noise=` has them."""
    u, dx = frame[grid.free], grid.dx
    where: dict[str, Array | float] = {"t": t, **coordinates((grid.x[grid.free[0]],) * grid.dim)}
    if grid.boundary == "dirichlet":
        padded = np.pad(u, 1, "constant")
    else:  # a mirror image across a Neumann boundary, which is half a cell from the last site
        padded = np.pad(u, 1, "edge" if grid.boundary == "neumann" else "wrap")

    def at(offset: Array) -> Array:
        return padded[tuple(slice(1 + cells, 1 + cells + len(u)) for cells in offset)]

    change = model.reaction(u=u, **where).copy()
    directions = np.eye(grid.dim, dtype=int)
    for i, e in enumerate(directions):
        change += model.operator.b[i](**where) * (at(e) - at(-e)) / (2 * dx)
        for j, other in enumerate(directions):
            if i == j:
                second = at(e) - 2 * u + at(-e)
            else:
                second = (at(e + other) - at(e - other) - at(other - e) + at(-e - other)) / 4
            change += model.operator.a[i][j](**where) * second / dx**2

    z = coloured(normals, model.noise, grid)
    following = np.zeros(grid.shape)
    following[grid.free] = u + dt * change + model.sigma(u) * math.sqrt(dt * model.noise.cell_variance(dx)) * z
    return following
