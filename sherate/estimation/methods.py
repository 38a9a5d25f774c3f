"""The two ways from a field to an `Estimate`."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_positive
from sherate.estimation.local import diagnostics
from sherate.estimation.local.calibration import Calibration
from sherate.estimation.local.check import Finding, ModelCheck, checkerboard_findings, roughness_findings
from sherate.estimation.local.curve import Curve, constancy
from sherate.estimation.local.fit import LocalFit, fit_local
from sherate.estimation.local.increments import increments
from sherate.estimation.local.matching import DECAY, DRIFT
from sherate.estimation.local.sample import draw_sample, without_stuck_sites
from sherate.estimation.result import Estimate
from sherate.estimation.window.window import Window
from sherate.model.equation import Equation
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.model import Model
from sherate.model.operator import Coefficients, Operator
from sherate.stats.regression import regress

_POINTS, _LEAST_LEVELS = 401, 12
_PAPER_POINTS, _LEAST_GROUPS = 1_000_000, 20


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `sherate.estimate` that both methods take."""

    method: str
    at: Array | None
    confidence: float
    force: bool
    rng: np.random.Generator
    threads: int | None


def local_estimate(field: Field, request: Request, *, diffusivity: float | None) -> Estimate:
    result, fit = _examine(field, request, in_full=field.dim == 1 or request.force, diffusivity=diffusivity)
    if fit.calibration is None or fit.curve is None or not (request.force or result.fits):
        return result
    found = _curve(fit.curve, field, request) | _coefficients(fit.calibration, field, request.confidence)
    if diffusivity is not None:
        found |= {"diffusivity": diffusivity, "diffusivity_interval": None}
    return dataclasses.replace(result, **found)


def _examine(
    field: Field, request: Request, *, in_full: bool, diffusivity: float | None = None, beta: float | None = None
) -> tuple[Estimate, LocalFit]:
    """Check the model: in full if it is the local method's, and otherwise by the increments alone."""
    field = without_stuck_sites(field) if field.dim == 1 else field
    sample = draw_sample(field, request.threads)
    values = np.concatenate([piece.ravel() for piece in sample.thinned(100_000)])
    if (levels := np.unique(values[~np.isnan(values)]).size) < _LEAST_LEVELS:
        raise InputError(f"The field takes only {levels} different values; check that it is the right array.")
    in_time, in_space = increments(sample)
    if in_full:
        fit = fit_local(field, sample, diffusivity=diffusivity, force=request.force, threads=request.threads)
    else:
        fit = LocalFit(roughness_findings(in_time, in_space, beta))
    findings = fit.findings + (checkerboard_findings(field) if request.method == "local" else [])
    if field.dim > 1 and beta is None:
        failure = (
            f"It has {field.dim} dimensions of space, where the equation with white noise has no solution "
            "(for Riesz noise, use --method paper with --beta)."
        )
        findings = [Finding("one dimension", field.dim, 1, failure), *findings]
    panels = [diagnostics.field_panel(sample), *diagnostics.increment_panels(in_time, in_space, beta)]
    panels += diagnostics.covariance_panels(fit.calibration) if fit.calibration else []
    panels += [diagnostics.region_panel(fit.curve)] if fit.curve else []
    result = Estimate(
        method=request.method,
        model_check=ModelCheck.of(findings),
        confidence=request.confidence,
        frames_dropped=sample.start if request.method == "local" else 0,
        dx=field.dx,
        dt=field.dt,
        units={"u": field.value_unit, "x": field.space_unit, "t": field.time_unit},
        notes=tuple(field.notes),
        diagnostics=tuple(panels),
    )
    return result, fit


def _curve(curve: Curve, field: Field, request: Request) -> dict[str, Any]:
    u = curve.points(_POINTS) if request.at is None else request.at
    names = "sigma_sq", "lower", "upper", "simultaneous_lower", "simultaneous_upper"
    low, high = curve.span
    bands = curve.bands(u, request.confidence, request.rng) * field.dx / field.dt
    return dict(zip(names, bands, strict=True)) | {
        "u": u,
        "constant_p_value": constancy(curve.classes),
        "bandwidth": (high - low) / (math.sqrt(2 * math.pi) * curve.fit.freedom),
        "points": round(curve.classes.count.sum()),
    }


