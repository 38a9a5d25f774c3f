"""The direct route: the estimator itself, on a lattice finer than h.

From t0 on, three fields share one noise: u, u under the opposite noise, and a twin with sigma = 1 that starts at 0.
The twin is independent of u(., t0), so subtracting sigma^2(u) times its estimate, and adding back that estimate's
mean, removes the chi-squared noise and leaves no bias.
"""

import math
from functools import cached_property

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.window.filtering import FilterPass, FilterPlan, Placed
from sherate.estimation.window.window import Window
from sherate.model.equation import Equation
from sherate.model.filter import Filter
from sherate.rates.ideal_stencil import local_filters
from sherate.rates.norms import Scores
from sherate.rates.sampling import Sampler, Samples, Start
from sherate.rates.settings import Estimator, RateSettings
from sherate.rates.simulated import Simulated
from sherate.simulation.refinement import Refinement
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import Noise, blocks
from sherate.theory.lattice import Lattice, variance_at_anchors
from sherate.theory.moments import window_moments

_SITES = 2**12


class Direct(Simulated):
    @staticmethod
    def obstacle(settings: RateSettings, equation: Equation) -> str:
        return ""

    @staticmethod
    def default_levels(settings: RateSettings, rho: float) -> tuple[int, int]:
        if settings.method == "local":
            return 5, 8
        if settings.dim > 1:
            return (3, 5) if settings.dim == 2 else (2, 4)
        first = min(math.ceil(4 / rho), 6)
        return first, first + 2

    def sampler(self, h: float, eps: float, coarsening: int, bundle: int) -> Sampler:
        kind = DirectFunction if self.settings.estimator() else DirectFilter
        return kind(self.settings, self.equation, h, eps, coarsening, bundle)


class _Direct(Sampler):
    solutions, passes = 3, 50

    def __init__(
        self, settings: RateSettings, equation: Equation, h: float, eps: float, coarsening: int, bundle: int
    ) -> None:
        super().__init__(settings, equation, h, eps, coarsening)
        span, reach = (h * h, 8 * h) if settings.method == "local" else (eps + h * h, eps + 2 * h)
        # Under white noise the bias comes from within h of the window's ends, which two cells resolve poorly.
        cells = 4 if equation.noise.independent and settings.normalizer != "exact" else 2
        self.refinement = Refinement(
            equation, settings.t0, h / cells, reach=reach, span=span, sites=_SITES * bundle, coarsening=coarsening
        )
        self.lag = math.ceil(h * h / self.refinement.longest_step - 1e-6)
        self.dt, self.steps = h * h / self.lag, math.ceil(span / (h * h) * self.lag - 1e-6)

    @cached_property
    def _additive(self) -> Scheme:
        return Scheme(self.equation.with_sigma(1), self.refinement.grid)

    def _solutions(self, frame: Array) -> list[Solution]:
        t0 = self.settings.t0
        pair = [Solution(self.schemes[-1], frame, t0, sign=sign) for sign in (1, -1)]
        return [*pair, Solution(self._additive, np.zeros(frame.shape), t0)]


