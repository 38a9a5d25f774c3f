"""Normal numbers in vector lanes: NumPy's SFC64 generator in each lane, then Box-Muller in single precision.

Each 64 bits give two normals: 31 bits set the radius, which reaches 6.6, and 33 the direction.
"""

from functools import cache
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate.simulation._jit import vector_maths
from sherate.simulation._jit.machine_code import Arguments, Compiled
from sherate.simulation._jit.simd import INDEX, SINGLE, Routine

LANES = 8
DRAW = 64  # normals made at once: enough independent work to hide the instructions' latency
_WORD = np.dtype(np.uint64)
_HALF_WORD = np.dtype(np.int32)
_TOLERANCE = 1e-6


def new_state(seed: int, *key: int) -> Array:
    """SFC64's words a, b and c for each lane, then its counter. `key`, such as a path's number, picks the stream."""
    words = np.random.SeedSequence(seed, spawn_key=key).generate_state(3 * LANES + 1, np.uint64)
    words[-1] = 1
    return words


def record_bits(routine: Routine, state: Any, out: Any, size: Any) -> None:
    """Fill `out` with `size` random half-words."""
    held = [routine.hold(routine.load(state, row * LANES, _WORD, LANES if row < 3 else 1)) for row in range(4)]
    with routine.loop(size, 2 * LANES) as index:
        a, b, c, counter = (register.get() for register in held)
        bits = a + b + counter.spread(LANES)
        routine.store(bits.view(_HALF_WORD), out, index)
        following = b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + bits, counter + 1
        for register, word in zip(held, following, strict=True):
            register.set(word)
    for row, register in enumerate(held):
        routine.store(register.get(), state, row * LANES)


def record_normals(routine: Routine, state: Any, out: Any, size: Any, draw: int) -> None:
    """Fill `out` with `size` normals, a multiple of `draw`. Two short loops run faster than one long one."""
    record_bits(routine, state, out, size)
    with routine.loop(size, draw) as first:
        places = first, routine.builder.add(first, INDEX(draw // 2))
        for_radius, for_angle = (routine.load(out, place, _HALF_WORD, draw // 2) for place in places)
        uniform = (for_radius & 0x7FFFFFFF).to(SINGLE) + 0.5
        radius = vector_maths.log_of_positive(uniform, _TOLERANCE, scale=-2, doublings=-31).call("sqrt")
        radius = radius.with_sign_of(for_radius)  # the angle covers half the circle and this sign the other half
        direction = vector_maths.rotation(for_angle.to(SINGLE) * 2.0**-31, _TOLERANCE)
        for place, component in zip(places, direction, strict=True):
            routine.store(radius * component, out, place)


@cache
def _filler(draw: int) -> Compiled:
    routine = Routine(["state", "out", "size"])
    record_normals(routine, routine["state"], routine["out"], routine["size"], draw)
    return Compiled(routine)


def normals(state: Array, count: int, draw: int = DRAW) -> Array:
    """Draw `count` normals in single precision. `state` advances by whole draws of `draw`."""
    out = np.empty(-(-count // draw) * draw, np.float32)
    Arguments(_filler(draw)).set(state=state, out=out, size=out.size).call()
    return out[:count]
