"""The ways in which a field may have been made and seen, with their priors. `spectrum` has the formula for each."""

import itertools
import math
from dataclasses import dataclass, field

_CONTINUOUS = 1e4  # so many Crank-Nicolson steps a frame stand for exact integration in time


@dataclass(frozen=True)
class Stepper:
    """A theta scheme with `steps` steps a frame, or an unknown number if None. `prior` is its weight before the data.

    `odd` says that the unknown number is odd, which keeps the sign of a mode that flips at each step. `on_limit` says
    that each step is the longest stable one, as the paper's is.
    """

    name: str
    theta: float
    steps: float | None
    prior: float = field(compare=False)
    odd: bool = False
    on_limit: bool = False


EXACT = Stepper("exact in time", 0.5, _CONTINUOUS, 4)
EXPLICIT = Stepper("explicit Euler", 0, None, 8)
IMPLICIT = Stepper("implicit Euler", 1, 1, 2)
STEPPERS = (
    EXACT,
    EXPLICIT,
    Stepper("explicit Euler", 0, None, 2, odd=True),
    *(Stepper("explicit Euler", 0, steps, 8 / steps) for steps in (1, 2)),
    *(Stepper("explicit Euler", 0, None, 1, odd=odd, on_limit=True) for odd in (False, True)),
    IMPLICIT,
    Stepper("implicit Euler", 1, None, 2),
    *(Stepper("Crank-Nicolson", 0.5, steps, 1) for steps in (1, None)),
    Stepper("Crank-Nicolson", 0.5, None, 0.5, odd=True),
)
NOISES = {"white": 1.0, "short-range": 0.05, "Riesz": 0.03}  # prior weights; sigma^2 means another thing in the last
# Optional parts of a hypothesis, with their prior odds. "slight" and "wide" are smooth departures from the listed
# schemes at the finest scales, which leave only the coarser ones to fix the level.
OPTIONS = {"sensor": 0.5, "wide": 0.3, "slight": 0.3, "decay": 0.5, "drift": 0.2, "matrix": 0.3}
OPTIONS |= {"exposure": 0.2, "pixels": 0.3, "spectral": 0.3, "first": 0.1, "common": 0.1}
# "uniform" is the variance of noise that is the same at every site: Riesz noise has some below the lowest mode.
DEPARTURES = ("noise_1", "noise_2", "rate_1", "rate_2", "nugget", "first", "uniform")
# Flicker, or a source that varies in time, moves a whole frame at once: its spectrum in r, from slow to fast.
COMMON = tuple(f"common_{band}" for band in range(6))


@dataclass(frozen=True)
class Hypothesis:
    """One way in which the field may have been made and seen: one site in `stride` of the solver's lattice is kept.

    Most `options` free some parameters, which `spectrum` lists. Two have none: "spectral" is an exact Laplacian in
    place of second differences, and "pixels" is a mean over each observed cell.
    """

    stepper: Stepper = EXACT
    stride: int = 1
    noise: str = "white"
    options: frozenset[str] = frozenset()

    @property
    def log_prior(self) -> float:
        odds = math.prod(OPTIONS.get(option, 1) for option in sorted(self.options))
        return math.log(self.stepper.prior / self.stride * NOISES[self.noise] * odds)

    def priors(self, dim: int) -> dict[str, tuple[float, float]]:
        """The free parameters, with the means and standard deviations of their normal priors."""
        pairs = list(itertools.combinations_with_replacement(range(dim), 2))[:-1]
        parts: dict[str, dict[str, tuple[float, float]]] = {
            "always": {"log_courant": (0, 3), "log_level": (0, 4)},
            "unknown steps": {"log_steps": (0, 1.5)},
            "short-range": {"log_length": (0, 1), "halo": (-2.5, 1.5)},
            "Riesz": {
                "power": (dim - 0.5, 1),
                "uniform": (0.2, 0.5),
                "cells": (0.5, 0.5),
                "noise_1": (0, 0.2),
                "noise_2": (0, 0.3),
            },
            "sensor": {"sensor": (0, 0.3)},
            "decay": {"log_decay": (-4, 2)},
            "drift": {f"drift_{axis}": (0, 1) for axis in range(dim)},
            "matrix": {f"matrix_{i}{j}": (0, 0.4) for i, j in pairs},
            "exposure": {"exposure": (0.9, 0.5)},
            "slight": dict.fromkeys(DEPARTURES, (0, 0.05)),
            "wide": dict.fromkeys(DEPARTURES, (0, 0.4)),
            "common": dict.fromkeys(COMMON, (0, 2)),
            "zone": {"shift": (0, 1)},  # for the profile: log c in one zone, over that of the whole
            "first": {"first": (0.15, 0.2)},
            "grain": {"log_grain": (-0.7, 0.7), "persistence": (0, 0.7)},  # for the check: correlated sensor noise
            "order": {"order": (0, 0.5)},  # for the model check: a rate that goes as |k|^(2 + order)
        }
        priors: dict[str, tuple[float, float]] = {}
        steps = "unknown steps" if self.stepper.steps is None and not self.stepper.on_limit else "known steps"
        for part in ("always", steps, self.noise, *sorted(self.options)):
            priors |= {  # where two parts share a parameter, the wider prior holds
                name: max(priors.get(name, prior), prior, key=lambda pair: pair[1])
                for name, prior in parts.get(part, {}).items()
            }
        if self.noise == "short-range":
            priors.pop("noise_1", None)  # it would only trade with the length
        return priors
