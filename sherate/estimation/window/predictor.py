"""The paper's predictor (5) and (18), before its regression on u.

    X = the integral of L^h u over |y - x0| < eps and t0 < s < t0 + eps,
    sample = (X - the same for the noiseless solution)^2 / normalizer.

The mean of the samples given u(x0, t0) = v estimates sigma^2(v). The point (x0, t0) is the window's anchor.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sherate._util.arrays import Array, Seed
from sherate._util.errors import InputError, require_choice, require_count, require_memory
from sherate._util.parallel import map_in_order, stop_if_abandoned
from sherate._util.progress import track
from sherate._util.seeds import root_seed
from sherate.estimation.window.anchors import place_anchors, window_on
from sherate.estimation.window.filtering import FilterPass, FilterPlan, Placed
from sherate.estimation.window.source import Source
from sherate.model.field import Field
from sherate.model.filter import Filter
from sherate.model.formula import Formula
from sherate.model.model import Model
from sherate.model.operator import Coefficients
from sherate.theory.setting import NORMALIZERS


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
    model: Model | None = None,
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
    field
        A `Field` on square cells. It must follow the linear equation: a reaction is refused.
    windows
        Pairs (h, eps), with h a whole number of cells and eps >= h^2.
    points
        Anchors in each path, rounded up to the same number at each of some 500 times, as far as the field has room.
    normalizer
        "paper" is (7) or (9), "simple" that of (16), and "exact" the window sum's variance for sigma = 1: the
        lattice's if the field was simulated here, and otherwise the equation's.
    stencil, edges
        "centred" is (17) with its missing 1/2, and "forward" is (3). "printed" edges are those of (15).
    model
        The operator and the noise, in place of the next three arguments. Its sigma is not used.
    diffusivity, drift
        The a and b in L^h: by default the simulation's own, or else 1/2 and 0. (17) as printed has diffusivity 1.
        A simulated field keeps its own normalizer, so other values show the bias of a wrong operator.
    beta, u0, boundary
        The model of a field that was not simulated here. Without `u0` no noiseless solution is subtracted.
    rng, threads
        The seed of the anchors, and the number of threads, on which the result does not depend.

    Returns
    -------
    list of Prediction
        One for each window.

    Examples
    --------
    >>> import sherate
    >>> field = sherate.stream(2, nx=64, t_end=0.25, dt=1 / 8192, frames=2049, paths=20, rng=0)
    >>> (found,) = sherate.predict(field, [(2 / 64, 2 / 64)], normalizer="exact", rng=0)
    >>> round(found.sigma_sq.mean())
    4
    """
    if not isinstance(field, Field):
        raise InputError(f"field is a {type(field).__name__}; give a Field, which sherate.as_field makes.")
    pairs = list(windows)
    if not pairs or any(np.shape(pair) != (2,) for pair in pairs):
        raise InputError("windows is not a list of pairs; give [(h, eps), ...].")
    require_count("points", points, most=10**8)
    require_choice("normalizer", normalizer, NORMALIZERS)
    source = Source.of(field, model, u0, boundary, diffusivity=diffusivity, drift=drift, beta=beta)
    fitted = [window_on(field, h, eps, edges) for h, eps in pairs]
    require_memory("The samples", 16.0 * points * field.paths * len(fitted), "ask for fewer points or paths")

    seed, placed, predictions = root_seed(rng), [], []
    for window in fitted:
        place = place_anchors(window, window.filter(source.operator, stencil), field, points, seed)
        placed += [place, Placed(Filter.point(field.dim), place.frames, place.sites)]
        sites = np.column_stack(np.unravel_index(np.ravel(place.sites), field.frame_shape))  # type: ignore[arg-type]
        t = field.t_start + field.dt * np.repeat(place.frames, len(sites) // len(place.frames))
        x = np.column_stack([axis[column] for axis, column in zip(field.axes, sites.T, strict=True)])
        u, sigma_sq = np.empty((2, field.paths, len(t)))
        divisor = source.normalizer(normalizer, window, stencil, t, sites)
        predictions.append(Prediction(window.h, window.eps, u, sigma_sq, t, x, divisor))
    plan = FilterPlan(placed, field.axes, field.dt, field.t_start)

    with track("Predictor", (field.paths + source.knows_u0) * plan.frames) as advance:

        def filtered(path: int | None) -> list[Array]:
            """Each window's sums and then u at its anchors, on a path or, for None, on the noiseless solution."""
            running, left = FilterPass(plan), plan.frames
            for block in source.noiseless_blocks() if path is None else field.blocks(path):
                stop_if_abandoned()
                running.feed(block)
                advance(min(len(block), left))
                if (left := left - len(block)) <= 0:
                    break
            return [values.ravel() for values in running.values]

        passes = map_in_order(filtered, chain([None] * source.knows_u0, range(field.paths)), threads)
        noiseless = next(passes)[::2] if source.knows_u0 else [np.zeros(())] * len(predictions)
        for path, values in enumerate(passes):
            for found, sums, u, mean in zip(predictions, values[::2], values[1::2], noiseless, strict=True):
                found.u[path], found.sigma_sq[path] = u, (sums - mean) ** 2 / found.normalizer
    return predictions
