"""Local polynomial fits from binned sums.

At a point v, with z = u - v and the Gaussian weight w, the normal equations of a polynomial with coefficients c are

    sum_j s_(i+j) c_j = t_i,        s_k = sum w z^k,    t_k = sum w z^k y.

The estimate is c_0. Its standard error is the sandwich estimate for independent pairs, and the jackknife for groups.
The band is that of the local quadratic, whose bias is of higher order than the estimate's.

Counts, or zeros and ones, may all be equal near v, and then no residual shows that another value is possible. So the
band's half-width gains z^2 d / n in quadrature, where d is the spacing of the values of y and n the effective number of
pairs. That is Wilson's bound for a proportion with no events, and it vanishes for a continuous y.
"""

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.stats import jackknife
from sherate.stats.binning import Nodes

NODES_A_BANDWIDTH, REACH = 24, 6.5  # the kernel is 7e-10 at its reach
_LEAST_WEIGHT = 1.0  # the kernel weight of one pair at the point itself


def local_fits(
    nodes: Nodes, sums: Array, points: Array, *, bandwidth: float, degree: int, confidence: float, spacing: float
) -> Array:
    """Return rows of mean, standard error, lower, upper, deviation, and the mean without each group."""
    width = min(round(2 * REACH * bandwidth / nodes.step), nodes.size)
    place = np.clip((points - nodes.first) / nodes.step, -1e9, 1e9)
    near = np.clip(place.astype(int) - width // 2, 0, nodes.size - width)[:, None] + np.arange(width)
    z = (near - place[:, None]) / NODES_A_BANDWIDTH
    powers = np.array([np.ones_like(z), z, z * z, z * z * z, (z * z) ** 2])
    weights = np.exp(-((z * NODES_A_BANDWIDTH * nodes.step / bandwidth) ** 2) / 2) * powers
    pooled = np.moveaxis(sums.sum(0).T.take(near, 1), 0, -1)  # each power contiguous
    s, t = (np.einsum("kpn,pn->pk", weights, pooled[..., k]) for k in (0, 1))
    grouped = len(sums) > 1
    if grouped:
        own_s, own_t = _by_group(weights, near, sums[..., 0]), _by_group(weights[:3], near, sums[..., 1])
        rest_s, rest_t = s - own_s, t[:, :3] - own_t

    def fit(order: int) -> tuple[Array, Array, Array, Array, Array, Array]:
        """Return the intercept, its standard error and freedom, the residual variance, the jackknife, and 1 / n."""
        polynomial = _solve(s, t, order)
        curve = np.einsum("pk,kpn->pn", polynomial, powers[: order + 1])
        squares = pooled[..., 2] - curve * (2 * pooled[..., 1] - curve * pooled[..., 0])
        intercept = _solve(s, np.broadcast_to([1.0, 0, 0], (points.size, 3)), order)
        influence = np.einsum("pk,kpn->pn", intercept, weights[: order + 1])
        # Between two tied values of u nothing fixes a quadratic. This sum is then huge, and binning sets its sign.
        leverage = np.abs(np.sum(influence**2 * pooled[..., 0], 1))
        kept = np.maximum(1 - leverage, 1e-3)
        variance = np.sum(weights[0] * squares, 1) / s[:, 0] / kept
        if not grouped:
            freedom = leverage**2 / np.sum(influence**4 * pooled[..., 0], 1)
            error = np.sqrt(np.abs(np.sum(influence**2 * squares, 1))) / kept
            return polynomial[:, 0], error, freedom, variance, polynomial[None, :, 0], leverage
        others = _solve(rest_s, rest_t, order)[..., 0]
        # Groups with the same tied u agree with each other even where those u fix no fit, so the jackknife is blind.
        error = np.fmax(jackknife.standard_error(others), np.sqrt(leverage * variance) * (leverage > 1))
        return polynomial[:, 0], error, s[:, 0] ** 2 / np.sum(own_s[..., 0] ** 2, 0) - 1, variance, others, leverage

    with np.errstate(all="ignore"):  # points without data are masked below
        mean, error, _, variance, others, _ = fit(degree)
        middle, wider, freedom, _, _, leverage = fit(2)
        reach = wider * special.stdtrit(np.maximum(freedom, 1), (1 + confidence) / 2)
        reach = np.hypot(reach, special.ndtri((1 + confidence) / 2) ** 2 * spacing * leverage)
        lower, upper = np.minimum(middle - reach, mean), np.maximum(middle + reach, mean)
        reached = (s[:, 0] >= _LEAST_WEIGHT) & (np.abs(s[:, 1]) <= 1.5 * s[:, 0])
        return np.where(reached, [mean, error, lower, upper, np.sqrt(np.maximum(variance, 0)), *others], np.nan)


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
        row[i] = row[i] + 1e-11 * i * np.abs(s[..., 0]) + 1e-12  # tied u fix no slope
    for i, pivot in enumerate(rows):
        for row in rows[:i] + rows[i + 1 :]:
            factor = row[i] / pivot[i]
            row[i + 1 :] = [entry - factor * above for entry, above in zip(row[i + 1 :], pivot[i + 1 :], strict=True)]
    return np.stack([row[-1] / row[i] for i, row in enumerate(rows)], -1)
