"""Numbers and dates as people write them. A column is a pandas Series whose index holds line numbers."""

import re
import warnings
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from sherate._util.arrays import Array
from sherate._util.errors import InputError

Column: TypeAlias = Any
Kind = Literal["blank", "number", "date", "words"]

MISSING_WORDS = frozenset(
    spelling
    for word in (
        *("", "-", "--", "---", "\u2013", "\u2014", ".", "?", "na", "n/a", "n.a.", "nan", "NaN", "-nan", "NaT", "<NA>"),
        *("null", "none", "nd", "n.d.", "missing", "#n/a", "#nv", "#value!", "#div/0!", "#num!", "#ref!", "\\N"),
    )
    for spelling in (word, word.upper(), word.capitalize())
)
_GROUPING = "[ '\u00a0\u2009\u202f\u2019]"
_NUMBER = re.compile(
    rf"[-+\u2212]?(?:(?:\d{{1,3}}(?:(?:[.,]|{_GROUPING})\d{{3}})+|\d+)(?:[.,]\d+|\.)?|[.,]\d+)(?:[edD][-+\u2212]?\d+)?"
    r"|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
_CLOCK = r"\d{1,4}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?"
_DAY_AND_MONTH = r"^(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d\d)(?!\d),?(.*)$"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{{2,4}}|\d{{4}}-\d\d|\d{{8}}(?=[T ])|\d+ days"
    rf"|(?:[a-z]+,? )?(?:{_DAY}[- ]{_MONTH}\.?,?|{_MONTH}\.?(?: {_DAY},?)?)[- ]\d{{2,4}})"
    rf"(?:,?[T ]+(?:{_CLOCK}|\d{{2,6}}) ?(?:Z|UTC|GMT)?(?:[-+]\d\d:?\d{{0,2}})?)?|{_CLOCK}",
    re.IGNORECASE,
)
_LONGEST = 64  # letters in a number or a date


def kind_of(cell: str) -> Kind:
    if cell in MISSING_WORDS:
        return "blank"
    if len(cell) > _LONGEST:
        return "words"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "words"


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """Tell 1,5 from 1,500 by the cells that can be read in one way only."""
    numbers = [cell for cell in cells if "," in cell and kind_of(cell) == "number"]
    if not numbers:
        return "."
    for number in numbers:
        if "." in number or number.count(",") > 1:
            return "," if number.rfind(",") > number.rfind(".") >= 0 else "."
    if delimiter == ";" or not all(re.fullmatch(r"\D?[1-9]\d{0,2},\d{3}", number) for number in numbers):
        return ","
    raise InputError(
        f"{numbers[0]!r} may have a decimal comma or a thousands separator; give --decimal , or --decimal ."
    )


def as_text(column: Column) -> Column:
    return column.astype(object).where(column.notna(), "").astype(str).str.strip()


def numbers(column: Column, decimal: str) -> tuple[Array, Array]:
    """Return the values, and which cells hold something that is neither a number nor a word for a missing one."""
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool)
    text = as_text(column)
    grouping = r"\." if decimal == "," else ","
    plain = text.str.replace(rf"(?<=\d)(?:{_GROUPING}|{grouping}(?=\d{{3}}(?!\d)))", "", regex=True)
    plain = plain.str.translate(str.maketrans({decimal: ".", "\u2212": "-", "d": "e", "D": "e"}))
    values = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    return values, np.isnan(values) & ~text.isin(MISSING_WORDS).to_numpy()


def refuse_cell(column: Column, wrong: Array, wanted: str, remedy: str = "correct it, or leave it empty") -> None:
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(f"Line {column.index[at]} has {str(column.iloc[at])[:40]!r}, which is not {wanted}; {remedy}.")


