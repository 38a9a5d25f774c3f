"""A table as a field: wide, with a row for each time, or long, with a row for each value."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate.io import cells, dates
from sherate.io.recording import Dimension, Options, Recording, Role, choose_variable, listed, name_and_unit, role_of
from sherate.io.units import role_of_unit, seconds_in

_LONG_COLUMNS, _FOOTER_ROWS = 16, 8  # at most
_MOST_CLASHES = 0.05  # share of rows that may disagree about one time, as when clocks go back
_ROUGHER = 3  # one field changes no more in one step than in several, so this ratio is far from chance
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_SERIAL_DAYS = (15e3, 80e3), (70e4, 76e4), (24e5, 25e5)  # the day counts of spreadsheets, MATLAB and astronomers
_POSITION = re.compile(r"((?:(?<![^\W_])[-\u2212])?(?:\d+(?:[.,]\d+)?|\B\.\d+)(?:[eE][-+]?\d+)?)")
_LENGTH = re.compile(r"[ _]?([kcdmunµμ]?m|ft|in)(?![^\W_])")
_FRAMES = re.compile("(?i)frame|step")
_IDENTITY = re.compile(r"(?i)(?:^|[\W_])(?:id|s/?n|serial(?: no| number)?|index|record)[\W_]*$|^#$")


@dataclass
class Sheet:
    """Columns numbered from 0, under `header` if there is one. The frame's index holds line numbers."""

    frame: pd.DataFrame
    header: list[str] | None
    decimal: str
    notes: list[str]

    @cached_property
    def roles(self) -> dict[int, Role]:
        return {column: role for column, name in enumerate(self.header or ()) if (role := role_of(name))}

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def title(self, column: int) -> str:
        return name_and_unit(self.name(column))[0] or f"column {column + 1}"

    def numbers(self, column: int) -> Array:
        return cells.numbers(self.frame[column], self.decimal)[0]

    def repeats(self, column: int) -> bool:
        """Whether its entries occur about twice or more, as the labels of a long table do."""
        return bool(self.frame[column].nunique() <= 0.6 * self.frame[column].count())

    def counts_rows(self, column: int) -> bool:
        return bool(np.all(np.diff(self.numbers(column)[:1000]) == 1))

    def values(self, columns: list[int]) -> Array:
        """The numbers in `columns`, as [row, column]. Any other cell is refused."""
        frame = self.frame[columns]
        for column, text in frame.select_dtypes(exclude="number").items():
            values, wrong = cells.numbers(text, self.decimal)
            cells.refuse_cell(text, wrong, "a number")
            frame.isetitem(columns.index(column), values)
        return np.asarray(frame.to_numpy(float, na_value=np.nan))


def from_data_frame(frame: pd.DataFrame, options: Options) -> Recording:
    """Read a DataFrame as its text would be read. An index that only counts the rows says nothing."""
    header = None if isinstance(frame.columns, pd.RangeIndex) else [str(name) for name in frame.columns]
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name or frame.index.step != 1:
        header = [str(name or "") for name in frame.index.names] + [str(name) for name in frame.columns]
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1)).copy()
    return from_sheet(Sheet(frame, header, options.decimal or ".", []), options)


