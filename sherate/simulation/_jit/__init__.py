"""All that touches llvmlite. The rest of `simulation` uses only the names below, and other packages none of them.

A function that *records* does no arithmetic: it is run once, and writes the instructions that will.

simd, routine      vectors, loops and arrays, recorded as LLVM instructions
machine_code       compiling, the cache on disk, and the check of each argument's type
vector_maths       exp, sin, log and the others
lowering           a formula as vector code
streams            normal numbers
layout, kernel     the steps of the scheme (12)
fourier            fast Fourier transforms of 16 lines at a time
mode_sums          short sums of modes, for smooth noise
"""

from sherate.simulation._jit.fourier import LineTransforms, has_fast_transform
from sherate.simulation._jit.kernel import Form, Stepper
from sherate.simulation._jit.layout import Layout
from sherate.simulation._jit.lowering import split_factor
from sherate.simulation._jit.machine_code import aligned
from sherate.simulation._jit.mode_sums import ModeSums
from sherate.simulation._jit.simd import DOUBLE, SINGLE, Kind
from sherate.simulation._jit.streams import STATE, TILE, Normals, new_state, path_states

__all__ = [
    "DOUBLE",
    "SINGLE",
    "STATE",
    "TILE",
    "Form",
    "Kind",
    "Layout",
    "LineTransforms",
    "ModeSums",
    "Normals",
    "Stepper",
    "aligned",
    "has_fast_transform",
    "new_state",
    "path_states",
    "split_factor",
]
