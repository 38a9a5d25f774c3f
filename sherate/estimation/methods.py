"""The two ways from a field to an `Estimate`. Both start from the local method's fit of the whole model."""

import dataclasses
import math
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import require_positive
from sherate.estimation import summary
from sherate.estimation.local.checks import Finding, ModelCheck
from sherate.estimation.local.fit import LocalFit
from sherate.estimation.local.method import Analysis, analyse
from sherate.estimation.result import Estimate
from sherate.estimation.window.window import Window
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.noise import Noise, scale_free
from sherate.model.operator import Coefficients, Operator
from sherate.stats.regression import regress

_PAPER_POINTS = 1_000_000  # windows, over all paths together
_LEAST_GROUPS = 20  # nearly independent groups of windows, for the band's jackknife
_MOST_REACTION_BIAS = 0.02  # the relative bias that a reaction may give the predictor
_AGREEMENT = 1.3  # the factor, beyond chance, by which the two methods' means of sigma^2 may differ
# The local method's model has no coefficient that varies with y, z or t, so these say nothing of a field with one.
_OF_THE_OPERATOR = (
    "whiteness",
    "a known kind of sensor",
    "independent sensor noise",
    "one diffusivity for all u",
    "scaling in time",
    "stability in time",
    "stability in position",
    "stability across scales",
)


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `sherate.estimate` that both methods take."""

    method: str
    at: Array | None
    confidence: float
    force: bool
    beta: float | None
    rng: np.random.Generator
    threads: int | None


def local_estimate(field: Field, request: Request, *, diffusivity: float | None) -> Estimate:
    analysis = _analyse(field, request, diffusivity)
    result, fit = _bare(field, request, analysis, analysis.findings), analysis.fit
    if fit is None or not (request.force or result.fits):
        return result
    found = summary.curves(fit, field, request.at, request.confidence, request.rng)
    found |= summary.coefficients(fit.calibration, field, request.confidence)
    found |= {} if diffusivity is None or found["diffusivity_profile"] else {"diffusivity": diffusivity}
    model = summary.fitted_model(fit, field, found) if result.fits else None
    return dataclasses.replace(
        result, **found, constant_p_value=fit.constant_p_value, model=model, frames_dropped=analysis.start
    )


def _analyse(field: Field, request: Request, diffusivity: float | None) -> Analysis:
    """The noise is the one that was given, or else the one that the field records. Its spectrum is still checked."""
    noise: Noise | None = field.provenance.additive_model.noise if field.provenance else None
    noise = noise if request.beta is None else scale_free(request.beta, field.dim)
    return analyse(field, diffusivity=diffusivity, noise=noise, force=request.force, threads=request.threads)


def _bare(field: Field, request: Request, analysis: Analysis, findings: list[Finding]) -> Estimate:
    """An estimate with the check and no curve."""
    screen = analysis.screen
    run = max(screen.runs[:8], key=lambda run: np.sum(~np.isnan(run)))
    piece = run if field.dim == 1 else run[len(run) // 2].reshape(*field.frame_shape[:2], -1)[..., 0].T
    return Estimate(
        method=request.method,
        model_check=ModelCheck.of(findings),
        confidence=request.confidence,
        dx=field.dx,
        dt=field.dt,
        dim=field.dim,
        units={"u": field.value_unit, "x": field.space_unit, "t": field.time_unit},
        notes=(*field.notes, *analysis.notes),
        piece=screen.centre + screen.unit * piece[:256, :256],
    )


def paper_estimate(
    field: Field,
    request: Request,
    *,
    h: float | None,
    eps: float | None,
    diffusivity: Coefficients | None,
    u0: Formula | None,
) -> Estimate:
    """The predictor (5) with the exact normalizer.

    By default h is the least that the data allow, and eps = max(h, h^2).
    """
    # This loads the simulator, which the local method does without.
    from sherate.estimation.window.predictor import predict

    h = field.dx * math.ceil(math.sqrt(field.dt) / field.dx - 1e-6) if h is None else require_positive("h", h)
    eps = max(h, h * h) if eps is None else eps
    Window(h, eps, field.dx, field.dt, field.dim)  # refuses a bad window before the check is run
    made = field.provenance
    if made:
        made.additive_model.require_linear("The paper's predictor")
    stated = made.diffusivity if diffusivity is None and made else diffusivity
    operator = None if stated is None else Operator.parse(stated, made.drift if made else 0, dim=field.dim)
    a = operator.heat_diffusivity if operator else None
    analysis = _analyse(field, request, None if diffusivity is None else a)
    varying = bool(operator and operator.variables)
    findings, fit = [one for one in analysis.findings if not (varying and one.name in _OF_THE_OPERATOR)], analysis.fit
    if fit is None and len(findings) < len(analysis.findings) and all(one.passed for one in findings):
        analysis = _analyse(field, dataclasses.replace(request, force=True), None)
        findings, fit = [one for one in analysis.findings if one.name not in _OF_THE_OPERATOR], analysis.fit
    if fit is None:
        return _bare(field, request, analysis, findings)
    found = summary.coefficients(fit.calibration, field, request.confidence)
    beta = request.beta if made else found["noise"].beta
    findings += [] if made else _paper_findings(fit, field, found, h, eps, stated is not None)
    result = _bare(field, request, analysis, findings)
    if not (request.force or result.fits) or not (made or (0 < beta < 1 if beta else field.dim == 1)):
        return result

    given: dict[str, Any] = {"diffusivity": diffusivity, "beta": beta}
    if not made:
        matrix = found["diffusivity_matrix"]
        given["drift"] = ", ".join(repr(0.0 - speed) for speed in np.atleast_1d(found["drift"]).tolist())
        given["diffusivity"] = (
            stated if stated is not None else found["diffusivity"] if matrix is None else matrix.tolist()
        )
    if operator:
        found |= {
            "diffusivity": a,
            "diffusivity_interval": None,
            "diffusivity_matrix": None,
            "diffusivity_profile": None,
        }
    points = max(1000, min(_PAPER_POINTS // field.paths, 100_000))
    (samples,) = predict(
        field, [(h, eps)], points=points, normalizer="exact", u0=u0, rng=request.rng, threads=request.threads, **given
    )
    # Windows that do not overlap in time are nearly independent, so a few paths are cut into stretches.
    stretches = max(2, min(math.ceil(_LEAST_GROUPS / field.paths), int(np.ptp(samples.t) / (2 * eps))))
    stretches = 1 if field.paths >= _LEAST_GROUPS else stretches
    groups = np.arange(field.paths)[:, None] * stretches + np.arange(samples.t.size) * stretches // samples.t.size
    ratio = 1.0  # of this method's mean of sigma^2 to the local one's; the bands are stretched to cover both
    if not made and not varying:  # a simulation's own lattice gives an exact normalizer
        ratio, agreement = _agreement(fit, field, samples.u, samples.sigma_sq, groups)
        result = _bare(field, request, analysis, [*findings, agreement])
        if not (request.force or result.fits):
            return result
    curve = regress(samples.u, samples.sigma_sq, at=request.at, groups=groups, confidence=request.confidence)
    lower, upper = curve.simultaneous_band()
    return dataclasses.replace(
        result,
        **found,
        u=curve.u,
        sigma_sq=np.maximum(curve.mean, 0),
        lower=np.maximum(curve.lower, 0) / max(ratio, 1),
        upper=np.maximum(curve.upper, 0) / min(ratio, 1),
        simultaneous_lower=np.maximum(lower, 0) / max(ratio, 1),
        simultaneous_upper=np.maximum(upper, 0) / min(ratio, 1),
        density=summary.density(fit, curve.u),
        constant_p_value=None if varying else fit.constant_p_value,
        bandwidth=curve.bandwidth,
        h=h,
        eps=eps,
        points=int(np.sum(~np.isnan(samples.sigma_sq))),
    )


def _paper_findings(
    fit: LocalFit, field: Field, found: dict[str, Any], h: float, eps: float, stated: bool
) -> list[Finding]:
    """What the local method found that the paper's equation does not have."""
    noise, remedy = found["noise"], "which the paper's predictor does not allow for; use --method local."
    treated = 0 < noise.beta < 1 if noise.beta else noise.kind == "white" and field.dim == 1
    name = f"Riesz with beta = {noise.beta:.2f}" if noise.beta else f"{noise.kind} in dimension {field.dim}"
    bias = 0.0
    if fit.reaction:  # the window's mean of f, squared, against that of the noise; and the decay over h^2
        classes, unit = fit.fine.classes, fit.calibration.screen.unit
        noise_sq = summary.sigma_sq(fit, field, classes.y) / (eps * (2 * eps) ** (noise.beta or field.dim))
        biases = (fit.reaction(classes.y) * unit / field.dt) ** 2 / noise_sq + abs(
            fit.reaction.slope(classes.y)
        ) * h * h / field.dt
        bias = float(np.average(biases, weights=classes.count))
    findings = [
        Finding("the paper's noise", float(not treated), 0, f"Its noise is {name}, {remedy}"),
        Finding("no reaction", bias, _MOST_REACTION_BIAS, f"It has a reaction, {remedy}"),
        Finding(
            "no saturation or offsets",
            float(bool(found["sensor"].saturation or found["sensor"].offsets)),
            0,
            f"Its sensors saturate or have offsets, {remedy}",
        ),
    ]
    if found["diffusivity_profile"] and not stated:
        failure = "Its diffusivity varies along x; give it as a formula with --diffusivity, or use --method local."
        findings.append(Finding("a known diffusivity", 1, 0, failure))
    return findings


def _agreement(fit: LocalFit, field: Field, u: Array, samples: Array, groups: Array) -> tuple[float, Finding]:
    """The window's blur keeps the mean of sigma^2, so the two methods must agree on that. Return their ratio too."""
    screen, known = fit.calibration.screen, ~np.isnan(u + samples)
    y = fit.points(512)
    local = np.interp((u[known] - screen.centre) / screen.unit, y, summary.sigma_sq(fit, field, y))
    paper, local = (np.bincount(groups[known], values) for values in (samples[known], local))
    ratio = paper.sum() / local.sum()
    error = math.hypot(
        float(np.linalg.norm(paper / ratio - local) / local.sum()), fit.calibration.selection.error("log_gain")
    )
    failure = (
        f"The paper's predictor gives {ratio:.2g} times the sigma^2 of the local method: its window feels the "
        "solver or the sensor. Give a larger --h, or use --method local."
    )
    return max(float(ratio), 1e-9), Finding(
        "agreement with the local method", abs(math.log(ratio + 1e-300)) - 3 * error, math.log(_AGREEMENT), failure
    )