@np.errstate(over="ignore", invalid="ignore")  # a test of the layout may meet any numbers
def from_sheet(sheet: Sheet, options: Options) -> Recording:
    kinds = dict.fromkeys(sheet.frame, "number")
    kinds |= {c: cells.kind_of_column(text) for c, text in sheet.frame.select_dtypes(exclude="number").items()}
    roles = sheet.roles
    words = {c for c in kinds if kinds[c] == "words" or (c not in roles and _IDENTITY.search(sheet.name(c)))}
    if options.dt is None and "date" not in kinds.values() and "time" not in map(roles.get, kinds.keys() - words):
        words -= {c for c in roles if roles[c] == "time"}  # dates in a rare form, which need --date-format
    columns = [column for column in kinds if column not in words or roles.get(column) == "path"]
    if ignored := [sheet.title(column) for column in sorted(kinds.keys() - columns)]:
        sheet.notes.append(f"Columns of words or identifiers are ignored: {listed(ignored)}.")
    for end in (0, -1):  # the margins of a spreadsheet
        while columns and not sheet.name(columns[end]) and cells.kind_of_column(sheet.frame[columns[end]]) == "blank":
            columns.pop(end)
    if len(columns) < 2 or len(sheet.frame) < 2:
        raise InputError("The table has fewer than two rows or columns of numbers; a field needs times and sites.")
    time, columns = _time_column(sheet, columns, [column for column in columns if kinds[column] == "date"])
    if columns[2:] and sheet.counts_rows(columns[0]) and _labels_follow(sheet, columns, time):
        time = None if time == columns.pop(0) else time
    is_long = "u" in options.axes if options.axes else _is_long(sheet, columns, time)
    return (_from_long if is_long else _from_wide)(sheet, columns, time, options)


def _time_column(sheet: Sheet, columns: list[int], dated: list[int]) -> tuple[int | None, list[int]]:
    """Find the times, joining them if they are spread over columns, and drop the columns that only repeat them."""
    parts = {name: column for column in columns if (name := sheet.name(column).lower()) in _DATE_PARTS}
    if not dated and parts.keys() >= {"year", "month", "day"}:
        dated = list(parts.values())
        numbers = pd.DataFrame(sheet.values(dated), sheet.frame.index, list(parts))
        sheet.frame[dated[0]] = pd.to_datetime(numbers, errors="coerce")
    elif len(dated) > 1 and (clock := cells.as_text(sheet.frame[dated[1]])).str.match(r"\d+:").mean() > 0.5:
        day = cells.as_text(sheet.frame[dated[0]]).str.removesuffix(" 00:00:00")  # as a workbook holds a date
        sheet.frame[dated[0]] = (day + " " + clock).str.strip()
    named = [column for column in columns if sheet.roles.get(column) == "time"]
    if dated or len(named) > 1:  # beside another time, T is a temperature
        named = [column for column in named if sheet.title(column) != "T"]
    time = min(dated or named, key=lambda column: bool(_FRAMES.search(sheet.name(column))), default=None)
    for column in set(dated) - {time}:
        del sheet.frame[column]
    return time, [column for column in columns if column == time or column not in (*dated, *named)]


def _labels_follow(sheet: Sheet, columns: list[int], time: int | None) -> bool:
    """Whether other columns label the rows, so that a first one which counts them says nothing."""
    first, second, third, *rest = columns
    is_frames = time is None or (time == first and _FRAMES.search(sheet.name(first)))
    if is_frames and re.fullmatch(r"\D+", sheet.name(second)) and _is_ruler(sheet.numbers(second)):
        return True
    if first == time or first in sheet.roles:
        return False
    return time is not None or second in sheet.roles or (len(rest) == 1 and all(map(sheet.repeats, (second, third))))


def _is_long(sheet: Sheet, columns: list[int], time: int | None) -> bool:
    roles, keys = sheet.roles, columns[:2]
    if time is None:
        return len(columns) == 3 and all(map(sheet.repeats, keys)) and not sheet.frame[keys].dropna().duplicated().any()
    numbered = [column for column in columns if column not in roles and _POSITION.search(sheet.name(column))]
    if not 3 <= len(columns) <= _LONG_COLUMNS or 2 * len(numbered) > len(columns):
        return False
    if set(columns) - {time, *roles} and any(roles.get(c) == "space" and sheet.repeats(c) for c in columns):
        return True
    return sheet.repeats(time) and sum(map(sheet.repeats, columns)) > 1


