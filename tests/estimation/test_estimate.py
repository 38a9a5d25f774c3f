"""`sherate.estimate` on fields from solvers that share no code with it."""

import pickle
from functools import cache

import numpy as np
import pytest
import xarray as xr

import sherate
from sherate._util.errors import InputError
from sherate.api.estimate import estimate
from sherate.model.sigma import as_sigma
from validation.fields import solve

AT = np.linspace(-0.1, 1.0, 23)


def sine(u, x=0, t=0):
    return 0.6 + 0.3 * np.sin(2 * u)


@cache
def field(sigma=sine, **settings):
    u, dx, dt = solve(sigma, **{"frames": 1500, "length": 2, "courant": 0.5, "steps": 2} | settings)
    u.flags.writeable = False
    return u[0], {"dx": dx, "dt": dt}


@cache
def plain():
    u, steps = field()
    return estimate(u, **steps, at=AT)


def assert_right(result, truth, widest, diffusivity=0.5):
    """The truth is within 1.5 simultaneous bands, which chance breaks about once in 10,000, and the band is narrow."""
    assert result.fits, result.model_check.reason
    reach = np.log(result.simultaneous_upper / result.sigma_sq)
    assert np.all(np.abs(np.log(result.sigma_sq / truth)) < 1.5 * reach)
    assert np.median(result.upper / result.sigma_sq) < 1 + widest
    low, high = result.diffusivity_interval
    assert abs(np.log(result.diffusivity / diffusivity)) < np.log(high / low) < 4 * widest


@pytest.mark.parametrize(
    ("settings", "widest"),
    [
        ({"courant": 0.125, "steps": 1, "frames": 4000, "u0": 1}, 0.025),
        ({"courant": 5, "steps": 1, "stepper": "implicit", "boundary": "neumann", "length": 8, "sites": 128}, 0.08),
        ({"courant": 2, "steps": 8, "stepper": "exact", "spectral": True}, 0.07),
        ({"courant": 0.5, "steps": 8, "stride": 2}, 0.06),
        ({"courant": 0.5, "steps": 2, "stepper": "heun"}, 0.08),
        ({"sensor": 1, "frames": 4000}, 0.15),  # the band allows for a sensor's variance that grows with u
    ],
)
def test_other_solvers_and_samplings(settings, widest):
    u, steps = field(**settings)
    result = estimate(u, **steps, at=AT)
    assert_right(result, sine(AT) ** 2, widest)
    assert result.varies
    added = settings.get("sensor", 0) * np.diff(field(**settings | {"sensor": 0})[0], axis=0).std()
    assert result.sensor_noise == pytest.approx(added, rel=0.05)


def test_the_blur_of_coarse_frames_is_undone():
    """u moves by a good part of sigma's period in a frame, which takes a sixth off the contrast of the plain r^2."""
    at = np.pi / 8 * np.array([-1, 1, 3, 5])

    def fast(u, x=0, t=0):
        return 1 + 0.3 * np.sin(4 * u)

    u, dx, dt = solve(fast, courant=4, steps=16, length=1.5, boundary="periodic", paths=12, frames=300, u0=0.8)
    curve = estimate(u, dx=dx, dt=dt, axes="path,time,x", at=at).sigma_sq
    assert np.log(curve) @ [-1, 1, -1, 1] == pytest.approx(np.log(fast(at) ** 2) @ [-1, 1, -1, 1], rel=0.06)


def test_sigma_2_is_estimated_as_4_and_as_constant():
    u, steps = field(lambda u, x, t: 2)
    result = estimate(u, **steps, at=AT)
    assert_right(result, 4, 0.04)
    assert not result.varies


def test_a_drift_is_found_and_a_reaction_does_no_harm():
    u, steps = field(drift=3, boundary="periodic", reaction=lambda u: 2 * (0.5 - u) - u**3, frames=4000)
    result = estimate(u, **steps, at=AT)
    assert_right(result, sine(AT) ** 2, 0.05)
    assert result.drift == pytest.approx(3, rel=0.1)
    assert plain().drift == plain().decay == 0


def test_a_steady_source_is_not_taken_for_noise():
    u, steps = field(lambda u, x, t: 1, boundary="periodic")
    result = estimate(u + 0.07 * np.arange(len(u))[:, None], **steps, at=[30, 50, 70])
    assert_right(result, 1, 0.15)


def test_the_papers_own_step_is_recognised():
    """There the lattice is two interleaved fields, and the noise of each is scaled by the other's values."""
    at = np.linspace(1, 3.5, 11)
    result = estimate(sherate.simulate("sigma3", nx=128, dt=1 / 128**2, t_end=0.5, frames=2049, rng=0), at=at)
    assert_right(result, as_sigma("sigma3")(at) ** 2, 0.2)
    assert "stability limit" in result.solver


