"""The findings for a simulated number and for an explicit bound."""

import math

import numpy as np
import pytest

from sherate._util.evidence import Verdict
from sherate.paper.cross_checks import Bound, CrossCheck, cross_checked, within
from sherate.paper.ledger import Run
from sherate.paper.sampled import PATHS, Sampled, agrees, over_paths
from sherate.paper.scheme_increments import increment_variance


@pytest.mark.parametrize(
    ("distance", "verdict"),
    [(-5, Verdict.CONTRADICTED), (-4, Verdict.CONSISTENT), (4, Verdict.CONSISTENT), (5, Verdict.CONTRADICTED)],
)
def test_a_simulated_mean_is_judged_in_standard_errors_on_both_sides(distance, verdict):
    values = np.random.default_rng(0).standard_normal(PATHS)
    expected = values.mean() + distance * values.std(ddof=1) / math.sqrt(PATHS)
    finding = agrees([Sampled("a case", "a mean", over_paths(values.__getitem__, Run()), expected)])
    assert finding.verdict == verdict
    assert finding.figures["deviations_in_standard_errors"] == pytest.approx([-distance])


@pytest.mark.parametrize("value", [-0.1, 1.1, math.nan])
def test_a_value_outside_its_bounds_is_the_counterexample(value):
    finding = within([Bound("inside", "x", 0, 0.5, 1), Bound("outside", "x", 0, value, 1)])
    assert finding.verdict == Verdict.CONTRADICTED
    assert finding.counterexample.startswith("outside")


@pytest.mark.parametrize(
    ("found", "verdict"), [(1.8, "contradicted"), (1.95, "consistent"), (2.05, "consistent"), (2.2, "contradicted")]
)
def test_a_cross_check_bounds_both_sides_of_the_scaled_value(found, verdict):
    assert cross_checked([CrossCheck("a case", "x", found, 1, 0.1)], "", factor=2).verdict == verdict


def test_no_cases_decide_nothing():
    assert within([]).verdict == cross_checked([], "").verdict == Verdict.INCONCLUSIVE


def test_the_schemes_increments_approach_the_equations():
    c, cells, steps = 0.25, 1000, 10**6  # with a = dx = 1, so that dt = c
    assert c * increment_variance(c, cells=cells) == pytest.approx(cells / 2, rel=1e-3)
    assert c * increment_variance(c, steps=steps) == pytest.approx(math.sqrt(c * steps / math.pi), rel=1e-3)
