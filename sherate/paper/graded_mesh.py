"""Second moments of the equation with sigma = 1 on a line, for coefficients a(x) and b(x), without sampling.

S = a d_xx + b d_x becomes the generator of a birth-and-death chain on a mesh that is fine where it matters (at the
window's two ends, or at x0) and widens geometrically from there. Such a chain is reversible, so it has real modes,
S phi_j = -lam_j phi_j, and u = sum_j c_j phi_j with

    Cov(c_i(t), c_j(t)) = N_ij (1 - exp(-(lam_i + lam_j) t)) / (lam_i + lam_j),

where N is the covariance of the noise's own coordinates. Every time integral is then explicit, and the cost grows
only as log(1/h)^3. Positions are measured from x0.

This is a deliberately independent check of the moments in `sherate.theory`, so it takes nothing from there: its
phi_1(z) = (1 - exp(-z)) / z is SciPy's exprel(-z), and not that of `theory.spectrum`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import exprel

from sherate._util.arrays import Array
from sherate.model.noise import ScaleFree
from sherate.model.operator import Operator
from sherate.numerics.quadrature import gauss

X0 = 1.0  # any place where neither coefficient is at an extreme
_REACH = 4.0  # the mesh's ends reflect, and heat does not get there by the times that the claims use
_GROWTH = 0.15  # a cell's width over its distance from the nearest fine place
CELLS_A_STEP = 4  # in h; the mesh then changes a variance by a few per cent, alike at every h
_FAR = 1e3  # in cell widths: past this the average of gamma over two cells is its value at their middles


def graded_nodes(fine: int, reach: int) -> Array:
    """Whole numbers from -`reach` to `reach` or so, which are consecutive near -`fine` and `fine`."""
    away = [0]
    while away[-1] < reach:
        away.append(away[-1] + max(1, round(_GROWTH * (away[-1] - 2 * CELLS_A_STEP))))
    offsets = np.array(away)
    half = np.unique(np.r_[0, fine - offsets[offsets < (1 - _GROWTH / 2) * fine], fine + offsets])
    return np.concatenate([-half[:0:-1], half])


def cell_covariance(noise: ScaleFree, edges: Array) -> Array:
    """The covariance, per unit of time, of the noise's averages over the uneven cells between `edges`."""
    widths = np.diff(edges)
    if noise.independent:
        return np.diag(1 / widths)
    beta, middles = noise.exponent, (edges[1:] + edges[:-1]) / 2
    # The mixed difference of gamma's second antiderivative is exact, but it cancels for small cells far apart.
    twice_integrated = abs(edges[:, None] - edges) ** (2 - beta) / ((1 - beta) * (2 - beta))
    areas, distance = np.outer(widths, widths), abs(middles[:, None] - middles)
    exact = -np.diff(np.diff(twice_integrated, axis=0), axis=1) / areas
    far = distance > _FAR * np.maximum.outer(widths, widths)
    return np.where(far, np.where(far, distance, 1) ** -beta, exact)


def decayed(rate: Array, time: Array | float) -> Array:
    """The integral of exp(-rate s) over 0 < s < time, which is time phi_1(rate time)."""
    return np.asarray(time * exprel(-rate * time))


