"""Stages 2 and 3 in order: from a screened sample to everything that turns a residual's mean square into sigma^2."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.drift import Residual, fit_mean, fit_stencil
from sherate.estimation.local.hypotheses import EXACT
from sherate.estimation.local.likelihood import Likelihood
from sherate.estimation.local.periodogram import Periodogram, periodogram
from sherate.estimation.local.profile import Profile, fit_profile
from sherate.estimation.local.sample import thinned
from sherate.estimation.local.screening import Screen, Variance
from sherate.estimation.local.selection import Selection, select
from sherate.estimation.local.sensor import SensorNoise, contrast
from sherate.estimation.local.uneven import UnevenLikelihood, fit_uneven_stencil
from sherate.stats.smoothing import clear_part

_TILES = {1: (64, 128), 2: (16, 24), 3: (8, 8)}  # sites along each axis, for a narrow stencil and for a wide one
_MOST_CLIPPED = 0.02  # of the steps from one value of z, or three times the whole field's share if that is more
_ROUNDING = 1e-12  # residuals below this share of u are rounding errors, not noise
_SLOW = 1.0, 0.6  # radians a cell and a frame, below which a wave is long and slow
_TRUNCATION = 4.0  # losing an extreme value takes about so many times as much variance as clipping it
_PROBED_FRAMES, _MOST_COMMON = 64, 0.03  # the share of an increment's variance that whole frames may have
_SHORT = 30_000  # with fewer residuals, a wrong scheme may fit by chance
_ALL = slice(0, None)


@dataclass(frozen=True, eq=False)
class Calibration:
    """The fit of stages 1 to 3.

    Attributes
    ----------
    predicted
        The sample's z at the inner sites.
    slow_disagreement
        What is clear of the log of sigma^2 from long, slow waves over that from all.
    coarse_courant
        For a short record, in which a scheme may fit by chance: log c and its standard error from coarser scales.
    clipped, most_clipped
        Values of z with the share of the steps from each that end in saturation; and the share past which a value is
        not used.
    lasting, by_site
        The variance of a mean that r keeps at each site; and its mean square there, in two halves of the sample.
    """

    screen: Screen
    residual: Residual
    predicted: list[Array]
    selection: Selection
    profile: Profile | None
    sensor: SensorNoise
    slow_disagreement: float
    coarse_courant: tuple[float, float] | None
    clipped: tuple[Array, Array]
    most_clipped: float
    lasting: float
    by_site: Array

    @property
    def common(self) -> float:
        """The variance of r that is the same at every site, and is no part of the equation's noise."""
        return max(0, self.selection["common"]) * self.selection.likelihood.power

    @property
    def shifts(self) -> Array:
        """log c at each site along x, less its mean."""
        return self.profile.shifts if self.profile else np.zeros(len(self.residual.source))


def fit_residual(runs: list[Array], variance: Variance, positions: Array | None) -> Residual:
    levelled = _without_common_steps(runs)
    stencil = fit_stencil(levelled, variance) if positions is None else fit_uneven_stencil(levelled, positions)
    return fit_mean(runs, stencil)


def _without_common_steps(runs: list[Array]) -> list[Array]:
    """Take out each frame's mean if it moves much, as under flicker. P would otherwise stretch to follow it."""

    def means(frames: Array) -> Array:
        space = tuple(range(1, frames.ndim))
        known = np.sum(~np.isnan(frames), space, keepdims=True)
        return np.asarray(np.nansum(frames, space, keepdims=True) / np.maximum(known, 1))

    steps = [np.diff(run[:_PROBED_FRAMES], axis=0) for run in runs]
    together = sum(np.nansum((0 * step + means(step)) ** 2) for step in steps)
    if together <= (_MOST_COMMON + 10 / runs[0][0].size) * sum(np.nansum(step**2) for step in steps):
        return runs
    return [run - means(run) for run in runs]


