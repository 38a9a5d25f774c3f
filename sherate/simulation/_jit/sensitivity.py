"""The range of each part of a formula, and how much an error there can move the whole.

`lowering` spends precision by these bounds, so a formula that cancels or amplifies gets every digit.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sherate.model.expression import OPERATIONS, Expression

_LOWEST_ARGUMENT = {"sqrt": 0.0, "log": 0.0, "log1p": -1.0}


@dataclass(frozen=True)
class Range:
    low: float = -math.inf
    high: float = math.inf

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    @property
    def smallest(self) -> float:
        return max(self.low, -self.high, 0.0)

    @property
    def sign(self) -> int:
        return 1 if self.low >= 0 else -1 if self.high <= 0 else 0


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


@dataclass(frozen=True)
class Gain:
    """Bounds on the whole's relative error, for each unit of a part's relative and of its absolute error."""

    relative: float = math.inf
    absolute: float = math.inf

    def within(self, values: Range) -> "Gain":
        """Tighten each bound by the other, for a part that takes these values."""
        by_absolute = self.absolute * values.largest if values.largest else math.inf
        by_relative = self.relative / values.smallest if values.smallest else math.inf
        return Gain(min(self.relative, by_absolute), min(self.absolute, by_relative))


def operand_gains(expression: Expression, gain: Gain) -> list[Gain]:
    """Pass the gain of `expression` down to its operands."""
    parts = [range_of(operand) for operand in expression.operands]
    first, last = parts[0], parts[-1]
    match expression.operation:
        case "add" | "subtract":
            cancels = first.sign * last.sign != (1 if expression.operation == "add" else -1)
            return [Gain(math.inf if cancels else gain.relative, gain.absolute)] * 2
        case "multiply":
            return [Gain(gain.relative, gain.absolute * max(other.largest, 1e-300)) for other in (last, first)]
        case "divide":
            return [Gain(gain.relative, gain.absolute / max(last.smallest, 1e-300)), Gain(gain.relative)]
        case "power":
            return [Gain(gain.relative * max(last.largest, 1e-300)), Gain()]
        case "sqrt":
            return [Gain(gain.relative / 2)]
        case "absolute" | "minimum" | "maximum" | "tanh" | "arctan":
            return [gain] * len(parts)
        case "sin" | "cos":
            return [Gain(absolute=gain.absolute)]
        case "exp" | "cosh":
            return [Gain(absolute=gain.relative)]
        case "log":
            return [Gain(gain.absolute)]
        case _:
            return [Gain()]
