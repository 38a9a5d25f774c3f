"""Stage 6, the checks: does the fitted model explain the field?

Most compare an observed mean square with the fitted one along some coordinate. Such a check fails if the two differ by
more than chance allows about once in 10,000 fields, and then by a fixed factor more, so that a long record is not
rejected for a departure too slight to matter.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import ndimage, special

from sherate._util.arrays import Array
from sherate.estimation.local.calibration import Calibration
from sherate.estimation.local.fit import COARSE_LAG, LocalFit
from sherate.estimation.local.hypotheses import EXACT, EXPLICIT, Hypothesis, Stepper
from sherate.estimation.local.screening import Screen
from sherate.estimation.local.selection import Selection

_CHANCE = 1e-4  # the probability with which chance alone passes what a test allows for it
_LOG_ODDS = math.log(5000)  # under the priors, a Bayes factor passes B with probability at most 1 / B
_SCALE_CLASSES = 16  # points in the plot of stability across scales
_CONSERVED = -1.2  # conserved noise has the power -2, but looks less steep on a lattice

# The limits. Each is a size of departure, and does not shrink as the record grows.
_POWER_ALLOWANCE = 0.05  # between a given beta, or log diffusivity, and the fitted one
_ORDER_ALLOWANCE = 0.25  # between 2 and the power of k in a mode's rate of decay
_MOST_LEVEL_ERROR = 0.35  # the standard error of log c and of log gain
_LEAST_SIGNAL = 0.02  # the share of Var r that is not the sensor's
_MOST_MISFIT = 0.04  # the root mean square misfit of the log spectrum, beyond chance
_MOST_DEPARTURE = 2.0  # `Fit.departure`; the widest prior gives each of its terms a standard deviation of about 0.4
_MOST_REGIONAL = 0.2  # a region's relative effect on r^2, at equal u
_SITE_SCATTER = 0.08  # the standard deviation of log E r^2 from site to site
_MOST_DISAGREEMENT = 0.25  # the relative difference between the curves from one frame and from COARSE_LAG frames
_MOST_BLUR = 0.35  # in log sigma^2; the correction is only of first order
_MOST_DECAY = 0.7  # the reaction's rate, at which a frame leaves half of a disturbance
_MOST_SPREADING = 0.12  # the standard deviation of log c over the classes of u
_MOST_WILD = 2e-3  # the share of the values that are spikes
_MOST_KURTOSIS = 7.0  # of r in a class; a normal variable has 3, and a sigma that varies within the class adds some


@dataclass(frozen=True, eq=False)
class Ratios:
    """Observed over fitted values along `coordinate`, their relative errors, and the `factor` allowed."""

    coordinate: str
    x: Array
    values: Array
    errors: Array
    factor: float


@dataclass(frozen=True)
class Finding:
    """One check: it fails when `value` passes `limit`. `failure` says in plain words what that would mean."""

    name: str
    value: float
    limit: float
    failure: str
    ratios: Ratios | None = None

    @property
    def passed(self) -> bool:
        return self.value <= self.limit


@dataclass(frozen=True)
class ModelCheck:
    """The `verdict`, its `reason` in words, and the `findings` behind it."""

    verdict: Literal["fits", "rejected"]
    reason: str
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: list[Finding]) -> "ModelCheck":
        if failures := [finding.failure for finding in findings if not finding.passed]:
            return cls("rejected", " ".join(failures), tuple(findings))
        return cls("fits", f"It passed every test: {', '.join(f.name for f in findings)}.", tuple(findings))


NO_NOISE = Finding("a noisy diffusion", 2, 1, "It has no noise: each frame follows from the one before.")


def value_findings(screen: Screen) -> list[Finding]:
    if screen.codes:
        named, options = (
            " and ".join(f"{code:g}" for code in screen.codes),
            (f"--missing {code:g}" for code in screen.codes),
        )
        failure = (
            f"It holds {named} again and again, far from every other value; if that marks a missing value, "
            f"give {' '.join(options)}."
        )
        return [Finding("no wild values", 1, _MOST_WILD, failure)]
    share = screen.wild.size / sum(run.size for run in screen.runs)
    failure = f"A share of {share:.2g} of its values are wild spikes; mark them as missing."
    return [Finding("no wild values", share, _MOST_WILD, failure)]


def spectrum_findings(calibration: Calibration) -> list[Finding]:
    selection = calibration.selection
    likelihood, best = selection.likelihood, selection.best
    data, dim = likelihood.data, likelihood.spacing.size
    signal = 1 - calibration.sensor.mean * float(np.mean(calibration.residual.sensor_gain)) / likelihood.power
    level_error = max(selection.error("log_courant"), selection.error("log_gain") * (best.hypothesis.noise != "Riesz"))
    # How far heat spreads in a frame, as a share of the field's width.
    spread = math.sqrt(2 * math.exp(selection["log_courant"])) / min(calibration.residual.source.shape)
    findings = [
        Finding(
            "a noisy diffusion",
            max(level_error / _MOST_LEVEL_ERROR, _LEAST_SIGNAL / max(signal, 1e-9), 3 * spread),
            1.0,
            "No noise that spreads by diffusion can be made out in it: it may be a smooth field under a sensor's "
            "noise, or too short, or sampled too coarsely.",
        )
    ]
    if best.hypothesis.noise == "Riesz":  # the level then has the units of dx^beta, so an error of beta carries into it
        failure = (
            "Its noise may be Riesz, but beta and with it the level of sigma^2 cannot be told; give --beta if you "
            "know it, or a longer record with frames closer together."
        )
        findings.append(Finding("a known level", selection.error("log_gain"), _MOST_LEVEL_ERROR, failure))
    # power = dim - beta, so the paper's 0 < beta < 1 is dim - 1 < power < dim.
    power, least = selection["power"], max(0, dim - 1 - 3 * selection.error("power"))
    if "power" in best.priors and not least <= power < dim:
        failure = f"Its noise is neither white nor Riesz with 0 < beta < 1: the spectrum goes as |k|^{-power:.2f}."
        failure += " That is conserved noise, the divergence of a flux." * (power < _CONSERVED)
        return [Finding("scaling in space", max(least - power, power - dim), 0, failure)]
    if likelihood.known:
        findings.append(_given_values(selection))

    options = best.hypothesis.options - {"wide", "slight", "decay"} | {"order"}
    others = [
        replace(best.hypothesis, options=best.hypothesis.options | {"order"}),
        Hypothesis(EXPLICIT, options=options),
    ]
    fit, odds = max(
        (selection.against(other, {"order": start}) for other, start in zip(others, (0, -0.6), strict=True)),
        key=lambda pair: pair[1],
    )
    failure = (
        "Its patterns do not fade as heat does: their lifetime goes as "
        f"their size^{2 + fit.values['order']:.2f}, not size^2."
    )
    findings.append(
        Finding(
            "scaling in time", odds if abs(fit.values["order"]) > _ORDER_ALLOWANCE else min(odds, 0), _LOG_ODDS, failure
        )
    )

    if calibration.residual.positions is None:
        findings.append(_correlated_sensor(selection))

    decay = likelihood.theory(best.hypothesis, best.values).decay.item()
    failure = f"Its reaction is not resolved: a frame leaves only {math.exp(-decay):.0%} of a disturbance."
    findings.append(Finding("reaction resolved", decay, _MOST_DECAY, failure))

    closest = min(selection.fits, key=lambda fit: fit.chi_squared)
    scores, weights = closest.misfits[0, : data.values.size].reshape(data.values.shape), data.freedom / 2
    misfit = math.sqrt(max(closest.chi_squared - special.chdtri(scores.size, _CHANCE), 0) / weights.sum())
    order = np.argsort(lengths := np.linalg.norm(data.wavenumbers, axis=1))
    logs, errors = -(scores * np.sqrt(weights)).sum(1) / weights.sum(1), weights.sum(1) ** -0.5
    ratios = Ratios("wavenumber (radians a cell)", lengths[order], np.exp(logs[order]), errors[order], 1 + _MOST_MISFIT)
    failure = f"Its residuals are correlated as no solver or sensor explains: their spectrum is off by {misfit:.0%}."
    strange = (
        "No listed solver or sensor comes near its finest scales: the sensor may blur, lag or have correlated noise."
    )
    return [
        *findings,
        Finding("whiteness", misfit, _MOST_MISFIT, failure, ratios),
        Finding("a known kind of sensor", best.departure, _MOST_DEPARTURE, strange),
    ]


def _correlated_sensor(selection: Selection) -> Finding:
    """Noise that the sensor adds, correlated between sites or frames, can pass for the equation's own."""
    likelihood, best = replace(selection.likelihood, sensor=None), selection.best
    options = best.hypothesis.options & {"decay", "drift", "matrix", "common"} | {"sensor", "grain"}
    start = best.values | {"log_level": best.values["log_level"] - 0.5, "sensor": 0.3, "log_grain": 0.0}
    noise = "Riesz" if "power" in likelihood.known else "white"
    own = likelihood.fit(best.hypothesis, best.values)
    lasting = start | {"log_grain": -1.5, "persistence": 1.0}
    others = [(EXPLICIT, 1, noise, start), (EXACT, 2, noise, start), (EXPLICIT, 1, noise, lasting)]
    if best.hypothesis.noise == "short-range":  # an image that was smoothed, with the sensor's noise in it
        others.append((EXPLICIT, 1, "short-range", start | {"log_grain": best.values["log_length"]}))
    rival = 2 * own.chi_squared + 100
    fits = [
        likelihood.fit(Hypothesis(one, stride, kind, options), values, rival) for one, stride, kind, values in others
    ]
    dispersion = max(1, selection.dispersion * min(1, *(fit.chi_squared / own.chi_squared for fit in fits)))
    odds = max(fit.posterior(dispersion).score for fit in fits) - own.posterior(dispersion).score
    failure = (
        "Its sensor's noise is correlated between neighbouring sites or frames, as after smoothing or resampling; "
        "give the raw values, or keep sites and frames further apart."
    )
    return Finding("independent sensor noise", odds, _LOG_ODDS, failure)


