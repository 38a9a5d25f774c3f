"""Stage 4, binned moments: one pass over the whole field, which sums powers of r in bins of z.

It also counts the mixing matrix M, with which  E[r^2 given class i] = sum_j M_ij v(y_j) + the sensor's part,  where
v is sigma^2 dt / a cell's volume. The values y_j that are drawn depend on r, but their frequencies in a class do not:
the classes are instruments. Where a sensor's noise would tie z to r, the z of the frame before takes its place.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.parallel import map_in_order, stop_if_abandoned
from sherate._util.progress import track
from sherate.estimation.local.drift import Residual, flat_offsets
from sherate.estimation.local.response import Response
from sherate.estimation.local.sample import COMPARED_PATHS
from sherate.estimation.local.screening import Screen
from sherate.model.field import Field
from sherate.numerics.jit import kernel

BINS = 512  # of z
_TIMES = 64  # parts of the record that are summed separately
_LOOKUP = 8192  # entries of an even table, which finds a value's bin without a search
ZONES = {1: (8, 8), 2: (3, 3), 3: (2, 2)}  # along each axis: so many zones, each counted in so many parts
_VALUES_A_PIECE = 2**23  # short paths are counted together, up to about so many values for one thread
_FEW_PATHS = 4  # up to so many simulated paths are laid end to end in time, as measured ones are, and so are compared
_CONTRASTS = 4  # the smoothest contrasts between classes, on which an inflation of variance is measured


def bin_marks(values: Array, extremes: Array) -> Array:
    """The bins' edges and centres in turn: halfway between even in y and even in the share of `values`."""
    values = values[~np.isnan(values)]
    least, most = np.quantile(values, [1e-3, 1 - 1e-3])
    span = (most - least) or 1.0
    low, high = np.clip(extremes, [least - 2 * span, most + 1e-3 * span], [least - 1e-3 * span, most + 2 * span])
    knots = np.unique(np.r_[low, np.quantile(values, [0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99]), high])
    knots = knots[np.r_[True, np.diff(knots) > 1e-6 * span]]
    below = np.r_[0, [np.mean(values < knot) for knot in knots[1:-1]], 1]
    position = (below + (knots - knots[0]) / np.ptp(knots)) / 2
    return np.asarray(PchipInterpolator(position, knots)(np.linspace(0, 1, 2 * BINS + 1)))


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums over the points in each bin.

    Attributes
    ----------
    by_time : [stretch, bin, (1, r, r^2, r^4, m + s, s, z - y)]
    by_zone : [zone, bin, (gain, sensor gain, r^2)]
    mixing : [bin, bin]
        The gains of the points in a bin whose value was drawn from each bin.
    """

    marks: Array
    by_time: Array
    by_zone: Array
    mixing: Array

    @property
    def edges(self) -> Array:
        return self.marks[::2]

    @property
    def centres(self) -> Array:
        return self.marks[1::2]

    @cached_property
    def below(self) -> Array:
        """How many points lie below each edge."""
        return np.asarray(np.r_[0, np.cumsum(self.by_time[..., 0].sum(0))])

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            self.marks, self.by_time + other.by_time, self.by_zone + other.by_zone, self.mixing + other.mixing
        )


@dataclass(frozen=True, eq=False)
class Binning:
    """How to bin one residual. `older` takes the classes from the frame before."""

    residual: Residual
    response: Response
    screen: Screen
    marks: Array
    older: bool

    @cached_property
    def zones(self) -> Array:
        """The part of a zone that each site is in, [x, ...]."""
        shape, reach = self.residual.source.shape, self.residual.reach
        count = math.prod(ZONES[len(shape)])
        along = [np.clip((np.arange(size) - reach) * count // (size - 2 * reach), 0, count - 1) for size in shape]
        return np.asarray(
            np.ravel_multi_index(tuple(np.meshgrid(*along, indexing="ij")), [count] * len(shape)), np.uint16
        )

    def count(self, pieces: Iterable[tuple[Array, Array]]) -> Moments:
        """Each piece is consecutive frames of y, and how far through the record each one is, from 0 to below 1."""
        edges, response = self.marks[::2].copy(), self.response
        lookup = np.searchsorted(edges[1:-1], np.linspace(edges[0], edges[-1], _LOOKUP + 1)[:-1]).astype(np.uint16)
        limits, sites = self.screen.limit(self.marks[1::2]) ** 2, self.zones.size
        drawn = response.draws[:, 0] * sites + flat_offsets(response.draws[:, 1:], self.zones.shape)
        by_site = np.column_stack([response.gain.ravel(), response.sensor_gain.ravel(), self.residual.source.ravel()])
        sums = (
            np.zeros((_TIMES, BINS, 7)),
            np.zeros((math.prod(ZONES[self.zones.ndim]) ** self.zones.ndim, BINS, 3)),
            np.zeros((BINS, BINS)),
        )
        turn = 0
        for frames, when in pieces:
            if len(frames) > 1 + self.older:
                z, m, r = (part.reshape(-1, sites) for part in self.residual.split(frames))
                times = (when * _TIMES).astype(int)
                bins = edges, lookup, limits
                turn = _add(
                    frames.ravel(),
                    z,
                    m,
                    r,
                    int(self.older),
                    drawn,
                    turn,
                    times,
                    self.zones.ravel(),
                    by_site,
                    *bins,
                    *sums,
                )
        return Moments(self.marks, *sums)

    def count_field(self, field: Field, start: int, threads: int | None) -> Moments:
        together = math.ceil(_VALUES_A_PIECE / (field.frames * self.zones.size))
        end_to_end = field.paths <= (_FEW_PATHS if field.provenance else COMPARED_PATHS)
        with track("Residuals", field.paths * field.frames) as advance:

            def pieces(first: int) -> Iterable[tuple[Array, Array]]:
                for path in range(first, min(first + together, field.paths)):
                    done, frames = 0, np.empty((0, *field.frame_shape))
                    for block in field.blocks(path):
                        stop_if_abandoned()
                        frames = np.concatenate(
                            [frames[-1 - self.older :], self.screen.clean(block[max(0, start - done) :])]
                        )
                        done += len(block)
                        when = (np.arange(done - len(frames), done) - start) / (field.frames - start)
                        yield frames, (path + when) / field.paths if end_to_end else when
                        advance(len(block))

            parts = map_in_order(lambda first: self.count(pieces(first)), range(0, field.paths, together), threads)
            return sum(parts, next(parts))


@dataclass(frozen=True, eq=False)
class Classes:
    """Neighbouring bins, merged until each class has enough points. Everything is a mean over a class.

    Attributes
    ----------
    members : [class, bin]
        1 where the bin is in the class.
    y, drift, source, smoothing, square, kurtosis
        The means of z, of r + m + s, of s and of z - y; and the variance and the kurtosis of r.
    mixing : [class, bin]
        M, whose rows sum to `gain`.
    inflation, drift_inflation
        How much the correlations of r raise the variance of a mean of r^2, and of r, as stretches of time show.
    """

    members: Array
    count: Array
    y: Array
    drift: Array
    source: Array
    smoothing: Array
    square: Array
    kurtosis: Array
    gain: Array
    sensor_gain: Array
    mixing: Array
    inflation: float
    drift_inflation: float

    @property
    def typical_kurtosis(self) -> float:
        """The median over the classes, each weighed by its part of the noise."""
        order = np.argsort(self.kurtosis)
        totals = np.cumsum((self.count * self.square)[order])
        return float(self.kurtosis[order][np.searchsorted(totals, totals[-1] / 2)])


def classify(moments: Moments, least: float, usable: Array) -> Classes:
    """Classes of at least `least` points, from the `usable` bins."""
    counts = np.diff(moments.below) * usable
    of_bin, number, held = np.empty(BINS, int), 0, 0.0
    for index, (count, left) in enumerate(zip(counts, counts.sum() - np.cumsum(counts), strict=True)):
        of_bin[index], held = number, held + count
        if held >= least and left >= least:
            number, held = number + 1, 0.0
    if number < 3:
        raise InputError("The field takes too few distinct values to trace a curve; check that it is the right array.")
    members = usable * 1.0 * (of_bin == np.arange(number + 1)[:, None])
    by_time = members @ moments.by_time[moments.by_time[..., 0].any(1)]
    count = by_time[..., 0].sum(0)
    _, first, second, fourth, m, source, smoothing = by_time.sum(0).T / count
    second = np.maximum(second, 1e-14)
    kurtosis = np.maximum(fourth / second**2, 1.5)
    gain, sensor_gain, _ = (members @ moments.by_zone.sum(0)).T / count

    def inflation(scores: Array) -> float:
        """From each stretch's sum of unit `scores`, by class. Successive differences are blind to a slow trend."""
        contrasts = rank_cosines(count, min(_CONTRASTS, number))[:, 1:] / np.sqrt(count)[:, None]
        return float(
            np.sum(np.diff(scores @ contrasts, axis=0) ** 2)
            / 2
            / contrasts.shape[1]
            * len(scores)
            / max(1, len(scores) - 1)
        )

    in_square = inflation((by_time[..., 2] / second - by_time[..., 0]) / np.sqrt(kurtosis - 1))
    in_drift = inflation((by_time[..., 1] - by_time[..., 0] * first) / np.sqrt(second))
    square = np.maximum(second - first**2 + in_drift * second / count, 1e-14)  # less what chance alone gives the mean
    y, mixing = members @ (counts * moments.centres) / count, members @ moments.mixing / count[:, None]
    return Classes(
        members,
        count,
        y,
        first + m,
        source,
        smoothing,
        square,
        kurtosis,
        gain,
        sensor_gain,
        mixing,
        in_square,
        in_drift,
    )


