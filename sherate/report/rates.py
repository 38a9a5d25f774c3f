"""The tables and charts of a rate study."""

import numpy as np

from sherate._util.evidence import Cell, Chart, Panel, Section, Series, Table, literal
from sherate.rates.result import NormFit, RateStudy, RawMean
from sherate.stats.rate_fit import RateFit, step_text

_ROUTE_NOTES = {
    "exact": "The exact route evaluates the error by quadrature, with no sampling and no lattice.",
    "isometry": (
        "The isometry route never applies $L^h$. It simulates the smoothing part of the error, and takes the "
        "normalization part from the exact formulas."
    ),
    "direct": "The direct route runs the estimator itself, on a lattice finer than $h$.",
}


def route_note(study: RateStudy) -> str:
    return _ROUTE_NOTES[str(study.settings.route)]


def interval_text(fit: RateFit) -> str:
    return "{:.3f} to {:.3f}".format(*fit.interval) if fit.degrees_of_freedom else "exact"


def level_table(one: NormFit) -> Table:
    table = one.fit.table(f"The L^{one.p:g} error")
    if one.coarse is None:
        return table
    columns = one.normalization, one.smoothing, one.coarse.error / one.fit.error - 1
    rows = [[*row, *map(float, more)] for row, *more in zip(table.rows, *columns, strict=True)]
    return Table(table.caption, [*table.headers, "normalization", "smoothing", "relative change at 2 dx"], rows)


def error_series(one: NormFit, label: str) -> Series:
    spread = np.exp(1.96 * one.fit.log_error_se)
    return Series(label, one.fit.h, one.fit.error, one.fit.error / spread, one.fit.error * spread, "measured")


def raw_mean_table(raw: RawMean) -> Table:
    columns = map(step_text, raw.h), raw.mean.tolist(), raw.standard_error.tolist(), raw.expected.tolist()
    headers = ["h", "mean", "s.e.", "normalization part alone"]
    return Table("The mean estimate, with no control variate", headers, list(zip(*columns, strict=True)))


def exponent_table(study: RateStudy) -> Table:
    rows: list[list[Cell]] = [
        [f"{one.p:g}", f"{one.fit.exponent:.3f}", interval_text(one.fit), f"{study.claimed:.3f}", one.verdict]
        for one in study.fits
    ]
    return Table("The exponent of the L^p error in h", ["p", "exponent", "95% interval", "claimed", "verdict"], rows)


def error_panel(study: RateStudy, title: str) -> Panel:
    """The errors against h, with the claimed slope through the first."""
    first = study.fits[0].fit
    claimed = first.error[0] * (first.h / first.h[0]) ** study.claimed
    same = all(np.allclose(one.fit.error, first.error, rtol=1e-3, atol=0) for one in study.fits[1:])
    if same and len(study.fits) > 1:
        series = [error_series(study.fits[0], f"every p: slope {first.exponent:.3f}")]
    else:
        series = [error_series(one, f"p = {one.p:g}: slope {one.fit.exponent:.3f}") for one in study.fits]
    reference = Series(f"claimed slope {study.claimed:.3f}", first.h, claimed, style="reference")
    return Panel(title, "h", "Lᵖ error", [*series, reference], log_x=True, log_y=True)


def rate_chart(study: RateStudy, name: str = "rate") -> Chart:
    panels, one = [error_panel(study, "Error")], study.central_fit
    if one.smoothing_fit is not None and one.normalization.min() > 1e-12 * one.fit.error.max():
        parts = [Series(part, one.fit.h, getattr(one, part)) for part in ("normalization", "smoothing")]
        title = f"Its parts, p = {one.p:g}"
        panels.append(Panel(title, "h", "Lᵖ norm", [error_series(one, "total"), *parts], log_x=True, log_y=True))
    return Chart(name, "The error against h, with 95% bars where it is sampled.", panels, columns=len(panels))


def rate_section(study: RateStudy) -> Section:
    settings = study.settings.described()
    listed = ", ".join(f"{name} = {value}" for name, value in settings.items() if value is not None)
    reasons = "\n".join(f"- $p = {one.p:g}$, **{one.verdict}**. {literal(one.reason)}" for one in study.fits)
    text = (
        f"{reasons}\n\n{route_note(study)} An interval covers the least-squares slope over these "
        f"levels, not the limit as $h \\to 0$.\n\nSettings: {literal(listed)}."
    )
    tables = [
        exponent_table(study),
        *(level_table(one) for one in study.fits),
        *([raw_mean_table(study.raw_mean)] if study.raw_mean else []),
    ]
    return Section("Rate", text, tables, [rate_chart(study)])
