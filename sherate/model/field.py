"""A field: a stream of blocks of frames, which can be replayed."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import require_memory
from sherate._util.parallel import map_in_order
from sherate._util.progress import track
from sherate.model.provenance import Provenance

BLOCK_VALUES = 2**18  # few enough to stay in cache, enough to hide Python's cost a block


@dataclass(frozen=True, eq=False)
class Field:
    """Values u[path, time, x, ...] at evenly spaced times, read a block of frames at a time.

    `sherate.simulate`, `stream`, `read_field` and `as_field` make one. `field.u` holds every value in memory, and
    `field.blocks` reads a field of any size. A pickled field holds its values, so it needs no file or simulator.

    Attributes
    ----------
    blocks
        `blocks(path)` yields that path's frames in order, as float arrays [time, x, ...]. Each call starts again
        and gives the same values, from any thread. A block is read-only and valid until the next is asked for.
        NaN marks a missing value, and a frame of NaN a gap in time.
    paths, frames
        The number of independent paths, and of frames in each.
    dt, t_start
        The time between frames, and the time of the first.
    axes
        The increasing positions along each direction of space. They are evenly spaced, unless the field was read
        with `uneven=True`; see `is_even`.
    dtype
        "float64" or "float32".
    time_unit, space_unit, value_unit
        The units, or "" where they are not known.
    provenance
        How the field was simulated, where that is known.
    notes
        How a file was read, in plain sentences.
    source
        The file that the field was read from, if any.

    Examples
    --------
    >>> import sherate
    >>> field = sherate.as_field([[1.0, 2.0], [3.0, 5.0], [4.0, 7.0]], dt=0.1, dx=0.5)
    >>> field.u.shape, field.t.tolist(), field.x.tolist()
    ((1, 3, 2), [0.0, 0.1, 0.2], [0.0, 0.5])
    >>> sum(len(block) for block in field.blocks(0))
    3
    """

    blocks: Callable[[int], Iterator[Array]]
    paths: int
    frames: int
    dt: float
    axes: tuple[Array, ...]
    t_start: float = 0.0
    dtype: str = "float64"
    time_unit: str = ""
    space_unit: str = ""
    value_unit: str = ""
    provenance: Provenance | None = None
    notes: Sequence[str] = ()
    source: Path | None = None

    @classmethod
    def of(cls, u: Array, *, dt: float, axes: tuple[Array, ...], **details: Any) -> "Field":
        """Wrap an array u[path, time, x, ...] of any real type."""
        dtype = "float32" if u.dtype == np.float32 else "float64"
        return cls(partial(_blocks_of, u, dtype), u.shape[0], u.shape[1], dt, axes, dtype=dtype, **details)

    def __getstate__(self) -> dict[str, Any]:
        u = vars(self)["u"] if "u" in vars(self) else self.load()
        provenance = self.provenance and dataclasses.replace(self.provenance)  # without what it has compiled
        return vars(self) | {"u": u, "blocks": partial(_blocks_of, u, self.dtype), "provenance": provenance}

    @property
    def settings(self) -> dict[str, Any]:
        """The keyword arguments of `sherate.simulate` that made the field; empty if they are not known."""
        return self.provenance.settings if self.provenance else {}

    @property
    def dim(self) -> int:
        return len(self.axes)

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def is_even(self) -> bool:
        """Whether the sites are evenly spaced along every direction, apart from floating-point rounding."""
        return all(np.ptp(np.diff(axis)) <= 1e-6 * (axis[1] - axis[0]) + 4e-15 * abs(axis).max() for axis in self.axes)

    @property
    def dx(self) -> float:
        """The spacing along x; the mean spacing, if the sites are uneven."""
        return float(self.x[-1] - self.x[0]) / (self.x.size - 1)

    @property
    def x(self) -> Array:
        return self.axes[0]

    @property
    def t(self) -> Array:
        return self.t_start + self.dt * np.arange(self.frames)

    @cached_property
    def u(self) -> Array:
        """Every value, u[path, time, x, ...], in memory."""
        return self.load()

    def load(self, threads: int | None = None) -> Array:
        shape = (self.paths, self.frames, *self.frame_shape)
        size = math.prod(shape) * np.dtype(self.dtype).itemsize
        require_memory("The whole field", size, "keep fewer frames, sites or paths, or read it in blocks")
        values = np.empty(shape, self.dtype)
        with track("Paths", self.paths * self.frames) as advance:

            def fill(path: int) -> None:
                start = 0
                for block in self.blocks(path):
                    values[path, start : start + len(block)] = block
                    start += len(block)
                    advance(len(block))

            list(map_in_order(fill, range(self.paths), threads))
        return values


def frames_a_block(frame_shape: Sequence[int]) -> int:
    return max(1, BLOCK_VALUES // max(1, math.prod(frame_shape)))


def _blocks_of(u: Array, dtype: str, path: int) -> Iterator[Array]:
    rows = frames_a_block(u.shape[2:])
    for start in range(0, u.shape[1], rows):
        yield np.ascontiguousarray(u[path, start : start + rows], dtype=dtype)
