"""Section 4.3: the factorisation formula, and the regularity of the solution.

Both lemmas allow any exponent below a limit. The heat operator's closed forms are tested at the limit itself. The
graded mesh and the simulations end at larger lags, where the ratio still creeps up, so they are tested just below it.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.noise import ScaleFree, White
from sherate.numerics.quadrature import from_zero, gauss
from sherate.paper import circle_runs
from sherate.paper.comparisons import Approach, bounded, equal, reaches, together
from sherate.paper.constant_sigma import (
    RIESZ_COVERS,
    VARIABLE_LABEL,
    VARIABLE_METHOD,
    VARIABLE_OPERATOR,
    line_noises,
    riesz_noises,
)
from sherate.paper.graded_mesh import Modes
from sherate.paper.known_kernels import KERNELS, Kernel
from sherate.paper.ledger import Finding, Run, Variant, claim, shared
from sherate.theory.closed_form import Number, context, gaussian_wave, solution_covariance
from sherate.theory.exponents import holder_exponent

_LAGS, _MESH_LAGS = 2.0 ** -np.arange(4, 245, 30), 2.0 ** -np.arange(8, 15, 2)
_MESH_MARGIN = 0.005  # how far below the limit the mesh's exponents are tested
_COVERS = (
    f"White noise and {RIESZ_COVERS}. Constant sigma for the heat operator in d = 1 to 3 and for variable a and b on "
    f"the line; {circle_runs.RIESZ_COVERS} and for white noise, with p = 2 and 4."
)


def _beta(noise: ScaleFree) -> float | None:
    """The closed forms' name for a noise."""
    return None if noise.independent else noise.exponent


@shared
def _on_the_mesh(noise: ScaleFree) -> dict[str, Array]:
    """At each lag h, the standard deviations of the "space", "time" and "aged" of `circle_runs`, at t = 1/4."""
    rows, t = [], 0.25
    for h in _MESH_LAGS:
        modes = Modes.of(VARIABLE_OPERATOR, noise, h / 2)
        here, carried = modes.shapes[modes.centre], np.exp(-modes.rates * h**2)
        before, at, after = modes.shapes[modes.centre + np.array([-2, 0, 2])]
        in_time = modes.variance(here * (carried - 1), t) + modes.variance(here, h**2)
        rows.append([modes.variance(before - 2 * at + after, t), in_time, modes.variance(here * carried, h**2)])
    return dict(zip(("space", "time", "aged"), np.sqrt(rows).T, strict=True))


def _beyond_the_heat_operator(name: str, run: Run, beyond: dict[str, float]) -> tuple[list[Approach], Finding]:
    """Test that each quantity is O(h^(1 - beta/2 + `beyond`)): on the mesh, and by simulation for a varying sigma."""
    approaches, decays = [], []
    for quantity, extra in beyond.items():

        def exponent(noise: ScaleFree, extra: float = extra) -> float:
            return 2 * holder_exponent(noise) + extra

        for noise in [White(), *line_noises(run)]:
            ratios = _on_the_mesh(noise)[quantity] / _MESH_LAGS ** (exponent(noise) - _MESH_MARGIN)
            approaches.append(Approach(f"{noise.label}, {VARIABLE_LABEL}, {quantity}", "h", _MESH_LAGS, ratios))
        found = circle_runs.decays(run, [White(), *circle_runs.simulated_noises(run)], quantity, exponent)
        decays += [replace(one, case=f"{one.case}, {quantity}") for one in found]
    return approaches, reaches(name, decays, margin=circle_runs.MARGIN)


def _factorised(kernel: Kernel, y: float, alpha: float) -> float:
    """The integral over z and 0 < r < 1 of Gamma(0, 1; z, r) (1 - r)^(alpha - 1) Gamma(z, r; y, 0) r^-alpha."""
    normals, weights = gauss(160, -20.0, 20.0)
    total = 0.0
    for order, late in (alpha, True), (1 - alpha, False):  # each half of the time, from the end where it is singular
        rule = from_zero(0.5, order=order)
        short = rule.nodes[:, None]
        step = np.sqrt(short) * normals  # z is this far from 0 if r is late, and from y if it is early
        if late:
            composed = kernel(step, -step, short) * kernel(y, step - y, 1 - short)
        else:
            composed = kernel(y + step, -y - step, 1 - short) * kernel(y, step, short)
        in_time = rule.nodes ** (order - 1) * (1 - rule.nodes) ** -order
        total += float(rule.integrate(np.sqrt(rule.nodes) * (composed @ weights) * in_time)[0])
    return total


