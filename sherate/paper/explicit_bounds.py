"""The finding for an inequality whose constants are all given."""

from collections.abc import Sequence
from dataclasses import dataclass

from sherate._util.evidence import Table, Verdict
from sherate.paper.ledger import Finding


@dataclass(frozen=True)
class Bound:
    """The statement `low` <= `value` <= `high` about one `quantity` in one `case`. It has no sampling error."""

    quantity: str
    case: str
    low: float
    value: float
    high: float

    @property
    def holds(self) -> bool:
        return self.low <= self.value <= self.high


def within(bounds: Sequence[Bound]) -> Finding:
    """Decide whether every bound holds. List the simplest cases first."""
    ranges: dict[str, list[float]] = {}
    for bound in bounds:
        ranges.setdefault(bound.quantity, []).append(bound.value)
    found = "; ".join(f"{name} runs from {min(values):.4g} to {max(values):.4g}" for name, values in ranges.items())
    misses = [bound for bound in bounds if not bound.holds]
    table = Table(
        "Each quantity between its bounds.",
        ["quantity", "case", "lower bound", "value", "upper bound"],
        [[bound.quantity, bound.case, float(bound.low), float(bound.value), float(bound.high)] for bound in bounds],
    )
    figures = {"bounds": len(bounds), "broken": len(misses)}
    if not misses:
        return Finding(Verdict.CONSISTENT, f"All {len(bounds)} bounds hold: {found}.", figures, [table])
    first = misses[0]
    return Finding(
        Verdict.CONTRADICTED,
        f"{len(misses)} of {len(bounds)} bounds fail: {found}.",
        figures,
        [table],
        counterexample=f"{first.case}: {first.quantity} is {first.value:.6g}, "
        f"outside {first.low:.6g} to {first.high:.6g}.",
    )
