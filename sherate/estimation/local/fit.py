"""The local method, for white noise in one dimension: from a field to a calibrated curve and the model's check.

It reads the field twice. A bounded sample fixes the residual and its calibration; then every residual is tallied.
Nothing that a file records of its own making is used.
"""

import math
from dataclasses import dataclass

from sherate._util.errors import InputError
from sherate.estimation.local.calibration import Calibration, calibrate
from sherate.estimation.local.check import Finding, covariance_findings, curve_findings
from sherate.estimation.local.correlations import correlate
from sherate.estimation.local.curve import Curve, fit_curve
from sherate.estimation.local.footprint import footprint
from sherate.estimation.local.residual import fit_residual
from sherate.estimation.local.sample import Sample
from sherate.estimation.local.sensor import sensor_by_contrast
from sherate.estimation.local.tally import tally
from sherate.model.field import Field

LEAST_SITES, LEAST_FRAMES = 8, 3
_ROUNDING = 1e-13
_CONTRASTED = 1_000_000  # residuals; with more, the contrast's error is all bias


@dataclass(frozen=True, eq=False)
class LocalFit:
    """Without any noise there is no `calibration`. `curve` is also None if the covariances sufficed to reject."""

    findings: list[Finding]
    calibration: Calibration | None = None
    curve: Curve | None = None


def require_extent(field: Field) -> None:
    if field.frame_shape[-1] < LEAST_SITES or field.frames < LEAST_FRAMES:
        raise InputError(
            f"The field has {field.frames} frames of {field.frame_shape[-1]} sites; "
            f"give at least {LEAST_FRAMES} frames of {LEAST_SITES} sites, or name the right --axes."
        )


def fit_local(field: Field, sample: Sample, *, diffusivity: float | None, force: bool, threads: int | None) -> LocalFit:
    """With `force`, the curve is fitted even to a field that fails."""
    residual = fit_residual(sample)
    splits = [residual.split(tile) for tile in sample.tiles]
    size = max(abs(sample.low), abs(sample.high))
    if not any((abs(r) > _ROUNDING * size).any() for _, r in splits):
        return LocalFit(
            [Finding("a noisy diffusion", 2, 1, "It has no noise: each frame follows from the one before.")]
        )
    correlations = correlate([r for _, r in splits], residual)
    courant = None if diffusivity is None else diffusivity * field.dt / field.dx**2
    calibration = calibrate(
        correlations, sensor_by_contrast(splits[:: 1 + correlations.count // _CONTRASTED], residual), courant
    )
    findings = covariance_findings(calibration)
    if not force and not all(finding.passed for finding in findings):
        return LocalFit(findings, calibration)
    felt = footprint(calibration.best, residual)
    sums = tally(field, sample, residual, felt, math.sqrt(correlations.scale), threads)
    curve = fit_curve(sums, calibration, felt.doubt)
    return LocalFit(findings + curve_findings(curve), calibration, curve)
