"""Safe use of the NetCDF and HDF5 C libraries, which are not thread-safe and which a damaged header can crash.

Every call is made under the lock that xarray holds for its own, since a user's DataArray may be read at the same time.
A file is open only while it is being read, so that it can be written again, on Windows too.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

_HEADER_SECONDS = 20
_READ_HEADERS = """
import json, sys
for line in sys.stdin:
    library, path = json.loads(line)
    if library == "NetCDF":
        import netCDF4
        with netCDF4.Dataset(path) as file:
            groups = [file]
            for group in groups:
                groups += group.groups.values()
                [vars(item) for item in (group, *group.variables.values())]
    else:
        import h5py
        with h5py.File(path) as file:
            dict(file.attrs)
            file.visititems(lambda name, item: dict(item.attrs) and None)
    print(flush=True)
"""
_readers: dict[int, "subprocess.Popen[bytes]"] = {}  # by process, since a fork must not share its parent's
_turn = threading.Lock()


def lock() -> AbstractContextManager[object]:
    from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

    return NETCDF4_PYTHON_LOCK


@contextmanager
def opened_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with lock(), h5py.File(path) as file:
        yield file


@contextmanager
def opened_netcdf(path: Path, mode: Literal["r", "w"] = "r") -> Iterator[Any]:
    """Yield the file, with the lock held until it is closed."""
    import netCDF4

    with lock(), netCDF4.Dataset(path.resolve(), mode) as file:  # resolved, or a name could pass for a URL
        yield file


@contextmanager
def shared_with_readers(path: Path) -> Iterator[tuple[Any, AbstractContextManager[object]]]:
    """Yield the file, open for writing, and the lock to hold for each call."""
    import netCDF4

    with lock():
        file = netCDF4.Dataset(path.resolve(), "r+")
    try:
        yield file, lock()
    finally:
        with lock():
            file.close()


def rehearse(path: Path, library: Literal["NetCDF", "HDF5"]) -> None:
    """Have another process read the header first, and raise ValueError if that crashes or hangs.

    That process is kept for the next file, because starting it takes longer than reading ten million values.
    """
    with _turn:
        reader = _readers.pop(os.getpid(), None)
        if reader is None or reader.poll() is not None:
            command, pipe = [sys.executable, "-P", "-c", _READ_HEADERS], subprocess.PIPE
            reader = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert reader.stdin and reader.stdout
        timer = threading.Timer(_HEADER_SECONDS, reader.kill)
        try:
            reader.stdin.write(json.dumps([library, str(path.resolve())]).encode() + b"\n")
            lock()  # importing xarray takes as long as the other process's start
            timer.start()
            if reader.stdout.readline():
                _readers[os.getpid()] = reader
            elif reader.wait() != 1:  # 1 is an exception, which we shall meet for ourselves
                raise ValueError(f"its header crashes or hangs the {library} library")
        finally:
            timer.cancel()
            if os.getpid() not in _readers:
                _dismiss(reader)


def _dismiss(reader: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), reader:
        reader.kill()


@atexit.register
def _dismiss_at_exit() -> None:
    if reader := _readers.pop(os.getpid(), None):
        _dismiss(reader)
