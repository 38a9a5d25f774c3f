"""The two oscillating factors of the Bessel form, the ball and the stencil, and a rule for their product.

Wavenumbers k are in units of 1/h. Each factor is evaluated whole at small k. At large k it is a sum of waves with
slow amplitudes, whose tails are taken by steepest descent. So the cost grows only as log(1/h), nothing is truncated,
and eps = h, where the two factors resonate, is no special case.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from itertools import product

import numpy as np
from scipy.special import jv

from sherate._util.arrays import Array
from sherate.numerics.quadrature import TAIL_PHASE, Rule, between, from_zero, power_series, to_infinity, wave_tail
from sherate.theory.setting import stencil_shells

Amplitude = Callable[[Array], Array]

_INVERSE_FACTORIALS = np.array([(-1) ** j / math.factorial(j + 3) for j in range(17)])


@dataclass(frozen=True)
class Factor:
    """`whole(k)`, which at large k is the sum over `waves` of amplitude(k) exp(i frequency k)."""

    whole: Amplitude
    waves: Sequence[tuple[float, Amplitude]]

    @property
    def fastest(self) -> float:
        return max(frequency for frequency, _ in self.waves)

    @property
    def slowest(self) -> float:
        return min((frequency for frequency, _ in self.waves if frequency > 0), default=0.0)


def phi_functions(z: Array) -> tuple[Array, Array, Array]:
    """Return phi_n(z) = sum_j (-z)^j / (j + n)! for n = 1, 2, 3; phi_1 is (1 - exp(-z)) / z."""
    small = abs(z) < 1
    large, near = np.where(small, 1, z), z[small]
    first = (1 - np.exp(-large)) / large
    second = (1 - first) / large
    third = (0.5 - second) / large
    third[small] = series = power_series(_INVERSE_FACTORIALS, near)
    second[small] = series = 0.5 - near * series
    first[small] = 1 - near * series
    return first, second, third


def _bessel(order: float, z: Array) -> Array:
    """J_order(z), scaled to be 1 at 0: the mean of a plane wave over a ball (order d/2) or a sphere (d/2 - 1)."""
    if order == -0.5:
        return np.asarray(np.cos(z))
    return np.asarray(np.sin(z) / z if order == 0.5 else math.gamma(order + 1) * (2 / z) ** order * jv(order, z))


@cache
def _hankel_coefficients(order: float) -> Array:
    j = np.arange(1, 25)
    return np.trim_zeros(np.cumprod([1, *((4 * order**2 - (2 * j - 1) ** 2) / (8 * j))]))


def _bessel_amplitude(order: float, sign: int, z: Array) -> Array:
    """The amplitude of exp(sign i z) in `_bessel`, for |z| >= 20. SciPy's Hankel functions give up at large z."""
    scale = math.gamma(order + 1) * 2**order / math.sqrt(2 * math.pi) * np.exp(-sign * 0.5j * math.pi * (order + 0.5))
    return np.asarray(scale * z ** -(order + 0.5) * power_series(_hankel_coefficients(order), sign * 1j / z))


def ball(radius: float, dim: int, power: int) -> Factor:
    """The Fourier transform of a ball over its volume, to the first or second `power`."""
    order = dim / 2

    def amplitude(rising: int, k: Array) -> Array:
        signs = [1] * rising + [-1] * (power - rising)
        parts = [_bessel_amplitude(order, sign, radius * k) for sign in signs]
        return np.asarray(math.comb(power, rising) * math.prod(parts))

    waves = [((2 * rising - power) * radius, partial(amplitude, rising)) for rising in range(power + 1)]
    return Factor(lambda k: _bessel(order, radius * k) ** power, waves)


def _ones(k: Array) -> Array:
    return np.ones((1, len(k)))


NO_STENCIL = Factor(_ones, [(0.0, _ones)])


@cache
def _truncation_series(stencil: str, dim: int) -> Array:
    """Series in k^2 of the means over directions of s + k^2 and |s + k^2|^2, s the symbol of h^2 Laplacian^h.

    The leading terms cancel, so they are combined in rational arithmetic.
    """
    sphere = Fraction(1)
    single, double = [Fraction(0)], []
    for j in range(16):
        shells = stencil_shells(stencil, dim).items()
        single.append(sphere * sum(weight * distance_sq**j for distance_sq, (weight, _) in shells))
        double.append(sphere * sum(weight * distance_sq**j for distance_sq, (_, weight) in shells))
        sphere /= -2 * (j + 1) * (dim + 2 * j)
    rows = [(single[j + 1] + (j == 1), double[j] + 2 * single[j] + (j == 2)) for j in range(16)]
    return np.array(rows, dtype=float)