def _given_values(selection: Selection) -> Finding:
    """Free the diffusivity and the exponent that were given, and see whether the data want others."""
    likelihood, best = selection.likelihood, selection.best
    unbound = replace(likelihood, known={})
    fit = min(
        (unbound.fit(one.hypothesis, {**likelihood.known, **one.values}) for one in selection.fits[:4]),
        key=lambda fit: fit.chi_squared,
    )
    dispersion = max(1, selection.dispersion * fit.chi_squared / max(best.chi_squared, 1e-300))
    odds = (best.chi_squared - fit.chi_squared) / dispersion / 2
    apart = {name: fit.values[name] - value for name, value in likelihood.known.items() if name in fit.values}
    name = max(apart, key=lambda name: abs(apart[name]))
    found = f"a diffusivity {math.exp(apart[name]):.3g} times the one given"
    if name == "power":
        beta = likelihood.spacing.size - likelihood.known[name]
        found = f"beta = {beta - apart[name]:.2f}, not the {beta:g} given"
    return Finding(
        "the given values",
        odds if abs(apart[name]) > _POWER_ALLOWANCE else min(odds, 0),
        _LOG_ODDS,
        f"Its spectrum shows {found}.",
    )


def interleaving_odds(selection: Selection) -> float:
    """The log likelihood ratio for the paper's own step with an even stride, which shows twice the true sigma^2."""
    best, dim = selection.best, selection.likelihood.spacing.size
    if dim > 1 or best.hypothesis.noise != "white" or best.hypothesis.stepper.on_limit:
        return -math.inf
    stepper = Stepper("explicit Euler", 0, None, 1, on_limit=True)
    other = Hypothesis(stepper, 2, options=best.hypothesis.options & {"sensor", "decay", "drift"})
    odds = selection.against(other, {"log_level": best.values["log_level"] - math.log(2)})[1]
    return odds - other.log_prior + best.hypothesis.log_prior


