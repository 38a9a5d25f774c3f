"""Delimited text: find the delimiter, the header and the rows of data, and leave the parsing to pandas."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pandas as pd

from sherate._util.errors import InputError, require_memory
from sherate.io.cells import MISSING_WORDS, SPREADSHEET_ERRORS, decimal_mark, kind_of
from sherate.io.recording import Options, Recording, role_of
from sherate.io.tables import Sheet, from_sheet

MAX_COLUMNS = 20_000
MAX_PREAMBLE = 200  # lines above the data
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the first that fits
_SAMPLED_LETTERS, _SAMPLED_CELLS = 400, 20  # of a line
_COMMENT = re.compile(rf"(?!{'|'.join(SPREADSHEET_ERRORS)})(?:#|%|//).*")
_NO_TABLE = f"The file has no rows of numbers in its first {MAX_PREAMBLE} lines; give a table with a row for each time."


def from_text(text: str, options: Options) -> Recording:
    filled = (line for line in re.finditer(".+", text) if not line[0].isspace())
    found = list(islice(filled, MAX_PREAMBLE + 50))
    head = [line[0] for line in found]
    scores = {delimiter: sum(_tabularity(line, delimiter) for line in head[-50:]) for delimiter in _DELIMITERS}
    delimiter = next(delimiter for delimiter, score in scores.items() if score >= 0.8 * max(scores.values()))
    if any(len(line) > MAX_COLUMNS and len(_cells(line, delimiter)) > MAX_COLUMNS for line in head[-2:]):
        raise InputError(f"The table is past the limit of {MAX_COLUMNS:,} columns; save the field as .npy.")
    start, width = _first_data_row(head, delimiter)
    header, start = _header(head[:start], delimiter, width)
    spread = (text[at : at + _SAMPLED_LETTERS] for at in range(found[start].start(), len(text), 1 + len(text) // 200))
    cells = [cell for piece in spread for line in piece.split("\n") for cell in _cells(line, delimiter)[1:-1]]
    cells += [cell for line in head[start : start + 9] for cell in _cells(line, delimiter)]
    decimal = options.decimal or decimal_mark([*re.findall(r"\d+,\d+", " ".join(header or ())), *cells], delimiter)
    frame = _parse(text, found[start].start(), head[:start], delimiter, decimal, width)
    note = f"The text is separated by {_DELIMITERS[delimiter]}" + (", with decimal commas." if decimal == "," else ".")
    return from_sheet(Sheet(frame, header, decimal, [note]), options)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#%/ ") if _COMMENT.match(line) and line[1:2] != delimiter.strip() else line
    line = " ".join(line.split()) if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def _first_cells(line: str, delimiter: str) -> list[str]:
    cells = [] if _COMMENT.match(line) else _cells(line[:_SAMPLED_LETTERS], delimiter)
    return (cells[:-1] if len(line) > _SAMPLED_LETTERS else cells)[:_SAMPLED_CELLS]


def _tabularity(line: str, delimiter: str) -> float:
    """The share of numbers and dates among the cells that this delimiter cuts `line` into."""
    kinds = Counter(map(kind_of, _first_cells(line, delimiter)))
    values = kinds["number"] + kinds["date"]
    return values / (values + kinds["words"]) if values and values + kinds["blank"] > 1 else 0


def _first_data_row(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """Return where the data start, and their width. A row is data if its cells are of their columns' usual kinds."""
    rows = [_first_cells(line, delimiter) for line in lines]
    kinds = [list(map(kind_of, row)) for row in rows]
    valued = [n for n, row in enumerate(kinds) if row.count("number") + row.count("date") > 1]
    later = valued[len(valued) // 3 :][-40:]
    widths = sorted(len(_cells(lines[n], delimiter)) for n in later) or [0]
    width = widths[-1 - len(widths) // 10]  # a row may lack its last, empty cells; a rare long one is a mistake
    seen = Counter((column, kind) for n in later for column, kind in enumerate(kinds[n]) if kind != "blank")
    usual = {
        column: kind for column, kind in dict(pair for pair, _ in seen.most_common()[::-1]).items() if kind != "words"
    }
    key, start = min(usual, default=0), 0
    keys = pd.to_numeric(pd.Series([rows[n][key].replace(",", ".") for n in later if rows[n][key:]]), "coerce").dropna()
    keyed = usual.get(key) == "date" or keys.is_monotonic_increasing or keys.is_monotonic_decreasing
    for number, row in enumerate(kinds if usual else []):
        fits = {column: row[column] == usual[column] for column in usual if row[column:] and row[column] != "blank"}
        # A header of positions differs from data in its corner alone: a name, or nothing above a column of times.
        corner = not fits.get(key, not keyed) and (keyed or not re.search(r"\d", "".join(rows[number][key : key + 1])))
        size = len(_cells(lines[number], delimiter)) if row else 0
        lacks_corner = start == number and size == width - 1 == widths[0] - 1  # as R writes a header
        if corner or lacks_corner or size <= min(width, 60) / 2 or 2 * sum(fits.values()) < len(fits):
            start = number + 1
        elif 2 * len(fits) > len(usual):
            return start, width
    raise InputError(_NO_TABLE)


def _header(lines: Sequence[str], delimiter: str, width: int) -> tuple[list[str] | None, int]:
    """The row that names most columns, with the units from a row of words below it; and where the data start."""
    rows = dict(enumerate(_cells(line, delimiter) for line in lines))
    full = {n: row for n, row in rows.items() if width - 1 <= len(row) and not any(row[width:])}
    full = {n: row for n, row in full.items() if 2 * sum(map(bool, row)) > width}
    if not full:
        return None, len(lines)

    def merit(n: int) -> tuple[int, ...]:
        named = sum(role_of(cell) is not None for cell in full[n][:9])
        return len(set(full[n]) - {""}), named, not re.search(r"\d", full[n][0]), n

    best = max(full, key=merit)
    below = [n for n in full if n > best and len(full[n]) >= width]
    data = [
        n for n in below if 2 * list(map(kind_of, full[n])).count("number") > width and not _COMMENT.match(lines[n])
    ]
    names, units = ["", *full[best]][-width:] if len(full[best]) < width else full[best][:width], [""] * width
    units = [unit.strip("()[]") for unit in full[below[0]]] if below and below[0] not in data else units
    header = [f"{name} ({unit})" if name and unit else name for name, unit in zip(names, units, strict=False)]
    return header, min(data, default=len(lines))


def _parse(text: str, offset: int, above: Sequence[str], delimiter: str, decimal: str, width: int) -> pd.DataFrame:
    """The rows from `offset` on, indexed by line number, less blank lines, comments and repeats of the header."""
    skipped = "|".join([_COMMENT.pattern, r"[^\S\n]*", *map(re.escape, above)])
    pieces = re.compile(rf"\n(?:{skipped})(?=\n|\Z)").split(text[offset:])
    counts = np.array([piece.count("\n") + 1 for piece in pieces])
    numbers = 1 + text.count("\n", 0, offset) + np.delete(np.arange(counts.sum()), np.cumsum(counts)[:-1])
    body = "".join(pieces)

    def refuse_ragged() -> None:
        for number, line in zip(numbers, body.split("\n"), strict=True):
            cells = _cells(line, delimiter)
            is_short = delimiter == " " and len(cells) < width and list(map(kind_of, cells[:9])).count("number") > 1
            if len(cells) > width or line.count('"') % 2 or is_short:
                raise InputError(
                    f"Line {number} has {len(cells):,} cells, or an open quote, where the table has {width:,}; "
                    "correct it, and write NaN for a missing value."
                )

    if len(_cells(re.findall("^.*", body[: 2**22])[0], delimiter)) > width:  # pandas would cut the first row short
        refuse_ragged()
    require_memory("The table", 24 * width * len(numbers), "save the field as .npy")
    layout = {"sep": r"\s+" if delimiter == " " else delimiter, "skipinitialspace": True, "index_col": False}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            source = io.BytesIO(body.encode())
            frame = pd.read_csv(source, names=range(width), decimal=decimal, na_values=MISSING_WORDS, **layout)
    except pd.errors.ParserError:
        refuse_ragged()
        raise
    if len(frame) != len(numbers) or (delimiter == " " and frame[width - 1].isna().any()):
        refuse_ragged()  # between spaces, a value that is left out would shift its neighbours
    return frame.set_axis(numbers)
