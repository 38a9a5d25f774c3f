"""One pass over the whole field: sums of the residual's powers, by the value of P u."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from sherate._util.arrays import Array
from sherate._util.parallel import map_in_order, stop_if_abandoned
from sherate._util.progress import track
from sherate.estimation.local.footprint import Footprint
from sherate.estimation.local.residual import Residual
from sherate.estimation.local.sample import Sample
from sherate.model.field import Field
from sherate.numerics.jit import kernel

BINS, TIMES, PLACES = 512, 8, 6
_LOOKUP = 8192
_VALUES_A_PIECE = 2**23


@dataclass(frozen=True, eq=False)
class Tally:
    """Sums over the points whose P u falls in each bin.

    Attributes
    ----------
    edges, centres
        The bins, which are narrower where the data are dense.
    powers : [time, place, bin, power]
        Sums of 1, r, r^2 and r^4 in each region of the record, with r in units of `unit`.
    felt : [bin, bin]
        How often the value of u that a residual feels fell in each bin. See `footprint`.
    """

    edges: Array
    centres: Array
    powers: Array
    felt: Array
    unit: float

    @cached_property
    def below(self) -> Array:
        """How many points lie below each edge."""
        return np.asarray(np.r_[0, np.cumsum(self.powers[..., 0].sum((0, 1)))])


def tally(field: Field, sample: Sample, residual: Residual, felt: Footprint, unit: float, threads: int | None) -> Tally:
    marks = _marks(sample)
    edges = marks[::2].copy()
    lookup = np.searchsorted(edges[1:-1], np.linspace(edges[0], edges[-1], _LOOKUP + 1)[:-1]).astype(np.uint16)
    sites = field.frame_shape[-1]
    inner = sites - 2 * residual.reach
    place = (np.arange(inner) * PLACES // inner).astype(np.uint16)
    together = math.ceil(_VALUES_A_PIECE / (field.frames * math.prod(field.frame_shape)))

    with track("Residuals", field.paths * field.frames) as advance:

        def count(first: int) -> tuple[Array, Array]:
            powers, pairs = np.zeros((TIMES, PLACES, BINS, 4)), np.zeros((BINS, BINS))
            for path in range(first, min(first + together, field.paths)):
                done, last = 0, np.empty((0, *field.frame_shape))
                for block in field.blocks(path):
                    stop_if_abandoned()
                    frames = np.concatenate([last, block[max(0, sample.start - done) :]], dtype=float)
                    done, last = done + len(block), frames[-1:]
                    if len(frames) > 1:
                        t = np.arange(done - len(frames), done - 1)
                        time = (t - sample.start) * TIMES // (field.frames - 1 - sample.start)
                        later, offset = felt.draw(path * field.frames + t)
                        for line in map(np.ascontiguousarray, frames.reshape(len(frames), -1, sites).swapaxes(0, 1)):
                            predicted, r = residual.split(line)
                            r /= unit
                            _add(line, predicted, r, later, offset, time, place, edges, lookup, powers, pairs)
                    advance(len(block))
            return powers, pairs

        powers, pairs = np.zeros((TIMES, PLACES, BINS, 4)), np.zeros((BINS, BINS))
        for more_powers, more_pairs in map_in_order(count, range(0, field.paths, together), threads):
            powers += more_powers
            pairs += more_pairs
    return Tally(edges, marks[1::2], powers, pairs, unit)


def _marks(sample: Sample) -> Array:
    """The bins' edges and centres in turn: halfway between even in u and even in the data's share."""
    values = np.concatenate([tile.ravel()[:: 1 + len(sample.tiles) // 4 * 2] for tile in sample.tiles])
    least, most = np.nanquantile(values, [1e-3, 1 - 1e-3])
    span = (most - least) or sample.high - sample.low
    low, high = max(sample.low, least - 2 * span), min(sample.high, most + 2 * span)  # a wild value gets no bin
    knots = np.unique(np.r_[low, np.nanquantile(values, [0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99]), high])
    knots = knots[np.r_[True, np.diff(knots) > 1e-6 * span]]
    below = np.r_[0, [np.sum(values < knot) / np.sum(~np.isnan(values)) for knot in knots[1:-1]], 1]
    position = (below + (knots - knots[0]) / np.ptp(knots)) / 2
    return np.asarray(PchipInterpolator(position, knots)(np.linspace(0, 1, 2 * BINS + 1)))


@kernel
def _add(
    frames: Array,
    predicted: Array,
    r: Array,
    later: Array,
    offset: Array,
    time: Array,
    place: Array,
    edges: Array,
    lookup: Array,
    powers: Array,
    pairs: Array,
) -> None:
    reach, low, high = (frames.shape[1] - r.shape[1]) // 2, edges[0], edges[-1]
    density, top = (lookup.size - 1e-6) / (high - low), np.uint64(edges.size - 2)

    def bin_of(value: float) -> np.uint64:
        number = np.uint64(lookup[np.uint64((value - low) * density)])
        while number < top and value >= edges[number + np.uint64(1)]:
            number += np.uint64(1)
        return number

    for t in range(len(r)):
        felt, sums = frames[t + later[t], reach + offset[t] :], powers[time[t]]
        for x in range(r.shape[1]):
            value, centre, other = r[t, x], predicted[t, x], felt[x]
            if low <= centre <= high and value + other == value + other:
                row, region, square = bin_of(centre), place[x], value * value
                sums[region, row, 0] += 1
                sums[region, row, 1] += value
                sums[region, row, 2] += square
                sums[region, row, 3] += square * square
                pairs[row, bin_of(min(max(other, low), high))] += 1
