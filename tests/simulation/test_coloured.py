"""The covariance of the coloured noise that a run draws. It is linear in the normals, so it is found exactly."""

import numpy as np
import pytest

from sherate import Model
from sherate.model.grid import Grid
from sherate.simulation import coloured
from sherate.simulation._jit import DOUBLE, Layout, new_state


def first_rows(noise, layout, batches=1):
    rows = coloured.coloured_rows(new_state(0), noise, layout)
    return layout.free_sites(np.concatenate([next(rows).copy() for _ in range(batches)]))


@pytest.mark.parametrize(
    ("dim", "nx", "boundary", "kind"),
    [
        (1, 40, "dirichlet", {"beta": 0.5}),
        (1, 45, "periodic", {"beta": 0.9}),
        (1, 34, "periodic", {"beta": 0.1}),
        (1, 150, "neumann", {"correlation_length": 0.01}),
        (1, 150, "neumann", {"correlation_length": 0.1}),
        (1, 150, "dirichlet", {"correlation_length": 3}),
        (1, 50, "periodic", {"correlation_length": 0.2}),
        (2, 16, "neumann", {"beta": 0.5}),
        (2, 12, "dirichlet", {"correlation_length": 0.2}),
        (3, 6, "periodic", {"correlation_length": 0.1}),
    ],
    ids=str,
)
def test_the_covariance_is_that_of_the_cell_averages(monkeypatch, dim, nx, boundary, kind):
    grid, noise = Grid(nx, dim=dim, boundary=boundary), Model(1, dim=dim, **kind).noise
    layout, sizes = Layout(grid, DOUBLE), []

    class Impulses:
        def __init__(self, count):
            self.count = count

        def draw(self, _):
            sizes.append(self.count)
            return np.eye(1, self.count, len(sizes) - 1, np.float32)[0]

    monkeypatch.setattr(coloured, "_BATCH_VALUES", 1)
    monkeypatch.setattr(coloured, "Normals", Impulses)
    steps = len(first_rows(noise, layout))
    needed = sizes.pop() // max(1, steps // 2)  # the normals of the first pair of steps
    responses = first_rows(noise, layout, needed)[::steps].reshape(needed, -1).astype(float)

    if boundary == "periodic":
        exact = np.fft.ifftn(noise.torus_spectrum(nx, grid.dx)).real
    else:
        exact = noise.cell_covariance(np.arange(layout.sites), grid.dx)
    sites = np.indices(exact.shape).reshape(dim, -1)
    exact = exact[tuple(abs(sites[:, :, None] - sites[:, None]))] / noise.cell_variance(grid.dx)
    clipping = 1e-4 if dim > 1 and "beta" in kind else 0
    np.testing.assert_allclose(responses.T @ responses, exact, rtol=0, atol=1e-6 + clipping)


@pytest.mark.parametrize(
    ("dim", "nx", "boundary", "kind"),
    [
        (1, 17, "dirichlet", {"beta": 0.5}),
        (1, 3000, "neumann", {"beta": 0.5}),
        (1, 75, "periodic", {"beta": 0.5}),
        (2, 50, "dirichlet", {"beta": 0.5}),
        (2, 200, "neumann", {"correlation_length": 0.02}),
        (3, 18, "periodic", {"beta": 0.5}),
    ],
    ids=str,
)
def test_the_fast_transform_equals_scipys(monkeypatch, dim, nx, boundary, kind):
    noise, layout = Model(1, dim=dim, **kind).noise, Layout(Grid(nx, dim=dim, boundary=boundary), DOUBLE)
    fast = first_rows(noise, layout)
    monkeypatch.setattr(coloured, "has_fast_transform", lambda *_: False)
    plain = first_rows(noise, layout)
    np.testing.assert_allclose(fast[: len(plain)], plain, atol=1e-5)
