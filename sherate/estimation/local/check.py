"""Does a field follow the equation? Each test has a limit that chance passes about once in 10,000 fields or less.

Each limit also has a fixed allowance, so a long record is not rejected for a departure too slight to matter.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.estimation.local.calibration import PLAIN, Calibration
from sherate.estimation.local.curve import Curve
from sherate.estimation.local.increments import Increments
from sherate.estimation.local.matching import COLOUR, DECAY, DEPARTURES, ORDER, STEPS
from sherate.estimation.local.solvers import EXACT, EXPLICIT, Solver
from sherate.model.field import Field
from sherate.model.operator import Operator

_CHANCE = 1e-4
_LOG_ODDS = math.log(5000)  # under the model's priors, a Bayes factor passes B with probability at most 1/B
_EXPONENT_ALLOWANCE, _EXPONENT_PRIOR = 0.05, 0.5
_AFAR = {COLOUR: 0.4, ORDER: -0.6}
_MISFIT_FACTOR, _MISFIT_A_VALUE = 1.15, 3e-4
_SCALES_ALLOWANCE = math.log(2)
_REGION_ALLOWANCE = math.log(1.15)
_MOST_STANDING, _MOST_WILD = 0.5, 0.1
_MOST_KURTOSIS, _MOST_LEVEL_ERROR, _LEAST_SHARE = 7.0, 0.35, 0.02


@dataclass(frozen=True)
class Finding:
    """One test: it fails when `value` passes `limit`. `failure` says in plain words what that would mean."""

    name: str
    value: float
    limit: float
    failure: str

    @property
    def passed(self) -> bool:
        return not self.value > self.limit


@dataclass(frozen=True)
class ModelCheck:
    verdict: Literal["fits", "rejected"]
    reason: str
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: list[Finding]) -> "ModelCheck":
        if failures := [finding.failure for finding in findings if not finding.passed]:
            return cls("rejected", " ".join(failures), tuple(findings))
        return cls("fits", f"It passed every test: {', '.join(f.name for f in findings)}.", tuple(findings))


def roughness_findings(in_time: Increments, in_space: Increments, beta: float | None) -> list[Finding]:
    """Coarse tests, for a model whose covariances are not fitted. Lattices and Riesz noise move the exponents."""
    expected = 1 if beta is None else 2 - beta
    findings = []
    for name, found, least, most in (("space", in_space, expected, expected), ("time", in_time, expected / 2, 1)):
        wanted = f"{least:g}" if least == most else f"{least:g} to {most:g}"
        failure = f"Its squared increments in {name} grow as the lag to the power {found.exponent:.2f}, not {wanted}."
        findings.append(
            Finding(f"increments in {name}", max(least - found.exponent, found.exponent - most), 0.45, failure)
        )
    return findings


def checkerboard_findings(field: Field) -> list[Finding]:
    """On its stability limit the scheme is two interleaved fields. One alone looks just like twice the sigma^2."""
    settings = field.settings
    if not settings or settings["stride"] % 2 or field.dim > 1:
        return []
    diffusivity = Operator.parse(settings["diffusivity"], 0, dim=1).heat_diffusivity or 0
    failure = (
        "It was simulated on the stability limit, where an even stride sees one of two interleaved fields and "
        "sigma^2 comes out doubled; simulate with an odd stride or a shorter step."
    )
    return [
        Finding(
            "off the stability limit",
            diffusivity * settings["dt"] * (settings["stride"] / field.dx) ** 2,
            0.499,
            failure,
        )
    ]


def covariance_findings(calibration: Calibration) -> list[Finding]:
    colour, colour_odds = _other_equation(calibration, COLOUR)
    order, order_odds = _other_equation(calibration, ORDER)
    matcher, correlations = calibration.matcher, calibration.matcher.correlations
    misfit = min(match.misfit for match in calibration.matches)
    allowed = _MISFIT_FACTOR * special.chdtri(matcher.freedom, _CHANCE) + _MISFIT_A_VALUE * correlations.count
    # Halfway to the finest scale, where the powers of sin^2(k / 2) are those of 1/2.
    fine = sum(calibration.best.values.get(name, 0.0) / 2 ** (power + 1) for power, name in enumerate(DEPARTURES[:3]))
    share = calibration.signal / (correlations.variance * correlations.scale)
    standing = calibration.standing / calibration.signal
    spread = math.sqrt(2 * calibration.courant) / int(correlations.offsets[-1])  # of heat in a frame, over what is seen
    level_error = math.sqrt(max(calibration.covariance[0, 0], calibration.covariance[3, 3]))
    return [
        Finding(
            "a noisy diffusion",
            max(level_error / _MOST_LEVEL_ERROR, _LEAST_SHARE / share, spread),
            1.0,
            "No noise that spreads by diffusion can be made out in it: it may be a smooth field under a sensor's "
            "noise, or too short, or sampled too coarsely.",
        ),
        Finding(
            "scaling in space",
            colour_odds,
            _LOG_ODDS,
            f"Its noise is not white in space: the spectrum goes as |k|^{-colour:.2f}.",
        ),
        Finding(
            "scaling in time",
            order_odds,
            _LOG_ODDS,
            f"Its patterns do not fade as heat does: their lifetime goes as their size^{2 + order:.2f}, not size^2.",
        ),
        Finding(
            "whiteness",
            misfit,
            float(allowed),
            "Its residuals are correlated in a way that no solver or sensor explains "
            f"(chi-squared {misfit:,.0f} for {matcher.freedom} covariances).",
        ),
        Finding(
            "no standing pattern",
            standing,
            _MOST_STANDING,
            f"Its residuals keep a mean, with {standing:.2g} times the noise's variance: a source, a reaction or "
            "offsets between sensors outweigh the noise.",
        ),
        Finding(
            "stability across scales",
            float(abs(fine)),
            _SCALES_ALLOWANCE,
            f"Its fine scales give {math.exp(np.clip(fine, -30, 30)):.2g} times the sigma^2 of its coarse ones.",
        ),
    ]


def _other_equation(calibration: Calibration, name: str) -> tuple[float, float]:
    """Free one exponent in the best few matches. Return it, and the log odds for it if it is past its allowance."""
    bases, fit = calibration.rivals(), partial(calibration.matcher.fit, rounds=15)
    others = [fit(base.solver, {**base.widths, name: _EXPONENT_PRIOR}, base.values) for base in bases]
    # A decay and departures can mimic another exponent, and would hold the search near 0.
    plain = {key: width for key, width in calibration.best.widths.items() if key not in (DECAY, *DEPARTURES)}
    start = calibration.best.values | {name: _AFAR[name]}
    others += [
        fit(Solver(stepper, steps), plain | {STEPS: PLAIN[STEPS], name: _EXPONENT_PRIOR}, start)
        for stepper, steps in ((EXPLICIT, 1), (EXPLICIT, None), (EXACT, 1))
        if steps is None or calibration.courant < 1.6 * stepper.longest
    ]
    exponent = max(others, key=lambda match: match.evidence).values[name]
    before, after = (special.logsumexp([m.evidence for m in group]) for group in (bases, others))
    return exponent, float(after - before) if abs(exponent) > _EXPONENT_ALLOWANCE else min(float(after - before), 0.0)


def regional_ratios(curve: Curve, axis: int) -> tuple[Array, Array]:
    """Squared residuals over their fit, and that ratio's relative error, in each stretch of time (0) or space (1)."""
    classes, sums = curve.classes, curve.tally.powers.sum(1 - axis)
    count = np.where((total := sums[..., 0].sum(1)) > 0, total, np.nan)
    ratios = (
        sums[..., 2] @ (curve.tally.unit**2 / (curve.expected + np.maximum(classes.mean_sq, 0))[classes.of_bin]) / count
    )
    return ratios, np.sqrt(sums[..., 0] @ (classes.variance * classes.count)[classes.of_bin]) / count


