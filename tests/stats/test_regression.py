import numpy as np
import pytest
from scipy import stats

from sherate._util.errors import InputError
from sherate.stats.binning import Nodes
from sherate.stats.regression import regress


def direct(u, y, at, bandwidth, degree):
    return np.array([np.polyfit(u - v, y, degree, w=np.exp(-(((u - v) / bandwidth) ** 2) / 4))[-1] for v in at])


def sample(size, seed=0):
    rng = np.random.default_rng(seed)
    u = rng.uniform(0, 4, size)
    return u, np.sin(2 * u) + 0.5 * rng.standard_normal(size)


def test_binned_sums_are_exact_for_cubics_and_add_over_blocks():
    u, y = sample(500)
    nodes = Nodes.covering(0, 4, 0.3)
    sums = nodes.zeros(1)
    for part in np.split(np.arange(500), 2):
        nodes.add(sums, u[part], y[part], np.zeros(250, np.uint8))
    assert nodes.positions**3 @ sums[0] == pytest.approx([np.sum(u**3 * y**k) for k in range(3)])


@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("bandwidth", [0.03, 0.4, 50, None])
def test_equals_the_direct_sum(degree, bandwidth):
    u, y = sample(1000)
    fit = regress(u, y, bandwidth=bandwidth, degree=degree)
    assert fit.mean == pytest.approx(direct(u, y, fit.u, fit.bandwidth, degree), abs=3e-7)


def test_leaving_out_a_group_equals_fitting_without_it():
    u, y = (values.reshape(5, -1) for values in sample(1000))
    fit = regress(u, y, at=[3, 1], bandwidth=0.2, groups=np.arange(5)[:, None])
    assert fit.leave_one_out[0] == pytest.approx(direct(u[1:].ravel(), y[1:].ravel(), [3, 1], 0.2, 1), abs=1e-6)


def test_points_far_apart_in_bandwidths():
    u, y = sample(20_000)
    at = [3.9, 0.1, 2.0, 1e9]
    fit = regress(u, y, at=at, bandwidth=0.002)
    assert fit.mean[:3] == pytest.approx(direct(u, y, at[:3], 0.002, 1), abs=1e-6)
    assert np.isnan(fit.mean[3])


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 273.15)])
def test_the_bandwidth_follows_the_scale_of_u(scale, offset):
    u, y = sample(5000)
    plain, moved = regress(u, y), regress(u * scale + offset, y * scale + offset)
    assert moved.bandwidth == pytest.approx(plain.bandwidth * scale)
    assert (moved.mean - offset) / scale == pytest.approx(plain.mean, abs=1e-8)


def test_the_automatic_bandwidth_is_near_the_best():
    u, y = sample(100_000)
    best = (0.25 * 4 / (2 * np.sqrt(np.pi) * 8 * u.size)) ** 0.2  # of the asymptotic mean squared error
    assert best / 1.6 < regress(u, y).bandwidth < best * 1.6


def test_a_line_has_no_edge_bias_and_empty_ranges_get_no_estimate():
    u = np.r_[np.linspace(0, 1, 500), np.linspace(3, 4, 500), np.nan]
    fit = regress(u, 2 + 3 * u, at=[0, 1, 4, -0.3, 2, 4.3], bandwidth=0.1)
    assert fit.mean[:3] == pytest.approx([2, 5, 14], abs=1e-6)
    assert np.isnan([fit.mean[3:], fit.lower[3:], fit.deviation[3:]]).all()


def test_deviation_and_prediction_interval():
    rng = np.random.default_rng(1)
    u = rng.uniform(1, 3, 200_000)
    fit = regress(u, 50 * u + u * rng.standard_normal(u.size), at=[1.5, 2.5], bandwidth=0.05)
    assert fit.deviation == pytest.approx([1.5, 2.5], rel=4 / np.sqrt(2 * 17_000))
    assert fit.prediction_upper - fit.mean == pytest.approx(1.96 * fit.deviation, rel=1e-4)


@pytest.mark.parametrize("shared", [0.0, 0.5])
def test_the_band_covers_also_when_a_path_shares_its_noise(shared):
    rng, runs, covered, scores = np.random.default_rng(2), 200, 0, []
    groups = np.arange(12)[:, None] if shared else None
    for _ in range(runs):
        u = rng.uniform(0, 4, (12, 150))
        y = np.sin(2 * u) + 0.5 * rng.standard_normal(u.shape) + shared * rng.standard_normal((12, 1))
        fit = regress(u, y, at=[np.pi / 4, np.pi / 2], bandwidth=0.2, groups=groups)
        covered += fit.lower[0] <= 1 <= fit.upper[0]
        scores.append(fit.mean[1] / fit.standard_error[1])
    assert stats.binomtest(int(covered), runs, 0.95).pvalue > 0.001
    assert np.std(scores) == pytest.approx(1.1 if shared else 1, abs=4 / np.sqrt(2 * runs))  # Student's t with 11


