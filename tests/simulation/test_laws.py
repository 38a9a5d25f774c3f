"""The simulator against known laws. A bound of 4 standard errors has a false-alarm rate of 6e-5."""

import numpy as np
import pytest
from scipy import stats

from sherate import simulate


def assert_mean(samples, expected, slack=0.0):
    assert abs(samples.mean() - expected) < 4 * samples.std() / np.sqrt(len(samples)) + slack


@pytest.mark.parametrize(("nx", "length"), [(32, 1), (64, 1), (128, 1), (32, 3), (64, 3), (128, 3)])
def test_the_stationary_variance_is_that_of_a_brownian_bridge(nx, length):
    # Frames L^2 / 2 apart have squares correlated by less than 1%; explicit Euler adds under dx / 4.
    field = simulate(1, nx=nx, length=length, u0=0, t_end=250 * length**2, frames=501, rng=0)
    assert_mean(field.u[0, 2:, nx // 2] ** 2, length / 4, slack=field.dx / 4)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("boundary", ["dirichlet", "neumann", "periodic"])
def test_the_covariance_for_constant_sigma(boundary, dtype):
    nx, a, t, paths = 12, 0.8, 0.05, 1500
    field = simulate(
        2, nx=nx, diffusivity=a, boundary=boundary, u0=0, t_end=t, frames=2, paths=paths, dtype=dtype, rng=1
    )
    u, dt = field.u[:, 1, 1:-1] if boundary == "dirichlet" else field.u[:, 1], field.settings["dt"]
    identity = np.eye(u.shape[1])
    padded = np.pad(
        identity, ((1, 1), (0, 0)), {"dirichlet": "constant", "neumann": "edge", "periodic": "wrap"}[boundary]
    )
    step, covariance = identity + a * dt * nx**2 * np.diff(padded, 2, axis=0), 0 * identity
    for _ in range(round(t / dt)):
        covariance = step @ covariance @ step.T + 4 * dt * nx * identity
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), u.T)
    excess = (whitened @ whitened.T / paths - identity) * np.sqrt(paths / (1 + identity))
    assert stats.chi2.sf(np.sum(np.triu(excess) ** 2), len(identity) * (len(identity) + 1) / 2) > 1e-4


def test_the_second_moment_for_linear_sigma():
    scale, t = 0.8, 0.5
    u = simulate(f"{scale}*u", nx=2**14, length=2**9, boundary="periodic", u0=1, t_end=t, frames=2, paths=40, rng=2).u[
        :, 1
    ]
    expected = 2 * np.exp(scale**4 * t / 4) * stats.norm.cdf(scale**2 * np.sqrt(t / 2))
    assert_mean(u.mean(1), 1)
    assert_mean((u**2).mean(1), expected, slack=scale**2 * expected / 32 / 4)  # the step's dx / 4 again


def test_the_mean_follows_the_noiseless_solution():
    u = simulate("sigma4", nx=32, t_end=0.1, frames=2, paths=400, rng=3).u[:, 1, 16]
    k = np.pi * np.arange(1, 20, 2)
    assert_mean(u, np.sum(24 / k * np.sin(k / 2) * np.exp(-(k**2) * 0.05)), slack=0.01)


def test_the_papers_step_doubles_the_variance():
    field = simulate(1, nx=32, dt=1 / 32**2, u0=0, t_end=500, frames=1001, rng=4)
    assert field.settings["dt"] == 1 / 32**2
    assert_mean(field.u[0, 2:, 16] ** 2, 0.5)


MANUFACTURED = {
    "moving wave": (
        1,
        "0.3+0.2*t",
        "1-t",
        "sin(x)",
        lambda t, x: np.exp(-0.3 * t - 0.1 * t * t) * np.sin(x + t - t * t / 2),
    ),
    "varying in x": (
        1,
        "1+0.5*cos(x)",
        "0.5*sin(x)",
        "sin(x)",
        lambda t, x: np.exp(-t) * np.sin(x),
    ),
    "mixed derivative": (
        2,
        "0.5, 0.2; 0.2, 0.3",
        "0.4, -0.1",
        "sin(x+2*y)",
        lambda t, x, y: np.exp(-2.5 * t) * np.sin(x + 2 * y + 0.2 * t),
    ),
    "varying in x, y and t": (
        2,
        "1+0.3*t*cos(x+y), 0.1; 0.1, 0.8",
        "0.3*t*sin(x+y), 0",
        "sin(x+y)",
        lambda t, x, y: np.exp(-2 * t) * np.sin(x + y),
    ),
    "three dimensions": (3, "0.2, 0.3, 0.5", "0", "sin(x+y-z)", lambda t, x, y, z: np.exp(-t) * np.sin(x + y - z)),
}


@pytest.mark.parametrize("name", MANUFACTURED)
def test_the_solver_is_of_second_order(name):
    dim, diffusivity, drift, u0, truth = MANUFACTURED[name]
    model = {"dim": dim, "diffusivity": diffusivity, "drift": drift, "u0": u0, "beta": 0.5, "boundary": "periodic"}
    errors = []
    for nx in (16, 32):
        field = simulate(0, nx=nx, length=2 * np.pi, t_end=0.5, dt=2.5 / nx**2, frames=2, **model)
        errors.append(abs(field.u[0, 1] - truth(0.5, *np.meshgrid(*field.axes, indexing="ij"))).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.1)
