"""From a simulated route's sums on nodes to the exponents of its errors.

Each sum is kept whole and with each group of paths left out, so every figure here has a jackknife.

The samples of a user's estimator Y are completed here, since they need three of its means for sigma = 1 over all paths:
T on the twin, S on the scheme's frames, and M, by which it is judged, as a rule on the true field. A sample arrives as
Y - sigma^2 twin. Adding back sigma^2 T, and scaling Y by c = M / S, gives

    error = c E[Y | u] - sigma^2,        normalization = sigma^2 (M - 1).

The samples of the built-in methods are complete already, and have T = S = M = 1.
"""

import math
from dataclasses import replace
from typing import NamedTuple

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
_SAME_BIAS = 0.01  # two means for sigma = 1 that differ by less, beyond sampling error, are taken to be the same
_LEAST_MEAN = 0.1  # an estimator whose mean for sigma = 1 is below this is too far off for a ratio to mean anything


class _Sums(NamedTuple):
    """Sums on nodes, each [lattice, 1 + group, level, node]. Lattice 0 is the finer."""

    samples: Array
    error: Array
    normalization: Array
    sigma_sq: Array


def simulated_study(settings: RateSettings, groups: Array, smoothness: float, cost: float) -> RateStudy:
    """`groups` is [group, lattice, level, column, node]. The columns are the count, then those of `Samples`."""
    # Each is now [lattice, 1 + group, level, node].
    count, error, normalization, sigma_sq, raw, *unit = np.moveaxis(with_each_left_out(groups), (3, 1), (0, 1))
    twin, on_scheme, on_field = (sums.sum(-1, keepdims=True) / count.sum(-1, keepdims=True) for sums in unit)
    h = np.array([h for _, h, _ in settings.steps()])
    raw_mean = _raw_mean(h, count, raw, on_scheme * sigma_sq + normalization) if settings.route == "direct" else None

    unit_mean, note = _unit_mean(on_scheme, on_field)
    scale = unit_mean / on_scheme if min(unit_mean.min(), on_scheme.min()) > _LEAST_MEAN else np.ones(())
    error = scale * (error + sigma_sq * (twin - 1)) + sigma_sq * (scale - 1)
    if not np.abs(error).max(-1).all():
        raise InputError("The error is exactly 0 at some level, so it has no exponent; give another sigma or u0.")
    sigma_varies = math.isfinite(smoothness)
    sums = _Sums(count, error, normalization + sigma_sq * (unit_mean - 1) if sigma_varies else error, sigma_sq)

    limit = normalization_limit(settings)
    parts = [replace(_parts(settings, h, sums, p, sigma_varies), limit=limit, note=note) for p in settings.p]
    return RateStudy.of(settings, parts, smoothness, raw_mean=raw_mean, cost=cost)


def _parts(settings: RateSettings, h: Array, sums: _Sums, p: float, sigma_varies: bool) -> Parts:
    """Fit the L^p norms of the error and of its parts."""
    count, is_users = sums.samples, settings.method not in METHODS

    def measured(totals: Array) -> Measured:
        both = [norms(count[lattice], totals[lattice], p) for lattice in (0, 1)]
        fine, coarse = (fit_rate(h, one.value, leave_one_out=one.leave_one_out) for one in both)
        return Measured(fine, coarse, both[0].noise_share, size_may_differ=is_users)

    whole, normalization = measured(sums.error), norms(count[0], sums.normalization[0], p).value
    if not sigma_varies:
        return Parts(whole, normalization)
    smoothing = measured(sums.error - sums.normalization)
    bias = measured(sums.normalization) if is_users and np.abs(sums.normalization).max(-1).all() else None
    # With t0 = 0, u may have no spread at all. A user's estimator may ignore u, and its error then never falls.
    if settings.t0 > 0 and (not is_users or smoothing.fit.interval[0] > 0):
        saturation = float(np.max(smoothing.fit.error / _spread(count[0], sums.sigma_sq[0], p)))
        smoothing = replace(smoothing, saturation=saturation)
        if settings.method != "paper" and np.all(normalization < _ALL_SMOOTHING * smoothing.fit.error):
            whole = replace(whole, saturation=saturation)
    return Parts(whole, normalization, smoothing, bias=bias)


def _spread(count: Array, sigma_sq: Array, p: float) -> Array:
    """|| sigma^2(u) - E sigma^2(u) ||_p at each level, kept above 0."""
    centred = sigma_sq - count * sigma_sq.sum(-1, keepdims=True) / count.sum(-1, keepdims=True)
    return np.asarray(np.maximum(norms(count, centred, p).value, 1e-200))


def _raw_mean(h: Array, count: Array, raw: Array, expected: Array) -> RawMean:
    mean, expected = (sums.sum(-1) / count.sum(-1) for sums in (raw, expected))
    left_out = mean[0, 1:]
    return RawMean(h, mean[0, 0], jackknife.standard_error(left_out), len(left_out) - 1, expected[0, 0], expected[1, 0])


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
