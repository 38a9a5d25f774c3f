"""The local method's parts, each against a slow and obvious twin or an exact value."""

import math

import numpy as np
import pytest
from scipy import special, stats

from sherate.estimation.local.correlations import BANDS, correlate
from sherate.estimation.local.curve import classify
from sherate.estimation.local.footprint import Footprint, footprint
from sherate.estimation.local.matching import COURANT, DRIFT, LEVEL, SENSOR, Match, Matcher
from sherate.estimation.local.residual import Residual, fit_residual
from sherate.estimation.local.sample import draw_sample, settling_time
from sherate.estimation.local.sensor import sensor_by_contrast
from sherate.estimation.local.solvers import EXACT, EXPLICIT, IMPLICIT, Solver
from sherate.estimation.local.tally import BINS, Tally, tally
from sherate.model.field import Field
from sherate.model.grid import Grid
from sherate.model.noise import White
from sherate.model.operator import Operator
from sherate.stats.smoothing import _AMPLITUDES, posterior, prior_shapes
from sherate.theory.lattice import Lattice, filter_variance
from validation.fields import solve


def as_paths(u):
    return Field.of(u, dt=1.0, axes=(np.arange(u.shape[2], dtype=float),))


def matcher_for(residual, tile):
    return Matcher(correlate([residual.split(tile)[1]], residual), None, None)


def predicted(matcher, solver, **values):
    covariances, derived = matcher.predict(solver, {name: np.array([[value]]) for name, value in values.items()})
    return covariances[0], derived[0]


def test_the_heat_stencil_spreads_as_heat_does_from_a_linear_interpolant():
    taps = Residual.of_heat(3.0).taps
    offsets = np.arange(taps.size) - taps.size // 2
    assert (taps.sum(), taps @ offsets, taps @ offsets**2) == pytest.approx((1, 0, 6 + 1 / 6), abs=5e-3)


def test_single_explicit_steps_give_the_three_point_stencil():
    u, _, _ = solve(lambda u, x, t: 1, courant=0.2, steps=1)
    assert fit_residual(draw_sample(as_paths(u))).taps == pytest.approx([0.2, 0.6, 0.2], abs=0.01)


@pytest.mark.parametrize(("steps", "stride"), [(1, 1), (3, 1), (4, 2)])
def test_the_gain_is_the_lattices_exact_variance_of_the_residual(steps, stride):
    residual, dt = Residual(np.array([0.05, 0.2, 0.5, 0.2, 0.05])), 0.3 / stride**2
    lattice = Lattice(Operator.parse(1, 0, dim=1), Grid(256 * stride, 256, 1, "periodic"), dt, White(), steps, stride)
    matcher = matcher_for(residual, np.random.default_rng(0).standard_normal((200, 40)))
    _, derived = predicted(matcher, Solver(EXPLICIT, steps, stride), **{COURANT: math.log(steps * dt), LEVEL: 0})
    assert math.exp(derived[1]) * steps * dt == pytest.approx(filter_variance(residual.filter, lattice, t0=1e5), 1e-3)


@pytest.mark.parametrize(
    ("solver", "settings"),
    [
        (Solver(IMPLICIT, 1), {"stepper": "implicit", "steps": 1}),
        (Solver(EXACT, 1, 2, spectral=True), {"stepper": "exact", "spectral": True, "steps": 1, "stride": 2}),
        (Solver(EXPLICIT, 3), {"steps": 3, "drift": 8}),
    ],
)
def test_a_solvers_covariances_are_those_of_its_fields_within_their_errors(solver, settings):
    """The stencil is far from the best, so that every lag has a covariance to get right."""
    u, dx, dt = solve(lambda u, x, t: 1, courant=0.8, boundary="periodic", frames=3000, **settings)
    tile = u[0, 500:] + 0.05 * np.random.default_rng(1).standard_normal(u[0, 500:].shape)
    matcher = matcher_for(Residual(np.array([0.1, 0.8, 0.1])), tile)
    found = matcher.correlations
    values = {COURANT: math.log(0.8), LEVEL: math.log(dt / dx / found.scale), SENSOR: 0.05**2 / found.scale}
    model, _ = predicted(matcher, solver, **values, **{DRIFT: settings.get("drift", 0) * dt / dx})
    misfit = np.sum((found.weights @ (model - found.values).ravel()) ** 2)
    assert stats.chi2.ppf(1e-4, matcher.freedom) < misfit < stats.chi2.isf(1e-4, matcher.freedom)


def test_covariances_skip_missing_values_and_equal_the_direct_sums():
    rng = np.random.default_rng(2)
    r = rng.standard_normal((300, 30)).cumsum(1) * 0.2 + rng.standard_normal((300, 30))
    r[rng.random(r.shape) < 0.1] = np.nan
    found = correlate([r], Residual(np.array([0.25, 0.5, 0.25])))
    s = r[:, 1:] - found.whitening * r[:, :-1]
    direct = sum(np.nanmean(s[:-lag, :-2] * s[lag:, 2:]) for lag in range(BANDS[3], BANDS[4]))
    assert found.values[3, found.offsets == 2] * found.scale == pytest.approx(direct)
    assert found.variance * found.scale == pytest.approx(np.nanmean(r**2))


def test_correlated_residuals_inflate_the_variance_by_their_squared_correlations():
    noise = np.random.default_rng(3).standard_normal((2000, 101))
    found = correlate([noise[:, 1:] + noise[:, :-1]], Residual(np.array([0.25, 0.5, 0.25])))
    assert found.inflation == pytest.approx(1 + 2 * 0.5**2, abs=0.05)


