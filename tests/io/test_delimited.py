"""Text as people save it gives the same field as a clean file."""

from itertools import count

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sherate import InputError
from sherate.io.fields import as_field, read_field

U = np.random.default_rng(0).normal(size=(30, 6)).round(4)
T, X = 0.25 * np.arange(30), 0.5 * np.arange(6) - 1
WIDE = pd.DataFrame(U, pd.Index(T, name="t"), pd.Index(X, name="x"))
LONG = WIDE.stack().rename("u").reset_index()
DATES = pd.date_range("2021-03-03 20:00", periods=30, freq="30min", name="dateTime")
DATED = WIDE.set_axis(DATES).set_axis([f"wtr_{x}" for x in X], axis=1)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "field.dat").write_bytes(text.encode(encoding))
        return read_field(tmp_path / "field.dat", **options)

    return read


def assert_clean(field, dt=0.25, dx=0.5, u=U):
    assert_allclose(field.u, [u])
    assert_allclose([field.dt, field.dx], [dt, dx])


def with_line(text, number, line):
    lines = text.splitlines()
    return "\n".join([*lines[:number], line, *lines[number:]])


HABITS = {
    "clean": lambda text: text,
    "tabs and CRLF": lambda text: text.replace(",", "\t").replace("\n", "\r\n"),
    "spaces": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "decimal comma": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal comma": lambda text: '"' + text.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "byte-order mark": lambda text: "\ufeff" + text,
    "title": lambda text: "Run 7, at 20 °C\n\nCreated,2024-01-01\n" + text,
    "comments": lambda text: with_line("# dx = 0.5\n# " + text, 9, "# a, b, c, d, e, f, g, h, i"),
    "empty rows": lambda text: with_line(with_line(text, 5, ""), 12, ",,") + "\n,,\n\n",
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "empty first column": lambda text: "," + text.replace("\n", "\n,"),
    "joined files": lambda text: with_line(text, 9, text.splitlines()[0]),
    "footer": lambda text: text + "Mean,1,2\nEnd of record\n",
    "newest first": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "a row twice": lambda text: with_line(text, 9, text.splitlines()[8]),
    "minus signs": lambda text: text.replace(",-", ",\u2212"),
}


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("layout", ["wide", "long", "dated"])
def test_habits_of_saving(read, layout, habit):
    text = {"wide": WIDE.to_csv, "long": lambda: LONG.to_csv(index=False), "dated": DATED.to_csv}[layout]()
    assert_clean(read(HABITS[habit](text)), dt=1800 if layout == "dated" else 0.25)


def matrix(rows):
    return pd.DataFrame(rows).to_csv(header=False, index=False)


@pytest.mark.parametrize(
    ("text", "dt", "dx"),
    [
        (matrix(U), 1, 1),
        (matrix(np.c_[T, U]), 0.25, 1),
        (matrix(np.r_[[X], U]), 1, 0.5),
        (matrix(np.r_[[[0, *X]], np.c_[T, U]]), 0.25, 0.5),
        (WIDE.rename_axis(None).to_csv(), 0.25, 0.5),
        (WIDE.to_csv(index_label=False), 0.25, 0.5),
        (WIDE.reset_index().to_csv(), 0.25, 0.5),
        (WIDE.T.add_prefix("t=").to_csv(), 0.25, 0.5),
        (LONG.rename(columns={"u": "T"}).to_csv(index=False), 0.25, 0.5),
        (LONG.set_axis(["Zeit", "Ort", "Wert"], axis=1).to_csv(), 0.25, 0.5),
        (LONG.assign(t=LONG.t + LONG.x / 3 - LONG.x / 3).to_csv(index=False), 0.25, 0.5),
        (DATED.to_csv(date_format="%Y%m%d%H%M"), 1800, 0.5),
        ("year,month,day,hour,minute" + DATED.to_csv(date_format="%Y,%m,%d,%H,%M")[8:].replace('"', ""), 1800, 0.5),
        (WIDE.set_axis(DATES).T.to_csv(), 1800, 0.5),
        (WIDE.iloc[:, [3, 0, 5, 1, 2, 4]].to_csv(), 0.25, 0.5),
        (WIDE.set_axis(list("ABCDEF"), axis=1).to_csv(), 0.25, 1),
        (WIDE.set_axis([f"T2m_{10 * n}cm" for n in range(6)], axis=1).to_csv(), 0.25, 10),
        (WIDE.add_prefix("x=").assign(battery=12.5, site="north").to_csv(), 0.25, 0.5),
        (LONG.to_csv(index=False, header=False), 0.25, 0.5),
        (LONG.sample(frac=1, random_state=0)[["u", "x", "t"]].to_csv(index=False), 0.25, 0.5),
        (LONG.assign(lake="Blue").set_axis(["Time", "r", "height", "lake"], axis=1).to_csv(), 0.25, 0.5),
    ],
    ids=count(),
)
def test_layouts(read, text, dt, dx):
    assert_clean(read(text), dt, dx)


def test_a_first_row_of_data_stays_data(read):
    linear, gappy = np.r_[[X], X + U[1:] / 100], U.copy()
    gappy[0, 0] = gappy[9] = np.nan
    assert_clean(read(matrix(np.c_[T, linear])), 0.25, 1, linear)
    assert_clean(read(matrix(gappy)), 1, 1, gappy)
    assert_clean(read(pd.DataFrame(gappy).to_csv(header=False, index=False, na_rep="#DIV/0!")), 1, 1, gappy)


