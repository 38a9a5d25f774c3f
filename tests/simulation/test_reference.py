"""The kernel against the plain NumPy stepper, and both against the caller's own noise."""

import math
from itertools import pairwise

import numpy as np
import pytest

from sherate import InputError, Model, simulate, stream
from sherate.model.grid import BOUNDARIES, Grid
from sherate.simulation._jit import Layout, Normals, new_state
from sherate.simulation.reference import reference_step
from sherate.simulation.sheet import coarsen_noise, coloured, noise_shape, sheet_shape

NOISES = {"white": {"correlation_length": 0}, "Riesz": {"beta": 0.6}, "short range": {"correlation_length": 0.11}}
EQUATIONS = {
    1: {"diffusivity": "0.4+0.1*sin(x+t)", "drift": "x*t", "reaction": "u*(1-u)+cos(3*x+t)"},
    2: {"diffusivity": "0.5, 0.1*x; 0.2, 0.4+y*t", "drift": "1, -x", "reaction": "y*sin(u)-x*t"},
    3: {"diffusivity": "0.5, 0, 0.1; 0, 0.3, 0.1*z; 0.1, 0, 0.4", "drift": "y, 0, t", "reaction": "z*u-u**3"},
}
STEPS, DT = 7, 2e-5


def run_of(dim, boundary):
    nx, u0 = {1: (70, "1+sin(5*x)"), 2: (25, "1+x*y*y"), 3: (9, "x+y*z*z")}[dim]
    return {"nx": nx, "boundary": boundary, "u0": u0, "t_end": STEPS * DT, "dt": DT, "frames": STEPS + 1}


