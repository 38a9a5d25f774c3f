"""The smoothing part of the error as h -> 0, for any sigma: a diffusion of g = sigma^2 along u.

In a short time s, u(x0, .) moves by sigma(u) times a Gaussian of variance V(s), while the density q of u(x0, t0)
changes only at the smaller order s. The one diffusion on a line that has that variance and keeps q is exp(V G / 2), so

    E[g(u(x0, t0 + s)) | u(x0, t0) = v]  ~  exp(V(s) G / 2) (g + s w g') (v),        G f = (g q f')' / q.

w is the velocity of the quantiles of u, d_t q + (w q)' = 0. The smoothing error is the mean of this over the window,
less g(v). With the diffusivity a frozen at (x0, t0), and the noise's exponent beta (1 for white noise),

    V(s) = int_0^s E gamma(sqrt(2 a r) Z) dr = kappa s^(1 - beta/2),        Z standard normal in R^d.

The argument is formal. It leaves out terms of order V^2, which for white noise are as large as the term in w. If the
anchors x0 have different kappa, G f = (c g q f')' / q, where c(v) = E[kappa | u = v] / E kappa.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import exprel, roots_sh_legendre

from sherate._util.arrays import Array
from sherate.model.noise import ScaleFree
from sherate.numerics.jit import kernel
from sherate.theory.limit_mesh import Mesh

# A function of V G is applied as a polynomial in the resolvent (1 - _POLE V G / 2)^-1, whose spectrum is in (0, 1].
# This degree and pole reproduce the window's mean to 1e-4 of its value, on every mode.
_DEGREE, _POLE = 8, 0.15
_LOG_STEP = 0.5  # of the trapezoid rule in `variance_rate`, whose error is about exp(-pi^2 / step)


def variance_rate(noise: ScaleFree, eigenvalues: Array) -> Array:
    """Return kappa = V(s) / s^(1 - beta/2) for diffusivities with these `eigenvalues[..., direction]`.

    For white noise it is 1 / sqrt(pi a). In general it is c Gamma(beta/2) / (2 - beta) times the mean over directions e
    of (e.a e)^(-beta/2), where c is the noise's radial constant.
    """
    half, dim = noise.exponent / 2, noise.dim
    mean = eigenvalues.mean(-1, keepdims=True)
    # E (Z.a Z)^-b = int r^b prod_i (1 + 2 r a_i)^(-1/2) dlog(r) / Gamma(b); the isotropic integrand is taken off.
    r = np.exp(np.arange(-40, 80, _LOG_STEP))
    excess = np.prod(1 + 2 * r[:, None] * (eigenvalues / mean)[..., None, :], -1) ** -0.5 - (1 + 2 * r) ** (-dim / 2)
    isotropic = 2**-half * math.gamma(half) * math.gamma(dim / 2 - half) / math.gamma(dim / 2) if dim > 1 else math.inf
    directions = mean[..., 0] ** -half * (1 + _LOG_STEP * (excess @ r**half) / isotropic)
    return np.asarray(noise.radial_constant() * math.gamma(half) / (2 - 2 * half) * directions)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mean over times s: their `weights`, and V(s) and s as shares of the largest."""

    weights: Array
    variances: Array
    times: Array

    @property
    def polynomials(self) -> Array:
        """The mean of (exp(V G / 2) - 1) / (V_max G / 2), and that of s exp(V G / 2), in the resolvent R.

        The result is [2, k], the coefficients of R^(k + 1).
        """

        def on_modes(resolvent: Array, term: int) -> Array:
            """The mean on a mode where the resolvent has this value, so that V_max G / 2 = (1 - 1 / value) / pole."""
            exponent = -np.outer((1 / resolvent - 1) / _POLE, self.variances)
            terms = self.variances * exprel(exponent) if term == 0 else self.times * np.exp(exponent)
            return np.asarray(terms @ self.weights / resolvent)  # so that stiff modes keep their relative accuracy

        fits = [Chebyshev.interpolate(on_modes, _DEGREE, [0, 1], args=(term,)) for term in (0, 1)]
        series = [fit.convert(kind=Polynomial).coef for fit in fits]  # which drops any zeros at the top
        return np.array([np.pad(one, (0, _DEGREE + 1 - one.size)) for one in series])


