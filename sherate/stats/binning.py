"""Pairs (u, y) reduced to sums on evenly spaced nodes, which add up over the blocks of a stream.

Each pair is shared among its four nearest nodes with the weights of cubic interpolation. So for any smooth f,

    sum_i f(u_i) y_i^k = sum_j f(node_j) sums[j, k],    k = 0, 1, 2,

exactly if f is a cubic, and otherwise to within 0.024 step^4 max|f''''| a pair. Some weights are negative.
Where a node's own mean is wanted, and so a positive count, `linear_sums` shares each pair between two nodes instead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.numerics.jit import kernel


@dataclass(frozen=True)
class Nodes:
    first: float
    step: float
    size: int

    @classmethod
    def covering(cls, low: float, high: float, step: float) -> "Nodes":
        return cls(low - 1.5 * step, step, math.ceil((high - low) / step) + 5)

    @property
    def positions(self) -> Array:
        return self.first + self.step * np.arange(self.size)

    def zeros(self, groups: int) -> Array:
        """Empty sums [group, node, k]."""
        return np.zeros((groups, self.size, 3))

    def add(self, sums: Array, u: Array, y: Array, group: Array, *, centre: float = 0.0) -> None:
        """Add the pairs (u, y - centre) to `sums`, leaving out those with a NaN and those beyond the nodes."""
        _spread(sums, u, y, group, self.first, 1 / self.step, centre)


def linear_sums(place: Array, size: int, columns: Sequence[Array | float]) -> Array:
    """Return [column, node]: each column summed on `size` nodes, for samples at `place`, from 0 to `size` - 1.

    A column is an array with a value for each sample, or one number for all.
    """
    left = np.minimum(place.astype(np.intp), size - 2)
    share = place - left

    def spread(values: Array) -> Array:
        right = np.bincount(left, values * share, size)
        return np.asarray(np.bincount(left, values, size) - right + np.roll(right, 1))

    counts = spread(np.ones(place.size))
    return np.array([spread(np.ravel(column)) if np.ndim(column) else column * counts for column in columns])


@kernel
def _spread(sums: Array, u: Array, y: Array, group: Array, first: float, density: float, centre: float) -> None:
    last = sums.shape[1] - 2
    for i in range(u.size):
        place, value = (u[i] - first) * density, y[i] - centre
        if 1 <= place < last and value == value:
            node, row = np.uint64(place), np.uint64(group[i])
            d = place - node
            inner, outer = (d + 1) * (d - 2) / 2, d * (d - 1) / 6
            weights = (outer * (2 - d), inner * (d - 1), -inner * d, outer * (d + 1))
            for k in range(4):
                j = node + np.uint64(k) - np.uint64(1)
                sums[row, j, 0] += weights[k]
                sums[row, j, 1] += weights[k] * value
                sums[row, j, 2] += weights[k] * value * value
