"""The simulator's speed targets, each as a ratio of two timings made side by side.

    python -m validation.benchmarks.simulator_ratios [WORD ...]

Words choose the rows whose names hold any of them. The two sides of a row take turns, and each keeps its best time,
so that other work on the machine matters little. Times are CPU times, except in the rows about threads, which need
two idle cores. Compiling is not timed.
"""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sherate import simulate
from sherate.model.sigma import TABLE_1, as_sigma
from validation.benchmarks import peers
from validation.benchmarks.compiled_peers import with_c, with_pystencils

ROUNDS = 7
STEPS = 2**14  # the paper takes 2^19; this is enough that setting up a run, about a millisecond, does not count
SIGMA3 = TABLE_1["sigma3"]


@dataclass(frozen=True)
class Side:
    name: str
    run: Callable[[], np.ndarray]
    updates: int
    threads: int = 1


def ours(name="sherate", sigma=SIGMA3, *, nx=512, dim=1, steps=STEPS, paths=8, threads=1, **model):
    dt = 1 / (2 * dim * nx**2)
    settings = {"nx": nx, "dim": dim, "dt": dt, "t_end": steps * dt, "paths": paths, "frames": 2, "rng": 0} | model
    return Side(
        name, lambda: simulate(sigma, threads=threads, **settings).u[:, 1], (nx - 1) ** dim * steps * paths, threads
    )


def peer(name, make, dtype):
    side = Side(name, make(STEPS, 8, dtype), 511 * STEPS * 8)
    require_the_same_law(side.run())
    return side


def require_the_same_law(u):
    """Check the mean square of the second differences, which is 8 (sqrt(2) - 1) sigma^2 dx at this step.

    The standard error is about 4%.
    """
    ratio = np.mean((np.diff(u, 2) / as_sigma(SIGMA3)(u[:, 1:-1]))[:, 128:-128] ** 2) * 512 / (8 * (math.sqrt(2) - 1))
    if not 0.8 < ratio < 1.2:
        raise SystemExit(f"A peer's roughness is {ratio:.2f} of the exact value, so it does not do the same work.")


def numba(sigma, nx, steps, paths):
    return Side("Numba", peers.with_numba(sigma, nx, steps, paths, "float64"), (nx - 1) * steps * paths)


def rows():
    """A name, the bounds on the first side's time over the second's, and a function that makes each side."""
    for dtype, over_c, over_pystencils in (("float64", 2, 3), ("float32", 2.2, 5)):
        name, mine = f"The paper's workload, {dtype}", partial(ours, dtype=dtype)
        yield name, (over_c, math.inf), partial(peer, "C with libmvec", with_c, dtype), mine
        yield name, (over_pystencils, math.inf), partial(peer, "pystencils", with_pystencils, dtype), mine

    plane, lengths = {"dim": 2, "nx": 256, "steps": 512, "paths": 1}, (0.01, 0.04, 0.2)
    for name, most, grid, model in (
        ("Riesz noise, d = 1", 3, {}, {"beta": 0.5}),
        ("Riesz noise, d = 1, 3,000 cells", 3, {"nx": 3000, "paths": 1}, {"beta": 0.8}),
        ("Riesz noise, 256 x 256", 5, plane, {"beta": 0.5}),
        *((f"Correlation length {size}, d = 1", 2, {}, {"correlation_length": size}) for size in lengths),
        *((f"Correlation length {size}, 256 x 256", 2, plane, {"correlation_length": size}) for size in lengths),
        *((f"The reaction {f}", 1.3, {}, {"reaction": f}) for f in ("u-u**3", "u*(1-u)", "sin(9*x)*cos(t)", "sin(u)")),
    ):
        yield name, (0, most), partial(ours, **grid, **model), partial(ours, "white", correlation_length=0, **grid)

    for name, run in (
        ("65,536 cells", {"nx": 2**16, "steps": 4096}),
        ("512 x 512, independent cells", {"dim": 2, "nx": 512, "steps": 1024, "correlation_length": 0}),
        ("256 x 256, Riesz noise", {"dim": 2, "nx": 256, "steps": 1024, "beta": 0.5}),
    ):
        alone, shared = partial(ours, "one", paths=1, **run), partial(ours, "two", paths=1, threads=2, **run)
        yield f"One path on two threads, {name}", (1.6, math.inf), alone, shared

    for nx, steps, paths in ((128, 256, 2048), (32, 512, 4096)):
        run = {"sigma": "0.1*u", "nx": nx, "steps": steps, "paths": paths}
        name = f"{paths:,} paths of {steps} steps and {nx} cells, sigma = 0.1 u"
        yield name, (5, math.inf), partial(numba, **run), partial(ours, **run)


def nanoseconds(sides):
    clock = time.perf_counter if any(side.threads > 1 for side in sides) else time.process_time
    best = [math.inf] * len(sides)
    for _ in range(ROUNDS):
        for place, side in enumerate(sides):
            start = clock()
            side.run()
            best[place] = min(best[place], (clock() - start) / side.updates * 1e9)
    return best


def main(words):
    print("| Work | Nanoseconds a cell-update | Ratio | Target | Met |\n|---|---|--:|---|---|")
    for name, (least, most), *makers in rows():
        if words and not any(word in name for word in words):
            continue
        sides = [make() for make in makers]
        times = nanoseconds(sides)
        timings = "; ".join(f"{side.name} {each:.2f}" for side, each in zip(sides, times, strict=True))
        ratio, target = times[0] / times[1], f"at least {least}" if least else f"at most {most}"
        print(
            f"| {name} | {timings} | {ratio:.2f} | {target} | {'yes' if least <= ratio <= most else 'NO'} |", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