@dataclass(frozen=True, eq=False)
class Modes:
    """The chain on the nodes `x`, whose cells have `widths` and whose noise has the covariance `gamma`.

    u = `shapes` c and c = `duals` u, where mode j decays at `rates[j]`.
    """

    x: Array
    widths: Array
    gamma: Array
    rates: Array
    shapes: Array
    duals: Array

    @classmethod
    def of(cls, operator: Operator, noise: ScaleFree, dx: float, fine: int = 0) -> "Modes":
        """On a mesh with cells of `dx` near the two places `fine` cells from x0."""
        x = dx * graded_nodes(fine, math.ceil(_REACH / dx))
        edges = np.r_[x[0], (x[1:] + x[:-1]) / 2, x[-1]]
        gaps, widths = np.diff(x), np.diff(edges)
        a, b = operator.a[0][0](x=X0 + x), operator.b[0](x=X0 + x)
        # The rates of jumps to the right and to the left, which give the mean b and the variance 2 a.
        right = (a[:-1] / gaps + b[:-1] * np.r_[0, gaps[:-1]] / (2 * gaps)) / widths[:-1]
        left = (a[1:] / gaps - b[1:] * np.r_[gaps[1:], 0] / (2 * gaps)) / widths[1:]
        root = np.sqrt(np.cumprod(np.r_[1, right / left]))  # of the reversible measure
        rates, vectors = eigh_tridiagonal(np.r_[right, 0] + np.r_[0, left], -np.sqrt(right * left))
        return cls(
            x, widths, cell_covariance(noise, edges), np.maximum(rates, 0), vectors / root[:, None], vectors.T * root
        )

    @cached_property
    def noise(self) -> Array:
        """N, the covariance per unit of time of the noise's coordinates."""
        return np.asarray(self.duals @ self.gamma @ self.duals.T)

    @cached_property
    def pair_rates(self) -> Array:
        return self.rates[:, None] + self.rates

    @property
    def centre(self) -> int:
        """The index of x0."""
        return self.x.size // 2

    def covariance(self, t: float) -> Array:
        """The covariance of the coordinates c(t), from c(0) = 0."""
        return np.asarray(self.noise * decayed(self.pair_rates, t))

    def variance(self, weights: Array, t: float) -> float:
        """The variance of `weights` . c(t)."""
        return float(weights @ self.covariance(t) @ weights)

    def given_centre(self, t0: float, wait: float) -> tuple[float, Array, Array]:
        """Return Var u(x0, t0), and at each node the covariance of u(., t0 + wait) with it, and its own variance."""
        here = self.shapes[self.centre]
        shared = self.shapes @ (np.exp(-self.rates * wait) * (self.covariance(t0) @ here))
        own = np.sum(self.shapes @ self.covariance(t0 + wait) * self.shapes, axis=1)
        return self.variance(here, t0), shared, own


