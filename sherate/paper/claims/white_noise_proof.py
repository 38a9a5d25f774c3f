"""Section 6: the steps of the proof of Theorem 2.3.

With t_i = s_i - r, the heat kernel Gamma, and each function of z averaged over shifts of z from 0 to h,

    bump(t)  = exp(-z^2 / 2t) / t           slope(t) = the integral over |y| < eps of |y - z| Gamma(y - z, t) / t,

    U_1 = int slope(t_1) bump(t_2) dz       U_2 = int bump(t_1) bump(t_2) dz       U_3 = int slope(t_1) slope(t_2) dz.
"""

import math
from collections.abc import Callable

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.noise import White
from sherate.numerics.quadrature import gauss, panels
from sherate.paper import circle_runs
from sherate.paper.claims.remainder import part_bounded
from sherate.paper.comparisons import Approach, bounded
from sherate.paper.constant_sigma import VARIABLE_METHOD
from sherate.paper.ledger import Cause, Finding, Run, Variant, claim, shared
from sherate.theory.exponents import theorem_rho

_STEPS = 2.0 ** -np.arange(9, 109, 11)
_EPS = _STEPS ** theorem_rho(White())
_LAGS = {"t1 = t2 = h^2": (2, 2), "t1 = h^1.95, t2 = h^2": (1.95, 2), "t1 = t2 = h^1.95": (1.95, 1.95)}
_QUADRATURE = r"Quadrature of the integrals as printed, with the heat kernel, at $\varepsilon = h^{8/9}$ as $h \to 0$."
_PRINTED_COVERS = "The heat kernel, at three pairs of times near h^2, for h down to 2^-108."
_PARTS_METHOD = (
    rf"The exact value for constant $\sigma$ as $h \to 0$: for the heat operator, and {VARIABLE_METHOD}. Then "
    rf"{circle_runs.METHOD}. There $\rho = {circle_runs.RHO}$ and $\kappa = {circle_runs.KAPPA}$."
)
_PARTS_COVERS = (
    "Constant sigma for the heat operator to h = 2^-96 and for variable a and b to 2^-14, across rho and kappa; "
    f"{circle_runs.COVERS}, for p = 1 and 2."
)


@shared
def _integrals(h: float, eps: float, t1: float, t2: float) -> tuple[float, float, float]:
    """U_1, U_2 and U_3, with x0 = 0 and psi = 1."""
    reach = eps + 10 * math.sqrt(t1)
    rule = panels(np.linspace(-reach, reach, math.ceil(reach / math.sqrt(t2))))
    shifts, weights = gauss(6, 0.0, h)
    z = rule.nodes[:, None] - shifts

    def bump(t: float) -> Array:
        return np.asarray(np.exp(-(z**2) / (2 * t)) @ weights / (h * t))

    def slope(t: float) -> Array:
        upper, lower = (-np.sign(y) * np.expm1(-(y**2) / (2 * t)) for y in (eps - z, -eps - z))
        return np.asarray((upper - lower) @ weights / (h * math.sqrt(2 * math.pi * t)))

    u1, u2, u3 = rule.integrate(np.array([slope(t1) * bump(t2), bump(t1) * bump(t2), slope(t1) * slope(t2)]))[0]
    return u1, u2, u3


def _approaches(index: int, factor: Callable[[Array, Array], Array]) -> list[Approach]:
    """U_index over factor(t1, t2) / sqrt(t1 t2)."""
    approaches = []
    for label, powers in _LAGS.items():
        t1, t2 = (_STEPS**power for power in powers)
        values = np.array([_integrals(*point)[index - 1] for point in zip(_STEPS, _EPS, t1, t2, strict=True)])
        approaches.append(Approach(f"U{index}, {label}", "h", _STEPS, values * np.sqrt(t1 * t2) / factor(t1, t2)))
    return approaches


@claim(
    "bound-u2",
    title="The bound on U2, on which Theorem 2.3 rests",
    place="Section 6",
    statement=r"$U_2 \le C (t_1 t_2)^{-1/2}$, where $t_i = s_i - r$.",
    method=_QUADRATURE + r" Without its shifts by $h w \psi$, $U_2$ equals $\sqrt{2\pi / (t_1 t_2 (t_1 + t_2))}$; the "
    r"shifts change that by a bounded factor when $t_1 + t_2 \ge h^2$.",
    covers=_PRINTED_COVERS,
    recorded=Verdict.CONTRADICTED,
    cause=Cause.U2_BOUND,
    corrected=Variant(r"$U_2 \le C (t_1 t_2 (t_1 + t_2))^{-1/2}$.", {"power": 0.5}),
    perturbed=Variant(r"$U_2 \le C (t_1 t_2)^{-1/2} (t_1 + t_2)^{-0.49}$.", {"power": 0.49}),
)
def bound_u2(run: Run, *, power: float = 0) -> Finding:
    return bounded("bound-u2", _approaches(2, lambda t1, t2: (t1 + t2) ** -power))


@claim(
    "bound-u1-u3",
    title="The bounds on U1 and U3",
    place="Section 6",
    statement=r"$U_1 \le C \varepsilon (t_1 t_2)^{-1/2}$ and $U_3 \le C \varepsilon^2 (t_1 t_2)^{-1/2}$.",
    method=_QUADRATURE + r" Each has one $\varepsilon$ too many. That does no harm: $U_2$ is larger than both.",
    covers=_PRINTED_COVERS,
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"$U_1 \le C (t_1 t_2)^{-1/2}$ and $U_3 \le C \varepsilon (t_1 t_2)^{-1/2}$.", {"power": 0}),
    perturbed=Variant(r"The corrected bounds hold with a further factor $\varepsilon^{0.01}$.", {"power": 0.01}),
)
def bounds_u1_u3(run: Run, *, power: float = 1) -> Finding:
    first, third = _approaches(1, lambda *_: _EPS**power), _approaches(3, lambda *_: _EPS ** (power + 1))
    return bounded("bound-u1-u3", first + third)


@claim(
    "bound-r1",
    title="The white-noise remainder from old noise",
    place="Section 6",
    statement=r"$R_1 \le C h^{2 - 2\kappa}$.",
    method=_PARTS_METHOD,
    covers=_PARTS_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$R_1 \le C h^{2.1 (1 - \kappa)}$.", {"power": 2.1}),
)
def bound_r1(run: Run, *, power: float = 2) -> Finding:
    return part_bounded("bound-r1", "old", run, lambda _noise, _rho, kappa: power * (1 - kappa), white=True)


@claim(
    "bound-r2",
    title="The white-noise remainder from recent noise",
    place="Section 6",
    statement=r"$R_2 \le C h^{2\kappa - \rho}$.",
    method=_PARTS_METHOD + r" It is of order $h^{1 - \rho}$ whatever $\kappa$, so the bound "
    r"fails for every $\kappa > 1/2$.",
    covers=_PARTS_COVERS,
    recorded=Verdict.CONTRADICTED,
    cause=Cause.U2_BOUND,
    corrected=Variant(r"$R_2 \le C h^{\kappa - \rho}$, as the corrected bound on $U_2$ gives.", {"power": 1}),
    perturbed=Variant(r"$R_2 \le C h^{1.02 \kappa - \rho}$.", {"power": 1.02}),
)
def bound_r2(run: Run, *, power: float = 2) -> Finding:
    return part_bounded("bound-r2", "recent", run, lambda _noise, rho, kappa: power * kappa - rho, white=True)
