"""The ledger as a reader meets it: the whole picture on one screen, and then each claim with its evidence.

One error in a proof makes several of its statements false, and a misprint harms nothing. So the overview does not count
contradicted statements. It gives the main results, then each error with the statements that it breaks, then the slips.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mdit_py_plugins.anchors.index import slugify

from sherate._util.errors import InputError
from sherate._util.evidence import Cell, Link, Page, Section, Table, Verdict, literal, printable
from sherate.paper.ledger import MAIN_RESULTS, Cause, Claim, Group, Outcome, counted
from sherate.report.html import BADGES, to_html

_PAPER = "*Non-parametric estimation of non-linear diffusion coefficient in parabolic SPDEs* (arXiv:2509.12921)"
_CAUSES = {
    Cause.U2_BOUND: ("The bound on U2", "Section 6 underestimates part of the remainder, and so overstates the rate."),
    Cause.CROSS_TERM: (
        "The cross term",
        "Section 5.2 drops a covariance that is not 0. That is a gap in the proof of Theorem 2.1, but no "
        "counterexample to the theorem.",
    ),
    Cause.TIME_STEP: (
        "The time step",
        "At the step of Section 3 the simulated field has twice the equation's variance. The theorems do not use it.",
    ),
}
_GROUPS = {
    Group.PAPER: "The paper's statements",
    Group.OURS: "Our own claims",
    Group.PUBLISHED: "Published theorems",
    Group.USER: "Your claims",
}
CAVEAT = "Consistent means that the claim held in the cases that were tried. That is evidence, and not a proof."
_MOST_NAMED = 16  # a longer list of claims that hold is only counted
_READING = """
Each verdict was computed in this run, on the cases that its section lists under *Covered*. **Contradicted** means that
a counterexample was computed. **Consistent** means that no case fails and that the claim's core cases agree. That is
evidence, not proof, because a finite computation cannot try every case. **Inconclusive** means that this run could not
tell. A **slip** is false as printed, but its corrected form serves just as well.

