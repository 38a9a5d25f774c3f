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
from sherate._util.parallel import map_in_order, thread_pool
from sherate._util.progress import track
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

    @property
    def together(self) -> int:
        """How many paths one call of the kernel may take. Over a short one, Python would take longer than it does."""
        layout, table = self._scheme.layout, self.timetable
        if not (self._scheme.draws_its_noise and isinstance(self.randomness, int)):
            return 0
        return min(UPDATES_A_CALL // (table.steps * layout.span), frames_a_block(layout.padded) // table.frames)

    def load_together(self, paths: int, threads: int) -> Array:
        """The values u[path, time, x, ...] of the first `paths` paths, simulated `together` at a time."""
        scheme, layout, table = self._scheme, self._scheme.layout, self.timetable
        first = self._kept(layout.frame(self._initial))
        require_memory("The whole field", paths * table.frames * first.nbytes, "keep fewer frames, sites or paths")
        values = np.empty((paths, table.frames, *first.shape), self.dtype)
        size = min(self.together, math.ceil(paths / threads))

        def fill(start: int) -> int:
            group = range(start, min(start + size, paths))
            stepper = Stepper(scheme.form, layout, scheme.profiles)
            stepper.set_constants(scheme.constants(table.dt))
            later = np.empty((len(group), table.frames - 1, *layout.padded), layout.kind)
            states = path_states(int(self.randomness), group)
            stepper.run(self._initial, 0, table.steps, states, later, table.every, table.every, len(group))
            if not (finite := np.isfinite(later[:, -1]).reshape(len(group), -1).all(axis=1)).all():
                list(self(group[finite.argmin()]))  # alone, this path raises the error that says where it blew up
            values[start : group.stop, 0], values[start : group.stop, 1:] = first, self._kept(later[layout.visible])
            return len(group)

        with track("Paths", paths) as advance:
            for count in map_in_order(fill, range(0, paths, size), threads):
                advance(count)
        return values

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
