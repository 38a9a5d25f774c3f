"""What the isometry and direct routes share: paths at each level, on two lattices, summed on nodes in u.

Each level is simulated on its own lattice and on one twice as coarse, which shows the lattice's error. A route says
only which `Sampler` turns a path into samples of the error.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.parallel import stop_if_abandoned
from sherate._util.seeds import PILOT_SEED
from sherate.rates.fitting import simulated_study
from sherate.rates.norms import Scores, node_sums
from sherate.rates.result import RateStudy
from sherate.rates.route import Route
from sherate.rates.sampling import Sampler
from sherate.theory.limit_mesh import smoothness_between

_GROUPS = 32  # of the jackknife
_PIECE_SECONDS, _MOST_PIECES = 2, 256 * _GROUPS
_LEAST_TORI = 12  # that bundling must leave, since each group of the jackknife needs a torus of its own
_BUNDLE_SITES = 2**15  # of a bundled torus, at most
_MOST_REPEATS = 16  # tori for each path, at a cheap level
_PILOT_SITES = 2**16


class Simulated(Route):
    @abstractmethod
    def sampler(self, h: float, eps: float, coarsening: int, bundle: int) -> Sampler:
        """One level, with cells `coarsening` times as wide as its own, on a torus `bundle` times as long as usual."""

    def _lattices(self, bundle: int) -> list[list[Sampler]]:
        return [[self.sampler(h, eps, factor, bundle) for _, h, eps in self.settings.steps()] for factor in (1, 2)]

    @cached_property
    def _single(self) -> list[list[Sampler]]:
        """[lattice, level], each on a torus of one path."""
        return self._lattices(1)

    @cached_property
    def _bundled(self) -> list[list[Sampler]]:
        return self._lattices(self._bundle) if self._bundle > 1 else self._single

    @cached_property
    def _bundle(self) -> int:
        """A torus this many times as long stands for as many paths. Its longer calls let threads run side by side."""
        alike = all(sampler.refinement.sites == self.sites for lattice in self._single for sampler in lattice)
        if not alike or self.equation.dim > 1 or self.settings.estimator():
            return 1
        return max(1, min(self.paths // _LEAST_TORI, _BUNDLE_SITES // self.sites))

    @property
    def _tori(self) -> int:
        return math.ceil(self.paths / self._bundle)

    @cached_property
    def _repeats(self) -> Array:
        """[lattice, level]: tori for each path. A cheap level has few independent anchors, so it gets more."""
        costs = np.array([[sampler.cost * sampler.coarsening for sampler in lattice] for lattice in self._single])
        return np.asarray(np.clip(costs[0, -1] / costs / 3, 1, _MOST_REPEATS), int)

    @cached_property
    def sites(self) -> int:
        return max(sampler.refinement.sites for lattice in self._single for sampler in lattice)

    @property
    def path_cost(self) -> float:
        return float(np.sum(self._repeats * [[sampler.cost for sampler in lattice] for lattice in self._single]))

    @property
    def path_memory(self) -> float:
        return max(sampler.memory for lattice in self._single for sampler in lattice)

    @property
    def pieces(self) -> int:
        return min(self._tori, _GROUPS * math.ceil(self.cost / _GROUPS / _PIECE_SECONDS), _MOST_PIECES)

    @cached_property
    def _scores(self) -> Scores:
        """The map from u to its normal score, from a few pilot paths at the first level."""
        sampler = self._single[0][0]
        paths = min(64, max(2, _PILOT_SITES // sampler.refinement.sites))
        return Scores.of(np.array([sampler.start(PILOT_SEED, k).u[sampler.refinement.anchors] for k in range(paths)]))

    def run_piece(self, index: int) -> dict[str, Array]:
        """The `sums` [lattice, level, column, node] over every `pieces`-th torus, and the `range` of u."""

        def sums(sampler: Sampler, level: int, repeats: int) -> Array:
            total = np.zeros(())
            for key in product(range(index, self._tori, self.pieces), [level], [sampler.coarsening], range(repeats)):
                stop_if_abandoned()
                u, *columns = sampler.sample(sampler.start(self.settings.seed, *key), self._scores)
                total = total + node_sums(self._scores(np.asarray(u)), columns, sampler.node_spacing)
            return total

        levels = [level for level, _, _ in self.settings.steps()]
        with np.errstate(over="ignore", invalid="ignore"):
            lattices = zip(self._bundled, self._repeats, strict=True)
            totals = np.array([list(map(sums, samplers, levels, repeats)) for samplers, repeats in lattices])
        if not np.isfinite(totals).all():
            raise InputError("sigma^2 overflows on the simulated field; give a sigma that grows no faster than u.")
        return {"sums": totals, "range": np.array(self._scores.range)}

    def combine(self, pieces: Sequence[Mapping[str, Array]]) -> RateStudy:
        sums = np.array([piece["sums"] for piece in pieces])
        groups = np.array([sums[group::_GROUPS].sum(0) for group in range(min(_GROUPS, len(sums)))])
        smoothness = smoothness_between(self.equation.sigma, *pieces[0]["range"])
        return simulated_study(self.settings, groups, smoothness, self.cost)
