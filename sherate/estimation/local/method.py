"""The local method, from a field to its fit and its checks. Each stage has a module:

    1  screening    single values: dead sensors, codes, saturation, offsets, spikes
    2  drift        a least-squares prediction of each frame from the one before, which leaves the residual r
    3  spectrum     the spectrum of r as noise times scheme times sensor, which gives E r^2 / sigma^2
                    (`hypotheses`, `periodogram`, `likelihood`, `search`, `selection`, `profile`, `sensor`, `uneven`)
    4  moments      the mean and the variance of r in classes of u (`response`, `equations`)
    5  curves       f(u) and sigma^2(u) through those, with bands (`reaction`)
    6  checks       observed against fitted, across scales, time, position and u (`spreading`)

`calibration` runs stages 2 and 3, and `fit` stages 4 and 5. The field is read twice: once for a bounded sample,
which serves stages 1 to 3, and once for stage 4.
"""

import math
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.progress import track
from sherate.estimation.local import checks
from sherate.estimation.local.calibration import calibrate
from sherate.estimation.local.checks import Finding
from sherate.estimation.local.fit import LocalFit, fit_curves
from sherate.estimation.local.hypotheses import NOISES
from sherate.estimation.local.sample import draw_sample
from sherate.estimation.local.screening import Screen, screen
from sherate.model.field import Field
from sherate.model.noise import Noise, Riesz, ShortRange

LEAST_SITES, LEAST_FRAMES = 8, 3
_EVEN = 0.01  # of a spacing: sites nearer than this to an even grid are taken to lie on it
# p-values of a constant sigma: a note is due when it fails over the whole record, but not within regions.
_SUGGESTIVE, _CONFIRMED = 1e-3, 0.05
# Log likelihood ratios for an interleaved field: above the first it gets a note, and above the second it is rejected.
_INDISTINGUISHABLE, _EVIDENT = -3.0, 12.0
_ON_LIMIT = 0.499  # explicit Euler is stable up to dim * c = 1/2; this allows for rounding


@dataclass(frozen=True, eq=False)
class Analysis:
    """`fit` is None for a field without noise, or if its spectrum rejects it. `start` frames were dropped."""

    findings: list[Finding]
    notes: list[str]
    screen: Screen
    start: int
    fit: LocalFit | None = None


def spacing_of(field: Field) -> Array:
    """The mean distance between sites along each axis."""
    return np.array([np.ptp(axis) / (axis.size - 1) for axis in field.axes])


def require_extent(field: Field) -> None:
    if min(field.frame_shape) < LEAST_SITES or field.frames < LEAST_FRAMES:
        raise InputError(
            f"The field has {field.frames} frames of {' x '.join(map(str, field.frame_shape))} sites; "
            f"give at least {LEAST_FRAMES} frames of {LEAST_SITES} sites along each axis, or name the right --axes."
        )


def analyse(
    field: Field, *, diffusivity: float | None, noise: Noise | None, force: bool, threads: int | None
) -> Analysis:
    """`diffusivity` and `noise` are given if they are known. With `force`, even a field that fails gets its curves."""
    spacing, sample = spacing_of(field), draw_sample(field, threads)
    known = {} if diffusivity is None else {"log_courant": math.log(diffusivity * field.dt / field.dx**2)}
    noises = ("short-range",) if isinstance(noise, ShortRange) else tuple(NOISES)
    if isinstance(noise, Riesz):
        known, noises = known | {"power": field.dim - noise.beta}, ("Riesz",)
    with track("Spectrum", 2) as advance:
        screened = screen(sample)
        advance(1)
        calibration = calibrate(screened, spacing, _uneven_positions(field), noises, known)
        advance(1)
    findings, notes = checks.value_findings(screened), _notes(screened)
    if calibration is None:
        return Analysis([checks.NO_NOISE], notes, screened, sample.start)
    if not screened.codes:
        findings += checks.spectrum_findings(calibration)
    if calibration.selection.kind_in_doubt:
        notes.append(
            "The data leave open whether the noise is Riesz, for which sigma^2 has other units, so the bands are wide "
            "enough for both. --beta says that it is."
        )
    if field.provenance:
        findings += _recorded_interleaving(field)
    elif (odds := checks.interleaving_odds(calibration.selection)) > _INDISTINGUISHABLE:
        findings.append(
            Finding("off the stability limit", odds, _EVIDENT, f"Its spectrum is that of {_INTERLEAVED}; {_REMEDY}")
        )
        notes += [f"No test can tell this field from {_INTERLEAVED}. If it was made so, halve sigma^2."] * (
            odds <= _EVIDENT
        )
    if not force and not all(finding.passed for finding in findings):
        return Analysis(findings, notes, screened, sample.start)
    fit = fit_curves(field, sample, calibration, threads)
    if fit.overall_p_value < _SUGGESTIVE and fit.constant_p_value > _CONFIRMED:
        notes.append(
            "sigma differs between places, times or records that also differ in u, but not within them. So the curve's "
            "slope may be that of something else, and sigma is not called varying."
        )
    return Analysis(findings + checks.curve_findings(fit), notes, screened, sample.start, fit)


_INTERLEAVED = (
    "explicit Euler on its stability limit, seen at an even stride: that is one of two interleaved fields, and sigma^2 "
    "comes out doubled"
)
_REMEDY = "simulate with an odd stride or a shorter step."


def _recorded_interleaving(field: Field) -> list[Finding]:
    """A simulated field records its step and its stride, so it needs no statistical test."""
    made = field.provenance
    if made is None or made.stride % 2 or not made.additive_model.noise.independent:
        return []
    courant = (made.additive_model.operator.heat_diffusivity or 0) * made.dt * (made.stride / field.dx) ** 2
    return [
        Finding("off the stability limit", field.dim * courant, _ON_LIMIT, f"It was made by {_INTERLEAVED}; {_REMEDY}")
    ]


def _uneven_positions(field: Field) -> Array | None:
    """The sensors' positions in units of their mean spacing, or None if they are even."""
    positions = [(axis - axis[0]) / step for axis, step in zip(field.axes, spacing_of(field), strict=True)]
    if all(np.abs(one - np.arange(one.size)).max() < _EVEN for one in positions):
        return None
    if field.dim > 1:
        raise InputError("Uneven positions are for a line of sensors; crop this field to an even grid.")
    return np.asarray(positions[0])


def _notes(screened: Screen) -> list[str]:
    notes = []
    if dead := int(np.isnan(screened.zero).sum()):
        notes.append(f"Sites that never change are left out: {dead} of {screened.zero.size}.")
    if screened.wild.size:
        furthest = screened.wild[np.argmax(np.abs(screened.wild - screened.centre))]
        notes.append(f"Wild values are left out: {screened.wild.size:,} among those sampled, such as {furthest:g}.")
    return notes
