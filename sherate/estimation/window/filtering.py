"""Apply filters at chosen frames in one pass over a stream of blocks.

A stage's weight in time is a step function, so summation by parts leaves at most four terms:

    sum_j share(j) u_j = - sum_j jump(j) U_j,    U_j = u_0 + ... + u_(j-1),    jump(j) = share(j) - share(j - 1).

One running sum U serves every filter, and a Fourier transform sums over space, so a filter costs the same whatever its
size. Each term is an *event*, which adds a multiple of U to a *slot* the size of a frame. Only the anchors that are
under way have slots. A *hold* is a stretch of a stage over which the operator's coefficients are held still.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import fft

from sherate._util.arrays import Array
from sherate.model.field import frames_a_block
from sherate.model.filter import Filter, Stage
from sherate.numerics.jit import kernel

_HOLDS = 16


@dataclass(frozen=True, eq=False)
class Placed:
    """A filter at the rising anchor `frames`, each at the flat `sites[anchor, point]`, or by default at every site."""

    filter: Filter
    frames: Array
    sites: Array | None = None


@dataclass(frozen=True, eq=False)
class _Part:
    """A stage, summed in `slots[anchor, hold]`. `t[anchor, hold]` is the middle of each hold."""

    stage: Stage
    spectrum: Array | None
    slots: Array
    t: Array


class FilterPlan:
    """What a pass over any path needs. The field is treated as a torus: keep the sites `reach` from an edge.

    An operator is applied to sums of frames. If it depends on t, it is held still over each sixteenth of a stage.

    Attributes
    ----------
    events
        Rows (j, slot, -jump(j), the first frame of the slot's hold), in order of the frame j.
    due
        (frames, filter, anchors), in order: after so many frames, that filter is complete at those anchors.
    slots, frames
        How many of each a pass needs.
    """

    def __init__(self, placed: Sequence[Placed], axes: tuple[Array, ...], dt: float, t_start: float = 0.0) -> None:
        self.placed, self.axes, self.shape = placed, axes, tuple(axis.size for axis in axes)
        batch = max(1, frames_a_block(self.shape) // 8)  # anchors that share one call of the Fourier transform
        self.parts: list[list[_Part]] = []
        self.due: list[tuple[int, int, slice]] = []
        self.slots, events = 0, []
        for number, place in enumerate(placed):
            frames, count = place.frames, len(place.frames)
            # A slot is used again once its anchor is finished, which is at most `batch` anchors after it ends.
            under_way = np.searchsorted(frames, frames + len(place.filter.frames), side="right") - np.arange(count)
            at_once = min(count, int(under_way.max()) + batch)
            self.parts.append([])
            for stage in place.filter.stages:
                holds = _holds(stage)
                slots = self.slots + (np.arange(count) % at_once * len(holds))[:, None] + np.arange(len(holds))
                self.slots += at_once * len(holds)
                t = t_start + dt * np.add.outer(frames, [(hold.start + hold.stop - 1) / 2 for hold in holds])
                spectrum = None if stage.weights.size == 1 else np.conj(fft.rfftn(stage.on_torus(self.shape)))
                self.parts[-1].append(_Part(stage, spectrum, slots, t.reshape(*t.shape, *[1] * len(axes))))
                events += [
                    np.column_stack([frames + frame, slot, np.full(count, -jump), frames + min(hold.jumps)])
                    for hold, slot in zip(holds, slots.T, strict=True)
                    for frame, jump in hold.jumps.items()
                ]
            batches = [slice(start, start + batch) for start in range(0, count, batch)]
            self.due += [(int(frames[some][-1]) + place.filter.frames.stop, number, some) for some in batches]
        self.due.sort(key=lambda due: due[0])
        table = np.concatenate(events)
        self.events, self.frames = table[np.argsort(table[:, 0], kind="stable")], self.due[-1][0]


def _holds(stage: Stage) -> list[Stage]:
    if stage.through is None or "t" not in stage.through.operator.variables:
        return [stage]
    inner = np.linspace(stage.start, stage.stop, _HOLDS + 1)[1:-1].round()
    edges = np.unique(np.clip([stage.start, *inner, stage.stop], stage.start, stage.stop))
    return [Stage(stage.weights, start, stop, stage.through) for start, stop in pairwise(edges)]


class FilterPass:
    """One path's pass. After `plan.frames` frames are fed, `values[filter]` is [anchor, point] or [anchor, x, ...].

    A value is NaN if its filter reads a NaN.
    """

    def __init__(self, plan: FilterPlan) -> None:
        self._plan, self._fed, self._finished = plan, 0, 0
        size = math.prod(plan.shape)
        self._sums, self._total, self._spoilt = np.zeros((plan.slots, size)), np.zeros(size), np.zeros(size)
        self._cursor = np.zeros(1, np.int64)  # the next event
        self.values = [
            np.empty((len(place.frames), *plan.shape) if place.sites is None else place.sites.shape)
            for place in plan.placed
        ]

    def feed(self, block: Array) -> None:
        due = self._plan.due
        while len(block) and self._finished < len(due):
            wanted = due[self._finished][0] - self._fed
            frames, block = block[:wanted], block[wanted:]
            state = self._total, self._spoilt, self._cursor, self._sums
            _accumulate(*_as_rows(frames), self._fed, self._plan.events, *state)
            self._fed += len(frames)
            while self._finished < len(due) and due[self._finished][0] == self._fed:
                self._finish(*due[self._finished][1:])
                self._finished += 1

    def _finish(self, number: int, anchors: slice) -> None:
        """Turn a filter's sums over time into its values at these anchors, and clear their slots."""
        plan, space = self._plan, tuple(range(1, len(self._plan.shape) + 1))
        total, modes = np.zeros((len(plan.placed[number].frames[anchors]), *plan.shape)), []
        for part in plan.parts[number]:
            stage, slots = part.stage, part.slots[anchors]
            held = self._sums[slots].reshape(*slots.shape, *plan.shape)
            self._sums[slots] = 0
            frames = (stage.through.apply(held, plan.axes, part.t[anchors]) if stage.through else held).sum(1)
            if part.spectrum is None:
                total += stage.weights.item() * frames
                continue
            if (missing := np.isnan(frames)).any():  # a transform would spread a NaN to every site
                frames[missing] = 0
                support = np.conj(fft.rfftn(stage.on_torus(plan.shape) != 0))
                total[fft.irfftn(fft.rfftn(missing, axes=space) * support, plan.shape, space) > 0.5] = np.nan
            modes.append(fft.rfftn(frames, axes=space) * part.spectrum)
        if modes:
            total += fft.irfftn(np.sum(modes, axis=0), plan.shape, space)
        sites = plan.placed[number].sites
        picked = total if sites is None else np.take_along_axis(total.reshape(len(total), -1), sites[anchors], 1)
        self.values[number][anchors] = picked


def _as_rows(frames: Array) -> tuple[Array, int]:
    """The values from the first of `frames` to the last as one vector, and how far apart the frames start in it.

    The simulator's frames have ghost sites between them, which would keep a loop over the block from vectorising.
    """
    rows = frames.reshape(len(frames), -1)
    if rows.strides[1] != rows.itemsize or rows.strides[0] <= 0 or rows.strides[0] % rows.itemsize:
        rows = rows.copy()
    pitch = rows.strides[0] // rows.itemsize
    return as_strided(rows, ((len(rows) - 1) * pitch + rows.shape[1],), (rows.itemsize,), writeable=False), pitch


@kernel
def _accumulate(
    values: Array, pitch: int, first: int, events: Array, total: Array, spoilt: Array, cursor: Array, sums: Array
) -> None:
    """Add the frames, numbered from `first`, to the running sum `total`, and carry out the events among them.

    `total` skips NaNs. `spoilt` is the end of the latest stretch between events in which each site had one, and a slot
    whose hold began before then becomes NaN there.
    """
    stretch, done, count = np.zeros(total.size), 0, (values.size - total.size) // pitch + 1
    while True:
        pending = cursor[0] < len(events) and events[cursor[0], 0] <= first + count
        stop = int(events[cursor[0], 0]) - first if pending else count
        if stop > done:
            stretch[:] = 0
            for j in range(done, stop):
                row = values[j * pitch : j * pitch + total.size]
                for i in range(stretch.size):
                    stretch[i] += row[i]
            for i in range(stretch.size):
                known = stretch[i] == stretch[i]  # not NaN
                total[i] += stretch[i] if known else 0.0
                spoilt[i] = spoilt[i] if known else first + stop
            done = stop
        if not pending:
            return
        slot, factor, since = sums[int(events[cursor[0], 1])], events[cursor[0], 2], events[cursor[0], 3]
        for i in range(total.size):
            slot[i] += factor * total[i] if spoilt[i] <= since else np.nan
        cursor[0] += 1
