"""What the local slopes of log error against log h say about the order, their limit as h -> 0.

With x = log h and y = log error, the model is y = a + s x + c exp(g x): the order s, and one correction that fades
like h^g. Three slopes fix c and g, which is Aitken's extrapolation. The result is three bounds on s that do not depend
on any claim; `verdict` compares a claim with them.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from sherate._util.arrays import Array

Direction = Literal["settled", "rising", "falling", "accelerating", "erratic", "unknown"]

_FADING_RATES = np.geomspace(0.05, 20, 2001)  # the g that are tried; steady drift fits none, and takes the slowest
_USUAL_FADING = 1.0  # three levels cannot measure g, and the next term of a Taylor series has g = 1
_SLOWEST_CREDITED = 0.4  # a factor log(1/h) fades more slowly than this, so it cannot pass for a correction
_LOG_FACTOR_ROOM = 3  # a factor log(1/h) leaves a little over twice the change to come that a power of h would
_SURELY_TO_COME = 0.9  # of an extrapolated fall; a second correction, which the model lacks, may spare the rest
_ROUNDING = 1e-9

# Changes of slope, as shares of the slope. A reference one level past the finest makes the last slope jump by 11% at
# order 2 and 23% at order 1, and overstates the order by at most 2.4 times that jump.
_STEADY, _JUMP, _JUMPS_OVERSTATED = 0.01, 0.05, 2.4
_LEAP, _REMEMBERED_CHANGES = 0.25, 5  # a kink between nodes gives leaps, with steady stretches of a wrong order
_SUSPECT = 2.3  # standard errors, which chance passes once in 100
_LEAST_SCALE = 0.2  # a slope near 0 is no scale for its own changes
_BEND = 0.05  # coarse levels bend the slope over all levels by about this share before noise lets the bend be seen
_SPANS = 3  # all levels, the finer half and the finest two share the risk of calling a true claim false


@dataclass(frozen=True)
class Trend:
    """Where the local slopes are heading.

    Attributes
    ----------
    direction
        What they do as h falls. "settled" is no change beyond sampling error, "accelerating" a rise that gathers
        pace, and "erratic" a swing back and forth. Two levels leave it "unknown".
    limit, interval
        The extrapolated order, and a range for it that allows for sampling error and for a logarithmic factor.
    supported
        The order that the levels already show: a lower confidence bound, with no credit for a rise still to come.
    attainable
        The highest order that agrees with the extrapolation, within sampling error.
    ceiling
        The highest order that finer levels could still reveal.
    """

    direction: Direction
    limit: float
    interval: tuple[float, float]
    supported: float
    attainable: float
    ceiling: float


@dataclass(frozen=True, eq=False)
class LogErrors:
    """x = log h and y = log error, from the largest h to the smallest.

    A slope is a weighted sum `weights[..., level] @ y`. `root` is a matrix R with Cov y = R^T R, on `freedom` degrees
    of freedom; 0 means that there is no sampling error. Intervals are two-sided, with the coverage `confidence`.
    """

    x: Array
    y: Array
    root: Array
    freedom: int
    confidence: float

    def slope(self, first: int = 0, last: int = -1) -> Array:
        """The weights of the least-squares slope over the levels from `first` to `last`, inclusive."""
        span = slice(first, last % len(self.x) + 1)
        centred = self.x[span] - self.x[span].mean()
        weights = np.zeros_like(self.x)
        weights[span] = centred / (centred @ centred)
        return weights

    @property
    def local_slopes(self) -> Array:
        """The weights of the slope between each two neighbouring levels."""
        return np.asarray(np.diff(np.eye(len(self.x)), axis=0) / np.diff(self.x)[:, np.newaxis])

    @property
    def finer_half(self) -> Array:
        """The weights of the slope over the finer half of the levels, which is three at least."""
        return self.slope(-max(3, len(self.x) // 2 + 1))

    def standard_error(self, weights: Array) -> Array:
        return np.asarray(np.linalg.norm(weights @ self.root.T, axis=-1))

    def half_width(self, weights: Array, shared_by: int = 1) -> Array:
        """Student's half-width, with Bonferroni's correction for `shared_by` intervals."""
        quantile = -stdtrit(self.freedom, (1 - self.confidence) / 2 / shared_by) if self.freedom else 0.0
        return np.asarray(quantile * self.standard_error(weights))

    def cover(self, weights: Array, shared_by: int = 1) -> tuple[float, float]:
        """The smallest range that holds the interval of every sum."""
        value, half_width = weights @ self.y, self.half_width(weights, shared_by)
        return float(np.min(value - half_width)), float(np.max(value + half_width))

    def is_zero(self, weights: Array) -> Array:
        return np.asarray(np.abs(weights @ self.y) <= self.half_width(weights, _SPANS) + _ROUNDING)


def trend_of(logs: LogErrors) -> Trend:
    if len(logs.x) == 2:
        slope, (lower, upper) = float(logs.slope() @ logs.y), logs.cover(logs.slope())
        return Trend("unknown", slope, (-math.inf, math.inf), lower, upper, math.inf)
    if _swings(logs):
        return _erratic(logs)
    spans = _spans(logs)
    if logs.is_zero(spans[-1] - spans[-2]) and logs.is_zero(spans[-1] - spans[0]) and not _jumps(logs):
        return _settled(logs)
    if _jumps(logs) and _gathers_pace(logs):
        return _accelerating(logs)
    latest = spans[-1] - (spans[0] if logs.is_zero(spans[-1] - spans[-2]) else spans[-2])
    return _rising(logs, spans) if latest @ logs.y > 0 or _jumps(logs) else _falling(logs, spans)


def _spans(logs: LogErrors) -> Array:
    """The weights of up to three consecutive slopes that end at the finest level.

    The finest levels are nearest the limit, but noisy slopes need long spans before they show a change.
    """
    last = len(logs.x) - 1
    ends = np.unique(np.linspace(0 if logs.freedom else max(last - 3, 0), last, 4).round().astype(int))
    return np.array([logs.slope(start, stop) for start, stop in pairwise(ends)])


def _scale(logs: LogErrors) -> float:
    """The size of the last local slope, of which the thresholds on its changes are shares."""
    return max(abs(float(logs.slope(-2) @ logs.y)), _LEAST_SCALE)


def _changes(logs: LogErrors) -> Array:
    """The change from each local slope to the next; 0 where sampling error explains it."""
    weights = np.diff(logs.local_slopes, axis=0)
    return np.where(logs.is_zero(weights), 0.0, weights @ logs.y)


def _last_rise(logs: LogErrors) -> Array:
    """The weights of the last local slope less the slope before it. Noise calls for up to three slopes before it."""
    return logs.slope(-2) - logs.slope(-5 if logs.freedom else -3, -2)


def _jumps(logs: LogErrors) -> bool:
    return bool(_last_rise(logs) @ logs.y > _JUMP * _scale(logs) and not logs.is_zero(_last_rise(logs)))


def _hidden_jump(logs: LogErrors) -> float:
    """What a jump that is suspect but not significant may have added to a longer slope: about half of itself."""
    rise, noise = float(_last_rise(logs) @ logs.y), logs.standard_error(_last_rise(logs))
    return rise / 2 if logs.freedom and rise > max(_SUSPECT * float(noise), _JUMP * _scale(logs)) else 0.0


def _gathers_pace(logs: LogErrors) -> bool:
    """Whether the last change of slope is at least the one before it, beyond sampling error."""
    return len(logs.x) > 3 and logs.cover(np.diff(logs.local_slopes, 2, axis=0)[-1])[0] >= 0


def _swings(logs: LogErrors) -> bool:
    """Whether the slopes reverse twice by amounts like their latest changes, or have lately leapt both up and down."""
    changes = _changes(logs)
    latest, lately = np.abs(changes[-2:]).max(), changes[-_REMEMBERED_CHANGES:]
    signs = np.sign(changes[np.abs(changes) > latest / 4])
    reverse = latest > _STEADY * _scale(logs) and np.count_nonzero(np.diff(signs)) >= 2
    return bool(reverse or min(lately.max(), -lately.min()) > _LEAP * _scale(logs))


def _highest(logs: LogErrors) -> float:
    """The least upper bound that the finer half and the finest two levels put on the slope."""
    return min(logs.cover(weights, _SPANS)[1] for weights in (logs.finer_half, logs.slope(-2)))


def _settled(logs: LogErrors) -> Trend:
    """The order is the slope over all levels if they are noisy, and the last local slope if they are exact."""
    weights = logs.slope(0 if logs.freedom else -2)
    slope, interval = float(weights @ logs.y), logs.cover(weights)
    highest = logs.cover(weights, _SPANS)[1]
    if logs.freedom:
        highest = min(highest + _BEND * abs(slope), _highest(logs))
    return Trend("settled", slope, interval, interval[0] - _hidden_jump(logs), highest, highest)


def _erratic(logs: LogErrors) -> Trend:
    """The scatter about a straight line counts as noise: the textbook interval of a regression's slope."""
    slope, count = float(logs.slope() @ logs.y), len(logs.x)
    scatter = np.std(logs.y - slope * logs.x, ddof=2)
    line = LogErrors(logs.x, logs.y, np.vstack([scatter * np.eye(count), logs.root]), count - 2, logs.confidence)
    interval, highest = line.cover(line.slope()), line.cover(line.slope(), _SPANS)[1]
    # No average of the local slopes is below the least of them. A floor shows in the finest levels alone.
    supported = max(interval[0], logs.cover(logs.local_slopes)[0])
    attainable = min(interval[1], _highest(line), logs.cover(logs.local_slopes[-3:])[1])
    return Trend("erratic", slope, interval, supported, attainable, highest)


