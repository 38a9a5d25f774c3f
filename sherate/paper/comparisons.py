"""Findings for three kinds of statement: an identity, an inequality with an unnamed constant, and a simulated rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.evidence import Chart, Panel, Series, Table, Verdict
from sherate.paper.ledger import Finding, counted, overall
from sherate.stats.rate_fit import RateFit, fit_rate, step_text
from sherate.stats.trend import Trend
from sherate.stats.verdict import judge

GROWTH_MARGIN = 0.002  # a ratio that creeps up to its limit still shows a small exponent
_FITTED_POINTS = 4  # the last of a path, which are nearest its limit
_STEEPENING = 1.1  # growth that is this much steeper at each step is a term that is only beginning to show
_ROUNDING = 1e-7  # of a local slope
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

    def points(self) -> tuple[Array, Array]:
        """The scales and the ratios, refused unless an exponent can be read from them."""
        x, y = np.asarray(self.scales, float), np.asarray(self.ratios, float)
        if x.ndim != 1 or x.shape != y.shape or len(x) < _FITTED_POINTS:
            raise InputError(
                f"{self.case}: there are {x.size} scales and {y.size} ratios; "
                f"give {_FITTED_POINTS} or more scales, with one ratio each."
            )
        if not (np.all(np.diff(x) < 0) and x[-1] > 0):
            raise InputError(f"{self.case}: the scales must fall toward 0. For a limit n -> infinity, give 1/n.")
        for bad in np.flatnonzero(~(np.isfinite(y) & (y >= 0))):
            raise InputError(
                f"{self.case}: the ratio is {y[bad]:.3g} at {self.scale} = {step_text(x[bad])}; "
                "give finite absolute values."
            )
        return x, np.maximum(y, _LEAST_RATIO)


def _settled_within(fit: RateFit, lower: float, upper: float) -> RateFit:
    """The same fit, with its order taken to lie in this range rather than extrapolated."""
    return replace(fit, bounds=Trend("settled", fit.exponent, (lower, upper), lower, upper, upper))


def _stays_bounded(fit: RateFit, ratios: Array) -> Verdict:
    """The verdict on one path, from the `fit` to its last points and from all its `ratios`."""
    slopes = fit.local_slopes
    if fit.trend == "accelerating":
        # No order can be read from such slopes, but a ratio that falls ever faster is bounded.
        fit = _settled_within(fit, float(slopes[-2]), math.inf)
    verdict = judge(fit, 0.0, margin=GROWTH_MARGIN).verdict
    if verdict == Verdict.CONTRADICTED:
        # A bounded ratio that oscillates may well rise over the fitted points, but seldom over half of the path.
        last_half = ratios[-max(len(ratios) // 2, _FITTED_POINTS) :]
        return verdict if np.all(np.diff(last_half) > 0) else Verdict.INCONCLUSIVE
    grows_ever_faster = slopes[0] < -_ROUNDING and np.all(slopes[1:] < _STEEPENING * slopes[:-1])
    return Verdict.INCONCLUSIVE if grows_ever_faster else verdict


def bounded(name: str, approaches: Sequence[Approach]) -> Finding:
    """Decide whether one constant bounds every ratio, from its exponent near the limit. List the simplest first.

    `name` names the figure's file, and should be the claim's id.
    """
    if not approaches:
        raise InputError("There is no case to decide; give at least one Approach.")
    scales, ratios = zip(*(approach.points() for approach in approaches), strict=True)
    fits = [fit_rate(x[-_FITTED_POINTS:], y[-_FITTED_POINTS:]) for x, y in zip(scales, ratios, strict=True)]
    verdicts = list(map(_stays_bounded, fits, ratios))
    exponents = [round(fit.exponent, 4) + 0.0 for fit in fits]
    steepest = np.argsort(exponents, kind="stable")
    verdict, largest = overall(verdicts), max(float(ratio.max()) for ratio in ratios)
    deciding = next(index for index in steepest if verdicts[index] == verdict)
    worst = approaches[deciding]
    growth = f"{worst.scale if worst.scale.isalpha() else f'({worst.scale})'}^{exponents[deciding]:.3g}"
    summary = f"The ratio of the two sides has not settled: near the limit it behaves as {growth} ({worst.case})."
    counterexample = ""
    if verdict == Verdict.CONSISTENT:
        summary = f"The ratio of the two sides stays below {largest * 1.005:.3g} along {counted(len(fits), 'limit')}; "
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
    tightest = sorted(decays, key=lambda one: one.fit.exponent - one.claimed)[:_DRAWN_CASES]
    closest = tightest[0]
    table = Table(
        "Measured exponents of h, with 95% intervals.",
        ["case", "claimed", "exponent", "from", "to", "verdict"],
        [[one.case, one.claimed, one.fit.exponent, *one.fit.interval, ruled.verdict] for one, ruled in judged],
    )
    series = [Series(one.case, one.fit.h, one.fit.error, style="measured") for one in tightest]
    for one in tightest:
        h = one.fit.h
        series.append(Series("", h, one.fit.error[0] * (h / h[0]) ** one.claimed, style="reference"))
    panel = Panel("", "h", "left side", series, log_x=True, log_y=True)

    def reasons(verdict: Verdict) -> list[str]:
        return [f"{one.case}: {ruled.reason}" for one, ruled in judged if ruled.verdict == verdict]

    return Finding(
        overall([ruled.verdict for _, ruled in judged], [ruled.verdict for one, ruled in judged if one.core]),
        f"Of {len(decays)} measured exponents the least favourable is {closest.fit.exponent:.3f}, against "
        f"{closest.claimed:.3f} claimed."
        + (f" At such coarse levels an exponent may fall {margin:g} short." if margin else ""),
        {"least_measured_excess": closest.fit.exponent - closest.claimed},
        [table],
        [
            Chart(
                f"{name}-measured",
                "The tightest cases, with their claimed slopes in grey. The limit is to the left.",
                [panel],
            )
        ],
        "".join(reasons(Verdict.CONTRADICTED)[:1]),
        reasons(Verdict.INCONCLUSIVE),
    )


def equal(sides: Sequence[tuple[str, float, float]], tolerance: float = 1e-11) -> Finding:
    """Decide an identity from each case's name, left side and right side. List the simplest first.

    The difference is relative to the larger side, or absolute where a side is exactly 0. It must be within `tolerance`
    to agree, and far beyond it to contradict. Two tiny sides contradict nothing, since both may be a rounded 0.
    """
    rows = [(case, float(left), float(right), _difference(left, right)) for case, left, right in sides]
    if not rows:
        raise InputError("There is no case to decide; give at least one (case, left, right).")
    if not 0 <= tolerance < 1:
        raise InputError(f"The tolerance is {tolerance}; give a relative difference from 0 to below 1.")
    clear = min(_CLEAR_MISS * tolerance, math.sqrt(tolerance))  # the root keeps a loose tolerance's miss below 100%
    misses = [(case, left, right) for case, left, right, gap in rows if gap > clear and abs(left - right) > clear]
    undecided = [row[0] for row in rows if not row[3] <= tolerance and row[:3] not in misses]
    largest, cases = float(np.max([row[3] for row in rows])), counted(len(rows), "case")
    verdict, counterexample = Verdict.CONSISTENT, ""
    summary = f"In {cases} the two sides differ by at most {largest:.1e} of their size."
    if misses:
        verdict, summary = Verdict.CONTRADICTED, f"The two sides differ in {len(misses)} of {cases}."
        counterexample = "{}: the left side is {:.10g} and the right side {:.10g}.".format(*misses[0])
    elif undecided:
        verdict = Verdict.INCONCLUSIVE
        summary = f"In {len(undecided)} of {cases} the two sides neither agree to {tolerance:g} nor clearly differ."
    caption = "The two sides, and their difference: relative to the larger, or absolute where one is 0."
    table = Table(caption, ["case", "left", "right", "difference"], rows)
    return Finding(verdict, summary, {"largest_difference": largest}, [table], (), counterexample, undecided)


def _difference(left: float, right: float) -> float:
    """The sides are subtracted before they are rounded, since they may be mpmath's numbers."""
    gap = abs(float(left - right))
    return gap / float(max(abs(left), abs(right))) if left and right else gap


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
