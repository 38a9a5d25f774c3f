"""Stage 1, screening: what the instrument did to single values.

It finds dead sensors, codes for a missing value, saturation, fixed offsets and wild values. All later stages work on

    y = (u - offset(x) - centre) / unit,

where `unit` is the size of one frame's increment, so that nothing after this depends on the units of u.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, special

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.sample import Sample, thinned

_LEAST_LEVELS = 12  # different values of u; an array with fewer is likelier a mask or labels than a field
_DEAD_FRAMES, _MOST_DEAD = 32, 0.2  # where more sites than this share stand still, the field itself does
_PILE = 10, 3  # saturation: the extreme value occurs so many times, and so many times as often as the next
_WILD = 10  # standard deviations of an increment
_LASTING, _CHANCE = 3, 1e-4  # offsets: their least F ratio, and its greatest p-value
_SCALES = 1e-140, 1e140  # of u; sigma^2 goes as its square


@dataclass(frozen=True, eq=False)
class Variance:
    """A rough curve of a mean square against a value: the means in classes of equal count, joined by lines."""

    values: Array
    means: Array

    @classmethod
    def of(cls, values: Array, deviations: Array) -> "Variance":
        known = ~np.isnan(values + deviations)
        order = np.argsort(values[known])
        classes = np.array_split(order, int(np.clip(order.size // 300, 1, 48)))
        squares = [deviations[known][members] ** 2 for members in classes] if order.size else [np.zeros(1)]
        means = np.array([np.minimum(square, np.quantile(square, 0.99)).mean() for square in squares])
        centres = [values[known][members].mean() for members in classes] if order.size else [0.0]
        return cls(np.array(centres), np.maximum(means, 0.05 * means.mean()))

    def __call__(self, values: Array) -> Array:
        return np.asarray(np.interp(values, self.values, self.means))


@dataclass(frozen=True, eq=False)
class Offsets:
    """Wiener's estimate of fixed offsets, in the units of y.

    In the modes on which -Laplacian is below `corner`, offsets cannot be told from a smooth profile of u. That part of
    them has the variance `unknown`, from about `unknown_modes` modes.
    """

    values: Array
    corner: float
    unknown: float
    unknown_modes: float

    def share(self, laplacian: Array) -> Array:
        """The share of a lasting mean that is taken for offsets, in the modes on which -Laplacian is this."""
        return np.asarray(laplacian**2 / (laplacian**2 + self.corner**2))


@dataclass(frozen=True, eq=False)
class Screen:
    """How to turn u into y, and the sample as y.

    Attributes
    ----------
    zero : [x, ...]
        The centre plus each site's offset, and NaN at a dead sensor.
    offsets, frames
        The offsets, if the data show any, and the number of frames that they were fitted to.
    codes, saturation
        Values of u that stand for a missing value, and those at which the sensor clips.
    runs, clipped
        The sample as y, without its wild values, and where it was clipped.
    increments
        The mean square of an increment of y, against y.
    wild
        The wild values of u in the sample.
    """

    centre: float
    unit: float
    zero: Array
    offsets: Offsets | None
    frames: float
    codes: tuple[float, ...]
    saturation: tuple[float, ...]
    runs: list[Array]
    clipped: list[Array]
    increments: Variance
    wild: Array

    def clean(self, frames: Array) -> Array:
        return _clean(frames, self.zero, self.unit, self.codes)

    def limit(self, y: Array) -> Array:
        """The size past which a step from y is wild."""
        return np.asarray(_WILD * np.sqrt(np.maximum(self.increments(y), 1)))


def screen(sample: Sample) -> Screen:
    if not sample.runs:
        raise InputError("The field has no known values; check --missing, and that it is the right array.")
    dead = _dead_sites(sample.runs)
    raw = [np.where(dead, np.nan, run) for run in sample.runs] if dead.any() else sample.runs
    inner = (slice(None), *[slice(1, -1)] * dead.ndim)  # a wall holds one value by right
    values = thinned([run[inner] for run in raw], 200_000)
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if levels.size < _LEAST_LEVELS:
        raise InputError(f"The field takes only {levels.size} different values; check that it is the right array.")
    if not _SCALES[0] < (size := np.abs(levels[[levels.size // 4, -levels.size // 4]]).max()) < _SCALES[1]:
        raise InputError(f"u is of size {size:.1e}, so sigma^2 would not fit in a float; give u in other units.")
    is_code = _codes(levels, counts)
    codes, levels, counts = tuple(levels[is_code].tolist()), levels[~is_code], counts[~is_code]
    piled = [end for end, inside in ((0, 1), (-1, -2)) if counts[end] >= max(_PILE[0], _PILE[1] * counts[inside])]
    saturation = tuple(levels[piled].tolist())
    centre = float(levels[np.searchsorted(np.cumsum(counts), counts.sum() / 2)])

    now, later = (thinned([run[part] for run in raw], 50_000) for part in (np.s_[:-1], np.s_[1:]))
    now, later = (np.where(np.isin(u, codes), np.nan, u - centre) for u in (now, later))
    unit = math.sqrt(Variance.of(now, later - now).means.mean()) or float(np.ptp(levels))
    with np.errstate(invalid="ignore"):  # a site without data has no mean
        means = np.where(dead, np.nan, (sample.sums[:, 1] / sample.sums[:, 0]).reshape(3, *dead.shape))
    offsets = _offsets((means - centre) / unit)
    zero = np.where(dead, np.nan, centre + (offsets.values * unit if offsets else 0))
    runs = [_clean(run, zero, unit, codes) for run in raw]
    now, later = (thinned([run[part] for run in runs], 50_000) for part in (np.s_[:-1], np.s_[1:]))
    clipped = [np.isin(run, saturation) for run in raw] if saturation else []
    frames = float(np.median(sample.sums[:, 0].sum(0)))
    increments = Variance.of(now, later - now)
    found = Screen(centre, unit, zero, offsets, frames, codes, saturation, runs, clipped, increments, np.empty(0))
    wild = [_remove_wild(run, original, found) for run, original in zip(runs, raw, strict=True)]
    return replace(found, wild=np.concatenate(wild))


def _clean(frames: Array, zero: Array, unit: float, codes: tuple[float, ...]) -> Array:
    y = np.subtract(frames, zero, dtype=float)
    y *= 1 / unit
    if codes:
        y[np.isin(frames, codes)] = np.nan
    return np.asarray(y)


def _dead_sites(runs: list[Array]) -> Array:
    """Inner sites that hold one value throughout the first run."""
    still = np.all((runs[0] == runs[0][0]) | np.isnan(runs[0]), axis=0) & ~np.isnan(runs[0][0])
    dead = np.zeros(still.shape, bool)
    inner = (slice(1, -1),) * still.ndim
    dead[inner] = still[inner]
    for run in runs[1:] if dead.any() else ():
        dead &= np.all((run == runs[0][0]) | np.isnan(run), axis=0)
    return dead if sum(map(len, runs)) >= _DEAD_FRAMES and dead.mean() <= _MOST_DEAD else np.zeros_like(dead)


def _codes(levels: Array, counts: Array) -> Array:
    """A few repeated values that a gap, wider than the bulk of the data, parts from all the others."""
    low, high = levels[[levels.size // 100 + 3, -levels.size // 100 - 3]]
    gaps = np.flatnonzero(np.diff(levels) > high - low)
    position = np.arange(levels.size)
    apart = (position <= max(gaps[gaps < 3], default=-1)) | (position > min(gaps[gaps > levels.size - 5], default=1e18))
    return np.asarray(apart & (counts >= 3))


def _offsets(means: Array) -> Offsets | None:
    """Each sensor's offset, from its `means` over each third of the record; None unless a rough pattern lasts.

    In cosine modes, on which -Laplacian is L, a lasting mean has the variance w (1 + (L0 / L)^2): w from the offsets,
    and the rest from a smooth profile. L0 is fitted by maximum likelihood, and the offsets are Wiener's estimate.
    """
    missing = np.asarray(np.isnan(means).any(0))
    if missing.mean() > 0.5:
        return None
    nearest = ndimage.distance_transform_edt(missing, return_distances=False, return_indices=True)
    first, middle, last = (fft.dctn(mean[tuple(np.asarray(nearest))], norm="ortho") for mean in means)
    along = [4 * np.sin(np.pi / 2 * np.arange(size) / size) ** 2 for size in missing.shape]
    laplacian = np.asarray(sum(np.meshgrid(*along, indexing="ij", sparse=True)))
    rough = laplacian > np.median(laplacian)
    # An F test on the rough modes: without offsets, the sum and the difference of two distant means have one variance.
    lasting, passing = (first + last)[rough] ** 2 / 4, (first - last)[rough] ** 2 / 4 + 1e-30
    freedom = min(passing.size, 3 * passing.sum() ** 2 / np.sum(passing**2))  # Satterthwaite's
    ratio = lasting.sum() / passing.sum()
    if ratio < _LASTING or special.fdtrc(freedom, freedom, ratio) > _CHANCE or lasting.mean() < 1e-3:
        return None
    modes, varying = (first + middle + last) / 3, laplacian > 0

    def deviance(corner: float) -> float:
        shape = 1 + (corner / laplacian[varying]) ** 2
        return float(np.log(np.mean(modes[varying] ** 2 / shape)) + np.log(shape).mean())

    corner = min(np.geomspace(laplacian[varying].min(), 1, 24).tolist(), key=deviance)
    share = laplacian**2 / (laplacian**2 + corner**2)
    unknown = float(np.mean((modes**2 * share)[varying]) * np.mean(1 - share))
    return Offsets(fft.idctn(modes * share, norm="ortho"), corner, unknown, float(np.sum(1 - share)))


def _remove_wild(run: Array, original: Array, found: Screen) -> Array:
    """Blank the values of `run` that leap away from both of their neighbours in time, and return them as u."""
    steps = np.diff(run, axis=0)
    t, *site = np.nonzero(np.abs(steps) > _WILD)
    places = np.unique(np.concatenate([np.stack([t, *site]), np.stack([t + 1, *site])], axis=1), axis=1)
    t, site = places[0], list(places[1:])
    here = run[(t, *site)]
    before, after = (run[(np.where((s >= 0) & (s < len(run)), s, 2 * t - s), *site)] for s in (t - 1, t + 1))
    before, after = np.where(np.isnan(before), after, before), np.where(np.isnan(after), before, after)
    wild = (np.abs(here - before) > found.limit(before)) & (np.abs(here - after) > found.limit(after))
    where = tuple(places[:, wild & ((here > before) == (here > after))])
    run[where] = np.nan
    return np.asarray(original[where])
