"""Arithmetic on whole vectors, written in Python and recorded as LLVM instructions.

Numba leaves exp, sin and log scalar and takes seconds to compile a new formula. Its code generator, llvmlite,
given explicit vectors, takes hundredths of a second, and splits them into whatever registers the CPU has.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

Kind: TypeAlias = "np.dtype[Any]"
Operand: TypeAlias = "Vector | float"

SINGLE: Kind = np.dtype(np.float32)
DOUBLE: Kind = np.dtype(np.float64)
WHOLE: Kind = np.dtype(np.int64)
INDEX = ir.IntType(64)
_POINTER = ir.IntType(8).as_pointer()


def _element(kind: Kind) -> Any:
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
        return self._new(getattr(self.builder, convert)(self.value, ir.VectorType(_element(kind), self.lanes)), kind)

    def view(self, kind: "Kind | str") -> "Vector":
        """Read the same bits as another kind."""
        kind = np.dtype(kind)
        lanes = self.lanes * self.kind.itemsize // kind.itemsize
        return self._new(self.builder.bitcast(self.value, ir.VectorType(_element(kind), lanes)), kind)

    @property
    def bits(self) -> "Vector":
        return self.view(f"u{self.kind.itemsize}")

    def spread(self, lanes: int) -> "Vector":
        """Put the first lane's value in each of `lanes`."""
        mask = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
        return self._new(self.builder.shuffle_vector(self.value, self.value, mask))

    def scalar(self) -> Any:
        return self.builder.extract_element(self.value, INDEX(0))

    def call(self, intrinsic: str) -> "Vector":
        name = f"llvm.{intrinsic}.v{self.lanes}f{8 * self.kind.itemsize}"
        signature = ir.FunctionType(self.value.type, [self.value.type])
        function = self.builder.module.globals.get(name) or ir.Function(self.builder.module, signature, name)
        return self._new(self.builder.call(function, [self.value]))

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


@dataclass(frozen=True)
class Register:
    """A vector that a loop carries from one turn to the next."""

    builder: Any
    slot: Any
    kind: Kind

    def get(self) -> Vector:
        return Vector(self.builder, self.builder.load(self.slot), self.kind)

    def set(self, vector: Vector) -> None:
        self.builder.store(vector.value, self.slot)


class Routine:
    """A function being recorded. It takes an array of 64-bit words: sizes, addresses and the bits of doubles."""

    def __init__(self, parameters: list[str]) -> None:
        self.parameters = parameters
        self.module = ir.Module("sherate")
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [INDEX.as_pointer()]), "routine")
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._words = {
            name: self.builder.load(self.builder.gep(function.args[0], [INDEX(place)]))
            for place, name in enumerate(parameters)
        }

    def __getitem__(self, name: str) -> Any:
        return self._words[name]

    def vector(self, word: Any, kind: Kind = DOUBLE) -> Vector:
        """Read a 64-bit word as one lane of `kind`."""
        return Vector(self.builder, self.builder.bitcast(word, ir.VectorType(_element(kind), 1)), kind)

    def hold(self, vector: Vector) -> Register:
        with self.builder.goto_entry_block():
            slot = self.builder.alloca(vector.value.type)
        self.builder.store(vector.value, slot)
        return Register(self.builder, slot, vector.kind)

    def address(self, base: Any, index: Any, kind: Kind) -> Any:
        return self.builder.add(base, self.builder.mul(index, INDEX(kind.itemsize)))

    def _pointer(self, base: Any, index: Any, kind: Kind, lanes: int) -> Any:
        first = self.builder.inttoptr(base, _element(kind).as_pointer())
        place = self.builder.gep(first, [INDEX(index) if isinstance(index, int) else index])
        return self.builder.bitcast(place, ir.VectorType(_element(kind), lanes).as_pointer())

    def load(self, base: Any, index: Any, kind: Kind, lanes: int) -> Vector:
        return Vector(self.builder, self.builder.load(self._pointer(base, index, kind, lanes), align=1), kind)

    def store(self, vector: Vector, base: Any, index: Any) -> None:
        self.builder.store(vector.value, self._pointer(base, index, vector.kind, vector.lanes), align=1)

    def copy(self, target: Any, source: Any, size: Any) -> None:
        memcpy = self.module.declare_intrinsic("llvm.memcpy", [_POINTER, _POINTER, INDEX])
        pointers = [self.builder.inttoptr(address, _POINTER) for address in (target, source)]
        self.builder.call(memcpy, [*pointers, size, ir.IntType(1)(0)])

    @contextmanager
    def loop(self, stop: Any, step: int = 1) -> Iterator[Any]:
        """Repeat what the block records, for each index in range(0, stop, step)."""
        builder, before = self.builder, self.builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(builder.icmp_signed(">", stop, INDEX(0)), body, after)
        builder.position_at_end(body)
        index = builder.phi(INDEX)
        index.add_incoming(INDEX(0), before)
        yield index
        following = builder.add(index, INDEX(step), flags=("nsw",))
        index.add_incoming(following, builder.block)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, after)
        builder.position_at_end(after)

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self.module)
