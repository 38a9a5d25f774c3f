"""Apply filters at chosen frames in one pass over a stream of blocks.

One running sum over time serves every filter, and a Fourier transform sums over space, so a filter costs the same
whatever its size. Only the anchors that are under way are held in memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from sherate.core.arrays import Array
from sherate.model.field import frames_a_block
from sherate.model.filter import Differenced, Filter, Stage, Stepped
from sherate.numerics.jit import kernel

_Through = Differenced | Stepped | None


@dataclass(frozen=True, eq=False)
class Placed:
    """A filter at the rising anchor `frames`, each at the flat `sites[anchor, point]`, or by default at every site."""

    filter: Filter
    frames: Array
    sites: Array | None = None


class FilterPlan:
    """What a pass over any path needs. The field is treated as a torus: keep the sites `reach` from an edge."""

    def __init__(self, placed: Sequence[Placed], axes: tuple[Array, ...], dt: float, t_start: float = 0.0) -> None:
        self.placed, self.axes, self.dt, self.t_start = placed, axes, dt, t_start
        self.shape = tuple(axis.size for axis in axes)
        self.batch = max(1, frames_a_block(self.shape) // 8)
        self.parts: list[list[tuple[Stage, Array | None, Array]]] = []
        self.slots = 0
        events: dict[_Through, list[Array]] = {}
        for place in placed:
            # A slot is used again once its anchor is finished, which is at most `batch` anchors after it ends.
            ends = np.searchsorted(place.frames, place.frames + len(place.filter.frames), side="right")
            ring = min(len(ends), int(np.max(ends - np.arange(len(ends)))) + self.batch)
            self.parts.append([])
            for stage in place.filter.stages:
                slots = self.slots + np.arange(len(ends)) % ring
                self.slots += ring
                self.parts[-1].append((stage, self._spectrum(stage), slots))
                for frame, jump in stage.jumps.items():
                    columns = place.frames + frame, slots, -jump, place.frames + min(stage.jumps)
                    events.setdefault(_summed(stage), []).append(np.column_stack(np.broadcast_arrays(*columns)))
        tables = {source: np.concatenate(rows) for source, rows in events.items()}
        self.events = {source: rows[np.argsort(rows[:, 0], kind="stable")] for source, rows in tables.items()}
        last_frames = [place.frames + place.filter.frames.stop for place in placed]
        self.frames = int(max(last[-1] for last in last_frames))
        self.due = sorted(
            (int(last[stop - 1]), number, start, stop)
            for number, last in enumerate(last_frames)
            for start in range(0, len(last), self.batch)
            for stop in [min(start + self.batch, len(last))]
        )

    def _spectrum(self, stage: Stage) -> Array | None:
        return None if stage.weights.size == 1 else np.conj(fft.rfftn(stage.on_torus(self.shape)))


class FilterPass:
    """One path's pass. After `plan.frames` frames are fed, `values[filter]` is [anchor, point] or [anchor, x, ...].

    A value is NaN if its filter reads a NaN.
    """

    def __init__(self, plan: FilterPlan) -> None:
        self._plan, self._fed, self._finished = plan, 0, 0
        size = int(np.prod(plan.shape))
        self._sums = np.zeros((plan.slots, size))
        self._running = {source: (np.zeros(size), np.zeros(size), np.zeros(1, np.int64)) for source in plan.events}
        self.values = [
            np.empty((len(place.frames), *plan.shape) if place.sites is None else place.sites.shape)
            for place in plan.placed
        ]

    def feed(self, block: Array) -> None:
        plan = self._plan
        while len(block) and self._finished < len(plan.due):
            count = plan.due[self._finished][0] - self._fed
            self._accumulate(block[:count])
            block = block[count:]
            while self._finished < len(plan.due) and plan.due[self._finished][0] == self._fed:
                self._finish(*plan.due[self._finished][1:])
                self._finished += 1

    def _accumulate(self, block: Array) -> None:
        plan = self._plan
        for source, events in plan.events.items():
            frames = block
            if source is not None:
                t = plan.t_start + plan.dt * (self._fed + np.arange(len(block)))
                frames = source.apply(block.astype(float), plan.axes, t.reshape(-1, *[1] * len(plan.axes)))
            _run(frames.reshape(len(block), -1), self._fed, events, *self._running[source], self._sums)
        self._fed += len(block)

    def _finish(self, number: int, start: int, stop: int) -> None:
        plan, space = self._plan, tuple(range(1, len(self._plan.shape) + 1))
        total, modes = np.zeros((stop - start, *plan.shape)), []
        for stage, spectrum, slots in plan.parts[number]:
            frames = self._sums[slots[start:stop]].reshape(total.shape)
            self._sums[slots[start:stop]] = 0
            if stage.through is not None and _summed(stage) is None:
                frames = stage.through.apply(frames, plan.axes, 0.0)
            if spectrum is None:
                total += stage.weights.item() * frames
                continue
            if (missing := np.isnan(frames)).any():
                frames[missing] = 0
                support = np.conj(fft.rfftn(stage.on_torus(plan.shape) != 0))
                total[fft.irfftn(fft.rfftn(missing, axes=space) * support, plan.shape, space) > 0.5] = np.nan
            modes.append(fft.rfftn(frames, axes=space) * spectrum)
        if modes:
            total += fft.irfftn(np.sum(modes, axis=0), plan.shape, space)
        sites = plan.placed[number].sites
        picked = total if sites is None else np.take_along_axis(total.reshape(len(total), -1), sites[start:stop], 1)
        self.values[number][start:stop] = picked


def _summed(stage: Stage) -> _Through:
    """What must be applied to each frame; an operator that is constant in time is applied to their sum instead."""
    return stage.through if stage.through is not None and "t" in stage.through.operator.variables else None


@kernel
def _run(frames: Array, first: int, events: Array, total: Array, spoilt: Array, cursor: Array, sums: Array) -> None:
    """Add `frames` to `total`; at each event (frame, slot, factor, since), add factor * total to that slot of `sums`.

    `spoilt` holds the end of the latest stretch between events in which each site had a NaN.
    """
    stretch, done = np.zeros(total.size), 0
    while True:
        pending = cursor[0] < len(events) and events[cursor[0], 0] <= first + len(frames)
        stop = int(events[cursor[0], 0]) - first if pending else len(frames)
        if stop > done:
            stretch[:] = 0
            for j in range(done, stop):
                row = frames[j]
                for i in range(stretch.size):
                    stretch[i] += row[i]
            for i in range(stretch.size):
                known = stretch[i] == stretch[i]
                total[i] += stretch[i] if known else 0.0
                spoilt[i] = spoilt[i] if known else first + stop
            done = stop
        if not pending:
            return
        slot, factor, since = sums[int(events[cursor[0], 1])], events[cursor[0], 2], events[cursor[0], 3]
        for i in range(total.size):
            slot[i] += factor * total[i] if spoilt[i] <= since else np.nan
        cursor[0] += 1
