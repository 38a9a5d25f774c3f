"""From what a solver returns at each level to one error a level, with each replicate left out in turn.

    strong error    (mean over replicates of |e|^p)^(1/p)
    weak error      |mean over replicates of the signed difference|

Replicate k of one level may share its noise with replicate k of another; distinct k are independent. Levels may have
unequal numbers of replicates: leaving out one that a level lacks changes nothing there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.stats import jackknife
from sherate.stats.inputs import as_reals
from sherate.stats.rate_fit import level_text


@dataclass(frozen=True, eq=False)
class LevelErrors:
    """`h[level]`, `error[level]`, `left_out[replicate, level]`, and each level's number of replicates."""

    h: Array
    error: Array
    left_out: Array
    counts: Array

    def __getitem__(self, levels: Array | slice) -> "LevelErrors":
        counts = self.counts[levels]
        return LevelErrors(self.h[levels], self.error[levels], self.left_out[: counts.max(initial=1), levels], counts)

    @property
    def sampled(self) -> bool:
        return bool(self.counts.max() > 1)

    @property
    def standard_error(self) -> Array:
        return jackknife.standard_error(self.left_out)


def samples_by_level(name: str, h: Array, values: object) -> list[Array]:
    """Read one number a level, or the replicates of each, as a flat array for each level."""
    if isinstance(values, list | tuple) and len(values) == len(h):
        levels = [as_reals(name, level) for level in values]
    else:
        array = as_reals(name, values)
        if array.shape[:1] != h.shape:
            hint = "transpose it to" if array.shape[1:] == h.shape else "give [level] or"
            raise InputError(f"{name} has shape {array.shape} for {len(h)} steps; {hint} [level, replicate].")
        levels = list(array)
    if any(level.ndim > 1 for level in levels):
        raise InputError(f"{name} has more than two axes; take a norm over space first, to leave [level, replicate].")
    if any(level.ndim for level in levels) and min(level.size for level in levels) < 2:
        raise InputError(f"{name} has a level with under 2 values; give 2 or more replicates, or one number a level.")
    for number, level in enumerate(levels):
        for replicate in np.flatnonzero(~np.isfinite(level))[:1]:
            raise InputError(f"{_place(h, number, level, replicate)}; check that the method is stable at this step.")
    return [np.ravel(level) for level in levels]


def _place(h: Array, number: int, level: Array, replicate: int) -> str:
    which = f" in replicate {replicate}" if level.size > 1 else ""
    return f"The error at {level_text(h, number)} is {np.ravel(level)[replicate]}{which}"


def strong_errors(h: Array, samples: Sequence[Array], p: float) -> LevelErrors:
    norms = []
    for number, level in enumerate(samples):
        for replicate in np.flatnonzero(level < 0)[:1]:
            remedy = "give absolute errors, or use assert_weak_rate for a signed difference"
            raise InputError(f"{_place(h, number, level, replicate)}; {remedy}.")
        scale = level.max() or 1.0  # so that the powers cannot overflow
        with np.errstate(under="ignore"):
            norms.append(scale * _means((level / scale) ** p) ** (1 / p))
    return _stacked(h, norms)


def weak_errors(h: Array, samples: Sequence[Array]) -> LevelErrors:
    return _stacked(h, [abs(_means(level)) for level in samples])


def _means(values: Array) -> Array:
    """The mean, and then the mean without each value."""
    return np.append(values.mean(), jackknife.leave_one_out_means(values) if len(values) > 1 else values)


def _stacked(h: Array, levels: Sequence[Array]) -> LevelErrors:
    counts = np.array([len(level) - 1 for level in levels])
    left_out = np.empty((len(levels), counts.max())).T
    for column, level in zip(left_out.T, levels, strict=True):
        column[: len(level) - 1], column[len(level) - 1 :] = level[1:], level[1:].mean()
    return LevelErrors(h, np.array([level[0] for level in levels]), left_out, counts)
