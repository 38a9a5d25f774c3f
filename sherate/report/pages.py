"""Write a `Page` as Markdown, files of its figures and tables, and one self-contained HTML file."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import chain
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from mdit_py_plugins.anchors.index import slugify

from sherate._util.errors import require_choice
from sherate._util.evidence import Cell, Link, Page, Table, Verdict, cell_text, literal, printable
from sherate._util.plain import versions
from sherate._util.progress import track
from sherate.report.figures import render
from sherate.report.formats import FIGURE_FORMATS
from sherate.report.html import BADGES, to_html
from sherate.report.tables import is_numeric, to_csv, to_latex

_MARK = b"<!-- sherate report, format 1 -->\n"
_MARKDOWN, _HTML = "README.md", "report.html"


def write_report(page: Page, folder: str | Path, figures: str = "png") -> Path:
    """Write README.md, report.html, figures/ and tables/ in `folder`, and return the path of the HTML.

    `figures` is the format of the files in figures/. Each table is written as CSV and as LaTeX. What may be
    replaced is not decided here: give the staging folder of `output_folder`.
    """
    folder = Path(folder)
    require_choice("figure format", figures, FIGURE_FORMATS)
    stem = _distinct_stems()
    charts = [[(f"figures/{stem(one.name)}.{figures}", one) for one in section.charts] for section in page.sections]
    previews, files = {}, _table_files(page)
    with track("Figures", sum(map(len, charts))) as advance:
        for file, chart in chain.from_iterable(charts):
            previews[file] = render(chart)
            files[file] = previews[file] if figures == "png" else render(chart, figures)
            advance(1)

    templates = _templates()
    markdown = templates.get_template("report.md.jinja").render(
        page=page, sections=zip(page.sections, charts, strict=True), tally=_tally(page.overview), versions=versions()
    )
    html = templates.get_template("report.html.jinja").render(
        title=printable(page.title), body=to_html(markdown, previews)
    )
    # Markdown cannot show a PDF in place, so it links to it.
    markdown = re.sub(r"(?m)^!(?=\[.*\]\(figures/[^/]*\.pdf\)$)", "", _for_code_hosts(markdown))

    for file, content in (files | {_MARKDOWN: _MARK + markdown.encode(), _HTML: _MARK + html.encode()}).items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_bytes(content)
    return folder / _HTML


def _table_files(page: Page) -> dict[str, bytes]:
    named = [(page.overview.name or "overview", page.overview)] if page.overview else []
    for section in page.sections:
        named += [(table.name or section.title, table) for table in section.tables]
    stem, files = _distinct_stems(), dict[str, bytes]()
    for name, table in named:
        path = f"tables/{stem(name)}"
        files |= {f"{path}.csv": to_csv(table).encode(), f"{path}.tex": to_latex(table).encode()}
    return files


def _distinct_stems() -> Callable[[str], str]:
    """Return a function that turns names into stems of files, safe on any system and never the same twice."""
    seen: Counter[str] = Counter()

    def stem(name: str) -> str:
        safe = re.sub(r"[^a-z0-9.]+", "-", name.lower())[:80].strip("-.") or "untitled"
        seen[safe] += 1
        return safe if seen[safe] == 1 else f"{safe}_{seen[safe]}"

    return stem


def _for_code_hosts(markdown: str) -> str:
    """Write $`...`$ for each inline formula that Markdown would otherwise get at first, such as one with \\, or *."""

    def guarded(match: re.Match[str]) -> str:
        return f"$`{match[1]}`$" if match[1] and re.search(r"\\[^a-zA-Z]|[*<]|\W_", match[1]) else match[0]

    # Indented code, escapes, code spans and displayed formulas are matched first, and so are left alone.
    return re.sub(r"(?m)^    .*|\\.|`[^`\n]*`|\$\$[^$]*\$\$|\$([^$\n]+)\$", guarded, markdown)


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("sherate.report"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"literal": literal, "printable": printable, "cell": _cell, "alignment": _alignment}
    return templates


def _tally(overview: Table | None) -> list[tuple[Verdict, int]]:
    """Count the rows of `overview` by their first verdict."""
    rows = overview.rows if overview else ()
    counts = Counter(next((cell for cell in row if isinstance(cell, Verdict)), None) for row in rows)
    return [(verdict, counts[verdict]) for verdict in Verdict if counts[verdict]]


def _cell(cell: Cell) -> str:
    if isinstance(cell, Verdict):
        return f"**{BADGES[cell]}**"
    text = literal(cell_text(cell))
    return f"[{text}](#{slugify(printable(cell.section))})" if isinstance(cell, Link) else text


def _alignment(table: Table, column: int) -> str:
    return "--:" if is_numeric(table, column) else "---"
