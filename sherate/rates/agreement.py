"""The limit formula against a simulated route, in the size of the error at each level that the simulation reaches.

The formula is formal, so this comparison is what its verdicts rest on. The two may differ by

    the sampling error of both  +  3% of the error, for the lattices  +  the terms that the formula leaves out.

The last, which `rates.limit` sizes, is 9% for white noise at eps = 2^-7 and t0 = 1/4, and falls like sqrt(eps).
"""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from sherate._util.errors import InputError
from sherate.rates.result import RateStudy
from sherate.rates.study import combine, plan, run_piece

LATTICE_ALLOWANCE = 0.03


@dataclass(frozen=True)
class Agreement:
    """The L^p error at one h by a `simulated` route and by the `limit` formula, and how far apart they may be."""

    h: float
    p: float
    simulated: float
    limit: float
    standard_error: float
    allowance: float

    @property
    def agrees(self) -> bool:
        return abs(self.simulated - self.limit) <= self.allowance


def compare_with_limit(study: RateStudy, *, seconds: float = 6.0, false_alarm: float = 1e-3) -> list[Agreement]:
    """Compare a `study` of the isometry or direct route with the limit route, at each of its levels and each p.

    `seconds` is the limit route's budget, as in `plan`. `false_alarm` is the chance that sampling error alone parts the
    two in any of the comparisons.
    """
    settings = study.settings
    if settings.route not in ("isometry", "direct"):
        raise InputError(f"The study is of route {settings.route}; give one of route isometry or direct.")
    planned = plan(dataclasses.replace(settings, route="limit", paths=None), seconds=seconds)
    limit = combine(planned, [run_piece(planned, index) for index in range(planned.pieces)])
    rows = []
    for one, other in zip(study.fits, limit.fits, strict=True):
        spread = np.hypot(one.fit.error * one.fit.log_error_se, other.fit.error * other.fit.log_error_se)
        freedom = min(one.fit.degrees_of_freedom, other.fit.degrees_of_freedom)
        quantile = stdtrit(freedom, 1 - false_alarm / 2 / (len(one.fit.h) * len(study.fits)))
        allowance = quantile * spread + LATTICE_ALLOWANCE * other.fit.error + other.parts.whole.omitted
        columns = np.transpose([one.fit.error, other.fit.error, spread, allowance]).tolist()
        rows += [Agreement(float(h), one.p, *row) for h, row in zip(one.fit.h, columns, strict=True)]
    return rows
