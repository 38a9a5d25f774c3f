"""The plots behind the model check."""

import numpy as np

from sherate._util.evidence import Panel, Picture, Series
from sherate.estimation.local.calibration import Calibration
from sherate.estimation.local.check import regional_ratios
from sherate.estimation.local.curve import Curve
from sherate.estimation.local.increments import Increments
from sherate.estimation.local.sample import Sample

_Z = 1.96


def field_panel(sample: Sample) -> Panel:
    tile = max(sample.tiles, key=lambda tile: np.sum(~np.isnan(tile)))[:, :256]
    return Panel("A piece of the field", "site", "frame", picture=Picture("u", tile, (0, tile.shape[1], 0, len(tile))))


def increment_panels(in_time: Increments, in_space: Increments, beta: float | None) -> list[Panel]:
    slope = 1 if beta is None else 2 - beta
    panels = []
    for name, unit, found, expected in (("time", "frames", in_time, slope / 2), ("space", "cells", in_space, slope)):
        if np.isnan(found.exponent):
            continue
        line = found.mean_squares[0] * found.lags**expected
        series = (
            Series("data", found.lags, found.mean_squares, style="measured"),
            Series("model", found.lags, line, style="reference"),
        )
        title = f"Increments in {name}: slope {found.exponent:.2f}; the equation's is {expected:g}"
        panels.append(Panel(title, f"lag ({unit})", "mean square", series, log_x=True, log_y=True))
    return panels


def covariance_panels(calibration: Calibration) -> list[Panel]:
    correlations, best = calibration.matcher.correlations, calibration.best
    with np.errstate(all="ignore"):
        model = calibration.matcher.predict(best.solver, {k: np.array([[v]]) for k, v in best.values.items()})[0][0]
    panels = []
    for lag, title in enumerate(("Residuals of one frame", "Residuals one frame apart")):
        shown = (correlations.offsets > 0) | (lag > 0)
        x, y = correlations.offsets[shown], correlations.values[lag, shown]
        reach = _Z * correlations.errors[lag, shown]
        series = (
            Series("data", x, y, y - reach, y + reach, "measured"),
            Series("model", x, model[lag, shown], style="reference"),
        )
        panels.append(Panel(title, "offset (cells)", "correlation, after whitening", series))
    return panels


def region_panel(curve: Curve) -> Panel:
    series = [Series("model", [0, 1], [1, 1], style="reference")]
    for axis, name in enumerate(("by time", "by position")):
        ratios, errors = regional_ratios(curve, axis)
        place = (np.arange(ratios.size) + 0.5) / ratios.size
        series.append(Series(name, place, ratios, ratios * (1 - _Z * errors), ratios * (1 + _Z * errors), "measured"))
    return Panel("Noise over what u predicts", "share of the record", "ratio", series)
