"""A claim is data plus a computation. The command line, pytest and the report all read this one list."""

import pkgutil
import re
import reprlib
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from sherate._util.errors import InputError
from sherate._util.evidence import Chart, Table, Verdict
from sherate._util.plain import to_json

MAIN_RESULTS = ("theorem-2.1", "theorem-2.3", "theorem-2.3-repaired")


class Group(StrEnum):
    """Whose statement a claim is."""

    PAPER = "paper"
    OURS = "ours"
    PUBLISHED = "published"
    USER = "user"


class Cause(StrEnum):
    """The paper's substantive errors. Each of its statements that fails, and is no slip, follows from one of them."""

    U2_BOUND = "bound-on-u2"
    CROSS_TERM = "cross-term"
    TIME_STEP = "time-step"


@dataclass(frozen=True)
class Run:
    """How hard to look. Hashable, so that `shared` lets claims share a computation."""

    full: bool = False
    seed: int = 0
    threads: int | None = None


@dataclass(frozen=True)
class Finding:
    """What a computation showed.

    `summary` is one or two plain sentences with the deciding numbers, and `figures` the same numbers by name.
    A contradicted claim gives its smallest `counterexample`. `unresolved` lists cases that were left open.
    `covered` says which cases were tried, where that depends on the run; it then replaces the claim's `covers`.
    """

    verdict: Verdict
    summary: str
    figures: Mapping[str, Any] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()
    counterexample: str = ""
    unresolved: Sequence[str] = ()
    covered: str = ""


@dataclass(frozen=True)
class Variant:
    """Another statement, in Markdown, and the keyword arguments that make the claim's function check it."""

    statement: str
    arguments: Mapping[str, Any]


@dataclass(frozen=True)
class Claim:
    """A statement and the function that checks it. `claim` describes the fields."""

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
    group: Group
    cause: Cause | None
    covers: str

    @property
    def is_built_in(self) -> bool:
        return _is_built_in(self.check)


@dataclass(frozen=True)
class Outcome:
    """A claim as printed, its corrected form if it has one, and the false form that shows the check can fail."""

    claim: Claim
    finding: Finding
    corrected: Finding | None
    perturbed: Finding

    @property
    def covered(self) -> str:
        """The cases on which the verdict rests."""
        return self.finding.covered or self.claim.covers

    @property
    def changes(self) -> list[str]:
        """How this outcome differs from the record; empty when it does not."""
        expected = [
            ("the verdict", self.finding, self.claim.recorded),
            ("the corrected statement", self.corrected, Verdict.CONSISTENT),
            ("the perturbed statement", self.perturbed, Verdict.CONTRADICTED),
        ]
        changes = []
        for what, found, recorded in expected:
            if found is not None and found.verdict != recorded:
                why = f" ({found.summary.rstrip('.')})" if found.verdict == Verdict.INCONCLUSIVE else ""
                changes.append(f"{what} is {found.verdict}, recorded as {recorded}{why}")
        return changes


Check = TypeVar("Check", bound=Callable[..., Finding])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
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
    group: Group | None = None,
    cause: Cause | None = None,
    covers: str = "",
) -> Callable[[Check], Check]:
    """Enter `check(run, **statement_parameters) -> Finding` in the ledger.

    The function's keyword defaults spell the statement as printed. `title` is a few plain words; `statement` and
    `method` are Markdown with $TeX$. `recorded` never decides a verdict: it only detects a change. A `slip` is
    false as printed, but its corrected form serves the paper just as well; any other statement of the paper
    that fails names its root `cause`. `covers` says in plain text which cases the check tries. `group` is by default
    the paper's inside this package, and a user's outside it.
    """

    def register(check: Check) -> Check:
        whose = group or (Group.PAPER if _is_built_in(check) else Group.USER)
        entry = Claim(
            id, title, place, statement, method, recorded, check, perturbed, corrected, slip, whose, cause, covers
        )
        _require_sound(entry)
        _claims[id] = entry
        return check

    return register


def module_of(check: Callable[..., Finding]) -> str:
    """The name of the module that defines a claim's function, which may be a `functools.partial`."""
    return str(getattr(check, "func", check).__module__)


def _is_built_in(check: Callable[..., Finding]) -> bool:
    return module_of(check).startswith("sherate.")


