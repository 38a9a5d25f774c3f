"""Theorems 2.1 and 2.3, and the repairs of 2.3."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sherate._util.evidence import Chart, Panel, Series, Verdict
from sherate.model.noise import scale_free
from sherate.paper.ledger import Cause, Finding, Group, Run, Variant, claim, overall
from sherate.paper.rate_cases import (
    KINKED,
    SIGMAS,
    SMOOTH,
    Case,
    Judged,
    agreement,
    case_panel,
    exponent_series,
    judged,
    measured,
    settings_for,
    table_of,
)
from sherate.rates.study import RateSettings
from sherate.theory.exponents import (
    claimed_exponent,
    normalization_exponent,
    theorem_rho,
)

_BETAS = (0.2, 0.5, 0.8)
_CASES = f"The smooth sigma is `{SMOOTH}` and the kinked one `{KINKED}`; $u_0 = 0$, $t_0 = 1/4$ and $p = 1, 2, 4$."


def _white(run: Run, name: str, **settings: Any) -> Case:
    return measured(run, f"{name} sigma", settings_for(name, **settings), quick=3, full=30)


def _finding(cases: Sequence[Judged], core: Sequence[Judged], summary: str, charts: Sequence[Chart]) -> Finding:
    verdict = overall([case.verdict for case in cases], [case.verdict for case in core])
    failed = next((case for case in cases if case.verdict == Verdict.CONTRADICTED), None)
    return Finding(
        verdict,
        summary,
        {"cases": [case.record() for case in cases]},
        [table_of(cases)],
        charts,
        counterexample=f"{failed.name}: {failed.reason}" if failed else "",
        unresolved=[case.what_it_needs() for case in cases if case.verdict == Verdict.INCONCLUSIVE],
    )


@claim(
    "theorem-2.3",
    title="Rate 2/9 for white noise",
    place="Theorem 2.3",
    statement=r"With white noise, $\varepsilon = h^{8/9}$ and the normalizer (9), the predictor's $L^p$ error is "
    r"$O(h^\kappa)$ for every $\kappa < 2/9$.",
    method=r"For constant $\sigma$ the error is computed exactly, down to $h = 2^{-80}$, and that one case refutes "
    r"the theorem. The other cases are simulated by the isometry route, which never applies $L^h$: it measures the "
    f"smoothing part and takes the normalization part from the exact formulas. {_CASES}",
    recorded=Verdict.CONTRADICTED,
    cause=Cause.U2_BOUND,
    corrected=Variant(r"The same for every $\kappa < 1/9$.", {"exponent": 1 / 9}),
    perturbed=Variant(r"The same for every $\kappa < 1/8$.", {"exponent": 1 / 8}),
)
def theorem_2_3(run: Run, exponent: float = 2 / 9) -> Finding:
    studies = [_white(run, name) for name in SIGMAS]
    cases = [one for study in studies for one in judged(study, exponent)]
    limit, whole = studies[0].study.fits[0].fit, _white(run, "constant", levels=(5, 80)).study.fits[0].fit
    line = whole.error[0] * (whole.h / whole.h[0]) ** exponent
    series = [
        Series("exact error", whole.h, whole.error),
        Series(f"claimed slope {exponent:.3f}", whole.h, line, style="reference"),
        Series(
            f"limiting slope {limit.exponent:.3f}",
            whole.h,
            limit.error[-1] * (whole.h / limit.h[-1]) ** limit.exponent,
            style="reference",
        ),
    ]
    panels = [
        Panel("constant sigma", "h", "Lᵖ error", series, log_x=True, log_y=True),
        case_panel(studies[1]),
    ]
    return _finding(
        cases,
        cases[:3],
        f"For constant sigma the error falls like h^{limit.exponent:.3f} over h = 2^-60 to 2^-80, against the claimed "
        f"h^{exponent:.3f}.{' So the predictor does converge.' if limit.exponent > 0 else ''}",
        [Chart("theorem-2.3", "The predictor's error against h, beside the claimed slope.", panels, columns=2)],
    )


@claim(
    "theorem-2.3-repaired",
    title="Two repairs of Theorem 2.3",
    place="Not in the paper",
    statement=r"With the window sum's exact second moment as the normalizer, the rate $2/9$ holds at "
    r"$\varepsilon = h^{8/9}$. With the normalizer (9) and $\varepsilon = h^{4/5}$, the rate is $1/5$.",
    method=r"Constant $\sigma$ is exact, and the others take the isometry route. That route never applies $L^h$, so "
    r"the claim also needs the direct route, which runs the predictor itself, to agree with it and with the exact "
    f"moments. {_CASES}",
    recorded=Verdict.CONSISTENT,
    group=Group.OURS,
    perturbed=Variant("The second repair has the rate $1/4$.", {"second": 1 / 4}),
)
def theorem_2_3_repaired(run: Run, first: float = 2 / 9, second: float = 1 / 5) -> Finding:
    repairs: dict[str, tuple[float, dict[str, Any]]] = {
        "exact normalizer": (first, {"normalizer": "exact"}),
        "rho = 4/5": (second, {"rho": 0.8}),
    }
    cases, panels = [], []
    for repair, (exponent, settings) in repairs.items():
        for name in SIGMAS:
            study = dataclasses.replace(_white(run, name, **settings), name=f"{repair}, {name} sigma")
            cases += judged(study, exponent)
            panels += [case_panel(study)] if name != "constant" else []
    routes, slowest = agreement(run), [min(c.fit.exponent for c in cases if c.name.startswith(r)) for r in repairs]
    finding = _finding(
        cases,
        cases,
        f"The least exponent is {slowest[0]:.3f} with the exact normalizer, against {first:.3f}, and {slowest[1]:.3f} "
        f"at rho = 4/5, against {second:.3f}. {routes.summary}",
        [Chart("theorem-2.3-repaired", "The error under each repair.", panels, columns=2)],
    )
    # Routes that disagree show a fault of ours, not of the statement.
    verdict = overall(
        [finding.verdict, Verdict.CONSISTENT if routes.verdict == Verdict.CONSISTENT else Verdict.INCONCLUSIVE]
    )
    figures = {**finding.figures, **routes.figures}
    return dataclasses.replace(finding, verdict=verdict, figures=figures, tables=[*finding.tables, *routes.tables])


def _riesz_studies(run: Run) -> list[tuple[Case, bool]]:
    """Each case, and whether the verdict needs it."""
    sample = {("smooth", 0.5, 1), ("kinked", 0.8, 1), ("smooth", 0.8, 2)}
    studies = [
        (
            measured(
                run, f"{name} sigma, beta = {beta}, d = {dim}", settings_for(name, beta, dim), quick=6, full=30 * dim
            ),
            name == "constant" or (beta, dim) == (0.5, 1),
        )
        for name in SIGMAS
        for dim in (1, 2)
        for beta in _BETAS
        if run.full or name == "constant" or (name, beta, dim) in sample
    ]
    varying = RateSettings(
        SMOOTH, 0.5, diffusivity="0.5+0.2*sin(3*x)", drift="0.5*cos(x)", levels=(5, 7) if run.full else (4, 6)
    )
    return [*studies, (measured(run, "smooth sigma, beta = 0.5, d = 1, variable L", varying, quick=5, full=300), False)]


def _against_beta(studies: Sequence[Case], dim: int) -> Panel:
    betas = np.linspace(0.05, 0.95, 19)
    series = [
        Series(
            "Theorem 2.1",
            betas,
            [claimed_exponent(scale_free(beta), theorem_rho(scale_free(beta))) for beta in betas],
            style="truth",
        ),
        Series(
            "normalization part",
            betas,
            [normalization_exponent(scale_free(b, dim), theorem_rho(scale_free(b))) for b in betas],
            style="reference",
        ),
    ]
    for name, sigma in SIGMAS.items():
        own = [one.study for one in studies if one.study.settings.route != "direct"]
        own = [study for study in own if (study.settings.sigma, study.settings.dim) == (sigma, dim)]
        series += [exponent_series(f"{name} sigma", [study.settings.beta for study in own], own)] if own else []
    return Panel(f"d = {dim}", "beta", "exponent of h, p = 2", series, y_range=(0, 0.9))


@claim(
    "theorem-2.1",
    title="Rate for Riesz noise",
    place="Theorem 2.1",
    statement=r"With Riesz noise, $\varepsilon = h^{8/(12-\beta)}$ and the normalizer (7), the $L^p$ error is "
    r"$O(h^\kappa)$ for every $\kappa < 2(2-\beta)/(12-\beta)$.",
    method=r"Constant $\sigma$ is exact. The others take the isometry route, which measures the smoothing part only, "
    r"except that the operator with $a = 0.5 + 0.2 \sin 3x$ and $b = 0.5 \cos x$ takes the direct route. The verdict "
    r"needs every constant case, and $\beta = 0.5$ in $d = 1$ for the heat operator. The quick run takes a sample of "
    f"the simulated cases. {_CASES}",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The rate is twice as high.", {"factor": 2.0}),
)
def theorem_2_1(run: Run, factor: float = 1.0) -> Finding:
    studies = _riesz_studies(run)
    each = [(judged(study, factor * study.study.claimed), core) for study, core in studies]
    cases = [case for some, _ in each for case in some]
    resolved = [case for case in cases if case.verdict != Verdict.INCONCLUSIVE]
    tightest = min(resolved, key=lambda case: case.fit.exponent - case.claimed)
    panels = [_against_beta([study for study, _ in studies], dim) for dim in (1, 2)]
    return _finding(
        cases,
        [case for some, core in each if core for case in some],
        f"{sum(case.verdict == Verdict.CONSISTENT for case in cases)} of {len(cases)} cases reach the claimed exponent "
        f"and {len(cases) - len(resolved)} are unresolved. The tightest has {tightest.fit.exponent:.3f} against "
        f"{tightest.claimed:.3f} ({tightest.name}).",
        [Chart("theorem-2.1", "The measured exponent against beta, beside the theorem's.", panels, columns=2)],
    )
