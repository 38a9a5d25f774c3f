"""Convert a report's Markdown to HTML that needs no other file, no script and no network."""

import base64
import io
import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from PIL import Image

from sherate._util.evidence import Verdict
from sherate.report.figures import DPI
from sherate.report.tables import POWER

# The sign tells verdicts apart without colour.
BADGES = {
    Verdict.CONSISTENT: "✓ consistent",
    Verdict.CONTRADICTED: "✗ contradicted",
    Verdict.INCONCLUSIVE: "? inconclusive",
    Verdict.NOT_APPLICABLE: "○ not-applicable",
}
_VERDICTS = {badge: verdict for verdict, badge in BADGES.items()}
_SHORT_CELL, _PROSE_CELL = 24, 50  # letters
_OPEN_ROWS = 14  # a longer table is folded
_PIXELS_AN_INCH = 115  # at which a figure is shown
# Where a browser would set latex2mathml's output otherwise than TeX: slashes and bars, a sign, \sin, \sim, a prime.
_AS_IN_TEX = (
    (r"<mo(?=[^>]*>&#x0(?:002F|007C|2016);<)", '<mo lspace="0" rspace="0"'),
    (r"(&#x000(?:28|3D);</mo><mo)(>&#x02212;)", r'\1 form="prefix"\2'),
    (r"<mi>([a-z]{2,})</mi>", r'<mo lspace="0.17em" rspace="0.1em">\1</mo>'),
    (r"<mi>(?:~|&#x0007E;)</mi>", "<mo>&#x0223C;</mo>"),
    (r"<msup>(<mi>[^<]*</mi><mi>&#x02032;</mi>)</msup>", r"<mrow>\1</mrow>"),
)


def to_html(markdown: str, images: Mapping[str, bytes]) -> str:
    """Return the body of the page, with `images`, a PNG for each figure's path in the Markdown, inside it."""

    def image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
        token = tokens[index]
        description = escape("".join(child.content for child in token.children or ()))
        content = images.get(str(token.attrs["src"]))
        if content is None:
            return description
        width, height = (round(pixels * _PIXELS_AN_INCH / DPI) for pixels in Image.open(io.BytesIO(content)).size)
        # On a phone a figure of many panels scrolls sideways, so that its labels stay readable.
        least = f' style="min-width:{round(0.7 * width)}px"' if width > 700 else ""
        source = f"data:image/png;base64,{base64.b64encode(content).decode()}"
        return f'<span class="scrolls"><img alt="{description}" {width=} {height=}{least} src="{source}"></span>'

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.use(anchors_plugin, min_level=2, max_level=2)
    parser.use(dollarmath_plugin, allow_labels=False, double_inline=True, renderer=_mathml)
    parser.add_render_rule("image", image)
    parser.add_render_rule("text", lambda _, tokens, index, *__: _raised(escape(tokens[index].content, quote=False)))
    parser.add_render_rule("table_open", lambda _, tokens, index, *__: _table_open(tokens, index))
    parser.add_render_rule("table_close", lambda _, tokens, index, *__: _table_close(tokens[index]))
    parser.add_render_rule("strong_open", lambda _, tokens, index, *__: _strong_open(tokens[index + 1].content))
    # A formula is a box, after which a line could break and strand a full stop.
    stopped = r'<span class="math inline">(?:(?!</span>).)*</span>[.,;:)]+'
    return re.sub(stopped, r'<span class="unbroken">\g<0></span>', str(parser.render(markdown)))


def _mathml(tex: str, options: Mapping[str, Any]) -> str:
    mathml = convert(tex, display="block" if options["display_mode"] else "inline")
    for pattern, replacement in _AS_IN_TEX:
        mathml = re.sub(pattern, replacement, mathml)
    return mathml


def _raised(text: str) -> str:
    """Raise the exponent of a step that stands alone in plain text, as in "h = 2^-8" or "h^0.5"."""
    return POWER.sub(r"\1<sup>\2</sup>", text)


def _strong_open(text: str) -> str:
    return f'<strong class="verdict {_VERDICTS[text]}">' if text in _VERDICTS else "<strong>"


def _table_close(token: Token) -> str:
    return "</table></div></details>\n" if token.meta else "</table></div>\n"


def _table_open(tokens: Sequence[Token], start: int) -> str:
    """Mark the table's cells, so that the style sheet can lay it out for a phone. Fold a section's long table."""
    headers: list[str] = []
    cells: list[tuple[Token, str]] = []
    end = next(index for index in range(start, len(tokens)) if tokens[index].type == "table_close")
    for index, token in enumerate(tokens[start:end], start):
        text = "".join(child.content for child in tokens[index + 1].children or ())
        if token.type == "th_open":
            headers.append(text)
        elif token.type == "td_open":
            cells.append((token, text))
    for number, header in enumerate(headers):
        column = cells[number :: len(headers)]
        # Words and verdicts explain themselves on a card; a short value needs its heading.
        needs_heading = all(len(text) <= _SHORT_CELL and text not in _VERDICTS for _, text in column)
        for token, text in column:
            token.attrs |= {"class": "short"} if len(text) <= _SHORT_CELL else {}
            token.attrs |= {"data-header": header} if needs_heading else {}
    cards = any(text in _VERDICTS or len(text) > _PROSE_CELL for _, text in cells)
    opening = '<div class="scrolls"><table class="cards">\n' if cards else '<div class="scrolls"><table>\n'
    if (rows := len(cells) // len(headers)) <= _OPEN_ROWS or not any(token.tag == "h2" for token in tokens[:start]):
        return opening
    tokens[end].meta["folded"] = True
    return f"<details><summary>Show all {rows} rows</summary>{opening}"
