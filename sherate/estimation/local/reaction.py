"""The reaction f(u), from the mean of the step y(t + 1) - z given z.

That mean is dt times the mean of f over the values drawn, but for one thing. If P is not the best predictor, or the
sensor is noisy, r has a covariance kappa with z. Stein's lemma gives what that adds: for any smooth test function psi,

    E step psi(z) = dt E f(u) psi(z) + E kappa psi'(z).

These equations, for a few sines psi, are solved for f by generalised least squares under a Gaussian-process prior.
A source s(x) has a mean given z too, where u keeps a profile, and that part of f is left all but free.
"""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.calibration import Calibration, inflations
from sherate.estimation.local.curves import UNSURE, Curve, Spline, fit_linear, p_value, whitening
from sherate.estimation.local.equations import true_mixing, usable_classes
from sherate.estimation.local.moments import BINS, Binning, Moments

_P_VALUE = 1e-4  # below which a reaction is reported
_TESTS, _NODES = 12, 16  # the test functions psi, and the nodes of the spline for f


def fit_reaction(moments: Moments, binning: Binning, calibration: Calibration) -> Curve | None:
    """f dt as a function of y, or None unless the data show one."""
    response, residual = binning.response, binning.residual
    classes = usable_classes(moments, calibration)
    mixing, sensed = true_mixing(classes, moments, response, calibration)
    mixing, y, count = mixing / classes.gain[:, None], classes.y, classes.count

    places = np.interp(y, moments.centres, np.arange(BINS))
    places = (places - places[0] + 1) / (np.ptp(places) + 2)
    # Each psi is a sine that vanishes at both ends, as Stein's lemma needs, over a smooth fit of Var r, as a weight.
    variance = np.exp(
        np.polynomial.Chebyshev.fit(places, np.log(classes.square + 0.05 * classes.square.mean()), min(4, y.size - 1))(
            places
        )
    )
    tests = np.sin(np.pi * np.outer(np.arange(1, min(_TESTS, y.size // 2) + 1), places)) / variance

    def unexplained(means: Array, signal_share: float, sensor_share: float) -> Array:
        """The sums of a quantity times psi, less Stein's term for it."""
        kappa = (
            signal_share * np.maximum(classes.square - sensed, 0)
            + (not binning.older) * sensor_share * sensed / classes.sensor_gain
        )
        return np.asarray(tests @ (count * means) - np.gradient(tests, y, axis=1) @ (count * kappa))

    taps = residual.typical_taps
    in_zz, in_zy = residual.white_moments
    sums = unexplained(classes.drift, response.memory[0, int(binning.older)], -in_zz)
    # P spreads heat a little more or less than the equation does, which gives r a mean where the field keeps a bend.
    bends = unexplained(classes.smoothing, response.memory[1, int(binning.older)], in_zz - in_zy)
    spread = taps @ np.sum((residual.offsets - taps @ residual.offsets) ** 2, axis=1) / (2 * residual.source.ndim)
    mismatch = (
        min(1, abs(math.exp(calibration.selection["log_courant"]) / max(spread, 1e-3) - 1)) + calibration.shifts.std()
    )
    clipping = np.interp(y, *calibration.clipped) * np.sqrt(classes.square)
    # What may move the sums without a reaction: an error in Stein's term, those bends, saturation, and the source.
    allowances = np.array(
        [
            UNSURE * (tests @ (count * classes.drift) - sums),
            (UNSURE / 10 + mismatch) * bends,
            tests @ (count * clipping),
            2 * tests @ (count * classes.source),
        ]
    )

    inflation = max(inflations(calibration.selection.likelihood.data)[1] / 2, classes.drift_inflation, 1)
    covariance = inflation * tests * (count * classes.square) @ tests.T
    white = np.linalg.inv(np.linalg.cholesky(covariance + 1e-10 * np.trace(covariance) * np.eye(len(tests))))
    shifts = white @ allowances.T
    white = whitening(shifts, float(np.linalg.norm(shifts[:, 0])) / UNSURE) @ white
    scores, design = white @ sums, white @ (tests * count @ mixing)
    if p_value(scores) > _P_VALUE:
        return None
    spline = Spline.over(moments.edges, np.diff(moments.below) * classes.members.sum(0), _NODES)
    at = np.maximum.accumulate(mixing @ moments.centres)
    curve = Curve(spline, fit_linear(spline, design @ spline(moments.centres), scores), at, np.zeros((y.size, 0)))
    # The values were drawn with the weights of sigma^2, and a frame's mean is f dt only to first order in f' dt.
    return curve.allowing(
        2 * UNSURE * (mixing @ curve(moments.centres) - curve(at)), UNSURE * curve(at) * curve.slope(at)
    )
