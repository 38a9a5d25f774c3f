"""The claim on the martingale predictor fails when the predictor is wrong."""

import numpy as np
import pytest
from scipy.ndimage import convolve1d

from sherate._util.evidence import Verdict
from sherate.paper.ledger import Run, ledger


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "share"), [(901, 0.0), (902, 0.8)])  # seeds of their own, as paths are remembered
def test_a_predictor_that_takes_off_too_little_of_the_heat_flow_is_contradicted(seed, share, monkeypatch):
    def partly(frame, kernel, mode):
        return np.asarray(frame + share * (convolve1d(frame, kernel, mode=mode) - frame))

    monkeypatch.setattr("sherate.paper.martingale.convolve1d", partly)
    assert ledger()["martingale-predictor"].check(Run(seed=seed)).verdict == Verdict.CONTRADICTED
