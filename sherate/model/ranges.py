"""Bounds on the values of a formula, whatever its variables are, by interval arithmetic."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sherate.model.expression import OPERATIONS, Expression

_LOWEST_ARGUMENT = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}


@dataclass(frozen=True)
class Range:
    """The interval from `low` to `high`. `largest` and `smallest` bound the absolute values in it."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    @property
    def smallest(self) -> float:
        return max(self.low, -self.high, 0.0)


@lru_cache(maxsize=4096)
def range_of(expression: Expression) -> Range:
    """An interval that holds every value of `expression` other than NaN."""
    operation = expression.operation
    if not expression.operands:
        return Range(expression.value, expression.value) if expression.is_number else Range()
    if operation in ("sin", "cos"):
        return Range(-1, 1)
    parts = [range_of(operand) for operand in expression.operands]
    first, last = parts[0], parts[-1]
    if operation == "multiply" and expression.operands[0] == expression.operands[1]:
        return Range(first.smallest * first.smallest, first.largest * first.largest)
    if operation == "tan" or (operation == "divide" and not last.smallest):
        return Range()
    if operation == "power" and first.low < 0 and not (last.low == last.high and last.low >= 0):
        return Range()
    if operation in _LOWEST_ARGUMENT:
        parts = [Range(max(first.low, _LOWEST_ARGUMENT[operation]), first.high)]
    # Every other operation is monotone in each operand on either side of 0.
    corners = [[part.low, part.high, *([0.0] if part.low < 0 < part.high else [])] for part in parts]
    with np.errstate(all="ignore"):
        values = OPERATIONS[operation](*np.meshgrid(*corners))
    if operation == "multiply":
        values = np.nan_to_num(values, nan=0.0, posinf=math.inf, neginf=-math.inf)  # 0 times a large number
    if operation == "power" and np.isnan(values).any():
        values = np.append(values[~np.isnan(values)], 0.0)
    return Range() if np.isnan(values).any() else Range(float(values.min()), float(values.max()))
