"""The law of u(x0, t0), fitted to histograms from independent groups of paths.

With q the density and g = sigma^2, the product g q is smooth even where sigma has a kink. So log(g q) is a cubic
spline, fitted by Poisson regression, with n^(1/5) spans for n independent samples. Beyond the range that the groups
reach, q is continued as a normal density. Every fit is repeated without each group, for the jackknife. The number of
spans is not chosen from the data, since the jackknife would not see the scatter that the choice adds.

The model for the count in a bin of width du, and the velocity w of the quantiles, are

    count ~ Poisson(exp(spline(u)) du / g(u)),        w q = -d_t P(u(x0, t) < u).

An axis called `estimate` has the fit to all the groups first, and then the fit without each group.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtr, ndtri

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.rates.histograms import INTERVAL, Histograms
from sherate.rates.norms import with_each_left_out
from sherate.theory.limit import Diffusion
from sherate.theory.limit_mesh import Mesh, Profile, profile

_LEAST_TAIL = 2e-5  # the share of the samples that is left out of the fit at each end
_TAIL_REACH = 3  # the tails end this many times as far from the median as the fit does: about 12 standard deviations
_NEWTON_STEPS = 8
_RIDGE = 1e-9  # keeps a coefficient finite when leaving a group out empties its bins
_LEAST_SIGMA = 1e-3  # of its median. Nearer to 0 than this, sigma is taken to vanish
_LARGEST_HEAP = 0.05  # the share of the samples in one of 2048 bins; a smooth density has about 0.002
_INSTEAD = "use route isometry or direct, which simulate the error itself"


@dataclass(frozen=True, eq=False)
class Law:
    """The law on one lattice. Each spline has a value for the whole sample, then one with each group left out.

    `log_conductivity` is log(g q) up to a constant, `classes` the probability of each class of anchors given u, and
    `velocity` is w / g, where w is the velocity of the quantiles.
    """

    histograms: Histograms
    scores: Array  # evenly spaced normal scores, over the range of the fit,
    quantiles: Array  # and u at each
    log_conductivity: BSpline
    classes: BSpline
    velocity: BSpline

    @property
    def range(self) -> tuple[float, float]:
        return float(self.quantiles[0]), float(self.quantiles[-1])

    @property
    def median(self) -> float:
        return float(np.interp(0, self.scores, self.quantiles))

    @cached_property
    def profile(self) -> Profile:
        """sigma^2 over the fit and its tails. It is refused unless the limit formula applies to it."""
        sigma, (low, high) = self.histograms.equation.sigma, self.range
        # The nodes are edges of the bins, which no seed changes. So neither does the mesh add to the sampling error.
        nodes = self.histograms.edges[::2]
        left, right = self._tail(low, nodes[nodes < low][::-1]), self._tail(high, nodes[nodes > high])
        sampled = nodes[(low <= nodes) & (nodes <= high)]
        found = profile(sigma, np.r_[left[::-1], sampled, right], self.histograms.spread)
        inside = found.u[(low <= found.u) & (found.u <= high)]
        _require_nonzero(inside, sigma(inside))
        for point in found.singular:
            if not point.lipschitz and low <= point.place <= high:
                raise InputError(
                    f"sigma is not Lipschitz at u = {point.place:z.4f}, as the theorems and the limit route require; "
                    f"smooth it there, or {_INSTEAD}."
                )
        return found

    def _tail(self, edge: float, nodes: Array) -> Array:
        """Of the `nodes` that lead away from `edge`, those within the tail's reach where sigma is defined."""
        nodes = nodes[abs(nodes - self.median) < _TAIL_REACH * abs(edge - self.median)]
        with suppress(InputError):  # a Python function may raise where u never goes
            return np.asarray(nodes[np.logical_and.accumulate(abs(self.histograms.equation.sigma(nodes)) < 1e60)])
        return nodes[:0]

    def class_probabilities(self, u: Array) -> Array:
        """[estimate, node, class]."""
        return np.moveaxis(self.classes(np.clip(u, *self.range)), 0, 1)

    def diffusion(self, mesh: Mesh) -> Diffusion:
        """The generator G of `theory.limit` for this law. Beyond the fit's range, the splines keep their end values."""
        sigma, frozen = self.histograms.equation.sigma, self.histograms.frozen
        nearest, g = np.clip(mesh.u, *self.range), sigma(mesh.u) ** 2
        g_nearest, beyond = sigma(nearest) ** 2, nearest != mesh.u
        # Each tail is that of the normal law which has the same median, and the same probability beyond the edge.
        edge_score = np.where(mesh.u < self.median, self.scores[0], self.scores[-1])
        per_unit = np.divide(edge_score, nearest - self.median, out=np.zeros(g.size), where=beyond)
        score = per_unit * (mesh.u - self.median)
        log_density = self.log_conductivity(nearest).T - np.log(g_nearest) - beyond * (score**2 - edge_score**2) / 2
        tail_slope = np.divide(mesh.slope, g, out=np.zeros(g.size), where=g > 0) - per_unit * score
        kappa = np.clip(self.class_probabilities(mesh.u) @ frozen.kappas, frozen.kappas[0], frozen.kappas[-1])
        kappa_slope = (self.classes(nearest, 1) @ frozen.kappas).T
        return Diffusion(
            mesh,
            density=np.exp(np.maximum(log_density - log_density.max(), -200)),
            diffusivity=g * kappa / frozen.kappa,
            log_slope=np.where(beyond, tail_slope, self.log_conductivity(nearest, 1).T + kappa_slope / kappa),
            velocity=self.velocity(nearest).T * g_nearest,
        )


