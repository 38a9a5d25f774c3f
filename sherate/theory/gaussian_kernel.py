"""The fundamental solution of (2) for coefficients that are constant or depend on t alone.

Gamma(x, t; z, r) is then the normal density in z with mean x + int_r^t b and covariance 2 int_r^t a. Each Fourier mode
evolves by itself, so the normalizer and the u0 term of (5) are quadratures whose cost does not depend on h.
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
from sherate.numerics.quadrature import ROUNDING, Integral, gauss, refined, sphere
from sherate.theory.bessel_form import radial_integral
from sherate.theory.setting import Setting, unit_ball_volume
from sherate.theory.spectrum import ball

_TOLERANCES = (1e-9, 1e-8, 1e-6)  # by dimension; the change from a coarser rule, far above the true error
_TIME_NODES = (8, 12, 16, 24, 36)
_SPHERE_ORDERS = (11, 17, 23, 35, 47)
_SAMPLES = (  # sites along each axis, and nodes in time, by dimension
    ((2**10, 16), (2**13, 24), (2**16, 48)),
    ((2**6, 16), (2**8, 24), (2**9, 32)),
    ((2**5, 12), (48, 16), (96, 20)),
)


def heat_kernel(x: Array | float, t: Array | float) -> Array:
    """(26) on the line."""
    return np.asarray(np.exp(-(x**2) / (2 * t)) / np.sqrt(2 * np.pi * t))


def _coefficients(operator: Operator, t: Array | float) -> Array:
    """The rows of a and then b, as [..., dim + 1, dim]."""
    return np.stack([np.stack([entry(t=t) for entry in row], -1) for row in (*operator.a, operator.b)], -2)


def _accumulated(operator: Operator, start: float, end: float) -> tuple[Array, float]:
    """`_coefficients` integrated over [start, end], and the error."""
    integrand: Callable[..., Any] = partial(_coefficients, operator)
    total, error = quad_vec(integrand, start, end, epsrel=1e-13, limit=200)
    return np.asarray(total), float(error)


def gaussian_density(operator: Operator, x: Array, t: float, z: Array, r: float) -> tuple[Array, Array]:
    """Return Gamma(x, t; z, r) at the points `z[..., axis]`, and its error."""
    total, error = _accumulated(operator, r, t)
    covariance, offset = total[:-1] + total[:-1].T, z - x - total[-1]
    precision = np.linalg.inv(covariance)
    exponent = np.einsum("...i,ij,...j", offset, precision, offset) / 2
    density = np.exp(-exponent) / math.sqrt(np.linalg.det(2 * math.pi * covariance))
    stiffness = np.linalg.norm(precision)
    relative = (1 + exponent) * (error * (2 * stiffness + math.sqrt(stiffness)) + ROUNDING)
    return np.asarray(density), np.asarray(density * relative)


def initial_values(u0: Expression, axes: tuple[Array, ...]) -> Array:
    values = u0(**coordinates(axes))
    if not (bounded := abs(values) < 1e100).all():
        raise InputError(f"u0 is not finite at {describe_site(axes, int(bounded.argmin()))}; give a bounded u0.")
    return values


def ball_modes(sites: int, dx: float, radius: float, dim: int) -> tuple[list[Array], Array]:
    """The frequencies of a torus, and at each the Fourier transform of a ball over its volume."""
    xi = list(coordinates((2 * np.pi * np.fft.fftfreq(sites, dx),) * dim).values())
    return xi, ball(1.0, dim, 1).whole(np.sqrt(sum((radius * part) ** 2 for part in xi) + 1e-40))


def _cubed(count: int) -> tuple[Array, Array]:
    """A rule on [0, 1] whose nodes crowd towards 0, where the integrands have fractional powers."""
    nodes, weights = gauss(count)
    return nodes**3, 3 * nodes**2 * weights


def _lags(setting: Setting, operator: Operator, count: int) -> tuple[Array, Array, Array]:
    """Weights over r and over tau = s + h^2 - r in (6), and the coefficients integrated from r to r + tau.

    Times are in units of h^2.
    """
    (edge, edge_weights), (middle, middle_weights) = _cubed(count), gauss(count, 1.0, setting.duration)
    zeros, ones = np.zeros(count), np.ones(count)
    r = np.concatenate([1 - edge, middle, setting.duration + 1 - edge])
    low, high = np.concatenate([edge, zeros, zeros])[:, None], np.concatenate([ones, ones, edge])[:, None]
    times, weights = gauss(count // 2, 0.0, low + (high - low) * edge)
    values = _coefficients(operator, setting.t0 + setting.h**2 * (r[:, None, None] + times))
    totals = np.einsum("rsn,rsnij->rsij", weights, values)
    return np.concatenate([edge_weights, middle_weights, edge_weights]), (high - low) * edge_weights, totals


def _along(setting: Setting, direction: Array, r_weights: Array, tau_weights: Array, totals: Array) -> Integral:
    """The Bessel form's radial integral along one direction, over its limit."""
    spread = totals[..., :-1, :] @ direction @ direction
    shift = setting.h * (totals[..., -1, :] @ direction)

    def integrand(k: Array, weights: Array) -> Array:
        def mode(k: Array) -> Array:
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
        offsets = np.fft.fftfreq(sites, 1 / (3 * reach))
        fade = erfc((abs(offsets) / reach - 1.25) * 22) / 2  # so that u0 has no jump on the torus
        values = initial_values(u0, tuple(centre + offsets for centre in x0))
        values = math.prod(coordinates((fade,) * dim).values(), start=values)
        xi, window = ball_modes(sites, 3 * reach / sites, setting.eps, dim)
        k, spectrum = np.sqrt(sum(part**2 for part in xi)), np.fft.fftn(values, norm="forward") * window
        symbols = [
            (coefficient, difference.symbol(xi, h)) for coefficient, difference in operator.terms(setting.stencil)
        ]

        def exponent(total: Array) -> Array:
            return np.asarray(sum(xi[i] * (1j * total[-1, i] - sum(map(mul, total[i], xi))) for i in range(dim)))

        value, rounding = 0.0, 0.0
        for lag, weight in zip(*_cubed(count), strict=True):
            stop_if_abandoned()
            s, modes = t0 + lag * setting.eps, spectrum * np.exp(exponent(before + integrated(t0, lag * setting.eps)))
            in_time = np.expm1(exponent(integrated(s, h**2))) / h**2
            value += weight * np.sum(modes * (in_time - sum(rate(t=s) * symbol for rate, symbol in symbols))).real
            rounding += weight * np.sum(abs(modes * in_time) * (1 + 1 / (1 / reach + k) / h))
        volume = unit_ball_volume(dim) * setting.eps ** (dim + 1)
        return Integral(float(volume * value), float(volume * rounding) * 1e-15)

    return refined(starmap(sampled, _SAMPLES[dim - 1]), _TOLERANCES[dim - 1])
