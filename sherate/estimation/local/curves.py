"""Stage 5, the curves and their bands: f(u) from the classes' means, and sigma^2(u) from their variances.

Each curve is a natural spline whose values at its nodes have a Gaussian-process prior (`stats.smoothing`), and is
fitted through the mixing matrix M, which undoes the blur. A band adds to the posterior's covariance one *allowance* for
each correction that was made on the way: a shift of the curve, by class, that counts as one standard deviation.
"""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from sherate._util.arrays import Array
from sherate.estimation.local.moments import BINS, Moments
from sherate.stats.smoothing import Posterior, posterior, prior_shapes

LEAST_BEYOND = 30  # points outside the outermost nodes
UNSURE = 0.25  # the share of a first-order correction that counts as one standard deviation
_BAND_DRAWS = 4000  # simulated errors of the curve, whose maxima give the simultaneous band's critical value
_ROUGH_LENGTH = 0.2  # of the nodes' range
_MOST_STEP = 1.5  # in log sigma^2: a longer step of Fisher scoring may overshoot
_SETTLED = 0.3  # standard errors: Fisher scoring ends when no node moves further


@dataclass(frozen=True, eq=False)
class Spline:
    """Natural cubic splines on `nodes`, which are even in the bins' number, `places`."""

    places: Array
    nodes: Array
    cardinal: CubicSpline

    @classmethod
    def over(cls, edges: Array, counts: Array, size: int) -> "Spline":
        places = np.linspace(*trimmed(counts, LEAST_BEYOND), size)
        nodes = np.interp(places, np.arange(BINS + 1), edges)
        return cls(places, nodes, CubicSpline(nodes, np.eye(size), bc_type="natural"))

    def __call__(self, y: Array) -> Array:
        """The weights of the nodes' values. Past the ends the spline goes straight for a tenth of its range."""
        inside = np.clip(y, self.nodes[0], self.nodes[-1])
        beyond = np.clip(y - inside, *np.ptp(self.nodes) * np.r_[-0.1, 0.1])
        return np.asarray(self.cardinal(inside) + self.cardinal(inside, 1) * beyond[:, None])


@dataclass(frozen=True, eq=False)
class Curve:
    """A fitted function of y. `allowances` [class, source] are given at the classes' means, `y`."""

    spline: Spline
    fit: Posterior
    y: Array
    allowances: Array

    def __call__(self, y: Array) -> Array:
        return np.asarray(self.spline(y) @ self.fit.mean)

    def slope(self, y: Array) -> Array:
        return np.asarray(self.spline.cardinal(np.clip(y, *self.spline.nodes[[0, -1]]), 1) @ self.fit.mean)

    def allowing(self, *allowances: Array) -> "Curve":
        return dataclasses.replace(self, allowances=np.column_stack([self.allowances, *allowances]))

    def half_width(self, y: Array, confidence: float) -> Array:
        """That of the pointwise band."""
        return np.asarray(
            special.ndtri((1 + confidence) / 2) * np.linalg.norm(self._roots(y, self.fit.covariance), axis=1)
        )

    def simultaneous_half_width(self, y: Array, over: Array, confidence: float, rng: np.random.Generator) -> Array:
        """That of a band which holds at all the points `over` at once."""
        roots = self._roots(over, self.fit.cautious_covariance)
        draws = roots @ rng.standard_normal((roots.shape[1], _BAND_DRAWS)) / np.linalg.norm(roots, axis=1)[:, None]
        errors = np.linalg.norm(self._roots(y, self.fit.cautious_covariance), axis=1)
        critical = np.quantile(np.abs(draws).max(0), confidence)
        return np.asarray(np.maximum(self.half_width(y, confidence), critical * errors))

    def _roots(self, y: Array, covariance: Array) -> Array:
        """The curve's error as a sum over independent standard normals, [y, term]."""
        allowances = [np.interp(y, self.y, column) for column in self.allowances.T]
        return np.column_stack([self.spline(y) @ matrix_root(covariance), *allowances])


