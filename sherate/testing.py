"""Assert a rate of convergence in any test suite. Importing this loads neither Numba nor Matplotlib."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri, ndtri, stdtr, stdtrit

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_finite, require_positive
from sherate._util.evidence import Table, cell_text
from sherate.stats.rate_fit import RateFit, as_reals, fit_rate, level_text, require_steps, step_text

__all__ = ["assert_rate"]

# Shares of `at_least`: what a slope may lack at fine levels and at coarse ones, and what extrapolation may supply.
_TOLERANCE, _BENT, _EXTRAPOLATED = 0.01, 0.05, 0.1
# Slopes that near their limit more slowly than h^0.4 do not show where it is.
_SLOWEST_DECAY = 0.4
# The skewness that every interval allows for. It is not estimated: the samples that mislead are those with no tail.
_SKEWNESS = 4.0


def assert_rate(
    h: ArrayLike, errors: ArrayLike, *, at_least: float, p: float = 2, alpha: float = 0.01, margin: float | None = None
) -> RateFit:
    """Assert that the error falls like h^s, with s >= `at_least`, as h falls.

    Parameters
    ----------
    h : [level]
        At least three steps, in any order and ratio.
    errors : [level] or [level, replicate]
        Absolute errors. Replicates are independent of each other; within one, the levels may share their noise.
        With one number a level, the extrapolated local slopes must come within 1% of `at_least`.
    at_least
        The claimed exponent. Faster convergence passes.
    p
        The error of a level is (mean of errors^p)^(1/p).
    alpha
        The most that two risks may be: of calling a true claim false, and of passing an exponent that is
        below `at_least - margin`.
    margin
        How far below `at_least` an exponent may lie and escape notice. The default is a third of `at_least`.

    Returns
    -------
    RateFit
        The fit over all the levels, with the interval that was tested.

    Raises
    ------
    AssertionError
        If the exponent is too low, the error has a floor, or the data cannot decide. The message says which, and
        holds the table of step, error and local slope.
    InputError
        For input that no rate can be fitted to, such as an error that is NaN or negative. It is a ValueError.
    """
    __tracebackhide__ = True
    at_least, p = require_positive("at_least", at_least), require_positive("p", p)
    margin = at_least / 3 if margin is None else require_finite("margin", margin)
    if margin < 0:
        raise InputError(f"margin is {margin}; give 0 or more.")
    if not 1e-6 <= require_finite("alpha", alpha) < 0.5:
        raise InputError(f"alpha is {alpha}; give a probability from 1e-6 to below 0.5, such as 0.01.")

    steps = require_steps(h, least=3)
    spans = _fit_spans(steps, *_level_errors(steps, errors, p), alpha=alpha)
    claim = _Claim(at_least, margin, alpha)
    fault = _sampled_fault(spans, claim) if spans.whole.degrees_of_freedom else _exact_fault(spans, claim)
    if fault:
        raise AssertionError(f"{fault}\n\n{_as_text(spans.whole.table())}")
    return spans.whole


@dataclass(frozen=True)
class _Claim:
    at_least: float
    margin: float
    alpha: float

    @property
    def tolerance(self) -> float:
        return min(_TOLERANCE * self.at_least, self.margin) + 1e-9

    @property
    def bar(self) -> float:
        """What a slope must reach to count as `at_least`."""
        return self.at_least - self.tolerance

    @property
    def lowest(self) -> float:
        """What the data must rule out an exponent below."""
        return self.at_least - self.margin - 1e-9


@dataclass(frozen=True)
class _Spans:
    """Fits to all the levels, to their finer half (three at least), and to the finest two."""

    whole: RateFit
    finer: RateFit
    finest: RateFit


def _level_errors(steps: Array, errors: ArrayLike, p: float) -> tuple[Array, Array | None]:
    """Return the L^p error of each level and, if there are replicates, the same with each left out."""
    values = as_reals("errors", errors)
    if values.ndim not in (1, 2) or len(values) != len(steps):
        hint = "transpose it to" if values.ndim == 2 and values.shape[1] == len(steps) else "give [level] or"
        raise InputError(f"errors has shape {values.shape} for {len(steps)} steps; {hint} [level, replicate].")
    if values.ndim == 2 and values.shape[1] < 2:
        raise InputError(f"errors has shape {values.shape}; give 2 or more replicates, or one number a level.")

    samples = values.reshape(len(steps), -1)
    for level, replicate in np.argwhere(~(np.isfinite(samples) & (samples >= 0)))[:1]:
        value, which = samples[level, replicate], f" in replicate {replicate}" if values.ndim == 2 else ""
        remedy = "give absolute errors" if np.isfinite(value) else "check that the method is stable at this step"
        raise InputError(f"The error at {level_text(steps, level)} is {value}{which}; {remedy}.")
    scale = samples.max(axis=1)
    for level in np.flatnonzero(scale == 0).tolist():
        raise InputError(
            f"The error at {level_text(steps, level)} is 0, which has no logarithm; "
            "drop the level if it is the reference, or take a problem that the method does not solve exactly."
        )
    if values.ndim == 1:
        return values, None

    with np.errstate(under="ignore"):
        powers = (samples / scale[:, np.newaxis]).T ** p
    # Taking each term from the total would cancel when one replicate outweighs the rest.
    others = np.zeros_like(powers)
    others[1:] += np.cumsum(powers, axis=0)[:-1]
    others[:-1] += np.cumsum(powers[::-1], axis=0)[-2::-1]
    for level in np.flatnonzero(others.min(axis=0) == 0).tolist():
        raise InputError(f"The error at {level_text(steps, level)} rests on one replicate alone; give more replicates.")
    return scale * powers.mean(axis=0) ** (1 / p), scale * (others / (len(powers) - 1)) ** (1 / p)


def _critical_value(alpha: float, replicates: int) -> float:
    """Return Student's quantile for each of three spans, plus the Cornish-Fisher term for skewed errors."""
    tail = 1 - alpha / 3
    return float(stdtrit(replicates - 1, tail) + _SKEWNESS * (2 * ndtri(tail) ** 2 + 1) / (6 * math.sqrt(replicates)))


