"""The field at one time on a fine lattice of the whole space, for little more than the cost of its last steps.

Heat forgets detail of size dx in a time of order dx^2. So the run starts on a coarse lattice, and moves to one twice
as fine whenever the time that is left is just enough for the new detail to fill in. With a the least
diffusivity, the lattice with cells of dx takes over at the time

    t0 - 32 dx^2 / a,

from the linear interpolant of the one before. Each lattice is a torus whose seam heat from the *anchors*, the sites at
which the field is wanted, does not reach.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.equation import Equation
from sherate.model.grid import MAX_CELLS, Grid
from sherate.model.operator import Extremes
from sherate.simulation.reach import spread_of_heat, within_reach
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import NoiseStream, advance, new_state

ANCHORED = 0.5  # where the law depends on x, the field is right for |x| up to this
_SETTLING = 32  # a dt / dx^2 spent on each lattice; what interpolation lost is then under 1% of any mode's variance
_WORTH_REFINING = 0.7  # a lattice whose cells are more than this share of the one before would save nothing
_DEVIATIONS = 4  # of the heat kernel, between the anchors and the seam of the torus


def is_homogeneous(equation: Equation) -> bool:
    """Whether the field has the same law at every x."""
    return not equation.u0.variables and equation.operator.variables <= {"t"}


@dataclass(frozen=True)
class _Leg:
    """A lattice of `nx` cells across a torus of this `width`, used from time `start` to `stop`."""

    nx: int
    width: float
    start: float
    stop: float


class Refinement:
    """The way to time `t0` on cells of `dx`, for a use that reaches `reach` further and lasts `span` longer.

    A homogeneous field gets a torus of at least `sites` sites, all of them anchors.
    `coarsening` multiplies the cells of every lattice on the way, to show what the lattices change.
    A `uniform` run uses the last lattice all the way. The last lattice has a `multiple` of sites along each axis.
    """

    def __init__(
        self,
        equation: Equation,
        t0: float,
        dx: float,
        *,
        reach: float,
        span: float,
        sites: int,
        coarsening: int = 1,
        uniform: bool = False,
        multiple: int = 1,
    ) -> None:
        dx, end, radius = dx * coarsening, t0 + span, ANCHORED + reach
        self.equation, self.t0, self.dx = equation, t0, dx
        # A grid is rounded up to whole cells, so the survey looks a little farther than heat goes.
        extremes, _ = within_reach(
            equation.operator,
            np.zeros(equation.dim),
            radius + 2 * dx * multiple,
            end=end,
            span=end,
            deviations=1.1 * _DEVIATIONS,
        )
        self.extremes = extremes
        if extremes.peclet * dx > 2:  # centred differences then oscillate
            raise InputError(f"The drift is too strong for cells of {dx:.3g}; raise the first of the levels.")
        # These lists run from the last lattice, which is the finest, back to the first.
        cells, starts = ([dx], [0.0]) if uniform else _schedule(extremes, t0, dx, coarsening)
        if is_homogeneous(equation):
            # The torus is wide enough that no site feels itself from the other side. On a line that is cheap to double.
            spread = math.sqrt(2 * extremes.greatest * end) * (2 if equation.dim == 1 else 1)
            least = max(sites ** (1 / equation.dim), max(_DEVIATIONS * spread, 4 * reach) / dx)
            widths = [dx * multiple * _convenient(least / multiple)] * len(cells)
        else:  # each lattice need only hold the heat that can still reach the anchors
            halves = [radius + spread_of_heat(extremes, end - start, _DEVIATIONS) for start in starts]
            widths = [
                2 * cell * multiple * math.ceil(half / cell / multiple)
                for cell, half in zip(cells, halves, strict=True)
            ]
        counts = [round(width / cell) for width, cell in zip(widths, cells, strict=True)]
        counts[1:] = map(_convenient, counts[1:])  # only the last lattice must have cells of exactly dx
        stops = [t0, *starts[:-1]]
        self._legs = [_Leg(*leg) for leg in zip(counts, widths, starts, stops, strict=True)][::-1]

    @property
    def sites(self) -> int:
        return int(self._legs[-1].nx ** self.equation.dim)

    @property
    def lattices(self) -> int:
        return len(self._legs)

    @property
    def longest_step(self) -> float:
        """Half the stability limit of the last lattice."""
        return self.extremes.stable_step(self.dx) / 2

    @property
    def updates(self) -> float:
        """Cell-updates from time 0 to `t0`."""
        return float(sum(leg.nx**self.equation.dim * self._steps(leg) for leg in self._legs))

    def _steps(self, leg: _Leg) -> int:
        return math.ceil((leg.stop - leg.start) / (self.extremes.stable_step(leg.width / leg.nx) / 2) - 1e-6)

    @cached_property
    def _grids(self) -> list[Grid]:
        return [Grid(leg.nx, leg.width, self.equation.dim, "periodic", -leg.width / 2) for leg in self._legs]

    @property
    def grid(self) -> Grid:
        return self._grids[-1]

    @cached_property
    def anchors(self) -> tuple[slice, ...]:
        """The sites of `grid` at which the field has its true law."""
        if is_homogeneous(self.equation):
            return (slice(None),) * self.grid.dim
        inside = np.flatnonzero(abs(self.grid.x) <= ANCHORED * (1 + 1e-9))
        return (slice(inside[0], inside[-1] + 1),) * self.grid.dim

    def schemes(self, equation: Equation) -> list[Scheme]:
        """The scheme of `equation`, which may differ from this one's in sigma, on each lattice."""
        return [Scheme(equation, grid) for grid in self._grids]

    def run(self, schemes: list[Scheme], seed: int, *key: int) -> tuple[Array, NoiseStream]:
        """Return the frame at `t0`, and the noise that follows it."""
        return self.last_two_frames(schemes, seed, *key)[1:]

    def last_two_frames(self, schemes: list[Scheme], seed: int, *key: int) -> tuple[Array, Array, NoiseStream]:
        """As `run`, with the frame one step before `t0` first. If `t0` is 0 the two are the same."""
        frame, grid = schemes[0].equation.initial_frame(self._grids[0]), self._grids[0]
        state = new_state(seed, *key)
        for leg, scheme in zip(self._legs, schemes, strict=True):
            solution = Solution(scheme, _interpolated(frame, grid, scheme.grid), leg.start)
            noise, steps = NoiseStream(scheme, state), self._steps(leg)
            dt = (leg.stop - leg.start) / max(steps, 1)
            advance([solution], noise, dt, steps - 1)
            before = solution.frame.copy()
            advance([solution], noise, dt, min(steps, 1))
            frame, grid = solution.frame, scheme.grid
        return before, frame, noise


