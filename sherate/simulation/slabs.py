"""One path on several threads, with the bits of one thread.

The grid is cut into slabs along x. A step moves information by one site, so after n steps a slab depends only on the
n layers of sites on either side of it. Each thread recomputes those layers for itself, and the threads meet only once
in n steps. Each runs through the whole stream of random bits, and makes normals only for its own sites.
"""

from collections.abc import Mapping
from concurrent.futures import Executor
from itertools import pairwise

import numpy as np

from sherate._util.arrays import Array
from sherate.simulation._jit import TILE, Form, Layout, Stepper

_OVERLAP = 1 / 6  # the most layers recomputed on a side, as a share of a slab; on average half of them are needed
_LEAST_UPDATES = 2**18  # by a thread between meetings; a meeting costs as much as a quarter of these
_LEAST_SITES = 8 * TILE  # of a slab, whose edges are rounded out to whole tiles
_MOST_SLABS = 16  # passing over the others' bits costs a tenth of a step, so more slabs would gain little


def slab_count(layout: Layout, threads: int) -> int:
    """How many of `threads` threads it pays to use."""

    def pays(count: int) -> bool:
        sites = layout.span // count
        return sites >= _LEAST_SITES and sites * int(_OVERLAP * layout.sites / count) >= _LEAST_UPDATES

    return max(filter(pays, range(2, min(threads, _MOST_SLABS) + 1)), default=1)


class Slabs:
    """`count` slabs. The caller's thread steps the first, and `pool` the others; `steps` may pass between meetings."""

    def __init__(self, form: Form, layout: Layout, profiles: Mapping[str, Array], count: int, pool: Executor) -> None:
        self.steps, self._pool = int(_OVERLAP * layout.sites / count), pool
        self._constants: Mapping[str, float] = {}
        self._buffers = layout.buffer(), layout.buffer()
        layers, layer = layout.sites + 2, layout.strides[0]
        # The first and the last layer of each tile, where the layers of ghosts are 0 and `layers` - 1.
        tile_starts = layout.first - 1 + np.arange(0, layout.span, TILE)
        lowest, highest = tile_starts // layer, (tile_starts + TILE - 1) // layer
        # On a torus a tile may be nearer the other way round.
        turns = (-layout.sites, 0, layout.sites) if layout.grid.boundary == "periodic" else (0,)
        edges = [layers * slab // count for slab in range(count + 1)]
        self._slabs: list[tuple[Stepper, slice]] = []
        for start, stop in pairwise(edges):
            # The layers from each tile to this slab, which are the steps that a change there needs to reach it.
            gaps = np.min([np.maximum(start - highest - turn, lowest + turn - stop + 1) for turn in turns], axis=0)
            places = range(start * layer, stop * layer)
            stepper = Stepper(form, layout, profiles, np.maximum(gaps, 0), places)
            self._slabs.append((stepper, slice(1 + places.start, 1 + places.stop)))

    def run(
        self,
        constants: Mapping[str, float],
        before: Array,
        taken: int,
        steps: int,
        state: Array,
        out: Array | None,
        every: int,
        due: int,
    ) -> Array:
        """Step from the buffer `before`, as `Stepper.run` would."""
        after = self._buffers[1] if before is self._buffers[0] else self._buffers[0]
        if constants is not self._constants:
            self._constants = constants
            for stepper, _ in self._slabs:
                stepper.set_constants(constants)

        def run_slab(stepper: Stepper, own: slice, stream: Array) -> None:
            after[own] = stepper.run(before, taken, steps, stream, out, every, due)[own]

        others = [self._pool.submit(run_slab, *slab, state.copy()) for slab in self._slabs[1:]]
        run_slab(*self._slabs[0], state)
        for other in others:
            other.result()
        return after
