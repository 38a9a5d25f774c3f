"""Sections 4.1 and 4.3: Walsh integrals, and the moments and regularity of the solution."""

import math
from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from scipy.special import roots_hermitenorm

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.noise import scale_free
from sherate.numerics.quadrature import between, from_zero
from sherate.paper.comparisons import Approach, bounded, equal, together
from sherate.paper.constant_sigma import noise_label, noises
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.closed_form import context, gaussian_wave, solution_covariance
from sherate.theory.exponents import holder_exponent
from sherate.theory.gaussian_kernel import heat_kernel


def _normal_rule(count: int) -> tuple[Array, Array]:
    nodes, weights = roots_hermitenorm(count)
    return nodes, weights / weights.sum()


@claim(
    "lemma-4.1",
    title="The conditional isometry",
    place="Lemma 4.1, (21) and the identity after it",
    statement=r"A Walsh integral over $[s, t]$ is orthogonal to $\mathscr F_s$. Given $\mathscr F_s$, the mean square "
    r"of the integral over $[0, t]$ is the integral over $[s, t]$ of $E[X X' \mid \mathscr F_s]\, \gamma$.",
    method=r"Step integrands on two unit cells and three unit times, with $s = 1$, which are polynomials in the "
    r"earlier noise. Gauss-Hermite sums then give every expectation exactly. The lower limit $0$ is a misprint: it "
    r"adds the square of the integral over $[0, s]$.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant("The same, with the integral over $[s, t]$ on the left.", {"start": 1}),
    perturbed=Variant("The corrected lemma holds for integrands that are not adapted.", {"start": 1, "ahead": True}),
)
def conditional_isometry(run: Run, *, start: int = 0, ahead: bool = False) -> Finding:
    nodes, weights = _normal_rule(4)
    normals = np.array(list(product(nodes, repeat=6))).reshape(16, -1, 3, 2)  # [past, future, time, cell]
    past, future = (np.prod(list(product(weights, repeat=count)), axis=1) for count in (2, 4))
    sides = []
    for beta in (None, 0.5):
        gamma = scale_free(beta).cell_covariance(np.array([0, 1]))[[[0, 1], [1, 0]]]
        noise = normals @ np.linalg.cholesky(gamma).T
        seen = np.cumsum(noise, axis=2) - (0 if ahead else noise)
        for name, x in {"X = 1": np.ones_like(noise), "X quadratic in W": 1 + seen * seen[..., ::-1] - seen}.items():
            increments, label = (x * noise).sum(-1), f"{name}, {noise_label(beta, 1)}"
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
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"The same, for $p \ge 2$.", {"least_p": 2}),
    perturbed=Variant(r"For $p \ge 2$ it holds with $E|X X'|$ in place of the norm.", {"least_p": 2, "norm": False}),
)
def moment_inequality(run: Run, *, least_p: float = 1, norm: bool = True) -> Finding:
    counts = 2 ** np.arange(1, 11)
    shapes: dict[str, Callable[[int], Array]] = {
        "X = 1 on one random step of n": np.eye,
        "X = 1 up to a random step of n": np.tri,
        "X = 1 with probability 1/n": lambda n: np.outer(np.arange(n) == 0, np.ones(n)),
    }
    approaches = []
    for p, (name, shape) in product((least_p, 1.5 * least_p, 6), shapes.items()):
        inner, normal_moment = p if norm else 2, 2 ** (p / 2) * math.gamma((p + 1) / 2) / math.sqrt(math.pi)
        ratios = []
        for x in map(shape, counts.tolist()):  # x[event, step]
            left = normal_moment * np.mean(np.mean(x**2, axis=1) ** (p / 2))
            ratios.append(left / np.mean(np.mean(x**inner, axis=0) ** (2 / inner)) ** (p / 2))
        approaches.append(Approach(f"p = {p:g}, {name}", "1/n", 1 / counts, ratios))
    return bounded("eq-22", approaches)


