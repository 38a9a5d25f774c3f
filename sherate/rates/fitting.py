"""From the sums of a study to its exponents."""

import dataclasses
import math

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.equation import Equation
from sherate.model.noise import scale_free
from sherate.rates.exact import Normalization
from sherate.rates.norms import norms, with_each_left_out
from sherate.rates.parts import Measured, Parts
from sherate.rates.result import NormFit, RateStudy, RawMean
from sherate.rates.settings import METHODS, RateSettings
from sherate.stats.rate_fit import fit_rate
from sherate.theory.exponents import claimed_exponent

_DEEP_LEVELS = (100, 110, 120)


def exact_study(settings: RateSettings, equation: Equation, relative: Array) -> RateStudy:
    """`relative[p, level]` is the error over sigma^2."""
    claimed, errors = _claimed(settings), relative * (equation.sigma.constant or math.nan) ** 2
    limit = _normalization_limit(settings, equation)
    fits = [
        NormFit(p, claimed, Parts(Measured(fit_rate(_h(settings), error)), None, limit), error)
        for p, error in zip(settings.p, errors, strict=True)
    ]
    return RateStudy(settings, claimed, tuple(fits))


def simulated_study(settings: RateSettings, equation: Equation, groups: Array, cost: float) -> RateStudy:
    """`groups` is [group, lattice, level, column, node], with the columns of `run_piece`."""
    count, error, normalization, sigma_sq, raw, twin = np.moveaxis(with_each_left_out(groups), (3, 1), (0, 1))
    excess = sigma_sq * (twin.sum(-1, keepdims=True) / count.sum(-1, keepdims=True) - 1)
    error, normalization = error + excess, normalization + excess
    if not np.abs(error).max(-1).all():
        raise InputError("The error is exactly 0 at some level, so it has no exponent; give another sigma or u0.")
    claimed, h, limit, fits = _claimed(settings), _h(settings), _normalization_limit(settings, equation), []

    def measured(sums: Array, p: float) -> Measured:
        both = [norms(count[lattice], sums[lattice], p) for lattice in (0, 1)]
        fine, coarse = (fit_rate(h, one.value, leave_one_out=one.leave_one_out) for one in both)
        return Measured(fine, coarse, both[0].noise_share)

    spread = sigma_sq[0] - count[0] * sigma_sq[0].sum(-1, keepdims=True) / count[0].sum(-1, keepdims=True)
    for p in settings.p:
        whole, smoothing = measured(error, p), None
        if equation.sigma.constant is None:
            smoothing = measured(error - normalization, p)
            # With t0 = 0, u may have no spread at all. An estimator of the user's may be wrong in just this way.
            if settings.method in METHODS and settings.t0 > 0:
                saturation = float(np.max(smoothing.fit.error / np.maximum(norms(count[0], spread, p).value, 1e-200)))
                smoothing = dataclasses.replace(smoothing, saturation=saturation)
                whole = dataclasses.replace(whole, saturation=saturation * (settings.method == "local"))
        parts = Parts(whole, smoothing, limit)
        fits.append(NormFit(p, claimed, parts, norms(count[0], normalization[0], p).value))
    means = None
    if settings.route == "direct":
        mean, expected = (sums.sum(-1) / count.sum(-1) for sums in (raw, sigma_sq + normalization))
        scatter = np.std(mean[0, 1:], axis=0) * math.sqrt(len(groups) - 1)
        means = RawMean(h, mean[0, 0], scatter, len(groups) - 1, expected[0, 0], expected[1, 0])
    return RateStudy(settings, claimed, tuple(fits), means, cost)


def _normalization_limit(settings: RateSettings, equation: Equation) -> Measured | None:
    """The normalization part far beyond any lattice, where the coefficients are constant across a window."""
    if settings.method != "paper":
        return None
    h, later = 2.0 ** -np.array(_DEEP_LEVELS), dataclasses.replace(settings, t0=settings.t0 or 1.0)
    diffusivity = equation.operator.heat_diffusivity or 0.5
    errors = [Normalization.of(later, diffusivity, step, step ** (settings.rho or 1)).norm(2) for step in h]
    return Measured(fit_rate(h, errors))


def _claimed(settings: RateSettings) -> float:
    return claimed_exponent(scale_free(settings.beta), settings.rho or math.nan)


def _h(settings: RateSettings) -> Array:
    return np.array([h for _, h, _ in settings.steps()])
