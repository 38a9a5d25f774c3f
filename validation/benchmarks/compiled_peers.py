"""The paper's workload in C with libmvec, and in pystencils. Both need gcc on Linux.

Each function returns a callable that takes `steps` steps of `paths` paths and returns the last frames [path, x].
sigma is evaluated to the rounding of `dtype`, and the normals are in single precision, as sherate's are.
"""

import ctypes
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np

NX = 512
NATIVE = ["-march=native", "-mprefer-vector-width=512", "-funroll-loops"]


def with_c(steps, paths, dtype):
    real = {"float32": "float", "float64": "double"}[dtype]
    source = Path(__file__).with_name("heat.c")
    with tempfile.TemporaryDirectory() as folder:
        # Linked apart, since linking with -ffast-math would change the rounding mode of this whole process.
        compile_it = ["gcc", "-O3", "-ffast-math", *NATIVE, "-fPIC", f"-DREAL={real}", "-c", source, "-o", "heat.o"]
        for command in (compile_it, ["gcc", "-shared", "heat.o", "-o", "heat.so", "-lmvec", "-lm"]):
            subprocess.run(command, cwd=folder, check=True)
        library = ctypes.CDLL(str(Path(folder, "heat.so")))
    seeds = np.random.SeedSequence(0).generate_state(64 * paths, np.uint64)

    def run():
        last = np.empty((paths, NX - 1), dtype)
        library.simulate(paths, steps, seeds.ctypes, last.ctypes)
        return last

    return run


def with_pystencils(steps, paths, dtype):
    """Three kernels: pystencils vectorises its Philox generator itself, and leaves exp, sin and log to gcc."""
    import pystencils as ps
    import sympy
    from pystencils.jit import CpuJit
    from pystencils.jit.cpu import GccInfo
    from pystencils.sympyextensions.random import Philox

    target = ps.Target.auto_cpu()
    jit = CpuJit(GccInfo(optlevel="fast", target=target, extra_cxxflags=NATIVE))

    def fields(**arrays):
        return [ps.Field.create_from_numpy_array(name, array) for name, array in arrays.items()]

    def kernel(assignments, **options):
        return ps.create_kernel(assignments, ps.CreateKernelConfig(jit=jit, **{"ghost_layers": 0} | options)).compile()

    uniform, normal = np.zeros((2, 64 * math.ceil(paths * (NX + 1) / 64)), np.float32)
    quarters = dict(zip("abcd", uniform.reshape(4, -1), strict=True))
    drawn, drawing = Philox("philox", "float32", 0).get_random_vector(ps.TypedSymbol("step", "int32"))
    vectorised = ps.CreateKernelConfig(target=target).cpu
    vectorised.vectorize.enable = vectorised.vectorize.assume_inner_stride_one = True
    stores = [ps.Assignment(field.center, drawn[i]) for i, field in enumerate(fields(**quarters))]
    draw = kernel([drawing, *stores], target=target, cpu=vectorised, default_dtype="float32", index_dtype="int32")

    halves = dict(zip(["size", "turn", "first", "second"], [*np.split(uniform, 2), *np.split(normal, 2)], strict=True))
    size, turn, first, second = (field.center for field in fields(**halves))
    radius = sympy.Symbol("radius")
    box_muller = kernel(
        [
            ps.Assignment(radius, sympy.sqrt(-2 * sympy.log(size))),
            ps.Assignment(first, radius * sympy.sin(math.tau * turn)),
            ps.Assignment(second, radius * sympy.sin(math.tau * (turn + 0.25))),  # a cosine would not be vectorised
        ],
        default_dtype="float32",
    )

    start = np.pad(np.full((paths, NX - 1), 6, dtype), ((0, 0), (1, 1)))
    noise = normal[: start.size].reshape(start.shape)
    u, following, z = fields(u=start, following=start, z=noise)
    kick = math.sqrt(0.5 / NX) / 8 * sympy.exp(sympy.sin(4 * abs(u.center - 2))) * ps.tcast(z.center, dtype)
    update = ps.Assignment(following.center, u.center + 0.25 * (u[0, -1] + u[0, 1] - 2 * u.center) + kick)
    take_step = kernel([update], default_dtype=dtype, ghost_layers=[0, 1])

    def run():
        now, later = start.copy(), start.copy()
        for step in range(steps):
            draw(step=step, **quarters)
            box_muller(**halves)
            take_step(u=now, following=later, z=noise)
            now, later = later, now
        return now[:, 1:-1]

    return run
