"""The graded mesh and the simulations on a circle, each against an answer found another way."""

import math
from dataclasses import replace

import numpy as np
import pytest

from sherate._util.evidence import Verdict
from sherate.model.model import Model
from sherate.model.noise import Riesz, White
from sherate.model.operator import Operator
from sherate.numerics.quadrature import gauss
from sherate.paper.circle_runs import T0, Circle, model_for
from sherate.paper.comparisons import Approach, bounded
from sherate.paper.constant_sigma import VARIABLE_OPERATOR
from sherate.paper.graded_mesh import X0, MeshWindow, Modes
from sherate.paper.known_kernels import KERNELS
from sherate.theory.adjoint import adjoint_second_moment
from sherate.theory.bessel_form import split_remainder
from sherate.theory.exponents import remainder_exponent
from sherate.theory.moments import moments_of
from sherate.theory.setting import Setting


@pytest.mark.parametrize("noise", [White(), Riesz(0.2), Riesz(0.8)])
@pytest.mark.parametrize(("h", "eps"), [(2.0**-8, 2.0**-5), (2.0**-14, 2.0**-5)])
def test_the_mesh_gives_the_heat_operators_exact_moments(noise, h, eps):
    mesh, setting = MeshWindow.of(Operator.parse(), noise, h, eps, 0.25), Setting(h, eps, noise)
    exact = moments_of(setting)
    # The explained share is so small that rounding begins to show in it at the least h that the claims use.
    for name, tolerance in ("m_sq", 0.002), ("remainder", 0.01), ("cross", 0.02), ("explained", 0.1):
        assert getattr(mesh, name) / getattr(exact, name) == pytest.approx(1, abs=tolerance), name
    parts = np.array(split_remainder(setting, h * eps)) * exact.simple_sq / exact.m_sq
    assert mesh.split(h * eps) / parts == pytest.approx([1, 1], abs=0.015)


def test_the_mesh_agrees_with_the_adjoint_sweep_for_variable_coefficients():
    setting = Setting(1 / 16, 1 / 4, t0=1 / 16)
    mesh = MeshWindow.of(VARIABLE_OPERATOR, White(), setting.h, setting.eps, setting.t0)
    swept = adjoint_second_moment(setting, VARIABLE_OPERATOR, np.array([X0])).value * setting.simple_sq
    assert mesh.m_sq * (mesh.cross + mesh.remainder) == pytest.approx(swept - mesh.m_sq, rel=0.1)


def test_the_mesh_gives_the_variance_of_a_kernel_that_is_known():
    slope = "(1 + cos(x)/2)"
    modes = Modes.of(Operator.parse(f"0.5 / {slope}**2", f"sin(x) / (4 * {slope}**3)"), White(), 2.0**-8)
    (roots, weights), (z, z_weights) = gauss(20, 0.0, 0.5), gauss(80, -12.0, 12.0)
    offset = roots[:, None] * z
    squares = KERNELS["variable a and b"](X0 - offset, offset, roots[:, None] ** 2) ** 2 @ z_weights * roots
    assert modes.variance(modes.shapes[modes.centre], 0.25) == pytest.approx(2 * roots * weights @ squares, rel=0.005)


def test_the_bound_on_the_remainder_fails_with_the_printed_sign_of_the_drift():
    steps, noise, rho = 2.0 ** -np.arange(8, 15, 2), Riesz(0.5), 0.2
    ratios = {"right": [], "printed": []}
    for h in steps:
        mesh = MeshWindow.of(VARIABLE_OPERATOR, noise, h, h**rho, 0.25)
        x, shapes = mesh.modes.x, mesh.modes.shapes
        flux = (abs(x) < mesh.eps) * mesh.modes.widths * VARIABLE_OPERATOR.b[0](x=X0 + x)
        printed = replace(mesh, residual=mesh.residual + 2 * flux @ np.gradient(shapes, x, axis=0))
        for name, one in ("right", mesh), ("printed", printed):
            ratios[name].append(one.remainder / h ** remainder_exponent(noise, rho))
    verdicts = [bounded("name", [Approach(name, "h", steps, found)]).verdict for name, found in ratios.items()]
    assert verdicts[0] == Verdict.CONSISTENT != verdicts[1]


def test_freezing_costs_the_remainder_times_the_squared_change_of_u():
    mesh = MeshWindow.of(Operator.parse(), White(), 2.0**-14, 2.0**-8, 0.25)
    # u changes by a variance of sqrt(2 s / pi) in a time s, and s is uniform over the window.
    assert mesh.freezing / mesh.remainder == pytest.approx(2 / 3 * math.sqrt(2 * mesh.eps / math.pi), rel=0.03)


def test_the_simulated_remainder_is_what_the_noiseless_step_leaves():
    h, eps = 1 / 32, 3.5 / 32
    circle = Circle(Model("0.5+abs(u)/2", beta=0.5), h, eps)
    u = carried = circle.field(1, 0).u[0, round(T0 / circle.dt) : -1]
    for _ in range(2):
        carried = carried + (np.roll(carried, 1, 1) - 2 * carried + np.roll(carried, -1, 1)) / 4
    remainder = (carried - u - (np.roll(u, -2, 1) - 2 * np.roll(u, -1, 1) + u) / 2).sum(0) / 2
    expected = h * sum(np.roll(remainder, cells) for cells in range(-3, 4))
    found = circle.integrals(1, 0, 1)["remainder"][0]
    assert found * math.sqrt(moments_of(Setting(h, eps, Riesz(0.5))).m_sq) == pytest.approx(expected, abs=1e-12)


def test_freezing_a_constant_sigma_changes_nothing():
    found = Circle(model_for("2", Riesz(0.5)), 1 / 16, 3 / 16).integrals(1, 0, 1)
    assert found["old"] + found["recent"] == pytest.approx(found["remainder"])
    assert abs(found["freezing"]).max() < 1e-12 < 0.01 < abs(found["old"]).max()
