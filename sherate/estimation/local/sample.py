"""A bounded sample of a field, on which everything but the curves themselves is fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sherate._util.arrays import Array
from sherate._util.parallel import map_in_order, stop_if_abandoned
from sherate._util.progress import track
from sherate.model.field import Field
from sherate.numerics.jit import kernel

_VALUES = 2**22  # in the sample; this bounds the memory and the time of stages 1 to 3
_RUN_FRAMES = 17, 513  # the range of a run's greatest length, which is the shorter the larger a frame is
_LEAST_PATHS = 4
COMPARED_PATHS = 16  # up to so many measured paths or records are each looked at by themselves
_SETTLED = 1.4  # the factor within which the roughness of a settled field stays


@dataclass(frozen=True, eq=False)
class Sample:
    """`runs` of frames [time, x, ...], spread evenly over the field from frame `start` on.

    `sums[third, (count, total), site]` are those of each site's known values, in each third of the record, and
    `extremes` are the least and the greatest value that was read.
    """

    runs: list[Array]
    start: int
    sums: Array
    extremes: Array


def draw_sample(field: Field, threads: int | None = None) -> Sample:
    """A simulation's paths are alike, so a few of them serve. Of any other field, every path is read."""
    start, sites = settling_time(field), math.prod(field.frame_shape)
    a_path = (field.frames - start) * sites
    paths = min(field.paths, max(_LEAST_PATHS, math.ceil(_VALUES / a_path))) if field.provenance else field.paths
    longest = int(np.clip(_VALUES // (int(np.clip(paths, _LEAST_PATHS, COMPARED_PATHS)) * sites), *_RUN_FRAMES))
    edges = np.linspace(start, field.frames, math.ceil((field.frames - start) / longest) + 1).round().astype(int)
    times = list(pairwise(edges.tolist()))
    count = min(len(times) * paths, math.ceil(len(times) * _VALUES / a_path))
    chosen = [(n % paths, *times[(2 * n + 1) * len(times) // (2 * count)]) for n in range(count)]

    with track("Sampling", paths * field.frames) as advance:

        def read(path: int) -> tuple[list[Array], Array, Array]:
            wanted = [(first, stop) for owner, first, stop in chosen if owner == path]
            runs = [np.empty((stop - first, *field.frame_shape)) for first, stop in wanted]
            sums, extremes, done = np.zeros((3, 2, sites)), np.array([np.inf, -np.inf]), 0
            for block in field.blocks(path):
                stop_if_abandoned()
                for run, (first, stop) in zip(runs, wanted, strict=True):
                    if (low := max(first, done)) < (high := min(stop, done + len(block))):
                        run[low - first : high - first] = block[low - done : high - done]
                thirds = (done + np.arange(len(block)) - start) * 3 // (field.frames - start)
                _add_by_site(np.asarray(block, float).reshape(len(block), -1), thirds, sums, extremes)
                done += len(block)
                advance(len(block))
            return runs, sums, extremes

        runs, sums, extremes = zip(*map_in_order(read, range(paths), threads), strict=True)
    known = [run for part in runs for run in part if not np.isnan(run).all()]
    return Sample(known, start, np.sum(sums, axis=0), np.array([np.min(extremes), np.max(extremes)]))


def thinned(arrays: Sequence[Array], size: int) -> Array:
    """About `size` of the arrays' elements, flat. Arrays of the same shapes give the same places."""
    step = max(1, sum(array.size for array in arrays) // size)
    while math.gcd(step, arrays[0][0].size) > 1:  # so that every site gets its turn
        step += 1
    return np.concatenate([array.ravel()[::step] for array in arrays])


def settling_time(field: Field) -> int:
    """How many frames to drop: twice as many as the field's roughness takes to stop changing fast.

    A jump in the initial value fades as a power of time, and the noise's own roughness builds up as one. So a frame
    is compared with those up to four times as old. At most a quarter of the frames go.
    """
    paths = 1 if field.provenance else min(field.paths, COMPARED_PATHS)
    found = [_settling(field, path, max(64, _VALUES // math.prod(field.frame_shape) // paths)) for path in range(paths)]
    return min(max(frames for frames, _ in found), min(most for _, most in found))


def _settling(field: Field, path: int, left: int) -> tuple[int, int]:
    """The frames to drop from one path, by its first `left`; and the most that it can spare."""
    parts = []
    for block in field.blocks(path):
        bends = np.abs(np.diff(block[:left, ..., ::2], 2)).reshape(len(block[:left]), -1)
        known = np.sum(~np.isnan(bends), 1)
        parts.append(np.nansum(bends, 1)[known > 0] / known[known > 0])
        if (left := left - len(block)) <= 0:
            break
    roughness, frame = np.concatenate(parts), 0
    most = roughness.size // 4
    while 2 * frame < most:
        now, later = np.median(roughness[frame : frame + 1 + frame // 4]), np.median(roughness[frame : 4 * frame + 64])
        if max(now, later) <= math.sqrt(_SETTLED) * min(now, later):
            return 2 * frame, most
        frame += 1 + frame // 4
    return most, most


@kernel
def _add_by_site(frames: Array, thirds: Array, sums: Array, extremes: Array) -> None:
    """Update `Sample.sums` and `extremes`. `thirds` says where each frame lies, and is negative for a dropped one."""
    for t in range(len(frames)):
        if thirds[t] >= 0:
            count, total, frame = sums[thirds[t], 0], sums[thirds[t], 1], frames[t]
            for x in range(frame.size):
                known = frame[x] == frame[x]
                count[x] += known
                total[x] += frame[x] if known else 0.0
            low, high = extremes
            for value in frame:
                low, high = value if value < low else low, value if value > high else high
            extremes[0], extremes[1] = low, high
