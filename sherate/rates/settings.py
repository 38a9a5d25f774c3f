"""What a rate study measures, checked and with its defaults filled in."""

import dataclasses
import re
from dataclasses import dataclass
from importlib import import_module
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_choice, require_count, require_finite
from sherate._util.seeds import root_seed
from sherate.model.equation import Equation
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import ModelLike, as_model
from sherate.model.noise import ScaleFree, scale_free
from sherate.model.operator import Coefficients
from sherate.numerics.differences import STENCILS
from sherate.theory.exponents import theorem_rho
from sherate.theory.setting import NORMALIZERS

METHODS = ("paper", "local")
DEEPEST_LEVEL = 128
LEAST_PATHS = 8
_MODEL_PARTS = ("sigma", "beta", "dim", "diffusivity", "drift")


class Estimator(Protocol):
    """An estimator of sigma^2, which the direct route can measure.

    It is given `frames[time, x, ...]` on a torus, `dx` and `dt` apart, from t0 to t0 + eps + h^2. It returns its
    estimate at each site of the first frame.
    """

    def __call__(self, frames: Array, /, *, dx: float, dt: float, h: float, eps: float) -> ArrayLike: ...


@dataclass(frozen=True)
class RateSettings:
    """The L^p errors of an estimate of sigma^2(u(x0, t0)) on the whole space, at h = 2^-level and eps = h^rho.

    Attributes
    ----------
    sigma, beta, dim, diffusivity, drift
        A `Model`, or sigma and the other parts of one. A part that is None is the model's own, or its default.
    rho, normalizer
        By default the theorem's own. The normalizer is "paper", "simple" or "exact".
    levels
        The first and last level.
    route
        "exact", "isometry", "direct" or "limit"; by default the first that applies and reaches the levels.
    method
        "paper", "local", or an estimator `function(frames, *, dx, dt, h, eps)`, which may be named as
        "package.module:function". It is given `frames[time, x, ...]` on a torus, from t0 to t0 + eps + h^2, and
        returns its estimate of sigma^2 at each site of the first frame.
    paths
        Independent tori at the finest level, of which cheaper levels get a multiple.
        By default about 30 seconds' worth for one core, or 1.5 on the limit route.
    claimed
        The exponent to judge. By default it is the one that the paper's bounds give at this rho.
    """

    sigma: ModelLike
    beta: float | None = None
    dim: int | None = None
    rho: float | None = None
    p: tuple[float, ...] = (1.0, 2.0, 4.0)
    levels: tuple[int, int] | None = None
    normalizer: str | None = None
    route: str | None = None
    method: str | Estimator = "paper"
    stencil: str = "forward"
    t0: float = 0.25
    u0: Formula = 0
    diffusivity: Coefficients | None = None
    drift: Coefficients | None = None
    paths: int | None = None
    seed: int = 0
    claimed: float | None = None

    @property
    def noise(self) -> ScaleFree:
        return scale_free(self.beta, self.dim or 1)

    def equation(self) -> Equation:
        """The equation, which is refused if it has a reaction or a noise that the paper does not treat."""
        model = as_model(self.sigma, **{name: getattr(self, name) for name in _MODEL_PARTS[1:]})
        model.require_linear("A rate study")
        model.require_scale_free("A rate study")
        return Equation.of(model, self.u0)

    def spelled_out(self) -> "RateSettings":
        """The same settings, with every part of the model given by itself."""
        arguments = self.equation().model.arguments
        return dataclasses.replace(self, **{name: arguments[name] for name in _MODEL_PARTS})

    def estimator(self) -> Estimator | None:
        """The user's own estimator, if the method is one."""
        if callable(self.method):
            return self.method
        module, colon, name = str(self.method).partition(":")
        if not colon:
            require_choice("method", self.method, (*METHODS, "package.module:function"))
            return None
        try:
            function = getattr(import_module(module), name)
        except Exception as error:  # importing runs the user's module, which may raise anything
            raise InputError(f"method {self.method!r} cannot be imported ({error!r}); check its name.") from error
        if not callable(function):
            raise InputError(f"method {self.method!r} is not a function; name one.")
        return function  # type: ignore[no-any-return]

    def steps(self) -> list[tuple[int, float, float]]:
        """The level, h and eps of each level of resolved settings."""
        assert self.levels is not None and self.rho is not None
        return [(level, 2.0**-level, 2.0 ** (-level * self.rho)) for level in range(self.levels[0], self.levels[1] + 1)]

    def described(self) -> dict[str, Any]:
        """The settings as plain data, with a name in place of each function."""
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            name: f"the function {getattr(value, '__name__', type(value).__name__)}" if callable(value) else value
            for name, value in values.items()
        }


