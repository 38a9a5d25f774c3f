"""A table as a field: wide, with a row for each time, or long, with a row for each value."""

import dataclasses
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate.io import cells
from sherate.io.recording import Dimension, Options, Recording, Role, choose_variable, listed, name_and_unit, role_of

_LONG_COLUMNS = 16  # at most
_FOOTER_ROWS = 8
_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_POSITION = re.compile(r"((?:(?<![^\W_])[-\u2212])?(?:\d+(?:[.,]\d+)?|\B\.\d+)(?:[eE][-+]?\d+)?)")


@dataclass
class Sheet:
    """Columns numbered from 0, under `header` if there is one. The frame's index holds line numbers."""

    frame: pd.DataFrame
    header: list[str] | None
    decimal: str
    notes: list[str]

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def title(self, column: int) -> str:
        return self.name(column) or f"column {column + 1}"

    def values(self, columns: Sequence[int]) -> Array:
        """The numbers in `columns`, as [row, column]."""
        values = np.empty((len(columns), len(self.frame)))
        for place, column in enumerate(columns):
            values[place], wrong = cells.numbers(self.frame[column], self.decimal)
            cells.refuse_cell(self.frame[column], wrong, "a number")
        return values.T


def from_data_frame(frame: pd.DataFrame, options: Options) -> Recording:
    """Read a DataFrame as its text would be read. An index that only counts the rows says nothing."""
    counted = isinstance(frame.columns, pd.RangeIndex)
    header = None if counted else [str(name) for name in frame.columns]
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
        header = [str(name or "") for name in frame.index.names] + [str(name) for name in frame.columns]
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(1, len(frame) + 1))
    return from_sheet(Sheet(frame, header, options.decimal or ".", []), options)


@np.errstate(over="ignore", invalid="ignore")  # guesses about the layout may meet any numbers
def from_sheet(sheet: Sheet, options: Options) -> Recording:
    kinds = {column: cells.kind_of_column(sheet.frame[column]) for column in sheet.frame}
    columns = [column for column, kind in kinds.items() if kind != "words" or role_of(sheet.name(column)) == "path"]
    if words := [sheet.title(column) for column in kinds if column not in columns]:
        sheet.notes.append(f"Columns of words are ignored: {listed(words)}.")
    for end in (0, -1):  # the margins of a spreadsheet
        while columns and kinds[columns[end]] == "blank" and not sheet.name(columns[end]):
            columns.pop(end)
    if len(columns) < 2 or len(sheet.frame) < 2:
        raise InputError("The table has fewer than two rows or columns of numbers; a field needs times and sites.")
    time, columns = _time_column(sheet, columns, [column for column in columns if kinds[column] == "date"])
    roles: dict[int, Role] = {c: role for c in columns if (role := role_of(sheet.name(c)))}
    if _is_long(sheet, columns, time, options):
        return _from_long(sheet, columns, roles, time, options)
    return _from_wide(sheet, columns, time, options)


def _time_column(sheet: Sheet, columns: list[int], dated: list[int]) -> tuple[int | None, list[int]]:
    """Find the times, joining them if they are spread over columns, and drop the columns that only repeat them."""
    parts = {name: column for column in columns if (name := sheet.name(column).lower()) in _DATE_PARTS}
    if not dated and parts.keys() >= {"year", "month", "day"}:
        dated = list(parts.values())
        numbers = pd.DataFrame(sheet.values(dated), sheet.frame.index, list(parts))
        sheet.frame[dated[0]] = pd.to_datetime(numbers, errors="coerce")
    elif len(dated) > 1 and cells.is_clock(sheet.frame[dated[1]]):
        day, clock = (cells.as_text(sheet.frame[column]) for column in dated[:2])
        sheet.frame[dated[0]] = (day + " " + clock).str.strip()
    named = [column for column in columns if role_of(sheet.name(column)) == "time"]
    if dated or len(named) > 1:  # beside another time, T is a temperature
        named = [column for column in named if name_and_unit(sheet.name(column))[0] != "T"]
    time = min(dated or named, key=lambda c: bool(re.search("frame|step", sheet.name(c).lower())), default=None)
    columns = [column for column in columns if column == time or column not in (*dated, *named)]
    is_index = columns[2:] and columns[0] != time and not role_of(sheet.name(columns[0]))
    if is_index and np.all(np.diff(cells.numbers(sheet.frame[columns[0]].dropna(), sheet.decimal)[0]) == 1):
        follows = time is not None or role_of(sheet.name(columns[1])) == "space"
        if follows or (len(columns) == 4 and _repeats(sheet, columns[1]) and _repeats(sheet, columns[2])):
            columns.pop(0)
    return time, columns


