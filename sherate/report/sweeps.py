"""A sweep: rate studies that differ only in rho, in beta or in p, as one plot of the exponent against it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Cell, Chart, Number, Panel, Section, Series, Table, Verdict, fraction_text, literal
from sherate.model.noise import scale_free
from sherate.rates.result import NormFit, RateStudy, predicted_exponent
from sherate.rates.settings import RateSettings
from sherate.report.rates import EXPONENT_HEADERS, exponent_cells
from sherate.studies.grid import settings_text
from sherate.theory.exponents import claimed_exponent, theorem_rho

MAX_PANELS = 12
_SYMBOLS = {"rho": "\N{GREEK SMALL LETTER RHO}", "beta": "β", "p": "p"}
# These are chosen for each study from the others, or change only the sample, so they may vary within a sweep.
_FREE = ("levels", "paths", "seed")
# The settings that a sweep's label names, and the usual value at which each goes without saying.
_LABELLED = {
    "sigma": None,
    "beta": None,
    "dim": 1,
    "rho": None,
    "normalizer": "paper",
    "method": "paper",
    "stencil": "forward",
}
_CURVE_POINTS = 101
_RHO_SHOWN = (0.5, 1.0)  # at least this range, which holds the best rho of every theorem


@dataclass(frozen=True)
class Sweep:
    """Studies that differ in `axis` alone. With `theorems_rho`, rho follows beta as the theorem's does."""

    axis: str
    studies: Sequence[RateStudy]
    theorems_rho: bool = False

    def points(self) -> dict[float | None, list[tuple[float, NormFit]]]:
        """For each p, or for None if p is the axis, the value of the axis and the fit there."""
        lines: dict[float | None, list[tuple[float, NormFit]]] = {}
        for study in self.studies:
            for one in study.fits:
                value = one.p if self.axis == "p" else _value(study.settings, self.axis)
                lines.setdefault(None if self.axis == "p" else one.p, []).append((value, one))
        return {p: sorted(line, key=lambda point: point[0]) for p, line in lines.items()}

    def settings_at(self, value: float) -> RateSettings:
        settings = self.studies[0].settings
        if self.axis == "beta":
            beta = None if value == 1 else value
            rho = theorem_rho(scale_free(beta)) if self.theorems_rho else settings.rho
            return replace(settings, beta=beta, rho=rho)
        return replace(settings, rho=value) if self.axis == "rho" else settings

    def theory(self, value: float, p: float | None) -> float:
        """The sharp exponent at this `value` of the axis, or NaN where theory gives none."""
        found = predicted_exponent(self.settings_at(value), p or value, self.studies[0].smoothness)
        return math.nan if found is None else found

    def span(self) -> Array:
        """The values of the axis at which the theory's curve is drawn."""
        values = [value for line in self.points().values() for value, _ in line]
        values += _RHO_SHOWN if self.axis == "rho" else ()
        return np.linspace(min(values), max(values), _CURVE_POINTS)

    def best(self, p: float | None) -> tuple[float, float] | None:
        """Where in the span the theory's exponent is greatest, and that exponent. None if it is absent or flat."""
        values = self.span()
        if not np.ptp([self.theory(value, p) for value in values]) > 1e-9:
            return None
        for _ in range(8):  # the greatest is at a corner or an end, so close in on it; each round gains a factor 50
            top = int(np.argmax([self.theory(value, p) for value in values]))
            value = float(values[top])
            values = np.linspace(values[max(top - 1, 0)], values[min(top + 1, len(values) - 1)], _CURVE_POINTS)
        return value, self.theory(value, p)

    @property
    def label(self) -> str:
        """The settings that are held, without those at their defaults."""
        settings, varied = self.studies[0].settings, (self.axis, "rho") if self.theorems_rho else (self.axis,)
        held = {name: getattr(settings, name) for name in _LABELLED if name not in varied}
        held = {name: value for name, value in held.items() if value != _LABELLED[name]}
        return settings_text(held) + (", the theorem's rho" if self.theorems_rho else "")

    @property
    def summary(self) -> str:
        """The best value that was measured, and the theory's, for each p."""
        within = "for {} from {} to {}".format(self.axis, *map(fraction_text, self.span()[[0, -1]]))
        said: dict[str, list[str]] = {}
        for p, line in self.points().items():
            value, one = max(line, key=lambda point: point[1].fit.exponent)
            text = f"the largest exponent measured is {one.fit.exponent:z.4f}, at {self.axis} = {fraction_text(value)}"
            if doubtful := [fraction_text(at) for at, fit in line if fit.verdict == Verdict.INCONCLUSIVE]:
                text += f", but the order may be wrong, being inconclusive at {self.axis} = {', '.join(doubtful)}"
            if best := self.best(p):
                text += f"; the theory's best {within} is {fraction_text(best[1])}, at {fraction_text(best[0])}"
            said.setdefault(text, []).extend([] if p is None else [f"{p:g}"])
        parts = [f"For p = {', '.join(ps)}, {text}." if ps else f"Over p, {text}." for text, ps in said.items()]
        return f"{self.label}. {' '.join(parts)}"


def sweeps(studies: Sequence[RateStudy]) -> list[Sweep]:
    """Find the sweeps over rho and over beta. Where there is neither, each study with several p is a sweep over p."""
    at_theorems = [one for one in studies if one.settings.rho == theorem_rho(one.settings.noise)]
    found = [Sweep("rho", group) for group in _groups(studies, "rho")]
    found += [Sweep("beta", group) for group in _groups(studies, "beta")]
    found += [Sweep("beta", group, theorems_rho=True) for group in _groups(at_theorems, "beta", "rho")]
    return found or [Sweep("p", [study]) for study in studies if len(study.fits) > 1]


