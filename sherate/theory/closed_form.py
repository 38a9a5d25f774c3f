"""The normalizers as finite sums of hypergeometric functions, in mpmath at any precision.

The units and the symbols lam, q, ff, fg and gg are those of `bessel_form`. Multiplied out, its integrand is a sum of

    k^(beta - 1) (ik)^-n exp(-a t k^2) exp(i w k).

Single terms diverge at k = 0, but their sum does not, so each may be given its analytic continuation in beta. They
cancel by many digits. The loss is measured, and the working precision raised to cover it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import mpmath

from sherate._util.errors import InputError, require_count
from sherate.model.expression import Expression
from sherate.model.formula import Formula, parse
from sherate.model.noise import scale_free
from sherate.theory.setting import Setting, stencil_shells

MAX_DIGITS = 1000

Context: TypeAlias = Any  # an mpmath context of our own, so that threads and the caller's precision are left alone
Number: TypeAlias = Any

_GUARD_DIGITS = 15
_SAME_VALUE = 1e-9  # how far a formula's precise value may be from its double, relatively
_LITERAL = re.compile(r"(?<![\w.])(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?(?!\w)")
_MPMATH_NAMES = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_MPMATH_NAMES |= {"absolute": "fabs", "arctan": "atan"}


@dataclass(frozen=True)
class _Terms:
    """The sum of coefficient (ik)^-n exp(-a t k^2) exp(i w k), as a map from (n, t, w) to the coefficient."""

    parts: dict[tuple[int, Number, Number], Number]

    def __add__(self, other: "_Terms") -> "_Terms":
        sums = {key: self.parts.get(key, 0) + value for key, value in other.parts.items()}
        return _Terms(self.parts | sums)

    def __sub__(self, other: "_Terms") -> "_Terms":
        return self + other * -1

    def __mul__(self, other: "_Terms | float") -> "_Terms":
        if not isinstance(other, _Terms):
            return _Terms({key: value * other for key, value in self.parts.items()})
        parts: dict[tuple[int, Number, Number], Number] = defaultdict(int)
        for ((n, t, w), value), ((m, s, v), factor) in product(self.parts.items(), other.parts.items()):
            parts[n + m, t + s, w + v] += value * factor
        return _Terms(parts)


def _term(n: int = 0, t: Number = 0, w: Number = 0) -> _Terms:
    return _Terms({(n, t, w): 1})


def context(digits: int) -> Context:
    """A new mpmath context that works to so many digits."""
    mp = mpmath.MPContext()
    mp.dps = digits
    return mp


def gaussian_wave(mp: Context, mu: Number, dim: int, distance: Number, s: Number) -> Number:
    """The integral over k > 0 of k^(mu - 1) exp(-s k^2) times a plane wave's mean over a sphere of radius `distance`.

    It is continued analytically to mu < 0.
    """
    half, middle = mp.mpf(mu) / 2, mp.mpf(dim) / 2
    if s:
        return mp.gamma(half) / 2 * mp.power(s, -half) * mp.hyp1f1(half, middle, -(mp.mpf(distance) ** 2) / (4 * s))
    return mp.gammaprod([half, middle], [middle - half]) / 2 * mp.power(abs(distance) / 2, -mu) if distance else mp.zero


def solution_covariance(mp: Context, beta: float | None, dim: int, distance: Number, s: Number, t: Number) -> Number:
    """Cov(u(x, s), u(y, t)) at this `distance`, for the heat equation with a = 1/2, sigma = 1 and u0 = 0.

    A mode contributes (exp(-k^2 |t - s| / 2) - exp(-k^2 (t + s) / 2)) / k^2.
    """
    noise = scale_free(beta, dim)
    mu, s, t = mp.mpf(noise.exponent) - 2, mp.mpf(s), mp.mpf(t)
    near, far = (gaussian_wave(mp, mu, dim, distance, time / 2) for time in (abs(t - s), t + s))
    return noise.radial_constant(mp, mu + 2) * (near - far)


def _gaussian_ball(mp: Context, mu: Number, dim: int, radius: Number, s: Number) -> Number:
    """As `gaussian_wave`, with the square of the ball's Fourier transform over its volume in place of the wave."""
    half, middle, upper = mu / 2, mp.mpf(dim + 1) / 2, mp.mpf(dim) / 2 + 1
    if s:
        return mp.gamma(half) / 2 * s**-half * mp.hyp2f2(half, middle, upper, dim + 1, -(radius**2) / s)
    return mp.gammaprod([half, middle - half, upper, dim + 1], [middle, upper - half, dim + 1 - half]) / 2 * radius**-mu


def _exact_value(mp: Context, what: str, formula: Formula, double: float) -> Number:
    """Evaluate a formula whose value is near `double`. Its literals are parsed as names, so that none is rounded."""
    if not isinstance(formula, str):
        return mp.mpf(double)
    values = {"pi": +mp.pi, "e": +mp.e}

    def name(literal: re.Match[str]) -> str:
        values[key := f"n{len(values)}"] = mp.mpf(literal[0].replace("_", ""))
        return key

    def evaluate(part: Expression) -> Number:
        if not part.operands:
            return mp.mpf(part.value) if part.is_number else values[part.name]
        choices: dict[str, Callable[..., Number]] = {"minimum": min, "maximum": max}
        function = choices.get(part.operation) or getattr(mp, _MPMATH_NAMES.get(part.operation, part.operation))
        return function(*map(evaluate, part.operands))

    with suppress(ZeroDivisionError, TypeError):  # a part that only rounding had kept finite or real
        value = evaluate(parse(_LITERAL.sub(name, formula), values, what))
        if abs(mp.mpf(value) - double) <= _SAME_VALUE * double:
            return value
    raise InputError(f"The value of {what} changes with the precision; write it without cancellation.")