def test_half_of_that_steps_lattice_is_rejected():
    result = estimate(sherate.stream("1", nx=64, dt=1 / 64**2, frames=1025, stride=2, rng=0))
    assert "comes out doubled" in result.model_check.reason


@pytest.mark.parametrize(("a", "b", "c", "offset"), [(1e3, 1e-2, 1e-6, 0), (1, 1, 1e100, 0), (0.1, 7, 1, 273.15)])
def test_units(a, b, c, offset):
    u, steps = field()
    result = estimate(u * c + offset, dx=steps["dx"] * a, dt=steps["dt"] * b, at=AT * c + offset)
    assert result.sigma_sq / (c * c * a / b) == pytest.approx(plain().sigma_sq, rel=1e-3)
    assert result.diffusivity * b / a**2 == pytest.approx(plain().diffusivity, rel=1e-3)
    assert result.bandwidth / c == pytest.approx(plain().bandwidth, rel=1e-2)
    assert result.bandwidth > 0


def test_a_data_array_an_image_and_the_threads_change_nothing():
    u, steps = field()
    axes = {"x": steps["dx"] * np.arange(u.shape[1]), "time": steps["dt"] * np.arange(len(u))}
    assert estimate(xr.DataArray(u.T, axes, ("x", "time")), at=AT).sigma_sq == pytest.approx(plain().sigma_sq, 1e-4)
    image = (u * 5000 + 20_000).astype(np.uint16)
    one, two = estimate(image, threads=1), estimate(image.astype(float), threads=2)
    assert np.array_equal(one.simultaneous_upper, two.simultaneous_upper, equal_nan=True)


def test_no_difference_spans_a_gap_or_a_missing_value():
    u, steps = field()
    u = np.concatenate([u[800:], np.full_like(u[:1], np.nan), u[50:800]])
    u[np.random.default_rng(1).random(u.shape) < 0.02], u[:, 20] = np.nan, -999
    assert_right(estimate(u, **steps, at=AT), sine(AT) ** 2, 0.08)


def test_a_wild_value_does_not_bend_the_curve():
    u, steps = field()
    u = u.copy()
    u[700, 30] += 3
    curve = estimate(u, **steps, at=AT).sigma_sq
    assert np.all((plain().simultaneous_lower < curve) & (curve < plain().simultaneous_upper))


def test_a_dead_sensor_and_fixed_offsets_do_not_pass_for_noise():
    u, steps = field()
    u = u + 0.02 * (-1) ** np.arange(u.shape[1])
    u[:, 30] = 0.3
    result = estimate(u, **steps, at=AT)
    assert_right(result, sine(AT) ** 2, 0.1)
    assert "left out: 1 of 64" in result.notes[-1]


def test_values_of_u_without_data_get_no_estimate():
    (u, dx, dt), at = solve(lambda u, x, t: 0.3, boundary="periodic", paths=2, frames=500, u0=0), [-5, 0, 5, 10, 15]
    u[1] += 10
    result = estimate(u, dx=dx, dt=dt, axes="path,time,x", at=at)
    assert np.isnan(result.sigma_sq).tolist() == np.isnan(result.upper).tolist() == [True, False, True, False, True]


def test_a_known_diffusivity_narrows_the_band_and_a_wrong_one_is_rejected():
    u, steps = field(courant=4, steps=16)
    free, known = estimate(u, **steps, at=AT), estimate(u, **steps, at=AT, diffusivity=0.5)
    assert (known.diffusivity, known.diffusivity_interval) == (0.5, None)
    assert np.mean(known.upper / known.lower) < np.mean(free.upper / free.lower)
    assert not estimate(u, **steps, diffusivity=2).fits


def test_what_a_file_records_of_its_sigma_and_its_scheme_is_not_used():
    simulated = sherate.simulate("sigma5", nx=64, t_end=0.2, rng=0)
    bare = estimate(simulated.u[0], dx=simulated.dx, dt=simulated.dt)
    assert np.array_equal(estimate(simulated).sigma_sq, bare.sigma_sq, equal_nan=True)


def other_fields():
    rng, (t, x) = np.random.default_rng(2), np.ogrid[:1000, :48]
    noise = rng.standard_normal((1000, 48))
    yield "neither white nor Riesz", lambda: field(colour=lambda k: k**0.7)[0]
    yield "do not fade as heat does", lambda: field(order=1.0, courant=2, steps=8)[0]
    yield "depends on position", lambda: field(lambda u, x, t: 0.5 + 0.3 * x, boundary="periodic")[0]
    yield "depends on time", lambda: field(lambda u, x, t: 0.5 + 0.3 * t)[0]
    yield "jumps", lambda: field(lambda u, x, t: 2.0 * (rng.random(u.shape) < 0.1))[0]
    yield "wild spikes", lambda: field()[0][:1000, :48] + 30 * noise * (rng.random(noise.shape) < 0.005)
    yield "differ in gain", lambda: field()[0][:1000, :48] * (1 + 0.2 * noise[0])
    yield "no solver or sensor", lambda: field()[0][3:] + field()[0][:-3]
    yield "smooth field under a sensor", lambda: np.sin(x / 15 - t / 100) + 0.02 * noise
    yield "sampled too coarsely", lambda: noise.cumsum(1)
    yield "no noise", lambda: 1.0 * x + 0 * t


