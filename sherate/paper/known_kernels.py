"""Fundamental solutions on the line that are known in closed form, as functions of (y, x - y, t).

Each is Gamma(x, t; y, 0). Taking the offset x - y keeps every digit as t -> 0. Complex arguments are allowed.
"""

from collections.abc import Callable

import numpy as np

from sherate._util.arrays import Array
from sherate.theory.gaussian_kernel import heat_kernel

Kernel = Callable[[Array | float, Array | float, Array | float], Array]


def _warped(y: Array | float, offset: Array | float, t: Array | float) -> Array:
    """The heat kernel in the variable w = x + sin(x)/2. In x, a = 1 / (2 w'^2) and b = -w'' / (2 w'^3)."""
    return np.asarray(heat_kernel(offset + np.cos(y + offset / 2) * np.sin(offset / 2), t) * (1 + np.cos(y) / 2))


KERNELS: dict[str, Kernel] = {
    "heat kernel": lambda _, offset, t: heat_kernel(offset, t),
    "drift b = 1": lambda _, offset, t: heat_kernel(offset + t, t),
    "variable a and b": _warped,
}
