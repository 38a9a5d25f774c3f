"""From a simulated route's sums on nodes to the exponents of its errors.

Each sum is kept whole and with each group of paths left out, so every figure here has a jackknife.
"""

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

_ALL_SMOOTHING = 0.5  # an error whose other part is below this share of its smoothing saturates as that does
_SAME_BIAS = 0.01
_LEAST_MEAN = 0.1  # an estimator whose mean for sigma = 1 is below this is too far off for a ratio to mean anything


def simulated_study(settings: RateSettings, groups: Array, smoothness: float, cost: float) -> RateStudy:
    """`groups` is [group, lattice, level, column, node]. The columns are the count, then those of `Samples`."""
    # Each is now [lattice, 1 + group, level, node].
    count, error, normalization, sigma_sq, raw, *unit = np.moveaxis(with_each_left_out(groups), (3, 1), (0, 1))
    twin, on_scheme, on_field = (sums.sum(-1, keepdims=True) / count.sum(-1, keepdims=True) for sums in unit)
    expected = on_scheme * sigma_sq + normalization
    unit_mean, note = _unit_mean(on_scheme, on_field)
    scale = unit_mean / on_scheme if min(unit_mean.min(), on_scheme.min()) > _LEAST_MEAN else np.ones(())
    error = scale * (error + sigma_sq * (twin - 1)) + sigma_sq * (scale - 1)
    normalization = normalization + sigma_sq * (unit_mean - 1) if math.isfinite(smoothness) else error
    if not np.abs(error).max(-1).all():
        raise InputError("The error is exactly 0 at some level, so it has no exponent; give another sigma or u0.")
    h, limit = np.array([h for _, h, _ in settings.steps()]), normalization_limit(settings)

    def measured(sums: Array, p: float) -> Measured:
        both = [norms(count[lattice], sums[lattice], p) for lattice in (0, 1)]
        fine, coarse = (fit_rate(h, one.value, leave_one_out=one.leave_one_out) for one in both)
        return Measured(fine, coarse, both[0].noise_share, size_may_differ=settings.method not in METHODS)

    spread = sigma_sq[0] - count[0] * sigma_sq[0].sum(-1, keepdims=True) / count[0].sum(-1, keepdims=True)
    parts = []
    for p in settings.p:
        whole, smoothing, bias = measured(error, p), None, None
        size = norms(count[0], normalization[0], p).value
        if math.isfinite(smoothness):
            smoothing = measured(error - normalization, p)
            if settings.method not in METHODS and np.abs(normalization).max(-1).all():
                bias = measured(normalization, p)
            # With t0 = 0, u may have no spread at all. A user's estimator may ignore u, and its error then never falls.
            if settings.t0 > 0 and (settings.method in METHODS or smoothing.fit.interval[0] > 0):
                saturation = float(np.max(smoothing.fit.error / np.maximum(norms(count[0], spread, p).value, 1e-200)))
                smoothing = dataclasses.replace(smoothing, saturation=saturation)
                if settings.method != "paper" and np.all(size < _ALL_SMOOTHING * smoothing.fit.error):
                    whole = dataclasses.replace(whole, saturation=saturation)
        parts.append(Parts(whole, size, smoothing, limit, note, bias))
    means = None
    if settings.route == "direct":
        mean, expected = (sums.sum(-1) / count.sum(-1) for sums in (raw, expected))
        scatter = jackknife.standard_error(mean[0, 1:])
        means = RawMean(h, mean[0, 0], scatter, len(groups) - 1, expected[0, 0], expected[1, 0])
    return RateStudy.of(settings, parts, smoothness, raw_mean=means, cost=cost)


def _unit_mean(on_scheme: Array, on_field: Array) -> tuple[Array, str]:
    """The estimator's mean for sigma = 1 by which it is judged, and a sentence if there are two to choose from.

    It is the mean on the true field, unless the estimator is clearly made for the frames of the scheme itself.
    """
    scheme, field = (means[0, :, :, 0].mean(1) - 1 for means in (on_scheme, on_field))
    noise = float(jackknife.standard_error(field[1:] - scheme[1:]))
    if abs(field[0] - scheme[0]) <= 3 * noise + _SAME_BIAS:
        return on_field, ""
    biases = (
        f" The estimator's bias for a constant sigma is {field[0]:+z.0%} on samples of the true field, and "
        f"{scheme[0]:+z.0%} on frames of the Euler scheme; it is judged on the "
    )
    if abs(field[0]) > 2 * abs(scheme[0]) + 3 * noise:
        return on_scheme, biases + "scheme's frames."
    return on_field, biases + "true field."
