"""Rate studies as the cases of a claim."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sherate._util.evidence import Cell, Number, Table, Verdict
from sherate.paper.ledger import Run, shared
from sherate.rates.result import NormFit
from sherate.rates.study import RateSettings, RateStudy, plan
from sherate.simulation.refinement import is_homogeneous
from sherate.studies.runner import run_plans

SMOOTH, KINKED = "0.5+1/(1+u**2)", "0.5+1/(1+abs(u))"
SIGMAS = {"constant": "1", "smooth": SMOOTH, "kinked": KINKED}
VARIABLE: dict[str, Any] = {"diffusivity": "0.5+0.2*sin(3*x)", "drift": "0.5*cos(x)"}
MATRIX: dict[str, Any] = {"diffusivity": "0.7, 0.3; 0.3, 0.4", "drift": "0.5, -0.3"}
DEEP_LEVELS = (122, 128)  # any level costs the same, and at these the error's leading power stands alone


def measured(run: Run, settings: RateSettings, *, quick: float, full: float) -> RateStudy:
    """Run a study, once however many claims ask, with a budget of `quick` or `full` seconds of one core."""
    return _study(dataclasses.replace(settings, seed=run.seed), full if run.full else quick, run.threads)


@shared
def _study(settings: RateSettings, seconds: float, threads: int | None) -> RateStudy:
    return run_plans([plan(settings, seconds=seconds)], threads=threads)[0]


def in_the_limit(run: Run, sigma: str, **settings: Any) -> RateStudy:
    """The errors at the deepest levels: exact where there is a formula, and otherwise by the limit route.

    Studies of one equation share its simulated density, which an exponent needs only roughly.
    """
    draft = RateSettings(sigma, **{"levels": DEEP_LEVELS, **settings})
    equation = draft.equation()
    constant = equation.sigma.constant is not None
    route = "exact" if constant and equation.operator.heat_diffusivity is not None else "limit"
    # Where the law of u(x, t0) is the same at every x, each site samples it. Elsewhere it takes more paths.
    seconds = 2 if is_homogeneous(equation) else 6
    # Here the two main parts of the error vanish. What is left comes from rare values of u, which take more paths.
    if constant and draft.normalizer == "exact":
        seconds *= 5
    return measured(run, dataclasses.replace(draft, route=route), quick=seconds, full=6 * seconds)


@dataclass(frozen=True)
class JudgedRate:
    """The error of one study in one L^p norm, against a stated exponent."""

    name: str
    study: RateStudy
    norm: NormFit
    claimed: float
    verdict: Verdict
    reason: str

    @property
    def exponent(self) -> float:
        return self.norm.fit.exponent

    def record(self) -> dict[str, Any]:
        return {
            **{"case": self.name, "route": self.study.settings.route, "levels": self.study.settings.levels},
            **{"exponent": self.exponent, "interval": self.norm.interval, "lattice_shift": self.norm.lattice_shift},
            **{"claimed": self.claimed, "verdict": self.verdict},
        }


def judged(name: str, study: RateStudy, claimed: float) -> list[JudgedRate]:
    """One case for each p of the study."""
    judgements = [(norm, norm.parts.judge_by_parts(claimed)) for norm in study.fits]
    return [
        JudgedRate(f"{name}, p = {norm.p:g}", study, norm, claimed, found.verdict, found.reason)
        for norm, found in judgements
    ]


def exponent_cell(exponent: float) -> Number:
    return Number(float(exponent), f"{exponent:z.4f}")


def table_of(cases: Sequence[JudgedRate]) -> Table:
    rows: list[list[Cell]] = [
        [case.name, case.study.settings.route, *map(exponent_cell, (case.exponent, case.claimed)), case.verdict]
        for case in cases
    ]
    widest = max(case.norm.interval[1] - case.exponent for case in cases)
    caption = "The exponent of h from h = 2^-{} to 2^-{}.".format(*DEEP_LEVELS)
    caption += f" The limit route samples the law of u, which leaves each uncertain by at most {widest:.1g}."
    return Table(caption, ["case", "route", "exponent", "claimed", "verdict"], rows)