@dataclass(frozen=True, eq=False)
class _Steps:
    """Runs of z and r at the inner sites, and of where a step ends in saturation.

    `weight` is the variance that such a step loses, relative to one that is merely clipped.
    """

    residual: Residual
    predicted: list[Array]
    residuals: list[Array]
    clipped: list[Array]
    weight: float = 1.0

    @classmethod
    def of(cls, runs: list[Array], screen: Screen, positions: Array | None, clipped: list[Array]) -> "_Steps":
        residual = fit_residual(runs, screen.increments, positions)
        inner, splits = (slice(None), *residual.inner), [residual.split(run)[::2] for run in runs]
        predicted, residuals = [z[inner] for z, _ in splits], [r[inner] for _, r in splits]
        return cls(residual, predicted, residuals, [mask[1:][inner] for mask in clipped])

    def with_masked_values(self) -> "_Steps":
        """Values that are missing because they were extreme, as when saturated pixels are masked, count as clipped."""
        lost = [np.isnan(r) & ~np.isnan(z) for z, r in zip(self.predicted, self.residuals, strict=True)]
        # A frame that has lost half of its sites is a gap in the record, whatever its values were.
        lost = [mask & (mask.reshape(len(mask), -1).mean(1) < 0.5).reshape(-1, *[1] * (mask.ndim - 1)) for mask in lost]
        if self.clipped or not any(mask.any() for mask in lost):
            return self
        masked = replace(self, clipped=lost, weight=_TRUNCATION)
        shares = masked._shares()[1]
        return masked if max(shares[0], shares[-1]) > 0.05 + 5 * np.median(shares) else self

    @cached_property
    def variance(self) -> Variance:
        return Variance.of(thinned(self.predicted, 100_000), thinned(self.residuals, 100_000))

    def likelihood(self, spacing: Array, known: Mapping[str, float], zone: slice) -> Likelihood:
        """That of the inner sites in a `zone` along x."""
        residual, even = self.residual, self.residual.positions is None
        narrow, wide = _TILES[spacing.size]
        r, z, clipped = ([run[:, zone] for run in runs] for runs in (self.residuals, self.predicted, self.clipped))
        data = periodogram(
            r, z, clipped, self.variance, wide if even and residual.reach > narrow // 5 else narrow, even=even
        )
        if even:
            return Likelihood(data, residual, spacing, known)
        return UnevenLikelihood(data, residual, spacing, known, first=residual.reach + zone.start)

    def clipping(self) -> tuple[Array, Array]:
        """Values of z, and the share of the steps from each that end in saturation, or do as much harm."""
        values, shares = self._shares()
        if self.weight == 1:
            return values, shares
        return values, self.weight * np.maximum(shares - 3 * np.median(shares), 0)  # others are missing by chance

    def _shares(self) -> tuple[Array, Array]:
        """In classes of equal count: the mean of z, and the share of the steps that are `clipped`."""
        if not self.clipped:
            return np.zeros(1), np.zeros(1)
        z, ends = thinned(self.predicted, 100_000), thinned(self.clipped, 100_000)
        z, ends = z[~np.isnan(z)], ends[~np.isnan(z)]
        classes = np.array_split(np.argsort(z), int(np.clip(z.size // 400, 1, 250)))
        return np.array([z[one].mean() for one in classes]), np.array([ends[one].mean() for one in classes])


def calibrate(
    screen: Screen, spacing: Array, positions: Array | None, noises: Sequence[str], known: Mapping[str, float]
) -> Calibration | None:
    """None for a field without noise.

    `positions` are those of uneven sensors, `noises` the kinds to try, and `known` the parameters that were given.
    """
    steps = _Steps.of(screen.runs, screen, positions, screen.clipped).with_masked_values()
    residual, predicted, residuals = steps.residual, steps.predicted, steps.residuals
    size = np.nanmax(np.abs(thinned(predicted, 100_000)), initial=1) + abs(screen.centre) / screen.unit
    if not np.nanmax(np.abs(thinned(residuals, 100_000)), initial=0) > _ROUNDING * size:
        return None
    clipped = steps.clipping()
    most_clipped = max(_MOST_CLIPPED, 3 * float(np.median(clipped[1])))
    if steps.clipped:
        residuals = [
            np.where(np.interp(z, *clipped) > most_clipped, np.nan, r)
            for z, r in zip(predicted, residuals, strict=True)
        ]

    whole, by_class = steps.likelihood(spacing, known, _ALL), contrast(residual, predicted, residuals)
    data = whole.data
    selection = select(
        replace(whole, sensor=by_class.mean(data.centre) if by_class and not steps.clipped else None), noises
    )
    if profile := fit_profile(selection, residual.inner[0], partial(steps.likelihood, spacing, known)):
        spread = math.sqrt(data.coverage @ profile.shifts[residual.inner[0]] ** 2)
        selection = select(replace(selection.likelihood, mixture=(-spread, spread)), noises, selection.fits[:3])

    sensor = SensorNoise(
        max(0, selection["sensor"]) * whole.power, selection.error("sensor") * whole.power, centre=data.centre
    )
    if by_class and sensor.mean > 0:
        sensor = by_class.noise(sensor.mean, sensor.error, data.centre)
    short = sum(r.size for r in residuals) < _SHORT and "log_courant" not in known
    coarse = _coarse_courant(screen, selection) if short else None
    return Calibration(
        screen,
        residual,
        predicted,
        selection,
        profile,
        sensor,
        _slow_waves(selection),
        coarse,
        clipped,
        most_clipped,
        *_by_site(residuals),
    )


def _slow_waves(selection: Selection) -> float:
    """Hausman's test: fit the level again from long, slow waves alone, which a sensor's blur or lag hardly reaches."""
    whole, best = selection.likelihood, selection.best
    data, dim = whole.data, whole.spacing.size
    slow = np.outer(np.linalg.norm(data.wavenumbers, axis=1) < _SLOW[0], np.abs(data.frequencies) < _SLOW[1])
    if not slow.any():
        return 0.0
    known: dict[str, float] = {
        name: best.values[name] for name in ("power", "log_length", "halo", "log_steps") if name in best.values
    }
    known |= {name: value for name, value in whole.known.items() if name == "power"}
    part = replace(whole, data=replace(data, freedom=data.freedom * slow), known=known, sensor=None)
    options = (
        best.hypothesis.options - {"slight", "wide", "first", "exposure"}
        | {"sensor"}
        | ({"matrix"} if dim > 1 else set())
    )
    shift = math.log(whole.power / part.power)
    start = {**whole.known, **best.values, "log_level": best.values["log_level"] + shift}
    fit = part.fit(
        replace(best.hypothesis, options=options), start | {"sensor": start.get("sensor", 0) * math.exp(shift)}
    )
    error = fit.posterior(selection.dispersion).errors["log_level"]
    return float(error * clear_part(np.array((fit.values["log_level"] - start["log_level"]) / error)))


def _coarse_courant(screen: Screen, selection: Selection) -> tuple[float, float] | None:
    """log c and its standard error from every fourth frame, with nothing assumed of the finest scales."""
    fine, best, lag = selection.likelihood, selection.best, 4
    runs = [np.ascontiguousarray(run[::lag]) for run in screen.runs if len(run) > 2 * lag]
    if not runs:
        return None
    known = {**fine.known, "first": 1 / (3 * lag)}  # a full exposure takes a third of a frame off every lag
    try:
        likelihood = _Steps.of(runs, screen, fine.residual.positions, []).likelihood(fine.spacing, known, _ALL)
    except InputError:  # too few frames are left
        return None
    hypothesis = replace(best.hypothesis, stepper=EXACT, options=best.hypothesis.options - {"slight"} | {"wide"})
    fit = likelihood.fit(hypothesis, best.values | {"log_courant": best.values["log_courant"] + math.log(lag)})
    return fit.values["log_courant"] - math.log(lag), fit.posterior().errors["log_courant"]


def inflations(data: Periodogram) -> tuple[float, float]:
    """How much the correlations of r raise the variance of a mean of r^2, and of r, by Bartlett's formula."""
    mean = np.average(data.values, weights=data.freedom)
    squares = np.average(data.values**2 / (1 + 2 / np.maximum(data.freedom, 1)), weights=data.freedom)
    longest = np.argmin(np.linalg.norm(data.wavenumbers, axis=1))
    return max(1, float(squares / mean**2)), float(
        np.average(data.values[longest], weights=data.freedom[longest]) / mean
    )


def _by_site(residuals: list[Array]) -> tuple[float, Array]:
    """`Calibration.lasting`, which is 0 unless it is clear, and `by_site`.

    A site's means of r over two halves of the frames have independent errors, so their product estimates the square of
    its lasting mean without bias.
    """
    count, total, square = np.zeros((3, 2, *residuals[0].shape[1:]))
    for r in residuals:
        for half, part in enumerate(np.array_split(r, 2)):
            known = ~np.isnan(part)
            part = np.where(known, part, 0)
            count[half] += known.sum(0)
            total[half] += part.sum(0)
            square[half] += np.einsum("t...,t...->...", part, part)
    seen = (count > 0).all(0)
    products = np.prod(total[:, seen] / count[:, seen], axis=0)
    # Neighbouring sites are correlated, so the error is taken from the sums over stretches of them.
    parts = np.array([part.sum() for part in np.array_split(products, 16)])
    clear = products.size > 0 and parts.sum() > 3 * math.sqrt(
        np.sum(np.minimum(parts, np.median(np.abs(parts)) * 3) ** 2)
    )
    return float(products.mean()) if clear else 0.0, square / np.maximum(count, 1)
