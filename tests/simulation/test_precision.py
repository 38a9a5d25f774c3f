"""float64 is double precision throughout, and float32 loses no more than its own rounding."""

import math

import numpy as np
import pytest
from scipy.optimize import minimize

from sherate import BlowUpError, simulate, stream

EPS = float(np.finfo(np.float32).eps)


def test_an_optimiser_finds_a_parameter_of_sigma():
    def path(p):
        return simulate(f"0.6+{float(p)!r}*sin(2*u)", nx=32, t_end=0.1, u0=1, frames=11, rng=0).u

    data = path(0.3)
    fit = minimize(lambda p: np.sum((path(p[0]) - data) ** 2), [0.35])
    assert fit.x[0] == pytest.approx(0.3, abs=1e-6)


def test_float32_does_not_freeze():
    u = simulate(0, u0="300+sin(2*pi*x)", boundary="periodic", t_end=0.2, dtype="float32", frames=2).u
    assert u.dtype == np.float32
    assert np.ptp(u[0, 1]) / 2 == pytest.approx(math.exp(-2 * math.pi**2 * 0.2), abs=300 * EPS)


@pytest.mark.parametrize(
    ("sigma", "settings"),
    [
        (1e-5, {"u0": "300+sin(2*pi*x)"}),
        (1, {"u0": "1e5+10*sin(2*pi*x)"}),
        ("abs(u-300)/1000", {"u0": "300+sin(2*pi*x)"}),
        (0, {"u0": 300, "reaction": 0.1}),
        (0, {"u0": "1+sin(2*pi*x)", "diffusivity": 1e-4, "dt": 1e-5}),
        ("1+1e6*(exp(1e-6*sin(u))-1)/2", {}),
        ("sigma3", {"u0": "273+sin(2*pi*x)"}),
        ("sigma3", {}),
    ],
)
def test_float32_follows_float64(sigma, settings):
    run = {"nx": 256, "boundary": "periodic", "t_end": 0.05, "frames": 2, "rng": 0} | settings
    single, double = simulate(sigma, dtype="float32", **run).u, simulate(sigma, **run).u
    np.testing.assert_allclose(single, double, rtol=0, atol=20 * EPS * abs(double).max())


def test_a_value_that_float32_cannot_hold_is_refused():
    with pytest.raises(BlowUpError, match="float32 cannot hold"):
        simulate(0, u0=1e39, nx=8, dtype="float32")


@pytest.mark.parametrize("whole", [np.int8, np.uint8, np.int16])
def test_numpy_numbers_act_as_pythons(whole):
    counts = {"nx": 120, "frames": 101, "paths": 3, "stride": 2, "dim": 2, "rng": 7, "length": 100, "t_end": 100}
    model = {"u0": 100, "diffusivity": 2, "drift": 1, "reaction": 3, "correlation_length": 5, "dt": None}
    given = {name: value and whole(value) for name, value in (counts | model).items()}
    assert stream(whole(2), **given).provenance == stream(2, **counts, **model).provenance


def test_narrow_floats_act_as_pythons():
    reals = {"t_end": 0.25, "dt": 2.0**-12, "length": 3.0, "beta": 0.5, "diffusivity": 0.5, "u0": 1.0}
    narrow = simulate(1, nx=np.int16(50), frames=np.int16(101), rng=0, **{k: np.float16(v) for k, v in reals.items()})
    np.testing.assert_array_equal(narrow.u, simulate(1, nx=50, frames=101, rng=0, **reals).u)
