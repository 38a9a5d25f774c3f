"""HDF5 files: plain ones, and those of Dedalus, py-pde and MATLAB 7.3."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.errors import InputError
from sherate.io.c_libraries import opened_hdf5, rehearse
from sherate.io.catalogue import Entry, from_entries
from sherate.io.netcdf import read_netcdf
from sherate.io.numpy_files import ArrayOnDisk
from sherate.io.recording import LazyArray, Options, Recording

_ENCODINGS = {"missing_value", "scale_factor", "add_offset"}
_NETCDF_MARKS = {"_Netcdf4Dimid", "_FillValue", *_ENCODINGS}  # attributes that only the NetCDF library honours


def read_hdf5(path: Path, options: Options) -> Recording:
    import h5py

    rehearse(path, "HDF5")
    with opened_hdf5(path) as file:
        datasets: list[Any] = []
        file.visititems(lambda _, item: datasets.append(item) if isinstance(item, h5py.Dataset) else None)
        is_netcdf = any(_NETCDF_MARKS.intersection(dataset.attrs) for dataset in datasets)
        if is_netcdf:
            plain = {dataset.name[1:]: _on_disk(path, dataset) for dataset in datasets if _needs_no_decoding(dataset)}
        else:
            attributes = _attributes(file)
            entries = [entry for dataset in datasets if _holds_numbers(dataset) for entry in _entries(path, dataset)]
    if is_netcdf:
        return read_netcdf(path, options, plain)
    if "field_attributes" in attributes:
        entries = _of_py_pde({entry.name: entry for entry in entries}, attributes)
    return from_entries(list({(entry.name, entry.axes): entry for entry in entries}.values()), options, attributes)


def _needs_no_decoding(dataset: Any) -> bool:
    """Whether the file holds the very floats, in one stretch. Reading those directly is three times as fast."""
    is_raw = dataset.dtype.kind == "f" and dataset.id.get_offset() and not _ENCODINGS.intersection(dataset.attrs)
    is_placeholder = "not a netCDF variable" in str(dataset.attrs.get("NAME"))  # of a dimension without coordinates
    return bool(is_raw and not is_placeholder and np.all(np.isnan(dataset.attrs.get("_FillValue", np.nan))))


def _on_disk(path: Path, dataset: Any) -> ArrayOnDisk:
    return ArrayOnDisk(path, dataset.id.get_offset(), dataset.shape, dataset.dtype)


def _holds_numbers(dataset: Any) -> bool:
    is_matlab_text = dataset.name.startswith("/#") or _attributes(dataset).get("MATLAB_class") in ("char", "datetime")
    return dataset.dtype.kind in "fiuc" and dataset.shape is not None and not is_matlab_text


def _attributes(item: Any) -> dict[str, Any]:
    return {
        key: value.decode(errors="replace") if isinstance(value, bytes) else value for key, value in item.attrs.items()
    }


def _entries(path: Path, dataset: Any) -> list[Entry]:
    """The dataset, and the first dimension scale of each of its axes. Dedalus attaches the simulation's time first."""
    name, attributes = dataset.name.lstrip("/"), _attributes(dataset)
    if not np.all(attributes.get("grid_space", True)):  # Dedalus's spectral coefficients are not a field
        return []
    if not any(len(axis) or axis.label for axis in dataset.dims):
        return [Entry(name, _values(path, dataset), (), attributes)]
    entries, axes = [], []
    for number, axis in enumerate(dataset.dims):
        label = axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else f"axis {number}")
        axes.append(f"{name}/{label}")
        if len(axis) and axis[0].shape == dataset.shape[number : number + 1]:
            entries.append(Entry(axes[-1], _values(path, axis[0]), (axes[-1],), _attributes(axis[0])))
    return [Entry(name, _values(path, dataset), tuple(axes), attributes), *entries]


def _values(path: Path, dataset: Any) -> LazyArray:
    if dataset.external or dataset.is_virtual:
        _require_sources(path, dataset)
    turn = -1 if "MATLAB_class" in dataset.attrs else 1  # MATLAB stores its axes in reverse
    read = partial(_read, path, dataset.name, turn)
    return LazyArray(dataset.shape[::turn], dataset.dtype, read, (dataset.chunks or ())[::turn])


def _require_sources(path: Path, dataset: Any) -> None:
    """Dedalus can keep each process's part in a file of its own. For a part that is gone, the library reads zeros."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    for name in (*names, *(name for name, *_ in dataset.external or ())):
        if name != "." and not (path.parent / name).exists():
            raise InputError(f"The values are kept in {name!r}, which is missing; copy it along with this file.")


def _read(path: Path, name: str, turn: int, index: tuple[slice, ...]) -> Any:
    with opened_hdf5(path) as file:
        piece = file[name][index[::turn]]
    return piece.T if turn < 0 else piece


def _of_py_pde(entries: dict[str, Entry], attributes: dict[str, Any]) -> list[Entry]:
    """py-pde stores data[time, x, ...], or data[time, field, x, ...] for several, and describes its grid in JSON."""
    described = json.loads(attributes["field_attributes"])
    fields = json.loads(described["fields"]) if "fields" in described else [described]
    grid = json.loads(fields[0]["grid"])
    is_cartesian = grid["class"] in ("CartesianGrid", "UnitGrid")
    if not is_cartesian or any(json.loads(field["class"]) != "ScalarField" for field in fields):
        raise InputError("Of py-pde's fields only scalar ones on a Cartesian grid are read; save one of those.")
    data, axes = entries["data"].values, ("t", *"xyz"[: len(grid["shape"])])
    frames = int(attributes.get("data_length", data.shape[0]))  # space may be reserved for more
    result = [Entry("t", entries["times"].whole[:frames], ("t",))]
    bounds = grid.get("bounds") or [(0, size) for size in grid["shape"]]
    for axis, size, (low, high) in zip(axes[1:], grid["shape"], bounds, strict=True):
        result.append(Entry(axis, low + (high - low) * (np.arange(size) + 0.5) / size, (axis,)))  # the cells' centres

    def read(number: int, index: tuple[slice, ...]) -> Any:
        return data[index[0], slice(number, number + 1), *index[1:]][:, 0] if "fields" in described else data[index]

    for number, field in enumerate(fields):
        values = LazyArray((frames, *grid["shape"]), data.dtype, partial(read, number))
        result.append(Entry(json.loads(field["label"]) or f"field{number + 1}", values, axes))
    return result
