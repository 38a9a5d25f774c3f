"""The study that the paper lacks: the exponent against rho."""

from functools import cache

import numpy as np

from sherate._util.evidence import Cell, Chart, Panel, Series, Table, Verdict
from sherate.model.noise import White
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.paper.rate_cases import (
    SIGMAS,
    exponent_series,
    measured,
    settings_for,
)
from sherate.rates.study import RateStudy
from sherate.theory.exponents import (
    normalization_exponent,
    smoothing_exponent,
)


@cache
def _rho_studies(run: Run, normalizer: str, name: str) -> dict[float, RateStudy]:
    rhos = (
        (0.3, 0.4, 0.5, 0.6, 2 / 3, 8 / 11, 0.8, 8 / 9, 0.95, 1.0)
        if run.full or name == "constant"
        else (0.5, 8 / 11, 8 / 9)
    )
    settings = {rho: settings_for(name, rho=rho, normalizer=normalizer, p=(2,)) for rho in rhos}
    quick = 4 if (normalizer, name) == ("paper", "kinked") else 1  # the verdict rests on this one, the noisiest
    return {rho: measured(run, "", one, quick=quick, full=8).study for rho, one in settings.items()}


@claim(
    "choice-of-rho",
    title="The paper's rho is the best",
    place="Remark 2.2, Theorem 2.3",
    statement=r"For white noise and the normalizer (9), no $\rho$ makes the error fall faster than $\rho = 8/9$ does.",
    method=r"The $L^2$ error's exponent is measured against $\rho$, for both normalizers. Under (9), what holds for "
    r"every $\sigma$ is the smaller of two exponents: that of constant $\sigma$, which is exact, and that of the "
    r"smoothing part, simulated here for the smooth and the kinked $\sigma$. A $\rho$ is better only if its interval "
    r"lies above that of the stated one. The smoothing exponents are still rising at the levels that can be simulated.",
    recorded=Verdict.CONTRADICTED,
    corrected=Variant(
        r"For these $\sigma$ at $p = 2$, no $\rho$ beats $8/11$ by more than 0.02.", {"rho": 8 / 11, "slack": 0.02}
    ),
    perturbed=Variant(r"No $\rho$ does better than $1/2$.", {"rho": 0.5}),
)
def choice_of_rho(run: Run, rho: float = 8 / 9, slack: float = 0.0) -> Finding:
    studies = {(kind, name): _rho_studies(run, kind, name) for kind in ("paper", "exact") for name in SIGMAS}
    assured = {}
    for value, constant in studies["paper", "constant"].items():
        parts = [
            studies["paper", name][value].fits[0].smoothing_fit
            for name in ("smooth", "kinked")
            if value in studies["paper", name]
        ]
        if parts:
            assured[value] = np.min([constant.fits[0].fit.interval, *(fit.interval for fit in parts if fit)], axis=0)
    best = max(assured, key=lambda value: assured[value][0])
    beaten = assured[best][0] > assured[rho][1] + slack
    exact = {value: min(studies["exact", name][value].fits[0].fit.exponent for name in SIGMAS) for value in assured}
    best_exact = max(exact, key=lambda value: exact[value])
    grid, panels = np.linspace(0.25, 1, 16), []
    for kind in ("paper", "exact"):
        series = [
            exponent_series(f"{name} sigma", list(own := studies[kind, name]), list(own.values()))
            for name in SIGMAS
            if (kind, name) != ("exact", "constant")
        ]
        lines = {
            label: [smoothing_exponent(White(), r, kinked=kinked, p=2) for r in grid]
            for label, kinked in (("smoothing, rho/2", False), ("with a kink, 3 rho/8", True))
        }
        lines |= (
            {"normalization, 1 - rho": [normalization_exponent(White(), r) for r in grid]} if kind == "paper" else {}
        )
        series += [Series(label, grid, line, style="reference") for label, line in lines.items()]
        series.append(Series("the paper's choice and claim", [8 / 9], [2 / 9], style="measured"))
        panels.append(Panel(f"{kind} normalizer", "rho", "exponent of h, p = 2", series, y_range=(-0.05, 0.75)))
    rows: list[list[Cell]] = [
        [
            f"{value:.3f}",
            f"{low:z.3f} to {high:z.3f}",
            *(f"{studies[key][value].fits[0].fit.exponent:z.3f}" for key in studies if key != ("exact", "constant")),
        ]
        for value, (low, high) in assured.items()
    ]
    headers = [
        "rho",
        "slower part, under (9)",
        *(f"{name}, {kind}" for kind, name in studies if (kind, name) != ("exact", "constant")),
    ]
    found = (
        f"rho = {best:.3f} gives {np.mean(assured[best]):.3f}, where rho = {rho:.3f} gives {np.mean(assured[rho]):.3f}"
    )
    return Finding(
        Verdict.CONTRADICTED if beaten else Verdict.CONSISTENT,
        f"Under (9), {found}. With the exact normalizer the best is rho = {best_exact:.3f}, which gives "
        f"{exact[best_exact]:.3f}.",
        {"best_rho": best, "exponents": {f"{value:.3f}": interval for value, interval in assured.items()}},
        [Table("The exponent of the L^2 error.", headers, rows)],
        [Chart("rho", "The measured exponent against rho, beside the theory's lines.", panels, columns=2)],
        counterexample=f"{found}." if beaten else "",
    )
