"""A rate study from settings to result: the defaults, the choice of route, and the plan that a runner follows."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_choice, require_memory
from sherate.model.grid import MAX_CELLS
from sherate.rates.result import RateStudy as RateStudy
from sherate.rates.route import Route
from sherate.rates.settings import LEAST_PATHS, checked
from sherate.rates.settings import RateSettings as RateSettings

# In order of preference: a formal argument comes after what is exact or simulated. A route is imported when it is used,
# since the simulator is slow to load.
ROUTES = {
    "exact": "sherate.rates.exact:Exact",
    "isometry": "sherate.rates.isometry:Isometry",
    "direct": "sherate.rates.direct:Direct",
    "limit": "sherate.rates.limit:Limit",
}
DEFAULT_SECONDS = 30.0
MAX_SECONDS = 1e8  # three years of one core
# Seconds. A route that needs more is the default only if the paths are given, or if no other applies.
_LONGEST_UNASKED = 600.0


@dataclass(frozen=True)
class Plan:
    """Resolved settings, the number of pieces, and their estimated cost in seconds of one core."""

    settings: RateSettings
    pieces: int
    cost: float

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.settings, self.pieces, self.cost)  # compiled code stays behind

    @cached_property
    def route(self) -> Route:
        return _route(self.settings)


def resolve(settings: RateSettings) -> RateSettings:
    """Check `settings`, and fill in every default but `paths`."""
    settings, equation = checked(settings), settings.equation()
    applicable = (name for name in ROUTES if not _kind(name).obstacle(settings, equation))
    if settings.route is not None:
        if obstacle := _kind(require_choice("route", settings.route, tuple(ROUTES))).obstacle(settings, equation):
            raise InputError(f"route {settings.route} {obstacle}; use route {next(applicable)}.")
        return _on_route(settings, settings.route)
    first = _on_route(settings, next(applicable))
    if settings.levels is None or _reaches(first):
        return first
    return next(filter(_reaches, (_on_route(settings, name) for name in applicable)), first)


def plan(settings: RateSettings, *, seconds: float = DEFAULT_SECONDS) -> Plan:
    """Check `settings` and divide the work. Unless they fix the number of paths, it is about `seconds`' worth."""
    draft = _route(resolve(settings))
    remedy = "lower t0" if draft.settings.route == "limit" else "lower the last of the levels"
    if draft.sites > MAX_CELLS:
        raise InputError(f"The finest lattice has {draft.sites:.3g} sites, too many for memory; {remedy}.")
    default = draft.default_paths(seconds)
    route = _route(dataclasses.replace(draft.settings, paths=None if default is None else settings.paths or default))
    if route.cost > MAX_SECONDS:
        raise InputError(f"The study needs {route.cost:.2g} core-seconds, past the limit of 1e8; {remedy}, or paths.")
    require_memory("A path at the finest level", route.path_memory, remedy)
    return Plan(route.settings, route.pieces, route.cost)


def run_piece(plan: Plan, index: int) -> dict[str, Array]:
    """Do one piece. The result depends on `plan` and `index` alone."""
    return plan.route.run_piece(index)


def combine(plan: Plan, pieces: Sequence[Mapping[str, Array]]) -> RateStudy:
    return plan.route.combine(pieces)


def _kind(name: str) -> type[Route]:
    return resolve_name(ROUTES[name])  # type: ignore[no-any-return]


def _route(settings: RateSettings) -> Route:
    return _kind(str(settings.route))(settings)


def _on_route(settings: RateSettings, name: str) -> RateSettings:
    levels = settings.levels or _kind(name).default_levels(settings, settings.rho or 1)
    return dataclasses.replace(settings, route=name, levels=levels)


def _reaches(settings: RateSettings) -> bool:
    """Whether the route of resolved settings can be expected to finish their levels."""
    route = _route(settings)
    cost, most = (route.cost, MAX_SECONDS) if settings.paths else (LEAST_PATHS * route.path_cost, _LONGEST_UNASKED)
    return route.sites <= MAX_CELLS and cost <= most
