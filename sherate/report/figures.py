"""Draw a `Chart`. Nothing here needs a display or touches pyplot."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from PIL import Image

from sherate._util.arrays import Array
from sherate._util.atomic import replacing
from sherate._util.errors import require_choice
from sherate._util.evidence import Chart, Panel, Picture, Series, printable
from sherate.report.formats import FIGURE_FORMATS

DPI = 140
# Inches: one column of a two-column journal (86 mm), and the full width of its page (178 mm).
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.0
_PANELS_IN_A_COLUMN = 3
_PRINT_SCALE = 8 / 9  # letters of 8 points
_LEAST_CELL_WIDTH = 2.6  # inches at full scale; a narrower panel has no room for its labels

# Okabe and Ito's colours, which stay distinct under colour blindness. Markers and dashes repeat the distinction.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#56B4E9", "#E69F00", "#5D3A9B", "#CC79A7")  # pink can look like green
_COLOURED = ("curve", "measured", "points")
_MARKERS = "os^Dv<>P"
_DASHES = ("-", (0, (6, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (3, 1, 1, 1, 1, 1)))
_REFERENCE_DASHES = ((0, (1, 2)), (0, (6, 2, 1, 2)), (0, (8, 4)), "-", (0, (3, 2)))
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_STYLE = {
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "axes.titley": 1.0,  # spares a measurement of every tick label
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "svg.hashsalt": "sherate",
}
_POINTS = {"font.size": 9, "axes.titlesize": 9.5, "legend.fontsize": 8.5}
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}  # one run, one file, to the byte
# Matplotlib's settings are global. Two threads that each saved and restored them would restore each other's.
_DRAWING = threading.Lock()
# Inches around each panel. A layout engine would measure every label, twice, before drawing.
_LEFT, _RIGHT, _BELOW, _LINE = 0.78, 0.17, 0.52, 0.17
_LETTERS_AN_INCH = 13.5

Looks = dict[tuple[str, str], dict[str, Any]]


def save_chart(chart: Chart, path: str | Path) -> None:
    """Write `chart` as PNG, SVG or PDF, by the ending of `path`."""
    path = Path(path)
    ending = require_choice("figure format", path.suffix[1:].lower(), FIGURE_FORMATS)
    with replacing(path) as scratch:
        scratch.write_bytes(render(chart, ending))


def render(chart: Chart, format: str = "png") -> bytes:
    """Return the bytes of the figure's file. A PNG is sized for a screen, and a PDF or SVG for a journal."""
    output = io.BytesIO()
    layout = _for_screen(chart) if format == "png" else _for_print(chart)
    sizes = {name: layout.scale * points for name, points in _POINTS.items()}
    with (
        _DRAWING,
        matplotlib.style.context(["default", _STYLE, sizes]),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = _figure(chart, layout)
        if format != "png":
            figure.savefig(output, format=format, dpi=300, metadata=_NO_DATE[format])
            return output.getvalue()
        canvas = FigureCanvasAgg(figure)
        canvas.draw()  # type: ignore[no-untyped-call]
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]
    # Reports are committed, with a second copy of each figure in the HTML: a small palette keeps them light.
    colours = 256 if any(panel and panel.picture for panel in chart.panels) else 64
    reduced = pixels.quantize(colours, Image.Quantize.FASTOCTREE)
    reduced.putpalette([255 if level > 252 else level for level in reduced.getpalette() or ()])  # keep white white
    reduced.save(output, "png")
    return output.getvalue()


class _Layout(NamedTuple):
    """A grid of panels, in inches. The finished figure and its letters are `scale` times as large."""

    columns: int
    cell_width: float
    axes_height: float
    scale: float = 1.0


def _for_screen(chart: Chart) -> _Layout:
    columns = max(1, min(chart.columns, len(chart.panels)))
    sizes = {1: (5.4, 2.7 if len(chart.panels) <= 1 else 2.0), 2: (4.0, 2.3)}
    return _Layout(columns, *sizes.get(columns, (3.0, 1.65)))


def _for_print(chart: Chart) -> _Layout:
    """A few panels are stacked in one column of the journal, and a larger grid spans its page."""
    columns = 1 if len(chart.panels) <= _PANELS_IN_A_COLUMN else _for_screen(chart).columns
    cell_width = COLUMN_WIDTH if columns == 1 else PAGE_WIDTH / columns
    scale = min(_PRINT_SCALE, cell_width / _LEAST_CELL_WIDTH)
    return _Layout(columns, cell_width / scale, 1.9 if columns <= 2 else 1.4, scale)


