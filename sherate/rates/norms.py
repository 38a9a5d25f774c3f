"""L^p norms of a conditional expectation given u, from samples summed on nodes.

    || E[Y | u] ||_p^p  ~  sum_j n_j |S_j / n_j|^p / sum_j n_j,        n_j and S_j the count and the sum of Y at node j.

u is mapped to a nearly normal score, and each sample is shared between its two nearest nodes. The noise left in each
node's mean would put a floor under the norm; a jackknife over independent groups of paths removes it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import erf, ndtr

from sherate._util.arrays import Array
from sherate.stats import jackknife
from sherate.stats.binning import linear_sums

_KNOTS = np.linspace(-2, 2, 9)  # the normal scores at which the map from u is fixed by a quantile
_LAST_SCORE = 3.0  # the outer 0.13% at each end share one node, where single samples would swamp a high power
_NODES = 121
_LEAST_COUNT = 1e-6  # a node with less is empty, but for the rounding of leaving a group out
_LEAST_SIGNAL = 0.05  # the share of a p-th power that is kept when noise seems to explain all of it


@dataclass(frozen=True, eq=False)
class Scores:
    """An increasing map of u. Any would give the same conditional expectation; this one spaces the nodes well."""

    quantiles: Array

    @classmethod
    def of(cls, u: Array) -> "Scores":
        return cls(np.quantile(u, ndtr(_KNOTS)))

    @property
    def range(self) -> tuple[float, float]:
        """The values of u at the first and the last score."""
        q, outer = self.quantiles, (_LAST_SCORE - _KNOTS[-1]) / (_KNOTS[-1] - _KNOTS[-2])
        return q[0] - outer * (q[1] - q[0]), q[-1] + outer * (q[-1] - q[-2])

    def __call__(self, u: Array) -> Array:
        low, high = self.range
        if low == high:
            return np.zeros(u.shape)
        return np.asarray(np.interp(u, [low, *self.quantiles, high], [-_LAST_SCORE, *_KNOTS, _LAST_SCORE]))


def node_sums(scores: Array, columns: Sequence[Array | float], spacing: int = 1) -> Array:
    """Return [1 + column, node]: the number of samples, then the sum of each column, at every `spacing`-th score."""
    # Nodes are as dense as the root of the samples' density: close enough for a kink, yet not starved in the tails.
    place = (erf(scores.ravel() / 2) / erf(_LAST_SCORE / 2) + 1) * ((_NODES - 1) / 2 / spacing)
    return linear_sums(place, _NODES, [1.0, *columns])


def with_each_left_out(sums: Array) -> Array:
    """From sums [group, ...], return [1 + group, ...]: their total, then the total without each group."""
    return np.concatenate([sums.sum(0, keepdims=True), jackknife.leave_one_out(sums)])


@dataclass(frozen=True, eq=False)
class Norms:
    """`value[level]`, its `leave_one_out[group, level]`, and the share of its p-th power that was noise."""

    value: Array
    leave_one_out: Array
    noise_share: Array


def norms(counts: Array, totals: Array, p: float) -> Norms:
    """Return the L^p norm of `totals` / `counts`, which are [1 + group, level, node] from `with_each_left_out`."""
    means = np.divide(totals, counts, out=np.zeros_like(totals), where=counts > _LEAST_COUNT)
    scale = np.maximum(abs(means[0]).max(-1), 1e-300)  # so that a high power does not underflow
    powers = np.sum(counts * (abs(means) / scale[:, None]) ** p, -1) / counts.sum(-1)
    whole, others = np.maximum(powers[0], 1e-300), powers[1:]
    signal = np.clip(whole - jackknife.bias(whole, others), _LEAST_SIGNAL * whole, None)
    value = scale * signal ** (1 / p)
    # Leaving a group out moves log(value) by this much, to first order. The clip only keeps exp finite.
    moves = np.clip((others - others.mean(0)) / (p * signal), -30, 30)
    return Norms(value, value * np.exp(moves), 1 - signal / whole)
