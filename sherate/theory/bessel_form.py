"""The Bessel form (39) of the normalizer m^2 = Var A, and of the second moment of the window sum X = A + R.

Lengths are in units of h and times in units of h^2: the window lasts N `steps`, after a `past` of P. A Fourier mode
decays at the rate lam = a k^2, and L^h multiplies it by q. A and R weigh its noise at time r by f(r) and q g(r), where

    f(r) = int exp(-lam (s + 1 - r)) ds    over the window's s in [r - 1, r],
    g(r) = int exp(-lam (s - r)) ds        over the window's s > r.

With ff, fg and gg for the integrals of f^2, f g and g^2 over r, and <> for the mean over directions,

    E X^2 = c |B|^2 int_0^inf k^(beta - 1) ball(k eps / h)^2 [ff + 2 <Re q> fg + <|q|^2> gg] dk,

and the first term alone is m^2. The time integrals are written in the `phi_functions`, in which nothing cancels, so
double precision holds at every h. For example, the variance of a mode at time t is t phi_1(2 lam t).
"""

import math
from collections.abc import Callable

import numpy as np

from sherate._util.arrays import Array
from sherate.numerics.quadrature import Integral, join
from sherate.theory.setting import Setting, ball_spectrum_moment
from sherate.theory.spectrum import NO_STENCIL, Factor, ball, phi_functions, product_rule, residual

Integrand = Callable[[Array, Array], Array]

_DECAYED = 100  # exp(-lam t) is far below rounding once lam t is this large
_NO_TIME = 1e-30  # a time this short sets no scale in k


def radial_integral(
    setting: Setting, integrand: Integrand, low: float, high: float, *, power: int = 2, stencil: Factor = NO_STENCIL
) -> tuple[Array, Array]:
    """Return the integral over k > 0 of `integrand(k, weights)`, over `setting.simple_sq`, and its error.

    `weights` is k^(beta - 1) ball^power times each row of `stencil`, and the integrand must be linear in it. The
    integrand's own scales in k lie between `low` and `high`.
    """
    radius = setting.eps / setting.h
    pieces = product_rule(ball(radius, setting.dim, power), stencil, beta=setting.noise.exponent, low=low, high=high)
    halves = []
    for off_axis in (False, True):  # most nodes are real, and real arithmetic is several times quicker
        rules, weights = zip(*(piece for piece in pieces if np.iscomplexobj(piece[0].nodes) == off_axis), strict=True)
        rule = join(rules)
        halves.append(rule.integrate(integrand(rule.nodes, np.concatenate(weights, 1))))
    value, error = np.sum(halves, axis=0) / _scaled_simple_sq(setting)
    return value, error


def _over_modes(
    setting: Setting, integrand: Integrand, *more_times: float, power: int = 2, with_stencil: bool = True
) -> tuple[Array, Array]:
    """`radial_integral` of `integrand(lam, weights)`, whose scales are the window's times and `more_times`.

    The rows of `weights` carry 1, <Re q> and <|q|^2>; or, without the stencil, only 1.
    """
    times, a, stencil = [2.0, 2 * setting.duration, *more_times], setting.diffusivity, NO_STENCIL
    if with_stencil:
        stencil = residual(setting.stencil, setting.dim, a)
        times += [time for time in (setting.duration - 1, 2 * setting.past) if time > _NO_TIME]
    low, high = (1 / math.sqrt(a * time) for time in (max(times), min(times) / _DECAYED))
    return radial_integral(setting, lambda k, rows: integrand(a * k**2, rows), low, high, power=power, stencil=stencil)


def _scaled_simple_sq(setting: Setting) -> float:
    """`setting.simple_sq` in this module's units, over c |B|^2."""
    moment = ball_spectrum_moment(setting.noise.exponent, setting.dim)
    return setting.duration * moment * math.pow(setting.h / setting.eps, setting.noise.exponent)


def _end_loss(phi2_at_lam: Array, phi3_at_two_lam: Array) -> Array:
    """N phi_1(lam)^2 - ff = (1 - exp(-2 lam) - 2 lam exp(-lam)) / lam^3, lost in the window's first and last steps."""
    return np.asarray(8 * phi3_at_two_lam - 2 * phi2_at_lam)


