"""Checks of the arguments that several statistical functions share."""

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_finite


def as_reals(name: str, values: object) -> Array:
    """Return `values` as an array of doubles, or refuse them. A masked value becomes NaN."""
    try:
        if np.asarray(values).dtype.kind in "biufO":
            return np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} is not a rectangular array of real numbers; give one.")


def require_confidence(confidence: float) -> None:
    if not 0 < require_finite("confidence", confidence) < 1:
        raise InputError(f"confidence is {confidence!r}; give a number between 0 and 1.")
