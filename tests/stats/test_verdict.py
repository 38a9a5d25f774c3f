import re

import numpy as np
import pytest

from sherate.stats.rate_fit import fit_rate
from sherate.stats.verdict import judge

H = 2.0 ** -np.arange(6, 13)


def sampled(error, standard_error, replicates=32):
    """A fit of `error` itself whose exponent has the given standard error."""
    signs = np.resize([1, -1], replicates) / np.sqrt(replicates - 1)
    return fit_rate(H, error, leave_one_out=error * H ** (standard_error * signs[:, None]))


@pytest.mark.parametrize(
    ("error", "claimed", "verdict"),
    [
        (H**0.2 * (1 + 0.01 * H**0.2), 0.2, "consistent"),
        (H**0.2, 0.2, "consistent"),
        (H**0.9, 2 / 9, "consistent"),
        (H ** (1 / 9), 2 / 9, "contradicted"),
        (H ** (1 / 9) + H ** (2 / 9), 2 / 9, "contradicted"),
        (H ** (1 / 9) * (1 - 0.3 * H**0.3), 2 / 9, "contradicted"),
        (H**-0.5, 2 / 9, "contradicted"),
        (H ** (2 / 9) * (1 - H**0.2), 2 / 9, "inconclusive"),
        (H ** (2 / 9) * -np.log(H), 2 / 9, "inconclusive"),
    ],
)
def test_exact_errors(error, claimed, verdict):
    assert judge(fit_rate(H, error), claimed, margin=0).verdict == verdict


def test_an_error_that_grows_is_contradicted_even_while_its_slopes_rise():
    assert judge(sampled(H**-0.4 * (1 - H**0.1), 0.002), 0.26, margin=0.026, systematic=0.2).verdict == "contradicted"


def test_two_levels_contradict_nothing():
    assert judge(fit_rate(H[:2], H[:2] ** 0.1), 0.5, margin=0.1).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("exponent", "standard_error", "systematic", "verdict"),
    [
        (0.111, 0.02, 0, "contradicted"),
        (0.111, 0.06, 0, "inconclusive"),
        (0.111, 0.02, 0.08, "inconclusive"),
        (0.22, 0.01, 0, "consistent"),
        (0.22, 0.01, -0.02, "inconclusive"),
        (0.22, 0.02, 0, "inconclusive"),
    ],
)
def test_sampled_errors(exponent, standard_error, systematic, verdict):
    assert judge(sampled(H**exponent, standard_error), 2 / 9, margin=0.03, systematic=systematic).verdict == verdict


def test_a_sampled_slope_on_its_way_up_contradicts_nothing():
    judgement = judge(sampled(H ** (2 / 9) * (1 - H**0.2), 0.002), 2 / 9, margin=0.02)
    assert judgement.verdict == "inconclusive"
    assert "finer levels" in judgement.reason


@pytest.mark.parametrize("exponent", [0.15, 0.23])
def test_the_replicates_asked_for_decide_and_half_as_many_do_not(exponent):
    def judged(factor):
        return judge(sampled(H**exponent, 0.1 / factor**0.5), 2 / 9, margin=0.03)

    factor = int(re.search(r"about (\d+) times", judged(1).reason)[1])
    assert judged(factor / 2).verdict == "inconclusive" != judged(factor).verdict


def test_replicates_are_not_asked_for_when_the_lattice_is_in_the_way():
    assert "systematic error of 0.1 must" in judge(sampled(H**0.2, 0.001), 2 / 9, margin=0.03, systematic=0.1).reason
