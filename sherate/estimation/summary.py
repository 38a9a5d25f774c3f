"""A fit of the local method in the user's units, and as a `Model`."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial
from scipy import special

from sherate._util.arrays import Array
from sherate.estimation.local.calibration import Calibration
from sherate.estimation.local.drift import cosines
from sherate.estimation.local.fit import LocalFit
from sherate.estimation.local.hypotheses import EXACT
from sherate.estimation.local.selection import Selection
from sherate.estimation.result import DiffusivityProfile, NoiseEstimate, Reaction, SensorEstimate
from sherate.model.field import Field
from sherate.model.grid import AXIS_NAMES
from sherate.model.model import Model
from sherate.model.noise import Riesz, ShortRange

_POINTS = 401  # of a curve, unless `at` is given
_CLEAR = 3.0  # standard errors, for an extra to be reported
_SHORTEST = 0.5  # cells; noise of shorter range cannot be told from a scheme's smoothing
_LEAST_SOURCE = 0.005  # of the variance of r
_SIGMA_KNOTS, _REACTION_KNOTS = 56, 24  # a formula may have 500 parts, and a knot takes 8


def curves(
    fit: LocalFit, field: Field, at: Array | None, confidence: float, rng: np.random.Generator
) -> dict[str, Any]:
    """The attributes of `Estimate` that hold sigma^2(u) and f(u)."""
    screen, level = fit.calibration.screen, fit.level
    u = screen.centre + screen.unit * fit.points(_POINTS) if at is None else at
    y = (u - screen.centre) / screen.unit
    reached, everywhere = fit.reaches(y), fit.points(300)
    y = y[reached]

    def spread(rows: list[Array]) -> Array:
        values = np.full((len(rows), u.size), np.nan)
        values[:, reached] = rows
        return values

    pointwise = level.half_width(y, confidence)
    simultaneous = level.simultaneous_half_width(y, everywhere[fit.reaches(everywhere)], confidence, rng)
    bands = spread(
        [
            sigma_sq(fit, field, y) * np.exp(np.clip(step, -50, 50))
            for step in (0, -pointwise, pointwise, -simultaneous, simultaneous)
        ]
    )
    found = dict(zip(("sigma_sq", "lower", "upper", "simultaneous_lower", "simultaneous_upper"), bands, strict=True))
    reaction = None
    if fit.reaction:
        half = fit.reaction.half_width(y, confidence)
        reaction = Reaction(
            u, *spread([(fit.reaction(y) + step) * screen.unit / field.dt for step in (0, -half, half)])
        )
    return found | {
        "u": u,
        "density": density(fit, u),
        "reaction": reaction,
        "decay": _decay(fit) / field.dt,
        "bandwidth": float(np.ptp(fit.span)) * screen.unit / (math.sqrt(2 * math.pi) * level.fit.freedom),
        "points": round(fit.counts.sum()),
    }


def density(fit: LocalFit, u: Array) -> Array:
    """The probability density of the data, from a histogram of every eighth edge of the bins."""
    screen, moments = fit.calibration.screen, fit.fine.moments
    edges = screen.centre + screen.unit * moments.edges[::8]
    heights = np.diff(moments.below[::8]) / moments.below[-1] / (screen.unit * np.diff(moments.edges[::8]))
    return np.asarray(np.interp(u, (edges[1:] + edges[:-1]) / 2, heights, left=0, right=0))


def sigma_sq(fit: LocalFit, field: Field, y: Array) -> Array:
    """In the user's units, at values of y."""
    volume = float(np.prod(fit.calibration.selection.likelihood.spacing))
    return np.asarray(np.exp(np.clip(fit.level(y), -200, 200)) * (fit.calibration.screen.unit**2 * volume / field.dt))


def _decay(fit: LocalFit) -> float:
    """Minus the slope of the line nearest to f dt."""
    y, counts = fit.fine.classes.y, fit.fine.classes.count
    return -float(Polynomial.fit(y, fit.reaction(y), 1, w=np.sqrt(counts)).convert().coef[1]) if fit.reaction else 0.0


