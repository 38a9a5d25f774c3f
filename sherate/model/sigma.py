"""The diffusion function sigma(u): a formula, a name from Table 1, or a Python function."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.expression import Expression, Tracer, number, variable
from sherate.model.formula import Formula, parse

TABLE_1 = {
    "sigma1": "0.1",
    "sigma2": "2",
    "sigma3": "exp(sin(4*abs(u-2)))/8",
    "sigma4": "exp(sin(4*abs(u-2)))/32+1",
    "sigma5": "exp(sin(4/5*abs(u-2)))/8+1",
    "sigma6": "exp(sin(4/10*abs(u-2)))/8",
    "sigma7": "exp(sin(13*abs(u-2)))/8",
}

SigmaLike = Formula | Callable[[Any], Any]


@dataclass(frozen=True)
class Sigma:
    """sigma as a function of arrays. It has an `expression`, or else a Python `function` that is no formula."""

    label: str = field(compare=False)
    expression: Expression | None
    function: Callable[[Any], Any] | None = None

    def __call__(self, u: Array | float) -> Array:
        u = np.asarray(u, float)
        if self.expression is not None:
            return self.expression(u=u)
        assert self.function is not None
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(_on_array(self.function, u), float), u.shape)

    @property
    def constant(self) -> float | None:
        return self.expression.value if self.expression is not None and self.expression.is_number else None


def as_sigma(sigma: SigmaLike) -> Sigma:
    """Read `sigma`. A function is traced each time, so a changed closure never meets stale code."""
    if isinstance(sigma, Sigma):
        return sigma
    if callable(sigma):
        label, expression = f"the function {getattr(sigma, '__name__', type(sigma).__name__)}", _traced(sigma)
        if expression is None:
            return Sigma(label, None, sigma)
    else:
        label = str(sigma)
        name = label.strip().lower()
        if name.startswith("sigma") and name not in TABLE_1:
            raise InputError(f"Unknown sigma {label[:60]!r}; use sigma1 ... sigma7, or a formula in u.")
        expression = parse(TABLE_1.get(name, sigma), ["u"], "sigma")
    return Sigma(label, expression)


def _traced(function: Callable[[Any], Any]) -> Expression | None:
    with suppress(Exception):  # whatever the function objects to, it can still be called on numbers
        result = function(Tracer(variable("u")))
        return result.expression if isinstance(result, Tracer) else number(result)
    return None


def _on_array(function: Callable[[Any], Any], u: Array) -> Any:
    with suppress(TypeError, ValueError):  # what math.sin and `if` raise when given an array
        return np.broadcast_to(function(u.copy()), u.shape)
    try:
        return np.vectorize(function, otypes=[float])(u)
    except (TypeError, ValueError, ArithmeticError, LookupError) as error:
        reach = f"u from {u.min():.6g} to {u.max():.6g}"
        raise InputError(f"sigma raised {error!r} for {reach}; it must return a number for every u.") from error
