"""The whole space, truncated to a box that holds all the heat of some time, and the limit of finer lattices on it.

In a time s, all but about exp(-D^2 / 2) of the heat stays within |b| s + D sqrt(2 a s), for D `DEVIATIONS`. At
refinement n the cells shrink as 1/n and the steps as 1/n^2, so a result is

    F(n) = F + c_1 / n^2 + c_2 / n^4 + ...,

and Richardson extrapolation gives F.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.progress import track
from sherate.model.expression import Expression, number
from sherate.model.grid import AXIS_NAMES, Grid
from sherate.model.noise import White
from sherate.model.operator import Extremes, Operator
from sherate.numerics.richardson import extrapolate
from sherate.simulation.reach import within_reach
from sherate.theory.lattice import Lattice

DEVIATIONS = (8.0, 6.0, 4.5)  # how far to follow the heat, by dimension
MAX_WORK = 1e10  # in updates of one site; a few minutes

_PROBES = 2048  # random points at which the coefficients' slopes are taken
_NUDGE = 1e-6  # the step of those slopes, as a share of the box
_REFINEMENTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_LEAST_LATTICES = 3  # for two changes in the limit
_EXTRAPOLATED_LATTICES = 4  # only the finest are used
_EARLIER_CHANGE = 0.05  # the last change in the limit may be small by chance, so this much of the one before counts too
_TOLERANCE = 1e-7  # the relative error that is sought, within `_USUAL_WORK`
_PASSABLE = 1e-3  # the one that is sought within ten times as much
_USUAL_WORK = 1e8  # about a second
_WORK_A_STEP = 5000  # Python's share
_MAX_SITES = 2**21


@dataclass(frozen=True)
class Survey:
    """The coefficients' extremes within the `reach` of some heat, and the widest cell that resolves them there."""

    extremes: Extremes
    reach: float
    widest: float

    def cell(self, span: float) -> float:
        """The width to which heat spreads in `span`, or less where the coefficients need it."""
        return min(math.sqrt(2 * self.extremes.least * span), self.widest)


def survey(operator: Operator, centre: Array, radius: float, end: float, span: float) -> Survey:
    """Follow the heat that leaves a ball at time `end` back for `span`, refusing coefficients that are not elliptic."""
    deviations = DEVIATIONS[operator.dim - 1]
    extremes, reach = within_reach(operator, centre, radius, end=end, span=span, deviations=deviations)
    *in_space, in_time = _frequencies(operator, np.r_[centre, end / 2], np.r_[[reach] * operator.dim, end / 2])
    # A cell must resolve each wave in space and the drift's length a / |b|, and its time step each wave in time.
    rate = max(*in_space, extremes.peclet, math.sqrt(in_time / (2 * extremes.least)))
    return Survey(extremes, reach, 1 / rate if rate else math.inf)


def _frequencies(operator: Operator, middle: Array, half: Array) -> list[float]:
    """How fast the coefficients vary in a box, along each axis and then t: the steepest slope over the amplitude.

    Lattices that are too coarse for a wave can all see the same false one, which no comparison between them reveals.
    """
    names = [*AXIS_NAMES[: operator.dim], "t"]
    points = middle + half * np.random.default_rng(0).uniform(-0.999, 0.999, (_PROBES, len(names)))
    rates = np.zeros(len(names))
    for entry in {entry for row in (*operator.a, operator.b) for entry in row if entry.variables}:
        values = entry(**dict(zip(names, points.T, strict=True)))
        if np.ptp(values) > _TOLERANCE * abs(values).max():
            moved = [entry(**dict(zip(names, (points + step).T, strict=True))) for step in np.diag(_NUDGE * half)]
            rates = np.fmax(rates, 2 * abs(moved - values).max(1) / (_NUDGE * half) / np.ptp(values))
    return list(rates.tolist())


@dataclass(frozen=True, eq=False)
class TruncatedDomain:
    """At refinement 1, `half` cells on each side of `centre`, and `steps` steps of `dt`."""

    operator: Operator
    centre: Array
    cell: float
    half: int
    dt: float
    steps: int

    @classmethod
    def covering(
        cls, operator: Operator, centre: Array, extremes: Extremes, *, cell: float, reach: float, span: float
    ) -> "TruncatedDomain":
        steps = math.ceil(2 * span / extremes.stable_step(cell))
        return cls(operator, centre, cell, math.ceil(reach / cell), span / steps, steps)

    def sites(self, n: int) -> int:
        return int((2 * self.half * n + 1) ** self.operator.dim)

    def work(self, n: int) -> float:
        """The cost of a sweep at refinement `n`, in updates of one site."""
        if self.sites(n) > _MAX_SITES:
            return math.inf
        return float(self.steps * n**2 * (self.sites(n) * self.operator.dim + _WORK_A_STEP))

    def lattice(self, n: int) -> Lattice:
        """The lattice at refinement `n`. Its middle site is the centre, with coordinates 0. Its noise is not used."""
        nx = 2 * self.half * n + 1
        length = nx * self.cell / n
        shifts = dict(zip(AXIS_NAMES, self.centre, strict=False))
        *a, b = (tuple(_shifted(entry, shifts) for entry in row) for row in (*self.operator.a, self.operator.b))
        return Lattice(
            Operator(tuple(a), b), Grid(nx, length, len(b), "neumann", -length / 2), self.dt / n**2, White(dim=len(b))
        )


def _shifted(formula: Expression, shifts: dict[str, float]) -> Expression:
    """The formula with each variable x replaced by x + shifts[x]."""
    if shifts.get(formula.name):
        return Expression("add", (formula, number(shifts[formula.name])))
    if formula.operands:
        return Expression(formula.operation, tuple(_shifted(operand, shifts) for operand in formula.operands))
    return formula


def extrapolated(
    solve: Callable[[int], Array | float], domains: Sequence[TruncatedDomain], remedy: str
) -> tuple[Array, Array]:
    """Return the limit of `solve(n)`, which steps through `domains`, and its error."""
    costs = np.cumsum([sum(domain.work(n) for domain in domains) for n in _REFINEMENTS])
    if costs[_LEAST_LATTICES - 1] > MAX_WORK:
        raise InputError(f"The adjoint solve for these coefficients needs too large a lattice; {remedy}.")
    count = max(_LEAST_LATTICES, int(np.sum(costs <= 10 * _USUAL_WORK)))
    values, limits = [], []
    with track("Lattices", costs[count - 1]) as advance, np.errstate(over="ignore", invalid="ignore"):
        for level, cost in enumerate(np.diff(costs[:count], prepend=0), start=1):
            values.append(np.asarray(solve(_REFINEMENTS[level - 1])))
            if not np.isfinite(values[-1]).all():
                raise InputError("The diffusivity or drift has a peak too narrow to resolve; keep both smooth.")
            advance(cost)
            cells = 1 / np.array(_REFINEMENTS[:level][-_EXTRAPOLATED_LATTICES:])
            limits.append(extrapolate(cells, values[-len(cells) :], range(2, 2 * len(cells), 2)))
            if level < _LEAST_LATTICES:
                continue
            earlier, last = abs(np.diff(limits[-3:], axis=0))
            error = np.maximum(_EARLIER_CHANGE * earlier, last)
            next_is_cheap = level < count and costs[level] <= _USUAL_WORK
            enough = _TOLERANCE if next_is_cheap else _PASSABLE
            if np.max(error) <= enough * abs(limits[-1]).max():
                break
    cut_off = math.exp(-(DEVIATIONS[domains[0].operator.dim - 1] ** 2) / 2)
    return limits[-1], error + cut_off * abs(limits[-1]).max()
