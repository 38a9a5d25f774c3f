"""Section 4.2 and (35): bounds on the fundamental solution, on kernels that are known in closed form."""

import math
from functools import partial
from itertools import product

import numpy as np
from scipy.special import logsumexp

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.numerics.quadrature import between, gauss
from sherate.paper.comparisons import Approach, bounded, equal, together
from sherate.paper.known_kernels import KERNELS
from sherate.paper.ledger import Finding, Run, Variant, claim, shared
from sherate.theory.closed_form import Number, context
from sherate.theory.gaussian_kernel import heat_kernel

_SOURCE = 1.0
_TIMES = 2.0 ** -np.arange(0, 41, 4)
_DEVIATIONS = np.linspace(-16, 16, 513)  # (x - xi) / sqrt(t - tau)
_SLOW_DECAY = 0.1  # below 1/8, the least that any of the kernels has
_ORDERS = [("x", 0), ("x", 1), ("x", 2), ("x", 3), ("t", 1), ("t", 2)]


@shared
def _derivative(kernel: str, variable: str, order: int) -> Array:
    """A derivative as [time, deviation], by Cauchy's formula, which loses no digits as t -> 0."""
    circle = np.exp(2j * np.pi * np.arange(24) / 24)
    t, z = _TIMES[:, None, None], _DEVIATIONS[:, None]
    step = circle * (np.sqrt(t) / (4 + 2 * abs(z)) if variable == "x" else t / (8 + 2 * z**2))
    values = KERNELS[kernel](_SOURCE, z * np.sqrt(t) + step * (variable == "x"), t + step * (variable == "t"))
    return np.asarray(math.factorial(order) * np.mean(values / step**order, axis=-1).real)


def _toward_limits(case: str, scaled: Array) -> list[Approach]:
    """Test |scaled[time, deviation]| <= C exp(-c deviation^2) for short times and for long distances."""
    ratios, far = abs(scaled) * np.exp(_SLOW_DECAY * _DEVIATIONS**2), np.array([1, 2, 4, 8, 11, 13, 15])
    tails = [ratios[:, abs(abs(_DEVIATIONS) - distance) <= 1].max() for distance in far]
    return [Approach(case, "t", _TIMES, ratios.max(1)), Approach(case, "sqrt(t)/|x|", 1 / far, tails)]


def _log_convolution(rate: float, first: float, second: float, distance: float, dim: int) -> float:
    """The logarithm of I_a, for the two times and the distance |x - xi|. It factors by direction."""
    width = math.sqrt(first * second / (first + second) / rate)
    nodes, weights = gauss(80, -7 * width, 7 * width)

    def along(length: float) -> float:
        before, after = (length * time / (first + second) for time in (first, second))
        exponent = -rate * ((before - nodes) ** 2 / first + (after + nodes) ** 2 / second)
        return float(logsumexp(exponent, b=weights)) - math.log(first * second) / 2

    return along(distance) + (dim - 1) * along(0.0)


@claim(
    "lemma-4.2",
    title="The convolution of two Gaussian bounds",
    place="Lemma 4.2",
    statement=r"$I_a \le M (t - \tau)^{-d/2} \exp(-a (1 - \varepsilon) |x - \xi|^2 / (t - \tau))$ for every "
    r"$\varepsilon > 0$.",
    method=r"Quadrature of $I_a$, at $\varepsilon = 0$, as $s \to \tau$, $t \to \tau$ and $|x - \xi| \to \infty$. "
    r"There the lemma is an identity, with $M = (\pi / a)^{d/2}$.",
    covers="d = 1 to 3, times down to 2^-42 and distances up to 64.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It holds with $\varepsilon = -0.01$.", {"slack": -0.01}),
)
def gaussian_convolution(run: Run, *, slack: float = 0) -> Finding:
    small, distances = 2.0 ** -np.arange(2, 43, 5), 2 ** np.arange(0, 6.5, 0.5)
    paths = {
        "s - tau": (small, [(1 - x, x, 1.0) for x in small]),
        "t - tau": (small, [(x / 4, 3 * x / 4, math.sqrt(x)) for x in small]),
        "1/|x - xi|": (1 / distances, [(0.25, 0.75, x) for x in distances]),
    }
    approaches, sides = [], []
    for (dim, rate), (scale, (scales, points)) in product([(1, 1.0), (2, 0.5), (3, 2.0)], paths.items()):
        ratios = []
        for first, second, distance in points:
            bound = -dim / 2 * math.log(first + second) - rate * (1 - slack) * distance**2 / (first + second)
            ratios.append(math.exp(_log_convolution(rate, first, second, distance, dim) - bound))
        approaches.append(Approach(f"d = {dim}, a = {rate:g}", scale, scales, ratios))
        sides.append((f"M, d = {dim}, a = {rate:g}, least {scale}", ratios[-1] / (math.pi / rate) ** (dim / 2), 1))
    return together(bounded("lemma-4.2", approaches), equal(sides, 1e-10))


