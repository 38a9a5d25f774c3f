"""The two oscillating factors of the Bessel form, and a rule for int_0^inf k^(beta - 1) (their product) f(k) dk.

With wavenumbers k in units of 1/h, and s the symbol of h^2 Laplacian^h, the factors are

    the ball       ball(z) = Gamma(d/2 + 1) (2 / z)^(d/2) J_(d/2)(z) at z = k eps / h, or its square,
    the stencil    1, <Re q> and <|q|^2>, where q = exp(-a k^2) - 1 - a s and <> is the mean over directions.

Each factor is evaluated *whole* at small k. At large k it is a sum of *waves*, amplitude(k) exp(i frequency k) with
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

_INVERSE_FACTORIALS = np.array([(-1) ** j / math.factorial(j + 3) for j in range(17)])  # phi_3 to rounding, for |z| < 1
_OUTRUNS = 4  # a wave this many times faster than a factor decays off the real axis sooner than that factor grows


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
    """Return phi_n(z) = sum_j (-z)^j / (j + n)! for n = 1, 2, 3; phi_1 is (1 - exp(-z)) / z.

    phi_(n+1) = (1 / n! - phi_n) / z is stable upwards for large z, and downwards from the series for small z.
    """
    small = abs(z) < 1
    large, near = np.where(small, 1, z), z[small]
    phi1 = (1 - np.exp(-large)) / large
    phi2 = (1 - phi1) / large
    phi3 = (0.5 - phi2) / large
    phi3[small] = series = power_series(_INVERSE_FACTORIALS, near)
    phi2[small] = series = 0.5 - near * series
    phi1[small] = 1 - near * series
    return phi1, phi2, phi3


def _bessel(order: float, z: Array) -> Array:
    """J_order(z) / z^order, scaled to be 1 at 0: a plane wave's mean over a ball (order d/2) or a sphere (d/2 - 1)."""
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
        """Of the wave in which `rising` of the factors give exp(+i z), and the others exp(-i z)."""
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
    """[power of k^2, 2]: the series of <s + k^2> and of <|s + k^2|^2> = <|s|^2> + 2 k^2 <s> + k^4.

    The leading terms cancel, so they are combined in rational arithmetic.
    """
    shells = stencil_shells(stencil, dim).items()
    wave = Fraction(1)  # the coefficient of (distance k)^(2 j) in a plane wave's mean over a sphere
    k_sq_s, s_sq = [Fraction(0)], []
    for j in range(16):
        k_sq_s.append(wave * sum(weight * distance_sq**j for distance_sq, (weight, _) in shells))
        s_sq.append(wave * sum(weight * distance_sq**j for distance_sq, (_, weight) in shells))
        wave /= -2 * (j + 1) * (dim + 2 * j)
    return np.array([(k_sq_s[j + 1] + (j == 1), s_sq[j] + 2 * k_sq_s[j] + (j == 2)) for j in range(16)], dtype=float)


def residual(stencil: str, dim: int, diffusivity: float) -> Factor:
    """The rows 1, <Re q> and <|q|^2>. L^h multiplies a decaying mode by q / h^2, where L gives 0."""
    a, order, shells = diffusivity, dim / 2 - 1, stencil_shells(stencil, dim)

    def shell(distance_sq: int, k: Array) -> Array:
        """What multiplies, in each row, a plane wave's mean over the sphere at this distance."""
        in_s, in_s_sq = shells[distance_sq]
        decayed, one = -np.expm1(-a * k**2), np.ones_like(k)
        rows = np.array([0 * one, -a * in_s * one, a * (2 * in_s * decayed + a * in_s_sq)])
        return rows if distance_sq else rows + np.array([one, -decayed, decayed**2])

    def whole(k: Array) -> Array:
        rows = np.ones((3, len(k)), k.dtype)
        small = abs(k) < 1
        near, far = k[small] ** 2, k[~small]
        # At small k the shells cancel, so write q = (exp(-a k^2) - 1 + a k^2) - a (s + k^2).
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
        """One wave from `start` to infinity: along the real axis until it has turned enough to leave it."""
        stop = max(start, TAIL_PHASE / abs(frequency) if frequency else high)
        if stop > start * (1 + 1e-12):
            rule = between(start, stop, frequency=abs(frequency))
            add(rule.times(copies * np.exp(1j * frequency * rule.nodes)), first, second)
        add((wave_tail(stop, frequency) if frequency else to_infinity(stop, order=1)).times(copies), first, second)

    outruns = fast.slowest >= _OUTRUNS * slow.fastest
    slow_split = TAIL_PHASE / min(fast.slowest, slow.slowest or math.inf)
    fast_split = TAIL_PHASE / fast.slowest if outruns else slow_split

    # Up to `fast_split` both factors are whole.
    highest = fast.fastest + slow.fastest
    low = min(low, 1 / highest)
    add(from_zero(low, order=beta), fast.whole, slow.whole)
    add(between(low, fast_split, frequency=highest), fast.whole, slow.whole)

    # A wave that outruns the slow factor leaves the real axis with that factor whole, and so free of cancellation. The
    # wave of opposite frequency adds the complex conjugate, so it is counted as a second copy.
    waves = [(frequency, amplitude) for frequency, amplitude in fast.waves if frequency >= 0]
    if outruns:
        for frequency, amplitude in waves:
            if frequency:
                add_tail(fast_split, frequency, amplitude, slow.whole, 2)
            else:
                add(between(fast_split, slow_split, frequency=slow.fastest), amplitude, slow.whole)
        waves = [(frequency, amplitude) for frequency, amplitude in waves if not frequency]

    # Past `slow_split`, each wave that is left meets each wave of the slow factor.
    for (frequency, amplitude), (slow_frequency, slow_amplitude) in product(waves, slow.waves):
        if frequency or slow_frequency >= 0:
            copies = 2 if frequency or slow_frequency else 1
            add_tail(slow_split, frequency + slow_frequency, amplitude, slow_amplitude, copies)
    return pieces
