"""Writing a field to .npz or NetCDF, a block at a time."""

import json
import math
import shutil
import zipfile
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import product
from os import PathLike
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.output import output_file
from sherate._util.parallel import map_in_order, stop_if_abandoned, thread_count
from sherate._util.plain import plain
from sherate._util.progress import Advance, track
from sherate.io.c_libraries import opened_netcdf, rehearse, shared_with_readers
from sherate.model.field import BLOCK_VALUES, Field, frames_a_block
from sherate.model.grid import AXIS_NAMES

FORMAT_KEY, CHECKSUM_KEY = "sherate_format", "sherate_checksum"
FORMATS = (1, 2)
_SPOOL_BYTES = 2**24  # a longer path waits for its turn on disk

Placed = tuple[int, int, Array]  # a block, after its path and its first frame


def write_field(
    field: Field, path: str | PathLike[str], *, overwrite: bool = False, threads: int | None = None
) -> None:
    """Save a field, with its times, positions, units and settings, as a .npz or NetCDF file.

    The file appears whole or not at all. Memory does not grow with the field, and threads do not change the values.

    Parameters
    ----------
    field
        What `simulate`, `stream`, `read_field` or `as_field` returned.
    path
        The file's name, which ends in .npz, or in .nc for NetCDF.
    overwrite
        Replace whatever file is there. By default a simulation replaces only an earlier simulation, and a recording
        only a recording that this function saved, unless that file has been changed or made read-only since. The
        file that `field` was read from is never replaced.
    threads
        How many paths to make or read at once; by default, one for each core.

    Returns
    -------
    None

    Examples
    --------
    >>> import sherate, tempfile
    >>> field = sherate.as_field([[1.0, 2.0], [3.0, 5.0], [4.0, 7.0]], dt=0.1, dx=0.5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sherate.write_field(field, f"{folder}/field.npz")
    ...     sherate.read_field(f"{folder}/field.npz").u.shape
    (1, 3, 2)
    """
    if not isinstance(field, Field):
        raise InputError(f"The field is a {type(field).__name__}; make a Field of it with sherate.as_field.")
    path = Path(path)
    write = {".npz": _write_npz, ".nc": _write_netcdf}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell the format of {str(path)!r}; end the name in .npz, or in .nc for NetCDF.")
    workers = min(thread_count(threads), field.paths)
    with output_file(
        path,
        command="simulate" if field.provenance else "write_field",
        is_own=partial(_is_as_written, simulated=field.provenance is not None),
        overwrite=overwrite,
        inputs=[field.source] if field.source else [],
    ) as scratch:
        _require_disk(field, scratch.parent, workers)
        with (
            track("Paths", field.paths * field.frames) as advance,
            closing(_blocks_in_order(field, workers, scratch.parent, advance)) as blocks,
        ):
            write(field, scratch, blocks)


def _format(field: Field) -> int:
    """The lowest format that holds the field, so that older versions open what they can and refuse the rest.

    Format 2 adds a reaction term and a correlation length to the settings, and allows uneven positions.
    """
    made = field.provenance
    is_newer = made is not None and (str(made.reaction) not in ("0", "0.0") or made.correlation_length is not None)
    return 2 if is_newer or not field.is_even else 1


def _is_as_written(path: Path, *, simulated: bool) -> bool:
    """Whether the file holds what `write_field` writes and no more, with the values that its checksum vouches for."""
    try:
        with path.open("rb") as file:
            inspect = _inspect_npz if file.read(2) == b"PK" else _inspect_netcdf
        names, settings, is_intact = inspect(path)
        expected = {"u", "t", *AXIS_NAMES, "settings", "units", FORMAT_KEY, CHECKSUM_KEY}
        return FORMAT_KEY in names and names <= expected and is_intact and bool(json.loads(settings)) == simulated
    except Exception:  # a foreign file makes the libraries raise errors of every class
        return False


def _inspect_npz(path: Path) -> tuple[set[str], str, bool]:
    with np.load(path, allow_pickle=False) as archive:
        checksum = _zip_checksum(archive.zip)
        return set(archive), archive["settings"].item(), bool(archive.get(CHECKSUM_KEY, checksum) == checksum)


def _zip_checksum(archive: zipfile.ZipFile) -> int:
    """A checksum of the checksums that the archive keeps of its members."""
    members = [(info.filename, info.CRC) for info in archive.infolist() if info.filename != f"{CHECKSUM_KEY}.npy"]
    return zlib.crc32(json.dumps(members).encode())


def _inspect_netcdf(path: Path) -> tuple[set[str], str, bool]:
    rehearse(path, "NetCDF")
    with opened_netcdf(path) as file:
        names = {*file.variables, *file.groups, *file.ncattrs()}
        names |= {name for variable in file.variables.values() for name in variable.ncattrs()}
        return names, file.settings, CHECKSUM_KEY not in names or _netcdf_checksum(file) == file.getncattr(CHECKSUM_KEY)


def _netcdf_checksum(file: Any) -> int:
    file.set_auto_maskandscale(False)
    u, checksum = file["u"], 0
    rows = frames_a_block(u.shape[2:])
    for path, start in product(range(u.shape[0]), range(0, u.shape[1], rows)):
        checksum = zlib.crc32(u[path, start : start + rows], checksum)
    return _with_labels(file, checksum)


