"""What the two simulated routes share: one level's lattice, its samples and their cost."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.rates.norms import Scores
from sherate.rates.settings import RateSettings
from sherate.simulation.refinement import Refinement, is_homogeneous
from sherate.simulation.scheme import Scheme
from sherate.simulation.stepping import Noise

# Seconds on one core. They are constants, not timings, so that the default number of paths is the same everywhere.
_UPDATE, _PATH = 1.2e-9, 3e-3
_RIESZ_NOISE = {1: 4e-9, 2: 5e-9, 3: 7e-9}


@dataclass(frozen=True, eq=False)
class Samples:
    """At each anchor, `u` and numbers whose means given u are the quantities named.

    `error` is the estimate less sigma^2(u), and `normalization` what it would be if sigma did not change within the
    window. `raw` is the estimate with no control variate. `twin` is the estimate on the field with sigma = 1: any
    amount by which its mean exceeds 1 is still to be added, times `sigma_sq`, to the first two.
    """

    u: Array
    error: Array
    normalization: Array
    sigma_sq: Array
    raw: Array
    twin: Array


class Sampler(ABC):
    """One level of a simulated route. A `coarsening` of 2 doubles every cell."""

    refinement: Refinement
    steps: int  # after t0
    solutions: int  # that take those steps
    least_spacing = 2  # of the nodes in u

    def __init__(self, settings: RateSettings, equation: Equation, h: float, eps: float, coarsening: int) -> None:
        self.settings, self.equation, self.h, self.eps, self.coarsening = settings, equation, h, eps, coarsening

    @property
    def cost(self) -> float:
        """Seconds for one path."""
        noise = 0 if self.equation.noise.independent else _RIESZ_NOISE[self.equation.dim]
        after = self.refinement.sites * self.steps
        return _PATH + self.refinement.updates * (_UPDATE + noise) + after * (self.solutions * _UPDATE + noise)

    @property
    def node_spacing(self) -> int:
        """Wider nodes in u where a path has few independent anchors."""
        return self.coarsening * (self.least_spacing if self.equation.dim == 1 and is_homogeneous(self.equation) else 6)

    @property
    def memory(self) -> float:
        """Bytes for one path."""
        return 600.0 * self.refinement.sites

    @cached_property
    def schemes(self) -> list[Scheme]:
        return self.refinement.schemes(self.equation)

    def start(self, seed: int, *key: int) -> tuple[Array, Noise]:
        return self.refinement.run(self.schemes, seed, *key)

    @abstractmethod
    def sample(self, frame: Array, noise: Noise, scores: Scores) -> Samples:
        """Go on from `frame` at t0."""
