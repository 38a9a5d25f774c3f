"""The limit route: the error of the paper's predictor for any sigma, at any h, from the law of u(x0, t0) alone.

    error(v) = (1 + b(v)) smoothing(v) + sigma^2(v) normalization(v),        v = u(x0, t0).

`theory.limit` gives the smoothing part. The normalization part, whose mean b is the bias, is the exact route's for the
diffusivity frozen at the anchors. Both are right only as h -> 0, and the first is formal, so `rates.agreement` holds
them to the simulated routes. The sampling error is that of the density, by the jackknife.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtri

from sherate._util.arrays import Array
from sherate._util.errors import require_memory
from sherate.model.equation import Equation
from sherate.rates.density import Law, fit_law
from sherate.rates.exact import Normalization, normalization_limit
from sherate.rates.histograms import Histograms
from sherate.rates.parts import Measured, Parts
from sherate.rates.result import RateStudy
from sherate.rates.route import Route, deep_levels
from sherate.rates.settings import LEAST_PATHS, RateSettings
from sherate.stats.rate_fit import RateFit, fit_rate, step_text
from sherate.theory.limit import Diffusion, window_polynomials

_GROUPS = 16  # of the jackknife
_SHARE_OF_BUDGET = 0.05  # the exponent hardly depends on the density, so the default spends 1.5 of its 30 seconds
_CELLS_A_LAYER = 128  # at least, in the narrowest layer round a kink
_BYTES_A_VALUE = 100  # for each estimate, level and node: the error, its parts and their temporaries, on two lattices
_MOST_OMITTED = 0.07  # of the error. For white noise and the exact normalizer this asks for eps <= t0 / 50
_MOST_SATURATION = 0.2  # u must move in a window by much less than it varies
_MOST_FROM_TAILS = 0.3  # of an error, in its logarithm
_MOST_TAIL_SHIFT = 0.003  # of an exponent
_LEAST_VARIATION = 1e-5  # of sigma^2, relative; below it rounding can hide a kink


class Limit(Route):
    @staticmethod
    def obstacle(settings: RateSettings, equation: Equation) -> str:
        if settings.method != "paper":
            return "is for method paper"
        return "" if settings.t0 else "needs t0 > 0, since u(x0, 0) has no density"

    default_levels = staticmethod(deep_levels)

    @cached_property
    def _histograms(self) -> Histograms:
        return Histograms.shared(self.equation, self.settings.t0)

    @property
    def sites(self) -> int:
        return self._histograms.lattices[0].refinement.sites

    @property
    def path_cost(self) -> float:
        return self._histograms.cost

    def default_paths(self, seconds: float) -> int:
        return max(LEAST_PATHS, int(_SHARE_OF_BUDGET * seconds / self.path_cost))

    @property
    def pieces(self) -> int:
        return min(self.paths, _GROUPS)

    def run_piece(self, index: int) -> dict[str, Array]:
        return {"counts": self._histograms.counts(self.settings.seed, range(index, self.paths, self.pieces))}

    def laws(self, pieces: Sequence[Mapping[str, Array]]) -> tuple[Law, Law]:
        """The law of u(x0, t0) on the lattice, and on the one twice as coarse."""
        counts = np.array([piece["counts"] for piece in pieces])
        return _fitted(self._histograms, counts.tobytes(), counts.shape)

    def combine(self, pieces: Sequence[Mapping[str, Array]]) -> RateStudy:
        settings, (law, coarse_law) = self.settings, self.laws(pieces)
        fine, coarse = (_Errors(settings, one, law) for one in (law, coarse_law))
        smoothness, limit = law.profile.smoothness(*law.range), normalization_limit(settings)
        parts = []
        for p in settings.p:
            doubt, smoothing = fine.doubt(p), None
            whole = Measured(fine.fit(fine.whole, p), coarse.fit(coarse.whole, p), doubt=doubt, omitted=fine.omitted(p))
            if math.isfinite(smoothness):
                smoothing = Measured(fine.fit(fine.smoothing, p), coarse.fit(coarse.smoothing, p), doubt=doubt)
            parts.append(Parts(whole, _norm(fine.normalization[0], fine.mass[0], p), smoothing, limit))
        return RateStudy.of(settings, parts, smoothness, cost=self.cost)


@lru_cache(maxsize=32)
def _fitted(histograms: Histograms, counts: bytes, shape: tuple[int, ...]) -> tuple[Law, Law]:
    """The counts come as bytes so that they can be the cache's key: a sweep fits the same ones at every setting."""
    by_lattice = np.frombuffer(counts).reshape(shape).swapaxes(0, 1)
    independent = by_lattice[0, :, 1:].sum() / histograms.lattices[0].sites_a_sample
    # The coarse fit has a third fewer spans too, so that what the spline misses counts as lattice error.
    fine, coarse = (fit_law(histograms, one, independent / less) for one, less in zip(by_lattice, (1, 8), strict=True))
    return fine, coarse


