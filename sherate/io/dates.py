"""Dates and times of day, as seconds. Each form that fits is tried, and a real doubt between two is refused."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sherate._util.arrays import Array
from sherate._util.errors import InputError

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_PART, _GAP = rf"(?:\d{{1,4}}(?:st|nd|rd|th)?|{_MONTH}[a-z]*)", "(?:[-/]|[.,]? )"
DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:(?P<day>\d{{1,4}}(?P<gap>[-/]|\. ?)\d\d?(?P=gap)\d{{1,4}}|\d{{4}}[-/]\d\d|\d\d?/\d{{4}}"
    rf"|\d{{8}}|(?=.*{_MONTH}){_PART}(?:{_GAP}{_PART}){{1,2}}?)|(?P<days>\d+) days?)??"
    r"(?:(?:^|,?[T _]+)(?P<hour>\d{1,4}(?=:)|(?<=\d[T _])\d\d):?(?P<minute>[0-5]\d)?(?::?(?P<second>[0-6]\d))?"
    r"(?P<fraction>[.,]\d+)? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?",
    re.IGNORECASE,
)
_FORMS = "Ymd dmY mdY ymd dmy mdy dbY bdY Ybd dby ybd bdy Ym mY bY Yb by yb bd db"  # strptime's letters
_HOUR, _DAY = 3600.0, 86400.0


def seconds(text: Any, form: str | None) -> Array:
    """Seconds from the earliest in a Series of strings, or NaN. `form` is the user's --date-format."""
    codes, distinct = pd.factorize(text)
    times = _seconds(pd.Series(distinct, dtype=object), codes, form)
    _require_full_clock(text, codes, times)
    return times


def _require_full_clock(text: Any, codes: Array, times: Array) -> None:
    """Refuse a clock that shows only the hours 1 to 12 and, in rows that are otherwise in order, goes back by hours."""
    steps = np.nan_to_num(np.diff(times))
    steps *= np.sign(np.sign(steps).sum())  # the newest row may come first
    is_new = codes[1:] > np.maximum.accumulate(codes[:-1])  # a long table may go through its times again at each site
    back = np.flatnonzero(is_new & (steps < -_HOUR) & (steps > -_DAY / 2))
    if back.size and np.sum(steps > 0) >= 2 * np.sum(steps < 0) and not text.str.contains(r"(?i)[ap]\.?m\b").any():
        hours = text.str.extract(r"(\d+):")[0].dropna().astype(float)
        if hours.size and hours.between(1, 12).all():
            raise InputError(
                f"The time goes from {text.iloc[back[0]]!r} to {text.iloc[back[0] + 1]!r}, as on a 12-hour clock "
                "without AM or PM; save the times on a 24-hour clock, or sort the rows if they already are."
            )


def _seconds(text: Any, codes: Array, form: str | None) -> Array:
    """`text` holds each distinct cell once, and `codes` says which is in each row."""
    if form not in (None, "%H:%M", "%M:%S"):
        try:
            if "%f" not in form and (digits := re.fullmatch(r"\d+\.?(\d*)", pd.Timestamp(0).strftime(form))):
                text = pd.to_numeric(text, "coerce").map(f"{{:0{len(digits[0])}.{len(digits[1])}f}}".format)  # 10: 0010
            return np.asarray(_parsed(text, str(form))[codes])
        except (ValueError, re.error) as error:
            raise InputError(f"Cannot use --date-format {form!r}; give one such as '%d/%m/%Y %H:%M'.") from error
    if text.str.match(r"\d{4}-\d\d-").all() and np.isfinite(standard := _parsed(text, "ISO8601")).all():
        return np.asarray(standard[codes])  # the same as below, and far faster
    parts = text.str.slice(0, 64).str.extract(rf"^(?:{DATE.pattern})$", flags=re.IGNORECASE)
    if parts["day"].isna().all():
        return _without_dates(parts, codes, text, form)
    clock = _clock(parts)
    return np.asarray((_of_the_calendar(parts["day"], clock, text) + clock)[codes])


def unpacked(values: Array) -> Any:
    """The text of numbers that are all dates such as 20210303 or 202103031430, or else None."""
    least, most = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
    for scale in 1, 1e4, 1e6:  # the day alone, with hhmm, and with hhmmss
        if least >= 1800e4 * scale and most < 2200e4 * scale and not np.any(values % 1 > 0):
            text = pd.Series(values).map("{:.0f}".format).str.replace(r"^(\d{8})", r"\1 ", regex=True).str.strip()
            return text if np.all(np.isnan(_parsed(text.str.slice(0, 8), "%Y%m%d")) == np.isnan(values)) else None
    return None


