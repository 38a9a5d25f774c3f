"""How often `sherate.estimate` is wrong, on a sample of the random fields of `accuracy`; and its home ground.

Run with -s to see the figures.
"""

import numpy as np
import pytest
from scipy import stats

import sherate
from sherate.paper.experiment import U, truth
from validation.accuracy import tables, trial

ALARM = 0.001  # the chance that one comparison fails if its rate is exactly the one named


def at_most(flags, rate):
    assert stats.binomtest(int(sum(flags)), len(flags), rate, alternative="greater").pvalue > ALARM


@pytest.fixture(scope="module", params=[24, pytest.param(150, marks=pytest.mark.slow)])
def lines(request):
    lines = [trial(seed) for seed in range(2000, 2000 + request.param)]
    print(f"\n{tables(lines)}")
    return lines


def test_it_is_seldom_confidently_wrong_or_needlessly_silent(lines):
    at_most([line["fits"] and line["outside"] > 0.1 for line in lines], 0.01)
    at_most([line["p_value"] < 0.01 for line in lines if line["fits"] and line["sigma"] == "constant"], 0.02)
    at_most([not line["fits"] for line in lines if line["dim"] == 1], 0.01)
    at_most([not line["holds_a"] for line in lines if line["fits"]], 0.05)


def test_the_bands_are_neither_too_narrow_nor_too_wide(lines):
    """A 95% band is 2.46 mean errors wide on each side. One half as wide would cover 67%."""
    accepted = [line for line in lines if line["fits"]]
    covered = [line["covered"] for line in accepted]
    assert stats.ttest_1samp(covered, 0.92, alternative="less").pvalue > ALARM
    assert np.mean(covered) > 0.85
    assert 2.46 / 1.5 < np.median([line["half_width"] / line["error"] for line in accepted]) < 2.46 * 2


@pytest.mark.slow
def test_sigma3_from_one_path():
    field = sherate.simulate("sigma3", t_end=0.5, frames=2**15 + 1, stride=2, rng=0)
    result = sherate.estimate(field.u[0], dx=field.dx, dt=field.dt, at=U[U >= 0.25])
    error = np.mean(np.abs(result.sigma_sq - truth("sigma3")[U >= 0.25]))
    print(f"\none path: {error:.5f}", end="")
    assert error <= 0.0007


@pytest.mark.slow
def test_sigma3_from_the_papers_hundred_paths():
    field = sherate.stream(
        "sigma3", dt=0.5 / 512**2, frames=2**16 + 1, stride=2, paths=100, rng=np.random.SeedSequence([0, 2])
    )
    result = sherate.estimate(field, at=U)
    error = np.mean(np.abs(result.sigma_sq - truth("sigma3")))
    print(f"\n100 paths: {error:.6f}", end="")
    assert error <= 0.0002


def test_a_short_film_whose_level_cannot_be_told_is_rejected():
    """Offsets and frames far apart make its noise look like Riesz noise, with a curve 74 times too high."""
    assert trial(2111)["failed"] == ["a known level"]
