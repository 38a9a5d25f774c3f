"""The isometry route: the smoothing part of the error by simulation, without ever applying L^h.

As h / eps -> 0 the window sum X is the integral of sigma(u) dW over the window. So by Ito's isometry

    E[X^2 | the past] / (its value for sigma = 1) = E[ mean of sigma(u(y, s)) sigma(u(y', s)) | the past ],

where s is uniform over the window, and the pair y, y' in its ball has the weight gamma(y - y'). That mean, less
sigma^2(u(x0, t0)), is the smoothing error. It needs a lattice that resolves only sqrt(eps), the distance that heat
covers during the window. The normalization part comes from the exact formulas for a constant sigma.
"""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from sherate._util.errors import InputError
from sherate.estimation.window.window import ball_weights
from sherate.model.equation import Equation
from sherate.numerics.differences import Difference, Offset
from sherate.rates.blending import advance_blended
from sherate.rates.exact import Normalization, heat_obstacle
from sherate.rates.norms import Scores
from sherate.rates.sampling import Sampler, Samples, Start
from sherate.rates.settings import DEEPEST_LEVEL, RateSettings
from sherate.rates.simulated import Simulated
from sherate.simulation.refinement import Refinement
from sherate.simulation.scheme import Solution

_CELLS = {1: 8, 2: 4, 3: 4}  # across sqrt(2 a eps), the distance that heat covers, by dimension
_DEFAULT_DEPTHS = {1: (6, 12.5), 2: (4, 8), 3: (4, 6.5)}  # of -log2(eps), by dimension
_SITES = 2**13  # of the torus of one path, at least
_MOST_BALL_CELLS = 200  # the work grows as their square


class Isometry(Simulated):
    obstacle = staticmethod(heat_obstacle)

    @staticmethod
    def default_levels(settings: RateSettings, rho: float) -> tuple[int, int]:
        coarsest, finest = _DEFAULT_DEPTHS[settings.noise.dim]
        return math.ceil(coarsest / rho), min(math.floor(finest / rho), DEEPEST_LEVEL)

    def sampler(self, h: float, eps: float, coarsening: int, bundle: int) -> Sampler:
        return _WindowMean(self.settings, self.equation, h, eps, coarsening, bundle)


class _WindowMean(Sampler):
    solutions = 2

    def __init__(
        self, settings: RateSettings, equation: Equation, h: float, eps: float, coarsening: int, bundle: int
    ) -> None:
        super().__init__(settings, equation, h, eps, coarsening)
        self._diffusivity, cells = equation.operator.heat_diffusivity or math.nan, _CELLS[equation.dim]
        dx = math.sqrt(2 * self._diffusivity * eps) / cells
        self.refinement = Refinement(
            equation, settings.t0, dx, reach=eps, span=eps, sites=_SITES * bundle, coarsening=coarsening
        )
        if equation.noise.independent:  # white noise gives enough independent anchors for nodes that resolve a kink
            self.least_spacing = 1
        ball_cells = (2 * eps / self.refinement.dx + 1) ** equation.dim
        if ball_cells > _MOST_BALL_CELLS:
            raise InputError(
                f"At eps = {eps:.3g} the window is far wider than the distance that heat covers in it; "
                "raise the first of the levels, or use route direct."
            )
        # u moves like a power of s, so the mean over s is taken by Simpson's rule in sqrt(s). Its k-th node is
        # `_stretch` k^2 steps after t0.
        self._nodes = cells // coarsening
        self._stretch = math.ceil(eps / self._nodes**2 / self.refinement.longest_step - 1e-6)
        self.steps = self._stretch * self._nodes**2
        self.dt = eps / self.steps
        self.passes = 20 + 7 * ball_cells  # fitted to CPU times, as in `cost`

    @cached_property
    def _normalization(self) -> Normalization:
        return Normalization.of(self.settings, self._diffusivity, self.h, self.eps)

    @cached_property
    def _pairs(self) -> dict[Offset, Difference]:
        """The weights of the pairs y, y', by their separation, as a sum over y. They add up to 1.

        A cell counts by its share of the ball, exactly as in the window's filter.
        """
        weights, noise = ball_weights(self.eps / self.refinement.dx, self.equation.dim), self.equation.noise
        cells, weights = np.argwhere(weights) - weights.shape[0] // 2, weights[weights > 0]
        covariance = noise.cell_covariance(np.arange(np.ptp(cells) + 1))
        # White noise in a share w of a cell has w times the cell's variance; a smooth one has w^2.
        shares = np.outer(weights, 1 if noise.independent else weights)
        shares = shares * covariance[tuple(np.moveaxis(abs(cells[:, None] - cells), -1, 0))]
        pairs: dict[Offset, dict[Offset, float]] = defaultdict(dict)
        for i, j in np.argwhere(np.triu(shares)):
            pairs[tuple(cells[j] - cells[i])][tuple(cells[i])] = shares[i, j] * (1 + (i != j)) / shares.sum()
        return {separation: Difference(taps, 0) for separation, taps in pairs.items()}

    def sample(self, start: Start, scores: Scores) -> Samples:
        frame = start.u
        # Opposite noises cancel the first order of what the noise does, which is most of the variance.
        pair = [Solution(self.schemes[-1], start.frame, self.settings.t0, sign=sign) for sign in (1, -1)]
        # products[d](y) is the mean over the window's times of sigma(u(y, s)) sigma(u(y + d, s)).
        products, axes = {separation: np.zeros(frame.shape) for separation in self._pairs}, tuple(range(frame.ndim))
        for node in range(1, self._nodes + 1):
            blends = advance_blended(pair, start.noise, self.dt, self._stretch * (2 * node - 1), self.theta)
            # With s = eps r^2 the mean is the integral of 2 r dr, and each of the pair has half of the weight.
            simpson = (1 if node == self._nodes else 4 if node % 2 else 2) * node / (3 * self._nodes**2)
            for sigma in map(self.equation.sigma, blends):
                weighted = simpson * sigma
                for separation, total in products.items():
                    total += weighted * (np.roll(sigma, np.negative(separation), axes) if any(separation) else sigma)
        sigma_sq = self.equation.sigma(frame) ** 2
        change = sum((shares.apply(products[key], periodic=True) for key, shares in self._pairs.items()), -sigma_sq)
        u, sigma_sq, change = (values[self.refinement.anchors] for values in (frame, sigma_sq, change))
        normalization = sigma_sq * self._normalization(scores(u))
        error = (1 + self._normalization.bias) * change + normalization
        return Samples(u, error, normalization, sigma_sq, raw=error + sigma_sq)
