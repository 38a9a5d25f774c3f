import pickle

import numpy as np
import pytest

from sherate import InputError, RateSettings, rate
from sherate.estimation.window.window import Window
from sherate.model.operator import Operator
from sherate.rates.norms import Scores, node_sums, norms, with_each_left_out
from sherate.rates.study import plan, run_piece

SMOOTH = "0.5+1/(1+u**2)"


def misses_of_the_raw_mean(direct, exact):
    """For sigma = 1 the raw mean has no control variate to cancel a fault in L^h. Its bias is the exact L^p error."""
    raw = direct.raw_mean
    return int(np.sum(abs(raw.mean - 1 - exact.fits[0].fit.error) > 4 * raw.standard_error))


def squared_increment(frames, *, dx, dt, h, eps):
    return (frames[round(h * h / dt)] - frames[0]) ** 2 / h / 2


@pytest.mark.parametrize(
    ("settings", "exponent", "verdict"),
    [
        ({}, 0.1113, "contradicted"),
        ({"levels": (8, 12)}, 0.132, None),
        ({"rho": 0.8}, 0.2, "consistent"),
        ({"beta": 0.5}, 0.4565, "consistent"),
        ({"beta": 0.5, "dim": 2}, 0.6086, "consistent"),
        ({"beta": 0.5, "dim": 3}, 0.6086, "consistent"),
    ],
)
def test_exact_exponents(settings, exponent, verdict):
    (one,) = rate(1, p=2, **settings).fits
    assert one.fit.exponent == pytest.approx(exponent, abs=6e-4)
    assert verdict in (None, one.verdict)


def test_the_exact_error_is_the_bias_times_sigma_squared():
    error = rate(3, p=1, levels=(119, 120)).fits[0].fit.error[-1]
    assert error == pytest.approx(9 * 0.15569967290351 * 2 ** (-120 / 9), rel=1e-3)


def test_the_exact_normalizer_leaves_the_norm_of_a_centred_chi_squared():
    first, second = (one.fit.error for one in rate(1, p=(1, 2), normalizer="exact", levels=(8, 9)).fits)
    assert first / second == pytest.approx(4 * np.exp(-0.5) / np.sqrt(2 * np.pi) / np.sqrt(2), rel=1e-6)


@pytest.mark.parametrize("p", [1, 2, 4])
def test_the_norm_of_a_conditional_mean_has_no_noise_floor(p):
    random, repeats = np.random.default_rng(0), 100
    u = random.uniform(1, 2, (16, repeats, 500))
    y, scores = u + 8 * random.normal(size=u.shape), Scores.of(u)
    sums = [
        [node_sums(scores(x), [values], 6) for x, values in zip(*group, strict=True)]
        for group in zip(u, y, strict=True)
    ]
    powers = norms(*np.moveaxis(with_each_left_out(np.array(sums)), 2, 0), p).value ** p
    assert abs(powers.mean() - (2 ** (p + 1) - 1) / (p + 1)) < 4 * powers.std() / np.sqrt(repeats)


@pytest.mark.parametrize("model", [{}, {"beta": 0.5, "stencil": "centred"}, {"beta": 0.5, "dim": 2}])
def test_the_raw_direct_mean_agrees_with_the_exact_moments(model):
    settings = {"levels": (2, 3) if "dim" in model else (3, 4), "p": 2} | model
    direct = rate(1, route="direct", paths=32, **settings)
    assert not misses_of_the_raw_mean(direct, rate(1, **settings))
    raw = direct.raw_mean
    assert np.all(abs(raw.mean - raw.expected) < 4 * raw.standard_error)
    fit = direct.fits[0].fit  # with the control variate, which leaves only the past's small share to chance
    assert np.all(abs(fit.error - abs(raw.expected - 1)) < 4 * fit.error * fit.log_error_se + 0.1 * fit.h)


def test_dropping_the_stencils_half_fails_that(monkeypatch):
    right = Window.filter
    monkeypatch.setattr(Window, "filter", lambda window, _, stencil: right(window, Operator.parse(1), stencil))
    direct = rate(1, route="direct", paths=8, levels=(3, 4), p=2)
    assert misses_of_the_raw_mean(direct, rate(1, levels=(3, 4), p=2)) == 2


@pytest.mark.parametrize(("model", "paths"), [({"u0": 1}, 32), ({"u0": "1+sin(2*x)"}, 150), ({"beta": 0.5}, 24)])
def test_direct_agrees_with_isometry(model, paths):
    settings = {"levels": (4, 5), "p": 2, "normalizer": "exact", "paths": paths} | model
    direct, isometry = (rate(SMOOTH, route=route, **settings).fits[0].fit for route in ("direct", "isometry"))
    allowed = 4 * np.hypot(direct.log_error_se, isometry.log_error_se) + 0.03
    assert np.all(abs(np.log(direct.error / isometry.error)) < allowed)


def test_isometry_gives_the_known_second_moment_of_linear_sigma():
    # From u = 1 at t0 = 0, E u(t)^2 - 1 is sqrt(t / pi) + t / 4 + ...
    settings = {"u0": 1, "t0": 0, "rho": 1, "levels": (6, 7), "p": 2}
    fit, bias = rate("u", paths=64, **settings).fits[0].fit, rate(1, **settings).fits[0].fit.error
    expected = bias + (1 + bias) * (2 / 3 * np.sqrt(fit.h / np.pi) + fit.h / 8)
    next_term = fit.h**1.5 / 10
    assert np.all(abs(fit.error - expected) < 4 * fit.error * fit.log_error_se + next_term)


