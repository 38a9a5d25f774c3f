"""The limit route's formula is formal. Here it is held to simulation, in the size of the error and not only its slope.

The isometry route reaches fine levels, so it tests the smoothing part closely. The direct route applies L^h itself to
a simulated field, for any operator, but only at coarse levels and with more noise.
"""

import dataclasses
from typing import Any

import numpy as np

from sherate._util.evidence import Verdict
from sherate.model.noise import scale_free
from sherate.model.operator import Operator
from sherate.numerics.quadrature import gauss
from sherate.paper.cross_checks import CrossCheck, cross_checked
from sherate.paper.graded_mesh import X0, MeshWindow
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.paper.rate_cases import KINKED, MATRIX, SMOOTH, VARIABLE, in_the_limit, measured
from sherate.rates.agreement import compare_with_limit
from sherate.rates.study import RateSettings, RateStudy
from sherate.simulation.refinement import ANCHORED
from sherate.stats.rate_fit import step_text

_FALSE_ALARM = 2e-4  # for each study
_FULL_BUDGET = 8  # times that of the quick run
# With variable coefficients the forward stencil adds a bias of order h. At this level it is under 2% of the whole.
_MESH_LEVEL = 18
_MESH_ALLOWANCE = 0.05  # that 2%, and 3% for the mesh


def _smoothing(sigma: str, route: str, first: int, **model: Any) -> RateSettings:
    """The exact normalizer leaves only the smoothing part, and rho = 1 gives the shortest window that h allows."""
    return RateSettings(sigma, route=route, levels=(first, first + 1), p=(1, 2), rho=1, normalizer="exact", **model)


def _normalization(**model: Any) -> RateSettings:
    """A constant sigma leaves only the normalization part."""
    return RateSettings("1", route="direct", levels=(4, 5), p=(2,), **model)


# Each study with its seconds in the quick run. Riesz noise has few independent anchors, so it takes coarser levels.
_STUDIES = {
    "white noise, constant sigma": (_normalization(), 0.25),
    "white noise, smooth sigma": (_smoothing(SMOOTH, "isometry", 12), 2),
    "white noise, kinked sigma": (_smoothing(KINKED, "isometry", 11), 1),
    "white noise, smooth sigma, u0 = 1": (_smoothing(SMOOTH, "direct", 6, u0=1), 1.5),
    "white noise, smooth sigma, variable L": (_smoothing(SMOOTH, "direct", 5, **VARIABLE), 1.5),
    "beta = 0.5, constant sigma": (_normalization(beta=0.5), 0.25),
    "beta = 0.5, smooth sigma": (_smoothing(SMOOTH, "isometry", 7, beta=0.5), 2),
    "beta = 0.8, kinked sigma": (_smoothing(KINKED, "isometry", 8, beta=0.8), 1),
    "beta = 0.8, d = 2, smooth sigma": (_smoothing(SMOOTH, "isometry", 6, beta=0.8, dim=2), 3),
    "beta = 0.5, kinked sigma": (_smoothing(KINKED, "direct", 5, beta=0.5), 1.5),
    "beta = 0.8, smooth sigma, variable L": (_smoothing(SMOOTH, "direct", 4, beta=0.8, **VARIABLE), 1.5),
    "beta = 0.8, d = 2, smooth sigma, matrix a": (_smoothing(SMOOTH, "direct", 3, beta=0.8, dim=2, **MATRIX), 2),
}


def simulated_studies(run: Run, white: bool) -> list[tuple[str, RateStudy]]:
    """The studies for white noise, or those for Riesz noise."""
    return [
        (f"{name}, {settings.route} route", measured(run, settings, quick=seconds, full=_FULL_BUDGET * seconds))
        for name, (settings, seconds) in _STUDIES.items()
        if settings.noise.independent == white
    ]


def _frozen_coefficients(run: Run, beta: float | None) -> CrossCheck:
    """The limit route freezes a(x) at each anchor. A graded mesh gives the bias of the true operator, unsampled."""
    study = in_the_limit(run, "1", beta=beta, p=(1,), levels=(_MESH_LEVEL, _MESH_LEVEL + 1), **VARIABLE)
    (_, h, eps), noise, biases = study.settings.steps()[0], scale_free(beta), []
    places, weights = gauss(4, -ANCHORED, ANCHORED)
    for place in places:  # the mesh is centred on X0, so the coefficients are moved to bring each place there
        moved = {name: formula.replace("x", f"(x+{place - X0})") for name, formula in VARIABLE.items()}
        window = MeshWindow.of(Operator.parse(**moved), noise, h, eps, study.settings.t0)
        biases.append(window.cross + window.remainder)
    limit, case = study.fits[0].fit.error[0], f"{noise.label}, constant sigma, variable L, graded mesh"
    found = float(np.average(biases, weights=weights))
    return CrossCheck(case, f"the L^1 error at h = {step_text(h)}", found, limit, _MESH_ALLOWANCE * limit)


@shared
def route_checks(run: Run, white: bool) -> list[CrossCheck]:
    """The comparisons for white noise, or those for Riesz noise."""
    checks = [
        CrossCheck(name, f"the L^{row.p:g} error at h = {step_text(row.h)}", row.simulated, row.limit, row.allowance)
        for name, study in simulated_studies(run, white)
        for row in compare_with_limit(study, seconds=40 if run.full else 8, false_alarm=_FALSE_ALARM)
    ]
    return [*checks, _frozen_coefficients(run, None if white else 0.5)]


@claim(
    "limit-formula",
    title="The limit formula agrees with simulation",
    place="Not in the paper",
    statement=r"As $h \to 0$, the error from $u$ moving within the window is that of diffusing $\sigma^2$ along $u$, "
    r"and the error of the normalizer is that of the coefficients frozen at $(x_0, t_0)$. Together they give the "
    r"*size* of the predictor's $L^p$ error.",
    method=r"The isometry and direct routes simulate the error at the levels that they reach. The allowance is the "
    r"sampling error, plus 3% for the lattices, plus the order of the terms that the formula leaves out. The direct "
    r"route reaches only coarse levels, so its allowances are wide: it shows that nothing large is missing. The frozen "
    r"coefficients are checked without sampling, on a graded mesh.",
    covers="Constant, smooth and kinked sigma; white noise, and beta = 0.5 and 0.8; d = 1 and 2; the heat operator, a "
    "variable one and an off-diagonal a; p = 1 and 2; simulated from h = 2^-3 to 2^-13.",
    recorded=Verdict.CONSISTENT,
    group=Group.OURS,
    perturbed=Variant("The true error is 10% larger than the formula's.", {"factor": 1.1}),
)
def limit_formula(run: Run, *, factor: float = 1.0) -> Finding:
    checks = route_checks(run, True) + route_checks(run, False)
    finding = cross_checked(checks, "The error as found by simulation, and as the formula expects it.", factor=factor)
    gaps = [abs(one.found / (factor * one.expected) - 1) for one in checks]
    allowances = [one.allowance / one.expected for one in checks]
    sizes = (
        f"The median difference is {np.median(gaps):.1%} and the largest {max(gaps):.0%}. The allowances run from "
        f"{min(allowances):.0%} to {max(allowances):.0%}."
    )
    return dataclasses.replace(finding, summary=f"{finding.summary} {sizes}")