def _to_labels(sheet: Sheet, column: int, options: Options) -> str:
    """Turn a column of times or positions into numbers, and return their unit. Rows without one leave the sheet."""
    text, name, unit = sheet.frame[column], sheet.name(column).lower(), "s"
    form = options.date_format or ("%H:%M" if "hh:mm" in name or options.dt else "%M:%S" if "mm:ss" in name else None)
    if text.dtype.kind in "Mm":
        labels, wrong = (text - text.min()).dt.total_seconds().to_numpy(), np.zeros(len(text), bool)
    elif cells.kind_of_column(text) == "date" or (options.date_format and role_of(name) != "space"):
        labels = dates.seconds(cells.as_text(text), form)
        wrong = np.isnan(labels) & text.notna().to_numpy()
    else:
        (labels, wrong), unit = cells.numbers(text, sheet.decimal), name_and_unit(sheet.name(column))[1]
        if (packed := dates.unpacked(labels)) is not None:
            labels, unit = dates.seconds(packed, None), "s"
        elif not unit and "date" in name and any(low < np.fmin.reduce(labels) < high for low, high in _SERIAL_DAYS):
            exact, unit = 86400 * (labels - np.fmin.reduce(labels)), "s"  # six decimals of a day are 0.09 s
            labels = np.rint(exact) if np.allclose(exact, np.rint(exact), 0, 0.09, equal_nan=True) else exact
    if not (known := np.isfinite(labels)).all():
        if options.date_format or not known.any():
            cells.refuse_cell(text, wrong & ~_is_footer(known), "a time in a known form", "give its own --date-format")
        cells.refuse_cell(text, wrong & ~_is_footer(known), f"like the rest of {sheet.title(column)!r}")
        if dropped := list(sheet.frame[~known].dropna(how="all").index):
            sheet.notes.append(f"Lines without a time or position are ignored: {listed(dropped)}.".replace("'", ""))
        sheet.frame, labels = sheet.frame[known].copy(), labels[known]
    sheet.frame[column] = pd.Series(labels, sheet.frame.index, copy=False)
    return unit


def _is_footer(is_data: Array) -> Array:
    last = np.flatnonzero(is_data).max(initial=-1)
    return np.asarray((np.arange(len(is_data)) > last) & (last >= max(0, len(is_data) - 1 - _FOOTER_ROWS)))


def _long_columns(
    sheet: Sheet, columns: list[int], time: int | None, options: Options
) -> tuple[dict[int, Role], list[int]]:
    """The columns that label a row, with their roles, and those that may hold u."""
    if options.axes is not None:
        if len(options.axes) != len(columns):
            found = listed([sheet.title(column) for column in columns])
            raise InputError(f"The columns of numbers are {found}; give --axes a name for each, such as time,x,u.")
        keys = {c: role for c, name in zip(columns, options.axes, strict=True) if (role := role_of(name))}
        return keys, [columns[options.axes.index("u")]]
    if sheet.header and time is None and not sheet.roles:
        raise InputError(f"No column of {listed(sheet.header)} is known as time; name them, as in --axes x,time,u.")
    rest = [c for c in columns if c != time and sheet.title(c) != options.variable]
    keys = {c: role for c, role in sheet.roles.items() if c in rest and role != "time" and sheet.repeats(c)}
    keys[next((c for c in rest if c not in keys), columns[0]) if time is None else time] = "time"
    varying = [c for c in rest if c not in keys and np.any(sheet.numbers(c) != sheet.numbers(c)[0])]
    if "space" not in keys.values() and len(varying) + bool(options.variable) > 1:
        keys[min(varying, key=lambda column: sheet.frame[column].nunique())] = "space"
    # A column such as "height" holds the field itself if nothing else can.
    return keys, [c for c in columns if c not in keys and (c in varying or c not in rest)] or [max(keys)]


