"""The window, and the model in which the exact formulas hold: L = d_t - a Laplacian on R^d, sigma = 1, u0 = 0.

The formulas give variances as multiples of that of the noise's own integral over the window,

    simple_sq = eps int_B int_B gamma(y - y') dy dy' = eps |B|^2 c int_0^inf k^(beta - 1) ball(eps k)^2 dk.

ball(k) is the Fourier transform of the unit ball over its volume. The other symbols are those of `sherate.theory`.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache

from sherate._util.errors import InputError, require_choice, require_finite
from sherate.model.noise import ScaleFree, White
from sherate.numerics.differences import STENCILS, Difference, second_difference

NORMALIZERS = ("paper", "simple", "exact")
LATEST_T0 = 1e9

_WHITE = White()
_LEAST_BETA = 1e-12
_RANGES = {"h": (2.0**-128, 2.0**10), "eps": (2.0**-256, 2.0**20), "t0": (0.0, LATEST_T0), "diffusivity": (1e-9, 1e9)}


@dataclass(frozen=True)
class Setting:
    """The window |y - x0| < eps, t0 < s < t0 + eps, the steps h and h^2 of L^h, and the noise."""

    h: float
    eps: float
    noise: ScaleFree = _WHITE
    t0: float = 0.25
    stencil: str = "forward"
    diffusivity: float = 0.5

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = require_finite(name, getattr(self, name))
            if not low <= value <= high:
                raise InputError(f"{name} is {value:g}; give a number from {low:.3g} to {high:.3g}.")
            object.__setattr__(self, name, value)
        # 0.1**2 exceeds 0.01 by a rounding, which must not refuse h = 0.1, eps = 0.01.
        if self.eps < self.h**2 * (1 - 1e-15):
            raise InputError(f"eps = {self.eps:g} is shorter than the time step h^2 = {self.h**2:g}; give eps >= h^2.")
        require_choice("stencil", self.stencil, STENCILS)
        if self.noise.exponent < _LEAST_BETA:
            raise InputError(f"beta is {self.noise.exponent:g}; give a number from {_LEAST_BETA:g} up to 1.")

    @property
    def dim(self) -> int:
        return self.noise.dim

    @property
    def duration(self) -> float:
        """The window's length in time steps."""
        return max(self.eps / self.h**2, 1.0)

    @property
    def past(self) -> float:
        """The time before the window, in time steps."""
        return self.t0 / self.h**2

    @property
    def end(self) -> float:
        """The latest time at which X reads u."""
        return self.t0 + self.eps + self.h**2

    @property
    def reach(self) -> float:
        """A distance from x0 within which X reads u: S^h reaches 2 h beyond the ball, and one more h is a margin."""
        return self.eps + 3 * self.h

    @property
    def volume(self) -> float:
        """The window's measure, eps |B|."""
        return unit_ball_volume(self.dim) * self.eps ** (self.dim + 1)

    @property
    def simple_sq(self) -> float:
        """The limit of m^2 as h -> 0, the variance of the noise in the window: 2 eps^2 for white noise, as in (16)."""
        eps, beta, dim = self.eps, self.noise.exponent, self.noise.dim
        shape: float = self.noise.radial_constant() * unit_ball_volume(dim) ** 2 * ball_spectrum_moment(beta, dim)
        return shape * math.pow(eps, dim) / math.pow(eps, beta) * math.pow(eps, dim + 1)


def unit_ball_volume(dim: int) -> float:
    """(4) at eps = 1."""
    return math.pow(math.pi, dim / 2) / math.gamma(dim / 2 + 1)


@lru_cache
def ball_spectrum_moment(beta: float, dim: int) -> float:
    """The integral of k^(beta - 1) ball(k)^2 over k > 0, by the Weber-Schafheitlin formula."""
    middle, upper = (dim + 1) / 2, dim / 2 + 1
    above = math.gamma(beta / 2) * math.gamma(middle - beta / 2) * math.gamma(upper) * math.gamma(dim + 1)
    return above / (2 * math.gamma(middle) * math.gamma(upper - beta / 2) * math.gamma(dim + 1 - beta / 2))


@cache
def stencil_shells(stencil: str, dim: int) -> dict[int, tuple[int, int]]:
    """Map a squared distance in cells to the summed weights there of h^2 Laplacian^h, and of its autocorrelation.

    Over directions, the mean of the stencil's symbol is the sum of each first weight times a plane wave's mean over the
    sphere at that distance. The second weights give the mean of the symbol's squared modulus in the same way.
    """
    laplacian = sum((second_difference(i, i, dim=dim, stencil=stencil) for i in range(dim)), Difference({}, 2))
    weights: Counter[int] = Counter()
    autocorrelation: Counter[int] = Counter()
    for shells, difference in (weights, laplacian), (autocorrelation, laplacian @ laplacian.adjoint()):
        for offset, weight in difference.taps.items():
            shells[sum(cells**2 for cells in offset)] += round(weight)
    distances_sq = sorted({*weights, *autocorrelation})
    return {distance_sq: (weights[distance_sq], autocorrelation[distance_sq]) for distance_sq in distances_sq}
