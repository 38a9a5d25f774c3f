"""Local polynomial fits from binned sums.

At a point v, with z = u - v and the Gaussian weight w, the normal equations of a polynomial with coefficients c are

    sum_j s_(i+j) c_j = t_i,        s_k = sum w z^k,    t_k = sum w z^k y.

The estimate is c_0 = sum l y, where l is the equivalent kernel, and n = 1 / sum l^2 is the effective number of pairs.
Its standard error is the sandwich estimate for independent pairs, and the jackknife for groups. The band is that of
the local quadratic, whose bias is of higher order than the estimate's.

Counts, or zeros and ones, may all be equal near v, and then no residual shows that another value is possible. So the
band's half-width gains q^2 d / n in quadrature, where q is the normal quantile and d the spacing of the values of y.
That is Wilson's bound for a proportion with no events, and it vanishes for a continuous y.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.stats import jackknife
from sherate.stats.binning import Nodes

NODES_A_BANDWIDTH, REACH = 24, 6.5  # the kernel is 7e-10 at its reach
SUMMARY_ROWS = 5  # of `local_fits`, before those of the groups
_LEAST_WEIGHT = 1.0  # the kernel weight of one pair at the point itself
_FARTHEST_DATA = 1.5  # the weighted mean of z, past which a fit only extrapolates
_LEAST_UNFITTED = 1e-3  # a floor for 1 - 1/n, which a polynomial through every pair takes to 0


class _Fit(NamedTuple):
    """At each point: c_0, its standard error, that error's degrees of freedom, Var(y | u), and 1 / n."""

    mean: Array
    standard_error: Array
    freedom: Array
    variance: Array
    leverage: Array
    left_out: Array  # [group, point]: c_0 without each group


