"""The tables and figures of `sherate compare`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from sherate._util.arrays import Array
from sherate._util.evidence import Cell, Chart, Number, Page, Panel, Section, Series, Table, literal
from sherate.rates.compare.result import Comparison
from sherate.rates.compare.scores import LEAST_REPLICATES, Score, line
from sherate.report.tables import rounded
from sherate.studies.grid import settings_text

STEMS = ("comparison", "curves", "exponents")  # the names of its figures and tables

_PARTS = {"mise": "Error", "bias_sq": "Bias", "variance": "Deviation"}
_SIZES = {"nx": "cells a side, nx", "paths": "paths"}


def comparison_page(comparison: Comparison) -> Page:
    settings = comparison.settings
    summary = (
        "Each method turns the same simulated fields into a curve $\\hat\\sigma^2(u)$. Its error is the root of the "
        "mean of $(\\hat\\sigma^2 - \\sigma^2)^2$ over $u$ and over independent data sets, and "
        "$\\text{error}^2 = \\text{bias}^2 + \\text{variance}$. " + literal(" ".join(notes(comparison)))
    )
    fitted = (
        "An exponent $s$ means that the part falls like $n_x^{-s}$, or like $\\text{paths}^{-s}$, over the sizes that "
        "were run; it is not a limit. A bias has an exponent only if it is clear of 0 at every size. The deviation is "
        "the root of the variance."
    )
    tables = [exponent_table(comparison)] if comparison.exponents else []
    sections = [
        Section("Error against resolution and paths", fitted, tables, [comparison_chart(comparison)]),
        Section("The curves", f"Settings: {literal(settings_text(settings))}.", charts=[_curve_chart(comparison)]),
    ]
    return Page("Estimators compared", summary, sections, score_table(comparison), seed=settings["seed"])


def notes(comparison: Comparison) -> list[str]:
    """Say what was scored, and what was not."""
    settings = comparison.settings
    scored = "{:g} to {:g}".format(*settings["u_range"])
    if not comparison.reached.all():
        scored += f", or the {comparison.reached.mean():.0%} of that range which every estimate reaches"
    lines = [f"The errors are over u from {scored}. Data sets of each size: {settings['replicates']}."]
    if settings["replicates"] < LEAST_REPLICATES:
        lines.append(f"Bias, variance and exponents need {LEAST_REPLICATES} data sets.")
    elif any(one.bias_sq < 0 for one in comparison.scores):
        lines.append("A squared bias below 0 is one too small to see beside the variance.")
    for method in comparison.methods:
        if missed := [one for one in comparison.scores if one.method == method and not one.curves.complete]:
            where = "; ".join(f"nx = {one.nx}, paths = {one.paths}" for one in missed)
            cause = missed[0].curves.refusal or "It gave no estimate in the range."
            lines.append(f"{method} is not scored at {where}. {cause}")
    return lines


def score_table(comparison: Comparison) -> Table:
    def row(one: Score) -> list[Cell]:
        rejected, seconds = (one.curves.rejected.mean(), one.seconds) if one.curves.complete else (math.nan, math.nan)
        return [
            *(one.method, one.nx, one.paths),
            *(rounded(one.error, ".3g"), rounded(one.error * _relative_se(one, "mise"), ".2g")),
            *(rounded(one.bias_sq, ".3g"), rounded(one.variance, ".3g")),
            *(rounded(one.coverage, ".0%"), rounded(rejected, ".0%"), rounded(seconds, ".2g")),
        ]

    rows = [row(one) for one in comparison.scores]
    headers = ["method", "nx", "paths", "error", "s.e.", "bias²", "variance", "coverage", "rejected", "CPU s"]
    return Table("The integrated error in σ², and the coverage of the pointwise 95% band", headers, rows)


def exponent_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [
            *(one.method, one.part, one.against, _held_text(one.against, one.held)),
            *(Number(one.fit.exponent, f"{one.fit.exponent:z.2f}"), "{:z.2f} to {:z.2f}".format(*one.fit.interval)),
        ]
        for one in comparison.exponents
    ]
    headers = ["method", "part", "against", "at", "exponent", "95% interval"]
    return Table("How fast the error and its parts fall", headers, rows, "exponents")


def comparison_chart(comparison: Comparison) -> Chart:
    """A row of panels for each size that varies, then the coverage and the cost."""
    axes = [against for against in _SIZES if len(comparison.settings[against]) > 1] or ["nx"]
    panels = [panel for against in axes for panel in _error_panels(comparison, against)]
    caption = "The error, bias and standard deviation, with 95% bars. A bias that is not clear of 0 has only its bar."
    return Chart("comparison", caption, [*panels, *_coverage_and_cost_panels(comparison, axes[0])], columns=3)


def _error_panels(comparison: Comparison, against: str) -> list[Panel]:
    """The error and its two parts along one size, on one scale."""
    held = _held_text(against, line(comparison.scores, comparison.methods[0], against)[0])
    row = {
        f"{label}, {held}": [_root_series(comparison, method, against, name) for method in comparison.methods]
        for name, label in _PARTS.items()
    }
    scale = _common_scale([series for lines in row.values() for series in lines])
    return [
        Panel(title, _SIZES[against], "r.m.s. in σ²", lines, log_x=True, log_y=True, y_range=scale)
        for title, lines in row.items()
    ]


def _coverage_and_cost_panels(comparison: Comparison, against: str) -> list[Panel]:
    held = _held_text(against, line(comparison.scores, comparison.methods[0], against)[0])
    sizes = list(comparison.settings[against])
    coverage, seconds, efficiency = [], [], []
    for method in comparison.methods:
        along = line(comparison.scores, method, against)[1]
        shares = np.array([one.coverage for one in along])
        half_width = _quantile(comparison) * np.array([one.standard_error("coverage") for one in along])
        lower, upper = np.clip([shares - half_width, shares + half_width], 0, 1)
        coverage.append(Series(method, sizes, shares, lower, upper, "measured"))
        times = [one.seconds if one.curves.complete else math.nan for one in along]
        seconds.append(Series(method, sizes, times, style="measured"))
        efficiency.append(Series(method, times, [one.error for one in along], style="measured"))
    coverage.append(Series("nominal 95%", sizes, [0.95] * len(sizes), style="reference"))
    return [
        Panel(f"Coverage, {held}", _SIZES[against], "share in the band", coverage, log_x=True, y_range=(-0.04, 1.04)),
        Panel(f"Cost, {held}", _SIZES[against], "CPU seconds", seconds, log_x=True, log_y=True),
        Panel(f"Error for cost, {held}", "CPU seconds", "r.m.s. in σ²", efficiency, log_x=True, log_y=True),
    ]


def _root_series(comparison: Comparison, method: str, against: str, name: str) -> Series:
    """The root of a squared figure along one size."""
    along = line(comparison.scores, method, against)[1]
    sizes, squares = [getattr(one, against) for one in along], np.array([getattr(one, name) for one in along])
    if name != "bias_sq":  # a sum of squares, whose logarithm is the nearer to normal
        factor = np.exp(_quantile(comparison) * np.array([_relative_se(one, name) for one in along]))
        return Series(method, sizes, np.sqrt(squares), np.sqrt(squares) / factor, np.sqrt(squares) * factor, "measured")
    half_width = _quantile(comparison) * np.array([one.standard_error(name) for one in along])
    seen = np.where([one.is_seen(name) for one in along], squares, np.nan)
    lower, upper = np.sqrt(np.maximum([squares - half_width, squares + half_width], 0))
    return Series(method, sizes, np.sqrt(seen), lower, upper, "measured")


def _common_scale(lines: Sequence[Series]) -> tuple[float, float] | None:
    """A range for log axes that holds every point and the top of every bar."""
    values = np.concatenate([np.ravel(part) for one in lines for part in (one.y, one.upper) if part is not None])
    values = values[np.isfinite(values) & (values > 0)]
    return (values.min() / 2, values.max() * 1.2) if values.size else None


def _curve_chart(comparison: Comparison) -> Chart:
    largest = settings_text({name: comparison.settings[name][-1] for name in _SIZES})
    panels = curve_panels(comparison, {method: method for method in comparison.methods})
    return Chart("curves", f"The first data set at {largest}, with pointwise 95% bands.", panels, columns=2)


def curve_panels(comparison: Comparison, methods: Mapping[str, str]) -> list[Panel]:
    """The curves that `methods`, by their labels, made of the first of the largest data sets, and their errors."""
    nx, paths, u = comparison.settings["nx"][-1], comparison.settings["paths"][-1], comparison.u
    curves = {label: comparison[method, nx, paths].curves for label, method in methods.items()}

    def panel(title: str, y_label: str, less: Array | float) -> Panel:
        series = [
            Series(label, u, one.sigma_sq[0] - less, one.lower[0] - less, one.upper[0] - less)
            for label, one in curves.items()
        ]
        return Panel(title, "u", y_label, [*series, Series("truth", u, comparison.truth - less, style="truth")])

    return [panel("The curves", "σ²", 0), panel("Their errors", "estimate - σ²", comparison.truth)]


def _relative_se(score: Score, name: str) -> float:
    """The relative standard error of the root of a squared figure, which is half that of the figure."""
    square = getattr(score, name)
    return score.standard_error(name) / (2 * square) if square else 0.0


def _quantile(comparison: Comparison) -> float:
    """Student's t for a two-sided 95% interval over the replicates."""
    return float(stdtrit(max(1, comparison.settings["replicates"] - 1), 0.975))


def _held_text(against: str, held: int) -> str:
    return f"paths = {held}" if against == "nx" else f"nx = {held}"
