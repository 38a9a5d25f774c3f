import math

import numpy as np
import pytest
from scipy.integrate import quad

from sherate import InputError, Model, RateSettings, rate
from sherate.rates import sampling
from sherate.rates.agreement import compare_with_limit
from sherate.rates.study import plan, resolve

SMOOTH, KINKED = "0.5+1/(1+u**2)", "0.5+1/(1+abs(u))"


def limit(sigma, **settings):
    return rate(sigma, **{"route": "limit", "normalizer": "exact", "levels": (70, 74), "paths": 16} | settings)


def test_the_constants_of_a_smooth_sigma():
    # From a separate simulation and solver, good to 0.3%; 1% is left for this route's lattice.
    for one, constant in zip(limit(SMOOTH, levels=(60, 80), paths=64).fits, (1.497, 1.738, 2.150), strict=True):
        assert one.fit.exponent == pytest.approx(4 / 9, abs=1e-4)
        found = one.fit.error[-1] / 2 ** (-80 * 4 / 9)
        assert found == pytest.approx(constant, rel=0.013 + 4 * one.fit.log_error_se[-1])
        assert (one.verdict, one.sharpness) == ("consistent", "beaten")


@pytest.mark.parametrize(
    ("sigma", "settings", "exponents"),
    [
        (KINKED, {}, [4 / 9, 1 / 3, 5 / 18]),
        (KINKED, {"beta": 0.25, "rho": 1, "levels": (124, 128)}, [7 / 8, 21 / 32, 35 / 64]),
        (KINKED, {"beta": 0.5, "dim": 3, "rho": 0.8}, [0.6, 0.45, 0.375]),
        (
            KINKED,
            {"u0": "sin(x)", "diffusivity": "0.5+0.2*sin(3*x+t)", "drift": 1, "paths": 64},
            [4 / 9, 1 / 3, 5 / 18],
        ),
        ("0.5+1/(1+abs(u)**1.5)", {"levels": (124, 128), "p": (1, 4)}, [4 / 9, 7 / 18]),
        (lambda u: np.interp(u, [-1, 0, 0.5], [1, 2, 1.5]), {"p": 2, "paths": 8}, [1 / 3]),
        (SMOOTH, {"normalizer": "paper"}, [1 / 9] * 3),
        (
            SMOOTH,
            {"normalizer": "simple", "beta": 0.5, "dim": 2, "rho": 0.8, "diffusivity": "1,0.3;0.3,0.4"},
            [0.4] * 3,
        ),
        (2, {"drift": 1, "p": 2}, [20 / 9]),
    ],
)
def test_the_measured_exponent_is_the_sharp_one(sigma, settings, exponents):
    fits = limit(sigma, **settings).fits
    assert [one.fit.exponent for one in fits] == pytest.approx(exponents, abs=0.002)
    assert [one.sharp for one in fits] == pytest.approx(exponents)


def test_a_nearly_constant_sigma_gives_the_gaussian_error():
    # g = 1 + c sin(u), and u is normal with mean 1. The diffusivity 1 + 4 t is 2 at t0.
    c, eps = 0.01, 2 ** (-74 * 8 / 9)
    variance = quad(lambda t: (8 * math.pi * (0.25 - t + 2 * (0.25**2 - t * t))) ** -0.5, 0, 0.25)[0]
    z = np.linspace(-8, 8, 2001)
    u = 1 + math.sqrt(variance) * z
    generator = -c * np.sin(u) - c * np.cos(u) * z / math.sqrt(variance)
    expected = math.sqrt(eps / (2 * math.pi)) / 3 * math.sqrt(np.average(generator**2, weights=np.exp(-z * z / 2)))
    fit = limit(f"sqrt(1+{c}*sin(u))", u0=1, diffusivity="1+4*t", p=2).fits[0].fit
    assert fit.error[-1] == pytest.approx(expected, rel=2 * c + 4 * fit.log_error_se[-1])


def test_a_constant_sigma_gives_the_exact_routes_error():
    settings = {"beta": 0.5, "normalizer": "paper", "levels": (20, 22), "p": 2}
    np.testing.assert_allclose(limit(3, **settings).fits[0].fit.error, rate(3, **settings).fits[0].fit.error, rtol=1e-6)


