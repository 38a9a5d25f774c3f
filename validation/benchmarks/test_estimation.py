"""Kernel regression with its band beside what NumPy, SciPy, KDEpy and statsmodels give, and a whole estimate."""

import tracemalloc

import numpy as np
import pytest
from scipy import ndimage, special

import sherate

pytestmark = pytest.mark.benchmark

AT, BANDWIDTH, PATHS, NODES = np.linspace(0, 4, 400), 0.02, 100, 8192


@pytest.fixture(scope="module")
def pairs():
    rng = np.random.default_rng(0)
    u = rng.uniform(-0.5, 4.5, (PATHS, 10_000))
    return u, (np.exp(np.sin(4 * abs(u - 2))) / 8 * rng.standard_normal(u.shape)) ** 2


def with_sherate(u, y):
    curve = sherate.regress(u, y, at=AT, bandwidth=BANDWIDTH, degree=0, groups=np.arange(PATHS)[:, None])
    return curve.mean, curve.standard_error


def jackknife(weights, sums):
    mean = sums.sum(0) / weights.sum(0)
    without = (sums.sum(0) - sums) / (weights.sum(0) - weights)
    return mean, np.sqrt((1 - 1 / PATHS) * np.sum((without - mean) ** 2, 0))


def with_numpy(u, y):
    """Linear binning by path, then one product with the kernel's matrix."""
    low, step = u.min(), np.ptp(u) / (NODES - 2)
    place = (u - low) / step
    node = place.astype(int)
    part, cell = (place - node).ravel(), (node + NODES * np.arange(PATHS)[:, None]).ravel()
    kernel = np.exp(-0.5 * ((low + step * np.arange(NODES)[:, None] - AT) / BANDWIDTH) ** 2)

    def smoothed(values):
        right = values * part
        binned = np.bincount(cell, values - right, PATHS * NODES) + np.bincount(cell + 1, right, PATHS * NODES)
        return binned.reshape(PATHS, NODES) @ kernel

    return jackknife(smoothed(1.0), smoothed(y.ravel()))


def with_scipy(u, y):
    """Nearest-node histograms and a Gaussian filter: the quickest of the peers, and the least exact."""
    low, step = u.min(), np.ptp(u) / (NODES // 4 - 1)
    cell = (np.rint((u - low) / step).astype(int) + NODES // 4 * np.arange(PATHS)[:, None]).ravel()
    place = (AT - low) / step
    node, part = place.astype(int), place % 1

    def smoothed(values):
        binned = np.bincount(cell, values, PATHS * NODES // 4).reshape(PATHS, -1).astype(float)
        smooth = ndimage.gaussian_filter1d(binned, BANDWIDTH / step, truncate=5, mode="constant")
        return smooth[:, node] * (1 - part) + smooth[:, node + 1] * part

    return jackknife(smoothed(None), smoothed(y.ravel()))


def with_kdepy(u, y):
    fft_kde = pytest.importorskip("KDEpy").FFTKDE
    grid = np.linspace(u.min() - BANDWIDTH, u.max() + BANDWIDTH, NODES // 2)

    def smoothed(x, weights):
        return np.interp(AT, grid, fft_kde(bw=BANDWIDTH).fit(x, weights).evaluate(grid) * weights.sum())

    return jackknife(*(np.array([smoothed(*path) for path in zip(u, w, strict=True)]) for w in (np.ones_like(y), y)))


@pytest.mark.parametrize("method", [with_sherate, with_numpy, with_scipy, with_kdepy])
def test_regression_with_a_band_by_paths(benchmark, pairs, method):
    benchmark.group = "regression: 1e6 pairs, 400 points, jackknife over 100 paths"
    mean, error = benchmark(method, *pairs)
    u, y = pairs
    weights = special.softmax(-0.5 * ((u.ravel() - AT[::100, None]) / BANDWIDTH) ** 2, axis=1)
    benchmark.extra_info["relative_error"] = float(np.max(np.abs(mean[::100] / (weights @ y.ravel()) - 1)))
    assert benchmark.extra_info["relative_error"] < 5e-3
    assert error == pytest.approx(with_sherate(*pairs)[1], rel=0.05)


@pytest.mark.parametrize("library", ["sherate", "statsmodels"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_regression_of_a_small_sample(benchmark, pairs, library):
    """statsmodels sums directly and gives no band, so it gets a hundredth of the pairs."""
    benchmark.group = "regression: 1e4 pairs, 400 points"
    u, y = pairs[0][0], pairs[1][0]
    model = pytest.importorskip("statsmodels.nonparametric.kernel_regression").KernelReg(y, u, "c", bw=[BANDWIDTH])
    runs = {
        "sherate": lambda: sherate.regress(u, y, at=AT, bandwidth=BANDWIDTH).mean,
        "statsmodels": lambda: model.fit(AT)[0],
    }
    assert benchmark(runs[library]) == pytest.approx(model.fit(AT)[0], abs=1e-6)


@pytest.mark.parametrize("values", [10**5, 10**7])
@pytest.mark.parametrize("steps", [1, 32])
def test_estimate(benchmark, values, steps):
    benchmark.group = "estimate, with bands and the model check"
    frames, dt = values // 256, 0.5 / 256**2
    field = sherate.simulate(
        "0.6+0.3*sin(2*u)", nx=256, u0=1, dt=dt, t_end=dt * steps * frames, frames=frames + 1, rng=0
    )
    assert benchmark.pedantic(sherate.estimate, (field,), {"threads": 1}, rounds=3, warmup_rounds=1).fits


def test_estimate_from_a_film(benchmark, tmp_path):
    """The film is read from a file, so the memory is the estimator's own."""
    benchmark.group = "estimate, a film of 256 x 256 x 1,000"
    grid = {"nx": 256, "dim": 2, "length": 25.6, "boundary": "periodic", "dt": 0.0025, "t_end": 9.99, "frames": 1000}
    sherate.simulate(
        "0.06+0.03*sin(2*u)",
        **grid,
        correlation_length=0,
        u0="sin(x)",
        dtype="float32",
        rng=0,
        out=tmp_path / "film.npz",
    )
    assert benchmark.pedantic(sherate.estimate, (tmp_path / "film.npz",), {"threads": 1}, rounds=2).fits
    tracemalloc.start()
    sherate.estimate(tmp_path / "film.npz", threads=1)
    benchmark.extra_info["peak_megabytes"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    assert benchmark.extra_info["peak_megabytes"] < 700
