"""The equations that tie the variance of r in each class to sigma^2, with the corrections that they need."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.calibration import Calibration, inflations
from sherate.estimation.local.curves import LEAST_BEYOND, UNSURE, Curve
from sherate.estimation.local.moments import ZONES, Classes, Moments, classify, rescaled
from sherate.estimation.local.response import Response
from sherate.stats.smoothing import clear_part

_CLIPPING_LOSS = 1.8  # a normal variable that is clipped a share p of the time loses about this times p of its variance
_RESOLUTION = 1e-4  # of the mean of r^2: a variance below this is not told from 0
_USUAL_EFFECT = 0.3  # the prior standard deviation of a region's relative effect on r^2
# A region's effect has a systematic error too: a constant, and a share of the blur, which differs between regions.
_CELL_ALLOWANCE, _BLUR_SHARE = 0.001, 0.1
_STRETCHES = 8  # of time
_FAINT = 0.02  # of the mean of r^2: classes below this have little say in a check


@dataclass(frozen=True, eq=False)
class Equations:
    """squares = mixing @ v + floor in each class, where v is sigma^2 dt / a cell's volume at the bins' centres.

    `errors` are those of `squares`, and relative. `allowances` [class, source] are shifts of log v.
    """

    moments: Moments
    classes: Classes
    squares: Array
    mixing: Array
    floor: Array
    errors: Array
    allowances: Array

    @property
    def signal(self) -> Array:
        """The part of `squares` that is due to sigma, kept positive."""
        return np.asarray(np.maximum(self.squares - self.floor, 0.05 * self.squares))

    @property
    def faint(self) -> float:
        return _FAINT * float(np.average(self.squares, weights=self.classes.count))

    def expected(self, curve: Curve) -> Array:
        """The mean of `squares`, if log v is this `curve`."""
        return np.asarray(self.mixing @ np.exp(np.clip(curve(self.moments.centres), -100, 100)) + self.floor)

    def size(self, values: Array) -> float:
        """The root mean square of `values` over the points, but for those where sigma all but vanishes."""
        return math.sqrt(
            np.average(values**2, weights=self.classes.count * (self.signal / (self.signal + self.faint)) ** 2)
        )


def class_size(total: float) -> float:
    return max(2 * LEAST_BEYOND, math.sqrt(total))  # with fewer, a class's mixing would depend on r after all


def usable_classes(moments: Moments, calibration: Calibration) -> Classes:
    """Classes from the bins that are clear of saturation."""
    usable = np.interp(moments.centres, *calibration.clipped) <= calibration.most_clipped
    return classify(moments, class_size(moments.below[-1]), usable)


def true_mixing(
    classes: Classes, moments: Moments, response: Response, calibration: Calibration
) -> tuple[Array, Array]:
    """M for the values of u itself, without the sensor's noise and its averaging; and the sensor's part of r^2."""
    noise = calibration.sensor(classes.mixing @ moments.centres / classes.gain)
    sensed = noise * classes.sensor_gain
    added = response.hidden * np.maximum(classes.square - sensed, 0) - noise
    return rescaled(classes.mixing, moments.centres, added), sensed


def equations(
    moments: Moments, response: Response, calibration: Calibration, reaction: Curve | None, lag: int = 1
) -> Equations:
    """For a residual between frames `lag` apart."""
    classes, sensor = usable_classes(moments, calibration), calibration.sensor
    mixing, floor = true_mixing(classes, moments, response, calibration)
    lost = _CLIPPING_LOSS * np.interp(classes.y, *calibration.clipped) + lag * _lost_to_offsets(calibration)
    least, lasting = (
        _RESOLUTION * np.average(classes.square, weights=classes.count),
        calibration.lasting * (lag == 1) + calibration.common,
    )
    squares, floor = classes.square / (1 - np.minimum(lost, 0.5)) + least, floor + lasting + least
    signal = np.maximum(squares - floor, 0.05 * squares)
    corrections = [lasting / signal, 2 * lost * squares / signal]
    if reaction:
        # Noise that is `age` old has grown or shrunk by exp(f' age). The spectrum has measured the mean of that.
        # f' is noisy, so it is kept near the slope of the cubic m.
        cubic = calibration.residual.mean
        rough = cubic.deriv()(np.clip(moments.centres, *cubic.domain))
        leeway = np.std(np.interp(classes.y, moments.centres, rough)) + 0.01
        slopes = np.clip(reaction.slope(moments.centres), rough - leeway, rough + leeway)
        slopes = np.clip(2 * response.age * lag * slopes, -2, 2)
        slopes -= classes.count @ mixing @ slopes / (classes.count @ classes.gain)
        corrections.append(mixing @ slopes / classes.gain)
        mixing = mixing * np.exp(slopes)
    allowances = [UNSURE * correction for correction in corrections]
    allowances.append(sensor.slope_error * (classes.y - sensor.centre) * classes.sensor_gain / signal)

    # A mean of n squares has the relative variance (kurtosis - 1) / n, times the inflation by their correlation. A
    # class's own kurtosis is noisy, so the pooled one is used unless its own is much larger.
    usual = max(
        3.0, float(np.average(np.minimum(classes.kurtosis, 2 * classes.typical_kurtosis), weights=classes.count))
    )
    kurtosis = np.where(classes.kurtosis > 1.5 * usual, classes.kurtosis, usual)
    inflation = max(inflations(calibration.selection.likelihood.data)[0], classes.inflation)
    errors = np.sqrt((kurtosis - 1) * inflation / classes.count)
    return Equations(moments, classes, squares, mixing, floor, errors, np.column_stack(allowances))


def _lost_to_offsets(calibration: Calibration) -> float:
    """The share of Var r that went with the offsets, which were fitted to these same frames."""
    data, offsets = calibration.selection.likelihood.data, calibration.screen.offsets
    if offsets is None:
        return 0.0
    kept = 1 - offsets.share(np.sum(4 * np.sin(data.wavenumbers / 2) ** 2, axis=1))
    return (
        float(np.average(1 - kept**2, weights=np.sum(data.values * data.freedom, axis=1))) / calibration.screen.frames
    )


@dataclass(frozen=True, eq=False)
class Regions:
    """The effects on r^2 of the parts of the record that are `numbers`, at equal u.

    Attributes
    ----------
    effects, clear, errors
        The relative effects, what chance does not explain of them, and their standard errors.
    by_class, roots : [class] and [class, term]
        What the clear effects do to each class of u, and the errors of the effects likewise.
    shares : [class, region]
        Where each class lies.
    """

    numbers: Array
    effects: Array
    clear: Array
    errors: Array
    by_class: Array
    roots: Array
    shares: Array


def regions(fine: Equations, level: Curve, blur: float, dim: int) -> tuple[Regions, Regions]:
    """By stretch of time, and by zone: a two-way analysis of variance, so that u cannot stand in for either.

    The model is E r^2 = (a free level for each class) (1 + effect). Each region's effect has a mean and a slope along
    each of its axes, under a normal prior.
    """
    classes, expected = fine.classes, fine.expected(level)
    by_time, by_zone = (classes.members @ sums for sums in (fine.moments.by_time, fine.moments.by_zone))
    sensed = fine.floor / expected
    in_zone = by_zone[..., 0] / classes.gain * (1 - sensed) + by_zone[..., 1] / classes.sensor_gain * sensed
    weights = 1 / (fine.errors**2 * classes.count * (expected + fine.faint))

    def compare(counts: Array, squares: Array, count: int, parts: int, axes: int) -> Regions:
        """From sums [part, class], with `count` regions of so many `parts` along each of so many `axes`."""
        lines = np.kron(np.eye(count), np.column_stack([np.ones(parts), np.linspace(-1, 1, parts)]))
        basis, is_mean = reduce(np.kron, [lines] * axes), reduce(np.kron, [np.tile([1, 0], count)] * axes)
        shares, cells = counts / counts.sum(0), counts * weights * (expected + fine.faint)
        # The effects' score and information matrix, with the classes' levels profiled out; then its eigenbasis.
        scores = (squares - shares * squares.sum(0)) @ weights @ basis
        sizes, vectors = np.linalg.eigh(basis.T @ (np.diag(cells.sum(1)) - cells @ shares.T) @ basis)
        sizes = np.maximum(sizes, 0) + _USUAL_EFFECT**-2
        systematic = (_CELL_ALLOWANCE + _BLUR_SHARE * blur) * cells.sum() / count**axes / sizes
        effects, errors = scores @ vectors / sizes, np.minimum(np.hypot(sizes**-0.5, systematic), _USUAL_EFFECT)
        clear = vectors @ (clear_part(effects / errors) * errors)
        # Only the differences between regions are known.
        used = np.flatnonzero(is_mean * (counts.sum(1) @ basis) > 0)
        centred = (vectors * errors)[used] - (vectors * errors)[used].mean(0)
        in_classes = shares.T @ basis
        in_classes -= np.average(in_classes, 0, classes.count)
        means, clear_means = (one[used] - one[used].mean() for one in (vectors @ effects, clear))
        return Regions(
            np.cumsum(is_mean)[used],
            means,
            clear_means,
            np.linalg.norm(centred, axis=1),
            in_classes @ clear,
            in_classes @ (vectors * errors),
            shares.T @ basis[:, used],
        )

    return compare(by_time[..., 0], by_time[..., 2], _STRETCHES, len(by_time) // _STRETCHES, 1), compare(
        in_zone, by_zone[..., 2], *ZONES[dim], dim
    )
