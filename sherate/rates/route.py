"""What a route is: a way to the L^p errors of a study, as independent pieces of work and their combination.

To add one, subclass `Route` and enter it in `study.ROUTES`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.rates.result import RateStudy
from sherate.rates.settings import LEAST_PATHS, RateSettings

BYTES_A_SITE = 600.0  # of a simulated path: the buffers of its solutions, and NumPy's temporaries


class Route(ABC):
    """A route for settings whose defaults are filled in. Making one is quick; the work is all in `run_piece`."""

    def __init__(self, settings: RateSettings) -> None:
        self.settings, self.equation = settings, settings.equation()

    @staticmethod
    @abstractmethod
    def obstacle(settings: RateSettings, equation: Equation) -> str:
        """Why the route does not apply, as the end of a sentence about it, or "" if it does."""

    @staticmethod
    @abstractmethod
    def default_levels(settings: RateSettings, rho: float) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def sites(self) -> int:
        """The size of the largest lattice that is simulated, or 0 if there is none."""

    @property
    @abstractmethod
    def path_cost(self) -> float:
        """Estimated seconds of one core for each of the `paths`."""

    @property
    def path_memory(self) -> float:
        """Bytes for one path."""
        return BYTES_A_SITE * self.sites

    def default_paths(self, seconds: float) -> int | None:
        """The paths that take about so many seconds of one core, or None if the route does not sample."""
        return max(LEAST_PATHS, int(seconds / self.path_cost))

    @property
    def paths(self) -> int:
        return self.settings.paths or 1

    @property
    def cost(self) -> float:
        return self.paths * self.path_cost

    @property
    @abstractmethod
    def pieces(self) -> int: ...

    @abstractmethod
    def run_piece(self, index: int) -> dict[str, Array]:
        """Do one piece. The result depends on the settings and `index` alone."""

    @abstractmethod
    def combine(self, pieces: Sequence[Mapping[str, Array]]) -> RateStudy: ...


def deep_levels(settings: RateSettings, rho: float) -> tuple[int, int]:
    """Levels that show the limit, for a route on which any level costs the same."""
    first = max(60, math.ceil(4 / rho))
    return first, first + 20