def exact_match(solver, courant):
    return Match(solver, {}, {}, {}, 0, 0, np.array([math.log(courant), 0, 0, 0]), np.zeros((4, 4)))


def test_one_explicit_step_feels_sigma_at_its_own_site_in_the_earlier_frame():
    shares = footprint(exact_match(Solver(EXPLICIT, 1), 0.2), Residual(np.array([0.2, 0.6, 0.2]))).shares
    assert shares == pytest.approx(np.array([[0, 1, 0], [0, 0, 0]]), abs=1e-6)


def test_the_equation_feels_sigma_two_thirds_through_the_frame_and_a_third_of_courant_around():
    """The squared heat kernel at age s has mass s^-1/2 and variance c s."""
    residual = Residual.of_heat(30.0)
    shares = footprint(exact_match(Solver(EXACT, 1, 2), 30.0), residual).shares
    offsets = np.arange(-residual.reach, residual.reach + 1)
    assert (shares[1].sum(), shares.sum(0) @ offsets**2) == pytest.approx((2 / 3, 10), rel=0.05)
    later, offset = Footprint(shares).draw(np.arange(5000))
    assert (later.mean(), np.mean(offset**2)) == pytest.approx((shares[1].sum(), shares.sum(0) @ offsets**2), rel=0.02)


def test_the_tally_equals_histograms_across_blocks_and_gaps():
    rng = np.random.default_rng(4)
    u = rng.standard_normal((2, 5000, 60))
    u[:, 100], u[0, 4368, 7] = np.nan, np.nan
    field, residual = as_paths(u), Residual(np.array([0.3, 0.5, 0.2]))
    sample = draw_sample(field)
    found = tally(field, sample, residual, Footprint(np.array([[0, 0, 0], [0, 0, 1.0]])), 2.0, 1)
    before, after = u[:, sample.start : -1], u[:, sample.start + 1 :]
    mean = 0.3 * before[..., :-2] + 0.5 * before[..., 1:-1] + 0.2 * before[..., 2:]
    r, felt = (after[..., 1:-1] - mean) / 2, after[..., 2:]
    known = ~np.isnan(r + felt)
    for column, power in enumerate((0, 1, 2, 4)):
        direct = np.histogram(mean[known], found.edges, weights=r[known] ** power)[0]
        assert found.powers.sum((0, 1))[:, column] == pytest.approx(direct, abs=1e-6)
    assert found.felt.shape == (BINS, BINS)
    assert np.array_equal(found.felt, np.histogram2d(mean[known], felt[known], found.edges)[0])


def test_the_sample_is_bounded_and_spread_over_the_record():
    frames = 60_000
    field = as_paths(np.broadcast_to(np.arange(frames, dtype=float)[:, None], (1, frames, 100)))
    tiles = draw_sample(field).tiles
    assert sum(tile.size for tile in tiles) == pytest.approx(2**21, rel=0.02)
    assert stats.kstest([tile.mean() / frames for tile in tiles], "uniform").statistic < 0.04


def test_more_is_dropped_when_the_start_is_further_from_equilibrium():
    starts = [settling_time(as_paths(solve(lambda u, x, t: 0.1, u0=u0, steps=4)[0])) for u0 in (0, 1, 600)]
    assert starts[0] <= 8 < starts[1] < starts[2] <= 256


def test_contrast_finds_the_sensors_variance():
    u, _, _ = solve(lambda u, x, t: 0.6 + 0.4 * np.sin(3 * u), courant=1.6, steps=4, frames=4000, length=3)
    residual = Residual.of_heat(1.6)
    for variance in (0, 0.04):
        tile = u[0] + math.sqrt(variance) * np.random.default_rng(5).standard_normal(u[0].shape)
        found, error = sensor_by_contrast([residual.split(tile)], residual)
        assert abs(found - variance) < 3 * error < 0.02


def test_the_posterior_of_one_prior_is_the_textbook_one(monkeypatch):
    monkeypatch.setattr("sherate.stats.smoothing._AMPLITUDES", _AMPLITUDES[18:19])
    rng = np.random.default_rng(6)
    design, data, shape = rng.standard_normal((40, 12)), rng.standard_normal(40), prior_shapes([np.arange(12.0)])[9]
    covariance = np.linalg.inv(design.T @ design + np.linalg.inv(_AMPLITUDES[18] * shape + 1e6))
    found = posterior(design, data, [shape])
    assert found.covariance == pytest.approx(covariance, abs=1e-6)
    assert found.cautious_covariance == pytest.approx(covariance, abs=1e-6)
    assert found.mean == pytest.approx(covariance @ design.T @ data, abs=1e-6)


def test_the_sensors_variance_is_taken_out_of_the_values_felt():
    edges = np.linspace(-3, 3, BINS + 1)
    centres, powers = (edges[1:] + edges[:-1]) / 2, np.ones((1, 1, BINS, 1)) * [1000, 0, 1000, 3000]
    felt = 1000 * special.softmax(-((centres - 0.1 * centres[:, None]) ** 2) / (2 * 0.25), axis=1)
    felt = classify(Tally(edges, centres, powers, felt, 1.0), 1.0, sensor=0.09).felt
    assert felt @ centres == pytest.approx(0.1 * centres, abs=1e-4)
    assert felt @ centres**2 - (felt @ centres) ** 2 == pytest.approx(0.25 - 0.09, abs=1e-3)
