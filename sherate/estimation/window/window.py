"""The paper's window: the integral in (5) of L^h u over a ball of radius eps and a time eps, as a filter."""

import math
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_choice, require_positive
from sherate.model.filter import Differenced, Filter, Stage, Stepped
from sherate.model.operator import Operator
from sherate.numerics.differences import STENCILS
from sherate.theory.setting import unit_ball_volume

EDGES = ("fractional", "printed")
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Window:
    """The window (h, eps) on sites `dx` apart and frames `dt` apart.

    "fractional" edges weigh each cell and frame by its share of the window, so eps need not fit the lattice.
    "printed" edges are those of (15), which counts both ends in full.
    """

    h: float
    eps: float
    dx: float
    dt: float
    dim: int = 1
    edges: str = "fractional"

    def __post_init__(self) -> None:
        h, eps = require_positive("h", self.h), require_positive("eps", self.eps)
        require_choice("edges", self.edges, EDGES)
        if eps < h * h * (1 - _ROUNDING):
            raise InputError(f"eps = {eps:g} is shorter than the time step h^2 = {h * h:g}; give eps >= h^2.")
        if not self.cells or abs(h / self.dx - self.cells) > 1e-3:
            nearest = max(self.cells, 1) * self.dx
            raise InputError(f"h = {h:g} is not a whole number of cells of {self.dx:g}; give h = {nearest:.10g}.")
        if h * h < self.dt / 2:
            least = math.ceil(math.sqrt(self.dt) / self.dx - _ROUNDING) * self.dx
            raise InputError(f"h^2 = {h * h:g} is less than the time between frames; give h >= {least:.10g}.")

    @property
    def cells(self) -> int:
        return round(self.h / self.dx)

    @property
    def lag(self) -> int:
        """The time step of L^h in frames: h^2, or the nearest that the frames allow."""
        return max(1, round(self.h**2 / self.dt))

    @property
    def duration(self) -> float:
        """The window's length in frames."""
        frames = self.eps / self.dt
        whole = math.floor(frames + _ROUNDING)
        return whole + 1 if self.edges == "printed" else whole if frames - whole < _ROUNDING else frames

    def filter(self, operator: Operator, stencil: str) -> Filter:
        """The window sum X."""
        in_space = Differenced(operator, self.cells, require_choice("stencil", stencil, STENCILS))
        return Filter.window_sum(self._weights(), self.duration, self.lag, self.dt, in_space)

    def fresh_part(self, operator: Operator, every: int = 1) -> Filter:
        """The part A of X in (36), whose variance is the normalizer (7): the noise that each time step h^2 adds.

        The scheme takes `every` steps a frame.
        """
        weights, carried = self._weights() / (self.lag * self.dt), Stepped(operator, self.dt / every, self.lag * every)
        return Filter((Stage(weights, self.lag, self.lag + self.duration), Stage(-weights, 0, self.duration, carried)))

    def _weights(self) -> Array:
        return ball_weights(self.eps / self.dx, self.dim, self.edges) * self.dx**self.dim * self.dt


def ball_weights(radius: float, dim: int, edges: str = "fractional") -> Array:
    """The share of each unit cell that lies in a ball about the middle one."""
    reach = math.floor(radius + _ROUNDING) if edges == "printed" else math.ceil(radius - 0.5 - _ROUNDING)
    offsets = np.meshgrid(*[np.arange(-reach, reach + 1.0)] * dim, sparse=True)
    distance = np.sqrt(sum(offset**2 for offset in offsets))
    if edges == "printed":
        return np.asarray(distance <= radius + _ROUNDING, float)
    shares = np.clip(radius + 0.5 - distance, 0, 1)
    return np.asarray(shares * unit_ball_volume(dim) * radius**dim / shares.sum())