def _figure(chart: Chart, layout: _Layout) -> Figure:
    """Place the panels and legends by hand. Lengths are in inches, from the bottom left corner."""
    columns, cell_width, axes_height, scale = layout
    rows = max(1, math.ceil(len(chart.panels) / columns))
    axes_width = cell_width - _LEFT - _RIGHT
    panels = [panel for panel in chart.panels if panel]

    # One legend serves the figure, unless that would give two labels one colour.
    everything = [series for panel in panels for series in panel.series]
    shared = len({series.label for series in everything if _coloured(series)}) <= len(_COLOURS) or len(panels) == 1
    groups = [everything] if shared else [panel.series for panel in panels]
    legend_width = columns * cell_width if shared else cell_width
    legend_columns, legend_height = _legend_shape(groups, legend_width - 0.2)

    title_lines = max((len(_wrapped(panel.title, axes_width + 0.3).splitlines()) for panel in panels), default=0)
    above = 0.2 + _LINE * title_lines
    cell_height = above + axes_height + _BELOW + (0 if shared else legend_height)
    width, height = columns * cell_width, rows * cell_height + (legend_height if shared else 0)
    figure = Figure((scale * width, scale * height), DPI)

    def add_legend(handles: dict[str, Any], x: float, y: float) -> None:
        labels = [_shortened(label, legend_width - 0.8) for label in handles]
        anchor = (x / width, y / height)
        if labels:
            figure.legend(handles.values(), labels, loc="upper center", bbox_to_anchor=anchor, ncols=legend_columns)

    all_handles: dict[str, Any] = {}
    for place, panel in enumerate(chart.panels):
        if panel is None:
            continue
        row, column = divmod(place, columns)
        left, bottom = column * cell_width + _LEFT, height - row * cell_height - above - axes_height
        axes = figure.add_axes((left / width, bottom / height, axes_width / width, axes_height / height))
        handles = _draw_panel(axes, panel, _looks(everything if shared else panel.series))
        _label(axes, panel, axes_width, axes_height)
        all_handles |= handles
        if not shared:
            add_legend(handles, (column + 0.5) * cell_width, bottom - _BELOW + 0.08)
    if shared:
        add_legend(all_handles, width / 2, legend_height + 0.06)
    return figure


def _legend_shape(groups: Iterable[Sequence[Series]], width: float) -> tuple[int, float]:
    """Return the number of columns and the height, in inches, that hold the largest of the legends."""
    legends = [{series.label for series in group if series.label} for group in groups]
    entries = max(map(len, legends), default=0)
    longest = max((len(printable(label)) for legend in legends for label in legend), default=0)
    columns = max(1, int(width / (0.65 + longest / (_LETTERS_AN_INCH + 1.5))))
    return columns, 0.185 * math.ceil(entries / columns) + (0.1 if entries else 0)


def _style(series: Series) -> str:
    """A band without a curve is a region: a pale ground behind everything else."""
    is_region = series.lower is not None and np.isnan(np.asarray(series.y, float)).all() and series.style == "curve"
    return "region" if is_region else series.style


def _coloured(series: Series) -> bool:
    return _style(series) in _COLOURED


def _looks(group: Sequence[Series]) -> Looks:
    """Give each label its own colour, and its own marker or dashes."""
    looks: Looks = {}
    for style, label in dict.fromkeys((_style(series), series.label) for series in group):
        alike = sum(known == style for known, _ in looks)
        coloured = sum(known in _COLOURED for known, _ in looks)
        colour, marker = _COLOURS[coloured % len(_COLOURS)], _MARKERS[alike % len(_MARKERS)]
        choices: dict[str, dict[str, Any]] = {
            "curve": {"color": colour, "linestyle": _DASHES[alike % len(_DASHES)], "linewidth": 1.5},
            "measured": {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1},
            "points": {"color": colour, "marker": marker, "markersize": 4.5, "linestyle": "", "zorder": 4},
            "mark": {"color": "black", "marker": marker, "markersize": 9, "linestyle": "", "fillstyle": "none"},
            "truth": {"color": "black", "linestyle": (0, (4, 2) + (1, 2) * alike), "linewidth": 1.1, "zorder": 3},
            "reference": {"color": "0.35", "linestyle": _REFERENCE_DASHES[alike % 5], "linewidth": 1, "zorder": 1.8},
            "scatter": {"color": "0.6", "linestyle": "", "marker": ".", "markersize": 3, "mew": 0, "zorder": 1.5},
            "region": {"color": "#D3E9F7", "zorder": 0.4},
        }
        looks[style, label] = choices[style]
    return looks


