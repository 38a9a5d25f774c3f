"""A function being recorded: its typed parameters, its loops, and the arrays that it reads and writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from llvmlite import ir

from sherate.simulation._jit.simd import DOUBLE, WHOLE, Kind, Vector, element_type

Declared: TypeAlias = "type[int] | type[float] | Kind"  # a whole number, a real number, or an array of that kind

_INDEX = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()


@dataclass(frozen=True)
class Count:
    """A whole number that is known only when the routine runs."""

    builder: Any
    value: Any

    def _apply(self, instruction: str, other: "Count | int") -> "Count":
        return Count(self.builder, getattr(self.builder, instruction)(self.value, _word(other)))

    def __add__(self, other: "Count | int") -> "Count":
        return self._apply("add", other)

    def __sub__(self, other: "Count | int") -> "Count":
        return self._apply("sub", other)

    def __mul__(self, other: "Count | int") -> "Count":
        return self._apply("mul", other)

    def __floordiv__(self, other: "Count | int") -> "Count":
        return self._apply("udiv", other)

    def __mod__(self, other: "Count | int") -> "Count":
        return self._apply("urem", other)

    def holds(self, comparison: str, other: "Count | int") -> Any:
        return self.builder.icmp_signed(comparison, self.value, _word(other))

    def at_most(self, other: "Count | int") -> "Count":
        return Count(self.builder, self.builder.select(self.holds("<", other), self.value, _word(other)))

    def as_real(self) -> Vector:
        lane = self.builder.bitcast(self.value, ir.VectorType(_INDEX, 1))
        return Vector(self.builder, lane, WHOLE).to(DOUBLE)


@dataclass(frozen=True)
class Pointer:
    """A place in an array of `kind`. Adding a number moves it by so many elements."""

    builder: Any
    value: Any
    kind: Kind

    def __add__(self, elements: Count | int) -> "Pointer":
        return Pointer(self.builder, self.builder.gep(self.value, [_word(elements)]), self.kind)

    def __getitem__(self, index: Count | int) -> Count:
        """An entry of a table of whole numbers."""
        return Count(self.builder, self.builder.load((self + index).value))

    def or_else(self, condition: Any, other: "Pointer") -> "Pointer":
        """This place if `condition` holds, and otherwise `other`."""
        return Pointer(self.builder, self.builder.select(condition, self.value, other.value), self.kind)

    def load(self, lanes: int) -> Vector:
        return Vector(self.builder, self.builder.load(self._as_vector(lanes), align=1), self.kind)

    def store(self, vector: Vector) -> None:
        if vector.kind != self.kind:
            raise TypeError(f"a vector of {vector.kind} cannot be stored in an array of {self.kind}")
        self.builder.store(vector.value, self._as_vector(vector.lanes), align=1)

    def copy_from(self, source: "Pointer", elements: Count) -> None:
        memcpy = self.builder.module.declare_intrinsic("llvm.memcpy", [_BYTES, _BYTES, _INDEX])
        places = [self.builder.bitcast(place.value, _BYTES) for place in (self, source)]
        self.builder.call(memcpy, [*places, (elements * self.kind.itemsize).value, ir.IntType(1)(0)])

    def _as_vector(self, lanes: int) -> Any:
        return self.builder.bitcast(self.value, ir.VectorType(element_type(self.kind), lanes).as_pointer())


Held = TypeVar("Held", Vector, Count)


class Variable(Generic[Held]):
    """A value that a loop carries from one turn to the next."""

    def __init__(self, first: Held) -> None:
        self._first: Held = first
        with first.builder.goto_entry_block():
            self._slot = first.builder.alloca(first.value.type)
        self.set(first)

    def get(self) -> Held:
        builder = self._first.builder
        if isinstance(self._first, Count):
            return Count(builder, builder.load(self._slot))
        return Vector(builder, builder.load(self._slot), self._first.kind)

    def set(self, held: Held) -> None:
        held.builder.store(held.value, self._slot)


class Routine:
    """It takes one 64-bit word for each parameter, which `count`, `real` or `array` declares by naming it."""

    def __init__(self) -> None:
        self.parameters: dict[str, Declared] = {}
        self._module = ir.Module("sherate")
        self._function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), [_INDEX.as_pointer()]), "routine")
        self._builder = ir.IRBuilder(self._function.append_basic_block())
        self._words: dict[str, Any] = {}

    def count(self, name: str) -> Count:
        return Count(self._builder, self._parameter(name, int))

    def real(self, name: str) -> Vector:
        """A double, in one lane."""
        lane = self._builder.bitcast(self._parameter(name, float), ir.VectorType(ir.DoubleType(), 1))
        return Vector(self._builder, lane, DOUBLE)

    def array(self, name: str, kind: Kind) -> Pointer:
        first = self._builder.inttoptr(self._parameter(name, kind), element_type(kind).as_pointer())
        return Pointer(self._builder, first, kind)

    def _parameter(self, name: str, declared: Declared) -> Any:
        if name not in self._words:
            with self._builder.goto_entry_block():
                place = self._builder.gep(self._function.args[0], [_INDEX(len(self._words))])
                self._words[name], self.parameters[name] = self._builder.load(place), declared
        return self._words[name]

    @contextmanager
    def loop(self, stop: Count, step: Count | int = 1) -> Iterator[Count]:
        """Repeat what the block records, for each index in range(0, stop, step)."""
        builder, before = self._builder, self._builder.block
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(stop.holds(">", 0), body, after)
        builder.position_at_end(body)
        index = builder.phi(_INDEX)
        index.add_incoming(_INDEX(0), before)
        yield Count(builder, index)
        following = builder.add(index, _word(step), flags=("nsw",))
        index.add_incoming(following, builder.block)
        builder.cbranch(stop.holds(">", Count(builder, following)), body, after)
        builder.position_at_end(after)

    @contextmanager
    def only_if(self, condition: Any) -> Iterator[None]:
        with self._builder.if_then(condition):
            yield

    def finish(self) -> str:
        self._builder.ret_void()
        return str(self._module)


def _word(number: Count | int) -> Any:
    return number.value if isinstance(number, Count) else _INDEX(number)
