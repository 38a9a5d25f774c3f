"""The true exponent of the predictor's error, where the paper gives only a bound.

With eps = h^rho and nu = (2 - beta) / 4, where white noise counts as beta = 1, the error has two parts:

    normalization    h^((2 - beta) (1 - rho)) on the line, and h^(2 (1 - rho)) in d >= 2,
    smoothing        h^(nu rho min(2, s + 1/p)), if sigma^2 is at worst like |u|^s: s = 1 at a kink.

The slower part sets the rate, and the best rho is where the two are equal. `theory.exponents` has these formulas. Here
each part's exponent is measured, and must match from both sides.
"""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sherate._util.evidence import Chart, Panel, Series, Verdict
from sherate.model.noise import ScaleFree, scale_free
from sherate.paper.cross_checks import CrossCheck, cross_checked
from sherate.paper.ledger import Finding, Group, Run, Variant, claim
from sherate.paper.rate_cases import KINKED, SMOOTH, in_the_limit
from sherate.rates.result import NormFit
from sherate.theory.exponents import (
    best_rho,
    claimed_exponent,
    normalization_exponent,
    sharp_exponent,
    smoothing_exponent,
    theorem_rho,
)

_ROUGH = "0.5+abs(u)**1.5/(1+u**2)"
# Each sigma with its smoothness s and its values of p. At s = 3/2, p = 2 is the border, where a logarithm appears.
_SIGMAS = {"smooth": (SMOOTH, 2.0, (2,)), "kinked": (KINKED, 1.0, (1, 2, 4, 16)), "s = 3/2": (_ROUGH, 1.5, (1, 4))}
# Past 0.9, h / eps is not yet small at the deepest level, and the normalization part's next power still shows.
_RHOS, _MORE_RHOS = (0.45, 0.6, 0.75, 0.9), (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_BETAS = (0.2, 0.5, 0.8)
_LEVELS = (124, 128)
_ALLOWANCE = 0.005  # of an exponent or of rho. At rho = 0.9 the next power still moves an exponent by up to 0.004
_DRAWN = (("smooth", 2), ("kinked", 2), ("kinked", 16))


@dataclass(frozen=True)
class _Sweep:
    """The errors of one sigma in one norm, at each of `rhos`."""

    noise: ScaleFree
    sigma: str
    p: float
    rhos: tuple[float, ...]
    fits: list[NormFit]

    @property
    def parts(self) -> dict[str, list[float]]:
        """The measured exponent of each part, at each rho."""
        smoothing = [one.smoothing_fit.exponent if one.smoothing_fit else math.nan for one in self.fits]
        slopes = [np.polyfit(np.log(one.fit.h), np.log(one.normalization), 1)[0] for one in self.fits]
        return {"normalization": slopes, "smoothing": smoothing}

    @property
    def best(self) -> tuple[float, float]:
        """The rho at which straight lines through the two parts' exponents cross, and the exponent there."""
        falling, rising = (np.polyfit(self.rhos, exponents, 1) for exponents in self.parts.values())
        rho = float(np.roots(falling - rising)[0])
        return rho, float(np.polyval(rising, rho))

    def checks(self) -> Iterator[CrossCheck]:
        """For each part, the rho at which the formula is furthest off; and the best rho."""
        case, smoothness = f"{self.noise.label}, {self.sigma} sigma, p = {self.p:g}", _SIGMAS[self.sigma][1]
        formulas = {
            "normalization": [normalization_exponent(self.noise, rho) for rho in self.rhos],
            "smoothing": [smoothing_exponent(self.noise, rho, p=self.p, smoothness=smoothness) for rho in self.rhos],
        }
        for part, found in self.parts.items():
            worst = int(np.argmax(abs(np.subtract(found, formulas[part]))))
            quantity = f"the {part} exponent at rho = {self.rhos[worst]:g}"
            yield CrossCheck(case, quantity, found[worst], formulas[part][worst], _ALLOWANCE)
        expected = best_rho(self.noise, p=self.p, smoothness=smoothness)
        yield CrossCheck(case, "the best rho", self.best[0], expected, _ALLOWANCE)


def _sweeps(run: Run) -> Iterator[_Sweep]:
    """The quick run tries the kink with every noise, but the other sigmas only with white noise and beta = 0.5."""
    rhos, dims = (_MORE_RHOS, (1, 2, 3)) if run.full else (_RHOS, (1, 2))
    for beta, dim in [(None, 1), *((beta, dim) for dim in dims for beta in _BETAS)]:
        for name, (sigma, _, powers) in _SIGMAS.items():
            if run.full or name == "kinked" or beta in (None, 0.5):
                studies = [in_the_limit(run, sigma, beta=beta, dim=dim, rho=r, p=powers, levels=_LEVELS) for r in rhos]
                for index, p in enumerate(powers):
                    yield _Sweep(scale_free(beta, dim), name, p, rhos, [study.fits[index] for study in studies])


def _against_rho(sweeps: list[_Sweep], noise: ScaleFree) -> Panel:
    rhos, series = np.linspace(0.35, 1, 131), []
    for sweep in (one for one in sweeps if one.noise == noise and (one.sigma, one.p) in _DRAWN):
        formula = [sharp_exponent(noise, rho, p=sweep.p, smoothness=_SIGMAS[sweep.sigma][1]) for rho in rhos]
        x, y = [*sweep.rhos, sweep.best[0]], [*(one.fit.exponent for one in sweep.fits), sweep.best[1]]
        series += [
            Series(f"{sweep.sigma} sigma, p = {sweep.p:g}", x, y, style="points"),
            Series("", rhos, formula, style="reference"),
        ]
    series.append(Series("the paper's claim", rhos, [claimed_exponent(noise, rho) for rho in rhos], style="truth"))
    return Panel(noise.label, "rho", "exponent of h", series, y_range=(0, 0.6))


def _against_beta(sweeps: list[_Sweep]) -> Panel:
    betas, series = np.linspace(0.01, 0.99, 50), []
    for dim in (1, 2):
        worst = [one for one in sweeps if one.p == 16 and one.noise.dim == dim and not one.noise.independent]
        noises = [scale_free(beta, dim) for beta in betas]
        formula = [sharp_exponent(one, best_rho(one, p=16, smoothness=1), p=16, smoothness=1) for one in noises]
        x, y = [one.noise.exponent for one in worst], [one.best[1] for one in worst]
        series += [Series(f"d = {dim}", x, y, style="points")]
        series += [Series("", betas, formula, style="reference")]
    theorem = [claimed_exponent(noise, theorem_rho(noise)) for noise in map(scale_free, betas)]
    series.append(Series("the paper's claim", betas, theorem, style="truth"))
    return Panel("at the best rho: kinked sigma, p = 16", "beta", "exponent of h", series, y_range=(0, 0.6))


@claim(
    "sharp-rates",
    title="The true exponent, and the best rho",
    place="Not in the paper",
    statement=r"Let $\nu = (2 - \beta)/4$, with $\beta = 1$ for white noise, and let $\sigma^2$ be at worst like "
    r"$|u|^s$. Under the normalizer (7) or (9), the $L^p$ error's exponent is the smaller of "
    r"$\nu \rho \min(2, s + 1/p)$ and $(2 - \beta)(1 - \rho)$, where $2(1 - \rho)$ replaces the second if $d \ge 2$. "
    r"So over Lipschitz $\sigma$ and all $p$ the best rate is $(2 - \beta)/5$ at $\rho = 4/5$ on the line, and "
    r"$2(2 - \beta)/(10 - \beta)$ at $\rho = 8/(10 - \beta)$ if $d \ge 2$. Both improve on Theorem 2.1.",
    method=r"The limit route gives each part of the error from $h = 2^{-124}$ to $2^{-128}$, at several $\rho$. Each "
    f"part's exponent must be within {_ALLOWANCE} of the formula, on either side. So must the best $\\rho$, where "
    r"straight lines through the two parts' exponents cross. The smoothing part is formal; `limit-formula` checks it "
    r"against simulation. The statement for all $p$ is the formula's limit, and the largest $p$ measured is 16.",
    recorded=Verdict.CONSISTENT,
    group=Group.OURS,
    perturbed=Variant(r"Each exponent and each best $\rho$ is 1% higher.", {"factor": 1.01}),
)
def sharp_rates(run: Run, *, factor: float = 1.0) -> Finding:
    sweeps = list(_sweeps(run))
    checks = [check for sweep in sweeps for check in sweep.checks()]
    finding = cross_checked(checks, "Each part at the rho where it agrees least, and the best rho.", factor=factor)
    doubts = [doubt for sweep in sweeps for one in sweep.fits if (doubt := one.parts.whole.doubt)]
    noises = [scale_free(), scale_free(0.5), scale_free(0.5, 2)]
    line, plane = (next(one.best for one in sweeps if (one.noise, one.p) == (noise, 16)) for noise in noises[1:])
    summary = (
        f"The formulas are within {max(abs(one.found - factor * one.expected) for one in checks):.1g} of each "
        f"measurement. At beta = 0.5, for a kink and p = 16, the best rate is {line[1]:.3f} at rho = {line[0]:.2f} on "
        f"the line and {plane[1]:.3f} at rho = {plane[0]:.2f} in the plane, where Theorem 2.1 gives "
        f"{claimed_exponent(noises[1], theorem_rho(noises[1])):.3f}."
    )
    caption = (
        "The measured exponent (points) and the formula (dotted lines). The point at each peak is the best rho, where "
        "the measured exponents of the error's two parts cross."
    )
    panels = [*(_against_rho(sweeps, noise) for noise in noises), _against_beta(sweeps)]
    rhos = sweeps[0].rhos
    return dataclasses.replace(
        finding,
        verdict=Verdict.INCONCLUSIVE if doubts else finding.verdict,
        summary=summary,
        charts=[Chart("sharp-rates", caption, panels, columns=2)],
        unresolved=list(dict.fromkeys(doubts)),
        covered=f"{len(rhos)} values of rho from {rhos[0]} to {rhos[-1]}; white noise, and beta = 0.2, 0.5, 0.8 in "
        f"d = 1 {'to 3' if run.full else 'and 2'}; a kink with p = 1, 2, 4, 16; "
        f"{'' if run.full else 'for white noise and beta = 0.5 '}also smooth sigma and s = 3/2; the heat operator.",
    )
