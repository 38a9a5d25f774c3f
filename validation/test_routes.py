"""The limit formula against both simulated routes, in the size of the error. `-m slow -s` shows the ratios."""

import numpy as np
import pytest
from scipy import stats

from sherate import rate
from sherate.rates.agreement import compare_with_limit
from sherate.rates.study import RateSettings, plan
from sherate.studies.runner import run_plans

pytestmark = pytest.mark.slow

SMOOTH, KINKED = "0.5+1/(1+u**2)", "0.5+1/(1+abs(u))"
VARIABLE = {"diffusivity": "0.5+0.2*sin(3*x+t)", "drift": "cos(x)", "u0": "sin(x)"}
PLANE = {"beta": 0.5, "dim": 2}
CASES = {
    "isometry, white": (SMOOTH, "isometry", (7, 13), {}, 10),
    "isometry, white, kink": (KINKED, "isometry", (10, 14), {}, 10),
    "isometry, white, Anderson": ("u", "isometry", (9, 11), {"u0": 1, "p": 1}, 10),
    "isometry, beta 0.25": (SMOOTH, "isometry", (8, 10), {"beta": 0.25}, 15),
    "isometry, beta 0.5": (SMOOTH, "isometry", (9, 12), {"beta": 0.5}, 15),
    "isometry, beta 0.9": (SMOOTH, "isometry", (11, 13), {"beta": 0.9}, 10),
    "isometry, plane": (SMOOTH, "isometry", (8, 9), PLANE, 30),
    "isometry, space": (SMOOTH, "isometry", (6, 7), {"beta": 0.5, "dim": 3}, 30),
    "direct, white": (SMOOTH, "direct", (6, 8), {}, 20),
    "direct, white, kink, paper's normalizer": (KINKED, "direct", (6, 7), {"normalizer": "paper"}, 8),
    "direct, beta 0.5": (SMOOTH, "direct", (6, 7), {"beta": 0.5}, 20),
    "direct, variable operator": (SMOOTH, "direct", (6, 7), VARIABLE, 25),
    "direct, plane, matrix": (SMOOTH, "direct", (4, 5), PLANE | {"diffusivity": "0.6,0.2;0.2,0.4"}, 40),
}


@pytest.mark.parametrize("case", CASES)
def test_the_size_of_the_error_agrees(case):
    sigma, route, levels, settings, seconds = CASES[case]
    settings = RateSettings(sigma, route=route, levels=levels, **{"normalizer": "exact", "p": 2} | settings)
    rows = compare_with_limit(run_plans([plan(settings, seconds=seconds)])[0], seconds=4 * seconds)
    ratios = (f"{row.simulated / row.limit:.3f} ± {row.standard_error / row.limit:.3f}" for row in rows)
    print(f"\n{case}, levels {levels[0]}:{levels[1]}:", ", ".join(ratios))
    assert all(row.agrees for row in rows)


@pytest.mark.parametrize("model", [{}, PLANE])
def test_the_limit_routes_standard_error_is_its_scatter(model):
    seeds = range(24)
    fits = [
        rate(SMOOTH, route="limit", normalizer="exact", levels=(60, 61), p=2, paths=32, rng=seed, **model).fits[0].fit
        for seed in seeds
    ]
    ratio = np.var([np.log(fit.error[0]) for fit in fits], ddof=1) / np.mean([fit.log_error_se[0] ** 2 for fit in fits])
    print(f"\nscatter over standard error: {np.sqrt(ratio):.2f}")
    low, high = stats.chi2.interval(0.999, len(seeds) - 1)
    assert low < ratio * (len(seeds) - 1) < high