def coefficients(calibration: Calibration, field: Field, confidence: float) -> dict[str, Any]:
    """The attributes of `Estimate` that come from the spectrum."""
    selection, z = calibration.selection, float(special.ndtri((1 + confidence) / 2))
    best, dim = selection.best, field.dim
    theory = selection.likelihood.theory(best.hypothesis, best.values)
    errors = best.posterior(selection.dispersion).errors

    def clear(prefix: str) -> bool:
        return any(abs(best.values[name]) > _CLEAR * errors[name] for name in errors if name.startswith(prefix))

    typical, error = math.exp(selection["log_courant"]) * field.dx**2 / field.dt, selection.error("log_courant")
    a, profile = typical * float(np.exp(calibration.shifts).mean()), None
    if calibration.profile:
        half = z * np.hypot(error, np.linalg.norm(calibration.profile.roots, axis=1))
        profile = DiffusivityProfile(
            field.x, *(typical * np.exp(calibration.shifts + step) for step in (0, -half, half))
        )
        error = math.hypot(error, float(np.linalg.norm(calibration.profile.roots.mean(0))))
    matrix = a * np.array([[theory.matrix(i, j).item() for j in range(dim)] for i in range(dim)])
    speeds = tuple(theory[f"drift_{axis}"].item() * clear("drift") * field.dx / field.dt + 0.0 for axis in range(dim))

    screen, noise = calibration.screen, calibration.sensor
    sensed = noise.mean > _CLEAR * noise.error or noise.slope != 0
    sensor = SensorEstimate(
        variance=sensed * noise.mean * screen.unit**2,
        variance_slope=noise.slope * screen.unit,
        at=screen.centre + screen.unit * noise.centre,
        offsets=screen.unit * math.sqrt(screen.offsets.values.var() + screen.offsets.unknown)
        if screen.offsets
        else 0.0,
        saturation=screen.saturation,
        flicker=screen.unit * math.sqrt(calibration.common) * ("common" in best.hypothesis.options),
        exposure=theory.exposure.item() * clear("exposure"),
    )
    ends = np.array([-z, z]) * error
    if calibration.coarse_courant:
        coarse, coarse_error = calibration.coarse_courant
        ends = np.r_[ends, coarse - selection["log_courant"] + np.array([-z, z]) * coarse_error]
    low, high = (a * np.exp(np.clip([ends.min(), ends.max()], -50, 50))).tolist()
    return {
        "diffusivity": a,
        "diffusivity_interval": None if "log_courant" in selection.likelihood.known else (low, high),
        "diffusivity_matrix": matrix if clear("matrix") else None,
        "diffusivity_profile": profile,
        "drift": speeds[0] if dim == 1 else speeds,
        "noise": (found := _noise(selection, field, z)),
        "correlation": _correlation(found, field),
        "sensor": sensor,
        "sensor_noise": math.sqrt(sensor.variance),
        "solver": _solver(selection),
    }


def _noise(selection: Selection, field: Field, z: float) -> NoiseEstimate:
    best = selection.best
    if best.hypothesis.noise == "Riesz":
        beta, half = field.dim - selection["power"], z * selection.error("power")
        given = "power" in selection.likelihood.known
        return NoiseEstimate("Riesz", beta=round(beta, 12), interval=None if given else (beta - half, beta + half))
    if best.hypothesis.noise == "short-range" and math.exp(best.values["log_length"]) > _SHORTEST:
        # A solver that averages the noise over its cells adds a sixth of their square to l^2; others add none.
        averaged, half = 1 / (6 * best.hypothesis.stride**2), z * selection.error("log_length")
        squares = np.exp(2 * np.clip(selection["log_length"] + np.array([0, -half, half]), -30, 30)) - [
            averaged / 2,
            averaged,
            0,
        ]
        length, low, high = (field.dx * np.sqrt(np.maximum(squares, 0))).tolist()
        return NoiseEstimate("short-range", length=length, interval=(low, high))
    return NoiseEstimate("white")


def _correlation(noise: NoiseEstimate, field: Field) -> Array:
    """Distances along x, and the correlation of two cells' noise at each: the estimate, then its interval's ends."""
    cells = np.arange(max(9, math.ceil(5 * (noise.length or 0) / field.dx)))
    rows = []
    for value in (noise.beta or noise.length or 0, *(noise.interval or ())):
        kind = (
            Riesz(float(np.clip(value, 0.01, field.dim - 0.01)), dim=field.dim)
            if noise.beta
            else ShortRange(max(value, 1e-6 * field.dx))
        )
        covariance = kind.cell_covariance(cells, field.dx).reshape(cells.size, -1)[:, 0]
        rows.append(covariance / covariance[0])
    return np.array([cells * field.dx, *rows])


