"""Writing a field to .npz or NetCDF, a block at a time."""

import json
import math
import shutil
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from sherate._util.arrays import Array
from sherate._util.atomic import replacing, require_folder
from sherate._util.errors import InputError
from sherate._util.parallel import map_in_order, stop_if_abandoned, thread_count
from sherate._util.plain import plain
from sherate._util.progress import Advance, track
from sherate.model.field import BLOCK_VALUES, Field, frames_a_block
from sherate.model.grid import AXIS_NAMES

FORMAT = 1
FORMAT_KEY = "sherate_format"
_SPOOL_BYTES = 2**24  # a longer path waits for its turn on disk

Placed = tuple[int, int, Array]  # a block, after its path and its first frame


def write_field(field: Field, path: str | Path, *, threads: int | None = None) -> None:
    """Write `u[path, time, x, ...]`, `t`, `x` (`y`, `z`), the settings and a format version to a .npz or .nc file.

    The file appears whole or not at all. Memory does not grow with the field, and threads do not change the values.
    """
    path = Path(path)
    write = {".npz": _write_npz, ".nc": _write_netcdf}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"Cannot tell the format of {str(path)!r}; end the name in .npz, or in .nc for NetCDF.")
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder; choose another --out.")
    workers = min(thread_count(threads), field.paths)
    require_folder(path.parent)
    _require_disk(field, path.parent, workers)
    with (
        track("Paths", field.paths * field.frames) as advance,
        replacing(path) as scratch,
        closing(_blocks_in_order(field, workers, path.parent, advance)) as blocks,
    ):
        write(field, scratch, blocks)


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
        FORMAT_KEY: FORMAT,
    }
    with zipfile.ZipFile(path, "w") as archive:

        def stream(name: str, shape: tuple[int, ...], dtype: str, pieces: Iterable[Array]) -> None:
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(map(int, shape))}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for piece in pieces:
                    member.write(piece.data.cast("B"))

        stream("u", (field.paths, field.frames, *field.frame_shape), field.dtype, (block for *_, block in blocks))
        stream("t", (field.frames,), "float64", (times for _, times in _times(field)))
        for name, value in small.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, np.asarray(value), allow_pickle=False)


def _write_netcdf(field: Field, path: Path, blocks: Iterable[Placed]) -> None:
    import netCDF4

    space = AXIS_NAMES[: field.dim]
    try:
        with netCDF4.Dataset(path.resolve(), "w") as file:
            file.set_fill_off()
            file.setncatts({FORMAT_KEY: FORMAT, "settings": json.dumps(plain(field.settings))})
            for name, size in zip(("path", "t", *space), (field.paths, field.frames, *field.frame_shape), strict=True):
                file.createDimension(name, size)
            for name, axis in zip(space, field.axes, strict=True):
                file.createVariable(name, "f8", (name,))[:] = axis
            t = file.createVariable("t", "f8", ("t",))
            u = file.createVariable("u", field.dtype, ("path", "t", *space), contiguous=True)
            units = {"t": field.time_unit, "u": field.value_unit} | dict.fromkeys(space, field.space_unit)
            for name in filter(units.get, units):
                file[name].units = units[name]
            for start, times in _times(field):
                t[start : start + len(times)] = times
            for index, start, block in blocks:
                u[index, start : start + len(block)] = block
    except RuntimeError as error:  # how netCDF4 reports a full disk
        if "NetCDF" not in str(error):
            raise
        raise InputError(f"Cannot write the file ({error}); check the free space, or choose another --out.") from error
