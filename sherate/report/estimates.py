"""An estimate in words, as a page and as files."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.evidence import Page, Section, Table, literal
from sherate.estimation.result import Estimate
from sherate.io.results import result_record, write_result
from sherate.report.estimate_charts import check_chart, curve_chart, model_chart, units_of

COLUMNS = ("u", "sigma_sq", "lower", "upper", "simultaneous_lower", "simultaneous_upper")
FILES = (
    "estimate.json",
    "estimate.csv",
    "estimate.png",
    "check.png",
    "README.md",
    "report.html",
    "figures/*",
    "tables/*",
)


def estimate_record(result: Estimate) -> dict[str, Any]:
    return result_record("estimate", result.record(), settings=result.settings, seed=result.seed)


def summary(result: Estimate) -> list[str]:
    """Sentences on the check and, if there is a curve, on what else was found."""
    lines = [f"The field {'fits' if result.fits else 'does not fit'} the model. {result.model_check.reason}"]
    if not result.u.size:
        return [*lines, "So there is no curve. --force draws one from any noisy field, but it is not sigma^2."]
    if not result.fits:
        lines.append("The curve was forced. It is not sigma^2, and its bands mean nothing.")
    if (p_value := result.constant_p_value) is not None:
        shown = "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"
        lines.append(f"sigma is {'' if result.varies else 'not '}distinguishable from a constant ({shown}).")
    lines += [*_equation(result), *_sensor(result)]
    if result.method == "paper":
        window = f"The window is h = {result.h:.4g}, eps = {result.eps:.4g}."
        return [*lines, f"{window} The bands cover the predictor's mean, which is sigma^2 blurred over the window."]
    return [*lines, f"It used {result.points:,} residuals, from frame {result.frames_dropped} on."]


def _equation(result: Estimate) -> list[str]:
    units, lines = units_of(result), []

    def within(interval: tuple[float, float] | None) -> str:
        return f" ({result.confidence:.0%}: {interval[0]:.4g} to {interval[1]:.4g})" if interval else ", as given"

    if result.diffusivity is not None:
        lines.append(
            f"Diffusivity: {result.diffusivity:.4g}{units['diffusivity']}{within(result.diffusivity_interval)}."
        )
    if result.diffusivity_matrix is not None:
        rows = "; ".join(", ".join(f"{entry:.3g}" for entry in row) for row in result.diffusivity_matrix)
        lines.append(f"It depends on the direction: its matrix is [{rows}].")
    if profile := result.diffusivity_profile:
        lines.append(f"It varies along x, between {profile.a.min():.3g} and {profile.a.max():.3g}.")
    if np.any(result.drift):
        lines.append(
            f"Drift: {', '.join(f'{speed:.3g}' for speed in np.atleast_1d(result.drift or 0))}{units['drift']}."
        )
    if result.reaction:
        lines.append(f"There is a reaction f(u), with the overall slope {-(result.decay or 0):.3g}{units['decay']}.")
    if noise := result.noise:
        if noise.beta is not None:
            lines.append(f"Noise: Riesz, with beta = {noise.beta:.3g}{within(noise.interval)}.")
        elif noise.length is not None:
            lines.append(f"Noise: short-range, with the length {noise.length:.3g}{units['x']}{within(noise.interval)}.")
        else:
            lines.append(f"Noise: {'white' if result.dim == 1 else 'independent from cell to cell'}.")
    return lines


def _sensor(result: Estimate) -> list[str]:
    sensor, unit = result.sensor, units_of(result)["u"]
    lines: list[str] = []
    if sensor is None:
        return lines
    allowed = ", allowed for" * (result.method == "local")
    if sensor.variance:
        growth = f" at u = {sensor.at:.4g}; its variance changes by {sensor.variance_slope:+.3g} for each unit of u"
        lines.append(f"Sensor noise{allowed}: {result.sensor_noise:.3g}{unit}{growth * bool(sensor.variance_slope)}.")
    if sensor.offsets:
        lines.append(f"Fixed offsets between sensors{allowed}: standard deviation {sensor.offsets:.3g}{unit}.")
    if sensor.saturation:
        values = " and ".join(f"{value:g}" for value in sensor.saturation)
        lines.append(f"Saturation{allowed}: the sensor clips at {values}{unit}, and the curve stops short of that.")
    if sensor.flicker:
        lines.append(f"Flicker{allowed}: whole frames step together by {sensor.flicker:.3g}{unit}.")
    if sensor.exposure:
        lines.append(f"Exposure{allowed}: each frame is a mean over about {sensor.exposure:.0%} of dt.")
    return lines


def curve_table(result: Estimate, rows: int = 9) -> Table:
    known = np.flatnonzero(~np.isnan(result.sigma_sq))
    picked = np.unique(known[((np.arange(rows) + 0.5) * known.size / rows).astype(int)]) if known.size else known
    unit = units_of(result)["sigma_sq"]
    caption = f"sigma^2{' in' * bool(unit)}{unit}, with a pointwise {result.confidence:.0%} band:"
    values = np.column_stack([getattr(result, name)[picked] for name in COLUMNS[:4]])
    return Table(caption, COLUMNS[:4], values.tolist(), name="sigma_sq")


def estimate_page(result: Estimate) -> Page:
    verdict, *found = map(literal, summary(result))
    sections = []
    if result.u.size:
        text = "The lower panel shows where the data lie. Every value of the curve is in `estimate.csv`."
        sections.append(Section("The curve", text, [curve_table(result)], [curve_chart(result)]))
        solver = f" The likeliest way that the field was made: {literal(result.solver)}." if result.solver else ""
        sections.append(
            Section("The rest of the model", f"Each part is fitted beside σ²(u).{solver}", charts=[model_chart(result)])
        )
    rows = [
        [one.name, "passed" if one.passed else "FAILED", float(one.value), float(one.limit)]
        for one in result.model_check.findings
    ]
    table = Table(
        "A test fails when its value passes its limit.", ("test", "result", "value", "limit"), rows, name="checks"
    )
    text = (
        "Most tests compare the residuals' mean square with the fitted one. "
        "Dotted lines mark how far the two may differ, beyond chance."
    )
    sections.append(Section("The model check", text, [table], [check_chart(result)]))
    if result.notes:
        sections.append(Section("How the data were read", "\n".join(f"- {literal(note)}" for note in result.notes)))
    file = result.settings.get("file")
    title = f"σ²(u) from {Path(file).name}" if file and "files" not in result.settings else "σ²(u) from a field"
    return Page(title, "\n".join([verdict, "", *(f"- {line}" for line in found)]), sections, seed=result.seed)


def write_estimate(result: Estimate, folder: Path, figures: str) -> None:
    """Fill an empty folder: the report, estimate.json, check.png and, with a curve, estimate.csv and estimate.png."""
    from sherate.report.figures import save_chart  # Matplotlib is slow to import
    from sherate.report.pages import write_report

    write_result(folder / "estimate.json", estimate_record(result))
    write_report(estimate_page(result), folder, figures)
    for chart in (check_chart(result), *([curve_chart(result)] if result.u.size else [])):
        if figures == "png":
            (folder / f"{chart.name}.png").write_bytes((folder / "figures" / f"{chart.name}.png").read_bytes())
        else:
            save_chart(chart, folder / f"{chart.name}.png")
    if result.u.size:
        table = io.StringIO()
        columns = np.column_stack([getattr(result, name) for name in COLUMNS])
        np.savetxt(table, columns, "%.12g", ",", header=",".join(COLUMNS), comments="")
        (folder / "estimate.csv").write_text(table.getvalue().replace("nan", ""), encoding="utf-8")
