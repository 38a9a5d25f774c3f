"""Elementary functions on vectors, to the rounding of their kind.

Each reduces its argument to a short interval by an identity, and there evaluates the shortest polynomial that is
accurate enough. The polynomials are Taylor series, shortened by Chebyshev economisation.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from sherate.simulation._jit.simd import DOUBLE, SINGLE, Vector

Series = Callable[[int], float]  # the Taylor coefficient of x^n

_TOLERANCE = {SINGLE: 6e-7, DOUBLE: 2e-16}  # a polynomial's relative error: five units in the last place, and one
_TAYLOR_TERMS = 32
_LARGEST_RATIO_SQ = 0.02944  # ((sqrt(2) - 1) / (sqrt(2) + 1))^2, in the logarithm
_LN2 = math.log(2)
_LN2_REST, _PI_REST = 2.3190468138462996e-17, 1.2246467991473532e-16  # what rounding to a double leaves out


@cache
def _economised(series: Series, low: float, high: float, tolerance: float) -> tuple[float, ...]:
    """The coefficients, lowest first, of a monotone function on [low, high].

    The top term is traded for a Chebyshev polynomial of its degree, which is at most 1 there, while the error allows.
    """
    coefficients = np.array([series(n) for n in range(_TAYLOR_TERMS)])
    line = np.array([-(low + high), 2]) / (high - low)
    chebyshev = [np.ones(1), line]
    while len(chebyshev) < _TAYLOR_TERMS:
        chebyshev.append(2 * np.convolve(line, chebyshev[-1]) - np.append(chebyshev[-2], [0, 0]))
    allowed = tolerance * abs(np.polyval(coefficients[::-1], [low, high])).min()
    for polynomial in chebyshev[:1:-1]:
        multiple = coefficients[-1] / polynomial[-1]
        if (allowed := allowed - abs(multiple)) < 0:
            break
        coefficients = (coefficients - multiple * polynomial)[:-1]
    return tuple(coefficients.tolist())


def _polynomial(
    x: Vector, series: Series, low: float, high: float, tolerance: float | None = None, scale: float = 1.0
) -> Vector:
    """`scale` times the series at x, for x in [low, high]."""
    return _horner(x, [scale * c for c in _economised(series, low, high, tolerance or _TOLERANCE[x.kind])])


def _horner(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _exp(n: int) -> float:
    return 1 / math.factorial(n)


def _expm1_over_x(n: int) -> float:
    return 1 / math.factorial(n + 1)


# The remaining series are in x^2.


def _sin_over_x(n: int) -> float:
    return (-1.0) ** n / math.factorial(2 * n + 1)


def _quarter_sin_over_x(n: int) -> float:
    """sin(pi x / 2) / x."""
    return _sin_over_x(n) * (math.pi / 2) ** (2 * n + 1)


def _quarter_cos_plus_one(n: int) -> float:
    """1 + cos(pi x / 2), which has no root, so that it has a relative error."""
    return (n == 0) + (-(math.pi**2) / 4) ** n / math.factorial(2 * n)


def _sin_over_its_roots(n: int) -> float:
    """sin(2 pi x) / (x (1/4 - x^2))."""
    return -sum(_sin_over_x(m) * (2 * math.pi) ** (2 * m + 1) / 4 ** (m - n - 1) for m in range(n + 1, n + 20))


def _artanh_over_x(n: int) -> float:
    return 1 / (2 * n + 1)


def _arctan_over_x(n: int) -> float:
    return (-1.0) ** n / (2 * n + 1)


def _nearest_whole(x: Vector) -> tuple[Vector, Vector]:
    """The whole number nearest x, as a float and in the lowest bits of an integer. A large addend rounds it so."""
    large = 1.5 * 2.0 ** np.finfo(x.kind).nmant
    shifted = x + large
    return shifted - large, shifted.bits


def sine_of_turns(turns: Vector) -> Vector:
    """sin(2 pi turns), with an absolute error of the rounding of `turns`. That is enough in single precision."""
    x = turns.fraction()
    square = x * x
    return (x * (0.25 - square)) * _polynomial(square, _sin_over_its_roots, 0, 0.25)


def sine(x: Vector, *, cosine: bool = False) -> Vector:
    """sin x = (-1)^k sin(x - k pi), or cos x = (-1)^k sin(x - (k - 1/2) pi), in double precision."""
    k, bits = _nearest_whole(x * (1 / math.pi) + 0.5 if cosine else x * (1 / math.pi))
    k = k - 0.5 if cosine else k
    rest = k.times_plus(-_PI_REST, k.times_plus(-math.pi, x))
    value = rest * _polynomial(rest * rest, _sin_over_x, 0, (math.pi / 2) ** 2)
    # The bounds keep sqrt(1 - sin x) defined, and hold even where x is too large to be reduced.
    return (value.bits ^ (bits << 63)).view(DOUBLE).at_least(-1).at_most(1)


def rotation(angle: Vector, tolerance: float) -> tuple[Vector, Vector]:
    """The sine and cosine of pi angle / 2, for |angle| <= 1."""
    square = angle * angle
    first, *others = _economised(_quarter_cos_plus_one, 0, 1, tolerance)
    cosine = _horner(square, [first - 1, *others])
    return angle * _polynomial(square, _quarter_sin_over_x, 0, 1, tolerance), cosine


def exp_between(x: Vector, low: float, high: float) -> Vector:
    """exp(x) for x known to lie in a short interval, with no reduction."""
    centre, half = (low + high) / 2, max((high - low) / 2, 0.01)
    return _polynomial(x - centre if centre else x, _exp, -half, half, scale=math.exp(centre))


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """Return (k, e) with exp(x) = 2^k (1 + e)."""
    k, _ = _nearest_whole(x * (1 / _LN2))
    leading = float(x.kind.type(_LN2))
    rest = k.times_plus(-(_LN2 - leading + _LN2_REST), k.times_plus(-leading, x))
    return k, rest * _polynomial(rest, _expm1_over_x, -0.35, 0.35)  # |rest| <= log(2) / 2


def _power_of_two(k: Vector) -> Vector:
    """2^k for a whole k among the exponents of normal numbers."""
    limits = np.finfo(k.kind)
    return ((k + (2.0**limits.nmant + limits.maxexp - 1)).bits << limits.nmant).view(k.kind)


def exp(x: Vector) -> Vector:
    beyond = float(np.finfo(x.kind).maxexp)  # here exp has overflowed, or at minus this underflowed
    k, excess = _exp_parts(x.at_least(-beyond).at_most(beyond))
    half, _ = _nearest_whole(k * 0.5)  # 2^k in two factors, since it need not be a normal number
    return ((excess + 1) * _power_of_two(half)) * _power_of_two(k - half)


def _bounded_expm1(x: Vector) -> Vector:
    """exp(x) - 1 with x clipped to [-40, 40], past which one of the two terms is below the other's rounding."""
    k, excess = _exp_parts(x.at_least(-40).at_most(40))
    power = _power_of_two(k)
    return power * excess + (power - 1)


