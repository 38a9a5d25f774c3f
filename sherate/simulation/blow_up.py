"""Name the cause of a step that left the field without a finite value somewhere."""

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import BlowUpError
from sherate.model.equation import Equation
from sherate.model.grid import Grid, coordinates, describe_site
from sherate.simulation.stability import Stability

_MODERATE = 1e10  # below this |u|, a NaN comes from a formula's domain and not from an overflow


def blow_up(
    equation: Equation, grid: Grid, stability: Stability, before: Array, after: Array, t: float, dt: float
) -> BlowUpError:
    """The error for the step from the frame `before`, at time `t`, to `after`."""
    site = int(np.isfinite(after).argmin())
    u, sigma = float(before.flat[site]), float(equation.sigma(before.flat[site]))
    where = {name: np.broadcast_to(axis, grid.shape).flat[site] for name, axis in coordinates(grid.axes).items()}
    place = f"t = {t + dt:.6g}, {describe_site(grid.axes, site)}, from u = {u:.6g}"
    with np.errstate(all="ignore"):
        increment = dt * equation.model.reaction(u=u, t=t, **where)
        # -df/du by the secant of `stability`.
        stiffness = float((1 - dt * equation.model.reaction(u=u + increment, t=t, **where) / increment) / dt)
        kick = abs(sigma) * np.sqrt(dt * equation.noise.cell_variance(grid.dx))
    if np.isnan(sigma) and abs(u) < _MODERATE:
        remedy = "use a sigma that is defined for every u, such as sqrt(max(u, 0))"
    elif not np.isfinite(increment) and abs(u) < _MODERATE and not increment * u > 0:
        remedy = "the reaction is not finite there, so use one that is defined for every u, x and t"
    elif dt * stiffness > stability.slack(dt):
        step = min(stability.stable_step(stiffness) / 2 or dt / 2, stability.default_step)
        return BlowUpError(
            f"The reaction makes the step dt = {dt:.6g} unstable at {place}, where it overshoots; "
            f"give a dt of {step:.2g} or less."
        )
    elif equation.model.has_reaction and not abs(increment) < kick:
        remedy = "the reaction drives it to infinity, so use one that grows no faster than u, or a shorter time"
    else:
        remedy = "use a sigma that grows no faster than u, a shorter time or a smaller step"
    return BlowUpError(f"The field blew up at {place}; {remedy}.")
