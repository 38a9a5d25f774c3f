"""The paper's predictor (5) and (18), before its regression on u: the squared window sum over its normalizer."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sherate._util.arrays import Array, Seed
from sherate._util.errors import InputError, require_choice, require_count, require_memory
from sherate._util.parallel import map_in_order, stop_if_abandoned
from sherate._util.progress import track
from sherate._util.seeds import root_seed
from sherate.estimation.window.filtering import FilterPass, FilterPlan, Placed
from sherate.estimation.window.window import Window
from sherate.model.equation import Equation
from sherate.model.field import Field
from sherate.model.filter import Filter
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import Model
from sherate.model.operator import Coefficients, Operator
from sherate.simulation._jit.streams import new_state
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import Noise, blocks
from sherate.theory.lattice import Lattice, variance_at_anchors
from sherate.theory.moments import window_moments
from sherate.theory.setting import NORMALIZERS

_MOST_TIMES = 500  # each costs a pass over a frame, where a further site costs nothing
_VALUES_UNDER_WAY = 2**22


@dataclass(frozen=True, eq=False)
class Prediction:
    """Samples of (18) for one window. Regress `sigma_sq` on `u`, with paths as groups, to get the predictor (5).

    Attributes
    ----------
    u, sigma_sq : [path, point]
        u at each anchor, and the sample there; NaN where the window meets a missing value.
    t, x : [point] and [point, direction]
        The anchors, in order of time. They are the same in every path.
    normalizer : [point]
        What the squared window sum was divided by.
    """

    h: float
    eps: float
    u: Array
    sigma_sq: Array
    t: Array
    x: Array
    normalizer: Array


def predict(
    field: Field,
    windows: Iterable[tuple[float, float]],
    *,
    points: int = 10_000,
    normalizer: str = "paper",
    stencil: str = "centred",
    edges: str = "fractional",
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    beta: float | None = None,
    u0: Formula | None = None,
    boundary: str | None = None,
    rng: Seed = None,
    threads: int | None = None,
) -> list[Prediction]:
    """Sample the predictor for every (h, eps) of `windows`, in one pass over each path of `field`.

    A window's anchors are spread evenly over the places where it fits, and do not depend on the other windows.

    Parameters
    ----------
    points
        Anchors in each path, rounded up to a whole number at each of at most 500 times.
    normalizer
        "paper" is (7) or (9), "simple" that of (16), and "exact" the window sum's variance for sigma = 1: the
        lattice's if the field was simulated here, and otherwise the equation's.
    stencil, edges
        "centred" is (17) with its missing 1/2, and "forward" is (3). "printed" edges are those of (15).
    diffusivity, drift
        The a and b in L^h: by default the simulation's own, or else 1/2 and 0. (17) as printed has diffusivity 1.
    beta, u0, boundary
        The model of a field that was not simulated here. Without `u0` no noiseless solution is subtracted.
    """
    if not isinstance(field, Field):
        raise InputError(f"field is a {type(field).__name__}; give a Field, which sherate.as_field makes.")
    pairs = list(windows)
    if not pairs or any(np.shape(pair) != (2,) for pair in pairs):
        raise InputError("windows is not a list of pairs; give [(h, eps), ...].")
    require_count("points", points, most=10**8)
    require_choice("normalizer", normalizer, NORMALIZERS)
    given: dict[str, Any] = {"diffusivity": diffusivity, "drift": drift, "beta": beta, "u0": u0, "boundary": boundary}
    given = {name: value for name, value in given.items() if value is not None}
    model: dict[str, Any] = {"diffusivity": 0.5, "drift": 0, "beta": None, "u0": None, "boundary": "dirichlet"}
    for name in ("beta", "boundary") if field.settings else ():
        if given.get(name, own := field.settings[name]) != own:
            raise InputError(f"{name} is {given[name]!r}, but the field was simulated with {own!r}; leave it out.")
    model |= {**given, **field.settings}
    used = model | given
    operator = Operator.parse(used["diffusivity"], used["drift"], dim=field.dim)
    equation = Equation.of(
        Model(0, diffusivity=model["diffusivity"], drift=model["drift"], beta=model["beta"], dim=field.dim),
        used["u0"] or 0,
    )
    lattice = _lattice(field, equation, model)
    frames = [_window(field, h, eps, edges) for h, eps in pairs]
    require_memory("The samples", 32.0 * points * field.paths * len(frames), "ask for fewer points or paths")

    seed, placed, anchors = root_seed(rng), [], []
    for window in frames:
        place = _place(window, window.filter(operator, stencil), field, points, seed)
        placed += [place, Placed(Filter.point(field.dim), place.frames, place.sites)]
        sites = np.column_stack(np.unravel_index(np.ravel(place.sites), field.frame_shape))  # type: ignore[arg-type]
        t = field.t_start + field.dt * np.repeat(place.frames, len(sites) // len(place.frames))
        known = bool(field.settings)
        anchors.append((t, sites, _normalizer(normalizer, window, stencil, lattice, t, sites, known=known)))
    plan = FilterPlan(placed, field.axes, field.dt, field.t_start)

    with track("Predictor", (field.paths + (used["u0"] is not None)) * plan.frames) as advance:

        def sums(path: int) -> list[Array]:
            running, left = FilterPass(plan), plan.frames
            for block in field.blocks(path) if path >= 0 else _noiseless(field, equation, lattice):
                stop_if_abandoned()
                running.feed(block)
                advance(min(len(block), left))
                if (left := left - len(block)) <= 0:
                    break
            return [values.ravel() for values in running.values]

        passes = list(map_in_order(sums, range(0 if used["u0"] is None else -1, field.paths), threads))
    noiseless = [0.0] * len(placed) if used["u0"] is None else passes.pop(0)
    predictions = []
    for number, (window, (t, sites, divisor)) in enumerate(zip(frames, anchors, strict=True)):
        window_sums, u = (np.stack([values[2 * number + part] for values in passes]) for part in (0, 1))
        x = np.column_stack([axis[column] for axis, column in zip(field.axes, sites.T, strict=True)])
        samples = (window_sums - noiseless[2 * number]) ** 2 / divisor
        predictions.append(Prediction(window.h, window.eps, u, samples, t, x, divisor))
    return predictions


def _window(field: Field, h: float, eps: float, edges: str) -> Window:
    window = Window(h, eps, field.dx, field.dt, field.dim, edges)
    if any(abs(np.ptp(axis) / (axis.size - 1) / field.dx - 1) > 1e-6 for axis in field.axes):
        raise InputError("The sites are spaced differently along each direction; resample the field to square cells.")
    width, time = field.dx * (min(field.frame_shape) - 1), field.dt * (field.frames - 1)
    if 2 * (eps + h) > width * (1 + 1e-9) or eps > time:
        raise _outside(window, field)
    return window


def _outside(window: Window, field: Field) -> InputError:
    width, time = field.dx * (min(field.frame_shape) - 1), field.dt * (field.frames - 1)
    return InputError(
        f"The window h = {window.h:g}, eps = {window.eps:g} reaches outside the field, which is {width:g} wide and "
        f"{time:g} long; give a smaller h or eps."
    )


def _place(window: Window, filter: Filter, field: Field, points: int, seed: int) -> Placed:
    """Draw one frame in each stratum of time, and at each frame one site in each stratum of space."""
    before, after = filter.reach
    room, starts = [size - before - after for size in field.frame_shape], field.frames - filter.frames.stop + 1
    if min(room) < 1 or starts < 1:
        raise _outside(window, field)
    under_way = math.prod(field.frame_shape) * min(1, len(filter.frames) / starts)
    times = min(
        points, starts, max(_MOST_TIMES, -(-points // math.prod(room))), max(1, int(_VALUES_UNDER_WAY / under_way))
    )
    count = min(-(-points // times), math.prod(room))
    random = np.random.default_rng(seed)

    def strata(size: int, parts: int, rows: int) -> Array:
        ends = np.arange(parts + 1) * size // parts
        return np.asarray(ends[:-1] + random.random((rows, parts)) * np.diff(ends), int)

    frames, inner = strata(starts, times, 1)[0], np.unravel_index(strata(math.prod(room), count, times), room)
    return Placed(filter, frames, np.ravel_multi_index([index + before for index in inner], field.frame_shape))


def _lattice(field: Field, equation: Equation, model: dict[str, Any]) -> Lattice:
    """The scheme that made the field, or else ours on the field's own sites."""
    if field.settings:
        grid = Grid(model["nx"], model["length"], field.dim, model["boundary"])
        return Lattice(
            equation.operator, grid, model["dt"], equation.noise, round(field.dt / model["dt"]), model["stride"]
        )
    cells = max(field.frame_shape) - (model["boundary"] == "dirichlet")
    origin = float(field.x[0]) - field.dx / 2 * (model["boundary"] == "neumann")
    if (model["u0"] is not None or equation.operator.variables) and any(
        axis.shape != field.x.shape or not np.allclose(axis, field.x) for axis in field.axes
    ):
        raise InputError("u0 and variable coefficients need the same positions along each direction; crop the field.")
    grid = Grid(cells, cells * field.dx, field.dim, model["boundary"], origin)
    limit = equation.operator.extremes(grid.axes, field.t_start + field.frames * field.dt).stable_step(grid.dx)
    every = math.ceil(2 * field.dt / limit - 1e-9)
    return Lattice(equation.operator, grid, field.dt / every, equation.noise, every)


