"""A stepwise search for the hypotheses that explain the periodogram.

From a first look with every freedom, it changes one thing at a time, until no change improves on the best few.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sherate.estimation.local.hypotheses import EXACT, EXPLICIT, IMPLICIT, OPTIONS, STEPPERS, Hypothesis
from sherate.estimation.local.likelihood import DERIVED, HOPELESS, Fit, Likelihood

_STRIDES = {1: (1, 2, 3, 4, 8, 16), 2: (1, 2, 3, 4), 3: (1, 2)}
_USUAL = 0.8  # chi-squared a bin under the right hypothesis, at most: overlapping tiles make a lone bin steadier
_COUNTED_STEPS = 20  # below this, the data may tell one whole number of steps from the next
_EXPANDED = 2  # the search ends when it has tried every neighbour of so many of the best hypotheses
_NEAR_MISS = 5.0  # in log evidence: Riesz noise that comes so near the best is searched further
# Explicit Euler needs 2 dim c stride^2 steps a frame. The fitted c shifts with the scheme, so that is applied loosely.
_LEAST_ON_LIMIT = 0.6  # steps needed, from which a scheme on its stability limit is tried
_MOST_SHORTFALL = 1.6  # steps needed over steps taken, up to which a fixed number is tried
_NEARLY_WHITE = {"log_length": -1.0, "power": 0.1}  # where another kind of noise starts


def dispersion_of(fits: Sequence[Fit]) -> float:
    """The factor on every bin's variance that would make the closest of the `fits` an ordinary one."""
    return max(1.0, min(fit.chi_squared for fit in fits) / fits[0].misfits.shape[1] / _USUAL)


def is_riesz(fit: Fit) -> bool:
    return fit.hypothesis.noise == "Riesz"


def search(likelihood: Likelihood, noises: Sequence[str], seeds: Sequence[Fit]) -> tuple[list[Fit], float]:
    """Return every fit that was made, best first, and their dispersion. It starts from the `seeds`, if any."""
    first = [likelihood.fit(seed.hypothesis, seed.values) for seed in seeds] or _first_look(likelihood, noises)
    fits = {fit.hypothesis: fit for fit in first}
    scores: dict[Hypothesis, float] = {}
    expanded: set[Hypothesis] = set()
    dispersion = math.inf

    def ranked() -> list[Fit]:
        nonlocal dispersion
        if (latest := dispersion_of(list(fits.values()))) < 0.9 * dispersion:
            dispersion = latest
            scores.clear()
        scores.update({one: fit.posterior(dispersion).score for one, fit in fits.items() if one not in scores})
        return sorted(fits.values(), key=lambda fit: -scores[fit.hypothesis])

    def unexpanded() -> list[Fit]:
        """Of the best few, and the best on the other side of the question of Riesz noise."""
        order = ranked()
        least = scores[order[0].hypothesis] - (HOPELESS if is_riesz(order[0]) else _NEAR_MISS)
        others = [fit for fit in order if is_riesz(fit) != is_riesz(order[0]) and scores[fit.hypothesis] > least]
        return [fit for fit in order[:_EXPANDED] + others[:1] if fit.hypothesis not in expanded]

    while waiting := unexpanded():
        base, leader = waiting[0], ranked()[0]
        start = {name: value for name, value in base.values.items() if name != "log_steps"}
        for other in _neighbours(base, likelihood, noises):
            if other not in fits:
                rival = leader.chi_squared + leader.point @ leader.point + 2 * HOPELESS * dispersion
                fits[other] = likelihood.fit(other, _NEARLY_WHITE | start, rival)
                if ranked()[0] is not leader:
                    break  # go on from the new leader
        else:
            expanded.add(base.hypothesis)
    return ranked(), dispersion


