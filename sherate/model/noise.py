"""Kinds of noise. Each is white in time, with a covariance gamma in space:

    E W'(x, t) W'(y, s) = gamma(x - y) delta(t - s).

    White         gamma = delta
    Riesz         gamma = |x|^-beta
    ShortRange    gamma = (2 pi l^2)^(-d/2) exp(-|x|^2 / (2 l^2))

The first and the last integrate to 1, so they agree as the length l shrinks. A lattice sees the average of the noise
over each cell of side dx; `cell_covariance` is the covariance of those averages, per unit of time.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, ClassVar

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_count, require_finite

_NEAR_LAGS = 40  # past this lag the Taylor series of a Riesz cell average is good to 1e-7
_GAUSSIAN_REACH = 9.0  # in lengths l; exp(-9^2 / 2) is below rounding
_DRAWN_REACH = 6.0  # likewise, but below the rounding of single precision, in which noise is drawn
_GAUSSIAN_BAND = 8.0  # in wavenumbers 1 / l; a higher mode's amplitude is below the normals' single precision
_LONGEST_IN_CELLS = 1e4  # a second difference of the covariance loses (l / dx)^2 roundings, here 8 digits


@dataclass(frozen=True, kw_only=True)
class Noise(ABC):
    """A kind of noise in `dim` dimensions. `independent` says whether distinct cells are uncorrelated."""

    dim: int = 1
    independent: ClassVar[bool] = False

    @property
    @abstractmethod
    def label(self) -> str:
        """A few words for a table or a message."""

    @abstractmethod
    def cell_covariance(self, lags: Array, dx: float = 1.0) -> Array:
        """The covariance of two cells' averages, at every combination of the whole-number `lags`: [lag] * dim."""

    @abstractmethod
    def spectral_density(self, k: Array) -> Array:
        """The Fourier transform of gamma, at wavenumbers of modulus `k`."""

    def cell_variance(self, dx: float) -> float:
        return float(self.cell_covariance(np.zeros(1, int), dx).item())

    def torus_spectrum(self, sites: int, dx: float = 1.0, *, clipped: bool = True) -> Array:
        """The eigenvalues of `cell_covariance` on a torus, with distances taken the short way round: [mode] * dim.

        A few may be slightly negative, and noise can be drawn only with them `clipped` to 0.
        """
        spectrum = self.cell_covariance(np.arange(sites // 2 + 1), dx)
        for axis in range(self.dim):  # the covariance is even along each
            spectrum = np.fft.hfft(spectrum, sites, axis)
        return np.asarray(np.maximum(spectrum, 0) if clipped else spectrum)

    def axis_modes(self, torus: int, dx: float) -> int | None:
        """If gamma is a product of one factor for each axis, how many of a torus's lowest modes carry that factor."""
        return None

    def embedding(self, sites: int, dx: float) -> int:
        """The least torus on which `sites` adjacent cells have the covariance of the whole space."""
        return 2 * sites

    def embedding_factor(self, side: float) -> int:
        """The side of a torus that embeds a cube of this `side`, in such sides. It is the same for every dx."""
        return 2

    def _distance_sq(self, lags: Array) -> Array:
        squares = np.asarray(lags, float) ** 2
        return np.asarray(sum(np.meshgrid(*[squares] * self.dim, indexing="ij", sparse=True)))


@dataclass(frozen=True, kw_only=True)
class ScaleFree(Noise):
    """A noise with gamma(c x) = c^-exponent gamma(x). The paper's theorems and the exact formulas are for these."""

    @property
    @abstractmethod
    def exponent(self) -> float:
        """The beta of every scaling law. White noise on the line has 1."""

    @abstractmethod
    def radial_constant(self, maths: Any = math, exponent: Any = None) -> Any:
        """The c for which the noise's variance between wavenumbers k and k + dk is c k^(exponent - 1) dk.

        For more digits, give an mpmath context as `maths`, and the `exponent` in its precision.
        """

    def spectral_density(self, k: Array) -> Array:
        sphere = 2 * math.pi ** (self.dim / 2) / math.gamma(self.dim / 2)
        constant = self.radial_constant() * (2 * math.pi) ** self.dim / sphere
        return np.asarray(constant * np.asarray(k, float) ** (self.exponent - self.dim))


@dataclass(frozen=True, kw_only=True)
class White(ScaleFree):
    """Noise that is independent from cell to cell. Only on the line does the field converge as the cells shrink."""

    independent: ClassVar[bool] = True

    @property
    def label(self) -> str:
        return "white noise" if self.dim == 1 else f"independent cells, d = {self.dim}"

    @property
    def exponent(self) -> float:
        return float(self.dim)

    def radial_constant(self, maths: Any = math, exponent: Any = None) -> Any:
        return 2 / (4 * maths.pi) ** (self.dim / 2) / maths.gamma(self.dim / 2)

    def cell_covariance(self, lags: Array, dx: float = 1.0) -> Array:
        return np.asarray((self._distance_sq(lags) == 0) / dx**self.dim)


@dataclass(frozen=True)
class Riesz(ScaleFree):
    """The paper's coloured noise, gamma = |x|^-beta with 0 < beta < 1."""

    beta: float

    @property
    def label(self) -> str:
        return f"beta = {self.beta:g}, d = {self.dim}"

    @property
    def exponent(self) -> float:
        return self.beta

    def radial_constant(self, maths: Any = math, exponent: Any = None) -> Any:
        half_beta, half_dim = (self.beta if exponent is None else exponent) / 2, self.dim / 2
        return 2 * 4**-half_beta * maths.gamma(half_dim - half_beta) / maths.gamma(half_dim) / maths.gamma(half_beta)

    def cell_covariance(self, lags: Array, dx: float = 1.0) -> Array:
        lags, beta = np.abs(np.asarray(lags)), self.beta
        far = np.maximum(self._distance_sq(lags), 1)
        # Averaging over both cells adds a twelfth of the Laplacian of gamma.
        covariance: Array = far ** (-beta / 2) * (1 + beta * (beta + 2 - self.dim) / (12 * far))
        near = np.flatnonzero(lags < _NEAR_LAGS)
        covariance[np.ix_(*[near] * self.dim)] = _near_riesz(beta, self.dim)[np.ix_(*[lags[near]] * self.dim)]
        return np.asarray(covariance / dx**beta)


@dataclass(frozen=True)
class ShortRange(Noise):
    """Smooth noise: gamma is the normal density with standard deviation `length` along each axis."""

    length: float

    @property
    def label(self) -> str:
        return f"correlation length {self.length:g}, d = {self.dim}"

    def spectral_density(self, k: Array) -> Array:
        return np.asarray(np.exp(-((self.length * np.asarray(k, float)) ** 2) / 2))

    def axis_covariance(self, lags: Array, dx: float) -> Array:
        """One axis's factor of `cell_covariance`: the second difference of gamma's second antiderivative."""
        from scipy.special import ndtr

        if (cells := self.length / dx) > _LONGEST_IN_CELLS:
            raise InputError(
                f"correlation_length is {cells:.3g} cells; give at most {_LONGEST_IN_CELLS:g} cells, or lower nx."
            )
        # That antiderivative is |x| / 2, which gives white noise, plus this tail.
        z = np.abs(np.add.outer(lags, [-1, 0, 1])) / cells
        tail = cells * (np.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * ndtr(-z))
        return np.asarray(((np.asarray(lags) == 0) + np.diff(tail, 2)[..., 0]) / dx)

    def cell_covariance(self, lags: Array, dx: float = 1.0) -> Array:
        return np.asarray(reduce(np.multiply.outer, [self.axis_covariance(lags, dx)] * self.dim))

    def reach(self, dx: float) -> int:
        """The lag past which the covariance is below rounding."""
        return math.ceil(_GAUSSIAN_REACH * self.length / dx) + 1

    def torus_spectrum(self, sites: int, dx: float = 1.0, *, clipped: bool = True) -> Array:
        """As for any noise, but gamma is wrapped round the torus, so that it still integrates to 1."""
        self.cell_variance(dx)  # refuses a length of too many cells before the lags are made
        lags = np.arange(-self.reach(dx), self.reach(dx) + 1)
        wrapped = np.bincount(lags % sites, self.axis_covariance(lags, dx), sites)
        return np.asarray(reduce(np.multiply.outer, [np.maximum(np.fft.fft(wrapped).real, 0)] * self.dim))

    def embedding(self, sites: int, dx: float) -> int:
        return sites + math.ceil(_DRAWN_REACH * self.length / dx) + 1

    def embedding_factor(self, side: float) -> int:
        return 1 + math.ceil(_GAUSSIAN_REACH * self.length / side)

    def axis_modes(self, torus: int, dx: float) -> int:
        return min(torus, 1 + 2 * math.ceil(_GAUSSIAN_BAND * torus * dx / (2 * math.pi * self.length)))


def noise_of(beta: float | None = None, dim: int = 1, correlation_length: float | None = None) -> Noise:
    """The noise that a user's arguments name. A `correlation_length` of 0 is independent cells in any dimension."""
    if correlation_length is None:
        return scale_free(beta, dim)
    if beta is not None:
        raise InputError("Both beta and correlation_length were given, and each names a kind of noise; give one.")
    dim, length = require_count("dim", dim, most=3), require_finite("correlation_length", correlation_length)
    if length and not 1e-30 <= length <= 1e30:
        raise InputError(f"correlation_length is {length:g}; give a length from 1e-30 to 1e30, or 0 for none.")
    return ShortRange(length, dim=dim) if length else White(dim=dim)


def scale_free(beta: float | None = None, dim: int = 1) -> ScaleFree:
    """The paper's two noises: Riesz noise, or without `beta` white noise on the line."""
    dim = require_count("dim", dim, most=3)
    if beta is not None:
        if not 0 < require_finite("beta", beta) < 1:
            raise InputError(f"beta is {beta}; give 0 < beta < 1, or leave it out for white noise.")
        return Riesz(float(beta), dim=dim)
    if dim > 1:
        raise InputError(
            f"White noise in dimension {dim} has no function-valued solution, so sigma(u) is undefined; "
            "give beta between 0 and 1 for Riesz noise, or, to simulate, a correlation length."
        )
    return White()


@lru_cache(maxsize=16)
def _near_riesz(beta: float, dim: int) -> Array:
    """The exact covariance of unit cells under Riesz noise, at lags below `_NEAR_LAGS`."""
    edges = np.abs(np.arange(-1.0, _NEAR_LAGS + 1))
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
