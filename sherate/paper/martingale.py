"""The martingale predictor of docs/proof.md, Theorem C, for L = d_t - (1/2) d_xx and white noise:

    Y = u(x0, t0 + h^2) - int Gamma(x0, t0 + h^2; z, t0) u(z, t0) dz,        predictor = E[Y^2 | u(x0, t0)] / V,

where V is E Y^2 for sigma = 1. On a simulated field, Gamma is the scheme's own kernel over the steps in h^2.

The predictor is the mean of E[sigma^2(u(z, t0 + s)) | u(x0, t0)] under the weight Gamma^2 / V. So as h -> 0 its error
is that of `theory.limit`, for the mixture over (z, s) of the variances of u(z, t0 + s) - u(x0, t0) at sigma = 1.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d
from scipy.special import erf

from sherate._util.arrays import Array
from sherate._util.parallel import map_in_order
from sherate._util.seeds import root_seed
from sherate.model.equation import Equation
from sherate.model.model import Model
from sherate.numerics.quadrature import gauss
from sherate.paper.ledger import Run, shared
from sherate.paper.sampled import PATHS, seed_of
from sherate.paper.scheme_increments import increment_variance
from sherate.rates.density import Law
from sherate.rates.limit import Limit, diffusion_for
from sherate.rates.norms import node_sums, norms, with_each_left_out
from sherate.rates.settings import RateSettings
from sherate.rates.study import plan, run_piece
from sherate.simulation.refinement import Refinement
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import advance
from sherate.stats.jackknife import leave_one_out_means
from sherate.theory.limit import Mixture

_T0 = 0.25
_CELLS = 2  # in h
_COURANT = 0.25  # a dt / dx^2
_STEPS = round(0.5 * _CELLS**2 / _COURANT)  # in h^2


def _scheme_kernels() -> list[Array]:
    """The scheme's Gamma over 0 to _STEPS steps, each centred."""
    kernels = [np.ones(1)]
    for _ in range(_STEPS):
        kernels.append(np.convolve(kernels[-1], [_COURANT, 1 - 2 * _COURANT, _COURANT]))
    return kernels


@dataclass(frozen=True, eq=False)
class Simulated:
    """`sums[path, level, 2, node]` are the count and the total of the error's samples at each node of u.

    `additive[path left out, level]` is the mean of Y^2 / V for sigma = 1 and u(., t0) = 0. It is 1 if V is right.
    """

    h: Array
    sums: Array
    additive: Array

    def errors(self, p: float) -> tuple[Array, Array]:
        """The L^p error at each level, and the same [path left out, level]."""
        totals = with_each_left_out(self.sums)
        found = norms(totals[:, :, 0], totals[:, :, 1], p)
        return found.value, found.leave_one_out


def _scores(u: Array) -> Array:
    """A score from -3 to 3 that crowds the nodes round u = 0, where a kink puts the error in a layer sqrt(h) wide."""
    return np.asarray(np.clip(0.8 * np.arcsinh(8 * u), -3, 3))


def _one_level(equation: Equation, h: float, sites: int, seed: int, threads: int | None) -> tuple[Array, Array]:
    dx, dt, kernels = h / _CELLS, h**2 / _STEPS, _scheme_kernels()
    variance = dt / dx * sum(kernel @ kernel for kernel in kernels[:-1])
    refinement = Refinement(equation, _T0, dx, reach=_STEPS * dx, span=h**2, sites=sites)
    schemes, additive = refinement.schemes(equation), Scheme(equation.with_sigma(1), refinement.grid)

    def one_path(path: int) -> tuple[Array, float]:
        # Two things cut the variance and leave the mean given u(., t0) alone: the mean over opposite noises, and a
        # twin with sigma = 1 on the same noise, whose square stands in for the 1 that multiplies sigma^2(u).
        frame, noise = refinement.run(schemes, seed, path)
        pair = [Solution(schemes[-1], frame, _T0, sign=sign) for sign in (1, -1)]
        twin = Solution(additive, np.zeros(frame.shape), _T0)
        advance([*pair, twin], noise, dt, _STEPS)
        expected = convolve1d(frame, kernels[-1], mode="wrap")
        predictor = np.mean([(solution.frame - expected) ** 2 for solution in pair], axis=0) / variance
        unit = twin.frame**2 / variance
        return node_sums(_scores(frame), [predictor - equation.sigma(frame) ** 2 * unit]), float(unit.mean())

    sums, units = zip(*map_in_order(one_path, range(PATHS), threads), strict=True)
    return np.array(sums), np.array(units)