@pytest.mark.parametrize(
    ("reason", "make"), list(other_fields()), ids=lambda value: value if value == str(value) else ""
)
def test_other_fields_are_rejected_with_their_reason_and_no_curve(reason, make):
    result = estimate(make())
    assert result.model_check.verdict == "rejected"
    assert reason in result.model_check.reason
    assert result.sigma_sq.size == 0
    assert result.diffusivity is None


def test_a_rejected_field_can_be_forced():
    forced = estimate(np.random.default_rng(3).standard_normal((60, 24, 24)), axes="time,x,y", force=True)
    assert not forced.fits
    assert np.isfinite(forced.sigma_sq).any()
    assert forced.model is None


def test_records_of_unequal_lengths_give_one_estimate():
    (long, steps), (short, _) = field(frames=4000), field(seed=1, frames=700)
    alone, both = (estimate(data, **steps, at=AT) for data in (short, [short[:, :50], long]))
    assert_right(both, sine(AT) ** 2, 0.04)
    assert both.points > 5 * alone.points
    with pytest.raises(InputError, match="Record 2 differs from the first in its dt"):
        estimate([sherate.as_field(short, dt=1), sherate.as_field(long, dt=2)])


def test_the_fitted_model_can_be_simulated_and_gives_itself_back():
    u, steps = field(drift=3, boundary="periodic", reaction=lambda u: 40 * (0.5 - u), frames=4000)
    first = estimate(u, **steps)
    model, at = pickle.loads(pickle.dumps(first.model)), np.linspace(0.35, 0.65, 7)
    assert model.sigma(first.u) ** 2 == pytest.approx(first.sigma_sq, rel=2e-3)
    assert model.reaction(u=first.u) == pytest.approx(first.reaction.f, abs=0.02 * np.ptp(first.reaction.f))
    grid = {"nx": 64, "length": 2, "boundary": "periodic", "u0": 0.5, "t_end": 4000 * steps["dt"], "frames": 4001}
    second = estimate(sherate.simulate(model, **grid, rng=0), at=at)
    assert_right(second, model.sigma(at) ** 2, 0.05, first.diffusivity)
    assert (second.drift, second.decay) == pytest.approx((first.drift, first.decay), rel=0.15)


@pytest.mark.parametrize("model", [{"nx": 128}, {"nx": 128, "beta": 0.5}, {"nx": 32, "beta": 0.5, "dim": 2}])
def test_the_papers_method_is_unbiased_for_a_constant(model):
    simulated = sherate.simulate("2", u0=1, t_end=0.5, frames=model["nx"] ** 2 // 2 + 1, paths=2, rng=0, **model)
    result = estimate(simulated, method="paper", at=[0.5])
    assert result.fits, result.model_check.reason
    assert result.h == result.eps == pytest.approx(simulated.dx)
    assert abs(result.sigma_sq[0] - 4) < (result.upper - result.lower)[0] < 1.5
    assert result.simultaneous_upper > result.upper


def test_the_papers_method_finds_the_diffusivity_of_a_bare_array():
    u, steps = field(lambda u, x, t: 2, diffusivity=2, u0=0, frames=6000)
    result = estimate(u, **steps, method="paper", h=2 * steps["dx"], at=[0.0])
    assert result.diffusivity == pytest.approx(2, rel=0.05)
    assert result.sigma_sq[0] == pytest.approx(4, rel=0.25)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((100, 50)), {}, "only 1 different values"),
        (1e160 * np.arange(2500.0).reshape(50, 50), {}, "would not fit in a float"),
        (np.eye(5), {}, "5 frames of 5 sites"),
        (np.arange(144).reshape(12, 12), {}, "give a field with"),
        (np.eye(50), {"method": "papers"}, "did you mean 'paper'"),
        (np.eye(50), {"h": 2}, "add --method paper"),
        (np.eye(50), {"method": "paper", "h": 1.5}, "whole number of cells"),
        (np.eye(50), {"method": "paper", "beta": 2}, "beta"),
        (np.eye(50), {"diffusivity": "1+x"}, "not one positive number"),
        (np.eye(50), {"diffusivity": -1}, "iffusivity"),
        (np.eye(50), {"confidence": 95}, "between 0 and 1"),
        (np.eye(50), {"at": [np.nan]}, "NaN"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(InputError, match=message):
        estimate(data, **options)