def _with_labels(file: Any, checksum: int) -> int:
    """Add the settings, the units, and the ends of each axis, which change with any change of scale."""
    ends = {name: axis[[0, -1]].tolist() for name, axis in file.variables.items() if name != "u"}
    units = [getattr(variable, "units", "") for variable in file.variables.values()]
    return zlib.crc32(json.dumps([file.settings, ends, units]).encode(), checksum)


def _require_disk(field: Field, folder: Path, workers: int) -> None:
    path_bytes = field.frames * math.prod(field.frame_shape) * np.dtype(field.dtype).itemsize
    waiting = min(2 * workers, field.paths) if workers > 1 and path_bytes > _SPOOL_BYTES else 0
    size, free = (field.paths + waiting) * path_bytes + 8 * field.frames, shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"The file needs {size / 1e9:.3g} GB of disk and {free / 1e9:.3g} GB is free; "
            "keep fewer frames, sites or paths, or choose another --out."
        )


def _blocks_in_order(field: Field, workers: int, folder: Path, advance: Advance) -> Generator[Placed]:
    """Paths are made side by side, but an archive is written from start to end: so each waits in a spool."""

    def made(path: int) -> Iterator[Array]:
        for block in field.blocks(path):
            stop_if_abandoned()
            yield np.ascontiguousarray(block, field.dtype)
            advance(len(block))

    def spooled(path: int) -> Iterator[Array]:
        spool = SpooledTemporaryFile(_SPOOL_BYTES, dir=str(folder))  # noqa: SIM115  (its reader closes it)
        try:
            for block in made(path):
                spool.write(block.data)
        except BaseException:
            spool.close()
            raise
        return _replay(spool, field)

    for path, blocks in enumerate(map_in_order(made if workers == 1 else spooled, range(field.paths), workers)):
        start = 0
        for block in blocks:
            yield path, start, block
            start += len(block)


def _replay(spool: IO[bytes], field: Field) -> Iterator[Array]:
    size = frames_a_block(field.frame_shape) * math.prod(field.frame_shape) * np.dtype(field.dtype).itemsize
    with spool:
        spool.seek(0)
        while data := spool.read(size):
            yield np.frombuffer(data, field.dtype).reshape(-1, *field.frame_shape)


def _times(field: Field) -> Iterator[tuple[int, Array]]:
    for start in range(0, field.frames, BLOCK_VALUES):
        yield start, field.t_start + field.dt * np.arange(start, min(field.frames, start + BLOCK_VALUES), dtype=float)


def _write_npz(field: Field, path: Path, blocks: Iterable[Placed]) -> None:
    small = {
        **dict(zip(AXIS_NAMES, field.axes, strict=False)),
        "settings": json.dumps(plain(field.settings)),
        "units": [field.time_unit, field.space_unit, field.value_unit],
        FORMAT_KEY: _format(field),
    }
    with zipfile.ZipFile(path, "w") as archive:

        def stream(name: str, shape: tuple[int, ...], dtype: str, pieces: Iterable[Array]) -> None:
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(piece.data.cast("B"))

        def save(name: str, value: Any) -> None:
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.asarray(value), allow_pickle=False)

        stream("u", (field.paths, field.frames, *field.frame_shape), field.dtype, (block for *_, block in blocks))
        stream("t", (field.frames,), "float64", (times for _, times in _times(field)))
        for name, value in small.items():
            save(name, value)
        save(CHECKSUM_KEY, _zip_checksum(archive))


def _write_netcdf(field: Field, path: Path, blocks: Iterable[Placed]) -> None:
    try:
        with opened_netcdf(path, "w") as file:
            _lay_out(field, file)
        checksum = 0
        with shared_with_readers(path) as (file, lock):  # the blocks may themselves come from a NetCDF file
            for index, start, block in blocks:
                checksum = zlib.crc32(block.data, checksum)
                with lock:
                    file["u"][index, start : start + len(block)] = block
            with lock:
                file.setncattr(CHECKSUM_KEY, _with_labels(file, checksum))
    except RuntimeError as error:  # how netCDF4 reports a full disk
        if "NetCDF" not in str(error):
            raise
        raise InputError(f"Cannot write the file ({error}); check the free space, or choose another --out.") from error


def _lay_out(field: Field, file: Any) -> None:
    """Write everything but the values of u."""
    space = AXIS_NAMES[: field.dim]
    file.set_fill_off()
    file.setncatts({FORMAT_KEY: _format(field), "settings": json.dumps(plain(field.settings))})
    for name, size in zip(("path", "t", *space), (field.paths, field.frames, *field.frame_shape), strict=True):
        file.createDimension(name, size)
    for name, axis in zip(space, field.axes, strict=True):
        file.createVariable(name, "f8", (name,))[:] = axis
    t = file.createVariable("t", "f8", ("t",))
    file.createVariable("u", field.dtype, ("path", "t", *space), contiguous=True)
    units = {"t": field.time_unit, "u": field.value_unit} | dict.fromkeys(space, field.space_unit)
    for name in filter(units.get, units):
        file[name].units = units[name]
    for start, times in _times(field):
        t[start : start + len(times)] = times
