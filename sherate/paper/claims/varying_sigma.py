"""Proposition 5.1 and Remark 2.2, on the error that comes from u moving during the window. It is 0 for constant sigma.

For sigma = 1 + M g(u) and M -> 0, u is Gaussian, and the error omega^1 of Section 5.3 is

    2 M [mean over the window of E(g(u(z, r)) | u(x0, t0)) - g(u(x0, t0))],

where u(z, r) given u(x0, t0) = v is normal, with mean `slope` v. The mean has the weights of (7) as h / eps -> 0.
For a sigma that varies by as much as its own size, the error comes from the limit route (`rates.limit`).
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import erf

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.model import Model
from sherate.model.noise import Riesz, ScaleFree
from sherate.numerics.quadrature import between, gauss
from sherate.paper.comparisons import Approach, Decay, bounded, reaches, together
from sherate.paper.constant_sigma import (
    RIESZ_COVERS,
    VARIABLE_COEFFICIENTS,
    VARIABLE_LABEL,
    VARIABLE_METHOD,
    VARIABLE_OPERATOR,
    HeatWindows,
    riesz_windows,
)
from sherate.paper.graded_mesh import Modes
from sherate.paper.ledger import Finding, Run, Variant, claim, shared
from sherate.paper.rate_cases import measured
from sherate.rates.result import NormFit
from sherate.rates.settings import RateSettings
from sherate.theory.closed_form import context, solution_covariance
from sherate.theory.exponents import claimed_exponent, holder_exponent, normalization_exponent
from sherate.theory.gaussian_kernel import heat_kernel

_T0 = 0.25
_ROOTS, _ROOT_WEIGHTS = gauss(5)  # r - t0 = eps root^2, since u moves as a power of it
_PLACES, _PLACE_WEIGHTS = gauss(3, -1.0, 1.0)  # (z - x0) / eps; these are evenly spaced
_RHOS = (0.3, 0.6, 0.9)
_LEVELS = (77, 80)
_STUDY_SECONDS = 3.0  # the law of u then has a tenth of this, and each exponent is good to about 0.001
_KINKED, _SMOOTH = "0.5+abs(u)/(1+abs(u))", "0.5+1/(1+u**2)"
_VARIABLE_PLANE: dict[str, Any] = {"diffusivity": "0.5 + sin(2*x)/4, 0.2; 0.2, 0.5", "drift": "1, cos(x)/2", "dim": 2}
_LIMIT_METHOD = (
    r"Then a kinked and a smooth $\sigma$ that vary by as much as their size, with variable coefficients and a drift, "
    r"by the limit route. That route's formula is formal; the claim `limit-formula` holds it to simulations."
)
_LIMIT_COVERS = (
    "A kinked and a smooth sigma with variable a and b in d = 1 and 2, by the limit route, to h = 2^-80, for p = 1, 2 "
    "and 4, at beta = 0.5 (on the line, 0.2 to 0.8 in the full run)."
)


@dataclass(frozen=True)
class Transitions:
    """Var u(x0, t0) for sigma = 1; and at points of the window, their weights and the law N(slope v, variance)."""

    start: float
    weights: Array
    slopes: Array
    variances: Array

    def first_order_error(self, *, kinked: bool, p: float) -> float:
        """The L^p norm of omega^1 over M, as M -> 0, for g = |u| if `kinked`, and otherwise g = sin u."""
        rule = between(1e-12, 12 * math.sqrt(self.start))  # the error is even or odd in v
        v = rule.nodes[:, None]
        mean, spread = self.slopes * v, np.sqrt(2 * self.variances)
        if kinked:
            expected = mean * erf(mean / spread) + spread * np.exp(-((mean / spread) ** 2)) / math.sqrt(math.pi)
        else:
            expected = np.sin(mean) * np.exp(-self.variances / 2)
        error = abs(2 * (expected - (v if kinked else np.sin(v))) @ self.weights)
        largest = error.max()  # so that a high power does not underflow
        return float(
            largest * rule.integrate((error / largest) ** p * 2 * heat_kernel(v[:, 0], self.start))[0] ** (1 / p)
        )


def _weights(noise: Riesz) -> Array:
    """A place's weight is the integral of gamma from it over the ball."""
    potential = (1 + _PLACES) ** (1 - noise.beta) + (1 - _PLACES) ** (1 - noise.beta)
    weights = np.outer(_ROOTS * _ROOT_WEIGHTS, _PLACE_WEIGHTS * potential).ravel()
    return np.asarray(weights / weights.sum())


@shared
def heat_transitions(noise: Riesz, eps: float) -> Transitions:
    mp, laws = context(30), []
    start = solution_covariance(mp, noise.beta, 1, 0, _T0, _T0)
    for root, place in product(_ROOTS, _PLACES):
        later = mp.mpf(_T0) + eps * root**2
        common = solution_covariance(mp, noise.beta, 1, eps * abs(place), _T0, later)
        laws.append((common / start, solution_covariance(mp, noise.beta, 1, 0, later, later) - common**2 / start))
    return Transitions(float(start), _weights(noise), *np.array(laws, float).T)


@shared
def variable_transitions(noise: Riesz, eps: float) -> Transitions:
    modes = Modes.of(VARIABLE_OPERATOR, noise, eps * _PLACES[-1])
    places, laws = modes.centre + np.arange(-1, 2), []
    for root in _ROOTS:
        start, common, own = modes.given_centre(_T0, eps * root**2)
        laws.append([common[places] / start, own[places] - common[places] ** 2 / start])
    return Transitions(start, _weights(noise), *np.hstack(laws))


