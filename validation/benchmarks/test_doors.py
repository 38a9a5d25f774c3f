"""Each command from Python and from the command line, at a usual size and at about ten times the work."""

import subprocess
import sys

import numpy as np
import pytest

import sherate

pytestmark = pytest.mark.benchmark

SIGMA = "0.7+0.2*cos(u)"
JOBS = {
    "simulate, 1e8 updates": ("simulate", SIGMA, {"nx": 370, "out": "out.npz"}),
    "simulate, 1e9 updates": ("simulate", SIGMA, {"nx": 370, "paths": 10, "out": "out.npz"}),
    "normalizer, white": ("normalizer", None, {"h": 0.003, "eps": 0.011}),
    "normalizer, variable a": ("normalizer", None, {"h": 0.03, "eps": 0.07, "beta": 0.3, "diffusivity": "1+sin(x)/3"}),
    "rate, exact": ("rate", "2", {"beta": 0.3}),
    "rate, 20 paths": ("rate", SIGMA, {"paths": 20}),
    "rate, 200 paths": ("rate", SIGMA, {"paths": 200}),
    "estimate, 1e6 values": ("estimate", 2_000, {}),
    "estimate, 1e7 values": ("estimate", 20_000, {}),
    "estimate, 1e8 values": ("estimate", 200_000, {}),
}


@pytest.mark.parametrize("door", ["python", "command"])
@pytest.mark.parametrize("job", JOBS)
def test_commands(benchmark, tmp_path, monkeypatch, job, door):
    monkeypatch.chdir(tmp_path)
    name, first, options = JOBS[job]
    if name == "estimate":
        sherate.simulate(SIGMA, nx=500, u0=1, t_end=first * 4e-6, frames=first, rng=0, out=(first := "field.npz"))
    words = [] if first is None else [first] if name == "estimate" else ["--sigma", first]
    words += [word for key, value in options.items() for word in (f"--{key}", str(value))]

    def run():
        if door == "python":
            return getattr(sherate, name)(*[first] * (first is not None), **options)
        return subprocess.run(
            [sys.executable, "-m", "sherate", name, *words, "--json"], capture_output=True, check=True
        )

    benchmark.group = job
    assert benchmark.pedantic(run, rounds=2)


@pytest.mark.parametrize(
    "code", ["import sherate", "from sherate.cli.main import main; main()"], ids=["import", "help"]
)
def test_start(benchmark, code):
    benchmark.group = "start"
    assert benchmark.pedantic(subprocess.check_call, ([sys.executable, "-c", code, "--help"],), rounds=5) == 0


def test_a_new_formula(benchmark, tmp_path, monkeypatch):
    monkeypatch.setenv("SHERATE_CACHE", str(tmp_path))
    formulas = (f"tanh({k}*u)+log(2+sin(u))**1.3" for k in range(2, 99))
    benchmark.group = "a new formula"
    assert np.isfinite(benchmark.pedantic(lambda: sherate.simulate(next(formulas), nx=8).u, rounds=5)).all()


@pytest.mark.parametrize("diffusivity", [0.5, "1+sin(x)/3"])
@pytest.mark.parametrize("name", ["fundamental_solution", "initial_term"])
def test_the_fundamental_solution(benchmark, name, diffusivity):
    arguments = (0.1, 0.2, np.linspace(-1, 1, 101), 0.0) if name == "fundamental_solution" else ("sin(x)", 0.05, 0.1)
    benchmark.group = name
    assert benchmark.pedantic(lambda: getattr(sherate, name)(*arguments, diffusivity=diffusivity), rounds=2)
