"""Which reader a file needs, told by its first bytes. Compressed files and workbooks are unpacked here."""

import bz2
import dataclasses
import gzip
import lzma
import math
import tempfile
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from sherate._util.errors import InputError, require_memory
from sherate.io.hdf5 import read_hdf5
from sherate.io.matlab import read_matlab
from sherate.io.netcdf import read_netcdf
from sherate.io.numpy_files import read_npy, read_npz
from sherate.io.recording import Options, Recording, choose_variable
from sherate.io.tiff import read_tiff

MAX_BYTES = 2**30  # of text, or of whatever a compressed file or a workbook unpacks to
_LIMIT = f"the limit of {MAX_BYTES / 2**30:g} GiB"
_WORKBOOK = "xl/workbook.xml"


def read(path: Path, options: Options) -> Recording:
    with path.open("rb") as file:
        start = file.read(16)
    unmarked = read_matlab if path.suffix == ".mat" and b"\0" in start else _read_text  # version 4 has no mark
    return next((reader for marks, reader in _READERS.items() if start.startswith(marks)), unmarked)(path, options)


def _read_text(path: Path, options: Options) -> Recording:
    from sherate.io.delimited import from_text  # pandas is slow to import

    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path.name!r} is past {_LIMIT} for text; save the field as .npy.")
    require_memory("Reading this text", 8 * size, "save the field as .npy")
    refusal = InputError(
        f"{path.name!r} is not {options.encoding or 'UTF-8'} text, and is in no format that sherate reads; "
        "if it is text, name its encoding with --encoding, such as cp1252 or utf-16."
    )
    text = stored = path.read_bytes()
    try:
        if options.encoding or not text.isascii():
            text = text.decode(options.encoding or "utf-8").removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise refusal from error
    if b"\0" in text[:4096]:
        raise refusal
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return from_text(text, options, path if text == stored else None)


def _read_compressed(open_packed: Callable[[Path], Any], path: Path, options: Options) -> Recording:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, path.stem)
        with open_packed(path) as source, plain.open("wb") as target:
            while piece := source.read(2**24):
                if piece.startswith(sum(_PACKED, ())) and not target.tell():
                    raise InputError(f"{path.name!r} is compressed twice; unpack it.")
                if target.tell() + target.write(piece) > MAX_BYTES:
                    raise InputError(f"{path.name!r} unpacks to more than {_LIMIT}; unpack it first.")
        recording = read(plain, options)
        shape = recording.values.shape
        require_memory("The unpacked field", 8 * math.prod(shape), "unpack the file first")
        return dataclasses.replace(recording, values=recording.values[tuple(slice(0, size) for size in shape)])


def _read_zip(path: Path, options: Options) -> Recording:
    with zipfile.ZipFile(path) as archive:
        sizes = {info.filename: info.file_size for info in archive.infolist()}
    if _WORKBOOK not in sizes:
        return read_npz(path, options)
    if sum(sizes.values()) > MAX_BYTES:
        raise InputError(f"{path.name!r} unpacks to more than {_LIMIT}; save the field as .npy.")
    return _read_workbook(path, options)


def _read_workbook(path: Path, options: Options) -> Recording:
    """A sheet is read as its text would be. `variable` names a sheet, or else a column of the only one."""
    import pandas as pd

    from sherate.io.delimited import from_text

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
        sheets = pd.read_excel(file, sheet_name=None, header=None, engine="openpyxl", dtype=object, na_filter=False)
    tables = [name for name, sheet in sheets.items() if min(sheet.shape) > 1]
    sheet, _, column = (options.variable or "").partition("/")
    if sheet not in sheets and len(tables) == 1:
        sheet, column = tables[0], options.variable or ""
    sheet = choose_variable(tables, sheet or None, "sheet")
    cells = sheets[sheet].map(lambda cell: " ".join(str(cell).split()))
    text = cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n").encode()
    recording = from_text(text, dataclasses.replace(options, variable=column or None))
    return dataclasses.replace(recording, notes=[f"The field is on the sheet {sheet!r}.", *recording.notes[1:]])


def _refuse_old_workbook(path: Path, options: Options) -> Recording:
    raise InputError(f"{path.name!r} is in the old .xls format, or has a password; save it as .xlsx or CSV.")


_PACKED: dict[tuple[bytes, ...], Callable[[Path], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\xfd7zXZ\0",): lzma.open,
    (b"BZh",): bz2.open,
}
_READERS: dict[tuple[bytes, ...], Callable[[Path, Options], Recording]] = {
    (b"\x93NUMPY",): read_npy,
    (b"PK\x03\x04", b"PK\x05\x06"): _read_zip,
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): read_netcdf,
    (b"\x89HDF", b"MATLAB 7.3"): read_hdf5,
    (b"MATLAB 5.0",): read_matlab,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): read_tiff,
    (b"\xd0\xcf\x11\xe0",): _refuse_old_workbook,
    **{marks: partial(_read_compressed, open_packed) for marks, open_packed in _PACKED.items()},
}
