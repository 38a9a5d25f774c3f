"""A field: a stream of blocks of frames, which can be replayed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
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
    """Values u[path, time, x, ...] on an even grid, read a block of frames at a time.

    Attributes
    ----------
    blocks
        `blocks(path)` yields that path's frames in order, as float arrays [time, x, ...]. Each call starts again
        and gives the same values, from any thread. A block is read-only and valid until the next is asked for.
        NaN marks a missing value, and a frame of NaN a gap in time.
    axes
        The evenly spaced positions along each direction of space.
    provenance
        How the field was simulated, where that is known.
    notes
        How a file was read, in plain sentences.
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

    @classmethod
    def of(cls, u: Array, *, dt: float, axes: tuple[Array, ...], **details: Any) -> "Field":
        """Wrap an array u[path, time, x, ...] of any real type."""
        dtype = "float32" if u.dtype == np.float32 else "float64"
        rows = frames_a_block(u.shape[2:])

        def blocks(path: int) -> Iterator[Array]:
            for start in range(0, u.shape[1], rows):
                yield np.ascontiguousarray(u[path, start : start + rows], dtype=dtype)

        return cls(blocks, u.shape[0], u.shape[1], dt, axes, dtype=dtype, **details)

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
    def dx(self) -> float:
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
