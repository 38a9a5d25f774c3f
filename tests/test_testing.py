import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sherate import InputError
from sherate.testing import assert_rate, assert_self_convergence, assert_weak_rate

H = 2.0 ** -np.arange(3, 10)


def noisy(error, replicates, spread=0.3, seed=0):
    return error[:, np.newaxis] * np.exp(spread * np.random.default_rng(seed).normal(size=(len(error), replicates)))


def trapezoid_error(h):
    x = np.linspace(0, 1, round(1 / h) + 1)
    return abs(np.trapezoid(np.exp(x), x) - (np.e - 1))


@pytest.mark.parametrize(
    ("errors", "at_least"),
    [
        (np.array([trapezoid_error(h) for h in H]), 2),
        (H**1.9992, 2),
        (H**3, 2),
        (H**2 * (1 + 5 * H), 2),
        (H**2 * (1 - 2 * H**0.5), 2),
        (np.minimum(H**2, 1e-3), 2),
        (H**2 + 2e-9, 2),
        (np.exp(-0.1 / H), 8),
        (H**2.2 * 1.3 ** (np.arange(len(H)) % 2), 1.7),
        (H ** (2 / 9), 2 / 9),
    ],
)
def test_exact_errors_that_reach_the_rate_pass(errors, at_least):
    assert assert_rate(H, errors, at_least=at_least).error == pytest.approx(errors)


@pytest.mark.parametrize(
    ("errors", "at_least", "message"),
    [
        (H**1.95, 2, "^Too slow: .* is 1.95, below the claimed 2"),
        (H ** (1 / 9), 2 / 9, "^Too slow"),
        (H**1.5 * (1 - H), 2, "^Too slow"),
        (H**-2, 2, "^Not converging"),
        (H**0, 2, "^Not converging"),
        (1 + 1e-15 * np.cos(1 / H), 2, "^(Not converging|Too slow)"),
        (H**6 + 1e-13, 2, "^Error floor: .* near 1e-13"),
        (H**2 + 1e-5, 2, "^Error floor"),
        (np.array([1e-6, 1e-9, 1e-12, 2e-16, 1e-16, 4e-16, 2e-16]), 2, "^Error floor"),
        (H**2 + 5e-5 * H**0.5, 1, "before the asymptotic range.* falling"),
        (H**2 * -np.log(H), 2, "before the asymptotic range.* rising"),
        (H**1.7 * np.exp(-0.01 * np.log(H) ** 2), 2, "before the asymptotic range.* rising"),
        (np.cumprod(2.0 ** -np.array([0, 0, 0, 0, 0, 1, 1.5])), 2, "before the asymptotic range.* rising"),
        (H**1.2 * 2.0 ** (np.arange(len(H)) % 2), 2, "below the claimed"),
    ],
)
def test_exact_errors_that_fall_short_say_how(errors, at_least, message):
    with pytest.raises(AssertionError, match=message):
        assert_rate(H, errors, at_least=at_least)


@pytest.mark.parametrize(
    ("errors", "at_least", "message"),
    [
        (noisy(H ** (1 / 9), 200), 2 / 9, "^Too slow: .* significantly below"),
        (noisy(H**0.45, 2000), 0.5, "^Too slow"),
        (noisy(H ** (2 / 9), 5), 2 / 9, "^Inconclusive: .* below 0.1889"),
        (noisy(H**2 + 2e-5, 200), 1, "^Error floor"),
        (noisy(H**0.1 + 3000 * H**2.5, 200), 0.5, "^Error floor"),
        (noisy(H**0.5 * (1 - H**0.1), 20000), 0.5, "before the asymptotic range"),
    ],
)
def test_replicates_that_fall_short_say_how(errors, at_least, message):
    with pytest.raises(AssertionError, match=message):
        assert_rate(H, errors, at_least=at_least)


@pytest.mark.parametrize("replicates", [200, 200_000])
@pytest.mark.parametrize("error", [H, H * (1 - 3 * H), H * (1 + 9 * H), np.minimum(H, 0.04), H**2])
def test_more_replicates_do_not_fail_a_true_rate_for_its_coarse_levels(error, replicates):
    assert assert_rate(H, noisy(error, replicates), at_least=1).degrees_of_freedom == replicates - 1


