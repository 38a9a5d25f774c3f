"""How long a step may be.

Near a value u, a step of (12) multiplies a Fourier mode by 1 - dt (lambda + s). Here lambda is the mode's rate of
decay by diffusion, at most 2 / limit, and s = -df/du is the stiffness of the reaction f. So the step is stable while

    dt s <= 2 - 2 dt / limit,

and we call the right-hand side the slack. s depends on where the field goes. Before a run it is surveyed over the
values that the field can reach, to choose the default step. During the run the kernel measures it at every site and
step, from the reaction's increment g(u) = dt f(u), as the secant dt s = (g(u) - g(u + g(u))) / g(u). Unlike the
derivative, the secant also sees a step that leaps back and forth across a steep part of f.
"""

import math
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.model.grid import AXIS_NAMES, Grid

_REACTION_SHARE = 0.02  # the default dt |df/du|, at which Euler's error in a rate or a variance is 1%
_NEGLIGIBLE = 1e-6  # of the field's size; a smaller oscillation may be the rounding of f
# The noise takes the field usually and rarely this many standard deviations away. Further tails are covered by the
# fiftyfold margin between the default step and instability.
_DEVIATIONS = (1.0, 3.0)
# No step follows a blow-up, or a pole of f, all the way. So growth is followed to this multiple of the first size and
# rate, and rare values to this multiple of the usual rate. Past them the kernel's own check takes over.
_FOLLOWED = 10.0
_PLACES = 4096  # pairs of a site and a time in a survey
_OUTWARD = np.r_[0, np.geomspace(1e-15, 1e15, 1024)]  # distances from the initial values, 7% apart
_LEVELS = 1025  # values of u at which the slope of f is taken


@dataclass(frozen=True)
class Stability:
    """`limit` is the longest stable step with f = 0, `rate` the reaction's fastest rate, `size` the scale of u."""

    limit: float = math.inf
    rate: float = 0.0
    size: float = 0.0

    @classmethod
    def of(cls, equation: Equation, grid: Grid, start: Array, t_end: float) -> "Stability":
        """Survey a run from the frame `start` to time `t_end`."""
        extremes = equation.operator.extremes(grid.axes, t_end)
        limit = extremes.stable_step(grid.dx)
        if not equation.model.has_reaction:
            return cls(limit)
        with np.errstate(all="ignore"):
            initial = float(start.min()), float(start.max())
            survey = _Survey(equation, grid, extremes.least, t_end, *initial)
            usual, rare = ((survey.reach(initial[0], -1, z), survey.reach(initial[1], 1, z)) for z in _DEVIATIONS)
            size = min(max(-rare[0], rare[1]), _FOLLOWED * (float(abs(start).max()) or 1.0))
            near = max(usual[0], -size), min(usual[1], size)
            slopes = np.concatenate([survey.slopes(*values) for values in (initial, near, usual)])
            growth = min(_largest(slopes), _FOLLOWED * max(_largest(survey.slopes(*initial)), 1 / t_end))
            rate = max(_largest(-slopes), growth)
            rare_rate = min(_largest(-survey.slopes(*rare)), _FOLLOWED * max(rate, 1 / t_end))
        return cls(limit, max(rate, rare_rate, survey.pace), size)

    @property
    def default_step(self) -> float:
        """Half the limit, so that no mode changes sign, or less if the reaction needs it."""
        return min(self.limit / 2, _REACTION_SHARE / self.rate if self.rate else math.inf)

    def slack(self, dt: float) -> float:
        return max(2 - 2 * dt / self.limit, 0.0)

    @property
    def negligible(self) -> float:
        """The |f| below which the secant is not trusted."""
        return _NEGLIGIBLE * self.rate * self.size

    def stable_step(self, stiffness: float) -> float:
        return 2 / (2 / self.limit + max(stiffness, self.rate))


class _Survey:
    """The reaction at the sites and times where it is most extreme, for a field that starts from `low` to `high`.

    `pace` is the mean |df/dt| over the mean |f|: the frequency of a source that varies in time.
    """

    def __init__(
        self, equation: Equation, grid: Grid, diffusivity: float, t_end: float, low: float, high: float
    ) -> None:
        self.equation, self.t_end = equation, t_end
        self.noise_variance = equation.noise.cell_variance(grid.dx)
        self.spread_variance = _linear_variance(equation, grid, diffusivity, t_end)
        count = _PLACES if equation.model.reaction.variables - {"u"} else 1
        # Multiples of irrational numbers fill the cube evenly, and no period of f hides in them.
        *across, along = np.outer(np.sqrt([2, 3, 5, 7]), 1 + np.arange(count)) % 1
        sites = grid.x[grid.free[0]]
        self.where = {name: sites[(row * sites.size).astype(int)] for name, row in zip(AXIS_NAMES, across, strict=True)}
        self.where["t"] = t_end * along

        offsets = (max(-low, high) or 1.0) * np.array([0.1, 1, _FOLLOWED])
        levels, instant = np.r_[low - offsets[::-1], np.linspace(low, high, 3), high + offsets], 1e-9 * t_end
        f = self.reaction(levels)
        self.pace = _largest(np.nansum(abs(self.reaction(levels, instant) - f), 1) / np.nansum(abs(f), 1)) / instant
        values = np.nan_to_num(np.concatenate([f, np.diff(f, axis=0)]))
        extreme = np.unique([values.argmin(axis=1), values.argmax(axis=1)])
        self.where = {name: places[extreme] for name, places in self.where.items()}

    def reaction(self, levels: Array, later: float = 0.0) -> Array:
        """f[level, place]."""
        return self.equation.model.reaction(u=levels[:, None], **self.where | {"t": self.where["t"] + later})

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


def _linear_variance(equation: Equation, grid: Grid, diffusivity: float, t_end: float) -> float:
    """About the variance of u for sigma = 1 and f = 0: in a time s, heat averages the noise over sqrt(8 pi a s)."""
    memory = min(t_end, grid.length**2 / (math.pi**2 * diffusivity)) if grid.boundary == "dirichlet" else t_end
    ages = memory * np.r_[0, np.geomspace(1e-9, 1, 32)]
    widths = np.clip(np.sqrt(8 * math.pi * diffusivity * ages[:-1]), grid.dx, grid.length)
    return float(np.diff(ages) @ [equation.noise.cell_variance(width) for width in widths])


def _largest(values: Array) -> float:
    return float(np.max(values, initial=0.0, where=np.isfinite(values)))
