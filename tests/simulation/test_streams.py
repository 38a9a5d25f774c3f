"""Each bound is 4.5 standard errors, a false-alarm rate of 7e-6 a comparison."""

import numpy as np
import pytest
from scipy import stats

from sherate.simulation._jit.machine_code import Arguments, Compiled
from sherate.simulation._jit.routine import Routine
from sherate.simulation._jit.streams import DRAW, LANES, STATE, Normals, new_state, path_states, record_bits

Z = 4.5


def normals(state, count):
    return Normals(count).draw(state)


@pytest.fixture(scope="module")
def sample():
    return normals(new_state(0), 2**22).astype(float)


def test_each_lane_is_numpys_sfc64():
    routine = Routine()
    record_bits(routine, routine.array("state", STATE), routine.array("out", np.dtype("u4")), routine.count("size"))
    state, out = new_state(7), np.empty((100, LANES), np.uint64)
    start = state.copy()
    Arguments(Compiled(routine)).set(state=state, out=out.view("u4"), size=2 * out.size).call()
    for lane in range(LANES):
        twin = np.random.SFC64()
        twin.state = twin.state | {"state": {"state": np.append(start[lane:-1:LANES], start[-1])}}
        np.testing.assert_array_equal(out[:, lane], twin.random_raw(100))


@pytest.mark.parametrize("seed", [0, 7, 2**53 - 1, 2**128])
def test_the_states_of_many_paths_are_numpys(seed):
    for paths in (range(5), range(10**9 - 2, 10**9)):
        np.testing.assert_array_equal(path_states(seed, paths), [new_state(seed, path) for path in paths])


@pytest.mark.parametrize("power", range(1, 9))
def test_moments(sample, power):
    mean = stats.norm.moment(power)
    assert abs(np.mean(sample**power) - mean) < Z * np.sqrt((stats.norm.moment(2 * power) - mean**2) / sample.size)


def test_the_whole_distribution(sample):
    counts = np.bincount((stats.norm.cdf(sample) * 1000).astype(int), minlength=1000)
    assert stats.chisquare(counts).pvalue > 1e-5


def test_both_tails_out_to_5_standard_deviations():
    state, size, blocks, far = new_state(1), 2**20, 512, []
    for _ in range(blocks):
        block = normals(state, size)
        far.append(block[abs(block) > 3])
    for level in (3, 4, 4.5, 5):
        for sign in (1, -1):
            expected = size * blocks * stats.norm.sf(level)
            assert abs(np.sum(sign * np.concatenate(far) > level) - expected) < Z * np.sqrt(expected)


@pytest.mark.parametrize("power", [1, 2])
def test_independence_across_lanes_steps_and_paths(sample, power):
    others = [normals(new_state(*key), sample.size).astype(float) for key in ((0, 1), (1,))]
    draws = np.hstack([sample.reshape(-1, 2 * DRAW), *(other.reshape(-1, 2 * DRAW)[:, :DRAW] for other in others)])
    correlations = np.corrcoef(draws.T**power)[np.triu_indices(draws.shape[1], 1)] * np.sqrt(len(draws))
    assert abs(correlations).max() < stats.norm.isf(1e-4 / correlations.size)
    assert abs(np.mean(correlations**2) - 1) < Z * np.sqrt(2 / correlations.size)
    values = stats.zscore(sample**power)
    lagged = np.fft.irfft(abs(np.fft.rfft(values)) ** 2)[1:4096] / np.sqrt(values.size)
    assert abs(lagged).max() < stats.norm.isf(1e-4 / lagged.size)
