"""The inner loop of (12), recorded once for each form of the equation:

    u <- u + sum over terms of scale * coefficient * difference(u) + dt f(u) + amplitude * sigma(u) * normal

A frame is a flat array with a ghost site at each end of each direction, so one loop serves every dimension and
boundary. The loop also writes over ghosts and a little past the end; a table of copies then restores the ghosts.
`simulation.reference` is the same step in plain NumPy.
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
from sherate.simulation._jit.layout import Layout, aligned
from sherate.simulation._jit.lowering import lower
from sherate.simulation._jit.machine_code import Arguments, Compiled
from sherate.simulation._jit.routine import Count, Pointer, Routine, Variable
from sherate.simulation._jit.simd import SINGLE, WHOLE, Kind, Vector
from sherate.simulation._jit.streams import STATE, STATE_SIZE, record_bits, record_normals

TILE = 512  # sites taken through all the passes together, so that they stay in the first-level cache
_FORMULA_BYTES = 512  # a formula is a long chain of dependent instructions; this many at once keep the CPU busy
_STENCIL_LANES = 16


@dataclass(frozen=True)
class Form:
    """What the machine code depends on. Sizes, steps and constant factors are arguments instead.

    A term is a coefficient and the taps of a difference. Coefficients and the reaction are formulas in t and in
    `profiles`, the names of arrays over the sites. `sigma` is None if there is no noise.
    """

    kind: Kind
    dim: int
    draw: int
    terms: tuple[tuple[Expression, tuple[tuple[Offset, float], ...]], ...]
    profiles: tuple[str, ...]
    sigma: Expression | None
    reaction: Expression


class Stepper:
    """A buffer `now`, and the machine code that moves it on in time. Each thread needs its own.

    The noise is a stream's state, from which the kernel draws white noise, or else rows [step, span] of numbers.
    A stepper for part of the grid has `distances`, the number of steps in which each tile can affect that part, and
    `places`, the part itself in a padded frame.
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
        self.now, self._next = layout.buffer(), layout.buffer()
        places = places or range(layout.frame_size)
        self._fixed: dict[str, Array | float] = {
            **profiles,
            **{f"stride{axis}": stride for axis, stride in enumerate(layout.strides[:-1])},
            "first": layout.first,
            "span": layout.span,
            "normals": aligned(TILE, SINGLE),
            "kicks": aligned(TILE, form.kind),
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

    def run(self, taken: int, steps: int, noise: Array, out: Array | None = None, every: int = 0, due: int = 0) -> None:
        """Take `steps` steps after the first `taken`. Save a padded frame after `due`, and then after each `every`."""
        saved = 0 if out is None or steps < due else 1 + (steps - due) // every
        self._call(noise, 1, taken, steps, self.now if out is None else out, saved, every, due if saved else -1, None)
        if steps % 2:
            self.now, self._next = self._next, self.now

    def run_paths(self, initial: Array, states: Array, out: Array, every: int) -> None:
        """Start from the buffer `initial` once for each state, and fill `out[path, frame]` with the later frames."""
        self._call(states, len(states), 0, out.shape[1] * every, out, len(states) * out.shape[1], every, every, initial)

    def _call(
        self,
        noise: Array,
        paths: int,
        taken: int,
        steps: int,
        out: Array,
        saved: int,
        every: int,
        due: int,
        initial: Array | None,
    ) -> None:
        layout = self._layout
        noise_size = paths * STATE_SIZE if noise.dtype == STATE else steps * layout.span
        if noise.size < noise_size or out.size < saved * layout.frame_size:
            raise ValueError("the noise, or the room for frames, is too short for these steps")
        if noise.dtype not in self._arguments:
            compiled = _compiled(self._form, noise.dtype)
            used = {name: value for name, value in self._fixed.items() if name in compiled.parameters}
            self._arguments[noise.dtype] = Arguments(compiled).set(**used)
        arguments = self._arguments[noise.dtype].set(now=self.now, next=self._next, noise=noise, out=out)
        arguments.set(initial=self.now if initial is None else initial, restart=0 if initial is None else layout.size)
        arguments.set(paths=paths, taken=taken, steps=steps, every=every, due=due).call()


@lru_cache(maxsize=256)
def _compiled(form: Form, noise_kind: Kind) -> Compiled:
    routine = Routine()
    now, following, out = (routine.array(name, form.kind) for name in ("now", "next", "out"))
    first, span, steps = routine.count("first"), routine.count("span"), routine.count("steps")
    due, saved_at = Variable(routine.count("due")), Variable(routine.count("saved_start"))
    with routine.loop(routine.count("paths")) as path:
        now.copy_from(routine.array("initial", form.kind), routine.count("restart"))
        with routine.loop(steps) as step:
            even = (step % 2).holds("==", 0)
            source, target = now.or_else(even, following), following.or_else(even, now)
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
    """One step of up to `TILE` sites, in three short loops: normals, sigma times normals, and the rest."""

    def __init__(
        self, routine: Routine, form: Form, step: Count, start: Count, source: Pointer, target: Pointer
    ) -> None:
        self.routine, self.form, self.step, self.start = routine, form, step, start
        self.source, self.target = source, target
        self.size = (routine.count("span") - start).at_most(TILE)

    def record(self, noise: Pointer) -> None:
        routine, sigma = self.routine, self.form.sigma
        felt_at = self.step + routine.array("distances", WHOLE)[self.start // TILE]
        with routine.only_if(felt_at.holds("<", routine.count("steps"))):
            self._record_update(None if sigma is None else self._record_kicks(sigma, noise))
        if sigma is not None and noise.kind == STATE:
            with routine.only_if(felt_at.holds(">=", routine.count("steps"))):
                record_bits(routine, noise, None, self.size)  # another thread's tile: pass over its normals

    def _real(self, name: str, lanes: int) -> Vector:
        return self.routine.real(name).to(self.form.kind).spread(lanes)

    def _record_kicks(self, sigma: Expression, noise: Pointer) -> Pointer:
        routine, form = self.routine, self.form
        if noise.kind == STATE:
            normals = routine.array("normals", SINGLE)
            record_normals(routine, noise, normals, self.size, form.draw)
        else:
            normals = noise + self.start
        if sigma == number(1):
            return normals
        kicks, lanes = routine.array("kicks", form.kind), min(_FORMULA_BYTES // form.kind.itemsize, form.draw)
        with routine.loop(self.size, lanes) as index:
            size = lower(sigma, {"u": (self.source + index).load(lanes)})
            (kicks + index).store((normals + index).load(lanes).to(form.kind) * size)
        return kicks

    def _record_update(self, kicks: Pointer | None) -> None:
        routine, form = self.routine, self.form
        plain = not any(coefficient.operands for coefficient, _ in form.terms) and not form.reaction.operands
        lanes = _STENCIL_LANES if plain else 2 * _STENCIL_LANES
        t = routine.real("origin") + routine.real("dt") * (routine.count("taken") + self.step).as_real()
        with routine.loop(self.size, lanes) as index:
            values = {name: (routine.array(name, form.kind) + self.start + index).load(lanes) for name in form.profiles}
            values |= {"t": t.to(form.kind).spread(lanes), "u": (self.source + index).load(lanes)}
            changes = self._differences(self.source + index, lanes, values)
            if form.reaction != number(0):
                changes.insert(0, self._reaction(values))
            if kicks is not None:
                changes.insert(0, (kicks + index).load(lanes).to(form.kind) * self._real("amplitude", lanes))
            # Small changes are summed before they meet u, so that u is rounded once.
            (self.target + index).store(values["u"] + reduce(add, changes))

    def _differences(self, centre: Pointer, lanes: int, values: Mapping[str, Vector]) -> list[Vector]:
        strides = [self.routine.count(f"stride{axis}") for axis in range(self.form.dim - 1)]

        def neighbour(offset: Offset) -> Vector:
            shifts = [stride * cells for stride, cells in zip(strides, offset, strict=False)]
            return reduce(add, shifts, centre + offset[-1]).load(lanes)

        return [
            reduce(add, (neighbour(offset) * weight for offset, weight in taps))
            * (self._real(f"scale{term}", lanes) * lower(coefficient, values))
            for term, (coefficient, taps) in enumerate(self.form.terms)
        ]

    def _reaction(self, values: Mapping[str, Vector]) -> Vector:
        """g = dt f(u), or NaN where the step is unstable by the secant of `simulation.stability`."""
        reaction, u = self.form.reaction, values["u"]
        dt, rate = self._real("dt", u.lanes), lower(reaction, values)
        if "u" not in reaction.variables:
            return dt * rate
        later = lower(reaction, {**values, "u": u + dt * rate})
        excess = rate * (rate * (1 - self._real("slack", u.lanes)) - later)  # f^2 (dt s - slack)
        trusted = abs(rate).choose(">", self._real("negligible", u.lanes), excess, 0)
        return dt * trusted.choose(">", 0, math.nan, rate)
