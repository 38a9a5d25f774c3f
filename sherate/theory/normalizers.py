"""`sherate normalizer`, and the other quantities of (5) that come from the fundamental solution Gamma.

    normalizer              m^2 = Var A, its limit as h -> 0, or E X^2, in the notation of `sherate.theory`
    fundamental_solution    Gamma(x, t; z, r)
    initial_term            the integral over the window of int L^h Gamma(y, s; z, 0) u0(z) dz

Each checks its input and chooses a method: the heat or the Bessel form for the heat operator, `gaussian_kernel` for
coefficients that depend on t alone, and otherwise `adjoint`.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_choice, require_finite
from sherate.model.formula import Formula, parse, parse_list
from sherate.model.grid import AXIS_NAMES
from sherate.model.model import DEFAULTS, Model, given, require_model
from sherate.model.noise import White, scale_free
from sherate.model.operator import Coefficients, Operator
from sherate.numerics.quadrature import Integral
from sherate.stats.inputs import as_reals
from sherate.theory.bessel_form import bessel_m_sq, bessel_parts
from sherate.theory.heat_form import heat_m_sq
from sherate.theory.setting import NORMALIZERS, Setting

Point = Formula | Sequence[Formula]

_FORMS = {"heat": heat_m_sq, "bessel": bessel_m_sq}
_SCALE_ROUNDING = 8 * sys.float_info.epsilon
_LEAST_DOUBLE = 1e-250  # m^2 may be 2^-128 of its limit, and its error smaller still
_FARTHEST = 1e9  # in space or in time
_WORST_ERROR = 0.02  # relative; a normalizer that is known less well is refused
_LEAST_STEP_OF_U0 = 2.0**-30
_GREATEST_PECLET = 4.0  # |b| h / a; past it the radial quadrature meets waves that it was not made for


@dataclass(frozen=True)
class Normalizer:
    """A squared normalizer.

    Attributes
    ----------
    m_sq, error
        The value as a double, and an estimate of its absolute error. NaN if only `decimal` can hold the value.
    decimal
        The value to the number of `digits` asked for, all of them right; otherwise None.
    method
        "heat" or "bessel" for the two quadratures, "closed" for a closed form, "gaussian" for coefficients that
        do not depend on place, and "adjoint" for those that do.
    """

    m_sq: float
    error: float
    decimal: str | None
    normalizer: str
    method: str
    h: float
    eps: float
    beta: float | None
    dim: int


def normalizer(
    h: Formula,
    eps: Formula,
    *,
    model: Model | None = None,
    beta: Formula | None = None,
    dim: int | None = None,
    form: str = "heat",
    normalizer: str = "paper",
    t0: Formula = 0.25,
    stencil: str = "forward",
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    x0: Point = 0,
    digits: int | None = None,
) -> Normalizer:
    """Return the square of the normalizer in the predictor (5), on the whole space.

    Parameters
    ----------
    h, eps
        The step of L^h and the window's radius and duration, with eps >= h^2. Numbers, or text such as "2^-100".
    model
        The operator and the noise, in place of `beta`, `dim`, `diffusivity` and `drift`. Its sigma plays no part.
    beta, dim
        Riesz noise with covariance |x - y|^-beta; None for white noise. The dimension of space, by default 1.
    form
        The quadrature of m^2 for the heat operator: "heat" or "bessel".
    normalizer
        "paper" is (7) or (9). "simple" is its limit as h -> 0, as in (16). "exact" is the second moment of the
        window's integral of L^h u for sigma = 1, which also depends on `t0` and `stencil`.
    diffusivity, drift, x0, t0
        The a and b of (2), as formulas in x, y, z and t, by default 1/2 and 0; and the window's centre and start.
    digits
        Evaluate the heat operator's closed form to this many digits. Text is then read exactly: "0.1" is 1/10.

    Returns
    -------
    Normalizer
        The value `m_sq`, with its `error`.

    Examples
    --------
    >>> import sherate
    >>> round(sherate.normalizer(2 / 512, 16 / 512).m_sq, 10)
    0.001857844
    """
    require_choice("normalizer", normalizer, NORMALIZERS)
    require_choice("form", form, _FORMS)
    diffusivity, drift, dim = _operator_of(model, diffusivity=diffusivity, drift=drift, dim=dim, beta=beta)
    if model is not None:
        model.require_scale_free("The normalizer")
        beta = model.arguments["beta"]
    formulas = {"h": h, "eps": eps, "t0": t0} | ({} if beta is None else {"beta": beta})
    placed = _placed_operator(diffusivity, drift, x0, dim)
    numbers = _numbers(formulas)
    noise = scale_free(numbers.pop("beta", None), dim)
    setting = Setting(**numbers, noise=noise, stencil=stencil, diffusivity=_heat_diffusivity(placed))
    if digits is None:
        (found, method), decimal = _in_doubles(setting, placed, normalizer, form), None
    else:
        if placed.heat_diffusivity is None:
            raise InputError("There is a closed form only for one constant diffusivity and no drift; leave out digits.")
        if isinstance(diffusivity, str) and "," not in diffusivity:
            formulas["diffusivity"] = diffusivity
        (found, decimal), method = _to_digits(setting, normalizer, digits, formulas), "closed"
    return Normalizer(
        found.value, found.error, decimal, normalizer, method, setting.h, setting.eps, getattr(noise, "beta", None), dim
    )


def _operator_of(model: Model | None, **beside: Any) -> tuple[Coefficients, Coefficients, int]:
    """The diffusivity, drift and dimension of a model, or else those of the arguments `beside` it."""
    if model is not None:
        require_model(model, **beside).require_linear("The fundamental solution")
    parts = {**DEFAULTS, **given(beside)} if model is None else model.arguments
    return parts["diffusivity"], parts["drift"], parts["dim"]


@dataclass(frozen=True, eq=False)
class _Placed:
    """An operator, its `heat_diffusivity`, and the window's centre."""

    operator: Operator
    heat_diffusivity: float | None
    x0: Array


