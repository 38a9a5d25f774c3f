"""Whether two runs differ by more than their sampling errors allow."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from scipy.special import stdtrit

Key = TypeVar("Key", bound=Hashable)

# The chance that two runs of the same code, with different seeds, differ anywhere.
FALSE_ALARM = 0.001
# What another processor or another release of a library may change.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Measure:
    """A figure with its standard error. One that is `logarithmic` is positive, and its error is that of its log."""

    value: float
    standard_error: float
    degrees_of_freedom: int
    logarithmic: bool = False


@dataclass(frozen=True)
class Shift:
    """How far a figure moved and how far it may: as a difference, or for a logarithmic one as the log of a ratio."""

    baseline: float
    now: float
    change: float
    allowed: float
    logarithmic: bool

    @property
    def moved(self) -> bool:
        return not abs(self.change) <= self.allowed


def compare(baseline: Mapping[Key, Measure], now: Mapping[Key, Measure]) -> dict[Key, Shift]:
    """Compare the figures that both runs have, by Welch's test with Bonferroni's correction.

    The correction holds however the figures depend on each other, as the levels of one run do.
    """
    pairs = {key: (baseline[key], measure) for key, measure in now.items() if key in baseline}
    sampled = sum(1 for old, new in pairs.values() if old.standard_error or new.standard_error)
    return {key: _shift(old, new, FALSE_ALARM / max(sampled, 1)) for key, (old, new) in pairs.items()}


def _shift(old: Measure, new: Measure, alpha: float) -> Shift:
    if new.logarithmic:
        change, allowed = math.log(new.value) - math.log(old.value), ROUNDING
    else:
        change, allowed = new.value - old.value, ROUNDING * max(abs(old.value), abs(new.value))
    spread = math.hypot(old.standard_error, new.standard_error)
    if spread:  # Student's quantile, on the degrees of freedom of Welch and Satterthwaite
        freedom = 1 / sum((run.standard_error / spread) ** 4 / max(run.degrees_of_freedom, 1) for run in (old, new))
        allowed += spread * abs(float(stdtrit(freedom, alpha / 2)))
    return Shift(old.value, new.value, change, allowed, new.logarithmic)
