"""Delimited text: find the delimiter, the header and the rows of data, and leave the parsing to pandas."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sherate._util.errors import InputError, require_memory
from sherate.io.cells import MISSING_WORDS, Kind, decimal_mark, kind_of
from sherate.io.recording import Options, Recording, role_of
from sherate.io.tables import Sheet, from_sheet

MAX_BYTES = 2**30
MAX_COLUMNS = 20_000
MAX_PREAMBLE = 200  # lines above the data
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}  # the first that fits
_SAMPLED_LETTERS = 600  # of a line
_SPREADSHEET_ERRORS = tuple(word for word in MISSING_WORDS if word.startswith("#"))
_FORMATS = "give a table of numbers in UTF-8 text, or a .npy, .npz, NetCDF or TIFF file"


def read_delimited(path: Path, options: Options) -> Recording:
    lines = _lines(path, options.encoding)
    filled = [number for number, line in enumerate(lines) if line and not line.isspace()]
    head = [lines[number] for number in filled[: MAX_PREAMBLE + 50]]
    scores = {delimiter: _tabularity(head[-50:], delimiter) for delimiter in _DELIMITERS}
    delimiter = next(delimiter for delimiter, score in scores.items() if score >= 0.8 * max(scores.values()))
    if not scores[delimiter]:
        raise InputError(f"{str(path)!r} has no rows of numbers in its first {MAX_PREAMBLE} lines; {_FORMATS}.")
    if max(len(line.split(None if delimiter == " " else delimiter, MAX_COLUMNS)) for line in head) > MAX_COLUMNS:
        raise InputError(f"The table is past the limit of {MAX_COLUMNS:,} columns; save the field as .npy.")
    rows = [_cells(line, delimiter) for line in head]
    start, width = _first_data_row(rows, head)
    header = _header(rows[:start], width)

    repeated = set(head[:start])  # where files were joined end to end
    body = [n for n in filled[start:] if lines[n] not in repeated and not _is_comment(lines[n])]
    if not body:
        raise InputError(f"{str(path)!r} has no rows of numbers under its header; {_FORMATS}.")
    spread = (
        _cells(lines[number][: 4 * _SAMPLED_LETTERS], delimiter)[:100] for number in body[:: 1 + len(body) // 300]
    )
    in_headings = re.findall(r"\d+,\d+", " ".join(header or ()))
    decimal = options.decimal or decimal_mark([*in_headings, *(cell for row in spread for cell in row)], delimiter)
    frame = _parse(lines, body, delimiter, decimal, width)
    note = f"The text is separated by {_DELIMITERS[delimiter]}" + (", with decimal commas." if decimal == "," else ".")
    return from_sheet(Sheet(frame, header, decimal, [note]), options)


def _lines(path: Path, encoding: str | None) -> list[str]:
    size = path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(f"{str(path)!r} is past the limit of {MAX_BYTES / 2**30:g} GiB for text; save it as .npy.")
    require_memory("Reading this text", 10 * size, "save the field as .npy")
    with path.open(
        encoding=encoding or "utf-8-sig", errors="replace"
    ) as file:  # only a heading can hold a doubtful letter
        start = file.read(4096)
        if "\0" in start:
            raise InputError(f"{str(path)!r} is in no format that sherate reads; {_FORMATS}.")
        return (start + file.read()).split("\n")


def _is_comment(line: str) -> bool:
    return line.startswith(("#", "%", "//")) and not line.startswith(_SPREADSHEET_ERRORS)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("#%/ ") if _is_comment(line) else line
    line = " ".join(line.split()) if delimiter == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def _tabularity(lines: Sequence[str], delimiter: str) -> float:
    """How many of `lines` this delimiter cuts into numbers and dates; a line counts by its share of them."""
    total = 0.0
    for line in lines:
        cells = _cells(line[:_SAMPLED_LETTERS], delimiter)
        kinds = Counter(map(kind_of, cells[:-1] if len(line) > _SAMPLED_LETTERS else cells))
        values = kinds["number"] + kinds["date"]
        if values and values + kinds["blank"] > 1 and not _is_comment(line):
            total += values / (values + kinds["words"])
    return total


def _first_data_row(rows: Sequence[list[str]], lines: Sequence[str]) -> tuple[int, int]:
    """Return where the data start, and their width. A row is data if its cells are of their columns' usual kinds."""
    kinds = [[] if _is_comment(line) else list(map(kind_of, row[:60])) for row, line in zip(rows, lines, strict=True)]
    valued = [n for n, row in enumerate(kinds) if row.count("number") + row.count("date") > 1]
    later = valued[len(valued) // 3 :]
    widths = sorted(len(rows[n]) for n in later) or [0]
    width = widths[-1 - len(widths) // 10]  # a row may lack its last, empty cells; a rare long one is a mistake
    usual: dict[int, Kind] = {}
    for column in range(min(width, 60)):
        seen = Counter(kinds[n][column] for n in later if column < len(kinds[n]) and kinds[n][column] != "blank")
        if seen and (kind := seen.most_common(1)[0][0]) != "words":
            usual[column] = kind
    key = min(usual, default=0)
    keys = pd.to_numeric(
        pd.Series([rows[n][key] for n in later if rows[n][key:]], dtype=str).str.replace(",", "."), "coerce"
    ).dropna()
    keyed = usual.get(key) == "date" or keys.is_monotonic_increasing or keys.is_monotonic_decreasing
    start = 0
    for number, row in enumerate(kinds):
        fits = {column: row[column] == usual[column] for column in usual if row[column:] and row[column] != "blank"}
        # A header of positions differs from data in its corner alone: a name, or nothing above a column of times.
        corner = not fits.get(key, not keyed) and (keyed or not re.search(r"\d", "".join(rows[number][key : key + 1])))
        is_data = len(row) > min(width, 60) / 2 and not corner and 2 * sum(fits.values()) >= len(fits)
        is_data &= not (start == number and len(row) == width - 1 == widths[0] - 1)  # R leaves out the corner
        if not is_data:
            start = number + 1
        elif 2 * len(fits) > len(usual):
            return start, width
    raise InputError(f"The first {MAX_PREAMBLE} lines hold no full row of numbers; {_FORMATS}.")


def _header(rows: Sequence[list[str]], width: int) -> list[str] | None:
    """The row above the data that names most columns, with the units from the row below it, if that has some."""
    full = [row for row in rows if not any(row[width:]) and len(row) >= width - 1 and 2 * sum(map(bool, row)) > width]
    if not full:
        return None

    def merit(number: int) -> tuple[int, int, int]:
        return len(set(full[number]) - {""}), sum(role_of(cell) is not None for cell in full[number][:9]), number

    best = max(range(len(full)), key=merit)
    names = ([""] + full[best])[-width:] if len(full[best]) < width else full[best][:width]
    units = full[best + 1] if full[best + 1 :] and len(full[best + 1]) >= width else [""] * width
    return [
        f"{name} ({unit.strip('()[]')})" if name and unit else name for name, unit in zip(names, units, strict=False)
    ]


def _parse(lines: Sequence[str], body: Sequence[int], delimiter: str, decimal: str, width: int) -> pd.DataFrame:
    """The rows `body`, indexed by line number."""

    def refuse_ragged() -> None:
        for number in body:
            cells = _cells(lines[number], delimiter)
            valued = sum(kind_of(cell) == "number" for cell in cells[:9]) > 1
            if (
                len(cells) > width
                or lines[number].count('"') % 2
                or (delimiter == " " and valued and len(cells) < width)
            ):
                raise InputError(
                    f"Line {number + 1} has {len(cells):,} cells, or an open quote, where the table has {width:,}; "
                    "correct it, and write NaN for a missing value."
                )

    if len(_cells(lines[body[0]], delimiter)) > width:  # pandas would cut this one short
        refuse_ragged()
    require_memory("The table", 24 * width * len(body), "save the field as .npy")
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                io.BytesIO("\n".join([lines[number] for number in body]).encode()),
                sep=r"\s+" if delimiter == " " else delimiter,
                names=range(width),
                index_col=False,
                decimal=decimal,
                na_values=MISSING_WORDS,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
    except pd.errors.ParserError:
        refuse_ragged()
        raise
    if len(frame) != len(body) or (delimiter == " " and frame[width - 1].isna().any()):
        refuse_ragged()  # between spaces, a value that is left out would shift its neighbours
    return frame.set_axis(np.asarray(body) + 1)