def checked(settings: RateSettings) -> RateSettings:
    """Check `settings`, spell out a `Model`, and fill in the defaults that do not depend on the route."""
    settings = settings.spelled_out()
    equation = settings.equation()
    _require_measurable(settings, equation)
    rho = theorem_rho(settings.noise) if settings.rho is None else require_finite("rho", settings.rho)
    if not 0.05 <= rho <= 1:
        raise InputError(f"rho is {rho:g}; give a number from 0.05 to 1.")
    if not 0 <= require_finite("t0", settings.t0) <= 1e4:
        raise InputError(f"t0 is {settings.t0:g}; give a time from 0 to 10,000.")
    powers = (settings.p,) if isinstance(settings.p, Real) else tuple(settings.p)
    if not 1 <= len(powers) <= 16 or not all(1 <= require_finite("p", power) <= 16 for power in powers):
        raise InputError(f"p is {settings.p!r}; give up to 16 numbers from 1 to 16.")
    if settings.paths is not None:
        require_count("paths", settings.paths, least=LEAST_PATHS, most=10**9)
    normalizer = _normalizer(settings, equation)
    if settings.claimed is not None and not 0 < require_finite("claimed", settings.claimed) <= 16:
        raise InputError(f"claimed is {settings.claimed:g}; give an exponent above 0 and at most 16.")
    return dataclasses.replace(
        settings,
        rho=rho,
        p=tuple(dict.fromkeys(map(float, powers))),
        levels=None if settings.levels is None else _levels(settings.levels),
        normalizer=normalizer,
        stencil=require_choice("stencil", settings.stencil, STENCILS),
        t0=float(settings.t0),
        seed=root_seed(settings.seed),
    )


def _require_measurable(settings: RateSettings, equation: Equation) -> None:
    # Each of these three refuses what it cannot import or evaluate.
    settings.estimator()
    equation.operator.extremes((np.zeros(1),) * equation.dim, 0)
    equation.initial_frame(Grid(8, 1.0, equation.dim, "neumann", -0.5))
    if (constant := equation.sigma.constant) is not None and not 1e-50 <= abs(constant) <= 1e50:
        raise InputError(f"sigma is {constant:g}; give one from 1e-50 to 1e50, or there is no error to fit.")
    if settings.method == "local" and (not equation.noise.independent or equation.operator.heat_diffusivity is None):
        raise InputError("method local is for white noise, a constant diffusivity and no drift; use method paper.")


def _normalizer(settings: RateSettings, equation: Equation) -> str:
    normalizer = require_choice("normalizer", settings.normalizer or "paper", NORMALIZERS)
    if settings.method != "paper":
        if settings.normalizer not in (None, "exact"):
            raise InputError(f"normalizer {normalizer!r} belongs to method paper; leave it out.")
        return "exact"
    if normalizer == "exact" and settings.t0 == 0 and equation.sigma.constant:
        raise InputError("With the exact normalizer, a constant sigma and t0 = 0 the error is 0; give t0 > 0.")
    return normalizer


def levels_in(text: str) -> tuple[int, int] | None:
    """Read "LO:HI", or return None if `text` is not of that form."""
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*:\s*([0-9]{1,9})\s*", text)
    return (int(found[1]), int(found[2])) if found else None


def _levels(levels: object) -> tuple[int, int]:
    if not isinstance(levels, tuple | list | np.ndarray) or len(levels) != 2:
        raise InputError(f"levels is {levels!r}; give the first and the last, such as (8, 14).")
    first = require_count("the first of the levels", levels[0], least=1, most=DEEPEST_LEVEL - 1)
    return first, require_count("the last of the levels", levels[1], least=first + 1, most=DEEPEST_LEVEL)