def _from_long(sheet: Sheet, columns: list[int], time: int | None, options: Options) -> Recording:
    keys, values = _long_columns(sheet, columns, time, options)
    order = sorted(keys.keys() - values, key=lambda column: (("path", "time", "space").index(keys[column]), column))
    units = {column: _to_labels(sheet, column, options) for column in order if keys[column] != "path"}
    if paths := [column for column in order if keys[column] == "path"]:
        sheet.frame = sheet.frame.dropna(subset=paths)
    places, along = zip(*(_distinct(sheet.frame[column], keys[column]) for column in order), strict=True)
    shape = tuple(map(len, along))
    sites = {sheet.title(c): size for c, size in zip(order, shape, strict=True) if keys[c] == "space"}
    if set(sites.values()) == {1}:
        raise InputError(f"The column {min(sites)!r} has one value, so there is one site; a field needs several.")
    if not 0 < math.prod(shape) <= 100 * len(sheet.frame):
        raise InputError(
            f"The {len(sheet.frame):,} rows fill under 1% of a grid of shape {shape}; "
            "round the times and positions to a common grid, or name the columns with --axes."
        )
    require_memory("The field", 16 * math.prod(shape), "keep a part of it")
    titles = [sheet.title(column) for column in values]
    value = values[titles.index(choose_variable(titles, None if options.axes else options.variable, "column"))]
    _require_one_series(sheet, {column: keys[column] for column in order}, [value])
    flat = _placed(sheet, np.ravel_multi_index(places, shape), sheet.values([value]), math.prod(shape))
    dimensions = [Dimension(sheet.title(c), keys[c], at, units.get(c, "")) for c, at in zip(order, along, strict=True)]
    notes = [*sheet.notes, f"The table is long, and u is {sheet.title(value)!r}."]
    return Recording(flat.reshape(shape), dimensions, name_and_unit(sheet.name(value))[1], notes=notes, arranged=True)


def _distinct(column: cells.Column, role: Role) -> tuple[Array, Array]:
    """Each row's place among the labels, and the labels. Rounding does not part 0.3 from 0.1 + 0.2."""
    places, labels = pd.factorize(column.to_numpy(), size_hint=1024)  # by default it makes room for every row
    if role == "path":
        return places, np.arange(len(labels))
    ordered = np.sort(labels)
    kept = ordered[np.diff(ordered / 2, prepend=-np.inf) > 1e-14 * np.abs(labels / 2).max(initial=0)]
    return places if np.array_equal(kept, labels) else (np.searchsorted(kept, labels, "right") - 1)[places], kept


def _placed(sheet: Sheet, places: Array, rows: Array, count: int) -> Array:
    """Put each row in its place. Where two disagree about one place, as when clocks go back, neither is trusted."""
    table = np.full((count, rows.shape[1]), np.nan)
    table[places] = rows
    if np.bincount(places).max(initial=0) < 2:
        return table
    differ = ~np.isclose(table[places], rows, rtol=0, atol=0, equal_nan=True).all(axis=1)
    if differ.mean() > _MOST_CLASHES:
        first, *_, last = sheet.frame.index[places == places[differ][0]]
        raise InputError(
            f"Lines {first} and {last} give different values for the same time; save the times with more digits, "
            "or give --dt if the rows are evenly spaced frames."
        )
    table[places[differ]] = np.nan
    if differ.any():
        sheet.notes.append(f"Times that occur twice with different values are read as missing: {differ.sum():,}.")
    return table


def _require_one_series(sheet: Sheet, keys: dict[int, Role], values: list[int]) -> None:
    """Refuse a table that another column splits into series, which either share their times or take turns.

    Series that take turns come back at even intervals, as a flag does not; and there u is far nearer to the series'
    own last value than to the row before, as it is not on the same weekday.
    """
    time, *site = sorted(keys, key=lambda column: keys[column] != "time")
    spare = sheet.frame.columns.difference([*keys, *values])
    for column in (column for column in spare if sheet.frame[column].nunique() > 1 and sheet.repeats(column)):
        u = pd.DataFrame(sheet.values(values), sheet.frame.index).mean(axis=1)
        rows = sheet.frame[[*keys, column]].assign(u=u, all=0).dropna(subset="u").sort_values(time, kind="stable")
        last, own = (rows.groupby([*site, by], dropna=False)[[time, "u"]].diff().abs() for by in ("all", column))
        share = (last["u"][last[time] == 0] > 0).any() and not (own[time] == 0).any()
        back = own[time] > last[time]
        jumps = last["u"][back].median() > _ROUGHER * own["u"][back].median()
        if share or (jumps and rows[back].groupby(column)[time].unique().map(_is_ruler).mean() >= 0.5):
            other = "name it 'path' for independent runs, or 'y' for a direction of space"
            raise InputError(
                f"The column {sheet.title(column)!r} splits the table into {listed(rows[column].unique())}; keep the "
                f"rows of one, or {other if share else 'delete the column if all its rows are of one field'}."
            )


