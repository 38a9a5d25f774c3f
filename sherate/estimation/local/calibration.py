"""What turns a squared residual into sigma^2: E r^2 = gain * sigma^2 dt / dx + the sensor's part.

The gain depends on the solver, which a file does not name. So every solver is fitted, with and without sensor noise,
and so are smooth departures from the best of them, which leave only the coarse scales to fix the level. Each is
weighed by its evidence. Where the data single out a solver, the finest scale gives the level; where they do not, the
result's error widens to the spread among those that remain.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate.estimation.local.correlations import Correlations
from sherate.estimation.local.matching import (
    COURANT,
    DECAY,
    DEPARTURES,
    DRIFT,
    LEVEL,
    SENSOR,
    SIGNIFICANT,
    STEPS,
    Match,
    Matcher,
)
from sherate.estimation.local.solvers import EXACT, Solver, solvers

PLAIN = {COURANT: 3.0, LEVEL: 3.0, STEPS: 1.5}
_SENSOR = {SENSOR: 0.3}
_TRANSPORT = {DRIFT: 1.0, DECAY: 0.1}
_SLIGHT, _WIDE = dict.fromkeys(DEPARTURES, 0.05), dict.fromkeys(DEPARTURES, 0.4)
_RIVALS = 3
_LEAST_STANDING = 0.015  # of the signal; less could be a slight misfit of the solver


@dataclass(frozen=True, eq=False)
class Calibration:
    """`mean` and `covariance` are those of `Match.derived`, averaged over `matches` with `shares`, best first."""

    matcher: Matcher
    matches: list[Match]
    shares: Array
    evidence: float
    mean: Array
    covariance: Array

    @property
    def best(self) -> Match:
        return self.matches[0]

    @property
    def courant(self) -> float:
        return math.exp(self.mean[0])

    @property
    def gain(self) -> float:
        return math.exp(self.mean[1])

    @property
    def sensor(self) -> float:
        """The variance of the sensor's noise, in the units of u squared."""
        return max(0.0, float(self.mean[2])) * self.matcher.correlations.scale

    @property
    def signal(self) -> float:
        """The part of the residual's mean square that the equation's noise makes, in the units of u squared."""
        return float(math.exp(self.mean[1] + self.mean[3]) * self.matcher.correlations.scale)

    @property
    def standing(self) -> float:
        """The part that a lasting mean makes, such as fixed offsets between sensors; 0 unless it is clear."""
        found, (_, gain, sensor, level) = self.matcher.correlations, self.best.derived
        left = found.variance - math.exp(gain + level) - sensor * self.matcher.sensor_gain
        chance = SIGNIFICANT * found.variance * math.sqrt(2 * found.inflation / found.count)
        return float(left * found.scale) if left > chance + _LEAST_STANDING * math.exp(gain + level) else 0.0

    def rivals(self) -> list[Match]:
        """The best match of each of the best few solvers, and the best of those that depart from a solver."""
        departing = next(match for match in self.matches if match.widths.items() >= _WIDE.items())
        return list(dict.fromkeys([*_distinct(self.matches, _RIVALS), departing]))


def calibrate(correlations: Correlations, sensor: tuple[float, float] | None, courant: float | None) -> Calibration:
    """`sensor` is what `sensor_by_contrast` found, and `courant` is a dt / dx^2 if the diffusivity is known."""
    if sensor is not None:
        sensor = sensor[0] / correlations.scale, sensor[1] / correlations.scale
    matcher = Matcher(correlations, sensor, courant)
    rough = _first_look(matcher)
    transport = _significant_transport(rough)
    start = {name: rough.values[name] for name in (COURANT, LEVEL, SENSOR, *transport) if name in rough.values}
    widths = PLAIN | _SENSOR | transport
    glanced = [
        matcher.fit(solver, widths, start | {COURANT: min(rough.derived[0], math.log(solver.largest_courant))}, 5)
        for solver in solvers(math.exp(rough.derived[0]))
    ]
    leader = min(glanced, key=lambda match: match.misfit)
    if transport:  # it may only have made up for the first look's solver
        transport = _significant_transport(matcher.fit(leader.solver, widths, leader.values))
    widths, least = PLAIN | _SENSOR | transport, leader.misfit
    noisy = [matcher.fit(match.solver, widths, match.values) for match in glanced if match.misfit < 2 * least + 100]
    top = max(match.evidence for match in noisy)
    matches = noisy + [
        matcher.fit(match.solver, PLAIN | transport, match.values)
        for match in noisy
        if match.values[SENSOR] < 6 * match.errors[SENSOR] and match.misfit / 2 + top < 30
    ]
    priors = [math.log(match.solver.prior) for match in matches]

    ranked = [matches[i] for i in np.argsort([-m.evidence - p for m, p in zip(matches, priors, strict=True)])]
    for base in [*_distinct(ranked, _RIVALS), rough]:
        for departures, prior in ((_SLIGHT, base.solver.prior / 4), (_WIDE, 1.0)):
            free = matcher.fit(base.solver, widths | departures, base.values)
            found = [free]
            if free.values[SENSOR] < 6 * free.errors[SENSOR]:
                found.append(matcher.fit(base.solver, PLAIN | transport | departures, free.values))
            matches += found
            priors += [math.log(prior)] * len(found)

    scores = np.array([match.evidence for match in matches]) + priors - special.logsumexp(priors)
    order = np.argsort(-scores)
    matches, shares = [matches[i] for i in order], special.softmax(np.maximum(scores[order] - scores.max(), -200))
    derived = np.array([match.derived for match in matches])
    # A trace of a sensor that is probably absent would swamp sigma^2 where it is small, so the likelier side decides.
    sensed = np.array([SENSOR in match.widths for match in matches])
    mean = np.average(derived, 0, shares * (sensed == (shares @ sensed > 0.5)))
    spreads = [match.covariance + np.outer(apart, apart) for match, apart in zip(matches, derived - mean, strict=True)]
    covariance = np.einsum("m,mij->ij", shares, np.array(spreads))
    return Calibration(matcher, matches, shares, float(special.logsumexp(scores)), mean, covariance)


def _first_look(matcher: Matcher) -> Match:
    """A fit with every freedom, from the few starts that the stencil's width suggests."""
    taps = matcher.correlations.residual.taps
    offsets = np.arange(taps.size) - taps.size // 2
    drift = -float(taps @ offsets)
    guess = max(float(taps @ (offsets + drift) ** 2) / 2, 0.01)
    starts = [
        {COURANT: math.log(guess * factor), LEVEL: math.log1p(3 * guess * factor) - 1, SENSOR: 0.1, DRIFT: drift}
        for factor in (1, 0.2)
    ]
    plain = min(
        (matcher.fit(Solver(EXACT, 1, stride), PLAIN | _SENSOR | {DRIFT: 1.0}, s) for stride in (1, 3) for s in starts),
        key=lambda match: match.misfit,
    )
    return matcher.fit(plain.solver, PLAIN | _SENSOR | _TRANSPORT | _WIDE, plain.values)


def _significant_transport(match: Match) -> dict[str, float]:
    return {name: width for name, width in _TRANSPORT.items() if name in match.clear}


def _distinct(matches: list[Match], count: int) -> list[Match]:
    first: dict[Solver, Match] = {}
    for match in matches:
        first.setdefault(match.solver, match)
    return list(first.values())[:count]
