"""Tell a sensor's noise from a solver's white term: only the second grows with sigma^2(u)."""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.residual import Residual

_CLASSES, _GROUPS, _RUN = 24, 32, 2048
_KERNELS_DIFFER = 0.05  # the two filters average sigma^2 over slightly different neighbourhoods


def sensor_by_contrast(splits: list[tuple[Array, Array]], residual: Residual) -> tuple[float, float] | None:
    """Return the sensor's variance and its standard error, or None if sigma is too nearly constant to tell.

    As sigma^2(u) varies, the mean squares of r and of its second difference move along a line. The line passes through
    the point that the sensor alone would give. `splits` holds P u and r for each tile.
    """
    pieces = [(predicted[:-1, 1:-1], r[1:]) for predicted, r in splits]
    earlier = np.concatenate([predicted.ravel() for predicted, _ in pieces])  # free of the noise that r holds
    plain = np.concatenate([r[:, 1:-1].ravel() for _, r in pieces]) ** 2
    bent = np.concatenate([np.diff(r, 2).ravel() for _, r in pieces]) ** 2
    if (missing := np.isnan(earlier + bent)).any():
        earlier, plain, bent = earlier[~missing], plain[~missing], bent[~missing]
    if earlier.size < 200 * _CLASSES or not (unit := plain.mean()) > 0:
        return None
    plain, bent = plain / unit, bent / unit
    edges = np.quantile(earlier[:: 1 + earlier.size // 20_000], np.arange(1, _CLASSES) / _CLASSES)
    group = np.arange(earlier.size) // min(_RUN, earlier.size // _GROUPS) % _GROUPS  # interleaved, to be alike in u
    cell = np.searchsorted(edges, earlier) + _CLASSES * group
    sums = np.array([np.bincount(cell, w, _GROUPS * _CLASSES).reshape(_GROUPS, -1) for w in (None, plain, bent)])
    others = sums.sum(1, keepdims=True) - sums
    level = np.maximum(others[1] / np.maximum(others[0], 1), 1e-3)  # as the other groups rank them
    tests = np.array([1 / level, 1 / level**2])
    moments = np.einsum("igc,jgc->gij", tests, sums)
    moments = np.concatenate([[moments.sum(0)], moments.sum(0) - moments])
    means = moments[..., 1:] / moments[..., :1]
    contrast = means[:, 0] - means[:, 1]
    if not contrast[0, 0] > 6 * _jackknife(contrast[:, 0]):
        return None
    slope = contrast[:, 1] / contrast[:, 0]
    plain_gain = 1 + np.sum(residual.taps**2)
    bent_gain = 6 + np.sum(np.convolve(residual.taps, [1, -2, 1]) ** 2)
    lever = bent_gain - slope * plain_gain
    if not lever[0] > 6 * _jackknife(lever):
        return None
    sensor = (means[:, 1, 1] - slope * means[:, 1, 0]) / lever
    signal = max(means[0, 0, 1] - sensor[0] * bent_gain, 0)
    return float(unit * sensor[0]), unit * math.hypot(1.2 * _jackknife(sensor), _KERNELS_DIFFER * signal / lever[0])


def _jackknife(values: Array) -> float:
    """The standard error of `values[0]`, from the rest, which each leave out a group."""
    return float(np.std(values[1:]) * math.sqrt(len(values) - 2))