def _from_wide(sheet: Sheet, columns: list[int], time: int | None, options: Options) -> Recording:
    if sheet.header is None and time is None:
        _promote_first_row(sheet, columns)
    key = time if time is not None else columns[0] if _labels_rows(sheet, columns) else None
    columns, across, unit = _heading_labels(sheet, [column for column in columns if column != key], options)
    if key is None:
        first, wrong = cells.numbers(sheet.frame[columns[0]], sheet.decimal)
        footer = _is_footer(np.isfinite(first))
        sheet.frame = sheet.frame[~(footer & wrong[footer].any())]
        values, down = sheet.values(columns), Dimension()
        filled = np.flatnonzero(~np.isnan(values).all(axis=1))
        values = values[filled.min(initial=len(values)) : filled.max(initial=0) + 1]
    else:
        label_unit, labels = _to_labels(sheet, key, options), sheet.numbers(key)
        role = "time" if key == time else role_of(sheet.name(key)) or role_of_unit(label_unit)
        if role == "space" and across.role is None and across.labels is not None and options.axes is None:
            raise InputError(
                f"The corner {sheet.title(key)[:40]!r} may name the first column or the header; "
                "give --axes x,time if each row is a site, or --axes time,x if it is a time."
            )
        values, (distinct, places) = sheet.values(columns), np.unique(labels, return_inverse=True)
        if options.dt is None or distinct.size > (1 - _MOST_CLASHES) * labels.size:  # or else frames with rounded times
            _require_one_series(sheet, {key: "time"}, columns)
            if not np.array_equal(distinct, labels):
                values, labels = _placed(sheet, places, values, distinct.size), distinct
        down = Dimension(sheet.title(key), role, labels, label_unit)
    if down.role == "time":  # so headings such as T_0.5 are temperatures
        across = replace(across, role="space")
    return Recording(values, [down, across], unit, notes=sheet.notes)


def _is_ruler(values: Array) -> bool:
    """Whether numbers advance in mostly equal steps, as labels do and a noisy field does not."""
    steps = np.diff(values[np.isfinite(values)])
    usual = np.median(steps) if steps.size > 1 else 0
    return bool(usual and np.mean(steps / usual > 0) >= 0.95 and np.mean(np.abs(steps / usual - 1) < 0.1) >= 0.6)


def _labels_rows(sheet: Sheet, columns: list[int]) -> bool:
    """Whether the first column holds times or positions, and not the field's first site."""
    first, second = (_signed(sheet.name(column)) for column in columns[:2])
    if _POSITION.search(second):
        return _POSITION.sub("", first) != _POSITION.sub("", second) or not first
    return role_of(first) == "space" or _is_ruler(sheet.numbers(columns[0]))


