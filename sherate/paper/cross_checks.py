"""Findings for numbers that must lie between given limits: an explicit bound, or two computations of one number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sherate._util.evidence import Cell, Table, Verdict
from sherate.paper.ledger import Finding, overall


@dataclass(frozen=True)
class Bound:
    """The statement `low` <= `value` <= `high` about one `quantity` in one `case`. A NaN breaks it."""

    case: str
    quantity: str
    low: float
    value: float
    high: float

    @property
    def verdict(self) -> Verdict:
        return Verdict.CONSISTENT if self.low <= self.value <= self.high else Verdict.CONTRADICTED


def within(bounds: Sequence[Bound]) -> Finding:
    """Decide whether every bound holds. List the simplest cases first."""
    values: dict[str, list[float]] = {}
    for one in bounds:
        values.setdefault(one.quantity, []).append(one.value)
    ranges = "; ".join(f"{name} runs from {min(found):.4g} to {max(found):.4g}" for name, found in values.items())
    misses = [one for one in bounds if one.verdict == Verdict.CONTRADICTED]
    count = f"{len(misses)} of {len(bounds)} bounds fail" if misses else f"All {len(bounds)} bounds hold"
    table = Table(
        "Each quantity between its bounds.",
        ["case", "quantity", "lower bound", "value", "upper bound"],
        [[one.case, one.quantity, float(one.low), float(one.value), float(one.high)] for one in bounds],
    )
    return Finding(
        overall([one.verdict for one in bounds]),
        f"{count}: {ranges}.",
        {"bounds": len(bounds), "broken": len(misses)},
        [table],
        counterexample="".join(
            f"{one.case}: {one.quantity} is {one.value:.6g}, outside {one.low:.6g} to {one.high:.6g}."
            for one in misses[:1]
        ),
    )


@dataclass(frozen=True)
class CrossCheck:
    """`found` comes from the code under test, and must be within `allowance` of `expected` on either side."""

    case: str
    quantity: str
    found: float
    expected: float
    allowance: float

    def bound(self, factor: float) -> Bound:
        centre = factor * self.expected
        return Bound(self.case, self.quantity, centre - self.allowance, self.found, centre + self.allowance)


def cross_checked(checks: Sequence[CrossCheck], caption: str, *, factor: float = 1.0) -> Finding:
    """Decide whether each value that was found is `factor` times the expected one."""
    finding = within([check.bound(factor) for check in checks])
    misses = finding.figures["broken"]
    rows: list[list[Cell]] = [
        [one.case, one.quantity, float(one.found), float(factor * one.expected), float(one.allowance)] for one in checks
    ]
    return replace(
        finding,
        summary=f"{len(checks) - misses} of {len(checks)} comparisons agree.",
        figures={"comparisons": len(checks), "disagreements": misses},
        tables=[Table(caption, ["case", "quantity", "found", "expected", "allowance"], rows)],
    )
