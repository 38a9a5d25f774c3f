"""The exact route, for constant sigma: X and u(x0, t0) are jointly Gaussian, so E[X^2 | u] is explicit."""

from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.rates.settings import RateSettings
from sherate.theory.moments import window_moments

_SCORES = np.linspace(0, 14, 14_001)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) * np.r_[0.5, np.ones(_SCORES.size - 1)]


@dataclass(frozen=True)
class Normalization:
    """For constant sigma the predictor over sigma^2, less 1, is `bias` + `swing` (Z^2 - 1), Z being u standardised."""

    bias: float
    swing: float

    @classmethod
    def of(cls, settings: RateSettings, diffusivity: float, h: float, eps: float) -> "Normalization":
        moments = window_moments(
            h,
            eps,
            beta=settings.beta,
            dim=settings.dim,
            t0=settings.t0,
            stencil=settings.stencil,
            diffusivity=diffusivity,
        )
        bias = {"paper": moments.paper_bias, "simple": moments.simple_bias}.get(str(settings.normalizer), 0.0)
        return cls(bias, (1 + bias) * moments.explained)

    def __call__(self, score: Array) -> Array:
        return np.asarray(self.bias + self.swing * (score**2 - 1))

    def norm(self, p: float) -> float:
        scale = max(abs(self.bias), self.swing, 1e-300)
        return scale * float(np.average(abs(self(_SCORES) / scale) ** p, weights=_WEIGHTS) ** (1 / p))