def test_a_long_outage_does_not_hide_the_tabs(read):
    table = DATED.copy()
    table.iloc[5:25] = table.iloc[2, 1] = np.nan
    assert_clean(read(table.to_csv(sep="\t")), 1800, u=table.to_numpy())


def test_headings_can_show_that_a_comma_is_decimal(read):
    text = (DATED + 5).to_csv(sep="\t", float_format="%.3f").replace(".", ",")
    assert_allclose(read(text).u[0], U + 5, atol=6e-4)


def test_data_frames_are_read_as_their_text_is():
    assert_clean(as_field(WIDE))
    assert_clean(as_field(LONG))
    assert_clean(as_field(DATED.tz_localize("UTC")), 1800)
    assert_clean(as_field(pd.DataFrame(U)), 1, 1)


def test_long_tables_hold_paths_and_planes(read):
    paths = pd.concat([LONG.assign(run="a"), LONG.assign(run="b", u=-LONG.u)])
    assert_allclose(read(paths.to_csv(index=False)).u, [U, -U])
    plane = pd.concat([LONG.assign(y=0), LONG.assign(y=0.5, u=-LONG.u)])
    assert_allclose(read(plane.to_csv(index=False)).u[0], np.dstack([U, -U]))
    assert_clean(read(matrix(LONG[["x", "u", "t"]]), axes="x,u,time"))


def test_units_come_from_headings_or_from_a_row_of_their_own(read):
    text = LONG.to_csv(index=False, header=False)
    for header in "Time (ms),x [mm],u / °C\n", "time,x,u\nms,mm,°C\n":
        field = read(header + text)
        assert (field.time_unit, field.space_unit, field.value_unit) == ("ms", "mm", "°C")


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d-%b-%Y %H:%M:%S"),
        *("%d/%m/%Y\t%H:%M", "%H:%M", "%I:%M:%S %p"),
    ],
)
def test_dates(read, form):
    text = DATED.to_csv(sep="|", date_format=form).replace("|", "\t")
    field = read(text.replace("dateTime", "date\ttime") if "\t" in form else text)
    assert_clean(field, 1800)
    assert field.time_unit == "s"


def test_gaps_missing_words_codes_and_the_clock_going_back(read):
    table = DATED.astype(object)
    table.iloc[3, :4] = ["NA", "#N/A", "-", ""]
    table.iloc[:, 5] = -999
    text = table.drop(DATES[10:13]).to_csv() + f"{DATES[20]},1,2,3,4,5,6\n"
    expected = U.copy()
    expected[3, :4] = expected[:, 5] = expected[10:13] = expected[20] = np.nan
    assert_clean(read(text), 1800, u=expected)


MONTHLY = DATED[:12].set_axis([f"01/{month:02}/2020" for month in range(1, 13)]).to_csv()
GROUPED = WIDE.map(lambda u: f"{5000 + 1000 * u:,.0f}").to_csv(sep="\t")
TWO_SENSORS = DATED.join(WIDE.set_axis(DATES).add_prefix("do_") * 2).to_csv()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MONTHLY, "--date-format"),
        (GROUPED, "--decimal"),
        (WIDE.T.to_csv(), "corner 'x' .* --axes"),
        (TWO_SENSORS, "'wtr', 'do'; choose with --variable"),
        (LONG.rename(columns={"u": "a"}).assign(b=LONG.u).to_csv(index=False), "--variable"),
        (WIDE.set_axis(T.round()).to_csv(), "Lines 2 and 4 .* --dt"),
        (with_line(WIDE.to_csv(), 7, "1.3,1,2,broken,4,5,6"), "Line 8 has 'broken'"),
        (with_line(WIDE.to_csv(), 7, "noon,1,2,3,4,5,6"), "Line 8 has 'noon'"),
        (with_line(WIDE.to_csv(sep=" "), 7, "1.3 1 2 3 4 5"), "Line 8 has 6 cells"),
        (with_line(WIDE.to_csv(), 3, "0.3,1,2,3,4,5,6,7"), "Line 4 has 8 cells"),
        (with_line(WIDE.to_csv(), 25, "5.9,1,2,3,4,5,6,7"), "Line 26 has 8 cells"),
        (with_line(WIDE.to_csv(), 1, "-0.25,1,2,3,4,5,6,7"), "Line 2 has 8 cells"),
        (matrix(np.ones((3, 20_001))), "limit of 20,000 columns"),
        ("Dear reader,\nthis is no table.\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
    ids=count(),
)
def test_doubts_are_refused_with_the_line_or_the_option(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_the_named_option_settles_it(read):
    assert read(MONTHLY, date_format="%m/%d/%Y").dt == 86400
    assert read(MONTHLY, date_format="%d/%m/%Y").dt == pytest.approx(30.45 * 86400, rel=1e-3)
    assert_allclose(read(GROUPED, decimal=".").u[0], 5000 + 1000 * U, atol=0.51)
    assert_clean(read(TWO_SENSORS, variable="do"), 1800, u=2 * U)
    assert_clean(read(WIDE.set_axis(T.round()).to_csv(), dt=0.25))
    assert_clean(read(WIDE.T.to_csv(), axes="x,time"))
    assert_clean(read(WIDE.rename_axis("x").to_csv(), axes="time,x"))
    assert_clean(read(matrix(U.T), axes="x,t"), 1, 1)
