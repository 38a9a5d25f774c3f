"""Fields from files and from arrays in memory."""

import dataclasses
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.errors import InputError, require_choice, require_finite, require_positive
from sherate.io.arrangement import arrange
from sherate.io.field_writer import write_field as write_field
from sherate.io.labelled import from_data_array, from_dataset, read_netcdf
from sherate.io.numpy_files import read_npy, read_npz
from sherate.io.recording import Dimension, Options, Recording, reading
from sherate.io.tiff import read_tiff
from sherate.model.field import Field

_READERS: dict[tuple[bytes, ...], Callable[[Path, Options], Recording]] = {
    (b"\x93NUMPY",): read_npy,
    (b"PK\x03\x04", b"PK\x05\x06"): read_npz,
    (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"): read_netcdf,
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): read_tiff,
}


def read_field(
    path: str | PathLike[str],
    *,
    dx: float | None = None,
    dt: float | None = None,
    axes: str | Sequence[str] | None = None,
    variable: str | None = None,
    missing: float | Sequence[float] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    uneven: bool = False,
) -> Field:
    """Open a .npy, .npz, NetCDF, TIFF or delimited text file, told apart by content. `notes` say how it was read.

    Gaps in time and missing values become NaN. Large .npy, .npz and NetCDF files stay on disk, and are read in blocks.

    Parameters
    ----------
    dx, dt
        The steps in space and time, in place of the file's. Without either, they are one cell and one frame.
    axes
        What the stored axes are, in order, such as "x,time" or "path,time,x"; or the columns of a long table,
        such as "x,time,u".
    variable
        The array, variable, column or channel that holds u, where there are several.
    missing
        Codes for a missing value, besides the customary ones such as -999.
    decimal, date_format
        For text that could be read in two ways: "." or ",", and a format such as "%d/%m/%Y".
    """
    options, path = _options(dx, dt, axes, variable, missing, decimal, date_format, encoding, uneven), Path(path)
    if not path.is_file():
        raise InputError(f"{str(path)!r} {'is not a file' if path.exists() else 'does not exist'}; check the path.")
    with reading(path):
        with path.open("rb") as file:
            start = file.read(8)
        read = next((read for marks, read in _READERS.items() if start.startswith(marks)), _read_text)
        recording = read(path, options)
    return dataclasses.replace(arrange(recording, options, partial(reading, path)), source=path.resolve())


def as_field(
    data: Any,
    *,
    dx: float | None = None,
    dt: float | None = None,
    axes: str | Sequence[str] | None = None,
    variable: str | None = None,
    missing: float | Sequence[float] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    uneven: bool = False,
) -> Field:
    """Return the field in an array, a DataArray, a Dataset, a DataFrame or a file. See `read_field` for the options."""
    options = _options(dx, dt, axes, variable, missing, decimal, date_format, encoding, uneven)
    if isinstance(data, str | PathLike):
        return read_field(data, **dataclasses.asdict(options))
    if isinstance(data, Field):
        if options != Options(uneven=uneven):
            raise InputError("A Field knows its own axes and steps; leave out the options for reading a file.")
        return data
    return arrange(_in_memory(data, options), options, nullcontext)


def _in_memory(data: Any, options: Options) -> Recording:
    xarray, pandas = sys.modules.get("xarray"), sys.modules.get("pandas")  # not loaded, so not the data's library
    if xarray and isinstance(data, xarray.DataArray):
        return from_data_array(data)
    if xarray and isinstance(data, xarray.Dataset):
        return from_dataset(data, options)
    if pandas and isinstance(data, pandas.DataFrame):
        from sherate.io.tables import from_data_frame

        return from_data_frame(data, options)
    try:
        values = data if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError as error:
        raise InputError("The rows of the field differ in length; give a rectangular array u[time, x].") from error
    return Recording(values, [Dimension()] * values.ndim)


def _read_text(path: Path, options: Options) -> Recording:
    from sherate.io.delimited import read_delimited  # pandas is slow to import

    return read_delimited(path, options)


def _options(
    dx: float | None,
    dt: float | None,
    axes: str | Sequence[str] | None,
    variable: str | None,
    missing: float | Sequence[float],
    decimal: str | None,
    date_format: str | None,
    encoding: str | None,
    uneven: bool,
) -> Options:
    if isinstance(axes, str):
        axes = list(axes) if re.fullmatch("[txyzu]+", axes) else re.findall(r"[^\s,;]+", axes)
    return Options(
        None if dx is None else require_positive("dx", dx),
        None if dt is None else require_positive("dt", dt),
        None if axes is None else tuple(map(str, axes)),
        None if variable is None else str(variable),
        tuple(require_finite("missing", code) for code in np.ravel(() if missing is None else missing).tolist()),
        None if decimal is None else require_choice("decimal", decimal, (".", ",")),
        date_format,
        encoding,
        uneven,
    )
