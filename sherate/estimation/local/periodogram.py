"""The residual's periodogram in space and time, and its exact expectation under any covariance.

Tiles of r are tapered in space and transformed (Welch's method), and the squares are pooled in bins of wavenumber and
frequency. With A(h, l) the autocorrelation of the taper and of the pattern of known values, and c the covariance of r,

    E I(k, w) = sum over h and l of A(h, l) c(h, l) exp(-i k h - i w l).

So neither a tile's edges nor missing values bias a fit: this is the debiased Whittle likelihood.
"""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import fft

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.screening import Variance

_FRAMES = {1: 32, 2: 16, 3: 8}  # in a tile, by dimension
_MOST_VALUES = 2**24  # in all tiles together
_CLIPPED_SHARE = 0.005  # of a tile, at which its weight is halved
_BIN_GROWTH = {1: 1.3, 2: 1.6, 3: 2.0}  # from one bin of wavenumbers to the next


@dataclass(frozen=True, eq=False)
class Periodogram:
    """The binned periodogram.

    Attributes
    ----------
    values, freedom : [bin, band]
        The mean in each bin of wavenumbers and band of frequencies, and its chi-squared degrees of freedom.
    wavenumbers : [bin, axis], frequencies : [band]
        Their centres, in radians a cell and a frame.
    modes : [axis, mode]
        The wavenumbers at which `expected` takes a covariance. Their mirror images are implied.
    centre, coverage
        The mean of z, with the weights that the tiles had; and the weight of each site along x.
    starts, pairs : [tile] and [tile, lag, site, site]
        For uneven sensors: where the tiles begin, and the weight of each pair of their sites at the lags 0, 1 and 2.
    persistence : [lag]
        For uneven sensors: A(0, l) / A(0, min(l, 2)), which extends `pairs` to the longer lags.
    to_bins : [bin, h]
        The mean of exp(-i k h) over each bin.
    """

    values: Array
    freedom: Array
    wavenumbers: Array
    frequencies: Array
    modes: Array
    centre: float
    coverage: Array
    _uniform: Array
    starts: Array
    pairs: Array
    persistence: Array
    to_bins: Array
    _in_space: Array
    _in_time: Array

    @property
    def lags(self) -> int:
        return len(self._in_time) // 2

    def expected(self, covariances: Array) -> Array:
        """From each mode's complex covariances [lag, case, mode], the mean of `values`, [case, bin, band]."""
        return self.in_bands((covariances.view(float) @ self._in_space).view(complex))

    @cached_property
    def uniform(self) -> Array:
        """The mean of `values` when r is white in time, the same at every site, and of variance 1."""
        return self.in_bands(np.outer(np.eye(self.lags)[0], self._uniform)[:, None])

    def in_bands(self, by_lag: Array) -> Array:
        """The transform in time, from [lag, case, bin]."""
        return np.asarray(np.ascontiguousarray(by_lag.transpose(1, 2, 0)).view(float) @ self._in_time)