Each check is also run on a statement made false on purpose, to show that it can fail. The recorded verdicts play no
part in a check; they only show whether something has changed.
"""


@dataclass(frozen=True)
class Line:
    """One line of the overview, in plain text. It speaks of `outcomes`, and ends with their ids if it `lists` them."""

    heading: str
    label: str
    verdict: Verdict | None
    text: str
    outcomes: Sequence[Outcome]
    lists: bool = True


def overview(outcomes: Sequence[Outcome]) -> list[Line]:
    """The main results, the errors by root cause, the slips, the rest of the paper, and then the other groups."""
    main = [one for one in outcomes if one.claim.id in MAIN_RESULTS]
    lines = [_in_detail("Main results", one) for one in main]
    failed = [one for one in outcomes if one.claim.group == Group.PAPER and one.finding.verdict == Verdict.CONTRADICTED]
    for cause, (name, explanation) in _CAUSES.items():
        if broken := [one for one in failed if one.claim.cause == cause]:
            lines.append(Line("Substantive errors", name, None, f"{explanation} What fails:", broken))
    if slips := [one for one in failed if one.claim.slip and not one.changes]:
        label = counted(len(slips), "statement")
        lines.append(Line("Misprints and slips", label, None, "Each holds once it is corrected:", slips))
    shown = {one.claim.id for line in lines for one in line.outcomes}
    for group, heading in (_GROUPS | {Group.PAPER: "The rest of the paper"}).items():
        left = [one for one in outcomes if one.claim.group == group and one.claim.id not in shown]
        for verdict in Verdict:
            if alike := [one for one in left if one.finding.verdict == verdict]:
                lines.append(_in_brief(heading, verdict, alike))
    return lines


def one_by_one(outcomes: Sequence[Outcome]) -> list[Line]:
    """A line for each claim, for a run of a few chosen ones."""
    return [_in_detail(_GROUPS[one.claim.group], one, fully=True) for one in outcomes]


def verdict_table(outcomes: Sequence[Outcome], caption: str = "Verdicts") -> Table:
    rows: list[list[Cell]] = [
        [Link(one.claim.id, _title(one)), one.finding.verdict, one.claim.title + _blame(one)] for one in outcomes
    ]
    return Table(caption, ["claim", "verdict", "subject"], rows)


def ledger_page(outcomes: Sequence[Outcome], *, changes: Sequence[str], command: str, seed: int) -> Page:
    lines, of_paper = overview(outcomes), any(one.claim.group == Group.PAPER for one in outcomes)
    blocks = [f"Computed checks of {_PAPER}."] if of_paper else []
    blocks.append(CAVEAT)
    if changes:
        blocks.append(f"**These differ from the record:** {literal('; '.join(changes))}.")
    for heading in dict.fromkeys(line.heading for line in lines):
        items = [_in_markdown(line) for line in lines if line.heading == heading]
        blocks.append(f"**{heading}:** {items[0]}" if len(items) == 1 else "\n- ".join([f"**{heading}**", *items]))
    ordered = list({one.claim.id: one for line in lines for one in line.outcomes}.values())
    tables = [
        verdict_table(members, heading)
        for group, heading in _GROUPS.items()
        if (members := [one for one in ordered if one.claim.group == group])
    ]
    sections = [Section("Every claim", tables=tables), *map(_section, ordered)]
    sections.append(Section("How to read the verdicts", _READING.strip()))
    return Page("Which claims hold", "\n\n".join(blocks), sections, command=command, seed=seed)


def require_typesettable(claim: Claim) -> None:
    """Refuse a claim whose TeX would stop the report, before the work that the report would lose."""
    variants = [variant.statement for variant in (claim.perturbed, claim.corrected) if variant]
    for text in (claim.statement, claim.method, *variants):
        try:
            to_html(text, {})
        except Exception as error:  # latex2mathml's errors have no common base
            raise InputError(f"Claim {claim.id}: the TeX in {text!r} cannot be typeset; check its braces.") from error


def ledger_files(ids: Sequence[str]) -> list[str]:
    """Patterns for the files of the report on these claims, whose figures and tables are named after them."""
    own = [f"{folder}/{id.lower()}*" for id in ids for folder in ("figures", "tables")]
    return ["README.md", "report.html", "result.json", "tables/every-claim*", *own]


def _in_detail(heading: str, one: Outcome, *, fully: bool = False) -> Line:
    finding = one.finding
    details = {
        "Counterexample": finding.counterexample,
        "Unresolved": counted(len(finding.unresolved), "case") + "." if finding.unresolved else "",
        "Covered": one.covered,
    }
    text = " ".join([finding.summary, *(f"{name}: {detail}" for name, detail in details.items() if fully and detail)])
    return Line(heading, one.claim.id, finding.verdict, text, [one], lists=False)


def _in_brief(heading: str, verdict: Verdict, alike: Sequence[Outcome]) -> Line:
    """One line for claims with the same verdict. It names any that is consistent in spite of an unresolved case."""
    holds = verdict == Verdict.CONSISTENT
    lists = not holds or len(alike) <= _MOST_NAMED
    sentences = [] if lists else ["These are all the others that were checked."]
    if partial := [one.claim.id for one in alike if holds and one.finding.unresolved]:
        sentences.append(f"Not every case is resolved in {', '.join(partial)}.")
    return Line(heading, counted(len(alike), "statement"), verdict, " ".join(sentences), alike, lists)


def _blame(one: Outcome) -> str:
    if one.finding.verdict != Verdict.CONTRADICTED:
        return ""
    return f" (root cause: t{_CAUSES[one.claim.cause][0][1:]})" if one.claim.cause else " (a slip)" * one.claim.slip


def _title(one: Outcome) -> str:
    return f"{one.claim.id}: {one.claim.title}"


def _in_markdown(line: Line) -> str:
    def link(one: Outcome) -> str:
        return f"[{literal(one.claim.id)}](#{slugify(printable(_title(one)))})"

    label = link(line.outcomes[0]) if line.label == line.outcomes[0].claim.id else literal(line.label)
    parts = [f"{label} **{BADGES[line.verdict]}**" if line.verdict else f"{label}.", literal(line.text)]
    return " ".join(filter(None, [*parts, ", ".join(map(link, line.outcomes)) + "." if line.lists else ""]))


def _section(outcome: Outcome) -> Section:
    claim, finding = outcome.claim, outcome.finding
    paragraphs = [
        f"**{literal(claim.place)}.** {claim.statement}",
        f"**{finding.verdict.capitalize()}{literal(_blame(outcome))}.** {literal(finding.summary)}",
    ]
    if outcome.covered:
        paragraphs.append(f"**Covered.** {literal(outcome.covered)}")
    if finding.counterexample:
        paragraphs.append(f"**Counterexample.** {literal(finding.counterexample)}")
    if claim.corrected and outcome.corrected:
        found = f"This is {outcome.corrected.verdict}. {literal(outcome.corrected.summary)}"
        paragraphs.append(f"**Corrected.** {claim.corrected.statement} {found}")
    paragraphs.append(f"**Method.** {claim.method}")
    paragraphs.append(f"**Made false on purpose.** {claim.perturbed.statement} This is {outcome.perturbed.verdict}.")
    if finding.unresolved:
        paragraphs += ["**Unresolved cases.**", "\n".join(f"- {literal(case)}" for case in finding.unresolved)]
    return Section(_title(outcome), "\n\n".join(paragraphs), finding.tables, finding.charts)
