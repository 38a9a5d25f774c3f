"""From the sums of a study to its exponents and verdicts."""

import dataclasses
import math

import numpy as np

from sherate.core.arrays import Array
from sherate.core.errors import InputError
from sherate.core.evidence import Verdict
from sherate.model.equation import Equation
from sherate.rates.exact import Normalization
from sherate.rates.fit import RateFit, fit_rate, step_text
from sherate.rates.norms import Norms, norms, with_each_left_out
from sherate.rates.result import NormFit, RateStudy, RawMean
from sherate.rates.settings import RateSettings
from sherate.rates.verdict import Judgement, judge
from sherate.theory.exponents import claimed_exponent

MARGIN = 0.1  # of the claimed exponent
_DEEP_LEVELS = (100, 110, 120)
_MOST_NOISE = 0.5


def exact_study(settings: RateSettings, equation: Equation, relative: Array) -> RateStudy:
    """`relative[p, level]` is the error over sigma^2."""
    claimed, h, fits = _claimed(settings), _h(settings), []
    for p, error in zip(settings.p, relative * (equation.sigma.constant or math.nan) ** 2, strict=True):
        fit = fit_rate(h, error)
        found = judge(fit, claimed, margin=MARGIN * claimed)
        fits.append(NormFit(p, fit, found.verdict, found.reason, found.verdict, error, np.zeros(len(h))))
    return RateStudy(settings, claimed, tuple(fits))


def simulated_study(settings: RateSettings, equation: Equation, groups: Array, cost: float) -> RateStudy:
    """`groups` is [group, lattice, level, column, node], with the columns of `run_piece`."""
    count, error, normalization, sigma_sq, raw, twin = np.moveaxis(with_each_left_out(groups), (3, 1), (0, 1))
    excess = sigma_sq * (twin.sum(-1, keepdims=True) / count.sum(-1, keepdims=True) - 1)
    error, normalization = error + excess, normalization + excess
    if not np.abs(error).max(-1).all():
        raise InputError("The error is exactly 0 at some level, so it has no exponent; give another sigma or u0.")
    claimed, h, limit, fits = _claimed(settings), _h(settings), _normalization_limit(settings, equation), []

    negligible = equation.sigma.constant is not None and settings.method == "paper"  # the smoothing part

    def fitted(sums: Array, lattice: int, p: float) -> tuple[Norms, RateFit]:
        found = norms(count[lattice], sums[lattice], p)
        return found, fit_rate(h, found.value, leave_one_out=found.leave_one_out)

    def judged(sums: Array, p: float) -> tuple[RateFit, RateFit, Judgement]:
        (found, fit), (_, coarse) = fitted(sums, 0, p), fitted(sums, 1, p)
        shift = fit.exponent - coarse.exponent
        verdict = judge(fit, claimed, margin=MARGIN * claimed, systematic=shift)
        if (noise := found.noise_share.max()) > _MOST_NOISE:
            verdict = Judgement(
                Verdict.INCONCLUSIVE,
                f"At h = {step_text(h[found.noise_share.argmax()])} noise is {noise:.0%} of the error's p-th power; "
                f"at least {math.ceil(3 * noise / (1 - noise))} times as many paths would be needed.",
            )
        return fit, coarse, verdict

    for p in settings.p:
        fit, coarse, found = judged(error, p)
        smoothing, _, smoothing_found = judged(error if negligible else error - normalization, p)
        parts = [Verdict.CONSISTENT if negligible else smoothing_found.verdict]
        if limit is not None:
            parts.append(judge(limit, claimed, margin=MARGIN * claimed).verdict)
            found = _with_the_limit(found, parts, limit)
        by_parts = Verdict.CONSISTENT if set(parts) == {Verdict.CONSISTENT} and limit is not None else found.verdict
        exact_part = norms(count[0], normalization[0], p).value
        fits.append(
            NormFit(
                *(p, fit, found.verdict, found.reason, by_parts, exact_part, smoothing.error * (not negligible)),
                smoothing_fit=None if negligible else smoothing,
                coarse=coarse,
            )
        )
    means = None
    if settings.route == "direct":
        mean, expected = (sums[0].sum(-1) / count[0].sum(-1) for sums in (raw, sigma_sq + normalization))
        spread = np.std(mean[1:], axis=0) * math.sqrt(len(groups) - 1)
        means = RawMean(h, mean[0], spread, len(groups) - 1, expected[0])
    return RateStudy(settings, claimed, tuple(fits), means, None if limit is None else limit.exponent, cost)


def _with_the_limit(found: Judgement, parts: list[Verdict], limit: RateFit) -> Judgement:
    """The two parts have different exponents and may cancel, so a slope over a few levels can mislead either way."""
    if found.verdict != Verdict.CONTRADICTED and parts[1] == Verdict.CONTRADICTED:
        return Judgement(
            Verdict.INCONCLUSIVE,
            f"{found.reason} But the normalization part, known exactly, falls only like h^{limit.exponent:.3f} and "
            "takes over at smaller h, as a constant sigma shows.",
        )
    if found.verdict == Verdict.CONTRADICTED and parts[1] == Verdict.CONSISTENT and parts[0] != Verdict.CONTRADICTED:
        return Judgement(
            Verdict.INCONCLUSIVE,
            f"{found.reason} But neither part of the error contradicts the claim: they partly cancel at these levels.",
        )
    return found


def _normalization_limit(settings: RateSettings, equation: Equation) -> RateFit | None:
    """The normalization part far beyond any lattice. Its exponent does not depend on the coefficients."""
    if settings.method != "paper":
        return None
    h, later = 2.0 ** -np.array(_DEEP_LEVELS), dataclasses.replace(settings, t0=settings.t0 or 1.0)
    diffusivity = equation.operator.heat_diffusivity or 0.5
    return fit_rate(h, [Normalization.of(later, diffusivity, step, step ** (settings.rho or 1)).norm(2) for step in h])


def _claimed(settings: RateSettings) -> float:
    return claimed_exponent(settings.beta, settings.rho or math.nan)


def _h(settings: RateSettings) -> Array:
    return np.array([h for _, h, _ in settings.steps()])