def _parsed(text: Any, form: str) -> Array:
    moments = pd.to_datetime(text, format=form, errors="coerce", utc=True)
    if "%y" in form:  # pandas puts 68 in 2068 and 69 in 1969; a record runs on through the years without a jump
        years = moments.dropna().dt.year
        shifts = np.rint(np.unwrap(years, period=100) - years).astype(int)
        for shift in set(shifts) - {0}:
            moments[years.index[shifts == shift]] += pd.DateOffset(years=shift)
    return np.asarray((moments - moments.min()).dt.total_seconds() if moments.count() else np.full(len(text), np.nan))


def _clock(parts: Any) -> Array:
    """The time of day, less the zone's offset. 24:00 is the next midnight."""
    names = ["days", "hour", "minute", "second", "zone_hour", "zone_minute"]
    days, hour, minute, second, zone_hour, zone_minute = parts[names].astype(float).fillna(0).to_numpy().T
    hour = np.where(parts["half"].isna(), hour, hour % 12 + 12 * parts["half"].fillna("").str.lower().eq("pm"))
    zone = np.where(parts["sign"] == "-", -1, 1) * (_HOUR * zone_hour + 60 * zone_minute)
    fraction = parts["fraction"].fillna("0").str.replace(",", ".").astype(float).to_numpy()
    return np.asarray(_DAY * days + _HOUR * hour + 60 * minute + second + fraction - zone)


def _without_dates(parts: Any, codes: Array, text: Any, form: str | None) -> Array:
    """Durations and times of day. 00:20 is 20 minutes or 20 seconds, unless the clock is seen to pass midnight."""
    has_two_parts = parts["hour"].notna().any() and parts[["days", "second", "half"]].isna().all(axis=None)
    if has_two_parts and (form == "%M:%S" or parts["fraction"].notna().any()):
        parts = parts.assign(hour=parts["hour"].str.slice(0, 0) + "0", minute=parts["hour"], second=parts["minute"])
        form = "%M:%S"
    clock = np.where(parts[["days", "hour"]].isna().all(axis=1), np.nan, _clock(parts))[codes]
    known, turn = np.isfinite(clock), _HOUR if form == "%M:%S" else _DAY
    steps = np.diff(clock[known])
    # A long table may start again at each site; only a step that fits the rhythm crosses midnight.
    rhythm = np.median(np.abs(steps[steps != 0])) if steps.any() else 0
    turns = (steps < -turn / 2) & (np.abs(steps + turn) <= 4 * rhythm)
    if has_two_parts and form is None and not turns.any():
        _refuse(f"The time {text.iloc[len(text) // 2]!r} may be hours:minutes or minutes:seconds", "%H:%M", "%M:%S")
    clock[known] += turn * np.r_[0, np.cumsum(turns)][: known.sum()]
    return clock


def _of_the_calendar(days: Any, clock: Array, text: Any) -> Array:
    """Of the orders of day, month and year, take the one that gives most dates, and then the most even steps."""
    codes, distinct = pd.factorize(days.fillna(""))
    plain = pd.Series(distinct, dtype=object).str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    plain = plain.str.findall(rf"(?i)\d+|{_MONTH}").str.join("-")
    readings = {}
    for letters in _FORMS.split():
        form, year = "%" + "-%".join(letters), "y" not in letters.lower()  # without one, a leap year admits any day
        readings[form] = _parsed(plain + "-2000" * year, form + "-%Y" * year)[codes]
    scores = {form: (np.isfinite(days).sum(), _even_steps(days + clock)) for form, days in readings.items()}
    best, *rivals = (form for form in readings if scores[form] == max(scores.values()))
    for rival in rivals:
        if not np.allclose(readings[best], readings[rival], rtol=0.02, equal_nan=True):
            gap = re.findall(r"\W+|$", example := text[days.notna()].iloc[0])[0]
            _refuse(f"Dates such as {example!r} can be read in two ways", *(f.replace("-", gap) for f in (best, rival)))
    return np.asarray(readings[best])


def _even_steps(times: Array) -> int:
    steps = np.diff(np.unique(times[np.isfinite(times)]))
    return int(np.sum(np.abs(steps / np.median(steps) - 1) < 0.15)) if steps.size else 0


def _refuse(doubt: str, one: str, other: str) -> None:
    raise InputError(f"{doubt}; give --date-format for the whole cell, such as {one!r} or {other!r}.")
