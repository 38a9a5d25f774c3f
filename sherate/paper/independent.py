"""The predictor's formulas, written a second time, straight from the paper.

This is a deliberately independent check. It shares no stencil, window, spectrum or quadrature with the code that it
checks, so one mistake cannot sit on both sides of a comparison. It is slow, and serves only moderate h.

    S^h f = sum_ij a_ij D_ij f + sum_i b_i D_i f           the differences of (3), or the centred ones of (17)
    L^h f = (f(x, t + h^2) - f(x, t)) / h^2 - S^h f
    X     = the integral of L^h u over |x - x0| < eps and t0 < t < t0 + eps

With constant coefficients and sigma = 1, the mode exp(i xi . x) of u decays at the rate lambda = xi . a xi - i b . xi.
The noise that it gets at time r enters X with a weight K(xi, r), so

    E X^2 = (2 pi)^-d  int  gamma^(xi) |ball^(xi)|^2  int |K(xi, r)|^2 dr  dxi,        ^ being the Fourier transform.
"""

import math
from collections.abc import Callable
from itertools import pairwise, product

import numpy as np
from scipy.special import jv, roots_sh_jacobi, roots_sh_legendre

from sherate._util.arrays import Array
from sherate.model.grid import AXIS_NAMES
from sherate.model.operator import Operator

Function = Callable[[Array, Array | float], Array]  # of x[..., axis] and t

_NODES = 16  # of each Gauss rule
_PERIODS = 16  # of the ball's transform; the integrand then falls like k^-6, and the rest is under 1e-6


def space_part(f: Function, operator: Operator, h: float, stencil: str) -> Function:
    """Return S^h f."""
    steps = h * np.eye(operator.dim)

    def first(g: Function, i: int) -> Function:
        if stencil == "forward":
            return lambda x, t: (g(x + steps[i], t) - g(x, t)) / h
        return lambda x, t: (g(x + steps[i], t) - g(x - steps[i], t)) / (2 * h)

    def second(i: int, j: int) -> Function:
        if stencil == "centred" and i == j:
            return lambda x, t: (f(x - steps[i], t) - 2 * f(x, t) + f(x + steps[i], t)) / h**2
        return first(first(f, j), i)

    def applied(x: Array, t: Array | float) -> Array:
        where, axes = {**dict(zip(AXIS_NAMES, np.moveaxis(x, -1, 0), strict=False)), "t": t}, range(operator.dim)
        diffusion = sum(operator.a[i][j](**where) * second(i, j)(x, t) for i, j in product(axes, axes))
        return np.asarray(diffusion + sum(operator.b[i](**where) * first(f, i)(x, t) for i in axes))

    return applied


def window_integral(
    f: Function, operator: Operator, h: float, eps: float, stencil: str, x0: Array, t0: float
) -> complex:
    """Return X for a smooth function `f` in place of u, on the line or in the plane."""
    nodes, weights = roots_sh_legendre(_NODES)
    directions, solid_angle = _directions(operator.dim)
    x = x0 + eps * nodes[:, None, None] * directions  # [radius, direction, axis]
    t = t0 + eps * nodes[:, None, None]  # [time, 1, 1]
    integrand = (f(x, t + h**2) - f(x, t)) / h**2 - space_part(f, operator, h, stencil)(x, t)
    in_radius = eps * weights * (eps * nodes) ** (operator.dim - 1)
    return complex(solid_angle * np.einsum("trd,t,r->", integrand, eps * weights, in_radius))


