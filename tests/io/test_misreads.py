"""Tables that once gave a wrong field in silence, or a refusal that named the wrong cause."""

import bz2
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sherate import InputError, as_field, read_field

U = np.random.default_rng(0).normal(size=(8, 5)).round(3)
X, DAY = 0.5 * np.arange(5), 86400
WIDE = pd.DataFrame(U, pd.Index(2.0 * np.arange(8), name="time"), pd.Index(X, name="x"))
LONG = WIDE.stack().rename("u").reset_index()


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        text = table if isinstance(table, str) else table.to_csv(index=table.index.name is not None)
        (tmp_path / "a.csv").write_text(text, encoding="utf-8")
        return read_field(tmp_path / "a.csv", **options)

    return read


def assert_field(field, dt=2, x=X, u=U):
    assert_allclose(field.u, [u])
    assert field.dt == pytest.approx(dt, rel=2e-3)
    assert_allclose(field.x, x)


def timed(times, name="time"):
    return WIDE.set_axis(pd.Index(times, name=name))


def dated(start, step, form):
    return timed(pd.date_range(start, periods=8, freq=step).strftime(form))


def headed(form):
    return WIDE.set_axis([form.format(n=300 + 11 * n, x=x) for n, x in enumerate(X)], axis=1)


@pytest.mark.parametrize(
    "form", ["T (S/N: {n}, at {x}m)", "logger {n} at {x} cm", "T_{x} id {n}", "{x} m #{n}", "T{x} (serial no. {n})"]
)
def test_a_serial_number_is_not_a_position(read, form):
    assert_field(read(headed(form)))


def test_headings_without_a_sure_position(read):
    assert read(headed("T (S/N: {n})")).space_unit == "cells"
    with pytest.raises(InputError, match=r"more than one number.*--dx"):
        read(headed("probe {n} at {x}"))
    assert_field(read(headed("probe {n} at {x}"), dx=0.5))


@pytest.mark.parametrize("start", [-3, -1])
def test_brackets_are_a_spreadsheets_minus(read, start):
    def shown(number):
        return f"({-number})" if number < 0 else str(number)

    assert_field(read(WIDE.map(shown).set_axis([shown(x) for x in X + start], axis=1)), x=X + start)


@pytest.mark.parametrize(
    ("table", "form", "dt"),
    [
        (dated("2020-01-01", "15s", "%M:%S"), "%M:%S", 15),
        (timed([f"{n // 2 + 58}:{n % 2 * 30:02}" for n in range(8)]), "%M:%S", 30),
        (dated("2020-01-01", "15min", "%H:%M"), "%H:%M", 900),
        (dated("2019-05-02", "D", "%y-%m-%d"), "%y-%m-%d", DAY),
        (dated("2019-05-14", "D", "%y/%m/%d"), "%y/%m/%d", DAY),
        (dated("2019-01-01", "D", "%b-%d"), "%b-%d", DAY),
        (dated("1965-01-01", "YS", "%b-%y"), "%b-%y", 365.25 * DAY),
    ],
)
def test_times_that_read_in_two_ways_need_their_format(read, table, form, dt):
    if not table.index[0].startswith("Jan-65"):
        with pytest.raises(InputError, match="--date-format"):
            read(table)
    assert_field(read(table, date_format=form), dt)


@pytest.mark.parametrize(
    ("table", "dt"),
    [
        (dated("2020-01-01", "1500ms", "%M:%S.%f"), 1.5),
        (dated("2020-01-01", "15s", "%M:%S").rename_axis("time (mm:ss)"), 15),
        (dated("2020-01-01 23:00", "15min", "%H:%M"), 900),
        (dated("1968-12-28", "D", "%d/%m/%y"), DAY),
        (dated("1968-10-01", "MS", "%b-%y"), 30.3 * DAY),
        (dated("2019-05-28", "D", "%y-%m-%d"), DAY),
        (dated("2019-01-28", "D", "%b-%d"), DAY),
        (dated("2019-01-28", "12h", "%a, %d %B %Y %H:%M"), DAY / 2),
        (dated("2019-01-28", "12h", "%b %d, %Y %I:%M %p"), DAY / 2),
        (dated("2019-01-28", "12h", "%Y%m%dT%H%M%S"), DAY / 2),
        (timed(pd.date_range("2021-03-28", periods=8, freq="h", tz="CET").strftime("%d.%m.%Y %H:%M%z")), 3600),
        (timed(pd.to_timedelta(6 * np.arange(8), "h")), DAY / 4),
        (timed([f"2020-02-{28 + n // 4} {6 * (n % 4 + 1):02}:00" for n in range(8)]), DAY / 4),
        (timed([f"202002{28 + n // 4}{6 * (n % 4 + 1):02}00" for n in range(8)]), DAY / 4),
    ],
)
def test_times_that_read_in_one_way(read, table, dt):
    assert_field(read(table), dt)