def fit_law(histograms: Histograms, counts: Array, independent: float) -> Law:
    """Fit one lattice's `counts[group, row, bin]`, with the rows of `Histograms.counts`.

    They are worth about this many `independent` samples.
    """
    edges, sigma, now = histograms.edges, histograms.equation.sigma, counts[:, 1:].sum(1)
    below = np.r_[0, np.cumsum(now.sum(0))] / now.sum()
    _require_no_heap(edges, below)
    bins = _fitted_bins(now, below)  # a slice of the bins, and of their edges
    scores = np.linspace(ndtri(below[bins][0]), ndtri(below[bins][-1]), 241)
    quantiles = np.interp(ndtr(scores), below, edges)
    quantiles[[0, -1]] = edges[bins][[0, -1]]
    u, widths = (edges[1:] + edges[:-1])[bins] / 2, np.diff(edges)[bins]
    _require_nonzero(u, sigma(u))
    g, totals = sigma(u) ** 2, with_each_left_out(now[:, bins])

    def knots(spans: int) -> Array:
        return np.pad(np.interp(np.linspace(scores[0], scores[-1], spans + 1), scores, quantiles), 3, "edge")

    spans = max(round(independent ** (1 / 5)), 2)
    spline = _poisson_spline(knots(spans), u, totals, np.log(widths / g))

    # w / g and the classes' probabilities are fitted by least squares over the samples, on few knots.
    flux = -(np.cumsum(counts[:, 0], -1) - counts[:, 0] / 2)[:, bins] * widths / (2 * INTERVAL * histograms.t0)
    sums = with_each_left_out(np.concatenate([(flux / g)[:, None], counts[:, 1:, bins]], 1))
    few = knots(min(spans, 4))
    design = BSpline.design_matrix(u, few, 3).toarray()
    gram = _gram(design, totals)
    coefficients = np.linalg.solve(gram, (sums @ design).swapaxes(1, 2)).swapaxes(0, 1)  # [basis, estimate, row]
    classes, velocity = BSpline(few, coefficients[..., 1:], 3), BSpline(few, coefficients[..., 0], 3)
    return Law(histograms, scores, quantiles, spline, classes, velocity)


def _require_no_heap(edges: Array, below: Array) -> None:
    if (heap := np.diff(below)[1:-1]).max() > _LARGEST_HEAP:
        raise InputError(
            f"{heap.max():.0%} of the values of u(x0, t0) are nearly {edges[heap.argmax() + 1]:.4g}, so it has "
            f"no smooth density, which the limit route needs; {_INSTEAD}."
        )


def _fitted_bins(counts: Array, below: Array) -> slice:
    """The bins that half of the groups reach, short of the outermost two, which hold all beyond them.

    `counts` is [group, bin], and `below` the share of the samples below each edge.
    """
    first = max(int(np.median((counts > 0).argmax(1))), int(np.searchsorted(below, _LEAST_TAIL)), 1)
    unreached = max(int(np.median((counts[:, ::-1] > 0).argmax(1))), int(np.sum(below > 1 - _LEAST_TAIL)), 1)
    return slice(first, -unreached)


def _poisson_spline(knots: Array, u: Array, counts: Array, offset: Array) -> BSpline:
    """Fit counts[estimate, bin] ~ exp(spline(u) + offset) by Newton's method."""
    design = BSpline.design_matrix(u, knots, 3).toarray()
    # Thin bins at the ends are averaged with their neighbours for a first guess.
    guess = np.log((counts[0] @ design + 0.5) / (np.exp(offset) @ design + 1e-300))[None]
    for rows, steps in ((counts[:1], 4 * _NEWTON_STEPS), (counts, _NEWTON_STEPS)):  # the others start from the first
        for _ in range(steps):
            means = np.exp(guess @ design.T + offset)
            step = np.linalg.solve(_gram(design, means), ((rows - means) @ design)[..., None])[..., 0]
            guess = guess + step / np.maximum(abs(step).max(1, keepdims=True) / 2, 1)  # no more than e^2 at a time
            if abs(step).max() < 1e-3:
                break
    return BSpline(knots, guess.T, 3)


def _gram(design: Array, weights: Array) -> Array:
    """design^T diag(weights[estimate]) design, with a ridge."""
    ridge = _RIDGE * weights.sum(1)[:, None, None] * np.eye(design.shape[1])
    return np.asarray(design.T * weights[:, None, :] @ design + ridge)


def _require_nonzero(u: Array, sigma: Array) -> None:
    size = abs(sigma)
    if np.ptp(np.sign(sigma)) or not size.min() > _LEAST_SIGMA * np.median(size):
        raise InputError(
            f"sigma vanishes near u = {u[size.argmin()]:z.3f}, which u(x0, t0) reaches. Its density may be singular "
            f"there, and the limit formula then fails; {_INSTEAD}."
        )
