"""Recorded times and positions, put on an even grid."""

import itertools
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.field import BLOCK_VALUES

LEAST_SITES = 4  # in a run taken from uneven positions
LONGEST_GAP = 4096  # frames; far beyond any lag, so a longer gap tells an estimate nothing more
_JITTER = 0.15  # of a step: unequal months, or a logger's clock
_SHORT_OF_A_GAP = 1.75  # a missing item doubles a step; rounding to 2 and 3 ticks, or finer, gives at most 1.5

# Where digits of a calendar or clock turn over, as (period, base): months, hours, days, minutes, days of the year.
_CARRIES = (*((period, 100) for period in (12, 24, 28, 29, 30, 31, 60)), (365, 1000), (366, 1000))


@dataclass(frozen=True)
class Spacing:
    """`count` even places from `start`. Stored item `kept[i]` fills place `places[i]`; None means that all are filled.

    Items are counted after turning the axis round, if `reverse`.
    """

    start: float
    step: float
    count: int
    reverse: bool = False
    first: int = 0
    kept: Array | None = None
    places: Array | None = None
    notes: tuple[str, ...] = ()
    uneven: Array | None = None  # the true positions, where they are kept in place of even ones

    @property
    def positions(self) -> Array:
        return self.start + self.step * np.arange(self.count) if self.uneven is None else self.uneven


def even_times(t: Array, dt: float | None) -> Spacing:
    """Place frames on an even grid, leaving gaps empty. `dt` replaces the step, and vouches for unusable times."""
    t, reverse = _increasing(t)
    as_given = Spacing(float(t[0]), dt or 1.0, t.size, reverse)
    step, least, most, drift = _steps_and_drift(t)
    rounded = _may_be_rounded(t, least, most, drift)
    jittered = least > 0 and most - least <= 2 * _JITTER * step and drift <= step / 2
    if jittered or (rounded and most < _SHORT_OF_A_GAP * least):
        return Spacing(float(t[0]), dt or step, t.size, reverse, notes=_jitter_note(least, most, step))
    if not least > 0:
        at = int(np.argmin(np.diff(t) > 0))
        _refuse_without(
            dt, "dt", f"The times do not increase from frame {at + 1} to {at + 2} ({t[at]:g}, {t[at + 1]:g})"
        )
        return as_given
    if rounded and (dt is None or abs(dt / least - 1) > 0.01):
        _refuse_without(dt, "dt", f"The times go in steps of {least:g} and {most:g}, from rounding or from gaps")
        return as_given
    return _with_gaps(t, dt, reverse) or as_given


def require_no_carry(t: Array) -> None:
    """Refuse numbers such as 0950, 1000 or 202112, 202201, whose jump is the carry of a clock and no gap in time."""
    t = _increasing(t)[0]
    _, least, most, _ = _steps_and_drift(t)
    if not 0 < 1.5 * least < most:
        return
    jumps = np.diff(t) - least
    for (period, base), digit in itertools.product(_CARRIES, (0.01, 1, 100)):  # 09.50, 0950 and 095000
        carries = np.flatnonzero(np.abs(jumps / digit - (base - period)) < 1e-3)
        if carries.size and np.all(np.round(t / digit, 3) % base <= period):
            before, after = t[carries[0] : carries[0] + 2]
            raise InputError(
                f"The times jump from {before:.15g} to {after:.15g}, as the digits of a date or a clock do; give a "
                "table's --date-format, such as '%Y%m' or '%H%M', or else the step with --dt."
            )


def _with_gaps(t: Array, dt: float | None, reverse: bool) -> Spacing | None:
    steps = np.diff(t)
    usual = float(np.quantile(steps, 0.4, method="lower"))
    single = np.abs(steps / usual - 1) <= _JITTER
    usual = float(steps[single].mean())
    whole = single | ((steps > usual) & (np.abs(steps / usual - np.rint(steps / usual)) <= _JITTER))
    if whole.mean() < 0.5 or single.mean() < 0.25:
        _refuse_without(dt, "dt", f"The times are not evenly spaced (steps from {steps.min():g} to {steps.max():g})")
        return None
    kept = np.flatnonzero(np.r_[whole, False] | np.r_[False, whole])
    # A break in the rhythm always gets an empty frame, so that no difference spans it.
    strides = np.where(single[kept[:-1]], 1, np.maximum(2, np.rint(np.diff(t[kept]) / usual)))
    places = np.r_[0, np.cumsum(np.minimum(strides, LONGEST_GAP + 1))].astype(np.int64)
    if places[-1] > 100 * t.size + 10 * LONGEST_GAP:
        raise InputError("Gaps take up over 99% of the time; keep one stretch of the record.")
    notes = [f"Gaps in time: {np.sum(strides > 1):,}; frames missing in them: {int(places[-1]) + 1 - kept.size:,}."]
    if strides.max() > LONGEST_GAP + 1:
        notes.append(f"Longer gaps were shortened to {LONGEST_GAP:,} frames, so later times are shifted.")
    if kept.size < t.size:
        notes.append(f"Frames left out because their times are off the grid: {t.size - kept.size:,}.")
    notes += _jitter_note(steps[single].min(), steps[single].max(), usual)
    return Spacing(float(t[kept[0]]), dt or usual, int(places[-1]) + 1, reverse, 0, kept, places, tuple(notes))


