import io
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from PIL import Image

from sherate._util.errors import InputError
from sherate._util.evidence import Chart, Panel, Picture, Series
from sherate.report.figures import render, save_chart
from sherate.report.formats import require_figures

H = 2.0 ** -np.arange(8, 14)


def chart_of(*series, title="", **options):
    return Chart("c", "", [Panel(title, "h", "error", series, **options)])


def svg(chart):
    return render(chart, "svg").decode()


@pytest.mark.parametrize(("ending", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_the_ending_chooses_the_format(tmp_path, ending, start):
    save_chart(chart_of(Series("a", H, H)), tmp_path / f"c.{ending}")
    assert (tmp_path / f"c.{ending}").read_bytes().startswith(start)


def test_an_unknown_ending_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="figure format"):
        save_chart(chart_of(), tmp_path / "c.txt")
    assert not list(tmp_path.iterdir())


def test_labels_stay_text_whatever_the_users_style():
    label = r"_$\nosuchcommand{$ 温度"
    with matplotlib.rc_context({"text.usetex": True}):
        assert svg(chart_of(Series(label, H, H), title=label)).count(label) == 2


def test_log_axes_name_the_values_and_not_their_logarithms():
    drawn = svg(chart_of(Series("", H, H**2), log_x=True, log_y=True))
    assert "2⁻¹⁰" in drawn
    assert "10⁻⁶" in drawn
    assert "<!-- 0.2 -->" in svg(chart_of(Series("", [1, 3], [0.1, 0.3]), log_y=True))


@pytest.mark.parametrize("y", [[], [0.0, 0.0], [np.nan, np.inf], [-1.0, 1.0], [1e-300, 1e300], [1.0, 1.0]])
def test_awkward_values_are_drawn_without_complaint(y):
    x = np.arange(len(y))
    series = [Series(style, x, y, np.zeros(len(y)), y, style) for style in ("curve", "measured")]
    assert render(chart_of(*series, log_x=True, log_y=True)).startswith(b"\x89PNG")


def test_a_grid_with_a_picture_and_a_hole_has_a_white_ground():
    picture = Panel("", "x", "t", picture=Picture("u", np.eye(3), (0, 1, 0, 1)))
    image = Image.open(io.BytesIO(render(Chart("c", "", [picture, None], columns=2)))).convert("RGB")
    assert np.all(np.asarray(image)[:, image.width // 2 + 5 :] == 255)


def test_pyplot_is_never_loaded():
    code = "import sys, sherate.report.pages; sys.exit('matplotlib.pyplot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("panels", "columns", "inches"), [(1, 1, 3.4), (2, 2, 3.4), (4, 2, 7.0), (6, 3, 7.0)])
def test_a_figure_for_print_has_a_journals_width_and_no_type_3_font(panels, columns, inches):
    drawn = render(Chart("c", "", chart_of(Series("a", H, H)).panels * panels, columns), "pdf")
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", drawn)[1]) == pytest.approx(72 * inches)
    assert b"/Type3" not in drawn


def test_drawing_from_threads_leaves_the_callers_settings_alone():
    chart = chart_of(Series("a", H, H))
    with matplotlib.rc_context({"font.size": 31, "axes.facecolor": "red"}), ThreadPoolExecutor(3) as pool:
        before = matplotlib.rcParams.copy()
        drawn = set(pool.map(svg, [chart] * 6))
        assert dict.__eq__(matplotlib.rcParams, before)
    assert drawn == {svg(chart)}


@pytest.mark.parametrize(
    ("figures", "out", "remedy"),
    [("png", "fig.pdf", "--out 'fig' --figures pdf"), ("pdf", None, "give --out"), ("gif", "a", "png, pdf, svg")],
)
def test_a_figure_that_would_not_appear_is_refused_with_the_remedy(figures, out, remedy):
    with pytest.raises(InputError, match=remedy):
        require_figures(figures, out)
