"""Kernel regression with a Gaussian kernel: Nadaraya-Watson (degree 0) and local linear (degree 1).

The estimate of E[y | u = v] is the intercept of the polynomial in u - v that minimises

    sum_i exp(-(u_i - v)^2 / (2 bandwidth^2)) (y_i - polynomial(u_i - v))^2.

The pairs are read once or twice into binned sums, so the cost is linear in their number whatever the bandwidth.
The result equals the direct sum to about 1e-7 of the spread of y.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, special

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_count, require_positive
from sherate.stats.binning import Nodes

MOST_GROUPS = 128  # more are merged, which keeps them independent
_NODES_A_BANDWIDTH, _REACH = 24, 6.5  # the kernel is 7e-10 at its reach
_MANY_PAIRS = 200_000  # their binning errors average out, so half the nodes will do
_LEAST_WEIGHT = 1.0  # the kernel weight of one pair at the point itself
_FOLDS, _SEARCH_NODES = 8, 1400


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
    degree: int
    confidence: float

    def simultaneous_band(self) -> tuple[Array, Array]:
        """The pointwise band, widened by Rice's formula for the crossings of a smoothed noise to hold all along."""
        known = self.u[~np.isnan(self.mean)]
        length = np.ptp(known) / self.bandwidth if known.size else 0.0  # a local quadratic decorrelates at rate 1.14
        level = math.sqrt(2 * math.log((1 + 1.14 * length / math.pi) / (1 - self.confidence)))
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
    """Estimate E[y | u] from pairs of any one shape. A pair with a NaN is left out.

    Parameters
    ----------
    at
        Where to estimate. By default 201 points over the central 99.8% of u.
    bandwidth
        The kernel's standard deviation. By default it is chosen by cross-validation, holding out whole groups.
    groups
        A label for each pair, such as its path, that broadcasts against u. Pairs may depend on others of their
        group, and the band then comes from leaving out one group at a time. By default all pairs are independent.
    """
    require_count("degree", degree, least=0, most=1)
    require_confidence(confidence)
    u, y, group, count = _pairs(u, y, groups)
    stride = 1 + u.size // 20_000
    if (known := ~np.isnan(u[::stride] + y[::stride])).sum() < 1000:
        stride, known = 1, ~np.isnan(u + y)
    if known.sum() < 3:
        raise InputError(f"There are {known.sum()} complete pairs; give at least 3.")
    low, high = (float(end) for end in np.quantile(u[::stride][known], [0.001, 0.999]))
    centre = float(y[::stride][known].mean())
    points = np.linspace(low, high, 201) if at is None else require_points(at)
    if bandwidth is None:
        if high == low:
            raise InputError(f"u is {low:g} nearly everywhere, so no bandwidth follows from it; give a bandwidth.")
        folds = np.resize(np.arange(_FOLDS, dtype=np.uint8), u.size) if groups is None else group % np.uint8(_FOLDS)
        nodes = Nodes.covering(low, high, (high - low) / _SEARCH_NODES)
        nodes.add(sums := nodes.zeros(_FOLDS), u, y, folds, centre=centre)
        bandwidth = nodes.step * _cross_validated(sums, degree)
    bandwidth = require_positive("bandwidth", bandwidth)

    columns = np.empty((5 + count, points.size))
    least, most, margin = np.nanmin(u), np.nanmax(u), _REACH * bandwidth
    step = min(bandwidth, (most - least) or bandwidth) / (_NODES_A_BANDWIDTH / (1 + (u.size > _MANY_PAIRS)))
    for stretch in _stretches(points, bandwidth):
        first, last = np.clip([points[stretch[0]] - margin, points[stretch[-1]] + margin], least, most)
        nodes = Nodes.covering(first, last, step)
        nodes.add(sums := nodes.zeros(count), u, y, group, centre=centre)
        for part in np.array_split(stretch, 1 + stretch.size // 2000):
            columns[:, part] = _local_fits(nodes, sums, points[part], bandwidth, degree, confidence)
    mean, error, lower, upper, deviation = columns[:5] + centre * np.array([1, 0, 1, 1, 0])[:, None]
    spread = special.ndtri((1 + confidence) / 2) * deviation
    others = columns[5:] + centre if count > 1 else columns[:0]
    return Regression(
        points,
        mean,
        error,
        lower,
        upper,
        deviation,
        mean - spread,
        mean + spread,
        others,
        bandwidth,
        degree,
        confidence,
    )


def require_confidence(confidence: float) -> None:
    if not 0 < require_positive("confidence", confidence) < 1:
        raise InputError(f"confidence is {confidence!r}; give a number between 0 and 1.")


def require_points(at: ArrayLike) -> Array:
    points = _numbers("at", at).ravel()
    if points.size == 0 or np.isnan(points).any():
        raise InputError("at is empty or holds a NaN; give the values of u at which to estimate.")
    return points


def _numbers(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or np.isinf(array).any():
        raise InputError(f"{name} holds something other than finite real numbers; mark a missing value with NaN.")
    return array.astype(float, copy=False)


def _pairs(u: ArrayLike, y: ArrayLike, groups: ArrayLike | None) -> tuple[Array, Array, Array, int]:
    """Return flat u, y and group numbers, and the number of groups."""
    u, y = _numbers("u", u), _numbers("y", y)
    if u.shape != y.shape:
        raise InputError(f"u has shape {u.shape} and y has shape {y.shape}; give one y for each u.")
    if groups is None or u.size == 0:
        return u.ravel(), y.ravel(), np.zeros(u.size, np.uint8), 1
    labels = np.asarray(groups)
    if labels.ndim != u.ndim or any(size not in (1, full) for size, full in zip(labels.shape, u.shape, strict=True)):
        raise InputError(f"groups has shape {labels.shape} and u has shape {u.shape}; give one label for each pair.")
    flat = labels.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])  # labels come in runs, and sorting all is slow
    names, numbers = np.unique(flat[starts], return_inverse=True)
    if names.size < 2:
        raise InputError("groups has one label, and a band needs two or more; label stretches of the path instead.")
    group = np.repeat((numbers % MOST_GROUPS).astype(np.uint8), np.diff(starts, append=flat.size))
    group = np.broadcast_to(group.reshape(labels.shape), u.shape).flatten()
    return u.ravel(), y.ravel(), group, min(names.size, MOST_GROUPS)