@cache
def window_polynomials(noise: ScaleFree) -> Array:
    """The `polynomials` of the uniform mean over a window. The nodes are s = r^4, to follow the stiff modes."""
    roots, weights = roots_sh_legendre(64)
    return Mixture(4 * roots**3 * weights, roots ** (4 - 2 * noise.exponent), roots**4).polynomials


@dataclass(frozen=True, eq=False)
class Diffusion:
    """G on a `mesh`, for several estimates of the law at once. Each array is [estimate, node].

    `density` is q, `diffusivity` is c g, `log_slope` is (log(c g q))' and `velocity` is w.
    """

    mesh: Mesh
    density: Array
    diffusivity: Array
    log_slope: Array
    velocity: Array

    @property
    def mass(self) -> Array:
        """The probability of each node's cell."""
        mass = self.density * self.mesh.widths
        return np.asarray(mass / mass.sum(-1, keepdims=True))

    def change(self, polynomials: Array, variances: Array, durations: Array) -> Array:
        """Return the smoothing error [estimate, level, node] of a `Mixture` with these largest V and s at each level.

        G g is taken from the mesh's derivatives, not from differences of g. So the mesh's ends, through which the
        error itself does not flow, do not act as kinks of g.
        """
        mesh, conductivity = self.mesh, self.diffusivity * self.density
        # Finite volumes: mass_i (G f)_i = flow_i (f_(i+1) - f_i) - flow_(i-1) (f_i - f_(i-1)).
        flow = (conductivity[:, 1:] + conductivity[:, :-1]) / (2 * mesh.gaps)
        diffused = self.diffusivity * (mesh.curvature + mesh.slope * self.log_slope)  # G g
        sources = np.stack([diffused, self.velocity * mesh.slope])
        scaled = np.stack([variances / 2, durations], -1)[..., None] * polynomials  # [level, source, power]
        result = np.zeros((len(variances), mesh.u.size, len(flow)))
        mass, flow, sources = (
            np.moveaxis(values, -2, -1).copy() for values in (self.density * mesh.widths, flow, sources)
        )
        _apply_polynomials(mass, flow, sources, _POLE * variances / 2, scaled, result)
        return np.moveaxis(result, -1, 0)


@kernel
def _apply_polynomials(mass: Array, flow: Array, sources: Array, steps: Array, weights: Array, result: Array) -> None:
    """result[level] = sum_jk weights[level, j, k] R^(k + 1) sources[j], with R = (1 - steps[level] G)^-1, by Horner.

    The last axis is the estimate. Each R is a tridiagonal solve by the Thomas algorithm. Its elimination carries each
    row's excess over its flows rather than its diagonal, in which a very narrow cell's mass would be lost to rounding.
    """
    nodes, count = mass.shape
    passed, inverse, excess = np.zeros((nodes, count)), np.empty((nodes, count)), np.empty(count)
    for level in range(len(steps)):
        values = result[level]
        excess[:] = mass[0]
        for i in range(nodes - 1):
            for e in range(count):
                inverse[i, e] = 1 / (excess[e] + steps[level] * flow[i, e])
                passed[i, e] = steps[level] * flow[i, e] * inverse[i, e]
                excess[e] = mass[i + 1, e] + passed[i, e] * excess[e]
        inverse[-1] = 1 / excess
        for power in range(weights.shape[2] - 1, -1, -1):
            first, second = weights[level, 0, power], weights[level, 1, power]
            for i in range(nodes):
                for e in range(count):
                    values[i, e] = mass[i, e] * (values[i, e] + first * sources[0, i, e] + second * sources[1, i, e])
            for i in range(1, nodes):
                for e in range(count):
                    values[i, e] += passed[i - 1, e] * values[i - 1, e]
            values[-1] *= inverse[-1]
            for i in range(nodes - 2, -1, -1):
                for e in range(count):
                    values[i, e] = inverse[i, e] * values[i, e] + passed[i, e] * values[i + 1, e]
