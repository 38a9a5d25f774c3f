"""The Bessel form (39) of the normalizer, and of the exact second moment of the window sum.

X, the integral of L^h u over the window, is the sum of the integrals of A (36) and R (37). In a Fourier mode that
decays at the rate lam = a k^2, these weigh the noise at time r by f(r) and q g(r), where L^h multiplies the mode by q,

    f(r) = h^-2 int exp(-lam (s + h^2 - r)) ds  over the window's s in [r - h^2, r],
    g(r) =      int exp(-lam (s - r)) ds        over the window's s > r.

So E X^2 is the integral of |ball(k)|^2 [int f^2 + 2 Re q int f g + |q|^2 int g^2] against the noise's spectrum.
Here lengths are in units of h and times in units of h^2. The time integrals are written in the functions phi_n, in
which nothing cancels: double precision holds at every h.
"""

import math
from collections.abc import Callable

import numpy as np

from sherate._util.arrays import Array
from sherate.numerics.quadrature import Integral, join
from sherate.theory.setting import Setting, ball_spectrum_moment
from sherate.theory.spectrum import NO_STENCIL, Factor, ball, phi_functions, product_rule, residual

Integrand = Callable[[Array, Array], Array]


def radial_integral(
    setting: Setting, integrand: Integrand, low: float, high: float, *, power: int = 2, stencil: Factor = NO_STENCIL
) -> tuple[Array, Array]:
    """Integrate `integrand(k, weights)`, whose scales in k lie between `low` and `high`, with its error.

    `weights` are the rows of k^(beta - 1) ball^power stencil, over `setting.simple_sq` in this module's units.
    """
    radius = setting.eps / setting.h
    pieces = product_rule(ball(radius, setting.dim, power), stencil, beta=setting.noise.exponent, low=low, high=high)
    total = []
    for off_axis in (False, True):  # most nodes are real, and real arithmetic is several times quicker
        rules, weights = zip(*(piece for piece in pieces if np.iscomplexobj(piece[0].nodes) == off_axis), strict=True)
        rule = join(rules)
        total.append(rule.integrate(integrand(rule.nodes, np.concatenate(weights, 1))))
    return (total[0][0] + total[1][0]) / _simple(setting), (total[0][1] + total[1][1]) / _simple(setting)


def _integrate(
    setting: Setting, power: int, stencil: Factor, integrand: Integrand, *more_times: float
) -> tuple[Array, Array]:
    """`radial_integral` of a function of lam, whose scales are the window's times and `more_times`."""
    times, a = [2.0, 2 * setting.duration, *more_times], setting.diffusivity
    if stencil is not NO_STENCIL:
        times += [time for time in (setting.duration - 1, 2 * setting.t0 / setting.h**2) if time > 1e-30]
    low, high = (1 / math.sqrt(a * time) for time in (max(times), min(times) / 100))
    return radial_integral(setting, lambda k, rows: integrand(a * k**2, rows), low, high, power=power, stencil=stencil)


def _simple(setting: Setting) -> float:
    moment = ball_spectrum_moment(setting.noise.exponent, setting.dim)
    return setting.duration * moment * math.pow(setting.h / setting.eps, setting.noise.exponent)


def _ends(second: Array, third_at_double: Array) -> Array:
    """(1 - exp(-2 lam) - 2 lam exp(-lam)) / lam^3: what int f^2 loses in the window's first and last steps."""
    return np.asarray(8 * third_at_double - 2 * second)


def _gg(lam: Array, steps: float, past: float) -> Array:
    """int g^2 / steps^2, for noise that starts `past` before the window."""
    window, two_windows, history = range(3)
    z = np.multiply.outer([steps, 2 * steps, 2 * past], lam)
    first, second, third = phi_functions(z)
    inside = np.where(
        abs(z[window]) < 1,
        4 * third[two_windows] - 2 * third[window],
        (second[window] - first[window] ** 2 / 2) / z[window],
    )
    return np.asarray(steps * inside + first[window] ** 2 * past * first[history])


