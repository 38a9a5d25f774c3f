"""The noise: white in time, and in space either white (beta = None) or with covariance |x - y|^-beta."""

import math
from functools import lru_cache

import numpy as np

from sherate.core.arrays import Array
from sherate.core.errors import InputError, require_count, require_finite

_NEAR = 40  # past this lag the Taylor series of a cell average is good to 1e-7


def check_noise(beta: float | None, dim: int) -> None:
    require_count("dim", dim, most=3)
    if beta is None and dim > 1:
        raise InputError(
            f"White noise in dimension {dim} has no function-valued solution, so sigma(u) is undefined; "
            "give beta between 0 and 1 for Riesz noise."
        )
    if beta is not None and not 0 < require_finite("beta", beta) < 1:
        raise InputError(f"beta is {beta}; give 0 < beta < 1, or leave it out for white noise.")


def roughness(beta: float | None) -> float:
    """The q with Var(cell average of the noise) proportional to dx^-q."""
    return 1.0 if beta is None else beta


def cell_covariance(lags: Array, beta: float | None, dim: int) -> Array:
    """Covariance of the noise averaged over two unit cells, at every combination of the whole-number `lags`.

    The result has shape (len(lags),) * dim. Cells of side dx have dx^-roughness(beta) times this.
    """
    lags = np.abs(np.asarray(lags))
    distance_sq = sum(np.meshgrid(*[lags.astype(float) ** 2] * dim, indexing="ij", sparse=True))
    if beta is None:
        return np.asarray(distance_sq == 0, float)
    far = np.maximum(distance_sq, 1)
    covariance: Array = far ** (-beta / 2) * (1 + beta * (beta + 2 - dim) / (12 * far))
    near = np.flatnonzero(lags < _NEAR)
    covariance[np.ix_(*[near] * dim)] = _near_covariance(beta, dim)[np.ix_(*[lags[near]] * dim)]
    return covariance


def torus_spectrum(sites: int, beta: float | None, dim: int, *, clipped: bool = True) -> Array:
    """Eigenvalues of the noise's covariance on a torus of unit cells, with distances taken the short way round.

    In dimension 3 a few are slightly negative, and noise can be drawn only with them `clipped` to 0.
    """
    spectrum = cell_covariance(np.arange(sites // 2 + 1), beta, dim)
    for axis in range(dim):  # the covariance is even along each
        spectrum = np.fft.hfft(spectrum, sites, axis)
    return np.asarray(np.maximum(spectrum, 0) if clipped else spectrum)


@lru_cache(maxsize=16)
def _near_covariance(beta: float, dim: int) -> Array:
    edges = np.abs(np.arange(-1.0, _NEAR + 1))
    if dim == 1:
        return np.asarray(np.diff(edges ** (2 - beta), 2) / ((1 - beta) * (2 - beta)))
    from scipy.special import erf

    # |x|^-beta is a mixture over s of exp(-s |x|^2), whose cell averages factor by direction.
    step = 0.25
    s = np.exp(np.arange(-36, 60, step))[:, None]
    twice_integrated = edges * np.sqrt(np.pi / s) * erf(np.sqrt(s) * edges) / 2 + np.expm1(-s * edges**2) / (2 * s)
    side = np.diff(twice_integrated, 2)
    weights = step * s[:, 0] ** (beta / 2) / math.gamma(beta / 2)
    mixture = np.einsum("s,si,sj->ij" if dim == 2 else "s,si,sj,sk->ijk", weights, *[side] * dim)
    # The mixture of exp(-s) is exactly 1; trading one for the other restores the slow tail at small s.
    return np.asarray(mixture + 1 - weights @ np.exp(-s[:, 0]))
