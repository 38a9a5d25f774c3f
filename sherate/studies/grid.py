"""A grid of rate settings: its distinct plans, a label for each, and the record of their results."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from sherate._util.errors import InputError
from sherate._util.evidence import fraction_text
from sherate._util.plain import plain, to_json
from sherate.io.results import result_record
from sherate.rates.study import Plan, RateSettings, RateStudy, plan, resolve

Checked = TypeVar("Checked")
Point = Mapping[str, Any]  # the keyword arguments of one `RateSettings`


def plan_grid(grid: Sequence[Point]) -> tuple[list[Plan], list[str]]:
    """Check every point, and return the distinct plans with their labels."""
    named = list(zip(grid, _labels(grid), strict=True))

    def checked(check: Callable[[RateSettings], Checked], point: Point, label: str) -> Checked:
        try:
            return check(RateSettings(**point))
        except InputError as error:
            raise InputError(f"At {label[:200]}: {error}" if len(grid) > 1 else str(error)) from error

    for point, label in named:  # the quick checks first, so that a slip in the last setting is reported at once
        checked(resolve, point, label)
    distinct: dict[str, tuple[Plan, str]] = {}
    for point, label in named:
        planned = checked(plan, point, label)
        distinct.setdefault(to_json(planned.settings.described()), (planned, label))
    return [planned for planned, _ in distinct.values()], [label for _, label in distinct.values()]


def _labels(grid: Sequence[Point]) -> list[str]:
    """Name each point by its sigma and by the keys that are not the same across the grid."""
    varying = {key for point in grid for key in point if repr(point[key]) != repr(grid[0].get(key))} | {"sigma"}
    varying |= {key for key in grid[0] if not all(key in point for point in grid)}
    order = [field.name for field in dataclasses.fields(RateSettings) if field.name in varying]
    named = [{**point, "beta": "white"} if point.get("beta") is None else point for point in grid]
    return [settings_text({key: point[key] for key in order if key in point}) for point in named]


def settings_text(settings: Point) -> str:
    """Write settings as "sigma = 1, rho = 8/9, levels = 8:14", without those that are None."""

    def shown(key: str, value: object) -> str:
        if isinstance(value, tuple) and key in ("levels", "p"):
            return (":" if key == "levels" else " and ").join(map(fraction_text, value))
        return fraction_text(value) if isinstance(value, float) else str(getattr(value, "__name__", value))

    return ", ".join(f"{key} = {shown(key, value)}" for key, value in settings.items() if value is not None)


def grid_record(kind: str, title: str, labels: Sequence[str], studies: Sequence[RateStudy]) -> dict[str, Any]:
    """One entry of `fits` for each setting and p."""
    fits, raw_means = [], []
    for label, study in zip(labels, studies, strict=True):
        body, settings = plain(study.record()), study.settings
        head = {"label": label, "settings": settings.described(), "rho": settings.rho, "beta": settings.beta}
        fits += [head | {"claimed": body["claimed"]} | fit for fit in body["fits"]]
        if body["raw_mean"]:
            raw_means.append(head | body["raw_mean"])
    seeds = {study.settings.seed for study in studies}
    return result_record(
        kind,
        {"title": title, "fits": fits, "raw_means": raw_means},
        settings=[study.settings.described() for study in studies],
        seed=seeds.pop() if len(seeds) == 1 else None,
    )