@claim(
    "lemma-4.4",
    title="The factorisation formula",
    place="Lemma 4.4",
    statement=r"For $0 < \alpha < 1/2 - \beta/4$ the stochastic convolution is $\sin(\pi\alpha)/\pi$ times the "
    r"integral of $\Gamma\, (t - r)^{\alpha - 1} Y^\alpha$, and $Y^\alpha$ has bounded moments.",
    method=r"For the heat kernel, compare the weights that the two sides give the noise at one point. For constant "
    r"$\sigma$, take the variance of $Y^\alpha$ from noise older than $\eta$, with $\alpha$ just inside its range, "
    r"and let $\eta \to 0$.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It holds for $\alpha$ up to $1/2 - \beta/4 + 1/16$.", {"beyond": 1 / 16}),
)
def factorisation(run: Run, *, beyond: float = 0) -> Finding:
    nodes, weights = _normal_rule(80)
    sides = []
    for alpha, distance in product((0.25, 0.02, 0.48), (0.0, 1.5)):
        total = 0.0
        for order in (alpha, 1 - alpha):  # each half of the time, from the end where it is singular
            rule = from_zero(0.5, order=order)
            short = rule.nodes[:, None]
            composed = heat_kernel(distance - np.sqrt(short) * nodes, 1 - short) @ weights
            total += float(rule.integrate(composed * rule.nodes ** (order - 1) * (1 - rule.nodes) ** -order)[0])
        left, right = float(heat_kernel(distance, 1.0)), math.sin(math.pi * alpha) / math.pi * total
        sides.append((f"alpha = {alpha}, t - s = 1, x - y = {distance}", left, right))
    cuts, approaches = 2.0 ** -np.arange(20, 201, 20), []
    for beta, dim in [(None, 1), *noises(run)]:
        alpha, decay = holder_exponent(scale_free(beta)) + beyond - 1 / 32, scale_free(beta).exponent
        at_one = float(gaussian_wave(context(20), decay, dim, 0, 1))  # at other ages the kernel's norm scales
        rules = [between(cut, 1.0, ratio=4) for cut in cuts]
        variances = [rule.integrate(at_one * rule.nodes ** (-2 * alpha - decay / 2))[0] for rule in rules]
        approaches.append(Approach(f"{noise_label(beta, dim)}, alpha = {alpha:.3g}", "eta", cuts, variances))
    return together(equal(sides), bounded("lemma-4.4", approaches))


_LAGS = 2.0 ** -np.arange(4, 245, 30)


@cache
def _increments(beta: float | None, dim: int) -> tuple[Array, Array]:
    """The largest standard deviations, over several times, of increments in space and in time by each lag."""
    mp = context(180)

    def deviation(t: float, distance: float, wait: float) -> float:
        now, later = mp.mpf(t), mp.mpf(t) + wait
        ends = sum(solution_covariance(mp, beta, dim, 0, time, time) for time in (now, later))
        return float(mp.sqrt(ends - 2 * solution_covariance(mp, beta, dim, distance, now, later)))

    in_space = [max(deviation(t, lag, 0) for t in (lag**2, 1)) for lag in _LAGS]
    return np.array(in_space), np.array([max(deviation(t, 0, lag) for t in (0, lag, 1)) for lag in _LAGS])


@claim(
    "lemma-4.5",
    title="The regularity of the solution",
    place="Lemma 4.5, and its white-noise form in Section 6",
    statement=r"In every $L^p$ the stochastic convolution is Hölder continuous, with any exponent below $1 - \beta/2$ "
    r"in space and $1/2 - \beta/4$ in time.",
    method=r"For constant $\sigma$ the increments are Gaussian, with variances in closed form. They are tested at "
    r"the two limiting exponents themselves.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("Both exponents can be raised by 0.01.", {"beyond": 0.01}),
)
def regularity(run: Run, *, beyond: float = 0) -> Finding:
    approaches = []
    for beta, dim in [(None, 1), *noises(run)]:
        for (name, factor), deviations in zip((("space", 2), ("time", 1)), _increments(beta, dim), strict=True):
            exponent = factor * holder_exponent(scale_free(beta)) + beyond
            label = f"{noise_label(beta, dim)}, exponent {exponent:.3g} in {name}"
            approaches.append(Approach(label, "h", _LAGS, deviations / _LAGS**exponent))
    return bounded("lemma-4.5", approaches)
