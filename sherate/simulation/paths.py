"""The paths of one run, each simulated on request."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from sherate._util.arrays import Array, Index
from sherate.model.equation import Equation
from sherate.model.grid import Grid
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stability import Stability
from sherate.simulation.stepping import Noise, blocks, new_state
from sherate.simulation.timetable import Timetable


@dataclass(frozen=True, eq=False)
class Paths:
    """The `blocks` of a simulated field. `randomness` is the seed, or the caller's normals [path, step, site, ...]."""

    equation: Equation
    grid: Grid
    stability: Stability
    timetable: Timetable
    randomness: int | Array
    stride: int
    dtype: str

    def __reduce__(self) -> tuple[Any, ...]:
        return Paths, tuple(getattr(self, field.name) for field in fields(self))  # machine code is made again

    def __call__(self, path: int) -> Iterator[Array]:
        scheme, table = self._initial.scheme, self.timetable
        try:
            solution = self._idle.pop()
            solution.return_to(self._initial)
        except IndexError:
            solution = Solution(scheme, self._initial.frame)
        if isinstance(self.randomness, int):
            noise = Noise(scheme, new_state(self.randomness, int(path)))
        else:
            noise = Noise.given(scheme, self.randomness[path])
        kept: Index = (..., *[slice(None, None, self.stride)] * self.grid.dim)
        for (block,) in blocks([solution], noise, table.dt, table.frames, table.every):
            yield block[kept]
        self._idle.append(solution)

    @cached_property
    def _initial(self) -> Solution:
        given = not isinstance(self.randomness, int)
        scheme = Scheme(self.equation, self.grid, np.dtype(self.dtype), stability=self.stability, given_noise=given)
        return Solution(scheme, self.equation.initial_frame(self.grid))

    @cached_property
    def _idle(self) -> list[Solution]:
        """Solutions that have finished a path, and whose buffers can serve another."""
        return []
