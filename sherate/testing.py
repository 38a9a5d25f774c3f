"""Assert an order of convergence in any test suite. Importing this loads neither Numba nor Matplotlib.

Each assertion makes one error a level, fits it, and takes the verdict that `sherate rate` would (`stats.verdict`).
"""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import exprel

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_finite, require_positive
from sherate.stats.inputs import as_reals
from sherate.stats.level_errors import LevelErrors, samples_by_level, strong_errors, weak_errors
from sherate.stats.order_claim import OrderClaim
from sherate.stats.rate_fit import RateFit, level_text, require_steps

__all__ = ["RateFit", "assert_rate", "assert_self_convergence", "assert_weak_rate"]

_LEAST_LEVELS = 3
_RESOLVED = 5.0  # standard errors between a weak error and 0; nearer than that its logarithm is far from normal
# How far the logs of the ratios of steps may differ. Differences of random paths cannot be corrected for it.
_UNEVEN_RATIOS, _UNEVEN_RANDOM_RATIOS = 0.15, 0.05


def assert_rate(
    h: ArrayLike,
    errors: ArrayLike,
    *,
    at_least: float,
    at_most: float | None = None,
    p: float = 2,
    alpha: float = 0.01,
    margin: float | None = None,
    floor: float = 0.0,
) -> RateFit:
    """Assert that an error falls like h^s as h falls, with s at least `at_least`.

    Parameters
    ----------
    h : [level]
        At least three step sizes, in any order and ratio.
    errors : [level] or [level, replicate]
        Absolute errors against the exact solution, or against a reference far finer than every level. Replicates are
        independent of each other; within one, the levels may share their noise. Levels may have unequal numbers.
    at_least, at_most
        The claimed order. Without `at_most`, faster convergence passes.
    p
        The error of a level is (mean of errors^p)^(1/p).
    alpha
        The most that two risks may be: of calling a true claim false, and of passing an order that misses the claim
        by `margin` or more. It applies to replicates; one number a level is taken as exact.
    margin
        How far from the claim an order may lie and escape notice. The default is 15% of the claim.
    floor
        Errors at or below this are rounding. The finest levels that have reached it are left out.

    Returns
    -------
    RateFit
        The fit: its `exponent`, `interval`, `local_slopes`, `trend` and `limit`.

    Raises
    ------
    AssertionError
        If the order is wrong or the data cannot decide. The message says which, and holds the table of local slopes.
    InputError
        For input that no order can be fitted to, such as an error that is NaN or negative.

    Examples
    --------
    >>> import math
    >>> from sherate.testing import assert_rate
    >>> n = [8, 16, 32, 64, 128]
    >>> errors = [math.e - (1 + 1 / k) ** k for k in n]
    >>> round(assert_rate([1 / k for k in n], errors, at_least=1, at_most=1).limit, 2)
    1.0
    """
    __tracebackhide__ = True
    claim, steps = OrderClaim.of(at_least, at_most, alpha, margin), require_steps(h, least=_LEAST_LEVELS)
    levels = strong_errors(steps, samples_by_level("errors", steps, errors), require_positive("p", p))
    return claim.require(_above_floor(levels, floor))