def periodogram(
    residuals: list[Array], predicted: list[Array], clipped: list[Array], variance: Variance, width: int, *, even: bool
) -> Periodogram:
    """From runs [time, x, ...] of r, of z, and of where the sensor saturated, if it did.

    Each tile is weighed by 1 / `variance`(z), and the less the more of it is clipped.
    """
    shape = residuals[0].shape[1:]
    dim, widths = len(shape), [min(width, size) for size in shape]
    frames = min(_FRAMES[dim], max(map(len, residuals)))
    tile_shape, axes = (frames, *widths), tuple(range(1, dim + 2))
    tapers = [np.sin(np.pi * (np.arange(size) + 0.5) / size) for size in widths]
    taper = reduce(np.multiply.outer, tapers).astype(np.float32)
    starts = [_starts(size, side, side / 2) for size, side in zip(shape, widths, strict=True)]
    stretches = [(n, t) for n, r in enumerate(residuals) for t in _starts(len(r), frames, 1.25 * frames).tolist()]
    stretches = stretches[
        :: math.ceil(len(stretches) * math.prod(map(len, starts)) * math.prod(tile_shape) / _MOST_VALUES)
    ]

    def cut(runs: list[Array], n: int, thin: int = 1) -> Array:
        thinning: Any = (..., *[slice(None, None, thin)] * (dim + 1))
        views = np.lib.stride_tricks.sliding_window_view(runs[n], tile_shape)[thinning]
        tiles = views[np.ix_([t for run, t in stretches if run == n], *starts)]
        return np.asarray(tiles.reshape(-1, *tiles.shape[dim + 1 :]))

    # Sum the tiles' periodograms, `power`, and those of their tapered patterns of known values, which give A. Padding
    # keeps A from wrapping round. `sums` are the weighted totals of r^2, r^4, z and 1.
    padded = [2 * size for size in tile_shape]
    power, pairs = np.zeros((*tile_shape[:-1], widths[-1] // 2 + 1)), np.zeros((*padded[:-1], widths[-1] + 1))
    whole, count, sums, by_site = (
        0.0,
        0,
        np.zeros(4),
        np.zeros((0 if even else starts[0].size, 3, widths[0], widths[0])),
    )
    for n in sorted({n for n, _ in stretches}):
        tiles, z = cut(residuals, n).astype(np.float32), cut(predicted, n, 3)
        z = np.where(np.isnan(z), np.median(variance.values), z).reshape(len(z), -1)
        weights, missing = (1 / variance(z).mean(1)).astype(np.float32), np.isnan(tiles)
        if clipped:
            weights /= 1 + (cut(clipped, n).mean(axes) / _CLIPPED_SHARE) ** 2
        holed = missing.any(axes)
        if holed.any():
            tiles[missing] = 0
            pairs += _power(~missing[holed] * taper, weights[holed], padded)
        for place in range(len(by_site)):
            known, weight = ~missing[place :: len(by_site)] * taper, weights[place :: len(by_site), None, None]
            by_site[place] += [
                np.tensordot(weight * known[:, lag:], known[:, : frames - lag], ((0, 1), (0, 1))) for lag in range(3)
            ]
        whole, count = whole + weights[~holed].sum(), count + tiles.size - missing.sum()
        squares = np.square(tiles).reshape(len(tiles), -1)
        sums += weights @ squares.sum(1), weights**2 @ np.square(squares).sum(1), weights @ z.mean(1), weights.sum()
        power += _power(tiles * taper, weights, list(tile_shape))
    if not sums[0] > 0:
        raise InputError("Too few inner sites are known in frames running; give a larger field, or fewer gaps.")
    complete = even and pairs.max() == 0
    pairs += whole * _power(np.broadcast_to(taper, (1, *tile_shape)).astype(float), np.ones(1), padded)
    window = fft.irfftn(pairs, padded)[:frames]  # A, as [l, h, ...]
    power, by_site, window = (one / window.flat[0] for one in (power, by_site, window))

    # The bins. rfftn leaves out mirror images, except in the planes at the two ends of its last axis.
    along = [fft.fftfreq(size, 1 / size) for size in widths[:-1]] + [fft.rfftfreq(widths[-1], 1 / widths[-1])]
    k = [2 * np.pi * index / size for index, size in zip(along, widths, strict=True)]
    cells = [_classes(index, _BIN_GROWTH[dim]) for index in along]
    cells[-1] = cells[-1] * np.where((along[-1] == 0) | (2 * along[-1] == widths[-1]), 1, 2)
    means = [cell / cell.sum(1, keepdims=True) for cell in cells]
    index = fft.fftfreq(frames, 1 / frames)
    bands = _classes(index, 1.8)
    bands = bands[bands[:, 0] == 0] if frames >= 8 else bands  # a lasting mean of r stays at frequency 0
    in_bands = bands / bands.sum(1, keepdims=True)
    values = reduce(np.kron, means) @ (in_bands @ power.reshape(frames, -1)).T

    # Overlapping tiles share values, and a varying sigma raises the variance of a square by a third of the kurtosis.
    coverages = [_coverage(*parts) for parts in zip(tapers, starts, shape, strict=True)]
    overlap = math.prod(
        first.size * side * np.sum(one**2) for first, side, one in zip(starts, widths, coverages, strict=True)
    )
    independent = count / overlap / max(1, count * sums[1] / sums[0] ** 2 / 3)
    freedom = independent / math.prod(tile_shape) * np.outer(reduce(np.kron, [c.sum(1) for c in cells]), bands.sum(1))

    # E I as two matrices: from modes to offsets h, times A, to bins; and then from lags to bands. Complex numbers are
    # viewed as pairs of reals, so that a real product also takes the real part that the mirror images leave.
    sizes = [2 * math.ceil(0.75 * size) for size in widths]
    grid = [2 * np.pi * (np.arange(size) + 0.5) / size - np.pi for size in sizes]
    grid[-1] = grid[-1][sizes[-1] // 2 :]
    lags = [fft.fftfreq(2 * size, 1 / (2 * size)) for size in widths]
    phases = reduce(np.kron, [np.exp(1j * np.outer(modes, h)) for modes, h in zip(grid, lags, strict=True)])
    from_modes = np.stack([phases.real, -phases.imag], axis=1).reshape(2 * len(phases), -1) / len(phases)
    to_bins = reduce(
        np.kron, [mean @ np.exp(-1j * np.outer(one, h)) for mean, one, h in zip(means, k, lags, strict=True)]
    )
    window = window.reshape(frames, -1)
    in_time = in_bands @ np.exp(-2j * np.pi * np.outer(index, range(frames)) / frames) * np.r_[1, [2] * (frames - 1)]
    persistence = window[:, 0] / np.maximum(window[np.minimum(np.arange(frames), 2), 0], 1e-12)
    if complete:  # the window is then a product, and one matrix serves every lag
        window, in_time = window[:1], in_time * window[:, 0]
    return Periodogram(
        values,
        freedom,
        np.stack(np.meshgrid(*[m @ one for m, one in zip(means, k, strict=True)], indexing="ij"), -1).reshape(-1, dim),
        2 * np.pi * in_bands @ index / frames,
        np.reshape(np.meshgrid(*grid, indexing="ij"), (dim, -1)),
        float(sums[2] / sums[3]),
        coverages[0],
        to_bins @ window[0],
        starts[0],
        by_site,
        persistence,
        to_bins,
        from_modes @ np.ascontiguousarray(window[:, :, None] * to_bins.T).view(float),
        np.ascontiguousarray(in_time.conj()).view(float).T,
    )


def _starts(size: int, width: int, step: float) -> Array:
    """Where tiles of this width begin, about `step` apart and at most, so that they cover `size`."""
    return (
        np.linspace(0, size - width, math.ceil((size - width) / step) + 1 if size >= width else 0).round().astype(int)
    )


def _power(tiles: Array, weights: Array, shape: list[int]) -> Array:
    """The weighted sum of the tiles' squared Fourier transforms, each padded to `shape`."""
    modes = fft.rfftn(tiles, shape, axes=range(1, tiles.ndim))
    return np.asarray(np.tensordot(weights, modes.real**2 + modes.imag**2, 1), float)


def _classes(index: Array, growth: float) -> Array:
    """Indicators [class, frequency] of signed classes that widen by the factor `growth`."""
    labels = np.sign(index) * np.floor(np.log(np.maximum(np.abs(index), 0.5)) / math.log(growth) + 10)
    return np.asarray(1.0 * (labels == np.unique(labels)[:, None]))


def _coverage(taper: Array, starts: Array, size: int) -> Array:
    """Each site's share of the squared tapers along one axis."""
    weight = np.bincount(np.add.outer(starts, range(taper.size)).ravel(), np.tile(taper**2, starts.size), size)
    return np.asarray(weight / weight.sum())