def curve_findings(fit: LocalFit) -> list[Finding]:
    findings = []
    for name, coordinate, found in (("time", "stretch of time", fit.by_time), ("position", "zone", fit.by_zone)):
        worst, values = int(np.argmax(np.abs(found.clear))), np.maximum(1 + found.effects, 1e-3)
        failure = (
            f"Its noise depends on {name}, not on u alone: at equal u, in {coordinate} {found.numbers[worst]} it is "
            f"{values[worst]:.2f} times the mean."
        )
        ratios = Ratios(coordinate, found.numbers, values, found.errors, 1 + _MOST_REGIONAL)
        findings.append(
            Finding(f"stability in {name}", float(abs(found.clear[worst])), _MOST_REGIONAL, failure, ratios)
        )

    kurtosis = fit.fine.classes.typical_kurtosis
    jumps = f"It moves in jumps or spikes: the residuals' kurtosis is {kurtosis:.3g}, where Gaussian noise has 3."
    return [
        *findings,
        _spreading_alike(fit),
        _sensors_alike(fit.by_site),
        Finding("no jumps", kurtosis, _MOST_KURTOSIS, jumps),
        *_scale_findings(fit),
    ]


def _spreading_alike(fit: LocalFit) -> Finding:
    found, screen = fit.spreading, fit.calibration.screen
    size, factor = (
        math.sqrt(np.average(found.clear**2, weights=found.errors**-2)),
        math.exp(min(np.ptp(found.clear), 30)),
    )
    failure = f"Its diffusivity depends on u, by a factor of about {factor:.2g}, which this equation does not allow."
    values = np.exp(np.clip(found.shifts, -3, 3))
    ratios = Ratios("u", screen.centre + screen.unit * found.y, values, found.chance, 1 + _MOST_SPREADING)
    return Finding("one diffusivity for all u", size, _MOST_SPREADING, failure, ratios)


