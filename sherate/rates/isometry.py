"""The isometry route. Given the past, E X^2 is the window's average of sigma^2(u), times that for sigma = 1.

The lattice resolves only sqrt(eps), the distance that heat covers during the window, and L^h is never applied. So
this measures the smoothing part of the error; the normalization part comes from the exact formulas.
"""

import math
from functools import cached_property

import numpy as np

from sherate.core.arrays import Array
from sherate.estimation.window import ball_weights
from sherate.model.equation import Equation
from sherate.model.noise import cell_covariance
from sherate.rates.exact import Normalization
from sherate.rates.norms import Scores
from sherate.rates.sampling import Sampler, Samples
from sherate.rates.settings import RateSettings
from sherate.simulation.refinement import Refinement
from sherate.simulation.scheme import Solution
from sherate.simulation.stepping import Noise, advance

_CELLS = {1: 8, 2: 4, 3: 4}  # across the distance that heat covers
_SITES = 2**13


class Isometry(Sampler):
    solutions = 2

    def __init__(self, settings: RateSettings, equation: Equation, h: float, eps: float, coarsening: int) -> None:
        super().__init__(settings, equation, h, eps, coarsening)
        self._diffusivity, cells = equation.operator.heat_diffusivity or math.nan, _CELLS[equation.dim]
        dx = math.sqrt(2 * self._diffusivity * eps) / cells
        self.refinement = Refinement(
            equation, settings.t0, dx, reach=eps, span=eps, sites=_SITES, coarsening=coarsening
        )
        # u moves like a power of time, so the nodes are squares; Simpson's rule in the root of time fits that.
        self._nodes = cells // coarsening
        self._stretch = math.ceil(eps / self._nodes**2 / self.refinement.longest_step - 1e-6)
        self.steps = self._stretch * self._nodes**2

    @cached_property
    def _normalization(self) -> Normalization:
        return Normalization.of(self.settings, self._diffusivity, self.h, self.eps)

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        """The cells of the ball, and each pair's share of the variance of the noise in it."""
        weights = ball_weights(self.eps / self.refinement.dx, self.equation.dim)
        cells, weights = np.argwhere(weights) - weights.shape[0] // 2, weights[weights > 0]
        if self.equation.beta is None:
            return cells, np.diag(weights / weights.sum())
        covariance = cell_covariance(np.arange(np.ptp(cells) + 1), self.equation.beta, self.equation.dim)
        shares = np.outer(weights, weights) * covariance[tuple(np.moveaxis(abs(cells[:, None] - cells), -1, 0))]
        return cells, shares / shares.sum()

    def _averaged(self, frame: Array) -> Array:
        cells, shares = self._pairs
        sigma, axes = self.equation.sigma(frame), tuple(range(frame.ndim))
        around = np.stack([np.roll(sigma, tuple(-cell), axes) for cell in cells])
        return np.asarray(np.einsum("i...,i...->...", np.einsum("ij,j...->i...", shares, around), around))

    def sample(self, frame: Array, noise: Noise, scores: Scores) -> Samples:
        # Opposite noises cancel the first order of what the noise does, which is most of the variance.
        pair = [Solution(self.schemes[-1], frame, self.settings.t0, sign=sign) for sign in (1, -1)]
        sigma_sq, change = self.equation.sigma(frame) ** 2, np.zeros(frame.shape)
        for node in range(1, self._nodes + 1):
            advance(pair, noise, self.eps / self.steps, self._stretch * (2 * node - 1))
            simpson = 1 if node == self._nodes else 4 if node % 2 else 2
            mean = (self._averaged(pair[0].frame) + self._averaged(pair[1].frame)) / 2
            change += simpson / 3 * 2 * node / self._nodes**2 * (mean - sigma_sq)
        u, sigma_sq, change = (values[self.refinement.anchors] for values in (frame, sigma_sq, change))
        normalization = sigma_sq * self._normalization(scores(u))
        error = (1 + self._normalization.bias) * change + normalization
        return Samples(u, error, normalization, sigma_sq, error + sigma_sq, np.ones(u.shape))
