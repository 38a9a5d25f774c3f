"""Fields one step off the plain equation. Each invites a confident wrong curve, a wrong cause or a rejection."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage, signal

import sherate
from sherate.model.sigma import as_sigma
from validation.accuracy import run
from validation.complications import Recipe, make
from validation.fields import solve

LINE = {"courant": 0.8, "steps": 8, "sites": 128, "length": 12.8, "frames": 2000, "boundary": "periodic"}


def line(sigma=lambda u, x, t: 0.6, **settings):
    u, dx, dt = solve(sigma, **LINE | settings)
    return u[0], {"dx": dx, "dt": dt}


def holds(result, truth):
    """Whether the truth is within 1.5 simultaneous bands, which chance breaks about once in 10,000."""
    known = ~np.isnan(result.sigma_sq)
    reach = np.log(result.simultaneous_upper / result.sigma_sq)
    return known.any() and np.all((np.abs(np.log(result.sigma_sq / truth(result.u))) < 1.5 * reach)[known])


def assert_right(result, truth, widest):
    assert result.fits, result.model_check.reason
    assert holds(result, truth)
    assert np.nanmedian(result.upper / result.sigma_sq) < 1 + widest


def assert_constant(result, value, widest):
    assert_right(result, lambda u: value, widest)
    assert result.constant_p_value > 0.001


def assert_within(interval, truth, widest):
    """The interval, stretched by half about its middle, holds the truth; and it is narrower than `widest`."""
    low, high = interval
    assert abs(truth - (low + high) / 2) < 0.75 * (high - low) < 0.75 * widest


def sine(u, x=0, t=0):
    return 0.6 + 0.3 * np.sin(2 * u)


@pytest.mark.parametrize("rate", [1, 10])
def test_a_bistable_reaction(rate):
    u, steps = line(reaction=lambda u: rate * (u - u**3), u0=0)
    result = sherate.estimate(u, **steps)
    assert_constant(result, 0.36, 0.1)
    found = result.reaction
    assert np.all(np.abs(found.f - rate * (found.u - found.u**3)) < found.upper - found.lower)
    assert np.median(found.upper - found.lower) < np.ptp(found.f) / 4


def test_shot_noise():
    u, steps = line()
    counts = np.random.default_rng(0).poisson(200 + 60 * (u - u.mean()).clip(-3))
    result = sherate.estimate(counts, **steps)
    assert_constant(result, 0.36 * 60**2, 0.15)
    assert result.sensor.variance_slope == pytest.approx(1, rel=0.15)
    assert result.sensor.variance == pytest.approx(result.sensor.at, rel=0.1)


def test_a_diffusivity_that_triples_along_x_with_a_source():
    recipe = Recipe("constant", frames=2000, boundary="neumann", pattern=1.5, extras={"profile": 0.5})
    result = run(recipe, *make(recipe))
    assert_constant(result, recipe.sigma_sq(0.0), 0.06)
    profile = result.diffusivity_profile
    assert np.all(np.abs(profile.a - np.linspace(0.25, 0.75, 128))[8:-8] < (profile.upper - profile.lower)[8:-8])
    assert np.median(profile.upper / profile.lower) < 1.2
    assert result.reaction is None
    assert sherate.simulate(result.model, nx=32, length=12.7, t_end=0.01, frames=2, u0=0).u.shape == (1, 2, 33)


def test_offsets_between_sensors():
    u, steps = line(sine)
    result = sherate.estimate(u + 0.4 * np.random.default_rng(0).standard_normal(128), **steps)
    assert_right(result, lambda u: sine(u) ** 2, 0.2)  # the offsets' smooth part cannot be known
    assert result.sensor.offsets == pytest.approx(0.4, rel=0.2)


def test_saturation_in_a_tiff(tmp_path):
    u, steps = line()
    tifffile.imwrite(tmp_path / "a.tif", np.minimum(4095 + 500 * (u - np.quantile(u, 0.99)), 4095).round().astype("u2"))
    result = sherate.estimate(tmp_path / "a.tif", **steps)
    assert_constant(result, 0.36 * 500**2, 0.04)
    assert result.sensor.saturation == (4095,)


def test_every_sixteenth_site():
    result = sherate.estimate(sherate.simulate("0.6+0.3*sin(2*u)", u0=1, stride=16, rng=0))
    assert_right(result, lambda u: sine(u) ** 2, 0.1)
    assert result.sensor_noise == 0


def test_another_solvers_every_eighth_site():
    recipe = Recipe(sites=64, frames=1500, courant=0.2, stride=8, steps=40)
    result = run(recipe, *make(recipe))
    assert_right(result, recipe.sigma_sq, 0.08)
    assert result.sensor_noise == 0


def test_a_recorded_beta_near_1():
    result = sherate.estimate(sherate.simulate(1, nx=128, beta=0.95, rng=0))
    assert_constant(result, 1, 0.1)
    assert (result.noise.kind, result.noise.beta) == ("Riesz", 0.95)


def test_the_papers_method_neither_assumes_a_nor_trusts_beta():
    made = sherate.simulate(1, nx=128, beta=0.5, diffusivity=0.1, u0=0, t_end=0.5, frames=2049, rng=0)
    bare = {"data": made.u[0], "dx": made.dx, "dt": made.dt, "method": "paper", "h": 2 * made.dx, "at": [0.0]}
    result = sherate.estimate(**bare, beta=0.5)
    assert_within(result.diffusivity_interval, 0.1, 0.02)
    assert abs(result.sigma_sq[0] - 1) < (result.upper - result.lower)[0] < 1
    assert "not the 0.8 given" in sherate.estimate(**bare, beta=0.8).model_check.reason


def test_the_papers_method_does_not_ignore_a_reaction():
    u, steps = line(reaction=lambda u: 10 * (u - u**3), u0=0)
    assert "It has a reaction" in sherate.estimate(u, **steps, method="paper").model_check.reason


def test_a_sigma_that_is_not_resolved():
    result = sherate.estimate(sherate.simulate("sigma7", nx=128, rng=0))
    assert "sigma is not resolved" in result.model_check.reason


@pytest.mark.parametrize("courant", [0.1, 0.8])
def test_sensors_off_their_stated_places_and_at_them(courant):
    u, steps = line(sine, sites=512, courant=courant * 64, steps=16, stepper="exact", frames=1000)
    places = 4 + 8 * np.arange(64) + np.random.default_rng(0).integers(-3, 4, 64)
    off = sherate.estimate(u[:, places], dx=8 * steps["dx"], dt=steps["dt"])
    assert not off.fits or holds(off, lambda u: sine(u) ** 2)
    table = pd.DataFrame(u[:, places], steps["dt"] * np.arange(len(u)), steps["dx"] * places)
    assert_right(sherate.estimate(table), lambda u: sine(u) ** 2, 0.15)


@pytest.mark.parametrize("steps", [2, 32])
def test_the_papers_own_step_with_an_even_stride_as_a_bare_array(steps):
    made = sherate.simulate(1, nx=128, dt=1 / 128**2, t_end=2048 * steps / 128**2, frames=2049, stride=2, u0=0, rng=0)
    result = sherate.estimate(made.u[0], dx=made.dx, dt=made.dt)
    assert "comes out doubled" in " ".join([result.model_check.reason, *result.notes])


def test_particles_whose_positions_a_camera_has_averaged():
    """u counts the particles left of x, so a = D. The exposure makes the first lag give only two thirds of D."""
    rng, cells, diffusivity = np.random.default_rng(0), 128, 0.55
    steps = np.sqrt(2 * diffusivity / 10) * rng.standard_normal((1000, 4000))
    seen = (rng.uniform(0, cells, 4000) + steps.cumsum(0)).reshape(100, 10, -1).mean(1) % cells
    counts = np.array([np.bincount(frame.astype(int), minlength=cells) for frame in seen])
    u = (counts - 4000 / cells).cumsum(1)
    result = sherate.estimate(u - u.mean(1, keepdims=True))
    assert result.fits, result.model_check.reason
    low, high = result.diffusivity_interval
    assert low < diffusivity < high < 2 * low


@pytest.mark.parametrize("courant", [16, 32])
def test_long_implicit_steps(courant):
    u, steps = line(sine, courant=courant, steps=1, stepper="implicit", length=3, boundary="dirichlet")
    assert_right(sherate.estimate(u, **steps), lambda u: sine(u) ** 2, 0.15)


def test_a_sigma_that_vanishes():
    result = sherate.estimate(sherate.simulate("sqrt(max(u,0))", rng=0), at=np.linspace(0.2, 4, 20))
    assert_right(result, lambda u: u, 0.1)


def test_the_papers_own_run():
    result = sherate.estimate(sherate.simulate("sigma3", dt=1 / 512**2, rng=0))
    assert_right(result, lambda u: as_sigma("sigma3")(u) ** 2, 0.4)  # the two interleaved fields blur it


def test_a_code_for_a_missing_value_is_named(tmp_path):
    u, steps = line(sites=16, length=1.6, frames=400)
    u = u.round(2) + 12
    u.ravel()[np.random.default_rng(0).choice(u.size, 9)] = 85
    assert "give --missing 85" in sherate.estimate(u, **steps).model_check.reason
    assert_constant(sherate.estimate(u, **steps, missing=85), 0.36, 0.3)


def test_conserved_noise_is_named():
    rng, u, frames = np.random.default_rng(0), np.full(128, 50.0), []
    for step in range(8000):
        flux = np.sqrt(0.1 * (u + np.roll(u, 1))) * rng.standard_normal(128) - 0.1 * (u - np.roll(u, 1))
        u = u + flux - np.roll(flux, -1)
        frames += [u] * (step % 8 == 0)
    assert "conserved noise" in sherate.estimate(np.array(frames)).model_check.reason


def test_a_film_with_a_matrix_smooth_noise_and_a_reaction():
    extras = {"matrix": (0.3, 0.25), "short range": 1.5, "reaction": ("bistable", 0.03)}
    recipe = Recipe(dim=2, sites=64, frames=250, courant=0.3, steps=4, extras=extras)
    result = run(recipe, *make(recipe))
    assert_right(result, recipe.sigma_sq, 0.1)
    assert_within(result.diffusivity_interval, 0.5, 0.2)
    assert result.diffusivity_matrix / result.diffusivity == pytest.approx(
        np.array([[1.3, 0.25], [0.25, 0.7]]), abs=0.06
    )
    assert_within(result.noise.interval, 0.15, 0.02)
    assert result.reaction is not None
    assert sherate.simulate(result.model, nx=16, length=1.6, t_end=0.01, frames=2, u0=0).u.shape == (1, 2, 17, 17)


def test_a_bare_riesz_film():
    recipe = Recipe("constant", dim=2, sites=64, frames=200, courant=0.3, steps=4, extras={"Riesz": 0.7})
    result = run(recipe, *make(recipe))
    assert_constant(result, recipe.sigma_sq(0.0), 0.3)
    assert_within(result.noise.interval, 0.7, 0.25)


def test_three_dimensions():
    made = sherate.simulate(
        2, dim=3, nx=20, correlation_length=0, boundary="periodic", u0=0, t_end=0.05, frames=101, rng=0
    )
    assert_constant(sherate.estimate(made), 4, 0.1)


def test_a_diffusivity_that_depends_on_u_is_named():
    rng, u, frames = np.random.default_rng(0), np.zeros(128), []
    for step in range(12_000):
        flux = 0.1 * (1 + 0.7 * np.tanh((u + np.roll(u, 1)) / 2)) * (u - np.roll(u, 1))
        u = u + np.roll(flux, -1) - flux + 0.1 * rng.standard_normal(128)
        frames += [u] * (step % 8 == 0)
    assert "diffusivity depends on u" in sherate.estimate(np.array(frames)).model_check.reason


def test_noise_that_depends_on_the_place_is_not_a_sigma_that_varies_with_u():
    wave = np.sin(2 * np.pi * np.arange(128) / 128)
    u, steps = line(lambda u, x, t: 0.6 * (1 + 0.06 * wave), reaction=lambda u: 3 * wave - u)
    result = sherate.estimate(u, **steps)
    assert result.fits, result.model_check.reason
    assert not result.varies


def test_values_that_were_masked_for_being_high():
    u, steps = line()
    assert_constant(sherate.estimate(np.where(u > np.quantile(u, 0.9), np.nan, u), **steps), 0.36, 0.08)


def test_sensor_noise_that_was_smoothed_is_named():
    u, steps = line()
    noise = ndimage.gaussian_filter1d(np.random.default_rng(0).standard_normal(u.shape), 1, axis=1)
    assert "sensor's noise is correlated" in sherate.estimate(u + 0.15 * noise, **steps).model_check.reason


def test_a_sensor_that_lags_widens_the_band_or_is_rejected():
    u, steps = line()
    result = sherate.estimate(signal.lfilter([0.7], [1, -0.3], u, axis=0), **steps)
    assert not result.fits or holds(result, lambda u: 0.36)


def test_a_reaction_faster_than_a_frame_is_named():
    u, steps = line(reaction=lambda u: 60 * (u - u**3), u0=1, steps=16, frames=1000)
    assert "reaction is not resolved" in sherate.estimate(u, **steps).model_check.reason


@pytest.mark.parametrize("kind", ["flicker", "source"])
def test_a_step_that_a_whole_frame_takes_together(kind):
    u, steps = line(sine)
    t = np.arange(len(u))[:, None]
    common = 0.06 * np.random.default_rng(0).standard_normal(t.shape)
    if kind == "source":
        u, steps = line(lambda u, x, t: 0.6)
        common = 0.2 * np.sin(t / 2)
    result = sherate.estimate(u + common, **steps)
    assert_right(result, lambda u: (sine(u) if kind == "flicker" else 0.6) ** 2, 0.25)
    assert result.sensor.flicker == pytest.approx(np.diff(common, axis=0).std(), rel=0.2)


def test_records_that_differ_in_sigma_and_in_u_do_not_show_that_sigma_varies():
    (first, steps), (second, _) = line(frames=500), line(lambda u, x, t: 0.68, u0=8, seed=1, frames=500)
    result = sherate.estimate([first, second], **steps)
    assert not result.varies
    assert "not within them" in result.notes[-1]


def test_no_record_is_passed_over(monkeypatch):
    monkeypatch.setattr("sherate.estimation.local.sample._VALUES", 60_000)
    u, steps = line(frames=1800)
    records = np.split(u, 6)
    far = sherate.estimate([*records[:5], records[5] + 40], **steps, at=[40 + records[5].mean()])
    assert far.sigma_sq == pytest.approx([0.36], rel=0.1)
    assert "depends on time" in sherate.estimate([*records[:5], 1.5 * records[5]], **steps).model_check.reason
    assert sherate.estimate([u[:25], u[25:625]], **steps).frames_dropped <= 6
