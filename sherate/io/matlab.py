"""MATLAB's formats before 7.3, which is HDF5."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.errors import require_memory
from sherate.io.catalogue import Entry, from_entries
from sherate.io.recording import Options, Recording


def read_matlab(path: Path, options: Options) -> Recording:
    from scipy.io import loadmat, whosmat

    size = sum(8 * math.prod(shape) for _, shape, _ in whosmat(str(path), appendmat=False))
    require_memory("This MATLAB file", size, "save it with -v7.3, which can be read in pieces")
    return from_entries(list(_entries(loadmat(str(path), appendmat=False, simplify_cells=True))), options, {})


def _entries(struct: Mapping[str, Any], group: str = "") -> Iterator[Entry]:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _entries(value, f"{group}{name}/")
        elif isinstance(value, np.ndarray | float | int) and np.asarray(value).dtype.kind in "fiuc":
            yield Entry(group + name, np.asarray(value))
