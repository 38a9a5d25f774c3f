"""The delete-one-group jackknife, for a statistic T of n independent groups. T_i is T without group i.

    variance = (n - 1) / n  sum_i (T_i - mean T_i)^2          bias = (n - 1) (mean T_i - T)

The groups are always along the first axis.
"""

import math

import numpy as np

from sherate._util.arrays import Array


def leave_one_out(sums: Array) -> Array:
    """From each group's `sums`, return their total without each group in turn."""
    # Taking each group from the total would cancel when one outweighs the rest, so add those before to those after.
    others = np.zeros(sums.shape)
    others[1:] += np.cumsum(sums, axis=0)[:-1]
    others[:-1] += np.cumsum(sums[::-1], axis=0)[-2::-1]
    return others


def leave_one_out_means(values: Array) -> Array:
    """From each group's `values`, return their mean without each group in turn."""
    return np.asarray(leave_one_out(values) / (len(values) - 1))


def deviations(left_out: Array) -> Array:
    """Return D, shaped like the T_i in `left_out`, such that D^T D is the covariance of T."""
    count = len(left_out)
    return np.asarray((left_out - left_out.mean(0)) * math.sqrt((count - 1) / count))


def standard_error(left_out: Array) -> Array:
    """The standard error of T, from the T_i in `left_out`."""
    return np.asarray(np.sqrt(np.sum(deviations(left_out) ** 2, axis=0)))


def bias(whole: Array | float, left_out: Array) -> Array:
    """The part of order 1/n of the bias of T = `whole`."""
    return np.asarray((len(left_out) - 1) * (left_out.mean(0) - whole))