def _repeats(sheet: Sheet, column: int) -> bool:
    return bool(sheet.frame[column].nunique() <= 0.6 * sheet.frame[column].count())


def _is_long(sheet: Sheet, columns: list[int], time: int | None, options: Options) -> bool:
    if options.axes is not None:
        return "u" in options.axes
    if not 3 <= len(columns) <= _LONG_COLUMNS:
        return False
    repeats = [column for column in columns if _repeats(sheet, column)]
    if time is not None:
        return time in repeats and len(repeats) > 1
    keys = columns[:2]
    return len(columns) == 3 and repeats[:2] == keys and not sheet.frame[keys].dropna().duplicated().any()


def _labels(sheet: Sheet, column: int, options: Options) -> tuple[Array, str]:
    """The times or positions in a column, and their unit. Rows without one, such as totals, leave the sheet."""
    text = sheet.frame[column]
    if cells.kind_of_column(text) == "date" or (options.date_format and role_of(sheet.name(column)) != "space"):
        labels, unit = cells.seconds(text, options.date_format), "s"
        wrong = np.isnan(labels) & text.notna().to_numpy()
    else:
        (labels, wrong), unit = cells.numbers(text, sheet.decimal), name_and_unit(sheet.name(column))[1]
        if (packed := cells.packed_dates(labels)) is not None:
            labels, unit = packed, "s"
    known = np.isfinite(labels)
    last = np.flatnonzero(known).max(initial=-1)
    if last >= max(0, len(known) - 1 - _FOOTER_ROWS):
        wrong[last + 1 :] = False
    remedy = "give the dates' own --date-format" if options.date_format else "correct it, or delete the line"
    cells.refuse_cell(text, wrong, f"like the rest of {sheet.title(column)!r}", remedy)
    if not known.all():
        dropped = sheet.frame[~known].dropna(how="all").index
        if len(dropped):
            sheet.notes.append(
                f"Lines without a time or position are ignored: {listed(list(dropped))}.".replace("'", "")
            )
        sheet.frame = sheet.frame[known]
    return labels[known], unit


def _from_long(
    sheet: Sheet, columns: list[int], roles: dict[int, Role], time: int | None, options: Options
) -> Recording:
    if options.axes is not None:
        if len(options.axes) != len(columns):
            found = listed([sheet.title(column) for column in columns])
            raise InputError(f"The columns of numbers are {found}; give --axes a name for each, such as time,x,u.")
        keys = {c: role for c, name in zip(columns, options.axes, strict=True) if (role := role_of(name))}
        value = columns[options.axes.index("u")]
    else:
        keys = {c: role for c, role in roles.items() if c in columns and role != "time"}
        keys = {c: role for c, role in keys.items() if sheet.title(c) != options.variable and _repeats(sheet, c)}
        rest = [column for column in columns if column not in keys and column != time]
        keys[rest.pop(0) if time is None and rest else time or 0] = "time"
        if "space" not in keys.values() and len(rest) > 1:
            keys[min(rest, key=lambda column: sheet.frame[column].nunique())] = "space"
        # A column such as "height" holds the field itself if nothing else can.
        rest = [column for column in rest if column not in keys] or [max(keys)]
        titles = [name_and_unit(sheet.title(column))[0] for column in rest]
        value = rest[titles.index(choose_variable(titles, options.variable, "column"))]
        keys.pop(value, None)
    order = sorted(keys, key=lambda column: ("path", "time", "space").index(keys[column]))
    units = {}
    for column in order:
        if keys[column] == "path":
            sheet.frame = sheet.frame.assign(path=pd.factorize(sheet.frame[column], sort=False)[0])
            sheet.frame[column], units[column] = sheet.frame.pop("path"), ""
        else:
            labels, units[column] = _labels(sheet, column, options)
            sheet.frame = sheet.frame.copy(deep=False)
            sheet.frame[column] = _merged(labels)
    places, labels_along = zip(*(pd.factorize(sheet.frame[column], sort=True) for column in order), strict=True)
    shape = tuple(len(labels) for labels in labels_along)
    if math.prod(shape) > 100 * len(sheet.frame):
        raise InputError(
            f"The {len(sheet.frame):,} rows fill under 1% of a grid of shape {shape}; "
            "round the times and positions to a common grid, or name the columns with --axes."
        )
    require_memory("The field", 16 * math.prod(shape), "keep a part of it")
    flat = _placed(sheet, np.ravel_multi_index(places, shape), sheet.values([value])[:, 0], math.prod(shape))
    dimensions = [
        Dimension(name_and_unit(sheet.title(column))[0], keys[column], np.asarray(labels), units[column])
        for column, labels in zip(order, labels_along, strict=True)
    ]
    notes = [*sheet.notes, f"The table is long, and u is {sheet.title(value)!r}."]
    return Recording(flat.reshape(shape), dimensions, name_and_unit(sheet.name(value))[1], notes=notes, arranged=True)


