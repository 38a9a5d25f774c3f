"""The finest residual r = u(x, t + dt) - (P u)(x, t), where the short stencil P predicts the next frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, special

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_positive
from sherate.estimation.local.sample import Sample
from sherate.model.filter import Filter, Stage
from sherate.numerics.jit import kernel

LEAST_POINTS = 500
_REACHES = (4, 16, 40)
_FITTED_VALUES = 150_000
_PRICE = 12.0  # of a tap, in chi-squared: neighbouring residuals are correlated, which inflates a chance gain
_LEAST_COMPLETE = 0.4  # a wider stencil meets more missing values


@dataclass(frozen=True, eq=False)
class Residual:
    """`taps` are P, centred on the site. They sum to 1."""

    taps: Array

    @classmethod
    def of_heat(cls, courant: float) -> "Residual":
        """The best P for the equation itself at a dt / dx^2 = `courant`, which `fit_residual` tends to.

        Between sites u is a Brownian bridge, so P is the heat kernel applied to the linear interpolant.
        """
        spread = math.sqrt(2 * require_positive("a dt / dx^2", courant))
        reach = math.ceil(4 * spread)
        z = np.arange(-reach - 1, reach + 2) / spread
        taps = np.diff(spread * (z * special.ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi)), 2)
        return cls(taps / taps.sum())

    @property
    def reach(self) -> int:
        return self.taps.size // 2

    @property
    def regressor(self) -> Filter:
        """P u, on which the squared residual is regressed."""
        return Filter((Stage(self.taps),))

    @property
    def filter(self) -> Filter:
        return Filter((Stage(np.ones(1), 1, 2), Stage(-self.taps)))

    def symbol(self, k: Array) -> Array:
        """What P does to exp(ikx)."""
        return np.asarray(np.exp(1j * np.multiply.outer(k, np.arange(-self.reach, self.reach + 1))) @ self.taps)

    def split(self, frames: Array) -> tuple[Array, Array]:
        """Return P u and r, [time, x], for all frames but the last and all sites `reach` from the ends."""
        predicted = np.empty((len(frames) - 1, frames.shape[1] - 2 * self.reach))
        _predict(frames, self.taps, predicted)
        return predicted, frames[1:, self.reach : -self.reach] - predicted


def fit_residual(sample: Sample) -> Residual:
    """Fit P by least squares, as wide as pays. Nothing later assumes that it is the best one."""
    pieces = sample.thinned(_FITTED_VALUES)
    widest = max(1, min(piece.shape[1] for piece in pieces) // 4)
    complete = [sum(np.sum(_complete(piece, reach)) for piece in pieces) for reach in (0, 1)]
    if complete[1] < LEAST_POINTS:
        raise InputError(
            f"Only {complete[1]} values have known neighbours in space and time; give a field with {LEAST_POINTS}."
        )
    survival = (
        complete[1] / sum(piece[1:, 1:-1].size for piece in pieces) / (complete[0] / sum(p[1:].size for p in pieces))
    )
    if survival < 1:
        widest = min(widest, max(1, int(math.log(_LEAST_COMPLETE) / math.log(survival))))
    for limit in _REACHES:
        reach = min(limit, widest)
        gram, count = _gram(pieces, reach)
        taps = _best_taps(gram, count, reach)
        if reach == widest or taps.size // 2 < reach - 1:
            break
    return Residual(taps)


def _complete(frames: Array, reach: int) -> Array:
    known = ~np.isnan(frames)
    around = sliding_window_view(known[:-1], 2 * reach + 1, axis=1).all(2)
    return np.asarray(around & known[1:, reach : frames.shape[1] - reach])


def _gram(pieces: list[Array], reach: int) -> tuple[Array, int]:
    """Products of the even differences, the odd ones and, last, the step in time. Each piece counts equally."""
    gram, count = np.zeros((2 * reach + 1, 2 * reach + 1)), 0
    for piece in pieces:
        shifted = np.moveaxis(sliding_window_view(piece[:-1], 2 * reach + 1, axis=1), 2, 0)
        here, right, left = shifted[reach], shifted[reach + 1 :], shifted[reach - 1 :: -1]
        rows = np.concatenate([right + left - 2 * here, right - left, [piece[1:, reach:-reach] - here]])
        rows = rows.reshape(len(rows), -1)
        if np.isnan(piece).any():
            rows = rows[:, ~np.isnan(rows).any(0)]
        if (size := rows[-1] @ rows[-1]) > 0:
            gram += rows @ rows.T * (rows.shape[1] / size)
            count += rows.shape[1]
    return gram, count


def _best_taps(gram: Array, count: int, reach: int) -> Array:
    def fit(width: int, odd: bool) -> tuple[float, Array]:
        used = np.r_[:width, reach : reach + width * odd]
        weights = linalg.lstsq(gram[np.ix_(used, used)], gram[used, -1], cond=1e-14, lapack_driver="gelsy")[0]
        left = max(gram[-1, -1] - weights @ gram[used, -1], 1e-14 * count, 1e-300)
        even, skew = weights[:width], weights[width:] if odd else 0
        return count * math.log(left) + _PRICE * used.size, np.r_[(even - skew)[::-1], 1 - 2 * even.sum(), even + skew]

    return min((fit(width, odd) for width in range(1, reach + 1) for odd in (False, True)), key=lambda f: f[0])[1]


@kernel
def _predict(frames: Array, taps: Array, predicted: Array) -> None:
    for t in range(len(predicted)):
        row = predicted[t]
        row[:] = 0
        for j in range(taps.size):
            source, tap = frames[t, j:], taps[j]
            for x in range(row.size):
                row[x] += tap * source[x]
