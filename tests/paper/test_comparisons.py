"""The judges of the analytic claims, and the computations inside those claims that have an independent answer."""

import math

import numpy as np
import pytest
from scipy.special import ndtri

from sherate._util.errors import InputError
from sherate._util.evidence import Verdict
from sherate.model.noise import Riesz
from sherate.paper.claims.ball_integrals import ball_integral, riesz_potential
from sherate.paper.claims.varying_sigma import heat_transitions
from sherate.paper.comparisons import Approach, Decay, bounded, equal, reaches, together
from sherate.stats.rate_fit import fit_rate
from sherate.theory.exponents import KINKED, SMOOTH, smoothing_exponent
from sherate.theory.setting import unit_ball_volume

H = 2.0 ** -np.arange(10, 101, 10)


@pytest.mark.parametrize("ratios", [1e9 + 0 * H, 1 - H**0.1, H**3, 0 * H, H ** (0.1 + 1e-8 * np.log(H) ** 4)])
def test_a_bounded_ratio_is_consistent_however_large(ratios):
    assert bounded("name", [Approach("case", "h", H, ratios)]).verdict == Verdict.CONSISTENT


def test_one_slowly_growing_ratio_is_the_counterexample_however_small():
    finding = bounded("name", [Approach("flat", "h", H, 1 + H), Approach("growing", "h", H, 1e-9 * H**-0.005)])
    assert finding.verdict == Verdict.CONTRADICTED
    assert finding.counterexample.startswith("growing")


def test_a_logarithm_does_not_pass_for_a_constant():
    assert bounded("name", [Approach("case", "h", H, -np.log(H))]).verdict != Verdict.CONSISTENT


def test_growth_that_is_only_beginning_does_not_pass_for_a_constant():
    h = 2.0 ** -np.arange(1, 11)
    assert bounded("name", [Approach("case", "h", h, 1 + 1e-4 * h**-0.5)]).verdict == Verdict.INCONCLUSIVE


@pytest.mark.parametrize(("first", "last"), [(1, 10), (4, 20), (10, 40), (100, 128)])
@pytest.mark.parametrize("phase", [np.log, np.reciprocal])
def test_a_bounded_oscillation_is_no_counterexample(first, last, phase):
    h = 2.0 ** -np.arange(first, last + 1)
    for ratios in (2 + np.sin(phase(h)), 2 - np.sin(phase(h))):
        assert bounded("name", [Approach("case", "h", h, ratios)]).verdict != Verdict.CONTRADICTED


@pytest.mark.parametrize(
    ("scales", "ratios", "message"),
    [
        (1 / H, 1 / H, "give 1/n"),
        (H, -1 / H, "absolute values"),
        (H, H * math.nan, "is nan at h = 2"),
        (H[:2], [1, 1], "4 or more"),
        (H, H[1:], "one ratio each"),
    ],
)
def test_a_path_that_shows_nothing_is_refused(scales, ratios, message):
    with pytest.raises(InputError, match=message):
        bounded("name", [Approach("case", "h", scales, ratios)])


def test_no_cases_are_refused():
    for decide in (lambda: bounded("name", []), lambda: equal([])):
        with pytest.raises(InputError, match="no case"):
            decide()


@pytest.mark.parametrize(
    ("left", "right", "tolerance", "verdict"),
    [
        (math.exp(30), math.e**30, 1e-11, "consistent"),
        (1e20, 1.001e20, 1e-11, "contradicted"),
        (1e-15, 5e-15, 1e-11, "inconclusive"),
        (math.sin(math.pi), 0, 1e-11, "consistent"),
        (math.sin(math.pi), math.cos(math.pi / 2), 1e-11, "inconclusive"),
        (1, 2, 0.01, "contradicted"),
        (math.inf, math.inf, 1e-11, "inconclusive"),
    ],
)
def test_an_identity_is_judged_at_the_size_of_its_sides(left, right, tolerance, verdict):
    assert equal([("case", left, right)], tolerance).verdict == verdict


def test_identities():
    holds, near, fails, lost = (equal([("case", 1.0, 1.0 + gap)]) for gap in (1e-13, 1e-10, 1e-6, math.nan))
    assert (holds.verdict, fails.verdict) == (Verdict.CONSISTENT, Verdict.CONTRADICTED)
    assert near.verdict == lost.verdict == Verdict.INCONCLUSIVE
    assert together(holds, fails).verdict == Verdict.CONTRADICTED


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_integrals_over_a_ball_off_the_origin(dim):
    distances, volume, beta = np.array([0, 0.5, 2, 3]), unit_ball_volume(dim) * 2**dim, 0.1
    expected = volume * (distances**2 + 4 * dim / (dim + 2))
    assert ball_integral(np.square, distances, 2.0, dim) == pytest.approx(expected, rel=1e-4)
    potential = ball_integral(lambda y: (y + 1e-300) ** -beta, distances, 2.0, dim)
    assert riesz_potential(beta, dim, 2.0, distances) == pytest.approx(potential, rel=1e-3)


@pytest.mark.parametrize(("kinked", "p"), [(False, 1), (False, 4), (True, 2), (True, 4)])
def test_the_smoothing_exponents_hold_to_first_order_in_the_lipschitz_constant(kinked, p):
    coarse, fine = (
        heat_transitions(Riesz(0.5), eps).first_order_error(kinked=kinked, p=p) for eps in (2.0**-30, 2.0**-35)
    )
    assert math.log2(coarse / fine) / 5 == pytest.approx(
        smoothing_exponent(Riesz(0.5), 1, smoothness=KINKED if kinked else SMOOTH, p=p), abs=0.005
    )


@pytest.mark.parametrize("g", [np.sin, np.abs])
def test_the_first_order_error_is_that_of_a_small_lipschitz_constant(g):
    found = heat_transitions(Riesz(0.5), 0.1)
    start, weights, slopes, variances = found.start, found.weights, found.slopes, found.variances
    normals = ndtri((np.arange(500) + 0.5) / 500)
    u = math.sqrt(start) * normals
    later = slopes * u[:, None, None] + np.sqrt(variances) * normals[:, None]
    error = np.mean((1 + 1e-6 * g(later)) ** 2, axis=1) @ weights - (1 + 1e-6 * g(u)) ** 2
    assert found.first_order_error(kinked=g is np.abs, p=1) == pytest.approx(1e6 * abs(error).mean(), rel=0.01)


@pytest.mark.parametrize(("claimed", "verdict"), [(0.55, "consistent"), (0.65, "contradicted")])
def test_a_simulated_exponent_must_reach_the_claimed_one_less_the_margin(claimed, verdict):
    decays = [Decay("fast", fit_rate(H, H), claimed), Decay("slow", fit_rate(H, H**0.5), claimed)]
    finding = reaches("name", decays, margin=0.1)
    assert finding.verdict == verdict
    assert finding.counterexample.startswith("slow") == (verdict == "contradicted")