def _sensors_alike(squares: Array) -> Finding:
    """Do the sites differ in their noise? `squares` are their mean squares of r, in two halves of the frames.

    A second difference of their logs, over sqrt(6), removes a smooth trend and keeps the variance of independent terms.
    The covariance of the two halves is the part of that which lasts, and its lower confidence bound is tested.
    """
    logs = np.log(np.where(squares > 0, squares, np.nan))
    bends = (np.diff(logs, 2) / math.sqrt(6)).reshape(2, -1)
    bends = bends[:, ~np.isnan(bends).any(0)]
    if bends.size == 0:
        return Finding("sensors alike", 0, _SITE_SCATTER, "")
    chance = np.mean((bends[0] - bends[1]) ** 2) / 2
    lasting = np.mean(bends[0] * bends[1]) + special.ndtri(_CHANCE) * chance * math.sqrt(2 / bends.shape[1])
    scatter = math.sqrt(max(lasting, 0))
    failure = (
        f"Neighbouring sites differ by {scatter:.0%} in their noise: the sensors may be off their stated positions, "
        "or differ in gain."
    )
    shown = bends.mean(0)[:48]
    ratios = Ratios(
        "site", np.arange(shown.size), np.exp(-shown), np.full(shown.size, math.sqrt(chance / 2)), 1 + _SITE_SCATTER
    )
    return Finding("sensors alike", scatter, _SITE_SCATTER, failure, ratios)


def _scale_findings(fit: LocalFit) -> list[Finding]:
    blur, apart = fit.fine.size(fit.blur), fit.fine.size(fit.disagreement)
    failure = (
        f"sigma is not resolved: u moves so far in a frame that sigma^2 is blurred by {blur:.0%}. Take frames and "
        "sites closer together."
    )
    findings = [Finding("sigma resolved", blur, _MOST_BLUR, failure)]
    if coarse := fit.coarse:
        values, weights = (
            (coarse.squares + coarse.faint) / (coarse.expected(fit.level) + coarse.faint),
            coarse.errors**-2,
        )
        labels = np.arange(values.size) * min(_SCALE_CLASSES, values.size) // values.size
        total, y, ratio = (
            ndimage.sum_labels(weights * one, labels, np.unique(labels)) for one in (1, coarse.classes.y, values)
        )
        screen = fit.calibration.screen
        ratios = Ratios(
            "u",
            screen.centre + screen.unit * y / total,
            ratio / total / (ratio.sum() / total.sum()),
            total**-0.5,
            1 + _MOST_DISAGREEMENT,
        )
        failure = (
            f"Frames {COARSE_LAG} apart give a curve that differs by {apart:.0%}: sigma is not resolved, or the noise "
            "is not a function of u."
        )
        findings.append(Finding("stability across scales", apart, _MOST_DISAGREEMENT, failure, ratios))
    return findings
