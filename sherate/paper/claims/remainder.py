"""Sections 5.2 and 5.4: the remainder R of (37), its parts, and its covariance with A of (36).

For constant sigma R is Gaussian, so each of its L^p norms, conditional ones included, is within a constant of its
variance, which is computed exactly. For a varying sigma the norms are simulated. The conditional mean of R^2 has a
norm no larger than that of R^2 itself, by Jensen's inequality, so that is the one simulated.
"""

from collections.abc import Callable
from dataclasses import replace

from sherate._util.arrays import Array
from sherate._util.evidence import Table, Verdict
from sherate.model.noise import ScaleFree, White
from sherate.paper import circle_runs
from sherate.paper.comparisons import bounded, equal, reaches, together
from sherate.paper.constant_sigma import (
    RIESZ_COVERS,
    VARIABLE_METHOD,
    HeatWindows,
    Windows,
    riesz_noises,
    riesz_windows,
    variable_windows,
    white_windows,
)
from sherate.paper.ledger import Cause, Finding, Run, Variant, claim
from sherate.theory.exponents import holder_exponent, normalization_exponent, remainder_exponent, theorem_rho

_METHOD = (
    rf"The exact variance for constant $\sigma$ as $h \to 0$: for the heat operator, and {VARIABLE_METHOD}. Then "
    rf"{circle_runs.METHOD}. There $\rho = {circle_runs.RHO}$."
)
_ACROSS_KAPPA = rf"{_METHOD} $\kappa$ is taken toward each end of its range and in the middle, where it is simulated."
_EXACT_COVERS = (
    f"{RIESZ_COVERS}. Constant sigma for the heat operator in d = 1 to 3, to h = 2^-96, and for variable a and b on "
    "the line, to 2^-14"
)
_COVERS = f"{_EXACT_COVERS}; {circle_runs.RIESZ_COVERS}, for p = 1 and 2."
_SHARP = r"$h^{(2 - \beta)(1 - \rho)}$ on the line and $h^{2 (1 - \rho)}$ beyond"

Exponent = Callable[[ScaleFree, float], float]


def _past_sharp(noise: ScaleFree, rho: float) -> float:
    return 1.02 * normalization_exponent(noise, rho)


def _exact(name: str, run: Run, size: Callable[[Windows], Array], exponent: Exponent) -> Finding:
    """Decide whether a `size` for constant sigma is O(h^exponent(noise, rho))."""
    windows = riesz_windows(run)
    ratios = [size(one) / one.steps ** exponent(one.noise, one.rho) for one in windows]
    return bounded(name, [one.approach(ratio) for one, ratio in zip(windows, ratios, strict=True)])


def _simulated(name: str, run: Run, quantity: str, exponent: Exponent, *, white: bool = False) -> Finding:
    """Decide whether the square of a `quantity` of `circle_runs` is O(h^exponent(noise, rho))."""
    noises = [White()] if white else circle_runs.simulated_noises(run)
    decays = circle_runs.decays(run, noises, quantity, lambda noise: exponent(noise, circle_runs.RHO), power=2)
    return reaches(name, decays, margin=circle_runs.MARGIN)


@claim(
    "cross-term",
    title="The cross term of A and R vanishes",
    place="Section 5.2, after (37)",
    statement=r"The window integrals of $A$ and $R$ are uncorrelated, so the predictor is the sum of their squares.",
    method=r"The exact covariance for constant $\sigma$, in units of the variance of $R$. (21) does not apply: $R$ at "
    r"a later time of the window holds the noise that $A$ holds at an earlier one.",
    covers=f"{_EXACT_COVERS}; white noise with both stencils.",
    recorded=Verdict.CONTRADICTED,
    cause=Cause.CROSS_TERM,
    corrected=Variant(
        r"For constant $\sigma$ the cross term's size and the variance of $R$ together obey the bound of "
        "Proposition 5.2, so Theorem 2.1 is unharmed there.",
        {"exponent": remainder_exponent},
    ),
    perturbed=Variant(f"Their exponent is 2% above the heat operator's: {_SHARP}.", {"exponent": _past_sharp}),
)
def cross_term(run: Run, *, exponent: Exponent | None = None) -> Finding:
    if exponent is not None:
        return _exact("cross-term", run, Windows.bias_bound, exponent)
    white = [HeatWindows(White(), 0.5, stencil=stencil) for stencil in ("forward", "centred")]
    sides = [
        (
            f"{one.noise.label}, {one.stencil} stencil, h = 2^-8, eps = h^{one.rho:.3g}",
            one.moment("cross")[0] / one.moment("remainder")[0],
            0.0,
        )
        for one in [*(HeatWindows(noise, theorem_rho(noise)) for noise in riesz_noises(run)), *white]
    ]
    limits = {
        one.stencil: [float(one.moment(name)[-1] / one.steps[-1] ** (1 - one.rho)) for name in ("cross", "remainder")]
        for one in white
    }
    table = Table(
        "White noise: the two terms over m^2, in units of h/eps, at h = 2^-96.",
        ["stencil", "cross term", "variance of R"],
        [[stencil, *values] for stencil, values in limits.items()],
    )
    finding = equal(sides)
    summary = "{} For white noise the cross term is {:+.3f} h/eps, beside {:+.3f} h/eps from R."
    return replace(
        finding,
        summary=summary.format(finding.summary, *limits["forward"]),
        figures={**finding.figures, **limits},
        tables=[*finding.tables, table],
    )


