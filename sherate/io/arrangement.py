"""From a recording, in whatever order and spacing it was stored, to a field u[path, time, x, ...]."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_positive
from sherate._util.parallel import stop_if_abandoned
from sherate.io.missing import as_stored, found_in, usual_codes, without
from sherate.io.recording import Dimension, LazyArray, Options, Recording, Role, role_of
from sherate.io.spacing import Spacing, even_positions, even_times, require_no_carry
from sherate.io.units import metres_in, seconds_in
from sherate.model.field import Field, frames_a_block
from sherate.model.grid import AXIS_NAMES, MAX_CELLS
from sherate.model.provenance import Provenance

MAX_VALUES = 10**12
_BLOCKS_A_SLAB = 16  # read at once where time is not the slowest axis, since each read then crosses the whole file
_BLOCKS_A_READ = 3  # spreads the cost of opening a file
_MAX_SLAB_BLOCKS = 128  # 256 MB; a longer chunk of a compressed file is decoded more than once
_SAMPLED_BLOCKS = 4
_SMALL_VALUES = 2**21

Guard = Callable[[], AbstractContextManager[object]]


def arrange(recording: Recording, options: Options, guard: Guard) -> Field:
    """Return the field, with notes on how it was read. Values are fetched under `guard`, a block at a time."""
    shape, kind = tuple(recording.values.shape), np.dtype(recording.values.dtype)
    if kind.kind not in "fiu":
        raise InputError(f"The values are of type {kind.name}; give real numbers.")
    if math.prod(shape) > MAX_VALUES:
        raise InputError(f"The shape {shape} is past the limit of {MAX_VALUES:.0e} values; keep a part of the field.")
    roles = _roles(recording.dimensions, shape, None if recording.arranged else options.axes)
    time, space = roles.index("time"), [axis for axis, role in enumerate(roles) if role == "space"]
    if math.prod(shape[axis] for axis in space) > MAX_CELLS:
        raise InputError(f"A frame of the shape {shape} is past the limit of {MAX_CELLS:,} sites; check --axes.")
    dimensions = [_in_seconds(dimension) for dimension in recording.dimensions]
    for axis in (time, *space):
        key = "dt" if axis == time else "dx"
        if dimensions[axis].labels is None and key in recording.steps and getattr(options, key) is None:
            labels = require_positive(f"The file's {key}", recording.steps[key]) * np.arange(shape[axis])
            dimensions[axis] = dataclasses.replace(dimensions[axis], labels=labels)
    for axis in space[1:]:
        dimensions[axis] = _in_unit_of(dimensions[space[0]], dimensions[axis])
    spacings = {axis: _spacing(dimensions[axis], shape[axis], axis == time, options) for axis in (time, *space)}
    dtype = "float32" if kind.kind == "f" and kind.itemsize == 4 else "float64"
    frames = _Frames(recording, roles, spacings, dtype, guard)

    is_ours = recording.settings is not None  # there NaN alone is missing
    sample = frames.read(0, 0, 1) if is_ours else frames.sample()
    codes = np.union1d(as_stored(options.missing), [] if is_ours else usual_codes(sample))
    if sample.size >= math.prod(shape) and np.isnan(without(codes, sample)).all():
        raise InputError("Every value is missing; check that this is the right file, and the right --variable.")
    time_unit = _unit(dimensions[time], options.dt, "frames")
    space_unit = ", ".join(filter(None, dict.fromkeys(_unit(dimensions[axis], options.dx, "cells") for axis in space)))
    field = Field(
        lambda path: (without(codes, block) for block in frames.blocks(path)),
        frames.paths,
        spacings[time].count,
        spacings[time].step,
        tuple(spacings[axis].positions for axis in space),
        t_start=spacings[time].start,
        dtype=dtype,
        time_unit=time_unit,
        space_unit=space_unit,
        value_unit=recording.unit,
    )
    roles_stated = [dimension.role for dimension, role in zip(dimensions, roles, strict=True) if role]
    notes = [*recording.notes, *_describe(field, roles, dimensions)]
    if options.axes is None and not any(roles_stated):
        notes.append("Rows are taken as time; --axes x,time says otherwise.")
    if len(space) > 1 and any(dimensions[axis].name not in ("", *AXIS_NAMES[n]) for n, axis in enumerate(space)):
        notes.append("In the results, x is the first stored axis of space, and y the second.")
    notes += [note for spacing in spacings.values() for note in spacing.notes]
    if found := sorted({f"{code:g}" for code in found_in(codes, sample)}):
        notes.append(f"Read as missing: {', '.join(found)}.")
    provenance = Provenance.from_settings(recording.settings or {})
    if (
        provenance
        and options == Options(variable=options.variable, uneven=options.uneven)
        and _describes(provenance, field)
    ):
        field = dataclasses.replace(field, provenance=dataclasses.replace(provenance, paths=field.paths))
    return dataclasses.replace(field, notes=tuple(notes))


def _describes(provenance: Provenance, field: Field) -> bool:
    """Whether this is the simulation of this very field. A cropped file keeps the settings of the whole."""
    x, steps = provenance.grid.x[:: provenance.stride], field.dt / provenance.dt
    return (
        (field.frame_shape, field.frames, field.t_start) == ((x.size,) * provenance.dim, provenance.frames, 0)
        and all(np.allclose(axis, x, rtol=1e-9, atol=0) for axis in field.axes)
        and math.isclose(field.dt * (field.frames - 1), provenance.t_end)
        and math.isclose(steps, np.rint(steps))
    )


def _roles(dimensions: Sequence[Dimension], shape: tuple[int, ...], axes: Sequence[str] | None) -> list[Role | None]:
    """What each stored axis is. None marks an axis of length 1, which is dropped."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long) < 2 or 0 in shape:
        raise InputError(f"The values have the shape {shape}; a field needs at least two times and two sites.")
    names = [dimension.name for dimension in dimensions]
    stored = f"The values have the shape {shape}" + (f", along {', '.join(names)}" if all(names) else "")
    if axes is None:
        known = {axis: dimensions[axis].role for axis in long}
    elif len(axes) in (len(shape), len(long)):
        given = dict(zip(range(len(shape)) if len(axes) == len(shape) else long, map(role_of, axes), strict=True))
        asked = set(axes) & set(names)  # an array that labels an axis may be named in place of x
        known = {axis: given[axis] or ("space" if names[axis] in asked else None) for axis in long}
        if None in known.values():
            raise InputError(f"Unknown name in --axes {','.join(axes)!r}; use path, time, x, y and z.")
    else:
        raise InputError(f"{stored}, but --axes has {len(axes)} names; give one for each axis, in the stored order.")
    open_axes = [axis for axis, role in known.items() if role is None]
    if (
        "time" not in known.values()
        and open_axes
        and (len(open_axes) == 1 or "path" in known.values() or len(long) == 2)
    ):
        known[open_axes.pop(0)] = "time"
    # An axis without a name, ahead of time, may hold paths just as well as space.
    if "time" in known.values() and (len(long) == 2 or all(_is_space(axis, known) for axis in open_axes)):
        known |= dict.fromkeys(open_axes, "space")
    found = list(known.values())
    if None in found or found.count("time") != 1 or found.count("path") > 1 or not 1 <= found.count("space") <= 3:
        examples = {2: "time,x or x,time", 3: "path,time,x or time,x,y", 4: "path,time,x,y or time,x,y,z"}
        raise InputError(
            f"{stored}, and need one axis of time, one to three of space and at most one of paths; "
            f"say which is which with --axes, such as {examples.get(len(long), 'path,time,x,y,z')}."
        )
    return [known.get(axis) for axis in range(len(shape))]


