"""Figures 1 to 5 and Tables 2 to 6, each as a section of a report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Cell, Chart, Number, Panel, Section, Series, Table
from sherate.paper.experiment import (
    AGREEMENT,
    TABLE_4,
    WINDOWS,
    Cells,
    Design,
    U,
    toy_curve,
    truth,
    window_label,
)
from sherate.paper.summaries import READINGS, Summary
from sherate.report.tables import rounded

Summaries = Callable[[str, Design], Mapping[Cells, Summary]]

_Z = 1.959964  # the 97.5% point of the normal law
_SUBSCRIPTS = str.maketrans("1234567", "₁₂₃₄₅₆₇")
_BANDS = "The pale region is the paper's 95% prediction interval: the estimate ± 1.96 conditional standard deviations."
_CLOSE_UP = "Close up, with a pointwise 95% confidence band from leaving out one path at a time."


@dataclass(frozen=True)
class Exhibit:
    """`subject` says in a few words what is shown, and `sigmas` what must be simulated for it."""

    subject: str
    sigmas: tuple[str, ...]
    draw: Callable[[Design, Summaries], Section]


def _symbol(sigma: str) -> str:
    return f"\N{GREEK SMALL LETTER SIGMA}{sigma[-1].translate(_SUBSCRIPTS)}²"


def _close_up(sigma: str, cells: Cells, summary: Summary) -> Panel:
    series = [
        Series("estimate", U, summary.mean, summary.lower, summary.upper),
        Series("truth", U, truth(sigma), style="truth"),
    ]
    return Panel(f"{_symbol(sigma)}: {window_label(cells)}", "u", _symbol(sigma), series)


def _estimate(sigma: str, cells: Cells, summary: Summary) -> Panel:
    panel, half_width = _close_up(sigma, cells, summary), _Z * summary.deviation
    shown = summary.scatter[:, (summary.scatter[0] >= 0) & (summary.scatter[0] <= 4)]
    lower, upper = np.maximum(summary.mean - half_width, 0), summary.mean + half_width
    interval = Series("prediction interval", U, np.nan * U, lower, upper)  # a band with no curve
    return replace(panel, series=[*panel.series, interval, Series("samples", shown[0], shown[1], style="scatter")])


def _on_one_scale(panels: Sequence[Panel | None], *, from_zero: bool) -> list[Panel | None]:
    """Give the panels one range of y, which holds their curves and nearly all of their bands."""
    drawn = [series for panel in panels if panel for series in panel.series if series.style != "scatter"]
    tops = [np.asarray(series.y if series.upper is None else series.upper, float) for series in drawn]
    bottoms = [np.asarray(series.y if series.lower is None else series.lower, float) for series in drawn]
    high = max(float(np.quantile(top[np.isfinite(top)], 0.98)) for top in tops if np.isfinite(top).any())
    low = min(float(np.quantile(end[np.isfinite(end)], 0.02)) for end in bottoms if np.isfinite(end).any())
    y_range = (0.0 if from_zero else low - 0.1 * (high - low), high + 0.1 * (high - low))
    return [panel and replace(panel, y_range=y_range) for panel in panels]


def _errors(runs: Sequence[tuple[str, Cells, Summary]]) -> Table:
    rows: list[list[Cell]] = []
    for sigma, cells, one in runs:
        relative = one.error / truth(sigma).mean()
        rows.append([_symbol(sigma), *cells, one.error, rounded(one.standard_error, ".2g"), _share(relative)])
    headers = ["function", "h (cells)", "ε (cells)", "error", "standard error", "error / mean truth"]
    return Table("The mean of |estimate - truth| over 0 ≤ u ≤ 4.", headers, rows)


def _share(value: float, sign: str = "") -> Number | None:
    return rounded(value, f"{sign}.1%")


def _figure_1(design: Design, summaries: Summaries) -> Section:
    panel = Panel("", "u", _symbol("sigma3"), [Series("", U, truth("sigma3"))])
    text = r"$\sigma_3^2(u) = \exp(2 \sin(4|u-2|))/64$ has a corner at $u = 2$ and flat troughs."
    return Section("Figure 1", text, charts=[Chart("figure-1", "The paper's main test function.", [panel])])


def _constant(number: int, sigma: str) -> Callable[[Design, Summaries], Section]:
    def draw(design: Design, summaries: Summaries) -> Section:
        found = summaries(sigma, design)
        rows: list[list[Cell]] = [
            [*cells, _share(np.nanmean(one.mean) / truth(sigma)[0] - 1, "+"), _share(design.gain(cells) - 1, "+")]
            for cells, one in found.items()
        ]
        headers = ["h (cells)", "ε (cells)", "measured", "exact"]
        table = Table(
            "The relative bias: the curve's mean over 0 ≤ u ≤ 4, and the lattice's exact value.", headers, rows
        )
        whole = _on_one_scale([_estimate(sigma, *item) for item in found.items()], from_zero=True)
        close = _on_one_scale([_close_up(sigma, *item) for item in found.items()], from_zero=False)
        charts = [Chart(f"figure-{number}", _BANDS, whole, 3), Chart(f"figure-{number}-close-up", _CLOSE_UP, close, 3)]
        return Section(f"Figure {number}", rf"Constant $\sigma = {np.sqrt(truth(sigma)[0]):g}$.", [table], charts)

    return draw


def _figure_4(design: Design, summaries: Summaries) -> Section:
    runs = [(sigma, *item) for sigma in EXHIBITS["figure-4"].sigmas for item in summaries(sigma, design).items()]
    charts = [
        Chart("figure-4", _BANDS, [_on_one_scale([_estimate(*run)], from_zero=True)[0] for run in runs], 2),
        Chart("figure-4-close-up", _CLOSE_UP, [_close_up(*run) for run in runs], 2),
    ]
    return Section("Figure 4", r"The functions $\sigma_4$ to $\sigma_7$ of Table 1.", [_errors(runs)], charts)


def _figure_5(design: Design, summaries: Summaries) -> Section:
    panels = []
    for reading, title in ("y", "noise scaled at y, as printed"), ("x", "noise scaled at x"):
        curve = toy_curve(design, reading=reading)
        series = [Series("estimate", U, curve.mean, curve.lower, curve.upper)]
        series.append(Series("truth", U, truth("sigma3"), style="truth"))
        panels.append(Panel(title, "noisy x", _symbol("sigma3"), series))
    text = (
        r"The toy model of Appendix A regresses $y = \sigma_3^2(x)$ on $x + 2\sigma_3^2(y)(1 - \chi^2_1)$. "
        r"The paper probably means $\sigma_3^2(x)$ in the noise, so both are shown. It gives no law for $x$; "
        "here it is uniform."
    )
    return Section("Figure 5", text, charts=[Chart("figure-5", "The band is a 95% confidence band.", panels, 2)])


def _by_eps(panel: Callable[[Cells], Panel]) -> list[Panel | None]:
    """The layout of Tables 3 to 6: a row for each eps, a column for each h."""
    return [panel((h, eps)) if (h, eps) in TABLE_4 else None for eps in (4, 8, 16, 32) for h in (2, 4, 8)]


def _table_2(design: Design, summaries: Summaries) -> Section:
    panels = [_estimate("sigma3", *item) for item in summaries("sigma3", design).items()]
    text = r"$\sigma_3$, with a row for each ratio $\varepsilon/h$ and a column for each $h$."
    return Section("Table 2", text, charts=[Chart("table-2", _BANDS, _on_one_scale(panels, from_zero=True), 3)])


def _table_3(design: Design, summaries: Summaries) -> Section:
    found = summaries("sigma3", design)
    panels = _by_eps(lambda cells: _close_up("sigma3", cells, found[cells]))
    text = r"The estimates of Table 2, with a row for each $\varepsilon$ and a column for each $h$."
    return Section("Table 3", text, charts=[Chart("table-3", _CLOSE_UP, _on_one_scale(panels, from_zero=True), 3)])


def _against_truth(cells: Cells, label: str, exact: Array, series: Sequence[Series]) -> Panel:
    ends = np.array([0, exact.max()])
    series = [*series, Series("perfect estimate", ends, ends, style="truth")]
    return Panel(window_label(cells), f"true {label}", f"estimated {label}", series)


def _table_5(design: Design, summaries: Summaries) -> Section:
    found, exact = summaries("sigma3", design), np.sqrt(truth("sigma3"))

    def panel(cells: Cells) -> Panel:
        estimate = np.sqrt(np.maximum(found[cells].mean, 0))
        return _against_truth(cells, _symbol("sigma3")[:-1], exact, [Series("estimate", exact, estimate)])

    caption = "Each curve follows u from 0 to 4. Its loops come from the shift of the peaks."
    text = r"The square root of the estimate against the true $\sigma_3$."
    return Section("Table 5", text, charts=[Chart("table-5", caption, _by_eps(panel), 3)])


def _table_6(design: Design, summaries: Summaries) -> Section:
    found, exact = summaries("sigma3", design), truth("sigma3")

    def panel(cells: Cells) -> Panel:
        series = [
            Series("estimate", exact, found[cells].mean),
            Series("standard deviation", exact, found[cells].deviation),
            Series("√2 times the truth", [0, exact.max()], [0, math.sqrt(2) * exact.max()], style="reference"),
        ]
        return _against_truth(cells, _symbol("sigma3"), exact, series)

    caption = "The square of a centred Gaussian has a standard deviation of √2 times its mean."
    text = r"The estimate, and the conditional standard deviation of (18), against the true $\sigma_3^2$."
    return Section("Table 6", text, charts=[Chart("table-6", caption, _by_eps(panel), 3)])


def in_table_order(found: Mapping[Cells, Summary]) -> list[tuple[Cells, Summary]]:
    """By eps and then by h, as in the paper's Table 4."""
    return sorted(found.items(), key=lambda item: item[0][::-1])


