"""Elementary functions on vectors: a range reduction, then the shortest polynomial within a relative `tolerance`."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from sherate._util.arrays import Array
from sherate.simulation._jit.simd import Kind, Vector

_LN2 = math.log(2)
_MAX_DEGREE = 22


@cache
def _fit(function: Callable[[Array], Array], low: float, high: float, tolerance: float) -> tuple[float, ...]:
    """Coefficients, lowest first, from least squares on the relative error at Chebyshev points."""
    x = (low + high) / 2 + (high - low) / 2 * np.polynomial.chebyshev.chebpts1(64)
    y = function(x)
    for degree in range(1, _MAX_DEGREE + 1):
        series = Chebyshev.fit(x, y, degree, w=1 / y)
        if np.abs(series(x) / y - 1).max() <= max(tolerance, 4e-15):
            break
    return tuple(map(float, series.convert(kind=Polynomial).coef))


def _polynomial(x: Vector, coefficients: tuple[float, ...], scale: float = 1.0) -> Vector:
    total = x.like(scale * coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + scale * coefficient
    return total


def _sine_over_its_roots(square: Array) -> Array:
    turns = np.sqrt(square)
    return np.asarray(np.sin(2 * np.pi * np.minimum(turns, 0.5 - turns)) / (turns * (0.5 - turns) * (0.5 + turns)))


def _quarter_sine_ratio(square: Array) -> Array:
    return np.sinc(np.sqrt(square) / 2) * np.pi / 2


def _raised_quarter_cosine(square: Array) -> Array:
    return np.asarray(1 + np.cos(np.sqrt(square) * np.pi / 2))


def _expm1_ratio(x: Array) -> Array:
    return np.asarray(np.expm1(x) / x)


def _artanh_ratio(square: Array) -> Array:
    return np.asarray(2 * np.arctanh(np.sqrt(square)) / np.sqrt(square))


def _arctan_ratio(square: Array) -> Array:
    return np.asarray(np.arctan(np.sqrt(square)) / np.sqrt(square))


def sine_of_turns(turns: Vector, kind: Kind, tolerance: float) -> Vector:
    """sin(2 pi turns), reduced in the precision of `turns` and then evaluated in `kind`."""
    x = turns.fraction().to(kind)
    square = x * x
    return (x * (0.25 - square)) * _polynomial(square, _fit(_sine_over_its_roots, 0, 0.25, tolerance))


def rotation(angle: Vector, tolerance: float) -> tuple[Vector, Vector]:
    """The sine and cosine of pi angle / 2, for |angle| <= 1."""
    square = angle * angle
    # The cosine is fitted with 1 added, since it has no relative error to speak of at its root.
    first, *others = _fit(_raised_quarter_cosine, 0, 1, tolerance)
    sine = angle * _polynomial(square, _fit(_quarter_sine_ratio, 0, 1, tolerance))
    return sine, _polynomial(square, (first - 1, *others))


def exp_between(x: Vector, low: float, high: float, tolerance: float) -> Vector:
    """exp(x) for x known to lie in a short interval, with no reduction."""
    centre, half = (low + high) / 2, max((high - low) / 2, 0.01)
    return _polynomial(x - centre if centre else x, _fit(np.exp, -half, half, tolerance), math.exp(centre))


def _exp_parts(x: Vector, tolerance: float) -> tuple[Vector, Vector]:
    """Return (2^k, e) with exp(x) = 2^k (1 + e), for x within the range of its kind."""
    kind, digits = x.kind, np.finfo(x.kind).nmant
    doublings = (x * (1 / _LN2)).call("rint")
    rest = x - doublings * _LN2
    # Adding 2^digits puts the whole number k + bias in the lowest bits.
    biased = doublings + (2.0**digits + np.finfo(kind).maxexp - 1)
    return (biased.bits << digits).view(kind), rest * _polynomial(rest, _fit(_expm1_ratio, -0.35, 0.35, tolerance))


def _within_range(x: Vector) -> Vector:
    largest = np.finfo(x.kind).maxexp
    return x.at_least((1 - largest) * _LN2).at_most(largest * _LN2)  # where 2^k is 0 and infinite


def exp(x: Vector, tolerance: float) -> Vector:
    power, excess = _exp_parts(_within_range(x), tolerance)
    return power * (excess + 1)


def expm1(x: Vector, tolerance: float) -> Vector:
    power, excess = _exp_parts(_within_range(x), tolerance)
    return x.choose(">", 40, power * (excess + 1), power * excess + (power - 1))


def tanh(x: Vector, tolerance: float) -> Vector:
    power, excess = _exp_parts((x + x).at_least(-40).at_most(40), tolerance)
    grown = power * excess + (power - 1)
    return grown / (grown + 2)


def log_of_positive(x: Vector, tolerance: float, *, scale: float = 1.0, doublings: int = 0) -> Vector:
    """scale log(x 2^doublings) for normal x > 0."""
    digits, bias = np.finfo(x.kind).nmant, np.finfo(x.kind).maxexp - 1
    root_half = int(np.array(math.sqrt(0.5), x.kind).view(x.bits.kind))
    # x = 2^k m with m within a factor sqrt(2) of 1, and log m = 2 artanh((m - 1) / (m + 1)).
    shifted = x.bits + ((bias << digits) - root_half)
    mantissa = ((shifted & ((1 << digits) - 1)) + root_half).view(x.kind)
    exponent = ((shifted >> digits) | ((bias + digits) << digits)).view(x.kind) - (2.0**digits + bias - doublings)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = _polynomial(ratio * ratio, _fit(_artanh_ratio, 0, 0.02944, tolerance), scale)
    return ratio * series + exponent * (scale * _LN2)


def log(x: Vector, tolerance: float) -> Vector:
    unusual = x.choose("==", 0, -math.inf, x.choose(">", 0, math.inf, math.nan))
    return x.choose(">", 0, x.choose("<", math.inf, log_of_positive(x, tolerance), unusual), unusual)


def log1p(x: Vector, tolerance: float) -> Vector:
    rounded = x + 1
    return log(rounded, tolerance) + abs(x).choose("<", 0.5, (x - (rounded - 1)) / rounded, 0)


def arctan(x: Vector, tolerance: float) -> Vector:
    size = abs(x)
    ratio = size.at_most(1) / size.at_least(1)
    angle = ratio * _polynomial(ratio * ratio, _fit(_arctan_ratio, 0, 1, tolerance))
    return size.choose(">", 1, math.pi / 2 - angle, angle).with_sign_of(x)


def whole_power(x: Vector, exponent: int) -> Vector:
    """x^exponent for exponent >= 0."""
    if exponent < 2:
        return x if exponent else x.like(1)
    half = whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half
