"""Proposition 5.1 and Remark 2.2, on the error that comes from u moving during the window. It is 0 for constant sigma.

For sigma = 1 + M g(u) and M -> 0, u is Gaussian, and the error omega^1 of Section 5.3 is

    2 M [mean over the window of E(g(u(z, r)) | u(x0, t0)) - g(u(x0, t0))],

where u(z, r) given u(x0, t0) = v is normal, with mean `slope` v. The mean has the weights of (7) as h / eps -> 0.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import erf

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.noise import Riesz
from sherate.numerics.quadrature import between, gauss
from sherate.paper.comparisons import Approach, bounded
from sherate.paper.constant_sigma import VARIABLE_LABEL, VARIABLE_METHOD, VARIABLE_OPERATOR
from sherate.paper.graded_mesh import Modes
from sherate.paper.ledger import Finding, Run, Variant, claim, shared
from sherate.theory.closed_form import context, solution_covariance
from sherate.theory.exponents import holder_exponent
from sherate.theory.gaussian_kernel import heat_kernel

_T0 = 0.25
_ROOTS, _ROOT_WEIGHTS = gauss(5)  # r - t0 = eps root^2, since u moves as a power of it
_PLACES, _PLACE_WEIGHTS = gauss(3, -1.0, 1.0)  # (z - x0) / eps; these are evenly spaced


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
    "sharp as $p$ grows.",
    covers="Riesz noise on the line, beta from 0.2 to 0.8. A nearly constant sigma, smooth or kinked, for the heat "
    "operator to eps = 2^-35 and for variable a and b to 2^-14.",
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
    return bounded("proposition-5.1", approaches)
