"""Bayesian model averaging over every hypothesis that the search met.

Where the data single out a scheme, the finest scale fixes the level of sigma^2. Where they do not, its error widens to
the spread among those that remain. If even the best misfits, all errors grow in proportion.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.estimation.local.hypotheses import Hypothesis
from sherate.estimation.local.likelihood import DERIVED, Fit, Likelihood
from sherate.estimation.local.search import dispersion_of, is_riesz, search

_DOUBTFUL = 0.05  # the probability from which the less likely kind of noise widens the errors
_SENSOR_PROBABLE = 0.75  # the probability from which a sensor's noise is subtracted
# These three were set on validation fields other than those that the manual reports.
_UNLISTED = 1.3  # on every variance, for the schemes that the search lacks or misses
_STRANGENESS = 0.08  # the standard error of log c and of log sigma^2, for each unit of departure
_BETA_ALLOWANCE = 0.015  # a sigma that varies bends the spectrum of Riesz noise


@dataclass(frozen=True, eq=False)
class Selection:
    """`fits` are best first. `mean` and `covariance` are those of `DERIVED`, averaged over them.

    `kind_in_doubt` says that the data leave open whether the noise is Riesz.
    """

    likelihood: Likelihood
    fits: list[Fit]
    dispersion: float
    mean: Array
    covariance: Array
    kind_in_doubt: bool

    @property
    def best(self) -> Fit:
        return self.fits[0]

    def error(self, name: str) -> float:
        return math.sqrt(self.covariance[DERIVED.index(name), DERIVED.index(name)])

    def __getitem__(self, name: str) -> float:
        return float(self.mean[DERIVED.index(name)])

    def against(self, hypothesis: Hypothesis, start: Mapping[str, float]) -> tuple[Fit, float]:
        """Fit one more hypothesis, and return it with the log odds for it against the best."""
        fit = self.likelihood.fit(hypothesis, {**self.best.values, **start})
        dispersion = min(self.dispersion, dispersion_of([fit]))
        return fit, fit.posterior(dispersion).score - self.best.posterior(dispersion).score


def select(likelihood: Likelihood, noises: Sequence[str], seeds: Sequence[Fit] = ()) -> Selection:
    """Among these kinds of noise. The search starts from the `seeds`, if any."""
    fits, dispersion = search(likelihood, noises, seeds)
    posteriors = [fit.posterior(dispersion) for fit in fits]
    shares = special.softmax(np.maximum([one.score - posteriors[0].score for one in posteriors], -200))
    # Two questions are decided before the mean is taken. Is the noise Riesz? Then sigma^2 has other units. Has the
    # sensor any noise? A spurious trace of it would dominate where sigma is small. The mean is over the hypotheses on
    # the likelier side of both, `kept`; the others, with their `shares`, only widen the covariance.
    riesz, sensed = np.array([(is_riesz(fit), "sensor" in fit.priors) for fit in fits]).T
    other_kind = riesz != (shares @ riesz > 0.5)
    doubt, kept = float(shares @ other_kind), shares * ~other_kind
    shares = shares if doubt > _DOUBTFUL else kept / kept.sum()
    kept = kept * (sensed == (kept @ sensed > _SENSOR_PROBABLE * kept.sum()))

    derived, best = np.array([fit.derived[0] for fit in fits]), fits[int(np.argmax(kept))]
    unmeasured = np.array(["log_length" not in fit.priors for fit in fits])
    # Other kinds of noise have no length, and must not pull its mean towards log l = 0.
    derived[unmeasured, DERIVED.index("log_length")] = best.values.get("log_length", 0.0)
    mean, covariance = np.average(derived, 0, kept), np.zeros((len(DERIVED), len(DERIVED)))
    for share, posterior, apart in zip(shares, posteriors, derived - mean, strict=True):
        if share > 1e-6:
            covariance += share * (posterior.covariance + np.outer(apart, apart))
    if doubt > _DOUBTFUL:  # so that two standard errors reach the other reading
        apart = np.average(derived, 0, shares * other_kind) - mean
        covariance += max(0, 1 / 3 - doubt) * np.outer(apart, apart)
    departure = math.sqrt(np.average([fit.departure**2 for fit in fits], weights=kept))
    covariance += _unseen_variance(likelihood, best, departure) * np.diag(np.arange(len(DERIVED)) < 2)
    if "power" in best.priors:  # an error in beta moves the rest along their regression on it
        power = DERIVED.index("power")
        along = covariance[power] / covariance[power, power] * _BETA_ALLOWANCE
        covariance += np.outer(along, along)
    fits = [best, *(fit for fit in fits if fit is not best)]
    return Selection(likelihood, fits, dispersion, mean, _UNLISTED * covariance, doubt > _DOUBTFUL)


def _unseen_variance(likelihood: Likelihood, best: Fit, departure: float) -> float:
    """What no fit shows of the errors of log c and of the log gain."""
    theory = likelihood.theory(best.hypothesis, best.values)
    errors = (
        _STRANGENESS * departure,  # something unlisted need not vanish on the coarser scales
        np.var(likelihood.mixture) / 4,  # two values of c stand for a whole profile
        best.hypothesis.stepper.theta * (theory.decay / theory.steps).item(),  # a solver may take a reaction implicitly
    )
    return float(np.sum(np.square(errors)))
