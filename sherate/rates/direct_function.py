"""A user's estimator on the direct route.

The scheme's frames are not samples of the true field. An estimator that is exact for the true field may be 25% off on
them, at every level, and would then seem not to converge. So its mean for sigma = 1 is measured twice: on the
scheme's frames, and at the same sites and times of a field simulated on a finer lattice and blended (see `blending`).
`fitting` scales the estimate by the ratio of the two.

What blending leaves is of second order in the finer lattice's cells, and is extrapolated away. The study's coarse
lattice does without that last step, so that the extrapolation counts in full as lattice error.
"""

from functools import cached_property

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.equation import Equation
from sherate.numerics.richardson import extrapolate
from sherate.rates.blending import advance_blended, blend, blend_weight
from sherate.rates.cost import path_seconds
from sherate.rates.direct import DirectSampler
from sherate.rates.norms import Scores
from sherate.rates.sampling import Samples, Start
from sherate.simulation.refinement import Refinement
from sherate.simulation.scheme import Scheme, Solution

_FINER = {1: 4, 2: 2, 3: 2}  # cells of the finer lattice to one of the estimator's, by dimension
_FINER_SITES = 2**13


class UsersFunction(DirectSampler):
    solutions = 4  # u, its opposite, the twin, and a field with sigma = 1 that has its history
    passes_a_frame = 1.0  # a guess at the user's own code

    @property
    def cost(self) -> float:
        return super().cost + sum(
            path_seconds(finer, self.steps * stride**2, solutions=1, passes=self.steps, calls=2 * self.steps)
            for stride, finer in self._finer.items()
        )

    @property
    def memory(self) -> float:
        finest = max(finer.sites for finer in self._finer.values())
        return super().memory + 56.0 * self.refinement.sites * self.steps + 100.0 * finest

    @cached_property
    def _unit(self) -> Equation:
        """The equation with sigma = 1 and u0 = 0."""
        return Equation.of(self.equation.model.replace(sigma=1))

    @cached_property
    def _finer(self) -> dict[int, Refinement]:
        """The finer lattices, by their number of cells to one of the estimator's."""
        (span, reach), most, t0 = self.extent, _FINER[self.equation.dim], self.settings.t0
        return {
            n: Refinement(
                self._unit, t0, self.refinement.dx / n, reach=reach, span=span, sites=_FINER_SITES, multiple=n
            )
            for n in ((most, most // 2) if self.coarsening == 1 else (most,))
        }

    @cached_property
    def _unit_schemes(self) -> dict[Refinement, list[Scheme]]:
        return {lattice: lattice.schemes(self._unit) for lattice in (self.refinement, *self._finer.values())}

    def _estimate(self, frames: Array) -> Array:
        name, estimator = f"The estimator, at h = {self.h:g},", self.settings.estimator()
        assert estimator is not None
        try:
            estimate = np.asarray(estimator(frames, dx=self.refinement.dx, dt=self.dt, h=self.h, eps=self.eps), float)
        except Exception as error:  # the user's own code
            raise InputError(f"{name} raised {error!r}; mend it.") from error
        if estimate.shape != frames.shape[1:]:
            raise InputError(f"{name} returned shape {estimate.shape}; return a value a site, {frames.shape[1:]}.")
        if not (abs(estimate) < 1e100).all():
            raise InputError(f"{name} returned NaN or infinity; return a finite value at each site of the torus.")
        return estimate

    def _mean_on_true_field(self, key: tuple[int, ...]) -> float:
        """The estimator's mean for sigma = 1 on one path, extrapolated to cells of width 0."""
        means = [self._mean_on_finer(stride, key) for stride in self._finer]
        return float(extrapolate([1 / stride for stride in self._finer], means, [2] * (len(means) - 1)))

    def _mean_on_finer(self, stride: int, key: tuple[int, ...]) -> float:
        """The same mean on every `stride`-th site and every `stride`^2-th step of a finer lattice."""
        finer = self._finer[stride]
        schemes = self._unit_schemes[finer]
        dt, seen = self.dt / stride**2, (slice(None, None, stride),) * self.equation.dim
        theta = blend_weight(self.frozen, finer.dx, dt, self.lag * stride**2)
        before, frame, noise = finer.last_two_frames(schemes, *key, stride)
        frames, solution = np.empty((self.steps + 1, *frame[seen].shape)), Solution(schemes[-1], frame, finer.t0)
        frames[0] = blend(before, frame, theta)[seen]
        for later in frames[1:]:
            later[...] = advance_blended([solution], noise, dt, stride**2, theta)[0][seen]
        anchored = np.zeros(frame.shape, bool)
        anchored[finer.anchors] = True
        return float(self._estimate(frames)[anchored[seen]].mean())

    def sample(self, start: Start, scores: Scores) -> Samples:
        anchors, roughness = self.refinement.anchors, np.zeros(start.frame.shape)
        # The field with sigma = 1 has the same noise as u from time 0, so that their sampling errors cancel.
        unit, _ = self.refinement.run(self._unit_schemes[self.refinement], *start.key)
        fields, done = np.empty((self.solutions, self.steps + 1, *start.frame.shape)), 0
        for frames in self.follow(start, self.steps + 1, roughness, unit):
            for field, block in zip(fields, frames, strict=True):
                field[done : done + len(block)] = block
            done += len(frames[0])
        plus, minus, twin, on_scheme = (self._estimate(field)[anchors] for field in fields)
        u = start.u[anchors]
        raw, sigma_sq = (plus + minus) / 2, self.equation.sigma(u) ** 2
        if self.equation.operator.variables - {"t"}:  # the twin's mean then varies in space, and one would not serve
            twin = np.ones(u.shape)
        error = raw - on_scheme.mean() * roughness[anchors] - sigma_sq * twin
        return Samples(u, error, 0.0, sigma_sq, raw, twin, on_scheme, self._mean_on_true_field(start.key))
