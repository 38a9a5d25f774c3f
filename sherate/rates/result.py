"""The result of a rate study, as data, tables and charts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sherate.core.arrays import Array
from sherate.core.evidence import Cell, Chart, Panel, Section, Series, Table, Verdict, literal
from sherate.rates.fit import RateFit, step_text
from sherate.rates.parts import Parts
from sherate.rates.settings import RateSettings

_ROUTE_NOTES = {
    "exact": "The exact route evaluates the error by quadrature, with no sampling and no lattice.",
    "isometry": (
        "The isometry route never applies $L^h$. It simulates the smoothing part of the error, and takes the "
        "normalization part from the exact formulas."
    ),
    "direct": "The direct route runs the estimator itself, on a lattice finer than $h$.",
}


@dataclass(frozen=True, eq=False)
class NormFit:
    """The L^p error against h, judged against the `claimed` exponent.

    `normalization[level]` is the norm of the part that a constant sigma would give, and `smoothing[level]` that of
    what the change of sigma within the window adds.
    """

    p: float
    claimed: float
    parts: Parts
    normalization: Array

    @property
    def fit(self) -> RateFit:
        return self.parts.whole.fit

    @property
    def coarse(self) -> RateFit | None:
        """The fit with every cell doubled, on a simulated route."""
        return self.parts.whole.coarse

    @property
    def smoothing_fit(self) -> RateFit | None:
        return self.parts.smoothing.fit if self.parts.smoothing else None

    @property
    def smoothing(self) -> Array:
        return self.smoothing_fit.error if self.smoothing_fit else np.zeros(len(self.fit.h))

    @property
    def lattice_shift(self) -> float:
        return self.parts.whole.lattice_shift

    @property
    def verdict(self) -> Verdict:
        return self.parts.judge(self.claimed).verdict

    @property
    def reason(self) -> str:
        return self.parts.judge(self.claimed).reason

    @property
    def interval_text(self) -> str:
        return "{:.3f} to {:.3f}".format(*self.fit.interval) if self.fit.degrees_of_freedom else "exact"

    def record(self) -> dict[str, Any]:
        names = "h error exponent interval standard_error degrees_of_freedom log_error_se local_slopes local_slope_se"
        smoothing = self.smoothing_fit
        return {
            **{"p": self.p, "verdict": self.verdict, "reason": self.reason},
            **{name: getattr(self.fit, name) for name in names.split()},
            "parts": {
                "normalization": self.normalization,
                "smoothing": self.smoothing,
                "smoothing_exponent": smoothing and smoothing.exponent,
                "smoothing_interval": smoothing and smoothing.interval,
            },
            "lattice": self.coarse and {"coarse_error": self.coarse.error, "exponent_shift": self.lattice_shift},
        }

    def table(self) -> Table:
        table = self.fit.table(f"The L^{self.p:g} error")
        if self.coarse is None:
            return table
        columns = self.normalization, self.smoothing, self.coarse.error / self.fit.error - 1
        rows = [[*row, *map(float, more)] for row, *more in zip(table.rows, *columns, strict=True)]
        return Table(table.caption, [*table.headers, "normalization", "smoothing", "relative change at 2 dx"], rows)

    def series(self, label: str) -> Series:
        spread = np.exp(1.96 * self.fit.log_error_se)
        return Series(label, self.fit.h, self.fit.error, self.fit.error / spread, self.fit.error * spread, "measured")


@dataclass(frozen=True, eq=False)
class RawMean:
    """The estimator's mean at each level with no control variate, and what the lattice's exact moments give if sigma
    does not change within the window, on this lattice and on one twice as coarse."""

    h: Array
    mean: Array
    standard_error: Array
    degrees_of_freedom: int
    expected: Array
    coarse_expected: Array

    def table(self) -> Table:
        columns = map(step_text, self.h), self.mean.tolist(), self.standard_error.tolist(), self.expected.tolist()
        headers = ["h", "mean", "s.e.", "normalization part alone"]
        return Table("The mean estimate, with no control variate", headers, list(zip(*columns, strict=True)))


@dataclass(frozen=True, eq=False)
class RateStudy:
    """`claimed` is the exponent that the paper's bounds give at this rho, and `fits` has one entry for each p.

    `cost` is the estimated seconds of one core.
    """

    settings: RateSettings
    claimed: float
    fits: tuple[NormFit, ...]
    raw_mean: RawMean | None = None
    cost: float = 0.0

    @property
    def normalization_limit(self) -> float | None:
        """The exponent of the paper's normalization part as h tends to 0."""
        limit = self.fits[0].parts.limit
        return limit.fit.exponent if limit else None

    @property
    def central_fit(self) -> NormFit:
        """The fit whose p is nearest to 2, which is shown in detail."""
        return min(self.fits, key=lambda one: abs(one.p - 2))

    @property
    def route_note(self) -> str:
        return _ROUTE_NOTES[str(self.settings.route)]

    def record(self) -> dict[str, Any]:
        return {
            "claimed": self.claimed,
            "route": self.settings.route,
            "fits": [one.record() for one in self.fits],
            "raw_mean": self.raw_mean,
            "normalization_limit": self.normalization_limit,
        }

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [f"{one.p:g}", f"{one.fit.exponent:.3f}", one.interval_text, f"{self.claimed:.3f}", one.verdict]
            for one in self.fits
        ]
        return Table(
            "The exponent of the L^p error in h", ["p", "exponent", "95% interval", "claimed", "verdict"], rows
        )

    def panel(self, title: str) -> Panel:
        """The errors against h, with the claimed slope through the first."""
        first = self.fits[0].fit
        claimed = first.error[0] * (first.h / first.h[0]) ** self.claimed
        same = all(np.allclose(one.fit.error, first.error, rtol=1e-3, atol=0) for one in self.fits[1:])
        if same and len(self.fits) > 1:
            series = [self.fits[0].series(f"every p: slope {first.exponent:.3f}")]
        else:
            series = [one.series(f"p = {one.p:g}: slope {one.fit.exponent:.3f}") for one in self.fits]
        reference = Series(f"claimed slope {self.claimed:.3f}", first.h, claimed, style="reference")
        return Panel(title, "h", "Lᵖ error", [*series, reference], log_x=True, log_y=True)

    def chart(self, name: str = "rate") -> Chart:
        panels, one = [self.panel("Error")], self.central_fit
        if one.smoothing_fit is not None and one.normalization.min() > 1e-12 * one.fit.error.max():
            parts = [Series(part, one.fit.h, getattr(one, part)) for part in ("normalization", "smoothing")]
            title = f"Its parts, p = {one.p:g}"
            panels.append(Panel(title, "h", "Lᵖ norm", [one.series("total"), *parts], log_x=True, log_y=True))
        return Chart(name, "The error against h, with 95% bars where it is sampled.", panels, columns=len(panels))

    def section(self) -> Section:
        settings = self.settings.described()
        listed = ", ".join(f"{name} = {value}" for name, value in settings.items() if value is not None)
        reasons = "\n".join(f"- $p = {one.p:g}$, **{one.verdict}**. {literal(one.reason)}" for one in self.fits)
        text = (
            f"{reasons}\n\n{self.route_note} An interval covers the least-squares slope over these "
            f"levels, not the limit as $h \\to 0$.\n\nSettings: {literal(listed)}."
        )
        tables = [
            self.table(),
            *(one.table() for one in self.fits),
            *([self.raw_mean.table()] if self.raw_mean else []),
        ]
        return Section("Rate", text, tables, [self.chart()])
