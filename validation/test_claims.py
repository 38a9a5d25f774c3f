"""One test a claim: its verdict is the recorded one, its correction holds, and its perturbed form fails."""

import pytest

from sherate.paper.ledger import Run, examine, ledger

# On one worker, so that claims share their simulations.
pytestmark = pytest.mark.xdist_group("claims")


@pytest.mark.parametrize("id", ledger())
def test_claim(id):
    outcome = examine(ledger()[id], Run())
    assert not outcome.changes, outcome.finding.summary
    assert outcome.covered
