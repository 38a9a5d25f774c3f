"""The residual's covariances over lags in time and space, and their sampling errors.

Whatever sigma(u) is, they are those of the linear equation with sigma^2 replaced by its mean, because the noise is a
martingale. So they tell the diffusivity, the solver and the sensor's noise before anything is known of sigma.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.residual import LEAST_POINTS, Residual

BANDS = np.array([0, 1, 2, 3, 5, 9, 17, 33])  # lags in time are summed between these edges
_LEAST_PAIRS = 150
_RIDGE = 0.02  # Bartlett's formula leaves out the tiles' edges, which matter where the spectrum is low


@dataclass(frozen=True, eq=False)
class Correlations:
    """Covariances of s(x, t) = r(x + 1, t) - `whitening` r(x, t), which is nearly white.

    Attributes
    ----------
    values, errors : [band, offset]
        E s(x, t) s(x + offset, t + lag), summed over each band of lags, in units of `scale`; and its standard error.
    weights : [moment, band * offset]
        Turns `values` into independent moments of unit variance that are blind to a slow mean of the residual.
    variance
        The variance of r, in units of `scale`.
    inflation
        How much the correlations of r raise the variance of a mean of its squares.
    """

    residual: Residual
    whitening: float
    offsets: Array
    values: Array
    errors: Array
    weights: Array
    scale: float
    variance: float
    inflation: float
    count: int


def correlate(residuals: list[Array], residual: Residual) -> Correlations:
    """Pool the tiles of r, each in inverse proportion to its mean square."""
    squares = [float(np.nansum(r * r)) / max(1, np.sum(~np.isnan(r))) for r in residuals]
    tiles = [(r, square) for r, square in zip(residuals, squares, strict=True) if square > 0]
    near = np.sum([[np.nansum(r[:, 1:] * r[:, :-1]) / square, np.sum(~np.isnan(r))] for r, square in tiles], 0)
    whitening = float(np.clip(near[0] / near[1], 0, 0.95))
    reach = min(residual.reach + 8, (min(r.shape[1] for r, _ in tiles) - 1) * 2 // 3)
    offsets, lags = np.arange(-reach, reach + 1), np.arange(BANDS[-1])
    typical = float(np.median([square for _, square in tiles]))
    products, fourth, weight, pairs = _lagged_sums(
        [((r[:, 1:] - whitening * r[:, :-1]) / math.sqrt(square), typical / square) for r, square in tiles], offsets
    )
    enough = pairs >= _LEAST_PAIRS
    if pairs[0, reach] < LEAST_POINTS or not enough[1, reach] or products[0, reach] <= 0:
        raise InputError("Too few inner sites are known in three frames running; give a larger field, or fewer gaps.")
    covariance = np.divide(products, weight, out=np.zeros_like(weight), where=enough)
    unit = covariance[0, reach]
    covariance /= unit
    errors = np.sqrt(np.abs(fourth) / (1 + 2 * covariance**2)) / np.where(enough, weight * unit, 1)

    summing = (lags >= BANDS[:-1, None]) & (lags < BANDS[1:, None])
    usable = summing @ (~enough).astype(float) == 0
    usable[0, :reach] = False  # at lag 0 these repeat the positive offsets
    clear = np.where((np.abs(covariance) > 3 * errors) & (lags[:, None] <= 4), covariance, 0)
    clear[0, reach] = 1
    both_ways = np.concatenate([clear[:0:-1, ::-1], clear])
    spread = _bartlett(both_ways, errors, summing)[np.ix_(usable.ravel(), usable.ravel())]
    weights = np.zeros((usable.sum(), usable.size))
    weights[:, usable.ravel()] = linalg.solve_triangular(
        linalg.cholesky(spread, lower=True), np.eye(len(spread)), lower=True
    )
    # What is left of the initial value gives r a slow mean, which adds the same to every lag.
    shapes = np.abs(offsets) == np.arange(reach + 1)[:, None] if usable[-1].any() else [offsets**0, offsets**2]
    slow = np.stack([np.outer(np.diff(BANDS), shape).ravel() for shape in shapes], 1)
    band_errors = np.full(usable.shape, np.nan)
    band_errors[usable] = np.sqrt(np.diag(spread))
    return Correlations(
        residual,
        whitening,
        offsets,
        summing @ covariance,
        band_errors,
        linalg.null_space((weights @ slow).T).T @ weights,
        unit * typical,
        float(pairs[0, reach] / weight[0, reach] / unit),
        _inflation(both_ways, whitening),
        round(pairs[0, reach]),
    )


def _lagged_sums(tiles: list[tuple[Array, float]], offsets: Array) -> Array:
    """Sums over pairs, [lag, offset], of: their products, the squares of those, the tile's weight, and 1."""
    by_shape: dict[tuple[int, ...], list[tuple[Array, float]]] = defaultdict(list)
    for tile in tiles:
        by_shape[tile[0].shape].append(tile)
    sums = np.zeros((4, BANDS[-1], offsets.size))
    for (frames, sites), group in by_shape.items():
        longest = min(frames, BANDS[-1])
        shape = fft.next_fast_len(frames + longest), fft.next_fast_len(sites + offsets[-1], real=True)

        def power(values: Array, shape: tuple[int, int] = shape) -> Array:
            modes = fft.rfft2(values, shape)
            return np.asarray(modes.real**2 + modes.imag**2)

        whole = power(np.ones((frames, sites)))
        total = np.zeros((4, *whole.shape))
        for values, weight in group:
            missing = np.isnan(values)
            known, values = (power(1.0 - missing), np.where(missing, 0, values)) if missing.any() else (whole, values)
            for part, term in zip(total, (power(values), power(values**2), weight * known, known), strict=True):
                part += term
        sums[:, :longest] += fft.irfft2(total, shape)[:, :longest, offsets]
    return sums


def _bartlett(correlation: Array, errors: Array, summing: Array) -> Array:
    """The covariance of the banded sums, by Bartlett's formula, scaled to each lag's own observed error."""
    lags, size = errors.shape
    twice = fft.irfft2(fft.rfft2(correlation, full := (4 * lags, 2 * size)) ** 2, full)  # its convolution with itself
    twice[2 * lags - 2, size - 1] *= 1 + _RIDGE
    lag, offset = np.arange(lags), np.arange(size)
    apart = twice[2 * lags - 2 + lag[:, None] - lag][..., size - 1 + offset[:, None] - offset]
    mirrored = twice[2 * lags - 2 + lag[:, None] + lag][..., offset[:, None] + offset]
    scaled = (apart + mirrored) * errors[:, None, :, None] * errors[None, :, None, :]
    banded = np.einsum("al,bm,lmij->aibj", 1.0 * summing, 1.0 * summing, scaled, optimize=True)
    return np.asarray(banded.reshape(len(summing) * size, -1))


def _inflation(correlation: Array, whitening: float) -> float:
    """The sum of the squared correlations of r over all lags, from those of s."""
    spectrum = np.abs(fft.fft2(correlation, (len(correlation), 512)))
    spectrum /= np.abs(1 - whitening * np.exp(2j * np.pi * fft.fftfreq(512))) ** 2
    return float(np.mean(spectrum**2) / np.mean(spectrum) ** 2)