def _gg(lam: Array, steps: float, past: float) -> Array:
    """gg / N^2 = N int_0^1 x^2 phi_1(N lam x)^2 dx + phi_1(N lam)^2 P phi_1(2 P lam): during the window, and before."""
    window, two_windows, history = range(3)
    z = np.multiply.outer([steps, 2 * steps, 2 * past], lam)
    phi1, phi2, phi3 = phi_functions(z)
    during = np.where(  # two forms of one function, each where it does not cancel
        abs(z[window]) < 1,
        4 * phi3[two_windows] - 2 * phi3[window],
        (phi2[window] - phi1[window] ** 2 / 2) / z[window],
    )
    return np.asarray(steps * during + phi1[window] ** 2 * past * phi1[history])


def bessel_m_sq(setting: Setting) -> Integral:
    """Return m^2 of (7) or (9) over its limit `setting.simple_sq`."""

    def integrand(lam: Array, weights: Array) -> Array:
        step, two_steps = range(2)
        phi1, phi2, phi3 = phi_functions(np.array([lam, 2 * lam]))
        return np.asarray(weights[0] * (setting.duration * phi1[step] ** 2 - _end_loss(phi2[step], phi3[two_steps])))

    value, error = _over_modes(setting, integrand, with_stencil=False)
    return Integral(float(value), float(error))


def bessel_parts(setting: Setting) -> list[Integral]:
    """Return m^2, `simple_sq` - m^2, 2 Cov(A, R) and Var R, each over `setting.simple_sq`."""
    steps = setting.duration

    def integrand(lam: Array, weights: Array) -> Array:
        plain, with_q, with_q_sq = weights
        step, two_steps, rest = range(3)
        z = np.multiply.outer([1, 2, steps - 1], lam)
        phi1, phi2, phi3 = phi_functions(z)
        end_loss = _end_loss(phi2[step], phi3[two_steps])
        ff = steps * phi1[step] ** 2 - end_loss
        deficit = steps * lam * phi2[step] * (1 + phi1[step]) + end_loss  # N - ff
        fg = (steps - 1) * ((steps - 1) * phi1[step] * phi2[rest] + phi1[rest] * (phi1[step] - phi2[step]))
        fg += np.exp(-z[rest]) * end_loss / 2
        gg = steps**2 * _gg(lam, steps, setting.past)
        return np.array([plain * ff, plain * deficit, 2 * with_q * fg, with_q_sq * gg])

    values, errors = _over_modes(setting, integrand)
    return [Integral(*pair) for pair in np.array([values, errors]).T.tolist()]


def split_remainder(setting: Setting, lag: float) -> tuple[float, float]:
    """Return the variances, over `setting.simple_sq`, of the parts of R with s - r above and below `lag`.

    They are the left sides of Propositions 5.3 and 5.4, where `lag` = h^(2 kappa) is below both eps and t0.
    """
    steps, lag = setting.duration, lag / setting.h**2

    def integrand(lam: Array, weights: Array) -> Array:
        z = lag * lam
        (phi1, _), _, (_, phi3_at_two_z) = phi_functions(np.array([z, 2 * z]))
        old = np.exp(-2 * z) * steps**2 * _gg(lam, steps, setting.past - lag)
        # The recent part of g is lag phi_1(z), but for a ramp of length `lag` at each end of the window.
        ramps = np.where(
            abs(z) < 1, 2 - 8 * (1 + z) * phi3_at_two_z, (1 - 1 / z + np.exp(-2 * z) * (1 + 1 / z)) / z / z
        )
        recent = lag**2 * ((steps - lag) * phi1**2 + lag * ramps)
        return np.asarray(weights[2] * [old, recent])

    (old, recent), _ = _over_modes(setting, integrand, lag)
    return float(old), float(recent)


def explained_variance(setting: Setting) -> float:
    """Return Cov(X, u(x0, t0))^2 / Var u(x0, t0) over `setting.simple_sq`; 0 at t0 = 0, where u is not random.

    A mode has the variance v = P phi_1(2 P lam) at t0. So Var u = c int k^(beta - 1) v dk, a Gamma function, and

        Cov(X, u) = c |B| int k^(beta - 1) ball <Re q> N phi_1(N lam) v dk.
    """
    steps, past, beta = setting.duration, setting.past, setting.noise.exponent
    if past == 0:
        return 0.0

    def integrand(lam: Array, weights: Array) -> Array:
        window, history = phi_functions(np.array([steps * lam, 2 * past * lam]))[0]
        return np.asarray(weights[1] * (steps * window) * (past * history))

    covariance, _ = _over_modes(setting, integrand, power=1)
    variance = (
        math.gamma(beta / 2) * math.pow(2 * setting.diffusivity, -beta / 2) * math.pow(past, 1 - beta / 2) / (2 - beta)
    )
    return float(covariance) * _scaled_simple_sq(setting) * float(covariance) / variance
