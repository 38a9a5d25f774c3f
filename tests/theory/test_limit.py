import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import erf

from sherate import InputError
from sherate.estimation.window.window import Window
from sherate.model.grid import Grid
from sherate.model.noise import Riesz, White
from sherate.model.operator import Operator
from sherate.model.sigma import as_sigma
from sherate.numerics.richardson import extrapolate
from sherate.theory.exponents import CONSTANT, KINKED, SMOOTH, best_rho, sharp_exponent
from sherate.theory.lattice import Lattice, filter_variance
from sherate.theory.limit import Diffusion, variance_rate, window_polynomials
from sherate.theory.limit_mesh import profile, smoothness_between
from sherate.theory.limit_stencil import anisotropy_bias
from sherate.theory.setting import Setting


def test_the_variance_of_a_move_under_white_noise():
    assert variance_rate(White(), np.array([0.3])) == pytest.approx(1 / math.sqrt(math.pi * 0.3))


@pytest.mark.parametrize("eigenvalues", [[0.5], [1, 0.1], [0.5, 0.5, 0.5], [2, 0.5, 0.1]])
def test_the_variance_of_a_move_under_riesz_noise_is_its_definition(eigenvalues):
    beta, z = 0.4, np.random.default_rng(0).normal(size=(200_000, len(eigenvalues)))
    samples = (2 * z**2 @ eigenvalues) ** (-beta / 2) / (1 - beta / 2)
    found = variance_rate(Riesz(beta, dim=len(eigenvalues)), np.array(eigenvalues, float))
    assert abs(found - samples.mean()) < 4 * samples.std() / math.sqrt(len(samples))


def ornstein_uhlenbeck(sigma, finest, velocity=0.0):
    """G f = f'' - u f', which keeps the standard normal density, whatever g is."""
    mesh = profile(as_sigma(sigma), np.linspace(-8, 8.1, 800), 1.0).mesh(finest)
    u = mesh.u[None]
    return Diffusion(mesh, np.exp(-u * u / 2), np.ones(u.shape), -u, np.full(u.shape, velocity))


@pytest.mark.parametrize("variance", [0.3, 1e-3])
def test_the_diffusion_of_a_kink_is_mehlers_formula(variance):
    diffusion = ornstein_uhlenbeck("sqrt(1+abs(u))", math.sqrt(variance) / 128)
    change = diffusion.change(window_polynomials(White()), np.array([variance]), np.zeros(1))[0, 0]

    def mean_of_abs(s, v):
        mean, spread = v * math.exp(-variance * s**0.5 / 2), math.sqrt(-math.expm1(-variance * s**0.5))
        return spread * math.sqrt(2 / math.pi) * math.exp(-((mean / spread) ** 2) / 2) + mean * erf(
            mean / spread / 2**0.5
        )

    for v in np.array([0, 0.5, -1, 3]) * math.sqrt(variance):
        exact = quad(mean_of_abs, 0, 1, args=(v,))[0] - abs(v)
        assert np.interp(v, diffusion.mesh.u, change) == pytest.approx(exact, abs=0.003 * math.sqrt(variance))


def test_a_layer_far_below_rounding_has_its_exact_height_and_area():
    variance = 1e-36  # the layer is 1e-18 wide, at u = 2
    diffusion = ornstein_uhlenbeck("sqrt(1+abs(u-2))", 1e-20)
    change = diffusion.change(window_polynomials(White()), np.array([variance]), np.zeros(1))[0, 0]
    assert change.max() / math.sqrt(variance) == pytest.approx(0.8 * math.sqrt(2 / math.pi), rel=0.003)
    layer = abs(diffusion.mesh.u - 2) < 1e-6
    assert change[layer] @ diffusion.mesh.widths[layer] / variance == pytest.approx(2 / 3, rel=0.003)


def test_a_drifting_law_carries_sigma_along():
    diffusion = ornstein_uhlenbeck("sqrt(20+2*u)", 1, velocity=3.0)
    change = diffusion.change(window_polynomials(White()), np.array([1e-12]), np.array([0.01]))
    np.testing.assert_allclose(change, 2 * 3.0 * 0.01 / 2, rtol=1e-3)


@pytest.mark.parametrize(
    ("sigma", "smoothness"),
    [
        ("0.5+1/(1+u**2)", 2),
        ("1+sqrt(u*u+1e-8)", 2),
        ("1+max(u,0)**2", 2),
        ("1+abs(u-0.3)**1.5", 1.5),
        ("1+max(u-0.1,0)**1.25", 1.25),
        ("2+sin(u)+1e-4*abs(u)", 1),
        ("1+max(0,1e-4-abs(u-0.3123))", 1),
        ("1+0.5*exp(-((u-0.3123)/3e-4)**2)", 2),
        ("1+abs(sin(20*u))", 1),
        (lambda u: np.interp(u, [0, 1], [1, 2]), 1),
        ("1+abs(u)**0.9", 0),
        (lambda u: np.where(np.asarray(u) > 0.1, 1.0, 2.0), 0),
        ("1+max(u-9,0)", math.inf),
    ],
)
def test_smoothness_is_read_from_values_alone(sigma, smoothness):
    assert smoothness_between(as_sigma(sigma), -2, 2.1) == smoothness


def test_a_sigma_that_is_rough_everywhere_is_refused():
    noisy = as_sigma(lambda u: 2 + 1e-3 * np.sin(1e9 * np.asarray(u)))
    with pytest.raises(InputError, match="too rough"):
        profile(noisy, np.linspace(-2, 2, 100), 1.0)


@pytest.mark.parametrize("stencil", ["forward", "centred"])
def test_the_bias_of_an_anisotropic_diffusivity_is_that_of_the_filter_on_a_lattice(stencil):
    noise, h, eps, matrix = Riesz(0.5, dim=2), 2.0**-12, 2.0**-11, np.array([[0.6, -0.3], [-0.3, 0.4]])

    def bias(diffusivity, cells):
        dx, operator = h / cells, Operator.parse(diffusivity, dim=2)
        lattice = Lattice(operator, Grid(64 * cells, 64 * h, 2, "periodic"), dx * dx / 4, noise)
        variance = filter_variance(Window(h, eps, dx, lattice.dt, 2).filter(operator, stencil), lattice, t0=0.25)
        return variance / Setting(h, eps, noise).simple_sq - 1

    change = extrapolate([1 / 3, 1 / 6], [bias(matrix, cells) - bias(0.5, cells) for cells in (3, 6)], [2])
    assert anisotropy_bias(noise, matrix, h, eps, stencil) == pytest.approx(change, rel=0.05)


@pytest.mark.parametrize(
    ("noise", "smoothness", "rho", "exponent"),
    [
        (White(), KINKED, 4 / 5, 1 / 5),
        (White(), SMOOTH, 2 / 3, 1 / 3),
        (Riesz(0.5), KINKED, 4 / 5, 1.5 / 5),
        (Riesz(0.5, dim=2), KINKED, 8 / 9.5, 3 / 9.5),
        (White(), CONSTANT, 0, 1),
    ],
)
def test_the_best_rho_and_its_exponent(noise, smoothness, rho, exponent):
    assert best_rho(noise, p=math.inf, smoothness=smoothness) == pytest.approx(rho)
    assert sharp_exponent(noise, rho, p=math.inf, smoothness=smoothness) == pytest.approx(exponent)
