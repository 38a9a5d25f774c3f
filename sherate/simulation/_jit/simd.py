"""Arithmetic on whole vectors, written in Python and recorded as LLVM instructions.

Numba leaves exp, sin and log scalar and takes seconds to compile a new formula. Its code generator, llvmlite,
given explicit vectors, takes hundredths of a second, and splits them into whatever registers the CPU has.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

Kind: TypeAlias = "np.dtype[Any]"
Operand: TypeAlias = "Vector | float"

SINGLE: Kind = np.dtype(np.float32)
DOUBLE: Kind = np.dtype(np.float64)
WHOLE: Kind = np.dtype(np.int64)


def element_type(kind: Kind) -> Any:
    return {SINGLE: ir.FloatType(), DOUBLE: ir.DoubleType()}.get(kind) or ir.IntType(8 * kind.itemsize)


class Vector:
    """One value a lane. A Python number beside a vector takes its kind; floats of two kinds meet in double."""

    def __init__(self, builder: Any, value: Any, kind: Kind) -> None:
        self.builder, self.value, self.kind = builder, value, kind

    @property
    def lanes(self) -> int:
        return int(self.value.type.count)

    def like(self, other: Operand) -> "Vector":
        if isinstance(other, Vector):
            return other.to(self.kind)
        with np.errstate(over="ignore"):
            return self._new(ir.Constant(self.value.type, self.kind.type(other).item()))

    def to(self, kind: Kind) -> "Vector":
        """Convert to a float kind."""
        if kind == self.kind:
            return self
        convert = "sitofp" if self.kind.kind == "i" else "fpext" if kind == DOUBLE else "fptrunc"
        return self._new(
            getattr(self.builder, convert)(self.value, ir.VectorType(element_type(kind), self.lanes)), kind
        )

    def view(self, kind: "Kind | str") -> "Vector":
        """Read the same bits as another kind."""
        kind = np.dtype(kind)
        lanes = self.lanes * self.kind.itemsize // kind.itemsize
        return self._new(self.builder.bitcast(self.value, ir.VectorType(element_type(kind), lanes)), kind)

    @property
    def bits(self) -> "Vector":
        return self.view(f"u{self.kind.itemsize}")

    def spread(self, lanes: int) -> "Vector":
        """Put a single lane's value in each of `lanes`. A vector that has them already is left alone."""
        return self if self.lanes == lanes else self.shuffled(self, [0] * lanes)

    def call(self, intrinsic: str, *others: Operand) -> "Vector":
        """Apply one of LLVM's intrinsic functions, such as "sqrt", to this vector and any others."""
        name = f"llvm.{intrinsic}.v{self.lanes}f{8 * self.kind.itemsize}"
        signature = ir.FunctionType(self.value.type, [self.value.type] * (1 + len(others)))
        function = self.builder.module.globals.get(name) or ir.Function(self.builder.module, signature, name)
        return self._new(self.builder.call(function, [self.value, *(self.like(other).value for other in others)]))

    def times_plus(self, factor: Operand, term: Operand) -> "Vector":
        """self * factor + term with a single rounding, on every CPU."""
        return self.call("fma", factor, term)

    def shuffled(self, other: "Vector", places: Sequence[int]) -> "Vector":
        """Pick lanes by their places in this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places))
        return self._new(self.builder.shuffle_vector(self.value, other.value, mask))

    def choose(self, comparison: str, other: Operand, then: Operand, otherwise: Operand) -> "Vector":
        """`then` where `self comparison other` holds, and `otherwise` elsewhere, NaN lanes included."""
        holds = self.builder.fcmp_ordered(comparison, self.value, self.like(other).value)
        return self._new(self.builder.select(holds, self.like(then).value, self.like(otherwise).value))

    def at_least(self, other: Operand) -> "Vector":
        return self.choose("<", other, other, self)

    def at_most(self, other: Operand) -> "Vector":
        return self.choose(">", other, other, self)

    def with_sign_of(self, other: "Vector") -> "Vector":
        """Flip the sign where `other` has its top bit set."""
        return (self.bits ^ (other.bits & (1 << (8 * self.kind.itemsize - 1)))).view(self.kind)

    def fraction(self) -> "Vector":
        """The distance from the nearest whole number. Never fused with a product, so always within 1/2."""
        return self._new(self.builder.fsub(self.value, self.call("rint").value))

    def _new(self, value: Any, kind: "Kind | None" = None) -> "Vector":
        return Vector(self.builder, value, self.kind if kind is None else kind)

    def _combine(self, instruction: str, other: Operand) -> "Vector":
        if self.kind.kind != "f":
            return self._new(getattr(self.builder, instruction)(self.value, self.like(other).value))
        left = self.to(DOUBLE) if isinstance(other, Vector) and other.kind == DOUBLE else self
        # Fusing a product into a sum is the only liberty: NaN and infinity keep their meaning.
        build = getattr(self.builder, f"f{instruction}")
        return left._new(build(left.value, left.like(other).value, flags=("contract",)))

    def __add__(self, other: Operand) -> "Vector":
        return self._combine("add", other)

    def __sub__(self, other: Operand) -> "Vector":
        return self._combine("sub", other)

    def __mul__(self, other: Operand) -> "Vector":
        return self._combine("mul", other)

    def __truediv__(self, other: Operand) -> "Vector":
        return self._combine("div", other)

    def __rsub__(self, other: float) -> "Vector":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Vector":
        return self.like(other) / self

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Vector":
        return self._new(self.builder.fneg(self.value))

    def __abs__(self) -> "Vector":
        return self.call("fabs")

    def __and__(self, other: Operand) -> "Vector":
        return self._combine("and_", other)

    def __or__(self, other: Operand) -> "Vector":
        return self._combine("or_", other)

    def __xor__(self, other: Operand) -> "Vector":
        return self._combine("xor", other)

    def __lshift__(self, places: int) -> "Vector":
        return self._combine("shl", places)

    def __rshift__(self, places: int) -> "Vector":
        return self._combine("ashr" if self.kind.kind == "i" else "lshr", places)