def _draw_panel(axes: Axes, panel: Panel, looks: Looks) -> dict[str, Any]:
    """Draw the data, and return the legend's handles by label."""
    if panel.picture:
        _draw_picture(axes, panel.picture)
    # Logarithms are taken here: Matplotlib's own log axes are slow, and need mathtext for their labels.
    x_base = _base([series.x for series in panel.series]) if panel.log_x else None
    y_base = 10 if panel.log_y else None
    handles: dict[str, Any] = {}
    for series in panel.series:
        look = looks[_style(series), series.label]
        x = _placed(series.x, x_base)
        (line,) = axes.plot(x, _placed(series.y, y_base), **look)
        handle: Any = line
        if series.lower is not None and series.upper is not None:
            lower, upper = _placed(series.lower, y_base), _placed(series.upper, y_base)
            if panel.log_y:  # a band that reaches zero runs off the bottom
                drawn = np.concatenate([lower, upper, _placed(series.y, y_base), _placed(panel.y_range or (), y_base)])
                floor = np.fmin.reduce(drawn, initial=np.nan) - 1
                lower = np.where(np.asarray(series.lower, float) <= 0, floor, lower)
            if series.style in ("measured", "points"):
                axes.vlines(x, lower, upper, color=look["color"], linewidth=1)
            elif _style(series) == "region":
                handle = axes.fill_between(x, lower, upper, linewidth=0, **look)
            else:
                handle = (axes.fill_between(x, lower, upper, color=look["color"], alpha=0.2, linewidth=0), line)
        if series.label:
            handles[series.label] = handle
    if panel.y_range:
        low, high = _placed(panel.y_range, y_base)
        if low < high:
            axes.set_ylim(low, high)
    _ticks(axes.xaxis, x_base)
    _ticks(axes.yaxis, y_base)
    if not panel.picture:
        axes.grid(color="0.92", linewidth=0.6)
        axes.set_axisbelow(True)
    return handles


def _draw_picture(axes: Axes, picture: Picture) -> None:
    left, bottom, width, height = axes.get_position().bounds
    axes.set_position((left, bottom, 0.7 * width, height))
    values = np.asarray(picture.values, float)
    image = axes.imshow(values, origin="lower", extent=picture.extent, aspect="auto", cmap="viridis")
    bar = axes.figure.add_axes((left + 0.73 * width, bottom, 0.03 * width, height))
    axes.figure.colorbar(image, cax=bar, label=_shortened(picture.label, 2.3))


def _label(axes: Axes, panel: Panel, width: float, height: float) -> None:
    axes.set_title(_wrapped(panel.title, width + 0.3), pad=11)
    axes.set_xlabel(_shortened(panel.x_label, width + 0.6))
    axes.set_ylabel(_shortened(panel.y_label, height + 1))
    axes.xaxis.set_label_coords(0.5, -0.27 / height)
    axes.yaxis.set_label_coords(-0.58 / (width * (0.7 if panel.picture else 1)), 0.5)


def _base(samples: Sequence[ArrayLike]) -> int:
    """Steps that are all powers of two are labelled as such."""
    powers = np.concatenate([_placed(sample, 2).ravel() for sample in (1, *samples)])
    return 2 if np.allclose(powers, powers.round(), rtol=0, atol=1e-9, equal_nan=True) else 10


def _placed(values: ArrayLike, base: int | None) -> Array:
    """Where `values` lie on an axis: at their logarithms if it has a `base`. What cannot be drawn is NaN."""
    placed = np.asarray(values, float)
    if base:
        placed = np.log(placed) / math.log(base)
    return np.where(np.isfinite(placed), placed, np.nan)


def _ticks(axis: Axis, base: int | None) -> None:
    """A long log axis is marked at powers of its base, a shorter at 1, 2 and 5, and the shortest as if linear."""
    axis.set_minor_locator(NullLocator())
    low, high = sorted(axis.get_view_interval())
    if base is None:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif high - low >= 2 or (base == 2 and high - low >= 1):
        axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda power, _: _power_text(base, round(power))))
    else:
        decades = 10.0 ** np.arange(-1, 3) * 10.0 ** math.floor(low * math.log10(base))
        values = np.outer(decades, [1, 2, 5]).ravel()
        if (high - low) * math.log10(base) < 0.9:
            values = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(base**low, base**high))
        axis.set_major_locator(FixedLocator(list(_placed(values[values > 0], base))))
        axis.set_major_formatter(FuncFormatter(lambda power, _: f"{base**power:.4g}"))


def _power_text(base: int, power: int) -> str:
    return str(base**power) if 0 <= power * math.log10(base) < 3 else f"{base}{str(power).translate(_SUPERSCRIPTS)}"


def _wrapped(text: str, inches: float) -> str:
    return textwrap.fill(printable(text), int(inches * _LETTERS_AN_INCH), max_lines=3, placeholder="…")


def _shortened(text: str, inches: float) -> str:
    text, room = printable(text), int(inches * (_LETTERS_AN_INCH + 2))
    return text if len(text) <= room else f"{text[: room - 1]}…"
