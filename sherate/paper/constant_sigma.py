"""The cases and the exact moments that the claims about constant sigma share."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from sherate._util.arrays import Array
from sherate.model.noise import ScaleFree, White, scale_free
from sherate.paper.comparisons import Approach
from sherate.paper.ledger import Run
from sherate.theory.bessel_form import split_remainder
from sherate.theory.exponents import theorem_rho
from sherate.theory.moments import WindowMoments, moments_of
from sherate.theory.setting import Setting

STEPS = 2.0 ** -np.array([8, 16, 32, 48, 64, 80, 96])


@dataclass(frozen=True)
class Case:
    """The heat equation with sigma = 1 and eps = h^rho, at each h in `STEPS`."""

    beta: float | None
    dim: int
    rho: float
    stencil: str = "forward"
    t0: float = 0.25

    @property
    def noise(self) -> ScaleFree:
        return scale_free(self.beta, self.dim)

    def setting(self, h: float) -> Setting:
        return Setting(h, h**self.rho, self.noise, self.t0, self.stencil)

    def moment(self, name: str) -> Array:
        """One attribute of `WindowMoments` at each step."""
        return np.array([getattr(moments, name) for moments in _moments(self)])

    def split(self, kappa: float) -> Array:
        """Two rows, each over m^2: the variances of the parts of R with s - r above and below h^(2 kappa)."""
        return np.asarray(_split(self, kappa) * (self.moment("simple_sq") / self.moment("m_sq")))

    def kappas(self) -> list[float]:
        """Near both ends of (rho, 1), and in its middle."""
        return [self.rho + share * (1 - self.rho) for share in (0.05, 0.5, 0.95)]

    def approach(self, ratios: Array, detail: str = "") -> Approach:
        label = noise_label(self.beta, self.dim) + f", rho = {self.rho:.3g}" + (f", {detail}" if detail else "")
        return Approach(label, "h", STEPS, ratios)


def noise_label(beta: float | None, dim: int) -> str:
    return scale_free(beta, dim).label


def noises(run: Run) -> list[tuple[float, int]]:
    """Pairs of beta and dimension."""
    every = [(beta, dim) for dim, beta in product((1, 2, 3), (0.05, 0.2, 0.5, 0.8, 0.95))]
    return every if run.full else [(0.2, 1), (0.8, 1), (0.5, 2), (0.5, 3)]


def riesz_cases(run: Run) -> list[Case]:
    return [Case(beta, dim, rho) for beta, dim in noises(run) for rho in (theorem_rho(scale_free(beta)), 0.2, 0.9)]


def white_cases() -> list[Case]:
    return [Case(None, 1, rho) for rho in (theorem_rho(White()), 0.5, 0.2)]


@cache
def _moments(case: Case) -> list[WindowMoments]:
    return [moments_of(case.setting(h)) for h in STEPS]


@cache
def _split(case: Case, kappa: float) -> Array:
    return np.array([split_remainder(case.setting(h), h ** (2 * kappa)) for h in STEPS]).T