def differences(found: Mapping[Cells, Summary], reading: int = 0) -> dict[Cells, float]:
    """The share by which each entry of Table 4 exceeds the paper's."""
    return {cells: float(found[cells].errors[reading]) / paper - 1 for cells, paper in TABLE_4.items()}


def agreeing(found: Mapping[Cells, Summary], reading: int = 0) -> int:
    return sum(abs(share) <= AGREEMENT for share in differences(found, reading).values())


def table_4(found: Mapping[Cells, Summary]) -> Table:
    shares = differences(found)
    return Table(
        "The mean of |estimate - truth| over 0 ≤ u ≤ 4.",
        ["ε (cells)", "h (cells)", "error", "standard error", "paper", "difference"],
        [
            [
                *(*cells[::-1], rounded(one.error, ".5f"), rounded(one.standard_error, ".2g")),
                *(TABLE_4.get(cells), _share(shares.get(cells, math.nan), "+")),
            ]
            for cells, one in in_table_order(found)
        ],
    )


def _table_4(design: Design, summaries: Summaries) -> Section:
    found = summaries("sigma3", design)
    worst = max(TABLE_4, key=lambda cells: abs(differences(found)[cells]))
    one, gain = found[worst], design.gain(worst)
    rows: list[list[Cell]] = [
        [name, rounded(one.errors[n], ".5f"), _share(differences(found, n)[worst], "+"), agreeing(found, n)]
        for n, name in enumerate(READINGS)
    ]
    readings = Table(
        f"The entry furthest from the paper's ({window_label(worst)}), from the same samples read in other ways.",
        ["reading", "error", "difference", f"entries within {AGREEMENT:.0%}"],
        rows,
    )
    # The difference of two equally precise figures has sqrt(2) times the standard error of one.
    distance = abs(one.error - TABLE_4[worst]) / (math.sqrt(2) * one.standard_error)
    text = (
        f"**{agreeing(found)} of the paper's {len(TABLE_4)} entries are within {AGREEMENT:.0%}.** "
        "The paper calls its figures integrals over $[0, 4]$, which would be four times these means. "
        "Rows without a paper's value are windows of Table 2 that its Table 4 leaves out.\n\n"
        f"The furthest entry is {distance:.1f} standard errors of the difference away, if the paper's is as precise as "
        rf"ours. For constant $\sigma$ this window gives exactly ${gain:.3f}\,\sigma^2$, so part of its error is one "
        "of normalization. The second table shows how far the regression and the normalizer move it. "
        "None of those readings is used anywhere else, and none shows what the authors' code did."
    )
    return Section("Table 4", text, [table_4(found), readings])


