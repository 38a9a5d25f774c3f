"""Normal numbers in vector lanes: NumPy's SFC64 generator in each lane, then Box-Muller in single precision.

Each 64 bits give two normals, r cos(angle) and r sin(angle) with r^2 = -2 log(uniform). The uniform takes 31 bits, so
that r reaches 6.6, and the angle takes 33.
"""

from functools import cache

import numpy as np

from sherate._util.arrays import Array
from sherate.simulation._jit import vector_maths
from sherate.simulation._jit.machine_code import Arguments, Compiled, aligned
from sherate.simulation._jit.routine import Count, Pointer, Routine, Variable
from sherate.simulation._jit.simd import SINGLE

LANES = 8  # generators side by side
DRAW = 64  # normals made at once: enough independent work to hide the instructions' latency
TILE = 512  # normals whose bits are made together, few enough to stay in the first-level cache
STATE = np.dtype(np.uint64)
STATE_SIZE = 3 * LANES + 1
_TOLERANCE = 2e-6  # of the polynomials in Box-Muller
# The constants of NumPy's SeedSequence: the start and multiplier of its two hashes, and the multipliers of its mix.
_HASH_IN, _HASH_OUT = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)
_MIX_POOL, _MIX_KEY = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)


def new_state(seed: int, *key: int) -> Array:
    """SFC64's words a, b and c for each lane, then its counter. `key`, such as a path's number, picks the stream."""
    words = np.random.SeedSequence(seed, spawn_key=key).generate_state(STATE_SIZE, np.uint64)
    words[-1] = 1
    return words


def path_states(seed: int, paths: range) -> Array:
    """`new_state(seed, path)` for each path, as rows.

    A SeedSequence takes longer to make than a short path to simulate. This is its hash, for all paths at once.
    """

    def hashed(values: Array, start: int, multiplier: int, used: int) -> Array:
        constants = np.array([start * pow(multiplier, used + i, 2**32) % 2**32 for i in range(values.shape[1] + 1)])
        return folded((values ^ constants[:-1].astype(np.uint32)) * constants[1:].astype(np.uint32))

    def folded(values: Array) -> Array:
        return np.asarray(values ^ (values >> 16))

    seed_words = max(4, -(-seed.bit_length() // 32))
    keys = hashed(np.repeat(np.array(paths, np.uint32)[:, None], 4, 1), *_HASH_IN, 4 * seed_words)
    pool = folded(np.random.SeedSequence(seed).pool * _MIX_POOL - keys * _MIX_KEY)
    halves = hashed(pool.take(np.arange(2 * STATE_SIZE) % 4, axis=1), *_HASH_OUT, 0)
    words: Array = halves.astype("<u4").view("<u8").astype(STATE)
    words[:, -1] = 1
    return words


def record_bits(routine: Routine, state: Pointer, out: Pointer | None, size: Count) -> None:
    """Move `state` on by `size` half-words of random bits, and write them to `out` if there is one."""
    held = [Variable((state + row * LANES).load(LANES if row < 3 else 1)) for row in range(4)]
    with routine.loop(size, 2 * LANES) as index:
        a, b, c, counter = (variable.get() for variable in held)
        bits = a + b + counter.spread(LANES)
        if out is not None:
            (out + index).store(bits.view(out.kind))
        following = b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + bits, counter + 1
        for variable, word in zip(held, following, strict=True):
            variable.set(word)
    for row, variable in enumerate(held):
        (state + row * LANES).store(variable.get())


def record_normals(routine: Routine, state: Pointer, out: Pointer, size: Count, draw: int) -> None:
    """Fill `out` with `size` normals, a multiple of `draw`. Two short loops run faster than one long one."""
    record_bits(routine, state, out, size)
    with routine.loop(size, draw) as first:
        places = out + first, out + first + draw // 2
        for_radius, for_angle = (place.load(draw // 2).view("i4") for place in places)
        uniform = (for_radius & 0x7FFFFFFF).to(SINGLE) + 0.5
        radius = vector_maths.log_of_normal(uniform, _TOLERANCE, scale=-2, doublings=-31).call("sqrt")
        radius = radius.with_sign_of(for_radius)  # the angle covers half the circle and this sign the other half
        direction = vector_maths.rotation(for_angle.to(SINGLE) * 2.0**-31, _TOLERANCE)
        for place, component in zip(places, direction, strict=True):
            place.store(radius * component)


@cache
def _filler(draw: int) -> Compiled:
    routine = Routine()
    state, out, size = routine.array("state", STATE), routine.array("out", SINGLE), routine.count("size")
    with routine.loop(size, TILE) as start:
        record_normals(routine, state, out + start, (size - start).at_most(TILE), draw)
    return Compiled(routine)


class Normals:
    """Draws `count` normals at a time, in single precision. A state advances by whole draws of `draw`."""

    def __init__(self, count: int, draw: int = DRAW) -> None:
        whole = aligned(-(-count // draw) * draw, SINGLE)
        self._values = whole[:count]
        self._arguments = Arguments(_filler(draw)).set(out=whole, size=whole.size)

    def draw(self, state: Array) -> Array:
        """The next normals. They overwrite the last."""
        self._arguments.set(state=state).call()
        return self._values
