"""A `Table` as CSV and as LaTeX. In both, text stays text: no cell becomes a formula or a command."""

import csv
import io
import math
import re
import unicodedata

from sherate._util.evidence import Cell, Number, Table, cell_text, printable

# A power that stands alone in plain text, as in "h = 2^-8" or "the L^p error", and is not part of a formula.
POWER = re.compile(r"(?<!\S)(2|h|eps|L)\^(-?\d+(?:\.\d+)?|p)(?=[.,:;)]?(?:\s|$))")
_NUMERAL = re.compile(r"([-+]?(?:[0-9][0-9,]*\.?[0-9]*|\.[0-9]+))(?:e([-+]?[0-9]{1,3}))?(%?)")
_FORMULA_STARTS = ("=", "+", "-", "@")
_PROSE_LETTERS = 40  # a longer cell makes its column wrap

# Each is set by LaTeX with no package. Braces keep "--" from becoming a dash, and "[" or "*" from joining a "\\".
_TEX = (
    {char: rf"\{char}" for char in "#$%&_{}"}
    | {char: f"{{{char}}}" for char in "[]*-"}
    | {char: f"${char}$" for char in "<>|"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    | {'"': r"\texttt{\char34}", "\N{EN DASH}": "--", "\N{EM DASH}": "---", "\N{MINUS SIGN}": "$-$", "…": r"\dots{}"}
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}", "°": r"$^\circ$"}
    | {
        char: rf"$\{name}$"
        for char, name in zip(
            "≤≥≈≠±\N{MULTIPLICATION SIGN}·→∞∂∇√µ",
            ("le", "ge", "approx", "ne", "pm", "times", "cdot", "to", "infty", "partial", "nabla", "surd", "mu"),
            strict=True,
        )
    }
    | {
        char: rf"$\{unicodedata.name(char).split()[-1].lower().replace('lamda', 'lambda')}$"
        for char in "αβγδεζηθικλμνξπρστυφχψω"
    }
    | {char: rf"$\{unicodedata.name(char).split()[-1].title().replace('Lamda', 'Lambda')}$" for char in "ΓΔΘΛΞΠΣΦΨΩ"}
)
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030b\u030c\u0327", "`'^~\"rHvc", strict=True))


def rounded(value: float, spec: str) -> Number | None:
    """A cell that shows `value` in the format `spec`, and is empty if it is not finite."""
    return Number(float(value), f"{value:{spec}}") if math.isfinite(value) else None


def is_numeric(table: Table, column: int) -> bool:
    """Whether a column holds numbers only, and so is set flush right."""
    cells = (row[column] for row in table.rows)
    return all(
        isinstance(cell, Number | float | None) or _NUMERAL.fullmatch(cell_text(cell)) or cell in ("", "n/a")
        for cell in cells
    )


def to_csv(table: Table) -> str:
    """Return a line of headers and a line for each row. Numbers keep every digit, and a missing one is empty."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in (table.headers, *table.rows))
    return text.getvalue()


def _csv_cell(cell: Cell) -> str:
    if isinstance(cell, Number | float):
        value = float(cell.value if isinstance(cell, Number) else cell)
        return repr(value) if math.isfinite(value) else ""
    text = cell_text(cell)
    # A spreadsheet runs a cell that starts like a formula. A leading apostrophe is its mark for text.
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) and not _NUMERAL.fullmatch(text) else text


def to_latex(table: Table) -> str:
    r"""Return a `tabular` in ASCII that needs no package, for \input. The caption is a comment above it."""
    columns = range(len(table.headers))
    prose = [any(len(cell_text(row[column])) > _PROSE_LETTERS for row in table.rows) for column in columns]
    wrapped = rf"p{{{0.45 / max(sum(prose), 1):.2f}\linewidth}}"
    layout = "".join(wrapped if prose[column] else "r" if is_numeric(table, column) else "l" for column in columns)
    header, *rows = (" & ".join(map(_latex_cell, row)) + r" \\" for row in (table.headers, *table.rows))
    caption = [rf"% \caption{{{_latex_text(table.caption)}}}"] if table.caption.strip() else []
    lines = [rf"\begin{{tabular}}{{{layout}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([*caption, *lines, ""])


def _latex_cell(cell: Cell) -> str:
    text = cell_text(cell)
    ends = [_NUMERAL.fullmatch(end) for end in text.split(" to ")]  # one number, or an interval
    return " to ".join(_latex_number(*end.groups()) for end in ends if end) if all(ends) else _latex_text(text)


def _latex_number(digits: str, power: str | None, percent: str) -> str:
    scale = rf" \times 10^{{{int(power)}}}" if power else ""
    return f"${digits.replace(',', '{,}')}{scale}$" + r"\%" * len(percent)


def _latex_text(text: str) -> str:
    first, *rest = POWER.split(printable(text))
    parts = ["".join(map(_latex_letter, first))]
    for base, power, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        parts += ["$", base.replace("eps", r"\varepsilon"), f"^{{{power}}}$", *map(_latex_letter, after)]
    return "".join(parts)


def _latex_letter(char: str) -> str:
    if char in _TEX or char.isascii():
        return _TEX.get(char, char)
    kind, (base, *marks) = unicodedata.decomposition(char), list(unicodedata.normalize("NFKD", char))
    if kind.startswith("<super>") and not marks:
        return rf"\textsuperscript{{{_latex_letter(base)}}}"
    if kind.startswith("<sub>") and not marks:
        return rf"\textsubscript{{{_latex_letter(base)}}}"
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"  # pdfLaTeX would stop at the letter itself
