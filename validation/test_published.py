"""The published theorems' tests are calibrated: over seeds, each deviation is centred and about one standard error."""

import math

import numpy as np
import pytest
from scipy import stats

from sherate.paper.ledger import Group, Run, examine, ledger

SEEDS = range(100, 112)
FALSE_ALARM = 1e-4  # for each statistic, of which there are about 30


@pytest.mark.slow
@pytest.mark.xdist_group("published")
@pytest.mark.parametrize("id", [id for id, claim in ledger().items() if claim.group == Group.PUBLISHED])
def test_the_verdict_does_not_depend_on_the_seed(id):
    outcomes = [examine(ledger()[id], Run(seed=seed)) for seed in SEEDS]
    assert [outcome.changes for outcome in outcomes] == [[]] * len(SEEDS)
    deviations = np.array([outcome.finding.figures["deviations_in_standard_errors"] for outcome in outcomes])
    print(id, "means", deviations.mean(0).round(2), "spread", round(deviations.std(), 2))
    assert (abs(deviations.mean(0)) * math.sqrt(len(SEEDS)) < stats.norm.isf(FALSE_ALARM / 2)).all()
    low, high = stats.chi2.interval(1 - FALSE_ALARM, len(SEEDS))
    squares = np.sum(deviations**2, axis=0)
    assert ((low < squares) & (squares < high)).all()