class DirectFilter(_Direct):
    """An estimator that squares a filter, whose twin's mean the lattice gives exactly."""

    @cached_property
    def _window(self) -> Window:
        return Window(self.h, self.eps, self.refinement.dx, self.dt, self.equation.dim)

    @cached_property
    def _filters(self) -> tuple[Filter, Filter]:
        """What is squared, and what that is regressed on."""
        if self.settings.method == "paper":
            return self._window.filter(self.equation.operator, self.settings.stencil), Filter.point(self.equation.dim)
        residual, regressor = local_filters(self.equation.operator.heat_diffusivity or math.nan)
        return residual.refined(self._window.cells, self.lag), regressor.refined(self._window.cells, self.lag)

    @cached_property
    def _plan(self) -> FilterPlan:
        placed = [Placed(filter, np.array([0])) for filter in self._filters]
        return FilterPlan(placed, self.refinement.grid.axes, self.dt, self.settings.t0)

    def _filtered(self, solutions: list[Solution], noise: Noise) -> list[list[Array]]:
        passes = [FilterPass(self._plan) for _ in solutions]
        for frames in blocks(solutions, noise, self.dt, self._plan.frames):
            for running, block in zip(passes, frames, strict=True):
                running.feed(block)
        return [[values[0][self.refinement.anchors] for values in running.values] for running in passes]

    @cached_property
    def _noiseless(self) -> Array | float:
        if not self.equation.u0.variables:
            return 0.0
        schemes = self.refinement.schemes(self.equation.with_sigma(0))
        frame, noise = self.refinement.run(schemes, 0)
        return self._filtered([Solution(schemes[-1], frame, self.settings.t0)], noise)[0][0]

    def _variance(self, filter: Filter, history: float | None = None) -> Array:
        grid, anchors = self.refinement.grid, self.refinement.anchors
        sites = np.moveaxis(np.indices(grid.shape), 0, -1)[anchors]
        t0, lattice = self.settings.t0, Lattice(self.equation.operator, grid, self.dt, self.equation.noise)
        flat = sites.reshape(-1, grid.dim)
        return variance_at_anchors(filter, lattice, np.full(len(flat), t0), flat, history=history).reshape(
            sites.shape[:-1]
        )

    @cached_property
    def _moments(self) -> tuple[Array | float, Array, Array]:
        """The normalizer, and over it the filter's variance for sigma = 1 and the twin's."""
        whole, settings = self._variance(self._filters[0]), self.settings
        normalizer: Array | float = whole
        if settings.normalizer == "paper":
            normalizer = self._variance(self._window.fresh_part(self.equation.operator), 0)
        elif settings.normalizer == "simple":
            normalizer = window_moments(self.h, self.eps, beta=settings.beta, dim=settings.dim).simple_sq
        return normalizer, whole / normalizer, self._variance(self._filters[0], 0) / normalizer

    def sample(self, start: Start, scores: Scores) -> Samples:
        frame, noise = start.frame, start.noise
        (plus, u), (minus, _), (twin, _) = self._filtered(self._solutions(frame), noise)
        normalizer, whole, twin_mean = self._moments
        raw = ((plus - self._noiseless) ** 2 + (minus - self._noiseless) ** 2) / (2 * normalizer)
        sigma_sq = self.equation.sigma(u) ** 2
        error = raw - sigma_sq * (1 + twin**2 / normalizer - twin_mean)
        return Samples(u, error, sigma_sq * (whole - 1), sigma_sq, raw, np.ones(u.shape))


class DirectFunction(_Direct):
    """A user's estimator, whose twin's mean is taken over all anchors and paths."""

    @property
    def memory(self) -> float:
        return super().memory + 48.0 * self.refinement.sites * self.steps

    @cached_property
    def _estimator(self) -> Estimator:
        estimator = self.settings.estimator()
        assert estimator is not None
        return estimator

    def _estimate(self, frames: Array) -> Array:
        name = f"The estimator, at h = {self.h:g},"
        try:
            estimate = self._estimator(frames, dx=self.refinement.dx, dt=self.dt, h=self.h, eps=self.eps)
            estimate = np.asarray(estimate, float)
        except Exception as error:  # the user's own code
            raise InputError(f"{name} raised {error!r}; mend it.") from error
        if estimate.shape != frames.shape[1:]:
            raise InputError(f"{name} returned shape {estimate.shape}; return a value a site, {frames.shape[1:]}.")
        if not (abs(estimate) < 1e100).all():
            raise InputError(f"{name} returned NaN or infinity; return a finite value at each site of the torus.")
        return estimate[self.refinement.anchors]

    def sample(self, start: Start, scores: Scores) -> Samples:
        frame, noise = start.frame, start.noise
        fields, done = np.empty((self.solutions, self.steps + 1, *frame.shape)), 0
        for frames in blocks(self._solutions(frame), noise, self.dt, self.steps + 1):
            fields[:, done : done + len(frames[0])] = frames
            done += len(frames[0])
        u = frame[self.refinement.anchors]
        raw, sigma_sq = (self._estimate(fields[0]) + self._estimate(fields[1])) / 2, self.equation.sigma(u) ** 2
        # Where the coefficients vary in space the twin's mean does too, and one mean would not stand for it.
        twin = self._estimate(fields[2]) if self.equation.operator.variables <= {"t"} else np.ones(u.shape)
        return Samples(u, raw - sigma_sq * twin, np.zeros(u.shape), sigma_sq, raw, twin)
