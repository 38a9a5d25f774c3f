import numpy as np
import pytest

from sherate.model.equation import Equation
from sherate.model.model import Model
from sherate.simulation.refinement import Refinement


def frames(equation, dx, paths):
    refinement = Refinement(equation, 0.25, dx, reach=0.1, span=0.01, sites=2**13)
    schemes = refinement.schemes(equation)
    found = [refinement.run(schemes, 0, path)[0][refinement.anchors] for path in range(paths)]
    return refinement.grid.x[refinement.anchors], np.array(found)


def test_the_field_has_its_law_at_every_scale():
    dx, k = 1 / 600, (np.arange(10**5) + 0.5) * np.pi / 10**5
    _, u = frames(Equation.of(Model(1)), dx, 100)
    factor = np.cos(k / 2) ** 2  # of one step on a single fine lattice
    spectrum = dx / 2 * (1 - factor ** (1 / dx**2)) / (1 - factor**2)
    for lag in (1, 4, 16, 64, 256, 2048):
        squares = np.mean((np.roll(u, lag, 1) - u) ** 2, 1)
        expected = np.mean(2 * (1 - np.cos(k * lag)) * spectrum)
        assert abs(squares.mean() - expected) < 4 * squares.std() / 10 + 0.01 * expected


def test_the_seam_does_not_reach_the_anchors():
    x, u = frames(Equation.of(Model(0, drift=1), "sin(2*x)"), 1 / 256, 1)
    assert (x[0], x[-1]) == (-0.5, 0.5)
    assert u[0] == pytest.approx(np.exp(-0.5) * np.sin(2 * (x + 0.25)), abs=3e-3)
