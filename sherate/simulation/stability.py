"""How long a step may be.

Near a value u, a step of (12) multiplies a Fourier mode by 1 - dt (lambda + s). Here lambda is the mode's rate of
decay by diffusion, at most 2 / limit, and s = -df/du is the stiffness of the reaction f. So the step is stable while

    dt s <= 2 - 2 dt / limit,

and we call the right-hand side the slack. s depends on where the field goes. Before a run it is surveyed over the
values that the field can reach, to choose the default step. During the run the kernel measures it at every site and
step, from the reaction's increment g(u) = dt f(u), as the secant dt s = (g(u) - g(u + g(u))) / g(u). Unlike the
derivative, the secant also sees a step that leaps back and forth across a steep part of f.

A stable step may still be inaccurate. Euler's relative error is dt r / 2 in a process of rate r, so the default step
keeps dt r small for each of these:

    the reaction    r = |df/du|, times the number of e-folds over which a growing field adds up the error
    the drift       r = |b|^2 / a, since a step takes b^2 dt / 2 away from the diffusivity
    sigma           r = sigma'^2 v, the rate at which the second moment grows, with v the variance of a cell
    time itself     r = |dc/dt| / |c|, for c the reaction or any coefficient
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.equation import Equation
from sherate.model.expression import Expression
from sherate.model.grid import AXIS_NAMES, Grid

_SHARE = 0.02  # the default dt r, at which Euler's error is 1%
_SIGMA_SHARE = 1 / 16  # a typical kick then changes sigma by a quarter, and takes u past a root of sigma only rarely
_MOST_STEPS_FOR_SIGMA = 1e6  # near a root like that of sqrt(u), no step is short enough
_MOST_FOLDS = 20.0  # a growth of 5e8
_NEGLIGIBLE = 1e-6  # of the field's size; a smaller oscillation may be the rounding of f
# The noise takes the field usually and rarely this many standard deviations away. Further tails are covered by the
# fiftyfold margin between the default step and instability.
_DEVIATIONS = (1.0, 3.0)
# No step follows a blow-up, or a pole of f, all the way. So growth is followed to this multiple of the first size and
# rate, and rare values to this multiple of the usual rate. Past them the kernel's own check takes over.
_FOLLOWED = 10.0
_PLACES = 4096  # pairs of a site and a time in a survey
_OUTWARD = np.r_[0, np.geomspace(1e-15, 1e15, 1024)]  # distances from the initial values, 7% apart
_EARLY = np.r_[0, np.geomspace(1e-15, 1, 127)]  # shares of the run, crowded toward its start
_LEVELS = 1025  # values of u at which the slope of f is taken


@dataclass(frozen=True)
class Stability:
    """`limit` is the longest stable step with f = 0, `rate` the reaction's fastest rate, `size` the scale of u.

    `accurate` is the longest step that keeps Euler's error small, and `cause` the part of the equation that sets it.
    """

    limit: float = math.inf
    rate: float = 0.0
    size: float = 0.0
    accurate: float = math.inf
    cause: str = ""

    @classmethod
    def of(cls, equation: Equation, grid: Grid, start: Array, t_end: float) -> "Stability":
        """Survey a run from the frame `start` to time `t_end`."""
        extremes = equation.operator.extremes(grid.axes, t_end)
        limit = extremes.stable_step(grid.dx)
        initial = float(start.min()), float(start.max())
        rate, size, rates = 0.0, 0.0, {}
        with np.errstate(all="ignore"):
            rates["the drift"] = max(extremes.drift_rate, *(_pace(b, grid, t_end) for b in equation.operator.b))
            rates["the diffusivity"] = max(_pace(a, grid, t_end) for row in equation.operator.a for a in row)
            rates["sigma"] = _sigma_rate(equation, grid, t_end, *initial) * _SHARE / _SIGMA_SHARE
            if equation.model.has_reaction:
                survey = _Survey(equation, grid, extremes.least, t_end, *initial)
                rate, rates["the reaction"], size = survey.rates()
        cause = max(rates, key=rates.__getitem__)
        return cls(limit, rate, size, _SHARE / rates[cause] if rates[cause] else math.inf, cause)

    @property
    def default_step(self) -> float:
        """Half the limit, so that no mode changes sign, or less if accuracy needs it."""
        return min(self.limit / 2, self.accurate)

    def slack(self, dt: float) -> float:
        return max(2 - 2 * dt / self.limit, 0.0)

    @property
    def negligible(self) -> float:
        """The |f| below which the secant is not trusted."""
        return _NEGLIGIBLE * self.rate * self.size

    def stable_step(self, stiffness: float) -> float:
        """The dt at which dt s equals the slack, for s the greater of `stiffness` and `rate`."""
        return 2 / (2 / self.limit + max(stiffness, self.rate))


class _Survey:
    """The reaction at the sites and times where it is most extreme, for a field that starts from `low` to `high`."""

    def __init__(
        self, equation: Equation, grid: Grid, diffusivity: float, t_end: float, low: float, high: float
    ) -> None:
        self.equation, self.t_end, self.initial = equation, t_end, (low, high)
        self.noise_variance = equation.noise.cell_variance(grid.dx)
        self.spread_variance = _linear_variance(equation, grid, diffusivity, t_end)
        self.where = _places(grid, t_end, _PLACES if equation.model.reaction.variables - {"u"} else 1)
        offsets = (max(-low, high) or 1.0) * np.array([0.1, 1, _FOLLOWED])
        levels = np.r_[low - offsets[::-1], np.linspace(low, high, 3), high + offsets]
        self.pace = _pace(equation.model.reaction, grid, t_end, levels)
        # Keep only the places at which f, or its change from one level to the next, is least or greatest.
        f = self.reaction(levels)
        values = np.nan_to_num(np.concatenate([f, np.diff(f, axis=0)]))
        extreme = np.unique([values.argmin(axis=1), values.argmax(axis=1)])
        self.where = {name: places[extreme] for name, places in self.where.items()}

    def reaction(self, levels: Array) -> Array:
        """f[level, place]."""
        return self.equation.model.reaction(u=levels[:, None], **self.where)

    def rates(self) -> tuple[float, float, float]:
        """The reaction's fastest rate, the r that sets its default step, and the scale of u.

        The rate is the greatest of its decay -df/du, its growth df/du and its pace in time, over the values that u
        usually reaches, and of its decay at those that u rarely reaches. Then r = max(rate, growth * e-folds).
        """
        initial, t_end = self.initial, self.t_end
        usual, rare = ((self.reach(initial[0], -1, z), self.reach(initial[1], 1, z)) for z in _DEVIATIONS)
        first_size = max(-initial[0], initial[1])
        size = min(max(-rare[0], rare[1]), _FOLLOWED * (first_size or 1.0))
        near = max(usual[0], -size), min(usual[1], size)
        # Each range has the same number of levels, so the narrower ones resolve what the widest would step over.
        slopes = np.concatenate([self.slopes(*values) for values in (initial, near, usual)])
        growth = min(_largest(slopes), _FOLLOWED * max(_largest(self.slopes(*initial)), 1 / t_end))
        usual_rate = max(_largest(-slopes), growth)
        rare_rate = min(_largest(-self.slopes(*rare)), _FOLLOWED * max(usual_rate, 1 / t_end))
        rate = max(usual_rate, rare_rate, self.pace)
        # Growth starts from u0, or from what the noise builds up in one e-fold.
        from_noise = abs(self.equation.sigma(initial[1])) * np.sqrt(np.divide(self.noise_variance, growth))
        to_usual = float(np.log(max(-usual[0], usual[1]) / np.fmax(first_size, from_noise)))
        folds = min(growth * t_end, _MOST_FOLDS, to_usual)
        return rate, max(rate, growth * folds), size

    def reach(self, edge: float, sign: int, z: float) -> float:
        """How far a site gets from `edge`, upwards or downwards, with the help of z standard deviations of noise.

        Without diffusion, which only holds it back, the site follows du = f dt + sigma sqrt(v) dW, with v the variance
        of a cell. It is stopped by a barrier, when the integral of 2 |f| / (sigma^2 v) against f passes z^2 / 2. Or it
        is stopped by the end of the run, moving at the speed sqrt(f^2 + (z sigma)^2 V / t_end^2), with V the variance
        that the linear equation builds up.
        """
        scale = abs(edge) or 1.0
        levels = edge + sign * scale * _OUTWARD
        middles, widths = (levels[1:] + levels[:-1]) / 2, abs(np.diff(levels))
        push = np.fmax.reduce(sign * self.reaction(middles), axis=1)
        sigma_sq = self.equation.sigma(middles) ** 2
        barrier = np.cumsum(np.where(push < 0, -2 * push * widths / (sigma_sq * self.noise_variance), 0))
        speed = np.sqrt(push**2 + z**2 * sigma_sq * self.spread_variance / self.t_end**2)
        passed = (barrier <= z**2 / 2) & (np.cumsum(np.where(widths > 0, widths / speed, 0)) <= self.t_end)
        return edge + sign * _FOLLOWED * scale if passed.all() else float(levels[passed.argmin() + 1])

    def slopes(self, low: float, high: float) -> Array:
        """df/du for u from `low` to `high`."""
        margin = _NEGLIGIBLE * (max(-low, high) or 1.0)
        levels = np.linspace(low - margin, high + margin, _LEVELS)
        return np.asarray(np.diff(self.reaction(levels), axis=0) / np.diff(levels)[:, None])


def _places(grid: Grid, t_end: float, count: int) -> dict[str, Array]:
    """Sites and times. Multiples of irrational numbers fill the cube evenly, and no period hides in them."""
    *across, along = np.outer(np.sqrt([2, 3, 5, 7]), 1 + np.arange(count)) % 1
    sites = grid.x[grid.free[0]]
    where = {name: sites[(row * sites.size).astype(int)] for name, row in zip(AXIS_NAMES, across, strict=True)}
    return where | {"t": t_end * along}


def _pace(formula: Expression, grid: Grid, t_end: float, levels: Array | float = 0.0) -> float:
    """How fast a formula c changes in time, at the worst of these `levels` of u.

    That is its frequency, the mean |dc/dt| over the mean |c|. But the first step takes c at t = 0 however briefly that
    value lasts, so the pace is at least the excess of |c(0)| over the mean |c|, divided by the integral of |c|.
    """
    if "t" not in formula.variables:
        return 0.0
    u, where, instant = np.reshape(levels, (-1, 1)), _places(grid, t_end, _PLACES), 1e-9 * t_end
    now, later = formula(u=u, **where), formula(u=u, **where | {"t": where["t"] + instant})
    frequency = np.nansum(abs(later - now), 1) / np.nansum(abs(now), 1) / instant
    where = _places(grid, t_end, _PLACES // _EARLY.size) | {"t": t_end * _EARLY[:, None, None]}
    early = np.nansum(abs(formula(u=u, **where)), 2)
    mean = np.trapezoid(early, _EARLY, axis=0)
    return max(_largest(frequency), _largest((early[0] - mean) / (mean * t_end)))


def _sigma_rate(equation: Equation, grid: Grid, t_end: float, low: float, high: float) -> float:
    """sigma'^2 v, for a field that starts from `low` to `high`.

    sigma' is the median slope where sigma is not flat, which is blind to a cusp. Jumps alone count as no slope.
    """
    if equation.sigma.constant is not None:
        return 0.0
    variance = equation.noise.cell_variance(grid.dx)
    with suppress(InputError):  # a Python function may raise at values that the field will never take
        spread = _largest(abs(equation.sigma(np.linspace(low, high, 9)))) * math.sqrt(variance * t_end)
        margin = min(spread, max(-low, high) or 1.0)
        levels = np.linspace(low - margin, high + margin, _LEVELS)
        squares = (np.diff(equation.sigma(levels)) / np.diff(levels)) ** 2
        if (squares := squares[np.isfinite(squares) & (squares > 0)]).size > _LEVELS // 8:
            return min(float(np.median(squares)) * variance, _SIGMA_SHARE * _MOST_STEPS_FOR_SIGMA / t_end)
    return 0.0


def _linear_variance(equation: Equation, grid: Grid, diffusivity: float, t_end: float) -> float:
    """About the variance of u for sigma = 1 and f = 0: in a time s, heat averages the noise over sqrt(8 pi a s)."""
    memory = min(t_end, grid.length**2 / (math.pi**2 * diffusivity)) if grid.boundary == "dirichlet" else t_end
    ages = memory * np.r_[0, np.geomspace(1e-9, 1, 32)]
    widths = np.clip(np.sqrt(8 * math.pi * diffusivity * ages[:-1]), grid.dx, grid.length)
    return float(np.diff(ages) @ [equation.noise.cell_variance(width) for width in widths])


def _largest(values: Array) -> float:
    """The largest finite value, and at least 0."""
    return float(np.max(values, initial=0.0, where=np.isfinite(values)))