def assert_self_convergence(
    h: ArrayLike,
    values: ArrayLike,
    *,
    at_least: float,
    at_most: float | None = None,
    replicates: bool = False,
    p: float = 2,
    alpha: float = 0.01,
    margin: float | None = None,
    floor: float = 0.0,
) -> RateFit:
    """Assert the order of a solver that has no exact solution, from the differences between neighbouring levels.

    If the error is C h^s, those differences fall like h^s too. This shows how fast the values settle, and not that
    they settle on the right answer.

    Parameters
    ----------
    h : [level]
        At least four step sizes, in any order, each about the same multiple of the next: 9, 17, 33 and 65 cells will
        do, and 10, 20, 30 and 40 will not.
    values : [level, ...]
        The solver's result at each level: a number, or an array at the points that all the levels share.
    replicates
        Whether the second axis counts independent random paths, each driven by the same noise at every level.
    p
        A difference is measured by (mean of |difference|^p)^(1/p), over all the other axes.
    at_least, at_most, alpha, margin, floor
        As for `assert_rate`. The floor applies to the differences.

    Returns
    -------
    RateFit
        The fit of the differences, each placed at the coarser of its two steps.

    Examples
    --------
    >>> from sherate.testing import assert_self_convergence
    >>> n = [16, 32, 64, 128, 256]
    >>> round(assert_self_convergence([1 / k for k in n], [(1 + 1 / k) ** k for k in n], at_least=1).limit, 2)
    1.0
    """
    __tracebackhide__ = True
    claim, steps = OrderClaim.of(at_least, at_most, alpha, margin), require_steps(h, least=_LEAST_LEVELS + 1)
    coarser, sizes = _differences(steps, values, require_positive("p", p), replicates=replicates)
    log_ratios = _log_ratios(steps, _UNEVEN_RANDOM_RATIOS if replicates else _UNEVEN_RATIOS)
    levels = _above_floor(strong_errors(coarser, samples_by_level("values", coarser, sizes), p), floor)
    return claim.require(levels if replicates else _at_one_ratio(levels, log_ratios[: len(levels.h)]))


def assert_weak_rate(
    h: ArrayLike,
    differences: ArrayLike,
    *,
    at_least: float,
    at_most: float | None = None,
    alpha: float = 0.01,
    margin: float | None = None,
) -> RateFit:
    """Assert the weak order of a stochastic solver: how fast the mean of a signed difference falls with h.

    Levels where that mean is lost in its own sampling error are left out, and so are those before a change of sign.

    Parameters
    ----------
    h : [level]
        At least three step sizes, in any order and ratio.
    differences : [level, replicate]
        Signed: f(solver's path) less f(exact path on the same noise), or less the exact mean of f. The first has far
        less noise. Levels may have unequal numbers of replicates.
    at_least, at_most, alpha, margin
        As for `assert_rate`.

    Returns
    -------
    RateFit
        The fit of the absolute means, over the levels that decided.

    Examples
    --------
    >>> import numpy as np
    >>> from sherate.testing import assert_weak_rate
    >>> h = 2.0 ** -np.arange(2, 7)[:, None]
    >>> differences = h + h**0.5 * np.random.default_rng(0).normal(size=(5, 100_000))
    >>> round(assert_weak_rate(h.ravel(), differences, at_least=1).exponent, 1)
    1.0
    """
    __tracebackhide__ = True
    claim, steps = OrderClaim.of(at_least, at_most, alpha, margin), require_steps(h, least=_LEAST_LEVELS)
    levels = _clear_of_noise(steps, samples_by_level("differences", steps, differences))
    # Noise grows as h falls, so the finest levels may only blur the fit. They go while noise is their one objection.
    tries = range(len(levels.h), _LEAST_LEVELS - 1, -1)
    shared = dataclasses.replace(claim, alpha=alpha / len(tries))
    failures = []
    for count in tries:
        fit, failure = shared.examine(levels[:count])
        if failure is None:
            return fit
        failures.append(failure)
        if not failure.noisy:
            break
    raise AssertionError(failures[0].message)


def _clear_of_noise(steps: Array, samples: list[Array]) -> LevelErrors:
    """The finest run of consecutive levels whose weak errors have one sign and stand clear of their noise."""
    __tracebackhide__ = True
    order = np.argsort(-steps)
    levels = weak_errors(steps, samples)[order]
    if not levels.sampled:
        raise InputError("differences has one number a level; give [level, replicate], or use assert_rate.")
    clear = levels.error > _RESOLVED * levels.standard_error
    signs = np.sign([samples[level].mean() for level in order]) * clear
    stop = 1 + np.flatnonzero(clear).max(initial=-1)
    start = 1 + np.flatnonzero(signs[:stop] != signs[stop - 1]).max(initial=-1)
    if stop - start < _LEAST_LEVELS:
        found = ", ".join(
            f"{samples[level].mean():.2g} +- {spread:.1g}"
            for level, spread in zip(order, levels.standard_error, strict=True)
        )
        raise AssertionError(
            f"Inconclusive: the weak errors are {found}, and an order needs {_LEAST_LEVELS} in a row with one sign, "
            f"each {_RESOLVED:g} standard errors from 0. Subtract the exact solution on the same noise, or add "
            "replicates or levels."
        )
    return levels[start:stop]