@dataclass(frozen=True, eq=False)
class MeshWindow:
    """The window of (5) on a graded mesh, for the forward stencil of (3).

    `ball[j]` is the integral of mode j over the ball, and `residual[j]` that of L^h applied to the decaying mode.
    So A of (36) and R of (37), integrated over the window, weigh the noise of mode j at time r by

        f_j(r) = ball_j h^-2 int exp(-lam_j (s + h^2 - r)) ds   over the window's s in [r - h^2, r],
        g_j(r) = residual_j  int exp(-lam_j (s - r)) ds         over the window's s > r.
    """

    modes: Modes
    h: float
    eps: float
    t0: float
    ball: Array
    residual: Array

    @classmethod
    def of(cls, operator: Operator, noise: ScaleFree, h: float, eps: float, t0: float) -> "MeshWindow":
        """eps is rounded to a whole number of the finest cells."""
        dx = h / CELLS_A_STEP
        radius = round(eps / dx)
        modes = Modes.of(operator, noise, dx, radius)
        nodes = np.rint(modes.x / dx)

        def inside(nodes: Array) -> Array:
            return np.asarray(np.clip(radius + 0.5 - abs(nodes), 0, 1))

        def adjoint(stencil: str, cells: int) -> Array:
            """The adjoint of S^h, with h = `cells` dx, applied to the ball's indicator."""
            total = np.zeros(nodes.size)
            for coefficient, difference in operator.terms(stencil):
                for (offset,), weight in difference.taps.items():
                    source = nodes - offset * cells
                    total += (
                        weight / (cells * dx) ** difference.order * coefficient(x=X0 + dx * source) * inside(source)
                    )
            return total

        # L^h is (D_t - S) + (S - S^h) on a solution. Each bracket is small, so neither is left to cancel the other.
        # The first multiplies a decaying mode by lam (1 - phi_1(lam h^2)).
        ball, z = (modes.widths * inside(nodes)) @ modes.shapes, modes.rates * h**2
        in_space = (modes.widths * (adjoint("centred", 1) - adjoint("forward", CELLS_A_STEP))) @ modes.shapes
        return cls(modes, h, radius * dx, t0, ball, ball * modes.rates * (1 - exprel(-z)) + in_space)

    def _over_time(self, low: float, high: float) -> tuple[Array, Array]:
        """A rule for (low, high), with panels that halve toward both ends, down to the fastest mode's time."""
        count = math.ceil(math.log2(max((high - low) * self.modes.rates.max(), 2)))
        ends = np.r_[0, (high - low) * 2.0 ** -np.arange(count, 0, -1)]
        nodes, weights = (values.ravel() for values in gauss(4, ends[:-1], ends[1:]))
        return np.r_[low + nodes, high - nodes], np.r_[weights, weights]

    def _product(self, first: Array, second: Array, weights: Array) -> float:
        """The covariance of two Walsh integrals, from their weights [time, mode] on the noise."""
        return float(weights @ np.sum(first @ self.modes.noise * second, axis=1))

    def _between(self, low: Array, high: Array) -> Array:
        """The integral of exp(-lam age) over the ages from `low` to `high`, as [time, mode]."""
        low, span, rates = low[:, None], np.maximum(high - low, 0)[:, None], self.modes.rates
        return np.asarray(np.exp(-rates * low) * decayed(rates, span))

    def _f(self, r: Array) -> Array:
        """f_j at the times t0 + `r`."""
        delta = self.h**2
        return self.ball / delta * self._between(np.maximum(delta - r, 0), np.minimum(self.eps + delta - r, delta))

    def _g(self, r: Array, least: float = 0, most: float = math.inf) -> Array:
        """g_j at the times t0 + `r`, from those s for which `least` < s - r < `most`."""
        return self.residual * self._between(np.maximum(-r, least), np.minimum(self.eps - r, most))

    def _rule(self, *kinks: float) -> tuple[Array, Array]:
        """A rule for the times r - t0 between the first and the last of `kinks`."""
        pieces = [self._over_time(low, high) for low, high in pairwise(kinks)]
        nodes, weights = np.concatenate(pieces, axis=1)
        return nodes, weights

    @cached_property
    def m_sq(self) -> float:
        """The normalizer (7) or (9)."""
        r, weights = self._rule(0, self.h**2, self.eps, self.eps + self.h**2)
        return self._product(self._f(r), self._f(r), weights)

    @cached_property
    def cross(self) -> float:
        """Twice the covariance of the parts A and R, over m^2."""
        r, weights = self._rule(0, self.h**2, self.eps)
        return 2 * self._product(self._f(r), self._g(r), weights) / self.m_sq

    @cached_property
    def remainder(self) -> float:
        """The variance of the part R, over m^2."""
        r, weights = self._rule(-self.t0, 0, self.eps)
        return self._product(self._g(r), self._g(r), weights) / self.m_sq

    def split(self, lag: float) -> tuple[float, float]:
        """The variances, over m^2, of the parts of R with s - r above and below `lag`, which is below eps and t0."""
        r, weights = self._rule(-self.t0, -lag, 0, self.eps - lag, self.eps)
        old, recent = self._g(r, least=lag), self._g(r, most=lag)
        return self._product(old, old, weights) / self.m_sq, self._product(recent, recent, weights) / self.m_sq

    @cached_property
    def explained(self) -> float:
        """The squared correlation of the window sum and u(x0, t0)."""
        here, past = self.modes.shapes[self.modes.centre], self.modes.covariance(self.t0)
        covariance = (self.residual * decayed(self.modes.rates, self.eps)) @ past @ here
        return float(covariance**2 / (here @ past @ here) / (self.m_sq * (1 + self.cross + self.remainder)))

    @cached_property
    def freezing(self) -> float:
        """The variance, over m^2, of R with the factor u(z, r) - u(x0, t0) inside its integral, from r = t0 on."""
        modes, total = self.modes, 0.0
        for root, weight in zip(*gauss(6), strict=True):  # r - t0 = eps root^2, since u moves as a power of it
            r = self.eps * root**2
            start, shared, _ = modes.given_centre(self.t0, r)
            moves = modes.shapes @ modes.covariance(self.t0 + r) @ modes.shapes.T - shared - shared[:, None] + start
            kernel = self._g(np.array([r]))[0] @ modes.duals
            total += 2 * self.eps * root * weight * float(kernel @ (modes.gamma * moves) @ kernel)
        return total / self.m_sq
