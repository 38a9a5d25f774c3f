"""The verdict on an error that has two parts, with different exponents, measured with noise on a lattice."""

import math
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.stats.rate_fit import RateFit, step_text
from sherate.stats.verdict import Judgement, judge

MARGIN = 0.1  # of the claimed exponent
_MOST_NOISE = 0.5
_MOST_LATTICE_CHANGE = 0.3  # of an error, in its logarithm
_FLATTENING = 3  # a slope may be low by this many times the saturation


@dataclass(frozen=True, eq=False)
class Measured:
    """A fit, the same with every cell doubled, and the share of each error's p-th power that was sampling noise.

    `saturation` is a smoothing error over the spread of sigma^2(u). Smoothing cannot pass that spread, so its slope
    flattens on the way there. `doubt` is the route's own reason, if it has one, why the fit decides nothing.
    """

    fit: RateFit
    coarse: RateFit | None = None
    noise_share: Array | None = None
    saturation: float = 0.0
    doubt: str = ""

    @property
    def lattice_shift(self) -> float:
        """How far halving the cells moved the exponent, sampling noise included."""
        return 0.0 if self.coarse is None else self.fit.exponent - self.coarse.exponent

    def judge(self, claimed: float) -> Judgement:
        if self.doubt:
            return Judgement(Verdict.INCONCLUSIVE, self.doubt)
        if self.noise_share is not None and (noise := self.noise_share.max()) > _MOST_NOISE:
            step, factor = self.fit.h[self.noise_share.argmax()], math.ceil(3 * noise / (1 - noise))
            return Judgement(
                Verdict.INCONCLUSIVE,
                f"At h = {step_text(step)} noise is {noise:.0%} of the error's p-th power; "
                f"at least {factor} times as many paths are needed.",
            )
        if self.coarse is not None:
            change = abs(np.log(self.coarse.error / self.fit.error))
            change -= 2 * np.hypot(self.coarse.log_error_se, self.fit.log_error_se)
            if change.max() > _MOST_LATTICE_CHANGE:
                level = change.argmax()
                return Judgement(
                    Verdict.INCONCLUSIVE,
                    f"At h = {step_text(self.fit.h[level])} the error is {self.fit.error[level]:.3g}, but "
                    f"{self.coarse.error[level]:.3g} with cells and nodes twice as far apart, so it is not resolved.",
                )
        found = judge(self.fit, claimed, margin=MARGIN * claimed, systematic=self.lattice_shift)
        highest, flattened = max(self.fit.interval[1] + abs(self.lattice_shift), 0), 1 - _FLATTENING * self.saturation
        if found.verdict == Verdict.CONTRADICTED and highest >= claimed * flattened:
            return Judgement(
                Verdict.INCONCLUSIVE,
                f"The exponent is {self.fit.exponent:.4g} against the claimed {claimed:.4g}, but smoothing is still "
                f"{self.saturation:.0%} of the spread of sigma^2, which flattens it; only finer levels can decide.",
            )
        return found


@dataclass(frozen=True, eq=False)
class Parts:
    """The `whole` error, its `smoothing` part if it has one, and its normalization part in the `limit` of small h."""

    whole: Measured
    smoothing: Measured | None = None
    limit: Measured | None = None

    def _of_parts(self, claimed: float) -> tuple[Verdict, Verdict | None]:
        smoothing = self.smoothing.judge(claimed).verdict if self.smoothing else Verdict.CONSISTENT
        return smoothing, self.limit.judge(claimed).verdict if self.limit else None

    def judge(self, claimed: float) -> Judgement:
        """Judge the slope over the measured levels, unless the parts show that it misleads."""
        if claimed <= 0:
            return Judgement(Verdict.NOT_APPLICABLE, "The paper claims no convergence at this rho.")
        found, (smoothing, limit) = self.whole.judge(claimed), self._of_parts(claimed)
        if self.limit and limit == Verdict.CONTRADICTED and found.verdict != Verdict.CONTRADICTED:
            but = (
                f"the normalization part, known exactly, falls only like h^{self.limit.fit.exponent:.3f} and takes "
                "over at smaller h, as a constant sigma shows"
            )
        elif found.verdict == Verdict.CONTRADICTED and limit == Verdict.CONSISTENT and smoothing != found.verdict:
            but = "neither part of the error contradicts the claim, so these levels are too coarse to show the rate"
        else:
            return found
        return Judgement(Verdict.INCONCLUSIVE, f"{found.reason} But {but}.")

    def judge_by_parts(self, claimed: float) -> Judgement:
        """As `judge`, but two parts that both reach `claimed` bound their sum, however they cancel."""
        found = self.judge(claimed)
        if found.verdict != Verdict.CONSISTENT and set(self._of_parts(claimed)) == {Verdict.CONSISTENT}:
            return Judgement(Verdict.CONSISTENT, f"Each part of the error reaches the claimed {claimed:.4g}.")
        return found

    def sharpness(self, claimed: float) -> str:
        """Whether `claimed` is the exponent itself, to within the margin, rather than only a bound on it."""
        verdict, margin = self.judge(claimed).verdict, MARGIN * claimed
        if verdict != Verdict.CONSISTENT:
            return "too high" if verdict == Verdict.CONTRADICTED else "undecided"
        fit, shift = self.whole.fit, abs(self.whole.lattice_shift)
        ends = [*fit.interval, *(fit.limit_interval if fit.trend in ("rising", "falling", "erratic") else ())]
        # The normalization part may yet take over, and the whole is then no faster than it is.
        cap = self.limit.fit.exponent if self.limit else math.inf
        if min(min(ends) - shift, cap) > claimed + margin:
            return "beaten"
        return "sharp" if min(max(ends) + shift, cap) <= claimed + margin else "undecided"
