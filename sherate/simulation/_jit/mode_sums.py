"""out[line, site] = sum over modes of weight[line, mode] basis[mode, site], in single precision.

With so few modes, BLAS spends more time clearing and packing these matrices than multiplying them.
"""

from functools import cache

import numpy as np

from sherate._util.arrays import Array
from sherate.simulation._jit.machine_code import Arguments, Compiled, aligned
from sherate.simulation._jit.routine import Routine, Variable
from sherate.simulation._jit.simd import SINGLE, WHOLE

_LINES, _LANES = 4, 64  # a block of sums that fits in the registers


class ModeSums:
    """Writes to `out`, a view [..., site] of the `aligned` array `store`, and may put zeros between its lines."""

    def __init__(self, basis: Array, out: Array, store: Array) -> None:
        modes, sites = basis.shape
        padded = np.pad(basis, ((0, 0), (0, -sites % _LANES)))
        blocks = aligned(padded.size, SINGLE).reshape(-1, modes, _LANES)
        blocks[...] = padded.reshape(modes, -1, _LANES).swapaxes(0, 1)
        places = np.ix_(*(np.arange(size, dtype=WHOLE) for size in out.shape[:-1]))
        starts = np.ravel(sum(place * stride for place, stride in zip(places, out.strides, strict=False)))
        self._size = starts.size * modes
        self._arguments = Arguments(_compiled()).set(basis=blocks, blocks=len(blocks), modes=modes)
        self._arguments.set(out=store, starts=starts // SINGLE.itemsize, lines=starts.size)

    def __call__(self, weights: Array) -> None:
        if weights.size != self._size:
            raise ValueError(f"{self._size} weights are needed, not {weights.size}")
        self._arguments.set(weights=weights).call()


@cache
def _compiled() -> Compiled:
    routine = Routine()
    weights, basis, out = (routine.array(name, SINGLE) for name in ("weights", "basis", "out"))
    blocks, modes, count = routine.count("blocks"), routine.count("modes"), routine.count("lines")
    with routine.loop(blocks) as done, routine.loop(count, _LINES) as first:
        block = blocks - done - 1  # the last block spills into the next line, so it goes first and is written over
        lines = [(first + line).at_most(count - 1) for line in range(_LINES)]
        sums = [Variable(basis.load(_LANES).like(0)) for _ in lines]
        with routine.loop(modes) as mode:
            shape = (basis + (block * modes + mode) * _LANES).load(_LANES)
            for line, total in zip(lines, sums, strict=True):
                total.set(total.get() + (weights + line * modes + mode).load(1).spread(_LANES) * shape)
        for line, total in zip(lines, sums, strict=True):
            (out + routine.array("starts", WHOLE)[line] + block * _LANES).store(total.get())
    return Compiled(routine)
