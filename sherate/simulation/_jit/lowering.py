"""Record a formula as vector code. Every operation is accurate to the rounding of the vectors' kind."""

import math
from collections.abc import Mapping

from sherate.model.expression import Expression, number
from sherate.model.ranges import range_of
from sherate.simulation._jit import vector_maths
from sherate.simulation._jit.simd import DOUBLE, Vector

_SHORT_INTERVAL = 2.0  # over this, one polynomial for exp is cheaper than a reduction and a shorter one
_MODERATE_EXPONENT = 30  # below this, exp is far from overflow and underflow in either precision
_NEVER_SUBNORMAL = 1e-30  # in either precision


def lower(expression: Expression, values: Mapping[str, Vector]) -> Vector:
    """Record `expression`, given a vector for each variable. There is at least one, and all are of one kind.

    A variable that is the same in every lane, as t is, may have a single lane; then so do the parts made from it.
    """
    return _lower(expression, values).spread(max(vector.lanes for vector in values.values()))


def _lower(expression: Expression, values: Mapping[str, Vector]) -> Vector:
    if not expression.operands:
        narrowest = min(values.values(), key=lambda vector: vector.lanes)
        return narrowest.like(expression.value) if expression.is_number else values[expression.name]
    if expression.operation in ("sin", "cos", "tan"):
        return _trigonometric(expression, values)
    operands = [_lower(operand, values) for operand in expression.operands]
    operands = [operand.spread(max(other.lanes for other in operands)) for operand in operands]
    x, y = operands[0], operands[-1]
    first, last = expression.operands[0], expression.operands[-1]
    bounds = range_of(first)
    match expression.operation:
        case "add":
            return x + y
        case "subtract":
            return x - y
        case "multiply":
            return x * y
        case "divide":
            return x / y
        case "minimum" | "maximum":
            x, y = (y, x) if first.is_number else (x, y)  # a NaN in x survives the comparison, and one in y the choice
            return y.choose("==", y, x.at_most(y) if expression.operation == "minimum" else x.at_least(y), y)
        case "absolute":
            return abs(x)
        case "sqrt":
            return x.call("sqrt")
        case "exp" if bounds.high - bounds.low <= _SHORT_INTERVAL and bounds.largest < _MODERATE_EXPONENT:
            return vector_maths.exp_between(x, bounds.low, bounds.high)
        case "log" if bounds.low > _NEVER_SUBNORMAL:
            return x.choose("<", math.inf, vector_maths.log_of_normal(x), x)
        case "power" if last.is_number and (2 * last.value).is_integer() and abs(last.value) < 2**53:
            whole, half = divmod(int(2 * abs(last.value)), 2)
            result = vector_maths.whole_power(x, whole) * (x.call("sqrt") if half else 1)
            return 1 / result if last.value < 0 else result
        case "power" if last.is_number:
            return vector_maths.exp(vector_maths.log(x) * y)
        case name:  # any other function has that name in `vector_maths`
            named: Vector = getattr(vector_maths, name)(*operands)
            return named


def _trigonometric(expression: Expression, values: Mapping[str, Vector]) -> Vector:
    (angle,) = expression.operands
    if next(iter(values.values())).kind == DOUBLE:
        x = _lower(angle, values)
        sine, cosine = vector_maths.sine(x), vector_maths.sine(x, cosine=True)
    else:
        factor, core = split_factor(angle)
        turns = _lower(core, values) * (factor / (2 * math.pi))
        sine, cosine = vector_maths.sine_of_turns(turns), vector_maths.sine_of_turns(turns + 0.25)
    return {"sin": sine, "cos": cosine, "tan": sine / cosine}[expression.operation]  # LLVM drops what is not used


def split_factor(expression: Expression) -> tuple[float, Expression]:
    """Return (c, f) with `expression` = c f, so that c can join another constant."""
    match expression:
        case Expression("number", value=value):
            return value, number(1)
        case Expression("multiply", (Expression("number", value=factor), rest)) | Expression(
            "multiply", (rest, Expression("number", value=factor))
        ):
            inner, core = split_factor(rest)
            return factor * inner, core
        case Expression("divide", (rest, Expression("number", value=divisor))) if divisor:
            inner, core = split_factor(rest)
            return inner / divisor, core
    return 1.0, expression
