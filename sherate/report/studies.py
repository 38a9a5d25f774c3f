"""The report of a rate study or a grid of them, and of a check against a baseline."""

import dataclasses
import math
from collections.abc import Sequence

from sherate._util.evidence import Cell, Link, Page, Section, Table, Verdict, literal
from sherate.rates.result import RateStudy
from sherate.report.rates import exponent_table, rate_section
from sherate.report.sweeps import sweep_sections
from sherate.stats.comparison import FALSE_ALARM
from sherate.studies.baselines import BaselineCheck, Difference
from sherate.studies.grid import settings_text

# A page with more figures than this is too heavy to open; later settings keep their tables.
MAX_CHARTED = 40
# The names of the figures and tables of a rate study or a grid of them.
STEMS = ("rate", "rate[-_]*", "exponent-against-*", "baseline")


def rate_page(study: RateStudy) -> Page:
    summary = "How fast the estimate of $\\sigma^2$ converges as $h \\to 0$, beside the exponent that is claimed."
    sections = [rate_section(study), *sweep_sections([study])]
    return Page("Rate study", summary, sections, exponent_table(study), seed=study.settings.seed)


def grid_page(
    title: str,
    labels: Sequence[str],
    studies: Sequence[RateStudy],
    *,
    check: BaselineCheck | None = None,
    command: str = "",
    seed: int | None = None,
) -> Page:
    sections = [*([baseline_section(check)] if check else []), *sweep_sections(studies)]
    for number, (label, study) in enumerate(zip(labels, studies, strict=True), 1):
        section = rate_section(study, f"rate-{number}")
        charts = section.charts if number <= MAX_CHARTED else ()
        sections.append(dataclasses.replace(section, title=_heading(number, label), charts=charts))
    summary = (
        "Each row fits the $L^p$ error of an estimator of $\\sigma^2$ against the step $h$. A claimed exponent bounds "
        "the error from above, so a larger one agrees with it."
    )
    if check:
        summary += f" The run **{'agrees with' if check.passed else 'differs from'}** its [baseline](#baseline)."
    return Page(title, summary, sections, grid_table(labels, studies), command, seed)


def grid_table(labels: Sequence[str], studies: Sequence[RateStudy]) -> Table:
    """A sigma that all the settings share is named once, in the caption, so that the table fits a printed page."""
    first, sigma = exponent_table(studies[0]), settings_text({"sigma": studies[0].settings.sigma})
    shared = all(label.startswith(f"{sigma}, ") for label in labels)
    prefix, caption = (f"{sigma}, ", f"{first.caption}, for {sigma}") if shared else ("", first.caption)
    rows: list[list[Cell]] = [
        [Link(label.removeprefix(prefix), _heading(number, label)), *row]
        for number, (label, study) in enumerate(zip(labels, studies, strict=True), 1)
        for row in exponent_table(study).rows
    ]
    return Table(caption, ["setting", *first.headers], rows)


def inconclusive_lines(labels: Sequence[str], studies: Sequence[RateStudy]) -> list[str]:
    """Say why rows of `grid_table` are inconclusive, and so what would decide them."""
    powers: dict[tuple[str, str], list[str]] = {}
    for label, study in zip(labels, studies, strict=True):
        for one in study.fits:
            if one.verdict == Verdict.INCONCLUSIVE:
                powers.setdefault((label, one.reason), []).append(f"{one.p:g}")
    return [f"Inconclusive at {label}, p = {', '.join(ps)}: {reason}" for (label, reason), ps in powers.items()]


def _heading(number: int, label: str) -> str:
    # Links ignore punctuation, so without the number 2*u and 2/u would lead to one section.
    return f"{number}. {label}"


def baseline_section(check: BaselineCheck) -> Section:
    method = (
        "Each exponent, error level and mean estimate is compared by Welch's test. With Bonferroni's correction, "
        f"another seed has a chance of at most {FALSE_ALARM:.1%} of moving any of them that far."
    )
    tables = [] if check.passed else [difference_table(check)]
    return Section("Baseline", f"{literal(check.summary())} {method}", tables)


def difference_table(check: BaselineCheck) -> Table:
    rows = [[row.setting, row.figure, row.baseline, row.now, *_amounts(row)] for row in check.differences]
    return Table("What differs", ["setting", "figure", "baseline", "now", "change", "allowed"], rows, "baseline")


def _amounts(difference: Difference) -> list[Cell]:
    if difference.change is None or difference.allowed is None:
        return ["not in the baseline" if difference.baseline is None else "not in this run", None]
    if difference.logarithmic:
        return [_as_ratio(difference.change), _as_ratio(difference.allowed).lstrip("+")]
    return [f"{difference.change:+.3g}", f"{difference.allowed:.2g}"]


def _as_ratio(log: float) -> str:
    ratio = math.exp(min(log, 700))  # exp overflows a little above this
    return f"{100 * (ratio - 1):+.3g}%" if ratio < 2 else f"{ratio:.3g} times"