def even_positions(x: Array, dx: float | None, name: str, *, uneven: bool) -> Spacing:
    """Keep uneven sites where they are, if `uneven` allows it, or else take their longest evenly spaced run.

    `dx` replaces the step, and vouches for unusable positions.
    """
    x, reverse = _increasing(x)
    if step := _even_step(x):
        return Spacing(float(x[0]), dx or step, x.size, reverse)
    step, least, most, drift = _steps_and_drift(x)
    if least > 0 and not _may_be_rounded(x, least, most, drift):
        if uneven and dx is None:
            note = f"The positions along {name} are uneven, {least:g} to {most:g} apart; all {x.size:,} are kept."
            return Spacing(float(x[0]), step, x.size, reverse, notes=(note,), uneven=np.array(x))
        steps = np.diff(x)
        bends = np.r_[0, 1 + np.flatnonzero(np.abs(np.diff(steps)) > 0.2 * steps[1:]), steps.size]
        for run in np.argsort(-np.diff(bends), kind="stable")[:100]:
            first, count = int(bends[run]), int(bends[run + 1] - bends[run]) + 1
            if count >= LEAST_SITES and (step := _even_step(x[first : first + count])):
                note = (
                    f"The positions along {name} are uneven; their longest evenly spaced run is used: "
                    f"{count:,} of {x.size:,} sites, from {x[first]:g} to {x[first + count - 1]:g}."
                )
                return Spacing(float(x[first]), dx or step, count, reverse, first, notes=(note,))
    _refuse_without(dx, "dx", f"The positions along {name} are not evenly spaced (steps from {least:g} to {most:g})")
    return Spacing(float(x[0]), dx or 1.0, x.size, reverse)


def _even_step(x: Array) -> float | None:
    """The step, if only rounding parts the positions from an even grid."""
    step, least, most, drift = _steps_and_drift(x)
    rounded = most < _SHORT_OF_A_GAP * least and _may_be_rounded(x, least, most, drift)
    return step if least > 0 and (drift <= 0.1 * step or rounded) else None


def _increasing(labels: Array) -> tuple[Array, bool]:
    reverse = bool(labels[-1] < labels[0])
    return (labels[::-1] if reverse else labels), reverse


def _steps_and_drift(labels: Array) -> tuple[float, float, float, float]:
    """The mean, least and greatest step, and the furthest that a label lies from an even grid. In bounded memory."""
    step = float(labels[-1] - labels[0]) / (labels.size - 1)
    least, most, drift = np.inf, -np.inf, 0.0
    for start in range(0, labels.size - 1, BLOCK_VALUES):
        piece = labels[start : start + BLOCK_VALUES + 1]
        steps = np.diff(piece)
        least, most = min(least, steps.min()), max(most, steps.max())
        drift = max(drift, np.abs(piece - labels[0] - step * np.arange(start, start + piece.size)).max())
    return step, float(least), float(most), float(drift)


def _may_be_rounded(labels: Array, least: float, most: float, drift: float) -> bool:
    """Two sizes of step, a tick apart, that never stray from a line. Of one and two ticks, they may also be gaps."""
    tick = most - least
    if not 0 < tick < 1.01 * least or drift > 1.01 * tick:
        return False
    longer = int(np.sum(np.diff(labels) > least + tick / 2))
    return min(longer, labels.size - 1 - longer) >= 3


def _jitter_note(least: float, most: float, step: float) -> tuple[str, ...]:
    uneven = most - least > 0.01 * step
    return (f"The steps in time vary from {least:.6g} to {most:.6g}, and are taken as equal.",) if uneven else ()


def _refuse_without(step: float | None, option: str, cause: str) -> None:
    if step is None:
        raise InputError(f"{cause}; if they are really evenly spaced, give the step with --{option}.")
