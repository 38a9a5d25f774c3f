import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sherate import InputError, first_difference, second_difference

stencils = st.sampled_from(["forward", "centred"])
steps = st.floats(0.01, 2)
seeds = st.integers(0, 2**32)
SITES = 7


@st.composite
def operators(draw):
    """A difference, its dimension, the axes of its derivative, and its order of consistency."""
    dim, stencil = draw(st.integers(1, 3)), draw(stencils)
    axes = draw(st.lists(st.integers(0, dim - 1), min_size=1, max_size=2))
    build = first_difference if len(axes) == 1 else second_difference
    return build(*axes, dim=dim, stencil=stencil), dim, axes, 1 if stencil == "forward" else 2


def noise(seed, dim, count=1):
    return np.random.default_rng(seed).normal(size=(count, *[SITES] * dim))


def points(dim, h):
    return np.stack(np.meshgrid(*[h * np.arange(SITES)] * dim, indexing="ij"))


def test_the_taps_are_those_of_3_and_17():
    assert first_difference().taps == {(1,): 1, (0,): -1}
    assert second_difference().taps == {(2,): 1, (1,): -2, (0,): 1}
    assert second_difference(stencil="centred").taps == {(1,): 1, (0,): -2, (-1,): 1}


@given(operators(), steps, seeds, st.floats(-5, 5))
def test_linear(operator, h, seed, factor):
    difference, dim, *_ = operator
    f, g = noise(seed, dim, 2)
    expected = factor * difference.apply(f, h) + difference.apply(g, h)
    np.testing.assert_allclose(difference.apply(factor * f + g, h), expected, atol=1e-12 / h**2)


@given(operators(), steps, seeds)
def test_exact_on_polynomials_of_the_right_degree_and_no_higher(operator, h, seed):
    difference, dim, axes, accuracy = operator
    slope, degree = np.random.default_rng(seed).uniform(0.5, 1, dim), len(axes) + accuracy - 1
    line = np.tensordot(slope, points(dim, h), 1) + 1

    def miss(power):
        derivative = np.prod(slope[axes]) * np.prod(power - np.arange(len(axes))) * line ** (power - len(axes))
        return np.nanmax(abs(difference.apply(line**power, h) - derivative))

    assert max(miss(power) for power in range(degree + 1)) < 1e-9
    assert miss(degree + 1) > 0.01 * h**accuracy


@given(operators(), steps, seeds, st.integers(-9, 9))
def test_commutes_with_shifts(operator, h, seed, shift):
    difference, dim, *_ = operator
    f, along = noise(seed, dim)[0], seed % dim
    shifted = difference.apply(np.roll(f, shift, along), h, periodic=True)
    np.testing.assert_array_equal(shifted, np.roll(difference.apply(f, h, periodic=True), shift, along))


@given(st.integers(0, 2), st.integers(0, 2), stencils)
def test_mixed_differences_are_symmetric(i, j, stencil):
    assert second_difference(i, j, dim=3, stencil=stencil) == second_difference(j, i, dim=3, stencil=stencil)


@given(operators(), steps, seeds)
def test_summation_by_parts(operator, h, seed):
    difference, dim, axes, accuracy = operator
    f, g = noise(seed, dim, 2)
    left = np.sum(g * difference.apply(f, h, periodic=True))
    assert left == pytest.approx(np.sum(f * difference.adjoint().apply(g, h, periodic=True)), abs=1e-10 / h**2)
    if accuracy == 2:
        assert left == pytest.approx(
            (-1) ** len(axes) * np.sum(f * difference.apply(g, h, periodic=True)), abs=1e-10 / h**2
        )


@given(operators(), steps, seeds)
def test_a_wave_is_multiplied_by_the_symbol(operator, h, seed):
    difference, dim, *_ = operator
    xi = np.random.default_rng(seed).uniform(-5, 5, dim)
    wave = np.exp(1j * np.tensordot(xi, points(dim, h), 1))
    assert np.nanmax(abs(difference.apply(wave, h) - difference.symbol(xi, h) * wave)) < 1e-11 / h**2


@given(stencils, steps, st.floats(0.1, 10), seeds)
def test_parabolic_scaling(stencil, h, scale, seed):
    f = noise(seed, 2)[0]

    def heat(h):
        return (
            first_difference(0, dim=2).apply(f, h**2) - second_difference(1, 1, dim=2, stencil=stencil).apply(f, h) / 2
        )

    np.testing.assert_allclose(heat(scale * h) * scale**2, heat(h), atol=1e-11 / h**2)


@given(operators(), seeds)
def test_order_of_consistency(operator, seed):
    difference, dim, axes, accuracy = operator
    xi = np.random.default_rng(seed).uniform(0.5, 2, dim)
    coarse, fine = (abs(difference.symbol(xi, h) - np.prod(1j * xi[axes])) for h in (2e-3, 1e-3))
    assert np.log2(coarse / fine) == pytest.approx(accuracy, abs=1e-3)


def test_no_difference_reaches_past_an_edge_or_wraps_an_unsigned_integer():
    result = first_difference().apply(np.array([9, 5, 1, 0], np.uint16), 2, cells=2)
    np.testing.assert_array_equal(result, [-4, -2.5, np.nan, np.nan])


def test_an_axis_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="no axis 2"):
        first_difference(2, dim=2)
