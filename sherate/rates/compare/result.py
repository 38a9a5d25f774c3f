"""What `sherate.compare` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.rates.compare.scores import Curves, Exponent, Score, Trial, common_reach, exponents, score


@dataclass(frozen=True, eq=False)
class Comparison:
    """Whole estimators on the same fields.

    Attributes
    ----------
    settings
        What was run, as plain data.
    u, truth, reached
        The values of u that were asked for, sigma^2 there, and which of them every estimate reached. Only those are
        scored.
    scores
        A `Score` for each method, nx and number of paths. `comparison["local", 64, 4]` looks one up.
    exponents
        How fast the error and its parts fall with nx and with the number of paths.
    """

    settings: Mapping[str, Any]
    u: Array
    truth: Array
    reached: Array
    scores: tuple[Score, ...]
    exponents: tuple[Exponent, ...]

    @classmethod
    def of(cls, settings: Mapping[str, Any], u: Array, truth: Array, curves: Mapping[Trial, Curves]) -> "Comparison":
        reached = common_reach(list(curves.values()))
        scores = [score(trial, one, truth, reached) for trial, one in curves.items()]
        return cls(settings, u, truth, reached, tuple(scores), tuple(exponents(scores)))

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(one.method for one in self.scores))

    def __getitem__(self, trial: tuple[str, int, int]) -> Score:
        for one in self.scores:
            if (one.method, one.nx, one.paths) == trial:
                return one
        raise InputError(f"{trial!r} was not run; give a method, an nx and a number of paths from `settings`.")

    def record(self) -> dict[str, Any]:
        return {
            "reached": self.reached.mean(),
            "scores": [one.record() for one in self.scores],
            "exponents": [one.record() for one in self.exponents],
        }
