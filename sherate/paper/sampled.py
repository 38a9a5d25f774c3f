"""Two-sided tests of a theorem's numbers against independent paths of the simulator.

A statistic is a function of sums over paths. Its standard error comes from the jackknife, and it agrees with the
theorem if it is within Student's quantile of it, with Bonferroni's correction for the number of statistics in a claim.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from sherate._util.arrays import Array
from sherate._util.parallel import map_in_order
from sherate.paper.cross_checks import CrossCheck, cross_checked
from sherate.paper.ledger import Finding, Run
from sherate.stats.jackknife import leave_one_out_means, standard_error

PATHS = 32
FALSE_ALARM = 1e-4  # the chance that a true claim fails, for a seed drawn at random


@dataclass(frozen=True, eq=False)
class Sampled:
    """A statistic with each path left out in turn, and the value that the theorem gives it."""

    case: str
    quantity: str
    left_out: Array
    expected: float


def seed_of(run: Run, *key: int) -> np.random.SeedSequence:
    """The seed of one simulation, independent of those with other keys."""
    return np.random.SeedSequence(run.seed, spawn_key=key)


def over_paths(measure: Callable[[int], Array], run: Run) -> Array:
    """The mean of `measure(path)` over the paths, with each left out in turn."""
    return leave_one_out_means(np.array(list(map_in_order(measure, range(PATHS), run.threads))))


def agrees(sampled: Sequence[Sampled], exact: Sequence[CrossCheck] = ()) -> Finding:
    """Decide whether every statistic, and every `exact` computation beside them, has its expected value."""
    quantile = -float(stdtrit(PATHS - 1, FALSE_ALARM / (2 * len(sampled))))
    checks = [
        CrossCheck(
            one.case, one.quantity, one.left_out.mean(), one.expected, quantile * float(standard_error(one.left_out))
        )
        for one in sampled
    ]
    deviations = [float(quantile * (check.found - check.expected) / check.allowance) for check in checks]
    worst, distance = checks[np.argmax(np.abs(deviations))], np.abs(deviations).max()
    caption = f"The allowance of a simulated value is {quantile:.1f} standard errors, from {PATHS} paths."
    finding = cross_checked([*checks, *exact], caption)
    return replace(
        finding,
        summary=f"{finding.summary} The farthest simulated value is {worst.found:.4g} against {worst.expected:.4g} "
        f"({worst.quantity}): {distance:.1f} standard errors off, where {quantile:.1f} are allowed.",
        figures={**finding.figures, "deviations_in_standard_errors": deviations},
    )
