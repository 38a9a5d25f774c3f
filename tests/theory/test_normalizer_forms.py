"""The two quadratures and the closed form against each other, and against reference values."""

import csv
import math
from itertools import product
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sherate.theory.normalizers import normalizer

# A row without a stencil is m^2, and one with a stencil is E X^2. They come from a separate program in mpmath.
REFERENCE = list(csv.DictReader(Path(__file__).with_name("reference_values.csv").read_text().splitlines()))
NOISES = [(None, 1), *product((0.05, 0.5, 0.95), (1, 2, 3))]


@pytest.mark.parametrize("way", [{"form": "heat"}, {"form": "bessel"}, {"digits": 20}], ids=str)
def test_reference_values(way):
    for row in REFERENCE:
        exact = {"normalizer": "exact", "t0": row["t0"], "stencil": row["stencil"]} if row["stencil"] else {}
        found = normalizer(row["h"], row["eps"], beta=row["beta"] or None, dim=int(row["dim"]), **exact, **way)
        assert found.m_sq == pytest.approx(float(row["value"]), rel=2e-14, abs=0), row


@pytest.mark.parametrize(("beta", "dim"), NOISES)
def test_both_forms_are_within_their_errors_of_the_closed_form(beta, dim):
    for level, rho in product((1, 8, 30, 100), (0, 0.5, 8 / 9, 1, 1.4, 2)):
        h = 2.0**-level
        if level * rho * (2 * dim + 1) > 800:
            continue  # too small for a double
        precise = normalizer(h, h**rho, beta=beta, dim=dim, digits=17).m_sq
        for form in ("heat", "bessel"):
            found = normalizer(h, h**rho, beta=beta, dim=dim, form=form)
            assert abs(found.m_sq - precise) <= found.error <= 1e-12 * precise, (form, level, rho)


@given(
    st.floats(0, 50),
    st.floats(0, 2),
    st.floats(1e-9, 1 - 1e-9),
    st.integers(1, 3),
    st.floats(-6, 6).map(lambda power: 10**power),
)
def test_the_forms_agree_anywhere(level, rho, beta, dim, diffusivity):
    h = 2.0**-level
    heat, bessel = (
        normalizer(h, max(h**rho, h * h), beta=beta, dim=dim, diffusivity=diffusivity, form=form)
        for form in ("heat", "bessel")
    )
    assert abs(heat.m_sq - bessel.m_sq) <= heat.error + bessel.error <= 1e-11 * heat.m_sq


@pytest.mark.parametrize(
    ("beta", "dim", "stencil"), [(None, 1, "forward"), (0.3, 1, "centred"), (0.5, 3, "forward"), (0.9, 3, "centred")]
)
def test_the_second_moment_matches_its_closed_form(beta, dim, stencil):
    for h, eps, t0, a in [(0.1, 0.01, 0.3, 0.5), (0.01, 0.01, 0, 2), (0.01, 0.0151, 1e-4, 0.1), (2**-40, 2**-30, 5, 1)]:
        case = {"beta": beta, "dim": dim, "stencil": stencil, "t0": t0, "diffusivity": a, "normalizer": "exact"}
        found = normalizer(h, eps, **case)
        assert abs(found.m_sq - normalizer(h, eps, digits=17, **case).m_sq) <= found.error <= 1e-12 * found.m_sq


def test_forty_digits_match_a_quadrature_of_the_heat_form():
    with mpmath.workdps(50):
        delta, eps = mpmath.mpf(1) / 100, mpmath.mpf(1) / 3

        def integrand(tau):
            w, x = min(tau, 2 * delta - tau), 2 * eps / mpmath.sqrt(2 * tau)
            kept = 2 * eps * (mpmath.erf(x) + mpmath.expm1(-(x**2)) / (x * mpmath.sqrt(mpmath.pi)))
            return kept * (eps * w - w**2 / 2) / delta**2

        expected = mpmath.nstr(mpmath.quad(integrand, [0, delta, 2 * delta]), 40, strip_zeros=False)
    assert normalizer("0.1", "1/3", digits=40).decimal == expected


def test_precision_survives_heavy_cancellation():
    case = {"beta": "0.05", "normalizer": "exact"}
    short, long = (normalizer("2^-100", "2^-150", digits=digits, **case).decimal for digits in (30, 60))
    with mpmath.workdps(60):
        assert abs(mpmath.mpf(short) / mpmath.mpf(long) - 1) < 1e-29


def test_formulas_are_read_exactly():
    spellings = ["0.25", "2^-2", "1_0/4e1", "sqrt(.0625)", "atan(1)/pi", "log(e)*max(0.1, abs(-1/4))", "0x1/4", 0.25]
    assert len({normalizer(h, 0.5, digits=60).decimal for h in spellings}) == 1
    assert normalizer("0.1", 0.5, digits=30).decimal != normalizer(0.1, 0.5, digits=30).decimal
    assert mpmath.mp.dps == 15


def test_the_simple_normalizer():
    assert normalizer(0.01, 0.3, normalizer="simple").m_sq == pytest.approx(2 * 0.3**2, rel=1e-15)
    interval = 2 * 0.6**1.5 / (0.5 * 1.5)  # the integral of |x - y|^-1/2 over a square of side 0.6
    assert normalizer(0.01, 0.3, beta=0.5, normalizer="simple").m_sq == pytest.approx(0.3 * interval, rel=1e-14)


def test_a_value_too_small_for_a_double_has_only_its_digits():
    found = normalizer("2^-100", "2^-200", beta=0.5, dim=3, digits=10)
    assert math.isnan(found.m_sq)
    assert found.decimal.endswith("e-406")
    assert np.isnan(found.error)