def compared_designs(sigma: str, design: Design) -> dict[str, Design]:
    """The corrected experiment and the printed one; for sigma_3, also the printed time step alone."""
    corrected = replace(design, steps=Design.steps, diffusivity=Design.diffusivity)
    between = {"printed step": replace(corrected, steps=1)} if sigma == "sigma3" else {}
    return {"corrected": corrected, **between, "as printed": design.as_printed()}


def as_printed(sigmas: Sequence[str], design: Design, summaries: Summaries) -> Section:
    """What the two corrections change, for each of `sigmas`."""
    names = compared_designs("sigma3", design)
    rows: list[list[Cell]] = []
    panels = []
    for sigma in sigmas:
        runs = {name: summaries(sigma, one) for name, one in compared_designs(sigma, design).items()}
        for cells, _ in in_table_order(runs["corrected"]):
            errors = [runs[name][cells].error if name in runs else None for name in names]
            rows.append([_symbol(sigma), *cells[::-1], *errors, TABLE_4.get(cells) if sigma == "sigma3" else None])
        cells = WINDOWS[sigma][0]
        series = [Series(name, U, run[cells].mean, run[cells].lower, run[cells].upper) for name, run in runs.items()]
        series.append(Series("truth", U, truth(sigma), style="truth"))
        panels.append(Panel(f"{_symbol(sigma)}: {window_label(cells)}", "u", _symbol(sigma), series))
    gains = [design.as_printed().gain(cells) / names["corrected"].gain(cells) for cells in WINDOWS["sigma3"]]
    text = (
        "Two things are corrected by default.\n\n"
        "- **The stencil (17)** lacks the factor 1/2 of the equation (11). As printed it multiplies the estimate by "
        rf"{min(gains):.1f} to {max(gains):.1f} in these windows, and by 4 as $\varepsilon \to 0$." + "\n"
        "- **The time step** $N_t = N_x^2$ is on the stability limit of (12), and doubles the variance of $u$. "
        "The corrected step is half as long. The column *printed step* changes this alone."
    )
    table = Table("The mean error over 0 ≤ u ≤ 4.", ["function", "ε (cells)", "h (cells)", *names, "paper"], rows)
    chart = Chart("as-printed", "The estimate with its 95% confidence band.", panels, min(2, len(panels)))
    return Section("As printed", text, [table], [chart])


EXHIBITS = {
    "figure-1": Exhibit("The main test function", (), _figure_1),
    "figure-2": Exhibit("A small constant sigma", ("sigma1",), _constant(2, "sigma1")),
    "figure-3": Exhibit("A large constant sigma", ("sigma2",), _constant(3, "sigma2")),
    "figure-4": Exhibit("Four other functions", ("sigma4", "sigma5", "sigma6", "sigma7"), _figure_4),
    "figure-5": Exhibit("A toy model of the shift", (), _figure_5),
    "table-2": Exhibit("Estimates, by ε / h", ("sigma3",), _table_2),
    "table-3": Exhibit("Estimates, by ε", ("sigma3",), _table_3),
    "table-4": Exhibit("Errors, beside the paper's", ("sigma3",), _table_4),
    "table-5": Exhibit("Estimate against truth", ("sigma3",), _table_5),
    "table-6": Exhibit("Standard deviations", ("sigma3",), _table_6),
}