@shared
def _limit_fits(run: Run) -> list[tuple[str, Riesz, NormFit]]:
    """The error's norms under the normalizer (7), for each model, rho and p. Every rho shares one law of u."""
    betas = (0.5, 0.2, 0.8) if run.full else (0.5,)
    models = [(sigma, beta, VARIABLE_COEFFICIENTS) for beta, sigma in product(betas, (_KINKED, _SMOOTH))]
    found = []
    for (sigma, beta, operator), rho in product([*models, (_KINKED, 0.5, _VARIABLE_PLANE)], _RHOS):
        model = Model(sigma, beta=beta, **operator)
        settings = RateSettings(model, rho=rho, levels=_LEVELS, normalizer="paper", route="limit")
        noise = Riesz(beta, dim=model.dim)
        for norm in measured(run, settings, quick=_STUDY_SECONDS, full=_STUDY_SECONDS).fits:
            found.append((f"sigma = {sigma}, {noise.label}, rho = {rho}, p = {norm.p:g}", noise, norm))
    return found


@claim(
    "proposition-5.1",
    title="The main term tends to sigma squared",
    place="Proposition 5.1",
    statement=r"Given $u(x_0, t_0)$, the squared window integral of $A$ over $m^2$ has mean "
    r"$\sigma^2(u(x_0, t_0)) + O_{L^p}(\varepsilon^\nu)$, for every $\nu < 1/2 - \beta/4$.",
    method=r"For constant $\sigma$ the error is 0 by the definition of $m$. So take $\sigma = 1 + M g(u)$, with $g$ "
    r"smooth or kinked, to first order in $M$, where $u$ is Gaussian and the conditional mean is explicit: for the "
    rf"heat operator, and {VARIABLE_METHOD}. The weights $\tilde A$ are taken at their limit as "
    r"$h / \varepsilon \to 0$, and $\nu$ at its supremum. With a kink the exponent is $\nu (1 + 1/p)$, so the bound is "
    f"sharp as $p$ grows. {_LIMIT_METHOD}",
    covers="Riesz noise, beta from 0.2 to 0.8. On the line a nearly constant sigma, smooth or kinked, for the heat "
    f"operator to eps = 2^-35 and for variable a and b to 2^-14. {_LIMIT_COVERS}",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The error is $O_{L^p}(\varepsilon^{1.06\, \nu})$ for every $p$.", {"gain": 1.06}),
)
def main_term(run: Run, *, gain: float = 1) -> Finding:
    operators = [
        ("heat operator", heat_transitions, 2.0 ** -np.arange(5, 36, 5), (1, 2, 8, 32)),
        (VARIABLE_LABEL, variable_transitions, 2.0 ** -np.arange(8, 15, 2), (1, 2, 8)),
    ]
    approaches = []
    for (operator, transitions, widths, orders), beta, kinked in product(operators, (0.5, 0.2, 0.8), (True, False)):
        noise = Riesz(beta)
        for p in orders:
            errors = np.array([transitions(noise, eps).first_order_error(kinked=kinked, p=p) for eps in widths])
            label = f"g = {'|u|' if kinked else 'sin u'}, {operator}, beta = {beta}, p = {p}"
            approaches.append(Approach(label, "eps", widths, errors / widths ** (gain * holder_exponent(noise))))
    decays = []
    for label, noise, norm in _limit_fits(run):
        if norm.smoothing_fit is None:
            return Finding(Verdict.INCONCLUSIVE, f"The limit route gave no smoothing error for {label}.")
        decays.append(Decay(label, norm.smoothing_fit, gain * holder_exponent(noise) * norm.rho))
    return together(bounded("proposition-5.1", approaches), reaches("proposition-5.1", decays))


@claim(
    "remark-2.2",
    title="Every rho gives a rate",
    place="Remark 2.2",
    statement=r"For $\varepsilon = h^\rho$ with any $0 < \rho < 1$, the error is at most $K h^\kappa$ for the "
    r"$\kappa$ that Propositions 5.1 and 5.2 allow, and $K$ does not depend on $h$.",
    method=r"At the supremum of those $\kappa$, the $L^2$ error for constant $\sigma$, with no credit for "
    r"cancellation between $R$ and the cross term: for the heat operator at "
    rf"$t_0 = 1/4$ and $0$, and {VARIABLE_METHOD}. {_LIMIT_METHOD} The remark adds that $K$ grows without limit as "
    r"$\kappa$ nears that supremum. We read that as said of the proof's $K$; the least $K$ stays bounded here.",
    covers=f"{RIESZ_COVERS}, and rho from 0.2 to 0.9. Constant sigma for the heat operator in d = 1 to 3, to "
    f"h = 2^-96, and for variable a and b on the line, to 2^-14. {_LIMIT_COVERS}",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The exponent is 2% above the true one that `sharp-rates` gives.", {"past_sharp": 1.02}),
)
def every_rho(run: Run, *, past_sharp: float | None = None) -> Finding:
    def exponent(noise: ScaleFree, rho: float, sharp: float) -> float:
        return claimed_exponent(noise, rho) if past_sharp is None else past_sharp * sharp

    windows = riesz_windows(run)
    at_the_start = [replace(one, t0=0.0) for one in windows if isinstance(one, HeatWindows) and one.noise.dim == 1]
    approaches = []
    for one in windows + at_the_start:
        bound = one.steps ** exponent(one.noise, one.rho, normalization_exponent(one.noise, one.rho))
        approaches.append(one.approach(one.l2_error(one.bias_bound()) / bound, f"t0 = {one.t0:g}"))
    decays = [
        Decay(label, norm.fit, exponent(noise, norm.rho, norm.sharp or 0)) for label, noise, norm in _limit_fits(run)
    ]
    return together(bounded("remark-2.2", approaches), reaches("remark-2.2", decays))
