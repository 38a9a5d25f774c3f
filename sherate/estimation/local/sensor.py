"""The sensor's own noise, whose variance T may grow with u as a camera's does: T = mean + slope (y - centre).

Take the mean squares m of r and of three differences of it, in classes of u. Each is g S + h T, where S is sigma^2 in
the class over its mean, h is known from the stencil alone, and g is the same in every class. Let q and s be the least
noisy weights with q.h = s.(mean of m) = 1 and s.h = q.(mean of m) = 0. Then in each class

    q.m = mean (1 - s.m) + slope (y - centre),

whatever the scheme. So a sigma that varies measures the sensor's noise without any model of the spectrum. The classes
come from an earlier frame, whose own noise r does not hold.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from sherate._util.arrays import Array
from sherate.estimation.local.drift import Residual
from sherate.estimation.local.sample import thinned
from sherate.numerics.jit import kernel

_CLASSES, _LEAST_POINTS = 16, 8000
_GROUPS = 16  # of frames, whose scatter gives the covariance of m
_CLEAR = 6.0  # standard errors by which sigma must vary
_PROBABLE = 0.8  # the posterior probability from which a slope is used
_FILTERS_DIFFER = 0.015  # each filter averages sigma^2 over a slightly different neighbourhood
# As [time, site]: r itself, its first and second differences in space, and its difference in time.
_FILTERS = [[1]], [[1, -1]], [[1, -2, 1]], [[1], [-1]]


@dataclass(frozen=True)
class SensorNoise:
    """T(y), and the standard errors of its mean and of its slope."""

    mean: float = 0.0
    error: float = 0.0
    slope: float = 0.0
    slope_error: float = 0.0
    centre: float = 0.0

    def __call__(self, y: Array) -> Array:
        return np.asarray(np.maximum(self.mean + self.slope * (y - self.centre), 0))


@dataclass(frozen=True, eq=False)
class Contrast:
    """By class: the mean `y`, q.m and s.m, the standard errors of those two, and the bias that q.m may have.

    `reacting` [class, 0 or 1] is the slope of a curved reaction, which changes each filter's g in its own way.
    """

    y: Array
    sensed: Array
    signal: Array
    errors: Array
    signal_errors: Array
    bias: float
    reacting: Array

    def mean(self, centre: float) -> tuple[float, float] | None:
        """T at `centre` and its standard error, or None unless sigma^2 departs from a line in u."""
        line = np.column_stack([np.ones_like(self.y), self.y, self.reacting]) / self.signal_errors[:, None]
        if np.sum((linalg.null_space(line.T).T @ (self.signal / self.signal_errors)) ** 2) < self.y.size + _CLEAR**2:
            return None
        (mean, slope), covariance = self._regress([1 - self.signal, self.y - self.y.mean()], self.sensed)
        at = np.array([1, centre - self.y.mean()])
        return float(mean + slope * at[1]), math.hypot(math.sqrt(at @ covariance @ at), self.bias)

    def noise(self, mean: float, error: float, centre: float) -> SensorNoise:
        """Add the slope to what the spectrum found, if the data show one."""
        column = self.y - self.y.mean() + (self.y.mean() - centre) * (self.signal - 1)
        (slope,), covariance = self._regress([column], self.sensed - mean * (1 - self.signal))
        (per_mean,), _ = self._regress([column], 1 - self.signal)  # how far an error in `mean` moves the slope
        slope_error = math.sqrt(covariance[0, 0] + per_mean**2 * (error**2 + self.bias**2))
        # Spike and slab: as likely as not there is no slope, and otherwise T doubles over the classes' range.
        slab = mean / np.ptp(self.y)
        kept = slab**2 / (slab**2 + slope_error**2)
        chance = special.expit((kept * (slope / slope_error) ** 2 + math.log1p(-kept * (1 - 1e-12))) / 2)
        found = kept * slope * (chance > _PROBABLE)
        variance = chance * (kept * slope_error**2 + (kept * slope - found) ** 2) + (1 - chance) * found**2
        return SensorNoise(mean, error, float(found), math.sqrt(variance), centre)

    def _regress(self, columns: list[Array], values: Array) -> tuple[Array, Array]:
        """Weighted least squares with `reacting` as a nuisance: the coefficients of `columns`, and their covariance."""
        design = np.column_stack([*columns, self.reacting]) / self.errors[:, None]
        covariance = np.linalg.pinv(design.T @ design)
        weights = covariance @ design.T @ (values / self.errors)
        dispersion = max(1, np.sum((values / self.errors - design @ weights) ** 2) / self.y.size)
        return weights[: len(columns)], dispersion * covariance[: len(columns), : len(columns)]


def contrast(residual: Residual, predicted: list[Array], residuals: list[Array]) -> Contrast | None:
    """From runs of z and r at the inner sites. None if there are too few."""
    values = thinned([z + 0 * r for z, r in zip(predicted, residuals, strict=True)], 20_000)
    edges = np.nanquantile(values, np.arange(1, _CLASSES) / _CLASSES)
    sums, row = np.zeros((_GROUPS, _CLASSES, 6)), 0
    for z, r in zip(predicted, residuals, strict=True):
        shape = (len(r), -1, r.shape[-1])
        _add_squares(np.ascontiguousarray(z).reshape(shape), np.ascontiguousarray(r).reshape(shape), edges, row, sums)
        row += len(r)
    sums = sums[:, sums[..., 0].sum(0) > _LEAST_POINTS / _CLASSES / 4]
    count = sums[..., 0].sum(0)
    if count.sum() < _LEAST_POINTS or count.size < _CLASSES / 2:
        return None
    y, squares = sums[..., 1].sum(0) / count, sums[..., 2:].sum(0) / count[:, None]
    size = np.maximum(squares[:, 0], 0.05 * squares[:, 0].mean())
    apart = (sums[..., 2:] - sums[..., :1] * squares) / (size * np.sqrt(count))[:, None]
    covariance = np.einsum("gci,gcj->ij", apart, apart) / count.size / (1 - 1 / np.sum(sums[..., 0].sum(1) > 0) + 1e-3)
    targets = np.array([_white_squares(residual), squares.mean(0)])
    solved = np.linalg.pinv(covariance) @ targets.T
    weights = solved @ np.linalg.pinv(targets @ solved)  # the columns q and s, by generalised least squares
    errors = np.sqrt(np.abs(np.diag(weights.T @ covariance @ weights)) + 1e-30) * (size / np.sqrt(count))[:, None]
    bias = _FILTERS_DIFFER * np.maximum(weights[:, 0], 0) @ targets[1]
    slopes = residual.mean.deriv()(np.clip(y, *residual.mean.domain))
    reacting = (slopes - slopes.mean())[:, None][:, : int(np.ptp(slopes) > _FILTERS_DIFFER)]
    (sensed, signal), (errors, signal_errors) = (squares @ weights).T, errors.T
    return Contrast(y, sensed, signal, errors, signal_errors, float(bias), reacting)


def _white_squares(residual: Residual) -> Array:
    """h: the mean square of each filter of r, when y is white noise of variance 1."""
    dim, taps = residual.source.ndim, residual.taps.reshape(len(residual.taps), -1)
    stencil = np.zeros((3, *[2 * residual.reach + 3] * dim, taps.shape[1]))  # [time, offset, ..., site or 1]
    stencil[(0, *(residual.offsets + residual.reach).T)] = -(1 + residual.slope) * taps
    stencil[(1, *[residual.reach] * dim)] = 1
    filters = (
        sum(weight * np.roll(stencil, (t, x, -x), (0, -2, -1)) for (t, x), weight in np.ndenumerate(one))
        for one in _FILTERS
    )
    sites = slice(residual.reach, -residual.reach - 2) if taps.shape[1] > 1 else slice(None)
    return np.array([np.sum(np.square(one)[..., sites].mean(-1)) for one in filters])


@kernel
def _add_squares(z: Array, r: Array, edges: Array, first: int, sums: Array) -> None:
    """Add 1, z and the square of each of the `_FILTERS` to `sums` [group, class]. `first` numbers the first frame."""
    for t in range(1, len(r) - 1):
        group = sums[(first + t) // 2 % len(sums)]
        for line in range(r.shape[1]):
            earlier, now, row, later = z[t - 1, line], z[t, line], r[t, line], r[t + 1, line]
            for x in range(1, row.size - 1):
                step, bend, change = row[x + 1] - row[x], row[x + 1] - 2 * row[x] + row[x - 1], later[x] - row[x]
                if not np.isnan(earlier[x] + bend + change):
                    number = 0
                    for edge in edges:
                        number += earlier[x] > edge
                    for j, value in enumerate((1.0, now[x], row[x] ** 2, step**2, bend**2, change**2)):
                        group[number, j] += value
