"""The predictor on a lattice tends to the predictor of the paper. There is no sampling error here.

At a fixed h and eps, a lattice of spacing dx changes each quantity by a series in dx^2. So three lattices give the
value at dx = 0, which is compared with the formulas of `sherate.paper.independent`.
"""

import dataclasses

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.estimation.window.predictor import predict
from sherate.estimation.window.window import Window
from sherate.model.field import Field
from sherate.model.grid import Grid
from sherate.model.model import Model
from sherate.numerics.richardson import extrapolate
from sherate.paper.cross_checks import CrossCheck, cross_checked
from sherate.paper.independent import window_integral, window_variances
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.paper.rate_cases import MATRIX
from sherate.theory.lattice import Lattice, filter_variance
from sherate.theory.moments import window_moments

# A window only twice as wide as the stencil makes the spatial part of L^h matter.
_H, _EPS, _T0 = 0.25, 0.5, 0.25
_CELLS, _ORDERS = np.array([2, 4, 8]), (2, 4)  # h / dx, and the powers of dx that are removed
_LATTICE_ALLOWANCE = 2e-3  # a disc's staircase edge is no series in dx, and leaves up to 7e-4
_QUADRATURE_ALLOWANCE = 1e-6
_SETTINGS = (
    ("white noise", Model(1), "forward"),
    ("white noise", Model(1), "centred"),
    ("white noise, a = 0.8, b = 1", Model(1, diffusivity=0.8, drift=1), "forward"),
    ("beta = 0.5, d = 1", Model(1, beta=0.5), "forward"),
    ("beta = 0.8, d = 1, a = 0.8, b = 1", Model(1, beta=0.8, diffusivity=0.8, drift=1), "centred"),
    ("beta = 0.5, d = 1, variable a, b", Model(1, beta=0.5, diffusivity="0.5+0.2*sin(3*x+t)", drift="x"), "forward"),
    ("beta = 0.5, d = 2", Model(1, beta=0.5, dim=2), "forward"),
    ("beta = 0.8, d = 2, matrix a, b", Model(1, beta=0.8, dim=2, **MATRIX), "forward"),
    ("beta = 0.2, d = 2, matrix a", Model(1, beta=0.2, dim=2, diffusivity=MATRIX["diffusivity"]), "centred"),
)


def _wave(x: Array, t: Array | float) -> Array:
    """A plane wave on which each term of L^h is of the same order."""
    return np.asarray(np.exp(1j * (x @ np.array([2.5, -2.0])[: x.shape[-1]] + 2 * t)))


def _lattice_variances(model: Model, stencil: str, cells: int) -> list[float]:
    """The variances of the window's filter and of its fresh part, for the scheme at a stable step."""
    dx = _H / cells
    window, grid = Window(_H, _EPS, dx, dx * dx / (2 * model.dim), model.dim), Grid(12 * cells, 12 * _H, model.dim)
    lattice = Lattice(model.operator, grid, window.dt, model.noise)
    filters = window.filter(model.operator, stencil), window.fresh_part(model.operator)
    return [float(filter_variance(filter, lattice, t0=_T0)) for filter in filters]


def _predicted_for_wave(model: Model, stencil: str, cells: int) -> tuple[float, float]:
    """|X|^2 for the wave as `predict` finds it, over its value by quadrature; and the normalizer of `predict`.

    The wave's real and imaginary parts are the field's two paths, so their values of X^2 add up to |X|^2.
    The field is just large enough for one window, so every lattice has the same anchor.
    """
    dx = _H / cells
    axes = (dx * np.arange(round(2 * (_EPS + _H) / dx) + 1),) * model.dim
    times = _T0 + dx * dx * np.arange(round((_EPS + _H**2) / dx**2))
    u = _wave(np.stack(np.meshgrid(*axes, indexing="ij"), -1), times.reshape(-1, *[1] * model.dim))
    field = Field.of(np.stack([u.real, u.imag]), dt=dx * dx, axes=axes, t_start=_T0)
    equation = {name: model.arguments[name] for name in ("diffusivity", "drift", "beta")}
    normalizer = "simple" if model.operator.variables else "paper"
    (found,) = predict(field, [(_H, _EPS)], points=1, normalizer=normalizer, stencil=stencil, rng=0, **equation)
    expected = window_integral(_wave, model.operator, _H, _EPS, stencil, found.x[0], found.t[0])
    return float(found.sigma_sq.sum() * found.normalizer[0] / abs(expected) ** 2), float(found.normalizer[0])