@claim(
    "proposition-5.2",
    title="The remainder is small",
    place="Proposition 5.2",
    statement=r"The squared window integral of $R$, over $m^2$, is "
    r"$O(h^{2 - 2\kappa} + h^{(2 - \beta)(\kappa - \rho)})$ for $\rho < \kappa < 1$.",
    method=rf"{_METHOD} $\kappa$ is the one that makes the bound least. The bound is not sharp: for the heat operator "
    f"the order is {_SHARP}.",
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("Its exponent is 2% above that sharp one.", {"exponent": _past_sharp}),
)
def whole_remainder(run: Run, *, exponent: Exponent = remainder_exponent) -> Finding:
    name = "proposition-5.2"
    return together(
        _exact(name, run, lambda one: one.moment("remainder"), exponent), _simulated(name, run, "remainder", exponent)
    )


def part_bounded(
    name: str, part: str, run: Run, exponent: Callable[[ScaleFree, float, float], float], *, white: bool = False
) -> Finding:
    """Decide a bound h^exponent(noise, rho, kappa) on the "old" or the "recent" `part` of R."""
    approaches = [
        one.approach(one.split(kappa)[part] / one.steps ** exponent(one.noise, one.rho, kappa), f"kappa = {kappa:.3g}")
        for one in (white_windows() if white else riesz_windows(run))
        for kappa in one.kappas()
    ]
    simulated = _simulated(name, run, part, lambda noise, rho: exponent(noise, rho, circle_runs.KAPPA), white=white)
    return together(bounded(name, approaches), simulated)


@claim(
    "proposition-5.3",
    title="The remainder from old noise",
    place="Proposition 5.3",
    statement=r"The part of $R$ with $s - r > h^{2\kappa}$, squared and over $m^2$, is $O(h^{2 - 2\kappa})$.",
    method=_ACROSS_KAPPA,
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It is $O(h^{2.15 (1 - \kappa)})$.", {"power": 2.15}),
)
def old_noise(run: Run, *, power: float = 2) -> Finding:
    return part_bounded("proposition-5.3", "old", run, lambda _noise, _rho, kappa: power * (1 - kappa))


@claim(
    "proposition-5.4",
    title="The remainder from recent noise",
    place="Proposition 5.4",
    statement=r"The part of $R$ with $s - r < h^{2\kappa}$, squared and over $m^2$, is "
    r"$O(h^{(\kappa - \rho)(2 - \beta)})$.",
    method=_ACROSS_KAPPA,
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It is $O(h^{1.07 (\kappa - \rho)(2 - \beta)})$.", {"gain": 1.07}),
)
def recent_noise(run: Run, *, gain: float = 1) -> Finding:
    def exponent(noise: ScaleFree, rho: float, kappa: float) -> float:
        return gain * (kappa - rho) * (2 - noise.exponent)

    return part_bounded("proposition-5.4", "recent", run, exponent)


def _printed_freezing(noise: ScaleFree, rho: float) -> float:
    return holder_exponent(noise) * rho + remainder_exponent(noise, rho)


def _past_sharp_freezing(noise: ScaleFree, rho: float) -> float:
    """The square of u's change over the window, eps^(2 nu), times the variance of R, and a little more."""
    return 1.05 * (2 * holder_exponent(noise) * rho + normalization_exponent(noise, rho))


@claim(
    "proposition-5.5",
    title="The cost of freezing sigma in the remainder",
    place="Proposition 5.5",
    statement=r"Replacing $\sigma(u(z, r))$ by $\sigma(u(x_0, t_0))$ changes the window integral of $R$, over $m$, by "
    r"a term whose square is $O_{L^p}(h^{\rho\nu} (h^{2 - 2\kappa} + h^{(\kappa - \rho)(2 - \beta)}))$.",
    method=rf"For $\sigma = 1 + \tanh(Mu)$, to first order in $M$, the exact variance of the part from noise after "
    rf"$t_0$, {VARIABLE_METHOD}. Then both forms of the whole integral against the same noise, {circle_runs.METHOD}. "
    rf"There $\rho = {circle_runs.RHO}$. $\kappa$ and $\nu$ are the best. $\sigma(u(x_0, t_0))$ is not adapted before "
    r"$t_0$, so it is read as a factor outside the integral. The bound is not sharp: the exponent is "
    r"$2\rho\nu + (2 - \beta)(1 - \rho)$. The simulated $p = 2$ has heavy tails, and may stay unresolved.",
    covers=f"{RIESZ_COVERS}, on the line. A nearly constant sigma with variable a and b, exactly, to h = 2^-14; "
    f"{circle_runs.RIESZ_COVERS}, for p = 1 and 2.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("Its exponent is 5% above that sharp one.", {"exponent": _past_sharp_freezing}),
)
def freezing(run: Run, *, exponent: Exponent = _printed_freezing) -> Finding:
    name = "proposition-5.5"
    exact = [
        one.approach(one.moment("freezing") / one.steps ** exponent(one.noise, one.rho))
        for one in variable_windows(run)
    ]
    return together(bounded(name, exact), _simulated(name, run, "freezing", exponent))
