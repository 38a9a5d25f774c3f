"""A diffusivity that varies along x: fit c again in each zone, and then a polynomial to its logarithm."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.polynomial import legendre

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.local.hypotheses import COMMON
from sherate.estimation.local.likelihood import Likelihood
from sherate.estimation.local.selection import Selection

_ZONES, _LEAST_WIDTH, _MOST_DEGREE = 8, 10, 5
_PRICE = 9.0  # of one more coefficient, in chi-squared
_ALLOWANCE = 0.02  # in log c: a narrow zone feels its walls, and the variation of sigma


@dataclass(frozen=True, eq=False)
class Profile:
    """log c at each site along x, less the periodogram's mean of it; and `roots` [site, term] of its covariance."""

    shifts: Array
    roots: Array


def fit_profile(selection: Selection, inner: slice, of_zone: Callable[[slice], Likelihood]) -> Profile | None:
    """None unless the data show one. `of_zone` takes a stretch of the `inner` sites along x."""
    likelihood, best = selection.likelihood, selection.best
    sites = likelihood.residual.source.shape[0]
    first, stop, _ = inner.indices(sites)
    edges = np.linspace(0, stop - first, min(_ZONES, (stop - first) // _LEAST_WIDTH) + 1).round().astype(int)
    known = {
        name: value
        for name, value in {**best.values, **likelihood.known}.items()
        if name not in ("log_level", "sensor", "uniform")
    }
    known = {name: value for name, value in known.items() if name not in COMMON}
    hypothesis = replace(best.hypothesis, options=best.hypothesis.options | {"zone"})
    rows = []
    for low, high in pairwise(edges.tolist()) if edges.size > 3 else ():
        try:
            zone = replace(of_zone(slice(low, high)), known=known)
        except InputError:  # it has no data
            continue
        fit = zone.fit(hypothesis, best.values)
        error = math.hypot(fit.posterior(selection.dispersion).errors["shift"], _ALLOWANCE)
        rows.append((first + (low + high - 1) / 2, fit.values["shift"], error))
    if len(rows) < 3:
        return None
    centres, values, errors = np.array(rows).T

    def basis(x: Array, degree: int) -> Array:
        return legendre.legvander((2 * np.clip(x, first, stop - 1) - first - stop) / (stop - first), degree)

    def regress(degree: int) -> tuple[float, Array, Array]:
        """Chi-squared, the coefficients, and a root of their covariance."""
        design = basis(centres, degree) / errors[:, None]
        inverse = np.linalg.pinv(design)
        return (
            np.sum((values / errors - design @ inverse @ (values / errors)) ** 2),
            inverse @ (values / errors),
            inverse,
        )

    # A strict penalty decides whether there is a profile. Akaike's milder one may then raise its degree.
    degree = min(range(min(_MOST_DEGREE, len(rows) - 2) + 1), key=lambda degree: regress(degree)[0] + _PRICE * degree)
    if degree == 0:
        return None
    degree = min(range(degree, min(_MOST_DEGREE, len(rows) - 1) + 1), key=lambda more: regress(more)[0] + 2 * more)
    _, weights, inverse = regress(degree)
    everywhere = basis(np.arange(sites), degree)
    everywhere -= likelihood.data.coverage @ everywhere[inner]
    return Profile(everywhere @ weights, everywhere @ inverse)
