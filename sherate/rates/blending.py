"""Frames of the scheme without the excess roughness that its time step gives them.

An explicit step does not damp the noise that it adds. So the increment of u over n steps has the variance
D(n) = V(n dt) + c, where V is the continuum's and c does not fall with n. For white noise, at half the stable step,
c = 0.354 dx: 8% of the mean of V over a window that 8 cells resolve, and the smoothing error is too large by as much.

The blend (1 - theta) u(t) + theta u(t - dt) of two frames has the increment variance

    D(n) - theta (1 - theta) [2 D(1) - D(n + 1) + 2 D(n) - D(n - 1)],

and theta is chosen to make that V. For white noise it is 1/2, whatever the step.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from sherate._util.arrays import Array
from sherate.rates.frozen import FrozenOperator
from sherate.simulation.scheme import Solution
from sherate.simulation.stepping import NoiseStream, advance
from sherate.theory.limit import variance_rate

_LONGEST_LAG = 32  # steps; c has settled by then
_TORUS = 32  # sites, at least 4 times as far as heat goes in that lag


def blend_weight(frozen: FrozenOperator, dx: float, dt: float, steps: int) -> float:
    """Return theta for a use that lasts `steps` steps, for the mean diffusivity of the anchors."""
    noise, lag = frozen.noise, min(max(steps // 2, 2), _LONGEST_LAG)
    if noise.independent:
        return 0.5
    diffusivity = frozen.shares @ np.trace(frozen.matrices, axis1=1, axis2=2) / noise.dim
    along_axis = 4 * diffusivity * dt / dx**2 * np.sin(np.pi * np.arange(_TORUS) / _TORUS) ** 2
    factor = 1 - reduce(np.add.outer, [along_axis] * noise.dim).ravel()  # what a step leaves of each mode
    spectrum = noise.torus_spectrum(_TORUS, dx).ravel()
    # growth[j] = D(j + 1) - D(j), since a mode's increment variance is 2 dt (1 - factor^n) / (1 - factor^2).
    growth = np.array([np.mean(2 * dt * spectrum * factor**j / (1 + factor)) for j in range(lag + 1)])
    continuum = variance_rate(noise, np.full(noise.dim, diffusivity)) * (lag * dt) ** (1 - noise.exponent / 2)
    # theta (1 - theta), from the formula above at n = lag.
    product = (growth[:lag].sum() - continuum) / (2 * growth[0] - growth[lag] + growth[lag - 1])
    return 0.5 - math.sqrt(max(0.25 - product, 0))


def blend(before: Array, frame: Array, theta: float) -> Array:
    """(1 - theta) u(t) + theta u(t - dt)."""
    return np.asarray(frame + theta * (before - frame))


def advance_blended(
    solutions: Sequence[Solution], noise: NoiseStream, dt: float, steps: int, theta: float
) -> list[Array]:
    """Take `steps` steps, and return the blend of each solution's last two frames."""
    advance(solutions, noise, dt, steps - 1)
    earlier = [theta * solution.frame for solution in solutions]
    advance(solutions, noise, dt, 1)
    return [part + (1 - theta) * solution.frame for part, solution in zip(earlier, solutions, strict=True)]