def _is_space(axis: int, known: dict[int, Role | None]) -> bool:
    return "path" in known.values() or any(role == "time" and other < axis for other, role in known.items())


def _in_seconds(dimension: Dimension) -> Dimension:
    """Dates and durations become seconds from the first; labels that are no numbers are dropped."""
    labels = dimension.labels
    if labels is None or labels.dtype.kind in "fiu":
        return dimension
    if labels.dtype.kind == "O" and hasattr(labels[0], "timetuple"):  # dates with a zone, or of another calendar
        seconds = np.array([(label - labels[0]).total_seconds() for label in labels])
    elif labels.dtype.kind in "Mm":
        if np.datetime_data(labels.dtype)[0] in "YM":  # these have no fixed length
            labels = labels.astype(f"{labels.dtype.kind}8[s]")
        seconds = (labels - labels[0]) / np.timedelta64(1, "s")
    else:
        return dataclasses.replace(dimension, labels=None)
    return dataclasses.replace(dimension, labels=seconds - min(0, seconds[-1]), unit="s")


def _in_unit_of(first: Dimension, other: Dimension) -> Dimension:
    """All directions of space are measured in one unit of length."""
    wanted, own = metres_in(first.unit), metres_in(other.unit)
    if not (wanted and own) or other.labels is None:
        return other
    return dataclasses.replace(other, labels=other.labels * (own / wanted), unit=first.unit)


