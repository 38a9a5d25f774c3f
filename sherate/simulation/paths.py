"""The paths of one run, each simulated on request."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sherate._util.arrays import Array, Index
from sherate._util.errors import BlowUpError, require_memory
from sherate._util.parallel import map_in_order, thread_count, thread_pool
from sherate._util.progress import Advance, track
from sherate.model.equation import Equation
from sherate.model.field import frames_a_block
from sherate.model.grid import Grid
from sherate.simulation._jit import DOUBLE, SINGLE, Stepper, path_states
from sherate.simulation.precision import single_is_safe
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.slabs import Slabs, slab_count
from sherate.simulation.stability import Stability
from sherate.simulation.stepping import UPDATES_A_CALL, NoiseStream, blocks, new_state
from sherate.simulation.timetable import Timetable


@dataclass(frozen=True, eq=False)
class Paths:
    """The `blocks` of a simulated field.

    `randomness` is the seed, or the caller's normals [path, step, site, ...]. `threads` threads share each path.
    """

    equation: Equation
    grid: Grid
    stability: Stability
    timetable: Timetable
    randomness: int | Array
    stride: int
    dtype: str
    threads: int = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, tuple(getattr(self, field.name) for field in fields(self))  # machine code is made again

    def __call__(self, path: int) -> Iterator[Array]:
        scheme, table = self._scheme, self.timetable
        try:
            solution = self._idle.pop()
            solution.restart(self._initial)
        except IndexError:
            solution = Solution(scheme, scheme.layout.frame(self._initial))
        with ExitStack() as threads:
            if isinstance(self.randomness, int):
                state = new_state(self.randomness, int(path))
                noise = threads.enter_context(closing(NoiseStream(scheme, state, threads=self.threads)))
                if scheme.draws_its_noise and (count := slab_count(scheme.layout, self.threads)) > 1:
                    pool = threads.enter_context(thread_pool(count - 1))
                    solution.slabs = Slabs(scheme.form, scheme.layout, scheme.profiles, count, pool)
            else:
                noise = NoiseStream.given(scheme, self.randomness[path])
            for (block,) in blocks([solution], noise, table.dt, table.frames, table.every):
                yield self._kept(block)
        self._idle.append(solution)

    def load(self, paths: int, threads: int | None) -> Array:
        """The values u[path, time, x, ...] of the first `paths` paths.

        Short paths go to the kernel many at a time, since Python would otherwise take longer over each than it does.
        """
        scheme, table = self._scheme, self.timetable
        first = self._kept(scheme.layout.frame(self._initial))
        shape = (paths, table.frames, *first.shape)
        remedy = "keep fewer frames, sites or paths, or read it in blocks"
        require_memory("The whole field", math.prod(shape) * first.itemsize, remedy)
        values = np.empty(shape, self.dtype)
        together = min(
            UPDATES_A_CALL // (table.steps * scheme.layout.span),
            frames_a_block(scheme.layout.padded) // table.frames,
            math.ceil(paths / thread_count(threads)),
        )
        together = max(1, together) if scheme.draws_its_noise and isinstance(self.randomness, int) else 1
        with track("Paths", paths * table.frames) as advance:

            def fill(start: int) -> None:
                group = range(start, min(start + together, paths))
                if together > 1 and self._fill_together(values, group):
                    advance(len(group) * table.frames)
                else:
                    self._fill_singly(values, group, advance)

            list(map_in_order(fill, range(0, paths, together), min(thread_count(threads), paths)))
        return values

    def _fill_singly(self, values: Array, group: range, advance: Advance) -> None:
        for path in group:
            frame = 0
            for block in self(path):
                values[path, frame : frame + len(block)] = block
                frame += len(block)
                advance(len(block))

    def _fill_together(self, values: Array, group: range) -> bool:
        """Return False if a path blew up; it must then be run singly, to find where."""
        scheme, layout, table = self._scheme, self._scheme.layout, self.timetable
        stepper = Stepper(scheme.form, layout, scheme.profiles)
        stepper.set_constants(scheme.constants(table.dt))
        later = np.empty((len(group), table.frames - 1, *layout.padded), layout.kind)
        states = path_states(int(self.randomness), group)
        stepper.run(self._initial, 0, table.steps, states, later, table.every, table.every, len(group))
        if not np.isfinite(later[:, -1]).all():
            return False
        values[group.start : group.stop, 0] = self._kept(layout.frame(self._initial))
        values[group.start : group.stop, 1:] = self._kept(later[layout.visible])
        return True

    def _kept(self, frames: Array) -> Array:
        sites: Index = (..., *[slice(None, None, self.stride)] * self.grid.dim)
        if frames.dtype == self.dtype:
            return frames[sites]
        if (largest := abs(frames[sites]).max()) > np.finfo(self.dtype).max:
            raise BlowUpError(f"The field reached |u| = {largest:.3g}, which {self.dtype} cannot hold; use float64.")
        return frames[sites].astype(self.dtype)

    @cached_property
    def _scheme(self) -> Scheme:
        dt, t_end = self.timetable.dt, self.timetable.dt * self.timetable.steps
        single = (
            self.dtype == "float32"
            and isinstance(self.randomness, int)  # the caller's normals may be small, or 0
            and single_is_safe(self.equation, self.grid, self.equation.initial_frame(self.grid), dt, t_end)
        )
        return Scheme(self.equation, self.grid, SINGLE if single else DOUBLE, stability=self.stability)

    @cached_property
    def _initial(self) -> Array:
        return self._scheme.layout.buffer(self.equation.initial_frame(self.grid))

    @cached_property
    def _idle(self) -> list[Solution]:
        """Solutions that have finished a path, and whose buffers can serve another."""
        return []
