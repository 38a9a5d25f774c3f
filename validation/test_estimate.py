"""How often `sherate.estimate` is wrong: its bands, its model check and its test of a constant, on random fields.

Run with -s to see the figures. Each comparison would fail by chance once in 100 seeds if the nominal rate were exact.
"""

import numpy as np
import pytest
from scipy import stats

import sherate
from sherate.api.compare import local_on_the_papers_data
from sherate.paper.experiment import Design, U, truth
from validation.fields import solve
from validation.spread import SIGMAS, trial

pytestmark = pytest.mark.slow

ALARM = 0.01


def at_least(name, successes, rate):
    print(f"\n{name}: {sum(successes)} of {len(successes)}", end="")
    assert stats.binomtest(int(sum(successes)), len(successes), rate, alternative="less").pvalue > ALARM


@pytest.fixture(scope="module")
def trials():
    return [trial(seed, values=(1e4, 1e5)) for seed in range(260)]


def test_pointwise_bands_cover(trials):
    shares = [one.covered(one.result.lower, one.result.upper).mean() for one in trials]
    print(f"\npointwise coverage {np.mean(shares):.3f} +- {stats.sem(shares):.3f}", end="")
    print(f"\nmedian relative error {np.median([one.error for one in trials]):.4f}", end="")
    assert stats.ttest_1samp(shares, 0.95, alternative="less").pvalue > ALARM


def test_simultaneous_bands_cover(trials):
    whole = [one.covered(one.result.simultaneous_lower, one.result.simultaneous_upper).all() for one in trials]
    at_least("simultaneous bands that hold the whole curve", whole, 0.95)


def test_the_diffusivitys_interval_covers(trials):
    intervals = [(*one.result.diffusivity_interval, one.settings["diffusivity"]) for one in trials]
    at_least("intervals that hold the diffusivity", [low <= true <= high for low, high, true in intervals], 0.95)


def test_a_constant_is_seldom_called_varying(trials):
    at_least("constants taken for constant", [not one.result.varies for one in trials if one.sigma == "constant"], 0.95)


def test_the_model_is_seldom_rejected(trials):
    at_least("fields accepted", [one.result.fits for one in trials], 0.995)


def test_long_fields_are_not_rejected_for_being_long():
    long = [trial(seed, values=(1e6, 2e6)) for seed in range(300, 310)]
    print(f"\nmedian relative error of long fields {np.median([one.error for one in long]):.4f}", end="")
    at_least("long fields accepted", [one.result.fits for one in long], 0.995)


OTHER_MODELS = {
    "Riesz noise, beta = 0.5": {"colour": lambda k: k**-0.5},
    "noise smoothed over 2 cells": {"colour": lambda k: np.exp(-4 * k * k)},
    "fractional diffusion of order 1": {"order": 1.0},
    "sigma grows by half along x": {"sigma": lambda u, x, t: 0.6 + 0.15 * x, "boundary": "periodic"},
}


@pytest.mark.parametrize("courant", [0.25, 2, 8])
@pytest.mark.parametrize("name", OTHER_MODELS)
def test_other_models_are_rejected(name, courant):
    settings = {"sigma": lambda u, x, t: SIGMAS["sine"](u), "courant": courant, "steps": round(4 * courant)}
    u, dx, dt = solve(**settings | OTHER_MODELS[name], frames=2048, length=2)
    assert not sherate.estimate(u[0], dx=dx, dt=dt).fits


def test_sigma3_from_one_path():
    field = sherate.simulate("sigma3", t_end=0.5, frames=2**15 + 1, stride=2, rng=0)
    at = U[U >= 0.25]
    result = sherate.estimate(field.u[0], dx=field.dx, dt=field.dt, at=at)
    error = np.mean(np.abs(result.sigma_sq - truth("sigma3")[U >= 0.25]))
    print(f"\none path: {error:.5f}", end="")
    assert error <= 0.0007


def test_sigma3_from_the_papers_hundred_paths():
    result = local_on_the_papers_data("sigma3", Design(), None)
    error = np.mean(np.abs(result.sigma_sq - truth("sigma3")))
    print(f"\n100 paths: {error:.6f}", end="")
    assert result.fits
    assert error <= 0.0002