def _noiseless(field: Field, equation: Equation, lattice: Lattice) -> Iterator[Array]:
    scheme = Scheme(equation, lattice.grid)
    solution = Solution(scheme, equation.initial_frame(lattice.grid), field.t_start)
    for (block,) in blocks([solution], Noise(scheme, new_state(0)), lattice.dt, field.frames, lattice.every):
        yield block[(slice(None), *[slice(None, None, lattice.stride)] * field.dim)]


def _normalizer(
    name: str, window: Window, stencil: str, lattice: Lattice, t: Array, sites: Array, *, known: bool
) -> Array:
    operator, step = lattice.operator, math.sqrt(window.lag * window.dt)
    heat = operator.heat_diffusivity
    on_paper = name == "paper" or (not known and math.isclose(step, window.h, rel_tol=1e-3))
    if name == "simple" or (heat is not None and on_paper):
        moments = window_moments(
            step,
            max(window.eps, step**2),
            beta=getattr(lattice.noise, "beta", None),
            dim=window.dim,
            t0=max(float(np.median(t)), 0),
            stencil=stencil,
            diffusivity=heat or 0.5,
        )
        return np.full(len(t), {"paper": moments.m_sq, "simple": moments.simple_sq}.get(name, moments.second_moment))
    filter = window.fresh_part(operator, lattice.every) if name == "paper" else window.filter(operator, stencil)
    return variance_at_anchors(filter, lattice, t, sites)
