"""One level of a simulated route: its lattice, a path's start at t0, and the samples of the error that follow."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.rates.blending import blend, blend_weight
from sherate.rates.cost import path_seconds
from sherate.rates.frozen import FrozenOperator
from sherate.rates.norms import Scores
from sherate.rates.route import BYTES_A_SITE
from sherate.rates.settings import RateSettings
from sherate.simulation.refinement import Refinement, is_homogeneous
from sherate.simulation.scheme import Scheme
from sherate.simulation.stepping import NoiseStream

_WIDE_SPACING = 6  # of the nodes in u; see `norms.node_sums`


@dataclass(frozen=True, eq=False)
class Start:
    """A path at t0, made from the seed and numbers `key`.

    `frame` is the scheme's own and `before` the one a step earlier. `u` is their blend, which stands for u(., t0).
    """

    key: tuple[int, ...]
    before: Array
    frame: Array
    u: Array
    noise: NoiseStream


class Samples(NamedTuple):
    """At each anchor, `u` and numbers whose means given u are the quantities named.

    `error` is the estimate less sigma^2(u), and `normalization` what it would be if sigma did not change within the
    window. `raw` is the estimate with no control variate.

    The last three are a user's estimator for sigma = 1, whose means are known only once all paths are in: on the twin,
    on the scheme's frames, and on the true field. `fitting` completes the first two with them.
    """

    u: Array
    error: Array
    normalization: Array | float
    sigma_sq: Array
    raw: Array
    twin: Array | float = 1.0
    on_scheme: Array | float = 1.0
    on_field: float = 1.0


class Sampler(ABC):
    """One level of a simulated route. A `coarsening` of 2 doubles every cell."""

    refinement: Refinement
    dt: float
    steps: int  # after t0
    solutions: int  # that take those steps
    passes: float  # of NumPy over a frame, for the cost
    least_spacing = 2  # of the nodes in u

    def __init__(self, settings: RateSettings, equation: Equation, h: float, eps: float, coarsening: int) -> None:
        self.settings, self.equation, self.h, self.eps, self.coarsening = settings, equation, h, eps, coarsening

    @property
    def cost(self) -> float:
        """Seconds for one path."""
        return path_seconds(self.refinement, self.steps, solutions=self.solutions, passes=self.passes)

    @property
    def node_spacing(self) -> int:
        """Wider nodes in u where a path has few independent anchors."""
        many = self.equation.dim == 1 and is_homogeneous(self.equation)
        return self.coarsening * (self.least_spacing if many else _WIDE_SPACING)

    @property
    def memory(self) -> float:
        """Bytes for one path."""
        return BYTES_A_SITE * self.refinement.sites

    @cached_property
    def schemes(self) -> list[Scheme]:
        return self.refinement.schemes(self.equation)

    @cached_property
    def frozen(self) -> FrozenOperator:
        return FrozenOperator.of(self.equation.operator, self.settings.noise, self.settings.t0)

    @cached_property
    def theta(self) -> float:
        """The weight of the earlier frame in a blend."""
        return blend_weight(self.frozen, self.refinement.dx, self.dt, self.steps)

    def start(self, seed: int, *key: int) -> Start:
        before, frame, noise = self.refinement.last_two_frames(self.schemes, seed, *key)
        return Start((seed, *key), before, frame, blend(before, frame, self.theta), noise)

    @abstractmethod
    def sample(self, start: Start, scores: Scores) -> Samples:
        """Go on from t0."""