def assert_follows_the_reference(field, model, z):
    grid, u = field.provenance.grid, field.u[-1]
    for step in range(STEPS):
        expected = reference_step(model, grid, u[step], step * DT, DT, z[step])
        np.testing.assert_allclose(u[step + 1], expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("dim", EQUATIONS)
def test_the_kernel_equals_the_reference_on_given_noise(dim, boundary, noise):
    model, run = Model("sigma3", dim=dim, **EQUATIONS[dim], **NOISES[noise]), run_of(dim, boundary)
    z = np.random.default_rng(0).standard_normal(noise_shape(stream(model, paths=2, **run)))
    assert_follows_the_reference(simulate(model, noise=z, **run), model, z[-1])


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("dim", EQUATIONS)
def test_the_kernel_equals_the_reference_on_the_noise_that_it_draws(dim, boundary):
    model = Model("sigma3", dim=dim, correlation_length=0, **EQUATIONS[dim])
    field = simulate(model, paths=3, threads=1, rng=4, **run_of(dim, boundary))
    grid = field.provenance.grid
    layout, z = Layout(grid, np.dtype(float)), np.zeros((STEPS, *grid.shape))
    z[(..., *grid.free)] = layout.free_sites(Normals(STEPS * layout.span).draw(new_state(4, 2)).reshape(STEPS, -1))
    assert_follows_the_reference(field, model, z)


def test_a_python_sigma_takes_given_noise():
    model, run = Model(lambda u: 1 + math.sin(u) ** 2, **EQUATIONS[1]), run_of(1, "neumann")
    z = np.random.default_rng(1).standard_normal((1, STEPS, 70))
    assert_follows_the_reference(simulate(model, noise=z, **run), model, z[0])


def test_a_step_on_a_periodic_line_is_as_documented():
    z, dt, dx = np.random.default_rng(2).standard_normal((1, 1, 8)), 1e-3, 1 / 8
    u, later = simulate("u/3", reaction="-u**2", u0="1+x", nx=8, boundary="periodic", t_end=dt, noise=z).u[0]
    u_xx = (np.roll(u, 1) - 2 * u + np.roll(u, -1)) / dx**2
    np.testing.assert_allclose(later, u + dt * (u_xx / 2 - u**2) + u / 3 * z[0, 0] * math.sqrt(dt / dx), rtol=1e-14)


@pytest.mark.parametrize("boundary", ["dirichlet", "neumann"])
@pytest.mark.parametrize("noise", ["Riesz", "short range"])
def test_given_normals_get_the_exact_covariance(noise, boundary):
    noise, grid = Model(1, **NOISES[noise]).noise, Grid(12, boundary=boundary)
    responses = coloured(np.eye(*sheet_shape(noise, grid)), noise, grid)
    sites = np.arange(responses.shape[1])
    exact = noise.cell_covariance(sites, grid.dx)[abs(sites[:, None] - sites)] / noise.cell_variance(grid.dx)
    np.testing.assert_allclose(responses.T @ responses, exact, atol=1e-12)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("space", [2, 3])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_coarse_normals_are_independent_and_standard(boundary, space, dim):
    shape = (2, *Grid(6, dim=dim, boundary=boundary).shape)
    coarse = coarsen_noise(np.eye(math.prod(shape)).reshape(-1, *shape), space=space, time=2, boundary=boundary)
    assert coarse.shape[1:] == (1, *[6 // space + (boundary == "dirichlet")] * dim)
    responses = coarse.reshape(len(coarse), -1)
    np.testing.assert_allclose(responses.T @ responses, np.eye(responses.shape[1]), atol=1e-14)


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_coarsening_twice_is_coarsening_once(boundary):
    z = np.random.default_rng(3).standard_normal((2, 32, *Grid(8, boundary=boundary).shape))
    twice = coarsen_noise(coarsen_noise(z, boundary=boundary), boundary=boundary)
    np.testing.assert_allclose(twice, coarsen_noise(z, space=4, boundary=boundary), atol=1e-14)


@pytest.mark.parametrize(("noise", "rate"), [({}, 0.5), ({"correlation_length": 0.2}, 1)], ids=["white", "smooth"])
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_one_sheet_gives_the_strong_rate(boundary, noise, rate):
    """The mean square difference between neighbouring grids falls by 4^rate. The bound is 4 standard errors."""
    run = {"boundary": boundary, "u0": 0, "t_end": 1 / 32, "frames": 2} | noise
    z = np.random.default_rng(5).standard_normal(noise_shape(stream(1, nx=64, paths=100, **run)))
    fields = []
    for nx in (64, 32, 16):
        fields.append(simulate("1+sin(u)/2", nx=nx, noise=z, **run).u[:, 1])
        z = coarsen_noise(z, boundary=boundary)
    errors = []
    for fine, coarse in pairwise(fields):
        at_coarse = (fine[:, ::2] + fine[:, 1::2]) / 2 if boundary == "neumann" else fine[:, ::2]
        errors.append(np.sum((at_coarse - coarse) ** 2, axis=1) / (coarse.shape[1] - (boundary == "dirichlet")))
    standard_error = np.std(errors[1] / errors[1].mean() - errors[0] / errors[0].mean()) / 10 / math.log(4)
    found = math.log(errors[1].mean() / errors[0].mean(), 4)
    assert found == pytest.approx(rate, abs=4 * standard_error + 1 / 16)  # and a next term of the order of dx


@pytest.mark.parametrize(
    ("noise", "settings", "cause"),
    [
        (np.zeros((1, 64, 8)), {}, r"shape \(1, 64, 9\)"),
        (np.zeros((1, 64, 9)), {"beta": 0.5}, r"shape \(1, 64, 16\)"),
        (np.zeros((2, 64, 9)), {"paths": 3}, r"shape \(3, 64, 9\)"),
        (np.zeros((64, 9)), {}, "path, step, site"),
        (np.zeros((1, 8, 9)), {}, "8 steps of noise, is unstable"),
        (np.zeros((1, 64, 9)), {"dt": 1e-3}, "noise has 64 steps"),
        (np.zeros((1, 64, 9)), {"frames": 6}, "do not fall on"),
        (np.full((1, 64, 9), np.nan), {}, "not finite"),
        (np.ma.masked_all((1, 64, 9)), {}, "masked"),
        (np.zeros((1, 64, 9), complex), {}, "real numbers"),
    ],
)
def test_noise_that_does_not_fit_is_refused(noise, settings, cause):
    with pytest.raises(InputError, match=cause):
        stream(1, nx=8, t_end=0.5, noise=noise, **settings)


def test_noise_that_does_not_divide_is_refused():
    with pytest.raises(InputError, match="does not divide"):
        coarsen_noise(np.zeros((1, 8, 9)), boundary="periodic")
