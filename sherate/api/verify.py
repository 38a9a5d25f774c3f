"""`sherate verify`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from sherate._util.arrays import Seed
from sherate._util.errors import require_choice
from sherate._util.evidence import Cell, Link, Page, Section, Table, Verdict, literal
from sherate._util.parallel import thread_count
from sherate._util.progress import track
from sherate._util.seeds import root_seed
from sherate.io.results import result_record, write_result
from sherate.paper.ledger import Finding, Outcome, Run, examine, ledger

PAPER = "*Non-parametric estimation of non-linear diffusion coefficient in parabolic SPDEs* (arXiv:2509.12921)"
_READING = r"""
Each verdict was computed in this run. **Contradicted** means that a counterexample was computed. **Consistent** means
that every case tried agrees. That is evidence, not proof: a finite computation cannot cover every $\sigma$, every $p$
or the limit $h \to 0$. **Inconclusive** means that this run could not tell. A **slip** is false as printed, but in our
judgement its corrected form serves the paper just as well.

The theorems bound an error from above, so faster convergence agrees with them. A rate is consistent when the lower end
of its 95% interval, less the lattice's error, is within a tenth of the claimed exponent, or when that holds for each
of the error's two parts. An interval covers the least-squares slope over the stated levels, not its limit.

Each check is also run on a statement made false on purpose, to show that it can fail. The recorded verdicts play no
part in a check; they only show whether something has changed.
"""


@dataclass(frozen=True)
class Verification:
    """The outcome of each claim by its id. `report_path` is None if nothing was written."""

    run: Run
    outcomes: dict[str, Outcome]
    report_path: Path | None = None

    @property
    def changes(self) -> list[str]:
        """How the verdicts differ from the recorded ones; empty when they do not."""
        return [f"{id}: {change}" for id, outcome in self.outcomes.items() for change in outcome.changes]

    def table(self) -> Table:
        """The theorems, then what fails, the slips, what is open and what holds."""
        order = [Verdict.CONTRADICTED, Verdict.INCONCLUSIVE, Verdict.CONSISTENT, Verdict.NOT_APPLICABLE]

        def weight(one: Outcome) -> tuple[int, bool]:
            return -1 if one.claim.id.startswith("theorem") else order.index(one.finding.verdict), one.claim.slip

        rows: list[list[Cell]] = [
            [Link(one.claim.id, _title(one)), one.finding.verdict, one.claim.title + " (a slip)" * one.claim.slip]
            for one in sorted(self.outcomes.values(), key=weight)
        ]
        return Table("Verdicts", ["claim", "verdict", "subject"], rows)

    def record(self) -> dict[str, Any]:
        claims = [
            {
                **{"id": id, "verdict": one.finding.verdict, "recorded": one.claim.recorded},
                **{"place": one.claim.place, "statement": one.claim.statement, "evidence": _evidence(one.finding)},
                "corrected": one.corrected and _variant(one.claim.corrected, one.corrected),
                "perturbed": _variant(one.claim.perturbed, one.perturbed),
            }
            for id, one in self.outcomes.items()
        ]
        body = {"claims": claims, "changes": self.changes}
        return result_record("verify", body, settings={"full": self.run.full}, seed=self.run.seed)


def verify(
    claims: str | Iterable[str] = (),
    *,
    full: bool = False,
    out: str | PathLike[str] | None = None,
    rng: Seed = 0,
    threads: int | None = None,
) -> Verification:
    """Compute the verdict on each of `claims`, by default all.

    `full` runs every case, and Section 3 at the paper's size. With `out`, that folder gets a report and result.json.
    """
    known, asked = ledger(), [claims] if isinstance(claims, str) else list(claims)
    ids = list(dict.fromkeys(require_choice("claim", id, known) for id in asked or known))
    run, outcomes = Run(full, root_seed(rng), thread_count(threads)), {}
    if out is not None:
        from sherate.report.pages import require_output_folder, write_report

        require_output_folder(out := Path(out))
    with track("Claims", len(ids)) as advance:
        for id in ids:
            outcomes[id] = examine(known[id], run)
            advance(1)
    result = Verification(run, outcomes)
    if out is None:
        return result
    write_result(out / "result.json", result.record())
    command = ["sherate verify", *(ids if asked else []), *["--full"] * full, f"--seed {run.seed}"]
    sections = [*map(_section, outcomes.values()), Section("How to read the verdicts", _READING.strip())]
    page = Page("Which claims hold", _summary(result), sections, result.table(), " ".join(command), run.seed)
    return Verification(run, outcomes, write_report(page, out))


def _evidence(finding: Finding) -> dict[str, Any]:
    extras = {"counterexample": finding.counterexample or None, "unresolved": finding.unresolved}
    return {"summary": finding.summary, **finding.figures, **extras}


def _variant(variant: Any, finding: Finding) -> dict[str, Any]:
    return {"statement": variant.statement, "verdict": finding.verdict, "summary": finding.summary}


def _title(outcome: Outcome) -> str:
    return f"{outcome.claim.id}: {outcome.claim.title}"


def _summary(result: Verification) -> str:
    lines = [f"Computed checks of {PAPER}."]
    if (main := result.outcomes.get("theorem-2.3")) is not None:
        lines.append(f"**Theorem 2.3 is {main.finding.verdict}.** {literal(main.finding.summary)}")
    if result.changes:
        lines.append(f"**These differ from the record:** {literal('; '.join(result.changes))}.")
    return " ".join(lines)


def _section(outcome: Outcome) -> Section:
    claim, finding = outcome.claim, outcome.finding
    paragraphs = [
        f"**{literal(claim.place)}.** {claim.statement}",
        f"**{finding.verdict.capitalize()}.** {literal(finding.summary)}",
        *([f"**Counterexample.** {literal(finding.counterexample)}"] if finding.counterexample else []),
    ]
    if claim.corrected and outcome.corrected:
        found = f"This is {outcome.corrected.verdict}. {literal(outcome.corrected.summary)}"
        paragraphs.append(f"**Corrected.** {claim.corrected.statement} {found}")
    paragraphs.append(f"**Method.** {claim.method}")
    paragraphs.append(f"**Made false on purpose.** {claim.perturbed.statement} This is {outcome.perturbed.verdict}.")
    paragraphs += _listed("Unresolved cases", finding.unresolved)
    return Section(_title(outcome), "\n\n".join(paragraphs), finding.tables, finding.charts)


def _listed(heading: str, items: Sequence[str]) -> list[str]:
    return [f"**{heading}.**", "\n".join(f"- {literal(item)}" for item in items)] if items else []
