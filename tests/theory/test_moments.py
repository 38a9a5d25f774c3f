"""The parts of the window sum's law, against their limits and against slow, obvious sums."""

import math

import mpmath
import numpy as np
import pytest
from scipy.special import j1

from sherate.model.noise import scale_free
from sherate.numerics.quadrature import gauss, panels
from sherate.theory import exponents
from sherate.theory.bessel_form import split_remainder
from sherate.theory.closed_form import context, precise_m_sq, solution_covariance
from sherate.theory.moments import window_moments
from sherate.theory.setting import Setting


def test_the_white_noise_bias_tends_to_its_constant():
    constant = (8 * (2 * math.sqrt(2) - 1) * math.sqrt(2 / math.pi) - 7) / 30
    for stencil in ("forward", "centred"):
        assert window_moments(2**-100, 2**-50, stencil=stencil).paper_bias * 2**50 == pytest.approx(constant, rel=1e-12)


@pytest.mark.parametrize(("beta", "dim"), [(None, 1), (0.5, 1), (0.5, 3)])
def test_tiny_biases_keep_their_relative_precision(beta, dim):
    setting = Setting(2.0**-100, 2.0**-40, scale_free(beta, dim))
    paper, simple, exact = (precise_m_sq(setting, kind, 60) for kind in ("paper", "simple", "exact"))
    found = window_moments(setting.h, setting.eps, beta=beta, dim=dim)
    assert found.paper_bias == pytest.approx(float((exact - paper) / paper), rel=1e-11, abs=0)
    assert found.simple_bias == pytest.approx(float((exact - simple) / simple), rel=1e-11, abs=0)


def test_the_second_moment_in_the_plane_matches_a_sum_over_directions():
    h, eps, beta, t0 = 0.25, 0.3, 0.5, 0.1

    rule, angles = panels(np.arange(0, 25.01, 0.125)), np.pi * np.arange(256)[:, None] / 128
    k, delta = rule.nodes**2, h**2
    lam = k**2 / 2
    s = sum(np.expm1(1j * h * k * side) ** 2 for side in (np.cos(angles), np.sin(angles))) / (2 * delta)
    q_sq = np.mean(abs(np.expm1(-lam * delta) / delta - s) ** 2, axis=0)
    g_sq = (2 * (np.expm1(-lam * eps) + lam * eps) - np.exp(-2 * lam * t0) * np.expm1(-lam * eps) ** 2) / (2 * lam**3)
    c = math.pi * 2 ** (2 - beta) * math.gamma(1 - beta / 2) / math.gamma(beta / 2)
    integrand = c * eps**2 * 2 * math.pi * k ** (beta - 3) * j1(eps * k) ** 2 * q_sq * g_sq
    found = window_moments(h, eps, beta=beta, dim=2, t0=t0)
    assert found.remainder * found.m_sq == pytest.approx(rule.integrate(2 * rule.nodes * integrand)[0], rel=1e-9)


@pytest.mark.parametrize("beta", [None, 0.5])
def test_the_explained_share_matches_the_covariance_of_the_solution(beta):
    h, eps, t0, mp = 0.25, 0.25, 0.3, context(15)

    def with_anchor(y, s):
        return float(solution_covariance(mp, beta, 1, y, t0, s))

    def residual(y, s):
        return (with_anchor(y, s + h**2) - with_anchor(y - h, s) / 2 - with_anchor(y + h, s) / 2) / h**2

    places, roots = list(zip(*gauss(10, 0.0, eps), strict=True)), list(zip(*gauss(10), strict=True))
    covariance = sum(4 * eps * v * w * root * residual(y, t0 + eps * root**2) for y, v in places for root, w in roots)
    found = window_moments(h, eps, beta=beta, t0=t0, stencil="centred")
    assert found.explained == pytest.approx(covariance**2 / with_anchor(0, t0) / found.second_moment, rel=2e-3)


def test_the_solution_has_its_known_variance():
    assert solution_covariance(context(20), None, 1, 0, 2, 2) == pytest.approx(math.sqrt(2 / math.pi))
    expected = mpmath.quad(lambda t: (4 * t) ** -0.25 * math.gamma(0.75), [0, 2])  # E|B(2t)|^-1/2 in the plane
    assert float(solution_covariance(context(20), 0.5, 2, 0, 2, 2)) == pytest.approx(float(expected))


def test_the_split_remainder_matches_its_definition():
    h, eps, t0, lag = 0.2, 0.3, 0.25, 0.08
    k, k_weights = (part.ravel() for part in gauss(8, np.arange(0, 600, 2.0), np.arange(2, 601, 2.0)))
    edges = np.array([0, t0 - lag, t0, t0 + eps - lag, t0 + eps])
    r, r_weights = (part.ravel() for part in gauss(100, edges[:-1], edges[1:]))
    lam = k[:, None] ** 2 / 2
    q = np.expm1(-lam[:, 0] * h**2) / h**2 - np.expm1(1j * h * k) ** 2 / (2 * h**2)
    spectrum = k_weights * abs(2 * np.sin(eps * k) / k * q) ** 2 / math.pi

    def variance(youngest, oldest):
        low = np.maximum(t0 - r, youngest)
        high = np.maximum(np.minimum(t0 + eps - r, oldest), low)
        return spectrum @ (np.exp(-lam * low) * np.expm1(-lam * (high - low)) / lam) ** 2 @ r_weights / (2 * eps**2)

    expected = variance(lag, math.inf), variance(0, lag)
    assert split_remainder(Setting(h, eps, t0=t0), lag) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("beta", "dim"), [(None, 1), (0.5, 1), (0.5, 2), (0.8, 3)])
def test_the_normalization_exponent_is_that_of_the_bias(beta, dim):
    coarse, fine = (window_moments(h, h**0.4, beta=beta, dim=dim).paper_bias for h in (2.0**-90, 2.0**-100))
    assert math.log2(coarse / fine) / 10 == pytest.approx(
        exponents.normalization_exponent(scale_free(beta, dim), 0.4), abs=1e-4
    )


def test_the_claimed_exponents_are_the_theorems():
    for beta, expected in ((None, 2 / 9), (0.5, 3 / 11.5)):
        rho = exponents.theorem_rho(scale_free(beta))
        assert exponents.claimed_exponent(scale_free(beta), rho) == pytest.approx(expected)
        assert exponents.remainder_exponent(scale_free(beta), rho) == pytest.approx(expected)