def curve_findings(curve: Curve) -> list[Finding]:
    findings = []
    for axis, name in enumerate(("time", "position")):
        ratios, errors = regional_ratios(curve, axis)
        logs = np.log(np.maximum(ratios, 1e-9))
        beyond = np.abs(logs) + special.ndtri(_CHANCE / 2 / ratios.size) * errors
        worst = int(np.nanargmax(beyond))
        failure = (
            f"Its noise depends on {name}, not on u alone: in part {worst + 1} of {ratios.size} it is "
            f"{ratios[worst]:.2f} times what u predicts."
        )
        findings.append(Finding(f"stability in {name}", float(beyond[worst]), _REGION_ALLOWANCE, failure))
    kurtosis = float(np.median(curve.classes.kurtosis))
    failure = f"It moves in jumps or spikes: the residuals' kurtosis is {kurtosis:.3g}, where Gaussian noise has 3."
    findings.append(Finding("no jumps", kurtosis, _MOST_KURTOSIS, failure))
    classes = curve.classes
    wild = float(np.average(classes.wild * (classes.square / curve.expected - 1), weights=classes.count))
    spikes = Finding("no wild values", wild, _MOST_WILD, "A few wild values outweigh its noise; mark them as missing.")
    return [*findings, spikes] if spikes.passed else [spikes]
