"""Independent paths of the equation, as a field that is simulated while it is read."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sherate._util.arrays import Array, Seed
from sherate._util.errors import InputError, require_choice, require_count, require_positive
from sherate._util.seeds import root_seed
from sherate.model.equation import Equation
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import ModelLike, as_model
from sherate.model.operator import Coefficients
from sherate.model.provenance import Provenance
from sherate.simulation.paths import Paths
from sherate.simulation.sheet import as_normals, sheet_shape
from sherate.simulation.stability import Stability
from sherate.simulation.timetable import Timetable

_DEFAULT_NX = {1: 512, 2: 64, 3: 16}


def stream(
    sigma: ModelLike,
    *,
    reaction: Formula | None = None,
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    beta: float | None = None,
    correlation_length: float | None = None,
    dim: int | None = None,
    nx: int | None = None,
    length: float = 1.0,
    boundary: str = "dirichlet",
    u0: Formula = 6,
    t_end: float = 1.0,
    dt: float | None = None,
    paths: int | None = None,
    frames: int | None = None,
    stride: int = 1,
    dtype: DTypeLike = "float64",
    rng: Seed = None,
    noise: ArrayLike | None = None,
) -> Field:
    """Set up a simulation by the scheme (12), to be computed while it is read. The defaults are the model (11).

    Parameters
    ----------
    sigma, reaction, diffusivity, drift, beta, correlation_length, dim
        A `Model`, or sigma and the other parts of one, as for `simulate`.
    nx, length, boundary, u0, t_end, dt
        The grid, the initial value, the final time and the longest step, as for `simulate`.
    paths, frames, stride, dtype
        What is kept, as for `simulate`.
    rng, noise
        The seed, or your own standard normals, as for `simulate`. They are not copied, so leave them unchanged.

    Returns
    -------
    Field
        Each reading of a path simulates it again, to the same bits, in the memory of a few frames.

    Examples
    --------
    >>> import sherate
    >>> field = sherate.stream("sigma3", nx=64, t_end=0.1, frames=101, rng=0)
    >>> sum(len(block) for block in field.blocks(0))
    101
    """
    model = as_model(
        sigma,
        reaction=reaction,
        diffusivity=diffusivity,
        drift=drift,
        beta=beta,
        correlation_length=correlation_length,
        dim=dim,
    )
    equation = Equation.of(model, u0)
    grid = Grid(_DEFAULT_NX[model.dim] if nx is None else nx, length, model.dim, boundary)
    t_end, dt = require_positive("t_end", t_end), None if dt is None else require_positive("dt", dt)
    stride = require_count("stride", stride, most=grid.x.size - 1)
    with suppress(TypeError, ValueError):
        dtype = np.dtype(dtype).name
    dtype = require_choice("dtype", dtype, ("float64", "float32"))
    model.noise.cell_variance(grid.dx)  # refuses a correlation length of too many cells
    if noise is not None and rng is not None:
        raise InputError("Both rng and noise were given, and noise leaves nothing to draw; give one of them.")
    normals = None if noise is None else as_normals(noise)
    paths = require_count("paths", (1 if normals is None else len(normals)) if paths is None else paths, most=10**9)

    stability = Stability.of(equation, grid, equation.initial_frame(grid), t_end)
    axes = tuple(axis[::stride] for axis in grid.axes)
    kept = math.prod(axis.size for axis in axes)
    randomness: int | Array
    if normals is None:
        randomness = root_seed(rng)
        table = Timetable.of(stability, t_end, dt, frames, cells=paths * grid.nx**grid.dim, kept=kept)
    else:
        randomness, steps = normals, normals.shape[1]
        if normals.shape != (needed := (paths, steps, *sheet_shape(model.noise, grid))):
            raise InputError(
                f"noise has shape {normals.shape}, and this run, with nx = {grid.nx} and a {grid.boundary} boundary, "
                f"needs [path, step, site, ...] of shape {needed}; sherate.noise_shape gives it."
            )
        table = Timetable.of_steps(stability, t_end, dt, frames, steps=steps, kept=kept)

    described = {**model.arguments, "sigma": model.sigma.label, "u0": u0}
    provenance = Provenance(
        **{name: _plain(value) for name, value in described.items()},
        nx=grid.nx,
        t_end=t_end,
        dt=table.dt,
        length=grid.length,
        boundary=grid.boundary,
        paths=paths,
        frames=table.frames,
        stride=stride,
        dtype=dtype,
        rng=randomness if isinstance(randomness, int) else None,
    )
    blocks = Paths(equation, grid, stability, table, randomness, stride, dtype)
    return Field(blocks, paths, table.frames, table.dt * table.every, axes, dtype=dtype, provenance=provenance)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's, which a file can store as JSON."""
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
