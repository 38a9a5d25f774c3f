"""A file of named arrays: which of them is the field, and which label its axes.

NetCDF, HDF5, MATLAB and .npz files and xarray's datasets all come to this. Where axes have names, an array labels the
axis that it shares with the field, and the CF conventions choose among several. Otherwise lengths must tell.
"""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate.io.field_writer import FORMAT_KEY
from sherate.io.recording import (
    Dimension,
    LazyArray,
    Options,
    Recording,
    Role,
    choose_variable,
    listed,
    role_of,
    stored_settings,
)
from sherate.io.units import SPELLED_TIMES, role_of_unit, seconds_in

MAX_LABELS = 2**28
_PLAIN_NAMES = ("t", "time", "times", "sim_time", "x", "y", "z")
_GRID_NAME = re.compile(r"([txyz])(?:\1|(?i:vec|span|mesh|grid|list|vals|axis|coords?))")  # as in tt, tspan and xmesh
_CF_AXES: dict[str, Role] = {"T": "time", "X": "space", "Y": "space", "Z": "space"}


@dataclass(frozen=True)
class Entry:
    """A stored array. `values` is as for a `Recording`; `axes` names its axes, where the format does."""

    name: str  # with its groups, as in tasks/u
    values: Any
    axes: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def stem(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(self.name.split("/")[:-1])

    @property
    def unit(self) -> str:
        return str(self.attributes.get("units", ""))

    @property
    def rank(self) -> int:
        return sum(size > 1 for size in self.values.shape)

    @property
    def stated_role(self) -> Role | None:
        """What the CF conventions say that the array measures."""
        if " since " in self.unit or self.values.dtype.kind in "Mm":
            return "time"
        if "positive" in self.attributes:
            return "space"
        return _CF_AXES.get(str(self.attributes.get("axis"))) or role_of(str(self.attributes.get("standard_name", "")))

    @property
    def role(self) -> Role | None:
        grid = _GRID_NAME.fullmatch(self.stem)
        return self.stated_role or role_of(grid[1] if grid else self.stem)

    @cached_property
    def whole(self) -> Array:
        if (size := math.prod(self.values.shape)) > MAX_LABELS:
            raise InputError(f"{self.name!r} has {size:,} entries, past the limit of {MAX_LABELS:,}; keep a part.")
        require_memory(f"The array {self.name!r}", 32 * size, "keep a part of it")
        values = self.values[tuple(slice(0, size) for size in self.values.shape)]
        return np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else np.asarray(values)


def from_entries(entries: Sequence[Entry], options: Options, attributes: Mapping[str, Any]) -> Recording:
    """The field among `entries`."""
    settings = stored_settings(attributes.get(FORMAT_KEY), attributes.get("settings"))
    chosen = _choose(entries, options.variable)
    others = [entry for entry in entries if entry is not chosen]
    recording = labelled(chosen, others, options)
    scalars = {key: attributes[key] for key in ("dt", "dx") if key in attributes}
    scalars |= {e.stem: e.whole for e in _nearest(chosen, others) if e.stem in ("dt", "dx") and e.rank == 0}
    scalars |= {key: chosen.attributes[key] for key in ("dt", "dx") if key in chosen.attributes}
    steps = {key: float(np.ravel(step)[0]) for key, step in scalars.items() if np.asarray(step).dtype.kind in "fiu"}
    notes = [f"The field is the variable {chosen.name!r}.", *recording.notes]
    return dataclasses.replace(recording, settings=settings, notes=notes, steps=steps)


def labelled(chosen: Entry, others: Sequence[Entry], options: Options) -> Recording:
    """`chosen` as a recording, with its axes labelled by those of `others` that can."""
    if chosen.axes:
        dimensions = [_named_axis(axis, others, options) for axis in chosen.axes]
    else:
        dimensions = _axes_by_length(chosen, _nearest(chosen, others), options)
    return Recording(_within_valid_range(chosen), dimensions, chosen.unit)


def _choose(entries: Sequence[Entry], variable: str | None) -> Entry:
    bounds = {str(entry.attributes.get(key)) for entry in entries for key in ("bounds", "climatology")}
    grids = [entry for entry in entries if entry.rank > 1 and entry.values.dtype.kind in "fiuc"]
    grids = [entry for entry in grids if entry.stem not in bounds and not entry.stem.endswith(("_bnds", "_bounds"))]
    if variable is None:
        times = {entry.axes[0] for entry in entries if len(entry.axes) == 1 and entry.role == "time"}
        grids = [e for e in grids if any(axis in times or role_of(axis) == "time" for axis in e.axes)] or grids
        grids = [entry for entry in grids if entry.axes or not role_of(entry.stem)] or grids  # not a meshgrid
    wanted = (variable or "u").strip("/")
    matches = [e for e in grids if e.name == wanted] or [e for e in grids if e.stem == wanted]
    if len(matches) == 1:
        return matches[0]
    names = [entry.name for entry in grids]
    return grids[names.index(choose_variable(names, variable, "variable"))]


def _nearest(chosen: Entry, others: Sequence[Entry]) -> list[Entry]:
    """Of arrays with one name in several groups, the one whose group is nearest to the field's.

    A group that holds a namesake of the field, and not the field, is another run: its arrays say nothing of this one.
    """

    def nearness(entry: Entry) -> tuple[int, int]:
        """The more groups it shares with the field the nearer, and then the fewer it has of its own."""
        groups = entry.groups
        return max(n for n in range(len(groups) + 1) if groups[:n] == chosen.groups[:n]), -len(groups)

    runs = {e.groups for e in others if e.stem == chosen.stem and e.groups != chosen.groups[: len(e.groups)]}
    others = [e for e in others if not any(e.groups[:n] in runs for n in range(len(e.groups) + 1))]
    return list({entry.stem: entry for entry in sorted(others, key=nearness)}.values())


def _named_axis(axis: str, entries: Sequence[Entry], options: Options) -> Dimension:
    name = axis.rpartition("/")[2]
    along = [entry for entry in entries if entry.axes == (axis,)]
    role = next((entry.role for entry in along if entry.stem == name), role_of(name))
    asked = options.axes or ()
    along = [e for e in along if e.stem in (name, *asked) or (e.role and role in (None, e.role))]
    along = [entry for entry in along if entry.stem == name or np.any(entry.whole != entry.whole[:1])]
    if not along:
        return Dimension(name, role)

    def merit(entry: Entry) -> tuple[bool, ...]:
        is_own, is_stated, has_unit = entry.stem == name, bool(entry.stated_role), bool(entry.unit)
        counts = not (is_stated or has_unit) and entry.whole.dtype.kind in "fiu" and np.all(np.diff(entry.whole) == 1)
        is_asked = entry.stem in asked and not (is_own and counts)
        is_measured = is_own and (is_stated or has_unit)
        return is_asked, not counts, is_measured, is_stated, has_unit, is_own, entry.stem in _PLAIN_NAMES

    best, *rivals = (entry for entry in along if merit(entry) == max(map(merit, along)))
    if any(not np.array_equal(rival.whole, best.whole) for rival in rivals):
        option = "dt" if best.role == "time" else "dx"
        if getattr(options, option) is None:
            raise InputError(
                f"Each of {listed([entry.stem for entry in (best, *rivals)])} could label the axis {name!r}; "
                f"name one in --axes, as in time,{best.stem}, or give --{option}."
            )
        return Dimension(name, best.role)
    return _dimension(best, best.whole, best.role or role or role_of_unit(best.unit))


def _dimension(entry: Entry, labels: Array, role: Role | None) -> Dimension:
    """Durations become seconds, as dates do, so that a file and its DataArray agree."""
    unit = entry.unit
    if labels.dtype.kind in "fiu" and labels.size and (" since " in unit or unit.removesuffix("s") in SPELLED_TIMES):
        unit = unit.split()[0].lower()
        if seconds := seconds_in(unit):
            labels, unit = (labels - labels.min()).astype(float) * seconds, "s"
    return Dimension(entry.stem, role, labels, unit)


def _axes_by_length(chosen: Entry, entries: Sequence[Entry], options: Options) -> list[Dimension]:
    """Match arrays such as t and x to the axes, from the last. Plain names come first, so t wins over wall_time."""
    shape = tuple(chosen.values.shape)
    dimensions = [Dimension()] * len(shape)
    said = [role_of(name) for name in options.axes] if options.axes and len(options.axes) == len(shape) else None
    candidates = [entry for entry in entries if entry.role in ("time", "space") and entry.rank]
    candidates.sort(key=lambda e: (e.stem.lower() in _PLAIN_NAMES, e.role == "space", e.stem.lower(), e.stem))
    for entry in reversed(candidates):
        if entry.role == "time" and any(dimension.role == "time" for dimension in dimensions):
            continue
        free = [n for n, taken in enumerate(dimensions) if not taken.name and (not said or said[n] == entry.role)]
        labels = np.squeeze(entry.whole) if entry.rank == 1 or entry.values.shape == shape else np.empty(())
        if labels.shape == shape:  # made by meshgrid
            free = [axis for axis in free if np.any(labels.take(0, axis) != labels.take(-1, axis))]
            labels = np.moveaxis(labels, free[-1], -1)[(0,) * (len(shape) - 1)] if free else labels
        if fitting := [axis for axis in free if labels.shape == (shape[axis],)]:
            dimensions[fitting[-1]] = _dimension(entry, labels, entry.role)
            if entry.role == "time" and entry.rank == 1 and not said and shape.count(labels.size) > 1:
                raise InputError(
                    f"The shape {shape} does not show which axis is time; --axes time,x or x,time says so."
                )
        elif labels.ndim == 1 and entry.stem in ("t", "x") and getattr(options, f"d{entry.stem}") is None:
            raise InputError(
                f"The array {entry.name!r} has {labels.size:,} entries, which fits no axis of the shape {shape}; "
                f"save one for each {'frame' if entry.role == 'time' else 'site'}, or give --d{entry.stem}."
            )
    found = [dimension.role for dimension in dimensions]
    if not any(found) and options.axes is None:
        vectors = [e for e in entries if e.rank == 1 and max(e.values.shape) in shape and e.values.dtype.kind in "fiu"]
        if rising := [entry.name for entry in vectors if np.all(np.diff(entry.whole.ravel()) > 0)]:
            raise InputError(
                f"The names do not say whether {listed(rising)} hold times or positions; call them t and x, "
                "or give --axes time,x or x,time with --dt and --dx."
            )
    if len(found) > 2 and found[:2] == [None, "time"] and None not in found[2:]:
        dimensions[0] = Dimension(role="path")
    return dimensions


def _within_valid_range(entry: Entry) -> Any:
    """The values, with NaN outside CF's valid range. A range in whole numbers is in the packed units."""
    attributes, values = entry.attributes, entry.values
    ends = attributes.get("valid_range", [attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)])
    stated = [np.asarray(attributes[key]) for key in ("valid_range", "valid_min", "valid_max") if key in attributes]
    if not stated or "_Unsigned" in attributes or np.size(ends) != 2 or np.asarray(ends).dtype.kind not in "fiu":
        return values
    low, high = map(float, ends)
    if stated[0].dtype.kind in "iu" and np.dtype(attributes.get("dtype", values.dtype)).kind in "iu":
        scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
        low, high = sorted(float(offset + scale * end) for end in (low - 0.5, high + 0.5))

    def read(index: tuple[slice, ...]) -> Array:
        piece = values[index]
        piece = piece if np.ma.isMaskedArray(piece) else np.asarray(piece)
        return np.ma.masked_where((piece < low) | (piece > high), piece)

    return LazyArray(values.shape, values.dtype, read, getattr(values, "chunk_shape", ()))