def _stretches(points: Array, bandwidth: float) -> Iterator[Array]:
    """Split the points' indices, in order of value, so that few nodes cover each part."""
    order = np.argsort(points)
    while order.size:
        end = np.searchsorted(points[order], points[order[0]] + 500 * bandwidth, side="right")
        yield order[:end]
        order = order[end:]


def _cross_validated(sums: Array, degree: int) -> float:
    """Return the bandwidth, in nodes, at which the other folds best predict each fold."""
    size = sums.shape[1]
    length = fft.next_fast_len(2 * size, real=True)
    others = fft.rfft(np.moveaxis(sums.sum(0) - sums, 2, 0)[:2], length)
    offsets = -fft.fftfreq(length, 1 / length)

    def loss(width: float) -> float:
        z = offsets / width
        kernels = fft.rfft(np.exp(-z * z / 2) * np.array([np.ones(length), z, z * z]))[:, None]
        s0, s1, s2 = fft.irfft(kernels * others[0], length)[..., :size]
        t0, t1 = fft.irfft(kernels[:2] * others[1], length)[..., :size]
        s0, s2 = s0 + 1e-3, s2 + 0.1  # where the other folds have no data, this predicts the overall mean
        fit = (s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1) if degree else t0 / s0
        return float(np.sum(fit * (fit * sums[..., 0] - 2 * sums[..., 1])))

    best = min(2.0 ** np.arange(1.5, math.log2(size)), key=loss)
    return float(min(best * 2.0 ** np.array([-2 / 3, -1 / 3, 0, 1 / 3, 2 / 3]), key=loss))


