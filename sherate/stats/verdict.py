"""The one verdict on a claimed order of convergence, for `sherate rate`, the claims and `sherate.testing`.

The local slopes give three bounds on the order, whatever the claim (see `trend`). A claimed order K is

    consistent      if  supported >= K - margin  and  attainable >= K - tolerance,
    contradicted    if  ceiling < K - tolerance,  or if the error significantly grows as h falls,
    inconclusive    otherwise.

So a claim that passes would pass if it were lower. A claim bounds the error from above: faster convergence agrees.
"""

import math
from dataclasses import dataclass

from sherate._util.errors import InputError, require_finite
from sherate._util.evidence import Verdict
from sherate.stats.rate_fit import RateFit

# An exact slope at a finite h misses its limit a little. The cap keeps h^6 log(1/h) from passing for order 6.
_TOLERANCE, _WIDEST_TOLERANCE = 0.02, 0.05
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason. `noisy` says that more replicates, at the same levels, could decide."""

    verdict: Verdict
    reason: str
    noisy: bool = False


def tolerance(claimed: float, margin: float) -> float:
    """How far short of `claimed` an order may be and still count as equal to it. A claim of 0 takes the margin."""
    return min(_TOLERANCE * abs(claimed), _WIDEST_TOLERANCE, margin) if claimed else margin


def judge(fit: RateFit, claimed: float, *, margin: float, systematic: float = 0.0) -> Judgement:
    """Judge the claim that the order is at least `claimed`.

    `systematic` is how far something other than sampling, such as the lattice, may have moved the slope either way.
    """
    claimed, shift = require_finite("claimed", claimed), abs(require_finite("systematic", systematic))
    if require_finite("margin", margin) < 0:
        raise InputError(f"margin is {margin}; give 0 or more.")
    bounds, lowest = fit.bounds, claimed - margin - _ROUNDING
    bar = claimed - tolerance(claimed, margin) - _ROUNDING
    lower, upper = fit.interval[0] - shift, fit.interval[1] + shift
    found = f"The exponent is {fit.exponent:.4g}"
    if upper > lower:
        found += f" ({lower:.4g} to {upper:.4g}{', systematic error included' if shift else ''})"

    if bounds.supported - shift >= lowest and bounds.attainable + shift >= bar:
        if lower >= claimed:
            return Judgement(Verdict.CONSISTENT, f"{found}, which reaches the claimed {claimed:.4g}.")
        heading = f", and {slopes_text(fit)}" if upper < bar else ""
        return Judgement(Verdict.CONSISTENT, f"{found}{heading}, which agrees with the claimed {claimed:.4g}.")
    recovers = fit.local_slopes[-1] > 2 * fit.local_slope_se[-1]
    if claimed > 0 and upper < 0 and not recovers:
        return Judgement(Verdict.CONTRADICTED, f"{found}: the error grows as h falls.")
    if bounds.ceiling + shift < bar:
        return Judgement(Verdict.CONTRADICTED, f"{found}, and {slopes_text(fit)}: below the claimed {claimed:.4g}.")

    # `room` is the share of its present width at which an interval round the present exponent would pass the claim
    # (the first) or contradict it (the second). A width falls as 1 / sqrt(replicates).
    room = max(
        (fit.exponent - shift - lowest) / max(fit.exponent - bounds.supported, _ROUNDING),
        (bar - fit.exponent - shift) / max(bounds.ceiling - fit.exponent, _ROUNDING),
    )
    noisy = bool(fit.degrees_of_freedom) and fit.trend in ("settled", "unknown") and room > 0
    if noisy:
        factor = math.ceil(room**-2)
        remedy = f"about {max(factor, 2):,} times as many replicates would decide"
    elif fit.trend == "settled" and shift:
        remedy = f"the systematic error of {shift:.2g} must shrink before more replicates can decide"
    elif fit.degrees_of_freedom:
        remedy = f"{slopes_text(fit)}, so it takes finer levels to decide, or more replicates if that trend is chance"
    else:
        remedy = f"{slopes_text(fit)}, so only finer levels can decide"
    return Judgement(Verdict.INCONCLUSIVE, f"{found} against the claimed {claimed:.4g}; {remedy}.", noisy)


def slopes_text(fit: RateFit) -> str:
    """Say what the local slopes do as h falls."""
    last, highest = fit.local_slopes[-1], fit.limit_interval[1]
    bound = f", to {highest:.4g} at most by extrapolation" if highest < 2 * abs(fit.exponent) else ""
    return {
        "settled": f"the local slopes have settled at {fit.limit:.4g}",
        "rising": f"the local slopes are rising{bound}",
        "falling": f"the local slopes are falling, the last to {last:.4g}",
        "accelerating": f"the local slopes rise ever faster, the last to {last:.4g}",
        "erratic": f"the local slopes swing between {fit.local_slopes.min():.4g} and {fit.local_slopes.max():.4g}",
        "unknown": "two levels do not show where the local slopes are heading",
    }[fit.trend]
