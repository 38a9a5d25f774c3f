"""Verdicts, tables and charts as plain data. Any layer makes them; `sherate.report` draws them.

Every string here is plain text, shown as it is, except `Section.text` and `Page.summary`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from typing import Literal

from numpy.typing import ArrayLike

_LARGEST_DENOMINATOR = 200


class Verdict(StrEnum):
    """What a computation says of a claim: "consistent", "contradicted", "inconclusive" or "not-applicable"."""

    CONSISTENT = "consistent"
    CONTRADICTED = "contradicted"
    INCONCLUSIVE = "inconclusive"
    NOT_APPLICABLE = "not-applicable"


@dataclass(frozen=True)
class Link:
    """A table cell that leads to the section with this title."""

    text: str
    section: str


@dataclass(frozen=True)
class Number:
    """A table cell that shows `text`, such as "8/9" or "0.222", and keeps every digit of `value` in a CSV file."""

    value: float
    text: str


Cell = str | int | float | Number | Verdict | Link | None


@dataclass(frozen=True)
class Table:
    """Rows of plain cells under `headers`.

    `name` is the stem of its CSV and LaTeX files; by default that is its section's title.
    """

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    name: str = ""


@dataclass(frozen=True)
class Series:
    """A curve with an optional band. An empty label keeps it out of the legend.

    "measured" joins its points and has bars for a band, "points" does not join them, and a "mark" rings one place.
    """

    label: str
    x: ArrayLike
    y: ArrayLike
    lower: ArrayLike | None = None
    upper: ArrayLike | None = None
    style: Literal["curve", "measured", "points", "mark", "truth", "reference", "scatter"] = "curve"


@dataclass(frozen=True)
class Picture:
    """Values on a rectangle, `values[row, column]` with row 0 at the bottom."""

    label: str
    values: ArrayLike
    extent: tuple[float, float, float, float]


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series] = ()
    log_x: bool = False
    log_y: bool = False
    y_range: tuple[float, float] | None = None
    picture: Picture | None = None


@dataclass(frozen=True)
class Chart:
    """One figure. `name` is its file's stem; a panel of None leaves its place in the grid empty."""

    name: str
    caption: str
    panels: Sequence[Panel | None]
    columns: int = 1


@dataclass(frozen=True)
class Section:
    """`text` is Markdown with $TeX$. Pass any user's words in it through `literal`."""

    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    charts: Sequence[Chart] = ()


@dataclass(frozen=True)
class Page:
    """A report. `summary`, Markdown like `Section.text`, and `overview` fill its first screen."""

    title: str
    summary: str
    sections: Sequence[Section]
    overview: Table | None = None
    command: str = ""
    seed: int | None = None


def printable(text: str) -> str:
    """Spell out control characters, which could steer a terminal or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def literal(text: str) -> str:
    """Escape `text` so that Markdown shows it as it is."""
    return "".join(f"\\{char}" if char in "\\`*_[]<>|$&~#!@:" else char for char in printable(text))


def cell_text(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float):
        return f"{cell:.4g}" if math.isfinite(cell) else "n/a"
    return printable(cell.text if isinstance(cell, Link | Number) else str(cell))


def fraction_text(value: float) -> str:
    """Write 8/9 as "8/9". A number with a short decimal form, or with no small denominator, stays a decimal."""
    decimal = f"{value:g}"
    if not math.isfinite(value) or math.isclose(round(value, 3), value, rel_tol=1e-12):
        return decimal
    fraction = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return str(fraction) if math.isclose(fraction, value, rel_tol=1e-12) else decimal
