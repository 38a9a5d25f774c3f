"""Delimited text: find the delimiter, the header and the rows of data, and leave the parsing to pandas."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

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


def from_text(text: bytes, options: Options) -> Recording:
    """`text` is in UTF-8, and its lines end in a line feed."""
    filled = (line for line in re.finditer(b".+", text) if not line[0].isspace())
    found = list(islice(filled, MAX_PREAMBLE + 50))
    head = [line[0].decode() for line in found]
    scores = {delimiter: sum(_tabularity(line, delimiter) for line in head[-50::2]) for delimiter in _DELIMITERS}
    delimiter = next(delimiter for delimiter, score in scores.items() if score >= 0.8 * max(scores.values()))
    if any(len(line) > MAX_COLUMNS and len(_cells(line, delimiter)) > MAX_COLUMNS for line in head[-2:]):
        raise InputError(f"The table is past the limit of {MAX_COLUMNS:,} columns; save the field as .npy.")
    start, width = _first_data_row(head, delimiter)
    header, start = _header(head[:start], delimiter, width)
    # Lines from all over the text; between commas, only a quoted number can hold one.
    places = (text.rfind(b"\n", 0, at) + 1 for at in range(found[start].start(), len(text), 1 + len(text) // 200))
    spread = (text[at : at + 5 * _SAMPLED_LETTERS].partition(b"\n")[0].decode(errors="ignore") for at in places)
    sample = [line for line in (*head[start : start + 9], *spread) if ('"' if delimiter == "," else ",") in line]
    cells = [cell for line in sample if not _COMMENT.match(line) for cell in _cells(line, delimiter)[:100]]
    decimal = options.decimal or decimal_mark([*re.findall(r"\d+,\d+", " ".join(header or ())), *cells], delimiter)
    frame = _parse(text, text.count(b"\n", 0, found[start].start()), head[:start], delimiter, decimal, width)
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


def _count(cells: Sequence[str], *kinds: str) -> int:
    return sum(kind_of(cell) in kinds for cell in cells)


def _tabularity(line: str, delimiter: str) -> float:
    """The share of numbers and dates among the cells that this delimiter cuts `line` into."""
    kinds = Counter(map(kind_of, _first_cells(line, delimiter) if delimiter in line else []))
    values = kinds["number"] + kinds["date"]
    return values / (values + kinds["words"]) if values and values + kinds["blank"] > 1 else 0


def _first_data_row(lines: Sequence[str], delimiter: str) -> tuple[int, int]:
    """Return where the data start, and their width. A row is data if its cells are of their columns' usual kinds."""
    rows = [_first_cells(line, delimiter) for line in lines[-60:]]
    later = [(line, row) for line, row in zip(lines[-60:], rows, strict=True) if _count(row, "number", "date") > 1]
    later = later[len(later) // 3 :]
    widths = sorted(len(_cells(line, delimiter)) for line, _ in later[-20:]) or [0]
    width = widths[-1 - len(widths) // 10]  # a row may lack its last, empty cells; a rare long one is a mistake
    seen = Counter((n, kind) for _, row in later for n, kind in enumerate(map(kind_of, row)) if kind != "blank")
    usual = {n: kind for n, kind in dict(pair for pair, _ in seen.most_common()[::-1]).items() if kind != "words"}
    key, start = min(usual, default=0), 0
    keys = pd.to_numeric(pd.Series([row[key].replace(",", ".") for _, row in later if row[key:]]), "coerce").dropna()
    keyed = usual.get(key) == "date" or keys.is_monotonic_increasing or keys.is_monotonic_decreasing
    for number, row in enumerate(_first_cells(line, delimiter) for line in lines if usual):
        fits = {n: kind == usual[n] for n, kind in enumerate(map(kind_of, row)) if n in usual and kind != "blank"}
        # A header of positions differs from data in its corner alone: a name, or nothing above a column of times.
        corner = not fits.get(key, not keyed) and (keyed or not re.search(r"\d", "".join(row[key : key + 1])))
        corner |= role_of("".join(row[:1])) == "time" and all(row[0] != other[0] for _, other in later[1:])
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
        return len(set(full[n]) - {""}), named, not re.search(r"\d", full[n][0]), named * _count(full[n], "number"), n

    best = max(full, key=merit)
    below = [n for n in full if n > best and len(full[n]) >= width]
    data = [n for n in below if 2 * _count(full[n], "number") > width and not _COMMENT.match(lines[n])]
    names, units = ["", *full[best]][-width:] if len(full[best]) < width else full[best][:width], [""] * width
    units = [unit.strip("()[]") for unit in full[below[0]]] if below and below[0] not in data else units
    header = [f"{name} ({unit})" if name and unit else name for name, unit in zip(names, units, strict=False)]
    return header, min(data, default=len(lines))


def _parse(data: bytes, first: int, above: Sequence[str], delimiter: str, decimal: str, width: int) -> pd.DataFrame:
    """The lines from `first` on, indexed by their numbers, less blank lines, comments and repeats of the header."""
    letters = np.frombuffer(data, np.uint8)
    starts = np.r_[0, 1 + np.flatnonzero(letters[:-1] == ord("\n")), len(data)]
    skip = re.compile("(?:{})(?:\n|$)".format("|".join([_COMMENT.pattern, "[ \t]*", *map(re.escape, above)])).encode())
    suspects = np.flatnonzero(np.isin(letters[starts[:-1]], [*b"#%/ \t\n", *(line.encode()[0] for line in above)]))
    skipped = [*range(first), *(n for n in suspects if n > first and skip.match(data, starts[n]))]
    kept = np.delete(np.arange(len(starts) - 1), skipped)

    def refuse_ragged(lines: Iterable[int]) -> None:
        for n in lines:
            cells = _cells(line := data[starts[n] : starts[n + 1]].decode().rstrip("\n"), delimiter)
            is_short = delimiter == " " and len(cells) < width and _count(cells[:9], "number") > 1
            if len(cells) > width or line.count('"') % 2 or is_short:
                raise InputError(
                    f"Line {n + 1} has {len(cells):,} cells, or an open quote, where the table has {width:,}; "
                    "correct it, and write NaN for a missing value."
                )

    refuse_ragged(kept[:1])  # pandas would cut a long first row short
    require_memory("The table", 48 * width * len(kept), "save the field as .npy")
    pieces = (memoryview(data)[starts[a + 1] : starts[b]] for a, b in pairwise([-1, *skipped, len(starts) - 1]))
    body = io.BytesIO(b"".join(pieces) if skipped[first:] else data)
    body.seek(0 if skipped[first:] else starts[first])
    layout = {"sep": delimiter.replace(" ", r"\s+"), "skipinitialspace": True, "decimal": decimal, "low_memory": False}
    try:
        frame = pd.read_csv(body, names=range(width), index_col=False, na_values=MISSING_WORDS, **layout)
    except pd.errors.ParserError:
        refuse_ragged(kept)
        raise
    if len(frame) != len(kept) or (delimiter == " " and frame[width - 1].isna().any()):
        refuse_ragged(kept)  # between spaces, a value that is left out would shift its neighbours
    return frame.set_axis(kept + 1)
