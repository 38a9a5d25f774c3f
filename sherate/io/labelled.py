"""xarray's labelled arrays, and NetCDF files through them."""

import dataclasses
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sherate._util.errors import InputError, require_memory
from sherate.io.field_writer import FORMAT_KEY
from sherate.io.recording import Dimension, Options, Recording, choose_variable, role_of, stored_settings

if TYPE_CHECKING:
    import xarray

MAX_LABELS = 2**28
_HEADER_SECONDS = 20
_READ_HEADER = "import sys, netCDF4; f = netCDF4.Dataset(sys.argv[1]); [vars(v) for v in (f, *f.variables.values())]"
_DURATIONS: dict[str, float] = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DURATIONS |= {"millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9}
_SECONDS = _DURATIONS | {"d": 86400, "h": 3600, "hr": 3600, "min": 60, "sec": 1, "": 1}  # "s" loses its s


def read_netcdf(path: Path, options: Options) -> Recording:
    with _rehearsal(path):  # these imports take as long
        import netCDF4
        import xarray

    with netCDF4.Dataset(path.resolve()) as file:  # xarray would load the labels before we could refuse them
        longest = max(map(len, file.dimensions.values()), default=0)
        if file.data_model.startswith("NETCDF3") and _least_size(file) > path.stat().st_size:
            raise ValueError("it is shorter than its header says")
    if longest > MAX_LABELS:
        raise InputError(f"An axis has {longest:,} entries, past the limit of {MAX_LABELS:,}; keep a part of it.")
    require_memory("The longest axis", 32 * longest, "keep a part of it")
    with warnings.catch_warnings(action="ignore"):  # about conventions that do not bear on the values
        dataset = xarray.open_dataset(
            path.resolve(), engine="netcdf4", cache=False, decode_times=False, decode_timedelta=False
        )
    with dataset:  # it opens again by itself when a block is read
        return from_dataset(dataset, options)


@contextmanager
def _rehearsal(path: Path) -> Iterator[None]:
    """A damaged header can crash or hang the C library, so another process reads it first."""
    command = [sys.executable, "-P", "-c", _READ_HEADER, str(path.resolve())]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            yield
            if child.wait(_HEADER_SECONDS) not in (0, 1):  # 1 is an exception, which we shall meet for ourselves
                raise ValueError("its header crashes the NetCDF library")
        except subprocess.TimeoutExpired:
            raise ValueError(f"its header takes over {_HEADER_SECONDS} seconds to read") from None
        finally:
            child.kill()


def _least_size(file: Any) -> int:
    """The bytes that a classic file's header and values take. The library reads zeros past the end of a shorter one."""

    def named(name: str, fixed: int) -> int:
        return fixed + -(-len(name) // 4) * 4

    def attributes(owner: Any) -> int:
        sizes = (len(value) if isinstance(value, str | bytes) else value.nbytes for value in vars(owner).values())
        return sum(named(name, 12) for name in vars(owner)) + sum(-(-size // 4) * 4 for size in sizes)

    variables = sum(
        named(name, 28) + 4 * item.ndim + attributes(item) + int(item.size) * item.dtype.itemsize
        for name, item in file.variables.items()
    )
    return int(32 + sum(named(name, 8) for name in file.dimensions) + attributes(file) + variables)


def from_dataset(dataset: "xarray.Dataset", options: Options) -> Recording:
    bounds = {str(item.attrs.get(key)) for item in dataset.variables.values() for key in ("bounds", "climatology")}
    fields = {
        str(name): array
        for name, array in dataset.data_vars.items()
        if array.dtype.kind in "fiu" and sum(size > 1 for size in array.shape) > 1
        if name not in bounds and not str(name).endswith(("_bnds", "_bounds"))
    }
    in_time = [name for name, array in fields.items() if any(_is_time(dataset[axis]) for axis in array.dims)]
    name = choose_variable(list(fields) if options.variable else in_time or list(fields), options.variable, "variable")
    labels = [key for key, array in dataset.data_vars.items() if array.ndim == 1 and role_of(str(key))]
    return dataclasses.replace(
        from_data_array(dataset.set_coords(labels)[name]),
        settings=stored_settings(dataset.attrs.get(FORMAT_KEY), dataset.attrs.get("settings")),
        notes=[f"The field is the variable {name!r}."],
    )


def from_data_array(array: "xarray.DataArray") -> Recording:
    return Recording(
        array.variable, [_dimension(array, axis) for axis in array.dims], str(array.attrs.get("units", ""))
    )


def _is_time(labels: "xarray.DataArray") -> bool:
    said = str(labels.attrs.get("axis")) == "T" or " since " in str(labels.attrs.get("units"))
    return said or labels.dtype.kind in "Mm" or role_of(str(labels.name)) == "time"


def _dimension(array: "xarray.DataArray", axis: Any) -> Dimension:
    along = [labels for labels in array.coords.values() if labels.dims == (axis,)]
    along = [labels for labels in along if labels.name == axis] or [
        labels for labels in along if _is_time(labels) or role_of(str(labels.name))
    ]
    if not along:
        return Dimension(str(axis), role_of(str(axis)))
    labels, unit = along[0].to_numpy(), str(along[0].attrs.get("units", ""))
    role = "time" if _is_time(along[0]) else role_of(str(along[0].name))
    if labels.dtype.kind in "fiu" and labels.size and (" since " in unit or unit.removesuffix("s") in _DURATIONS):
        unit = unit.split()[0].lower()
        if seconds := _SECONDS.get(unit.removesuffix("s")):  # as dates are, so that a file and its DataArray agree
            labels, unit = (labels - labels.min()).astype(float) * seconds, "s"
    return Dimension(str(axis), role, labels, unit)
