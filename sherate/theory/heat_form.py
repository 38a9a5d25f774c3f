"""The heat-kernel form of the normalizer (7) or (9). It shares no formula with the Bessel form.

With delta = h^2 and p the heat kernel, the semigroup property turns (7) into

    m^2 = delta^-2 int_0^(2 delta) K(tau) (eps w - w^2 / 2) dtau,    w = min(tau, 2 delta - tau),
    K(tau) = int_B int_B (gamma * p_tau)(y - y') dy dy'.

For white noise K is the heat left in the ball B at time tau. The Riesz kernel is the fractional integral of p over
time, of order (d - beta)/2. Moved onto the weight, that leaves one integral of the same heat content in every case.
"""

import math
from functools import cache, lru_cache

import numpy as np
from scipy.special import binom, erf, i0e, i1e

from sherate._util.arrays import Array
from sherate.numerics.quadrature import (
    ROUNDING,
    Integral,
    Rule,
    between,
    from_zero,
    join,
    panels,
    power_series,
    to_infinity,
)
from sherate.theory.setting import Setting, ball_spectrum_moment, unit_ball_volume


@cache
def _content_series(dim: int) -> Array:
    j, half = np.arange(24), dim / 2
    ratios = -2 * (half + j) * (half + 0.5 + j) / ((half + 1 + j) * (dim + 1 + j) * (j + 1))
    return np.cumprod([0.5**half / math.gamma(half + 1), *ratios])


def heat_content(x: Array, dim: int) -> Array:
    """The chance that a uniform point of a ball stays inside after a Gaussian step; x = radius^2 / variance."""
    if dim == 1:
        return np.asarray(erf(np.sqrt(2 * x)) + np.expm1(-2 * x) / np.sqrt(2 * math.pi * x))
    small = x < 1  # where the closed forms cancel
    near, far = x[small], x[~small]
    content = np.empty_like(x)
    content[small] = near ** (dim / 2) * power_series(_content_series(dim), near)
    if dim == 2:
        content[~small] = 1 - i0e(far) - i1e(far)
    else:
        escaped = 3 - 1 / far + np.exp(-2 * far) * (1 / far - 1)
        content[~small] = erf(np.sqrt(2 * far)) - escaped / np.sqrt(2 * math.pi * far)
    return content


def _weights(tau: Array, order: float) -> Array:
    """The fractional integrals of `order` of w and of w^2 / 2, with tau in units of h^2."""
    near = tau < 4
    first, second, third = (np.maximum(tau[near] - knot, 0) for knot in range(3))
    linear = [piece ** (1 + order) / math.gamma(2 + order) for piece in (first, second, third)]
    weights = np.empty((2, tau.size))
    weights[0, near] = linear[0] - 2 * linear[1] + linear[2]
    weights[1, near] = (first * linear[0] - third * linear[2]) / (2 + order) - 2 * linear[1]
    if not near.all():  # far from the knots those differences cancel, so expand in the moments
        j, distance = np.arange(0, 34, 2)[:, None], tau[~near] - 1
        moments = 2 / ((j + 1) * (j + 2)) / np.hstack([np.ones_like(j), j + 3])
        series = power_series(binom(order - 1, j) * moments, distance**-2.0)
        weights[:, ~near] = series * distance ** (order - 1) / math.gamma(order)
    return weights


def _after(knot: float, rule: Rule) -> Rule:
    return Rule(knot + rule.nodes, rule.weights)


@lru_cache(maxsize=256)
def _rule(beta: float, dim: int, scale: int) -> tuple[Array, Array]:
    """For heat that leaves the ball after about 16^scale steps: 1 / tau, and fine and coarse weights for `_weights`."""
    early, late = 16.0 ** min(scale - 2, -1), 16.0 ** max(scale + 1, 1)
    order = (dim - beta) / 2
    if order == 0:  # with no fractional integral the integrand is smooth in the root of tau, and ends at 2
        roots = panels(np.r_[0, np.geomspace(math.sqrt(early), 1, 1 - round(math.log(early, 4))), math.sqrt(2)])
        rule = Rule(roots.nodes**2, 2 * roots.nodes * roots.weights)
    else:
        beyond = [from_zero(1, order=1), between(1, late, ratio=4), to_infinity(late, order=beta / 2)]
        before = [from_zero(early, order=2), between(early, 1, ratio=4), _after(1, from_zero(1, order=1))]
        rule = join([*before, _after(2, join(beyond))])
    weights = rule.weights[:, None] * _weights(rule.nodes, order)
    return 1 / rule.nodes, weights.reshape(4, -1)


def heat_m_sq(setting: Setting) -> Integral:
    """Return m^2 of (7) or (9) over its limit `setting.simple_sq`."""
    dim, beta, steps = setting.dim, setting.noise.exponent, setting.duration
    crossing = (setting.eps / setting.h) ** 2 / (2 * setting.diffusivity)  # the time that heat takes to leave the ball
    rates, weights = _rule(beta, dim, math.ceil(math.log2(crossing) / 4))
    fine, fine_ends, coarse, coarse_ends = (weights @ heat_content(crossing * rates, dim)).tolist()
    value = fine - fine_ends / steps
    error = abs(value - coarse + coarse_ends / steps) + ROUNDING * value
    order = (dim - beta) / 2
    if order == 0:
        return Integral(value, error)
    riesz = math.gamma(order) * (2 * math.pi) ** (dim / 2) * 0.5 ** (beta / 2) / math.gamma(beta / 2)
    limit = setting.noise.radial_constant() * unit_ball_volume(dim) * ball_spectrum_moment(beta, dim)
    scale = riesz / limit / crossing**order
    error += value * abs(math.log(crossing)) * math.ulp(order)  # the powers magnify the rounding of `order`
    return Integral(value * scale, error * scale)