def _merged(labels: Array) -> Array:
    """Make labels equal where only the last bits part them, as in 0.3 and 0.1 + 0.2."""
    distinct, inverse = np.unique(labels / 2, return_inverse=True)  # halved, so that no difference overflows
    new = np.r_[True, np.diff(distinct) > 1e-14 * np.abs(distinct).max(initial=0)][: distinct.size]
    return np.asarray(2 * distinct[new][np.cumsum(new) - 1][inverse])


def _placed(sheet: Sheet, places: Array, rows: Array, count: int) -> Array:
    """Put each row in its place. Where two disagree about one place, as when clocks go back, neither is trusted."""
    table = np.full((count, *rows.shape[1:]), np.nan)
    table[places] = rows
    if np.bincount(places).max(initial=0) > 1:
        differ = ~((table[places] == rows) | (np.isnan(table[places]) & np.isnan(rows))).reshape(len(rows), -1).all(1)
        if differ.mean() > 0.05:
            first, *_, last = sheet.frame.index[places == places[differ][0]]
            raise InputError(
                f"Lines {first} and {last} give different values for the same time; save the times with more digits, "
                "or give --dt if the rows are evenly spaced frames."
            )
        table[places[differ]] = np.nan
        if differ.any():
            sheet.notes.append(f"Times that occur twice with different values are read as missing: {differ.sum():,}.")
    return table


def _from_wide(sheet: Sheet, columns: list[int], time: int | None, options: Options) -> Recording:
    if sheet.header is None:
        _promote_first_row(sheet, columns, time)
    key = time if time is not None else columns[0] if _labels_rows(sheet, columns) else None
    columns, across, unit = _heading_labels(sheet, [column for column in columns if column != key], options)
    if key is None:
        sheet.frame = sheet.frame[~_is_remark(sheet, columns)]
        values, down = sheet.values(columns), Dimension()
        filled = np.flatnonzero(~np.isnan(values).all(axis=1))
        values = values[filled.min(initial=len(values)) : filled.max(initial=0) + 1]
    else:
        labels, label_unit = _labels(sheet, key, options)
        role = "time" if key == time else role_of(sheet.name(key))
        name = name_and_unit(sheet.name(key))[0] or "the first column"
        if role == "space" and across.role is None and across.labels is not None and options.axes is None:
            raise InputError(
                f"The corner {name[:40]!r} may name the first column or the header; "
                "give --axes x,time if each row is a site, or --axes time,x if it is a time."
            )
        values, distinct = sheet.values(columns), np.unique(labels)
        if options.dt is None or distinct.size > 0.95 * labels.size:
            values, labels = _placed(sheet, np.searchsorted(distinct, labels), values, distinct.size), distinct
        down = Dimension(name, role, labels, label_unit)
    if down.role == "time":  # so headings such as T_0.5 are temperatures
        across = dataclasses.replace(across, role="space")
    if across.labels is not None:
        order = np.argsort(across.labels, kind="stable")
        values, across = values[:, order], dataclasses.replace(across, labels=across.labels[order])
    return Recording(np.ascontiguousarray(values), [down, across], unit, notes=sheet.notes)


def _is_remark(sheet: Sheet, columns: list[int]) -> Array:
    """Rows at the end that begin with words, where there is no column of times to tell them by."""
    wrong = cells.numbers(sheet.frame[columns[0]], sheet.decimal)[1]
    data = np.flatnonzero(~wrong & sheet.frame[columns[0]].notna().to_numpy())
    return np.arange(len(wrong)) > data.max(initial=0) if wrong[data.max(initial=0) :].any() else np.zeros_like(wrong)


