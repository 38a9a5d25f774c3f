"""Gamma, the normalizer and the u0 term for general coefficients, against cases that are known in closed form.

Adding 0*x to a coefficient changes nothing but the method: it forces the adjoint solve.
"""

import math

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import multivariate_normal

from sherate._util.errors import InputError
from sherate.model.operator import Operator
from sherate.numerics.quadrature import gauss
from sherate.theory import truncated_domain
from sherate.theory.adjoint import _window_domains, _window_kernels
from sherate.theory.normalizers import fundamental_solution, initial_term, normalizer
from sherate.theory.setting import Setting

# The heat equation in the variable g(x).
WARPED = {"diffusivity": "0.5/(1 + cos(x)/2)**2", "drift": "sin(x)/4/(1 + cos(x)/2)**3"}
IN_TIME = {"diffusivity": "1 + sin(9*t)/2", "drift": "5*cos(t)"}
PLANE = {"diffusivity": "1 + t, 0.3; 0.3, 0.5", "drift": "1, -2*t", "dim": 2}


def g(x):
    return x + np.sin(x) / 2


def forced(model):
    return {**model, "diffusivity": model.get("diffusivity", "0.5") + " + 0*x"}


@pytest.fixture(autouse=True)
def few_lattices(monkeypatch):
    monkeypatch.setattr(truncated_domain, "_USUAL_WORK", 4e7)


def test_coefficients_in_time_give_a_gaussian():
    z = np.random.default_rng(0).normal(size=(5, 3, 2))
    covariance = 2 * np.array([[0.5 + 0.225, 0.15], [0.15, 0.25]])
    expected = multivariate_normal([0.1 + 0.5, 0.2 - 0.45], covariance).pdf(z)
    closed, solved = (fundamental_solution([0.1, 0.2], 0.7, z, 0.2, **model) for model in (PLANE, forced(PLANE)))
    assert (closed.method, solved.method) == ("gaussian", "adjoint")
    assert closed.value == pytest.approx(expected, rel=1e-13)
    assert abs(solved.value - expected).max() <= solved.error.max() <= 1e-2 * expected.max()


def test_a_change_of_variable_gives_the_adjoint_solution():
    z = np.linspace(-30, 30, 301)
    expected = np.exp(-((g(z) - g(0.3)) ** 2)) / math.sqrt(math.pi) * (1 + np.cos(z) / 2)
    found = fundamental_solution(0.3, 0.7, z, 0.2, **WARPED)
    assert (abs(found.value - expected) <= found.error).all()
    assert found.error.max() < 1e-4


def test_an_unbounded_drift_gives_the_ornstein_uhlenbeck_kernel():
    z, variance = np.linspace(-1, 2, 7), -math.expm1(-1) / 2
    expected = np.exp(-((z - math.exp(-0.5)) ** 2) / (2 * variance)) / math.sqrt(2 * math.pi * variance)
    assert fundamental_solution(1, 0.5, z, drift="-x").value == pytest.approx(expected, abs=1e-5)


def test_a_fast_wave_in_the_diffusivity_is_resolved():
    # On a long span the diffusivity acts as its harmonic mean, and the density goes as 1/a.
    a, wave = math.sqrt(0.75), 4 * math.pi
    found = fundamental_solution(0, 1, 0, diffusivity=f"1 + sin({wave}*x)/2")
    assert found.value == pytest.approx(a / math.sqrt(4 * math.pi * a), rel=0.01)


def test_a_wave_that_every_affordable_lattice_would_miss_is_refused():
    with pytest.raises(InputError, match="too large a lattice"):
        fundamental_solution(0, 1, 0, diffusivity="1 + sin(96*pi*x)/2")


def test_coarsening_the_past_keeps_the_kernel_centred():
    setting = Setting(1 / 16, 1 / 16, stencil="centred")
    domains = _window_domains(setting, Operator.parse(), np.zeros(1))
    assert any(piece.half % 2 for piece in domains[1:-1])
    *_, (kernel, _, _) = _window_kernels(setting, domains, 3)
    assert kernel == pytest.approx(kernel[::-1], abs=1e-6 * abs(kernel).max())


def test_the_normalizer_for_a_change_of_variable():
    h, eps, x0 = 0.25, 0.3, 1.0
    z, z_weights = (part.ravel() for part in gauss(40, [-3, x0 - eps, x0 + eps], [x0 - eps, x0 + eps, 5]))
    y, y_weights = gauss(200, x0 - eps, x0 + eps)

    def norm_sq(low, high):
        """The integral over z of the square of (6), with lags from `low` to `high` steps, by parts in y."""
        roots, weights = gauss(24, math.sqrt(low), math.sqrt(high))
        below = ndtr((g(np.r_[y, x0 - eps, x0 + eps]) - g(z)[:, None, None]) / (h * roots[:, None]))
        ends = below[..., -1] / (1 + math.cos(x0 + eps) / 2) - below[..., -2] / (1 + math.cos(x0 - eps) / 2)
        inside = ends - below[..., :-2] @ (y_weights * np.sin(y) / 2 / (1 + np.cos(y) / 2) ** 2)
        return z_weights @ (inside @ (2 * roots * weights) * (1 + np.cos(z) / 2)) ** 2

    edges = sum(2 * v * w * (norm_sq(v**2, 1) + norm_sq(0, v**2)) for v, w in zip(*gauss(6), strict=True))
    expected = (eps - h**2) * norm_sq(0, 1) + h**2 * edges
    found = normalizer(h, eps, x0=x0, **WARPED)
    assert abs(found.m_sq - expected) <= found.error <= 1e-3 * expected