def _fit_spans(steps: Array, errors: Array, left_out: Array | None, *, alpha: float) -> _Spans:
    count = 0 if left_out is None else len(left_out)
    risk = 2 * stdtr(count - 1, -_critical_value(alpha, count)) if count else alpha
    confidence = 1 - max(float(risk), 1e-15)

    def finest(levels: int) -> RateFit:
        kept = np.argsort(steps)[:levels]
        others = None if left_out is None else left_out[:, kept]
        return fit_rate(steps[kept], errors[kept], leave_one_out=others, confidence=confidence)

    return _Spans(finest(len(steps)), finest(max(3, len(steps) // 2 + 1)), finest(2))


def _exact_fault(spans: _Spans, claim: _Claim) -> str | None:
    """Say why errors with no sampling error fail the claim, or return None."""
    whole, slope = spans.whole, spans.finest.exponent
    # A last change within the tolerance may be rounding, which extrapolation would magnify.
    steady = abs(slope - whole.local_slopes[-2]) <= claim.tolerance
    if slope >= claim.bar and (steady or whole.trend == "rising"):
        return None
    if whole.trend == "erratic":
        finest_three = fit_rate(whole.h[-3:], whole.error[-3:])
        if min(whole.exponent, finest_three.exponent) >= claim.bar and slope >= claim.lowest:
            return None
    elif slope >= claim.bar:
        return None if whole.limit >= claim.bar else _too_coarse(spans, claim)
    if whole.trend == "rising":
        return _rising_fault(spans, spans.finest, claim)
    return _too_slow(spans, spans.finest, claim)


def _sampled_fault(spans: _Spans, claim: _Claim) -> str | None:
    """Say why replicated errors fail the claim, or return None."""
    trend = spans.whole.trend
    # Once the slopes are seen to change, the coarse levels say nothing about the limit, for or against.
    fits = [spans.whole, spans.finer, spans.finest][0 if trend == "settled" else 1 :]
    if trend == "rising" and spans.finer.trend == "rising":
        fits = fits[-1:]
    for fit in fits:
        # Coarse levels bend a slope a little before noise lets the bend be seen; a small shortfall needs finer ones.
        coarse = len(fit.h) > len(spans.finer.h)
        if fit.interval[1] < (max(claim.lowest, (1 - _BENT) * claim.at_least) if coarse else claim.bar):
            return _rising_fault(spans, fit, claim) if trend == "rising" else _too_slow(spans, fit, claim)
    return None if fits[0].interval[0] >= claim.lowest else _too_noisy(fits[0], claim)


def _rising_fault(spans: _Spans, fit: RateFit, claim: _Claim) -> str | None:
    """Judge slopes that rise as h falls, though `fit`, on the finest levels, is still short of the claim."""
    whole, spread = spans.whole, fit.interval[1] - fit.exponent
    if whole.limit_interval[1] < claim.bar:
        return _too_slow(spans, fit, claim)
    middles = np.log(whole.h[1:] * np.sqrt(whole.h[:-1] / whole.h[1:]))
    climb = -np.diff(whole.local_slopes)[-1] / np.diff(middles)[-1]
    # Noise hides the last climb of sampled slopes; there the bound on `fit` alone limits the extrapolation.
    converging = bool(whole.degrees_of_freedom) or whole.limit - fit.exponent <= climb / _SLOWEST_DECAY
    near = fit.interval[0] >= max(claim.lowest, (1 - _EXTRAPOLATED) * claim.at_least)
    return None if converging and near and whole.limit + spread >= claim.bar else _too_coarse(spans, claim)


def _found(fit: RateFit) -> str:
    interval = f" ({fit.interval[0]:.4g} to {fit.interval[1]:.4g})" if fit.degrees_of_freedom else ""
    return f"from h = {step_text(fit.h[0])} to {step_text(fit.h[-1])} the exponent is {fit.exponent:.4g}{interval}"


def _too_slow(spans: _Spans, fit: RateFit, claim: _Claim) -> str:
    whole = spans.whole
    how = "significantly" if whole.degrees_of_freedom else f"more than the tolerance of {claim.tolerance:.2g}"
    found = f"{_found(fit)}, {how} below the claimed {claim.at_least:.4g}"
    best = int(np.argmax(whole.local_slopes))
    drop = whole.local_slopes[best] - spans.finest.exponent
    noise = 4 * (whole.local_slope_se[best] + spans.finest.standard_error)
    if drop > max(noise, whole.local_slopes[best] / 4) and whole.local_slopes[best] > 0:
        return (
            f"Error floor: {found}, though the local slope was {whole.local_slopes[best]:.4g} at "
            f"h = {step_text(whole.h[best + 1])}. Another error takes over near {whole.error[-1]:.2g}: look at the "
            "reference solution, rounding, a solver's tolerance, a step held fixed, or a term of lower order."
        )
    return f"{'Too slow' if fit.interval[1] > 0 else 'Not converging'}: {found}."


def _too_coarse(spans: _Spans, claim: _Claim) -> str:
    return (
        f"Inconclusive: these levels come before the asymptotic range. The local slopes are still {spans.whole.trend}: "
        f"{_found(spans.finest)}, against the claimed {claim.at_least:.4g}. Add finer levels."
    )


def _too_noisy(fit: RateFit, claim: _Claim) -> str:
    found = f"Inconclusive: {_found(fit)}, which does not rule out one below {claim.at_least - claim.margin:.4g}."
    room = claim.margin or fit.exponent - claim.at_least
    if room <= 1e-9:
        return f"{found} With a margin of 0, no number of replicates would: give a margin."
    count = fit.degrees_of_freedom + 1
    # The standard error is itself a guess, so take it on the high side; then leave a true claim a 95% chance.
    spread = fit.standard_error * math.sqrt(fit.degrees_of_freedom / chdtri(fit.degrees_of_freedom, 0.95))
    needed = 1.5 * count
    while spread * math.sqrt(count / needed) * (_critical_value(claim.alpha, round(needed)) + ndtri(0.95)) > room:
        needed *= 1.1
    advice = int(float(f"{needed:.2g}"))
    return f"{found} About {advice} replicates would, instead of {count}; a wider range of h helps more."


def _as_text(table: Table) -> str:
    rows = [table.headers, *([cell_text(cell) for cell in row] for row in table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)
