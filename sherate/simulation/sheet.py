"""The caller's own noise: the increments of a Brownian sheet W, as standard normals z[path, step, site, ...].

    z = W(cell x step) / sqrt(dx^d dt)

The cell of site j is [j dx, (j + 1) dx] along each direction. So a Neumann site is at the centre of its cell, and a
periodic or Dirichlet site at its left edge, as in Gyongy's lattice scheme. The cells of a coarse grid are then unions
of those of a fine one, and the coarse normals are sums of the fine ones.

Coloured noise is the sheet convolved with the symmetric square root of its covariance. On a bounded grid that needs
the sheet beyond the boundary too, so z then covers a torus whose side is a whole multiple of the grid's.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Array, Index
from sherate._util.errors import InputError, require_choice, require_count
from sherate.model.field import Field
from sherate.model.grid import BOUNDARIES, Grid
from sherate.model.noise import Noise


def noise_shape(field: Field) -> tuple[int, ...]:
    """The shape [path, step, site, ...] of the `noise` that would drive the run of a simulated field.

    Parameters
    ----------
    field
        A field from `sherate.stream`, which costs nothing until it is read, or from `sherate.simulate`.

    Returns
    -------
    tuple of int
        White noise, and any noise on a periodic grid, has one value for each site of the grid. Coloured noise on a
        bounded grid has more, because the sheet beyond the boundary is felt inside.

    Examples
    --------
    >>> import sherate
    >>> sherate.noise_shape(sherate.stream(1, nx=16, t_end=0.25, paths=3))
    (3, 128, 17)
    >>> sherate.noise_shape(sherate.stream(1, nx=16, t_end=0.25, beta=0.5))
    (1, 128, 32)
    """
    made = field.provenance if isinstance(field, Field) else None
    if made is None:
        raise InputError("Only a simulated field has a shape of noise; give noise_shape the result of sherate.stream.")
    return (made.paths, round(made.t_end / made.dt), *sheet_shape(made.additive_model.noise, made.grid))


def coarsen_noise(noise: ArrayLike, *, space: int = 2, time: int | None = None, boundary: str = "dirichlet") -> Array:
    """Sum the normals of a fine grid into those of a coarse one, so that one Brownian sheet drives both.

    Parameters
    ----------
    noise
        Independent standard normals [path, step, site, ...], as `sherate.simulate` takes them.
    space
        The number of fine cells to a coarse cell, along each direction.
    time
        The number of fine steps to a coarse step. The default, `space` squared, keeps dt / dx^2 the same.
    boundary
        The boundary of both grids.

    Returns
    -------
    numpy.ndarray
        Independent standard normals for the grid with `nx / space` cells a side.

    Examples
    --------
    >>> import numpy as np, sherate
    >>> z = np.random.default_rng(0).standard_normal((1, 512, 33))
    >>> fine = sherate.simulate(1, nx=32, t_end=0.25, frames=2, noise=z)
    >>> coarse = sherate.simulate(1, nx=16, t_end=0.25, frames=2, noise=sherate.coarsen_noise(z))
    >>> fine.u[..., ::2].shape == coarse.u.shape  # and their difference is the strong error
    True
    """
    z, space = as_normals(noise), require_count("space", space)
    time = space**2 if time is None else require_count("time", time)
    paths, steps, *sides = z.shape
    # Of the nx + 1 Dirichlet sites the last has no cell. Its normal is never used, and is only carried along.
    spare = int(require_choice("boundary", boundary, BOUNDARIES) == "dirichlet" and sides[0] % space == 1)
    if steps % time or any((side - spare) % space or side < space for side in sides):
        raise InputError(
            f"noise of shape {z.shape} does not divide into {time} steps by {space} cells of a {boundary} grid; "
            "give its boundary, and a time and a space that divide its steps and its nx."
        )
    z = z.reshape(paths, steps // time, time, *sides).sum(2, dtype=float) / math.sqrt(time)
    for axis, side in enumerate(sides, start=2):
        starts = np.arange(0, side, space)
        counts = np.diff(starts, append=side).reshape(-1, *[1] * (z.ndim - 1 - axis))
        z = np.add.reduceat(z, starts, axis) / np.sqrt(counts)
    return z


def as_normals(noise: ArrayLike) -> Array:
    """Check that `noise` is an array [path, step, site, ...] of finite numbers."""
    try:
        z = np.asarray(noise)
    except ValueError:
        raise InputError("noise has rows of different lengths; give an array [path, step, site, ...].") from None
    if z.dtype.kind not in "fiu" or not 3 <= z.ndim <= 5 or not z.size:
        raise InputError(
            f"noise has shape {z.shape} and type {z.dtype}; give real numbers [path, step, site, ...], "
            "in the shape that sherate.noise_shape returns."
        )
    if np.ma.is_masked(noise) or not np.isfinite([z.min(), z.max()]).all():
        raise InputError("noise has values that are masked or not finite; give a standard normal for every site.")
    return z


def sheet_shape(noise: Noise, grid: Grid) -> tuple[int, ...]:
    """The shape of one step's normals."""
    if noise.independent or grid.boundary == "periodic":
        return grid.shape
    return (grid.nx * noise.embedding_factor(grid.length),) * grid.dim


def coloured(z: Array, noise: Noise, grid: Grid) -> Array:
    """Turn normals [..., site, ...] into the noise of the free sites, with variance 1 and the right correlations."""
    if not noise.independent:
        axes = tuple(range(-grid.dim, 0))
        modes = np.fft.rfftn(np.asarray(z, float), axes=axes) * _root_spectrum(noise, z.shape[-1], grid.dx)
        z = np.fft.irfftn(modes, z.shape[-grid.dim :], axes)
    free: Index = (..., *[slice(*grid.free[0].indices(grid.x.size))] * grid.dim)
    return z[free]


@lru_cache(maxsize=8)
def _root_spectrum(noise: Noise, torus: int, dx: float) -> Array:
    return np.asarray(np.sqrt(noise.torus_spectrum(torus, dx)[..., : torus // 2 + 1] / noise.cell_variance(dx)))