def _checks(name: str, model: Model, stencil: str) -> list[CrossCheck]:
    def check(quantity: str, found: float, expected: float, allowance: float = _LATTICE_ALLOWANCE) -> CrossCheck:
        return CrossCheck(f"{name}, {stencil} stencil", quantity, found, expected, allowance * expected)

    ratio, divisor = extrapolate(1 / _CELLS, [_predicted_for_wave(model, stencil, n) for n in _CELLS], _ORDERS)
    checks = [check("predict's X^2 for a wave, over its true value", ratio, 1.0)]
    if model.operator.variables:  # the variances below are sums over Fourier modes, and need constant coefficients
        return checks
    beta = model.arguments["beta"]
    second_moment, m_sq = window_variances(model.operator, beta, _H, _EPS, stencil, _T0)
    whole, fresh = extrapolate(1 / _CELLS, [_lattice_variances(model, stencil, n) for n in _CELLS], _ORDERS)
    checks += [
        check("E X^2 on the lattice", whole, second_moment),
        check("m^2 on the lattice", fresh, m_sq),
        check("predict's normalizer", divisor, m_sq),
    ]
    if (diffusivity := model.operator.heat_diffusivity) is not None:
        exact = window_moments(_H, _EPS, beta=beta, dim=model.dim, t0=_T0, stencil=stencil, diffusivity=diffusivity)
        checks += [
            check("E X^2 by the exact formula", exact.second_moment, second_moment, _QUADRATURE_ALLOWANCE),
            check("the exact bias under (7) or (9)", exact.paper_bias, second_moment / m_sq - 1, 1e-4),
        ]
    return checks


@shared
def filter_checks(white: bool) -> list[CrossCheck]:
    """The comparisons for white noise, or those for Riesz noise."""
    chosen = [setting for setting in _SETTINGS if setting[1].noise.independent == white]
    return [check for setting in chosen for check in _checks(*setting)]


@claim(
    "lattice-filter",
    title="Our predictor on a lattice tends to the paper's",
    place="A check of sherate against (3), (5), (7) and (9)",
    statement=r"As the lattice is refined, the window sum $X$ that `predict` computes tends to the integral of $L^h u$ "
    r"in (5), its variance for $\sigma = 1$ tends to the continuum's, and its normalizer tends to (7) or (9).",
    method=r"Nothing is sampled. The variance of the filter that `predict` applies is summed exactly over the modes of "
    r"three lattices, and extrapolated to spacing 0. `predict` itself is run on a plane wave, on the same lattices. "
    r"The expected values come from a second implementation of the paper's formulas, which shares no stencil, window "
    r"or quadrature with the first. It also checks the exact formulas on which the theorems' verdicts rest.",
    covers="h = 1/4 and eps = 1/2; white and Riesz noise; d = 1 and 2; both stencils; a drift, an off-diagonal a, and "
    "for the wave variable coefficients.",
    recorded=Verdict.CONSISTENT,
    group=Group.OURS,
    perturbed=Variant("Each limit is 0.3% higher.", {"factor": 1.003}),
)
def lattice_filter(run: Run, *, factor: float = 1.0) -> Finding:
    checks = filter_checks(True) + filter_checks(False)
    finding = cross_checked(checks, "Extrapolated to spacing 0, against the continuum.", factor=factor)
    worst = max(abs(one.found / (factor * one.expected) - 1) for one in checks)
    return dataclasses.replace(finding, summary=f"{finding.summary} The largest relative difference is {worst:.1e}.")