def _local_fits(nodes: Nodes, sums: Array, points: Array, bandwidth: float, degree: int, confidence: float) -> Array:
    """Return rows of mean, standard error, lower, upper, deviation, and the mean without each group."""
    width = min(round(2 * _REACH * bandwidth / nodes.step), nodes.size)
    place = np.clip((points - nodes.first) / nodes.step, -1e9, 1e9)
    near = np.clip(place.astype(int) - width // 2, 0, nodes.size - width)[:, None] + np.arange(width)
    z = (near - place[:, None]) / _NODES_A_BANDWIDTH
    powers = np.array([np.ones_like(z), z, z * z, z * z * z, (z * z) ** 2])
    weights = np.exp(-((z * _NODES_A_BANDWIDTH * nodes.step / bandwidth) ** 2) / 2) * powers
    pooled = np.moveaxis(sums.sum(0).T.take(near, 1), 0, -1)  # each power contiguous
    s, t = (np.einsum("kpn,pn->pk", weights, pooled[..., k]) for k in (0, 1))
    grouped = len(sums) > 1
    if grouped:
        own_s, own_t = _by_group(weights, near, sums[..., 0]), _by_group(weights[:3], near, sums[..., 1])
        rest_s, rest_t = s - own_s, t[:, :3] - own_t

    def fit(order: int) -> tuple[Array, Array, Array, Array, Array]:
        """Return the intercept, its standard error and degrees of freedom, the residual variance, and the jackknife."""
        polynomial = _solve(s, t, order)
        curve = np.einsum("pk,kpn->pn", polynomial, powers[: order + 1])
        squares = pooled[..., 2] - curve * (2 * pooled[..., 1] - curve * pooled[..., 0])
        intercept = _solve(s, np.broadcast_to([1.0, 0, 0], (points.size, 3)), order)
        influence = np.einsum("pk,kpn->pn", intercept, weights[: order + 1])
        leverage = np.sum(influence**2 * pooled[..., 0], 1)
        kept = np.maximum(1 - leverage, 1e-3)
        variance = np.sum(weights[0] * squares, 1) / s[:, 0] / kept
        if not grouped:
            freedom = leverage**2 / np.sum(influence**4 * pooled[..., 0], 1)
            error = np.sqrt(np.abs(np.sum(influence**2 * squares, 1))) / kept
            return polynomial[:, 0], error, freedom, variance, polynomial[None, :, 0]
        others = _solve(rest_s, rest_t, order)[..., 0]
        error = np.sqrt((1 - 1 / len(sums)) * np.sum((others - polynomial[:, 0]) ** 2, 0))
        return polynomial[:, 0], error, s[:, 0] ** 2 / np.sum(own_s[..., 0] ** 2, 0) - 1, variance, others

    with np.errstate(all="ignore"):  # points without data are masked below
        mean, error, _, variance, others = fit(degree)
        middle, wider, freedom, _, _ = fit(2)
        reach = wider * special.stdtrit(np.maximum(freedom, 1), (1 + confidence) / 2)
        lower, upper = np.minimum(middle - reach, mean), np.maximum(middle + reach, mean)
        reached = (s[:, 0] >= _LEAST_WEIGHT) & (np.abs(s[:, 1]) <= 1.5 * s[:, 0])
        return np.where(reached, [mean, error, lower, upper, np.sqrt(np.maximum(variance, 0)), *others], np.nan)


def _by_group(weights: Array, near: Array, sums: Array) -> Array:
    """Apply `weights` [power, point, place], which sit at the nodes `near`, to each group. [group, point, power]."""
    sums, result = np.ascontiguousarray(sums), np.empty((len(weights), len(near), len(sums)))
    for start in range(0, len(near), 16):  # neighbouring points share most nodes, so a dense product wastes little
        firsts = near[start : start + 16, 0].tolist()
        dense = np.zeros((len(weights), len(firsts), firsts[-1] - firsts[0] + near.shape[1]))
        for point, first in enumerate(firsts):
            dense[:, point, first - firsts[0] :][:, : near.shape[1]] = weights[:, start + point]
        product = dense.reshape(-1, dense.shape[2]) @ sums[:, firsts[0] : firsts[0] + dense.shape[2]].T
        result[:, start : start + 16] = product.reshape(len(weights), len(firsts), -1)
    return result.T


def _solve(s: Array, t: Array, order: int) -> Array:
    """Solve the normal equations of a local polynomial, whose matrix holds s[..., i + j].

    It eliminates in all the systems at once, since LAPACK's cost for each one would outweigh the whole regression.
    """
    size = order + 1
    rows = [[*(s[..., i + j] for j in range(size)), t[..., i]] for i in range(size)]
    for i, row in enumerate(rows):
        row[i] = row[i] + 1e-11 * i * np.abs(s[..., 0]) + 1e-12  # tied u fix no slope
    for i, pivot in enumerate(rows):
        for row in rows[:i] + rows[i + 1 :]:
            factor = row[i] / pivot[i]
            row[i + 1 :] = [entry - factor * above for entry, above in zip(row[i + 1 :], pivot[i + 1 :], strict=True)]
    return np.stack([row[-1] / row[i] for i, row in enumerate(rows)], -1)