def _accelerating(logs: LogErrors) -> Trend:
    """No limit is in sight, so no order is supported, unless the error falls faster than any power."""
    # A reference's own error adds less than log 2 to the fall of log error over a step.
    most_added = math.log(2) / -np.diff(logs.x)[-1]
    superalgebraic = _changes(logs)[-1] > most_added
    supported = logs.cover(logs.local_slopes[-3:])[0] - most_added if superalgebraic else -math.inf
    finest = float(logs.slope(-2) @ logs.y)
    return Trend("accelerating", finest, (-math.inf, math.inf), supported, supported, math.inf)


def _still_to_come(logs: LogErrors, spans: Array) -> tuple[Array, int, Array]:
    """For each g, the weights of the change from the last span's slope to the limit; the best g; and those that fit."""
    start = logs.x[np.flatnonzero(spans[0])[0]]
    # shares[g, span] is what the term exp(g x) adds to each span's slope.
    shares = np.maximum(np.exp(np.outer(_FADING_RATES, np.minimum(logs.x - start, 0))) @ spans.T, 1e-300)
    drops, latest = np.maximum(-np.diff(shares), 1e-300), spans[-1] - spans[-2]
    to_come = np.outer(shares[:, -1] / drops[:, -1], latest)
    if len(spans) == 2:
        return to_come, int(np.searchsorted(_FADING_RATES, _USUAL_FADING)), np.ones(len(_FADING_RATES), bool)
    misfit = latest - np.outer(drops[:, 1] / drops[:, 0], spans[1] - spans[0])
    best, possible = int(np.argmin(np.abs(misfit @ logs.y))), logs.is_zero(misfit)
    if (latest @ logs.y) * ((spans[1] - spans[0]) @ logs.y) < 0:  # the slopes have just turned, so g is not measured
        best = int(np.searchsorted(_FADING_RATES, _USUAL_FADING))
    possible[best] = True
    return to_come, best, possible


