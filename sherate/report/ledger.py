"""The ledger as a reader meets it: the whole picture on one screen, and then each claim with its evidence.

One error in a proof makes several of its statements false, and a misprint harms nothing. So the overview does not count
contradicted statements. It gives the main results, then each error with the statements that it breaks, then the slips.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mdit_py_plugins.anchors.index import slugify

from sherate._util.evidence import Cell, Link, Page, Section, Table, Verdict, literal, printable
from sherate.paper.ledger import MAIN_RESULTS, Cause, Group, Outcome
from sherate.report.html import BADGES

_PAPER = "*Non-parametric estimation of non-linear diffusion coefficient in parabolic SPDEs* (arXiv:2509.12921)"
_CAUSES = {
    Cause.U2_BOUND: ("The bound on U2", "Section 6 underestimates one part of the remainder."),
    Cause.CROSS_TERM: (
        "The cross term",
        "Section 5.2 drops a covariance that is not 0, which leaves a gap in a proof.",
    ),
    Cause.TIME_STEP: ("The time step", "At the step of Section 3 the scheme does not approximate the equation."),
}
_GROUPS = {
    Group.PAPER: "The paper's statements",
    Group.OURS: "Our own claims",
    Group.PUBLISHED: "Published theorems",
    Group.USER: "Your claims",
}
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
            lines.append(Line("Substantive errors", name, None, f"{explanation} It breaks", broken))
    if slips := [one for one in failed if one.claim.slip and not one.changes]:
        lines.append(Line("Misprints and slips", _counted(slips), None, "Each holds once it is corrected:", slips))
    shown = {one.claim.id for line in lines for one in line.outcomes}
    for group, heading in (_GROUPS | {Group.PAPER: "The rest of the paper"}).items():
        for verdict in Verdict:
            alike = [one for one in outcomes if (one.claim.group, one.finding.verdict) == (group, verdict)]
            if alike := [one for one in alike if one.claim.id not in shown]:
                lists = verdict != Verdict.CONSISTENT or len(alike) <= _MOST_NAMED
                text = "" if lists else "The report gives each, with the cases that it covered."
                lines.append(Line(heading, _counted(alike), verdict, text, alike, lists))
    return lines


def one_by_one(outcomes: Sequence[Outcome]) -> list[Line]:
    """A line for each claim, for a run of a few chosen ones."""
    return [_in_detail(_GROUPS[one.claim.group], one, covered=True) for one in outcomes]


def verdict_table(outcomes: Sequence[Outcome], caption: str = "Verdicts") -> Table:
    rows: list[list[Cell]] = [
        [Link(one.claim.id, _title(one)), one.finding.verdict, one.claim.title + _blame(one)] for one in outcomes
    ]
    return Table(caption, ["claim", "verdict", "subject"], rows)


def ledger_page(outcomes: Sequence[Outcome], *, changes: Sequence[str], command: str, seed: int) -> Page:
    lines, of_paper = overview(outcomes), any(one.claim.group == Group.PAPER for one in outcomes)
    blocks = [f"Computed checks of {_PAPER}."] if of_paper else []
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


def ledger_files(ids: Sequence[str]) -> list[str]:
    """Patterns for the files of the report on these claims, whose figures and tables are named after them."""
    own = [f"{folder}/{id.lower()}*" for id in ids for folder in ("figures", "tables")]
    return ["README.md", "report.html", "result.json", "tables/every-claim*", *own]


def _in_detail(heading: str, one: Outcome, *, covered: bool = False) -> Line:
    text = one.finding.summary + (f" Covered: {one.covered}" if covered and one.covered else "")
    return Line(heading, one.claim.id, one.finding.verdict, text, [one], lists=False)


def _counted(outcomes: Sequence[Outcome]) -> str:
    return f"{len(outcomes)} {'statement' if len(outcomes) == 1 else 'statements'}"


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
