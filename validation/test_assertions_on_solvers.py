"""How often each assertion is wrong on real solvers, with problems drawn at random. `-m slow -s` prints the table.

A false alarm is a true claim that is called false. A false pass is a claim that passes though the order misses it by
the default margin, 15%, on either side.
"""

from collections import Counter

import numpy as np
import pytest
from scipy import integrate, linalg, stats

from sherate.testing import assert_rate, assert_self_convergence, assert_weak_rate

pytestmark = pytest.mark.slow

ALPHA, TRIALS, SEED = 0.01, 300, 1
N = 2 ** np.arange(4, 11)
RUNGE_KUTTA = {"Euler": ([], [1]), "Heun": ([1], [0.5, 0.5]), "RK4": ([0.5, 0.5, 1], [1 / 6, 1 / 3, 1 / 3, 1 / 6])}


def logistic(method, counts):
    """u' = r u (1 - u) up to time 1. In these three methods each stage uses only the one before it."""
    nodes, weights = RUNGE_KUTTA[method]

    def solve(rng):
        rate, start, values = rng.uniform(1, 3), rng.uniform(0.5, 0.9), []
        for count in counts.tolist():
            u = start
            for _ in range(count):
                slopes = [rate * u * (1 - u)]
                for node in nodes:
                    v = u + node * slopes[-1] / count
                    slopes.append(rate * v * (1 - v))
                u += sum(weight * slope for weight, slope in zip(weights, slopes, strict=True)) / count
            values.append(u)
        return 1 / counts, np.array(values), 1 / (1 + (1 / start - 1) * np.exp(-rate))

    return solve


def quadrature(rule, problem):
    def solve(rng):
        function, integral = problem(rng)
        return 1 / N, np.array([rule(function(np.linspace(0, 1, n + 1)), dx=1 / n) for n in N]), integral

    return solve


def root_singularity(rng):
    c = rng.uniform(0, 0.5)
    return (lambda x: np.sqrt(x) + c * np.cos(x)), 2 / 3 + c * np.sin(1)


def exponential(rng):
    c = rng.uniform(0.5, 4)
    return (lambda x: np.exp(c * x)), np.expm1(c) / c


def logarithmic_singularity(rng):
    c = rng.uniform(0, 1)
    return (lambda x: x * np.log(np.maximum(x, 1e-300)) + c * x * x), c / 3 - 1 / 4


def kink(rng):
    c = rng.uniform(0.2, 0.8)
    return (lambda x: abs(x - c) + x * x), (c * c + (1 - c) ** 2) / 2 + 1 / 3


def finite_elements(rng):
    """Linear elements for -u'' = f on meshes whose nodes are moved at random, so that the L^2 error wobbles."""
    k, x, values = np.pi * rng.integers(1, 4), (np.arange(2**13) + 0.5) / 2**13, []
    for n in N:
        nodes = np.r_[0, np.arange(1, n) + rng.uniform(-0.3, 0.3, n - 1), n] / n
        widths, middles = np.diff(nodes), (nodes[1:] + nodes[:-1]) / 2
        load, stiffness = k * k * np.sin(k * middles) * widths / 2, 1 / widths
        bands = [-stiffness[:-1], stiffness[:-1] + stiffness[1:]]
        values.append(np.interp(x, nodes, np.r_[0, linalg.solveh_banded(bands, load[:-1] + load[1:]), 0]))
    return 1 / N, np.array(values), np.sin(k * x)


def geometric_brownian(*, milstein, counts, paths, drift=0.0, volatility=0.5):
    def solve(rng):
        noise, values = rng.normal(scale=counts[-1] ** -0.5, size=(counts[-1], paths)), []
        exact = np.exp(drift - volatility**2 / 2 + volatility * noise.sum(0))
        for n in counts:
            dw = volatility * noise.reshape(n, -1, paths).sum(1)
            values.append(np.prod(1 + drift / n + dw + milstein * (dw**2 - volatility**2 / n) / 2, axis=0))
        return 1 / counts, np.array(values), exact

    return solve


def against_exact(h, values, exact, **claim):
    return assert_rate(h, abs(values - exact), floor=1e-13, **claim)


def in_l2(h, values, exact, **claim):
    return assert_rate(h, np.sqrt(np.mean((values - exact) ** 2, axis=1)), **claim)


def against_finest(h, values, _, **claim):
    return assert_rate(h[:-1], abs(values[:-1] - values[-1]), **claim)


def by_itself(h, values, _, **claim):
    return assert_self_convergence(h, values, floor=1e-13, **claim)


def by_its_paths(h, values, _, **claim):
    return assert_self_convergence(h, values, replicates=True, **claim)


def weakly(h, values, exact, **claim):
    return assert_weak_rate(h, values - exact, **claim)


