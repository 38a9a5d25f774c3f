"""Histograms of u(x0, t0) from simulated paths, which is all that the limit route simulates.

The law of u is set by distances of order sqrt(a t0), so the lattice does not depend on h, and one set of histograms
serves every level, rho and normalizer. Each is made on a lattice and on one twice as coarse.
"""

import math
from functools import cached_property, lru_cache, reduce

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.seeds import PILOT_SEED
from sherate.model.equation import Equation
from sherate.rates.blending import advance_blended, blend_weight
from sherate.rates.cost import path_seconds
from sherate.rates.frozen import FrozenOperator
from sherate.simulation.refinement import ANCHORED, Refinement, is_homogeneous
from sherate.simulation.scheme import Scheme, Solution

INTERVAL = 1 / 8  # of t0. The law's drift is taken from histograms this long before and after t0
_CELLS = {1: 16, 2: 8, 3: 4}  # across sqrt(2 a t0), by dimension
_WHITE_CELLS = 24  # white noise converges only like dx
_CELL_PECLET = 0.25  # |b| dx / a. The time step then lowers the diffusivity by under 1%
_SITES = 2**13  # of the torus of one path, at least
_BINS = 2048
_REACH = 5.5  # the bins are even in asinh((u - median) / spread) up to this, which is 120 spreads
_PILOT_PATHS = 8
_LEAST_SPREAD = 1e-9  # of u, relative to its size; below this the bins would be at the level of rounding


class _Lattice:
    """One lattice, and the weight and class of each anchor. `sites_a_sample` anchors make one independent sample."""

    def __init__(self, equation: Equation, frozen: FrozenOperator, coarsening: int) -> None:
        self.equation, self.frozen, t0 = equation, frozen, frozen.t0
        extremes = equation.operator.extremes((np.linspace(-ANCHORED, ANCHORED, 17),) * equation.dim, t0)
        cells = _WHITE_CELLS if equation.noise.independent else _CELLS[equation.dim]
        dx = min(math.sqrt(2 * extremes.least * t0) / cells, _CELL_PECLET / max(extremes.peclet, 1e-9))
        self.sites_a_sample = (math.sqrt(2 * extremes.least * t0) / dx / coarsening) ** equation.dim
        self.start, interval = t0 * (1 - 2 * INTERVAL), t0 * INTERVAL
        sites = _SITES // coarsening**equation.dim
        self.refinement = Refinement(
            equation, self.start, dx * coarsening, reach=0, span=3 * interval, sites=sites, uniform=True
        )
        self.steps = math.ceil(interval / self.refinement.longest_step)
        self.dt = interval / self.steps

    @cached_property
    def _schemes(self) -> list[Scheme]:
        return self.refinement.schemes(self.equation)

    @cached_property
    def _theta(self) -> float:
        return blend_weight(self.frozen, self.refinement.dx, self.dt, 8 * self.steps)

    @cached_property
    def classes(self) -> Array:
        return self.frozen.classes((self._axis,) * self.equation.dim)

    @cached_property
    def weights(self) -> Array:
        """The two outermost anchors along an axis stand for what is left of the box, not for a whole cell."""
        along = np.ones(self._axis.size)
        if not is_homogeneous(self.equation):
            along[[0, -1]] = (ANCHORED - abs(self._axis[[0, -1]])) / self.refinement.dx + 0.5
        return np.asarray(reduce(np.multiply.outer, [along] * self.equation.dim)).ravel()

    @property
    def _axis(self) -> Array:
        return self.refinement.grid.x[self.refinement.anchors[0]]

    def values(self, seed: int, *key: int) -> list[Array]:
        """u at the anchors of one path: before t0, at t0 and after it."""
        frame, noise = self.refinement.run(self._schemes, seed, *key)
        solution = [Solution(self._schemes[-1], frame, self.start)]
        frames = [advance_blended(solution, noise, self.dt, self.steps, self._theta)[0] for _ in range(3)]
        return [frame[self.refinement.anchors].ravel() for frame in frames]


class Histograms:
    """The histograms of one equation at one time. Those that have been made are kept."""

    def __init__(self, equation: Equation, t0: float) -> None:
        self.equation, self.t0 = equation, t0
        self.frozen = FrozenOperator.of(equation.operator, equation.model.require_scale_free("The limit route"), t0)
        self.lattices = [_Lattice(equation, self.frozen, coarsening) for coarsening in (1, 2)]
        self._made: dict[tuple[int, range], Array] = {}

    @staticmethod
    def shared(equation: Equation, t0: float) -> "Histograms":
        """One for all studies of a process, unless sigma is a Python function, which may change between them."""
        return _shared(equation, t0) if equation.sigma.expression is not None else Histograms(equation, t0)

    @property
    def cost(self) -> float:
        """Seconds for one path on both lattices."""
        return sum(path_seconds(one.refinement, 3 * one.steps, solutions=1, passes=12) for one in self.lattices)

    @cached_property
    def _centre_and_spread(self) -> tuple[float, float]:
        """The median of u(x0, t0) over the pilot paths, and half the width of its central 68%."""
        u = np.array([self.lattices[1].values(PILOT_SEED, path)[1] for path in range(_PILOT_PATHS)])
        low, centre, high = np.quantile(u, [0.16, 0.5, 0.84])
        if high - low <= _LEAST_SPREAD * abs(centre):
            raise InputError(
                f"u(x0, t0) is nearly always {centre:.6g}, so it has no density, which the limit route needs; "
                "give a u0 at which sigma is not 0."
            )
        side = round(u.shape[1] ** (1 / self.equation.dim))
        mean = u.mean(0).reshape((side,) * self.equation.dim)
        step = max(np.sqrt(np.mean(np.diff(mean, axis=axis) ** 2)) for axis in range(mean.ndim))
        if step > 2 * u.std(0).mean():  # the anchors' densities then form a comb
            raise InputError(
                "u0 changes from one site to the next by more than the noise moves u, so the density of u(x0, t0) is "
                "too narrow for the limit route; give a flatter u0 or a larger sigma, or use route isometry or direct."
            )
        return float(centre), float(high - low) / 2

    @property
    def spread(self) -> float:
        """About the standard deviation of u(x0, t0)."""
        return self._centre_and_spread[1]

    @property
    def edges(self) -> Array:
        centre, spread = self._centre_and_spread
        return np.asarray(centre + spread * np.sinh(np.linspace(-_REACH, _REACH, _BINS + 1)))

    def counts(self, seed: int, paths: range) -> Array:
        """[lattice, row, bin]. Row 0 is the histogram after t0 less that before it; then each class's at t0."""
        if (seed, paths) not in self._made:
            (centre, spread), rows = self._centre_and_spread, 1 + len(self.frozen.shares)
            counts = np.zeros((2, rows * _BINS))
            for number, lattice in enumerate(self.lattices):
                for path in paths:
                    place = np.arcsinh((np.array(lattice.values(seed, path, number)) - centre) / spread) / _REACH
                    before, now, after = np.clip((place + 1) * (_BINS / 2), 0, _BINS - 1).astype(np.intp)
                    for bins, sign in ((before, -1), (after, 1), (now + _BINS * (1 + lattice.classes), 1)):
                        counts[number] += sign * np.bincount(bins, lattice.weights, rows * _BINS)
            self._made[seed, paths] = counts.reshape(2, rows, _BINS)
        return self._made[seed, paths]


_shared = lru_cache(maxsize=32)(Histograms)
