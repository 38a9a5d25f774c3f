"""A linear filter of a field, at an anchor site and frame. An estimator is a filter squared, over its variance.

With frames j and sites i counted from the anchor, a filter is a sum of *stages*, each of the form

    sum_j share(j) sum_i weights[i] (T u_j)[i].

share(j) is the length of the part of [j, j + 1] that lies in [start, stop]. T, the stage's `through`, is the identity,
the differences S^h, or some noiseless steps of the scheme.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.model.operator import Operator
from sherate.numerics.differences import Difference


@dataclass(frozen=True)
class Differenced:
    """S^h of (3), with h = `cells` sites."""

    operator: Operator
    cells: int
    stencil: str

    @property
    def reach(self) -> tuple[int, int]:
        """How many sites it reads before and after its own."""
        offsets = [i for _, difference in self.operator.terms(self.stencil) for tap in difference.taps for i in tap]
        return -self.cells * min(offsets), self.cells * max(offsets)

    def apply(self, values: Array, axes: tuple[Array, ...], t: Array | float, *, adjoint: bool = False) -> Array:
        """On a torus; elsewhere the result is right only at `reach` from the edges."""
        difference = self.operator.difference(axes, t, cells=self.cells, stencil=self.stencil)
        return (difference.adjoint() if adjoint else difference).apply(values, periodic=True)


@dataclass(frozen=True)
class Stepped:
    """`steps` noiseless steps of the scheme (12), from time t on."""

    operator: Operator
    dt: float
    steps: int = 1

    @property
    def reach(self) -> tuple[int, int]:
        return self.steps, self.steps

    def step(self, axes: tuple[Array, ...], t: Array | float) -> Difference:
        """One step, from time `t`."""
        taps = {offset: self.dt * weight for offset, weight in self.operator.difference(axes, t).taps.items()}
        centre = (0,) * len(axes)
        return Difference(taps | {centre: 1 + taps[centre]}, 0)

    def apply(self, values: Array, axes: tuple[Array, ...], t: Array | float, *, adjoint: bool = False) -> Array:
        for number in range(self.steps)[:: -1 if adjoint else 1]:
            step = self.step(axes, t + number * self.dt)
            values = (step.adjoint() if adjoint else step).apply(values, periodic=True)
        return values


@dataclass(frozen=True, eq=False)
class Stage:
    """One term of a filter. `weights` has an odd size in each direction, and is centred on the anchor."""

    weights: Array
    start: float = 0
    stop: float = 1
    through: Differenced | Stepped | None = None

    @property
    def jumps(self) -> dict[int, float]:
        """share(j) - share(j - 1), at the frames j where it is not 0."""
        jumps: dict[int, float] = defaultdict(float)
        for edge, sign in ((self.start, 1), (self.stop, -1)):
            frame = math.floor(edge)
            jumps[frame] += sign * (1 - (edge - frame))
            jumps[frame + 1] += sign * (edge - frame)
        return {frame: jump for frame, jump in jumps.items() if jump}

    def share(self, frame: int) -> float:
        """The weight in time of a frame."""
        return max(min(self.stop, frame + 1) - max(self.start, frame), 0)

    def on_torus(self, shape: tuple[int, ...]) -> Array:
        """`weights` on a torus of this shape, anchored at site 0."""
        spread = np.zeros(shape)
        places = [(np.arange(size) - size // 2) % sites for size, sites in zip(self.weights.shape, shape, strict=True)]
        np.add.at(spread, np.ix_(*places), self.weights)
        return spread


@dataclass(frozen=True, eq=False)
class Filter:
    """A sum of stages."""

    stages: tuple[Stage, ...]

    @classmethod
    def point(cls, dim: int) -> "Filter":
        """u at the anchor itself."""
        return cls((Stage(np.ones((1,) * dim)),))

    @classmethod
    def window_sum(cls, ball: Array, frames: float, lag: int, dt: float, in_space: Differenced) -> "Filter":
        """The sum of L^h u = (u(t + lag dt) - u(t)) / (lag dt) - S^h u over `frames` frames, weighted by `ball`."""
        rate = ball / (lag * dt)
        return cls((Stage(rate, lag, lag + frames), Stage(-rate, 0, frames), Stage(-ball, 0, frames, in_space)))

    def refined(self, stride: int, every: int = 1) -> "Filter":
        """The same filter on a lattice with `stride` sites to each of its own, and `every` frames to each."""
        stages = []
        for stage in self.stages:
            weights = np.zeros([(size - 1) * stride + 1 for size in stage.weights.shape])
            weights[(slice(None, None, stride),) * weights.ndim] = stage.weights
            through = stage.through
            if isinstance(through, Differenced):
                through = Differenced(through.operator, through.cells * stride, through.stencil)
            if every == 1:
                stages.append(Stage(weights, stage.start, stage.stop, through))
            else:
                frames = range(math.floor(stage.start), math.ceil(stage.stop))
                stages += [Stage(stage.share(j) * weights, j * every, j * every + 1, through) for j in frames]
        return Filter(tuple(stages))

    @property
    def frames(self) -> range:
        """The frames that it reads."""
        return range(math.floor(min(s.start for s in self.stages)), math.ceil(max(s.stop for s in self.stages)))

    @property
    def reach(self) -> tuple[int, int]:
        """How many sites it reads before and after the anchor, in any direction."""
        reaches = [np.add(max(s.weights.shape) // 2, s.through.reach if s.through else (0, 0)) for s in self.stages]
        before, after = np.max(reaches, axis=0)
        return int(before), int(after)