def bessel_m_sq(setting: Setting) -> Integral:
    """Return m^2 of (7) or (9) over its limit `setting.simple_sq`."""

    def integrand(lam: Array, weights: Array) -> Array:
        first, second, third = phi_functions(np.array([lam, 2 * lam]))
        return np.asarray(weights[0] * (setting.duration * first[0] ** 2 - _ends(second[0], third[1])))

    value, error = _integrate(setting, 2, NO_STENCIL, integrand)
    return Integral(float(value), float(error))


def bessel_parts(setting: Setting) -> list[Integral]:
    """Return m^2, `simple_sq` - m^2, the A-R cross term and the variance of R, each over `setting.simple_sq`."""
    steps, past = setting.duration, setting.t0 / setting.h**2

    def integrand(lam: Array, weights: Array) -> Array:
        step, two_steps, rest = range(3)
        z = np.multiply.outer([1, 2, steps - 1], lam)
        first, second, third = phi_functions(z)
        ends = _ends(second[step], third[two_steps])
        ff = steps * first[step] ** 2 - ends
        deficit = steps * lam * second[step] * (1 + first[step]) + ends
        fg = (steps - 1) * ((steps - 1) * first[step] * second[rest] + first[rest] * (first[step] - second[step]))
        fg += np.exp(-z[rest]) * ends / 2
        gg = _gg(lam, steps, past)
        return np.array([weights[0] * ff, weights[0] * deficit, 2 * weights[1] * fg, steps**2 * weights[2] * gg])

    values, errors = _integrate(setting, 2, residual(setting.stencil, setting.dim, setting.diffusivity), integrand)
    return [Integral(*pair) for pair in np.array([values, errors]).T.tolist()]


def split_remainder(setting: Setting, lag: float) -> tuple[float, float]:
    """Return the variances, over `setting.simple_sq`, of the parts of R with s - r above and below `lag`.

    They are the left sides of Propositions 5.3 and 5.4, where `lag` = h^(2 kappa) is below both eps and t0.
    """
    steps, past, lag = setting.duration, setting.t0 / setting.h**2, lag / setting.h**2

    def integrand(lam: Array, weights: Array) -> Array:
        z = lag * lam
        first, _, third = phi_functions(np.array([z, 2 * z]))
        old = np.exp(-2 * z) * steps**2 * _gg(lam, steps, past - lag)
        ends = np.where(abs(z) < 1, 2 - 8 * (1 + z) * third[1], (1 - 1 / z + np.exp(-2 * z) * (1 + 1 / z)) / z / z)
        return np.asarray(weights[2] * [old, lag**2 * ((steps - lag) * first[0] ** 2 + lag * ends)])

    values, _ = _integrate(setting, 2, residual(setting.stencil, setting.dim, setting.diffusivity), integrand, lag)
    return float(values[0]), float(values[1])


def explained_variance(setting: Setting) -> float:
    """Return Cov(X, u(x0, t0))^2 / Var u(x0, t0) over `setting.simple_sq`; 0 at t0 = 0, where u is not random."""
    steps, past, beta = setting.duration, setting.t0 / setting.h**2, setting.noise.exponent
    if past == 0:
        return 0.0

    def integrand(lam: Array, weights: Array) -> Array:
        window, history = phi_functions(np.array([steps * lam, 2 * past * lam]))[0]
        return np.asarray(weights[1] * (steps * window) * (past * history))

    covariance, _ = _integrate(setting, 1, residual(setting.stencil, setting.dim, setting.diffusivity), integrand)
    variance = (
        math.gamma(beta / 2) * math.pow(2 * setting.diffusivity, -beta / 2) * math.pow(past, 1 - beta / 2) / (2 - beta)
    )
    return float(covariance) * _simple(setting) * float(covariance) / variance