def window_variances(
    operator: Operator, beta: float | None, h: float, eps: float, stencil: str, t0: float
) -> tuple[float, float]:
    """Return E X^2 and the normalizer m^2 of (7) or (9), for sigma = 1, u0 = 0 and constant coefficients.

    m^2 is the variance of the part of X that is due to the noise within each time step h^2.
    """
    dim, delta = operator.dim, h * h
    k, k_weights = _wavenumbers(eps, beta, dim)
    directions, solid_angle = _directions(dim)
    xi = k[:, None, None] * directions  # [wavenumber, direction, axis]
    a, b = np.array([[entry.value for entry in row] for row in operator.a]), [entry.value for entry in operator.b]
    rate = (np.einsum("kdi,ij,kdj->kd", xi, a, xi) - 1j * xi @ b)[..., None]
    symbol = space_part(lambda x, _: np.exp(1j * xi @ x), operator, h, stencil)(np.zeros(dim), 0.0)[..., None]

    # A fast mode's K changes only just before each edge, so the nodes crowd there.
    nodes, weights = roots_sh_legendre(2 * _NODES)
    stretches = list(pairwise([-t0, 0, delta, eps, eps + delta]))
    r = np.concatenate([end - (end - start) * nodes**4 for start, end in stretches])
    r_weights = np.concatenate([(end - start) * 4 * nodes**3 * weights for start, end in stretches])

    def felt(start: float, end: float) -> Array:
        """The integral of exp(-lambda (s - r)) over the times s after r, from `start` to `end`."""
        first = np.maximum(start, r)
        return np.asarray(np.exp(-rate * (first - r)) * -np.expm1(-rate * np.maximum(end - first, 0)) / rate)

    later, earlier = felt(delta, delta + eps), felt(0, eps)
    kernels = (later - earlier) / delta - symbol * earlier, (later - np.exp(-rate * delta) * earlier) / delta
    ball_sq = (2 * math.pi * eps / k) ** dim * jv(dim / 2, eps * k) ** 2
    whole, fresh = (np.einsum("kdr,k,r->", abs(kernel) ** 2, k_weights * ball_sq, r_weights) for kernel in kernels)
    return float(whole * solid_angle / (2 * math.pi) ** dim), float(fresh * solid_angle / (2 * math.pi) ** dim)


def cell_covariance(beta: float | None, lag: tuple[int, ...], dx: float) -> float:
    """Return the mean of gamma(x - y) over two cells that are `lag` cells apart, on the line or in the plane.

    In units of dx, x - y has the density prod_i max(1 - |z_i - lag_i|, 0). It is integrated along rays from the
    singularity at 0.
    """
    if beta is None:
        return (not any(lag)) / dx ** len(lag)
    dim, rays = len(lag), 2000
    directions, solid_angle = _directions(dim, rays)
    radius = np.linspace(0, math.hypot(*lag) + math.sqrt(dim), rays)
    shells = np.diff(radius ** (dim - beta)) / (dim - beta)
    middles = (radius[1:] + radius[:-1])[:, None] / 2
    density = math.prod(np.maximum(1 - abs(middles * directions[:, i] - lag[i]), 0) for i in range(dim))
    return float(solid_angle * np.sum(shells @ density) / dx**beta)


def _directions(dim: int, count: int = 2 * _NODES) -> tuple[Array, float]:
    """Unit vectors [direction, axis] spread evenly, and the solid angle that each stands for."""
    if dim == 1:
        return np.array([[1.0], [-1.0]]), 1.0
    angles = 2 * math.pi * (np.arange(count) + 0.5) / count
    return np.column_stack([np.cos(angles), np.sin(angles)]), 2 * math.pi / count


def _wavenumbers(eps: float, beta: float | None, dim: int) -> tuple[Array, Array]:
    """Nodes k and weights for the measure gamma^(k) k^(d - 1) dk, which is a constant times k^(beta - 1) dk."""
    power, constant = 1.0, 1.0
    if beta is not None:
        power = beta
        constant = math.pi ** (dim / 2) * 2 ** (dim - beta) * math.gamma((dim - beta) / 2) / math.gamma(beta / 2)
    width = math.pi / eps
    near, near_weights = roots_sh_jacobi(_NODES, power, power)
    nodes, weights = roots_sh_legendre(_NODES // 2)
    far = np.add.outer(np.arange(1, _PERIODS), nodes)
    k_weights = np.r_[near_weights, (weights * far ** (power - 1)).ravel()]
    return width * np.r_[near, far.ravel()], constant * width**power * k_weights