@pytest.mark.parametrize("first", [43000, 737000.5])
def test_serial_dates_count_days(read, first):
    field = read(timed((first + np.arange(8) / 24).round(6), "Date"))
    assert (field.dt, field.time_unit) == (3600, "s")


def test_dates_in_a_rare_form_are_not_dropped(read):
    table = dated("2020-01-06", "7D", "%G-W%V-%u")
    with pytest.raises(InputError, match="--date-format"):
        read(table)
    assert_field(read(table, date_format="%G-W%V-%u"), 7 * DAY)
    assert read(timed(202001 + np.arange(8), "date")).time_unit == ""  # months, and no count of days


def test_mixed_units_of_length_are_refused(read):
    with pytest.raises(InputError, match="different units"):
        read(WIDE.set_axis(["20cm", "40cm", "60cm", "80cm", "1m"], axis=1))


def test_a_long_table_of_one_site_is_refused(read):
    with pytest.raises(InputError, match="'depth' has one value, so there is one site"):
        read(pd.DataFrame({"time": np.arange(8.0), "plot": 4, "depth": 0.2, "T": U[:, 0], "batch": 9}))


@pytest.mark.parametrize("table", [LONG, WIDE.reset_index(), headed("T_{x}").reset_index()])
def test_a_bad_first_time_is_not_a_row_of_units(read, table):
    table = table.astype(object)
    table.iloc[0, 0] = "ca. 0"
    with pytest.raises(InputError, match=r"Line 2 has 'ca\. 0'"):
        read(table)


@pytest.mark.parametrize("table", [LONG, WIDE.reset_index()])
@pytest.mark.parametrize("labels", [("north", "south"), (3, 4)])
def test_the_column_that_splits_a_table_is_named(read, table, labels):
    other = table.copy()
    other.iloc[:, -1] += 1
    with pytest.raises(InputError, match="'plot' splits the table"):
        read(pd.concat([table.assign(plot=labels[0]), other.assign(plot=labels[1])]))


def test_a_paraview_export(read):
    table = LONG.rename(columns={"x": "Points:0", "time": "Time"}).assign(**{"Points:1": 0, "Points:2": 0})
    assert_field(read(table))
    plane = pd.concat([table, table.assign(**{"Points:1": 0.5, "u": -table.u})])
    assert_field(read(plane), u=np.dstack([U, -U]))


def test_uneven_sites_keep_their_places_on_request(read):
    table = WIDE.set_axis([0, 1, 2, 3, 7.5], axis=1)
    field = read(table, uneven=True)
    assert_field(field, x=[0, 1, 2, 3, 7.5])
    assert not field.is_even
    assert "4 of 5 sites" in " ".join(read(table).notes)
    assert read(table).is_even


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_an_encoding_is_named_and_not_guessed(tmp_path, encoding):
    headed("T {x} m (°C)").to_csv(tmp_path / "a.csv", encoding=encoding)
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read_field(tmp_path / "a.csv")
    field = read_field(tmp_path / "a.csv", encoding=encoding)
    assert_field(field)
    assert (field.space_unit, field.value_unit) == ("m", "°C")
    with pytest.raises(InputError, match="Unknown encoding"):
        read_field(tmp_path / "a.csv", encoding="hex")


