"""A claim is data plus a computation. The command line, pytest and the report all read this one list."""

import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

from sherate._util.evidence import Chart, Table, Verdict


@dataclass(frozen=True)
class Run:
    """How hard to look. Hashable, so that `functools.cache` lets claims share a computation."""

    full: bool = False
    seed: int = 0
    threads: int | None = None


@dataclass(frozen=True)
class Finding:
    """What a computation showed.

    `summary` is one or two plain sentences with the deciding numbers, and `figures` the same numbers by name.
    A contradicted claim gives its smallest `counterexample`. `unresolved` lists cases that were left open.
    """

    verdict: Verdict
    summary: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    counterexample: str = ""
    unresolved: Sequence[str] = ()


@dataclass(frozen=True)
class Variant:
    """Another statement, in Markdown, and the keyword arguments that make the claim's function check it."""

    statement: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Claim:
    id: str
    title: str
    place: str
    statement: str
    method: str
    recorded: Verdict
    check: Callable[..., Finding]
    perturbed: Variant
    corrected: Variant | None
    slip: bool


@dataclass(frozen=True)
class Outcome:
    """A claim as printed, its corrected form if it has one, and the false form that shows the check can fail."""

    claim: Claim
    finding: Finding
    corrected: Finding | None
    perturbed: Finding

    @property
    def changes(self) -> list[str]:
        """How this outcome differs from the record; empty when it does not."""
        expected = [
            ("the verdict", self.finding, self.claim.recorded),
            ("the corrected statement", self.corrected, Verdict.CONSISTENT),
            ("the perturbed statement", self.perturbed, Verdict.CONTRADICTED),
        ]
        return [
            f"{what} is {found.verdict}, recorded as {recorded}"
            for what, found, recorded in expected
            if found is not None and found.verdict != recorded
        ]


Check = TypeVar("Check", bound=Callable[..., Finding])
_claims: dict[str, Claim] = {}


def claim(
    id: str,
    *,
    title: str,
    place: str,
    statement: str,
    method: str,
    recorded: Verdict,
    perturbed: Variant,
    corrected: Variant | None = None,
    slip: bool = False,
) -> Callable[[Check], Check]:
    """Enter `check(run, **statement_parameters) -> Finding` in the ledger.

    The function's keyword defaults spell the statement as printed. `title` is a few plain words; `statement` and
    `method` are Markdown with $TeX$. `recorded` never decides a verdict: it only detects a change. A `slip` is
    false as printed, but its corrected form serves the paper just as well.
    """

    def register(check: Check) -> Check:
        _claims[id] = Claim(id, title, place, statement, method, recorded, check, perturbed, corrected, slip)
        return check

    return register


def ledger() -> dict[str, Claim]:
    """Return every claim by id: the theorems first, then the rest in natural order."""
    package = import_module("sherate.paper.claims")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")

    def order(id: str) -> tuple[bool, str]:
        return not id.startswith("theorem"), re.sub(r"\d+", lambda number: number[0].zfill(3), id)

    return {id: _claims[id] for id in sorted(_claims, key=order)}


def examine(claim: Claim, run: Run) -> Outcome:
    finding = claim.check(run)
    corrected = claim.check(run, **claim.corrected.arguments) if claim.corrected else None
    return Outcome(claim, finding, corrected, claim.check(run, **claim.perturbed.arguments))


def overall(verdicts: Sequence[Verdict], core: Sequence[Verdict] | None = None) -> Verdict:
    """Contradicted if any case is; consistent if none is and the core cases, by default all, are."""
    if Verdict.CONTRADICTED in verdicts:
        return Verdict.CONTRADICTED
    needed = verdicts if core is None else core
    return Verdict.CONSISTENT if needed and set(needed) == {Verdict.CONSISTENT} else Verdict.INCONCLUSIVE