def _solver(selection: Selection) -> str:
    hypothesis = selection.best.hypothesis
    stepper, steps = hypothesis.stepper, selection.likelihood.theory(hypothesis, selection.best.values).steps.item()
    parts = [stepper.name + ", spectral" * ("spectral" in hypothesis.options)]
    if stepper != EXACT:
        parts.append(f"{'about ' * (stepper.steps is None)}{steps:.0f} step{'s' * (steps > 1.5)} a frame")
    parts += ["on the stability limit"] * stepper.on_limit
    if hypothesis.stride > 1:
        parts.append("a much finer lattice" if hypothesis.stride > 4 else f"one site in {hypothesis.stride}")
    parts += ["averaged over pixels"] * ("pixels" in hypothesis.options)
    return "none of those listed; nearest to " * ("wide" in hypothesis.options) + ", ".join(parts)


def fitted_model(fit: LocalFit, field: Field, found: dict[str, Any]) -> Model | None:
    """None for a beta that a `Model` does not take. Positions count from the field's own zero."""
    noise, residual, screen = found["noise"], fit.calibration.residual, fit.calibration.screen
    if noise.beta is not None and not 0 < noise.beta < 1:
        return None

    reaction, y = "0", fit.points(_REACTION_KNOTS)
    if fit.reaction:
        reaction = _broken_line("u", screen.centre + screen.unit * y, fit.reaction(y) * screen.unit / field.dt)
    # A slight source, or one beside a noisy sensor, may only make up for what the stencil misses of a standing profile.
    strong = np.nanvar(residual.source) > _LEAST_SOURCE * fit.calibration.selection.likelihood.power
    if residual.cosines is not None and strong and not found["sensor"].variance:
        steps = fit.calibration.selection.likelihood.spacing
        waves = [
            [
                "",
                *(
                    f"*cos({n * math.pi / (step * axis.size):.6g}*({name}{step / 2 - axis[0]:+.9g}))"
                    for n in range(1, len(basis))
                ),
            ]
            for name, axis, step, basis in zip(AXIS_NAMES, field.axes, steps, cosines(field.frame_shape), strict=False)
        ]
        terms = list(itertools.product(*waves))[1:]
        reaction += "".join(
            f"{size * screen.unit / field.dt:+.4g}{''.join(term)}"
            for size, term in zip(residual.cosines, terms, strict=True)
        )
    a, along_x = found["diffusivity"], ""
    if profile := found["diffusivity_profile"]:
        knots = np.linspace(field.x[0], field.x[-1], 13)
        along_x = f"*({_broken_line('x', knots, np.interp(knots, profile.x, profile.a) / a)})"
    matrix = found["diffusivity_matrix"]
    diffusivity = (
        f"{a:.6g}{along_x}"
        if matrix is None
        else "; ".join(", ".join(f"{one:.6g}{along_x}" for one in row) for row in (matrix + matrix.T) / 2)
    )
    y = fit.points(_SIGMA_KNOTS)
    return Model(
        _broken_line("u", screen.centre + screen.unit * y, np.sqrt(sigma_sq(fit, field, y))),
        reaction=reaction,
        diffusivity=diffusivity,
        drift=", ".join(f"{0.0 - speed:.6g}" for speed in np.atleast_1d(found["drift"])),
        beta=noise.beta,
        correlation_length=noise.length if noise.length or noise.beta or field.dim == 1 else 0,
        dim=field.dim,
    )


def _broken_line(name: str, knots: Array, values: Array) -> str:
    """The formula of the line through the points, constant beyond its ends."""
    knots, first = np.unique(knots, return_index=True)
    bends = np.diff(np.diff(values[first]) / np.diff(knots), prepend=0, append=0)
    terms = (f"{bend:+.10g}*max({name}{-knot:+.12g},0)" for bend, knot in zip(bends, knots, strict=True))
    return f"{values[0]:.10g}{''.join(terms)}"
