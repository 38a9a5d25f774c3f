"""The exponent s of error ~ C h^s, with its sampling error and the limit of its local slopes.

Every slope here is a weighted sum of the log errors. So one jackknife over independent replicates gives the
standard error of each, however the levels depend on each other within a replicate.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.evidence import Cell, Table
from sherate.stats import jackknife
from sherate.stats.inputs import as_reals, require_confidence
from sherate.stats.trend import Direction, LogErrors, Trend, trend_of

_SAME_STEP = 1e-9  # steps whose logs are this close are one step


@dataclass(frozen=True, eq=False)
class RateFit:
    """A fit of log error against log h. Arrays run from the largest h to the smallest.

    Attributes
    ----------
    h, error, log_error_se : [level]
        The steps, the errors, and the standard error of each natural log of an error.
    exponent, standard_error, interval
        The least-squares slope over all levels; the two-sided interval covers it with probability `confidence`.
    degrees_of_freedom
        One less than the number of replicates; 0 where there is no sampling error.
    local_slopes, local_slope_se : [level - 1]
        The slopes between neighbouring levels.
    bounds
        Where the local slopes are heading. `trend`, `limit` and `limit_interval` are its direction, limit and interval.
    """

    h: Array
    error: Array
    log_error_se: Array
    exponent: float
    standard_error: float
    degrees_of_freedom: int
    confidence: float
    interval: tuple[float, float]
    local_slopes: Array
    local_slope_se: Array
    bounds: Trend

    @property
    def trend(self) -> Direction:
        return self.bounds.direction

    @property
    def limit(self) -> float:
        return self.bounds.limit

    @property
    def limit_interval(self) -> tuple[float, float]:
        return self.bounds.interval

    def table(self, caption: str = "Error against step") -> Table:
        """Return the step, error and local slope of each level, with standard errors if there are any."""
        columns: dict[str, list[Cell]] = {
            "h": [step_text(step) for step in self.h],
            "error": self.error.tolist(),
            "relative s.e.": [float(f"{value:.2g}") for value in self.log_error_se],
            "local slope": [None, *self.local_slopes.tolist()],
            "slope's s.e.": [None, *(float(f"{value:.2g}") for value in self.local_slope_se)],
        }
        if not self.degrees_of_freedom:
            del columns["relative s.e."], columns["slope's s.e."]
        return Table(caption, list(columns), list(zip(*columns.values(), strict=True)))


def step_text(step: float) -> str:
    mantissa, power = math.frexp(step)
    return f"2^{power - 1}" if mantissa == 0.5 and step < 1 else f"{step:.4g}"


def level_text(h: Array, level: int) -> str:
    return f"level {level} (h = {step_text(h[level])})"


def require_steps(h: object, *, least: int) -> Array:
    """Return the steps as an array, refusing too few, and any that is not positive or is repeated."""
    steps = as_reals("h", h)
    if steps.ndim != 1:
        raise InputError(f"h has shape {steps.shape}; give a list with one step a level.")
    if len(steps) < least:
        held = " and ".join(level_text(steps, level) for level in range(len(steps))) or "no level"
        raise InputError(f"Too few levels: there is only {held}; give at least {least} levels.")
    for level in np.flatnonzero(~((steps > 0) & np.isfinite(steps))):
        raise InputError(f"The step at level {level} is {steps[level]}; give finite steps above 0.")
    order = np.argsort(steps, kind="stable")
    for place in np.flatnonzero(np.diff(np.log(steps[order])) < _SAME_STEP):
        raise InputError(f"The step of {level_text(steps, order[place + 1])} repeats level {order[place]}; drop one.")
    return steps


def fit_rate(
    h: ArrayLike,
    error: ArrayLike,
    *,
    leave_one_out: ArrayLike | None = None,
    confidence: float = 0.95,
    degrees_of_freedom: int | None = None,
) -> RateFit:
    """Fit log error = log C + s log h by least squares.

    Parameters
    ----------
    h, error : [level]
        At least two steps, in any order and ratio, and the error at each.
    leave_one_out : [replicate, level], optional
        The same errors with one independent replicate left out of every level. None means no sampling error.
    confidence
        The coverage of the two-sided interval.
    degrees_of_freedom
        Those of the level with the fewest replicates, if not every level has them all.
    """
    steps, errors = require_steps(h, least=2), as_reals("error", error)
    others = errors[np.newaxis] if leave_one_out is None else as_reals("leave_one_out", leave_one_out)
    require_confidence(confidence)
    if errors.shape != steps.shape:
        raise InputError(f"error has shape {errors.shape} for {len(steps)} steps; give one error a level.")
    if others.shape[1:] != steps.shape or (leave_one_out is not None and len(others) < 2):
        raise InputError(f"leave_one_out has shape {others.shape}; give [2 or more replicates, {len(steps)} levels].")
    for which, values in (("", errors[np.newaxis]), (" once a replicate is left out", others)):
        for row, level in np.argwhere(~((values > 0) & np.isfinite(values))):
            raise InputError(
                f"The error at {level_text(steps, level)} is {values[row, level]}{which}; "
                "a rate needs finite errors above 0."
            )

    order = np.argsort(-steps)
    # The triangular factor has the same covariance and at most one row a level, however many replicates there are.
    root = np.asarray(np.linalg.qr(jackknife.deviations(np.log(others[:, order])), mode="r"))
    freedom = len(others) - 1 if degrees_of_freedom is None else degrees_of_freedom
    logs = LogErrors(np.log(steps[order]), np.log(errors[order]), root, freedom, confidence)
    slope = logs.slope()
    return RateFit(
        h=steps[order],
        error=errors[order],
        log_error_se=np.linalg.norm(root, axis=0),
        exponent=float(slope @ logs.y),
        standard_error=float(logs.standard_error(slope)),
        degrees_of_freedom=freedom,
        confidence=confidence,
        interval=logs.cover(slope),
        local_slopes=np.diff(logs.y) / np.diff(logs.x),
        local_slope_se=logs.standard_error(logs.local_slopes),
        bounds=trend_of(logs),
    )
