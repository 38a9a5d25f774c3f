"""A claimed order of convergence, held to a user's errors, with a message that says why it fails."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri, stdtr, stdtrit

from sherate._util.errors import InputError, require_finite, require_positive
from sherate._util.evidence import Table, Verdict, cell_text
from sherate.stats.level_errors import LevelErrors
from sherate.stats.rate_fit import RateFit, fit_rate, step_text
from sherate.stats.verdict import judge, slopes_text, tolerance

# Of the claim. It keeps 1.6 from passing for 2, and a few thousand paths are enough to show an order of 1/2.
_MARGIN = 0.15
# The skewness that every interval allows for. It is not estimated: the samples that mislead are those with no tail.
_SKEWNESS = 4.0


@dataclass(frozen=True)
class Failure:
    """`noisy` says that sampling error is the only objection."""

    message: str
    noisy: bool


@dataclass(frozen=True)
class OrderClaim:
    """The arguments of `assert_rate` that say what must hold, and how surely."""

    at_least: float
    at_most: float | None
    alpha: float
    margin: float | None

    @classmethod
    def of(cls, at_least: float, at_most: float | None, alpha: float, margin: float | None) -> "OrderClaim":
        at_least = require_positive("at_least", at_least)
        if at_most is not None and require_finite("at_most", at_most) < at_least:
            raise InputError(f"at_most is {at_most}, below at_least; give the larger order as at_most.")
        if margin is not None and require_finite("margin", margin) < 0:
            raise InputError(f"margin is {margin}; give 0 or more.")
        if not 1e-6 <= require_finite("alpha", alpha) < 0.5:
            raise InputError(f"alpha is {alpha}; give a probability from 1e-6 to below 0.5, such as 0.01.")
        return cls(at_least, at_most, alpha, margin)

    def require(self, levels: LevelErrors) -> RateFit:
        __tracebackhide__ = True
        fit, failure = self.examine(levels)
        if failure:
            raise AssertionError(failure.message)
        return fit

    def examine(self, levels: LevelErrors) -> tuple[RateFit, Failure | None]:
        """Return the fit, and why the claim fails if it does.

        An order of at most K for the error is an order of at least -K for its reciprocal, so `judge` serves both sides.
        """
        fit = self._fit(levels, 1)
        for sign, order in [(1, self.at_least), *([(-1, self.at_most)] if self.at_most is not None else [])]:
            margin = _MARGIN * order if self.margin is None else self.margin
            found = judge(fit if sign > 0 else self._fit(levels, sign), sign * order, margin=margin)
            if found.verdict == Verdict.CONSISTENT:
                continue
            # A coarse reference steepens the last slopes, so a rise is too fast only if it supports a higher order.
            steepened = sign < 0 and fit.trend in ("rising", "accelerating")
            excused = steepened and fit.bounds.supported <= order + tolerance(order, margin)
            if found.verdict == Verdict.CONTRADICTED and not excused:
                cause = (
                    _too_slow(fit, order) if sign > 0 else f"Too fast: {_found(fit)}, above the claimed {order:.4g}."
                )
            else:
                cause = self._too_noisy(fit, order, sign * margin) if found.noisy else _unsettled(fit, order)
            return fit, Failure(f"{cause}\n\n{_as_text(fit.table())}", found.noisy)
        return fit, None

    def _critical_value(self, replicates: int) -> float:
        """Student's quantile for a risk of alpha / 2 on each side, plus the Cornish-Fisher term for skewed errors."""
        skew = _SKEWNESS * (2 * ndtri(self.alpha / 2) ** 2 + 1) / (6 * math.sqrt(replicates))
        return float(skew - stdtrit(replicates - 1, self.alpha / 2))

    def _fit(self, levels: LevelErrors, power: int) -> RateFit:
        """Fit error^power, at the confidence that makes Student's quantile equal to `_critical_value`."""
        if not levels.sampled:
            return fit_rate(levels.h, levels.error**power, confidence=1 - self.alpha)
        count = int(levels.counts.min())
        risk = max(2 * float(stdtr(count - 1, -self._critical_value(count))), 1e-14)
        errors, left_out = levels.error**power, levels.left_out**power
        return fit_rate(levels.h, errors, leave_one_out=left_out, confidence=1 - risk, degrees_of_freedom=count - 1)

    def _too_noisy(self, fit: RateFit, order: float, margin: float) -> str:
        """`margin` is negative for a bound from above."""
        side = "above" if margin < 0 else "below"
        found = f"Inconclusive: {_found(fit)}, which does not rule out one {side} {order - margin:.4g}."
        if fit.bounds.supported < fit.interval[0]:
            found += " The last slope is suspiciously steep, as when the reference is too coarse."
        if not margin:
            return f"{found} With a margin of 0, no number of replicates would at the claimed order: give a margin."
        count = fit.degrees_of_freedom + 1
        # Find the n at which a true claim passes 95% of the time: spread sqrt(count / n) (critical + z_0.95) <= margin.
        # The standard error is itself estimated, so `spread` is its upper 95% bound, by the chi-square law.
        freedom = max(fit.degrees_of_freedom / 3, 1)  # heavy tails make a variance less sure than normal theory says
        spread = fit.standard_error * math.sqrt(freedom / chdtri(freedom, 0.95))
        needed = 1.5 * count
        while spread * math.sqrt(count / needed) * (self._critical_value(round(needed)) + ndtri(0.95)) > abs(margin):
            needed *= 1.1
        advice = int(float(f"{needed:.2g}"))
        return f"{found} About {advice} replicates would, instead of {count}; a wider range of h helps more."


