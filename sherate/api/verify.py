"""`sherate verify`."""

import dataclasses
import shlex
from collections.abc import Iterable, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from itertools import chain
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType
from typing import Any

from sherate._util.arrays import Seed
from sherate._util.errors import InputError, require_choice
from sherate._util.evidence import Table
from sherate._util.output import output_folder
from sherate._util.parallel import thread_count, thread_pool
from sherate._util.progress import track
from sherate._util.seeds import root_seed
from sherate.io.results import result_record, write_result
from sherate.paper.ledger import Claim, Finding, Outcome, Run, Variant, examine, ledger
from sherate.paper.user_claims import claims_in
from sherate.report.formats import require_figures
from sherate.report.ledger import ledger_files, ledger_page, require_typesettable, verdict_table


@dataclass(frozen=True)
class Verification:
    """The result of `verify`.

    Attributes
    ----------
    run
        Whether the run was full, and its seed.
    outcomes
        For each claim's id, its `finding`, the findings for its `corrected` and `perturbed` forms, and what it
        `covered`. A finding has a `verdict` and a `summary`.
    report_path
        The HTML report, or None if nothing was written.
    """

    run: Run
    outcomes: dict[str, Outcome]
    report_path: Path | None = None

    @property
    def changes(self) -> list[str]:
        """How the verdicts differ from the recorded ones; empty when they do not."""
        return [f"{id}: {change}" for id, outcome in self.outcomes.items() for change in outcome.changes]

    def table(self) -> Table:
        """Each claim with its verdict."""
        return verdict_table(list(self.outcomes.values()))

    def record(self) -> dict[str, Any]:
        """What result.json holds."""
        body = {"claims": [_record(outcome) for outcome in self.outcomes.values()], "changes": self.changes}
        return result_record("verify", body, settings={"full": self.run.full}, seed=self.run.seed)


def verify(
    claims: str | Iterable[str] = (),
    *,
    module: str | PathLike[str] | ModuleType | None = None,
    full: bool = False,
    out: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = 0,
    threads: int | None = None,
) -> Verification:
    """Compute a verdict on each claim.

    Parameters
    ----------
    claims
        The ids of the claims to check. By default these are all the claims of `module`, or else of the ledger.
    module
        Your own claims: a Python file, a module, or a module's name. Its code is run.
    full
        Try every case, and run Section 3 at the paper's size.
    out
        A folder for the report and result.json. By default nothing is written.
    figures
        The format of the report's figures: "png", "pdf" or "svg".
    overwrite
        Replace files in `out` that `verify` did not write.
    rng, threads
        The seed, and the number of threads, by default all cores. The results do not depend on `threads`.

    Returns
    -------
    Verification
        The outcome of each claim, and the `changes` from the recorded verdicts.

    Examples
    --------
    >>> import sherate
    >>> result = sherate.verify("optimisation-2.3")
    >>> print(result.outcomes["optimisation-2.3"].finding.verdict, result.changes)
    consistent []
    """
    require_figures(figures, out)
    if not isinstance(claims, Iterable):
        raise InputError(f"claims is {claims!r}; give a list of ids, and pass a module of your own as module=.")
    run, asked = Run(full, root_seed(rng), thread_count(threads)), [claims] if isinstance(claims, str) else list(claims)
    own = {} if module is None else claims_in(module)
    known = ledger() | own
    chosen = [known[id] for id in dict.fromkeys(require_choice("claim", id, known) for id in asked or own or known)]
    if out is None:
        return _examined(chosen, run)

    from sherate.report.pages import write_report  # Matplotlib is slow to load

    for claim in chosen:
        if not claim.is_built_in:
            require_typesettable(claim)
    source = (
        [] if module is None else ["--claims", module.__name__ if isinstance(module, ModuleType) else fspath(module)]
    )
    options = [*source, *["--full"] * full, *["--figures", figures] * (figures != "png"), "--seed", str(run.seed)]
    command = shlex.join(["sherate", "verify", *asked, *options])
    writes = ledger_files([claim.id for claim in chosen])
    with output_folder(out, command="verify", overwrite=overwrite, writes=writes) as folder:
        result = _examined(chosen, run)
        write_result(folder / "result.json", result.record())
        page = ledger_page(list(result.outcomes.values()), changes=result.changes, command=command, seed=run.seed)
        report = write_report(page, folder, figures=figures)
    return dataclasses.replace(result, report_path=Path(out, report.name))


def _examined(claims: Sequence[Claim], run: Run) -> Verification:
    """A user's claims run one at a time, since they may use global state such as NumPy's seed or mpmath's precision."""
    outcomes = {}
    with track("Claims", len(claims)) as advance, thread_pool(run.threads) as pool:
        side_by_side = as_completed([pool.submit(examine, claim, run) for claim in claims if claim.is_built_in])
        in_turn = (examine(claim, run) for claim in claims if not claim.is_built_in)
        for outcome in chain((future.result() for future in side_by_side), in_turn):
            outcomes[outcome.claim.id] = outcome
            advance(1)
    return Verification(run, {claim.id: outcomes[claim.id] for claim in claims})


def _record(outcome: Outcome) -> dict[str, Any]:
    claim, finding = outcome.claim, outcome.finding
    extras = {"counterexample": finding.counterexample or None, "unresolved": finding.unresolved}
    return {
        **{"id": claim.id, "verdict": finding.verdict, "recorded": claim.recorded},
        **{"title": claim.title, "group": claim.group, "cause": claim.cause, "slip": claim.slip},
        **{"place": claim.place, "statement": claim.statement, "covered": outcome.covered},
        "evidence": {"summary": finding.summary, **finding.figures, **extras},
        "corrected": _variant(claim.corrected, outcome.corrected),
        "perturbed": _variant(claim.perturbed, outcome.perturbed),
    }


def _variant(variant: Variant | None, finding: Finding | None) -> dict[str, Any] | None:
    if variant is None or finding is None:
        return None
    return {"statement": variant.statement, "verdict": finding.verdict, "summary": finding.summary}