@pytest.mark.parametrize(
    ("u", "options", "message"),
    [
        ([1, 2, 3], {}, "shape"),
        ([1, 2, 3, np.inf], {}, "finite"),
        ([1, 2, np.nan, np.nan], {}, "at least 3"),
        ([1, 1, 1, 1], {}, "give a bandwidth"),
        ([1, 2, 3, 4], {"bandwidth": 0}, "above 0"),
        ([1, 2, 3, 4], {"degree": 2}, "degree"),
        ([1, 2, 3, 4], {"groups": [1, 1, 1, 1]}, "one label"),
        ([1, 2, 3, 4], {"groups": [1, 2]}, "shape"),
        ([1, 2, 3, 4], {"groups": ["a", None, "b", "b"]}, "missing labels"),
        ([1, 2, 3, 4], {"groups": [0, np.nan, 1, 1]}, "NaN"),
        ([1, 2, 3, 4], {"at": []}, "empty"),
        ([1, 2, 3, 4], {"confidence": 95}, "between"),
    ],
)
def test_bad_input(u, options, message):
    with pytest.raises(InputError, match=message):
        regress(u, [1, 2, 3, 4], **options)


def test_the_simultaneous_band_holds_the_whole_curve():
    rng, whole, pointwise = np.random.default_rng(3), 0, 0
    for _ in range(200):
        u, at = rng.uniform(0, 4, 4000), np.linspace(0.2, 3.8, 100)
        curve = regress(u, np.sin(u) + rng.standard_normal(u.size), at=at, bandwidth=0.15)
        lower, upper = curve.simultaneous_band()
        whole += np.all((lower < np.sin(at)) & (np.sin(at) < upper))
        pointwise += np.all((curve.lower < np.sin(at)) & (np.sin(at) < curve.upper))
    assert pointwise < stats.binom.ppf(1e-3, 200, 0.95) <= whole


@pytest.mark.parametrize("masked", ["u", "y"])
def test_a_masked_value_is_left_out(masked):
    pairs, hidden = dict(zip("uy", sample(2000), strict=True)), np.arange(2000) % 10 == 0
    expected = regress(pairs["u"][~hidden], pairs["y"][~hidden], bandwidth=0.2)
    pairs[masked] = np.ma.masked_equal(np.where(hidden, -999, pairs[masked]), -999)
    assert regress(**pairs, bandwidth=0.2).mean == pytest.approx(expected.mean, abs=1e-6)


@pytest.mark.parametrize("truth", [np.log, np.sqrt, lambda u: 1 / (1 + u), lambda u: np.sin(2 * np.log(u))])
@pytest.mark.parametrize("at", [None, np.exp(2 * stats.norm.ppf(np.linspace(0.01, 0.99, 50)))])
def test_the_default_band_covers_when_u_is_lognormal(truth, at):
    rng, shares = np.random.default_rng(4), []
    for _ in range(12):
        u = rng.lognormal(0, 2, 20_000)
        fit = regress(u, truth(u) + 0.3 * rng.standard_normal(u.size), at=at)
        shares.append(np.mean((fit.lower <= truth(fit.u)) & (truth(fit.u) <= fit.upper)))
    assert np.mean(shares) == pytest.approx(0.95, abs=4 * stats.sem(shares))


@pytest.mark.parametrize("scale", [1, 0.01])
@pytest.mark.parametrize("draw", [lambda rng, mean: rng.poisson(mean), lambda rng, mean: rng.binomial(1, mean)])
def test_the_band_covers_where_events_are_rare(draw, scale):
    rng, at, covered, widths = np.random.default_rng(5), np.array([-5.5, -4.0]), 0, []
    for _ in range(100):
        u = rng.uniform(-7, 0, 500)
        fit = regress(u, scale * draw(rng, np.exp(u)), at=at, bandwidth=0.5)
        covered += (fit.lower <= scale * np.exp(at)) & (scale * np.exp(at) <= fit.upper)
        widths.append(fit.upper[0] / scale)
    assert covered.min() >= stats.binom.ppf(1e-3, 100, 0.95)
    assert np.median(widths) == pytest.approx(1.96**2 / 75, rel=0.25)  # Wilson's bound, for 75 effective pairs


@pytest.mark.parametrize("groups", [None, np.arange(500) % 10])
@pytest.mark.parametrize(("values", "bandwidth"), [(5, 0.17), (5, 0.2), (2, 0.5), (2, 2)])
def test_the_band_allows_for_a_bend_between_tied_values(values, bandwidth, groups):
    u, at = np.repeat(np.arange(values), 500 // values), np.array([0.45, 0.5, 0.55])
    y = u**2 + 0.1 * np.random.default_rng(6).standard_normal(500)
    fit = regress(u, y, at=at, bandwidth=bandwidth, groups=groups)
    assert np.isfinite(fit.mean[1])  # the other two points may be out of reach, and so NaN
    assert not np.any((at**2 < fit.lower) | (fit.upper < at**2))


@pytest.mark.parametrize("other", ["missing", "elsewhere"])
def test_where_one_group_has_all_the_data_the_error_is_at_least_that_of_independent_pairs(other):
    rng, at = np.random.default_rng(0), np.linspace(0.5, 3.5, 7)
    u, y = rng.uniform(0, 4, (2, 2000)), rng.standard_normal((2, 2000))
    u[1] += np.nan if other == "missing" else 10
    curve = regress(u, y, at=at, bandwidth=0.3, groups=[[0], [1]])
    # 500 pairs a unit of u, and the Gaussian kernel's integral of squares. The local count and variance vary by 15%.
    assert curve.standard_error == pytest.approx((2 * np.sqrt(np.pi) * 0.3 * 500) ** -0.5, rel=0.15)
