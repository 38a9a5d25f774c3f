"""The estimator that `rate --method local` measures: the one-step residual of the best stencil for a known equation.

    r(x) = u(x, t + dt) - (P u)(x, t)

With white noise, u is a Brownian bridge between sites. So the best P is the heat kernel applied to the linear
interpolant of u. The estimate of sigma^2 is E[r^2 | P u], over the variance of r for sigma = 1.
"""

import math

import numpy as np
from scipy.special import ndtr

from sherate._util.arrays import Array
from sherate.model.filter import Filter, Stage

_DEVIATIONS = 4  # of the heat kernel, that the stencil spans on each side


def heat_taps(courant: float) -> Array:
    """The weights of P, centred on the site, where a dt / dx^2 = `courant`."""
    spread = math.sqrt(2 * courant)
    reach = math.ceil(_DEVIATIONS * spread)
    z = np.arange(-reach - 1, reach + 2) / spread
    # The heat kernel against a hat function is the second difference of the kernel's second antiderivative.
    taps = np.diff(spread * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi)), 2)
    return np.asarray(taps / taps.sum())


def local_filters(courant: float) -> tuple[Filter, Filter]:
    """The residual r and its regressor P u."""
    taps = heat_taps(courant)
    return Filter((Stage(np.ones(1), 1, 2), Stage(-taps))), Filter((Stage(taps),))
