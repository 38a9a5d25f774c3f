"""The fundamental solution of (2), the normalizer and the u0 term, for coefficients that do not depend on place.

Gamma(x, t; z, r) is then the normal density in z with mean x + int_r^t b and covariance 2 int_r^t a. From time r to
time t it multiplies the Fourier mode xi by

    G(r, t) = exp(-xi . (int_r^t a) xi + i xi . int_r^t b).

So m^2 is the Bessel form with f(r) = h^-2 int G(r, s + h^2) ds, over the window's s in [r - h^2, r], taken along each
direction in turn. The u0 term of (5) is a sum over the modes u0(xi) of u0 about x0:

    |B| sum_xi u0(xi) ball(eps |xi|) int G(0, s) [(G(s, s + h^2) - 1) / h^2 - S^h(xi, s)] ds,    t0 < s < t0 + eps.

The cost of neither depends on h.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import starmap
from operator import mul
from typing import Any

import numpy as np
from scipy.integrate import quad_vec
from scipy.special import erfc

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.parallel import stop_if_abandoned
from sherate._util.progress import track
from sherate.model.expression import Expression
from sherate.model.grid import coordinates, describe_site
from sherate.model.operator import Operator
from sherate.numerics.quadrature import ROUNDING, Integral, crowded_gauss, gauss, refined, sphere
from sherate.theory.bessel_form import radial_integral
from sherate.theory.setting import Setting
from sherate.theory.spectrum import ball

_TOLERANCES = (1e-9, 1e-8, 1e-6)  # by dimension; the change from a coarser rule, far above the true error
_TIME_NODES = (8, 12, 16, 24, 36)
_SPHERE_ORDERS = (11, 17, 23, 35, 47)
_SAMPLES = (  # sites along each axis, and nodes in time, by dimension
    ((2**10, 16), (2**13, 24), (2**16, 48)),
    ((2**6, 16), (2**8, 24), (2**9, 32)),
    ((2**5, 12), (48, 16), (96, 20)),
)
_FIRST_PIECES = 128  # of 21 nodes each
_CROWDING = 3  # of the nodes in time toward a lag of 0, where the integrands have fractional powers
_FADE = 22  # erfc(_FADE / 4) is below 1e-14, so u0 is intact within its reach, and gone half as far again


def heat_kernel(x: Array | float, t: Array | float) -> Array:
    """(26) on the line."""
    return np.asarray(np.exp(-(x**2) / (2 * t)) / np.sqrt(2 * np.pi * t))


def _coefficients(operator: Operator, t: Array | float) -> Array:
    """The rows of a and then b, as [..., dim + 1, dim]."""
    return np.stack([np.stack([entry(t=t) for entry in row], -1) for row in (*operator.a, operator.b)], -2)


def _accumulated(operator: Operator, start: float, end: float) -> tuple[Array, float]:
    """`_coefficients` integrated over [start, end], and the error."""
    integrand: Callable[..., Any] = partial(_coefficients, operator)
    # Adaptive quadrature refines only what its first nodes see, so they must be close enough to see a pulse.
    breaks = np.linspace(start, end, _FIRST_PIECES + 1)[1:-1] if operator.variables else None
    total, error = quad_vec(integrand, start, end, epsrel=1e-13, limit=4 * _FIRST_PIECES, points=breaks)
    return np.asarray(total), float(error)


def gaussian_density(operator: Operator, x: Array, t: float, z: Array, r: float) -> tuple[Array, Array]:
    """Return Gamma(x, t; z, r) at the points `z[..., axis]`, and its error."""
    total, error = _accumulated(operator, r, t)
    covariance, offset = total[:-1] + total[:-1].T, z - x - total[-1]
    precision = np.linalg.inv(covariance)
    exponent = np.einsum("...i,ij,...j", offset, precision, offset) / 2
    density = np.exp(-exponent) / math.sqrt(np.linalg.det(2 * math.pi * covariance))
    # To first order, an error in the mean or the covariance changes the log density by no more than this.
    stiffness = np.linalg.norm(precision)
    relative = (1 + exponent) * (error * (2 * stiffness + math.sqrt(stiffness)) + ROUNDING)
    return np.asarray(density), np.asarray(density * relative)


def initial_values(u0: Expression, axes: tuple[Array, ...]) -> Array:
    """u0 at the sites of `axes`, unless it is unbounded there."""
    values = u0(**coordinates(axes))
    if not (bounded := abs(values) < 1e100).all():
        raise InputError(f"u0 is not finite at {describe_site(axes, int(bounded.argmin()))}; give a bounded u0.")
    return values


def ball_modes(sites: int, dx: float, radius: float, dim: int) -> tuple[list[Array], Array]:
    """The frequencies of a torus, and at each the Fourier transform of a ball over its volume."""
    xi = list(coordinates((2 * np.pi * np.fft.fftfreq(sites, dx),) * dim).values())
    return xi, ball(1.0, dim, 1).whole(np.sqrt(sum((radius * part) ** 2 for part in xi) + 1e-40))  # not 0 / 0


def noise_times(
    steps: float, at_ends: tuple[Array, Array], between_ends: tuple[Array, Array]
) -> tuple[Array, Array, Array, Array]:
    """A rule for the times r of the noise in (6), in units of h^2 from t0, for a window of so many `steps`.

    Return r, its weights, and at each r the least and the greatest lag tau = s + 1 - r over the window's s. That range
    is [0, 1] but in the first and last steps, where the rule `at_ends` is laid backwards from r = 1 and r = steps + 1.
    """
    (edge, edge_weights), (middle, middle_weights) = at_ends, between_ends
    low = np.r_[edge, np.zeros(middle.size + edge.size)]
    high = np.r_[np.ones(edge.size + middle.size), edge]
    return np.r_[1 - edge, middle, steps + 1 - edge], np.r_[edge_weights, middle_weights, edge_weights], low, high


def _lags(setting: Setting, operator: Operator, count: int) -> tuple[Array, Array, Array]:
    """The weights [r] and [r, tau] of a rule for (6), and `_coefficients` integrated from r to r + tau at its nodes."""
    unit, unit_weights = crowded_gauss(count, _CROWDING)
    r, r_weights, low, high = noise_times(setting.duration, (unit, unit_weights), gauss(count, 1.0, setting.duration))
    width = (high - low)[:, None]
    times, weights = gauss(count // 2, 0.0, low[:, None] + width * unit)
    values = _coefficients(operator, setting.t0 + setting.h**2 * (r[:, None, None] + times))
    totals = np.einsum("rsn,rsnij->rsij", weights, values)
    return r_weights, width * unit_weights, totals


def _along(setting: Setting, direction: Array, r_weights: Array, tau_weights: Array, totals: Array) -> Integral:
    """The Bessel form's radial integral along one direction, over its limit."""
    spread = totals[..., :-1, :] @ direction @ direction
    shift = setting.h * (totals[..., -1, :] @ direction)

    def integrand(k: Array, weights: Array) -> Array:
        def mode(k: Array) -> Array:
            """f[k, r]."""
            exponent = np.multiply.outer(-(k**2), spread) + (np.multiply.outer(1j * k, shift) if shift.any() else 0)
            return np.asarray(np.einsum("krs,rs->kr", np.exp(exponent), tau_weights))

        modes = mode(k)
        # Off the real axis, the mode of -k takes the place of the conjugate.
        return np.asarray(weights[0] * ((modes * (mode(-k) if np.iscomplexobj(k) else modes.conj())) @ r_weights))

    stop_if_abandoned()
    value, error = radial_integral(setting, integrand, spread.max() ** -0.5 / 2, spread.min() ** -0.5)
    return Integral(float(value), float(error))


