"""An estimate in words, as figures and as files."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.atomic import replacing, require_folder
from sherate._util.errors import InputError
from sherate._util.evidence import Chart, Panel, Series, Table
from sherate.estimation.result import Estimate
from sherate.io.results import require_result_path, result_record, write_result

_BESIDE = ("estimate.csv", "estimate.png", "check.png")
COLUMNS = ("u", "sigma_sq", "lower", "upper", "simultaneous_lower", "simultaneous_upper")


def estimate_record(result: Estimate) -> dict[str, Any]:
    return result_record("estimate", result.record(), settings=result.settings, seed=result.seed)


def _units(result: Estimate) -> dict[str, str]:
    """The units of u, of sigma^2, of the diffusivity and of the drift, each with a space before it, where known."""
    u, x, t = (f"({unit})" if " " in unit or "/" in unit else unit for unit in map(result.units.get, "uxt", [""] * 3))
    known = {"sigma_sq": f" {u or 'u'}² {x}/{t}", "diffusivity": f" {x}²/{t}", "drift": f" {x}/{t}", "decay": f" /{t}"}
    return {"u": f" {u}" * bool(u)} | {name: unit * bool(x and t) for name, unit in known.items()}


def summary(result: Estimate) -> list[str]:
    """Sentences on the check and, if there is a curve, on what else was found."""
    check, units = result.model_check, _units(result)
    lines = [f"The field {'fits' if result.fits else 'does not fit'} the model. {check.reason}"]
    if not result.u.size:
        return [*lines, "So there is no curve. --force draws one from any noisy field, but it is not sigma^2."]
    if not result.fits:
        lines.append("The curve was forced. It is not sigma^2, and its bands mean nothing.")
    if result.diffusivity is not None:
        interval = result.diffusivity_interval
        doubt = f" ({result.confidence:.0%}: {interval[0]:.4g} to {interval[1]:.4g})" if interval else ", not estimated"
        lines.append(f"Diffusivity: {result.diffusivity:.4g}{units['diffusivity']}{doubt}.")
    for name, value, unit in (
        ("Sensor noise, allowed for", result.sensor_noise, "u"),
        ("Drift, allowed for", result.drift, "drift"),
        ("Linear decay, allowed for", result.decay, "decay"),
    ):
        if value:
            lines.append(f"{name}: {value:.3g}{units[unit]}.")
    if (p_value := result.constant_p_value) is not None:
        shown = "p < 1e-10" if p_value < 1e-10 else f"p = {p_value:.2g}"
        lines.append(f"sigma is {'' if result.varies else 'not '}distinguishable from a constant ({shown}).")
    if result.method == "paper":
        lines.append(
            f"The window is h = {result.h:.4g}, eps = {result.eps:.4g}. The bands cover the predictor's mean, "
            "which is sigma^2 blurred over the window."
        )
    else:
        lines.append(f"It used {result.points:,} residuals, from frame {result.frames_dropped} on.")
    return lines


def curve_table(result: Estimate, rows: int = 9) -> Table:
    known = np.flatnonzero(~np.isnan(result.sigma_sq))
    picked = np.unique(known[((np.arange(rows) + 0.5) * known.size / rows).astype(int)]) if known.size else known
    unit = _units(result)["sigma_sq"]
    caption = f"sigma^2{' in' * bool(unit)}{unit}, with a pointwise {result.confidence:.0%} band:"
    return Table(
        caption, COLUMNS[:4], np.column_stack([getattr(result, name)[picked] for name in COLUMNS[:4]]).tolist()
    )


def curve_chart(result: Estimate) -> Chart:
    units, level = _units(result), f"{result.confidence:.0%}"
    series = [
        Series(f"estimate, with pointwise {level} band", result.u, result.sigma_sq, result.lower, result.upper),
        Series(f"simultaneous {level} band", result.u, result.simultaneous_lower, style="reference"),
        Series(f"simultaneous {level} band", result.u, result.simultaneous_upper, style="reference"),
    ]
    title = f"σ²(u) by the {result.method} method" if result.fits else "Forced: this field does not fit the model"
    labels = (name + f" ({units[key].strip()})" * bool(units[key]) for name, key in (("u", "u"), ("σ²", "sigma_sq")))
    top = 1.3 * float(np.max(np.nan_to_num(result.sigma_sq)))
    return Chart("estimate", title, [Panel(title, next(labels), next(labels), series, y_range=(0, top or 1))])


def require_estimate_folder(folder: Path) -> None:
    """Make `folder`, or refuse it if an estimate there would replace someone's own files. Call it before the work."""
    require_folder(folder)
    require_result_path(record := folder / "estimate.json")
    if not record.exists() and (taken := [folder / name for name in _BESIDE if (folder / name).exists()]):
        raise InputError(f"{str(taken[0])!r} is not from an estimate, and would be lost; choose another --out.")


def write_estimate(result: Estimate, folder: Path) -> None:
    """Write estimate.json and check.png, and with a curve also estimate.csv and estimate.png."""
    from sherate.report.figures import save_chart  # Matplotlib is slow to import

    write_result(folder / "estimate.json", estimate_record(result))  # first, since it marks the others as ours
    save_chart(Chart("check", result.model_check.reason, result.diagnostics, columns=3), folder / "check.png")
    if result.u.size:
        save_chart(curve_chart(result), folder / "estimate.png")
        table = io.StringIO()
        columns = np.column_stack([getattr(result, name) for name in COLUMNS])
        np.savetxt(table, columns, "%.12g", ",", header=",".join(COLUMNS), comments="")
        with replacing(folder / "estimate.csv") as scratch:
            scratch.write_text(table.getvalue().replace("nan", ""), encoding="utf-8")
    else:
        for name in ("estimate.csv", "estimate.png"):  # an earlier field's curve must not pass for this one's
            (folder / name).unlink(missing_ok=True)
