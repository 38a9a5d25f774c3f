"""Which hypotheses explain the periodogram: a stepwise search, then Bayesian model averaging over all that it met.

Each hypothesis is fitted by weighted least squares on the log periodogram, under normal priors, and its evidence is
Laplace's approximation. Where the data single out a scheme, the finest scale fixes the level of sigma^2. Where they do
not, its error widens to the spread among those that remain. If even the best misfits, all errors grow in proportion.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.estimation.local.drift import Residual
from sherate.estimation.local.periodogram import Periodogram
from sherate.estimation.local.spectrum import (
    COMMON,
    DEPARTURES,
    EXACT,
    EXPLICIT,
    IMPLICIT,
    NOISES,
    OPTIONS,
    STEPPERS,
    Hypothesis,
    Theory,
    filtered,
)

# What the later stages need from a fit. The gain is Var r, less the sensor's part, over sigma^2 dt / a cell's volume.
DERIVED = ("log_courant", "log_gain", "sensor", "log_length", "power", "common")
_STRIDES = {1: (1, 2, 3, 4, 8, 16), 2: (1, 2, 3, 4), 3: (1, 2)}
_FLOOR = 0.01  # of the mean power; below it a varying sigma leaks more into a bin than the linear theory puts there
_USUAL = 0.8  # chi-squared a bin under the right hypothesis, at most: overlapping tiles make a lone bin steadier
_LEEWAY = 0.02  # of the mean power, and of u in a frame
_UNLISTED = 1.3  # on every variance: over the validation fields, this much is missing from a search of listed schemes
_STRANGENESS = 0.08  # the standard error of log c and of log sigma^2, for each unit of departure
_NEARLY_WHITE = -0.3, 0.03  # such a power of k is white noise, with a departure
_HOPELESS = 30.0  # in log evidence
_DOUBTFUL = 0.05  # the probability from which the less likely kind of noise widens the errors
_COUNTED_STEPS = 20  # below this, the data may tell one whole number of steps from the next
_EXPANDED = 2  # the search ends when it has tried every neighbour of so many of the best hypotheses
_NUDGE, _FURTHEST = 1e-5, 12.0  # in prior standard deviations


@dataclass(frozen=True, eq=False)
class Fit:
    """One hypothesis at its best `point`, in prior standard deviations from the prior means.

    `misfits` and `derived` are their values there, [0], and their slopes along each parameter, [1:].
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
        """With the variance of every bin multiplied by `dispersion`."""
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
            evidence -= _HOPELESS * (_NEARLY_WHITE[0] < self.values["power"] < _NEARLY_WHITE[1])
        spread = self.derived[1:].T @ root
        return Posterior(
            float(evidence + self.hypothesis.log_prior - _HOPELESS * (not self.stable)), errors, spread @ spread.T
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
        observed = np.log(self.data.values.ravel() / self.power + _FLOOR) + 1 / np.maximum(freedom, 1)

        def at(point: Array) -> tuple[float, Fit]:
            values = dict(zip(priors, (means + widths * (point + nudges)).T, strict=True))
            expected, derived = self.predict(hypothesis, values)
            logs = np.log(np.maximum(expected.reshape(len(nudges), -1) + _FLOOR, _FLOOR / 10))
            misfits = (logs - observed) * np.sqrt(freedom / 2)
            # Neither may mend a misfit: a variance well below 0, or a decay far beyond what the drift showed.
            decay = np.exp(values.get("log_decay", np.full(len(nudges), -np.inf)))
            beyond = [
                -derived[:, 2] - _LEEWAY,
                decay - _LEEWAY + 2 * math.log(np.clip(1 + self.residual.slope, 0.01, 1)),
            ]
            misfits = np.column_stack([misfits, *(3 * np.maximum(beyond, 0) / _LEEWAY)])
            if self.sensor:
                misfits = np.column_stack([misfits, (derived[:, 2] * self.power - self.sensor[0]) / self.sensor[1]])
            misfits, derived = np.nan_to_num(misfits, nan=1e9, posinf=1e9), np.nan_to_num(derived)
            for rows in (misfits, derived):
                rows[1:] = (rows[1:] - rows[0]) / _NUDGE
            stepper = hypothesis.stepper
            fewest = (
                2
                * math.exp(min(derived[0, 0], 50))
                * hypothesis.stride**2
                * np.sum((self.spacing[0] / self.spacing) ** 2)
            )
            stable = bool(stepper.theta or stepper.steps is None or fewest < 0.995 * stepper.steps)
            found = Fit(hypothesis, priors, point, misfits, derived, stable, self.spacing.size)
            return found.chi_squared + point @ point, found

        with np.errstate(all="ignore"):  # a trial step may leave the range in which a scheme is stable
            point = (
                np.array([start.get(name, mean) for name, mean in zip(priors, means, strict=True)]) - means
            ) / widths
            (cost, best), damping = at(point), 0.0
            for done in range(rounds):
                slopes = best.misfits[1:]
                curvature, gradient = slopes @ slopes.T + np.eye(means.size), slopes @ best.misfits[0] + best.point
                step = np.linalg.lstsq(curvature + damping * np.diag(np.diag(curvature)), -gradient, rcond=1e-14)[0]
                gain = -(2 * gradient + curvature @ step) @ step
                if gain < 0.2 + 1e-3 * cost or (not damping and cost - (1.5 if done else 3) * gain > rival):
                    break
                step /= max(1, np.abs(step * np.maximum(widths, 1)).max() / 1.5)
                trial = at(np.clip(best.point + step, -_FURTHEST, _FURTHEST))
                if trial[0] < cost:
                    (cost, best), damping = trial, damping / 10 * (damping > 1e-4)
                else:
                    damping = max(10 * damping, 1e-3)
        return best


@dataclass(frozen=True, eq=False)
class Selection:
    """`fits` are best first. `mean` and `covariance` are those of `DERIVED`, averaged over them.

    `kind_in_doubt` says that the data leave open whether the noise is Riesz.
    """

    likelihood: Likelihood
    fits: list[Fit]
    dispersion: float
    mean: Array
    covariance: Array
    kind_in_doubt: bool

    @property
    def best(self) -> Fit:
        return self.fits[0]

    def error(self, name: str) -> float:
        return math.sqrt(self.covariance[DERIVED.index(name), DERIVED.index(name)])

    def __getitem__(self, name: str) -> float:
        return float(self.mean[DERIVED.index(name)])

    def against(self, hypothesis: Hypothesis, start: Mapping[str, float]) -> tuple[Fit, float]:
        """Fit one more hypothesis, and return it with the log odds for it against the best."""
        fit = self.likelihood.fit(hypothesis, {**self.best.values, **start})
        dispersion = min(self.dispersion, _dispersion([fit]))
        return fit, fit.posterior(dispersion).score - self.best.posterior(dispersion).score


def select(likelihood: Likelihood, noises: Sequence[str] = tuple(NOISES), seeds: Sequence[Fit] = ()) -> Selection:
    """Search among these kinds of noise, from `seeds` or else from a first look with every freedom."""
    fits = {seed.hypothesis: likelihood.fit(seed.hypothesis, seed.values) for seed in seeds} or _first_look(
        likelihood, noises
    )
    scores: dict[Hypothesis, float] = {}
    expanded: set[Hypothesis] = set()
    dispersion = math.inf

    def ranked() -> list[Fit]:
        nonlocal dispersion
        if (latest := _dispersion(list(fits.values()))) < 0.9 * dispersion:
            dispersion = latest
            scores.clear()
        scores.update({one: fit.posterior(dispersion).score for one, fit in fits.items() if one not in scores})
        return sorted(fits.values(), key=lambda fit: -scores[fit.hypothesis])

    def unexpanded() -> list[Fit]:
        """The best few, and the best on the other side of the question of Riesz noise, unless it is hopeless."""
        order = ranked()
        others = [fit for fit in order if _is_riesz(fit) != _is_riesz(order[0])][:1]
        others = [
            fit
            for fit in others
            if scores[fit.hypothesis] > scores[order[0].hypothesis] - _HOPELESS / (1 if _is_riesz(order[0]) else 6)
        ]
        return [fit for fit in order[:_EXPANDED] + others if fit.hypothesis not in expanded]

    while waiting := unexpanded():
        base, leader = waiting[0], ranked()[0]
        for other in _neighbours(base, likelihood, noises):
            if other not in fits:
                rival = leader.chi_squared + leader.point @ leader.point + 2 * _HOPELESS * dispersion
                start = {name: value for name, value in base.values.items() if name != "log_steps"}
                fits[other] = likelihood.fit(
                    other, _START | start if other.noise != base.hypothesis.noise else start, rival
                )
                if ranked()[0] is not leader:
                    break  # go on from the new leader
        else:
            expanded.add(base.hypothesis)

    order = ranked()
    shares = special.softmax(np.maximum([scores[fit.hypothesis] - scores[order[0].hypothesis] for fit in order], -200))
    # sigma^2 means another thing for Riesz noise, and a trace of a sensor that is probably absent would swamp it where
    # it is small. So one side of each of these questions decides, and the other only widens the errors.
    riesz, sensed = np.array([(_is_riesz(fit), "sensor" in fit.priors) for fit in order]).T
    kept = shares * (riesz == (shares @ riesz > 0.5))
    doubt = 1 - kept.sum()
    shares = shares if doubt > _DOUBTFUL else kept
    kept = kept * (sensed == (kept @ sensed > 0.75 * kept.sum()))
    derived = np.array([fit.derived[0] for fit in order])
    mean = np.average(derived, 0, kept)
    covariance = sum(
        share / shares.sum() * (fit.posterior(dispersion).covariance + np.outer(apart, apart))
        for share, fit, apart in zip(shares, order, derived - mean, strict=True)
        if share > 1e-6
    )
    if doubt > _DOUBTFUL:  # so that two standard errors reach the other reading
        apart = np.average(derived, 0, shares * (riesz != riesz[np.argmax(kept)])) - mean
        covariance = covariance + max(0, 1 / 3 - doubt) * np.outer(apart, apart)
    # A field that needs departures has something unlisted in it, which need not vanish on the coarser scales.
    strange = np.average([fit.departure**2 for fit in order], weights=kept)
    strange += (np.var(likelihood.mixture) / 4 / _STRANGENESS) ** 2  # two values of c stand for a whole profile
    covariance = covariance + _STRANGENESS**2 * strange * np.diag(np.arange(len(DERIVED)) < 2)
    order.insert(0, order.pop(int(np.argmax(kept))))
    return Selection(likelihood, order, dispersion, mean, _UNLISTED * np.asarray(covariance), doubt > _DOUBTFUL)


def _is_riesz(fit: Fit) -> bool:
    return fit.hypothesis.noise == "Riesz"


_START = {"log_length": -1.0, "power": 0.1}  # each is nearly white


def _dispersion(fits: Sequence[Fit]) -> float:
    return max(1.0, min(fit.chi_squared for fit in fits) / fits[0].misfits.shape[1] / _USUAL)


def _first_look(likelihood: Likelihood, noises: Sequence[str]) -> dict[Hypothesis, Fit]:
    """Start from what the stencil suggests: its centre is the drift, and its variance 2 c."""
    residual, dim = likelihood.residual, likelihood.spacing.size
    taps = residual.typical_taps
    drift = -taps @ residual.offsets
    courant = max(float(taps @ np.sum((residual.offsets + drift) ** 2, axis=1)) / (2 * dim), 0.02)
    start = {f"drift_{axis}": float(speed) for axis, speed in enumerate(drift)}
    start |= {"sensor": 0.05, "log_decay": math.log(max(-residual.slope, 1e-3)), "log_length": 0.0}
    options = frozenset({"sensor", "drift", "decay", *["matrix"] * (dim > 1)})
    fits: dict[Hypothesis, Fit] = {}
    starts = [
        (Hypothesis(EXACT, stride, noise, options), factor) for noise in noises for stride, factor in ((1, 0.3), (2, 1))
    ]
    starts.append(
        (Hypothesis(EXACT, 2, noises[0], options | {"exposure", "pixels"}), 1)
    )  # a camera can mimic coloured noise
    starts += [
        (Hypothesis(IMPLICIT, stride, noises[0], options), 1) for stride in (1, 3 - dim // 3)
    ]  # and so can a long step
    for hypothesis, factor in starts:
        values = start | {"log_courant": math.log(courant * factor), "log_level": 0.0}
        with np.errstate(all="ignore"):
            expected = likelihood.predict(
                hypothesis, {name: values.get(name, mean) for name, (mean, _) in hypothesis.priors(dim).items()}
            )[0]
        values["log_level"] = -float(np.log(np.average(expected[0], weights=likelihood.data.freedom)))
        fits[hypothesis] = likelihood.fit(
            hypothesis, values, min((2 * f.chi_squared + 100 for f in fits.values()), default=math.inf)
        )
    return fits


def _neighbours(fit: Fit, likelihood: Likelihood, noises: Sequence[str]) -> Iterator[Hypothesis]:
    """The hypotheses that differ from this one in one respect, and could have run at its Courant number."""
    base, dim = fit.hypothesis, likelihood.spacing.size
    departures = {"slight", "wide"}
    toggled = [base.options ^ {option} for option in OPTIONS]
    options = [one - (departures & base.options) if one >= departures else one for one in toggled]
    candidates = [replace(base, options=one) for one in options if one < base.options]
    candidates += [replace(base, noise=noise) for noise in noises]
    candidates += [replace(base, stepper=stepper) for stepper in STEPPERS]
    if base.stepper == EXPLICIT and (steps := likelihood.theory(base, fit.values).steps.item()) < _COUNTED_STEPS:
        counts = range(max(3, math.floor(steps) - 1), math.ceil(steps) + 2)
        candidates += [replace(base, stepper=replace(EXPLICIT, steps=n, prior=EXPLICIT.prior / n)) for n in counts]
    candidates += [replace(base, stride=stride) for stride in _STRIDES[dim]]
    candidates += [replace(base, options=one) for one in options]
    # Changes that pay only together: a camera sees a finer lattice, and a plain scheme needs no correction.
    candidates += [replace(base, stride=_STRIDES[dim][-1], options=base.options | {"pixels"})]
    plain = base.options & {"sensor", "decay", "drift", "matrix", "common"}
    candidates += [
        Hypothesis(stepper, stride, noise, plain)
        for noise in dict.fromkeys([base.noise, noises[0]])
        for stepper in STEPPERS
        if stepper.steps in (1, None) and not stepper.odd
        for stride in (1, 2)
    ]
    candidates += [replace(base, stepper=EXPLICIT, options=base.options | {"exposure"})]
    extras = {"common"}, {"spectral"}, {"exposure"}, {"spectral", "exposure"}
    candidates += [Hypothesis(EXACT, 1, noises[0], plain - {"decay"} | extra) for extra in extras]
    for other in candidates:
        stepper, fewest = other.stepper, 2 * dim * math.exp(fit.derived[0, 0]) * other.stride**2
        if not (
            (stepper.theta == 0 and fewest > 1.6 * (stepper.steps or math.inf))
            or (stepper.on_limit and (dim > 1 or other.stride % 2 == 0 or fewest < 0.6))
            or (stepper.theta == 0 and "spectral" in other.options)
            or (stepper.steps == 1 and "exposure" in other.options)
            or (other.stride == 1 and "pixels" in other.options)
            or (dim == 1 and "matrix" in other.options)
            or (other.noise == "Riesz" and "common" in other.options)
        ):
            yield other