def _first_look(likelihood: Likelihood, noises: Sequence[str]) -> list[Fit]:
    """Start from what the stencil suggests: its centre is the drift, and its variance 2 c."""
    residual, dim = likelihood.residual, likelihood.spacing.size
    drift = -residual.typical_taps @ residual.offsets
    courant = max(float(residual.typical_taps @ np.sum((residual.offsets + drift) ** 2, axis=1)) / (2 * dim), 0.02)
    start = {f"drift_{axis}": float(speed) for axis, speed in enumerate(drift)}
    start |= {"sensor": 0.05, "log_decay": math.log(max(-residual.slope, 1e-3)), "log_length": 0.0, "log_level": 0.0}
    options = frozenset({"sensor", "drift", "decay", *["matrix"] * (dim > 1)})
    # A sensor's noise widens the stencil, so one start of each kind of noise has a smaller c.
    starts = [
        (Hypothesis(EXACT, stride, noise, options), share) for noise in noises for stride, share in ((1, 0.3), (2, 1))
    ]
    # A camera, or one long implicit step, can mimic coloured noise.
    starts.append((Hypothesis(EXACT, 2, noises[0], options | {"exposure", "pixels"}), 1))
    starts += [(Hypothesis(IMPLICIT, stride, noises[0], options), 1) for stride in (1, _STRIDES[dim][:3][-1])]
    fits: list[Fit] = []
    for hypothesis, share in starts:
        values = {name: start.get(name, mean) for name, (mean, _) in hypothesis.priors(dim).items()}
        values["log_courant"] = math.log(share * courant)
        with np.errstate(all="ignore"):
            expected = likelihood.predict(hypothesis, values)[0][0]
        values["log_level"] = -float(np.log(np.average(expected, weights=likelihood.data.freedom)))
        rival = min((2 * fit.chi_squared + 100 for fit in fits), default=math.inf)
        fits.append(likelihood.fit(hypothesis, values, rival))
    return fits


def _neighbours(fit: Fit, likelihood: Likelihood, noises: Sequence[str]) -> Iterator[Hypothesis]:
    """The hypotheses near this one, likeliest first."""
    base, dim = fit.hypothesis, likelihood.spacing.size
    departures = {"slight", "wide"}
    toggled = [base.options ^ {option} for option in OPTIONS]
    options = [one - (departures & base.options) if one >= departures else one for one in toggled]
    unexposed = replace(base, options=base.options - {"exposure"})  # one step a frame leaves nothing to average
    candidates = [replace(base, options=one) for one in options if one < base.options]
    candidates += [replace(base, noise=noise) for noise in noises]
    candidates += [replace(unexposed if stepper.steps == 1 else base, stepper=stepper) for stepper in STEPPERS]
    if base.stepper == EXPLICIT and (steps := likelihood.theory(base, fit.values).steps.item()) < _COUNTED_STEPS:
        counts = range(max(3, math.floor(steps) - 1), math.ceil(steps) + 2)
        candidates += [replace(base, stepper=replace(EXPLICIT, steps=n, prior=EXPLICIT.prior / n)) for n in counts]
    candidates += [replace(base, stride=stride) for stride in _STRIDES[dim]]
    candidates += [replace(base, options=one) for one in options]

    # Changes that pay only together: a camera sees a finer lattice, and the right scheme needs no other correction.
    candidates.append(replace(base, stride=_STRIDES[dim][-1], options=base.options | {"pixels"}))
    plain = base.options & {"sensor", "decay", "drift", "matrix", "common"}
    usual = [stepper for stepper in STEPPERS if stepper.steps in (1, None) and not stepper.odd]
    for noise in dict.fromkeys([base.noise, noises[0]]):
        candidates += [Hypothesis(stepper, stride, noise, plain) for stepper in usual for stride in (1, 2)]
    candidates.append(replace(base, stepper=EXPLICIT, options=base.options | {"exposure"}))
    extras = {"common"}, {"spectral"}, {"exposure"}, {"spectral", "exposure"}
    candidates += [Hypothesis(EXACT, 1, noises[0], plain - {"decay"} | extra) for extra in extras]
    courant = math.exp(fit.derived[0, DERIVED.index("log_courant")])
    return (other for other in candidates if _is_possible(other, courant, dim))


def _is_possible(hypothesis: Hypothesis, courant: float, dim: int) -> bool:
    """Whether it makes sense, and could have run at about this Courant number."""
    stepper, options, fewest = hypothesis.stepper, hypothesis.options, 2 * dim * courant * hypothesis.stride**2
    return not (
        (stepper.theta == 0 and (fewest > _MOST_SHORTFALL * (stepper.steps or math.inf) or "spectral" in options))
        or (stepper.on_limit and (dim > 1 or hypothesis.stride % 2 == 0 or fewest < _LEAST_ON_LIMIT))
        or (stepper.steps == 1 and "exposure" in options)
        or (hypothesis.stride == 1 and "pixels" in options)
        or (dim == 1 and "matrix" in options)
        or (hypothesis.noise == "Riesz" and "common" in options)
    )
