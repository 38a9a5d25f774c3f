"""Findings for three kinds of statement: an identity, an inequality with an unnamed constant, and a simulated rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.evidence import Chart, Panel, Series, Table, Verdict
from sherate.paper.ledger import Finding, overall
from sherate.stats.rate_fit import RateFit, fit_rate, step_text
from sherate.stats.trend import Trend
from sherate.stats.verdict import judge

GROWTH_MARGIN = 0.002  # a ratio that creeps up to its limit still shows a small exponent
_FITTED_POINTS = 4  # the last of a path, which are nearest its limit
_DRAWN_CASES = 5
_CLEAR_MISS = 1000  # times the tolerance
_LEAST_RATIO = 1e-100  # stands for 0, which has no logarithm


@dataclass(frozen=True)
class Approach:
    """The left side of an inequality over its right, along one path to the edge of its range.

    `scales` are falling values of the quantity called `scale`, which tends to 0 on the path.
    """

    case: str
    scale: str
    scales: ArrayLike
    ratios: ArrayLike


def _settled_within(fit: RateFit, lower: float, upper: float) -> RateFit:
    """The same fit, with its order taken to lie in this range rather than extrapolated."""
    return replace(fit, bounds=Trend("settled", fit.exponent, (lower, upper), lower, upper, upper))


def _stays_bounded(fit: RateFit) -> Verdict:
    if fit.trend == "accelerating":
        # No order can be read from such slopes, but a ratio that falls ever faster is bounded.
        fit = _settled_within(fit, float(fit.local_slopes[-2]), math.inf)
    return judge(fit, 0.0, margin=GROWTH_MARGIN).verdict


def bounded(name: str, approaches: Sequence[Approach]) -> Finding:
    """Decide whether one constant bounds every ratio, from its exponent near the limit. List the simplest first."""
    scales = [np.asarray(approach.scales, float) for approach in approaches]
    ratios = [np.maximum(approach.ratios, _LEAST_RATIO) for approach in approaches]
    fits = [fit_rate(x[-_FITTED_POINTS:], y[-_FITTED_POINTS:]) for x, y in zip(scales, ratios, strict=True)]
    verdicts = list(map(_stays_bounded, fits))
    exponents = [round(fit.exponent, 4) + 0.0 for fit in fits]
    steepest = np.argsort(exponents, kind="stable")
    worst, largest, verdict = approaches[steepest[0]], max(float(ratio.max()) for ratio in ratios), overall(verdicts)
    growth = f"{worst.scale if worst.scale.isalpha() else f'({worst.scale})'}^{exponents[steepest[0]]:.3g}"
    summary = f"The ratio of the two sides behaves at worst as {growth} ({worst.case})."
    counterexample = ""
    if verdict == Verdict.CONSISTENT:
        summary = f"The ratio of the two sides stays below {largest * 1.005:.3g} along {len(fits)} limits; "
        summary += f"at worst it behaves as {growth}."
    elif verdict == Verdict.CONTRADICTED:
        first = verdicts.index(verdict)
        case, x, y = approaches[first], scales[first], ratios[first]
        summary = f"No constant will do: the ratio of the two sides grows as {growth} ({worst.case})."
        counterexample = (
            f"{case.case}: the ratio is {y[0]:.3g} at {case.scale} = {step_text(x[0])} "
            f"and {y[-1]:.3g} at {case.scale} = {step_text(x[-1])}."
        )
    table = Table(
        "The left side over the right, toward each limit. A negative exponent is growth.",
        ["case", "limit", "first ratio", "last ratio", "exponent", "verdict"],
        [
            [case.case, f"{case.scale} to {step_text(x[-1])}", float(y[0]), float(y[-1]), exponent, found]
            for case, x, y, exponent, found in zip(approaches, scales, ratios, exponents, verdicts, strict=True)
        ],
    )
    drawn = [i for i in steepest if approaches[i].scale == worst.scale][:_DRAWN_CASES]
    series = [Series(approaches[i].case, scales[i], ratios[i], style="measured") for i in drawn]
    panel = Panel("", worst.scale, "left side / right side", series, log_x=True, log_y=True)
    return Finding(
        verdict,
        summary,
        {"least_exponent": min(exponents), "largest_ratio": largest, "limits": len(fits)},
        [table],
        [Chart(name, "The cases that come nearest to growing, or grow fastest. The limit is to the left.", [panel])],
        counterexample,
        [case.case for case, found in zip(approaches, verdicts, strict=True) if found == Verdict.INCONCLUSIVE],
    )


@dataclass(frozen=True)
class Decay:
    """A simulated quantity's `fit` against h, and the exponent that a statement gives it.

    A case that is not `core` may stay unresolved, but can still contradict.
    """

    case: str
    fit: RateFit
    claimed: float
    core: bool = True


def reaches(name: str, decays: Sequence[Decay], *, margin: float = 0.0) -> Finding:
    """Decide whether each simulated exponent reaches the claimed one, less `margin`. List the simplest first.

    A few noisy levels cannot show where the local slopes are heading. So the exponent is the slope over all of them,
    and `margin` is how far its limit may be above it.
    """
    judged = [
        (one, judge(_settled_within(one.fit, *one.fit.interval), one.claimed - margin, margin=0)) for one in decays
    ]
    closest = min(decays, key=lambda one: one.fit.exponent - one.claimed)
    table = Table(
        "Measured exponents of h, with 95% intervals.",
        ["case", "claimed", "exponent", "from", "to", "verdict"],
        [[one.case, one.claimed, one.fit.exponent, *one.fit.interval, ruled.verdict] for one, ruled in judged],
    )
    series = [Series(one.case, one.fit.h, one.fit.error, style="measured") for one in decays[:_DRAWN_CASES]]
    panel = Panel("", "h", "left side", series, log_x=True, log_y=True)

    def reasons(verdict: Verdict) -> list[str]:
        return [f"{one.case}: {ruled.reason}" for one, ruled in judged if ruled.verdict == verdict]

    return Finding(
        overall([ruled.verdict for _, ruled in judged], [ruled.verdict for one, ruled in judged if one.core]),
        f"Of {len(decays)} measured exponents the least favourable is {closest.fit.exponent:.3f}, against "
        f"{closest.claimed:.3f} claimed" + (f", less a margin of {margin:g}." if margin else "."),
        {"least_measured_excess": closest.fit.exponent - closest.claimed},
        [table],
        [Chart(f"{name}-measured", "The measured left side. The limit is to the left.", [panel])],
        "".join(reasons(Verdict.CONTRADICTED)[:1]),
        reasons(Verdict.INCONCLUSIVE),
    )


def equal(sides: Sequence[tuple[str, float, float]], tolerance: float = 1e-11) -> Finding:
    """Decide an identity from each case's left and right sides, scaled to be of order 1. List the simplest first."""
    rows = [(case, float(left), float(right), abs(float(left - right))) for case, left, right in sides]
    largest = float(np.max([row[3] for row in rows]))
    misses = [row for row in rows if row[3] > _CLEAR_MISS * tolerance]
    verdict = Verdict.CONTRADICTED if misses else Verdict.CONSISTENT if largest <= tolerance else Verdict.INCONCLUSIVE
    summary = f"In {len(rows)} cases the two sides differ by at most {largest:.1e}."
    counterexample = ""
    if misses:
        summary = f"The two sides differ in {len(misses)} of {len(rows)} cases, by up to {largest:.3g}."
        counterexample = "{}: the left side is {:.6g} and the right side {:.6g}.".format(*misses[0])
    table = Table("The two sides.", ["case", "left", "right", "difference"], rows)
    return Finding(verdict, summary, {"largest_difference": largest}, [table], counterexample=counterexample)


def together(*findings: Finding) -> Finding:
    """One finding for a statement in several parts."""
    return Finding(
        overall([finding.verdict for finding in findings]),
        " ".join(finding.summary for finding in findings),
        {name: value for finding in findings for name, value in finding.figures.items()},
        [table for finding in findings for table in finding.tables],
        [chart for finding in findings for chart in finding.charts],
        next((finding.counterexample for finding in findings if finding.counterexample), ""),
        [case for finding in findings for case in finding.unresolved],
        " ".join(finding.covered for finding in findings if finding.covered),
    )
