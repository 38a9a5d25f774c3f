"""The direct route: the estimator itself, applied to a field simulated on a lattice finer than h.

From t0 on, three fields share one noise: u, u under the opposite noise, and a *twin* with sigma = 1 that starts at 0.
Let Y be the mean of the estimates from the first two, and T the twin's. One sample of the error is

    Y - R - sigma^2(u) (1 + T - E T),        u = u(x0, t0).

T is a control variate. It has nearly all the chi-squared noise of Y, and is independent of u, so it leaves no bias.

R is the *roughness*. The scheme evaluates sigma on frames that are too rough (see `blending`), so any estimate from
them is too high by the mean over the window of sigma^2(frame) - sigma^2(blend). That mean is measured on each path.

Each method is a subclass of `DirectSampler`.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from pkgutil import resolve_name

import numpy as np

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.rates.blending import blend
from sherate.rates.sampling import Sampler, Start
from sherate.rates.settings import RateSettings
from sherate.rates.simulated import Simulated
from sherate.simulation.refinement import Refinement
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import blocks

SAMPLERS = {
    "paper": "sherate.rates.direct_filters:PaperWindow",
    "local": "sherate.rates.direct_filters:IdealStencil",
    "function": "sherate.rates.direct_function:UsersFunction",
}
_SITES = 2**12  # of the torus of one path, at least
_SLOWER = {1: 1, 2: 1.3, 3: 3.5}  # a pass over a frame, by dimension: ghost sites break up the rows
_ROUGHNESS_FRAMES = 8  # the excess roughness changes little within a window, so this many frames measure it


class Direct(Simulated):
    @staticmethod
    def obstacle(settings: RateSettings, equation: Equation) -> str:
        return ""

    @staticmethod
    def default_levels(settings: RateSettings, rho: float) -> tuple[int, int]:
        if settings.method == "local":
            return 5, 8
        if settings.noise.dim > 1:
            return (3, 5) if settings.dim == 2 else (2, 4)
        first = min(math.ceil(4 / rho), 6)  # from eps <= 1/16, unless that costs too much
        return first, first + 2

    def sampler(self, h: float, eps: float, coarsening: int, bundle: int) -> Sampler:
        kind = resolve_name(SAMPLERS["function" if self.settings.estimator() else str(self.settings.method)])
        return kind(self.settings, self.equation, h, eps, coarsening, bundle)  # type: ignore[no-any-return]


class DirectSampler(Sampler):
    """One level of one method, on cells of h / `cells`, with `lag` steps to a time h^2."""

    cells = 2
    passes_a_frame: float  # of NumPy over each frame of each solution, for the cost

    def __init__(
        self, settings: RateSettings, equation: Equation, h: float, eps: float, coarsening: int, bundle: int
    ) -> None:
        super().__init__(settings, equation, h, eps, coarsening)
        span, reach = self.extent
        self.refinement = Refinement(
            equation, settings.t0, h / self.cells, reach=reach, span=span, sites=_SITES * bundle, coarsening=coarsening
        )
        self.lag = math.ceil(h * h / self.refinement.longest_step - 1e-6)
        self.dt, self.steps = h * h / self.lag, math.ceil(span / (h * h) * self.lag - 1e-6)
        self.passes = 200 + self.passes_a_frame * _SLOWER[equation.dim] * self.solutions * self.steps

    @property
    def extent(self) -> tuple[float, float]:
        """How long after t0, and how far from the anchor, the method reads the field."""
        return self.eps + self.h**2, self.eps + 2 * self.h

    @cached_property
    def _additive(self) -> Scheme:
        return Scheme(self.equation.with_sigma(1), self.refinement.grid)

    def follow(self, start: Start, frames: int, roughness: Array, *others: Array) -> Iterator[list[Array]]:
        """Yield `frames` frames from t0 on, as a block each of u, its opposite and the twin.

        Fields with sigma = 1 that start from the frames `others` come last. What the scheme's roughness adds to the
        window's mean of sigma^2 is added to `roughness`.
        """
        t0, sigma = self.settings.t0, self.equation.sigma
        solutions = [Solution(self.schemes[-1], start.frame, t0, sign=sign) for sign in (1, -1)]
        solutions += [Solution(self._additive, frame, t0) for frame in (np.zeros(start.frame.shape), *others)]
        # The frames at which the roughness is measured, counted from the start of the present block.
        measured = ((np.arange(_ROUGHNESS_FRAMES) + 0.5) * (frames - 1) / _ROUGHNESS_FRAMES).astype(int)
        previous = [start.before] * 2
        for fields in blocks(solutions, start.noise, self.dt, frames):
            for block, last in zip(fields, previous, strict=False):  # u and its opposite
                for j in measured[(measured >= 0) & (measured < len(block))]:
                    blended = blend(block[j - 1] if j else last, block[j], self.theta)
                    roughness += (sigma(block[j]) ** 2 - sigma(blended) ** 2) / (2 * _ROUGHNESS_FRAMES)
            previous, measured = [block[-1].copy() for block in fields[:2]], measured - len(fields[0])
            yield fields
