"""The fields that the methods are compared on.

A field is observed on nx cells a side, and simulated on a lattice `refine` times as fine. So no method can simply
undo the simulator's own step, which it could not do to real data either. Frames are dx^2 / (2 a) apart, where a is the
largest diffusivity: the spacing h^2 of the paper's stencil for its a = 1/2.
"""

import dataclasses
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Seed
from sherate._util.errors import InputError
from sherate._util.parallel import stop_if_abandoned
from sherate._util.seeds import PILOT_SEED
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import Model
from sherate.simulation.ensemble import stream

_PILOT_PATHS = 8
_PILOT_FRAMES = 257
_TAIL = 0.1  # the share of a path's values that the default range leaves out at each end


@dataclass(frozen=True)
class Fields:
    """A model on [0, 1]^dim from the time 0 to `t_end`."""

    model: Model
    u0: Formula
    boundary: str
    t_end: float
    refine: int

    def simulated(self, nx: int, paths: int, rng: Seed, frames: int | None = None) -> Field:
        """Return the field, which is not computed until it is read."""
        if frames is None:
            grid = Grid(nx, 1.0, self.model.dim, self.boundary)
            # The stability limit of the observed grid is dx^2 / (2 a dim).
            spacing = self.model.dim * self.model.operator.extremes(grid.axes, self.t_end).stable_step(grid.dx)
            frames = max(1, math.ceil(self.t_end / spacing - 1e-6)) + 1
        return stream(
            self.model,
            nx=nx * self.refine,
            stride=self.refine,
            frames=frames,
            t_end=self.t_end,
            u0=self.u0,
            boundary=self.boundary,
            paths=paths,
            rng=rng,
        )

    def usual_range(self, nx: int) -> tuple[float, float]:
        """Return the range that holds the central 80% of the values of a typical path, in round numbers."""
        values = self.simulated(nx, _PILOT_PATHS, PILOT_SEED, _PILOT_FRAMES).load(threads=1)
        low, high = np.median(np.quantile(values.reshape(_PILOT_PATHS, -1), [_TAIL, 1 - _TAIL], axis=1), axis=1)
        if not high > low:
            raise InputError(f"The field stays at u = {low:g}, so there is no curve; give another sigma or u0.")
        digits = 1 - math.floor(math.log10(high - low))  # two significant digits of the width
        return round(float(low), digits) + 0.0, round(float(high), digits)  # adding 0 turns -0 into 0


@contextmanager
def recorded(field: Field) -> Iterator[Field]:
    """Simulate `field` once into a temporary file, and yield it as the methods see it: read-only, and without sigma.

    So their times do not include the simulation, and memory does not grow with the field.
    """
    assert field.provenance
    provenance = dataclasses.replace(field.provenance, sigma="unknown", rng=None)
    with tempfile.TemporaryFile() as file:
        try:
            for path in range(field.paths):
                for block in field.blocks(path):
                    stop_if_abandoned()
                    file.write(np.ascontiguousarray(block).data)
            file.flush()
        except OSError as error:
            raise InputError(
                f"Cannot keep a field in {tempfile.gettempdir()!r}: {error.strerror}; "
                "name a larger folder in the variable TMPDIR, or lower nx or paths."
            ) from error
        values = np.asarray(np.memmap(file, field.dtype, "r", shape=(field.paths, field.frames, *field.frame_shape)))
        yield Field.of(values, dt=field.dt, axes=field.axes, provenance=provenance)


def first_paths(field: Field, paths: int) -> Field:
    assert field.provenance
    return dataclasses.replace(field, paths=paths, provenance=dataclasses.replace(field.provenance, paths=paths))
