"""Delimited text: find the delimiter, the header and the rows of data, and leave the parsing to pandas."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from sherate._util.errors import InputError, require_memory
from sherate.io.cells import MISSING_WORDS, SPREADSHEET_ERRORS, decimal_mark, kind_of
from sherate.io.recording import Options, Recording, role_of
from sherate.io.tables import Sheet, from_sheet

MAX_COLUMNS = 20_000
MAX_PREAMBLE = 200  # lines above the data
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the first that fits
_SAMPLED_LINES, _SAMPLED_CELLS = 30, 20  # enough to show the layout
_COMMENT = re.compile(rf"(?!{'|'.join(SPREADSHEET_ERRORS)})(?:#|%|//).*")
_NO_TABLE = f"The file has no rows of numbers in its first {MAX_PREAMBLE} lines; give a table with a row for each time."


def from_text(text: bytes, options: Options, path: Path | None = None) -> Recording:
    """`text` is in UTF-8, and its lines end in a line feed. `path` is a file of the same bytes, if there is one."""
    lines = _Lines(text)
    filled = ((n, line) for n in range(lines.count) if (line := lines[n]).strip())
    numbered = dict(islice(filled, MAX_PREAMBLE + _SAMPLED_LINES))
    head = list(numbered.values())
    scores = {each: sum(_tabularity(line, each) for line in head[-_SAMPLED_LINES::2]) for each in _DELIMITERS}
    delimiter = next(each for each, score in scores.items() if score >= 0.8 * max(scores.values()))
    if any(len(_cells(line, delimiter)) > MAX_COLUMNS for line in head[-2:]):
        raise InputError(f"The table is past the limit of {MAX_COLUMNS:,} columns; save the field as .npy.")
    start, width = _first_data_row(head, delimiter)
    header, start = _header(head[:start], delimiter, width)
    first = list(numbered)[start]
    sample = [*head[start : start + 9], *(lines[n] for n in range(first, lines.count, 1 + lines.count // 200))]
    hint = '"' if delimiter == "," else ","  # between commas, only a quoted number can hold one
    cells = [cell for line in sample if hint in line for cell in _first_cells(line, delimiter, 100)]
    decimal = options.decimal or decimal_mark([*re.findall(r"\d+,\d+", " ".join(header or ())), *cells], delimiter)
    frame = _parse(lines, first, path, delimiter, decimal, width)
    note = f"The text is separated by {_DELIMITERS[delimiter]}" + (", with decimal commas." if decimal == "," else ".")
    return from_sheet(Sheet(frame, header, decimal, [note]), options)


class _Lines:
    """The lines of a text, by number. Splitting all of it would take as long as parsing it."""

    def __init__(self, text: bytes) -> None:
        self.text, self.letters = text, np.frombuffer(text, np.uint8)
        self.starts = np.r_[0, 1 + np.flatnonzero(self.letters[:-1] == ord("\n")), len(text)]
        self.count = len(self.starts) - 1

    def __getitem__(self, n: int) -> str:
        return self.text[self.starts[n] : self.starts[n + 1]].decode().rstrip("\n")


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#%/ ") if _COMMENT.match(line) and line[1:2] != delimiter.strip() else line
    line = " ".join(line.split()) if delimiter == " " else line
    try:
        return list(map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
    except csv.Error:
        return [line]


def _first_cells(line: str, delimiter: str, most: int = _SAMPLED_CELLS) -> list[str]:
    cells = [] if _COMMENT.match(line) else _cells(line[: 20 * most], delimiter)
    return (cells[:-1] if len(line) > 20 * most else cells)[:most]  # the last may have been cut


def _count(cells: Sequence[str], *kinds: str) -> int:
    return sum(kind_of(cell) in kinds for cell in cells)


def _tabularity(line: str, delimiter: str) -> float:
    """The share of numbers and dates among the cells that this delimiter cuts `line` into."""
    kinds = list(map(kind_of, _first_cells(line, delimiter) if delimiter in line else []))
    values = kinds.count("number") + kinds.count("date")
    return values / (values + kinds.count("words")) if values and values + kinds.count("blank") > 1 else 0


def _first_data_row(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """Return where the data start, and their width. A row is data if its cells are of their columns' usual kinds."""
    later = [line for line in lines[-_SAMPLED_LINES:] if _count(_first_cells(line, delimiter), "number", "date") > 1]
    rows = [_cells(line, delimiter) for line in later[len(later) // 3 :]]  # the earliest may be headings
    widths = sorted(map(len, rows)) or [0]
    width = widths[-1 - len(widths) // 10]  # a row may lack its last, empty cells; a rare long one is a mistake
    columns = list(islice(zip_longest(*rows, fillvalue=""), _SAMPLED_CELLS))
    usual = [mode([kind for kind in map(kind_of, column) if kind != "blank"] or ["words"]) for column in columns]
    key, start = next((n for n, kind in enumerate(usual) if kind != "words"), 0), 0
    for number, line in enumerate(lines if rows else []):
        row = [] if _COMMENT.match(line) else _cells(line, delimiter)
        kinds = zip(map(kind_of, row), usual, strict=False)
        fits = [kind == wanted for kind, wanted in kinds if kind != "blank" and wanted != "words"]
        is_title = len(row) <= max(key, min(width, 60) / 2)
        lacks_corner = start == number and len(row) == width - 1 == widths[0] - 1  # as R writes a header
        names_time = row and role_of(row[0]) == "time" and row[0] not in columns[0][1:]
        if is_title or lacks_corner or names_time or 2 * sum(fits) < len(fits) or _is_corner(row[key], columns[key]):
            start = number + 1
        elif 2 * len(fits) > len(usual) - usual.count("words"):
            return start, width
    raise InputError(_NO_TABLE)


def _is_corner(cell: str, column: Sequence[str]) -> bool:
    """A header of positions differs from data in its first cell alone: a name, or nothing above a column of times."""
    below = pd.to_numeric(pd.Series(column).str.replace(",", "."), "coerce").dropna()
    if below.is_monotonic_increasing or below.is_monotonic_decreasing:
        return kind_of(cell) != mode(kind_of(other) for other in column if other)
    return kind_of(cell) == "words" and not re.search(r"\d", cell)


def _header(lines: Sequence[str], delimiter: str, width: int) -> tuple[list[str] | None, int]:
    """The row that names most columns, with the units from a row of words below it; and where the data start."""
    rows = dict(enumerate(_cells(line, delimiter) for line in lines))
    full = {n: row for n, row in rows.items() if width - 1 <= len(row) and not any(row[width:])}
    full = {n: row for n, row in full.items() if 2 * sum(map(bool, row)) > width}
    if not full:
        return None, len(lines)

    def merit(n: int) -> tuple[int, ...]:
        """Most distinct names; then known ones such as time; then words in the corner; then positions; then lowest."""
        named = sum(role_of(cell) is not None for cell in full[n][:9])
        return len(set(full[n]) - {""}), named, not re.search(r"\d", full[n][0]), named * _count(full[n], "number"), n

    best = max(full, key=merit)
    below = [n for n in full if n > best and len(full[n]) >= width]
    data = [n for n in below if 2 * _count(full[n], "number") > width and not _COMMENT.match(lines[n])]
    names, units = ["", *full[best]][-width:] if len(full[best]) < width else full[best][:width], [""] * width
    units = [unit.strip("()[]") for unit in full[below[0]]] if below and below[0] not in data else units
    header = [f"{name} ({unit})" if name and unit else name for name, unit in zip(names, units, strict=False)]
    return header, min(data, default=len(lines))


def _parse(lines: _Lines, first: int, path: Path | None, delimiter: str, decimal: str, width: int) -> pd.DataFrame:
    """The lines from `first` on, indexed by their numbers, less blank lines, comments and repeats of the header."""
    above, starts = {lines[n] for n in range(first)} - {""}, lines.starts
    openings = [*b"#%/ \t\n", *(line.encode()[0] for line in above)]
    suspects = (first + np.flatnonzero(np.isin(lines.letters[starts[first:-1]], openings))).tolist()
    skipped = [n for n in suspects if (line := lines[n]) in above or not line.strip() or _COMMENT.match(line)]
    kept = pd.RangeIndex(first, lines.count).difference(skipped)

    def refuse_ragged(numbers: Iterable[int]) -> None:
        for n in numbers:
            cells = _cells(lines[n], delimiter)
            is_short = delimiter == " " and len(cells) < width and _count(cells[:9], "number") > 1
            if len(cells) > width or lines[n].count('"') % 2 or is_short:
                raise InputError(
                    f"Line {n + 1} has {len(cells):,} cells, or an open quote, where the table has {width:,}; "
                    "correct it, and write NaN for a missing value."
                )

    refuse_ragged(kept[:1])  # pandas would cut a long first row short
    require_memory("The table", 48 * width * len(kept), "save the field as .npy")
    sep, padded = delimiter.replace(" ", r"\s+"), b" " in lines.text
    read = partial(pd.read_csv, sep=sep, skipinitialspace=padded, decimal=decimal, names=range(width), index_col=False)
    try:
        frame = None
        if path and not skipped and '"' not in "".join(above):  # by its path, pandas reads a file on several threads
            is_header = first == 1 and len(_cells(lines[0], delimiter)) == width and lines[0][:1].isalnum()
            skip = {"header": 0} if is_header else {"skiprows": first}  # the first is faster
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = read(path, na_values=MISSING_WORDS, compression=None, **skip)
        # It does so in pieces, which may disagree on whether a column is text.
        if frame is None or any(infer_dtype(frame[n]) != "string" for n in np.flatnonzero(frame.dtypes == "O")):
            pieces = (lines.text[starts[a + 1] : starts[b]] for a, b in pairwise([first - 1, *skipped, lines.count]))
            frame = read(io.BytesIO(b"".join(pieces)), na_values=MISSING_WORDS, low_memory=False)
    except pd.errors.ParserError:
        refuse_ragged(kept)
        raise
    if len(frame) != len(kept) or (delimiter == " " and frame[width - 1].isna().any()):
        refuse_ragged(kept)  # between spaces, a value that is left out would shift its neighbours
    return frame.set_axis(kept + 1)