def expm1(x: Vector) -> Vector:
    return x.choose(">", 40, exp(x), _bounded_expm1(x))


def tanh(x: Vector) -> Vector:
    grown = _bounded_expm1(x + x)
    return grown / (grown + 2)


def cosh(x: Vector) -> Vector:
    grown = exp(abs(x))
    return grown * 0.5 + 0.5 / grown


def sinh(x: Vector) -> Vector:
    grown = expm1(abs(x))
    return (grown * (0.5 + 0.5 / (grown + 1))).with_sign_of(x)


def log_of_normal(
    x: Vector, tolerance: float | None = None, *, scale: float = 1.0, doublings: "Vector | int" = 0
) -> Vector:
    """scale log(x 2^doublings), for x that is positive, finite and not subnormal."""
    digits, bias = np.finfo(x.kind).nmant, np.finfo(x.kind).maxexp - 1
    root_half = int(np.array(math.sqrt(0.5), x.kind).view(x.bits.kind))
    # x = 2^k m with m within a factor sqrt(2) of 1, and log m = 2 artanh((m - 1) / (m + 1)).
    shifted = x.bits + ((bias << digits) - root_half)
    mantissa = ((shifted & ((1 << digits) - 1)) + root_half).view(x.kind)
    exponent = ((shifted >> digits) | ((bias + digits) << digits)).view(x.kind) - (2.0**digits + bias - doublings)
    ratio = (mantissa - 1) / (mantissa + 1)
    of_mantissa = ratio * _polynomial(ratio * ratio, _artanh_over_x, 0, _LARGEST_RATIO_SQ, tolerance, 2 * scale)
    return of_mantissa + exponent * (scale * _LN2)


def log(x: Vector) -> Vector:
    least = float(np.finfo(x.kind).smallest_normal)
    usual = log_of_normal(x.choose("<", least, x * 2.0**64, x), doublings=x.choose("<", least, -64, 0))
    unusual = x.choose("==", 0, -math.inf, x.choose(">", 0, math.inf, math.nan))
    return x.choose(">", 0, x.choose("<", math.inf, usual, unusual), unusual)


def log1p(x: Vector) -> Vector:
    rounded = x + 1  # the second term restores what this rounding loses
    return log(rounded) + abs(x).choose("<", 0.5, (x - (rounded - 1)) / rounded, 0)


def arctan(x: Vector) -> Vector:
    """arctan |x| = c + arctan((|x| - tan c) / (1 + |x| tan c)), with c the nearest of 0, pi / 4 and pi / 2."""
    size, near, far = abs(x), math.tan(math.pi / 8), math.tan(3 * math.pi / 8)

    def by_size(small: "Vector | float", middle: "Vector | float", large: "Vector | float") -> Vector:
        return size.choose("<", near, small, size.choose(">", far, large, middle))

    ratio = by_size(size, size - 1, -1) / by_size(1, size + 1, size)
    angle = ratio * _polynomial(ratio * ratio, _arctan_over_x, 0, near**2) + by_size(0, math.pi / 4, math.pi / 2)
    return angle.with_sign_of(x)


def whole_power(x: Vector, exponent: int) -> Vector:
    """x^exponent for exponent >= 0."""
    if exponent < 2:
        return x if exponent else x.like(1)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def power(base: Vector, exponent: Vector) -> Vector:
    """exp(exponent log base). A negative base has a power only if the exponent is whole."""
    size = exp(exponent.choose("==", 0, 0, log(abs(base)) * exponent))
    # (-1)^exponent: half of an even exponent has the fraction 0, and half of an odd one 1/2.
    sign = exponent.fraction().choose("==", 0, 1 - 4 * abs((exponent * 0.5).fraction()), math.nan)
    return size * base.choose("<", 0, sign, 1)
