"""Rate studies as the cases of a claim, and the check that the three routes agree."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import stdtrit

from sherate._util.evidence import Cell, Panel, Series, Table, Verdict
from sherate.model.noise import scale_free
from sherate.paper.ledger import Finding, Run
from sherate.rates.study import RateSettings, RateStudy, plan
from sherate.stats.rate_fit import RateFit, step_text
from sherate.studies.runner import run_plans
from sherate.theory.exponents import holder_exponent, theorem_rho

SMOOTH, KINKED = "0.5+1/(1+u**2)", "0.5+1/(1+abs(u))"
SIGMAS = {"constant": "1", "smooth": SMOOTH, "kinked": KINKED}
_FALSE_ALARM = 1e-3  # of the agreement check, over all its comparisons


@dataclass(frozen=True)
class Case:
    name: str
    study: RateStudy


def settings_for(name: str, beta: float | None = None, dim: int = 1, **settings: Any) -> RateSettings:
    """A kink's exponent shows only once u moves much less in a window than it varies, so it gets finer levels.

    Finer ones still would have u move less than the nodes are apart.
    """
    if name == "kinked" and dim == 1:
        movement = holder_exponent(scale_free(beta)) * settings.get(
            "rho", theorem_rho(scale_free(beta))
        )  # u moves by h to this power
        settings["levels"] = math.ceil(3 / movement), math.floor(4.25 / movement)
    return RateSettings(SIGMAS[name], beta, dim, **settings)


def measured(run: Run, name: str, settings: RateSettings, *, quick: float, full: float) -> Case:
    """Run a study, once however many claims ask, for about `quick` or `full` seconds of one core."""
    return Case(name, _study(dataclasses.replace(settings, seed=run.seed), full if run.full else quick, run.threads))


@cache
def _study(settings: RateSettings, seconds: float, threads: int | None) -> RateStudy:
    return run_plans([plan(settings, seconds=seconds)], threads=threads)[0]


@dataclass(frozen=True)
class Judged:
    """One p of a case, against a stated exponent."""

    name: str
    study: RateStudy
    fit: RateFit
    lattice_shift: float
    claimed: float
    verdict: Verdict
    reason: str

    def what_it_needs(self) -> str:
        return f"{self.name}: {self.reason} This run took about {self.study.cost:.0f} core-seconds."

    def record(self) -> dict[str, Any]:
        return {
            **{"case": self.name, "route": self.study.settings.route, "levels": self.study.settings.levels},
            **{"exponent": self.fit.exponent, "interval": self.fit.interval, "lattice_shift": self.lattice_shift},
            **{"claimed": self.claimed, "verdict": self.verdict},
        }


def judged(case: Case, claimed: float) -> list[Judged]:
    cases = []
    for one in case.study.fits:
        found = one.parts.judge_by_parts(claimed)
        name = f"{case.name}, p = {one.p:g}"
        cases.append(Judged(name, case.study, one.fit, one.lattice_shift, claimed, found.verdict, found.reason))
    return cases


def table_of(cases: Sequence[Judged]) -> Table:
    rows: list[list[Cell]] = []
    for case in cases:
        settings, sampled = case.study.settings, bool(case.fit.degrees_of_freedom)
        route = "{}, {}:{}".format(settings.route, *(settings.levels or ()))
        spread = f" ± {case.fit.interval[1] - case.fit.exponent:.3f}" if sampled else ""
        shift = f"{case.lattice_shift:+z.3f}" if sampled else None
        rows.append([case.name, route, f"{case.fit.exponent:.3f}{spread}", shift, f"{case.claimed:.3f}", case.verdict])
    return Table(
        "The exponent of h with its 95% interval, and how far halving the cells moved it. Level n is h = 2^-n.",
        ["case", "route, levels", "exponent", "lattice", "claimed", "verdict"],
        rows,
    )


def case_panel(case: Case) -> Panel:
    """The errors of a case against h, with the claimed slope through the first."""
    first, claimed = case.study.fits[0].fit, case.study.claimed
    series = [
        Series(f"p = {one.p:g}: slope {one.fit.exponent:.3f}", one.fit.h, one.fit.error) for one in case.study.fits
    ]
    line = Series(
        f"claimed slope {claimed:.3f}", first.h, first.error[0] * (first.h / first.h[0]) ** claimed, style="reference"
    )
    return Panel(case.name, "h", "Lᵖ error", [*series, line], log_x=True, log_y=True)


def exponent_series(label: str, x: Sequence[float | None], studies: Sequence[RateStudy]) -> Series:
    fits = [next(one.fit for one in study.fits if one.p == 2) for study in studies]
    lower, upper = np.transpose([fit.interval for fit in fits])
    return Series(label, np.array(x), [fit.exponent for fit in fits], lower, upper, "measured")


def agreement(run: Run) -> Finding:
    """Compare the direct route with the exact one for constant sigma, and with the isometry route otherwise."""

    def study(sigma: str, route: str, seconds: float, **settings: Any) -> RateStudy:
        one = RateSettings(sigma, route=route, levels=(4, 6), p=(2,), **settings)
        return measured(run, "", one, quick=seconds, full=10 * seconds).study

    comparisons = compare_means(study("1", "direct", 2), study("1", "exact", 0))
    for name, sigma, u0 in (("smooth", SMOOTH, "1"), ("kinked", KINKED, "0")):
        direct, isometry = (
            study(sigma, route, 3 if route == "direct" else 1, u0=u0, normalizer="exact")
            for route in ("direct", "isometry")
        )
        comparisons += compare_errors(f"{name} sigma, u0 = {u0}", direct, isometry)
    rows = allowances(comparisons)
    misses = sum(abs(direct - other) > allowed for _, direct, other, allowed in rows)
    return Finding(
        Verdict.CONTRADICTED if misses else Verdict.CONSISTENT,
        f"The direct route agrees with the others in {len(rows) - misses} of {len(rows)} comparisons.",
        {"route_comparisons": len(rows), "route_disagreements": misses},
        [
            Table(
                "The direct route against the others. The allowance is the sampling error at a false-alarm rate of "
                f"{_FALSE_ALARM:g} in all, plus what halving the cells changed.",
                ["quantity", "direct", "other route", "allowance"],
                rows,
            )
        ],
    )


@dataclass(frozen=True)
class Comparison:
    name: str
    direct: float
    other: float
    standard_error: float
    freedom: int
    lattice: float


def compare_means(direct: RateStudy, exact: RateStudy) -> list[Comparison]:
    """The raw mean for sigma = 1 has no control variate to cancel a fault in L^h. Its bias is the exact L^p error."""
    raw = direct.raw_mean
    assert raw is not None
    columns = raw.h, raw.mean, 1 + exact.fits[0].fit.error, raw.standard_error, abs(raw.expected - raw.coarse_expected)
    return [
        Comparison(f"sigma = 1, mean at h = {step_text(h)}", mean, other, spread, raw.degrees_of_freedom, lattice)
        for h, mean, other, spread, lattice in zip(*columns, strict=True)
    ]


def compare_errors(name: str, direct: RateStudy, isometry: RateStudy) -> list[Comparison]:
    both = direct.fits[0], isometry.fits[0]
    spread = np.hypot(*(one.fit.error * one.fit.log_error_se for one in both))
    lattice = sum(abs(one.fit.error - one.coarse.error) for one in both if one.coarse)
    freedom = min(one.fit.degrees_of_freedom for one in both)
    return [
        Comparison(f"{name}, L^2 error at h = {step_text(h)}", first, second, error, freedom, shift)
        for h, first, second, error, shift in zip(
            both[0].fit.h, both[0].fit.error, both[1].fit.error, spread, np.asarray(lattice), strict=True
        )
    ]


def allowances(comparisons: Sequence[Comparison]) -> list[tuple[str, float, float, float]]:
    """Each comparison's name, its two values, and how far apart they may be."""
    tail = 1 - _FALSE_ALARM / 2 / len(comparisons)
    return [
        (c.name, float(c.direct), float(c.other), float(stdtrit(c.freedom, tail) * c.standard_error + c.lattice))
        for c in comparisons
    ]