def _is_ruler(values: Array) -> bool:
    """Whether numbers advance in mostly equal steps, as labels do and a noisy field does not."""
    steps = np.diff(values[np.isfinite(values)])
    if steps.size < 2 or not (usual := np.median(steps)):
        return False
    return bool(np.mean(steps / usual > 0) >= 0.95 and np.mean(np.abs(steps / usual - 1) < 0.1) >= 0.6)


def _first_column(sheet: Sheet, columns: list[int]) -> Array:
    return cells.numbers(sheet.frame[columns[0]], sheet.decimal)[0]


def _labels_rows(sheet: Sheet, columns: list[int]) -> bool:
    """Whether the first column holds times or positions, and not the field's first site."""
    first, second = sheet.name(columns[0]), sheet.name(columns[1])
    if sheet.header and _POSITION.search(second):
        return _POSITION.sub("", first) != _POSITION.sub("", second) or not first
    return role_of(first) == "space" or _is_ruler(_first_column(sheet, columns))


def _promote_first_row(sheet: Sheet, columns: list[int], time: int | None) -> None:
    """Make the first row the header, if it holds the positions and nothing else."""
    row = np.array([cells.numbers(sheet.frame[column].iloc[:1], sheet.decimal)[0][0] for column in columns])
    down = _first_column(sheet, columns)
    keyed = time is None and _is_ruler(down[1:])
    if (
        keyed
        and abs((down[1] - down[0]) / (down[2] - down[1] or 1) - 1) < 0.1
        and not _stands_apart(sheet, columns, row)
    ):
        return
    if time is None and np.isfinite(row[keyed:]).all() and _is_ruler(row[keyed:]):
        sheet.header = [""] * sheet.frame.shape[1]
        for column, position in zip(columns[keyed:], row[keyed:], strict=True):
            sheet.header[column] = repr(float(position))
        sheet.frame = sheet.frame.iloc[1:]
        sheet.notes.append("The first row is evenly spaced, and is taken as the positions.")


def _stands_apart(sheet: Sheet, columns: list[int], row: Array) -> bool:
    """Whether `row` is further from the next than a first frame would be: a linear initial value is not."""
    second, third = (
        np.array([cells.numbers(sheet.frame[column].iloc[n : n + 1], sheet.decimal)[0][0] for column in columns[1:50]])
        for n in (1, 2)
    )
    return bool(np.nansum(np.abs(row[1:50] - second)) > 3 * np.nansum(np.abs(second - third)))


def _heading_labels(sheet: Sheet, columns: list[int], options: Options) -> tuple[list[int], Dimension, str]:
    """Find the field's columns, the positions (or times) in their headings, and the unit of their values."""
    names = [sheet.name(column) for column in columns]
    if all(cells.kind_of(name) == "date" for name in names):
        return columns, Dimension("the header", "time", cells.seconds(pd.Series(names), options.date_format), "s"), ""
    families: dict[tuple[str, ...], dict[int, list[str]]] = defaultdict(dict)
    for column, name in zip(columns, names, strict=True):
        parts = _POSITION.split(name[:200])
        if len(parts) > 1:
            families[tuple(parts[::2])][column] = parts[1::2]
    stems = {"".join(words).strip(" _=-") or "u": words for words, members in families.items() if len(members) > 1}
    if not stems or (len(stems) == 1 and 2 * sum(len(families[words]) for words in stems.values()) < len(columns)):
        return columns, Dimension(), ""
    largest = max(len(families[words]) for words in stems.values())
    major = [stem for stem, words in stems.items() if options.variable or 2 * len(families[words]) > largest]
    words = stems[choose_variable(major, options.variable, "set of columns")]
    members = families[words]
    if others := [name for column, name in zip(columns, names, strict=True) if column not in members]:
        sheet.notes.append(f"Columns without a position in the same form are ignored: {listed(others)}.")
    table = np.array([[float(n.replace(",", ".").replace("\u2212", "-")) for n in row] for row in members.values()])
    varying = int(np.argmax([np.unique(numbers).size for numbers in table.T]))
    if np.unique(table[:, varying]).size < len(table):
        raise InputError(f"Headings such as {sheet.name(next(iter(members)))!r} repeat a position; make each distinct.")
    after, value_unit = name_and_unit("_" + words[varying + 1])
    before = re.sub(r"[\W_]+$", "", words[varying])
    role: Role | None = "time" if before == "t" or before.lower() in ("time", "frame") else None
    unit = after.strip(" _()[]") if len(after) < 12 else ""
    return list(members), Dimension("the header", role, table[:, varying], unit), value_unit
