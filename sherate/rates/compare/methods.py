"""A user's estimator, as a function from a field to a curve. It may have either of two forms.

    function(field, *, at)               the whole estimator: it returns the curve at the values `at` of u
    function(frames, *, dx, dt, h, eps)  as for `sherate rate`: it returns an estimate at each site of the first frame

The second is made whole by the regression of those estimates on u.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.parallel import stop_if_abandoned
from sherate.model.field import Field
from sherate.stats.regression import regress

Method = Callable[..., Any]

_OVERLAP = 8  # windows that start within one window's length
_LEAST_GROUPS = 16  # independent groups behind the regression's band
# Such a function expects a torus, and may wrap round. Unless it has one, this share of each side's sites is left out.
_MARGIN = 1 / 8


class Curve(NamedTuple):
    """What a method made of one field. Each part is NaN where it gave nothing; `rejected` is otherwise 0 or 1."""

    sigma_sq: Array
    lower: Array
    upper: Array
    rejected: float = math.nan
    diffusivity: float = math.nan


def as_whole(name: str, function: Method) -> Method:
    """Return `function` in the first form."""

    def takes(**keywords: None) -> bool:
        try:
            inspect.signature(function).bind(None, **keywords)
        except (TypeError, ValueError):
            return False
        return True

    if takes(at=None):
        return function
    if takes(dx=None, dt=None, h=None, eps=None):
        return lambda field, *, at: _regressed(function, field, at)
    raise InputError(f"method {name!r} must be function(field, *, at) or function(frames, *, dx, dt, h, eps).")


def as_curve(name: str, returned: Any, at: Array) -> Curve:
    """Read an `Estimate`, a `Regression`, an array, or a tuple of the estimate and its lower and upper band."""
    nothing, details = np.full(at.shape, np.nan), dict[str, Any]()
    if hasattr(returned, "lower") and hasattr(returned, "u"):
        values = returned.sigma_sq if hasattr(returned, "sigma_sq") else returned.mean
        parts = (values, returned.lower, returned.upper) if np.size(values) else (nothing,) * 3
        if np.size(values) and not np.array_equal(returned.u, at):
            raise InputError(f"method {name!r} estimated at other values of u than it was given; pass on at=at.")
        details["rejected"] = float(not returned.fits) if hasattr(returned, "fits") else math.nan
        details["diffusivity"] = getattr(returned, "diffusivity", None) or math.nan
    else:
        parts = returned if isinstance(returned, tuple) else (returned, nothing, nothing)
    if len(parts) != 3 or any(np.shape(part) != at.shape or np.asarray(part).dtype.kind not in "iuf" for part in parts):
        raise InputError(f"method {name!r} must return one number for each value of `at`, or three such arrays.")
    sigma_sq, lower, upper = map(_unmasked, parts)
    if np.isinf(sigma_sq).any():
        raise InputError(f"method {name!r} returned an infinite estimate.")
    if (lower > upper).any():
        raise InputError(f"method {name!r} returned a band whose ends are swapped; return (estimate, lower, upper).")
    return Curve(sigma_sq, lower, upper, **details)


def _unmasked(values: Any) -> Array:
    """A masked value is no estimate, whatever number lies under the mask."""
    return np.asarray(np.ma.filled(np.ma.asarray(values, float), np.nan))


def _regressed(function: Method, field: Field, at: Array) -> Any:
    """Apply `function` with the least window that the field resolves, h = eps = dx, as the paper's method does."""
    h = field.dx
    length = math.ceil((h + h**2) / field.dt - 1e-6) + 1  # frames from t0 to t0 + eps + h^2
    starts = range(0, field.frames - length + 1, max(1, length // _OVERLAP))
    if len(starts) < _LEAST_GROUPS:
        raise InputError(f"The field is too short for windows of length {h:g}; raise t_end or nx.")
    periodic = field.provenance is not None and field.provenance.boundary == "periodic"
    margin = 0 if periodic else math.ceil(_MARGIN * field.x.size)
    inner = (slice(margin, field.x.size - margin),) * field.dim
    u, estimates = [], []
    for path in range(field.paths):
        stop_if_abandoned()
        frames = np.concatenate(list(field.blocks(path)))
        frames.flags.writeable = False  # windows overlap
        for start in starts:
            found = _unmasked(function(frames[start : start + length], dx=h, dt=field.dt, h=h, eps=h))
            if found.shape != field.frame_shape:
                raise InputError(f"The method returned the shape {found.shape}; return {field.frame_shape}, a frame's.")
            u.append(frames[start][inner].flatten())
            estimates.append(found[inner].ravel())
    # Stretches of time that are long beside a window are nearly independent, so a few paths are cut into such.
    stretches = field.paths * math.ceil(_LEAST_GROUPS / field.paths)
    groups = np.arange(len(u)) * stretches // len(u)
    return regress(np.array(u), np.array(estimates), at=at, groups=groups[:, None])
