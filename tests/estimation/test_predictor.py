import dataclasses

import numpy as np
import pytest

from sherate import Field, InputError, Model, predict, simulate, stream
from sherate.theory.moments import window_moments

NX = 32
DX, DT = 1 / NX, 1 / (2 * NX**2)


def every_step(sigma, steps=700, make=simulate, **settings):
    return make(sigma, nx=NX, dt=DT, t_end=steps * DT, frames=steps + 1, rng=0, **settings)


def bare(field, u=None):
    return Field.of(field.u if u is None else u, dt=field.dt, axes=field.axes)


def equation_18(u, j, i, cells, eps_cells, a, b, stencil):
    """The sum over the window (15), a term at a time."""
    h, lag, total = cells * DX, 2 * cells**2, 0.0
    for s in range(j, j + 2 * NX * eps_cells + 1):
        y = np.arange(i - eps_cells, i + eps_cells + 1)
        back, here, ahead, further = (u[s].take(y + k * cells, mode="clip") for k in (-1, 0, 1, 2))
        forward = stencil == "forward"
        second = (further - 2 * ahead + here if forward else ahead - 2 * here + back) / h**2
        first = (ahead - here) / h if forward else (ahead - back) / (2 * h)
        total += np.sum((u[s + lag, y] - here) / h**2 - a(y * DX, s * DT) * second - b * first)
    return total * DX * DT


@pytest.mark.parametrize("stencil", ["forward", "centred"])
@pytest.mark.parametrize(
    ("diffusivity", "a", "tolerance"),
    [
        (0.5, lambda x, t: 0.5, 1e-9),
        ("0.4+0.1*x", lambda x, t: 0.4 + 0.1 * x, 1e-9),
        ("0.4+0.1*t", lambda x, t: 0.4 + 0.1 * t, 2e-3),
    ],
)
def test_it_equals_its_slow_twin(stencil, diffusivity, a, tolerance):
    model = {"diffusivity": diffusivity, "drift": 0.7}
    field, windows = every_step("sigma4", paths=2, **model), [(1, 2), (2, 3)]
    noise = field.u - every_step(0, **model).u
    options = {"points": 1500, "normalizer": "simple", "edges": "printed", "stencil": stencil, "rng": 1}
    for (cells, eps), found in zip(windows, predict(field, np.array(windows) * DX, **options), strict=True):
        for point in (0, 700, -1):
            j, i = round(found.t[point] / DT), round(found.x[point, 0] / DX)
            expected = abs(equation_18(noise[1], j, i, cells, eps, a, 0.7, stencil)) / (np.sqrt(2) * eps * DX)
            assert np.sqrt(found.sigma_sq[1, point]) == pytest.approx(expected, abs=tolerance)
            assert found.u[1, point] == pytest.approx(field.u[1, j, i], abs=1e-9)


@pytest.mark.parametrize("model", [{}, {"beta": 0.5}, {"diffusivity": "0.3+0.2*x", "drift": "x"}, {"stride": 2}])
def test_sigma_2_is_estimated_as_4(model):
    field = every_step(2, 2048, stream, paths=150, **model)
    (found,) = predict(field, [(2 * DX, 2.3 * DX)], points=500, normalizer="exact", rng=0)
    means = found.sigma_sq.mean(1)
    assert abs(means.mean() - 4) < 4 * means.std() / np.sqrt(150)


def test_a_ball_in_the_plane():
    field = stream(2, nx=16, dim=2, beta=0.5, t_end=2, frames=2049, paths=40, rng=0)
    (found,) = predict(field, [(1 / 16, 0.15)], points=500, normalizer="exact", rng=0)
    means = found.sigma_sq.mean(1)
    assert abs(means.mean() - 4) < 4 * means.std() / np.sqrt(40)


def test_the_normalizers_of_a_field_from_elsewhere_are_the_equations():
    field, window = bare(every_step(1)), (2 * DX, 3 * DX)
    for name, attribute in (("paper", "m_sq"), ("simple", "simple_sq"), ("exact", "second_moment")):
        (found,) = predict(field, [window], normalizer=name, rng=0)
        moments = window_moments(*window, stencil="centred", t0=np.median(found.t))
        assert found.normalizer[0] == pytest.approx(getattr(moments, attribute))


@pytest.mark.parametrize("normalizer", ["paper", "exact"])
@pytest.mark.parametrize("operator", [{}, {"drift": 1}, {"diffusivity": "0.5+0.1*x"}])
def test_the_normalizer_does_not_depend_on_where_the_clock_starts(normalizer, operator):
    field = bare(every_step(1, steps=200))

    def divisor(t_start):
        moved = dataclasses.replace(field, t_start=t_start)
        return predict(moved, [(DX, DX)], points=20, normalizer=normalizer, rng=0, **operator)[0].normalizer

    for t_start in (-5.0, -0.05):
        np.testing.assert_allclose(divisor(t_start), divisor(0.0), rtol=1e-9)
    # Seconds since 1970. The longer past adds what the filter has not quite forgotten.
    np.testing.assert_allclose(divisor(1.7e9), divisor(0.0), rtol=1e-4)


def test_an_argument_that_contradicts_the_model_is_refused_even_at_the_models_default():
    with pytest.raises(InputError, match="beside a Model"):
        predict(every_step(1, make=stream), [(DX, DX)], model=Model(1, diffusivity=1), diffusivity=0.5)


def test_a_given_u0_is_subtracted_as_the_simulations_own_is():
    field, window = every_step(0.01), [(2 * DX, 2 * DX)]
    own, given, none = (
        predict(f, window, u0=u0, rng=0)[0].sigma_sq for f, u0 in ((field, None), (bare(field), 6), (bare(field), None))
    )
    np.testing.assert_allclose(given, own, rtol=1e-6, atol=1e-15)
    assert none.mean() > 2 * own.mean()


def test_a_window_depends_on_neither_the_others_nor_the_blocks_nor_the_threads():
    field = every_step("sigma3", paths=3)
    frame_by_frame = dataclasses.replace(field, blocks=lambda path: iter(field.u[path][:, None]))
    (alone,) = predict(frame_by_frame, [(DX, DX)], rng=0, threads=1)
    together = predict(field, [(2 * DX, 4 * DX), (DX, DX)], rng=0, threads=2)[1]
    np.testing.assert_allclose(together.sigma_sq, alone.sigma_sq, rtol=1e-6, atol=1e-12)


def test_a_missing_value_spoils_only_the_windows_that_read_it():
    field, options = every_step(1), {"points": 10**5, "edges": "printed", "rng": 0}
    holed = field.u.copy()
    holed[0, 300, 16] = np.nan
    whole, found = (predict(bare(field, u), [(DX, 2 * DX)], **options)[0] for u in (None, holed))
    frames, sites = 300 - np.round(found.t / DT), abs(np.round(found.x[:, 0] / DX) - 16)
    reads = (frames >= 0) & ((frames <= 128) & (sites <= 3) | (frames <= 130) & (sites <= 2))
    np.testing.assert_array_equal(np.isnan(found.sigma_sq[0]), reads)
    np.testing.assert_allclose(found.sigma_sq[0, ~reads], whole.sigma_sq[0, ~reads], atol=1e-9)


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ((2 * DX, DX**2), "give eps >= h"),
        ((DX, 0.6), "outside the field"),
        ((DX, 0.35), "outside the field"),
        ((1.5 * DX, 0.1), "not a whole number of cells"),
        ((-1, 0.1), "above 0"),
        (0.1, "list of pairs"),
    ],
)
def test_refusals(window, cause):
    with pytest.raises(InputError, match=cause):
        predict(every_step(1, make=stream), [window])
