"""Write a `Page` as Markdown with figure files, and as one self-contained HTML file converted from that."""

import re
from collections import Counter
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from mdit_py_plugins.anchors.index import slugify

from sherate._util.atomic import replacing, require_folder
from sherate._util.errors import InputError
from sherate._util.evidence import Cell, Chart, Link, Page, Table, Verdict, cell_text, literal, printable
from sherate._util.plain import versions
from sherate._util.progress import track
from sherate.io.results import require_result_path
from sherate.report.figures import render
from sherate.report.html import BADGES, to_html

_MARK = b"<!-- sherate report, format 1 -->\n"
_MARKDOWN, _HTML = "README.md", "report.html"


def require_report_folder(folder: str | Path) -> None:
    """Make `folder`, or refuse it if a report there would replace someone's own file. Call it before the work."""
    require_folder(Path(folder))
    for path in (Path(folder, _MARKDOWN), Path(folder, _HTML)):
        if path.exists() and not (path.is_file() and path.read_bytes().startswith(_MARK.rstrip())):
            raise InputError(f"{str(path)!r} is not a sherate report, and would be lost; choose another --out.")


def require_output_folder(folder: Path) -> None:
    """As `require_report_folder`, for a folder that also gets result.json."""
    require_report_folder(folder)
    require_result_path(folder / "result.json")


def write_report(page: Page, folder: str | Path) -> Path:
    """Write README.md, figures/*.png and report.html in `folder`, and return the path of the HTML."""
    folder = Path(folder)
    require_report_folder(folder)
    figures = _figure_files(page)
    images = {}
    with track("Figures", sum(map(len, figures))) as advance:
        for file, chart in (figure for section in figures for figure in section):
            images[file] = render(chart)
            advance(1)

    templates = _templates()
    markdown = templates.get_template("report.md.jinja").render(
        page=page, sections=zip(page.sections, figures, strict=True), tally=_tally(page.overview), versions=versions()
    )
    html = templates.get_template("report.html.jinja").render(
        title=printable(page.title), body=to_html(markdown, images)
    )

    stale = _figures_shown(folder / _MARKDOWN) - images.keys()
    texts = {_MARKDOWN: _for_code_hosts(markdown), _HTML: html}
    for file, content in (images | {file: _MARK + text.encode() for file, text in texts.items()}).items():
        with replacing(folder / file) as scratch:
            scratch.write_bytes(content)
    for file in stale:
        (folder / file).unlink(missing_ok=True)
    return folder / _HTML


def _for_code_hosts(markdown: str) -> str:
    """Write $`...`$ for each inline formula that Markdown would otherwise get at first, such as one with \\, or *."""

    def guarded(match: re.Match[str]) -> str:
        return f"$`{match[1]}`$" if match[1] and re.search(r"\\[^a-zA-Z]|[*<]|\W_", match[1]) else match[0]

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


def _figure_files(page: Page) -> list[list[tuple[str, Chart]]]:
    """For each section, its charts with file names that are safe and distinct."""
    seen: Counter[str] = Counter()

    def file(chart: Chart) -> str:
        stem = re.sub(r"[^a-z0-9.]+", "-", chart.name.lower())[:80].strip("-.") or "figure"
        seen[stem] += 1
        return f"figures/{stem}.png" if seen[stem] == 1 else f"figures/{stem}_{seen[stem]}.png"

    return [[(file(chart), chart) for chart in section.charts] for section in page.sections]


def _figures_shown(markdown: Path) -> set[str]:
    text = markdown.read_text(encoding="utf-8", errors="replace") if markdown.exists() else ""
    return set(re.findall(r"(?m)^!\[.*\]\((figures/[a-z0-9._-]+\.png)\)$", text))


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
    numeric = all(re.fullmatch(r"|n/a|[-+]?[\d.,]+(e[-+]?\d+)?%?", cell_text(row[column])) for row in table.rows)
    return "--:" if numeric else "---"
