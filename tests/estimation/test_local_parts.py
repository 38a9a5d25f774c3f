"""The stages of the local method, each against a slow and obvious calculation."""

import numpy as np
import pytest
from scipy import linalg, special

from sherate.estimation.local.drift import Residual, fit_mean, fit_stencil
from sherate.estimation.local.hypotheses import STEPPERS, Hypothesis
from sherate.estimation.local.likelihood import Likelihood
from sherate.estimation.local.moments import BINS, rescaled
from sherate.estimation.local.periodogram import periodogram
from sherate.estimation.local.screening import Variance
from sherate.estimation.local.sensor import contrast
from sherate.estimation.local.spectrum import Theory
from sherate.estimation.local.uneven import UnevenLikelihood, fit_uneven_stencil
from sherate.stats.smoothing import _AMPLITUDES, posterior, prior_shapes
from validation.complications import Recipe, make

FLAT = Variance(np.zeros(1), np.ones(1))


def stepper(name, steps):
    return next(one for one in STEPPERS if (one.name, one.steps) == (name, steps))


def inner_parts(residual, u):
    z, _, r = residual.split(u)
    return [z[(slice(None), *residual.inner)]], [r[(slice(None), *residual.inner)]]


@pytest.mark.parametrize(
    ("name", "steps", "option"),
    [
        ("explicit Euler", 2, "none"),
        ("explicit Euler", 2, "exposure"),
        ("implicit Euler", 1, "pixels"),
        ("Crank-Nicolson", 1, "none"),
    ],
)
def test_covariances_equal_those_of_the_schemes_matrices(name, steps, option):
    """On a ring that changes sign once round, whose modes are the midpoints that `Theory` takes."""
    sites, stride, courant, scheme = 12, 2, 0.1 if option == "exposure" else 0.2, stepper(name, steps)
    size, one = sites * stride, np.eye(sites * stride)
    shift = np.roll(one, 1, axis=1) * np.r_[-1, np.ones(size - 1)]
    rate = courant * stride**2 / steps * (2 * one - shift - shift.T)
    gain = np.linalg.inv(one + scheme.theta * rate)
    step = one - gain @ rate
    stationary = linalg.solve_discrete_lyapunov(step, gain @ gain.T * stride / steps)
    see = one[::stride] if option != "pixels" else (one[::2] + one[1::2]) / 2
    exposed = range(steps if option == "exposure" else 1)

    def covariance(lag):
        powers = [np.linalg.matrix_power(step, abs(lag * steps + i - j)) for i in exposed for j in exposed]
        return (see @ np.mean(powers, 0) @ stationary @ see.T)[0, :4]

    values = {
        "log_courant": np.log(courant),
        "log_level": 0.0,
        **({"exposure": np.pi / 2} if option == "exposure" else {}),
    }
    hypothesis = Hypothesis(scheme, stride, options=frozenset({option}))
    theory = Theory(hypothesis, {key: np.full((1, 1, 1), value) for key, value in values.items()}, np.ones(1))
    modes = (np.arange(sites // 2)[None] + 0.5) * 2 * np.pi / sites
    found = theory.covariances(modes, 3)[0][:, 0].real @ np.cos(np.outer(modes, range(4))) / modes.size
    assert found == pytest.approx(np.array([covariance(lag) for lag in range(3)]), rel=1e-8)


@pytest.mark.parametrize(
    ("dim", "extras"),
    [
        (1, {"drift": 0.3}),
        (1, {"missing": 0.05}),
        (2, {"matrix": (0.2, 0.3), "missing": 0.01}),
        (1, {"uneven": True, "missing": 0.02}),
    ],
)
def test_the_expected_periodogram_is_the_mean_of_the_observed_one(dim, extras):
    recipe = Recipe("constant", dim, (96, 32)[dim - 1], (6000, 500)[dim - 1], 0.4, 2, 1, "implicit", extras=extras)
    u, x = make(recipe)
    even = "uneven" not in extras
    residual = fit_stencil([u], FLAT) if even else fit_uneven_stencil([u], x / recipe.dx)
    z, r = inner_parts(residual, u)
    data = periodogram(r, z, [], FLAT, 16, even=even)
    known = (data, residual, np.ones(dim))
    likelihood = Likelihood(*known) if even else UnevenLikelihood(*known, first=residual.reach)
    level = recipe.sigma_sq(0.0) * recipe.dt / recipe.dx**dim
    values = {"log_courant": np.log(0.4), "log_level": np.log(level), "drift_0": extras.get("drift", 0)}
    values |= dict(zip(("matrix_00", "matrix_01"), extras.get("matrix", ()), strict=False))
    expected = likelihood.predict(Hypothesis(stepper("implicit Euler", 1), 2, options=frozenset(extras)), values)[0][0]
    scores = np.log(data.values / expected) * np.sqrt(data.freedom / 2)
    assert 0.3 < np.mean(scores**2) < 1.5  # overlapping tiles keep it below 1; a wrong drift or matrix gives over 5


def test_the_stencil_of_one_explicit_step_is_the_schemes_own():
    u, _ = make(Recipe("sine", 2, 32, 200, 0.1, steps=1, extras={"matrix": (0.4, 0.0)}))
    residual = fit_mean([u], fit_stencil([u], FLAT))
    taps = dict(zip(map(tuple, residual.offsets.tolist()), residual.taps, strict=True))
    assert [taps[0, 0], taps[1, 0], taps[0, -1]] == pytest.approx([0.6, 0.14, 0.06], abs=0.02)
    assert residual.cosines is None


def test_the_residual_is_the_plain_sum():
    rng = np.random.default_rng(0)
    u, offsets, taps = rng.random((3, 7, 9)), np.array([[0, 0], [1, -2], [-1, 0]]), np.array([0.5, 0.3, 0.2])
    r = Residual.of(offsets, taps, (7, 9)).split(u)[2]
    assert r[1, 3, 4] == pytest.approx(u[2, 3, 4] - taps @ [u[1, 3, 4], u[1, 4, 2], u[1, 2, 4]])
    assert np.isnan(r).sum() == 2 * (7 * 9 - 3 * 5)


@pytest.mark.parametrize("variance", [0, 0.01])
def test_a_varying_sigma_measures_the_sensors_noise_without_a_model(variance):
    u, _ = make(Recipe("sine", frames=4000, spread=0.8))
    u += np.sqrt(variance) * np.random.default_rng(5).standard_normal(u.shape)
    residual = fit_stencil([u], FLAT)
    found, error = contrast(residual, *inner_parts(residual, u)).mean(0.0)
    assert abs(found - variance) < 3 * error < 0.01


def test_the_posterior_of_one_prior_is_the_textbook_one(monkeypatch):
    monkeypatch.setattr("sherate.stats.smoothing._AMPLITUDES", _AMPLITUDES[18:19])
    rng = np.random.default_rng(6)
    design, data, shape = rng.standard_normal((40, 12)), rng.standard_normal(40), prior_shapes([np.arange(12.0)])[9]
    covariance = np.linalg.inv(design.T @ design + np.linalg.inv(_AMPLITUDES[18] * shape + 1e6))
    found = posterior(design, data, [shape])
    assert found.covariance == pytest.approx(covariance, abs=1e-6)
    assert found.cautious_covariance == pytest.approx(covariance, abs=1e-6)
    assert found.mean == pytest.approx(covariance @ design.T @ data, abs=1e-6)


def test_the_sensors_variance_is_taken_out_of_the_mixing_matrix():
    centres = np.linspace(-3, 3, BINS)
    mixing = special.softmax(-((centres - 0.1 * centres[:, None]) ** 2) / (2 * 0.25), axis=1)
    mixing = rescaled(mixing, centres, np.full(BINS, -0.09))
    assert mixing @ centres == pytest.approx(0.1 * centres, abs=1e-4)
    assert mixing @ centres**2 - (mixing @ centres) ** 2 == pytest.approx(0.25 - 0.09, abs=1e-3)