@pytest.mark.parametrize("library", [gzip, lzma, bz2])
def test_compressed_files(tmp_path, library):
    with library.open(tmp_path / "text", "wt") as text, library.open(tmp_path / "array", "wb") as array:
        text.write(WIDE.to_csv(lineterminator="\n"))
        np.save(array, U)
    assert_field(read_field(tmp_path / "text"))
    assert_field(read_field(tmp_path / "array", dt=2, dx=0.5))
    (tmp_path / "cut").write_bytes((tmp_path / "text").read_bytes()[:-20])
    with pytest.raises(InputError, match="Cannot read"):
        read_field(tmp_path / "cut")


def test_workbooks(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Notes": ["Calibrated in May"]}).to_excel(book, sheet_name="About", index=False)
        timed(pd.date_range("2020-01-01 22:00", periods=8, freq="h")).to_excel(book, startrow=2, startcol=1)
    assert_field(read_field(tmp_path / "a.xlsx"), 3600)
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        WIDE.to_excel(book, sheet_name="wide")
        LONG.assign(v=-LONG.u).to_excel(book, sheet_name="long", index=False)
    with pytest.raises(InputError, match="'wide', 'long'; choose with --variable"):
        read_field(tmp_path / "b.xlsx")
    assert_field(read_field(tmp_path / "b.xlsx", variable="wide"))
    assert_field(read_field(tmp_path / "b.xlsx", variable="long/v"), u=-U)


@pytest.mark.parametrize(
    ("start", "step", "form", "dt"),
    [
        ("2021-01-01 20:00", "h", "%Y%m%d%H", 3600),
        ("2021-09-01", "MS", "%Y%m", 30.3 * DAY),
        ("2021-12-28", "D", "%Y%j", DAY),
        ("2009-01-28", "D", "%y%m%d", DAY),
        ("2021-01-01", "10min", "%H%M", 600),
        ("2021-01-01", "10min", "%H%M%S", 600),
        ("2021-01-01", "10min", "%H.%M", 600),
    ],
)
def test_the_carry_of_a_clock_is_not_a_gap(read, start, step, form, dt):
    with pytest.raises(InputError, match=r"digits of a date or a clock.*--date-format"):
        read(dated(start, step, form))
    assert_field(read(dated(start, step, form), date_format=form), dt)


@pytest.mark.parametrize(("start", "name"), [(20, "time (s)"), (70, "time")])
def test_a_gap_is_not_the_carry_of_a_clock(read, start, name):
    field = read(timed(start + np.array([0, 10, 20, 30, 80, 90, 100, 110]), name))
    assert_field(field, 10, u=np.r_[U[:4], np.full((4, 5), np.nan), U[4:]])


@pytest.mark.parametrize("counter", ["frame", "Scan", "Nr"])
def test_a_count_of_the_rows_gives_way_to_the_times(read, counter):
    field = read(WIDE.rename_axis("Temps (ms)").reset_index().rename_axis(counter))
    assert_field(field)
    assert field.time_unit == "ms"


def test_units_tell_time_from_space(read):
    assert_field(read(WIDE.T.rename_axis("r (mm)").add_suffix(" s")))
    with pytest.raises(InputError, match=r"corner 'r'.*--axes"):
        read(WIDE.T.rename_axis("r (mm)"))


def test_unknown_names_of_a_long_table_are_not_taken_in_order(read):
    table = LONG[["x", "time", "u"]].set_axis(["Diepte", "Tijd", "Waarde"], axis=1)
    with pytest.raises(InputError, match="--axes"):
        read(table)
    assert_field(read(table, axes="x,time,u"))


def test_named_columns_are_sites_only_if_the_user_says_so(read):
    table = WIDE.set_axis(["air", "soil", "rh", "wind", "rain"], axis=1)
    with pytest.raises(InputError, match=r"'air'.*no positions.*--dx"):
        read(table)
    assert_field(read(table, dx=0.5))


def test_a_row_of_depths_is_not_passed_over_for_the_channels_numbers(read):
    text = "depth,0,0.5,1,1.5,2\n" + WIDE.set_axis([f"T{n}" for n in range(5)], axis=1).to_csv()
    with pytest.raises(InputError, match="--dx"):
        read(text)


def test_a_range_with_a_step_holds_times():
    assert_field(as_field(WIDE.set_axis(pd.RangeIndex(0, 16, 2))))


@pytest.mark.parametrize("code", [9.96921e36, -3.4e38, -9.99e33, -999.25])
def test_fill_values_as_they_are_printed(read, code):
    assert_field(read(WIDE.where(U < 1, code)), u=np.where(U < 1, U, np.nan))


def test_vast_values_among_their_like_are_data(read):
    assert_field(read(1e33 * WIDE), u=1e33 * U)


def logged(step="10s", frames=60, seed=1):
    walks = np.random.default_rng(seed).normal(size=(frames, 5)).cumsum(axis=0).round(3)
    return pd.DataFrame(walks, pd.date_range("2021-01-01", periods=frames, freq=step, name="time"), WIDE.columns)


def laid_out(table, layout):
    return table.stack().rename("u").reset_index() if layout == "long" else table.reset_index()


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize(("delay", "every", "level"), [("5s", 1, 100), ("2s", 1, 10), ("5s", 6, 100)])
def test_quantities_that_take_turns_are_not_one_field(read, layout, delay, every, level):
    oxygen = logged(seed=2).shift(freq=delay)[::every] + level
    table = pd.concat([laid_out(logged(), layout).assign(var="temp"), laid_out(oxygen, layout).assign(var="oxy")])
    for rows in table, table.sort_values("time"):
        with pytest.raises(InputError, match="'var' splits the table into 'temp', 'oxy'; keep the rows of one"):
            read(rows)


@pytest.mark.parametrize("layout", ["long", "wide"])
def test_weekdays_and_flags_do_not_split_a_field(read, layout):
    field = logged("D")
    field.iloc[[3, 8, 22, 24, 41, 57]] = -999
    table = laid_out(field, layout)
    table = table.assign(weekday=table["time"].dt.day_name(), flag=np.where(table.iloc[:, -1] == -999, "lost", "good"))
    assert_field(read(table), DAY, u=field.where(field > -999))


def test_the_time_of_day_does_not_split_a_daily_cycle(read):
    field = logged("6h") / 100 + np.resize([0, 5, 9, 4], 60)[:, None]
    table = laid_out(field, "long")
    assert_field(read(table.assign(clock=table["time"].dt.time, time=table["time"].dt.date)), DAY / 4, u=field)


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize(
    ("start", "step", "form", "options"),
    [
        ("10:00", "30min", "%I:%M:%S", {}),
        ("15:00", "-30min", "%I:%M:%S", {}),
        ("10:00", "30min", "%I:%M", {"date_format": "%H:%M"}),
        ("10:00", "30min", "%I:%M", {"date_format": "%I:%M"}),
        ("10:00", "30min", "%I:%M", {"dt": 1800}),
        ("00:00", "2h", "%Y-%m-%d %I:%M", {}),
        ("11:00", "1h", "%d.%m.%Y %I:%M", {}),
    ],
)
def test_a_twelve_hour_clock_needs_am_or_pm(read, layout, start, step, form, options):
    with pytest.raises(InputError, match="12-hour clock without AM or PM"):
        read(laid_out(dated(f"2021-01-20 {start}", step, form), layout), **options)


def test_a_morning_is_not_a_twelve_hour_clock(read):
    morning = laid_out(dated("2021-01-20 09:00", "30min", "%H:%M:%S"), "long")
    for rows in morning, morning[::-1], morning.sort_values(["x", "time"]), morning.sample(frac=1, random_state=0):
        assert_field(read(rows), 1800)


def test_a_footer_far_down_does_not_change_the_numbers_above_it(read):
    """pandas takes a large file in pieces, and only the last of them holds text."""
    header = "t;" + ";".join(map(str, range(600))) + "\n"
    rows = "".join(f"{2 * n}{';1,125' * 600}\n" for n in range(1100))
    assert_field(read(header + rows + "Total;none yet\n"), x=np.arange(600), u=np.full((1100, 600), 1.125))


def test_a_rounded_copy_of_u_does_not_split_it(read):
    table = laid_out(logged(frames=400), "long")
    assert_field(read(table.assign(v=(10 * table["u"]).round()), variable="u"), 10, u=logged(frames=400))
