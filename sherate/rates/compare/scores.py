"""The integrated error of an estimate of the curve sigma^2(u), its two parts, and their exponents.

Notation: c_r(u) is the curve that a method makes of replicate r = 1 ... R, an independent data set; s(u) = sigma^2(u);
and <f> is the mean of f over the values of u that are scored. Then

    mise     = mean_r <(c_r - s)^2>                      the mean integrated squared error,
    variance = sum_r <(c_r - mean c)^2> / (R - 1),
    bias_sq  = mise - variance = <(mean c - s)^2> - variance / R.

Each is unbiased, and the parts add up exactly. The price is that `bias_sq` may come out below 0 when the bias is too
small to see. Standard errors come from leaving out one replicate at a time.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.stats import jackknife
from sherate.stats.rate_fit import RateFit, fit_rate

LEAST_REPLICATES = 3  # a variance needs two, and its jackknife one more
# A squared part is seen, and its exponent fitted, when it is this many standard errors above 0.
_SEEN = 2.0
_PARTS = {"error": "mise", "bias": "bias_sq", "deviation": "variance"}  # each is the root of a squared one


class Trial(NamedTuple):
    """One method at one resolution and number of paths."""

    method: str
    nx: int
    paths: int


@dataclass(frozen=True, eq=False)
class Curves:
    """What one method made of each replicate.

    Attributes
    ----------
    sigma_sq, lower, upper : [replicate, u]
        The curve and its pointwise 95% band, NaN where the method gave none.
    seconds, rejected, diffusivity : [replicate]
        The CPU time; 1 if the method's own check rejected the field; and the diffusivity. NaN if it reports none.
    refusal
        Why the method refused a field, if it did.
    """

    sigma_sq: Array
    lower: Array
    upper: Array
    seconds: Array
    rejected: Array
    diffusivity: Array
    refusal: str = ""

    @property
    def complete(self) -> bool:
        """Whether every replicate has a curve. To score only those that do would flatter the method."""
        return bool(np.isfinite(self.sigma_sq).any(axis=1).all())


@dataclass(frozen=True, eq=False)
class Score:
    """One method at `nx` cells and `paths` paths. Every figure is NaN if the method refused a replicate.

    Attributes
    ----------
    mise, bias_sq, variance
        The mean integrated squared error and its two parts. The parts need three replicates.
    absolute_error
        The mean of |estimate - sigma^2|.
    coverage
        The share of the values of u at which the pointwise 95% band holds sigma^2; NaN for a method with no band.
    left_out
        For each of those five names, its values with each replicate left out in turn.
    curves
        The estimates themselves.
    """

    method: str
    nx: int
    paths: int
    mise: float
    bias_sq: float
    variance: float
    absolute_error: float
    coverage: float
    left_out: Mapping[str, Array]
    curves: Curves

    @property
    def error(self) -> float:
        """The root of `mise`, in the units of sigma^2."""
        return math.sqrt(self.mise)

    @property
    def seconds(self) -> float:
        """The CPU time of one estimate. The median leaves out a first call that compiles."""
        return float(np.median(self.curves.seconds))

    def standard_error(self, name: str) -> float:
        """Return that of "mise", "bias_sq", "variance", "absolute_error" or "coverage"."""
        return float(jackknife.standard_error(self.left_out[name]))

    def is_seen(self, name: str) -> bool:
        """Whether a squared part is clear of 0, so that its logarithm means something."""
        return bool(getattr(self, name) > _SEEN * self.standard_error(name) and np.all(self.left_out[name] > 0))

    def record(self) -> dict[str, Any]:
        figures = {name: getattr(self, name) for name in ("method", "nx", "paths", "error", *self.left_out, "seconds")}
        return figures | {
            "standard_errors": {name: self.standard_error(name) for name in self.left_out},
            "rejected": self.curves.rejected.mean(),
            "refusal": self.curves.refusal or None,
        }


@dataclass(frozen=True, eq=False)
class Exponent:
    """`part` ~ `against`^-exponent, where `against` is "nx" or "paths", and the other is `held` at its largest.

    `part` is "error", "bias" or "deviation": the root of mise, bias_sq or variance.
    """

    method: str
    part: str
    against: str
    held: int
    fit: RateFit

    def record(self) -> dict[str, Any]:
        head = {name: getattr(self, name) for name in ("method", "part", "against", "held")}
        return head | {"exponent": self.fit.exponent, "interval": self.fit.interval}


def common_reach(curves: Sequence[Curves]) -> Array:
    """Return which values of u are scored: those at which every complete method has an estimate in every replicate."""
    complete = [one.sigma_sq for one in curves if one.complete]
    if not complete:
        cause = next((one.refusal for one in curves if one.refusal), "The fields do not reach the range of u.")
        raise InputError(f"No method gave a curve for every replicate. {cause}")
    reached = np.isfinite(np.concatenate(complete)).all(axis=0)
    if not reached.any():
        raise InputError("No value of u is reached by every estimate; give more paths, or a range that they all visit.")
    return np.asarray(reached)


def score(trial: Trial, curves: Curves, truth: Array, reached: Array) -> Score:
    """The figures of the module's formulas over the `reached` values of u, whole and without each replicate."""
    count = len(curves.sigma_sq)
    errors = (curves.sigma_sq - truth)[:, reached] if curves.complete else np.full((count, 1), np.nan)
    has_band = curves.complete and np.isfinite(curves.lower).any()
    inside = ((curves.lower <= truth) & (truth <= curves.upper))[:, reached].mean(axis=1)

    def figures(kept: Array) -> dict[str, float]:
        mise = float(np.mean(errors[kept] ** 2))
        variance = float(np.var(errors[kept], axis=0, ddof=1).mean()) if count >= LEAST_REPLICATES else math.nan
        return {
            "mise": mise,
            "bias_sq": mise - variance,
            "variance": variance,
            "absolute_error": float(np.mean(np.abs(errors[kept]))),
            "coverage": float(inside[kept].mean()) if has_band else math.nan,
        }

    whole = figures(np.ones(count, bool))
    others = [figures(kept) for kept in ~np.eye(count, dtype=bool)] if count >= LEAST_REPLICATES else []
    left_out = {name: np.array([one[name] for one in others] or [math.nan]) for name in whole}
    return Score(trial.method, trial.nx, trial.paths, **whole, left_out=left_out, curves=curves)


def line(scores: Sequence[Score], method: str, against: str) -> tuple[int, list[Score]]:
    """Return the largest value of the other size, and the method's scores there along `against`, "nx" or "paths"."""
    other = "paths" if against == "nx" else "nx"
    held = max(getattr(one, other) for one in scores)
    return held, [one for one in scores if one.method == method and getattr(one, other) == held]


def exponents(scores: Sequence[Score]) -> list[Exponent]:
    """Fit each part that is clear of 0 at every size that the method accepted. Dropping sizes would select on noise."""
    found = []
    for method in dict.fromkeys(one.method for one in scores):
        for against in ("nx", "paths"):
            held, along = line(scores, method, against)
            along = [one for one in along if one.curves.complete]
            for part, name in _PARTS.items():
                # mise and variance are sums of squares; only bias_sq, a difference, can be mere noise about 0.
                clear = (one.is_seen(name) if part == "bias" else np.all(one.left_out[name] > 0) for one in along)
                if len(along) > 1 and all(clear):
                    fit = fit_rate(
                        [1 / getattr(one, against) for one in along],
                        np.sqrt([getattr(one, name) for one in along]),
                        leave_one_out=np.sqrt([one.left_out[name] for one in along]).T,
                    )
                    found.append(Exponent(method, part, against, held, fit))
    return found