def rank_cosines(weights: Array, count: int) -> Array:
    """Orthonormal columns: sqrt(`weights`) times 1 and the first `count` cosines in the weighted rank."""
    rank = (np.cumsum(weights) - weights / 2) / weights.sum()
    return np.asarray(np.linalg.qr(np.sqrt(weights)[:, None] * np.cos(np.pi * np.outer(rank, np.arange(count + 1))))[0])


def rescaled(mixing: Array, centres: Array, added: Array) -> Array:
    """Stretch each row's values about their mean until `added` is added to their variance."""
    shares = mixing / mixing.sum(1, keepdims=True)
    mean = shares @ centres
    apart = centres - mean[:, None]
    spread = np.sum(shares * apart**2, 1) + 1e-30
    values = mean[:, None] + apart * np.sqrt(np.maximum(1 + added / spread, 0))[:, None]
    place = np.interp(values, centres, np.arange(BINS)).clip(0, BINS - 1 - 1e-9)
    cells, part = (place.astype(int) + BINS * np.arange(len(mixing))[:, None]).ravel(), place % 1
    shared = [np.bincount(cells + side, (mixing * w).ravel(), mixing.size) for side, w in enumerate((1 - part, part))]
    return np.asarray(shared[0] + shared[1]).reshape(mixing.shape)


