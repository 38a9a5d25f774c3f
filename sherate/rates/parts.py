"""When a measured slope may be believed, for an error that has two parts and was measured with noise on a lattice.

The verdict on a slope is always that of `stats.verdict`. This module only withholds it, as inconclusive, where the
slope is not that of the true error (noise, the lattice) or is known not to last (one part has yet to take over).

`Measured.judge` withholds a verdict on one fit if

    the route has its own doubt of it,
    noise is over half of the p-th power of an error,
    doubling the cells changes an error by over 0.3 in its logarithm, or
    the slope is too low, but smoothing is still so large a share of the spread of sigma^2 that this may explain it.

`Parts.judge` withholds a verdict on the whole error if

    the claim is not contradicted, but the paper's normalization part, known exactly, falls too slowly,
    the claim is met, but the measured bias of a user's estimator, or a term that theory predicts, falls too slowly, or
    the claim is contradicted, but by neither part, so that the slope comes from their cancelling.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.stats.rate_fit import RateFit, step_text
from sherate.stats.verdict import Judgement, judge, tolerance

MARGIN = 0.1  # of the claimed exponent
_MOST_NOISE = 0.5  # of an error's p-th power; the jackknife removes only the first order of more
_MOST_LATTICE_CHANGE = 0.3  # of an error, in its logarithm
_FLATTENING = 3  # a slope may be low by this many times the saturation
_REAL_SHARE = 0.2  # of the whole error, at the finest level
_NEGLIGIBLE = 0.01  # of the whole error; a part this small cannot be what makes it grow


@dataclass(frozen=True, eq=False)
class Measured:
    """A fit, the same with every cell doubled, and the share of each error's p-th power that was sampling noise.

    `saturation` is a smoothing error over the spread of sigma^2(u). Smoothing cannot pass that spread, so its slope
    flattens on the way there. `doubt` is the route's own reason, if it has one, why the fit decides nothing.
    `omitted` is the size at each level of the terms that an asymptotic formula leaves out. The error's
    `size_may_differ` between the lattices if the estimator is itself defined by the lattice, as a user's may be.
    """

    fit: RateFit
    coarse: RateFit | None = None
    noise_share: Array | None = None
    saturation: float = 0.0
    doubt: str = ""
    omitted: Array | None = None
    size_may_differ: bool = False

    @property
    def lattice_shift(self) -> float:
        """How far halving the cells moved the exponent, sampling noise included."""
        return 0.0 if self.coarse is None else self.fit.exponent - self.coarse.exponent

    @property
    def highest(self) -> float:
        """The upper end of the exponent's interval, with the lattice's error. Below 0, the error grows."""
        return self.fit.interval[1] + abs(self.lattice_shift)

    def judge(self, claimed: float) -> Judgement:
        found = judge(self.fit, claimed, margin=MARGIN * claimed, systematic=self.lattice_shift)
        contradicted = found.verdict == Verdict.CONTRADICTED
        if reason := self.doubt or self._too_noisy() or self._unresolved(found.verdict):
            return Judgement(Verdict.INCONCLUSIVE, reason)
        if contradicted and self.saturation and self.highest >= max(claimed * (1 - _FLATTENING * self.saturation), 0):
            return Judgement(
                Verdict.INCONCLUSIVE,
                f"The exponent is {self.fit.exponent:.4g} against the claimed {claimed:.4g}, but smoothing is still "
                f"{self.saturation:.0%} of the spread of sigma^2, which flattens it; only finer levels can decide.",
            )
        return found

    def _too_noisy(self) -> str:
        if self.noise_share is None or (noise := self.noise_share.max()) <= _MOST_NOISE:
            return ""
        step = self.fit.h[self.noise_share.argmax()]
        factor = math.ceil(3 * noise / (1 - noise))  # brings noise to a quarter, if it falls like 1 / paths
        return (
            f"At h = {step_text(step)} noise is {noise:.0%} of the error's p-th power; "
            f"at least {factor} times as many paths are needed."
        )

    def _unresolved(self, verdict: Verdict) -> str:
        """A level at which the lattice changes the error by much, beyond sampling error.

        A lattice's own bias is the same at every level, so it looks like an error that does not fall. To contradict a
        claim, the error must therefore also not shrink much with the cells on average over the levels, noise or no.
        """
        if self.coarse is None or (self.size_may_differ and verdict == Verdict.CONSISTENT):
            return ""
        ratios = np.log(self.coarse.error / self.fit.error)
        change = abs(ratios) - 2 * np.hypot(self.coarse.log_error_se, self.fit.log_error_se)
        shrinks = verdict == Verdict.CONTRADICTED and ratios.mean() > _MOST_LATTICE_CHANGE
        if change.max() <= _MOST_LATTICE_CHANGE and not shrinks:
            return ""
        level = change.argmax()
        return (
            f"At h = {step_text(self.fit.h[level])} the error is {self.fit.error[level]:.3g}, but "
            f"{self.coarse.error[level]:.3g} with cells and nodes twice as far apart, so it is not resolved."
        )


@dataclass(frozen=True, eq=False)
class Parts:
    """The `whole` error, the size of its `normalization` part at each level, and its `smoothing` part if it has one.

    `limit` is the paper's normalization part at far smaller h. A user's estimator has no such formula, only its
    normalization part as measured, its `bias`. `sharp` is the exponent that theory predicts, which can withhold a
    verdict but never give one. `note` is added to every reason.
    """

    whole: Measured
    normalization: Array
    smoothing: Measured | None = None
    limit: Measured | None = None
    note: str = ""
    bias: Measured | None = None
    sharp: float = math.inf

    @property
    def _a_part_persists(self) -> bool:
        """Whether a part, as measured, fails to fall. If neither does, growth is only the two ceasing to cancel."""
        sizes, smoothing = self.normalization, self.smoothing
        persists = sizes[-1] >= max(sizes[0], _NEGLIGIBLE * self.whole.fit.error[-1])
        return bool(persists or (smoothing and smoothing.highest < 0))

    def _bias_is_too_slow(self, claimed: float) -> bool:
        """Whether a measured bias is a real share of the error, and is not seen to fall as claimed."""
        if self.bias is None or self.bias.judge(claimed).verdict == Verdict.CONSISTENT:
            return False
        least = self.bias.fit.error[-1] * (1 - 3 * self.bias.fit.log_error_se[-1])
        return bool(least > _REAL_SHARE * self.whole.fit.error[-1])

    def _beyond_theory(self, claimed: float) -> bool:
        return self.sharp < claimed - tolerance(claimed, MARGIN * claimed)

    def _of_parts(self, claimed: float) -> tuple[Verdict, Verdict | None]:
        """The verdicts on the smoothing part, and on the normalization part at far smaller h."""
        smoothing = self.smoothing.judge(claimed).verdict if self.smoothing else Verdict.CONSISTENT
        return smoothing, self.limit.judge(claimed).verdict if self.limit else None

    def judge(self, claimed: float) -> Judgement:
        """Judge the slope over the measured levels, unless the parts show that it misleads."""
        if claimed <= 0:
            return Judgement(Verdict.NOT_APPLICABLE, "The paper claims no convergence at this rho.")
        found = self.whole.judge(claimed)
        smoothing, limit = self._of_parts(claimed)
        contradicted = found.verdict == Verdict.CONTRADICTED
        grows = self.whole.highest < 0 and self._a_part_persists
        if self.limit and limit == Verdict.CONTRADICTED and not contradicted:
            but = (
                f"the normalization part, known exactly, falls only like h^{self.limit.fit.exponent:.3f} and takes "
                "over at smaller h, as a constant sigma shows"
            )
        elif found.verdict == Verdict.CONSISTENT and self._bias_is_too_slow(claimed):
            but = (
                f"the normalization part goes only from {self.normalization[0]:.3g} to {self.normalization[-1]:.3g}, "
                "and will take over unless it falls faster; a constant sigma shows it alone"
            )
        elif found.verdict == Verdict.CONSISTENT and self._beyond_theory(claimed):
            but = (
                f"theory predicts a term like h^{self.sharp:.3f}, as from a kink of sigma, that takes over at smaller h"
            )
        elif contradicted and not grows and limit == Verdict.CONSISTENT and smoothing != Verdict.CONTRADICTED:
            but = "neither part of the error contradicts the claim, so these levels are too coarse to show the rate"
        else:
            return replace(found, reason=found.reason + self.note)
        return Judgement(Verdict.INCONCLUSIVE, f"{found.reason} But {but}.{self.note}")

    def judge_by_parts(self, claimed: float) -> Judgement:
        """As `judge`, but two parts that both reach `claimed` bound their sum, however they cancel."""
        found = self.judge(claimed)
        both_reach = set(self._of_parts(claimed)) == {Verdict.CONSISTENT} and not self._a_part_persists
        doubted = self.whole.doubt or self._beyond_theory(claimed)
        if found.verdict == Verdict.INCONCLUSIVE and both_reach and not doubted:
            return Judgement(Verdict.CONSISTENT, f"Each part of the error reaches the claimed {claimed:.4g}.")
        return found

    def sharpness(self, claimed: float) -> str:
        """Whether `claimed` is the exponent itself, to within the margin, rather than only a bound on it."""
        verdict, above = self.judge(claimed).verdict, claimed * (1 + MARGIN)
        if verdict != Verdict.CONSISTENT:
            return "too high" if verdict == Verdict.CONTRADICTED else "undecided"
        bounds, shift = self.whole.fit.bounds, abs(self.whole.lattice_shift)
        # The normalization part may yet take over, and the whole is then no faster than it is.
        cap = self.limit.fit.exponent if self.limit else math.inf
        # A simulated slope is still some way from its limit; that of a formula is held to the verdict's tolerance.
        simulated = self.whole.noise_share is not None
        to_beat = above if simulated else claimed + tolerance(claimed, MARGIN * claimed)
        if min(bounds.supported - shift, cap, self.sharp) > to_beat:
            return "beaten"
        return "sharp" if min(bounds.ceiling + shift, cap) <= above else "undecided"