def _found(fit: RateFit) -> str:
    if fit.trend != "settled":
        return f"from h = {step_text(fit.h[-2])} to {step_text(fit.h[-1])} the slope is {fit.local_slopes[-1]:.4g}"
    interval = f" ({fit.interval[0]:.4g} to {fit.interval[1]:.4g})" if fit.degrees_of_freedom else ""
    return f"from h = {step_text(fit.h[0])} to {step_text(fit.h[-1])} the exponent is {fit.exponent:.4g}{interval}"


def _floor_sign(fit: RateFit, order: float) -> str | None:
    """Describe a last local slope that has dropped below the claim, and by over a quarter of a best one near it."""
    best, last = int(np.argmax(fit.local_slopes)), fit.local_slopes[-1]
    noise = 4 * (fit.local_slope_se[best] + fit.local_slope_se[-1])
    if last >= order or fit.local_slopes[best] <= max(order / 2, last + noise, last / 0.75):
        return None
    return (
        f"the local slope was {fit.local_slopes[best]:.4g} at h = {step_text(fit.h[best + 1])}, and is {last:.4g} at "
        f"h = {step_text(fit.h[-1])}, against the claimed {order:.4g}. Another error takes over near "
        f"{fit.error[-1]:.2g}. If it is rounding, give a floor above that; otherwise look at the reference solution, "
        "a solver's tolerance, a step held fixed, an instability, or a term of lower order."
    )


def _too_slow(fit: RateFit, order: float) -> str:
    if fit.interval[1] < 0 and fit.h[-1] >= 1:
        return f"Not converging: {_found(fit)}. If these are numbers of steps N, give the step sizes h = 1/N instead."
    if sign := _floor_sign(fit, order):
        return f"Error floor: {sign}"
    heading = "Too slow" if fit.interval[1] > 0 else "Not converging"
    how = "significantly below" if fit.degrees_of_freedom else "below"
    detail = "" if fit.trend == "settled" else f", and {slopes_text(fit)}"
    return f"{heading}: {_found(fit)}, {how} the claimed {order:.4g}{detail}."


def _unsettled(fit: RateFit, order: float) -> str:
    reference = (
        "The likely cause is a reference solution that is not far finer than these levels, such as the finest run. "
        "Use assert_self_convergence, or a finer reference."
    )
    if fit.trend == "accelerating":
        return f"Not settling: {slopes_text(fit)}. {reference} An error that changes sign looks like this too."
    if fit.trend == "erratic" and fit.local_slopes[-3:].mean() > order / 2:
        return (
            f"Inconclusive: {slopes_text(fit)}, which leaves the order between {fit.limit_interval[0]:.4g} and "
            f"{fit.limit_interval[1]:.4g}, against the claimed {order:.4g}. Add levels, or give several problems or "
            "meshes as replicates. If only the coarsest levels swing, drop them."
        )
    if sign := _floor_sign(fit, order):
        return f"Error floor: {sign}"
    remedy = "Add finer levels" + (", or replicates." if fit.degrees_of_freedom else ".")
    hint = f" {reference}" if fit.trend == "rising" and fit.local_slopes[-1] > order else ""
    return (
        f"Inconclusive: these levels come before the asymptotic range. The local slopes are still {fit.trend}: "
        f"{_found(fit)}, against the claimed {order:.4g}. {remedy}{hint}"
    )


def _as_text(table: Table) -> str:
    rows = [table.headers, *([cell_text(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