@kernel
def _add(
    frames: Array,
    z: Array,
    m: Array,
    r: Array,
    older: int,
    drawn: Array,
    turn: int,
    times: Array,
    zones: Array,
    by_site: Array,
    edges: Array,
    lookup: Array,
    limits: Array,
    by_time: Array,
    by_zone: Array,
    mixing: Array,
) -> int:
    """Add each residual to the sums of `Moments`, but for a wild one, whose square passes its bin's limit.

    The residuals take the flat offsets `drawn` in rotation. `turn` is the place in it, and is returned.
    """
    low, high, sites = edges[0], edges[-1], r.shape[1]
    density, top = (lookup.size - 1e-6) / (high - low), np.uint64(edges.size - 2)

    def bin_of(value: float) -> np.uint64:
        number = np.uint64(lookup[np.uint64((value - low) * density)])
        while number < top and value >= edges[number + np.uint64(1)]:
            number += np.uint64(1)
        return number

    for t in range(older, len(r)):
        sums, instrument = by_time[times[t]], z[t - older]
        for x in range(sites):
            value, centre = r[t, x], instrument[x]
            if low <= centre <= high and value == value:
                turn = turn + 1 if turn + 1 < drawn.size else 0
                other, row, square = frames[t * sites + x + drawn[turn]], bin_of(centre), value * value
                if other == other and square < limits[row]:
                    for j, term in enumerate(
                        (
                            1.0,
                            value,
                            square,
                            square * square,
                            m[t, x] + by_site[x, 2],
                            by_site[x, 2],
                            z[t, x] - frames[t * sites + x],
                        )
                    ):
                        sums[row, j] += term
                    for j, term in enumerate((by_site[x, 0], by_site[x, 1], square)):
                        by_zone[zones[x], row, j] += term
                    mixing[row, bin_of(min(max(other, low), high))] += by_site[x, 0]
    return turn
