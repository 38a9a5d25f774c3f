"""Section 2, apart from the theorems' rates: the operator (3), the constant K, Remark 2.2 and the normalizers."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.noise import scale_free
from sherate.model.operator import Operator
from sherate.numerics.differences import first_difference
from sherate.paper.comparisons import Approach, bounded
from sherate.paper.constant_sigma import STEPS, Case, noise_label, riesz_cases, white_cases
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.adjoint import adjoint_m_sq
from sherate.theory.exponents import claimed_exponent, theorem_rho


@claim(
    "eq-3",
    title="The sign of the drift in the difference operator",
    place="Section 2, (3)",
    statement=r"$L^h = D_t - \sum a_{ij} D_{ij} + \sum b_i D_i$ approximates the $L$ of (2): $L^h f - Lf = O(h)$.",
    method=r"Apply $L^h$ to $f = e^{-t} \sin x$ at one point as $h \to 0$. With the printed sign the error tends to "
    r"$2 b\, \partial_x f$. The paper's experiments have $b = 0$ and are not affected.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"The same, with $-\sum b_i D_i$.", {"sign": -1}),
    perturbed=Variant(r"With $-\sum b_i D_i$ the error is $O(h^2)$.", {"sign": -1, "order": 2}),
)
def drift_sign(run: Run, *, sign: int = 1, order: int = 1) -> Finding:
    steps, x, t = 2.0 ** -np.arange(2, 14), 0.5, 0.25
    approaches = []
    for a, b in (("0.5", "1"), ("1 + sin(x + t)/2", "-cos(x*t)")):
        exact, printed = Operator.parse(a, b), Operator.parse(a, f"{-sign} * ({b})")
        limit = math.exp(-t) * ((exact.a[0][0](x=x, t=t) - 1) * math.sin(x) - exact.b[0](x=x, t=t) * math.cos(x))
        errors = []
        for h in steps:
            sites, times = x + h * np.arange(3), t + h**2 * np.arange(2)
            f = np.outer(np.sin(sites), np.exp(-times))
            in_space = printed.difference((sites,), t, stencil="forward").apply(f[:, 0])[0]
            errors.append(abs(first_difference().apply(f[0], h**2)[0] - in_space - limit))
        approaches.append(Approach(f"a = {a}, b = {b}", "h", steps, errors / steps**order))
    return bounded("eq-3", approaches)


def _l2_error(case: Case, sigma: float = 1.0) -> Array:
    """The L^2 error of the predictor, which is sigma^2 (1 + bias) (1 + explained (Z^2 - 1)) with Z standard normal."""
    bias = case.moment("paper_bias")
    return np.asarray(sigma**2 * np.hypot(bias, math.sqrt(2) * (1 + bias) * case.moment("explained")))


@claim(
    "constant-k",
    title="What the theorems' constant depends on",
    place="Theorems 2.1 and 2.3",
    statement=r"The constant $K$ depends on $\sigma$ only through its Lipschitz constant $M$.",
    method=r"Every constant $\sigma = s$ has $M = 0$. Take the exact $L^2$ error at $h = 2^{-8}$ and let $s$ grow.",
    recorded=Verdict.CONTRADICTED,
    corrected=Variant(r"For constant $\sigma$, $K$ is at most a multiple of $1 + \sigma(0)^2$.", {"power": 2}),
    perturbed=Variant(r"$K$ is at most a multiple of $1 + \sigma(0)$.", {"power": 1}),
)
def constant_k(run: Run, *, power: int = 0) -> Finding:
    levels = 2.0 ** np.arange(0, 21, 2)
    approaches = []
    for beta, dim in ((None, 1), (0.2, 1), (0.5, 2)):
        case = Case(beta, dim, theorem_rho(scale_free(beta)))
        errors = np.array([_l2_error(case, sigma)[0] for sigma in levels])
        bound = STEPS[0] ** claimed_exponent(scale_free(beta), case.rho) * (1 + levels**power)
        approaches.append(Approach(f"sigma = s, {noise_label(beta, dim)}", "1/s", 1 / levels, errors / bound))
    return bounded("constant-k", approaches)


@claim(
    "remark-2.2",
    title="Every rho gives a rate",
    place="Remark 2.2",
    statement=r"For $\varepsilon = h^\rho$ with any $0 < \rho < 1$, the error is at most $K h^\kappa$ for the "
    r"$\kappa$ that Propositions 5.1 and 5.2 allow, and $K$ does not depend on $h$.",
    method=r"The exact $L^2$ error for constant $\sigma$, at the supremum of those $\kappa$, for $t_0 = 1/4$ and $0$. "
    r"The remark adds that $K$ grows without limit as $\kappa$ nears that supremum. For constant $\sigma$ the least "
    r"$K$ does not, so the growth belongs to the proof, or to other $\sigma$.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The theorem's exponent holds at every $\rho$.", {"rho_matters": False}),
)
def every_rho(run: Run, *, rho_matters: bool = True) -> Finding:
    cases = riesz_cases(run)
    approaches = []
    for case in cases + [replace(case, t0=0.0) for case in cases if case.dim == 1]:
        exponent = claimed_exponent(case.noise, case.rho if rho_matters else theorem_rho(case.noise))
        approaches.append(case.approach(_l2_error(case) / STEPS**exponent, f"t0 = {case.t0:g}"))
    return replace(bounded("remark-2.2", approaches), unresolved=["whether K must grow with kappa for some sigma"])


def _both_ways(name: str, approaches: list[Approach]) -> Finding:
    inverted = [replace(one, case=f"{one.case}, lower bound", ratios=np.reciprocal(one.ratios)) for one in approaches]
    return bounded(name, approaches + inverted)


@claim(
    "m-hat",
    title="The size of the white-noise normalizer",
    place="Section 2, after (9)",
    statement=r"$\hat m(h) \sim h^\rho$: their ratio is bounded above and below.",
    method=r"The normalizer (9) by quadrature, down to $h = 2^{-96}$. The ratio tends to $\sqrt 2$.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$\hat m(h) \sim h^{1.02 \rho}$.", {"power": 1.02}),
)
def white_normalizer(run: Run, *, power: float = 1.0) -> Finding:
    cases = white_cases()
    ratios = [np.sqrt(case.moment("m_sq")) / STEPS ** (power * case.rho) for case in cases]
    return _both_ways("m-hat", list(map(Case.approach, cases, ratios)))


@cache
def _varying_m_sq(case: Case) -> Array:
    operator = Operator.parse("1 + sin(x)/2", "cos(x)")
    return np.array([adjoint_m_sq(s, operator, np.ones(1)).value * s.simple_sq for s in map(case.setting, STEPS)])


@claim(
    "eq-38",
    title="The size of the Riesz normalizer",
    place="Proposition 5.1, (38)",
    statement=r"$m^2(h) / h^{\rho (2d - \beta + 1)}$ is bounded above and below.",
    method=r"The normalizer (7) of the heat operator by quadrature, down to $h = 2^{-96}$. The full run adds "
    "an operator with variable coefficients.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The same, with $\beta / 2$ in place of $\beta$.", {"share": 0.5}),
)
def riesz_normalizer(run: Run, *, share: float = 1.0) -> Finding:
    cases = riesz_cases(run)
    powers = [case.rho * (2 * case.dim - share * case.noise.exponent + 1) for case in cases]
    ratios = [case.moment("m_sq") / STEPS**power for case, power in zip(cases, powers, strict=True)]
    approaches = list(map(Case.approach, cases, ratios))
    if run.full:
        varying = Case(0.5, 1, 0.9)
        ratio = _varying_m_sq(varying) / STEPS ** (varying.rho * (3 - share * varying.noise.exponent))
        approaches.append(varying.approach(ratio, "variable a and b"))
    return _both_ways("eq-38", approaches)
