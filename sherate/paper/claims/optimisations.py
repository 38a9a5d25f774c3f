"""The choices of rho and kappa that end the two proofs. Each is a linear programme."""

from itertools import pairwise

import numpy as np
from scipy.optimize import linprog

from sherate._util.evidence import Verdict
from sherate.model.noise import Riesz, White
from sherate.paper.comparisons import equal
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.exponents import holder_exponent


def _best(nu: float, on_kappa: float, on_rho: float) -> tuple[float, float, float]:
    """Maximise min(rho nu, 2 - 2 kappa, on_kappa kappa - on_rho rho) over 0 <= rho <= kappa <= 1.

    Return rho, kappa and the maximum.
    """
    # The unknowns are rho, kappa and the rate. The rows hold the rate below each term, and rho below kappa.
    limits = np.array([[-nu, 0, 1], [0, 2, 1], [on_rho, -on_kappa, 1], [1, -1, 0]])
    rho, kappa, rate = np.asarray(linprog([0, 0, -1], A_ub=limits, b_ub=[0, 2, 0, 0], bounds=(0, 1)).x)
    return rho, kappa, rate


@claim(
    "optimisation-2.1",
    title="The best rho and kappa for Riesz noise",
    place="Section 5.2, proof of Theorem 2.1",
    statement=r"$\min\{\rho\nu,\ 2 - 2\kappa,\ (2 - \beta)(\kappa - \rho)\}$ is greatest at the printed "
    r"$\kappa(\nu)$, and rises with $\nu$. At $\nu = 1/2 - \beta/4$ that is $\kappa = 10/(12 - \beta)$ and "
    r"$\rho = 8/(12 - \beta)$, where it equals $2(2 - \beta)/(12 - \beta)$.",
    method=r"Solve the linear programme in $\rho$ and $\kappa$ for each $\nu$ and $\beta$.",
    covers="Five values of beta from 0.01 to 0.99, and four of nu for each.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The best $\kappa$ is $(10 - \beta/100)/(12 - \beta)$.", {"beta_in_kappa": 0.01}),
)
def riesz_optimum(run: Run, *, beta_in_kappa: float = 0) -> Finding:
    sides = []
    for beta in (0.5, 0.01, 0.25, 0.75, 0.99):
        gain, nus = 2 - beta, holder_exponent(Riesz(beta)) * np.arange(1, 5) / 4
        optima = [_best(nu, gain, gain) for nu in nus]
        printed = np.array([8, 10 - beta_in_kappa * beta, 2 * gain]) / (12 - beta)
        for name, found, value in zip(("rho", "kappa", "rate"), optima[-1], printed, strict=True):
            sides.append((f"{name}, beta = {beta}", found, value))
        for nu, (_, kappa, _) in zip(nus, optima, strict=True):
            sides.append((f"kappa({nu:.3g}), beta = {beta}", kappa, 2 * (nu + gain) / (gain * (nu + 2) + 2 * nu)))
        fall = max(max(before[2] - after[2], 0) for before, after in pairwise(optima))
        sides.append((f"largest fall of the rate with nu, beta = {beta}", fall, 0))
    return equal(sides)


@claim(
    "optimisation-2.3",
    title="The algebra of the best rho and kappa, granted the false bound on U2",
    place="Section 6, end of the proof of Theorem 2.3",
    statement=r"With $\nu = 1/4$, $\min\{\rho\nu,\ 2 - 2\kappa,\ 2\kappa - \rho\}$ is greatest at "
    r"$\kappa = \rho = 8/9$, where it equals $2/9$.",
    method=r"Solve the linear programme. The algebra is right, but the term $2\kappa - \rho$ comes from the false "
    r"bound on $U_2$. With the valid $\kappa - \rho$ the optimum is $2/11$, at $\rho = 8/11$.",
    covers="The one linear programme, exactly.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(
        r"The same optimum, with $1.24\kappa - \rho$ in place of $2\kappa - \rho$; 1.25 would do.", {"on_kappa": 1.24}
    ),
)
def white_optimum(run: Run, *, on_kappa: float = 2) -> Finding:
    found = _best(holder_exponent(White()), on_kappa, 1)
    return equal(list(zip(("rho", "kappa", "rate"), found, (8 / 9, 8 / 9, 2 / 9), strict=True)))
