"""Theorems 2.1 and 2.3, and the repairs of 2.3.

The theorems are about h -> 0, which no simulation reaches. So each case is followed to h = 2^-128 by a formula: an
exact one for constant sigma and the heat operator, and otherwise that of the limit route. The formulas must earn their
verdicts. A claim is consistent only if, for its kind of noise, they agree with the predictor applied to a field.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sherate._util.evidence import Cell, Chart, Panel, Series, Table, Verdict
from sherate.model.noise import scale_free
from sherate.paper.claims.lattice_filter import filter_checks
from sherate.paper.claims.limit_formula import route_checks, simulated_studies
from sherate.paper.claims.simulator_increments import increment_checks
from sherate.paper.cross_checks import cross_checked
from sherate.paper.ledger import Cause, Finding, Group, Run, Variant, claim
from sherate.paper.rate_cases import (
    KINKED,
    MATRIX,
    SIGMAS,
    SMOOTH,
    VARIABLE,
    JudgedRate,
    in_the_limit,
    judged,
    table_of,
)
from sherate.rates.study import RateStudy
from sherate.theory.exponents import claimed_exponent, theorem_rho

_BETAS, _MORE_BETAS = (0.2, 0.5, 0.8), (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_POWERS = (1, 2, 4)
_KINK_POWERS = (*_POWERS, 16)  # a kink's exponent falls as p grows, toward the least that any Lipschitz sigma has
_DRAWN_LEVELS = (8, 80)
_METHOD = (
    r"For constant $\sigma$ and the heat operator the error is exact. Every other case takes the limit route, whose "
    r"formula is formal. The verdict therefore also needs the comparisons of `lattice-filter`, `simulator-increments` "
    r"and `limit-formula` for this noise, among them the predictor applied to simulated fields. The smooth $\sigma$ is "
    f"`{SMOOTH}` and the kinked one `{KINKED}`. The variable operator has `a = {VARIABLE['diffusivity']}` and "
    f"`b = {VARIABLE['drift']}`. Unless a case says otherwise, $u_0 = 0$ and $t_0 = 1/4$."
)
_WHITE_COVERS = (
    "Constant, smooth and kinked sigma, for the heat operator and a variable one; the paper's sigma3; a u0 that "
    "varies; p = 1, 2, 4, and 16 at a kink; down to h = 2^-128."
)


def _study(run: Run, sigma: str, **settings: Any) -> RateStudy:
    return in_the_limit(run, sigma, p=_KINK_POWERS if sigma == KINKED else _POWERS, **settings)


def _white_studies(run: Run, **settings: Any) -> Iterator[tuple[str, RateStudy]]:
    for operator, coefficients in (("", {}), (", variable L", VARIABLE)):
        for name, sigma in SIGMAS.items():
            yield f"{name} sigma{operator}", _study(run, sigma, **coefficients, **settings)
    yield "sigma3, u0 = 2 + sin(x)", _study(run, "sigma3", u0="2+sin(x)", **settings)


def _riesz_studies(run: Run) -> Iterator[tuple[str, RateStudy]]:
    for name, sigma in SIGMAS.items():
        for dim in (1, 2, 3):
            for beta in _MORE_BETAS if run.full else _BETAS if dim < 3 else (0.5,):
                yield f"{name} sigma, beta = {beta}, d = {dim}", _study(run, sigma, beta=beta, dim=dim)
        yield f"{name} sigma, beta = 0.5, d = 1, variable L", _study(run, sigma, beta=0.5, **VARIABLE)
        yield f"{name} sigma, beta = 0.5, d = 2, matrix a", _study(run, sigma, beta=0.5, dim=2, **MATRIX)
    yield "sigma3, beta = 0.5, d = 1, u0 = 2 + sin(x)", _study(run, "sigma3", beta=0.5, u0="2+sin(x)")


def _finding(
    run: Run, cases: Sequence[JudgedRate], summary: str, chart: Chart, *, white: bool, covered: str = ""
) -> Finding:
    """A theorem is consistent only if every case is, and if our formulas pass their own checks for its noise.

    A failed check is our fault and not the theorem's, so it makes the verdict inconclusive.
    """
    support = {
        "lattice-filter": cross_checked(filter_checks(white), ""),
        "simulator-increments": cross_checked(increment_checks(run.seed, white), ""),
        "limit-formula": cross_checked(route_checks(run, white), ""),
    }
    unsound = {id: found for id, found in support.items() if found.verdict != Verdict.CONSISTENT}

    def refutes(case: JudgedRate) -> bool:
        """A formula that has failed its own check refutes nothing. The exact one needs only `lattice-filter`."""
        in_doubt = "lattice-filter" in unsound if case.study.settings.route == "exact" else bool(unsound)
        return case.verdict == Verdict.CONTRADICTED and not in_doubt

    failures = [f"{case.name}: {case.reason}" for case in cases if refutes(case)]
    failures += [
        f"{name}: the simulated error grows as h falls, like h^{study.central_fit.fit.exponent:.2f}."
        for name, study in simulated_studies(run, white)
        if study.central_fit.interval[1] < 0
    ]
    unresolved = [f"{case.name}: {case.reason}" for case in cases if case.verdict == Verdict.INCONCLUSIVE]
    unresolved += [f"{id}: {found.counterexample or found.summary}" for id, found in unsound.items()]
    rows: list[list[Cell]] = [[id, found.summary, found.verdict] for id, found in support.items()]
    return Finding(
        Verdict.CONTRADICTED if failures else Verdict.INCONCLUSIVE if unresolved else Verdict.CONSISTENT,
        summary + (f" Cases or checks that are unresolved: {len(unresolved)}." if unresolved else ""),
        {"cases": [case.record() for case in cases], "support": {id: one.figures for id, one in support.items()}},
        [
            table_of(cases),
            Table("The checks of our own formulas, for this noise.", ["claim", "result", "verdict"], rows),
        ],
        [chart],
        counterexample=failures[0] if failures else "",
        unresolved=unresolved,
        covered=covered,
    )


def _errors_panel(run: Run, title: str, claimed: float, sigmas: Sequence[str], **settings: Any) -> Panel:
    """The L^2 error against h, with the claimed slope through the first point."""
    fits = [in_the_limit(run, SIGMAS[name], p=(2,), levels=_DRAWN_LEVELS, **settings).fits[0].fit for name in sigmas]
    series = [
        Series(f"{name} sigma: slope {fit.local_slopes[-1]:.3f}", fit.h, fit.error)
        for name, fit in zip(sigmas, fits, strict=True)
    ]
    h, start = fits[-1].h, fits[-1].error[0]
    series.append(Series(f"claimed slope {claimed:.3f}", h, start * (h / h[0]) ** claimed, style="reference"))
    return Panel(title, "h", "L² error", series, log_x=True, log_y=True)


def _span(cases: Sequence[JudgedRate]) -> str:
    low, high = (f"{extreme(case.exponent for case in cases):.3f}" for extreme in (min, max))
    return low if low == high else f"{low} to {high}"


@claim(
    "theorem-2.3",
    title="Rate 2/9 for white noise",
    place="Theorem 2.3",
    statement=r"With white noise, $\varepsilon = h^{8/9}$ and the normalizer (9), the predictor's $L^p$ error is "
    r"$O(h^\kappa)$ for every $\kappa < 2/9$.",
    method=r"One case decides: for constant $\sigma$ the error is computed exactly. The corrected statement needs "
    f"them all. {_METHOD}",
    covers=_WHITE_COVERS,
    recorded=Verdict.CONTRADICTED,
    cause=Cause.U2_BOUND,
    corrected=Variant(r"The same for every $\kappa < 1/9$.", {"exponent": 1 / 9}),
    perturbed=Variant(r"The same for every $\kappa < 0.115$.", {"exponent": 0.115}),
)
def theorem_2_3(run: Run, *, exponent: float = 2 / 9) -> Finding:
    cases = [case for name, study in _white_studies(run) for case in judged(name, study, exponent)]
    summary = f"With white noise the error's exponent is {_span(cases)} in all {len(cases)} cases, against the claimed "
    summary += f"{exponent:.3f}. For constant sigma this is exact."
    summary += " The predictor still converges." if min(case.exponent for case in cases) > 0 else ""
    panel = _errors_panel(run, "", exponent, list(SIGMAS))
    chart = Chart("theorem-2.3", "The predictor's error against h, beside the claimed slope.", [panel])
    return _finding(run, cases, summary, chart, white=True)


@claim(
    "theorem-2.3-repaired",
    title="Two repairs of Theorem 2.3",
    place="Not in the paper",
    statement=r"With the window sum's exact second moment as the normalizer, the rate $2/9$ holds at "
    r"$\varepsilon = h^{8/9}$. With the normalizer (9) and $\varepsilon = h^{4/5}$, the rate is $1/5$.",
    method=_METHOD,
    covers=_WHITE_COVERS,
    recorded=Verdict.CONSISTENT,
    group=Group.OURS,
    perturbed=Variant("The first repair has the rate $1/4$.", {"first": 1 / 4}),
)
def theorem_2_3_repaired(run: Run, *, first: float = 2 / 9, second: float = 1 / 5) -> Finding:
    def cases_of(repair: str, claimed: float, **settings: Any) -> list[JudgedRate]:
        studies = _white_studies(run, **settings)
        return [case for name, study in studies for case in judged(f"{repair}, {name}", study, claimed)]

    exact, slower = cases_of("exact normalizer", first, normalizer="exact"), cases_of("rho = 4/5", second, rho=0.8)
    summary = (
        f"Our two repairs: the least exponent is {min(case.exponent for case in exact):.3f} with the exact normalizer, "
        f"against {first:.3f}, and {min(case.exponent for case in slower):.3f} at rho = 4/5, against {second:.3f}."
    )
    panels = [
        _errors_panel(run, "exact normalizer", first, ["smooth", "kinked"], normalizer="exact"),
        _errors_panel(run, "rho = 4/5", second, list(SIGMAS), rho=0.8),
    ]
    chart = Chart("theorem-2.3-repaired", "The error under each repair.", panels, columns=2)
    return _finding(run, exact + slower, summary, chart, white=True)


def _against_beta(cases: Sequence[JudgedRate], dim: int) -> Panel:
    betas = np.linspace(0.01, 0.99, 30)
    claimed = [claimed_exponent(noise, theorem_rho(noise)) for noise in map(scale_free, betas)]
    series = []
    for name, p in (("constant", 2), ("smooth", 2), ("kinked", 2), ("kinked", 16)):
        drawn = [
            case
            for case in cases
            if case.name == f"{name} sigma, beta = {case.study.settings.beta}, d = {dim}, p = {p}"
        ]
        x, y = [case.study.settings.noise.exponent for case in drawn], [case.exponent for case in drawn]
        series.append(Series(f"{name} sigma, p = {p}", x, y, style="measured"))
    series.append(Series("Theorem 2.1", betas, claimed, style="truth"))
    return Panel(f"d = {dim}", "beta", "exponent of h", series, y_range=(0, 0.75))


@claim(
    "theorem-2.1",
    title="Rate for Riesz noise",
    place="Theorem 2.1",
    statement=r"With Riesz noise, $\varepsilon = h^{8/(12-\beta)}$ and the normalizer (7), the $L^p$ error is "
    r"$O(h^\kappa)$ for every $\kappa < 2(2-\beta)/(12-\beta)$.",
    method=_METHOD,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The rate is 10% higher.", {"factor": 1.1}),
)
def theorem_2_1(run: Run, *, factor: float = 1.0) -> Finding:
    cases = [case for name, study in _riesz_studies(run) for case in judged(name, study, factor * study.claimed)]
    exact = sum(case.study.settings.route == "exact" for case in cases)
    tightest = min(cases, key=lambda case: case.exponent / case.claimed)
    summary = (
        f"With Riesz noise {sum(case.verdict == Verdict.CONSISTENT for case in cases)} of {len(cases)} cases reach the "
        f"claimed exponent. The tightest has {tightest.exponent:.3f} against {tightest.claimed:.3f} ({tightest.name}). "
        f"{exact} cases are exact; the others rest on a formal formula, which is checked against simulation."
    )
    panels = [_against_beta(cases, dim) for dim in (1, 2)]
    chart = Chart("theorem-2.1", "The measured exponent against beta, beside the theorem's.", panels, columns=2)
    betas = _MORE_BETAS if run.full else _BETAS
    covered = (
        f"Constant, smooth and kinked sigma at {len(betas)} values of beta from {betas[0]} to {betas[-1]}, in d = 1 "
        f"{'to 3' if run.full else 'and 2'}; at beta = 0.5 also {'' if run.full else 'd = 3, '}a variable operator, an "
        "off-diagonal a, and the paper's sigma3 with a u0 that varies; p = 1, 2, 4, and 16 at a kink; "
        "down to h = 2^-128."
    )
    return _finding(run, cases, summary, chart, white=False, covered=covered)