def _above_floor(levels: LevelErrors, floor: float) -> LevelErrors:
    """Drop the finest levels that have reached `floor`, and refuse an error that has no logarithm."""
    __tracebackhide__ = True
    if require_finite("floor", floor) < 0:
        raise InputError(f"floor is {floor}; give 0 or more.")
    kept = levels.h >= levels.h[levels.error > floor].min(initial=math.inf) if floor else levels.h > 0
    for level in np.flatnonzero(kept & (levels.left_out.min(axis=0) == 0)).tolist():
        if levels.error[level]:
            place = level_text(levels.h, level)
            raise InputError(f"The error at {place} rests on one replicate alone; give more replicates.")
        raise InputError(
            f"The error at {level_text(levels.h, level)} is 0, which has no logarithm. If it is rounding, give a "
            "floor. If this level is the reference, use assert_self_convergence. If the method is exact here, take "
            "another problem."
        )
    if kept.sum() < _LEAST_LEVELS:
        raise AssertionError(
            f"Inconclusive: only {kept.sum()} levels have errors above the floor of {floor:.2g}, and an order needs "
            f"{_LEAST_LEVELS}. Add coarser levels, or take a harder problem."
        )
    return levels[kept]


def _log_ratios(steps: Array, room: float) -> Array:
    """The log of each step over the next finer one, from the coarsest. They may differ by the share `room`."""
    logs: Array = np.diff(np.log(np.sort(steps)))[::-1]
    if np.ptp(logs) > room * logs.min():
        raise InputError(
            f"The ratios between the steps run from {math.exp(logs.min()):.4g} to {math.exp(logs.max()):.4g}, so their "
            "differences do not fall as the error does; use one ratio, such as 2, throughout."
        )
    return logs


def _at_one_ratio(levels: LevelErrors, log_ratios: Array) -> LevelErrors:
    """Rescale the differences to what they would be if every ratio r of steps were the last one.

    An error C h^s gives the difference C h^s (1 - r^-s). The order s is the median local slope, found by iteration.
    """
    factor = np.ones_like(log_ratios)
    for _ in range(8):  # each pass gains a digit or more
        order = np.median(np.diff(np.log(levels.error / factor)) / np.diff(np.log(levels.h)))
        shares = log_ratios * exprel(-max(order, 0) * log_ratios)  # (1 - r^-s) / s
        factor = shares / shares[-1]
    return dataclasses.replace(levels, error=levels.error / factor, left_out=levels.left_out / factor)


def _differences(steps: Array, values: ArrayLike, p: float, *, replicates: bool) -> tuple[Array, Array]:
    """The coarser step of each two neighbouring levels, and the size of their difference: [level] or [level, path]."""
    try:
        complex_valued = np.iscomplexobj(values)
    except ValueError:  # NumPy's word for a ragged list
        raise InputError(
            "values has another shape at each level; give every level at the points that they all share."
        ) from None
    array, order = np.ma.filled(values, np.nan) if complex_valued else as_reals("values", values), np.argsort(-steps)
    if array.shape[:1] != steps.shape or array.ndim < 1 + replicates or not array.size:
        wanted = "[level, replicate, ...]" if replicates else "[level, ...]"
        raise InputError(f"values has shape {array.shape} for {len(steps)} steps; give {wanted}.")
    for level in np.flatnonzero(~np.isfinite(array).reshape(len(steps), -1).all(axis=1)).tolist():
        raise InputError(f"A value at {level_text(steps, level)} is not finite; check that the method is stable there.")
    changes = abs(np.diff(array[order], axis=0))
    changes = changes.reshape(*changes.shape[: 1 + replicates], -1)
    scale = np.maximum(changes.max(axis=-1), np.finfo(float).tiny)  # so that the powers cannot overflow
    with np.errstate(under="ignore"):
        return steps[order][:-1], scale * np.mean((changes / scale[..., np.newaxis]) ** p, axis=-1) ** (1 / p)
