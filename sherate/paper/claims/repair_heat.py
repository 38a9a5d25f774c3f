"""The explicit inequalities of docs/proof.md, for L = d_t - (1/2) d_xx, white noise and sigma = 1.

The window sum is X = I + N, with N = Q(t1) - Q(t0), t1 = t0 + eps and delta = h^2. For the mode k, with lam = k^2 / 2
and apart from the transform of the window's interval, the kernels of I and Q(t) at the time r are

    I:     theta                                          t0 < r < t1
    Q(t):  (mu - theta) exp(-lam (t - r))                 r < t
           (1 - exp(-lam (t + delta - r))) / (lam delta)  t < r < t + delta

Here theta is the transform of the triangular density that the second difference averages over, and mu that of the
heat kernel averaged over one time step.

These moments are a deliberately independent check of `theory.moments`, so they take the variance of a mode from
`graded_mesh.decayed`, and not from `theory.spectrum`.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import gamma

from sherate._util.evidence import Verdict
from sherate.numerics.differences import STENCILS
from sherate.numerics.quadrature import between, from_zero, gauss, join
from sherate.paper.comparisons import equal, together
from sherate.paper.cross_checks import Bound, within
from sherate.paper.graded_mesh import decayed
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.stats.rate_fit import step_text
from sherate.theory.closed_form import context, solution_covariance
from sherate.theory.moments import window_moments

_TRIANGLE_BLUR = 7 / 15  # E|xi - xi'| / h
_HEAT_BLUR = 8 / 15 * (2 * math.sqrt(2) - 1) * math.sqrt(2 / math.pi)  # E|zeta - zeta'| / h, the proof's c1
_BIAS = (_HEAT_BLUR - _TRIANGLE_BLUR) / 2  # the proof's C0

_CORNERS = [(0.1, 0.1), (0.1, 1 / 3)]  # of the range h <= eps <= 1/3, h <= 1/10
_LAST_MODE = 200  # times 1 / h. The integrands fall as k^-6, so this leaves about 1e-9 of eps h^2.


@dataclass(frozen=True)
class _Window:
    h: float
    eps: float
    t0: float
    stencil: str

    def __str__(self) -> str:
        return f"h = {step_text(self.h)}, eps = {self.eps / self.h:.3g} h, t0 = {self.t0:g}, {self.stencil}"


def _windows(sizes: list[tuple[float, float]]) -> list[_Window]:
    return [_Window(h, eps, t0, stencil) for (h, eps), t0, stencil in product(sizes, (0.25, 0.0), STENCILS)]


@claim(
    "repair-increments",
    title="Lemma 1: the solution's increments",
    place="docs/proof.md, Lemma 1 and Theorem C",
    group=Group.OURS,
    statement=r"For $\sigma = 1$, an increment of $u$ over $w$ has a variance of at most $|w|$ in space and "
    r"$\sqrt{2w/\pi}$ in time. Under the weight $\Gamma^2$ of one time step, the distance "
    r"$|z - x_0|^{1/2} + |r - t_0|^{1/4}$ has a mean of at most $1.55\, h^{1/2}$.",
    method="The closed form of the solution's covariance, and a quadrature of the weight.",
    covers="The heat operator and white noise; increments from 1e-6 to 1, at times from 0.01 to 100.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The bounds on the variances hold when made 1% smaller.", {"factor": 0.99}),
)
def increments(run: Run, *, factor: float = 1.0) -> Finding:
    mp, bounds = context(30), []

    def variance(distance: float, s: float, t: float) -> float:
        own = (solution_covariance(mp, None, 1, 0, time, time) for time in (s, t))
        return float(sum(own) - 2 * solution_covariance(mp, None, 1, distance, s, t))

    for t, w in product((0.01, 1.0, 100.0), (1.0, 1e-2, 1e-6)):
        case, later = f"t = {t:g}, w = {w:g}", mp.mpf(t) + w
        bounds.append(Bound(case, "variance in space / w", 0, variance(w, t, t) / w, factor))
        in_time = variance(0, t, later) / math.sqrt(2 * w / math.pi)
        bounds.append(Bound(case, "variance in time / sqrt(2 w / pi)", 0, in_time, factor))
    # Under the weight, sqrt(tau) / h is uniform and z - x0 is normal with the variance tau / 2.
    root, weights = gauss(200)
    distance = gamma(0.75) / math.sqrt(math.pi) * np.sqrt(root) + (1 - root**2) ** 0.25
    return within([*bounds, Bound("any h", "mean distance / sqrt(h)", 0, float(distance @ weights), 1.55)])


@shared
def _remainder_moments(window: _Window) -> tuple[float, float, float]:
    """E N^2, E[I Q(t0)] and E[I Q(t1)], each over eps h^2."""
    h, eps, delta = window.h, window.eps, window.h**2
    rule = join([from_zero(0.1, order=1), between(0.1, _LAST_MODE / h, frequency=2 * eps + 4 * h)])
    k, lam = rule.nodes, rule.nodes**2 / 2
    theta = np.sinc(h * k / (2 * math.pi)) ** 2 * np.exp(-1j * h * k * (window.stencil == "forward"))
    gap = decayed(lam, delta) / delta - theta  # mu - theta
    left, weights = gauss(24, 0.0, delta)  # the time t + delta - r that is left of the step
    fresh = decayed(lam[:, None], left) / delta
    # The kernel of N for r before t0, in the first step (where both Qs act), in the rest of the window, and after it.
    overlap = gap[:, None] * np.exp(-np.outer(lam, eps - delta + left)) - fresh
    before = np.expm1(-lam * eps) ** 2 * decayed(2 * lam, window.t0)
    during = decayed(2 * lam, eps - delta)
    moments = [
        abs(gap) ** 2 * (before + during) + (abs(overlap) ** 2 + fresh**2) @ weights,
        theta.real * (fresh @ weights),
        (theta.conj() * gap).real * decayed(lam, eps),
    ]
    interval_sq = (2 * eps * np.sinc(eps * k / math.pi)) ** 2
    square, first, last = rule.integrate(np.array(moments) * interval_sq)[0] / (math.pi * eps * delta)
    return square, first, last


@claim(
    "repair-cross-terms",
    title="Lemmas 7 and 8: the remainder's moments",
    place="docs/proof.md, Lemmas 7 and 8",
    group=Group.OURS,
    statement=r"In units of $\varepsilon h^2$, $E N^2 \le 16$, $0 \le E[I Q(t_0)] \le 1$ and "
    r"$-10/3 \le E[I Q(t_1)] \le 2/3$. With $G = E I^2$, these terms add up to $E X^2$.",
    method=r"Quadrature of the proof's kernels over Fourier modes. Their sum is compared with the package's $E X^2$, "
    r"which comes from the paper's own split into $A$ and $R$.",
    covers="The heat operator, sigma = 1, both stencils, t0 = 0 and 1/4; h from 0.1 to 2^-12, eps from h to 16 h.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$E[I Q(t_0)] \le 0.98\, \varepsilon h^2$.", {"factor": 0.98}),
)
def cross_terms(run: Run, *, factor: float = 1.0) -> Finding:
    bounds, sides = [], []
    for window in _windows([*_CORNERS, (2.0**-12, 2.0**-12), (2.0**-12, 2.0**-8)]):
        square, first, last = _remainder_moments(window)
        bounds += [
            Bound(str(window), "E N^2", 0, square, 16),
            Bound(str(window), "E[I Q(t0)]", 0, first, factor),
            Bound(str(window), "E[I Q(t1)]", -10 / 3, last, 2 / 3),
        ]
        sides.append((f"E X^2 - G, {window}", 2 * last - 2 * first + square, _remainders(window)[0]))
    return together(within(bounds), equal(sides, tolerance=1e-6))


@shared
def _remainders(window: _Window) -> tuple[float, float, float]:
    """What the two leading terms leave of E X^2 and of (9), over eps h^2; and the bias of their ratio, over h / eps."""
    h, eps = window.h, window.eps
    moments = window_moments(h, eps, t0=window.t0, stencil=window.stencil)
    # The biases keep their relative precision, where a difference of the moments themselves would not.
    exact_excess = 2 * eps * moments.simple_bias
    paper_excess = 2 * eps * (moments.simple_bias - moments.paper_bias) / (1 + moments.paper_bias)
    return (
        (exact_excess + _TRIANGLE_BLUR * h) / h**2,
        (paper_excess + _HEAT_BLUR * h) / h**2,
        moments.paper_bias * eps / h,
    )


@claim(
    "repair-counterexample",
    title="The counterexample, with explicit bounds",
    place="docs/proof.md, Lemma 8 and Theorem B",
    group=Group.OURS,
    statement=r"For $\sigma = 1$, $h \le 1/10$ and $\eta = h / \varepsilon$, and where the left side is positive, "
    r"$\eta (C_0 - 5h - 0.9 e^{-1/\eta^2}) \le "
    r"E X^2 / \hat m^2 - 1 \le \eta (C_0 + 10h) / (1 - \eta/2)$ with $C_0 \approx 0.1557$, and each of $E X^2$ and "
    r"$\hat m^2$ obeys Lemma 8. At $\varepsilon = h^{8/9}$ and $h \le 2^{-9}$ the bias is at least $h^{1/9} / 8$.",
    method="The exact moments of the window sum, which have no sampling error.",
    covers="The heat operator, sigma = 1, both stencils, t0 = 0 and 1/4; h from 0.1 to 2^-27, rho from 1/2 to 1.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The same, with $C_0$ smaller by 0.1%.", {"constant": 0.999 * _BIAS}),
)
def counterexample(run: Run, *, constant: float = _BIAS) -> Finding:
    bounds, steps = [], [2.0**-9, 2.0**-18, 2.0**-27]
    for window in _windows([*_CORNERS, *((h, h**rho) for h in steps for rho in (8 / 9, 1 / 2))]):
        h, eta, (exact, paper, bias) = window.h, window.h / window.eps, _remainders(window)
        tail = math.exp(-1 / eta**2)
        low, high = constant - 5 * h - 0.9 * tail, (constant + 10 * h) / (1 - eta / 2)
        if window.eps == h ** (8 / 9):  # the windows of Theorem 2.3, where the statement also promises 1/8
            low = max(low, 1 / 8)
        bounds += [
            Bound(str(window), "the bias over h / eps", low if low > 0 else -math.inf, bias, high),
            Bound(str(window), "the remainder of E X^2 over eps h^2", -26 / 3, exact, 52 / 3),
            Bound(str(window), "the same for (9)", -2, paper, 4 / 3 + math.sqrt(math.pi) * tail / h),
        ]
    return within(bounds)
