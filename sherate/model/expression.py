"""Formulas as trees of allowed operations. NumPy evaluates them here; `lowering` turns them into vector code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from sherate._util.arrays import Array

MAX_SIZE = 500

OPERATIONS: Mapping[str, np.ufunc] = {
    ufunc.__name__: ufunc
    for ufunc in (
        *(np.add, np.subtract, np.multiply, np.divide, np.power, np.minimum, np.maximum, np.absolute, np.sqrt),
        *(np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tan, np.arctan, np.sinh, np.cosh, np.tanh),
    )
}
_SYNONYMS: Mapping[str, Callable[..., "Expression"]] = {
    "negative": lambda x: apply("multiply", -1.0, x),
    "positive": lambda x: x,
    "square": lambda x: apply("power", x, 2.0),
    "fabs": lambda x: apply("absolute", x),
}


class TooLargeError(ValueError):
    """An expression has more than `MAX_SIZE` parts."""


@dataclass(frozen=True)
class Expression:
    """`operation` is "number", "variable", or a key of `OPERATIONS` applied to `operands`."""

    operation: str
    operands: tuple["Expression", ...] = ()
    value: float = 0.0
    name: str = ""

    @cached_property
    def size(self) -> int:
        return 1 + sum(operand.size for operand in self.operands)

    @cached_property
    def variables(self) -> frozenset[str]:
        own = [self.name] if self.operation == "variable" else []
        return frozenset(own).union(*(operand.variables for operand in self.operands))

    @property
    def is_number(self) -> bool:
        return self.operation == "number"

    def __call__(self, **values: Array | float) -> Array:
        """Evaluate in double precision. The result has the broadcast shape of all the values given."""
        arrays = {name: np.asarray(value, float) for name, value in values.items()}
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._evaluate(arrays), np.broadcast_shapes(*(a.shape for a in arrays.values())))

    def _evaluate(self, values: Mapping[str, Array]) -> Any:
        if self.operands:
            return OPERATIONS[self.operation](*[operand._evaluate(values) for operand in self.operands])
        return self.value if self.is_number else values[self.name]


def number(value: float) -> Expression:
    return Expression("number", value=float(value))


def variable(name: str) -> Expression:
    return Expression("variable", name=name)


def apply(operation: str, *operands: Expression | float) -> Expression:
    """Build an operation, folding it at once if its operands are numbers."""
    parts = tuple(part if isinstance(part, Expression) else number(part) for part in operands)
    if operation in _SYNONYMS:
        return _SYNONYMS[operation](*parts)
    result = Expression(operation, parts)
    if result.size > MAX_SIZE:
        raise TooLargeError
    return result if result.variables else number(float(result()))


class Tracer(NDArrayOperatorsMixin):
    """Stands in for an array, to record what a Python function does with it. Anything else raises TypeError."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Tracer":
        if method != "__call__" or options or ufunc.__name__ not in {*OPERATIONS, *_SYNONYMS}:
            raise TypeError(f"{ufunc.__name__} cannot be traced")
        return Tracer(apply(ufunc.__name__, *(x.expression if isinstance(x, Tracer) else x for x in inputs)))

    def __bool__(self) -> bool:
        raise TypeError("a branch cannot be traced")

    def __array__(self, *_: object, **__: object) -> Array:
        raise TypeError("an array cannot be traced")