def residual(stencil: str, dim: int, diffusivity: float) -> Factor:
    """Three rows: 1, and the means over directions of q and |q|^2, where L^h multiplies a decaying mode by q / h^2.

    q = exp(-a k^2) - 1 - a s, with s the symbol of h^2 Laplacian^h.
    """
    a, order, shells = diffusivity, dim / 2 - 1, stencil_shells(stencil, dim)

    def shell(distance_sq: int, k: Array) -> Array:
        single, double = shells[distance_sq]
        decayed, one = -np.expm1(-a * k**2), np.ones_like(k)
        rows = np.array([0 * one, -a * single * one, a * (2 * single * decayed + a * double)])
        return rows if distance_sq else rows + np.array([one, -decayed, decayed**2])

    def whole(k: Array) -> Array:
        rows = np.ones((3, len(k)), k.dtype)
        small = abs(k) < 1
        near, far = k[small] ** 2, k[~small]
        in_time = (a * near) ** 2 * phi_functions(a * near)[1]
        in_space, in_space_sq = power_series(_truncation_series(stencil, dim), near)
        rows[1:, small] = in_time - a * in_space, in_time * (in_time - 2 * a * in_space) + a**2 * in_space_sq
        if far.size:
            rows[:, ~small] = sum(shell(r, far) * (_bessel(order, math.sqrt(r) * far) if r else 1) for r in shells)
        return rows

    def amplitude(distance_sq: int, sign: int, k: Array) -> Array:
        return np.asarray(shell(distance_sq, k) * _bessel_amplitude(order, sign, math.sqrt(distance_sq) * k))

    waves = [(sign * math.sqrt(r), partial(amplitude, r, sign)) for r in shells if r for sign in (1, -1)]
    return Factor(whole, [(0.0, partial(shell, 0)), *waves])


def product_rule(one: Factor, other: Factor, *, beta: float, low: float, high: float) -> list[tuple[Rule, Array]]:
    """Split the integral of k^(beta - 1) one(k) other(k) f(k) over k > 0 into rules, each with its values of all but f.

    f is smooth and even, and its scales lie between `low` and `high`. The integral is the sum of the real parts.
    """
    fast, slow = sorted([one, other], key=lambda factor: -factor.fastest)
    pieces: list[tuple[Rule, Array]] = []

    def add(rule: Rule, first: Amplitude, second: Amplitude) -> None:
        if rule.nodes.size:
            pieces.append((rule, first(rule.nodes) * second(rule.nodes) * (rule.nodes**beta / rule.nodes)))

    def add_tail(start: float, frequency: float, first: Amplitude, second: Amplitude, copies: int) -> None:
        stop = max(start, TAIL_PHASE / abs(frequency) if frequency else high)
        if stop > start * (1 + 1e-12):
            rule = between(start, stop, frequency=abs(frequency))
            add(rule.times(copies * np.exp(1j * frequency * rule.nodes)), first, second)
        add((wave_tail(stop, frequency) if frequency else to_infinity(stop, order=1)).times(copies), first, second)

    # A wave of the faster factor that outruns the slower one leaves the real axis with the slower one whole, which
    # keeps it free of cancellation.
    outruns = fast.slowest >= 4 * slow.fastest
    slow_split = TAIL_PHASE / min(fast.slowest, slow.slowest or math.inf)
    fast_split = TAIL_PHASE / fast.slowest if outruns else slow_split
    frequency = fast.fastest + slow.fastest
    low = min(low, 1 / frequency)
    add(from_zero(low, order=beta), fast.whole, slow.whole)
    add(between(low, fast_split, frequency=frequency), fast.whole, slow.whole)
    waves = [(frequency, amplitude) for frequency, amplitude in fast.waves if frequency >= 0]
    if outruns:
        for frequency, amplitude in waves:
            if frequency:
                add_tail(fast_split, frequency, amplitude, slow.whole, 2)
            else:
                add(between(fast_split, slow_split, frequency=slow.fastest), amplitude, slow.whole)
        waves = [(frequency, amplitude) for frequency, amplitude in waves if not frequency]
    for (frequency, amplitude), (slow_frequency, slow_amplitude) in product(waves, slow.waves):
        # Each wave's mirror image adds its complex conjugate.
        if frequency or slow_frequency >= 0:
            copies = 2 if frequency or slow_frequency else 1
            add_tail(slow_split, frequency + slow_frequency, amplitude, slow_amplitude, copies)
    return pieces
