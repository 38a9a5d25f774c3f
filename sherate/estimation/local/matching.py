"""Fit one solver to the residual's covariances, by generalised least squares under Gaussian priors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import optimize, special

from sherate._util.arrays import Array
from sherate.estimation.local.correlations import BANDS, Correlations
from sherate.estimation.local.solvers import Solver

# log c; the log of the noise's level; the sensor's variance; the number of steps (see `Solver.count`).
COURANT, LEVEL, SENSOR, STEPS = "courant", "level", "sensor", "steps"
# Cells carried in a frame; the share of u lost in a frame.
DRIFT, DECAY = "drift", "decay"
# What an unlisted solver may do at the finest scales: to the noise's spectrum, to the rate, and a white term.
DEPARTURES = ("noise_1", "noise_2", "noise_3", "rate_1", "rate_2", "white")
# Other equations: a noise spectrum |k|^-colour, and a rate |k|^(2 + order).
COLOUR, ORDER = "colour", "order"
_NAMES = (COURANT, LEVEL, SENSOR, STEPS, DRIFT, DECAY, *DEPARTURES, COLOUR, ORDER)
SIGNIFICANT = 4.0  # standard errors
_NUDGE, _LARGEST = 1e-6, 30.0
_OUT_OF_RANGE = 30.0  # the log odds against a step longer than its solver allows


@dataclass(frozen=True, eq=False)
class Match:
    """One solver's posterior, near its peak.

    `derived` holds log c, the log of the residual's variance for a level of 1, the sensor's variance, and the log
    level. `covariance` is theirs. `evidence` is the log marginal likelihood, by Laplace's method.
    """

    solver: Solver
    widths: Mapping[str, float]
    values: dict[str, float]
    errors: dict[str, float]
    misfit: float
    evidence: float
    derived: Array
    covariance: Array

    @property
    def steps(self) -> float:
        return float(self.solver.count(np.exp(self.derived[0]), np.asarray(self.values.get(STEPS, 0.0))))

    @property
    def clear(self) -> dict[str, float]:
        """The values that are well away from 0."""
        return {name: value for name, value in self.values.items() if abs(value) > SIGNIFICANT * self.errors[name]}

    def describe(self) -> str:
        known = self.solver.describe(self.steps)
        return f"none of those listed; nearest to {known}" if self.widths.get(DEPARTURES[0], 0) > 0.1 else known


class Matcher:
    """`sensor` is an independent measurement of the sensor's variance, with its error, in units of `scale`."""

    def __init__(self, correlations: Correlations, sensor: tuple[float, float] | None, courant: float | None) -> None:
        self.correlations, self._sensor, self._courant = correlations, sensor or (0.0, 1e6), courant
        self._points = max(48, 2 * correlations.offsets.size)
        self._observed = correlations.weights @ correlations.values.ravel()
        self._modes = cache(self._make_modes)
        _, symbol, transform = self._modes(1)
        lagged = np.zeros((len(BANDS) - 1, self._points), complex)
        lagged[0], lagged[1] = 1 + abs(symbol) ** 2, -symbol
        self._white = (lagged @ transform).real
        self.sensor_gain = 1 + float(np.sum(correlations.residual.taps**2))

    @property
    def freedom(self) -> int:
        return self._observed.size

    def _make_modes(self, stride: int) -> tuple[Array, Array, Array]:
        """Wavenumbers in (0, stride pi), P's symbol there, and the map from modes to offsets."""
        k = (np.arange(self._points * stride) + 0.5) * np.pi / self._points
        symbol = self.correlations.residual.symbol(k)
        whitened = np.abs(1 - self.correlations.whitening * np.exp(1j * k)) ** 2 / self._points
        transform = whitened[:, None] * np.exp(1j * np.outer(k, self.correlations.offsets))
        return k, symbol if np.abs(symbol.imag).max() > 1e-9 else symbol.real, transform

    def predict(self, solver: Solver, values: Mapping[str, Array]) -> tuple[Array, Array]:
        """Return the covariances [case, band, offset] and the `Match.derived` [case, 4], for values [case, 1]."""
        k, symbol, transform = self._modes(solver.stride)
        level, fine = np.exp(values[LEVEL]), np.sin(k / 2) ** 2
        courant = np.exp(values[COURANT]) if self._courant is None else np.full_like(level, self._courant)
        rate, noise, sensor = courant * solver.rate(k), np.ones_like(level), values.get(SENSOR, 0 * level)
        white = np.zeros_like(level)
        if "white" in values:
            rate = rate * np.exp(fine * (values["rate_1"] + fine * values["rate_2"]))
            noise = np.exp(fine * (values["noise_1"] + fine * (values["noise_2"] + fine * values["noise_3"])))
            white = values["white"] / (8 * courant + 4)
        if ORDER in values:
            rate = rate * (solver.rate(k) * (1 + courant)) ** np.clip(values[ORDER] / 2, -0.95, 1.5)
        if COLOUR in values:
            noise = noise * (k * np.sqrt(1 + courant)) ** -np.clip(values[COLOUR], -3, 3)
        if DECAY in values:
            rate = np.maximum(rate + values[DECAY], 0.1 * rate)
        if DRIFT in values:
            rate = rate + 1j * values[DRIFT] * (k if solver.spectral else solver.stride * np.sin(k / solver.stride))
        carried, added, stationary = solver.frame(rate, solver.count(courant, values.get(STEPS, level)))

        missed = carried - symbol
        lagged = np.empty((len(level), len(BANDS) - 1, k.size), missed.dtype)
        lagged[:, 0] = noise * (np.abs(missed) ** 2 * stationary + added)
        lagged[:, 1] = total = noise * missed * (carried * missed.conj() * stationary + added)
        for band in range(2, len(BANDS) - 1):  # each band is as long as all before it, from lag 1 on
            lagged[:, band] = total * carried
            total, carried = total + lagged[:, band], carried * carried
        flat = lagged.reshape(-1, k.size)
        banded = (flat @ transform).real if np.iscomplexobj(flat) else flat @ np.ascontiguousarray(transform.real)
        gain = lagged[:, 0].real.sum(1, keepdims=True) / self._points + white * self.sensor_gain
        covariances = level[..., None] * banded.reshape(len(level), *self._white.shape)
        covariances += (sensor + white * level)[..., None] * self._white
        return covariances, np.hstack([np.log(courant), np.log(np.maximum(gain, 1e-300)), sensor, values[LEVEL]])

    def fit(self, solver: Solver, widths: Mapping[str, float], start: Mapping[str, float], rounds: int = 25) -> Match:
        """`widths` names the free parameters, with their priors' standard deviations; the others are 0."""
        widths = {
            name: widths[name]
            for name in _NAMES
            if name in widths and not (name == STEPS and solver.steps) and not (name == COURANT and self._courant)
        }
        width, size = np.array(list(widths.values())), len(widths)
        bound = _LARGEST / width
        nudges, latest = np.vstack([np.zeros(size), _NUDGE * np.eye(size)]), dict[bytes, tuple[Array, Array]]()

        def around(point: Array) -> tuple[Array, Array]:
            """Misfits and derived values at `point`, then a nudge away in each direction."""
            if (key := point.tobytes()) not in latest:
                points = np.minimum(np.maximum(point, -bound), bound) + nudges
                covariances, derived = self.predict(
                    solver, dict(zip(widths, (points * width).T[..., None], strict=True))
                )
                moments = covariances.reshape(size + 1, -1) @ self.correlations.weights.T - self._observed
                measured = (derived[:, 2:3] - self._sensor[0]) / self._sensor[1]
                latest[key] = (
                    np.fmax(np.fmin(np.hstack([moments, measured, points]), 1e30), -1e30),
                    derived,
                )
            return latest[key]

        def slopes(values: Array) -> Array:
            return np.asarray((values[1:] - values[0]).T / _NUDGE)

        with np.errstate(all="ignore"):  # a trial step may leave the range in which a solver is stable
            point = optimize.leastsq(  # type: ignore[call-overload]
                lambda point: around(point)[0][0],
                np.array([start.get(name, 0.0) for name in widths]) / width,
                Dfun=lambda point: slopes(around(point)[0]),
                full_output=True,
                ftol=1e-4,
                maxfev=rounds,
            )[0]
            misfits, derived = around(point)
        _, singular, directions = np.linalg.svd(slopes(misfits), full_matrices=False)
        singular = np.maximum(singular, 1)
        root = directions.T / singular
        values = dict(zip(widths, (np.clip(point, -bound, bound) * width).tolist(), strict=True))
        errors = dict(zip(widths, (np.linalg.norm(root, axis=1) * width).tolist(), strict=True))
        misfit, spread = float(misfits[0] @ misfits[0]), slopes(derived) @ root
        evidence = -misfit / 2 - float(np.log(singular).sum())
        if math.exp(derived[0, 0]) > solver.largest_courant:
            evidence -= _OUT_OF_RANGE
        if SENSOR in widths:  # a variance is positive
            evidence += math.log(2) + float(special.log_ndtr(values[SENSOR] / errors[SENSOR]))
        return Match(solver, widths, values, errors, misfit, evidence, derived[0], spread @ spread.T)
