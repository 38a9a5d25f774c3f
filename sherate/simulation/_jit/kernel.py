"""The inner loop of (12), recorded once for each form of sigma and of the operator:

    u <- u + sum over terms of scale * coefficient * difference(u) + amplitude * sigma(u) * normal

A frame is a flat array with a ghost site at each end of each direction, so one loop serves every dimension and
boundary. The loop also writes over ghosts and a little past the end; a table of copies then restores the ghosts.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add
from typing import Any, Literal

from sherate.model.expression import Expression, number
from sherate.numerics.differences import Offset
from sherate.simulation._jit.lowering import lower
from sherate.simulation._jit.machine_code import Compiled
from sherate.simulation._jit.simd import DOUBLE, INDEX, SINGLE, WHOLE, Kind, Routine, Vector
from sherate.simulation._jit.streams import record_normals

TILE = 512  # sites taken through all the passes together, so that they stay in the first-level cache
_FORMULA_BYTES = 256  # a formula is a long chain of dependent instructions; eight registers' worth keep the CPU busy
_STENCIL_LANES = 16

NoiseKind = Literal["drawn", "given", "none"]


@dataclass(frozen=True)
class Form:
    """What the machine code depends on. Sizes, steps and constant factors are arguments instead.

    A term's coefficient is a formula in t and in `profiles`, the names of arrays over the sites.
    """

    kind: Kind
    dim: int
    draw: int
    terms: tuple[tuple[Expression, tuple[tuple[Offset, float], ...]], ...]
    profiles: tuple[str, ...]
    sigma: Expression
    noise: NoiseKind
    reaction: Expression


@lru_cache(maxsize=256)
def compile_steps(form: Form) -> Compiled:
    """Take `steps` steps between the buffers `now` and `next`, copying every `every`-th frame to `out`."""
    routine = Routine(
        [
            *("now", "next", "span", "steps", "t", "dt", "noise", "amplitude", "normals", "kicks"),
            *("ghosts", "ghost_count", "out", "every", "due", "frame_start", "frame_bytes", "slack", "negligible"),
            *(f"stride{axis}" for axis in range(form.dim - 1)),
            *(f"scale{term}" for term in range(len(form.terms))),
            *form.profiles,
        ]
    )
    builder = routine.builder
    due, out = (routine.hold(routine.vector(routine[name], WHOLE)) for name in ("due", "out"))
    with routine.loop(routine["steps"]) as step:
        odd = builder.icmp_unsigned("!=", builder.and_(step, INDEX(1)), INDEX(0))
        source, target = (builder.select(odd, routine[a], routine[b]) for a, b in (("next", "now"), ("now", "next")))
        with routine.loop(routine["span"], TILE) as start:
            _Tile(routine, form, step, start, source, target).record()
        with routine.loop(routine["ghost_count"], 2) as entry:
            pair = (entry, builder.add(entry, INDEX(1)))
            ghost, original = (routine.load(routine["ghosts"], place, WHOLE, 1).scalar() for place in pair)
            routine.store(routine.load(target, original, form.kind, 1), target, ghost)
        due.set(due.get() - 1)
        with builder.if_then(builder.icmp_signed("==", due.get().scalar(), INDEX(0))):
            frame = routine.address(target, routine["frame_start"], form.kind)
            routine.copy(out.get().scalar(), frame, routine["frame_bytes"])
            out.set(out.get() + routine.vector(routine["frame_bytes"], WHOLE))
            due.set(routine.vector(routine["every"], WHOLE))
    return Compiled(routine)


class _Tile:
    """One step of up to `TILE` sites, in three short loops: normals, sigma times normals, and the stencil."""

    def __init__(self, routine: Routine, form: Form, step: Any, start: Any, source: Any, target: Any) -> None:
        self.routine, self.form, self.step, self.start = routine, form, step, start
        builder = routine.builder
        self.source, self.target = self._from_start(source), self._from_start(target)
        left = builder.sub(routine["span"], start)
        self.size = builder.select(builder.icmp_signed("<", left, INDEX(TILE)), left, INDEX(TILE))

    def _from_start(self, base: Any) -> Any:
        return self.routine.address(base, self.start, self.form.kind)

    def _real(self, name: str, lanes: int) -> Vector:
        return self.routine.vector(self.routine[name]).to(self.form.kind).spread(lanes)

    def record(self) -> None:
        routine, form = self.routine, self.form
        kicks, kick_kind = self._record_kicks() if form.noise != "none" else (None, form.kind)
        plain = not any(coefficient.operands for coefficient, _ in form.terms)
        lanes = _STENCIL_LANES if plain else 2 * _STENCIL_LANES
        t = routine.vector(routine["t"]) + routine.vector(routine["dt"]) * routine.vector(self.step, WHOLE).to(DOUBLE)
        with routine.loop(self.size, lanes) as index:
            values = {
                name: routine.load(self._from_start(routine[name]), index, form.kind, lanes) for name in form.profiles
            }
            values["t"] = t.to(form.kind).spread(lanes)
            changes = self._changes(index, lanes, values)
            if form.reaction != number(0):
                changes.insert(0, self._reaction(routine.load(self.source, index, form.kind, lanes), values))
            if kicks is not None:
                changes.insert(
                    0, routine.load(kicks, index, kick_kind, lanes).to(form.kind) * self._real("amplitude", lanes)
                )
            # Small changes are summed before they meet u, so that u is rounded once.
            routine.store(routine.load(self.source, index, form.kind, lanes) + reduce(add, changes), self.target, index)

    def _reaction(self, u: Vector, values: Mapping[str, Vector]) -> Vector:
        def increment(at: Vector) -> Vector:
            return self._real("dt", u.lanes) * lower(self.form.reaction, {**values, "u": at}, u.kind, exact=True)

        first = increment(u)
        if "u" not in self.form.reaction.variables:
            return first
        excess = first * (first * (1 - self._real("slack", u.lanes)) - increment(u + first))
        excess = abs(first).choose(">", self._real("negligible", u.lanes), excess, 0)
        return excess.choose(">", 0, math.nan, first)

    def _record_kicks(self) -> tuple[Any, Kind]:
        routine, form = self.routine, self.form
        if form.noise == "drawn":
            noise, kind = routine["normals"], SINGLE
            record_normals(routine, routine["noise"], noise, self.size, form.draw)
        else:
            row = routine.address(routine["noise"], routine.builder.mul(self.step, routine["span"]), form.kind)
            noise, kind = self._from_start(row), form.kind
        if form.sigma.is_number:
            return noise, kind
        lanes = min(_FORMULA_BYTES // form.kind.itemsize, form.draw)
        with routine.loop(self.size, lanes) as index:
            sigma = lower(form.sigma, {"u": routine.load(self.source, index, form.kind, lanes)}, form.kind)
            kick = routine.load(noise, index, kind, lanes) * sigma
            routine.store(kick, routine["kicks"], index)
        return routine["kicks"], kick.kind

    def _changes(self, index: Any, lanes: int, values: Mapping[str, Vector]) -> list[Vector]:
        routine, form, builder = self.routine, self.form, self.routine.builder
        strides = [*(routine[f"stride{axis}"] for axis in range(form.dim - 1)), INDEX(1)]

        def neighbour(offset: Offset) -> Vector:
            shift = reduce(builder.add, (builder.mul(s, INDEX(i)) for s, i in zip(strides, offset, strict=True)))
            return routine.load(routine.address(self.source, shift, form.kind), index, form.kind, lanes)

        return [
            reduce(add, (neighbour(offset) * weight for offset, weight in taps))
            * (self._real(f"scale{term}", lanes) * lower(coefficient, values, form.kind, exact=True))
            for term, (coefficient, taps) in enumerate(form.terms)
        ]
