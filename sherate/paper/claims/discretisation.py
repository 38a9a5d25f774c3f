"""Sections 3.1 and 3.2, and Table 1: the scheme, the window sum and the stencil, from the lattice's exact moments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from sherate._util.arrays import Array
from sherate._util.evidence import Table, Verdict
from sherate.model.sigma import as_sigma
from sherate.numerics.richardson import extrapolate
from sherate.paper.experiment import Design, Samples, exact_gain, sample, truth
from sherate.paper.ledger import Cause, Finding, Run, Variant, claim
from sherate.paper.observations import confirmed, design_for, moments, samples
from sherate.simulation.ensemble import stream
from sherate.theory.moments import window_moments

_LIMIT = "The limit is extrapolated, and its error is taken as the change that the last level makes."
_RESOLUTION = 5e-3  # the least miss of a limit that counts
_CLEAR_MISS = 10  # times the extrapolation's error


def _tends_to_one(labels: Sequence[str], ratios: Sequence[float], orders: Sequence[float], quantity: str) -> Finding:
    """Decide whether `ratios`, whose errors fall by 2^-order from one to the next, tend to 1."""
    steps = 0.5 ** np.arange(len(orders) + 1)
    before, limit = (float(extrapolate(steps, levels[-steps.size :], orders)) for levels in (ratios[:-1], ratios))
    error = abs(limit - before)
    verdict = Verdict.CONSISTENT if abs(limit - 1) + error < _RESOLUTION else Verdict.INCONCLUSIVE
    if abs(limit - 1) > _RESOLUTION + _CLEAR_MISS * error:
        verdict = Verdict.CONTRADICTED
    table = Table(f"{quantity}.", ["case", "ratio"], list(zip(labels, ratios, strict=True)))
    counterexample = f"{labels[0]}: the ratio is {ratios[0]:.4g}." if verdict == Verdict.CONTRADICTED else ""
    summary = f"{quantity} tends to {limit:.4f}."
    return Finding(verdict, summary, {"limit": limit, "error": error}, [table], counterexample=counterexample)


def _scheme_variance(nx: int, steps: int) -> float:
    """Var u(1/2, 1/2) for sigma = 1 after Euler steps of 1 / (steps nx^2): a geometric sum for each odd sine mode.

    This is deliberately apart from `theory.lattice`, which treats the whole line and so has no Dirichlet ends.
    """
    growth = 1 - 2 / steps * np.sin(np.arange(1, nx, 2) * np.pi / (2 * nx)) ** 2
    return float(np.sum(2 * (1 - growth ** (steps * nx**2)) / (1 - growth**2)) / (steps * nx**2))


def _equation_variance() -> float:
    """The same for the equation: the sum over odd k of 2 (1 - exp(-(k pi)^2 / 2)) / (k pi)^2, whose 1s add to 1/4."""
    rates = (np.pi * np.arange(1, 8, 2)) ** 2
    return 0.25 - float(np.sum(2 * np.exp(-rates / 2) / rates))


@claim(
    "eq-12",
    title="The time step N_t = N_x^2 of the scheme",
    place="Section 3.1, (12)",
    statement=r"With $N_t = N_x^2$, Euler-Maruyama for (12) approximates (11), and may be taken as its true solution.",
    method=r"For $\sigma = 1$, the exact variance of $u(1/2, 1/2)$ on the lattice over that of the equation, as $N_x$ "
    "doubles. At the printed step a site's own value drops out of its update, and the lattice splits into two "
    f"independent checkerboards. {_LIMIT} A simulation checks the lattice's formula.",
    covers="Constant sigma, exactly, for N_x from 4 to 1024.",
    recorded=Verdict.CONTRADICTED,
    cause=Cause.TIME_STEP,
    corrected=Variant(r"It does so with $N_t = 2N_x^2$.", {"steps": 2}),
    perturbed=Variant(r"It does so with $N_t = 2N_x^2$ and noise 2% too strong.", {"steps": 2, "noise": 1.02}),
)
def scheme(run: Run, *, steps: int = 1, noise: float = 1.0) -> Finding:
    sizes, exact = [2**level for level in range(2, 11)], _equation_variance()
    ratios = [noise**2 * _scheme_variance(nx, steps) / exact for nx in sizes]
    finding = _tends_to_one(
        [f"N_x = {nx}" for nx in sizes], ratios, [1, 2], "The lattice's variance over the equation's"
    )
    paths = 4000 if run.full else 600
    field = stream(noise, nx=16, t_end=0.5, dt=1 / (steps * 16**2), u0=0, frames=2, paths=paths, rng=run.seed)
    middle = field.load(threads=1)[:, -1, 8].reshape(100, -1)  # u(1/2, 1/2), in 100 groups of paths
    return confirmed(finding, [("N_x = 16", moments(Samples(middle, middle**2 / exact))[0], ratios[sizes.index(16)])])


@claim(
    "eq-16",
    title="The window sum approximates the integral",
    place="Section 3.2, (15) and (16)",
    statement=r"The sum over the window (15), divided by $\sqrt{2}\,\varepsilon$, approximates the integral of $L^h u$ "
    "divided by the normalizer (9).",
    method=r"The exact variances of the two sides for constant $\sigma$, with $h$ of two cells and the stencil's 1/2 "
    rf"restored, as $\varepsilon/h$ doubles. {_LIMIT}",
    covers="Constant sigma, exactly, for h = 2 cells and eps from h to 128 h.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The divisor is $1.4\,\varepsilon$.", {"divisor": 1.4}),
)
def window_sum(run: Run, *, divisor: float = 2**0.5) -> Finding:
    nx, widths = 2**13, [2**level for level in range(1, 9)]
    ratios = [
        exact_gain((2, eps), nx) * 2 / divisor**2 / (1 + window_moments(2 / nx, eps / nx, stencil="centred").paper_bias)
        for eps in widths
    ]
    labels = [f"ε = {eps // 2} h" for eps in widths]
    finding = _tends_to_one(labels, ratios, [1], "The variance of the sum over that of the integral")
    return replace(finding, summary=f"{finding.summary} At ε = h it is {ratios[0]:.3f}.")


@claim(
    "eq-17",
    title="The factor 1/2 of the second difference",
    place="Section 3.2, (17)",
    statement=r"With $L^h$ as in (17), whose second difference has the factor 1, the mean of (18) tends to $\sigma^2$.",
    method=r"The exact mean of (18) on the lattice for constant $\sigma$, as $\varepsilon$ and $h/\varepsilon$ halve. "
    f"{_LIMIT} A simulation checks the lattice's formula.",
    covers="Constant sigma, exactly, for N_x from 32 to 32,768.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant("It does so with the factor 1/2 of (11).", {"factor": 0.5}),
    perturbed=Variant("It does so with the factor 0.51.", {"factor": 0.51}),
)
def stencil(run: Run, *, factor: float = 1.0) -> Finding:
    sizes = [(2**level, 2 ** (2 * level + 3)) for level in range(1, 7)]
    ratios = [exact_gain((2, eps), nx, diffusivity=factor) for eps, nx in sizes]
    labels = [f"N_x = {nx:,}, h = 2 and ε = {eps} cells" for eps, nx in sizes]
    finding = _tends_to_one(labels, ratios, [0.5, 1, 1.5], "The mean of (18) over the truth")
    design = design_for("sigma2", run)
    if factor == design.diffusivity:
        found = samples("sigma2", run)
    else:  # a small run tells 3.5 from 1
        found = sample("sigma2", design := Design(160, 12, 2000, diffusivity=factor, seed=run.seed), run.threads)
    label = f"N_x = {design.nx}, h = ε = 2 cells"
    return confirmed(finding, [(label, moments(found[2, 2])[0] / truth("sigma2")[0], design.gain((2, 2)))])


def _lipschitz(name: str) -> float:
    """The greatest slope of sigma^2, which is even about u = 2 and has a period of at most 16 beyond it."""
    sigma, step = as_sigma(name), 1e-5

    def slope(u: Array | float) -> Array:
        return np.asarray(np.abs(sigma(u + step) ** 2 - sigma(u - step) ** 2) / (2 * step))

    u = np.linspace(2.001, 18, 16_000)
    best = float(u[slope(u).argmax()])
    return -float(optimize.minimize_scalar(lambda u: -float(slope(u)), bounds=(best - 1e-3, best + 1e-3)).fun)


@claim(
    "table-1",
    title="Three functions share a Lipschitz constant",
    place="Section 3, Table 1",
    statement=r"$\sigma_4^2$ and $\sigma_5^2$ have the same Lipschitz constant as $\sigma_3^2$. This describes how the "
    r"examples were designed, so we read it as equal to within 5%.",
    method="The greatest slope of each, by a search over a whole period.",
    covers="The three functions, over the whole line.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("They are within 3% of it.", {"tolerance": 0.03}),
)
def lipschitz(run: Run, *, tolerance: float = 0.05) -> Finding:
    others = "sigma4", "sigma5"
    constants = {name: _lipschitz(name) for name in ("sigma3", *others)}
    misses = [name for name in others if not abs(constants[name] / constants["sigma3"] - 1) <= tolerance]
    return Finding(
        Verdict.CONTRADICTED if misses else Verdict.CONSISTENT,
        "The constants of the squares are " + ", ".join(f"{k:.4f} ({name})" for name, k in constants.items()) + ".",
        constants,
        counterexample="".join(
            f"{name}: {constants[name]:.4f} against {constants['sigma3']:.4f}." for name in misses[:1]
        ),
    )
