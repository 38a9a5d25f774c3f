"""Sensors at known uneven positions on a line. Lengths are in units of their mean spacing.

Only two things change. Each site has a stencil of its own. And the expected periodogram, which is still taken over the
sensors' order, sums the field's covariance C(h, l) over the true distances h between pairs of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import optimize, sparse, special

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.drift import LEAST_POINTS, Residual
from sherate.estimation.local.likelihood import Likelihood
from sherate.estimation.local.spectrum import Theory, aliases

_FITTED_FRAMES = 64  # of each run
_MOST_REACH = 24  # sensors on each side of a stencil
_NODES_A_CELL = 16  # C is interpolated in h


def fit_uneven_stencil(runs: list[Array], positions: Array) -> Residual:
    """Between sensors u is a Brownian bridge, so the best P is a heat kernel applied to the linear interpolant."""

    def stencil(log_spread: float, reach: int) -> Residual:
        offsets = np.arange(-reach, reach + 1)
        places = np.pad(positions, reach, "reflect", reflect_type="odd")[
            np.add.outer(offsets, np.arange(positions.size)) + reach
        ]
        z = (places - positions) / math.exp(log_spread)
        # The mean of the ramp from one sensor to the next; a hat function is the difference of two ramps.
        ramps = -np.diff(np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * special.ndtr(-z), axis=0) / np.diff(
            z, axis=0
        )
        taps = -np.diff(ramps, axis=0, prepend=1, append=0)
        return replace(Residual.of(offsets[:, None], taps, positions.shape), positions=positions)

    def residuals(residual: Residual) -> Array:
        return np.concatenate([residual.split(run[:_FITTED_FRAMES])[2] for run in runs[:: 1 + len(runs) // 8]])

    widest = int(np.clip(positions.size // 4, 1, _MOST_REACH))
    known = np.mean(~np.isnan(residuals(stencil(0, 1))[:, 1:-1]))
    while widest > 1 and np.mean(~np.isnan(residuals(stencil(0, widest))[:, widest:-widest])) < 0.4 * known:
        widest = widest * 3 // 4
    if (count := round(known * (positions.size - 2) * sum(len(run) - 1 for run in runs))) < LEAST_POINTS:
        raise InputError(
            f"Only {count} values have known neighbours in space and time; give a field with {LEAST_POINTS}."
        )
    best = optimize.minimize_scalar(
        lambda log_spread: np.nanmean(residuals(stencil(log_spread, widest)) ** 2),
        bounds=(-3, math.log(widest)),
        options={"xatol": 0.02},
    ).x
    return stencil(best, min(widest, math.ceil(3 * math.exp(best)) + 1))


@dataclass(frozen=True, eq=False)
class UnevenLikelihood(Likelihood):
    """`first` is the site at which the periodogram's residuals begin."""

    first: int = 0
    _by_stride: dict[int, Array] = field(default_factory=dict, init=False)

    @cached_property
    def _weights(self) -> tuple[Array, Array, Array]:
        """Each bin's expectation at lag l is a weighted sum over h of three terms: C(h, l), C(h, l - 1), C(h, l + 1).

        Return the weights [term, min(l, 2), bin, h], the distances h, and the weights [term, min(l, 2), bin] of white
        noise, which pairs each sensor with itself alone.
        """
        data, residual, reach = self.data, self.residual, self.residual.reach
        assert residual.positions is not None
        width = data.pairs.shape[-1]
        own, sites = np.eye(width, width + 2 * reach, reach), np.arange(width)
        longest = math.ceil(
            max(np.ptp(residual.positions[self.first + start - reach :][: width + 2 * reach]) for start in data.starts)
        )
        h = np.arange(-longest * _NODES_A_CELL, longest * _NODES_A_CELL + 2) / _NODES_A_CELL
        totals, white = np.zeros((h.size, 9 * len(data.to_bins)), complex), 0
        for start, pairs in zip((data.starts + self.first).tolist(), data.pairs, strict=True):
            stencil = np.zeros_like(own)
            stencil[sites, sites + reach + residual.offsets] = (
                min(1, 1 + residual.slope) * residual.taps[:, start : start + width]
            )
            tile = pairs[:, None] * data.to_bins[:, sites[:, None] - sites]
            after = -tile @ stencil
            terms = np.array(
                [
                    np.pad(tile, [(0, 0)] * 2 + [(reach, reach)] * 2) - stencil.T @ after,
                    -stencil.T @ tile @ own,
                    own.T @ after,
                ]
            )
            places = residual.positions[start - reach : start + width + reach]
            node, part = np.divmod(((places[:, None] - places).ravel() + longest) * _NODES_A_CELL, 1)
            index = np.arange(node.size)
            sharing = sparse.csr_array(
                (np.r_[1 - part, part], (np.r_[node, node + 1].astype(int), np.r_[index, index])), (h.size, node.size)
            )
            totals += sharing @ terms.reshape(-1, node.size).T
            white = white + np.trace(terms, axis1=-2, axis2=-1)
        return totals.T.reshape(3, 3, -1, h.size), h, np.asarray(white)

    def _in_bands(self, by_lag: Array) -> Array:
        return self.data.in_bands(by_lag * self.data.persistence[:, None, None])

    @cached_property
    def _white(self) -> Array:
        by_lag = np.zeros((self.data.lags, 1, len(self.data.to_bins)), complex)
        by_lag[0, 0], by_lag[1:2, 0] = self._weights[2][0, 0], self._weights[2][1, 1]
        return self._in_bands(by_lag)

    def _expected(self, theories: Sequence[Theory]) -> tuple[Array, Array]:
        data, stride = self.data, theories[0].hypothesis.stride
        if stride not in self._by_stride:
            weights, h, _ = self._weights
            phases = np.outer(h, aliases(data.modes, stride))
            from_modes = np.stack([np.cos(phases), -np.sin(phases)], axis=-1).reshape(h.size, -1) / data.modes.size
            real, imaginary = (np.ascontiguousarray(part) @ from_modes for part in (weights.real, weights.imag))
            self._by_stride[stride] = np.ascontiguousarray(np.swapaxes(real + 1j * imaginary, -1, -2)).view(float)
        same, before, after = self._by_stride[stride]
        first, *others = (theory.covariances(data.modes, data.lags + 1, fold=False)[0] for theory in theories)
        covariances = sum(others, first) / len(theories) if others else first
        c = covariances.view(float)
        by_lag = np.empty((data.lags, c.shape[1], same.shape[-1]))
        by_lag[0] = c[0] @ same[0] + covariances[1].conj().view(float) @ before[0] + c[1] @ after[0]
        for kind, (low, high) in ((1, (1, min(2, data.lags))), (2, (2, data.lags))):
            by_lag[low:high] = (
                c[low:high] @ same[kind] + c[low - 1 : high - 1] @ before[kind] + c[low + 1 : high + 1] @ after[kind]
            )
        nugget = theories[0].nugget
        variance = by_lag[0].view(complex).real @ data.freedom.sum(1) / data.freedom.sum()
        return self._in_bands(
            by_lag.view(complex)
        ) + nugget * self._white, variance + nugget.ravel() * self.residual.sensor_gain.mean()