@claim(
    "lemma-4.3",
    title="Gaussian bounds on the fundamental solution",
    place="Lemma 4.3",
    statement=r"$\Gamma$ and its derivatives are at most $C t^{-(d + n)/2} \exp(-c |x - \xi|^2 / t)$. Here $t$ is the "
    r"time elapsed, and $n$ counts derivatives in $x$ once and in $t$ twice. The paper writes $C$ for both constants, "
    "and Section 4 says that its value may vary.",
    method=r"Differentiate kernels that are known in closed form, and follow the ratio of the two sides as $t \to 0$ "
    r"and as $|x - \xi| / \sqrt t \to \infty$, with $c = 0.1$.",
    covers="On the line: the heat kernel, one with a drift and one with variable a and b; up to three derivatives in "
    "x and two in t; t down to 2^-40.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$0.99\, n$ will do for $n$.", {"share": 0.99}),
)
def gaussian_bounds(run: Run, *, share: float = 1) -> Finding:
    approaches = []
    for kernel, (variable, order) in product(KERNELS, _ORDERS):
        power = (1 + share * order * (2 if variable == "t" else 1)) / 2
        scaled = _derivative(kernel, variable, order) * _TIMES[:, None] ** power
        approaches += _toward_limits(f"{kernel}, order {order} in {variable}", scaled)
    return bounded("lemma-4.3", approaches)


@claim(
    "parametrix",
    title="The parametrix solves the frozen equation",
    place="Proof of Lemma 4.3",
    statement=r"$Z \propto t^{-d/2} \exp(-\sum a_{ij} x_i x_j / 4t)$ solves $\partial_t Z = \mathrm{Tr}(A D^2 Z)$.",
    method="Differentiate $Z$ in 40-digit arithmetic.",
    covers="One matrix on the line and one with a mixed term in the plane, at two points each.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant("The same, with the inverse of $(a_{ij})$ in $Z$.", {"power": -1}),
    perturbed=Variant("The same, with the inverse, and $3.99t$ in place of $4t$.", {"power": -1, "spread": 3.99}),
)
def parametrix(run: Run, *, power: int = 1, spread: float = 4) -> Finding:
    mp = context(40)

    def kernel(form: Number, t: Number, *x: Number) -> Number:
        return t ** (-len(x) / 2) * mp.exp(-mp.fdot(x, form * mp.matrix(x)) / (spread * t))

    sides = []
    for rows, (t, x) in product(([[0.5]], [[1, 0.25], [0.25, 0.5]]), ((1, 0), (0.5, 0.75))):
        dim, z = len(rows), partial(kernel, mp.matrix(rows) ** power)
        point, unit = [t, *[x] * dim], np.eye(dim + 1, dtype=int)
        pairs = product(range(dim), repeat=2)
        in_space = sum(rows[i][j] * mp.diff(z, point, (unit[i + 1] + unit[j + 1]).tolist()) for i, j in pairs)
        sides.append((f"A = {rows}, t = {t}, x = {x}", mp.diff(z, point, unit[0].tolist()), in_space))
    return equal(sides, 1e-30)


@claim(
    "eq-28",
    title="The bound on the parametrix's correction",
    place="Proof of Lemma 4.3, (28)",
    statement=r"$|\Phi| \le C t^{-d/2} \exp(-c |x - \xi|^2 / t)$, where $t$ is the time elapsed.",
    method=r"For $a = 1/2$ and $b = 1$ on the line, $Z$ is the heat kernel, and (27) gives "
    r"$\Phi = (\partial_t - \frac12 \partial_{xx}) \Gamma$. The lemma's conclusion does not suffer.",
    covers="a = 1/2 and b = 1 on the line, for t down to 2^-40.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"The same, with $t^{-(d + 1)/2}$, as in (29).", {"loss": 0.5}),
    perturbed=Variant(r"The same, with $t^{-(d + 0.98)/2}$.", {"loss": 0.49}),
)
def correction_bound(run: Run, *, loss: float = 0) -> Finding:
    correction = _derivative("drift b = 1", "t", 1) - _derivative("drift b = 1", "x", 2) / 2
    return bounded("eq-28", _toward_limits("a = 1/2, b = 1", correction * _TIMES[:, None] ** (0.5 + loss)))


@claim(
    "eq-35",
    title="Integration by parts against the fundamental solution",
    place="Section 5.1, (35)",
    statement=r"$\int_{\hat s}^\infty \int \Gamma(x, t; y, s) L^* \varphi\, dx\, dt = "
    r"\int \Gamma(x, \hat s; y, s) \varphi(y, \hat s)\, dx$, since $L \Gamma = 0$.",
    method=r"Quadrature for the heat kernel and $\varphi = e^{-t - x^2/2}$, with $s = 0$. The misprint does no harm: "
    r"both forms have the same limit as $\hat s \to s$.",
    covers="The heat kernel on the line and one test function, at four points.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(r"The same, with $\varphi(x, \hat s)$ on the right.", {"at_x": True}),
    perturbed=Variant("The corrected identity holds with a diffusivity of 0.501 in $L^*$.", {"at_x": True, "a": 0.501}),
)
def by_parts(run: Run, *, at_x: bool = False, a: float = 0.5) -> Finding:
    x, weights = gauss(300, -9.0, 9.0)
    sides = []
    for start, y in product((1.0, 0.1), (0.0, 1.0)):
        rule = between(start, 40.0)
        t = rule.nodes[:, None]
        applied = (1 - a * (x**2 - 1)) * np.exp(-t - x**2 / 2)
        left = rule.integrate((heat_kernel(x - y, t) * applied) @ weights)[0]
        right = (heat_kernel(x - y, start) * np.exp(-start - (x if at_x else y) ** 2 / 2)) @ weights
        sides.append((f"s-hat = {start}, y = {y}", float(left), right))
    return equal(sides)
