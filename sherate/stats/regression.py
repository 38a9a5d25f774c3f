"""Kernel regression with a Gaussian kernel: Nadaraya-Watson (degree 0) and local linear (degree 1).

The estimate of E[y | u = v] is the intercept of the polynomial in u - v that minimises

    sum_i exp(-(u_i - v)^2 / (2 bandwidth^2)) (y_i - polynomial(u_i - v))^2.

The pairs are read once or twice into binned sums, so the cost is linear in their number whatever the bandwidth.
The result equals the direct sum to about 1e-7 of the spread of y.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_count, require_positive
from sherate.stats.bandwidth import FOLDS, cross_validated, zone_edges
from sherate.stats.binning import Nodes
from sherate.stats.inputs import as_reals, require_confidence
from sherate.stats.local_polynomial import NODES_A_BANDWIDTH, REACH, SUMMARY_ROWS, local_fits

MOST_GROUPS = 128  # more are merged, which keeps them independent
_MANY_PAIRS = 200_000  # their binning errors average out, so half the nodes will do
_PILOT_PAIRS, _LEAST_PILOT = 20_000, 1000  # about so many show the range of u, unless too few of them are complete
_LONGEST_STRETCH, _POINTS_AT_ONCE = 500, 2000  # bandwidths that are binned, and points that are fitted, at one time
_BORROWED = 0.25  # of the narrower of two zones, on each side of their common edge
_DECORRELATION = 1.14  # the root mean square slope of a standardised local quadratic, in bandwidths


@dataclass(frozen=True)
class Regression:
    """A regression curve. Every array is NaN at the points that the data do not reach.

    Attributes
    ----------
    u, mean, standard_error
        The points, the estimate of E[y | u] there, and its sampling error.
    lower, upper
        A pointwise confidence band. It is that of a local quadratic fit, so it allows for the smoothing's bias.
    deviation, prediction_lower, prediction_upper
        The standard deviation of y given u, and mean -+ z deviation: the paper's approximate prediction interval.
    leave_one_out
        [group, point]: the estimate without each group in turn. It has no rows if no groups were given.
    bandwidth, bandwidths
        The kernel's standard deviation at the median of u, and at each point.
    """

    u: Array
    mean: Array
    standard_error: Array
    lower: Array
    upper: Array
    deviation: Array
    prediction_lower: Array
    prediction_upper: Array
    leave_one_out: Array
    bandwidth: float
    bandwidths: Array
    degree: int
    confidence: float

    def simultaneous_band(self) -> tuple[Array, Array]:
        """The pointwise band, widened to hold along the whole curve.

        By Rice's formula, a smooth standard normal process with the root mean square slope r leaves (-q, q) over a
        length l with a chance of at most (1 + r l / pi) exp(-q^2 / 2). That gives the `level` q.
        """
        known = np.flatnonzero(~np.isnan(self.mean))
        known = known[np.argsort(self.u[known])]
        length = np.trapezoid(1 / self.bandwidths[known], self.u[known])
        level = math.sqrt(2 * math.log((1 + _DECORRELATION * length / math.pi) / (1 - self.confidence)))
        extra = (level / special.ndtri((1 + self.confidence) / 2) - 1) * (self.upper - self.lower) / 2
        return self.lower - extra, self.upper + extra


def regress(
    u: ArrayLike,
    y: ArrayLike,
    *,
    at: ArrayLike | None = None,
    bandwidth: float | None = None,
    degree: int = 1,
    groups: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Regression:
    """Estimate E[y | u] by kernel regression, with a confidence band.

    Parameters
    ----------
    u, y
        Pairs, in arrays of any one shape. A pair with a NaN or a masked value is left out.
    at
        Where to estimate. By default 201 points over the central 99.8% of u.
    bandwidth
        The kernel's standard deviation. By default it is chosen by cross-validation, holding out whole groups. Where
        u is very unevenly spread, each zone of u gets its own.
    degree
        1 for a local line, or 0 for a local mean (Nadaraya-Watson).
    groups
        A label for each pair, such as its path, that broadcasts against u. Pairs may depend on others of their
        group, and the band then comes from leaving out one group at a time. By default all pairs are independent.
    confidence
        The coverage of the band. It is approximate, and lower where few pairs are near and y is skewed: for a
        chi-square y, a 95% band covers about 91% of the time at the ends of the data. Counts and zeros and ones are
        allowed for, but rare large values that the sample lacks cannot be.

    Returns
    -------
    Regression
        The curve `mean` at the points `u`, with its band from `lower` to `upper`.

    Examples
    --------
    >>> import numpy as np, sherate
    >>> u = np.linspace(0, 1, 1000)
    >>> sherate.regress(u, 3 * u, at=[0.5]).mean.round(3)
    array([1.5])
    """
    require_count("degree", degree, least=0, most=1)
    require_confidence(confidence)
    u, y, group, count = _pairs(u, y, groups)
    pilot_u, pilot_y = _pilot(u, y)
    ordered, centre, gaps = np.sort(pilot_u), float(pilot_y.mean()), np.diff(np.unique(pilot_y))
    spacing = float(np.median(gaps)) if gaps.size else 0.0
    low, high = (float(end) for end in np.quantile(ordered, [0.001, 0.999]))
    points = np.linspace(low, high, 201) if at is None else require_points(at)
    if bandwidth is not None:
        edges, bandwidth = [low, high], require_positive("bandwidth", bandwidth)
    elif high == low:
        raise InputError(f"u is {low:g} nearly everywhere, so no bandwidth follows from it; give a bandwidth.")
    else:
        edges = zone_edges(ordered, low, high)

    columns, widths = np.empty((SUMMARY_ROWS + count, points.size)), []
    zones = np.searchsorted(edges[1:-1], points)
    # A zone borrows from its neighbours, so that its ends are not edges of the data.
    spare = np.r_[np.inf, _BORROWED * np.minimum(np.diff(edges)[1:], np.diff(edges)[:-1]), np.inf]
    for zone, (first, last) in enumerate(pairwise(edges)):
        used = slice(None) if len(edges) == 2 else (first - spare[zone] <= u) & (u <= last + spare[zone + 1])
        pairs = _Pairs(u[used], y[used], group[used], count, centre, spacing)
        widths.append(
            bandwidth or cross_validated(pairs.u, pairs.y, pairs.folds, first, last, degree=degree, centre=centre)
        )
        columns[:, zones == zone] = _smoothed(pairs, points[zones == zone], widths[-1], degree, confidence)
    mean, error, lower, upper, deviation = columns[:SUMMARY_ROWS] + centre * np.array([1, 0, 1, 1, 0])[:, None]
    spread = special.ndtri((1 + confidence) / 2) * deviation
    return Regression(
        u=points,
        mean=mean,
        standard_error=error,
        lower=lower,
        upper=upper,
        deviation=deviation,
        prediction_lower=mean - spread,
        prediction_upper=mean + spread,
        leave_one_out=columns[SUMMARY_ROWS:] + centre if count > 1 else columns[:0],
        bandwidth=widths[np.searchsorted(edges[1:-1], ordered[ordered.size // 2])],
        bandwidths=np.array(widths)[zones],
        degree=degree,
        confidence=confidence,
    )


@dataclass(frozen=True, eq=False)
class _Pairs:
    """Flat pairs, each in one of `count` groups. Sums are taken of y less `centre`, so that they do not cancel.

    `spacing` is the usual gap between the values of y: 1 for counts, and next to nothing for a continuous y.
    """

    u: Array
    y: Array
    group: Array
    count: int
    centre: float
    spacing: float

    @property
    def folds(self) -> Array:
        if self.count > 1:
            return self.group % np.uint8(FOLDS)
        return np.resize(np.arange(FOLDS, dtype=np.uint8), self.u.size)


def _pilot(u: Array, y: Array) -> tuple[Array, Array]:
    """An evenly spaced sample of the complete pairs."""
    stride = 1 + u.size // _PILOT_PAIRS
    if (known := ~np.isnan(u[::stride] + y[::stride])).sum() < _LEAST_PILOT:
        stride, known = 1, ~np.isnan(u + y)
    if known.sum() < 3:
        raise InputError(f"There are {known.sum()} complete pairs; give at least 3.")
    return u[::stride][known], y[::stride][known]


def _smoothed(pairs: _Pairs, points: Array, bandwidth: float, degree: int, confidence: float) -> Array:
    """Bin the pairs around the points, and return the rows of `local_fits` there."""
    columns = np.empty((SUMMARY_ROWS + pairs.count, points.size))
    least, most, margin = np.nanmin(pairs.u), np.nanmax(pairs.u), REACH * bandwidth
    density = NODES_A_BANDWIDTH / 2 if pairs.u.size > _MANY_PAIRS else NODES_A_BANDWIDTH
    step = min(bandwidth, (most - least) or bandwidth) / density
    fit = partial(local_fits, bandwidth=bandwidth, degree=degree, confidence=confidence, spacing=pairs.spacing)
    for stretch in _stretches(points, bandwidth):
        first, last = np.clip([points[stretch[0]] - margin, points[stretch[-1]] + margin], least, most)
        nodes = Nodes.covering(first, last, step)
        nodes.add(sums := nodes.zeros(pairs.count), pairs.u, pairs.y, pairs.group, centre=pairs.centre)
        for part in np.array_split(stretch, 1 + stretch.size // _POINTS_AT_ONCE):
            columns[:, part] = fit(nodes, sums, points[part])
    return columns


def require_points(at: ArrayLike) -> Array:
    points = _numbers("at", at).ravel()
    if points.size == 0 or np.isnan(points).any():
        raise InputError("at is empty or holds a NaN; give the values of u at which to estimate.")
    return points


def _numbers(name: str, values: ArrayLike) -> Array:
    array = as_reals(name, values)
    if np.isinf(array).any():
        raise InputError(f"{name} holds something other than finite real numbers; mark a missing value with NaN.")
    return array


def _pairs(u: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> tuple[Array, Array, Array, int]:
    """Return flat u, y and group numbers, and the number of groups."""
    u, y = _numbers("u", u), _numbers("y", y)
    if u.shape != y.shape:
        raise InputError(f"u has shape {u.shape} and y has shape {y.shape}; give one y for each u.")
    if groups is None or u.size == 0:
        return u.ravel(), y.ravel(), np.zeros(u.size, np.uint8), 1
    labels = np.asarray(groups)
    if np.ma.is_masked(groups):
        raise InputError("groups has masked labels; mask those pairs in y instead.")
    if labels.ndim != u.ndim or any(size not in (1, full) for size, full in zip(labels.shape, u.shape, strict=True)):
        raise InputError(
            f"groups has shape {labels.shape} and u has shape {u.shape}; give one label for each pair, or an axis of "
            "length 1 where the label does not change."
        )
    flat = labels.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])  # labels come in runs, and sorting all is slow
    try:
        names, numbers = np.unique(flat[starts], return_inverse=True)
    except TypeError:
        raise InputError("groups has missing labels, or labels of several types; give numbers or strings.") from None
    if (names != names).any():
        raise InputError("groups has labels that are NaN; label those pairs, or make their y NaN.")
    if names.size < 2:
        raise InputError("groups has one label, and a band needs two or more; label stretches of the path instead.")
    group = np.repeat((numbers % MOST_GROUPS).astype(np.uint8), np.diff(starts, append=flat.size))
    group = np.broadcast_to(group.reshape(labels.shape), u.shape).flatten()
    return u.ravel(), y.ravel(), group, min(names.size, MOST_GROUPS)


def _stretches(points: Array, bandwidth: float) -> Iterator[Array]:
    """Split the points' indices, in order of value, so that few nodes cover each part."""
    order = np.argsort(points)
    while order.size:
        end = np.searchsorted(points[order], points[order[0]] + _LONGEST_STRETCH * bandwidth, side="right")
        yield order[:end]
        order = order[end:]
