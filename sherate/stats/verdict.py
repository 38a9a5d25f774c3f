"""Whether a fitted exponent bears out a claimed one.

A claim bounds the error from above, so the verdict is one-sided: faster convergence agrees with it.
"""

import math
from dataclasses import dataclass

from sherate._util.errors import InputError, require_finite
from sherate._util.evidence import Verdict
from sherate.stats.rate_fit import RateFit

# An exact slope may miss its own value by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str


def judge(fit: RateFit, claimed: float, *, margin: float, systematic: float = 0.0) -> Judgement:
    """Judge the claim that the exponent is at least `claimed`.

    It is consistent when the interval's lower end reaches `claimed - margin`. Otherwise it is contradicted when the
    upper end is below `claimed` and the local slopes are not on their way up to it, and else inconclusive.
    `systematic` is how far something other than sampling, such as the lattice, may have moved the slope either
    way; it widens the interval at both ends.
    """
    claimed, shift = require_finite("claimed", claimed), abs(require_finite("systematic", systematic))
    if require_finite("margin", margin) < 0:
        raise InputError(f"margin is {margin}; give 0 or more.")
    lower, upper, bar = fit.interval[0] - shift, fit.interval[1] + shift, claimed - margin
    found = f"The exponent is {fit.exponent:.4g}"
    if upper > lower:
        found += f" ({lower:.4g} to {upper:.4g}{', systematic error included' if shift else ''})"

    if lower >= bar - _ROUNDING:
        less = "" if lower >= claimed else f" less the margin of {margin:.3g}"
        return Judgement(Verdict.CONSISTENT, f"{found}, which reaches the claimed {claimed:.4g}{less}.")
    may_rise_to_it = fit.trend not in ("settled", "falling") and fit.limit_interval[1] + shift >= claimed
    if upper < claimed and not may_rise_to_it:
        return Judgement(Verdict.CONTRADICTED, f"{found}, below the claimed {claimed:.4g}, and {slopes_text(fit)}.")

    # Sampling error shrinks around the present exponent; the nearer it must come, the more replicates it takes.
    room = max(fit.exponent - shift - bar, 0.0 if may_rise_to_it else claimed - fit.exponent - shift)
    if room > 0 and fit.degrees_of_freedom:
        factor = math.ceil(((fit.interval[1] - fit.exponent) / room) ** 2)
        remedy = f"about {max(factor, 2):,} times as many replicates would decide"
    elif may_rise_to_it:
        remedy = f"{slopes_text(fit)}, so only finer levels can decide"
    else:
        remedy = f"the systematic error of {shift:.2g} must shrink before more replicates can decide"
    return Judgement(Verdict.INCONCLUSIVE, f"{found} against the claimed {claimed:.4g}; {remedy}.")


def slopes_text(fit: RateFit) -> str:
    """Say what the local slopes do as h falls."""
    highest = fit.limit_interval[1]
    bound = f", to {highest:.4g} at most by extrapolation" if highest < 2 * abs(fit.exponent) else ""
    return {
        "settled": f"the local slopes have settled at {fit.limit:.4g}",
        "rising": f"the local slopes are rising{bound}",
        "falling": "the local slopes are falling",
        "erratic": f"the local slopes swing between {fit.limit_interval[0]:.4g} and {fit.limit_interval[1]:.4g}",
        "unknown": "two levels do not show where the local slopes are heading",
    }[fit.trend]
