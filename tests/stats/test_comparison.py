import numpy as np
import pytest
from scipy import stats

from sherate.stats import comparison
from sherate.stats.comparison import Measure, compare


def means(samples):
    return {k: Measure(row.mean(), stats.sem(row), len(row) - 1) for k, row in enumerate(samples)}


def test_the_allowance_is_welchs_interval_at_the_corrected_level():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(20, 8)), 3 * rng.normal(size=(20, 30))
    lower, upper = stats.ttest_ind(new, old, axis=1, equal_var=False).confidence_interval(1 - 0.001 / 20)
    shifts = compare(means(old), means(new)).values()
    assert [shift.allowed for shift in shifts] == pytest.approx((upper - lower) / 2, rel=1e-4)
    assert [shift.change for shift in shifts] == pytest.approx((upper + lower) / 2)


def test_the_false_alarm_rate_is_that_of_the_whole_family(monkeypatch):
    monkeypatch.setattr(comparison, "FALSE_ALARM", 0.1)
    draws = np.random.default_rng(1).normal(size=(500, 2, 20))
    alarms = 0
    for runs in draws:
        old, new = ({k: Measure(value, 1.0, 10**6) for k, value in enumerate(run)} for run in runs)
        alarms += any(shift.moved for shift in compare(old, new).values())
    assert stats.binomtest(alarms, 500, 1 - (1 - 0.1 / 20) ** 20).pvalue > 0.001


@pytest.mark.parametrize("logarithmic", [False, True])
@pytest.mark.parametrize(("factor", "moved"), [(1 + 1e-8, False), (1 + 1e-5, True), (1 - 1e-5, True), (np.nan, True)])
def test_an_exact_figure_may_move_by_rounding_alone(logarithmic, factor, moved):
    old, new = Measure(1e-20, 0, 0, logarithmic), Measure(1e-20 * factor, 0, 0, logarithmic)
    assert compare({"error": old}, {"error": new})["error"].moved == moved


def test_exact_figures_do_not_widen_the_allowance_of_sampled_ones():
    alone = {"sampled": Measure(1, 0.1, 9)}
    many = alone | dict.fromkeys(range(100), Measure(1, 0, 0))
    assert compare(many, many)["sampled"] == compare(alone, alone)["sampled"]
