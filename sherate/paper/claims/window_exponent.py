"""The paper's choice of rho in eps = h^rho. It optimises the paper's bound; `sharp-rates` is about the true error."""

import dataclasses

from scipy.optimize import minimize_scalar

from sherate._util.evidence import Verdict
from sherate.model.noise import ScaleFree, scale_free
from sherate.paper.comparisons import equal
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.exponents import claimed_exponent

_BETAS = (0.5, 0.01, 0.2, 0.8, 0.99)
_TOLERANCE = 1e-7  # a search for a maximum finds about half of a double's digits


def _maximum(noise: ScaleFree) -> tuple[float, float]:
    """The rho at which the exponent of the paper's bound is greatest, and that exponent."""
    best = minimize_scalar(lambda rho: -claimed_exponent(noise, rho), bounds=(0, 1), options={"xatol": 1e-12})
    return float(best.x), -float(best.fun)


@claim(
    "choice-of-rho",
    title="The theorems' rho optimises the paper's bound",
    place="Remark 2.2",
    statement=r"The paper's bounds give a rate for every $\rho$. That rate is highest at $\rho = 8/(12 - \beta)$, "
    r"where it is $2(2 - \beta)/(12 - \beta)$; for white noise, at $\rho = 8/9$, where it is $2/9$.",
    method=r"Maximise over $\rho$ the exponent that Propositions 5.1 and 5.2 give, or that Section 6 gives as printed. "
    r"The paper does not say that its $\rho$ minimises the true error, and it does not: see `sharp-rates`.",
    covers="White noise and five values of beta from 0.01 to 0.99. The bound does not depend on sigma, d or p.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The best $\rho$ is 0.001 higher.", {"shift": 0.001}),
)
def choice_of_rho(run: Run, *, shift: float = 0.0) -> Finding:
    printed = {None: (8 / 9, 2 / 9)} | {beta: (8 / (12 - beta), 2 * (2 - beta) / (12 - beta)) for beta in _BETAS}
    sides = []
    for beta, (rho, rate) in printed.items():
        noise = scale_free(beta)
        best, highest = _maximum(noise)
        sides += [(f"the best rho, {noise.label}", best, rho + shift), (f"its rate, {noise.label}", highest, rate)]
    finding = equal(sides, _TOLERANCE)
    white = f"For white noise the bound as printed, which is false, is best at rho = {sides[0][1]:.4f}."
    return dataclasses.replace(finding, summary=f"{white} {finding.summary}")
