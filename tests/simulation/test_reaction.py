"""A reaction's solutions, its default step, and the steps that it makes unstable."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from sherate import BlowUpError, InputError, Model, simulate, stream

UNIFORM = {"nx": 8, "boundary": "periodic"}  # with no noise, a uniform field follows the reaction's ODE


@pytest.mark.parametrize(
    ("reaction", "u0", "t_end"),
    [
        ("-1e4*(u-1)", 6, 2e-4),
        ("1000*(u-u**3)", 6, 0.002),
        ("3000*u*(1-u)", 1e-3, 0.01),
        ("500*u-1e-6*u**3", 1e-4, 0.1),
        ("1000*cos(2000*t)", 1, 0.1),
        ("-2000*t*u", 1, 0.04),
        ("-50*tanh(100*u)", 1, 0.1),
        ("20*u", 1, 1),  # Euler's error adds up over 20 e-folds
        ("20*u*(1-u)", 1e-9, 1),
        ("1/sqrt(t+1e-9)", 0, 1),  # a spike at the start, which the first step must not prolong
        ("1+1e5*exp(-1e9*t)", 0, 1e-3),
    ],
)
def test_the_default_step_follows_a_stiff_reaction(reaction, u0, t_end):
    field = simulate(0, reaction=reaction, u0=u0, t_end=t_end, frames=3, **UNIFORM)
    f = Model(0, reaction=reaction).reaction
    exact = solve_ivp(lambda t, u: f(u=u, t=t), (0, t_end), [u0], "LSODA", field.t, rtol=1e-9, atol=1e-18).y[0]
    np.testing.assert_allclose(field.u[0, :, 0], exact, atol=0.02 * abs(exact).max())


def test_the_default_step_gives_a_stiff_reactions_variance():
    rate, nx = 1e4, 8
    u = simulate(1, reaction=f"-{rate}*u", u0=0, t_end=2, frames=2001, rng=0, **UNIFORM).u[0, 1:]
    exact = nx * np.mean(1 / (2 * (rate + 2 * nx**2 * np.sin(np.pi * np.arange(nx) / nx) ** 2)))
    assert np.mean(u**2) / exact == pytest.approx(1.01, abs=4 * math.sqrt(2 / u.size))  # Euler's 1%, 4 standard errors


def test_the_default_step_allows_for_where_the_noise_takes_the_field():
    field = simulate(300, reaction="-u**3", u0=0, t_end=0.05, rng=0, **UNIFORM)
    assert 1e-3 < field.provenance.dt * 3 * np.mean(field.u**2) < 0.02


def test_the_default_step_finds_a_reaction_that_is_stiff_in_one_spot():
    assert stream(1, reaction="-1e6*u*exp(-1e6*(x-0.25)**2)").provenance.dt == pytest.approx(0.02 / 1e6, rel=1e-3)


@pytest.mark.parametrize("reaction", ["u/(1+u)", "-u/(1+u)", "sqrt(t)", "exp(u)", "u**2"])
def test_a_singularity_that_does_not_matter_does_not_stall_the_run(reaction):
    assert stream(0.5, reaction=reaction, u0=1, nx=32).provenance.dt > 1e-5


def test_a_mild_reaction_keeps_the_usual_step():
    assert stream(0.6, reaction="u-u**3").provenance.dt == stream(0.6).provenance.dt


@pytest.mark.parametrize(
    "settings",
    [
        {"reaction": "-1e4*u"},
        {"reaction": "280*u*(1-u)", "u0": 0.5},  # a cycle of period 2, which stays finite
        {"reaction": "160*u*(1-u)", "u0": "0.5+x/100"},  # stable alone, but not with diffusion
        {"reaction": "-500*sin(u)", "u0": 1},
        {"reaction": "-50*tanh(100*u)", "u0": 1},  # it leaps between two values at which df/du is 0
        {"reaction": "-400*max(t-0.5, 0)*(u-t)"},
        {"reaction": "-u", "dt": 1 / 64, "u0": "x"},  # the paper's step has no slack
    ],
    ids=str,
)
def test_an_unstable_step_is_blamed_on_the_reaction_and_the_advice_works(settings):
    with pytest.raises(BlowUpError, match=r"The reaction makes the step dt = .* unstable at t = ") as raised:
        simulate(0, frames=2, **{"dt": 1 / 128} | UNIFORM | settings)
    advised = float(str(raised.value).split("a dt of ")[1].split()[0])
    assert np.isfinite(simulate(0, frames=2, **UNIFORM | settings | {"dt": advised}).u).all()


@pytest.mark.parametrize(
    ("sigma", "reaction", "u0"),
    [(0, "-120*u", 1), (0, "1-exp(u)", 1), (0, "100*u*(1-u)", 0.5), (0.1, "-sqrt(max(u, 0))", 0.1), (1, "-abs(u)", 0)],
)
def test_a_stable_step_is_not_refused(sigma, reaction, u0):
    field = simulate(sigma, reaction=reaction, u0=u0, t_end=100, dt=1 / 128, frames=2, rng=0, **UNIFORM)
    assert field.provenance.dt == 1 / 128


@pytest.mark.parametrize(
    ("reaction", "cause"),
    [
        ("u**2", r"t = 0\.16.*the reaction drives it to infinity"),
        ("exp(u)", "the reaction drives it to infinity"),
        ("log(u)-100", "the reaction is not finite there"),
        ("log(u-7)", "The reaction is not finite at the start"),
        ("-1e15*u", "since the reaction needs steps of"),
    ],
)
def test_other_faults_of_a_reaction_are_named(reaction, cause):
    with pytest.raises(InputError, match=cause):
        simulate(0, reaction=reaction, **UNIFORM)


def test_a_source_holds_its_steady_profile():
    field = simulate(0, reaction=1, u0=0, nx=16, t_end=8, frames=2)
    np.testing.assert_allclose(field.u[0, 1], field.x * (1 - field.x), atol=1e-12)


def test_a_model_is_simulated_as_its_arguments_are():
    parts, run = {"reaction": "u-u**3", "correlation_length": 0.1, "dim": 2}, {"nx": 8, "t_end": 0.01, "rng": 0}
    field = simulate(Model("sigma3", **parts), **run)
    np.testing.assert_array_equal(field.u, simulate("sigma3", **parts, **run).u)
    np.testing.assert_array_equal(field.u, simulate(**field.settings).u)
