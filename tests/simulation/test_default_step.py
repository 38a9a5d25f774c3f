"""The default step keeps Euler's error small in a drift, in coefficients that change, and in a steep sigma."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

from sherate import InputError, simulate, stream


@pytest.mark.parametrize(
    ("diffusivity", "drift", "t_end", "spread", "shift"),
    [
        (0.001, 0.0625, 16, 0.016, 1.0),
        (0.001, "0.005*cos(8*pi*t)", 1 / 16, 0.001 / 16, 0.005 / (8 * math.pi)),
        ("0.001*(1+0.9*cos(8*pi*t))", 0, 1 / 8, 0.001 / 8, 0.0),
    ],
)
def test_a_wave_decays_and_moves_as_on_the_lattice(diffusivity, drift, t_end, spread, shift):
    """`spread` and `shift` are the integrals of a and b over the run."""
    nx, k = 32, 2 * math.pi
    run = {"u0": "cos(2*pi*x)", "nx": nx, "t_end": t_end, "boundary": "periodic", "frames": 2}
    u = simulate(0, diffusivity=diffusivity, drift=drift, **run).u[0, -1]
    exponent = -spread * (2 * nx * math.sin(k / nx / 2)) ** 2 + 1j * shift * nx * math.sin(k / nx)
    found = np.fft.rfft(u)[1] * 2 / nx / np.exp(exponent)
    assert abs(math.log(abs(found))) < 0.02 * abs(exponent.real)
    assert abs(np.angle(found)) < 0.02 * abs(exponent.imag) + 1e-12


@pytest.mark.parametrize("sigma", ["3*u", lambda u: np.where(u > 0, 3 * u, 0)])
def test_a_steep_sigma_keeps_the_field_positive_and_its_second_moment(sigma):
    nx, t_end = 256, 0.1
    run = {"nx": nx, "length": nx, "boundary": "periodic", "frames": 2}
    u = simulate(sigma, u0=1, t_end=t_end, paths=100, rng=0, **run).u[:, -1]
    # With dx = 1, the second moment at lag j follows c' = (second difference of c) + 9 c at lag 0.
    unit = np.eye(16)
    generator = np.roll(unit, 1, 0) + np.roll(unit, -1, 0) - 2 * unit + 9 * np.outer(unit[0], unit[0])
    exact, squares = expm(t_end * generator)[0].sum(), np.mean(u**2, axis=1)
    assert squares.mean() == pytest.approx(exact, abs=0.03 * exact + 4 * stats.sem(squares))  # with Euler's 3%
    assert np.mean(u < 0) < 1e-3


@pytest.mark.parametrize(
    ("sigma", "u0"),
    [
        *((f"sigma{number}", 6) for number in range(1, 8)),
        ("sqrt(max(u, 0))", 0),
        (lambda u: np.where(u > 0, 1, 2), 0),
        (lambda u: math.sqrt(u - 1), 6),
    ],
)
def test_a_mild_sigma_keeps_the_usual_step(sigma, u0):
    run = {"nx": 32, "u0": u0, "boundary": "neumann"}
    assert stream(sigma, **run).provenance.dt == stream(1, **run).provenance.dt


def test_a_root_of_sigma_does_not_stall_the_run():
    assert stream("sqrt(max(u, 0))", u0=1e-12, nx=32, frames=2).provenance.dt == pytest.approx(1e-6)


def test_a_run_that_is_too_long_names_what_shortens_its_step():
    with pytest.raises(InputError, match="since the diffusivity needs steps of"):
        stream(1, diffusivity="1+sin(1e8*t)/2", paths=10**6)