@pytest.mark.parametrize(
    "case",
    [
        IN_TIME,
        {"beta": 0.5},
        {"beta": 0.3, **PLANE},
        {"beta": 0.1, "dim": 3},
        {"normalizer": "exact"},
        {"normalizer": "exact", "beta": 0.3, "stencil": "centred", "t0": 0},
    ],
    ids=str,
)
def test_the_adjoint_normalizer_matches_the_quadratures(case):
    expected, found = (normalizer(0.125, 0.17, **model) for model in (case, forced(case)))
    assert found.method == "adjoint" != expected.method
    assert abs(found.m_sq - expected.m_sq) <= found.error <= 1e-3 * expected.m_sq


@pytest.mark.parametrize(
    ("beta", "dim", "h", "eps"), [(None, 1, 2**-100, 2**-99), (0.05, 1, 0.01, 1e-4), (0.5, 3, 0.1, 0.2)]
)
def test_the_gaussian_quadrature_matches_the_heat_form(beta, dim, h, eps):
    expected, found = (normalizer(h, eps, beta=beta, dim=dim, diffusivity=a) for a in (0.7, "0.7 + 0*t"))
    assert found.method == "gaussian"
    assert abs(found.m_sq - expected.m_sq) <= found.error <= 1e-6 * expected.m_sq


def window_integral(solution, a, b, h, eps, x0, t0):
    """The integral of the forward L^h of a known solution."""
    (y, y_weights), (s, s_weights) = gauss(20, x0 - eps, x0 + eps), gauss(20, t0, t0 + eps)
    y = y[:, None]
    here, ahead, beyond = (solution(y + cells * h, s) for cells in range(3))
    applied = (solution(y, s + h**2) - here - a(y, s) * (beyond - 2 * ahead + here)) / h**2 - b(y, s) * (
        ahead - here
    ) / h
    return y_weights @ applied @ s_weights


@pytest.mark.parametrize("t0", [0, 0.25])
def test_the_initial_term_for_coefficients_in_time(t0):
    def solution(x, t):
        return np.cos(2 * (x + 5 * np.sin(t))) * np.exp(-4 * (t + (1 - np.cos(9 * t)) / 18))

    expected = window_integral(
        solution, lambda _, t: 1 + np.sin(9 * t) / 2, lambda _, t: 5 * np.cos(t), 0.1, 0.07, 0.3, t0
    )
    closed, solved = (initial_term("cos(2*x)", 0.1, 0.07, x0=0.3, t0=t0, **m) for m in (IN_TIME, forced(IN_TIME)))
    assert closed.value == pytest.approx(expected, rel=1e-11)
    assert abs(solved.value - expected) <= solved.error <= 1e-2 * abs(expected)


def test_the_initial_term_for_a_change_of_variable():
    def a(x, _):
        return 0.5 / (1 + np.cos(x) / 2) ** 2

    def b(x, _):
        return np.sin(x) / 4 / (1 + np.cos(x) / 2) ** 3

    expected = window_integral(lambda x, t: np.cos(2 * g(x)) * np.exp(-2 * t), a, b, 0.25, 0.2, 1.0, 0.25)
    found = initial_term("cos(2*x + sin(x))", 0.25, 0.2, x0=1, **WARPED)
    assert abs(found.value - expected) <= found.error <= 1e-2 * abs(expected)


def test_the_initial_term_of_a_kink():
    def solution(x, t):
        return x * (2 * ndtr(x / np.sqrt(t)) - 1) + np.sqrt(2 * t / np.pi) * np.exp(-(x**2) / (2 * t))

    expected = window_integral(solution, lambda *_: 0.5, lambda *_: 0, 0.01, 0.1, 0.3, 0.25)
    found = initial_term("abs(x)", 0.01, 0.1, x0=0.3)
    assert abs(found.value - expected) <= found.error <= 1e-4 * abs(expected)


def test_the_two_initial_terms_agree_in_the_plane():
    case = {"x0": "0.3, -0.2", "t0": 0.02, "stencil": "centred", "drift": "1, -0.5", "dim": 2}
    closed, solved = (
        initial_term("sin(x + 2*y)", 0.4, 0.3, diffusivity=f"0.6, 0.1; 0.1, 0.5{more}", **case) for more in ("", "+0*x")
    )
    assert abs(solved.value - closed.value) <= solved.error <= 0.02 * abs(closed.value)


@pytest.mark.parametrize("when", [0.0713, 0.3137, 0.8642])
def test_a_brief_pulse_of_the_diffusivity_is_not_missed(when):
    found = fundamental_solution(0, 1, 0.0, diffusivity=f"1+1e4*exp(-((t-{when})/2e-4)**2)")
    assert abs(found.value - (4 * np.pi * (1 + 2 * np.sqrt(np.pi))) ** -0.5) <= found.error
    assert found.error < 1e-9