def test_a_claim_of_ones_own_is_judged_from_both_sides():
    found = [limit(KINKED, p=2, claimed=claimed).fits[0] for claimed in (0.31, 1 / 3, 0.36)]
    assert [one.verdict for one in found] == ["consistent", "consistent", "contradicted"]
    assert [one.sharpness for one in found] == ["beaten", "sharp", "too high"]


def test_the_isometry_route_agrees_in_size_only_once_its_frames_are_blended(monkeypatch):
    def rows():
        study = rate(SMOOTH, normalizer="exact", levels=(11, 12), p=2, paths=48)
        return compare_with_limit(study, seconds=3)

    assert all(abs(row.simulated - row.limit) < 0.015 * row.limit + 3 * row.standard_error for row in rows())
    monkeypatch.setattr(sampling, "blend_weight", lambda *_: 0.0)
    assert all(row.simulated - row.limit > 0.015 * row.limit + 3 * row.standard_error for row in rows())


def test_the_direct_route_agrees_in_size_and_another_sigma_does_not():
    study = rate(KINKED, route="direct", levels=(5, 6), p=2, paths=24)
    assert all(row.agrees for row in compare_with_limit(study, seconds=3))
    vars(study.settings)["sigma"] = f"1.2*({KINKED})"
    assert not any(row.agrees for row in compare_with_limit(study, seconds=3))


@pytest.mark.parametrize(
    ("sigma", "settings", "reason"),
    [
        (SMOOTH, {"levels": (3, 6)}, "leaves out"),
        ("2+sin(20*u)", {"levels": (12, 14)}, "spread of sigma^2"),
        ("min(1+u*u/9,2)", {"p": 4}, "too rare"),  # a kink in the far tail
        ("1+1e-4*abs(u-0.3)+0.3*sin(u)", {"claimed": 4 / 9}, "takes over"),  # a kink too weak to show yet
        ("u", {"u0": 1, "t0": 4}, "too rare"),
        (f"1e-7*({KINKED})", {}, "rounding"),
        (1, {"drift": 1, "beta": 0.5, "dim": 2, "rho": 0.3, "normalizer": "paper", "paths": 8}, "leaves out"),
    ],
)
def test_it_decides_nothing_where_the_formula_may_not_hold(sigma, settings, reason):
    (one,) = limit(sigma, **{"p": 2} | settings).fits
    assert one.verdict == "inconclusive"
    assert reason in one.reason


@pytest.mark.parametrize(
    ("sigma", "settings", "cause"),
    [
        ("u", {}, "no density"),
        (SMOOTH, {"t0": 0}, "no density"),
        ("u", {"u0": "sin(3*x)"}, "sigma vanishes"),
        ("1+abs(u)**0.5", {}, "not Lipschitz"),
        (f"1e-3*({KINKED})", {"u0": "sin(x)"}, "too narrow"),
        (SMOOTH, {"method": "local"}, "is for method paper"),
        (Model(SMOOTH, reaction="u-u**3"), {}, "reaction"),
        (Model(SMOOTH, correlation_length=0.1), {}, "white or Riesz"),
        (SMOOTH, {"claimed": -1}, "claimed"),
    ],
)
def test_refusals(sigma, settings, cause):
    with pytest.raises(InputError, match=cause):
        limit(sigma, **settings)


@pytest.mark.parametrize(
    ("settings", "route"),
    [({}, "isometry"), ({"levels": (7, 10)}, "isometry"), ({"drift": 1}, "direct"), ({"levels": (60, 80)}, "limit")],
)
def test_it_is_the_default_only_beyond_the_reach_of_simulation(settings, route):
    assert resolve(RateSettings(SMOOTH, **settings)).route == route


def test_a_model_is_spelled_out_in_the_settings():
    assert plan(RateSettings(Model(SMOOTH, beta=0.5, drift=1))) == plan(RateSettings(SMOOTH, beta=0.5, drift=1))
    with pytest.raises(InputError, match="drift was given beside a Model"):
        plan(RateSettings(Model(SMOOTH, drift=1), drift=0))


def test_a_function_that_changes_does_not_meet_its_old_density():
    scale = [1.0]

    def sigma(u):
        return scale[0] * np.interp(u, [-9, 9], [1, 2])

    first = limit(sigma, p=1, paths=8).fits[0].fit.error[0]
    scale[0] = 0.5
    assert limit(sigma, p=1, paths=8).fits[0].fit.error[0] == pytest.approx(first / 8, rel=0.15)