def _groups(studies: Sequence[RateStudy], axis: str, *following: str) -> Iterator[list[RateStudy]]:
    """Yield each set of studies that differ in `axis`, and otherwise only in the settings `following` it."""
    groups: dict[str, list[RateStudy]] = {}
    for study in studies:
        held = [value for name, value in vars(study.settings).items() if name not in (axis, *following, *_FREE)]
        groups.setdefault(repr(held), []).append(study)
    return (group for group in groups.values() if len({_value(study.settings, axis) for study in group}) > 1)


def _value(settings: RateSettings, axis: str) -> float:
    """White noise scales as beta = 1, and is drawn there."""
    return settings.noise.exponent if axis == "beta" else float(settings.rho or math.nan)


def sweep_sections(studies: Sequence[RateStudy]) -> list[Section]:
    found, sections = sweeps(studies), []
    for axis, symbol in _SYMBOLS.items():
        if along := [sweep for sweep in found if sweep.axis == axis]:
            name, drawn = f"exponent-against-{axis}", along[:MAX_PANELS]
            caption = (
                f"The exponent against {symbol}. Points are measured over finite levels, with 95% bars where they are "
                "sampled; the theory's curve is the limit as h tends to 0."
            )
            if axis == "beta":
                caption += " White noise is drawn at β = 1."
            chart = Chart(name, caption, list(map(_panel, drawn)), columns=min(len(drawn), 2))
            text = "\n".join(f"- {literal(sweep.summary)}" for sweep in drawn)
            sections.append(Section(f"The exponent against {axis}", text, [_table(along, name)], [chart]))
    return sections


def _table(along: Sequence[Sweep], name: str) -> Table:
    axis = along[0].axis
    rows: list[list[Cell]] = [
        [
            *([sweep.label] if len(along) > 1 else []),
            *(Number(number, fraction_text(number)) for number in (value, p) if number is not None),
            *exponent_cells(one),
        ]
        for sweep in along
        for p, line in sweep.points().items()
        for value, one in line
    ]
    headers = [*["setting"] * (len(along) > 1), axis, *["p"] * (axis != "p"), *EXPONENT_HEADERS]
    return Table(f"The exponent of the L^p error against {axis}", headers, rows, name)


def _panel(sweep: Sweep) -> Panel:
    bests = {p: sweep.best(p) for p in sweep.points()}
    span = np.union1d(sweep.span(), [best[0] for best in bests.values() if best])  # so that a corner is drawn sharp
    series = [*_measured_series(sweep), *_theory_series(sweep, span, bests), _claim_series(sweep, span)]
    return Panel(sweep.label, _SYMBOLS[sweep.axis], "exponent of the Lᵖ error", series)


def _measured_series(sweep: Sweep) -> Iterator[Series]:
    measured = {}
    for p, line in sweep.points().items():
        points = [(value, one.fit.exponent, *one.interval, one.verdict == Verdict.INCONCLUSIVE) for value, one in line]
        measured[p] = np.array(points).T
    for suffix, _, values in _merged(measured):
        # An inconclusive slope may lie far from the limit and yet have short bars, so it must not look like the others.
        for name, inconclusive in ("measured", False), ("inconclusive", True):
            x, y, low, high = values[:-1, values[-1] == inconclusive]
            if x.size:
                yield Series(f"{name}{suffix}", x, y, low, high, "points")


def _theory_series(
    sweep: Sweep, span: Array, bests: Mapping[float | None, tuple[float, float] | None]
) -> Iterator[Series]:
    theory = {p: np.array([sweep.theory(value, p) for value in span]) for p in bests}
    for suffix, p, values in _merged(theory):
        if np.isfinite(values).any():
            yield Series(f"theory{suffix}", span, values, style="truth")
        if best := bests[p]:
            where = f"{_SYMBOLS[sweep.axis]} = {fraction_text(best[0])}"
            label = f"theory's best{suffix}: {fraction_text(best[1])} at {where}"
            yield Series(label, [best[0]], [best[1]], style="mark")


def _claim_series(sweep: Sweep, span: Array) -> Series:
    # The paper's bound for white noise is not the limit of its bound for Riesz noise, so the curve stops short of it.
    inside = span[span < 1] if sweep.axis == "beta" else span
    at = [sweep.settings_at(value) for value in inside]
    claims = [one.claimed or claimed_exponent(one.noise, one.rho or math.nan) for one in at]
    return Series("the paper's claim" if at[0].claimed is None else "claimed", inside, claims, style="reference")


def _merged(lines: dict[float | None, Array]) -> list[tuple[str, float | None, Array]]:
    """Group the lines that would lie on top of each other. Return each group's suffix to a label, first p and line."""
    groups: list[tuple[list[float | None], Array]] = []
    for p, values in lines.items():
        for ps, known in groups:
            if known.shape == values.shape and np.allclose(known, values, rtol=0, atol=1e-3, equal_nan=True):
                ps.append(p)
                break
        else:
            groups.append(([p], values))
    return [
        ("" if len(groups) == 1 else f", p = {', '.join(f'{p:g}' for p in ps)}", ps[0], values) for ps, values in groups
    ]
