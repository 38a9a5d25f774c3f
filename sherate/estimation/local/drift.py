"""Stage 2, the drift: predict each frame from the one before, by least squares.

    z = P y(t),        r = y(t + 1) - z - m(z) - s(x).

P is a stencil whose taps sum to 1. The cubic m and the smooth source s are kept only if the data show them. No later
stage assumes that this prediction is the best one: each works out what its own model would leave in r.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from numpy.polynomial import Polynomial
from scipy import linalg

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.sample import thinned
from sherate.estimation.local.screening import Variance
from sherate.numerics.jit import kernel

LEAST_POINTS = 500
_REACHES = {1: (4, 16, 40), 2: (2, 6), 3: (2,)}  # each is tried if the one before proves too short
_COSINES = {1: 8, 2: 4, 3: 2}  # of the source, along each axis
_FITTED_POINTS = 30_000  # for the taps, whose errors cost only a little variance in r
_PRICE = 8.0  # of one more coefficient, in chi-squared
_LEAST_COMPLETE = 0.4  # the share of the points at which a stencil must meet no missing value
_RIDGE = 1e-3  # of an increment's variance; it keeps the taps small where a smooth field leaves them free


@dataclass(frozen=True, eq=False)
class Residual:
    """The filter that makes r.

    Attributes
    ----------
    offsets : [tap, axis]
        Where the `taps` of P lie. Sensors at uneven `positions` have taps [tap, site].
    mean, slope
        m, which is constant outside its domain, and the average of m'.
    source : [x, ...]
        s, which is NaN where the stencil would leave the field. `cosines` are its coefficients.
    """

    offsets: Array
    taps: Array
    mean: Polynomial
    slope: float
    source: Array
    cosines: Array | None = None
    positions: Array | None = None

    @classmethod
    def of(cls, offsets: Array, taps: Array, shape: tuple[int, ...]) -> "Residual":
        """P alone, on frames of this shape."""
        residual = cls(offsets, taps, Polynomial(np.zeros(4)), 0.0, np.full(shape, np.nan))
        residual.source[residual.inner] = 0
        return residual

    @cached_property
    def reach(self) -> int:
        return int(np.abs(self.offsets).max())

    @property
    def inner(self) -> tuple[slice, ...]:
        return (slice(self.reach, -self.reach),) * self.source.ndim

    @property
    def sensor_gain(self) -> Array:
        """The variance of r when y is white noise of variance 1."""
        return np.asarray(1 + (1 + self.slope) ** 2 * np.sum(self.taps**2, axis=0))

    @property
    def typical_taps(self) -> Array:
        return self.taps if self.taps.ndim == 1 else np.asarray(self.taps[:, self.inner[0]].mean(1))

    @property
    def white_moments(self) -> tuple[float, float]:
        """Var z and Cov(z, y), on average over the sites, when y is white noise of variance 1."""
        taps = self.taps if self.taps.ndim == 1 else self.taps[:, self.inner[0]]
        return float(np.sum(taps**2, axis=0).mean()), float(taps[~self.offsets.any(1)].mean())

    def symbol(self, k: Array) -> Array:
        """What P does to exp(i k x), for k [axis, ...]."""
        return np.asarray(np.tensordot(self.typical_taps, np.exp(1j * np.tensordot(self.offsets, k, 1)), 1))

    def symbols(self, k: Array) -> Array:
        """As `symbol`, for k [axis, mode], at each site along x where that matters: [site or 1, mode]."""
        if self.positions is None:
            return self.symbol(k)[None]
        sites = np.clip(np.arange(self.positions.size) + self.offsets, 0, self.positions.size - 1)
        waves = np.exp(1j * np.outer(self.positions, k))
        return np.asarray(sum(taps[:, None] * waves[row] for taps, row in zip(self.taps, sites, strict=True)) / waves)

    def split(self, frames: Array) -> tuple[Array, Array, Array]:
        """Return z, m(z) and r, each [time, x, ...], for all frames but the last."""
        z, m, r = (np.empty((len(frames) - 1, self.source.size)) for _ in range(3))
        shifts = flat_offsets(self.offsets, self.source.shape)
        taps, (low, high) = self.taps.reshape(len(shifts), -1), self.mean.domain
        flat = frames.reshape(len(frames), -1)
        _split(flat, shifts, taps, self.mean.coef, low, high, self.source.ravel(), z, m, r)
        shape = (-1, *self.source.shape)
        return z.reshape(shape), m.reshape(shape), r.reshape(shape)


def flat_offsets(offsets: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(offsets @ np.cumprod((1, *shape[:0:-1]))[::-1])


def fit_stencil(runs: list[Array], variance: Variance) -> Residual:
    """Fit P, as wide as pays. Each point is weighed by the inverse `variance` of an increment there."""
    shape = runs[0].shape[1:]
    widest = max(1, min(shape) // 4)
    for limit in _REACHES[len(shape)]:
        reach = min(limit, widest)
        offsets, taps = _best_taps(runs, variance, reach)
        if reach == widest or np.abs(offsets).max() < reach - (reach > 2):
            break
    return Residual.of(offsets, taps, shape)


def _best_taps(runs: list[Array], variance: Variance, reach: int) -> tuple[Array, Array]:
    """Regress the step in time on a cubic in y and on the differences in space, taken ring by ring."""
    shape = runs[0].shape[1:]
    box = np.array(list(itertools.product(range(-reach, reach + 1), repeat=len(shape))))
    radii = np.sum(box**2, axis=1)
    offsets = box[np.argsort(radii, kind="stable")][: np.sum(radii <= reach * (reach + 1))]
    rings = np.flatnonzero(np.diff(np.sum(offsets**2, axis=1), append=-1))[1:]  # each one's last tap

    sites = np.arange(math.prod(shape)).reshape(shape)[(slice(reach, -reach),) * len(shape)].ravel()
    shifts = np.append(flat_offsets(offsets, shape), math.prod(shape))[:, None]
    share = min(1, _FITTED_POINTS / (sites.size * sum(len(run) - 1 for run in runs)))
    parts = []
    for run in runs:
        points = (len(run) - 1) * sites.size
        t, site = np.divmod(np.linspace(0, points - 1, math.ceil(share * points)).astype(int), sites.size)
        parts.append(run.ravel()[t * shifts[-1] + sites[site] + shifts])
    values = np.concatenate(parts, axis=1)
    if np.isnan(values).any():
        complete = np.logical_and.accumulate(~np.isnan(values[:-1] + values[-1]))
        counts = complete.sum(1)[rings]
        rings = rings[counts >= min(counts[0], max(LEAST_POINTS, _LEAST_COMPLETE * complete[0].sum()))]
        values = values[np.r_[: rings[-1] + 1, -1]][:, complete[rings[-1]]]
    if (count := values.shape[1]) < LEAST_POINTS:
        if reach > 1:
            return _best_taps(runs, variance, reach // 2)
        raise InputError(
            f"Only {count} values have known neighbours in space and time; give a field with {LEAST_POINTS}."
        )

    here, spread = values[0], values[0].std() + 1e-30
    v = np.clip((here - here.mean()) / spread, -5, 5)
    rows = np.concatenate([[v**0, v, v * v, v * v * v], values[1:] - here]) / np.sqrt(variance(here) + 1e-30)
    # The rows are 4 powers of y, the differences in space, and last the step in time. One Cholesky factor solves all
    # the nested regressions: each further row takes its squared score off the residual variance.
    gram = rows @ rows.T / count
    gram[np.diag_indices(len(gram) - 1)] += _RIDGE * gram[0, 0] * (np.arange(len(gram) - 1) > 3) + 1e-12 * gram.max()
    root = linalg.cholesky(gram[:-1, :-1], lower=True)
    scores = linalg.solve_triangular(root, gram[:-1, -1], lower=True)
    left = np.maximum(gram[-1, -1] - np.cumsum(scores**2)[rings + 3], 1e-30)
    last = rings[np.argmin(count * np.log(left) + _PRICE * rings)]
    weights = linalg.solve_triangular(root[: last + 4, : last + 4].T, scores[: last + 4])
    kept = 1 + (weights[1] + 3 * weights[3] * np.mean(v * v)) / spread  # the share of y that a frame leaves
    taps = weights[4:] / max(kept, 0.3)
    return offsets[: last + 1], np.r_[1 - taps.sum(), taps]


def cosines(shape: tuple[int, ...]) -> list[Array]:
    """The source's basis along each axis, [cosine, site]."""
    counts = [min(_COSINES[len(shape)], size // 4 + 1) for size in shape]
    return [
        np.cos(np.pi * np.outer(range(n), np.arange(size) + 0.5) / size) for n, size in zip(counts, shape, strict=True)
    ]


def fit_mean(runs: list[Array], stencil: Residual) -> Residual:
    """Add m and s to P: whichever of neither, one or both has the least penalised sum of squares."""
    splits = [stencil.split(run)[::2] for run in runs]
    values = thinned([z for z, _ in splits], 50_000) + 0 * thinned([r for _, r in splits], 50_000)
    low, high = np.nanquantile(values, [1e-3, 1 - 1e-3])
    sums = np.zeros((12, stencil.source.size))
    totals = np.concatenate(
        [_add_powers(z.reshape(len(z), -1), r.reshape(len(r), -1), low, high + 1e-9, sums) for z, r in splits]
    )
    moments, products, square = sums[:7], sums[7:11], sums[11].sum()
    # The residuals of one frame are correlated, which raises the variance of their mean by this factor.
    inflation = max(1, np.sum(np.diff(totals) ** 2) / (2 * square + 1e-300))

    basis = reduce(np.kron, cosines(stencil.source.shape))[1:]
    basis -= np.average(basis, 1, moments[0])[:, None]
    cross = moments[:4] @ basis.T
    powers = linalg.hankel(moments[:4].sum(1), moments[3:].sum(1))
    gram = np.block([[powers, cross], [cross.T, basis * moments[0] @ basis.T]])
    right = np.r_[products.sum(1), basis @ products[0]]

    def fit(used: Array) -> tuple[float, Array]:
        weights = np.zeros(right.size)
        weights[used] = linalg.lstsq(gram[np.ix_(used, used)], right[used], cond=1e-10)[0]
        left = max(square - weights @ right, 1e-300)
        return moments[0].sum() * math.log(left) / inflation + _PRICE * used.size, weights

    choices = np.r_[0], np.r_[:4], np.r_[0, 4 : right.size], np.r_[: right.size]  # a constant, m, s, and both
    weights = min(map(fit, choices), key=lambda found: found[0])[1]
    mean = Polynomial(weights[:4], domain=[low, high + 1e-9])
    slope = float(np.nanmean(mean.deriv()(np.clip(values, low, high))))
    source = stencil.source + (weights[4:] @ basis).reshape(stencil.source.shape)
    return replace(stencil, mean=mean, slope=slope, source=source, cosines=weights[4:] if weights[4:].any() else None)


@kernel
def _split(
    frames: Array,
    shifts: Array,
    taps: Array,
    cubic: Array,
    low: float,
    high: float,
    source: Array,
    z: Array,
    m: Array,
    r: Array,
) -> None:
    """Fill z, m and r for flat frames. m has the coefficients `cubic` in z, with [low, high] mapped to [-1, 1]."""
    margin, sites = np.abs(shifts).max(), frames.shape[1]
    for t in range(len(z)):
        z[t, :margin], z[t, sites - margin :] = np.nan, np.nan
        for first in range(margin, sites - margin, 2048):  # a piece that stays in the fastest cache
            row = z[t, first : min(first + 2048, sites - margin)]
            row[:] = 0
            for j in range(shifts.size):
                values, tap, own = frames[t, first + shifts[j] :], taps[j, 0], taps[j, first:]
                if taps.shape[1] == 1:
                    for x in range(row.size):
                        row[x] += tap * values[x]
                else:
                    for x in range(row.size):
                        row[x] += own[x] * values[x]
        predicted, later, mean, residual = z[t], frames[t + 1], m[t], r[t]
        for x in range(sites):
            v = min(max((2 * predicted[x] - low - high) / (high - low), -1.0), 1.0)
            mean[x] = cubic[0] + v * (cubic[1] + v * (cubic[2] + v * cubic[3]))
            residual[x] = later[x] - predicted[x] - mean[x] - source[x]


@kernel
def _add_powers(z: Array, r: Array, low: float, high: float, sums: Array) -> Array:
    """Add v^0 ... v^6, r v^0 ... r v^3 and r^2 to each site's `sums`, and return each frame's total of r."""
    totals = np.zeros(len(z))
    for t in range(len(z)):
        for x in range(z.shape[1]):
            value = r[t, x]
            if value == value:
                v, power = min(max((2 * z[t, x] - low - high) / (high - low), -1.0), 1.0), 1.0
                for j in range(7):
                    sums[j, x] += power
                    if j < 4:
                        sums[7 + j, x] += power * value
                    power *= v
                sums[11, x] += value * value
                totals[t] += value
    return totals