def matrix_root(covariance: Array) -> Array:
    sizes, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(np.maximum(sizes, 0)))


def trimmed(counts: Array, beyond: float) -> tuple[int, int]:
    """The outermost edges of the bins that have `beyond` of the `counts` outside them."""
    below = np.r_[0, np.cumsum(counts)]
    last = max(1, int(np.searchsorted(below, below[-1] - beyond, side="right")) - 1)
    return min(int(np.searchsorted(below, beyond)), last - 1), last


def fit_linear(spline: Spline, design: Array, scores: Array) -> Posterior:
    """The smooth g for which `design` @ g(the nodes) matches `scores`, whose errors are standard normal."""
    # The priors' amplitudes are relative to `size`, a rough scale of g.
    size = float(np.linalg.norm(scores) / np.linalg.norm(design, 2) / math.sqrt(spline.nodes.size)) * 3
    centred = 2 * (spline.nodes - spline.nodes.mean()) / np.ptp(spline.nodes)
    cubic = (1 + np.outer(centred, centred)) ** 3  # a reaction is apt to grow where the data end
    fit = posterior(
        design * size, scores, [shape + cubic for shape in prior_shapes([spline.nodes], lengths=[0.2, 0.4, 0.8, 1.6])]
    )
    return Posterior(fit.mean * size, fit.covariance * size**2, fit.cautious_covariance * size**2, fit.freedom, [])


def fit_logarithm(
    spline: Spline, moments: Moments, mixing: Array, y: Array, squares: Array, floor: Array, errors: Array
) -> Posterior:
    """The g for which `mixing` @ exp(g) + `floor` matches `squares`, with relative `errors`, by Fisher scoring."""
    basis = spline(moments.centres)

    def improved(values: Array, priors: list[Array]) -> Posterior:
        level = np.exp(np.clip(basis @ values, -100, 100))
        expected = mixing @ level + floor
        weights = 1 / (np.maximum(expected, squares / 3) * errors)  # a class far above the curve counts for less
        slopes = mixing * level @ basis
        return posterior(slopes * weights[:, None], (squares - expected + slopes @ values) * weights, priors)

    values = np.interp(spline.nodes, y, np.log(np.maximum(squares - floor, 0.1 * squares) / mixing.sum(1)))
    shapes = prior_shapes([spline.nodes, spline.places])
    # One rough prior brings the fit close. Then all are tried once, and the fit settles under those that kept weight.
    priors = prior_shapes([spline.nodes], lengths=[_ROUGH_LENGTH])[:1]
    for search in (True, False):
        for _ in range(12):
            fit = improved(values, priors)
            step = fit.mean - values
            values = values + step / max(1, np.abs(step).max() / _MOST_STEP)
            if np.abs(step / np.sqrt(np.abs(np.diag(fit.covariance)) + 1e-12)).max() < _SETTLED:
                break
        if search:
            fit = improved(values, shapes)
            values, priors = values + np.clip(fit.mean - values, -_MOST_STEP, _MOST_STEP), fit.priors
    return dataclasses.replace(fit, mean=values)  # the same, unless a forced fit has not settled


def whitening(shifts: Array, rough: float) -> Array:
    """The matrix that makes scores standard normal again, when they may also be moved by the `shifts` [score, source].

    The shape of an allowance is only roughly known, so a part of the size `rough` may move any of the smoother scores.
    """
    variances = 1 + (UNSURE * rough / np.arange(1, len(shifts) + 1)) ** 2
    return np.asarray(np.linalg.inv(np.linalg.cholesky(np.diag(variances) + shifts @ shifts.T)))


def p_value(scores: Array) -> float:
    """That the `scores` are standard normal: chi-squared tests on the first 1, 2, 4, ..., with Bonferroni's bound."""
    sizes = 2 ** np.arange(int(math.log2(scores.size)) + 1)
    return float(min(1, sizes.size * special.chdtrc(sizes, np.cumsum(scores**2)[sizes - 1]).min()))
