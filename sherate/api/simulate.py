"""`sherate simulate`."""

import dataclasses
from os import PathLike
from pathlib import Path

from numpy.typing import ArrayLike, DTypeLike

from sherate._util.arrays import Seed
from sherate._util.parallel import thread_count
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.model import ModelLike
from sherate.model.operator import Coefficients
from sherate.simulation.ensemble import stream
from sherate.simulation.paths import Paths


def simulate(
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
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> Field:
    """Simulate the equation by the scheme (12). The defaults are the paper's model (11).

    Parameters
    ----------
    sigma
        A `Model`; or its sigma, as a formula in u, a number, "sigma1" ... "sigma7" or a Python function. Beside
        a `Model`, an argument that contradicts it is refused.
    reaction
        The f of du/dt = a u_xx + b u_x + f + sigma(u) W', as a formula in u, x, y, z and t; by default 0.
    diffusivity, drift
        The a and b of (2), as formulas in x, y, z and t; by default 1/2 and 0.
    beta, correlation_length
        Riesz noise with covariance |x - y|^-beta, or smooth noise with this length. With neither, it is white.
    dim, nx, length
        `nx` cells along each side of [0, length]^dim: by default 512, 64 or 16 in dimension 1 (the default), 2 or 3.
    boundary
        "dirichlet" (u = 0), "neumann" or "periodic".
    u0
        The initial value, as a formula in x, y and z.
    t_end, dt
        The final time, and the longest step allowed, which is shortened if the frames would miss it. By default it
        is half the stability limit, or less if the reaction, a coefficient or a steep sigma needs it.
    paths
        The number of independent paths: by default 1, or as many as `noise` has.
    frames, stride
        Keep `frames` frames evenly from 0 to `t_end`, at every `stride`-th site. By default frames are close enough
        to estimate sigma from, within 1e7 values a path.
    dtype
        The type of the values, "float64" or "float32". Steps are taken in single precision only where that is safe.
    rng
        The seed. Path k depends on the seed and on k alone.
    noise
        Your own independent standard normals [path, step, site, ...], used in place of `rng`. They set the number of
        steps. See `noise_shape` and `coarsen_noise`.
    out
        A .npz or .nc file to which the values are streamed, so that the run may be larger than memory.
    overwrite
        Replace `out` even if it is not a field that sherate simulated.
    threads
        Threads to use; by default all cores. The values do not depend on it.

    Returns
    -------
    Field
        The values `u[path, time, x, ...]`, in memory unless `out` is given, with their times and sites.

    Examples
    --------
    >>> import sherate
    >>> allen_cahn = sherate.simulate(0.6, reaction="u - u**3", u0=0, nx=64, t_end=0.1, paths=4, frames=11, rng=0)
    >>> allen_cahn.u.shape
    (4, 11, 65)
    """
    field = stream(
        sigma,
        reaction=reaction,
        diffusivity=diffusivity,
        drift=drift,
        beta=beta,
        correlation_length=correlation_length,
        dim=dim,
        nx=nx,
        length=length,
        boundary=boundary,
        u0=u0,
        t_end=t_end,
        dt=dt,
        paths=paths,
        frames=frames,
        stride=stride,
        dtype=dtype,
        rng=rng,
        noise=noise,
    )
    assert isinstance(field.blocks, Paths)
    threads = thread_count(threads)
    run = dataclasses.replace(field.blocks, threads=max(1, threads // field.paths))
    field, threads = dataclasses.replace(field, blocks=run), min(threads, field.paths)
    if out is not None:
        from sherate.io.fields import write_field

        write_field(field, Path(out), threads=threads, overwrite=overwrite)
        return field
    values = run.load_together(field.paths, threads) if min(run.together, field.paths) > 1 else field.load(threads)
    held = dataclasses.replace(field, blocks=Field.of(values, dt=field.dt, axes=field.axes).blocks)
    vars(held)["u"] = values  # spares the cached property a second copy
    return held