def test_the_replicates_asked_for_are_enough_and_not_wasteful():
    def passes(replicates, seed):
        try:
            return bool(assert_rate(H, noisy(H ** (2 / 9), replicates, 0.5, seed), at_least=2 / 9))
        except AssertionError:
            return False

    with pytest.raises(AssertionError) as failure:
        assert_rate(H, noisy(H ** (2 / 9), 30, 0.5), at_least=2 / 9)
    advice = int(re.search(r"About (\d+) replicates would, instead of 30", str(failure.value))[1])
    # At the 95% chance aimed for, fewer than 32 passes in 40 has a probability of 1e-4.
    assert sum(passes(advice, seed) for seed in range(40)) >= 32
    assert sum(passes(advice // 4, seed) for seed in range(40)) < 32


def test_the_margin_sets_what_must_be_ruled_out():
    errors = noisy(H**0.5, 100)
    lower = assert_rate(H, errors, at_least=0.5).interval[0]
    assert_rate(H, errors, at_least=0.5, margin=0.501 - lower)
    with pytest.raises(AssertionError, match=r"^Inconclusive"):
        assert_rate(H, errors, at_least=0.5, margin=0.499 - lower)


def test_the_interval_is_students_and_widened_for_skew():
    fit = assert_rate(H, noisy(H, 100), at_least=1, alpha=0.03)
    critical = stats.t.isf(0.015, 99) + 4 * (2 * stats.norm.isf(0.015) ** 2 + 1) / (6 * 100**0.5)
    assert fit.interval[1] - fit.exponent == pytest.approx(critical * fit.standard_error)


def test_a_small_shortfall_counts_once_the_finer_levels_show_it():
    def errors(replicates):
        noise = noisy(H**0, replicates, 0.5)
        return (H**0.97 / np.sqrt(np.mean(noise**2, axis=1)))[:, np.newaxis] * noise

    assert assert_rate(H, errors(2000), at_least=1).interval[1] < 0.99
    with pytest.raises(AssertionError, match=r"^Too slow"):
        assert_rate(H, errors(20_000), at_least=1)


def test_noise_shared_by_the_levels_costs_nothing():
    errors = np.outer(H**0.5, np.exp(2 * np.random.default_rng(0).normal(size=5)))
    assert assert_rate(H, errors, at_least=0.5).interval == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("p", [1, 2, 4])
def test_the_error_is_the_lp_norm_and_its_spread_the_jackknifes(p):
    errors = noisy(H, 40)
    fit = assert_rate(H, 1e200 * errors, at_least=0.5, p=p)
    assert fit.error == pytest.approx(1e200 * np.mean(errors**p, axis=1) ** (1 / p))
    left_out = np.log([np.mean(np.delete(errors, k, axis=1) ** p, axis=1) for k in range(40)]) / p
    assert fit.log_error_se == pytest.approx(np.sqrt(39) * left_out.std(axis=0))


@given(st.permutations(range(5)))
def test_steps_come_in_any_order_and_ratio(order):
    h = np.array([0.3, 0.11, 0.1, 0.02, 0.003])
    errors = noisy(h**0.5, 300)
    shuffled = assert_rate(h[order].tolist(), errors[order].tolist(), at_least=0.5)
    assert shuffled.interval == assert_rate(h, errors, at_least=0.5).interval


def test_a_failure_prints_the_table():
    with pytest.raises(AssertionError) as failure:
        assert_rate([0.1, 0.4, 0.2], [0.3, 1.2, 0.6], at_least=2)
    assert [line.split() for line in str(failure.value).splitlines()[2:]] == [
        ["h", "error", "local", "slope"],
        ["0.4", "1.2"],
        ["0.2", "0.6", "1"],
        ["0.1", "0.3", "1"],
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"errors": [1, 0, 3]}, r"level 1 \(h = 0.2\) is 0"),
        ({"errors": [1, 2, -3]}, "level 2 .* absolute"),
        ({"errors": [[1, 1], [2, np.nan], [3, 3]]}, "level 1 .* nan in replicate 1"),
        ({"errors": [[1, 1], [2, 2], [np.inf, 3]]}, "level 2 .* inf in replicate 0"),
        ({"errors": [[1, 0], [2, 2], [3, 3]]}, "level 0 .* one replicate"),
        ({"errors": [[1, 2, 3]] * 2}, "transpose"),
        ({"errors": [[1], [2], [3]]}, "2 or more replicates"),
        ({"errors": [[1, 2], [2], [3]]}, "2 or more replicates"),
        ({"h": [0.1, 0.2], "errors": [1, 2]}, "only level 0 .* and level 1"),
        ({"at_least": -1}, "at_least"),
        ({"p": 0}, "p is 0"),
        ({"alpha": 5}, "alpha"),
        ({"margin": -0.1}, "margin"),
        ({"at_most": 0.5}, "at_most"),
        ({"floor": -1}, "floor"),
        ({"errors": np.ones((3, 4, 5))}, "norm over space"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        assert_rate(**{"h": [0.1, 0.2, 0.3], "errors": [1, 2, 3], "at_least": 1} | change)


def passes(assertion, *arguments, **options):
    try:
        assertion(*arguments, **options)
    except AssertionError:
        return False
    return True


def with_slopes(slopes):
    return 2.0 ** -np.arange(3, 4 + len(slopes)), 2.0 ** -np.cumsum([0, *slopes])


N = 2.0 ** np.arange(3, 8)


@pytest.mark.parametrize(("values", "at_least"), [((1 + 1 / N) ** N, 1.5), ((1 + 1 / N) ** N, 1), (N**-0.5, 1)])
def test_the_finest_run_as_the_reference_never_passes(values, at_least):
    with pytest.raises(AssertionError, match=r"^Not settling: .*finest run.*assert_self_convergence"):
        assert_rate(1 / N[:-1], abs(values[:-1] - values[-1]), at_least=at_least)


@pytest.mark.parametrize("levels", [3, 4, 6])
@pytest.mark.parametrize("ratio", [1.25, 2, 4])
@pytest.mark.parametrize("order", [0.25, 0.5, 1, 2, 3, 4])
def test_no_reference_buys_a_false_order(order, ratio, levels):
    h = 0.1 / ratio ** np.arange(levels)
    for further in (1, 2, 3, 6):
        assert not passes(assert_rate, h, h**order - (h[-1] / ratio**further) ** order, at_least=order / 0.8)


def test_a_reference_sixteen_times_finer_is_good_enough():
    assert assert_rate(H, H - H[-1] / 16, at_least=1).trend == "rising"


@pytest.mark.parametrize(("order", "claimed"), [(1.6, 2), (1 / 9, 2 / 9)])
@pytest.mark.parametrize("replicates", [10, 30, 100, 1000])
def test_the_default_margin_lets_no_noisy_lower_order_pass(order, claimed, replicates):
    assert not any(passes(assert_rate, H, noisy(H**order, replicates, 0.7, k), at_least=claimed) for k in range(25))


@pytest.mark.parametrize(("slopes", "order"), [([3.935, 3.93, 3.955], 4), ([1.66, 1.83, 1.915], 2)])
def test_slopes_that_rise_to_the_order_pass(slopes, order):
    assert assert_rate(*with_slopes(slopes), at_least=order).local_slopes == pytest.approx(slopes)


@given(st.lists(st.floats(0.5, 4), min_size=2, max_size=6), st.floats(0.3, 4), st.floats(0.5, 1))
def test_what_passes_also_passes_a_lower_claim(slopes, claimed, share):
    h, errors = with_slopes(slopes)
    assert passes(assert_rate, h, errors, at_least=claimed) <= passes(assert_rate, h, errors, at_least=share * claimed)


def test_numbers_of_steps_in_place_of_h_get_a_hint():
    with pytest.raises(AssertionError, match=r"^Not converging: .* h = 1/N"):
        assert_rate(N, N**-2, at_least=2)


def test_a_floor_sets_rounding_aside_but_hides_no_slow_order():
    rounded = np.array([1e-3, 1e-6, 1e-9, 1e-12, 2e-16, 0, 4e-16])
    assert len(assert_rate(H, rounded, at_least=9.9, floor=1e-14).h) == 4
    assert not passes(assert_rate, H, rounded, at_least=11, floor=1e-14)
    with pytest.raises(AssertionError, match="only 2 levels"):
        assert_rate(H, rounded, at_least=2, floor=1e-8)


@pytest.mark.parametrize("errors", [H**3, noisy(H**3, 200)])
def test_an_order_that_is_too_high_fails_at_most(errors):
    assert passes(assert_rate, H, errors, at_least=3, at_most=3)
    with pytest.raises(AssertionError, match=r"^Too fast: .* above the claimed 2"):
        assert_rate(H, errors, at_least=2, at_most=2)


def test_levels_may_have_unequal_numbers_of_replicates():
    errors = [level[:count] for level, count in zip(noisy(H, 6400), 6400 // 2 ** np.arange(7), strict=True)]
    fit = assert_rate(H, errors, at_least=1, at_most=1, p=1)
    # The jackknife of a log mean is the relative standard error, but for terms in 1 / replicates.
    assert fit.log_error_se == pytest.approx([stats.sem(level) / level.mean() for level in errors], rel=0.01)
    assert fit.degrees_of_freedom == 99


@pytest.mark.parametrize("shape", [1.0, np.linspace(1, 2, 6).reshape(2, 3), np.exp(1j * np.arange(3))])
@pytest.mark.parametrize("order", [0.5, 1, 4])
def test_self_convergence_finds_the_order_with_no_exact_solution(order, shape):
    values = np.multiply.outer(7 + H**order, shape)[::-1]
    assert assert_self_convergence(H[::-1], values, at_least=order, at_most=order).limit == pytest.approx(order, 1e-3)
    assert not passes(assert_self_convergence, H[::-1], values, at_least=1.1 * order)


@pytest.mark.parametrize(
    ("h", "values", "message"),
    [
        (H[:3], H[:3], "at least 4"),
        ([0.4, 0.2, 0.15, 0.05], [4, 3, 2, 1], "use one ratio"),
        (H[:4], [np.ones(n) for n in (2, 4, 8, 16)], "points that they all share"),
        (H[:4], [1, 2, np.nan, 3], "level 2 .* not finite"),
        (H[:4], [1, 2, 2, 2], "is 0"),
    ],
)
def test_self_convergence_refuses_what_it_cannot_difference(h, values, message):
    with pytest.raises(InputError, match=message):
        assert_self_convergence(h, values, at_least=1)


@pytest.mark.parametrize("cells", [[9, 17, 33, 65], [10, 14, 20, 28, 40, 57], [100, 110, 121, 134, 148]])
@pytest.mark.parametrize("order", [0.5, 2, 4])
def test_self_convergence_allows_for_ratios_that_differ_a_little(cells, order):
    h = 1 / np.array(cells)
    assert assert_self_convergence(h, h**order, at_least=order, at_most=order).local_slopes == pytest.approx(order)
    assert not passes(assert_self_convergence, h, h**order, at_least=1.05 * order)


def test_a_coarse_reference_does_not_make_a_true_order_too_fast():
    with pytest.raises(AssertionError, match=r"^Inconclusive: .* reference"):
        assert_rate(H, H - H[-1] / 16, at_least=1, at_most=1)
    with pytest.raises(AssertionError, match=r"^Too fast"):
        assert_rate(H, H - H[-1] / 16, at_least=0.5, at_most=0.9)


@pytest.mark.parametrize("errors", [H**2 + 1e-8, H**2 + 2e-5 * H, H**2 - 2e-4 * H])
def test_a_slight_drift_is_not_extrapolated_into_the_limit(errors):
    fit = assert_rate(H, errors, at_least=2)
    assert fit.limit == pytest.approx(fit.local_slopes[-1])


def test_a_floor_that_shows_in_the_last_noisy_slope_does_not_pass():
    noise = noisy(H**0, 300, 0.4)
    noise /= np.sqrt(np.mean(noise**2, axis=1, keepdims=True))
    errors = np.hypot(H, 1.3 * H[-1])[:, np.newaxis] * noise  # the last slopes are 0.82 and 0.54
    assert not passes(assert_rate, H, errors, at_least=0.7)


def signed(mean, replicates=50_000):
    return mean[:, np.newaxis] + H[:, np.newaxis] ** 0.5 * np.random.default_rng(0).normal(size=(len(H), replicates))


def test_a_weak_order_is_read_from_signed_differences():
    assert assert_weak_rate(H, signed(-2 * H), at_least=1, at_most=1).degrees_of_freedom == 49_999
    with pytest.raises(AssertionError, match=r"^Too slow"):
        assert_weak_rate(H, signed(H**0.5), at_least=1)
    with pytest.raises(AssertionError, match=r"^Inconclusive: the weak errors are"):
        assert_weak_rate(H, signed(H**2, 100), at_least=1)


def test_a_weak_error_that_changes_sign_does_not_pass_on_its_coarse_levels():
    assert not passes(assert_weak_rate, H, signed(10 * (H - H[4])), at_least=1)


def test_the_import_is_light():
    code = "import sys, sherate.testing; print(*{'numba', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


@pytest.mark.parametrize("values", [[[1], [1, 2], [1], [1]], [[[1], [1, 2]]] * 4])
def test_ragged_values_are_refused(values):
    with pytest.raises(InputError, match="another shape"):
        assert_self_convergence([1, 0.5, 0.25, 0.125], values, at_least=1)