def local_fits(
    nodes: Nodes, sums: Array, points: Array, *, bandwidth: float, degree: int, confidence: float, spacing: float
) -> Array:
    """Return rows of mean, standard error, lower, upper, deviation, and the mean without each group.

    `sums[group, node, k]` are the binned sums of y^k. A point that the data do not reach is NaN in every row.
    """
    width = min(round(2 * REACH * bandwidth / nodes.step), nodes.size)
    place = np.clip((points - nodes.first) / nodes.step, -1e9, 1e9)  # in nodes, and within the range of an integer
    near = np.clip(place.astype(int) - width // 2, 0, nodes.size - width)[:, None] + np.arange(width)
    z = (near - place[:, None]) / NODES_A_BANDWIDTH  # [point, node], in a unit of the order of the bandwidth
    powers = np.array([np.ones_like(z), z, z * z, z * z * z, (z * z) ** 2])
    weights = np.exp(-((z * NODES_A_BANDWIDTH * nodes.step / bandwidth) ** 2) / 2) * powers
    counts, totals, totals_sq = sums.sum(0).T.take(near, 1)  # of 1, y and y^2 over all groups, as [point, node]
    s, t = (np.einsum("kpn,pn->pk", weights, binned) for binned in (counts, totals))
    grouped = len(sums) > 1
    if grouped:
        own_s, own_t = _by_group(weights, near, sums[..., 0]), _by_group(weights[:3], near, sums[..., 1])
        rest_s, rest_t = s - own_s, t[:, :3] - own_t

    def fit(order: int) -> _Fit:
        polynomial = _solve(s, t, order)
        curve = np.einsum("pk,kpn->pn", polynomial, powers[: order + 1])
        residuals_sq = totals_sq - curve * (2 * totals - curve * counts)
        inverse_row = _solve(s, np.broadcast_to([1.0, 0, 0], (points.size, 3)), order)
        kernel = np.einsum("pk,kpn->pn", inverse_row, weights[: order + 1])  # l
        # Between two tied values of u nothing fixes a quadratic. This sum is then huge, and binning sets its sign.
        leverage = np.abs(np.sum(kernel**2 * counts, 1))
        unfitted = np.maximum(1 - leverage, _LEAST_UNFITTED)  # the share of the noise that is left in the residuals
        mean, variance = polynomial[:, 0], np.sum(weights[0] * residuals_sq, 1) / s[:, 0] / unfitted
        if not grouped:
            sandwich = np.sqrt(np.abs(np.sum(kernel**2 * residuals_sq, 1))) / unfitted
            freedom = leverage**2 / np.sum(kernel**4 * counts, 1)  # Satterthwaite's
            return _Fit(mean, sandwich, freedom, variance, leverage, mean[None])
        left_out = _solve(rest_s, rest_t, order)[..., 0]
        # The jackknife is blind where the groups share tied u that fix no fit, and where one group has all the data.
        # There the error is at least that of independent pairs.
        blind = (leverage > 1) | (rest_s[..., 0].min(0) < _LEAST_WEIGHT)
        error = np.fmax(jackknife.standard_error(left_out), np.sqrt(leverage * variance) * blind)
        effective_groups = s[:, 0] ** 2 / np.sum(own_s[..., 0] ** 2, 0)
        return _Fit(mean, error, effective_groups - 1, variance, leverage, left_out)

    with np.errstate(all="ignore"):  # points without data are masked below
        estimate, quadratic, level = fit(degree), fit(2), (1 + confidence) / 2
        half_width = np.hypot(
            quadratic.standard_error * special.stdtrit(np.maximum(quadratic.freedom, 1), level),
            special.ndtri(level) ** 2 * spacing * quadratic.leverage,
        )
        lower = np.minimum(quadratic.mean - half_width, estimate.mean)
        upper = np.maximum(quadratic.mean + half_width, estimate.mean)
        deviation = np.sqrt(np.maximum(estimate.variance, 0))
        reached = (s[:, 0] >= _LEAST_WEIGHT) & (np.abs(s[:, 1]) <= _FARTHEST_DATA * s[:, 0])
        rows = [estimate.mean, estimate.standard_error, lower, upper, deviation, *estimate.left_out]
        return np.where(reached, rows, np.nan)


def _by_group(weights: Array, near: Array, sums: Array) -> Array:
    """Apply `weights` [power, point, place], which sit at the nodes `near`, to each group. [group, point, power]."""
    sums, result = np.ascontiguousarray(sums), np.empty((len(weights), len(near), len(sums)))
    for start in range(0, len(near), 16):  # neighbouring points share most nodes, so a dense product wastes little
        firsts = near[start : start + 16, 0].tolist()
        dense = np.zeros((len(weights), len(firsts), firsts[-1] - firsts[0] + near.shape[1]))
        for point, first in enumerate(firsts):
            dense[:, point, first - firsts[0] :][:, : near.shape[1]] = weights[:, start + point]
        product = dense.reshape(-1, dense.shape[2]) @ sums[:, firsts[0] : firsts[0] + dense.shape[2]].T
        result[:, start : start + 16] = product.reshape(len(weights), len(firsts), -1)
    return result.T


def _solve(s: Array, t: Array, order: int) -> Array:
    """Solve the normal equations of a local polynomial, whose matrix holds s[..., i + j].

    It eliminates in all the systems at once, since LAPACK's cost for each one would outweigh the whole regression.
    """
    size = order + 1
    rows = [[*(s[..., i + j] for j in range(size)), t[..., i]] for i in range(size)]
    for i, row in enumerate(rows):
        row[i] = row[i] + 1e-11 * i * np.abs(s[..., 0]) + 1e-12  # a ridge: tied u, or none, make the matrix singular
    for i, pivot in enumerate(rows):
        for row in rows[:i] + rows[i + 1 :]:
            factor = row[i] / pivot[i]
            row[i + 1 :] = [entry - factor * above for entry, above in zip(row[i + 1 :], pivot[i + 1 :], strict=True)]
    return np.stack([row[-1] / row[i] for i, row in enumerate(rows)], -1)