@claim(
    "lemma-4.4",
    title="The factorisation formula",
    place="Lemma 4.4",
    statement=r"For $0 < \alpha < 1/2 - \beta/4$ the stochastic convolution is $\sin(\pi\alpha)/\pi$ times the "
    r"integral of $\Gamma\, (t - r)^{\alpha - 1} Y^\alpha$, and $Y^\alpha$ has bounded moments.",
    method=r"Compare the weights that the two sides give the noise at one point, for three kernels in closed form; "
    r"$\sigma$ does not enter. $Y^\alpha$ is a sum over the noise's age, by octaves. It converges for every smaller "
    r"$\alpha$ if, at the limiting one, the term for the ages from $h^2$ to $2h^2$ stays bounded as $h \to 0$. That "
    rf"term is exact for constant $\sigma$, for the heat operator and {VARIABLE_METHOD}. Then it is "
    f"{circle_runs.METHOD}.",
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It holds for $\alpha$ up to $1/2 - \beta/4 + 0.01$.", {"beyond": 0.01}),
)
def factorisation(run: Run, *, beyond: float = 0) -> Finding:
    sides = []
    for (label, kernel), alpha, y in product(KERNELS.items(), (0.25, 0.02, 0.48), (0.0, 1.5)):
        left, right = float(kernel(y, -y, 1.0)), math.sin(math.pi * alpha) / math.pi * _factorised(kernel, y, alpha)
        sides.append((f"{label}, alpha = {alpha}, t - s = 1, y - x = {y}", left, right))
    approaches, simulated = _beyond_the_heat_operator("lemma-4.4", run, {"aged": 2 * beyond})
    for noise in [White(), *riesz_noises(run)]:
        alpha, mp, terms = holder_exponent(noise) + beyond, context(20), []
        for h in _LAGS[:4]:
            ages, weights = gauss(4, h**2, 2 * h**2)
            norms = np.array([gaussian_wave(mp, noise.exponent, noise.dim, 0, age) for age in ages], float)
            terms.append(math.sqrt(weights @ (ages ** (-2 * alpha) * norms)))
        approaches.append(Approach(f"{noise.label}, alpha = {alpha:.3g}", "h", _LAGS[:4], terms))
    return together(equal(sides, 1e-9), bounded("lemma-4.4", approaches), simulated)


@shared
def _increments(noise: ScaleFree) -> tuple[Array, Array]:
    """The largest standard deviations, over several times, of increments in space and in time by each lag."""
    mp = context(180)

    def covariance(distance: float, first: Number, second: Number) -> Number:
        return solution_covariance(mp, _beta(noise), noise.dim, distance, first, second)

    def deviation(t: float, distance: float, wait: float) -> float:
        now, later = mp.mpf(t), mp.mpf(t) + wait
        return float(
            mp.sqrt(covariance(0, now, now) + covariance(0, later, later) - 2 * covariance(distance, now, later))
        )

    in_space = [max(deviation(t, lag, 0) for t in (lag**2, 1)) for lag in _LAGS]
    return np.array(in_space), np.array([max(deviation(t, 0, lag) for t in (0, lag, 1)) for lag in _LAGS])


@claim(
    "lemma-4.5",
    title="The regularity of the solution",
    place="Lemma 4.5, and its white-noise form in Section 6",
    statement=r"In every $L^p$ the stochastic convolution is Hölder continuous, with any exponent below $1 - \beta/2$ "
    r"in space and $1/2 - \beta/4$ in time.",
    method=r"For constant $\sigma$ the increments are Gaussian, with variances in closed form for the heat operator, "
    rf"and {VARIABLE_METHOD}. Then they are {circle_runs.METHOD}. The last two take second differences over $h$ in "
    "space, which give the same exponents below 1 and reach them sooner, and first differences over $h^2$ in time.",
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("Both exponents can be raised by 0.01.", {"beyond": 0.01}),
)
def regularity(run: Run, *, beyond: float = 0) -> Finding:
    approaches = []
    for noise in [White(), *riesz_noises(run)]:
        for (name, factor), deviations in zip((("space", 2), ("time", 1)), _increments(noise), strict=True):
            exponent = factor * holder_exponent(noise) + beyond
            label = f"{noise.label}, exponent {exponent:.3g} in {name}"
            approaches.append(Approach(label, "h", _LAGS, deviations / _LAGS**exponent))
    variable, simulated = _beyond_the_heat_operator("lemma-4.5", run, {"space": beyond, "time": 2 * beyond})
    return together(bounded("lemma-4.5", approaches + variable), simulated)
