"""The exact route, for constant sigma, and the normalization part of the error on the other routes.

The window sum X and u(x0, t0) are jointly Gaussian. So, with Z the standardised u(x0, t0) and m^2 the normalizer,

    E[X^2 | u] / (sigma^2 m^2) - 1 = bias + swing (Z^2 - 1),        bias = E X^2 / (sigma^2 m^2) - 1,

and swing is (1 + bias) times the squared correlation of X and u. `theory.moments` gives both by quadrature.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.rates.parts import Measured, Parts
from sherate.rates.result import RateStudy
from sherate.rates.route import Route, deep_levels
from sherate.rates.settings import RateSettings
from sherate.stats.rate_fit import fit_rate
from sherate.theory.exponents import CONSTANT
from sherate.theory.limit_stencil import anisotropy_bias
from sherate.theory.moments import moments_of
from sherate.theory.setting import Setting

# The trapezoid rule for the mean of an even function of Z.
_SCORES = np.linspace(0, 14, 14_001)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) * np.r_[0.5, np.ones(_SCORES.size - 1)]
_DEEP_LEVELS = (100, 110, 120)  # at which the normalization part has its limiting exponent

_moments = lru_cache(maxsize=4096)(moments_of)  # every normalizer and sigma shares them


@dataclass(frozen=True)
class Normalization:
    """The error over sigma^2 for a constant sigma, as a function of Z."""

    bias: float
    swing: float

    @classmethod
    def of(cls, settings: RateSettings, diffusivity: Array | float, h: float, eps: float) -> "Normalization":
        """For a constant diffusivity. The bias is exact for a multiple of I, and right as h -> 0 for another matrix."""
        noise, matrix = settings.noise, np.atleast_2d(diffusivity)
        mean = float(np.trace(matrix)) / len(matrix)
        moments = _moments(Setting(h, eps, noise, settings.t0, settings.stencil, mean))
        bias = {"paper": moments.paper_bias, "simple": moments.simple_bias}.get(str(settings.normalizer), 0.0)
        if bias and not np.allclose(matrix / mean, np.eye(len(matrix))):
            bias += anisotropy_bias(noise, matrix, h, eps, settings.stencil)
        return cls(bias, (1 + bias) * moments.explained)

    def __call__(self, score: Array) -> Array:
        return np.asarray(self.bias + self.swing * (score**2 - 1))

    def norm(self, p: float) -> float:
        """(E |error|^p)^(1/p), scaled so that a high power of a tiny error does not underflow."""
        scale = max(abs(self.bias), self.swing, 1e-300)
        return scale * float(np.average(abs(self(_SCORES) / scale) ** p, weights=_WEIGHTS) ** (1 / p))


def normalization_limit(settings: RateSettings) -> Measured | None:
    """The paper's normalization part far beyond any lattice. Its exponent there is the same for every operator."""
    if settings.method != "paper":
        return None
    h, later = 2.0 ** -np.array(_DEEP_LEVELS), dataclasses.replace(settings, t0=settings.t0 or 1.0)
    diffusivity = settings.equation().operator.heat_diffusivity or 0.5
    errors = [Normalization.of(later, diffusivity, step, step ** (settings.rho or 1)).norm(2) for step in h]
    return Measured(fit_rate(h, errors))


def heat_obstacle(settings: RateSettings, equation: Equation) -> str:
    """The obstacle of a route that takes the normalization part from the exact formulas."""
    if settings.method != "paper":
        return "is for method paper"
    return "" if equation.operator.heat_diffusivity else "needs a constant diffusivity and no drift"


class Exact(Route):
    sites, pieces, path_cost = 0, 1, 0.1

    @staticmethod
    def obstacle(settings: RateSettings, equation: Equation) -> str:
        varies = equation.sigma.constant is None
        return heat_obstacle(settings, equation) or ("needs a constant sigma" if varies else "")

    default_levels = staticmethod(deep_levels)

    def default_paths(self, seconds: float) -> None:
        return None

    def run_piece(self, index: int) -> dict[str, Array]:
        settings, diffusivity = self.settings, self.equation.operator.heat_diffusivity or np.nan
        parts = [Normalization.of(settings, diffusivity, h, eps) for _, h, eps in settings.steps()]
        return {"norms": np.array([[part.norm(p) for part in parts] for p in settings.p])}

    def combine(self, pieces: Sequence[Mapping[str, Array]]) -> RateStudy:
        settings, errors = self.settings, pieces[0]["norms"] * self.equation.sigma(0.0) ** 2
        h, limit = [h for _, h, _ in settings.steps()], normalization_limit(settings)
        parts = [Parts(Measured(fit_rate(h, error)), error, None, limit) for error in errors]
        return RateStudy.of(settings, parts, CONSTANT)
