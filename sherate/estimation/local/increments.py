"""How the size of a field's increments grows with their lag."""

from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.sample import Sample

_LAGS = np.array([1, 2, 4, 8, 16])
_VALUES = 300_000


@dataclass(frozen=True)
class Increments:
    """Mean squares of u(+lag) - 2u + u(-lag) in one direction. A second difference hardly sees a smooth trend."""

    lags: Array
    mean_squares: Array

    @property
    def exponent(self) -> float:
        """The slope from lag 1 to lag 2: with white noise, 1 in space and from 1/2 to 1 in time."""
        if self.lags.size < 2 or not self.mean_squares[:2].min() > 0:
            return np.nan
        return float(np.log2(self.mean_squares[1] / self.mean_squares[0]))


def increments(sample: Sample) -> tuple[Increments, Increments]:
    """Return those in time, and those in space."""
    tiles = sample.tiles[:: 1 + sum(tile.size for tile in sample.tiles) // _VALUES]
    return _along_rows(tiles), _along_rows([tile.T for tile in tiles])


def _along_rows(tiles: list[Array]) -> Increments:
    sums = np.zeros((2, _LAGS.size))
    for tile in tiles:
        for number, lag in enumerate(_LAGS):
            squares = (tile[2 * lag :] - 2 * tile[lag:-lag][: max(0, len(tile) - 2 * lag)] + tile[: -2 * lag]) ** 2
            sums[:, number] += np.nansum(squares), np.sum(~np.isnan(squares))
    seen = np.cumprod(sums[1] > 0).astype(bool)
    return Increments(_LAGS[seen], sums[0, seen] / sums[1, seen])