def _ball_and_sphere(dim: int, radius: Number, distance: Number) -> _Terms:
    """The square of the ball's transform, times the mean of a plane wave over a sphere. Elementary in odd `dim`."""

    def cos(length: Number) -> _Terms:
        return (_term(w=length) + _term(w=-length)) * 0.5

    def sinc(length: float) -> _Terms:
        return (_term(1, w=length) - _term(1, w=-length)) * (0.5 / length)

    ball: _Terms = sinc(radius) if dim == 1 else (cos(radius) - sinc(radius)) * _term(2) * (3 / radius**2)
    return ball * ball * ((cos if dim == 1 else sinc)(distance) if distance else _term())


def _time_integrals(a: Number, steps: Number, past: Number) -> tuple[_Terms, _Terms, _Terms]:
    """ff, fg and gg."""
    one = _term()
    over_lam: _Terms = _term(2) * (-1 / a)

    def once(time: float) -> _Terms:
        """exp(-lam t), integrated from 0 to `time`."""
        return (one - _term(t=time)) * over_lam

    def twice(time: float) -> _Terms:
        """`once`, integrated from 0 to `time`."""
        return (one * time - once(time)) * over_lam

    ff = once(1) * once(1) * steps - (once(2) - _term(t=1) * 2) * over_lam * over_lam
    fg = (twice(steps - 1) - twice(steps + 1) + once(1) * (2 * steps)) * over_lam * 0.5
    gg = (twice(steps) * 2 - _term(t=2 * past) * once(steps) * once(steps)) * over_lam * 0.5
    return ff, fg, gg


def _integrated_waves(mp: Context, terms: _Terms, beta: Number, a: Number) -> Iterator[Number]:
    """The integral of k^(beta - 1) times each term, together with its mirror image at -w.

    The pair is 2 cos(w k) for even n, and 2 i w k sinc(w k) for odd n: a plane wave's mean in dimension 1, or 3.
    """
    for (n, t, w), value in terms.parts.items():
        if w >= 0 and value:
            odd = n % 2
            wave = gaussian_wave(mp, beta - n + odd, 3 if odd else 1, w, a * t) * (w if odd else 1)
            yield (-1) ** (n // 2) * (2 if w else 1) * value * wave


def _summands(mp: Context, setting: Setting, kind: str, formulas: Mapping[str, Formula]) -> list[Number]:
    """The terms whose sum is the normalizer of this `kind`."""
    doubles = {"h": setting.h, "eps": setting.eps, "beta": setting.noise.exponent, "t0": setting.t0}
    doubles["diffusivity"] = setting.diffusivity
    h, eps, beta, t0, a = (_exact_value(mp, name, formulas.get(name, value), value) for name, value in doubles.items())
    dim, radius, steps = setting.dim, eps / h, max(eps / h**2, mp.one)
    ff, fg, gg = _time_integrals(a, steps, t0 / h**2)
    summands = [
        (-1) ** (n // 2) * value * _gaussian_ball(mp, beta - n, dim, radius, a * t)
        for (n, t, _), value in (_term() * steps if kind == "simple" else ff).parts.items()
    ]
    if kind == "exact":  # add 2 <Re q> fg + <|q|^2> gg, where q = -decayed - a s and s is the stencil's symbol
        decayed = _term() - _term(t=1)
        for distance_sq, (in_s, in_s_sq) in stencil_shells(setting.stencil, dim).items():
            in_time = fg * (-2 * a * in_s) + gg * (decayed * (2 * a * in_s) + _term() * (a**2 * in_s_sq))
            if not distance_sq:
                in_time += decayed * (gg * decayed - fg * 2)
            summands += _integrated_waves(mp, in_time * _ball_and_sphere(dim, radius, mp.sqrt(distance_sq)), beta, a)
    half_dim = mp.mpf(dim) / 2
    volume = mp.pi**half_dim / mp.gamma(half_dim + 1) * eps**dim
    scale = setting.noise.radial_constant(mp, beta) * volume**2 * h ** (2 - beta)
    return [scale * summand for summand in summands]


def precise_m_sq(setting: Setting, kind: str, digits: int, formulas: Mapping[str, Formula] | None = None) -> Number:
    """Return the "paper", "simple" or "exact" normalizer, right to more than `digits` digits.

    `formulas` spell fields of `setting`, such as h = "1/3", more precisely than a double can.
    """
    require_count("digits", digits, most=MAX_DIGITS)
    if kind == "exact" and setting.dim == 2:
        raise InputError("The exact normalizer has no closed form in dimension 2; leave out digits.")
    lost = 3 * math.ceil(math.log10(setting.duration)) + 5  # a first guess at the digits that cancel
    while True:
        mp = context(digits + lost + _GUARD_DIGITS)
        summands = _summands(mp, setting, kind, formulas or {})
        total = mp.fsum(summands)
        measured = mp.log10(mp.fsum(summands, absolute=True) / abs(total)) if total else mp.dps
        if measured <= lost:
            return total
        lost = int(measured) + 5 if measured < mp.dps - 5 else 2 * mp.dps  # if all were lost, the measure is too low
