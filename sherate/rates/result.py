"""The result of a rate study."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.rates.parts import Parts
from sherate.rates.settings import RateSettings
from sherate.stats.rate_fit import RateFit
from sherate.theory.exponents import claimed_exponent, sharp_exponent, smoothing_exponent


def predicted_exponent(settings: RateSettings, p: float, smoothness: float) -> float | None:
    """The sharp exponent that theory gives for resolved settings and this `smoothness` of sigma^2, if it gives one.

    It gives none for a user's estimator, for a sigma that is not Lipschitz, or at t0 = 0, where u has no density.
    """
    if smoothness < 1 or not settings.t0:
        return None
    if settings.method == "local":  # a window that lasts h^2, with no normalization part
        return smoothing_exponent(settings.noise, 2, p=p, smoothness=smoothness) if smoothness <= 2 else None
    if settings.method != "paper":
        return None
    normalizer = str(settings.normalizer)
    sharp = sharp_exponent(settings.noise, settings.rho or 1, p=p, smoothness=smoothness, normalizer=normalizer)
    # A drift or a varying diffusivity may add a bias of order h, which only a constant sigma leaves room to see.
    return None if sharp > 1 and normalizer != "exact" and not settings.equation().operator.heat_diffusivity else sharp


@dataclass(frozen=True, eq=False)
class NormFit:
    """The L^p error against h, judged against the `claimed` exponent.

    `normalization[level]` is the norm of the part that a constant sigma would give, and `smoothing[level]` that of
    what the change of sigma within the window adds. `sharp` is the exponent that theory predicts as h -> 0, or None.
    """

    p: float
    claimed: float
    parts: Parts
    rho: float
    sharp: float | None

    @property
    def fit(self) -> RateFit:
        return self.parts.whole.fit

    @property
    def coarse(self) -> RateFit | None:
        """The fit with every cell doubled, on a simulated route."""
        return self.parts.whole.coarse

    @property
    def normalization(self) -> Array:
        return self.parts.normalization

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
    def interval(self) -> tuple[float, float]:
        """The exponent's 95% interval, widened at both ends by the lattice's error. The verdict quotes this one."""
        (lower, upper), shift = self.fit.interval, abs(self.lattice_shift)
        return lower - shift, upper + shift

    @property
    def verdict(self) -> Verdict:
        return self.parts.judge(self.claimed).verdict

    @property
    def reason(self) -> str:
        return self.parts.judge(self.claimed).reason

    @property
    def sharpness(self) -> str:
        """The claimed exponent is "sharp" (met and no more), "beaten", "too high" or "undecided"."""
        return self.parts.sharpness(self.claimed)

    def record(self) -> dict[str, Any]:
        names = "h error exponent standard_error degrees_of_freedom log_error_se local_slopes local_slope_se"
        smoothing = self.smoothing_fit
        return {
            **{"p": self.p, "interval": self.interval, "verdict": self.verdict, "reason": self.reason},
            **{"rho": self.rho, "claimed": self.claimed, "sharp": self.sharp, "sharpness": self.sharpness},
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
    """The estimator's `mean` at each level, with no control variate.

    `expected` is what it would be if sigma did not change within the window, by the lattice's exact moments, and
    `coarse_expected` the same on a lattice twice as coarse.
    """

    h: Array
    mean: Array
    standard_error: Array
    degrees_of_freedom: int
    expected: Array
    coarse_expected: Array


@dataclass(frozen=True, eq=False)
class RateStudy:
    """`claimed` is the exponent that is judged, and `fits` has one entry for each p.

    `smoothness` is that of sigma^2 over the values that u takes, as in `theory.exponents`; it is 0 if sigma is not
    Lipschitz there. `cost` is the estimated seconds of one core.
    """

    settings: RateSettings
    claimed: float
    fits: tuple[NormFit, ...]
    smoothness: float
    raw_mean: RawMean | None = None
    cost: float = 0.0

    @classmethod
    def of(
        cls,
        settings: RateSettings,
        parts: Sequence[Parts],
        smoothness: float,
        *,
        raw_mean: RawMean | None = None,
        cost: float = 0.0,
    ) -> "RateStudy":
        """From the `parts` of the error for each p."""
        rho = settings.rho or 1
        claimed = settings.claimed or claimed_exponent(settings.noise, rho)
        fits = []
        for p, one in zip(settings.p, parts, strict=True):
            sharp = predicted_exponent(settings, p, smoothness)
            fits.append(NormFit(p, claimed, one if sharp is None else replace(one, sharp=sharp), rho, sharp))
        return cls(settings, claimed, tuple(fits), smoothness, raw_mean, cost)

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
