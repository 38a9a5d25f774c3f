"""sigma^2(u) from a tally: the smooth curve whose blurred values match the mean squared residuals.

In each class of P u,    E r^2 = gain * (mean of the level f(u) over the values felt) + the sensor's part,

where f = sigma^2 dt / dx. The values felt depend on r, but their means by class do not: the classes are instruments.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.calibration import Calibration
from sherate.estimation.local.tally import BINS, Tally
from sherate.stats.smoothing import Posterior, posterior, prior_shapes

_LEAST_BEYOND = 30  # points outside the outermost nodes
_STANDING_DOUBT = 0.3  # the uncertain share of a lasting mean, which need not be the same at every u
_WILD, _LEAST_SQUARE = 8, 1e-14
_BAND_DRAWS = 4000


@dataclass(frozen=True, eq=False)
class Classes:
    """Neighbouring bins, merged until each class has enough points. Squares are in the units of u.

    `square` is the mean square of r less `mean_sq`, its squared mean, which a reaction term makes.
    `variance` is that of `square`, over its expectation squared. `felt[class, bin]` sums to 1 in each class.
    A class is `wild` if a few of its residuals outweigh the rest.
    """

    of_bin: Array
    count: Array
    u: Array
    square: Array
    mean_sq: Array
    kurtosis: Array
    wild: Array
    variance: Array
    felt: Array


def _class_size(tally: Tally) -> float:
    return max(2 * _LEAST_BEYOND, math.sqrt(tally.below[-1]))  # with fewer, a class's mean would depend on r after all


def classify(tally: Tally, inflation: float, sensor: float) -> Classes:
    sums = tally.powers.sum((0, 1))
    total, least = tally.below[-1], _class_size(tally)
    of_bin, number, held = np.empty(BINS, int), 0, 0.0
    for index, (count, left) in enumerate(zip(sums[:, 0], total - np.cumsum(sums[:, 0]), strict=True)):
        of_bin[index], held = number, held + count
        if held >= least and left >= least:
            number, held = number + 1, 0.0
    if number < 3:
        raise InputError("The field takes too few distinct values to trace a curve; check that it is the right array.")
    merging = 1.0 * (of_bin == np.arange(number + 1)[:, None])
    count, first, second, fourth = (merging @ sums).T
    mean_sq = (first / count) ** 2 - inflation * second / count**2  # less what chance alone would give
    square = np.maximum(second / count - mean_sq, _LEAST_SQUARE)
    kurtosis = fourth / count / np.maximum(second / count, _LEAST_SQUARE) ** 2
    usual = max(3.0, float(np.median(kurtosis)))
    variance = (np.where(kurtosis > 1.5 * usual, kurtosis, usual) - 1) * inflation / count
    wild = kurtosis > _WILD * usual
    felt = merging @ tally.felt / count[:, None]
    u = merging @ (sums[:, 0] * tally.centres) / count
    square, mean_sq = square * tally.unit**2, mean_sq * tally.unit**2
    return Classes(of_bin, count, u, square, mean_sq, kurtosis, wild, variance, _sharpened(felt, tally, sensor))


def _sharpened(felt: Array, tally: Tally, sensor: float) -> Array:
    """Draw each class's values towards their mean, until the sensor's variance is gone from them."""
    if sensor <= 0:
        return felt
    mean = felt @ tally.centres
    apart = tally.centres - mean[:, None]
    spread = np.sum(felt * apart**2, 1)
    moved = mean[:, None] + apart * np.sqrt(np.maximum(1 - sensor / np.maximum(spread, sensor), 0))[:, None]
    place = np.interp(moved, tally.centres, np.arange(BINS)).clip(0, BINS - 1 - 1e-9)
    cells, part = (place.astype(int) + BINS * np.arange(len(felt))[:, None]).ravel(), place % 1
    shared = [np.bincount(cells + side, (felt * w).ravel(), felt.size) for side, w in enumerate((1 - part, part))]
    return np.asarray(shared[0] + shared[1]).reshape(felt.shape)


@dataclass(frozen=True, eq=False)
class Curve:
    """The level f = sigma^2 dt / dx.

    `spline(u)` gives the weights of the nodes' values of log f, whose posterior is `fit`. `expected` is each class's
    fitted mean square, and `blur_error` the error in log f that undoing its blur may leave.
    """

    tally: Tally
    classes: Classes
    calibration: Calibration
    spline: CubicSpline
    fit: Posterior
    expected: Array
    blur_error: Array

    @property
    def span(self) -> tuple[float, float]:
        """The values of u between which the data allow an estimate: the middles of the outermost classes."""
        first, last = _trimmed(self.tally.below, _class_size(self.tally) / 2)
        return float(self.tally.edges[first]), float(self.tally.edges[last])

    def points(self, count: int) -> Array:
        """Values of u across the span, closer together where the data are dense."""
        first, last = np.searchsorted(self.tally.edges, self.span)
        return np.asarray(np.interp(np.linspace(first, last, count), np.arange(BINS + 1), self.tally.edges))

    def reaches(self, u: Array) -> Array:
        """Whether there are data on both sides of each u, within a fiftieth of the span or a few bins."""
        low, high = self.span
        edges, below = self.tally.edges, self.tally.below
        near = np.maximum((high - low) / 50, 3 * np.interp(u, self.tally.centres, np.diff(edges)))
        left, here, right = (np.interp(u + side * near, edges, below) for side in (-1, 0, 1))
        return np.asarray((low <= u) & (u <= high) & (here - left >= 1) & (right - here >= 1))

    def bands(self, u: Array, confidence: float, rng: np.random.Generator) -> Array:
        """Rows of f, its pointwise band and its simultaneous band at `u`; NaN where the data do not reach."""
        rows, reached = np.full((5, u.size), np.nan), self.reaches(u)
        everywhere = self.points(300)
        roots = self._roots(everywhere[self.reaches(everywhere)], self.fit.cautious_covariance)
        draws = roots @ rng.standard_normal((roots.shape[1], _BAND_DRAWS)) / np.linalg.norm(roots, axis=1)[:, None]
        errors = [
            np.linalg.norm(self._roots(u[reached], covariance), axis=1)
            for covariance in (self.fit.covariance, self.fit.cautious_covariance)
        ]
        near = special.ndtri((1 + confidence) / 2) * errors[0]
        far = np.maximum(near, np.quantile(np.abs(draws).max(0), confidence) * errors[1])
        steps = np.clip([0 * near, -near, near, -far, far], -50, 50)
        rows[:, reached] = np.exp(self.spline(u[reached]) @ self.fit.mean + steps)
        return rows

    def _roots(self, u: Array, covariance: Array) -> Array:
        """The error of log f(u) as a sum over independent normals: the fit's, the calibration's and the blur's."""
        weights, calibration = self.spline(u), self.calibration
        level = np.exp(weights @ self.fit.mean)
        sensed = calibration.matcher.sensor_gain * calibration.matcher.correlations.scale / (calibration.gain * level)
        shared = np.column_stack([np.ones_like(level), sensed]) @ _root(calibration.covariance[1:3, 1:3])
        blur = np.interp(u, self.classes.u, self.blur_error)
        standing = _STANDING_DOUBT * calibration.standing / (calibration.gain * level)
        return np.column_stack([weights @ _root(covariance), shared, blur, standing])


