"""The figures of an estimate."""

import numpy as np

from sherate._util.evidence import Chart, Panel, Picture, Series
from sherate.estimation.local.checks import Finding
from sherate.estimation.result import Estimate

_Z = 1.96  # the checks' error bars are 95% intervals


def units_of(result: Estimate) -> dict[str, str]:
    """The unit of each quantity, with a space before it, where it is known."""
    u, x, t = (f"({unit})" if " " in unit or "/" in unit else unit for unit in map(result.units.get, "uxt", [""] * 3))
    beta = result.noise and result.noise.beta
    cell = f"{x}^{beta:.2g}" if beta else x + ("", "²", "³")[result.dim - 1]
    known = {
        "sigma_sq": f" {u or 'u'}² {cell}/{t}",
        "diffusivity": f" {x}²/{t}",
        "drift": f" {x}/{t}",
        "decay": f" /{t}",
    }
    known["reaction"] = f" {u or 'u'}/{t}"
    return {"u": f" {u}" * bool(u), "x": f" {x}" * bool(x)} | {
        name: unit * bool(x and t) for name, unit in known.items()
    }


def _label(result: Estimate, name: str, key: str) -> str:
    unit = units_of(result)[key].strip()
    return f"{name} ({unit})" if unit else name


def curve_chart(result: Estimate) -> Chart:
    level, u = f"{result.confidence:.0%}", result.u
    series = [
        Series(f"estimate, with pointwise {level} band", u, result.sigma_sq, result.lower, result.upper),
        Series(f"simultaneous {level} band", u, result.simultaneous_lower, style="reference"),
        Series(f"simultaneous {level} band", u, result.simultaneous_upper, style="reference"),
    ]
    title = f"σ²(u) by the {result.method} method" if result.fits else "Forced: this field does not fit the model"
    top, x_label = (
        1.3 * float(np.max(np.nan_to_num(np.minimum(result.upper, 2 * result.sigma_sq)))),
        _label(result, "u", "u"),
    )
    curve = Panel(title, x_label, _label(result, "σ²", "sigma_sq"), series, y_range=(0, top or 1))
    data = Panel("Where the data lie", x_label, "density", [Series("", u, result.density, 0 * u, result.density)])
    return Chart("estimate", title, [curve, data])


def model_chart(result: Estimate) -> Chart:
    ends = result.u[[0, -1]]
    if reaction := result.reaction:
        title, series = "The reaction", [Series("", reaction.u, reaction.f, reaction.lower, reaction.upper)]
    else:
        title, series = "The data show no reaction", []
    series.append(Series("", ends, [0, 0], style="reference"))
    panels = [Panel(title, _label(result, "u", "u"), _label(result, "f", "reaction"), series)]

    if result.noise:
        distance, value, *ends_of_interval = result.correlation
        band = (np.min(ends_of_interval, 0), np.max(ends_of_interval, 0)) if ends_of_interval else (None, None)
        series = [Series("", distance, value, band[0], band[1], "measured")]
        panels.append(
            Panel(
                f"The noise is {result.noise.kind}", _label(result, "distance", "x"), "correlation of two cells", series
            )
        )
    if result.diffusivity is not None:
        panels.append(_diffusivity_panel(result, result.diffusivity))
    return Chart("model", "The reaction, the noise's correlation and the diffusivity", panels, columns=3)


def _diffusivity_panel(result: Estimate, a: float) -> Panel:
    low, high = result.diffusivity_interval or (a, a)
    if profile := result.diffusivity_profile:
        title, x_label = "The diffusivity varies along x", _label(result, "x", "x")
        series = Series("", profile.x, profile.a, profile.lower, profile.upper)
    elif result.diffusivity_matrix is not None:
        title, x_label, angle = (
            "The diffusivity depends on direction",
            "angle from the x axis (degrees)",
            np.linspace(0, np.pi, 91),
        )
        direction = np.array([np.cos(angle), np.sin(angle)])
        along = np.einsum("in,ij,jn->n", direction, result.diffusivity_matrix[:2, :2], direction)
        series = Series("", np.degrees(angle), along, along * low / a, along * high / a)
    else:
        title, x_label = "The diffusivity is one number", "share of the width"
        series = Series("", [0, 1], [a, a], [low, low], [high, high])
    top = 1.3 * float(np.max(np.asarray(series.upper)))
    return Panel(title, x_label, _label(result, "a", "diffusivity"), [series], y_range=(0, top))


def check_chart(result: Estimate) -> Chart:
    rows, columns = result.piece.shape
    picture = Picture("u", result.piece, (0, columns, 0, rows))
    panels = [Panel("A piece of the field", "site", "frame" if result.dim == 1 else "site", picture=picture)]
    findings = result.model_check.findings
    panels += [_check_panel(finding) for finding in findings if finding.ratios or not finding.passed]
    return Chart("check", result.model_check.reason, panels, columns=3)


def _check_panel(finding: Finding) -> Panel:
    title = finding.name.capitalize() if finding.passed else f"FAILED: {finding.name}"
    if (ratios := finding.ratios) is None:
        series = [
            Series("limit", [0, 2], [finding.limit] * 2, style="reference"),
            Series("found", [1], [finding.value], style="points"),
        ]
        return Panel(title, "", "the test's value", [*series, Series("", [1], [finding.value], style="mark")])
    x, values, half = ratios.x, ratios.values, np.exp(_Z * np.minimum(ratios.errors, 1))
    series = [Series("", x, values, values / half, values * half, "points")]
    series += [
        Series("limit", x[[0, -1]], [limit, limit], style="reference") for limit in (ratios.factor, 1 / ratios.factor)
    ]
    if not finding.passed:
        worst = np.argmax(np.abs(np.log(np.maximum(values, 1e-9))) - _Z * ratios.errors)
        series.append(Series("furthest out", [x[worst]], [values[worst]], style="mark"))
    return Panel(title, ratios.coordinate, "observed / fitted", series)
