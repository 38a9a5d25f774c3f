"""The heat-kernel form of the normalizer (7) or (9). It shares no formula with the Bessel form.

With delta = h^2 and p the heat kernel, the semigroup property turns (7) into

    m^2 = delta^-2 int_0^(2 delta) K(tau) (eps w - w^2 / 2) dtau,    w = min(tau, 2 delta - tau),
    K(tau) = int_B int_B (gamma * p_tau)(y - y') dy dy'.

For white noise K is the heat left in the ball B at time tau. The Riesz kernel is the fractional integral of p over
time, of order (d - beta)/2. Moved onto the weight, that leaves one integral of the same heat content in every case.
"""

import math
from functools import cache

import numpy as np
from scipy.special import binom, erf, i0e, i1e

from sherate.core.arrays import Array
from sherate.numerics.quadrature import Integral, Rule, between, from_zero, join, power_series, to_infinity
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


def _weight(tau: Array, steps: float, order: float) -> Array:
    """The fractional integral of `order` of steps w - w^2 / 2, with tau in units of h^2."""
    near = tau < 4
    first, second, third = (np.maximum(tau[near] - knot, 0) for knot in range(3))
    linear = [piece ** (1 + order) / math.gamma(2 + order) for piece in (first, second, third)]
    squared = (first * linear[0] - third * linear[2]) / (2 + order) - 2 * linear[1]
    weight = np.empty_like(tau)
    weight[near] = steps * (linear[0] - 2 * linear[1] + linear[2]) - squared
    if not near.all():  # far from the knots those differences cancel, so expand in the weight's moments
        j, distance = np.arange(0, 34, 2), tau[~near] - 1
        moments = 2 * (steps - 1 / (j + 3)) / ((j + 1) * (j + 2))
        series = power_series(binom(order - 1, j) * moments, distance**-2.0)
        weight[~near] = series * distance ** (order - 1) / math.gamma(order)
    return weight


def _after(knot: float, rule: Rule) -> Rule:
    return Rule(knot + rule.nodes, rule.weights)


def heat_m_sq(setting: Setting) -> Integral:
    """Return m^2 of (7) or (9) over its limit `setting.simple_sq`."""
    dim, beta = setting.dim, setting.decay
    order = (dim - beta) / 2
    crossing = (setting.eps / setting.h) ** 2 / (2 * setting.diffusivity)  # the time that heat takes to leave the ball
    early, late = min(crossing, 1) / 10, max(crossing, 1) * 4
    rules = [from_zero(early, order=2), between(early, 1, ratio=4), _after(1, from_zero(1, order=1))]
    scale = 1.0
    if setting.beta is not None:
        beyond = [from_zero(1, order=1), between(1, late, ratio=4), to_infinity(late, order=beta / 2)]
        rules.append(_after(2, join(beyond)))
        riesz = math.gamma(order) * (2 * math.pi) ** (dim / 2) * 0.5 ** (beta / 2) / math.gamma(beta / 2)
        limit = setting.spectral_constant * unit_ball_volume(dim) * ball_spectrum_moment(beta, dim)
        scale = riesz / limit / crossing**order
    rule = join(rules)
    value, error = rule.integrate(
        heat_content(crossing / rule.nodes, dim) * _weight(rule.nodes, setting.duration, order)
    )
    error += value * abs(math.log(crossing)) * math.ulp(order)  # the powers magnify the rounding of `order`
    return Integral(float(value) * scale / setting.duration, float(error) * scale / setting.duration)
