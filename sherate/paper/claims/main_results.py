"""Section 2, apart from the theorems' rates: the operator (3), the constant K and the normalizers."""

import math
from dataclasses import replace

import numpy as np

from sherate._util.evidence import Verdict
from sherate.model.noise import Riesz, White
from sherate.model.operator import Operator
from sherate.numerics.differences import first_difference
from sherate.paper.comparisons import Approach, bounded
from sherate.paper.constant_sigma import (
    RIESZ_COVERS,
    VARIABLE_METHOD,
    HeatWindows,
    VariableWindows,
    Windows,
    riesz_windows,
    white_windows,
)
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.exponents import claimed_exponent, theorem_rho


@claim(
    "eq-3",
    title="The sign of the drift in the difference operator",
    place="Section 2, (3)",
    statement=r"$L^h = D_t - \sum a_{ij} D_{ij} + \sum b_i D_i$ approximates the $L$ of (2): $L^h f - Lf = O(h)$.",
    method=r"Apply $L^h$ to $f = e^{-t} \sin x$ at one point as $h \to 0$. With the printed sign the error tends to "
    r"$2 b\, \partial_x f$. The paper's experiments have $b = 0$ and are not affected.",
    covers="A constant and a variable pair a, b on the line, for h down to 2^-13.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"The same, with $-\sum b_i D_i$.", {"sign": -1}),
    perturbed=Variant(r"With $-\sum b_i D_i$ the error is $O(h^{1.02})$.", {"sign": -1, "order": 1.02}),
)
def drift_sign(run: Run, *, sign: int = 1, order: float = 1) -> Finding:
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


@claim(
    "constant-k",
    title="What the theorems' constant depends on",
    place="Theorems 2.1 and 2.3",
    statement=r"The constant $K$ depends on $\sigma$ only through its Lipschitz constant $M$.",
    method=r"Every constant $\sigma = s$ has $M = 0$. Then $u$ is in proportion to $s$, so the $L^2$ error is "
    r"$s^2$ times that for $\sigma = 1$, which is computed exactly at $h = 2^{-8}$. The rates do not suffer.",
    covers="Constant sigma up to 2^20; white noise, and Riesz noise in d = 1 and 2.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"For constant $\sigma$, $K$ is at most a multiple of $1 + \sigma(0)^2$.", {"power": 2}),
    perturbed=Variant(r"$K$ is at most a multiple of $1 + \sigma(0)^{1.98}$.", {"power": 1.98}),
)
def constant_k(run: Run, *, power: float = 0) -> Finding:
    s = 2.0 ** np.arange(0, 21, 2)
    approaches = []
    for noise in White(), Riesz(0.2), Riesz(0.5, dim=2):
        windows = HeatWindows(noise, theorem_rho(noise))
        errors = s**2 * windows.l2_error(windows.moment("paper_bias"))[0]
        bound = windows.steps[0] ** claimed_exponent(noise, windows.rho) * (1 + s**power)
        approaches.append(Approach(f"sigma = s, {noise.label}", "1/s", 1 / s, errors / bound))
    return bounded("constant-k", approaches)


def _finer(windows: list[Windows]) -> list[Windows]:
    """The ratio nears its limit only as a power of h / eps, which a mesh must therefore take far down.

    It can, since nothing cancels in the normalizer, but only for rho up to about 1/2.
    """
    return [
        replace(one, rho=min(one.rho, 0.5), levels=(14, 16, 18, 20)) if isinstance(one, VariableWindows) else one
        for one in windows
    ]


def _both_ways(name: str, approaches: list[Approach]) -> Finding:
    inverted = [replace(one, case=f"{one.case}, lower bound", ratios=np.reciprocal(one.ratios)) for one in approaches]
    return bounded(name, approaches + inverted)


@claim(
    "m-hat",
    title="The size of the white-noise normalizer",
    place="Section 2, after (9)",
    statement=r"$\hat m(h) \sim h^\rho$: their ratio is bounded above and below.",
    method=rf"The normalizer (9) by quadrature for the heat operator, and {VARIABLE_METHOD}. The ratio tends to "
    r"$\sqrt 2$.",
    covers="rho from 0.2 to 8/9; the heat operator to h = 2^-96, and variable a and b to 2^-20, for rho up to 1/2.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$\hat m(h) \sim h^{1.02 \rho}$.", {"power": 1.02}),
)
def white_normalizer(run: Run, *, power: float = 1.0) -> Finding:
    return _both_ways(
        "m-hat",
        [one.approach(np.sqrt(one.moment("m_sq")) / one.steps ** (power * one.rho)) for one in _finer(white_windows())],
    )


@claim(
    "eq-38",
    title="The size of the Riesz normalizer",
    place="Proposition 5.1, (38)",
    statement=r"$m^2(h) / h^{\rho (2d - \beta + 1)}$ is bounded above and below.",
    method=f"The normalizer (7) by quadrature for the heat operator, and {VARIABLE_METHOD}.",
    covers=f"{RIESZ_COVERS}; the heat operator in d = 1 to 3 to h = 2^-96, and variable a and b on the line "
    "to 2^-20, for rho up to 1/2.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The same, with $0.98\, \beta$ in place of $\beta$.", {"share": 0.98}),
)
def riesz_normalizer(run: Run, *, share: float = 1.0) -> Finding:
    approaches = []
    for one in _finer(riesz_windows(run)):
        power = one.rho * (2 * one.noise.dim - share * one.noise.exponent + 1)
        approaches.append(one.approach(one.moment("m_sq") / one.steps**power))
    return _both_ways("eq-38", approaches)
