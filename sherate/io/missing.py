"""Numbers that stand for "no measurement"."""

from collections.abc import Sequence

import numpy as np

from sherate._util.arrays import Array

_NINES = (99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999)
_HUGE = (1e20, 1e30, 1e32, 1e34, 1e35, 1e36, 9.969209968386869e36, 1e37, 9.9e37, 1e38, 3.4028234663852886e38)
_LIMITS = (-32768, -32767, 32767, 65535, -2147483648, -2147483647, 2147483647)
_OTHERS = (-999.25, -9.99e8, -9.99e33)  # of well logs, and of GrADS
_ASTRONOMICAL, _APART = 1e30, 1e10
_USUAL = np.array(
    [-99, -99.9, -6999, -7999, -8888, *_OTHERS, *_LIMITS, *(s * c for c in _NINES + _HUGE for s in (1, -1))]
)


def as_stored(codes: Sequence[float] | Array) -> Array:
    """Each code, and what it becomes in single precision."""
    with np.errstate(over="ignore"):
        return np.union1d(np.asarray(codes, float), np.asarray(codes, np.float32))


def usual_codes(sample: Array) -> Array:
    """The customary codes, less any that is an ordinary value in `sample`.

    Counts and rounded readings can pass through 999. There it is one value among its neighbours, and no commoner.
    """
    codes, ordinary = as_stored(_USUAL), []
    for code in _in_range(codes, sample):
        near = sample[(sample >= code - 0.01 * abs(code)) & (sample <= code + 0.01 * abs(code))]
        values, counts = np.unique(near[~np.isin(near, codes)], return_counts=True)
        rounded = values.size and (counts.max() > 1 or (abs(code) < 1e7 and np.all(values == np.rint(values))))
        if rounded and np.sum(near == code) <= 5 + 3 * counts.max():
            ordinary.append(code)
    return np.union1d(np.setdiff1d(codes, ordinary), _stray_giants(sample))


def _stray_giants(sample: Array) -> Array:
    """One or two vast values, far from all others: a fill value such as 9.96921e36, rounded as it was printed."""
    if not max(np.fmax.reduce(sample, None), -np.fmin.reduce(sample, None)) >= _ASTRONOMICAL:
        return np.empty(0)
    large = sample[np.isfinite(sample) & (np.abs(sample) >= _ASTRONOMICAL / _APART)]
    giants = np.unique(large)
    return giants if giants.size <= 2 and np.all(np.abs(giants) >= _ASTRONOMICAL) else np.empty(0)


def found_in(codes: Array, sample: Array) -> list[float]:
    return [float(code) for code in _in_range(codes, sample) if np.any(sample == code)]


def without(codes: Array, block: Array) -> Array:
    """Return `block` with NaN for the codes and for infinities. It is copied only if it holds any."""
    suspects = _in_range(np.r_[-np.inf, codes, np.inf], block)
    if not suspects.size or not (absent := np.isin(block, suspects)).any():
        return block
    return np.where(absent, np.nan, block)


def _in_range(codes: Array, values: Array) -> Array:
    """The codes between the least and the greatest value: usually none, which spares a search."""
    return np.asarray(codes[(codes >= np.fmin.reduce(values, None)) & (codes <= np.fmax.reduce(values, None))])
