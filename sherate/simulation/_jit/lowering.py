"""Turn a formula into vector code, within `ACCURACY` of its value.

In double precision, bounded functions such as sin drop to single precision after their range reduction, which doubles
their speed, but only where `sensitivity` proves that the result keeps that accuracy.
"""

import math
from collections.abc import Mapping

from sherate.model.expression import Expression, number
from sherate.simulation._jit import vector_maths
from sherate.simulation._jit.sensitivity import Gain, operand_gains, range_of
from sherate.simulation._jit.simd import DOUBLE, SINGLE, Kind, Operand, Vector

ACCURACY = 9e-7

_SINGLE_TOLERANCE = 2e-7  # of a polynomial
_SINGLE_FUNCTION_ERROR = 4e-7  # of a polynomial with its rounding
_SINGLE_ROUNDING = 6e-8
_DOUBLE_TOLERANCE = 1e-9  # a formula's hundreds of functions still add up to less than ACCURACY
_SAFE_IN_SINGLE = 1e15  # neither overflow nor underflow matters to values, and gains, below this
_SHORT_INTERVAL = 2.0


def lower(expression: Expression, values: Mapping[str, Vector], kind: Kind, *, exact: bool = False) -> Operand:
    """Record `expression` for vectors `values` of `kind`. If `exact`, keep all the digits of `kind`."""
    gain = Gain() if exact else Gain(relative=1.0)
    mixed = _Lowering(values, kind, mixed=True)
    result = mixed.record(expression, gain)
    if kind == DOUBLE and mixed.error > ACCURACY:
        return _Lowering(values, kind, mixed=False).record(expression, gain)  # LLVM drops the unused first attempt
    return result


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


class _Lowering:
    def __init__(self, values: Mapping[str, Vector], kind: Kind, *, mixed: bool) -> None:
        self.values, self.kind, self.mixed = values, kind, mixed
        self.error = 0.0

    def record(self, expression: Expression, gain: Gain) -> Operand:
        if not expression.operands:
            return expression.value if expression.is_number else self.values[expression.name]
        return self._vector(expression, gain)

    def _vector(self, expression: Expression, gain: Gain) -> Vector:
        if not expression.operands:
            return self.values[expression.name]
        gain = gain.within(range_of(expression))
        if expression.operation in ("sin", "cos", "tan"):
            return self._trigonometric(expression, gain)
        operands = [
            self.record(*pair) for pair in zip(expression.operands, operand_gains(expression, gain), strict=True)
        ]
        vectors = [operand for operand in operands if isinstance(operand, Vector)]
        bounded = expression.operation in ("tanh", "arctan")
        kind = self._kind_for(expression, gain) if bounded or all(v.kind == SINGLE for v in vectors) else self.kind
        first, *rest = (vectors[0].to(kind).like(operand) for operand in operands)
        arithmetic = expression.operation in ("add", "subtract", "multiply", "divide", "sqrt")
        exact = expression.operation in ("absolute", "minimum", "maximum")
        if kind == SINGLE and not exact:
            self.error += gain.relative * (2 * _SINGLE_ROUNDING if arithmetic else _SINGLE_FUNCTION_ERROR)
        return self._operate(expression, first, rest[0] if rest else first, _tolerance(kind, gain))

    def _kind_for(self, expression: Expression, gain: Gain) -> Kind:
        sizes = [range_of(part).largest for part in (expression, *expression.operands)]
        if expression.operation in ("sin", "cos", "tanh", "arctan"):
            del sizes[1:]
        elif expression.operation not in ("add", "subtract", "multiply", "divide", "sqrt", "absolute", "exp"):
            return self.kind
        safe = self.mixed and gain.relative <= 2 and max(gain.absolute, *sizes) < _SAFE_IN_SINGLE
        return SINGLE if safe else self.kind

    def _trigonometric(self, expression: Expression, gain: Gain) -> Vector:
        factor, core = split_factor(expression.operands[0])
        core_gain = Gain(absolute=operand_gains(expression, gain)[0].absolute * max(abs(factor), 1e-300))
        turns = self._vector(core, core_gain).to(self.kind) * (factor / (2 * math.pi))
        # These sines are accurate to a share of 1, not of their own value, so it is the absolute gain that counts.
        gain = Gain(gain.absolute, gain.absolute) if expression.operation != "tan" else Gain()
        kind = self._kind_for(expression, gain)
        self.error += gain.absolute * _SINGLE_FUNCTION_ERROR if kind == SINGLE else 0

        def sine(shift: float) -> Vector:
            return vector_maths.sine_of_turns(turns + shift if shift else turns, kind, _tolerance(kind, gain))

        return sine(0) / sine(0.25) if expression.operation == "tan" else sine(0.25 * (expression.operation == "cos"))

    def _operate(self, expression: Expression, x: Vector, y: Vector, tolerance: float) -> Vector:
        reach = range_of(expression.operands[0])
        match expression.operation:
            case "add":
                return x + y
            case "subtract":
                return x - y
            case "multiply":
                return x * y
            case "divide":
                divisor = expression.operands[1]
                return x * (1 / divisor.value) if divisor.is_number and abs(divisor.value) > 1e-30 else x / y
            case "minimum" | "maximum":
                x, y = (y, x) if expression.operands[0].is_number else (x, y)  # a NaN in x survives
                chosen = x.at_most(y) if expression.operation == "minimum" else x.at_least(y)
                return y.choose("==", y, chosen, y)
            case "absolute":
                return abs(x)
            case "sqrt":
                return x.call("sqrt")
            case "exp" if reach.high - reach.low <= _SHORT_INTERVAL and reach.largest < 30:
                return vector_maths.exp_between(x, reach.low, reach.high, tolerance)
            case "log" if reach.low > 1e-30:
                return x.choose("<", math.inf, vector_maths.log_of_positive(x, tolerance), x)
            case "power":
                return _power(x, y, expression.operands[1], tolerance)
            case "cosh":
                grown = vector_maths.exp(abs(x), tolerance)
                return grown * 0.5 + 0.5 / grown
            case "sinh":
                grown = vector_maths.expm1(abs(x), tolerance)
                return (grown * (0.5 + 0.5 / (grown + 1))).with_sign_of(x)
            case name:
                result: Vector = getattr(vector_maths, name)(x, tolerance)
                return result


def _tolerance(kind: Kind, gain: Gain) -> float:
    return _SINGLE_TOLERANCE if kind == SINGLE else _DOUBLE_TOLERANCE / max(gain.relative, 1)


def _power(base: Vector, exponent: Vector, formula: Expression, tolerance: float) -> Vector:
    if formula.is_number and (2 * formula.value).is_integer() and abs(formula.value) < 2**53:
        whole, half = divmod(int(2 * abs(formula.value)), 2)
        result = vector_maths.whole_power(base, whole)
        result = result * base.call("sqrt") if half else result
        return 1 / result if formula.value < 0 else result
    log_tolerance = tolerance / max(range_of(formula).largest, 1) if base.kind == DOUBLE else tolerance
    logarithm = vector_maths.log(base, log_tolerance)
    return vector_maths.exp(exponent.choose("==", 0, 0, logarithm * exponent), tolerance)