def _read_operator(diffusivity: Coefficients, drift: Coefficients, x0: Point, dim: int) -> _Placed:
    operator = Operator.parse(diffusivity, drift, dim=dim)
    return _Placed(operator, operator.heat_diffusivity, _point("x0", x0, dim))


_remembered_operator = lru_cache(maxsize=32, typed=True)(_read_operator)


def _placed_operator(diffusivity: Coefficients, drift: Coefficients, x0: Point, dim: int) -> _Placed:
    """Reading the operator takes longer than the heat form's quadrature, so plain ones are read once."""
    plain = {type(diffusivity), type(drift), type(x0), type(dim)} <= {str, float, int}
    return (_remembered_operator if plain else _read_operator)(diffusivity, drift, x0, dim)


def _numbers(formulas: dict[str, Formula]) -> dict[str, Any]:
    return {name: parse(text, (), name).value if isinstance(text, str) else text for name, text in formulas.items()}


def _heat_diffusivity(placed: _Placed) -> float:
    """For a `Setting`. With any other operator the methods ignore it, so the default serves."""
    return Setting.diffusivity if placed.heat_diffusivity is None else placed.heat_diffusivity


def _to_digits(setting: Setting, kind: str, digits: int, formulas: dict[str, Formula]) -> tuple[Integral, str]:
    """The closed form, as a double and as text."""
    from sherate.theory.closed_form import precise_m_sq

    precise = precise_m_sq(setting, kind, digits, formulas)
    m_sq = float(precise) if precise >= sys.float_info.min else math.nan
    return Integral(m_sq, math.ulp(m_sq)), precise.context.nstr(precise, digits, strip_zeros=False)


def _in_doubles(setting: Setting, placed: _Placed, kind: str, form: str) -> tuple[Integral, str]:
    """The normalizer, and the method that gave it."""
    if (simple_sq := setting.simple_sq) < _LEAST_DOUBLE:
        raise InputError("The normalizer is too small for double precision; give digits, or a larger eps.")
    if placed.heat_diffusivity is None:
        ratio, method = _general_over_simple(setting, placed.operator, placed.x0, kind)
    else:
        ratio, method = _heat_over_simple(setting, kind, form)
    m_sq, error = ratio.value * simple_sq, (ratio.error + _SCALE_ROUNDING * ratio.value) * simple_sq
    if not error <= _WORST_ERROR * m_sq:
        raise InputError("The diffusivity or drift varies too fast to resolve in this window; lower h and eps.")
    return Integral(m_sq, error), method


def _heat_over_simple(setting: Setting, kind: str, form: str) -> tuple[Integral, str]:
    if kind == "simple":
        return Integral(1.0, 0.0), "closed"
    m_sq = _FORMS[form](setting)
    if kind == "paper":
        return m_sq, form
    _, _, cross, remainder = bessel_parts(setting)
    return Integral(m_sq.value + cross.value + remainder.value, m_sq.error + cross.error + remainder.error), form


def _general_over_simple(setting: Setting, operator: Operator, x0: Array, kind: str) -> tuple[Integral, str]:
    from sherate.theory import adjoint, gaussian_kernel, truncated_domain

    # The survey also refuses an operator that is not elliptic.
    found = truncated_domain.survey(operator, x0, setting.eps, setting.end, setting.h**2)
    if kind == "simple":
        return Integral(1.0, 0.0), "closed"
    if kind == "exact":
        return adjoint.adjoint_second_moment(setting, operator, x0), "adjoint"
    if operator.variables <= {"t"} and found.extremes.peclet * setting.h <= _GREATEST_PECLET:
        return gaussian_kernel.gaussian_m_sq(setting, operator), "gaussian"
    return adjoint.adjoint_m_sq(setting, operator, x0), "adjoint"


