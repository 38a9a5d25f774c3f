"""The simulator beside its peers. Within a group every entry does the same cell-updates; pin it to one core."""

from importlib.util import find_spec

import numpy as np
import pytest

from sherate import simulate
from sherate.model.sigma import TABLE_1
from validation.benchmarks import peers

pytestmark = pytest.mark.benchmark

SIGMA3 = TABLE_1["sigma3"]
TOOLS = [
    "sherate",
    "numpy",
    "numba",
    pytest.param("jax", marks=pytest.mark.skipif(not find_spec("jax"), reason="no JAX")),
]
FORMULAS = [
    *("0.1*u", "0.1+u**2/50", "sqrt(1+u*u)/5", "abs(u)**0.7/5", "log(2+u*u)/5", "1+tanh(u)/2"),
    *("0.2+abs(u-3)/5", "0.5+1/(1+u**2)", "exp(-u*u/8)+0.1", "1+cos(3*u)*arctan(u)/3"),
]


def compare(benchmark, group, run, updates):
    benchmark.group, benchmark.extra_info["updates"] = group, updates
    last = benchmark.pedantic(run, rounds=5, warmup_rounds=1)
    assert np.isfinite(last).all()
    assert last.std() > 0


def white(tool, formula, nx, steps, paths, dtype="float64", threads=1):
    if tool != "sherate":
        return getattr(peers, f"with_{tool}")(formula, nx, steps, paths, dtype)
    settings = {"nx": nx, "t_end": steps / 2 / nx**2, "paths": paths, "dtype": dtype, "frames": 2, "rng": 0}
    return lambda: simulate(formula, threads=threads, **settings).u[:, 1]


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_papers_workload(benchmark, tool, dtype):
    compare(benchmark, f"sigma3, {dtype}", white(tool, SIGMA3, 512, 4096, 16, dtype), 511 * 4096 * 16)


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("formula", FORMULAS)
def test_other_formulas(benchmark, tool, formula):
    compare(benchmark, formula, white(tool, formula, 512, 1024, 16), 511 * 1024 * 16)


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("formula", ["0.1*u", "1+tanh(u)/2"])
@pytest.mark.parametrize(
    ("nx", "steps", "paths"), [(32, 2**17, 1), (32, 2048, 2048), (128, 256, 2048), (16384, 512, 1)]
)
def test_other_sizes(benchmark, tool, formula, nx, steps, paths):
    group = f"{formula}, nx {nx}, {steps} steps, {paths} paths"
    compare(benchmark, group, white(tool, formula, nx, steps, paths), (nx - 1) * steps * paths)


@pytest.mark.parametrize("threads", [1, 2])
def test_threads(benchmark, threads):
    compare(benchmark, "threads", white("sherate", SIGMA3, 512, 2**17, 8, threads=threads), 511 * 2**20)


@pytest.mark.parametrize("tool", ["sherate", "scipy"])
@pytest.mark.parametrize(("dim", "nx", "steps"), [(1, 512, 8192), (2, 128, 256)])
def test_riesz_noise(benchmark, tool, dim, nx, steps):
    settings = {"nx": nx, "dim": dim, "beta": 0.5, "t_end": steps / (2 * dim * nx**2), "frames": 2, "rng": 0}
    ours = lambda: simulate(SIGMA3, threads=1, **settings).u[:, 1]  # noqa: E731
    run = ours if tool == "sherate" else peers.riesz_with_scipy(SIGMA3, nx, steps, dim, 0.5)
    compare(benchmark, f"Riesz noise, d = {dim}", run, (nx - 1) ** dim * steps)


@pytest.mark.parametrize("tool", ["sherate", "numpy"])
def test_variable_coefficients(benchmark, tool):
    model = {"diffusivity": "0.4+0.1*sin(6*x+t)", "drift": "cos(3*x)", "dt": 2**-19, "t_end": 2**-10, "frames": 2}
    ours = lambda: simulate(SIGMA3, paths=32, threads=1, rng=0, **model).u[:, 1]  # noqa: E731
    run = ours if tool == "sherate" else peers.varying_with_numpy(SIGMA3, 512, 512, 32)
    compare(benchmark, "variable coefficients", run, 511 * 512 * 32)
