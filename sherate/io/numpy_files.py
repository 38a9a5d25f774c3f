""".npy and .npz files. A pickle in one is never loaded."""

import math
import struct
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate.io.catalogue import Entry, from_entries
from sherate.io.field_writer import FORMAT_KEY
from sherate.io.recording import Dimension, LazyArray, Options, Recording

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


@dataclass(frozen=True)
class ArrayOnDisk:
    """Maps a bounded stretch of the file at a time, since the pages of a lasting map would count as memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool = False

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
    values = ArrayOnDisk(path, header.length, header.shape, header.dtype, header.fortran_order)
    return Recording(values, [Dimension()] * len(header.shape))


def read_npz(path: Path, options: Options) -> Recording:
    with zipfile.ZipFile(path) as archive:
        members = {info.filename[:-4]: info for info in archive.infolist() if info.filename.endswith(".npy")}
        if not 1 <= len(members) <= MAX_ARRAYS:
            raise InputError(
                f"The archive holds {len(members):,} NumPy arrays, not 1 to {MAX_ARRAYS:,}; "
                "save the field with numpy.savez, or unpack the archive."
            )
        headers = {}
        for name, info in members.items():
            with archive.open(info) as member:
                headers[name] = _header(member, info.file_size)
    if not any(len(header.shape) > 1 and not header.dtype.hasobject for header in headers.values()):
        for header in headers.values():
            _refuse_pickle(header)
    entries = {name: Entry(name, _member(path, members[name], header)) for name, header in headers.items()}
    attributes = {}
    if FORMAT_KEY in entries:  # written by write_field
        attributes = {key: entries[key].whole.tolist() for key in (FORMAT_KEY, "settings", "units") if key in entries}
        time_unit, space_unit, value_unit = attributes.get("units", [""] * 3)
        axes = ("path", "t", *"xyz")[: len(headers["u"].shape)]
        for name in entries.keys() & {"u", *axes}:
            unit = {"u": value_unit, "t": time_unit}.get(name, space_unit)
            entries[name] = Entry(name, entries[name].values, axes if name == "u" else (name,), {"units": unit})
    return from_entries(list(entries.values()), options, attributes)


def _member(path: Path, info: zipfile.ZipInfo, header: _Header) -> Any:
    if info.compress_type == zipfile.ZIP_STORED and header.nbytes > _MAPPED_BYTES and not header.dtype.hasobject:
        start = _data_start(path, info) + header.length
        return ArrayOnDisk(path, start, header.shape, header.dtype, header.fortran_order)

    @cache
    def whole() -> Array:
        _refuse_pickle(header)
        if header.nbytes > MAX_COMPRESSED_BYTES:
            raise InputError(
                f"{info.filename!r} unpacks to more than the limit of {MAX_COMPRESSED_BYTES / 2**30:g} GiB; "
                "save it with numpy.save or numpy.savez, which can be read in pieces."
            )
        require_memory(f"The array {info.filename!r}", header.nbytes, "save it with numpy.save")
        with zipfile.ZipFile(path) as archive, archive.open(info.filename) as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    return LazyArray(header.shape, header.dtype, lambda index: whole()[index])


def _data_start(path: Path, info: zipfile.ZipInfo) -> int:
    """Where a member's bytes begin. Its local header ends in the lengths of its name and of an extra field."""
    with path.open("rb") as file:
        file.seek(info.header_offset + 26)
        return int(info.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))))