def _promote_first_row(sheet: Sheet, columns: list[int]) -> None:
    """Make the first row the header, if it holds the positions and is not a linear initial value."""
    top = np.array([cells.numbers(sheet.frame[column].iloc[:3], sheet.decimal)[0] for column in columns]).T
    keyed = _is_ruler(sheet.numbers(columns[0])[1:])
    if keyed and abs((top[1, 0] - top[0, 0]) / (top[2, 0] - top[1, 0] or 1) - 1) < 0.1:
        first_change, second_change = np.nansum(np.abs(np.diff(top[:, 1:], axis=0)), axis=1)
        if first_change <= 3 * second_change:
            return
    if np.isfinite(top[0, keyed:]).all() and _is_ruler(top[0, keyed:]):
        positions = dict(zip(columns[keyed:], map(repr, top[0, keyed:].tolist()), strict=True))
        sheet.header, sheet.frame = [positions.get(column, "") for column in sheet.frame], sheet.frame.iloc[1:].copy()
        sheet.notes.append("The first row is evenly spaced, and is taken as the positions.")


def _signed(heading: str) -> str:
    """A spreadsheet shows -1.5 as (1.5)."""
    return re.sub(r"^\(([\d.,]+)\)$", r"-\1", heading[:200])


def _heading_labels(sheet: Sheet, columns: list[int], options: Options) -> tuple[list[int], Dimension, str]:
    """Find the field's columns, in the order of the positions (or times) in their headings, and the unit of u."""
    names = {column: sheet.name(column) for column in columns}
    if all(cells.kind_of(name) == "date" for name in names.values()):
        times = dates.seconds(pd.Series(list(names.values())), options.date_format)
        return [columns[n] for n in np.argsort(times)], Dimension("the header", "time", np.sort(times), "s"), ""
    # A family is the headings with the same words around their numbers: "T_5cm" has ("T_", "cm") and [5].
    families: dict[tuple[str, ...], dict[int, list[float]]] = defaultdict(dict)
    for column, parts in ((column, _POSITION.split(_signed(name))) for column, name in names.items()):
        families[tuple(parts[::2])][column] = [float(n.replace(",", ".").replace("\u2212", "-")) for n in parts[1::2]]
    units = {(words[0], length[1]) for words in families if words[1:] and (length := _LENGTH.match(words[1]))}
    if len(dict(units)) < len(units):
        raise InputError("The positions in the headings are in different units of length; give them all in one.")
    sizes = {words: len(members) for words, members in families.items() if len(words) > 1 and len(members) > 1}
    if not sizes or (len(sizes) == 1 and 2 * sum(sizes.values()) < len(columns)):
        if columns[1:] and not (options.dx or options.axes) and any(len(name) > 1 for name in names.values()):
            raise InputError(f"The headings {listed([*names.values()])} give no positions; for even sites, give --dx.")
        return columns, Dimension(), ""
    least = 0 if options.variable else max(sizes.values()) / 2
    stems = {"".join(words).strip(" _=-") or "u": words for words in sizes if sizes[words] > least}
    words = stems[choose_variable(list(stems), options.variable, "set of columns")]
    if others := [name for column, name in names.items() if column not in families[words]]:
        sheet.notes.append(f"Columns without a position in the same form are ignored: {listed(others)}.")
    members, table = list(families[words]), np.array(list(families[words].values())).T  # [number in heading, column]
    varying = [n for n, numbers in enumerate(table) if np.ptp(numbers) and not _IDENTITY.search(words[n])]
    varying = [n for n in varying if _LENGTH.match(words[n + 1])] or varying
    if len(varying) != 1 or np.unique(table[varying[0]]).size < len(members):
        if varying and options.dx is None:
            raise InputError(
                f"Headings such as {names[members[0]]!r} hold more than one number that may be the position, or repeat "
                "one; leave one distinct number in each, or give --dx if the columns are evenly spaced and in order."
            )
        return members, Dimension(), ""
    (at,), order = varying, np.argsort(table[varying[0]])
    after, value_unit = name_and_unit("_" + words[at + 1])
    unit = length[1] if (length := _LENGTH.match(words[at + 1])) else after.strip(" _()[]") * (len(after) < 12)
    role: Role | None = "time" if seconds_in(unit) or re.fullmatch(r"(t|(?i:time|frame))[\W_]*", words[at]) else None
    return [members[n] for n in order], Dimension("the header", role, table[at][order], unit), value_unit
