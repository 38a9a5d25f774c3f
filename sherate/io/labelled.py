"""xarray's labelled arrays."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sherate.io.catalogue import Entry, from_entries, labelled
from sherate.io.recording import Options, Recording

if TYPE_CHECKING:
    import xarray


def from_dataset(dataset: "xarray.Dataset", options: Options) -> Recording:
    kept = {name: item for name, item in dataset.variables.items() if item.ndim < 2 or name in dataset.data_vars}
    return from_entries([_entry(name, item) for name, item in kept.items()], options, dataset.attrs)


def from_data_array(array: "xarray.DataArray", options: Options) -> Recording:
    coordinates = [_entry(name, labels.variable) for name, labels in array.coords.items()]
    return labelled(_entry(array.name, array.variable), coordinates, options)


def _entry(name: object, variable: Any) -> Entry:
    """xarray unpacks values, but leaves the valid range and NetCDF's default fill value to its callers."""
    packing = ("dtype", "scale_factor", "add_offset", "_Unsigned")
    attributes = {key: variable.encoding[key] for key in packing if key in variable.encoding} | variable.attrs
    stored = np.dtype(attributes.get("dtype", float))
    if stored.kind == "i" and stored.itemsize > 1 and "_FillValue" not in variable.encoding:
        attributes.setdefault("valid_min", np.iinfo(stored).min + 2)  # the default fill value is the least but one
    values = variable.to_numpy() if variable.ndim < 2 else variable
    return Entry(str(name), values, tuple(map(str, variable.dims)), attributes)
