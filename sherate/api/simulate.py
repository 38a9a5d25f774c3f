"""`sherate simulate`."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import Any

from sherate.model.field import Field
from sherate.model.sigma import SigmaLike
from sherate.simulation.ensemble import stream


def simulate(
    sigma: SigmaLike, *, out: str | PathLike[str] | None = None, threads: int | None = None, **settings: Any
) -> Field:
    """Simulate Lu = sigma(u) W' now, on `threads` threads. `settings` are those of `sherate.stream`.

    The values `u[path, time, x, ...]` are held in memory, or, with `out`, streamed to that .npz or .nc file, so that
    the run may be larger than memory.
    """
    field = stream(sigma, **settings)
    if out is not None:
        from sherate.io.fields import write_field

        write_field(field, Path(out), threads=threads)
        return field
    values = field.load(threads)
    held = dataclasses.replace(field, blocks=Field.of(values, dt=field.dt, axes=field.axes).blocks)
    vars(held)["u"] = values  # spares the cached property a second copy
    return held
