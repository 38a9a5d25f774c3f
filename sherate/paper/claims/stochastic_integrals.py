"""Section 4.1: the isometry and the moment inequality of Walsh integrals."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.special import roots_hermitenorm

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.noise import Riesz, White
from sherate.paper.comparisons import Approach, bounded, equal
from sherate.paper.ledger import Finding, Run, Variant, claim


@claim(
    "lemma-4.1",
    title="The conditional isometry",
    place="Lemma 4.1, (21) and the identity after it",
    statement=r"A Walsh integral over $[s, t]$ is orthogonal to $\mathscr F_s$. Given $\mathscr F_s$, the mean square "
    r"of the integral over $[0, t]$ is the integral over $[s, t]$ of $E[X X' \mid \mathscr F_s]\, \gamma$.",
    method=r"Step integrands on two unit cells and three unit times, with $s = 1$, which are polynomials in the "
    r"earlier noise. Gauss-Hermite sums then give every expectation exactly. The lower limit $0$ is a misprint: it "
    r"adds the square of the integral over $[0, s]$.",
    covers="White and Riesz noise on two cells and three times, with a constant and a quadratic integrand.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant("The same, with the integral over $[s, t]$ on the left.", {"start": 1}),
    perturbed=Variant(
        "The corrected lemma holds for integrands that see 0.1% of the present noise.", {"start": 1, "ahead": 0.001}
    ),
)
def conditional_isometry(run: Run, *, start: int = 0, ahead: float = 0) -> Finding:
    nodes, weights = roots_hermitenorm(4)
    weights /= weights.sum()
    normals = np.array(list(product(nodes, repeat=6))).reshape(16, -1, 3, 2)  # [past, future, time, cell]
    past, future = (np.prod(list(product(weights, repeat=count)), axis=1) for count in (2, 4))
    sides = []
    for kind in White(), Riesz(0.5):
        gamma = kind.cell_covariance(np.array([0, 1]))[[[0, 1], [1, 0]]]
        noise = normals @ np.linalg.cholesky(gamma).T
        seen = np.cumsum(noise, axis=2) - (1 - ahead) * noise
        for name, x in {"X = 1": np.ones_like(noise), "X quadratic in W": 1 + seen * seen[..., ::-1] - seen}.items():
            increments, label = (x * noise).sum(-1), f"{name}, {kind.label}"
            drift = increments[..., 1:].sum(-1) @ future
            square = increments[..., start:].sum(-1) ** 2 @ future
            isometry = np.einsum("pfti,ij,pftj,f->p", x[:, :, 1:], gamma, x[:, :, 1:], future)
            worst = np.argmax(abs(square / isometry - 1))
            sides += [
                (f"mean square, {label}", past @ square, past @ isometry),
                (f"mean square over the right side, given the worst past, {label}", square[worst] / isometry[worst], 1),
                (f"(21), largest mean given the past, {label}", abs(drift).max(), 0),
            ]
    return equal(sides, 1e-10)


@claim(
    "eq-22",
    title="The moment inequality for every p from 1",
    place="Lemma 4.1, (22)",
    statement=r"For every $p \ge 1$, $E|\int X\, dW|^p \le C_p\, (\int \|X X'\|_{p/2}\, \gamma)^{p/2}$.",
    method=r"On one cell, let $X$ depend on time and on which of $n$ equally likely events happened before $s$. The "
    r"integral is then a mixture of normals, and both sides are finite sums. Below $p = 2$ Minkowski's inequality "
    r"turns round. The proofs use only $p \ge 2$.",
    covers="Three families of random step integrands with up to 1,024 steps, for p from 1 to 6.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"The same, for $p \ge 2$.", {"least_p": 2}),
    perturbed=Variant(r"The same, for $p \ge 1.95$.", {"least_p": 1.95}),
)
def moment_inequality(run: Run, *, least_p: float = 1) -> Finding:
    counts = 2 ** np.arange(1, 11)
    shapes: dict[str, Callable[[int], Array]] = {
        "X = 1 on one random step of n": np.eye,
        "X = 1 up to a random step of n": np.tri,
        "X = 1 with probability 1/n": lambda n: np.outer(np.arange(n) == 0, np.ones(n)),
    }
    approaches = []
    for p, (name, shape) in product((least_p, 1.5 * least_p, 6), shapes.items()):
        normal_moment = 2 ** (p / 2) * math.gamma((p + 1) / 2) / math.sqrt(math.pi)
        ratios = []
        for x in map(shape, counts.tolist()):  # x[event, step]
            left = normal_moment * np.mean(np.mean(x**2, axis=1) ** (p / 2))
            ratios.append(left / np.mean(np.mean(x**p, axis=0) ** (2 / p)) ** (p / 2))
        approaches.append(Approach(f"p = {p:g}, {name}", "1/n", 1 / counts, ratios))
    return bounded("eq-22", approaches)
