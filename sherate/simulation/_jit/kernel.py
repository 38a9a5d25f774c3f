"""The inner loop of (12), recorded once for each form of the equation:

    u <- u + sum over terms of scale * coefficient * difference(u) + dt f(u) + amplitude * sigma(u) * normal

A frame is a flat array with a ghost site at each end of each direction, so one loop serves every dimension and
boundary. The loop also writes over ghosts and a little past the end; a table of copies then restores the ghosts.
`simulation.reference` is the same step in plain NumPy. The recorded routine is

    for each path and step:
        for each tile of `TILE` sites:
            draw its normals, evaluate its reaction, and write its new values to the other buffer
        restore the ghosts
        if a frame is due, copy it to `out`

The first step reads `start`, which is never written. Steps 1, 3, 5 ... write to `odd`, and the others to `even`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from operator import add

import numpy as np

from sherate._util.arrays import Array
from sherate.model.expression import Expression, number
from sherate.numerics.differences import Offset
from sherate.simulation._jit.layout import Layout
from sherate.simulation._jit.lowering import lower
from sherate.simulation._jit.machine_code import Arguments, Compiled, aligned
from sherate.simulation._jit.routine import Count, Pointer, Routine, Variable
from sherate.simulation._jit.simd import SINGLE, WHOLE, Kind, Vector
from sherate.simulation._jit.streams import STATE, STATE_SIZE, TILE, record_bits, record_normals


@dataclass(frozen=True)
class Form:
    """What the machine code depends on. Sizes, steps and constant factors are arguments instead.

    A term is a coefficient and the taps of a difference. Coefficients and the reaction are formulas in t and in
    `profiles`, the names of arrays over the sites. `sigma` is None if there is no noise. `lanes` sites are
    updated at once: a formula is a long chain of dependent instructions, and several registers keep the CPU busy.
    """

    kind: Kind
    dim: int
    lanes: int
    terms: tuple[tuple[Expression, tuple[tuple[Offset, float], ...]], ...]
    profiles: tuple[str, ...]
    sigma: Expression | None
    reaction: Expression


class Stepper:
    """The machine code of a form, with the buffers that it works in. Each thread needs its own.

    The noise is a stream's state, from which the kernel draws white noise, or else rows [step, span] of numbers.
    A stepper for part of the grid has `places`, that part of a padded frame, and `distances`, the number of steps
    that a change in each tile needs to reach it.
    """

    def __init__(
        self,
        form: Form,
        layout: Layout,
        profiles: Mapping[str, Array],
        distances: Array | None = None,
        places: range | None = None,
    ) -> None:
        self._form, self._layout = form, layout
        self._buffers = [layout.buffer() for _ in range(3)]
        places = places or range(layout.frame_size)
        self._fixed: dict[str, Array | float] = {
            **profiles,
            **{f"stride{axis}": stride for axis, stride in enumerate(layout.strides[:-1])},
            "first": layout.first,
            "span": layout.span,
            "normals": aligned(TILE, SINGLE),
            "distances": np.zeros(-(-layout.span // TILE), WHOLE) if distances is None else distances.astype(WHOLE),
            "ghosts": layout.ghosts,
            "ghost_count": len(layout.ghosts),
            "frame_size": layout.frame_size,
            "saved_start": places.start,
            "saved_size": len(places),
        }
        self._arguments: dict[Kind, Arguments] = {}

    def set_constants(self, constants: Mapping[str, float]) -> None:
        """Give `dt`, `origin` (the time of step 0), `amplitude`, `slack`, `negligible`, and `scale0`, `scale1` ..."""
        self._fixed.update(constants)
        self._arguments.clear()

    def run(
        self,
        start: Array,
        taken: int,
        steps: int,
        noise: Array,
        out: Array | None = None,
        every: int = 0,
        due: int = 0,
        paths: int = 1,
    ) -> Array:
        """Take `steps` steps from the buffer `start`, `taken` steps past the origin, and return the last buffer.

        `start` is left as it was. A padded frame is saved in `out` after `due` steps, and then after each `every`.
        With several `paths`, `noise` has a state for each, and their frames follow one another in `out`.
        """
        layout = self._layout
        saved = 0 if out is None or steps < due else 1 + (paths * steps - due) // every
        needed = paths * STATE_SIZE if noise.dtype == STATE else steps * layout.span
        no_room = out is not None and out.size < saved * layout.frame_size
        if start.size < layout.size or noise.size < needed or no_room:
            raise ValueError("a buffer is too short for these steps")
        if noise.dtype not in self._arguments:
            compiled = _compiled(self._form, noise.dtype)
            used = {name: value for name, value in self._fixed.items() if name in compiled.parameters}
            self._arguments[noise.dtype] = Arguments(compiled).set(**used)
        odd, even, *_ = (buffer for buffer in self._buffers if buffer is not start)
        arguments = self._arguments[noise.dtype].set(start=start, odd=odd, even=even, noise=noise)
        arguments.set(out=out if out is not None and saved else start, every=every, due=due if saved else -1)
        arguments.set(paths=paths, taken=taken, steps=steps).call()
        return odd if steps % 2 else even if steps else start


@lru_cache(maxsize=256)
def _compiled(form: Form, noise_kind: Kind) -> Compiled:
    routine = Routine()
    initial, odd, even, out = (routine.array(name, form.kind) for name in ("start", "odd", "even", "out"))
    first, span, steps = routine.count("first"), routine.count("span"), routine.count("steps")
    due, saved_at = Variable(routine.count("due")), Variable(routine.count("saved_start"))
    with routine.loop(routine.count("paths")) as path, routine.loop(steps) as step:
        from_even = (step % 2).holds("==", 0)
        source = initial.or_else(step.holds("==", 0), even.or_else(from_even, odd))
        target = odd.or_else(from_even, even)
        noise = routine.array("noise", noise_kind) + (path * STATE_SIZE if noise_kind == STATE else step * span)
        with routine.loop(span, TILE) as start:
            _Tile(routine, form, step, start, source + first + start, target + first + start).record(noise)
        ghosts = routine.array("ghosts", WHOLE)
        with routine.loop(routine.count("ghost_count") * 2, 2) as entry:
            (target + first + ghosts[entry]).store((target + first + ghosts[entry + 1]).load(1))
        due.set(due.get() - 1)
        with routine.only_if(due.get().holds("==", 0)):
            (out + saved_at.get()).copy_from(target + 1 + routine.count("saved_start"), routine.count("saved_size"))
            saved_at.set(saved_at.get() + routine.count("frame_size"))
            due.set(routine.count("every"))
    return Compiled(routine)


class _Tile:
    """One step of up to `TILE` sites, in up to three loops: their normals, their reaction, and the update."""

    def __init__(
        self, routine: Routine, form: Form, step: Count, start: Count, source: Pointer, target: Pointer
    ) -> None:
        self.routine, self.form, self.step, self.start = routine, form, step, start
        self.source, self.target = source, target
        self.size = (routine.count("span") - start).at_most(TILE)

    def record(self, noise: Pointer) -> None:
        routine, sigma = self.routine, self.form.sigma
        # A tile is skipped once the steps that are left cannot carry a change from it to this stepper's own part.
        felt_at = self.step + routine.array("distances", WHOLE)[self.start // TILE]
        with routine.only_if(felt_at.holds("<", routine.count("steps"))):
            normals = noise + self.start
            if sigma is not None and noise.kind == STATE:
                normals = routine.array("normals", SINGLE)
                record_normals(routine, noise, normals, self.size, self.form.lanes)
            self._record_update(normals)
        if sigma is not None and noise.kind == STATE:
            with routine.only_if(felt_at.holds(">=", routine.count("steps"))):
                record_bits(routine, noise, None, self.size)  # another thread's tile: pass over its normals

    def _real(self, name: str) -> Vector:
        return self.routine.real(name).to(self.form.kind).spread(self.form.lanes)

    def _values(self, index: Count) -> dict[str, Vector]:
        """What the variables of a formula are, at the sites from `index` on."""
        routine, form = self.routine, self.form
        t = routine.real("origin") + routine.real("dt") * (routine.count("taken") + self.step).as_real()
        places = {name: routine.array(name, form.kind) + self.start for name in form.profiles} | {"u": self.source}
        return {"t": t.to(form.kind)} | {name: (place + index).load(form.lanes) for name, place in places.items()}

    def _record_update(self, normals: Pointer) -> None:
        routine, form, lanes = self.routine, self.form, self.form.lanes
        if reacts := "u" in form.reaction.variables:
            with routine.loop(self.size, lanes) as index:  # apart from the rest, which would crowd the registers
                (self.target + index).store(self._reaction(self._values(index)))
        with routine.loop(self.size, lanes) as index:
            values = self._values(index)
            changes = self._differences(self.source + index, values)
            if reacts:
                changes.append((self.target + index).load(lanes))
            elif form.reaction != number(0):
                changes.append(self._real("dt") * lower(form.reaction, values))
            if form.sigma is not None:
                kick = (normals + index).load(lanes).to(form.kind) * self._real("amplitude")
                changes.append(kick * lower(form.sigma, values))
            # Small changes are summed before they meet u, so that u is rounded once.
            (self.target + index).store(values["u"] + reduce(add, changes))

    def _differences(self, centre: Pointer, values: Mapping[str, Vector]) -> list[Vector]:
        strides = [self.routine.count(f"stride{axis}") for axis in range(self.form.dim - 1)]

        def neighbour(offset: Offset) -> Vector:
            shifts = [stride * cells for stride, cells in zip(strides, offset, strict=False)]
            return _shifted(reduce(add, shifts, centre), offset[-1], self.form.lanes)

        return [
            reduce(add, (neighbour(offset) * weight for offset, weight in taps))
            * (self._real(f"scale{term}") * lower(coefficient, values))
            for term, (coefficient, taps) in enumerate(self.form.terms)
        ]

    def _reaction(self, values: Mapping[str, Vector]) -> Vector:
        """g = dt f(u), or NaN where the step is unstable by the secant of `simulation.stability`."""
        reaction, u = self.form.reaction, values["u"]
        dt, rate = self._real("dt"), lower(reaction, values)
        later = lower(reaction, {**values, "u": u + dt * rate})
        excess = rate * (rate * (1 - self._real("slack")) - later)  # f^2 (dt s - slack)
        trusted = abs(rate).choose(">", self._real("negligible"), excess, 0)
        return dt * trusted.choose(">", 0, math.nan, rate)


def _shifted(row: Pointer, cells: int, lanes: int) -> Vector:
    """The vector at `row + cells`, from two aligned loads, which are quicker than one across cache lines."""
    if not cells:
        return row.load(lanes)
    left = row + -lanes if cells < 0 else row
    return left.load(lanes).shuffled((left + lanes).load(lanes), range(cells % lanes, cells % lanes + lanes))