def gaussian_m_sq(setting: Setting, operator: Operator) -> Integral:
    """Return m^2 of (7) or (9) over its limit `setting.simple_sq`. `operator` replaces the setting's diffusivity."""
    lags, tolerance = cache(partial(_lags, setting, operator)), _TOLERANCES[setting.dim - 1]

    def along(direction: Array) -> Integral:
        return refined((_along(setting, direction, *lags(count)) for count in _TIME_NODES), tolerance)

    def mean(order: int) -> Integral:
        directions, weights = sphere(setting.dim, order)
        parts = []
        with track("Directions", len(weights)) as advance:
            for direction in directions:
                parts.append(along(direction))
                advance(1)
        return Integral(float(weights @ [p.value for p in parts]), float(abs(weights) @ [p.error for p in parts]))

    return mean(1) if setting.dim == 1 else refined(map(mean, _SPHERE_ORDERS), tolerance)


def gaussian_initial_term(setting: Setting, operator: Operator, u0: Expression, x0: Array, reach: float) -> Integral:
    """Return the window's integral of L^h Gamma u0, to which u0 matters only within `reach` of `x0`."""
    dim, h, t0 = setting.dim, setting.h, setting.t0
    before = _accumulated(operator, 0.0, t0)[0] if t0 else 0.0

    def integrated(start: float, length: float) -> Array:
        times, weights = gauss(24, 0.0, length)
        return np.tensordot(weights, _coefficients(operator, start + times), 1)

    def sampled(sites: int, count: int) -> Integral:
        """On a torus of side 3 `reach`, with `count` nodes in time."""
        offsets = np.fft.fftfreq(sites, 1 / (3 * reach))
        fade = erfc((abs(offsets) / reach - 1.25) * _FADE) / 2  # so that u0 has no jump on the torus
        values = initial_values(u0, tuple(centre + offsets for centre in x0))
        values = math.prod(coordinates((fade,) * dim).values(), start=values)
        xi, window = ball_modes(sites, 3 * reach / sites, setting.eps, dim)
        k, spectrum = np.sqrt(sum(part**2 for part in xi)), np.fft.fftn(values, norm="forward") * window
        symbols = [
            (coefficient, difference.symbol(xi, h)) for coefficient, difference in operator.terms(setting.stencil)
        ]

        def exponent(total: Array) -> Array:
            """log G, from the integrated coefficients."""
            return np.asarray(sum(xi[i] * (1j * total[-1, i] - sum(map(mul, total[i], xi))) for i in range(dim)))

        value, rounding = 0.0, 0.0
        for lag, weight in zip(*crowded_gauss(count, _CROWDING), strict=True):
            stop_if_abandoned()
            s, modes = t0 + lag * setting.eps, spectrum * np.exp(exponent(before + integrated(t0, lag * setting.eps)))
            in_time = np.expm1(exponent(integrated(s, h**2))) / h**2
            value += weight * np.sum(modes * (in_time - sum(rate(t=s) * symbol for rate, symbol in symbols))).real
            # The symbol of S^h is a sum of terms 1 / (k h) times its own size.
            rounding += weight * np.sum(abs(modes * in_time) * (1 + 1 / (1 / reach + k) / h))
        return Integral(float(setting.volume * value), float(setting.volume * rounding) * 1e-15)

    return refined(starmap(sampled, _SAMPLES[dim - 1]), _TOLERANCES[dim - 1])