def _root(covariance: Array) -> Array:
    sizes, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(sizes, 0)))


def _trimmed(below: Array, beyond: float) -> tuple[int, int]:
    """The outermost edges with `beyond` points outside them, given the counts `below` each edge."""
    last = max(1, int(np.searchsorted(below, below[-1] - beyond, side="right")) - 1)
    return min(int(np.searchsorted(below, beyond)), last - 1), last


def fit_curve(tally: Tally, calibration: Calibration, doubt: float) -> Curve:
    """`doubt` is that of the footprint which made the tally."""
    classes = classify(tally, calibration.matcher.correlations.inflation, calibration.sensor)
    below = tally.below
    places = np.linspace(*_trimmed(below, _LEAST_BEYOND), round(np.clip(4 * below[-1] ** 0.21, 24, 320)))
    nodes = np.interp(places, np.arange(BINS + 1), tally.edges)
    spline = CubicSpline(nodes, np.eye(nodes.size), bc_type="natural")
    inside = np.clip(tally.centres, nodes[0], nodes[-1])
    basis = (
        spline(inside) + spline(inside, 1) * np.clip(tally.centres - inside, *np.ptp(nodes) * np.r_[-0.1, 0.1])[:, None]
    )
    standing = max(0, calibration.standing - max(0, np.average(classes.mean_sq, weights=classes.count)))
    floor, felt = calibration.sensor * calibration.matcher.sensor_gain + standing, calibration.gain * classes.felt

    def improved(values: Array, priors: list[Array]) -> Posterior:
        level = np.exp(basis @ values)
        expected = felt @ level + floor
        weights = 1 / (np.maximum(expected, classes.square * classes.wild) * np.sqrt(classes.variance))
        slopes = felt * level @ basis
        return posterior(slopes * weights[:, None], (classes.square - expected + slopes @ values) * weights, priors)

    signal = np.maximum(classes.square - floor, 0.1 * classes.square)
    values = np.interp(nodes, classes.u[~classes.wild], np.log(signal / calibration.gain)[~classes.wild])
    shapes = prior_shapes([nodes, places])
    priors = shapes[9:10]  # one rough prior brings the fit close, before all are tried
    for search in (True, False):
        for _ in range(12):
            fit = improved(values, priors)
            step = fit.mean - values
            values = values + step / max(1, np.abs(step).max() / 1.5)
            if np.abs(step / np.sqrt(np.abs(np.diag(fit.covariance)) + 1e-12)).max() < 0.3:
                break
        if search:
            fit = improved(values, shapes)
            values, priors = values + np.clip(fit.mean - values, -1.5, 1.5), fit.priors
    fit = dataclasses.replace(fit, mean=values)  # the same, unless a forced fit has not settled
    blurred = felt @ np.exp(basis @ fit.mean)
    sharp = calibration.gain * np.exp(spline(np.clip(classes.u, nodes[0], nodes[-1])) @ fit.mean)
    return Curve(tally, classes, calibration, spline, fit, blurred + floor, doubt * np.log(blurred / sharp))


def constancy(classes: Classes) -> float:
    """The p-value of a constant sigma: chi-squared tests on the first 1, 2, 4, ... cosines in the rank of u."""
    weights = 1 / classes.variance
    scores = (classes.square / np.average(classes.square, weights=weights) - 1) * np.sqrt(weights)
    rank = (np.cumsum(weights) - weights / 2) / weights.sum()
    sizes = 2 ** np.arange(min(7, int(math.log2(scores.size - 1)) + 1))
    cosines = np.linalg.qr(np.sqrt(weights)[:, None] * np.cos(np.pi * np.outer(rank, np.arange(sizes[-1] + 1))))[0]
    totals = np.cumsum((scores @ cosines[:, 1:]) ** 2)[sizes - 1]
    return float(min(1, sizes.size * special.chdtrc(sizes, totals).min()))