def _spacing(dimension: Dimension, size: int, is_time: bool, options: Options) -> Spacing:
    given, name = (options.dt, "time") if is_time else (options.dx, dimension.name or "x")
    if dimension.labels is None:
        return Spacing(0.0, given or 1.0, size)
    labels = np.asarray(dimension.labels, float)
    if not (labels.min() > -1e100 and labels.max() < 1e100):
        at = int(np.argmin(np.abs(labels) < 1e100))
        raise InputError(f"Entry {at + 1} along {name} is labelled {labels[at]:g}; give every one a finite label.")
    if is_time and given is None and not seconds_in(dimension.unit):
        require_no_carry(labels)
    spacing = even_times(labels, given) if is_time else even_positions(labels, given, name, uneven=options.uneven)
    if not spacing.step > 1e-100:
        raise InputError(f"The step along {name} is {spacing.step:g}; use a smaller unit.")
    stored_step = abs(labels[-1] - labels[0]) / (size - 1)
    if given and spacing.count == size and abs(stored_step / given - 1) > 0.01:  # the labels were in another unit
        return dataclasses.replace(spacing, start=0.0)
    return spacing


def _unit(dimension: Dimension, given: float | None, counted: str) -> str:
    if given is not None:
        return ""
    return counted if dimension.labels is None else dimension.unit


def _describe(field: Field, roles: Sequence[Role | None], dimensions: Sequence[Dimension]) -> list[str]:
    letters = iter(AXIS_NAMES)
    order = [next(letters) if role == "space" else role for role in roles]
    named = [
        f"{name} ({dimension.name})" if dimension.name not in ("", "t", name) else name
        for name, dimension in zip(order, dimensions, strict=True)
        if name
    ]
    steps = " and ".join(f"{(axis[-1] - axis[0]) / (axis.size - 1):.6g}" for axis in field.axes)
    sites = " x ".join(f"{size:,}" for size in field.frame_shape)
    paths = f"{field.paths:,} paths of " if field.paths > 1 else ""
    dt = "1 frame" if field.time_unit == "frames" else f"{field.dt:.6g} {field.time_unit}".strip()
    dx = "1 cell" if field.space_unit == "cells" else f"{steps} {field.space_unit}".strip()
    notes = [
        f"The stored axes are {', '.join(named)}: {paths}{field.frames:,} frames at {sites} sites.",
        f"The steps are dt = {dt} and dx = {dx}" + (f"; u is in {field.value_unit}." if field.value_unit else "."),
    ]
    if field.time_unit == "frames":
        notes.append("No times are given, so results are per frame; --dt sets the step.")
    if field.space_unit == "cells":
        notes.append("No positions are given, so results are in cells; --dx sets the spacing.")
    return notes


