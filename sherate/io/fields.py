"""Fields from files and from arrays in memory."""

import dataclasses
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.errors import InputError, require_choice, require_finite, require_positive
from sherate.io import formats
from sherate.io.arrangement import arrange
from sherate.io.field_writer import write_field as write_field
from sherate.io.labelled import from_data_array, from_dataset
from sherate.io.recording import Dimension, Options, Recording, reading
from sherate.model.field import Field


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
    """Open a field in a text, .xlsx, NumPy, NetCDF, HDF5, MATLAB or TIFF file, which may be compressed.

    The format is told from the content. A large binary file stays on disk and is read in blocks; it is never held
    open. A file that could be read in two ways is refused with an `InputError` that names the option to give.

    Parameters
    ----------
    path
        The file.
    dx, dt
        The steps in space and time, in place of the file's. Without either, they are one cell and one frame.
    axes
        What the stored axes are, in order, such as "x,time" or "path,time,x"; or the columns of a long table,
        such as "x,time,u".
    variable
        The array, variable, sheet, column or channel that holds u, where there are several.
    missing
        Codes for a missing value, besides the customary ones such as -999.
    decimal, date_format
        For text that could be read in two ways: "." or ",", and a format such as "%d/%m/%Y" or "%M:%S".
    encoding
        The encoding of a text file, such as "cp1252" or "utf-16". The default is UTF-8.
    uneven
        Keep unevenly spaced sites at their true positions. By default only their longest evenly spaced run is kept.

    Returns
    -------
    Field
        Its `notes` say how the axes, steps and units were read. Gaps in time and missing values are NaN.

    Examples
    --------
    >>> import pathlib, sherate, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "probe.csv")
    ...     _ = path.write_text("time (s),0.0,0.5,1.0\\n0,6.5,6.4,6.1\\n10,6.6,-999,6.2\\n20,6.4,6.5,6.0\\n")
    ...     field = sherate.read_field(path)
    >>> field.dt, field.time_unit, field.dx, field.u[0, 1].tolist()
    (10.0, 's', 0.5, [6.6, nan, 6.2])
    """
    options, path = _options(dx, dt, axes, variable, missing, decimal, date_format, encoding, uneven), Path(path)
    if not path.is_file():
        raise InputError(f"{str(path)!r} {'is not a file' if path.exists() else 'does not exist'}; check the path.")
    source = path.resolve()  # blocks may be read after the working directory has changed
    guard = partial(_unchanged, source, _stamp(source))
    with guard():
        recording = formats.read(source, options)
    return dataclasses.replace(arrange(recording, options, guard), source=source)


@contextmanager
def _unchanged(path: Path, stamp: tuple[int, int]) -> Iterator[None]:
    """Values from a newer file must not be read with the axes of the older one."""
    with reading(path):
        if _stamp(path) != stamp:
            raise InputError(f"{str(path)!r} has changed since it was opened; open it again.")
        yield


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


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
    """Make a field of an array, an xarray DataArray or Dataset, a pandas DataFrame or a file.

    Parameters
    ----------
    data
        An array is u[time, x] unless `axes` says otherwise. A DataArray or Dataset is read as its NetCDF file would
        be, and a DataFrame as its CSV file would be. A path goes to `read_field`, and a Field is returned as it is.
    dx, dt
        The steps in space and time, in place of the file's. Without either, they are one cell and one frame.
    axes
        What the stored axes are, in order, such as "x,time" or "path,time,x"; or the columns of a long table,
        such as "x,time,u".
    variable
        The array, variable, sheet, column or channel that holds u, where there are several.
    missing
        Codes for a missing value, besides the customary ones such as -999.
    decimal, date_format
        For text that could be read in two ways: "." or ",", and a format such as "%d/%m/%Y" or "%M:%S".
    encoding
        The encoding of a text file, such as "cp1252" or "utf-16". The default is UTF-8.
    uneven
        Keep unevenly spaced sites at their true positions. By default only their longest evenly spaced run is kept.

    Returns
    -------
    Field
        Its `notes` say how the axes, steps and units were read. Gaps in time and missing values are NaN.

    Examples
    --------
    >>> import numpy as np, sherate
    >>> field = sherate.as_field(np.ones((4, 100)), axes="x,time", dx=0.5, dt=0.01)
    >>> field.u.shape, field.x.tolist()
    ((1, 100, 4), [0.0, 0.5, 1.0, 1.5])
    """
    options = _options(dx, dt, axes, variable, missing, decimal, date_format, encoding, uneven)
    if isinstance(data, str | PathLike):
        return read_field(data, **dataclasses.asdict(options))
    if isinstance(data, Field):
        if options != Options(uneven=uneven):
            raise InputError("A Field knows its own axes and steps; leave out the options for reading a file.")
        return data
    field = arrange(_in_memory(data, options), options, nullcontext)
    opened_from = getattr(data, "encoding", None)  # xarray remembers its file
    is_from_file = isinstance(opened_from, dict) and "source" in opened_from
    return dataclasses.replace(field, source=Path(opened_from["source"])) if is_from_file else field  # type: ignore[index]


def _in_memory(data: Any, options: Options) -> Recording:
    xarray, pandas = sys.modules.get("xarray"), sys.modules.get("pandas")  # not loaded, so not the data's library
    if xarray and isinstance(data, xarray.DataArray):
        return from_data_array(data, options)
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
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError) as error:
        raise InputError(f"Unknown encoding {encoding!r}; give one such as utf-8, cp1252 or utf-16.") from error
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