def _require_sound(entry: Claim) -> None:
    """Refuse a claim that is malformed, or that would silently take the place of another."""
    if not isinstance(entry.id, str) or not re.fullmatch(r"\w[\w.-]*", entry.id):
        raise InputError(f"The claim's id is {entry.id!r}; use letters, digits, dots and hyphens, such as 'lemma-4.2'.")
    if not isinstance(entry.recorded, Verdict):
        raise InputError(f"Claim {entry.id}: recorded is {entry.recorded!r}; give one such as Verdict.CONSISTENT.")
    if not isinstance(entry.perturbed, Variant) or not isinstance(entry.corrected, Variant | None):
        raise InputError(f"Claim {entry.id}: give perturbed and corrected as Variant(statement, arguments).")
    earlier = (_claims if entry.is_built_in else ledger()).get(entry.id)
    if earlier is None:
        return
    # Running a notebook's cell again may replace a claim. A second function of one file with the same id is a mistake.
    same_file = module_of(earlier.check) == module_of(entry.check) != "__main__"
    if earlier.is_built_in or (same_file and earlier.title != entry.title):
        raise InputError(f"The id {entry.id!r} already belongs to the claim {earlier.title!r}; choose another.")


def shared(compute: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Like `functools.cache`, for claims that run side by side: the second to ask waits for the first's result."""
    remembered: Callable[..., Result] = cache(compute)
    locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    @wraps(compute)
    def once(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with locks[args, tuple(kwargs.items())]:
            return remembered(*args, **kwargs)

    return once


def ledger() -> dict[str, Claim]:
    """Return every claim by id: the main results first, then each group in natural order."""
    package = import_module("sherate.paper.claims")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")

    def order(id: str) -> tuple[bool, int, str]:
        natural = re.sub(r"\d+", lambda number: number[0].zfill(3), id)
        return id not in MAIN_RESULTS, list(Group).index(_claims[id].group), natural

    return {id: _claims[id] for id in sorted(_claims, key=order)}


@contextmanager
def apart() -> Iterator[dict[str, Claim]]:
    """Yield a dict that receives the claims entered within the block. They do not stay in the ledger."""
    before, entered = ledger(), dict[str, Claim]()
    try:
        yield entered
        entered |= {id: entry for id, entry in _claims.items() if entry is not before.get(id)}
    finally:
        _claims.clear()
        _claims.update(before)


def examine(claim: Claim, run: Run) -> Outcome:
    """Check the claim as printed, its corrected form and its perturbed form."""
    finding = _attempt(claim, run, {})
    corrected = _attempt(claim, run, claim.corrected.arguments) if claim.corrected else None
    return Outcome(claim, finding, corrected, _attempt(claim, run, claim.perturbed.arguments))


def _attempt(claim: Claim, run: Run, arguments: Mapping[str, Any]) -> Finding:
    """A check that breaks decides nothing, and must not cost the verdicts of the others."""
    try:
        finding = claim.check(run, **arguments)
    except CancelledError:
        raise
    except Exception as error:  # a user's check may raise anything
        return Finding(Verdict.INCONCLUSIVE, f"The check raised {type(error).__name__}{_place_of(error)}: {error}")
    flaw = _flaw_of(finding)
    return Finding(Verdict.INCONCLUSIVE, flaw) if flaw else finding


def _place_of(error: Exception) -> str:
    """The last line that ran in the check's own file, rather than one deep in a library that it called."""
    _, *frames = traceback.extract_tb(error.__traceback__)  # the first frame is that of `_attempt`
    if not frames:  # the call itself failed, as it does with a mistyped keyword
        return ""
    own = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f" at line {own.lineno} of {Path(own.filename).name}"


def _flaw_of(finding: object) -> str:
    """Why what a check returned cannot be reported; empty if it can."""
    if not isinstance(finding, Finding):
        return f"The check returned {reprlib.repr(finding)}; return Finding(Verdict, text)."
    if not isinstance(finding.verdict, Verdict):
        return f"The finding's verdict is {reprlib.repr(finding.verdict)}; give one such as Verdict.CONSISTENT."
    if not isinstance(finding.summary, str):
        return f"The finding's summary is {reprlib.repr(finding.summary)}; give a sentence."
    try:
        to_json({**finding.figures})
    except TypeError as error:
        return f"The finding's figures cannot be stored ({error}); give a dict of floats, texts and lists."
    return ""


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def overall(verdicts: Sequence[Verdict], core: Sequence[Verdict] | None = None) -> Verdict:
    """Contradicted if any case is; consistent if none is and the core cases, by default all, are."""
    if Verdict.CONTRADICTED in verdicts:
        return Verdict.CONTRADICTED
    needed = verdicts if core is None else core
    return Verdict.CONSISTENT if needed and set(needed) == {Verdict.CONSISTENT} else Verdict.INCONCLUSIVE
