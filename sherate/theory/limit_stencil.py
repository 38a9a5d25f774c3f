"""What an anisotropic diffusivity adds to the normalization bias, as h -> 0, in d >= 2.

The window lasts far longer than heat takes to cross it. So a mode xi of the noise enters the window sum multiplied by
S^h(xi) / S(xi), the symbol of the differences over that of the operator, and the bias is the mean of

    |S^h(xi) / S(xi)|^2 - 1        under the window's spectrum    k^(beta - 1) f(eps k)^2 dk de,    xi = k e,

where f is the Fourier transform of the unit ball. What the time step adds depends on a only through its trace, to
leading order. So the bias for a matrix a is the exact one for (trace a / d) I, plus the change in this mean.
"""

import math
from functools import lru_cache

import numpy as np

from sherate._util.arrays import Array
from sherate.model.noise import ScaleFree
from sherate.model.operator import Operator
from sherate.numerics.quadrature import sphere
from sherate.theory.setting import ball_spectrum_moment
from sherate.theory.spectrum import ball

_FREQUENCIES = np.geomspace(1e-2, 1e2, 161)  # of k h. Below them the excess is a multiple of (k h)^2
_SPHERE_ORDER = 59
_LOG_STEP = 0.01
_OSCILLATING = 50.0  # past this eps k, f^2 is replaced by its mean over a period


def anisotropy_bias(noise: ScaleFree, matrix: Array, h: float, eps: float, stencil: str) -> float:
    """Return the bias for the diffusivity `matrix`, less that for the multiple of I that has its trace."""
    dim, beta = noise.dim, noise.exponent
    excess = _excess(Operator.parse(matrix.tolist(), dim=dim), stencil) - _excess(Operator.parse(1, dim=dim), stencil)
    k = np.exp(np.arange(math.log(1e-3), math.log(_FREQUENCIES[-1] * eps / h), _LOG_STEP))
    transform_sq = ball(1, dim, 2)
    steady = dict(transform_sq.waves)[0]  # the part of f^2 that does not oscillate
    spectrum = k**beta * np.r_[transform_sq.whole(k[k < _OSCILLATING]), steady(k[k >= _OSCILLATING] + 0j).real]
    frequency = k * h / eps
    change = frequency**2 * np.interp(np.log(frequency), np.log(_FREQUENCIES), excess / _FREQUENCIES**2)
    return float(_LOG_STEP * spectrum @ change / ball_spectrum_moment(beta, dim))


@lru_cache(maxsize=32)
def _excess(operator: Operator, stencil: str) -> Array:
    """The mean over directions of |S^h / S|^2 - 1, at each of the `_FREQUENCIES`, for constant coefficients."""
    directions, weights = sphere(operator.dim, _SPHERE_ORDER)
    matrix = np.array([[entry.value for entry in row] for row in operator.a])
    xi = [np.outer(_FREQUENCIES, component) for component in directions.T]
    symbol = sum(coefficient.value * difference.symbol(xi, 1) for coefficient, difference in operator.terms(stencil))
    exact = np.outer(_FREQUENCIES**2, np.sum(directions @ matrix * directions, 1))
    return np.asarray(abs(symbol / exact) ** 2 @ weights - 1)
