"""Whether a run that is kept in single precision may also be stepped in it.

A change of less than half a unit in the last place of u is lost, so a slowly moving field freezes. Noise prevents
that: added to a kick of many such units, a small change survives on average, and rounding only adds a variance of
1/12 of a unit squared. So single precision is used only where every kick is sure to be that large.
"""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.model.expression import OPERATIONS, Expression
from sherate.model.grid import Grid
from sherate.model.ranges import range_of

_LEAST_KICK = 16  # in units of the last place; rounding then adds 0.03% to the noise's variance
_DEVIATIONS = 6  # of the summed kicks at a site, as if diffusion took nothing away
_SIGMA_ERROR = 1e-3  # the most that single precision may change sigma, as when its formula cancels
_SAFE_SIZE = 1e20  # far from single precision's overflow, and its reciprocal from underflow


def single_is_safe(equation: Equation, grid: Grid, start: Array, dt: float, t_end: float) -> bool:
    """Whether the least kick is large beside the rounding of the largest u, and sigma is accurate in float32."""
    sigma = equation.sigma.expression
    if sigma is None or equation.model.has_reaction or equation.operator.variables:
        return False
    bounds, variance = range_of(sigma), equation.noise.cell_variance(grid.dx)
    spread = _DEVIATIONS * bounds.largest * math.sqrt(variance * t_end)
    low, high = float(start.min()) - spread, float(start.max()) + spread
    size, kick = max(-low, high), bounds.smallest * math.sqrt(variance * dt)
    if not (size < _SAFE_SIZE and kick > max(_LEAST_KICK * float(np.finfo(np.float32).eps) * size, 1 / _SAFE_SIZE)):
        return False
    u = np.linspace(low, high, 1024)
    with np.errstate(all="ignore"):
        return bool(np.all(abs(_in_single(sigma, u) / sigma(u=u) - 1) < _SIGMA_ERROR))


def _in_single(formula: Expression, u: Array) -> Array:
    if not formula.operands:
        return np.asarray(formula.value if formula.is_number else u, np.float32)
    return np.asarray(OPERATIONS[formula.operation](*(_in_single(part, u) for part in formula.operands)))
