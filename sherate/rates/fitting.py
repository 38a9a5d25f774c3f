"""From the sums of a study to its exponents."""

import dataclasses
import math

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.rates.exact import normalization_limit
from sherate.rates.norms import norms, with_each_left_out
from sherate.rates.parts import Measured, Parts
from sherate.rates.result import RateStudy, RawMean
from sherate.rates.settings import METHODS, RateSettings
from sherate.stats import jackknife
from sherate.stats.rate_fit import fit_rate


def simulated_study(settings: RateSettings, groups: Array, smoothness: float, cost: float) -> RateStudy:
    """`groups` is [group, lattice, level, column, node], with the columns of `Simulated.run_piece`."""
    count, error, normalization, sigma_sq, raw, twin = np.moveaxis(with_each_left_out(groups), (3, 1), (0, 1))
    excess = sigma_sq * (twin.sum(-1, keepdims=True) / count.sum(-1, keepdims=True) - 1)
    error, normalization = error + excess, normalization + excess
    if not np.abs(error).max(-1).all():
        raise InputError("The error is exactly 0 at some level, so it has no exponent; give another sigma or u0.")
    h, limit, parts = np.array([h for _, h, _ in settings.steps()]), normalization_limit(settings), []

    def measured(sums: Array, p: float) -> Measured:
        both = [norms(count[lattice], sums[lattice], p) for lattice in (0, 1)]
        fine, coarse = (fit_rate(h, one.value, leave_one_out=one.leave_one_out) for one in both)
        return Measured(fine, coarse, both[0].noise_share)

    spread = sigma_sq[0] - count[0] * sigma_sq[0].sum(-1, keepdims=True) / count[0].sum(-1, keepdims=True)
    for p in settings.p:
        whole, smoothing = measured(error, p), None
        if math.isfinite(smoothness):
            smoothing = measured(error - normalization, p)
            # With t0 = 0, u may have no spread at all. An estimator of the user's may be wrong in just this way.
            if settings.method in METHODS and settings.t0 > 0:
                saturation = float(np.max(smoothing.fit.error / np.maximum(norms(count[0], spread, p).value, 1e-200)))
                smoothing = dataclasses.replace(smoothing, saturation=saturation)
                whole = dataclasses.replace(whole, saturation=saturation * (settings.method == "local"))
        parts.append(Parts(whole, smoothing, limit))
    means = None
    if settings.route == "direct":
        mean, expected = (sums.sum(-1) / count.sum(-1) for sums in (raw, sigma_sq + normalization))
        scatter = jackknife.standard_error(mean[0, 1:])
        means = RawMean(h, mean[0, 0], scatter, len(groups) - 1, expected[0, 0], expected[1, 0])
    sizes = [norms(count[0], normalization[0], p).value for p in settings.p]
    return RateStudy.of(settings, parts, sizes, smoothness, raw_mean=means, cost=cost)