class _Frames:
    """The frames of a recording, turned and cropped, with empty frames in the gaps."""

    def __init__(
        self, recording: Recording, roles: Sequence[Role | None], spacings: dict[int, Spacing], dtype: str, guard: Guard
    ) -> None:
        self.values, self.roles, self.spacings, self.dtype, self.guard = recording.values, roles, spacings, dtype, guard
        self.time = roles.index("time")
        self.stored_frames = self.values.shape[self.time]
        self.paths = self.values.shape[roles.index("path")] if "path" in roles else 1
        self.frame_shape = tuple(spacing.count for axis, spacing in spacings.items() if axis != self.time)
        self.rows = frames_a_block(self.frame_shape)
        time_is_slowest = self.time == min(spacings) and not getattr(self.values, "fortran_order", False)
        together = _BLOCKS_A_READ if isinstance(self.values, LazyArray) else 1
        self.slab_rows = self.rows * (together if time_is_slowest else _BLOCKS_A_SLAB)
        self.is_decoded_in_slabs = False
        self.first_slab: list[Array] = []  # left by `sample` for the first read; a list, since pop is thread-safe
        if chunk_shape := getattr(self.values, "chunk_shape", ()):
            self.is_decoded_in_slabs = chunk_shape[self.time] > self.rows
            whole_chunks = max(1, self.slab_rows // chunk_shape[self.time]) * chunk_shape[self.time]
            self.slab_rows = min(whole_chunks, self.rows * _MAX_SLAB_BLOCKS)
        if math.prod(self.values.shape) <= _SMALL_VALUES:  # such a field outlives its file
            with guard():
                self.values = self.values[tuple(slice(0, size) for size in self.values.shape)]
            self.guard = nullcontext

    def read(self, path: int, start: int, stop: int) -> Array:
        """Stored frames `start` to `stop`, counted in the order of time, as [time, x, ...]."""
        if (path, start, stop) == (0, 0, min(self.slab_rows, self.stored_frames)):
            with suppress(IndexError):
                return self.first_slab.pop()
        index = [slice(path, path + 1) if role == "path" else slice(0, 1) for role in self.roles]
        for axis, spacing in self.spacings.items():
            low, high = (start, stop) if axis == self.time else (spacing.first, spacing.first + spacing.count)
            size = self.values.shape[axis]
            index[axis] = slice(size - high, size - low) if spacing.reverse else slice(low, high)
        with self.guard():
            piece = self.values[tuple(index)]
            piece = np.ma.filled(piece.astype(self.dtype), np.nan) if np.ma.isMaskedArray(piece) else np.asarray(piece)
        piece = np.flip(piece, tuple(axis for axis, spacing in self.spacings.items() if spacing.reverse))
        piece = np.moveaxis(piece, list(self.spacings), range(len(self.spacings)))
        with np.errstate(over="ignore", invalid="ignore"):
            return np.ascontiguousarray(piece, self.dtype).reshape(stop - start, *self.frame_shape)

    def blocks(self, path: int) -> Iterator[Array]:
        times = self.spacings[self.time]
        for start in range(0, times.count, self.slab_rows):
            stop_if_abandoned()
            stop = min(times.count, start + self.slab_rows)
            if times.kept is None or times.places is None:
                slab = self.read(path, start, stop)
            else:
                slab = np.full((stop - start, *self.frame_shape), np.nan, self.dtype)
                inside = slice(*np.searchsorted(times.places, [start, stop]))
                if (kept := times.kept[inside]).size:
                    slab[times.places[inside] - start] = self.read(path, kept[0], kept[-1] + 1)[kept - kept[0]]
            for first in range(0, len(slab), self.rows):
                yield slab[first : first + self.rows]

    def sample(self) -> Array:
        """A few blocks, spread over the times and the paths: all of a small field of one path."""
        if self.is_decoded_in_slabs and isinstance(self.values, LazyArray):  # each look costs a whole chunk
            self.first_slab.append(slab := self.read(0, 0, min(self.slab_rows, self.stored_frames)))
            return slab.ravel()
        if type(self.values) is np.ndarray and self.values.size <= _SMALL_VALUES and self.values.dtype == self.dtype:
            return self.values.ravel("K")
        starts = range(0, self.stored_frames, self.rows)
        total = self.paths * len(starts)
        chosen = {round(share * (total - 1)) for share in np.linspace(0, 1, _SAMPLED_BLOCKS)}
        places = [(number // len(starts), starts[number % len(starts)]) for number in sorted(chosen)]
        pieces = [self.read(path, start, min(self.stored_frames, start + self.rows)) for path, start in places]
        return np.concatenate(pieces, axis=None)
