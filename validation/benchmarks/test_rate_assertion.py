"""`assert_rate` beside the interval that an expert would get from SciPy: a vectorised bootstrap of the slope."""

import numpy as np
import pytest
from scipy import stats

from sherate.testing import assert_rate

pytestmark = pytest.mark.benchmark

H = 2.0 ** -np.arange(4, 11)


@pytest.fixture(params=[200, 20_000])
def errors(request, benchmark):
    benchmark.group = f"a rate with its interval: 7 levels, {request.param} replicates"
    return H[:, np.newaxis] ** 0.5 * np.abs(np.random.default_rng(0).normal(size=(len(H), request.param)))


def test_sherate(benchmark, errors):
    assert benchmark(assert_rate, H, errors, at_least=0.5).exponent == pytest.approx(0.5, abs=0.1)


def test_scipy_bootstrap(benchmark, errors):
    centred = np.log(H) - np.log(H).mean()

    def slope(*squares, axis):
        return np.log(np.stack([level.mean(axis) for level in squares], -1)) @ centred / (2 * centred @ centred)

    def interval():
        options = {"paired": True, "n_resamples": 999, "batch": 50, "method": "percentile", "confidence_level": 0.98}
        return stats.bootstrap(tuple(errors**2), slope, rng=0, **options).confidence_interval

    lower, upper = benchmark.pedantic(interval, rounds=3)
    assert lower < 0.5 < upper