def _extrapolated(logs: LogErrors, spans: Array, to_come: Array, possible: Array) -> tuple[float, float]:
    """A range from the last span's slope to its limit under every g that fits, with room for a logarithmic factor."""
    return logs.cover(np.vstack([spans[-1], spans[-1] + _LOG_FACTOR_ROOM * to_come[possible]]))


def _rising(logs: LogErrors, spans: Array) -> Trend:
    """The finest slopes are supported, and their extrapolation is attainable.

    A coarse reference solution also makes the slopes rise. So a rise that jumps, or does not slow, lowers both bounds.
    """
    to_come, best, possible = _still_to_come(logs, spans)
    interval, finest = _extrapolated(logs, spans, to_come, possible), logs.slope(-2)
    rise = float(_changes(logs)[-1])
    credited = max(best, int(np.searchsorted(_FADING_RATES, _SLOWEST_CREDITED)))
    supported = max(logs.cover(logs.finer_half)[0], logs.cover(logs.local_slopes[-2:])[0]) - _hidden_jump(logs)
    attainable = max(logs.cover(weights, _SPANS)[1] for weights in (finest, spans[-1] + to_come[credited]))
    limit = float((spans[-1] + to_come[credited if logs.freedom or not best else best]) @ logs.y)
    if _jumps(logs) and len(logs.x) == 3:  # one change of slope cannot show that the rise is slowing
        supported = attainable = _accelerating(logs).supported
    elif _jumps(logs):
        supported = attainable = logs.cover(finest)[0] - _JUMPS_OVERSTATED * float(_last_rise(logs) @ logs.y)
    elif rise > 0 and _gathers_pace(logs):  # a slight rise that does not slow has no limit to extrapolate to
        limit, steady = float(finest @ logs.y), _STEADY * _scale(logs)
        attainable = logs.cover(finest, _SPANS)[1] + min(rise, steady)
        if rise > steady:  # take away the whole of a term that grows geometrically, as a reference's does
            slowing = max(_changes(logs)[-2], 0) / rise
            supported = logs.cover(finest)[0] - rise / max(1 - slowing, _ROUNDING)
    return Trend("rising", limit, interval, supported, attainable, max(interval[1], attainable))


def _falling(logs: LogErrors, spans: Array) -> Trend:
    """The finest slopes are the ceiling, and only what is left after the fall still to come is attainable."""
    to_come, best, possible = _still_to_come(logs, spans)
    interval, limit = _extrapolated(logs, spans, to_come, possible), float((spans[-1] + to_come[best]) @ logs.y)
    attainable = min(_highest(logs), logs.cover(spans[-1] + _SURELY_TO_COME * to_come[possible], _SPANS)[1])
    ceiling = min(logs.cover(weights, _SPANS)[1] for weights in (logs.finer_half, logs.local_slopes[-2:]))
    if abs((spans[-1] - spans[-2]) @ logs.y) <= _STEADY * _scale(logs) and best == 0:
        # A slight fall that does not slow is rounding, which extrapolation would magnify.
        limit, attainable = float(spans[-1] @ logs.y), _highest(logs)
    supported = min(logs.cover(logs.finer_half)[0], attainable)
    if _last_rise(logs) @ logs.y < -_SUSPECT * logs.standard_error(_last_rise(logs)):
        supported = min(supported, float(logs.slope(-2) @ logs.y))  # an average would hide a floor that has just begun
    return Trend("falling", limit, interval, supported, attainable, ceiling)
