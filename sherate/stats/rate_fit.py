"""The exponent s of error ~ C h^s, with its sampling error and the limit of its local slopes.

Every slope here is a weighted sum of the log errors. So one jackknife over independent replicates gives the
standard error of each, however the levels depend on each other within a replicate.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_finite
from sherate._util.evidence import Cell, Table

Trend = Literal["settled", "rising", "falling", "erratic", "unknown"]

# Local slopes are taken to near their limit like h^g. Steady drift fits no g, and is carried on at the slowest.
_DECAYS = np.geomspace(0.05, 20, 2001)
# Three levels cannot measure g; the next term of a Taylor series has g = 1.
_USUAL_DECAY = 1.0
# Slopes closer than this differ by rounding alone.
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class RateFit:
    """A fit of log error against log h. Arrays run from the largest h to the smallest.

    Attributes
    ----------
    h, error, log_error_se : [level]
        The steps, the errors, and the standard error of each natural log of an error.
    exponent, standard_error, interval
        The least-squares slope over all levels; the two-sided interval covers it with probability `confidence`.
    degrees_of_freedom
        One less than the number of replicates; 0 where there is no sampling error.
    local_slopes, local_slope_se : [level - 1]
        The slopes between neighbouring levels.
    trend
        What the local slopes do as h falls. "settled" means no change beyond sampling error.
    limit, limit_interval
        Where the local slopes are heading. The interval is a judgement, not a confidence interval: besides
        sampling error it allows anything from none of the extrapolated change to three times as much.
    """

    h: Array
    error: Array
    log_error_se: Array
    exponent: float
    standard_error: float
    degrees_of_freedom: int
    confidence: float
    interval: tuple[float, float]
    local_slopes: Array
    local_slope_se: Array
    trend: Trend
    limit: float
    limit_interval: tuple[float, float]

    def table(self, caption: str = "Error against step") -> Table:
        """Return the step, error and local slope of each level, with standard errors if there are any."""
        columns: dict[str, list[Cell]] = {
            "h": [step_text(step) for step in self.h],
            "error": self.error.tolist(),
            "relative s.e.": [float(f"{value:.2g}") for value in self.log_error_se],
            "local slope": [None, *self.local_slopes.tolist()],
            "slope's s.e.": [None, *(float(f"{value:.2g}") for value in self.local_slope_se)],
        }
        if not self.degrees_of_freedom:
            del columns["relative s.e."], columns["slope's s.e."]
        return Table(caption, list(columns), list(zip(*columns.values(), strict=True)))


def step_text(step: float) -> str:
    mantissa, power = math.frexp(step)
    return f"2^{power - 1}" if mantissa == 0.5 and step < 1 else f"{step:.4g}"


def level_text(h: Array, level: int) -> str:
    return f"level {level} (h = {step_text(h[level])})"


def as_reals(name: str, values: object) -> Array:
    """Return `values` as an array of doubles, or refuse them. A masked value becomes NaN."""
    try:
        if np.asarray(values).dtype.kind in "iufO":
            return np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} is not a rectangular array of real numbers; give one.")


def require_steps(h: object, *, least: int) -> Array:
    """Return the steps as an array, refusing too few, and any that is not positive or is repeated."""
    steps = as_reals("h", h)
    if steps.ndim != 1:
        raise InputError(f"h has shape {steps.shape}; give a list with one step a level.")
    if len(steps) < least:
        held = " and ".join(level_text(steps, level) for level in range(len(steps))) or "no level"
        raise InputError(f"Too few levels: there is only {held}; give at least {least} levels.")
    for level in np.flatnonzero(~((steps > 0) & np.isfinite(steps))):
        raise InputError(f"The step at level {level} is {steps[level]}; give finite steps above 0.")
    order = np.argsort(steps, kind="stable")
    for place in np.flatnonzero(np.diff(np.log(steps[order])) < _ROUNDING):
        raise InputError(f"The step of {level_text(steps, order[place + 1])} repeats level {order[place]}; drop one.")
    return steps


def fit_rate(
    h: ArrayLike, error: ArrayLike, *, leave_one_out: ArrayLike | None = None, confidence: float = 0.95
) -> RateFit:
    """Fit log error = log C + s log h by least squares.

    Parameters
    ----------
    h, error : [level]
        At least two steps, in any order and ratio, and the error at each.
    leave_one_out : [replicate, level], optional
        The same errors with one independent replicate left out of every level. None means no sampling error.
    confidence
        The coverage of the two-sided interval.
    """
    steps, errors = require_steps(h, least=2), as_reals("error", error)
    others = errors[np.newaxis] if leave_one_out is None else as_reals("leave_one_out", leave_one_out)
    if not 0 < require_finite("confidence", confidence) < 1:
        raise InputError(f"confidence is {confidence}; give a number between 0 and 1.")
    if errors.shape != steps.shape:
        raise InputError(f"error has shape {errors.shape} for {len(steps)} steps; give one error a level.")
    if others.shape[1:] != steps.shape or (leave_one_out is not None and len(others) < 2):
        raise InputError(f"leave_one_out has shape {others.shape}; give [2 or more replicates, {len(steps)} levels].")
    for which, values in (("", errors[np.newaxis]), (" once a replicate is left out", others)):
        for row, level in np.argwhere(~((values > 0) & np.isfinite(values))):
            raise InputError(
                f"The error at {level_text(steps, level)} is {values[row, level]}{which}; "
                "a rate needs finite errors above 0."
            )

    order = np.argsort(-steps)
    logs = _Logs(np.log(steps[order]), np.log(errors[order]), np.log(others[:, order]), confidence)
    slope = logs.slope_weights(0)
    gaps = np.diff(logs.x)
    trend, limit, limit_interval = _extrapolate(logs)
    return RateFit(
        h=steps[order],
        error=errors[order],
        log_error_se=np.linalg.norm(logs.deviations, axis=0),
        exponent=float(slope @ logs.y),
        standard_error=float(np.linalg.norm(logs.deviations @ slope)),
        degrees_of_freedom=len(others) - 1,
        confidence=confidence,
        interval=logs.cover(slope),
        local_slopes=np.diff(logs.y) / gaps,
        local_slope_se=np.linalg.norm(np.diff(logs.deviations) / gaps, axis=0),
        trend=trend,
        limit=limit,
        limit_interval=limit_interval,
    )


class _Logs:
    """x = log h and y = log error, and the sampling error of weighted sums of y. Weights are [..., level]."""

    def __init__(self, x: Array, y: Array, left_out: Array, confidence: float) -> None:
        count = len(left_out)
        self.x, self.y, self.sampled = x, y, count > 1
        self.deviations = (left_out - left_out.mean(axis=0)) * math.sqrt((count - 1) / count)
        # The triangular factor has the same norms and at most one row a level, however many replicates there are.
        quantile = stdtrit(count - 1, (1 + confidence) / 2) if self.sampled else 0.0
        self._factor = quantile * np.asarray(np.linalg.qr(self.deviations, mode="r"))

    def half_width(self, weights: Array) -> Array:
        return np.asarray(np.linalg.norm(weights @ self._factor.T, axis=-1))

    def is_zero(self, weights: Array) -> Array:
        return np.asarray(np.abs(weights @ self.y) <= self.half_width(weights) + _ROUNDING)

    def cover(self, weights: Array) -> tuple[float, float]:
        """Return the smallest range that holds the interval of every sum."""
        value, half_width = weights @ self.y, self.half_width(weights)
        return float(np.min(value - half_width)), float(np.max(value + half_width))

    def slope_weights(self, first: int, last: int | None = None) -> Array:
        """Return the weights of the least-squares slope over the levels from `first` to `last`, inclusive."""
        span = slice(first, None if last is None else last + 1)
        centred = self.x[span] - self.x[span].mean()
        weights = np.zeros_like(self.x)
        weights[span] = centred / (centred @ centred)
        return weights


def _extrapolate(logs: _Logs) -> tuple[Trend, float, tuple[float, float]]:
    """Fit y = a + s x + c exp(g x) to the slopes of three spans: Aitken's process, for uneven and noisy levels."""
    last = len(logs.x) - 1
    if last == 1:
        return "unknown", float(logs.slope_weights(0) @ logs.y), (-math.inf, math.inf)
    # The finest levels are nearest the limit, but noisy slopes need long spans before they show a change.
    first = 0 if logs.sampled else max(last - 3, 0)
    ends = np.unique(np.linspace(first, last, 4).round().astype(int))
    spans = np.array([logs.slope_weights(start, stop) for start, stop in pairwise(ends)])
    finest, latest, whole = spans[-1], spans[-1] - spans[-2], spans[-1] - spans[0]
    if logs.is_zero(latest) and logs.is_zero(whole):
        slope = logs.slope_weights(first)
        return "settled", float(slope @ logs.y), logs.cover(slope)

    # shares[decay, span] is what the term exp(g x) adds to each span's slope.
    shares = np.exp(np.outer(_DECAYS, np.minimum(logs.x - logs.x[first], 0))) @ spans.T
    shares = np.maximum(shares, 1e-300)
    drops = np.maximum(-np.diff(shares), 1e-300)
    to_come = np.outer(shares[:, -1] / drops[:, -1], latest)
    if len(spans) == 2:
        best, possible = np.argmin(np.abs(_DECAYS - _USUAL_DECAY)), np.ones(len(_DECAYS), dtype=bool)
    else:
        earlier = spans[1] - spans[0]
        if (latest @ logs.y) * (earlier @ logs.y) < 0 and not (logs.is_zero(latest) or logs.is_zero(earlier)):
            return "erratic", float(finest @ logs.y), logs.cover(np.array([finest + latest, finest - latest]))
        misfit = latest - np.outer(drops[:, 1] / drops[:, 0], earlier)
        best, possible = np.argmin(np.abs(misfit @ logs.y)), logs.is_zero(misfit)
        possible[best] = True
    trend: Trend = "rising" if (whole if logs.is_zero(latest) else latest) @ logs.y > 0 else "falling"
    # A factor log(1/h) in the error leaves a little over twice the change that a power of h would.
    reach = np.vstack([finest, finest + 3 * to_come[possible]])
    return trend, float((finest + to_come[best]) @ logs.y), logs.cover(reach)
