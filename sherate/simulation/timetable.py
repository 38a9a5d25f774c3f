"""The steps of a run, and which of them are kept as frames."""

import math
from dataclasses import dataclass

from sherate._util.errors import InputError, require_count
from sherate.simulation.stability import Stability

MAX_UPDATES = 1e15  # weeks of one core
_DEFAULT_VALUES_A_PATH = 10**7
_LEAST_DEFAULT_INTERVALS = 256
_DEFAULT_STEPS_A_FRAME = 32  # a dt / dx^2 is then 8 from frame to frame, which the estimator still resolves
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Timetable:
    """`frames` frames, the first at time 0, with `every` steps of `dt` between them."""

    dt: float
    frames: int
    every: int

    @property
    def steps(self) -> int:
        return (self.frames - 1) * self.every

    @classmethod
    def of(
        cls, stability: Stability, t_end: float, dt: float | None, frames: int | None, *, cells: int, kept: int
    ) -> "Timetable":
        """Steps of at most `dt`, for a run that updates `cells` cells a step and keeps `kept` values a frame."""
        _require_stable(stability, dt or 0.0, "")
        needed = t_end / (dt or stability.default_step)
        if not needed * cells <= MAX_UPDATES:
            stiff = dt is None and stability.default_step < stability.limit / 2
            cause = f", since {stability.cause} needs steps of {stability.default_step:.3g}" if stiff else ""
            raise InputError(
                f"This run takes {needed * cells:.3g} cell-updates{cause}, past the limit of {MAX_UPDATES:.0e}; "
                "lower nx, t_end or paths."
            )
        steps = max(1, math.ceil(needed * (1 - _ROUNDING)))
        if frames is None:
            wanted = _default_intervals(stability, t_end, steps, kept)
            intervals = _divisor(steps, wanted)
            # The caller's step is kept exactly if it divides the run, and a nearby number of frames allows it.
            exact = dt is not None and steps <= needed * (1 + _ROUNDING) and intervals > wanted // 8
            frames = 1 + (intervals if exact else steps // math.ceil(steps / wanted))
        frames = require_count("frames", frames, least=2, most=10**10)
        every = math.ceil(steps / (frames - 1))
        return cls(t_end / (every * (frames - 1)), frames, every)

    @classmethod
    def of_steps(
        cls, stability: Stability, t_end: float, dt: float | None, frames: int | None, *, steps: int, kept: int
    ) -> "Timetable":
        """Exactly `steps` steps, as the caller's own noise dictates."""
        step = t_end / steps
        if dt is not None and not math.isclose(dt, step, rel_tol=_ROUNDING):
            raise InputError(
                f"noise has {steps} steps, and t_end / dt is {t_end / dt:.9g}; make them agree, or leave dt out."
            )
        _require_stable(stability, step, f", which is t_end over the {steps} steps of noise,")
        if frames is None:
            frames = 1 + _divisor(steps, _default_intervals(stability, t_end, steps, kept))
        frames = require_count("frames", frames, least=2)
        if steps % (frames - 1):
            raise InputError(f"{frames} frames do not fall on the {steps} steps of noise; let frames - 1 divide them.")
        return cls(step, frames, steps // (frames - 1))


def _require_stable(stability: Stability, dt: float, origin: str) -> None:
    if dt > stability.limit * (1 + _ROUNDING):
        largest = stability.stable_step(0.0)
        raise InputError(f"The step dt = {dt:.6g}{origin} is unstable; the largest stable step is {largest:.12g}.")


def _default_intervals(stability: Stability, t_end: float, steps: int, kept: int) -> int:
    """Intervals between frames: close enough to estimate from, if the steps and the size of a path allow."""
    close_enough = max(_LEAST_DEFAULT_INTERVALS, math.ceil(t_end / stability.default_step / _DEFAULT_STEPS_A_FRAME))
    return max(1, min(steps, close_enough, _DEFAULT_VALUES_A_PATH // kept))


def _divisor(steps: int, most: int) -> int:
    """The greatest divisor of `steps` that is at most `most`."""
    return next(divisor for divisor in range(most, 0, -1) if steps % divisor == 0)
