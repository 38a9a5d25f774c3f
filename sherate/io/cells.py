"""Numbers as people write them. A column is a pandas Series whose index holds line numbers."""

import re
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.io.dates import DATE

Column: TypeAlias = Any
Kind = Literal["blank", "number", "date", "words"]

_ABSENT = r"- -- --- – — . ? na n/a n.a. nan NaN -nan NaT <NA> null none nd n.d. missing \N"  # noqa: RUF001
SPREADSHEET_ERRORS = ("#N/A", "#NV", "#VALUE!", "#DIV/0!", "#NUM!", "#REF!")
MISSING_WORDS = {case(w) for w in ("", *_ABSENT.split(), *SPREADSHEET_ERRORS) for case in (str, str.upper, str.title)}
_GROUPING = "[ '\u00a0\u2009\u202f\u2019]"
_DIGITS = rf"(?:(?:\d+|\d{{1,3}}(?:(?:[.,]|{_GROUPING})\d{{3}})+)(?:[.,]\d+|\.)?|[.,]\d+)(?:[edED][-+\u2212]?\d+)?"
_NUMBER = re.compile(rf"[-+\u2212]?{_DIGITS}|\({_DIGITS}\)|[-+]?(?i:inf(?:inity)?)")  # (1.5) is a spreadsheet's -1.5
_LONGEST = 64  # letters in a number or a date


def kind_of(cell: str) -> Kind:
    if cell in MISSING_WORDS or len(cell) > _LONGEST:
        return "blank" if cell in MISSING_WORDS else "words"
    return "number" if _NUMBER.fullmatch(cell) else "date" if DATE.fullmatch(cell) else "words"


def kind_of_column(column: Column) -> Kind:
    """The commonest kind among some of the filled cells."""
    if column.dtype.kind in "fiuMm":
        return "blank" if pd.isna(column.array).all() else "date" if column.dtype.kind in "Mm" else "number"
    filled = column.dropna()
    kinds = [kind_of(cell) for cell in as_text(filled.iloc[:: 1 + len(filled) // 50]) if cell not in MISSING_WORDS]
    return max(kinds, key=kinds.count) if kinds else "blank"


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """Tell 1,5 from 1,500 by the cells that can be read in one way only."""
    numbers = [cell for cell in cells if "," in cell and kind_of(cell) == "number"]
    for number in numbers:
        if "." in number or number.count(",") > 1:
            return "," if number.rfind(",") > number.rfind(".") >= 0 else "."
    if numbers and delimiter != ";" and all(re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}\)?", number) for number in numbers):
        raise InputError(f"The comma in {numbers[0]!r} may mark decimals or thousands; give --decimal , or --decimal .")
    return "," if numbers else "."


def as_text(column: Column) -> Column:
    return column.astype(object).where(column.notna(), "").astype(str).str.strip()


def numbers(column: Column, decimal: str) -> tuple[Array, Array]:
    """Return the values, and which cells hold something that is neither a number nor a word for a missing one."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    text, grouping = as_text(column), r"\." if decimal == "," else ","
    plain = text.str.replace(rf"(?<=\d)(?:{_GROUPING}|{grouping}(?=\d{{3}}(?!\d)))", "", regex=True)
    plain = plain.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    plain = plain.str.translate(str.maketrans({decimal: ".", "\u2212": "-", "d": "e", "D": "e"}))
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    return values, np.isnan(values) & ~text.isin(MISSING_WORDS).to_numpy()


def refuse_cell(column: Column, wrong: Array, wanted: str, remedy: str = "correct it, or leave it empty") -> None:
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(f"Line {column.index[at]} has {str(column.iloc[at])[:40]!r}, which is not {wanted}; {remedy}.")
