"""The judges of the analytic claims, and the computations inside those claims that have an independent answer."""

import math

import numpy as np
import pytest

from sherate.core.evidence import Verdict
from sherate.estimation.window import Window
from sherate.model.grid import Grid
from sherate.model.operator import Operator
from sherate.paper.claims.ball_integrals import ball_integral, riesz_potential
from sherate.paper.claims.varying_sigma import first_order_error, frozen_remainders
from sherate.paper.comparisons import Approach, bounded, equal, together
from sherate.paper.ledger import Run
from sherate.theory.exponents import smoothing_exponent
from sherate.theory.lattice import Lattice, filter_variance
from sherate.theory.moments import window_moments
from sherate.theory.setting import unit_ball_volume

H = 2.0 ** -np.arange(10, 101, 10)


@pytest.mark.parametrize("ratios", [1e9 + 0 * H, 1 - H**0.1, H**3, 0 * H])
def test_a_bounded_ratio_is_consistent_however_large(ratios):
    assert bounded("name", [Approach("case", "h", H, ratios)]).verdict == Verdict.CONSISTENT


def test_one_slowly_growing_ratio_is_the_counterexample_however_small():
    finding = bounded("name", [Approach("flat", "h", H, 1 + H), Approach("growing", "h", H, 1e-9 * H**-0.005)])
    assert finding.verdict == Verdict.CONTRADICTED
    assert finding.counterexample.startswith("growing")


def test_a_logarithm_does_not_pass_for_a_constant():
    assert bounded("name", [Approach("case", "h", H, -np.log(H))]).verdict != Verdict.CONSISTENT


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
    coarse, fine = (first_order_error(0.5, eps, kinked=kinked, p=p) for eps in (2.0**-30, 2.0**-35))
    assert math.log2(coarse / fine) / 5 == pytest.approx(smoothing_exponent(0.5, 1, kinked=kinked, p=p), abs=0.005)


def test_the_simulated_remainder_has_the_lattice_variance():
    h, eps, paths = 1 / 32, 3.5 / 32, 400
    frozen, actual = frozen_remainders("2", 0.5, h, eps, paths, Run(threads=1)).swapaxes(0, 1)
    assert frozen == pytest.approx(actual)
    window, heat = Window(h, eps, h, h**2 / 2), Operator.parse()
    remainder = window.filter(heat, "forward") + window.fresh_part(heat) * -1
    variance = filter_variance(remainder, Lattice(heat, Grid(32, boundary="periodic"), h**2 / 2, 0.5), t0=1 / 64)
    squares = np.mean(actual**2, axis=1) * window_moments(h, eps, beta=0.5).m_sq / 4
    assert abs(squares.mean() - variance) < 4 * squares.std() / math.sqrt(paths)  # a false alarm in 16,000
