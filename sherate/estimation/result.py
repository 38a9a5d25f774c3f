"""What `sherate.estimate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.checks import ModelCheck
from sherate.model.model import Model


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Reaction:
    """The reaction `f` at each `u`, with its pointwise band. NaN marks where the data do not reach."""

    u: Array
    f: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class DiffusivityProfile:
    """The diffusivity `a` at each `x`, with its pointwise band."""

    x: Array
    a: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class NoiseEstimate:
    """The `kind` of noise, with Riesz noise's `beta` or short-range noise's `length`, and that one's `interval`.

    "white" is noise that is independent from cell to cell, in any dimension. A value that was given has no interval.
    """

    kind: Literal["white", "short-range", "Riesz"]
    beta: float | None = None
    length: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class SensorEstimate:
    """What the instrument did. Each part is 0 or empty unless the data show it.

    Attributes
    ----------
    variance, variance_slope, at
        The variance of its own noise is `variance` + `variance_slope` (u - `at`).
    offsets
        The standard deviation of the fixed offsets between sensors.
    saturation
        The values at which it clips.
    exposure
        The share of a frame over which it averages.
    flicker
        The standard deviation of a step that all sites take together, as from a lamp or a source that varies in time.
    """

    variance: float = 0.0
    variance_slope: float = 0.0
    at: float = 0.0
    offsets: float = 0.0
    saturation: tuple[float, ...] = ()
    exposure: float = 0.0
    flicker: float = 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """sigma^2(u), with its bands and the model's check. A rejected field has empty arrays, unless forced.

    Attributes
    ----------
    u, sigma_sq, lower, upper
        The curve and its pointwise band, NaN where the data do not reach.
    simultaneous_lower, simultaneous_upper
        A band for the whole curve at once.
    density
        The probability density of the data at each u.
    diffusivity, diffusivity_interval
        The a of (2): its mean along x and over the directions. One that was given has no interval.
    diffusivity_matrix, diffusivity_profile, reaction
        None unless the data show that a depends on the direction, that it varies along x, or that there is an f(u).
    noise, sensor
        The noise's correlation in space, and what the instrument did.
    model
        The fitted equation, for `sherate.simulate`. Its curves are formulas, constant beyond the data.
    constant_p_value
        The p-value of the hypothesis that sigma is constant.
    bandwidth
        The scale in u over which the curve is smoothed. For the local method it is an average: the standard deviation
        of the Gaussian kernel that would have as many degrees of freedom.
    sensor_noise
        The standard deviation of the measurements' own noise, which is not part of sigma.
    drift, decay
        The speed at which patterns move towards larger x, and the rate of a linear reaction -decay u. Each is 0
        unless the data show it. In the plane, `drift` has one speed for each axis.
    solver
        The likeliest way that the field was made, in words.
    frames_dropped, points
        Frames left out at the start of each path, and the number of samples behind the curve.
    notes, settings, seed
        How the data were read, in words, and the options that were given.
    piece, correlation
        For the plots: some values of the field, and the fitted correlation of the noise [(distance, value), point].
    """

    method: str
    model_check: ModelCheck
    confidence: float
    u: Array = field(default_factory=_nothing)
    sigma_sq: Array = field(default_factory=_nothing)
    lower: Array = field(default_factory=_nothing)
    upper: Array = field(default_factory=_nothing)
    simultaneous_lower: Array = field(default_factory=_nothing)
    simultaneous_upper: Array = field(default_factory=_nothing)
    density: Array = field(default_factory=_nothing)
    diffusivity: float | None = None
    diffusivity_interval: tuple[float, float] | None = None
    diffusivity_matrix: Array | None = None
    diffusivity_profile: DiffusivityProfile | None = None
    reaction: Reaction | None = None
    noise: NoiseEstimate | None = None
    sensor: SensorEstimate | None = None
    model: Model | None = field(default=None, repr=False)
    constant_p_value: float | None = None
    bandwidth: float | None = None
    sensor_noise: float | None = None
    drift: float | tuple[float, ...] | None = None
    decay: float | None = None
    solver: str | None = None
    h: float | None = None
    eps: float | None = None
    frames_dropped: int = 0
    points: int = 0
    dx: float
    dt: float
    dim: int = 1
    units: Mapping[str, str]
    notes: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    piece: Array = field(default_factory=_nothing, repr=False)
    correlation: Array = field(default_factory=_nothing, repr=False)

    @property
    def fits(self) -> bool:
        return self.model_check.verdict == "fits"

    @property
    def varies(self) -> bool | None:
        """Whether sigma is distinguishable from a constant, at the bands' confidence."""
        return None if self.constant_p_value is None else self.constant_p_value < 1 - self.confidence

    def record(self) -> dict[str, Any]:
        """The keys of `sherate estimate --json`."""
        check = self.model_check
        tests = [{"name": f.name, "passed": f.passed, "value": f.value, "limit": f.limit} for f in check.findings]
        return {name: value for name, value in vars(self).items() if name not in ("piece", "correlation")} | {
            "model": self.model and dict(self.model.arguments),
            "varies": self.varies,
            "model_check": {"verdict": check.verdict, "reason": check.reason, "tests": tests},
        }
