"""Convert a report's Markdown to HTML that needs no other file, no script and no network."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from PIL import Image

from sherate.core.evidence import Verdict
from sherate.report.figures import DPI

# The sign tells verdicts apart without colour.
BADGES = {
    Verdict.CONSISTENT: "✓ consistent",
    Verdict.CONTRADICTED: "✗ contradicted",
    Verdict.INCONCLUSIVE: "? inconclusive",
    Verdict.NOT_APPLICABLE: "○ not-applicable",
}
_VERDICTS = {badge: verdict for verdict, badge in BADGES.items()}
_SHORT_CELL, _PROSE_CELL = 24, 50  # letters


def to_html(markdown: str, images: Mapping[str, bytes]) -> str:
    """Return the body of the page, with `images`, PNG files by their path in the Markdown, inside it."""

    def image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
        token = tokens[index]
        description = escape("".join(child.content for child in token.children or ()))
        content = images.get(str(token.attrs["src"]))
        if content is None:
            return description
        width, height = (round(pixels * 115 / DPI) for pixels in Image.open(io.BytesIO(content)).size)
        # On a phone a figure of many panels scrolls sideways, so that its labels stay readable.
        least = f' style="min-width:{round(0.7 * width)}px"' if width > 700 else ""
        source = f"data:image/png;base64,{base64.b64encode(content).decode()}"
        return f'<span class="scrolls"><img alt="{description}" {width=} {height=}{least} src="{source}"></span>'

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.use(anchors_plugin, min_level=2, max_level=2)
    parser.use(dollarmath_plugin, allow_labels=False, double_inline=True, renderer=_mathml)
    parser.add_render_rule("image", image)
    parser.add_render_rule("table_open", lambda _, tokens, index, *__: _table_open(tokens[index:]))
    parser.add_render_rule("table_close", lambda *_: "</table></div>\n")
    parser.add_render_rule("strong_open", lambda _, tokens, index, *__: _strong_open(tokens[index + 1].content))
    return str(parser.render(markdown))


def _mathml(tex: str, options: Mapping[str, Any]) -> str:
    return convert(tex, display="block" if options["display_mode"] else "inline")


def _strong_open(text: str) -> str:
    return f'<strong class="verdict {_VERDICTS[text]}">' if text in _VERDICTS else "<strong>"


def _table_open(tokens: Sequence[Token]) -> str:
    """Mark the cells of the table that starts `tokens`, so that the style sheet can lay it out for a phone."""
    headers: list[str] = []
    cells: list[str] = []
    for index, token in enumerate(tokens):
        if token.type == "table_close":
            break
        text = "".join(child.content for child in tokens[index + 1].children or ())
        if token.type == "th_open":
            headers.append(text)
        elif token.type == "td_open":
            if len(text) <= _SHORT_CELL:
                token.attrs |= {"class": "short", "data-header": headers[len(cells) % len(headers)]}
            cells.append(text)
    cards = any(text in _VERDICTS or len(text) > _PROSE_CELL for text in cells)
    return '<div class="scrolls"><table class="cards">\n' if cards else '<div class="scrolls"><table>\n'
