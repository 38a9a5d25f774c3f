"""Where the windows lie in a field: a stratified sample of the places at which they fit."""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.window.filtering import Placed
from sherate.estimation.window.window import Window
from sherate.model.field import Field
from sherate.model.filter import Filter

_MOST_TIMES = 500  # each costs a pass over a frame, where a further site costs nothing
_VALUES_UNDER_WAY = 2**22  # a frame is held for each window that has begun and not ended


def window_on(field: Field, h: float, eps: float, edges: str) -> Window:
    """The window (h, eps) on the sites and frames of `field`, if it fits there."""
    if not field.is_even:
        raise InputError("The sites are unevenly spaced, and L^h needs even ones; use sherate.estimate instead.")
    window = Window(h, eps, field.dx, field.dt, field.dim, edges)
    if any(abs(np.ptp(axis) / (axis.size - 1) / field.dx - 1) > 1e-6 for axis in field.axes):
        raise InputError("The sites are spaced differently along each direction; resample the field to square cells.")
    width, time = _extent(field)
    if 2 * (eps + h) > width * (1 + 1e-9) or eps > time:
        raise _outside(window, field)
    return window


def _extent(field: Field) -> tuple[float, float]:
    """The field's least width, and its length in time."""
    return field.dx * (min(field.frame_shape) - 1), field.dt * (field.frames - 1)


def _outside(window: Window, field: Field) -> InputError:
    width, time = _extent(field)
    return InputError(
        f"The window h = {window.h:g}, eps = {window.eps:g} reaches outside the field, which is {width:g} wide and "
        f"{time:g} long; give a smaller h or eps."
    )


def place_anchors(window: Window, filter: Filter, field: Field, points: int, seed: int) -> Placed:
    """Draw one frame in each stratum of time, and at each frame one site in each stratum of space."""
    before, after = filter.reach
    room, starts = [size - before - after for size in field.frame_shape], field.frames - filter.frames.stop + 1
    if min(room) < 1 or starts < 1:
        raise _outside(window, field)
    values_an_anchor = math.prod(field.frame_shape) * min(1, len(filter.frames) / starts)  # held at once, on average
    wanted = max(_MOST_TIMES, math.ceil(points / math.prod(room)))  # more only if the sites alone are too few
    affordable = max(1, int(_VALUES_UNDER_WAY / values_an_anchor))
    times = min(points, starts, wanted, affordable)
    count = min(math.ceil(points / times), math.prod(room))
    random = np.random.default_rng(seed)

    def strata(size: int, parts: int, rows: int) -> Array:
        """[row, part]: a random index in each of `parts` nearly equal stretches of range(size)."""
        ends = np.arange(parts + 1) * size // parts
        return np.asarray(ends[:-1] + random.random((rows, parts)) * np.diff(ends), int)

    frames, inner = strata(starts, times, 1)[0], np.unravel_index(strata(math.prod(room), count, times), room)
    return Placed(filter, frames, np.ravel_multi_index([index + before for index in inner], field.frame_shape))
