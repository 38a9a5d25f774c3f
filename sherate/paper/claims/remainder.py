"""Sections 5.2 and 5.4: the remainder R of (37) and its covariance with A of (36), exactly, for constant sigma.

R is then Gaussian, so each of its L^p norms, conditional ones included, is within a constant of its variance.
"""

from dataclasses import replace

import numpy as np

from sherate._util.evidence import Table, Verdict
from sherate.paper.comparisons import bounded, equal
from sherate.paper.constant_sigma import STEPS, Case, noise_label, riesz_cases
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.exponents import remainder_exponent

_EXACT = r"The exact variance for the heat operator and constant $\sigma$, where the integral is Gaussian, as $h \to 0$"
_ACROSS_KAPPA = _EXACT + r", with $\kappa$ near each end of its range and in the middle."


def _against_proposition_5_2(name: str, run: Run, moment: str, gain: float) -> Finding:
    cases = riesz_cases(run)
    bounds = [STEPS ** (gain * remainder_exponent(case.noise, case.rho)) for case in cases]
    return bounded(name, [case.approach(abs(case.moment(moment)) / b) for case, b in zip(cases, bounds, strict=True)])


@claim(
    "cross-term",
    title="The cross term of A and R vanishes",
    place="Section 5.2, after (37)",
    statement=r"The window integrals of $A$ and $R$ are uncorrelated, so the predictor is the sum of their squares.",
    method=r"The exact covariance for constant $\sigma$, in units of the variance of $R$. (21) does not apply: $R$ at "
    r"a later time of the window holds the noise that $A$ holds at an earlier one.",
    recorded=Verdict.CONTRADICTED,
    corrected=Variant(
        r"For constant $\sigma$ the cross term obeys the bound of Proposition 5.2, so Theorem 2.1 is unharmed there.",
        {"gain": 1},
    ),
    perturbed=Variant("The cross term obeys the square of that bound.", {"gain": 2}),
)
def cross_term(run: Run, *, gain: float | None = None) -> Finding:
    if gain is not None:
        return _against_proposition_5_2("cross-term", run, "cross", gain)
    white = [Case(None, 1, 0.5, stencil) for stencil in ("forward", "centred")]
    sides = [
        (
            f"{noise_label(case.beta, case.dim)}, {case.stencil} stencil, h = 2^-8, eps = h^{case.rho:.3g}",
            case.moment("cross")[0] / case.moment("remainder")[0],
            0.0,
        )
        for case in [*riesz_cases(run)[::3], *white]
    ]
    limits = {
        case.stencil: [float(case.moment(name)[-1] / STEPS[-1] ** (1 - case.rho)) for name in ("cross", "remainder")]
        for case in white
    }
    table = Table(
        "White noise: the two terms over m^2, in units of h/eps, at h = 2^-96.",
        ["stencil", "cross term", "variance of R"],
        [[stencil, *values] for stencil, values in limits.items()],
    )
    finding = equal(sides)
    summary = "{} For white noise the cross term is {:+.3f} h/eps, beside {:+.3f} h/eps from R."
    return replace(
        finding,
        summary=summary.format(finding.summary, *limits["forward"]),
        figures={**finding.figures, **limits},
        tables=[*finding.tables, table],
    )


@claim(
    "proposition-5.2",
    title="The remainder is small",
    place="Proposition 5.2",
    statement=r"The squared window integral of $R$, over $m^2$, is "
    r"$O(h^{2 - 2\kappa} + h^{(2 - \beta)(\kappa - \rho)})$ for $\rho < \kappa < 1$.",
    method=_EXACT + r", at the $\kappa$ that makes the bound least. The bound is not sharp.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("It is of the order of the square of that bound.", {"gain": 2}),
)
def whole_remainder(run: Run, *, gain: float = 1) -> Finding:
    return _against_proposition_5_2("proposition-5.2", run, "remainder", gain)


@claim(
    "proposition-5.3",
    title="The remainder from old noise",
    place="Proposition 5.3",
    statement=r"The part of $R$ with $s - r > h^{2\kappa}$, squared and over $m^2$, is $O(h^{2 - 2\kappa})$.",
    method=_ACROSS_KAPPA,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It is $O(h^{3 - 3\kappa})$.", {"power": 3}),
)
def old_noise(run: Run, *, power: float = 2) -> Finding:
    return bounded(
        "proposition-5.3",
        [
            case.approach(case.split(kappa)[0] / STEPS ** (power * (1 - kappa)), f"kappa = {kappa:.3g}")
            for case in riesz_cases(run)
            for kappa in case.kappas()
        ],
    )


@claim(
    "proposition-5.4",
    title="The remainder from recent noise",
    place="Proposition 5.4",
    statement=r"The part of $R$ with $s - r < h^{2\kappa}$, squared and over $m^2$, is "
    r"$O(h^{(\kappa - \rho)(2 - \beta)})$.",
    method=_ACROSS_KAPPA,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It is $O(h^{2(\kappa - \rho)})$.", {"share": 0}),
)
def recent_noise(run: Run, *, share: float = 1) -> Finding:
    approaches = []
    for case in riesz_cases(run):
        for kappa in case.kappas():
            bound = np.power(STEPS, (kappa - case.rho) * (2 - share * case.noise.exponent))
            approaches.append(case.approach(case.split(kappa)[1] / bound, f"kappa = {kappa:.3g}"))
    return bounded("proposition-5.4", approaches)