def kind_of_column(column: Column) -> Kind:
    """The commonest kind among some of the filled cells."""
    if column.dtype.kind in "fiuMm":
        return "blank" if column.isna().all() else "date" if column.dtype.kind in "Mm" else "number"
    filled = column.dropna()
    kinds: list[Kind] = [
        kind for cell in as_text(filled.iloc[:: 1 + len(filled) // 50]) if (kind := kind_of(cell)) != "blank"
    ]
    return max(dict.fromkeys(kinds), key=kinds.count, default="blank")


def is_clock(column: Column) -> bool:
    return kind_of_column(column) == "date" and bool(as_text(column.dropna().iloc[:20]).str.fullmatch(_CLOCK).all())


def seconds(column: Column, date_format: str | None) -> Array:
    """Dates, times of day or durations, as seconds from the earliest; NaN where a cell is none of them."""
    if column.dtype.kind in "Mm":
        return _from_earliest(column)
    codes, distinct = pd.factorize(as_text(column))
    text = pd.Series(distinct)
    if date_format is not None:
        try:
            values = _from_earliest(pd.to_datetime(text, format=date_format, errors="coerce", utc=True))
        except (ValueError, re.error) as error:
            raise InputError(f"Cannot use --date-format {date_format!r}; give one such as '%d/%m/%Y %H:%M'.") from error
        return np.asarray(values[codes])
    text = text.where(text.map(kind_of) == "date", "")
    if is_clock(column):
        return _past_midnight(_clock_seconds(text)[codes])
    if text.str.contains(" days").any():
        return np.asarray(_from_earliest(pd.to_timedelta(text, errors="coerce"))[codes])
    return np.asarray(_calendar_seconds(text)[codes])


def packed_dates(values: Array) -> Array | None:
    """Seconds from the earliest, if the numbers are all dates such as 20210303 or 202103031430."""
    known = values[np.isfinite(values)]
    for scale, form in (1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S"):
        if known.size and known.min() >= 1800e4 * scale and known.max() < 2200e4 * scale and not np.any(known % 1):
            moments = pd.to_datetime(pd.Series(values).map("{:.0f}".format), format=form, errors="coerce")
            return _from_earliest(moments) if moments.count() == known.size else None
    return None


def _from_earliest(moments: Column) -> Array:
    return np.asarray((moments - moments.min()).dt.total_seconds(), float)


def _clock_seconds(text: Column) -> Array:
    parts = text.str.extract(r"^(\d+):(\d\d)(?::([\d.,]+))? ?([AaPp])?")
    hours, minutes = (parts[n].astype(float) for n in (0, 1))
    second = pd.to_numeric(parts[2].fillna("0").str.replace(",", "."), errors="coerce")
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["P", "p"]))
    return np.asarray(3600 * hours + 60 * minutes + second, float)


def _past_midnight(clock: Array) -> Array:
    known = np.isfinite(clock)
    if known.any() and clock[known].max() <= 86400 and np.unique(clock[known]).size > 1:
        steps = np.diff(clock[known])
        # A long table may start again at each site; only a step that fits the rhythm crosses midnight.
        usual = np.median(np.abs(steps[steps != 0]))
        clock[known] += 86400 * np.r_[0, np.cumsum((steps < -43200) & (steps + 86400 <= 4 * usual))]
    return clock


def _calendar_seconds(text: Column) -> Array:
    """Of day/month and month/day, take the reading that gives dates at all, or else the more even ones."""
    parts = text.str.extract(_DAY_AND_MONTH)
    if parts[0].isna().all():
        return _parsed(text)
    short = parts[2].astype(float)
    year = parts[2].where(short > 99, (short + np.where(short < 69, 2000, 1900)).map("{:.0f}".format))
    readings = [
        _parsed((year + "-" + parts[month].str.zfill(2) + "-" + parts[1 - month].str.zfill(2) + parts[3]).fillna(text))
        for month in (0, 1)
        if not (parts[month].astype(float) > 12).any()
    ]
    example = text[parts[0].notna()].iloc[0]
    if not readings:
        raise InputError(f"Dates such as {example!r} fit neither day/month nor month/day throughout; correct them.")
    scores = [(np.isfinite(reading).sum(), _even_steps(reading)) for reading in readings]
    if len(readings) == 2 and scores[0] == scores[1] and not np.array_equal(readings[0], readings[1], equal_nan=True):
        raise InputError(
            f"Dates such as {example!r} may be day/month or month/day; give --date-format, such as '%d/%m/%Y'."
        )
    return readings[scores.index(max(scores))]


def _even_steps(times: Array) -> int:
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    return int(np.sum(np.abs(steps / np.median(steps) - 1) < 0.15)) if steps.size else 0


def _parsed(text: Column) -> Array:
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if (moments.isna() & (text != "")).any():  # far slower: it parses each cell afresh
            moments = pd.to_datetime(text, format="mixed", errors="coerce", utc=True)
    return _from_earliest(moments)
