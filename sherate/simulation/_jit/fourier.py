"""Fast Fourier transforms in single precision, of 16 lines at a time, one in each lane:

    X[k] = sum over j < n of x[j] exp(-2 pi i j k / n).

They are the Cooley-Tukey algorithm, decimated in frequency. A pass of radix r splits each block of m values into r
blocks of m / r. That leaves the results in digit-reversed order, which a table undoes. `simulation.coloured` has the
same transform by SciPy, for the sizes that this one does not take.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, reduce
from operator import add

import numpy as np

from sherate._util.arrays import Array
from sherate.simulation._jit.machine_code import Arguments, Compiled, aligned
from sherate.simulation._jit.routine import Count, Pointer, Routine, Variable
from sherate.simulation._jit.simd import SINGLE, WHOLE, Operand, Vector

Complex = tuple[Vector, Vector]

_LANES = 16
_SLOT = 2 * _LANES  # one value of every line: the real parts, then the imaginary parts
_RADICES = (5, 3, 2, 4, 8)  # in the order of the passes; the largest is last, since the last needs no twiddle factors
_NEGLIGIBLE = 1e-7  # a line whose weights are all below this share of the largest is lost in rounding, and left at 0
_LONGEST = 2**18  # 16 lines of this length, with their normals, take 100 MB


def has_fast_transform(length: int, kept: int) -> bool:
    """Whether lines of `length` values can be transformed, keeping the first `kept` results."""
    return kept >= _LANES and length <= _LONGEST and math.prod(_radices(length)) == length


class LineTransforms:
    """Weight complex values z[batch, j1, ..., jd], transform along every j, and keep the first results of each.

    `weights[j1, ..., 2 jd]` has each weight twice, for the real and the imaginary part. The results go to `out`,
    a view [batch, part, k1, ..., kd] of the array `store`, in which part 0 is real and part 1 imaginary.

    There is one stage for each axis, from the last to the first. The first stage applies the weights, and skips the
    lines where they are negligible. Each stage writes only the results that are kept, and the next reads those.
    """

    def __init__(self, weights: Array, out: Array, store: Array) -> None:
        length, batch, kept, dim = weights.shape[-1] // 2, len(out), out.shape[-1], weights.ndim
        plan = {**_plan(length), "kept": kept, "scratch": aligned(_SLOT * length, SINGLE)}
        pitch = _LANES * (-(-kept // _LANES) | 1)  # an odd number of cache lines, so that rows do not evict each other
        self._size, self._stages = batch * weights.size, list[Arguments]()
        source = None
        for axis in range(dim + 1, 1, -1):
            if axis == 2:
                target, target_store = out, store
            else:
                shape = (batch, 2, *[length] * (axis - 2), *[kept] * (dim + 1 - axis), pitch)
                target_store = aligned(math.prod(shape), SINGLE)
                target = target_store.reshape(shape)[..., :kept]
            if source is None:
                starts = _starts(target, axis)
                largest = weights.reshape(-1, 2 * length).max(axis=1)
                lines = np.flatnonzero(np.tile(largest > _NEGLIGIBLE * largest.max(), batch)).astype(WHOLE)
                lines = np.pad(lines, (0, -lines.size % _LANES), "edge")
                arguments = Arguments(_rows()).set(weights=weights, source_starts=2 * length * lines)
                arguments.set(weight_starts=2 * length * lines % weights.size, target_starts=starts[lines])
                arguments.set(starts=lines.size)
            else:
                values, values_store = source
                starts = _starts(values, axis)
                arguments = Arguments(_columns()).set(source=values_store, source_starts=starts, starts=starts.size)
                arguments.set(source_part=_stride(values, 1), source_stride=_stride(values, axis))
                arguments.set(target_starts=_starts(target, axis), target_stride=_stride(target, axis))
            self._stages.append(arguments.set(**plan, target=target_store, target_part=_stride(target, 1)))
            source = target, target_store

    def __call__(self, z: Array) -> None:
        """Transform `z`, given flat with real and imaginary parts in turn."""
        if z.size != self._size:
            raise ValueError(f"{self._size} values are needed, not {z.size}")
        self._stages[0].set(source=z)
        for stage in self._stages:
            stage.call()


def _stride(values: Array, axis: int) -> int:
    return int(values.strides[axis] // values.itemsize)


def _starts(values: Array, axis: int) -> Array:
    """Where the real lines along `axis` start: all, for the last axis, and otherwise each 16 side by side."""
    places = [np.arange(size, dtype=WHOLE) for size in values.shape]
    places[-1] = np.minimum(places[-1][::_LANES], values.shape[-1] - _LANES)  # the last 16 overlap those before
    places[1] = places[axis] = np.zeros(1, WHOLE)
    return np.ravel(sum(place * _stride(values, along) for along, place in enumerate(np.ix_(*places))))


def _radices(length: int) -> list[int]:
    radices: list[int] = []
    for radix in reversed(_RADICES):
        while length % radix == 0:
            radices.insert(0, radix)
            length //= radix
    return radices


@lru_cache(maxsize=32)
def _plan(length: int) -> dict[str, Array | float]:
    """The arguments that depend on the length alone. `order[k]` is where the passes leave X[k]."""
    radices = _radices(length)
    return {
        "length": length,
        "twiddles": np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64).view(SINGLE),
        "order": _SLOT * np.arange(length, dtype=WHOLE).reshape(radices).T.ravel(),
        **{f"passes{radix}": radices.count(radix) for radix in _RADICES},
    }


@cache
def _rows() -> Compiled:
    """Lines that lie along memory. Squares of 16 by 16 are transposed on the way in and on the way out."""
    routine = Routine()
    scratch, order = routine.array("scratch", SINGLE), routine.array("order", WHOLE)
    width, kept = routine.count("length") * 2, routine.count("kept")
    with routine.loop(routine.count("starts"), _LANES) as group:

        def line(array: str, table: str, lane: int) -> Pointer:
            return routine.array(array, SINGLE) + routine.array(table, WHOLE)[group + lane]

        with routine.loop(width, _LANES) as unclipped:
            column = unclipped.at_most(width - _LANES)
            square = [
                (line("source", "source_starts", lane) + column).load(_LANES)
                * (line("weights", "weight_starts", lane) + column).load(_LANES)
                for lane in range(_LANES)
            ]
            for offset, vector in enumerate(_transposed(square)):
                (scratch + (column + offset) * _LANES).store(vector)
        _record_passes(routine, scratch)
        with routine.loop(kept, _LANES) as unclipped:
            column = unclipped.at_most(kept - _LANES)
            for part in range(2):
                square = [(scratch + order[column + k] + part * _LANES).load(_LANES) for k in range(_LANES)]
                for lane, vector in enumerate(_transposed(square)):
                    (line("target", "target_starts", lane) + routine.count("target_part") * part + column).store(vector)
    return Compiled(routine)


@cache
def _columns() -> Compiled:
    """Lines that lie across memory, so that 16 neighbours already share a vector."""
    routine = Routine()
    scratch, order = routine.array("scratch", SINGLE), routine.array("order", WHOLE)
    with routine.loop(routine.count("starts")) as group:

        def place(side: str, index: Count, part: int) -> Pointer:
            start = routine.array(side, SINGLE) + routine.array(f"{side}_starts", WHOLE)[group]
            return start + routine.count(f"{side}_stride") * index + routine.count(f"{side}_part") * part

        with routine.loop(routine.count("length")) as j:
            for part in range(2):
                (scratch + j * _SLOT + part * _LANES).store(place("source", j, part).load(_LANES))
        _record_passes(routine, scratch)
        with routine.loop(routine.count("kept")) as k:
            for part in range(2):
                place("target", k, part).store((scratch + order[k] + part * _LANES).load(_LANES))
    return Compiled(routine)


def _record_passes(routine: Routine, scratch: Pointer) -> None:
    length, twiddles = routine.count("length"), routine.array("twiddles", SINGLE)
    block = Variable(length)
    for radix in _RADICES:
        with routine.loop(routine.count(f"passes{radix}")):
            size = block.get()
            part, turn = size // radix, length // size * 2
            with routine.loop(length, size) as start:
                _record_butterfly(scratch + start * _SLOT, part * _SLOT, radix)
                with routine.loop(part - 1) as j:
                    factors = [twiddles + (j + 1) * turn * q for q in range(1, radix)]
                    _record_butterfly(scratch + (start + j + 1) * _SLOT, part * _SLOT, radix, factors)
            block.set(part)


def _record_butterfly(first: Pointer, stride: Count, radix: int, factors: Sequence[Pointer] = ()) -> None:
    """Transform `radix` values in place, and multiply those after the first by the complex `factors`."""
    slots = [first + stride * q for q in range(radix)]
    results = _small_transform([(slot.load(_LANES), (slot + _LANES).load(_LANES)) for slot in slots])
    for q, factor in enumerate(factors, start=1):
        results[q] = _product(results[q], factor.load(1).spread(_LANES), (factor + 1).load(1).spread(_LANES))
    for slot, (real, imaginary) in zip(slots, results, strict=True):
        slot.store(real)
        (slot + _LANES).store(imaginary)


def _small_transform(x: Sequence[Complex]) -> list[Complex]:
    """The transform of a few values, written out: by halves if their number is even."""
    n = len(x)
    if n % 2:
        return _odd_transform(x)
    even = _small_transform(x[::2])
    odd = [_turned(value, k / n) for k, value in enumerate(_small_transform(x[1::2]))]
    pairs = list(zip(even, odd, strict=True))
    return [(a[0] + b[0], a[1] + b[1]) for a, b in pairs] + [(a[0] - b[0], a[1] - b[1]) for a, b in pairs]


def _odd_transform(x: Sequence[Complex]) -> list[Complex]:
    """X[k] and X[-k] are C -+ i S, with C the cosine sum of x[j] + x[-j] and S the sine sum of x[j] - x[-j]."""
    n, results = len(x), list(x)
    half = range(1, n // 2 + 1)
    for k in range(n // 2 + 1):
        angles = {j: math.tau * j * k / n for j in half}
        c = [sum(((x[j][p] + x[-j][p]) * math.cos(angles[j]) for j in half), x[0][p]) for p in range(2)]
        if k:
            s = [reduce(add, ((x[j][p] - x[-j][p]) * math.sin(angles[j]) for j in half)) for p in range(2)]
            results[k], results[-k] = (c[0] + s[1], c[1] - s[0]), (c[0] - s[1], c[1] + s[0])
        else:
            results[0] = c[0], c[1]
    return results


def _turned(value: Complex, turns: float) -> Complex:
    """value exp(-2 pi i turns)."""
    real, imaginary = value
    if turns in (0, 0.25):
        return (imaginary, -real) if turns else value
    return _product(value, math.cos(math.tau * turns), -math.sin(math.tau * turns))


def _product(value: Complex, real: Operand, imaginary: Operand) -> Complex:
    return value[0] * real - value[1] * imaginary, value[0] * imaginary + value[1] * real


def _transposed(square: list[Vector]) -> list[Vector]:
    """Interleaving the two halves of a square, log2(16) times over, transposes it."""
    half = _LANES // 2
    zipped = [[first + lane // 2 + _LANES * (lane % 2) for lane in range(_LANES)] for first in (0, half)]
    for _ in range(_LANES.bit_length() - 1):
        square = [square[row].shuffled(square[row + half], places) for row in range(half) for places in zipped]
    return square
