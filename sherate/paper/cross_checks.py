"""Two computations of one number, and how far apart they may be."""

from collections.abc import Sequence
from dataclasses import dataclass

from sherate._util.evidence import Cell, Table, Verdict
from sherate.paper.ledger import Finding


@dataclass(frozen=True)
class CrossCheck:
    """`found` comes from the code under test, and must be within `allowance` of `expected` on either side."""

    case: str
    quantity: str
    found: float
    expected: float
    allowance: float

    def passes(self, factor: float = 1.0) -> bool:
        return bool(abs(self.found - factor * self.expected) <= self.allowance)


def cross_checked(checks: Sequence[CrossCheck], caption: str, *, factor: float = 1.0) -> Finding:
    """Decide whether each value that was found is `factor` times the expected one."""
    misses = [check for check in checks if not check.passes(factor)]
    rows: list[list[Cell]] = [
        [one.case, one.quantity, float(one.found), float(factor * one.expected), float(one.allowance)] for one in checks
    ]
    counterexample = "".join(
        f"{one.case}: {one.quantity} is {one.found:.5g}, and should be within {one.allowance:.2g} of "
        f"{factor * one.expected:.5g}."
        for one in misses[:1]
    )
    return Finding(
        Verdict.CONTRADICTED if misses else Verdict.CONSISTENT,
        f"{len(checks) - len(misses)} of {len(checks)} comparisons agree.",
        {"comparisons": len(checks), "disagreements": len(misses)},
        [Table(caption, ["case", "quantity", "found", "expected", "allowance"], rows)],
        counterexample=counterexample,
    )
