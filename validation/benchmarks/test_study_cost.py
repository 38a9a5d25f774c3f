"""A study's estimated cost beside the CPU time of its pieces. Run with `-s` to see the ratios."""

import time

import numpy as np
import pytest

from sherate.rates.study import RateSettings, plan, run_piece

pytestmark = pytest.mark.benchmark


def quadratic_variation(frames, *, dx, dt, h, eps):
    return np.mean(np.diff(frames, axis=0) ** 2, axis=0) * np.sqrt(np.pi / 2 / dt)


MODELS = {
    "white": {},
    "Riesz": {"beta": 0.5},
    "plane": {"beta": 0.5, "dim": 2},
    "space": {"beta": 0.5, "dim": 3},
    "u0": {"u0": "sin(x)", "sigma": "sigma3"},
}
STUDIES = {
    f"{route}, {name}": {"route": route} | model
    for route in ("limit", "isometry", "direct")
    for name, model in MODELS.items()
} | {
    "direct, space": {"route": "direct", "levels": (2, 3)} | MODELS["space"],
    "direct, variable operator": {"diffusivity": "0.5+0.2*sin(3*x+t)", "drift": "cos(x)"},
    "direct, local": {"method": "local"},
    "direct, own estimator": {"method": quadratic_variation, "levels": (4, 6)},
    "direct, plane, eps < 1/16": {"route": "direct", "levels": (5, 6), "paths": 64} | MODELS["plane"],
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_estimate(benchmark, name):
    planned = plan(RateSettings(**{"sigma": "0.5+1/(1+u**2)"} | STUDIES[name]))
    run_piece(planned, 0)  # compiles, and finds what every piece shares
    start = time.process_time()
    benchmark.pedantic(run_piece, (planned, 1))
    ratio = benchmark.extra_info["time over estimate"] = (time.process_time() - start) * planned.pieces / planned.cost
    print(f"\n{name}: estimated {planned.cost:.1f} s, and the time is {ratio:.2f} of that")
