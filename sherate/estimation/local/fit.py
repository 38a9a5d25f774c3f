"""Stages 4 and 5 in order: from a calibration and the whole field to the two curves, with every allowance."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.calibration import Calibration, fit_residual
from sherate.estimation.local.curves import Curve, Spline, fit_logarithm, matrix_root, p_value, trimmed, whitening
from sherate.estimation.local.equations import Equations, Regions, class_size, equations, regions
from sherate.estimation.local.likelihood import DERIVED
from sherate.estimation.local.moments import BINS, Binning, bin_marks, rank_cosines, rescaled
from sherate.estimation.local.reaction import fit_reaction
from sherate.estimation.local.response import response
from sherate.estimation.local.sample import Sample, thinned
from sherate.estimation.local.screening import Variance
from sherate.estimation.local.spreading import Spreading, spreading
from sherate.model.field import Field
from sherate.stats.smoothing import clear_part

COARSE_LAG = 3  # frames, for the second estimate; odd, so that a mode that flips at each frame still does
_NEGLIGIBLE = 0.002  # in log sigma^2: nothing is corrected, and no curve is called varying, for less
_COARSE_COSINES, _CONSTANCY_COSINES = 12, 64  # in the rank of u: the shapes that each of the two tests looks for


@dataclass(frozen=True, eq=False)
class LocalFit:
    """`level` is log(sigma^2 dt / a cell's volume) and `reaction` is f dt, both as functions of y and in its units.

    `overall_p_value` is that of a constant sigma when regions may be compared with each other.
    `blur` is how much the blur changes log sigma^2 in each class. `coarse` holds the equations of frames `COARSE_LAG`
    apart, and `disagreement` what is clear of their departure from the curve, by class of `fine`. `by_site` is
    observed over expected r^2 at each inner site, in two halves of the sample.
    """

    calibration: Calibration
    fine: Equations
    coarse: Equations | None
    level: Curve
    reaction: Curve | None
    constant_p_value: float
    overall_p_value: float
    blur: Array
    disagreement: Array
    by_time: Regions
    by_zone: Regions
    spreading: Spreading
    by_site: Array

    @property
    def counts(self) -> Array:
        """The points used, by bin."""
        return np.asarray(np.diff(self.fine.moments.below) * self.fine.classes.members.sum(0))

    @property
    def span(self) -> Array:
        """The values of y between which the data allow an estimate: the middles of the outermost classes."""
        return self.fine.moments.edges[list(trimmed(self.counts, class_size(self.counts.sum()) / 2))]

    def points(self, count: int) -> Array:
        """Values of y across the span, closer together where the data are dense."""
        edges = self.fine.moments.edges
        first, last = np.searchsorted(edges, self.span).tolist()
        return np.asarray(np.interp(np.linspace(first, last, count), np.arange(BINS + 1), edges))

    def reaches(self, y: Array) -> Array:
        """Whether there are data on both sides of each y, within a fiftieth of the span or a few bins."""
        (low, high), moments = self.span, self.fine.moments
        near = np.maximum((high - low) / 50, 3 * np.interp(y, moments.centres, np.diff(moments.edges)))
        left, here, right = (np.interp(y + side * near, moments.edges, moments.below) for side in (-1, 0, 1))
        slack = 1e-9 * (high - low)
        return np.asarray((low - slack <= y) & (y <= high + slack) & (here - left >= 1) & (right - here >= 1))


def fit_curves(field: Field, sample: Sample, calibration: Calibration, threads: int | None) -> LocalFit:
    screen, residual, selection = calibration.screen, calibration.residual, calibration.selection
    values = thinned(calibration.predicted, 100_000)
    marks = bin_marks(values, (sample.extremes - screen.centre) / screen.unit)
    found = response(selection, residual, calibration.shifts)
    # The sensor's noise in z is also in r. Conditioning on z then changes Var r by about its square over Var z.
    shared = calibration.sensor.mean * (found.sensor_gain.mean() - 1)
    older = bool(shared**2 > _NEGLIGIBLE * selection.likelihood.power * np.nanvar(values)) and field.frames > 8
    binning = Binning(residual, found, screen, marks, older)
    moments = binning.count_field(field, sample.start, threads)

    reaction = fit_reaction(moments, binning, calibration)
    fine = equations(moments, found, calibration, reaction)
    classes, gain = fine.classes, fine.mixing.sum(1)
    counts = np.diff(moments.below) * classes.members.sum(0)
    # The nodes grow about as n^(1/5), the rate for a twice differentiable curve: 45 for 1e5 points. The prior smooths.
    spline = Spline.over(moments.edges, counts, round(np.clip(4 * counts.sum() ** 0.21, 24, 320)))
    fit = fit_logarithm(spline, moments, fine.mixing, classes.y, fine.squares, fine.floor, fine.errors)
    level = Curve(spline, fit, classes.y, fine.allowances)

    def blurred(mixing: Array) -> Array:
        return np.asarray(np.log(mixing @ np.exp(np.clip(level(moments.centres), -100, 100)) + fine.faint))

    # The blur is the log of the mean of v over a class's values, less the log of v at their mean.
    sharp = np.log(gain * np.exp(np.clip(level(fine.mixing @ moments.centres / gain), -100, 100)) + fine.faint)
    blur = blurred(fine.mixing) - sharp
    timing = blurred(rescaled(fine.mixing, moments.centres, found.timing * fine.signal)) - blurred(fine.mixing)
    coarse = _coarse_equations(binning, calibration, reaction)
    disagreement = _disagreement(coarse, level) if coarse else np.zeros_like(blur)
    by_time, by_zone = regions(fine, level, fine.size(blur), field.dim)
    by_u = spreading(calibration, reaction, older=older)
    # These allowances could make a constant sigma seem to vary, so they enter its test as well as the bands. A bias in
    # proportion to the lag shows as a disagreement COARSE_LAG - 1 times its size.
    shapes = [
        disagreement / (COARSE_LAG - 1),
        np.interp(classes.y, by_u.y, by_u.effect),
        _profile_allowances(calibration, binning, fine),
        *(part.by_class for part in (by_time, by_zone)),
    ]
    allowances = [  # these enter only the bands
        _level_allowances(calibration, fine),
        _offset_allowance(calibration, by_zone, level),
        found.allowance * blur,
        np.full_like(blur, fine.size(blur) ** 2 / 2),
        timing,
        np.full_like(blur, calibration.slow_disagreement),
    ]
    # sigma is said to vary with u only if it does so within the zones and the stretches of time.
    confounded = [part.roots for part in (by_time, by_zone)]
    constant, overall = (
        _constancy(fine, np.column_stack([fine.allowances, *shapes]), more) for more in (confounded, [])
    )

    mean = np.average(fine.signal / gain, weights=classes.count)
    usual = (found.gain * mean + found.sensor_gain * calibration.sensor.mean)[residual.inner]
    level = level.allowing(*(np.clip(one, -2, 2) for one in (*shapes, *allowances)))
    return LocalFit(
        calibration,
        fine,
        coarse,
        level,
        reaction,
        max(constant, overall),
        overall,
        blur,
        disagreement,
        by_time,
        by_zone,
        by_u,
        calibration.by_site / usual,
    )


def _constancy(fine: Equations, allowances: Array, confounded: list[Array]) -> float:
    """The p-value of a constant sigma, by Neyman's smooth test on the first cosines in the rank of u.

    The `allowances` [class, source], the `confounded` effects of regions and a negligible quadratic in u are nuisances:
    each adds its own direction to the scores' covariance.
    """
    gain, y = fine.mixing.sum(1), fine.classes.y
    flat = np.average((fine.squares - fine.floor) / gain, weights=fine.errors**-2)
    expected = np.maximum(flat * gain, fine.faint) + fine.floor
    centred = y - np.average(y, weights=fine.classes.count)
    least = _NEGLIGIBLE * np.vander(centred / math.sqrt(np.average(centred**2, weights=fine.classes.count)), 3)
    shifts = (
        np.column_stack([allowances, least, *confounded])
        * (fine.signal / np.maximum(fine.squares, expected) / fine.errors)[:, None]
    )
    cosines = rank_cosines(fine.errors**-2, min(_CONSTANCY_COSINES, y.size - 1))[:, 1:]
    shifts = cosines.T @ shifts
    scores = (fine.squares / expected - 1) / fine.errors @ cosines
    return p_value(whitening(shifts, float(np.linalg.norm(shifts[:, : allowances.shape[1] + least.shape[1]]))) @ scores)


def _coarse_equations(binning: Binning, calibration: Calibration, reaction: Curve | None) -> Equations | None:
    """The same equations for frames `COARSE_LAG` apart, from the sample. None if it is too short."""
    screen = calibration.screen
    runs = [np.ascontiguousarray(run[::COARSE_LAG]) for run in screen.runs if len(run) > 2 * COARSE_LAG]
    if not runs:
        return None
    lengths = np.array([len(run) for run in runs])
    times = np.split(np.arange(lengths.sum()) / lengths.sum(), np.cumsum(lengths)[:-1])
    wider = Variance(screen.increments.values, COARSE_LAG * np.maximum(screen.increments.means, 1))
    try:
        residual = fit_residual(runs, screen.increments, calibration.residual.positions)
        found = response(calibration.selection, residual, calibration.shifts, COARSE_LAG)
        binning = Binning(residual, found, replace(screen, increments=wider), binning.marks, binning.older)
        return equations(binning.count(zip(runs, times, strict=True)), found, calibration, reaction, COARSE_LAG)
    except InputError:
        return None


def _disagreement(coarse: Equations, level: Curve) -> Array:
    """What is clear of the coarse equations' departure from the curve. Its level is the spectrum's business."""
    expected = coarse.expected(level)
    ratios, errors = coarse.squares / expected, np.hypot(coarse.errors, coarse.faint / expected)
    cosines = rank_cosines(errors**-2, min(_COARSE_COSINES, errors.size - 1))[:, 1:]
    clear = cosines @ clear_part((ratios / np.average(ratios, weights=errors**-2) - 1) / errors @ cosines) * errors
    return np.asarray(np.interp(level.y, coarse.classes.y, clear * expected / (coarse.signal + coarse.faint)))


def _level_allowances(calibration: Calibration, fine: Equations) -> Array:
    """The errors of the gain and of the sensor's variance, which are correlated."""
    selection, classes = calibration.selection, fine.classes
    both = [DERIVED.index("log_gain"), DERIVED.index("sensor")]
    roots = matrix_root(selection.covariance[np.ix_(both, both)]) * [[1], [selection.likelihood.power]]
    most = np.min(fine.squares / classes.sensor_gain)  # the sensor can give no class more than it has
    roots[1] *= min(1, most / (np.linalg.norm(roots[1]) + 1e-300))
    return np.asarray(np.column_stack([np.ones_like(fine.signal), classes.sensor_gain / fine.signal]) @ roots)


def _offset_allowance(calibration: Calibration, by_zone: Regions, level: Curve) -> Array:
    """The smooth part of the offsets is unknown. It moves u most in a class that lies in few zones."""
    if (offsets := calibration.screen.offsets) is None:
        return np.zeros_like(level.y)
    concentration = np.maximum(np.sum(by_zone.shares**2, axis=1), 1 / offsets.unknown_modes)
    shift = np.sqrt(offsets.unknown * concentration)
    moved = (level(level.y + shift) - level(level.y - shift)) / 2
    spread = math.sqrt(offsets.unknown)
    return np.column_stack([moved, (level(level.y + spread) + level(level.y - spread)) / 2 - level(level.y)])


def _profile_allowances(calibration: Calibration, binning: Binning, fine: Equations) -> Array:
    """What the errors of the diffusivity's profile do to each class, which may lie mostly in a few zones."""
    if calibration.profile is None:
        return np.zeros((fine.squares.size, 0))
    gains, shifts = binning.response.gain.reshape(len(binning.zones), -1)[:, 0], calibration.shifts
    sensitivity = np.clip(np.polyfit(shifts, np.log(gains), 1)[0], -1, 1)
    zones = binning.zones.reshape(len(shifts), -1)
    members = np.array([(zones == zone).sum(1) for zone in range(len(fine.moments.by_zone))], float)
    by_zone = members @ calibration.profile.roots / np.maximum(members.sum(1, keepdims=True), 1)
    shares = fine.classes.members @ fine.moments.by_zone[..., 0].T
    return np.asarray(sensitivity * shares / shares.sum(1, keepdims=True) @ by_zone)