def _point(name: str, point: Point, dim: int) -> Array:
    formulas = np.array(point, object).ravel()
    values = [entry.value for formula in formulas for entry in parse_list(formula, (), name)]
    if len(values) not in (1, dim) or not max(map(abs, values)) <= _FARTHEST:
        raise InputError(f"{name} is {point!r}; give one number, or one for each of {dim} axes, within {_FARTHEST:g}.")
    return np.broadcast_to(values, dim)


@dataclass(frozen=True, eq=False)
class Density:
    """Values of the fundamental solution, estimates of their absolute errors, and "gaussian" or "adjoint"."""

    value: Array
    error: Array
    method: str


def fundamental_solution(
    x: Point,
    t: float,
    z: ArrayLike,
    r: float = 0.0,
    *,
    model: Model | None = None,
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    dim: int | None = None,
) -> Density:
    """Return Gamma(x, t; z, r), the solution of Lu = 0 at (x, t) that starts from a unit mass at (z, r).

    Coefficients that do not depend on place give a Gaussian in closed form. Others take one adjoint solve for all `z`.

    Parameters
    ----------
    x, t
        The place and the time at which the solution is read.
    z, r
        The starting points, of any shape on the line and `z[..., axis]` in more dimensions; and the starting time.
    model, diffusivity, drift, dim
        The operator, from a `Model` or from its parts, which are by default 1/2, 0 and 1.

    Returns
    -------
    Density
        The `value` and the `error` at each of `z`.

    Examples
    --------
    >>> import sherate
    >>> sherate.fundamental_solution(0, 1, [0.0, 1.0]).value.round(4)
    array([0.3989, 0.242 ])
    """
    from sherate.theory import adjoint, gaussian_kernel, truncated_domain

    diffusivity, drift, dim = _operator_of(model, diffusivity=diffusivity, drift=drift, dim=dim)
    operator = Operator.parse(diffusivity, drift, dim=dim)
    place, points = _point("x", x, dim), as_reals("z", z)
    points = points[..., None] if dim == 1 else points
    if points.shape[-1:] != (dim,) or not (abs(points) <= _FARTHEST).all():
        raise InputError(
            f"z has shape {np.shape(z)}; give finite points within {_FARTHEST:g}, as z[..., axis] if dim > 1."
        )
    if not (require_finite("r", r) >= 0 and require_finite("t", t) - r >= 1e-40 and t <= _FARTHEST):
        raise InputError(f"r is {r} and t is {t}; give 0 <= r < t <= {_FARTHEST:g}, at least 1e-40 apart.")
    if operator.variables <= {"t"}:
        truncated_domain.survey(operator, place, 0.0, t, t - r)  # refuses an operator that is not elliptic
        return Density(*gaussian_kernel.gaussian_density(operator, place, t, points, r), "gaussian")
    return Density(*adjoint.adjoint_density(operator, place, t, points, r), "adjoint")


def initial_term(
    u0: Formula,
    h: Formula,
    eps: Formula,
    *,
    model: Model | None = None,
    x0: Point = 0,
    t0: Formula = 0.25,
    stencil: str = "forward",
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    dim: int | None = None,
) -> Integral:
    """Return the term that (5) subtracts: the window's integral of L^h applied to the noiseless solution from `u0`.

    Parameters
    ----------
    u0
        The initial value, as a formula in x, y and z.
    h, eps, model, x0, t0, stencil, diffusivity, drift, dim
        As for `normalizer`.

    Returns
    -------
    Integral
        The `value`, and an estimate of its absolute `error`.

    Examples
    --------
    L^h is exact on a solution that is quadratic in x and linear in t.

    >>> import sherate
    >>> abs(sherate.initial_term("x**2", 0.01, 0.1).value) < 1e-9
    True
    """
    from sherate.theory import adjoint, gaussian_kernel, truncated_domain

    diffusivity, drift, dim = _operator_of(model, diffusivity=diffusivity, drift=drift, dim=dim)
    placed = _placed_operator(diffusivity, drift, x0, dim)
    operator, numbers = placed.operator, _numbers({"h": h, "eps": eps, "t0": t0})
    noise = White(dim=operator.dim)  # only its dimension plays a part
    setting = Setting(**numbers, noise=noise, stencil=stencil, diffusivity=_heat_diffusivity(placed))
    start = parse(u0, AXIS_NAMES[:dim], "u0")
    if setting.h < _LEAST_STEP_OF_U0:
        raise InputError(f"h is {setting.h:g}, where the u0 term is lost in rounding; give h >= 2^-30.")
    if not operator.variables <= {"t"}:
        return adjoint.adjoint_initial_term(setting, operator, start, placed.x0)
    reach = truncated_domain.survey(operator, placed.x0, setting.reach, setting.end, setting.end).reach
    return gaussian_kernel.gaussian_initial_term(setting, operator, start, placed.x0, reach)