def diffusion_for(law: Law, least_variance: float, *, profile_of: Law | None = None) -> Diffusion:
    """G for `law`, on a mesh that resolves the layer round each kink for every V down to `least_variance`."""
    profile = (profile_of or law).profile
    sigma = [abs(float(profile.sigma(point.place))) for point in profile.singular]
    layer = min(filter(None, sigma), default=1) * math.sqrt(least_variance)
    return law.diffusion(profile.mesh(layer / _CELLS_A_LAYER))


class _Errors:
    """The error and its two parts, [estimate, level, node], under one `law`, on the mesh of the `finer` one.

    Estimate 0 is from all the groups, and each of the others leaves one out. g is sigma^2 at the nodes.
    """

    def __init__(self, settings: RateSettings, law: Law, finer: Law) -> None:
        frozen, (_, self.h, self.eps) = law.histograms.frozen, np.transpose(settings.steps())
        variances = frozen.kappa * self.eps ** (1 - frozen.noise.exponent / 2)
        diffusion = diffusion_for(law, variances.min(), profile_of=finer)
        u, self.mass, self.settings, self.steepness = diffusion.mesh.u, diffusion.mass, settings, frozen.steepness
        memory = _BYTES_A_VALUE * self.mass.size * len(self.h)
        require_memory("The limit route for this sigma", memory, "give fewer levels")
        self.g, self.sampled = law.histograms.equation.sigma(u) ** 2, (law.range[0] <= u) & (u <= law.range[1])
        exact = [[Normalization.of(settings, a, h, eps) for a in frozen.matrices] for _, h, eps in settings.steps()]
        # Given u, the mean over the anchors' classes of the bias and of the swing.
        table = np.array([[(one.bias, one.swing) for one in level] for level in exact])
        bias, swing = np.moveaxis(table, -1, 0)[:, None] @ law.class_probabilities(u).swapaxes(1, 2)
        # The Z of the exact route is here the normal score of u.
        scores = ndtri(np.clip(np.cumsum(self.mass[0]) - self.mass[0] / 2, 1e-15, 1 - 1e-15))
        self.normalization = self.g * (bias + swing * (scores**2 - 1))
        self.smoothing = (1 + bias) * diffusion.change(window_polynomials(frozen.noise), variances, self.eps)
        self.whole = self.smoothing + self.normalization

    def fit(self, error: Array, p: float) -> RateFit:
        norms = _norm(error, self.mass[:, None], p)
        return fit_rate(self.h, norms[0], leave_one_out=norms[1:])

    def omitted(self, p: float) -> Array:
        """The size of the terms that are left out, at each level. Their factors were set by the simulated routes.

        The smoothing part lacks the second order in V / Var(u) ~ (eps / t0)^(1 - beta/2). The bias lacks the first
        order in h of what the drift and the gradient of a do to L^h, which the exact normalizer would remove.
        """
        settings, mass = self.settings, self.mass[0]
        second_order = (self.eps / settings.t0) ** (1 - settings.noise.exponent / 2) / 2
        unfrozen = self.h * self.steepness * (settings.normalizer != "exact")
        return np.asarray(second_order * _norm(self.smoothing[0], mass, p) + unfrozen * _norm(self.g, mass, p))

    def doubt(self, p: float) -> str:
        """Why the formula cannot be trusted here, if it cannot."""
        mass, g = self.mass[0], self.g
        omitted = self.omitted(p) / _norm(self.whole[0], mass, p)
        if omitted.max() > _MOST_OMITTED:
            return (
                f"At h = {step_text(self.h[omitted.argmax()])} the terms that the limit formula leaves out may be "
                f"{omitted.max():.0%} of the error; raise the first of the levels, or use a simulated route."
            )
        if variation := np.ptp(g[self.sampled]):
            if variation < _LEAST_VARIATION * g[self.sampled].max():
                return "sigma varies so little over the values of u that rounding hides its derivatives."
            saturation = _norm(self.smoothing[0, 0], mass, p) / _norm(g - mass @ g, mass, p)
            if saturation > _MOST_SATURATION:
                return (
                    f"At h = {step_text(self.h[0])} smoothing is {saturation:.0%} of the spread of sigma^2, too much "
                    "for a formula that holds as h -> 0; raise the first of the levels."
                )
        # What the extrapolated tails add to the logarithm of the error, at each level.
        added = np.log(_norm(self.whole[0], mass, p) / _norm(self.whole[0], mass * self.sampled, p))
        if added.max() > _MOST_FROM_TAILS or np.ptp(added) > _MOST_TAIL_SHIFT * np.ptp(np.log(self.h)):
            return (
                "The error depends on values of u that are too rare to have been sampled, where the density is only "
                "extrapolated; lower p, or give more paths."
            )
        return ""


def _norm(values: Array, mass: Array, p: float) -> Array:
    """The L^p norm along the last axis, scaled so that a high power of a tiny error does not underflow."""
    size = abs(values)
    scale = np.maximum(size.max(-1, keepdims=True), 1e-300)
    return np.asarray(scale[..., 0] * np.sum(mass * (size / scale) ** p, -1) ** (1 / p))
