"""The heat-kernel form of the normalizer (7) or (9). It shares no formula with the Bessel form, and so checks it.

With times in units of h^2, a window of N steps and the heat kernel p, the semigroup property turns (7) into

    m^2 = h^2 int_0^2 K(tau) (N w - w^2 / 2) dtau,    w = min(tau, 2 - tau),
    K(tau) = int_B int_B (gamma * p_tau)(y - y') dy dy'.

For white noise K is |B| times the *heat content*, the share of the heat in the ball B that is still there at time tau.
The Riesz kernel is a multiple of the fractional integral of p over time, of order (d - beta)/2. Moved onto the weight,

    m^2 = constant int_0^inf content(tau) I[N w - w^2 / 2](tau) dtau,
    I[f](tau) = int_0^tau f(s) (tau - s)^(order - 1) ds / Gamma(order).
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
    """The power series of `heat_content` / x^(dim / 2), a hypergeometric 2F2."""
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
    """[2, tau]: I[w] and I[w^2 / 2].

    With the ramps r_j = max(tau - j, 0), w = r_0 - 2 r_1 + r_2 and w^2 = r_0^2 - 4 r_1 - r_2^2. I raises their powers.
    """
    near = tau < 4
    ramps = [np.maximum(tau[near] - knot, 0) for knot in range(3)]
    raised = [ramp ** (1 + order) / math.gamma(2 + order) for ramp in ramps]
    weights = np.empty((2, tau.size))
    weights[0, near] = raised[0] - 2 * raised[1] + raised[2]
    weights[1, near] = (ramps[0] * raised[0] - ramps[2] * raised[2]) / (2 + order) - 2 * raised[1]
    if not near.all():  # far from the knots those differences cancel, so expand in the moments about tau = 1
        j, distance = np.arange(0, 34, 2)[:, None], tau[~near] - 1
        moments = 2 / ((j + 1) * (j + 2)) / np.hstack([np.ones_like(j), j + 3])
        series = power_series(binom(order - 1, j) * moments, distance**-2.0)
        weights[:, ~near] = series * distance ** (order - 1) / math.gamma(order)
    return weights


def _after(knot: float, rule: Rule) -> Rule:
    return Rule(knot + rule.nodes, rule.weights)


@lru_cache(maxsize=256)
def _rule(beta: float, dim: int, scale: int) -> tuple[Array, Array]:
    """Return 1 / tau at the nodes, and the weights [4, node] of a fine and a coarse rule times the two `_weights`.

    One rule serves every ball that heat leaves after about 16^scale steps, so it can be kept.
    """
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
    # gamma = riesz int_0^inf v^(order - 1) p_v dv / Gamma(order), where p_v is the normal density of variance v.
    riesz = math.gamma(order) * (2 * math.pi) ** (dim / 2) * 0.5 ** (beta / 2) / math.gamma(beta / 2)
    limit = setting.noise.radial_constant() * unit_ball_volume(dim) * ball_spectrum_moment(beta, dim)
    scale = riesz / limit / crossing**order
    error += value * abs(math.log(crossing)) * math.ulp(order)  # the powers magnify the rounding of `order`
    return Integral(value * scale, error * scale)
