"""Hold a run to an earlier one, and say what moved."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sherate._util.errors import InputError
from sherate.stats.comparison import Measure, Shift, compare
from sherate.studies.baseline_file import Figure, read_baseline


@dataclass(frozen=True)
class Difference:
    """A figure that moved by more than `allowed`, or that only one run has.

    For an error level, `change` and `allowed` are natural logs of a ratio; otherwise they are differences.
    """

    setting: str
    figure: str
    baseline: float | None
    now: float | None
    change: float | None = None
    allowed: float | None = None
    logarithmic: bool = False


@dataclass(frozen=True)
class BaselineCheck:
    """`closest` is the largest change, as a share of what was allowed."""

    path: Path
    compared: int
    closest: float
    differences: tuple[Difference, ...]

    @property
    def passed(self) -> bool:
        return not self.differences

    def summary(self) -> str:
        if self.passed:
            return (
                f"All {self.compared} figures agree with the baseline {self.path}; "
                f"the largest change is {self.closest:.0%} of what is allowed."
            )
        moved = sum(difference.change is not None for difference in self.differences)
        faults = [f"{moved} of {self.compared} figures moved by more than sampling error allows"] if moved else []
        if moved < len(self.differences):
            faults.append("some figures are in only one of the two runs")
        return f"This run differs from the baseline {self.path}: {', and '.join(faults)}."


class Baseline:
    """An earlier result. `labels` names each problem of the present study, as `problem_of` writes it."""

    def __init__(self, path: Path, labels: Mapping[str, str]) -> None:
        self._path, self._measures = path, read_baseline(path)
        problems = {figure.problem: None for figure in self._measures}
        others = {problem: _contrast(problem, list(labels)) for problem in problems if problem not in labels}
        if len(others) == len(problems):
            raise InputError(
                f"The baseline {str(path)!r} shares no setting with this study: it has {next(iter(others.values()))}; "
                "give this study's own baseline, or make it again."
            )
        self._labels = {**labels, **others}

    def check(self, now: Mapping[Figure, Measure]) -> BaselineCheck:
        old, shifts = self._measures, compare(self._measures, now)
        differences = [self._difference(figure, shift) for figure, shift in shifts.items() if shift.moved]
        # A figure with nothing to hold it to must not pass in silence. One row for each setting says enough.
        # Reversed, so that the first figure of each problem is the one that stays.
        new = {figure.problem: figure for figure in reversed(list(now)) if figure not in old}.values()
        lost = {figure.problem: figure for figure in reversed(list(old)) if figure not in now}.values()
        differences += [Difference(self._labels[one.problem], one.name, None, now[one].value) for one in new]
        differences += [Difference(self._labels[one.problem], one.name, old[one].value, None) for one in lost]
        closest = max((abs(shift.change) / shift.allowed for shift in shifts.values() if shift.allowed), default=0.0)
        return BaselineCheck(self._path, len(shifts), closest, tuple(differences))

    def _difference(self, figure: Figure, shift: Shift) -> Difference:
        label = self._labels[figure.problem]
        return Difference(label, figure.name, shift.baseline, shift.now, shift.change, shift.allowed, shift.logarithmic)


def _contrast(problem: str, others: Sequence[str]) -> str:
    """Describe `problem` by where it departs from the first of `others`."""
    ours, theirs = json.loads(others[0]), json.loads(problem)
    keys = [key for key in ours | theirs if ours.get(key, ...) != theirs.get(key, ...)]
    return ", ".join(f"{key} = {theirs.get(key)}" for key in keys)[:300]
