"""How large a domain must be to stand for the whole space.

In a time t, heat from a ball of radius r stays within

    r + |b| t + n sqrt(2 a t)

of its centre, but for the part that lies beyond n standard deviations. a and |b| are the greatest values that the
diffusivity and drift take within that very distance, so the distance is found by iteration.
"""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.operator import Extremes, Operator

_SURVEYED_SITES = (1025, 65, 17)  # along each axis, by dimension
_MOST_ROUNDS = 30
_FARTHEST = 30  # times the first estimate. Coefficients that push the reach this far are taken to be unbounded


def spread_of_heat(extremes: Extremes, time: float, deviations: float) -> float:
    """|b| t + n sqrt(2 a t), with n = `deviations`."""
    return extremes.speed * time + deviations * math.sqrt(2 * extremes.greatest * time)


def within_reach(
    operator: Operator, centre: Array, radius: float, *, end: float, span: float, deviations: float
) -> tuple[Extremes, float]:
    """Return the coefficients' extremes up to time `end`, and the distance from `centre` within which they hold.

    Heat that leaves the ball of this `radius` stays within that distance for a time `span`.
    """
    reaches = [radius]
    while len(reaches) <= _MOST_ROUNDS and reaches[-1] <= _FARTHEST * max(reaches[:2]):
        sites = np.linspace(-reaches[-1], reaches[-1], _SURVEYED_SITES[operator.dim - 1])
        extremes = operator.extremes(tuple(middle + sites for middle in centre), end)
        needed = radius + spread_of_heat(extremes, span, deviations)
        if needed <= reaches[-1]:
            return extremes, reaches[-1]
        reaches.append(1.02 * needed)
    raise InputError(
        "The diffusivity or drift grows without bound in space, or too fast with distance; keep both bounded, as (2) "
        "requires, or shorten the time."
    )
