"""Richardson extrapolation: the limit of f(step) = limit + c_1 step^q_1 + c_2 step^q_2 + ... as the step tends to 0."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Array


def extrapolate(steps: ArrayLike, values: ArrayLike, orders: Sequence[float]) -> Array:
    """Return the limit of `values[step, ...]`. There is one of the `orders` q for each step but the first."""
    scaled = np.asarray(steps, float) / np.max(steps)
    powers = np.power.outer(scaled, [0, *orders])
    weights = np.linalg.solve(powers.T, np.eye(len(scaled))[0])
    return np.tensordot(weights, np.asarray(values), 1)