def _coefficients(calibration: Calibration, field: Field, confidence: float) -> dict[str, Any]:
    best, diffusivity = calibration.best, calibration.courant * field.dx**2 / field.dt
    factor = math.exp(min(50, special.ndtri((1 + confidence) / 2) * math.sqrt(calibration.covariance[0, 0])))
    seen = calibration.mean[2] > 3 * math.sqrt(calibration.covariance[2, 2])
    return {
        "diffusivity": diffusivity,
        "diffusivity_interval": (diffusivity / factor, diffusivity * factor),
        "sensor_noise": math.sqrt(calibration.sensor) if seen else 0.0,
        "drift": best.clear.get(DRIFT, 0.0) * field.dx / field.dt,
        "decay": best.clear.get(DECAY, 0.0) / field.dt,
        "solver": best.describe(),
    }


def paper_estimate(
    field: Field,
    request: Request,
    *,
    h: float | None,
    eps: float | None,
    diffusivity: Coefficients | None,
    u0: Formula | None,
    beta: float | None,
) -> Estimate:
    """The predictor (5) with the exact normalizer. By default h is the least that the data allow, and eps = h."""
    from sherate.estimation.window.predictor import (
        predict,  # it loads the simulator, which the local method can do without
    )

    h = field.dx * math.ceil(math.sqrt(field.dt) / field.dx - 1e-6) if h is None else require_positive("h", h)
    eps = max(h, h * h) if eps is None else eps
    noise = field.settings.get("beta") if beta is None else beta
    a = field.settings.get("diffusivity") if diffusivity is None else diffusivity
    Window(h, eps, field.dx, field.dt, field.dim)  # refuses a bad window before the check is run
    drift = field.settings.get("drift", 0)
    operator = Equation.of(
        Model(0, diffusivity=0.5 if a is None else a, drift=drift, beta=noise, dim=field.dim), u0 or 0
    ).operator
    on_a_line = field.dim == 1 and noise is None and operator.heat_diffusivity is not None
    result, fit = _examine(field, request, in_full=on_a_line, beta=noise)
    if not (request.force or result.fits):
        return result
    interval = None
    if a is None and fit.calibration is not None:
        found = _coefficients(fit.calibration, field, request.confidence)
        a, interval = found["diffusivity"], found["diffusivity_interval"]
    points = max(1000, min(_PAPER_POINTS // field.paths, 100_000))
    (samples,) = predict(
        field,
        [(h, eps)],
        points=points,
        normalizer="exact",
        diffusivity=a,
        beta=beta,
        u0=u0,
        rng=request.rng,
        threads=request.threads,
    )
    # Windows that do not overlap in time are nearly independent, so a few paths are cut into stretches.
    stretches = max(2, min(math.ceil(_LEAST_GROUPS / field.paths), int(np.ptp(samples.t) / (2 * eps))))
    stretches = 1 if field.paths >= _LEAST_GROUPS else stretches
    groups = np.arange(field.paths)[:, None] * stretches + np.arange(samples.t.size) * stretches // samples.t.size
    curve = regress(samples.u, samples.sigma_sq, at=request.at, groups=groups, confidence=request.confidence)
    lower, upper = curve.simultaneous_band()
    return dataclasses.replace(
        result,
        u=curve.u,
        sigma_sq=np.maximum(curve.mean, 0),
        lower=np.maximum(curve.lower, 0),
        upper=np.maximum(curve.upper, 0),
        simultaneous_lower=np.maximum(lower, 0),
        simultaneous_upper=np.maximum(upper, 0),
        diffusivity=Operator.parse(0.5 if a is None else a, 0, dim=field.dim).heat_diffusivity,
        diffusivity_interval=interval,
        constant_p_value=constancy(fit.curve.classes) if fit.curve else None,
        bandwidth=curve.bandwidth,
        h=h,
        eps=eps,
        points=int(np.sum(~np.isnan(samples.sigma_sq))),
    )
