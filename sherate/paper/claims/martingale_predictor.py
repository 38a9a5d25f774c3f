"""Theorem C of docs/proof.md: a predictor from one martingale increment has the rate 1/2."""

from dataclasses import replace

import numpy as np

from sherate._util.evidence import Chart, Panel, Series, Verdict
from sherate.paper.comparisons import Decay, reaches, together
from sherate.paper.cross_checks import CrossCheck, cross_checked
from sherate.paper.ledger import Finding, Group, Run, Variant, claim
from sherate.paper.martingale import InTheLimit, Simulated, in_the_limit, simulated
from sherate.paper.rate_cases import KINKED, SMOOTH
from sherate.paper.sampled import Sampled, agrees
from sherate.stats.rate_fit import RateFit, fit_rate, step_text

_SIGMAS = {"smooth": SMOOTH, "kinked": KINKED}
_SIMULATED_LEVELS, _DEEP_LEVELS = (7, 8, 9, 10), (60, 65, 70, 75, 80)
_POWERS, _HIGH_POWER = (1, 2, 4), 16
_MARGIN = 0.02  # in a simulated exponent, which at a kink is still rising at these levels
_FORMULA_ALLOWANCE = 0.05  # for the limit formula's next term, and for the nodes' blurring of a kink
_STANDARD_ERRORS = 5


def _simulated(sigma: str, run: Run) -> Simulated:
    return simulated(sigma, _SIMULATED_LEVELS, 2**18 if run.full else 2**16, run)


def _fit(found: Simulated | InTheLimit, p: float) -> RateFit:
    error, left_out = found.errors(p)
    return fit_rate(found.h, error, leave_one_out=left_out)


def _sizes(run: Run) -> tuple[Finding, Chart]:
    """Whether the simulated errors have the size that the limit formula gives them."""
    checks, panels = [], []
    for name, sigma in _SIGMAS.items():
        formula, series = in_the_limit(sigma, _SIMULATED_LEVELS, run, on_lattice=True), []
        for p in _POWERS:
            found, expected = _fit(_simulated(sigma, run), p), _fit(formula, p)
            allowances = _FORMULA_ALLOWANCE + _STANDARD_ERRORS * np.hypot(found.log_error_se, expected.log_error_se)
            checks += [
                CrossCheck(f"{name} sigma, p = {p}, h = {step_text(h)}", "simulated over formula", ratio, 1, allowance)
                for h, ratio, allowance in zip(found.h, found.error / expected.error, allowances, strict=True)
            ]
            series.append(Series(f"p = {p}", found.h, found.error, style="measured"))
            series.append(Series("limit formula" * (p == _POWERS[-1]), found.h, expected.error, style="truth"))
        series.append(
            Series("slope 1/2", found.h, 1.5 * found.error[0] * (found.h / found.h[0]) ** 0.5, style="reference")
        )
        panels.append(Panel(f"sigma = {sigma}", "h", "error in L^p", series, log_x=True, log_y=True))
    farthest = max(abs(check.found - 1) for check in checks)
    finding = cross_checked(checks, "The size of the simulated error, over the limit formula's for the same lattice.")
    caption = "The martingale predictor's error on simulated fields, and by the limit formula."
    return (
        replace(finding, summary=f"The simulated errors are within {farthest:.0%} of the limit formula's."),
        Chart("martingale-predictor", caption, panels, columns=2),
    )


@claim(
    "martingale-predictor",
    title="A predictor with the rate 1/2",
    place="docs/proof.md, Theorem C",
    group=Group.OURS,
    statement=r"Let $Y = u(x_0, t_0 + h^2) - \int \Gamma(x_0, t_0 + h^2; z, t_0)\, u(z, t_0)\, dz$, and let $V$ be its "
    r"variance for $\sigma = 1$. Under white noise, $E[Y^2 \mid u(x_0, t_0)] / V$ is within $C h^{1/2}$ of "
    r"$\sigma^2(u(x_0, t_0))$ in every $L^p$, for every Lipschitz $\sigma$. The paper claims $2/9$ for its predictor.",
    method=r"The predictor is applied to simulated fields, with two cells in $h$ and the scheme's own $\Gamma$. The "
    r"limit formula must match the size of those errors, and then follows the continuum to $h = 2^{-80}$. Its exponent "
    r"for a kink is $(1 + 1/p) / 2$, so $1/2$ is approached as $p$ grows.",
    covers=f"sigma = {SMOOTH} and {KINKED}; the heat operator; white noise. Simulated for p = 1, 2, 4 and h from 2^-7 "
    "to 2^-10; by the limit formula also for p = 16, and h from 2^-60 to 2^-80.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The rate is 0.55.", {"rate": 0.55}),
)
def martingale_predictor(run: Run, *, rate: float = 0.5) -> Finding:
    deep, shallow, additive = [], [], []
    for name, sigma in _SIGMAS.items():
        fields, formula = _simulated(sigma, run), in_the_limit(sigma, _DEEP_LEVELS, run, on_lattice=False)
        deep += [Decay(f"{name} sigma, p = {p}", _fit(formula, p), rate) for p in (*_POWERS, _HIGH_POWER)]
        shallow += [Decay(f"{name} sigma, p = {p}", _fit(fields, p), rate) for p in _POWERS]
        additive.append(Sampled(f"beside {name} sigma", "E Y^2 / V for sigma = 1", fields.additive.mean(1), 1.0))
    on_fields, by_formula = reaches("fields", shallow, margin=_MARGIN), reaches("formula", deep)
    sizes, chart = _sizes(run)
    whole = together(on_fields, by_formula, sizes, agrees(additive))
    least_simulated, least_deep = (min(one.fit.exponent for one in decays) for decays in (shallow, deep))
    return replace(
        whole,
        summary=f"The least exponent is {least_simulated:.2f} on simulated fields and {least_deep:.3f} in the limit, "
        f"against {rate:g} claimed. {sizes.summary}",
        figures={"least_simulated_exponent": least_simulated, "least_limit_exponent": least_deep},
        tables=[
            replace(whole.tables[0], caption="Exponents of h on simulated fields, with 95% intervals."),
            replace(whole.tables[1], caption="Exponents of h by the limit formula."),
            *whole.tables[2:],
        ],
        charts=[chart],
    )
