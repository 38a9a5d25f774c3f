"""The tables and charts of a rate study."""

from dataclasses import replace

import numpy as np

from sherate._util.evidence import Cell, Chart, Number, Panel, Section, Series, Table, fraction_text, literal
from sherate.rates.parts import MARGIN
from sherate.rates.result import NormFit, RateStudy, RawMean
from sherate.stats.rate_fit import step_text
from sherate.studies.grid import settings_text

EXPONENT_HEADERS = ("exponent", "95% interval", "theory", "claimed", "verdict", "claim is")
_ROUTE_NOTES = {
    "exact": "The exact route evaluates the error by quadrature, with no sampling and no lattice.",
    "isometry": (
        "The isometry route never applies $L^h$. It simulates the smoothing part of the error, and takes the "
        "normalization part from the exact formulas."
    ),
    "direct": "The direct route runs the estimator itself, on a lattice finer than $h$.",
    "limit": (
        "The limit route evaluates a formal small-$h$ formula from the simulated density of $u(x_0, t_0)$. The "
        "interval comes from the sampling error of that density, and the lattice's error from a density on cells twice "
        "as wide."
    ),
}
_SHARPNESS = {
    "sharp": f"The claim is sharp: the error falls at that rate, to within {MARGIN:.0%} of the exponent.",
    "beaten": "The claim is not sharp: the error falls faster.",
    "too high": "The claim is too high.",
    "undecided": "These levels do not show whether the claim is sharp.",
}


def route_note(study: RateStudy) -> str:
    return _ROUTE_NOTES[str(study.settings.route)]


def level_table(one: NormFit, name: str = "") -> Table:
    table = replace(one.fit.table(f"The L^{one.p:g} error"), name=name)
    if one.coarse is None:
        return table
    columns = one.normalization, one.smoothing, one.coarse.error / one.fit.error - 1
    rows = [[*row, *map(float, more)] for row, *more in zip(table.rows, *columns, strict=True)]
    return Table(table.caption, [*table.headers, "normalization", "smoothing", "relative change at 2 dx"], rows, name)


def error_series(one: NormFit, label: str) -> Series:
    spread = np.exp(1.96 * one.fit.log_error_se)
    return Series(label, one.fit.h, one.fit.error, one.fit.error / spread, one.fit.error * spread, "measured")


def raw_mean_table(raw: RawMean, name: str = "") -> Table:
    columns = map(step_text, raw.h), raw.mean.tolist(), raw.standard_error.tolist(), raw.expected.tolist()
    headers = ["h", "mean", "s.e.", "normalization part alone"]
    return Table("The mean estimate, with no control variate", headers, list(zip(*columns, strict=True)), name)


def exponent_cells(one: NormFit) -> list[Cell]:
    """The cells under `EXPONENT_HEADERS`. The interval is the one that the verdict rests on."""
    interval = "{:z.4f} to {:z.4f}".format(*one.interval) if one.fit.degrees_of_freedom else "exact"
    measured = Number(one.fit.exponent, f"{one.fit.exponent:z.4f}")
    return [measured, interval, _stated(one.sharp), _stated(one.claimed), one.verdict, one.sharpness]


def _stated(exponent: float | None) -> Cell:
    """A fraction gets its decimal too, to hold against the measured exponent."""
    if exponent is None:
        return None
    text = fraction_text(exponent)
    return Number(exponent, f"{text} = {exponent:.4f}" if "/" in text else text)


def exponent_table(study: RateStudy, name: str = "") -> Table:
    rows = [[one.p, *exponent_cells(one)] for one in study.fits]
    return Table("The exponent of the L^p error in h", ["p", *EXPONENT_HEADERS], rows, name)


def verdict_text(one: NormFit) -> str:
    return f"{one.reason} {_SHARPNESS[one.sharpness]}"


def error_panel(study: RateStudy, title: str) -> Panel:
    """The errors against h, with the claimed slope through the first."""
    first = study.fits[0].fit
    claimed = first.error[0] * (first.h / first.h[0]) ** study.claimed
    same = all(np.allclose(one.fit.error, first.error, rtol=1e-3, atol=0) for one in study.fits[1:])
    if same and len(study.fits) > 1:
        series = [error_series(study.fits[0], f"every p: slope {first.exponent:.3f}")]
    else:
        series = [error_series(one, f"p = {one.p:g}: slope {one.fit.exponent:.3f}") for one in study.fits]
    reference = Series(f"claimed slope {fraction_text(study.claimed)}", first.h, claimed, style="reference")
    return Panel(title, "h", "Lᵖ error", [*series, reference], log_x=True, log_y=True)


def rate_chart(study: RateStudy, name: str = "rate") -> Chart:
    panels, one = [error_panel(study, "Error")], study.central_fit
    has_normalization = one.normalization.min() > 1e-12 * one.fit.error.max()  # more than rounding
    if one.smoothing_fit is not None and has_normalization:
        parts = [Series(part, one.fit.h, getattr(one, part)) for part in ("normalization", "smoothing")]
        title = f"Its parts, p = {one.p:g}"
        panels.append(Panel(title, "h", "Lᵖ norm", [error_series(one, "total"), *parts], log_x=True, log_y=True))
    return Chart(name, "The error against h, with 95% bars where it is sampled.", panels, columns=len(panels))


def rate_section(study: RateStudy, name: str = "rate") -> Section:
    """`name` is the stem of the section's figure, and starts those of its tables."""
    reasons = "\n".join(f"- $p = {one.p:g}$, **{one.verdict}**. {literal(verdict_text(one))}" for one in study.fits)
    text = (
        f"{reasons}\n\n{route_note(study)} An interval covers the least-squares slope over these "
        f"levels, not the limit as $h \\to 0$.\n\nSettings: {literal(settings_text(study.settings.described()))}."
    )
    tables = [
        exponent_table(study, f"{name}-exponents"),
        *(level_table(one, f"{name}-error-p{one.p:g}") for one in study.fits),
        *([raw_mean_table(study.raw_mean, f"{name}-mean")] if study.raw_mean else []),
    ]
    return Section("Rate", text, tables, [rate_chart(study, name)])
