""".npy and .npz files. A pickle in one is never loaded."""

import math
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate.io.field_writer import FORMAT_KEY
from sherate.io.recording import Dimension, Options, Recording, choose_variable, role_of, stored_settings

MAX_COMPRESSED_BYTES = 2**32  # once unpacked; such an array cannot be read in pieces
MAX_ARRAYS = 1000
_MAPPED_BYTES = 2**25


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    length: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class _ArrayOnDisk:
    """Maps a bounded stretch of the file at a time, since the pages of a lasting map would count as memory."""

    def __init__(self, path: Path, start: int, header: _Header) -> None:
        self.path, self.offset = path.resolve(), start + header.length
        self.shape, self.dtype, self.fortran_order = header.shape, header.dtype, header.fortran_order

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        turn = -1 if self.fortran_order else 1
        piece = np.empty([part.stop - part.start for part in index[::turn]], self.dtype)
        self._copy(piece, self.offset, self.shape[::turn], index[::turn])
        return piece.T if self.fortran_order else piece

    def _copy(self, piece: Array, offset: int, shape: tuple[int, ...], index: tuple[slice, ...]) -> None:
        row_bytes = math.prod(shape[1:]) * self.dtype.itemsize
        rows = max(1, _MAPPED_BYTES // row_bytes)
        for first in range(0, len(piece), rows):
            start, part = offset + (index[0].start + first) * row_bytes, piece[first : first + rows]
            if row_bytes > _MAPPED_BYTES:
                self._copy(part[0], start, shape[1:], index[1:])
            else:
                part[...] = np.memmap(self.path, self.dtype, "r", start, (len(part), *shape[1:]))[:, *index[1:]]


def _header(file: IO[bytes], size: int) -> _Header:
    """Read the header of an array that has `size` bytes to itself."""
    formats = np.lib.format
    read = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    header = _Header(*read(file), file.tell())
    if min(header.shape, default=0) < 0 or (not header.dtype.hasobject and header.length + header.nbytes > size):
        raise ValueError(f"it is too short for an array of shape {header.shape}")
    return header


def _refuse_pickle(header: _Header) -> None:
    if header.dtype.hasobject:
        raise InputError("The file holds pickled Python objects, which are never loaded; save an array of numbers.")


def read_npy(path: Path, options: Options) -> Recording:
    with path.open("rb") as file:
        header = _header(file, path.stat().st_size)
    _refuse_pickle(header)
    return Recording(_ArrayOnDisk(path, 0, header), [Dimension()] * len(header.shape))


def read_npz(path: Path, options: Options) -> Recording:
    with zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        if not 1 <= len(members) <= MAX_ARRAYS:
            raise InputError(
                f"The archive holds {len(members):,} NumPy arrays, not 1 to {MAX_ARRAYS:,}; "
                "save the field with numpy.savez, or a spreadsheet as CSV."
            )
        headers = {}
        for name, info in members.items():
            with archive.open(info) as member:
                headers[name] = _header(member, info.file_size)

        def load(name: str) -> Array:
            _refuse_pickle(headers[name])
            if headers[name].nbytes > MAX_COMPRESSED_BYTES:
                raise InputError(
                    f"The array {name!r} unpacks to more than the limit of {MAX_COMPRESSED_BYTES / 2**30:g} GiB; "
                    "save it with numpy.save or numpy.savez, which can be read in pieces."
                )
            require_memory(f"The array {name!r}", headers[name].nbytes, "save it with numpy.save")
            with archive.open(members[name]) as member:
                return np.lib.format.read_array(member, allow_pickle=False)

        def small(name: str) -> Any:
            return load(name).tolist() if name in headers and headers[name].nbytes < 2**20 else None

        grids = [name for name, header in headers.items() if sum(size > 1 for size in header.shape) > 1]
        if not grids:
            for header in headers.values():
                _refuse_pickle(header)
        name = choose_variable([name for name in grids if not role_of(name)] or grids, options.variable, "array")
        header, info = headers[name], members[name]
        _refuse_pickle(header)
        in_pieces = info.compress_type == zipfile.ZIP_STORED and header.nbytes > _MAPPED_BYTES
        values = _ArrayOnDisk(path, _data_start(path, info), header) if in_pieces else load(name)
        settings = stored_settings(small(FORMAT_KEY), small("settings") if FORMAT_KEY in headers else None)
        time_unit, space_unit, unit = map(str, small("units")) if FORMAT_KEY in headers else ("", "", "")
        labels = {key: load(key) for key in headers if key != name and role_of(key) in ("time", "space")}
        steps = {key: small(key) for key in ("dt", "dx") if key in headers and headers[key].shape in ((), (1,))}
    dimensions = _label_axes(header.shape, labels, options)
    units = {"time": time_unit, "space": space_unit}
    dimensions = [Dimension(d.name, d.role, d.labels, units.get(d.role or "", "")) for d in dimensions]
    if FORMAT_KEY in headers:
        dimensions[0] = Dimension("path", "path")
    stored_steps: dict[str, float] = {key: float(np.ravel(value)[0]) for key, value in steps.items()}
    return Recording(values, dimensions, unit, settings, [f"The field is the array {name!r}."], stored_steps)


def _data_start(path: Path, info: zipfile.ZipInfo) -> int:
    """Where a member's bytes begin. Its local header ends in the lengths of its name and of an extra field."""
    with path.open("rb") as file:
        file.seek(info.header_offset + 26)
        return int(info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))))


def _label_axes(shape: tuple[int, ...], arrays: dict[str, Array], options: Options) -> list[Dimension]:
    """Match arrays such as t and x to axes by their lengths. Among equal lengths the order is path, time, x, y, z."""
    dimensions = [Dimension()] * len(shape)
    said = [role_of(name) for name in options.axes] if options.axes and len(options.axes) == len(shape) else None
    for name in sorted(arrays, key=lambda name: (role_of(name) == "space", name.lower()), reverse=True):
        labels, role = np.squeeze(arrays[name]), role_of(name)
        free = [axis for axis in range(len(shape)) if not dimensions[axis].name and (not said or said[axis] == role)]
        if labels.shape == shape:  # made by meshgrid
            free = [axis for axis in free if np.any(labels.take(0, axis) != labels.take(-1, axis))]
            labels = np.moveaxis(labels, free[-1], -1)[(0,) * (len(shape) - 1)] if free else labels
        fitting = [axis for axis in free if labels.shape == (shape[axis],)]
        if fitting:
            dimensions[fitting[-1]] = Dimension(name, role, labels)
        elif labels.ndim == 1 and name in ("t", "x") and (options.dt if role == "time" else options.dx) is None:
            raise InputError(
                f"The array {name!r} has {labels.size:,} entries, which fits no axis of the shape {shape}; "
                f"save one for each {'frame' if role == 'time' else 'site'}, or give --d{name}."
            )
    found = [dimension.role for dimension in dimensions]
    if found[0] is None and found[1] == "time" and None not in found[2:] and len(found) > 2:
        dimensions[0] = Dimension(role="path")
    return dimensions
