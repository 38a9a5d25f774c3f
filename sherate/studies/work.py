"""What the runner runs: a computation in independent pieces."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from sherate._util.arrays import Array
from sherate.rates.settings import LEAST_PATHS
from sherate.rates.study import Plan, RateStudy, combine, plan, run_piece

Piece = dict[str, Array]
Result = TypeVar("Result")

_TRIAL_SECONDS = 2.0  # of one core; a trial is run again at every resumption, so it must be short


class Work(ABC, Generic[Result]):
    """Pieces that may run in any order, on any machine, and their combination. It is pickled to reach a worker."""

    @abstractmethod
    def costs(self) -> Sequence[float]:
        """Return the rough seconds of one core that each piece takes."""

    @abstractmethod
    def run(self, index: int) -> Piece:
        """Do one piece. Its numbers depend on this work and on `index` alone."""

    @abstractmethod
    def combine(self, pieces: Sequence[Piece]) -> Result:
        """Make the result from every piece, in the order of their indices."""

    @abstractmethod
    def identity(self) -> object | None:
        """Return, as plain data, all that the pieces depend on besides code.

        Work that holds a Python function, rather than its name, returns None and is never saved: nothing would show
        that the function is still the same.
        """

    def modules(self) -> Sequence[str]:
        """Return the names of the user's modules that the pieces call."""
        return ()

    def trial(self) -> Piece:
        """Return what the user's code makes of one small, fixed input. Saved pieces are reused while that holds."""
        return {}


def modules_of(methods: Iterable[object]) -> list[str]:
    """Return the module of each method that is named as "package.module:function"."""
    return [method.partition(":")[0] for method in methods if isinstance(method, str) and ":" in method]


@dataclass(frozen=True)
class RateWork(Work[RateStudy]):
    """One rate study."""

    plan: Plan

    def costs(self) -> Sequence[float]:
        return [self.plan.cost / self.plan.pieces] * self.plan.pieces

    def run(self, index: int) -> Piece:
        return run_piece(self.plan, index)

    def combine(self, pieces: Sequence[Piece]) -> RateStudy:
        return combine(self.plan, pieces)

    def identity(self) -> object | None:
        # The claimed exponent enters the verdict alone, so another claim is judged on the same pieces.
        settings = {name: value for name, value in vars(self.plan.settings).items() if name != "claimed"}
        return None if any(map(callable, settings.values())) else (settings, self.plan.pieces)

    def modules(self) -> Sequence[str]:
        return modules_of([self.plan.settings.method])

    def trial(self) -> Piece:
        return run_piece(self.trial_plan(), 0)

    def trial_plan(self) -> Plan:
        """Return a plan whose pieces are single paths, without the finest levels if those are slow."""
        assert self.plan.settings.levels
        first, last = self.plan.settings.levels
        while True:
            short = plan(replace(self.plan.settings, levels=(first, last), paths=LEAST_PATHS))
            if last == first + 1 or short.cost <= _TRIAL_SECONDS * short.pieces:
                return short
            last -= 1
