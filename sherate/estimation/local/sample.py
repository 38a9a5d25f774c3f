"""A bounded sample of a field, from which the residual, the solver and the model check are fitted."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sherate._util.arrays import Array
from sherate._util.parallel import map_in_order, stop_if_abandoned
from sherate._util.progress import track
from sherate.model.field import Field

_TILE_FRAMES, _TILE_SITES = 256, 1024
_LEAST_VALUES, _MOST_VALUES = 2**21, 2**23  # a field ten times larger than the first gets a larger sample
_HEAD_VALUES, _LEAST_PATHS = 2**22, 4
_SETTLED = 1.4
_STUCK_FRAMES, _MOST_STUCK = 32, 0.2


@dataclass(frozen=True, eq=False)
class Sample:
    """`tiles` [time, x] spread evenly over the field. `low` and `high` bound the values seen from frame `start` on."""

    tiles: list[Array]
    start: int
    low: float
    high: float

    def thinned(self, values: int) -> list[Array]:
        """A few runs of frames from every tile, with about `values` values in all."""
        share = values / sum(tile.size for tile in self.tiles)
        step = max(1, math.floor(len(self.tiles) / 64))
        return [tile[: max(4, math.ceil(share * step * len(tile)))] for tile in self.tiles[::step]]


def draw_sample(field: Field, threads: int | None = None) -> Sample:
    """Read enough paths to fill the sample. A field in several dimensions gives lines along its last axis."""
    start, sites = settling_time(field), field.frame_shape[-1]
    late = max(start, min(field.frames // 16, _TILE_FRAMES))  # covariances feel the start for longer than r^2 does
    times = _cuts(late, field.frames, _TILE_FRAMES)
    places = [(line, cut) for line in range(math.prod(field.frame_shape[:-1])) for cut in _cuts(0, sites, _TILE_SITES)]
    a_path = (field.frames - late) * math.prod(field.frame_shape)
    budget = min(max(a_path * field.paths // 10, _LEAST_VALUES), _MOST_VALUES)
    paths = min(field.paths, max(_LEAST_PATHS, math.ceil(budget / a_path)))
    total = paths * len(times) * len(places)
    count = min(total, math.ceil(total * budget / (paths * a_path)))
    wanted: dict[int, list[tuple[slice, int, slice]]] = defaultdict(list)
    for number in range(count):
        time, rest = divmod((2 * number + 1) * total // (2 * count), paths * len(places))
        path, place = divmod((rest + time) % (paths * len(places)), len(places))
        wanted[path].append((times[time], *places[place]))

    with track("Sampling", len(wanted) * field.frames) as advance:

        def read(path: int) -> tuple[list[Array], float, float]:
            tiles = [np.empty((when.stop - when.start, cut.stop - cut.start)) for when, _, cut in wanted[path]]
            done, low, high = 0, math.inf, -math.inf
            for block in field.blocks(path):
                stop_if_abandoned()
                lines = block.reshape(len(block), -1, sites)
                for tile, (when, line, cut) in zip(tiles, wanted[path], strict=True):
                    if (first := max(when.start, done)) < (stop := min(when.stop, done + len(block))):
                        tile[first - when.start : stop - when.start] = lines[first - done : stop - done, line, cut]
                kept = block[max(0, start - done) :]
                low = np.fmin.reduce(kept, axis=None, initial=low)
                high = np.fmax.reduce(kept, axis=None, initial=high)
                done += len(block)
                advance(len(block))
            return tiles, float(low), float(high)

        tiles, lows, highs = zip(*map_in_order(read, sorted(wanted), threads), strict=True)
    return Sample([tile for part in tiles for tile in part], start, min(lows), max(highs))


def without_stuck_sites(field: Field) -> Field:
    """Treat as missing any inner site that holds one value throughout the first frames, as a dead sensor does."""
    head = np.concatenate(list(_head(field)))
    stuck = np.all(head == head[0], axis=0) & (len(head) >= _STUCK_FRAMES)
    stuck[[0, -1]] = False  # a wall
    if not 0 < stuck.mean() <= _MOST_STUCK:
        return field

    def blocks(path: int) -> Iterator[Array]:
        return (np.where(stuck, np.nan, block) for block in field.blocks(path))

    note = f"Sites that never change at the start are left out: {stuck.sum()} of {stuck.size}."
    return dataclasses.replace(field, blocks=blocks, notes=(*field.notes, note))


def _head(field: Field, values: int = 2**18) -> Iterator[Array]:
    """The first path's first frames: about `values` values, and 64 frames or more if it has them."""
    left = max(64, values // math.prod(field.frame_shape))
    for block in field.blocks(0):
        yield block[:left].astype(float)
        if (left := left - len(block)) <= 0:
            return


def settling_time(field: Field) -> int:
    """How many frames to drop: twice as many as the field's roughness takes to stop changing fast.

    A jump in the initial value fades as a power of time, and the noise's own roughness builds up as one. So a frame
    is compared with those up to four times as old. At most a quarter of the frames go.
    """
    parts = []
    for block in _head(field, _HEAD_VALUES):
        bends = np.diff(block[..., ::2], 2).reshape(len(block), -1)
        parts.append(np.nansum(bends**2, 1) / np.maximum(np.sum(~np.isnan(bends), 1), 1))
    roughness, frame = np.concatenate(parts), 0
    most = roughness.size // 4
    while 2 * frame < most:
        now, later = np.median(roughness[frame : frame + 1 + frame // 4]), np.median(roughness[frame : 4 * frame + 64])
        if now <= _SETTLED * later and later <= _SETTLED * now:
            return 2 * frame
        frame += 1 + frame // 4
    return most


def _cuts(start: int, stop: int, longest: int) -> list[slice]:
    edges = np.linspace(start, stop, math.ceil((stop - start) / longest) + 1).round().astype(int).tolist()
    return [slice(first, last) for first, last in pairwise(edges)]
