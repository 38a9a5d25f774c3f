import dataclasses

import numpy as np
import pytest

from sherate.estimation.window.window import Window
from sherate.model.filter import Filter, Stage
from sherate.model.grid import Grid
from sherate.model.noise import White, scale_free
from sherate.model.operator import Operator
from sherate.theory.lattice import Lattice, filter_variance, variance_at_anchors
from sherate.theory.moments import window_moments

HEAT = Operator.parse()


@pytest.mark.parametrize("beta", [None, 0.5])
@pytest.mark.parametrize(("diffusivity", "drift"), [(0.5, 0), (0.4, 2), ("0.4+0.1*sin(6*x+9*t)", "cos(5*x)")])
def test_it_equals_the_sum_over_every_noise_value(diffusivity, drift, beta):
    nx, dt, every, stride, start, site = 12, 0.003, 2, 2, 4, 3
    operator, grid = Operator.parse(diffusivity, drift), Grid(nx, boundary="periodic")
    filter = Filter((Stage(np.array([1.0, -3, 0.5]), 0, 1.5), Stage(np.array([2.0]), 2, 3)))
    weights = np.zeros((3, nx))
    weights[0, 4:9:2], weights[1, 4:9:2], weights[2, 6] = [1, -3, 0.5], [0.5, -1.5, 0.25], 2
    steps, sums = start + 2 * every, 0
    u = np.zeros((steps, nx, nx))  # the response to each noise value
    for step in range(steps):
        a, b = (formula(x=grid.x, t=step * dt) for formula in (operator.a[0][0], operator.b[0]))
        ahead, behind = np.roll(u, -1, -1), np.roll(u, 1, -1)
        u = u + dt * (a * nx**2 * (ahead - 2 * u + behind) + b * nx * (ahead - behind) / 2)
        u[step] = np.eye(nx)
        frame, between = divmod(step + 1 - start, every)
        sums = sums + (u @ weights[frame] if frame >= 0 and not between else 0)
    lags = abs(np.subtract.outer(np.arange(nx), np.arange(nx)))
    covariance = scale_free(beta).cell_covariance(np.arange(nx))[np.minimum(lags, nx - lags)] * dt * nx ** (beta or 1)
    lattice = Lattice(operator, grid, dt, scale_free(beta), every, stride)
    found = filter_variance(filter, lattice, t0=start * dt, site=np.array([[site]]))
    assert found == pytest.approx([np.einsum("si,ij,sj", sums, covariance, sums)], rel=1e-11)


@pytest.mark.parametrize("stencil", ["forward", "centred"])
@pytest.mark.parametrize(
    ("beta", "dim", "cells", "tolerance"), [(None, 1, 16, 2e-5), (0.5, 1, 16, 2e-5), (0.5, 2, 4, 5e-3)]
)
def test_it_tends_to_the_equations_moments(stencil, beta, dim, cells, tolerance):
    h, eps, operator, values = 1 / 16, 1 / 8, Operator.parse(dim=dim), []
    for nx in (16 * cells, 32 * cells):
        lattice = Lattice(operator, Grid(nx * 2, 2, dim, "periodic"), 1 / (2 * dim * nx**2), scale_free(beta, dim))
        window = Window(h, eps, 1 / nx, lattice.dt, dim)
        filters = window.fresh_part(operator), window.filter(operator, stencil)
        values.append(np.array([filter_variance(filter, lattice, t0=0.25) for filter in filters]))
    moments = window_moments(h, eps, beta=beta, dim=dim, stencil=stencil)
    assert (4 * values[1] - values[0]) / 3 == pytest.approx([moments.m_sq, moments.second_moment], rel=tolerance)


def test_interpolation_between_anchors():
    lattice = Lattice(Operator.parse("0.4+0.1*sin(6*x)"), Grid(64), 1 / 64**2 / 2, White())
    filter, sites = (
        Window(1 / 32, 1 / 32, 1 / 64, lattice.dt).filter(lattice.operator, "centred"),
        np.arange(8, 56)[:, None],
    )
    exact = filter_variance(filter, lattice, t0=0.1, site=sites)
    np.testing.assert_allclose(variance_at_anchors(filter, lattice, np.full(48, 0.1), sites), exact, rtol=1e-4)
    assert np.ptp(exact) > 20 * 1e-4 * exact.mean()
    assert filter_variance(filter, dataclasses.replace(lattice, operator=HEAT), t0=0.1).shape == ()