def weakly_uncoupled(h, values, _, **claim):
    return assert_weak_rate(h, values - np.exp(0.5), **claim)


EULER_MARUYAMA = geometric_brownian(milstein=False, counts=N[:6] // 2, paths=2000)
MILSTEIN = geometric_brownian(milstein=True, counts=N[:6] // 2, paths=2000)
DRIFTING = geometric_brownian(milstein=False, counts=N[:5] // 4, paths=20_000, drift=0.5, volatility=0.2)
SOLVERS = {
    "Euler": (logistic("Euler", N[:5]), 1),
    "Heun": (logistic("Heun", N[:5]), 2),
    "RK4, down to rounding": (logistic("RK4", N), 4),
    "Simpson, down to rounding": (quadrature(integrate.simpson, exponential), 4),
    "Trapezoid, root singularity": (quadrature(np.trapezoid, root_singularity), 1.5),
    "Trapezoid, a kink (wobbles)": (quadrature(np.trapezoid, kink), 2),
}
STUDIES = {
    **{f"assert_rate: {name}": (against_exact, *solver) for name, solver in SOLVERS.items()},
    "assert_rate: Finite elements, random meshes": (in_l2, finite_elements, 2),
    "assert_rate: Euler-Maruyama": (against_exact, EULER_MARUYAMA, 0.5),
    "assert_rate: Milstein": (against_exact, MILSTEIN, 1),
    "assert_rate: Euler, against its finest run": (against_finest, *SOLVERS["Euler"]),
    "assert_rate: Euler-Maruyama, against its finest run": (against_finest, EULER_MARUYAMA, 0.5),
    **{f"assert_self_convergence: {name}": (by_itself, *solver) for name, solver in SOLVERS.items()},
    "assert_self_convergence: Finite elements, random meshes": (by_itself, finite_elements, 2),
    "assert_self_convergence: Euler-Maruyama": (by_its_paths, EULER_MARUYAMA, 0.5),
    "assert_self_convergence: Milstein": (by_its_paths, MILSTEIN, 1),
    "assert_weak_rate: Euler-Maruyama, shared noise": (weakly, DRIFTING, 1),
    "assert_weak_rate: Euler-Maruyama, exact mean only": (weakly_uncoupled, DRIFTING, 1),
}


def outcome(check, solved, **claim):
    try:
        check(*solved, alpha=ALPHA, **claim)
    except AssertionError as failure:
        return "undecided" if str(failure).startswith(("Inconclusive", "Not settling")) else "called false"
    return "passed"


def at_most_alpha(count):
    return stats.binomtest(count, TRIALS, ALPHA, alternative="greater").pvalue > 0.01


# The studies that miss alpha. Each is a case in which the errors themselves follow another order.
MISSES = {
    "kink": "a kink near a node of several grids gives just the errors of a lower order",
    "Euler-Maruyama, against its finest run": "noise can hide the rise of the slopes, which then look like order 0.6",
    "exact mean only": "only the three coarsest levels stand clear of the noise, and their slope is still below 1",
}


def expected_misses(name):
    return [pytest.mark.xfail(reason=reason, strict=True) for part, reason in MISSES.items() if part in name]


@pytest.mark.parametrize("name", [pytest.param(name, marks=expected_misses(name)) for name in STUDIES])
def test_false_alarms_and_false_passes_are_at_most_alpha(name):
    (check, solve, order), rng, true, false = STUDIES[name], np.random.default_rng(SEED), Counter(), Counter()
    for _ in range(TRIALS):
        solved = solve(rng)
        true[outcome(check, solved, at_least=order)] += 1
        false["low"] += outcome(check, solved, at_least=order / 0.85) == "passed"
        false["high"] += outcome(check, solved, at_least=order / 2, at_most=order / 1.15) == "passed"
    counts = true["passed"], true["undecided"], true["called false"], false["low"], false["high"]
    print(f"\n| {name} | " + " | ".join(f"{count / TRIALS:.1%}" for count in counts) + " |")
    assert all(map(at_most_alpha, counts[2:]))


@pytest.mark.parametrize("check", [against_exact, by_itself])
def test_a_logarithmic_factor_does_not_pass_for_the_clean_order(check):
    """The trapezoid rule's error for x log x is h^2 log(1/h)."""
    solve, rng = quadrature(np.trapezoid, logarithmic_singularity), np.random.default_rng(SEED)
    problems = [solve(rng) for _ in range(TRIALS)]
    clean, lower = (Counter(outcome(check, one, at_least=order) for one in problems) for order in (2, 1.75))
    print(f"\n{check.__name__}: order 2 {dict(clean)}, order 1.75 {dict(lower)}")
    assert at_most_alpha(clean["passed"])
    assert at_most_alpha(lower["called false"])
