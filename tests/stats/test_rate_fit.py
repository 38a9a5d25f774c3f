import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sherate import InputError
from sherate.stats.rate_fit import fit_rate

H = 2.0 ** -np.arange(4, 11)


def fit_means(h, samples, **options):
    """Fit the means of samples[replicate, level]."""
    others = (samples.sum(axis=0) - samples) / (len(samples) - 1)
    return fit_rate(h, samples.mean(axis=0), leave_one_out=others, **options)


@given(
    st.lists(st.integers(0, 1000), min_size=3, max_size=12, unique=True),
    st.floats(-2, 2),
    st.floats(-50, 50),
)
def test_a_power_law_is_recovered_in_any_order_and_ratio(tenths, exponent, log_scale):
    h = 2.0 ** (-np.array(tenths) / 10)
    fit = fit_rate(h, np.exp(log_scale) * h**exponent)
    assert fit.trend == "settled"
    assert np.all(np.diff(fit.h) < 0)
    assert [fit.exponent, fit.limit, *fit.interval, *fit.local_slopes] == pytest.approx(
        [exponent] * (len(h) + 3), abs=1e-9
    )


def test_the_exponent_is_the_least_squares_slope():
    h, error = np.array([0.3, 0.01, 0.1, 0.07]), np.array([2.0, 0.3, 0.8, 0.9])
    assert fit_rate(h, error).exponent == pytest.approx(np.polyfit(np.log(h), np.log(error), 1)[0])


def test_geometric_means_give_students_interval():
    # A mean of logs is linear, so the jackknife must equal the textbook t interval of the replicates' own slopes.
    logs = 0.5 * np.log(H) + np.random.default_rng(0).normal(size=(9, len(H)))
    fit = fit_rate(H, np.exp(logs.mean(0)), leave_one_out=np.exp((logs.sum(0) - logs) / 8), confidence=0.9)
    slopes = np.polyfit(np.log(H), logs.T, 1)[0]
    assert fit.interval == pytest.approx(stats.ttest_1samp(slopes, 0).confidence_interval(0.9))
    assert (fit.standard_error, fit.degrees_of_freedom) == pytest.approx((stats.sem(slopes), 8))
    assert fit.log_error_se == pytest.approx(stats.sem(logs))
    assert fit.local_slope_se == pytest.approx(stats.sem(np.diff(logs) / np.log(2)))


@pytest.mark.parametrize("shared", [0.0, 0.9])
def test_coverage_is_not_significantly_below_95_percent(shared):
    rng, truth, trials = np.random.default_rng(1), H**0.2 + 3 * H, 600
    slope, covered = fit_rate(H, truth).exponent, 0
    for _ in range(trials):
        noise = shared**0.5 * rng.normal(size=(32, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(32, len(H)))
        lower, upper = fit_means(H, truth * np.exp(0.4 * noise)).interval
        covered += lower <= slope <= upper
    assert stats.binomtest(covered, trials, 0.95).pvalue > 0.001


@pytest.mark.parametrize("h", [H, np.array([0.1, 0.07, 0.02, 0.015, 0.004])])
@pytest.mark.parametrize(("weight", "trend"), [(0.5, "falling"), (-0.5, "rising")])
def test_the_limit_is_far_nearer_than_the_last_slope(h, weight, trend):
    fit = fit_rate(h, h**2 * (1 + weight * h**0.7))
    assert fit.trend == trend
    assert abs(fit.limit - 2) < abs(fit.local_slopes[-1] - 2) / 10
    assert fit.limit_interval[0] < 2 < fit.limit_interval[1]


def test_the_limits_interval_covers_noisy_slopes_that_rise():
    rng, truth = np.random.default_rng(2), H**0.5 * (1 - H**0.4)
    fits = [fit_means(H, truth * np.exp(0.02 * rng.normal(size=(32, len(H))))) for _ in range(100)]
    assert all(fit.trend in ("rising", "accelerating") and fit.interval[1] < 0.5 for fit in fits)
    assert sum(fit.limit_interval[0] < 0.5 < fit.limit_interval[1] for fit in fits) >= 95


def test_swinging_slopes_are_not_extrapolated():
    fit = fit_rate(H, H * 1.1 ** (np.arange(len(H)) % 2))
    assert fit.trend == "erratic"
    assert fit.limit_interval[0] < 1 < fit.limit_interval[1]


def test_steps_far_apart_do_not_overflow():
    h = np.array([1e100, 1, 1e-100, 1e-300])
    assert np.isfinite(fit_rate(h, h**0.1 + 1e-15).limit)


def test_the_table_has_standard_errors_only_when_sampled():
    assert fit_rate([0.25, 0.5], [1, 4]).table().rows == [("2^-1", 4.0, None), ("2^-2", 1.0, 2.0)]
    assert len(fit_means(H, np.outer([1, 2, 3], H)).table().headers) == 5


@pytest.mark.parametrize(
    ("h", "error", "others", "message"),
    [
        ([0.1], [1], None, "only level 0"),
        ([0.1, 0.2, 0.1], [1, 2, 3], None, "level 2 .* repeats level 0"),
        ([0.1, -0.2], [1, 2], None, "step at level 1"),
        ([0.1, 0.2], [1, 0], None, r"level 1 \(h = 0.2\) is 0"),
        ([0.1, 0.2], [np.nan, 1], None, "level 0 .* nan"),
        ([0.1, 0.2], np.ma.array([1, 2], mask=[0, 1]), None, "level 1 .* nan"),
        ([0.1, 0.2], [1, 2j], None, "real numbers"),
        ([0.1, 0.2], [1, 2, 3], None, "one error a level"),
        ([0.1, 0.2], [1, 2], [[1, 2]], "2 or more replicates"),
        ([0.1, 0.2], [1, 2], [[1, 2], [1, 0]], "level 1 .* left out"),
    ],
)
def test_bad_input_names_its_cause(h, error, others, message):
    with pytest.raises(InputError, match=message):
        fit_rate(h, error, leave_one_out=others)
