"""Several records of one experiment as one field, in which each is a further path."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.field import Field, frames_a_block

_SAME = 1e-4  # the relative difference within which two steps are one


def joined(fields: Sequence[Field]) -> Field:
    """A record that is shorter or narrower than the others is filled up with missing values."""
    first, *others = fields
    if not others:
        return first
    for number, other in enumerate(others, 2):
        if difference := _difference(first, other):
            name = repr(str(other.source)) if other.source else f"Record {number}"
            raise InputError(f"{name} differs from the first in its {difference}; estimate from each by itself.")
    axes = tuple(max((field.axes[axis] for field in fields), key=len) for axis in range(first.dim))
    shape, frames = tuple(map(len, axes)), max(field.frames for field in fields)
    paths = [(field, path) for field in fields for path in range(field.paths)]

    def blocks(number: int) -> Iterator[Array]:
        field, path = paths[number]
        padding = [(0, 0), *((0, size - own) for size, own in zip(shape, field.frame_shape, strict=True))]
        for block in field.blocks(path):
            yield np.pad(block.astype(float), padding, constant_values=np.nan)
        for done in range(field.frames, frames, rows := frames_a_block(shape)):
            yield np.full((min(rows, frames - done), *shape), np.nan)

    made = [
        field.provenance and dataclasses.replace(field.provenance, rng=None, paths=1, frames=1, t_end=1.0)
        for field in fields
    ]
    notes = [
        *dict.fromkeys(note for field in fields for note in field.notes),
        f"{len(fields)} records are taken together.",
    ]
    provenance = first.provenance if made.count(made[0]) == len(made) else None
    return dataclasses.replace(
        first,
        blocks=blocks,
        paths=len(paths),
        frames=frames,
        axes=axes,
        dtype="float64",
        provenance=provenance,
        notes=notes,
    )


def _difference(first: Field, other: Field) -> str:
    if other.dim != first.dim:
        return f"dimension, {other.dim} against {first.dim}"
    if not math.isclose(other.dt, first.dt, rel_tol=_SAME):
        return f"dt, {other.dt:g} against {first.dt:g}"
    for one, two in zip(map(np.diff, first.axes), map(np.diff, other.axes), strict=True):
        if not np.allclose(one[: two.size], two[: one.size], rtol=_SAME, atol=0):
            return "spacing of sites"
    units = [(field.time_unit, field.space_unit, field.value_unit) for field in (first, other)]
    return "units" if any(one and two and one != two for one, two in zip(*units, strict=True)) else ""
