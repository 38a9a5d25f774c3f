"""What `sherate.estimate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Panel
from sherate.estimation.local.check import ModelCheck


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate:
    """sigma^2(u), with its bands and the model's check. A rejected field has empty arrays, unless forced.

    Attributes
    ----------
    u, sigma_sq, lower, upper
        The curve and its pointwise band, NaN where the data do not reach.
    simultaneous_lower, simultaneous_upper
        A band for the whole curve at once.
    diffusivity, diffusivity_interval
        The a of (2). One that was given has no interval.
    constant_p_value
        The p-value of the hypothesis that sigma is constant.
    bandwidth
        The scale in u over which the curve is smoothed. For the local method it is an average: the standard deviation
        of the Gaussian kernel that would have as many degrees of freedom.
    sensor_noise
        The standard deviation of the measurements' own noise, which is not part of sigma.
    drift, decay
        The speed at which patterns move towards larger x, and the rate of a linear reaction -decay u. Each is 0
        unless the data show it.
    solver
        The likeliest way that the field was made, in words.
    frames_dropped, points
        Frames left out at the start of each path, and the number of samples behind the curve.
    notes, settings, seed
        How the data were read, in words, and the options that were given.
    diagnostics
        The plots behind the check.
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
    diffusivity: float | None = None
    diffusivity_interval: tuple[float, float] | None = None
    constant_p_value: float | None = None
    bandwidth: float | None = None
    sensor_noise: float | None = None
    drift: float | None = None
    decay: float | None = None
    solver: str | None = None
    h: float | None = None
    eps: float | None = None
    frames_dropped: int = 0
    points: int = 0
    dx: float
    dt: float
    units: Mapping[str, str]
    notes: tuple[str, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    diagnostics: tuple[Panel, ...] = field(default=(), repr=False)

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
        return {name: value for name, value in vars(self).items() if name != "diagnostics"} | {
            "varies": self.varies,
            "model_check": {"verdict": check.verdict, "reason": check.reason, "tests": tests},
        }