def test_the_direct_route_with_variable_coefficients_is_unbiased():
    raw = rate(
        2, diffusivity="0.5+0.2*sin(3*x+t)", drift="cos(x)", u0="x", normalizer="exact", levels=(3, 4), paths=64
    ).raw_mean
    assert np.all(abs(raw.mean - 4) < 4 * raw.standard_error)


def test_the_direct_route_subtracts_the_initial_values_part():
    raw = rate(1e-4, u0="sin(3*x)", route="direct", normalizer="exact", levels=(3, 4), paths=32).raw_mean
    assert np.all(abs(raw.mean - 1e-8) < 4 * raw.standard_error)
    assert np.all(raw.standard_error < 1e-8)


def test_an_estimators_bias_survives_the_control_variate():
    study = rate(1, method=squared_increment, rho=1, levels=(3, 4), p=2, paths=16)
    fit, mean = (
        study.fits[0].fit,
        np.sqrt(2 / np.pi) / 2,
    )  # of the true field, whose increments have variance sqrt(2 s / pi)
    assert np.all(abs(fit.error - (1 - mean)) < 4 * fit.error * fit.log_error_se + 0.01)


def test_a_biased_estimator_is_contradicted_and_a_noisy_run_inconclusive():
    def doubled(frames, **scales):
        return 4 * squared_increment(frames, **scales)

    assert rate(1, method=doubled, rho=0.8, levels=(2, 5), p=2, paths=16).fits[0].verdict == "contradicted"
    assert rate(SMOOTH, route="direct", u0="sin(x)", levels=(3, 4), p=2, paths=8).fits[0].verdict == "inconclusive"


def test_a_repaired_predictor_is_consistent_and_the_bits_do_not_depend_on_threads():
    one, two = (rate(SMOOTH, normalizer="exact", levels=(7, 10), p=2, paths=8, threads=n).fits[0] for n in (1, 2))
    assert one.verdict == "consistent"
    np.testing.assert_array_equal(one.fit.error, two.fit.error)


def test_a_good_slope_does_not_hide_a_bias_that_takes_over():
    (one,) = rate("1+0.9*sin(3*u)", levels=(9, 12), p=4, paths=16).fits
    assert one.fit.interval[0] > one.claimed
    assert one.verdict == "inconclusive"
    assert "h^0.111" in one.reason


def test_nor_does_it_on_the_exact_route():
    (one,) = rate(1, diffusivity=0.2, levels=(5, 9), p=2).fits
    assert one.fit.exponent > 0.9 * one.claimed
    assert one.verdict == "contradicted"


@pytest.mark.parametrize("sigma", [f"20*({SMOOTH})", "2+sin(20*u)"])
def test_an_error_that_is_still_saturated_contradicts_nothing(sigma):
    (one,) = rate(sigma, normalizer="exact", levels=(7, 9), p=2, paths=16).fits
    assert one.fit.interval[1] < one.claimed
    assert one.verdict == "inconclusive"


def test_the_paper_claims_nothing_at_rho_1():
    assert rate(1, rho=1, p=2).fits[0].verdict == "not-applicable"


def test_the_step_is_stable_on_the_whole_torus():
    study = rate(1, diffusivity="0.5+2*(1+tanh(x-3))+4*(1+tanh(x-5))", levels=(2, 3), paths=8, p=2)
    assert np.all(abs(study.raw_mean.mean - study.raw_mean.expected) < 4 * study.raw_mean.standard_error)


def test_a_plan_travels():
    planned = plan(RateSettings(SMOOTH, levels=(5, 6), paths=8))
    first = run_piece(planned, 3)["sums"]
    np.testing.assert_array_equal(run_piece(pickle.loads(pickle.dumps(planned)), 3)["sums"], first)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"route": "exact"}, "needs a constant sigma; use route isometry"),
        ({"route": "isometry", "drift": 1}, "use route direct"),
        ({"levels": (60, 80), "route": "isometry"}, "too many for memory"),
        ({"levels": (9, 9)}, "last of the levels"),
        ({"levels": (12, 15), "route": "direct", "paths": 10**6}, "past the limit"),
        ({"p": 0.5}, "from 1 to 16"),
        ({"rho": 2}, "from 0.05 to 1"),
        ({"method": "local", "beta": 0.5}, "white noise"),
        ({"method": "no.such:thing"}, "cannot be imported"),
        ({"method": lambda frames, **_: 1.0, "levels": (3, 4)}, "returned shape"),
        ({"method": lambda frames, **_: frames[0] * np.nan, "levels": (3, 4)}, "NaN"),
        ({"diffusivity": "x+0.1"}, "not uniformly elliptic"),
        ({"diffusivity": -1}, "not uniformly elliptic"),
        ({"diffusivity": "0.5+0.5*x^2"}, "without bound"),
        ({"diffusivity": 1e-4, "beta": 0.5, "dim": 2}, "far wider"),
        ({"drift": 1000}, "raise the first of the levels"),
        ({"u0": "log(x)"}, "u0 is not finite"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(InputError, match=cause):
        rate(SMOOTH, **settings)