def _schedule(extremes: Extremes, t0: float, dx: float, coarsening: int) -> tuple[list[float], list[float]]:
    """The cells of each lattice and the time at which it takes over, from the last lattice back to the first."""
    # The first lattice must itself settle by t0, and keep |b| dx / a below 1.
    widest = min(math.sqrt(extremes.least * t0 / _SETTLING), 1 / max(extremes.peclet, 1e-9)) * coarsening
    cells, cell = list[float](), dx
    while cell < _WORTH_REFINING * widest:
        cells, cell = [*cells, cell], 2 * cell
    starts = [t0 - _SETTLING * (cell / coarsening) ** 2 / extremes.least for cell in cells]
    return [*cells, widest if cells else dx], [*starts, 0.0]


def _convenient(count: float) -> int:
    """The next size that a Fourier transform likes."""
    return int(fft.next_fast_len(max(4, math.ceil(count - 1e-6)), real=True)) if count < MAX_CELLS else int(count)


def _interpolated(frame: Array, old: Grid, new: Grid) -> Array:
    """Linear interpolation on the torus, along each axis in turn."""
    place = (new.x - old.origin) / old.dx
    left = np.floor(place).astype(int)
    for axis in range(old.dim):
        share = (place - left).reshape(-1, *[1] * (old.dim - 1 - axis))
        frame = (1 - share) * frame.take(left, axis, mode="wrap") + share * frame.take(left + 1, axis, mode="wrap")
    return frame
