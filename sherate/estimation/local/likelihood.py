"""Fit one hypothesis to the periodogram.

The fit is by weighted least squares on the log periodogram, under normal priors. Its evidence, the probability of the
data given the hypothesis, is Laplace's approximation.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.estimation.local.drift import Residual
from sherate.estimation.local.hypotheses import COMMON, DEPARTURES, Hypothesis
from sherate.estimation.local.periodogram import Periodogram
from sherate.estimation.local.spectrum import Theory, filtered

# What the later stages need from a fit. The gain is Var r, less the sensor's part, over sigma^2 dt / a cell's volume.
DERIVED = ("log_courant", "log_gain", "sensor", "log_length", "power", "common")
_COURANT, _SENSOR = DERIVED.index("log_courant"), DERIVED.index("sensor")
HOPELESS = 30.0  # a deficit of log evidence that rules a hypothesis out
_STABLE = 0.995  # of the stability limit: explicit Euler nearer than this is left to the steppers that are `on_limit`
_FLOOR = 0.01  # of the mean power; below it a varying sigma leaks more into a bin than the linear theory puts there
_LEEWAY = 0.02  # how far T / the mean power may fall below 0, or the decay pass its bound, before a penalty begins
_NEARLY_WHITE = -0.3, 0.03  # such a power of k is white noise, with a departure
_NUDGE, _FURTHEST = 1e-5, 12.0  # the step of a difference quotient, and a parameter's bound, in prior deviations


@dataclass(frozen=True, eq=False)
class Fit:
    """One hypothesis at its best `point`, in prior standard deviations from the prior means.

    `misfits` are the standardised residuals of the log periodogram, then the penalties; `derived` are the `DERIVED`.
    In both, row 0 holds the values at `point`, and the other rows the derivatives along each parameter.
    """

    hypothesis: Hypothesis
    priors: Mapping[str, tuple[float, float]]
    point: Array
    misfits: Array
    derived: Array
    stable: bool
    dim: int

    @property
    def chi_squared(self) -> float:
        return float(self.misfits[0] @ self.misfits[0])

    @cached_property
    def values(self) -> dict[str, float]:
        return {name: mean + sd * x for (name, (mean, sd)), x in zip(self.priors.items(), self.point, strict=True)}

    @property
    def departure(self) -> float:
        """How far the fit is from its listed scheme: the norm of the departures that it needs."""
        if not self.hypothesis.options & {"slight", "wide"}:
            return 0.0
        return math.hypot(*(self.values[name] for name in DEPARTURES if name in self.values and name != "uniform"))

    def posterior(self, dispersion: float = 1.0) -> "Posterior":
        """Laplace's approximation, with the variance of every bin multiplied by `dispersion`.

        With J the misfits' Jacobian and H = I + J^T J / dispersion, the covariance of `point` is H^-1, and
        log evidence = -(chi^2 / dispersion + |point|^2 + log det H) / 2.
        """
        slopes = self.misfits[1:]
        sizes, vectors = np.linalg.eigh(slopes @ slopes.T / dispersion)
        root = vectors / np.sqrt(1 + np.maximum(sizes, 0))
        evidence = -(self.chi_squared / dispersion + self.point @ self.point + np.log1p(np.maximum(sizes, 0)).sum()) / 2
        errors = dict(
            zip(self.priors, np.linalg.norm(root, axis=1) * [sd for _, sd in self.priors.values()], strict=True)
        )
        if "sensor" in errors:  # a variance is positive
            evidence += math.log(2) + special.log_ndtr(self.values["sensor"] / errors["sensor"])
        if "power" in errors:  # the paper's beta is below 1; another power law is a reason to reject
            beta = self.dim - self.values["power"]
            evidence += math.log(0.01 + special.ndtr((1 - beta) / errors["power"]))
            evidence -= HOPELESS * (_NEARLY_WHITE[0] < self.values["power"] < _NEARLY_WHITE[1])
        spread = self.derived[1:].T @ root
        return Posterior(
            float(evidence + self.hypothesis.log_prior - HOPELESS * (not self.stable)), errors, spread @ spread.T
        )


@dataclass(frozen=True, eq=False)
class Posterior:
    """The log evidence times the prior, each parameter's standard error, and the covariance of `DERIVED`."""

    score: float
    errors: Mapping[str, float]
    covariance: Array


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The periodogram of a residual, and what else is known.

    Attributes
    ----------
    spacing
        The distance between sites along each axis.
    known
        Parameters that were given.
    sensor
        An independent measurement of the sensor's variance and its standard error, if there is one.
    mixture
        Shifts of log c that are equally likely, where the diffusivity varies from place to place.
    """

    data: Periodogram
    residual: Residual
    spacing: Array
    known: Mapping[str, float] = field(default_factory=dict)
    sensor: tuple[float, float] | None = None
    mixture: Sequence[float] = (0.0,)

    @cached_property
    def power(self) -> float:
        """The mean of the periodogram, which is about Var r. It is not the parameter "power", an exponent."""
        return float(np.average(self.data.values, weights=self.data.freedom))

    @cached_property
    def _symbol(self) -> Array:
        return min(1, 1 + self.residual.slope) * self.residual.symbol(self.data.modes)

    @cached_property
    def _white(self) -> Array:
        """The periodogram of the sensor's noise, for a variance of 1."""
        covariances = np.zeros((self.data.lags + 1, 1, self._symbol.size), complex)
        covariances[0] = 1
        return self.data.expected(filtered(covariances, self._symbol))

    def theory(self, hypothesis: Hypothesis, values: Mapping[str, float | Array], shift: float | Array = 0.0) -> Theory:
        """`shift` is added to log c. The level and the sensor's variance are in units of `power`."""
        every = {**values, **self.known}
        every["shift"] = every.get("shift", 0) + shift
        columns = np.broadcast_arrays(*[np.reshape(value, (-1, 1, 1)).astype(float) for value in every.values()])
        return Theory(hypothesis, dict(zip(every, columns, strict=True)), self.spacing[0] / self.spacing)

    def predict(self, hypothesis: Hypothesis, values: Mapping[str, float | Array]) -> tuple[Array, Array]:
        """The expected periodogram over `power`, [case, bin, band], and the `DERIVED` [case, 6]."""
        theories = [self.theory(hypothesis, values, shift) for shift in self.mixture]
        expected, variance = self._expected(theories)
        theory = self.theory(hypothesis, values) if any(self.mixture) else theories[0]
        log_gain = np.log(np.maximum(variance[:, None, None] + theory["uniform"], 1e-300))
        found, uniform = {"log_gain": log_gain - theory.log_sigma_sq(self.spacing[0])}, theory["uniform"]
        if "common" in hypothesis.options:
            bands = np.unique(np.abs(self.data.frequencies).round(9), return_inverse=True)[1]
            common = np.concatenate([theory[COMMON[min(band, len(COMMON) - 1)]] for band in bands], axis=2)
            found["common"] = np.average(common, 2, self.data.freedom[0], keepdims=True)
            uniform = uniform + common
        derived = np.hstack([found.get(name, theory[name])[:, 0] for name in DERIVED])
        return expected + theory["sensor"] * self._sensor(theory) + uniform * self.data.uniform, derived

    def _sensor(self, theory: Theory) -> Array:
        """The periodogram of the sensor's noise, for a variance of 1: white, or else Gaussian in x and AR(1) in t."""
        if "log_grain" not in theory.values:
            return self._white
        in_space = np.exp(-np.exp(2 * theory["log_grain"][:, 0]) * np.sum(self.data.modes**2, axis=0) / 2)
        in_time = np.tanh(theory["persistence"][:, 0]) ** np.arange(self.data.lags + 1)[:, None, None]
        return self.data.expected(filtered(in_time * in_space / in_space.mean(1, keepdims=True) + 0j, self._symbol))

    def _expected(self, theories: Sequence[Theory]) -> tuple[Array, Array]:
        """The periodogram and the variance of r without the sensor's noise, as means over the `theories`."""
        first, *others = (theory.covariances(self.data.modes, self.data.lags + 1)[0] for theory in theories)
        covariances = filtered(sum(others, first) / len(theories) if others else first, self._symbol)
        return self.data.expected(covariances), covariances[0].real.mean(1)

    def fit(self, hypothesis: Hypothesis, start: Mapping[str, float], rival: float = math.inf, rounds: int = 20) -> Fit:
        """Levenberg-Marquardt from `start`. It gives up when not even a linear model would come near `rival`."""
        priors = {name: prior for name, prior in hypothesis.priors(self.spacing.size).items() if name not in self.known}
        means, widths = np.array(list(priors.values())).T
        nudges = np.vstack([np.zeros(means.size), _NUDGE * np.eye(means.size)])
        freedom = self.data.freedom.ravel()
        # The log of a chi-squared mean with n degrees of freedom has about the bias -1 / n and the variance 2 / n.
        observed = np.log(self.data.values.ravel() / self.power + _FLOOR) + 1 / np.maximum(freedom, 1)

        def at(point: Array) -> tuple[float, Fit]:
            values = dict(zip(priors, (means + widths * (point + nudges)).T, strict=True))
            expected, derived = self.predict(hypothesis, values)
            logs = np.log(np.maximum(expected.reshape(len(nudges), -1) + _FLOOR, _FLOOR / 10))
            misfits = (logs - observed) * np.sqrt(freedom / 2)
            # Penalties keep a fit from using a negative T, or a decay beyond twice that which stage 2 found.
            decay = np.exp(values.get("log_decay", np.full(len(nudges), -np.inf)))
            beyond = [
                -derived[:, _SENSOR] - _LEEWAY,
                decay - _LEEWAY + 2 * math.log(np.clip(1 + self.residual.slope, 0.01, 1)),
            ]
            misfits = np.column_stack([misfits, *(3 * np.maximum(beyond, 0) / _LEEWAY)])
            if self.sensor:
                misfits = np.column_stack(
                    [misfits, (derived[:, _SENSOR] * self.power - self.sensor[0]) / self.sensor[1]]
                )
            misfits, derived = np.nan_to_num(misfits, nan=1e9, posinf=1e9), np.nan_to_num(derived)
            for rows in (misfits, derived):
                rows[1:] = (rows[1:] - rows[0]) / _NUDGE
            stepper = hypothesis.stepper
            laplacian = np.sum((hypothesis.stride * self.spacing[0] / self.spacing) ** 2)
            fewest = 2 * math.exp(min(derived[0, _COURANT], 50)) * laplacian
            stable = bool(stepper.theta or stepper.steps is None or fewest < _STABLE * stepper.steps)
            found = Fit(hypothesis, priors, point, misfits, derived, stable, self.spacing.size)
            return found.chi_squared + point @ point, found

        with np.errstate(all="ignore"):  # a trial step may leave the range in which a scheme is stable
            first = np.array([start.get(name, mean) for name, (mean, _) in priors.items()])
            (cost, best), damping = at((first - means) / widths), 0.0
            for done in range(rounds):
                slopes = best.misfits[1:]
                curvature, gradient = slopes @ slopes.T + np.eye(means.size), slopes @ best.misfits[0] + best.point
                step = np.linalg.lstsq(curvature + damping * np.diag(np.diag(curvature)), -gradient, rcond=1e-14)[0]
                # What a linear model expects the step to save. A first step may well save three times that.
                saving = -(2 * gradient + curvature @ step) @ step
                if saving < 0.2 + 1e-3 * cost or (not damping and cost - (1.5 if done else 3) * saving > rival):
                    break
                step /= max(1, np.abs(step * np.maximum(widths, 1)).max() / 1.5)
                trial = at(np.clip(best.point + step, -_FURTHEST, _FURTHEST))
                if trial[0] < cost:
                    (cost, best), damping = trial, damping / 10 * (damping > 1e-4)
                else:
                    damping = max(10 * damping, 1e-3)
        return best
