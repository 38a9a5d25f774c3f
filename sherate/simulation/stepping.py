"""Drive solutions with one stream of noise, and hand out their frames in blocks."""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from sherate._util.arrays import Array
from sherate._util.parallel import stop_if_abandoned
from sherate.model.field import frames_a_block
from sherate.simulation._jit import Normals, new_state
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.sheet import coloured

__all__ = ["UPDATES_A_CALL", "NoiseStream", "advance", "blocks", "new_state"]

UPDATES_A_CALL = 2**22  # a few milliseconds: Python's share is small, and Ctrl-C is still prompt
_LEAST_STEPS_A_CALL = 32  # each call checks that the frame is finite, which costs about as much as a step
_BATCH_VALUES = 2**15  # of noise, made at a time


def _random_rows(scheme: Scheme, state: Array, threads: int) -> Generator[Array, None, None]:
    layout, noise = scheme.layout, scheme.equation.noise
    if noise.independent:
        normals = Normals(max(1, _BATCH_VALUES // layout.span) * layout.span, layout.draw)
        while True:
            yield normals.draw(state).reshape(-1, layout.span)
    from sherate.simulation.coloured import coloured_rows  # SciPy is slow to load

    yield from coloured_rows(state, noise, layout, threads)


def _given_rows(scheme: Scheme, z: Array) -> Generator[Array, None, None]:
    layout, steps = scheme.layout, max(1, _BATCH_VALUES // z[0].size)
    for start in range(0, len(z), steps):
        frames = coloured(z[start : start + steps], scheme.equation.noise, scheme.grid)
        rows = np.zeros((len(frames), layout.span))
        layout.free_sites(rows)[...] = frames
        yield rows


class NoiseStream:
    """The noise of one path on the grid of `scheme`. It is the same however the steps are divided between calls."""

    def __init__(self, scheme: Scheme, state: Array, *, threads: int = 1) -> None:
        self._state = state if scheme.draws_its_noise else None  # the kernel then makes the normals as it goes
        self._batches = _random_rows(scheme, state, threads)
        self._rows = np.empty((0, 0))

    @classmethod
    def given(cls, scheme: Scheme, z: Array) -> "NoiseStream":
        """The noise made from the caller's normals z[step, site, ...]."""
        noise = cls(scheme, new_state(0))
        noise._state, noise._batches = None, _given_rows(scheme, z)
        return noise

    def take(self, steps: int, copies: int) -> tuple[int, list[Array]]:
        """Return a number of steps, at most `steps`, and their noise for each of `copies` solutions."""
        if self._state is not None:
            return steps, [self._state, *(self._state.copy() for _ in range(copies - 1))]
        if not len(self._rows):
            self._rows = next(self._batches)
        taken, self._rows = self._rows[:steps], self._rows[steps:]
        return len(taken), [taken] * copies

    def close(self) -> None:
        """Stop any threads that are drawing noise ahead."""
        self._batches.close()


def _steps_a_call(solution: Solution) -> int:
    span, slabs = solution.layout.span, solution.slabs
    steps = max(UPDATES_A_CALL // span, min(_LEAST_STEPS_A_CALL, 64 * UPDATES_A_CALL // span), 1)
    return min(4 * steps, slabs.steps) if slabs else steps


def advance(
    solutions: Sequence[Solution], noise: NoiseStream, dt: float, steps: int, outs: Sequence[Array] = (), every: int = 1
) -> None:
    """Take `steps` steps on shared noise. If `outs` are given, fill them with every `every`-th padded frame."""
    done, most = 0, _steps_a_call(solutions[0])
    while done < steps:
        stop_if_abandoned()
        count, noises = noise.take(min(steps - done, most), len(solutions))
        for member, (solution, own) in enumerate(zip(solutions, noises, strict=True)):
            out = outs[member][done // every :] if outs else None
            solution.advance(dt, count, own, out, every, every - done % every)
        done += count


def blocks(
    solutions: Sequence[Solution], noise: NoiseStream, dt: float, frames: int, every: int = 1
) -> Iterator[list[Array]]:
    """Yield `frames` frames, `every` steps apart and starting with the present one, as a block for each solution."""
    layout = solutions[0].layout
    rows = min(frames_a_block(layout.padded), max(1, 16 * UPDATES_A_CALL // (every * layout.span)), frames)
    stores = [np.empty((rows, *layout.padded), layout.kind) for _ in solutions]
    for store, solution in zip(stores, solutions, strict=True):
        store[0][layout.visible] = solution.frame
    for start in range(0, frames, rows):
        count = min(rows, frames - start)
        known = 1 if start == 0 else 0  # the present frame needs no step
        advance(solutions, noise, dt, (count - known) * every, [store[known:] for store in stores], every)
        yield [store[:count][layout.visible] for store in stores]