@shared
def simulated(sigma: str, levels: tuple[int, ...], sites: int, run: Run) -> Simulated:
    """Apply the predictor at h = 2^-level to paths from u0 = 0, with at least `sites` anchors a path."""
    equation, key = Equation.of(Model(sigma)), len(sigma)  # the key gives the claim's two sigmas different noise
    found = [
        _one_level(equation, 2.0**-level, sites, root_seed(seed_of(run, 5, key, level)), run.threads)
        for level in levels
    ]
    sums, units = (np.stack(arrays, axis=1) for arrays in zip(*found, strict=True))
    return Simulated(2.0 ** -np.array(levels), sums, leave_one_out_means(units))


def _continuum_points() -> tuple[Array, Array, Array]:
    """The weights Gamma^2 of points (z, s), and their variances over h and times over h^2.

    With tau = h^2 - s, sqrt(tau) / h is uniform under the weight, and z is normal with the variance tau / 2. The
    variance at (z, s) is the mean of |z + sqrt(s) Z| for a standard normal Z.
    """
    (root, root_weights), (score, score_weights) = gauss(32), gauss(32, 0.0, 6.0)
    z, s = np.outer(root, score) / math.sqrt(2), np.outer(1 - root**2, np.ones(score.size))
    variances = np.sqrt(2 * s / math.pi) * np.exp(-(z**2) / (2 * s)) + z * erf(z / np.sqrt(2 * s))
    return np.outer(root_weights, score_weights * np.exp(-(score**2) / 2)).ravel(), variances.ravel(), s.ravel()


def _lattice_points() -> tuple[Array, Array, Array]:
    """The same for the scheme, whose noise takes sigma from the start of each step."""
    unit = _CELLS / _STEPS  # dt / dx, over h
    weights, variances, times = np.transpose(
        [
            (weight**2, unit * increment_variance(_COURANT, cells=cells, steps=step), step / _STEPS)
            for step, kernel in enumerate(reversed(_scheme_kernels()[:-1]))
            for cells, weight in enumerate(kernel, start=-(len(kernel) // 2))
        ]
    )
    return weights, variances, times


@dataclass(frozen=True, eq=False)
class InTheLimit:
    """The error over sqrt(h), `scaled[estimate, level, node]`, and the probability `mass[estimate, node]` of each node.

    The first estimate of the density of u uses every path, and each of the others leaves a group out.
    """

    h: Array
    scaled: Array
    mass: Array

    def errors(self, p: float) -> tuple[Array, Array]:
        """The L^p error at each level, and the same [group left out, level]."""
        found = np.sqrt(self.h) * np.sum(self.mass[:, None] * abs(self.scaled) ** p, -1) ** (1 / p)
        return found[0], found[1:]


@shared
def in_the_limit(sigma: str, levels: tuple[int, ...], run: Run, *, on_lattice: bool) -> InTheLimit:
    """The limit formula's error at h = 2^-level, for the continuum or for the lattice of `simulated`."""
    weights, variances, times = _lattice_points() if on_lattice else _continuum_points()
    h, mixture = 2.0 ** -np.array(levels), Mixture(weights / weights.sum(), variances / variances.max(), times)
    # A high power of the error picks out its peak at a kink, so the mesh is 8 times finer there than the layer needs.
    diffusion = diffusion_for(_law(sigma, run), variances.max() * h.min() / 64)
    error = diffusion.change(mixture.polynomials, variances.max() * h, h**2)
    return InTheLimit(h, error / np.sqrt(h)[:, None], diffusion.mass)


@shared
def _law(sigma: str, run: Run) -> Law:
    work = plan(RateSettings(sigma, route="limit", t0=_T0, seed=run.seed), seconds=20 if run.full else 5)
    assert isinstance(work.route, Limit)
    return work.route.laws([run_piece(work, index) for index in range(work.pieces)])[0]
