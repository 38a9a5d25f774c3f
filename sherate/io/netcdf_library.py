"""Safe use of the NetCDF C library, which is not thread-safe and which a damaged header can crash.

Every call is made under the lock that xarray holds for its own, since a user's DataArray may be read at the same time.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

_HEADER_SECONDS = 20
_READ_HEADER = """
import sys, netCDF4
groups = [netCDF4.Dataset(sys.argv[1])]
for group in groups:
    groups += group.groups.values()
    [vars(item) for item in (group, *group.variables.values())]
"""


@contextmanager
def opened(path: Path, mode: str = "r") -> Iterator[Any]:
    """Yield the file, with the lock held until it is closed."""
    import netCDF4

    with _lock(), netCDF4.Dataset(path.resolve(), mode) as file:  # resolved, or a name could pass for a URL
        yield file


@contextmanager
def shared_with_readers(path: Path) -> Iterator[tuple[Any, AbstractContextManager[object]]]:
    """Yield the file, open for writing, and the lock to hold for each call."""
    import netCDF4

    with _lock():
        file = netCDF4.Dataset(path.resolve(), "r+")
    try:
        yield file, _lock()
    finally:
        with _lock():
            file.close()


def rehearse(path: Path) -> None:
    """Have another process read the header first, and raise ValueError if that crashes or hangs."""
    command = [sys.executable, "-P", "-c", _READ_HEADER, str(path.resolve())]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            _lock()  # importing xarray takes as long
            if child.wait(_HEADER_SECONDS) not in (0, 1):  # 1 is an exception, which we shall meet for ourselves
                raise ValueError("its header crashes the NetCDF library")
        except subprocess.TimeoutExpired:
            raise ValueError(f"its header takes over {_HEADER_SECONDS} seconds to read") from None
        finally:
            child.kill()


def _lock() -> AbstractContextManager[object]:
    from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

    return NETCDF4_PYTHON_LOCK
