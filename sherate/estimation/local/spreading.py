"""Does heat spread alike at every u? A diffusivity a(u) would change the gain, and pass for a sigma that varies.

w = P y - y is what diffusion moves in a frame. Where the diffusivity is larger than on average, some more of w is left
in r. So the slope of r on w, in each class of u, measures log c there. The model says by how much, and what that does
to the gain.
"""

from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.calibration import Calibration, inflations
from sherate.estimation.local.curves import UNSURE, Curve
from sherate.estimation.local.moments import rank_cosines
from sherate.estimation.local.sample import thinned
from sherate.stats.smoothing import clear_part

_POINTS, _CLASSES, _COSINES = 600_000, 24, 4
_UNEVEN = 0.06  # in log c, for sensors at uneven positions


@dataclass(frozen=True, eq=False)
class Spreading:
    """By class: `y`, and log c less its mean, with its standard errors in all and by `chance` alone.

    `clear` is what those do not explain of it, and `effect` what that does to log gain.
    """

    y: Array
    shifts: Array
    errors: Array
    chance: Array
    clear: Array
    effect: Array


def spreading(calibration: Calibration, reaction: Curve | None, *, older: bool) -> Spreading:
    """From the sample. `older` takes the classes from the frame before."""
    residual, selection, sensor = calibration.residual, calibration.selection, calibration.sensor
    along_x = calibration.shifts.reshape(-1, *[1] * (residual.source.ndim - 1))
    runs, parts = [run for run in calibration.screen.runs if len(run) > 2], []
    for run in runs:
        z, _, r = residual.split(run)
        columns = z[:-1] if older else z[1:], z[1:], z[1:] - run[1:-1], r[1:], np.broadcast_to(along_x, r[1:].shape)
        parts.append([thinned([column], _POINTS // len(runs) + 1) for column in columns])
    points: Array = np.concatenate(parts, axis=1)
    instrument, z, w, r, by_place = points[
        :, ~np.isnan(points).any(0) & (np.interp(points[1], *calibration.clipped) < calibration.most_clipped / 8)
    ]
    if z.size < 20 * _CLASSES:
        return Spreading(np.zeros(1), np.zeros(1), np.ones(1), np.ones(1), np.zeros(1), np.zeros(1))
    edges = np.unique(np.quantile(instrument[:: 1 + z.size // 20_000], np.arange(1, _CLASSES) / _CLASSES))
    labels = np.searchsorted(edges, instrument)
    count = np.bincount(labels)
    y, mean_w, mean_r, ww, rw, rr, by_place = (
        np.bincount(labels, one)[count > 2] / count[count > 2] for one in (z, w, r, w * w, r * w, r * r, by_place)
    )
    count, ww, rw = count[count > 2], ww - mean_w**2, rw - mean_w * mean_r

    # The model's derivatives in log c, by a central difference: of the slope of r on w, and of log gain.
    likelihood, best, step = selection.likelihood, selection.best, 0.1
    symbol = residual.symbol(likelihood.data.modes)
    now, later = likelihood.theory(best.hypothesis, best.values, np.array([-step, step]) / 2).covariances(
        likelihood.data.modes, 2
    )[0]
    kept = min(1, 1 + residual.slope) * symbol
    slopes = ((later - kept * now) @ (symbol - 1).conj()).real / (now.real @ abs(symbol - 1) ** 2)
    gains = np.maximum(((1 + abs(kept) ** 2) * now - 2 * kept.conj() * later).real.sum(1), 1e-300)
    per_log_c, sensitivity = max(np.diff(slopes).item() / step, 1e-3), np.diff(np.log(gains)).item() / step

    # Errors in variables: the sensor's noise adds T in_rw to Cov(r, w) and T in_ww to Var w, so take those off.
    in_zz, in_zy = residual.white_moments
    in_rw, in_ww = (1 + residual.slope) * (in_zy - in_zz), in_zz - 2 * in_zy + 1
    latent = np.maximum(ww - in_ww * sensor(y), 0.05 * ww + 0.02 * ww.mean())
    slope = (rw - in_rw * sensor(y)) / latent
    # Two errors are shared by all classes: that of the sensor's variance, and a reaction's own slope, which w carries.
    sensed = (
        np.hypot(sensor.error, sensor.slope_error * (y - sensor.centre)) * (abs(in_rw) + abs(slope) * in_ww) / latent
    )
    systematic = np.hypot(
        sensed.std() + sensor.slope_error * y.std() * abs(in_rw) / latent.mean(),
        reaction.slope(y).std() if reaction else 0,
    )
    chance = (
        np.sqrt(inflations(likelihood.data)[0] * (rr + 0.02 * rr.mean()) * (ww + 0.02 * ww.mean()) / count) / latent
    )
    # So is that of a stencil which suits some places better than others.
    by_site = UNSURE * by_place.std() + _UNEVEN * (residual.positions is not None)
    errors = np.hypot(chance / per_log_c, np.hypot(systematic / per_log_c, by_site) * np.sqrt(y.size))
    shifts = slope / per_log_c - by_place
    shifts -= np.average(shifts, weights=errors**-2)
    cosines = rank_cosines(errors**-2, min(_COSINES, y.size - 1))[:, 1:]
    clear = cosines @ clear_part(shifts / errors @ cosines) * errors
    return Spreading(y, shifts, errors, chance / per_log_c, clear, sensitivity * clear)
