"""The default bandwidth of `regress`: cross-validation, within zones of u.

One bandwidth cannot serve a skewed u, such as a lognormal one: it blurs the crowded part, or starves the tail. So the
range is halved until the pairs in each zone are spread fairly evenly, and each zone gets its own bandwidth. A normal
or uniform u has one zone.
"""

import math

import numpy as np
from scipy import fft

from sherate._util.arrays import Array
from sherate.stats import jackknife
from sherate.stats.binning import Nodes

FOLDS = 8
_SEARCH_NODES = 1400
_CROWDED = 1 / 14  # of a zone's width, for its densest quarter of the pairs; a normal u takes 1/10
_LEAST_PAIRS = 100  # in a zone, below which cross-validation is mostly noise


def zone_edges(ordered: Array, low: float, high: float) -> list[float]:
    """Divide [low, high] into zones, given a sorted sample of u. The edges include both ends."""
    inside = ordered[np.searchsorted(ordered, low) : np.searchsorted(ordered, high, side="right")]
    quarter = inside.size // 4
    if inside.size < 2 * _LEAST_PAIRS or np.min(inside[quarter:] - inside[:-quarter]) > _CROWDED * (high - low):
        return [low, high]
    middle = float(np.clip((low + high) / 2, inside[_LEAST_PAIRS], inside[-_LEAST_PAIRS]))
    if not inside[0] < middle < inside[-1]:  # the crowd is one repeated value
        return [low, high]
    return zone_edges(ordered, low, middle) + zone_edges(ordered, middle, high)[1:]


def cross_validated(u: Array, y: Array, folds: Array, low: float, high: float, *, degree: int, centre: float) -> float:
    """The bandwidth at which the other folds best predict each fold, over the pairs with u from `low` to `high`."""
    nodes = Nodes.covering(low, high, (high - low) / _SEARCH_NODES)
    nodes.add(sums := nodes.zeros(FOLDS), u, y, folds, centre=centre)
    return nodes.step * _best_width(sums, degree)


def _best_width(sums: Array, degree: int) -> float:
    """The bandwidth in nodes, from binned `sums[fold, node, k]`: the best octave, then the best third of an octave.

    The loss is sum (y - fit)^2 less the constant sum y^2, where each fold's fit comes from the other folds. The sums
    s_k and t_k of `local_polynomial` are convolutions, so one FFT gives them at every node.
    """
    size = sums.shape[1]
    length = fft.next_fast_len(2 * size, real=True)
    others = fft.rfft(np.moveaxis(jackknife.leave_one_out(sums), 2, 0)[:2], length)
    offsets = -fft.fftfreq(length, 1 / length)

    def loss(width: float) -> float:
        z = offsets / width
        kernels = fft.rfft(np.exp(-z * z / 2) * np.array([np.ones(length), z, z * z]))[:, None]
        s0, s1, s2 = fft.irfft(kernels * others[0], length)[..., :size]
        t0, t1 = fft.irfft(kernels[:2] * others[1], length)[..., :size]
        s0, s2 = s0 + 1e-3, s2 + 0.1  # a ridge: where the other folds have no data, it predicts the overall mean
        fit = (s2 * t0 - s1 * t1) / (s0 * s2 - s1 * s1) if degree else t0 / s0
        return float(np.sum(fit * (fit * sums[..., 0] - 2 * sums[..., 1])))

    best = min(2.0 ** np.arange(1.5, math.log2(size)), key=loss)
    return float(min(best * 2.0 ** np.array([-2 / 3, -1 / 3, 0, 1 / 3, 2 / 3]), key=loss))
