"""The direct route's own methods. Each squares a linear filter X of the field and divides by a normalizer m^2.

For sigma = 1 the lattice's variance of X is known exactly (`theory.lattice`), with the field's whole history and for
the twin, which has none. So the twin's mean and the normalization part, sigma^2 (Var X / m^2 - 1), are exact too.
"""

import math
from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy.ndimage import correlate1d

from sherate._util.arrays import Array
from sherate.estimation.window.filtering import FilterPass, FilterPlan, Placed
from sherate.estimation.window.window import Window
from sherate.model.filter import Filter
from sherate.model.grid import Grid
from sherate.model.operator import Operator
from sherate.rates.direct import DirectSampler
from sherate.rates.ideal_stencil import local_filters
from sherate.rates.norms import Scores
from sherate.rates.sampling import Samples, Start
from sherate.simulation.scheme import Solution
from sherate.simulation.stepping import blocks
from sherate.theory.lattice import Lattice, filter_variance, variance_at_anchors
from sherate.theory.setting import Setting

_FINER = {1: 8, 2: 4, 3: 2}  # by dimension: how much finer the lattice is to which the bias is carried over


class SquaredFilter(DirectSampler):
    solutions, passes_a_frame = 3, 0.33

    @property
    @abstractmethod
    def filter(self) -> Filter:
        """X, on this lattice."""

    def regressor(self, u: Array) -> Array:
        """What the estimate is conditioned on, from the frame at t0."""
        return u

    def normalizer(self, variance: Array) -> Array:
        """m^2 at each anchor, given the `variance` of X there for sigma = 1."""
        return variance

    def variance(self, filter: Filter, history: float | None = None) -> Array:
        """The variance of `filter` at each anchor for sigma = 1. A `history` of 0 is that of the twin."""
        grid, anchors = self.refinement.grid, self.refinement.anchors
        sites = np.moveaxis(np.indices(grid.shape), 0, -1)[anchors]
        lattice = Lattice(self.equation.operator, grid, self.dt, self.equation.noise)
        flat = sites.reshape(-1, grid.dim)
        times = np.full(len(flat), self.settings.t0)
        return variance_at_anchors(filter, lattice, times, flat, history=history).reshape(sites.shape[:-1])

    @cached_property
    def _plan(self) -> FilterPlan:
        return FilterPlan([Placed(self.filter, np.array([0]))], self.refinement.grid.axes, self.dt, self.settings.t0)

    def _filtered(self, fields: Iterable[list[Array]], count: int) -> list[Array]:
        """X at the anchors, for each of `count` fields whose frames come in blocks."""
        passes = [FilterPass(self._plan) for _ in range(count)]
        for frames in fields:
            for running, block in zip(passes, frames, strict=True):
                running.feed(block)
        return [running.values[0][0][self.refinement.anchors] for running in passes]

    @cached_property
    def _noiseless(self) -> Array | float:
        """The part of X that comes from u0, which (6) subtracts."""
        if not self.equation.u0.variables:
            return 0.0
        schemes = self.refinement.schemes(self.equation.with_sigma(0))
        frame, noise = self.refinement.run(schemes, 0)
        solution = Solution(schemes[-1], frame, self.settings.t0)
        return self._filtered(blocks([solution], noise, self.dt, self._plan.frames), 1)[0]

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """m^2, and Var X / m^2 for sigma = 1: with the field's whole history, and for the twin."""
        whole = self.variance(self.filter)
        normalizer = self.normalizer(whole)
        return normalizer, whole / normalizer, self.variance(self.filter, 0) / normalizer

    def sample(self, start: Start, scores: Scores) -> Samples:
        roughness, anchors = np.zeros(start.frame.shape), self.refinement.anchors
        plus, minus, twin = self._filtered(self.follow(start, self._plan.frames, roughness), 3)
        normalizer, whole, twin_mean = self._moments
        raw = ((plus - self._noiseless) ** 2 + (minus - self._noiseless) ** 2) / (2 * normalizer)
        u = self.regressor(start.u)[anchors]
        sigma_sq = self.equation.sigma(u) ** 2
        error = raw - whole * roughness[anchors] - sigma_sq * (1 + twin**2 / normalizer - twin_mean)
        return Samples(u, error, sigma_sq * (whole - 1), sigma_sq, raw)


class PaperWindow(SquaredFilter):
    """The predictor (6)."""

    def _window(self, finer: int = 1) -> Window:
        return Window(self.h, self.eps, self.refinement.dx / finer, self.dt / finer**2, self.equation.dim)

    @cached_property
    def filter(self) -> Filter:
        return self._window().filter(self.equation.operator, self.settings.stencil)

    def normalizer(self, variance: Array) -> Array:
        """The lattice's normalizer, scaled so that the bias Var X / m^2 is that of a much finer lattice.

        The bias comes from within h of the window's edges, and two cells to h miss it by up to 7%. The scale is found
        with this very filter, so a fault in L^h is not scaled away.
        """
        if self.settings.normalizer == "exact":
            return variance
        operators = [Operator.parse(matrix, dim=self.equation.dim) for matrix in self.frozen.matrices]
        scales = np.array([self._bias(one, 1) / self._bias(one, _FINER[one.dim]) for one in operators])
        axes = (self.refinement.grid.x[self.refinement.anchors[0]],) * self.equation.dim
        scale = scales[self.frozen.classes(axes)].reshape(variance.shape)
        if self.settings.normalizer == "simple":
            return np.asarray(scale * Setting(self.h, self.eps, self.settings.noise).simple_sq)
        return np.asarray(scale * self.variance(self._window().fresh_part(self.equation.operator), 0))

    def _bias(self, operator: Operator, finer: int) -> float:
        """Var X / m^2 for constant coefficients, up to a factor, on a small torus with cells `finer` times as small."""
        window, t0, dx = self._window(finer), self.settings.t0, self.refinement.dx
        sites = 2 * math.ceil(3 * self.extent[1] / dx)
        grid = Grid(sites * finer, sites * dx, operator.dim, "periodic")
        lattice = Lattice(operator, grid, window.dt, self.equation.noise)
        variance = filter_variance(window.filter(operator, self.settings.stencil), lattice, t0=t0)
        if self.settings.normalizer == "simple":
            return float(variance)
        return float(variance / filter_variance(window.fresh_part(operator), lattice, t0=t0, history=0))


class IdealStencil(SquaredFilter):
    """The one-step residual of `ideal_stencil`, with sites h and frames h^2 apart."""

    cells = 4  # the window is as short as heat takes to cross h, so h itself must be resolved

    @property
    def extent(self) -> tuple[float, float]:
        return self.h**2, 8 * self.h

    @cached_property
    def _filters(self) -> list[Filter]:
        filters = local_filters(self.equation.operator.heat_diffusivity or math.nan)
        return [one.refined(self.cells // self.coarsening, self.lag) for one in filters]

    @property
    def filter(self) -> Filter:
        return self._filters[0]

    def regressor(self, u: Array) -> Array:
        return np.asarray(correlate1d(u, self._filters[1].stages[0].weights, mode="wrap"))
