"""The result of a rate study."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.rates.parts import Parts
from sherate.rates.settings import RateSettings
from sherate.stats.rate_fit import RateFit


@dataclass(frozen=True, eq=False)
class NormFit:
    """The L^p error against h, judged against the `claimed` exponent.

    `normalization[level]` is the norm of the part that a constant sigma would give, and `smoothing[level]` that of
    what the change of sigma within the window adds.
    """

    p: float
    claimed: float
    parts: Parts
    normalization: Array

    @property
    def fit(self) -> RateFit:
        return self.parts.whole.fit

    @property
    def coarse(self) -> RateFit | None:
        """The fit with every cell doubled, on a simulated route."""
        return self.parts.whole.coarse

    @property
    def smoothing_fit(self) -> RateFit | None:
        return self.parts.smoothing.fit if self.parts.smoothing else None

    @property
    def smoothing(self) -> Array:
        return self.smoothing_fit.error if self.smoothing_fit else np.zeros(len(self.fit.h))

    @property
    def lattice_shift(self) -> float:
        return self.parts.whole.lattice_shift

    @property
    def verdict(self) -> Verdict:
        return self.parts.judge(self.claimed).verdict

    @property
    def reason(self) -> str:
        return self.parts.judge(self.claimed).reason

    def record(self) -> dict[str, Any]:
        names = "h error exponent interval standard_error degrees_of_freedom log_error_se local_slopes local_slope_se"
        smoothing = self.smoothing_fit
        return {
            **{"p": self.p, "verdict": self.verdict, "reason": self.reason},
            **{name: getattr(self.fit, name) for name in names.split()},
            "parts": {
                "normalization": self.normalization,
                "smoothing": self.smoothing,
                "smoothing_exponent": smoothing and smoothing.exponent,
                "smoothing_interval": smoothing and smoothing.interval,
            },
            "lattice": self.coarse and {"coarse_error": self.coarse.error, "exponent_shift": self.lattice_shift},
        }


@dataclass(frozen=True, eq=False)
class RawMean:
    """The estimator's mean at each level with no control variate, and what the lattice's exact moments give if sigma
    does not change within the window, on this lattice and on one twice as coarse."""

    h: Array
    mean: Array
    standard_error: Array
    degrees_of_freedom: int
    expected: Array
    coarse_expected: Array


@dataclass(frozen=True, eq=False)
class RateStudy:
    """`claimed` is the exponent that the paper's bounds give at this rho, and `fits` has one entry for each p.

    `cost` is the estimated seconds of one core.
    """

    settings: RateSettings
    claimed: float
    fits: tuple[NormFit, ...]
    raw_mean: RawMean | None = None
    cost: float = 0.0

    @property
    def normalization_limit(self) -> float | None:
        """The exponent of the paper's normalization part as h tends to 0."""
        limit = self.fits[0].parts.limit
        return limit.fit.exponent if limit else None

    @property
    def central_fit(self) -> NormFit:
        """The fit whose p is nearest to 2, which is shown in detail."""
        return min(self.fits, key=lambda one: abs(one.p - 2))

    def record(self) -> dict[str, Any]:
        return {
            "claimed": self.claimed,
            "route": self.settings.route,
            "fits": [one.record() for one in self.fits],
            "raw_mean": self.raw_mean,
            "normalization_limit": self.normalization_limit,
        }
