"""Independent paths of the equation, as a field that is simulated while it is read."""

import math
from collections.abc import Iterator

import numpy as np

from sherate._util.arrays import Array, Index, Seed
from sherate._util.errors import InputError, require_choice, require_count, require_positive
from sherate._util.seeds import root_seed
from sherate.model.equation import Equation
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import Model
from sherate.model.operator import Coefficients
from sherate.model.provenance import Provenance
from sherate.model.sigma import SigmaLike
from sherate.simulation._jit.streams import new_state
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import Noise, blocks

MAX_UPDATES = 1e15  # weeks of one core
_DEFAULT_VALUES_A_PATH = 10**7
_ROUNDING = 1e-9


def stream(
    sigma: SigmaLike,
    *,
    nx: int | None = None,
    t_end: float = 1.0,
    dt: float | None = None,
    length: float = 1.0,
    u0: Formula = 6,
    boundary: str = "dirichlet",
    diffusivity: Coefficients = 0.5,
    drift: Coefficients = 0,
    beta: float | None = None,
    dim: int = 1,
    paths: int = 1,
    frames: int | None = None,
    stride: int = 1,
    dtype: str = "float64",
    rng: Seed = None,
) -> Field:
    """Set up Lu = sigma(u) W' by the scheme (12). Nothing is computed until the field is read.

    The defaults are the model (11). Each reading of a path simulates it again, to the same bits, in the memory of a
    few frames. Path k depends on the seed and on k alone.

    Parameters
    ----------
    sigma
        A formula in u, "sigma1" ... "sigma7", or a Python function.
    nx, length, dim, boundary
        `nx` cells along each side of [0, length]^dim: by default 512, 64 or 16 in dimension 1, 2 or 3.
        The boundary is "dirichlet" (u = 0), "neumann" or "periodic".
    dt
        The longest step allowed; by default half the stability limit. It is shortened if frames would miss it.
    u0, diffusivity, drift
        Formulas in x, y, z (and t) for the initial value and for the a and b of (2).
    beta
        Riesz noise with covariance |x - y|^-beta; None for white noise.
    frames, stride
        Keep `frames` frames evenly from 0 to `t_end`, at every `stride`-th site. By default frames are close enough
        to estimate sigma from, within 1e7 values a path.
    """
    equation = Equation.of(Model(sigma, diffusivity=diffusivity, drift=drift, beta=beta, dim=dim), u0)
    nx = (512, 64, 16)[dim - 1] if nx is None else nx
    grid = Grid(nx, length, dim, boundary)
    require_count("paths", paths, most=10**9)
    require_count("stride", stride, most=grid.x.size - 1)
    kind = np.dtype(require_choice("dtype", getattr(dtype, "__name__", str(dtype)), ("float64", "float32")))
    limit = equation.operator.extremes(grid.axes, require_positive("t_end", t_end)).stable_step(grid.dx)
    if dt is not None and require_positive("dt", dt) > limit * (1 + _ROUNDING):
        raise InputError(f"The step dt = {dt:.6g} is unstable; the largest stable step is {limit:.12g}.")
    needed = t_end / (dt or limit / 2)
    if not needed * paths * nx**dim <= MAX_UPDATES:
        raise InputError(
            f"This run takes {needed * paths * nx**dim:.3g} cell-updates, past the limit of {MAX_UPDATES:.0e}; "
            "lower nx, t_end or paths."
        )
    steps = max(1, math.ceil(needed * (1 - _ROUNDING)))
    axes = tuple(axis[::stride] for axis in grid.axes)
    if frames is None:
        on_the_step = dt is not None and steps <= needed * (1 + _ROUNDING)
        frames = _default_frames(steps, t_end / limit, axes[0].size ** dim, on_the_step=on_the_step)
    every = math.ceil(steps / (require_count("frames", frames, least=2, most=10**10) - 1))
    frame_count, step = frames, t_end / (every * (frames - 1))
    scheme, start, seed = Scheme(equation, grid, kind), equation.initial_frame(grid), root_seed(rng)
    initial, idle = Solution(scheme, start), list[Solution]()
    kept: Index = (..., *[slice(None, None, stride)] * dim)

    def read(path: int) -> Iterator[Array]:
        try:
            solution = idle.pop()
            solution.return_to(initial)
        except IndexError:
            solution = Solution(scheme, start)
        for (block,) in blocks([solution], Noise(scheme, new_state(seed, path)), step, frame_count, every):
            yield block[kept]
        idle.append(solution)

    provenance = Provenance(
        **{**equation.model.arguments, "sigma": equation.sigma.label},
        nx=nx,
        t_end=t_end,
        dt=step,
        length=length,
        u0=u0,
        boundary=boundary,
        paths=paths,
        frames=frames,
        stride=stride,
        dtype=kind.name,
        rng=seed,
    )
    return Field(read, paths, frames, step * every, axes, dtype=kind.name, provenance=provenance)


def _default_frames(steps: int, limit_steps: float, frame_size: int, *, on_the_step: bool) -> int:
    """A frame for each 16 steps at the stability limit, where a dt / dx^2 = 8, and at least 257 frames."""
    wanted = max(1, min(steps, max(256, math.ceil(limit_steps / 16)), _DEFAULT_VALUES_A_PATH // frame_size))
    if on_the_step:  # keep the caller's step exactly, if some nearby number of frames divides the run
        for intervals in range(wanted, wanted // 8, -1):
            if steps % intervals == 0:
                return intervals + 1
    return steps // math.ceil(steps / wanted) + 1
