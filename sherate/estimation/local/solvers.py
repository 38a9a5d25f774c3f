"""The ways that a field may have been made, each as what one frame does to a Fourier mode exp(ikx).

Lengths are in observed cells and times in frames, so the diffusivity is the Courant number c = a dt / dx^2 and the
noise's level is sigma^2 dt / dx. All solvers agree as k -> 0, where a mode decays at the rate c k^2. They differ at
the finest scales, where a residual's variance can change by tens of percent.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array

_LEAST_DAMPING = 1e-3  # on the stability limit the checkerboard mode never settles, but no record is endless


@dataclass(frozen=True)
class Stepper:
    """`step(z)` gives the factor on a mode that decays by z in a step, and the factor on that step's noise.

    `longest` is the largest Courant number of one step. Beyond it a step is unstable, or colours the noise.
    """

    name: str
    step: Callable[[Array], tuple[Array, Array]]
    longest: float
    prior: float


EXPLICIT = Stepper("explicit Euler", lambda z: (1 - z, np.ones_like(z)), 0.5, 8)
EXACT = Stepper("exact in time", lambda z: (np.exp(-z), np.sqrt(-np.expm1(-2 * z.real) / (2 * z.real))), np.inf, 4)
IMPLICIT = Stepper("implicit Euler", lambda z: (1 / (1 + z), 1 / (1 + z)), np.inf, 2)
_OTHERS = (
    Stepper("Crank-Nicolson", lambda z: ((2 - z) / (2 + z), 2 / (2 + z)), np.inf, 1),
    Stepper("exponential Euler", lambda z: (np.exp(-z), np.exp(-z)), 0.3, 1),
    Stepper("exponential, then noise", lambda z: (np.exp(-z), np.ones_like(z)), 0.3, 0.3),
)


@dataclass(frozen=True)
class Solver:
    """`steps` steps a frame, or an unknown number if None, on a lattice of which every `stride`-th site is seen.

    `odd` says that the unknown number is odd, which keeps the sign of a mode that flips at each step. `on_limit`
    says that each step is the longest stable one, as the paper's is.
    """

    stepper: Stepper
    steps: int | None = None
    stride: int = 1
    spectral: bool = False
    odd: bool = False
    on_limit: bool = False

    @property
    def prior(self) -> float:
        return (
            self.stepper.prior
            / math.pow(self.stride, 1.5)
            / (1 + self.spectral)
            / (self.steps or 1)
            / (1 + 3 * self.odd)
        )

    @property
    def largest_courant(self) -> float:
        return float(0.995 * self.stepper.longest * (self.steps or np.inf) / self.stride**2)

    def count(self, courant: Array, free: Array) -> Array:
        """Steps a frame. An unknown number follows from `free`, which may take any real value."""
        if self.steps is not None:
            return np.full_like(courant, self.steps)
        fine = courant * self.stride**2
        if self.on_limit:
            return np.asarray(fine / self.stepper.longest)
        least = np.maximum(2, fine / self.stepper.longest)
        return np.asarray(least + np.maximum(least, fine) * np.exp(free))

    def rate(self, k: Array) -> Array:
        """-Laplacian's symbol, for |k| up to `stride` pi."""
        return k * k if self.spectral else (2 * self.stride * np.sin(k / (2 * self.stride))) ** 2

    def frame(self, rate: Array, steps: Array) -> tuple[Array, Array, Array]:
        """For a mode that decays at `rate`: its factor over a frame, the variance added, and the stationary one."""
        factor, gain = self.stepper.step(rate / steps)
        size = np.minimum(np.abs(factor) + 1e-30, 1 - 1e-10)
        flips = factor.real < 0
        carried = size**steps * np.where(flips & (self.odd or (self.steps or 0) % 2 == 1), -1, 1)
        added = np.abs(gain) ** 2 * (1 - carried * carried) / (steps * (1 - size * size))
        stationary = added / (1 - carried * carried + _LEAST_DAMPING * flips)
        if np.iscomplexobj(factor):
            carried = carried * np.exp(1j * steps * np.angle(np.where(flips, -factor, factor)))
        return carried, added, stationary

    def describe(self, steps: float) -> str:
        parts = [self.stepper.name + (", spectral" if self.spectral else "")]
        if self.stepper is not EXACT:
            parts.append(f"{'about ' if self.steps is None else ''}{steps:.0f} step{'s' * (steps > 1.5)} a frame")
        if self.on_limit:
            parts.append("on the stability limit")
        if self.stride > 1:
            parts.append("a much finer lattice" if self.stride > 4 else f"one site in {self.stride}")
        return ", ".join(parts)


def solvers(courant: float) -> Iterator[Solver]:
    """The solvers that could run at about this Courant number."""
    yield Solver(EXACT, 1, 8)
    if courant > 0.3:
        yield from (Solver(EXPLICIT, odd=odd, on_limit=True) for odd in (False, True))
    for stride in (1, 2, 3, 4):
        common = stride <= 2
        for stepper in (EXPLICIT, EXACT, IMPLICIT, *(_OTHERS if common else ())):
            for spectral in (False, True)[: 1 + (common and stepper is not EXPLICIT)]:
                for steps in (1, 2, 3, 4) if stepper is EXPLICIT else (1,):
                    if courant * stride**2 / steps <= 1.6 * stepper.longest:
                        yield Solver(stepper, steps, stride, spectral)
                if stepper is not EXACT:
                    yield Solver(stepper, None, stride, spectral)
                if stepper is EXPLICIT and common:
                    yield Solver(stepper, None, stride, odd=True)
