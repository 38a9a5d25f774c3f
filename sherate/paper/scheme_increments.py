"""The variance of an increment of the theta scheme for du = a u_xx dt + dW, long after its start.

With c = a dt / dx^2 and x = 4 c sin^2(k / 2), a step multiplies mode k by phi = (1 - (1 - theta) x) / (1 + theta x).
The mode's stationary variance, in units of dt / dx, is 1 / (x (2 + (2 theta - 1) x)). So an increment over m cells and
n steps has the variance

    D(m, n) = mean over k of  2 (1 - phi^n cos(m k)) / (x (2 + (2 theta - 1) x)).

This is written out apart from the package's lattice theory, so that the claims which use it test the simulator against
an independent formula.
"""

import math

import numpy as np

_MODES = 2**14  # of the midpoint rule, which is exact to rounding while heat has spread over far fewer cells


def increment_variance(c: float, *, cells: int = 0, steps: int = 0, theta: float = 0.0) -> float:
    """Return D(cells, steps). The explicit scheme has `theta` = 0."""
    k = (np.arange(_MODES) + 0.5) * math.pi / _MODES
    x = 4 * c * np.sin(k / 2) ** 2
    phi = (1 - (1 - theta) * x) / (1 + theta * x)
    return float(np.mean(2 * (1 - phi**steps * np.cos(cells * k)) / (x * (2 + (2 * theta - 1) * x))))
