"""NetCDF files, with their groups. The library unpacks values and applies CF's fill values and valid ranges."""

import dataclasses
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sherate.io.c_libraries import opened_netcdf, rehearse
from sherate.io.catalogue import Entry, from_entries
from sherate.io.recording import LazyArray, Options, Recording


def read_netcdf(path: Path, options: Options, plain: Mapping[str, Any] | None = None) -> Recording:
    """`plain` holds the values of those variables, by name, that can be read without the library."""
    rehearse(path, "NetCDF")
    with opened_netcdf(path) as file:
        if file.data_model.startswith("NETCDF3") and _least_size(file) > path.stat().st_size:
            raise ValueError("it is shorter than its header says")
        groups, attributes = [file], vars(file)
        for group in groups:
            groups += group.groups.values()
        variables = [variable for group in groups for variable in group.variables.values()]
        entries = [_entry(path, variable) for variable in variables if np.dtype(variable.dtype).kind in "fiu"]
    entries = [dataclasses.replace(entry, values=(plain or {}).get(entry.name, entry.values)) for entry in entries]
    return from_entries(entries, options, attributes)


def _entry(path: Path, variable: Any) -> Entry:
    def full_name(item: Any) -> str:
        return f"{item.group().path}/{item.name}".lstrip("/")

    attributes, chunks = vars(variable) | {"dtype": variable.dtype}, variable.chunking()
    unpacked = np.result_type(variable.dtype, *(attributes.get(key, 0) for key in ("scale_factor", "add_offset")))
    read = partial(_read, path, full_name(variable))
    values = LazyArray(variable.shape, unpacked, read, tuple(chunks) if isinstance(chunks, list) else ())
    return Entry(full_name(variable), values, tuple(map(full_name, variable.get_dims())), attributes)


def _read(path: Path, name: str, index: tuple[slice, ...]) -> Any:
    with opened_netcdf(path) as file, warnings.catch_warnings(action="ignore"):  # about ranges, which are applied later
        file[name].set_always_mask(False)
        return file[name][index]


def _least_size(file: Any) -> int:
    """The bytes that a classic file's header and values take. The library reads zeros past the end of a shorter one.

    In the classic format a header has 32 fixed bytes; a dimension 8, an attribute 12 and a variable 28, besides their
    names and contents, which are padded to a multiple of 4.
    """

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
