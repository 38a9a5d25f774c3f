"""The figures in a result of `sherate run` that a later run is held to."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, NamedTuple

from sherate._util.errors import InputError, require_count, require_finite, require_positive
from sherate._util.plain import plain
from sherate.io.results import read_result
from sherate.model.model import DEFAULTS as MODEL_DEFAULTS
from sherate.rates.settings import RateSettings
from sherate.stats.comparison import Measure
from sherate.stats.rate_fit import step_text

# These change the sample, or which figures there are, but not what a figure estimates.
_INCIDENTAL = ("seed", "paths", "p", "claimed")
# A baseline made before a setting existed was made at its default.
_DEFAULTS = {
    field.name: MODEL_DEFAULTS.get(field.name, field.default)
    for field in fields(RateSettings)
    if field.default is not MISSING
}


class Figure(NamedTuple):
    """`problem` is what `problem_of` makes of the settings; `name` says which of its figures this is."""

    problem: str
    name: str


def problem_of(settings: Mapping[str, Any]) -> str:
    """Return a text that two settings share if their figures should agree."""
    settings = {**plain(_DEFAULTS), **settings}
    # As text, since 1, 1.0 and "1" are one setting, and a JSON formatter may turn the second into the first.
    texts = {key: str(value).removesuffix(".0") for key, value in settings.items() if key not in _INCIDENTAL}
    return json.dumps(texts, sort_keys=True)


def read_baseline(path: Path) -> dict[Figure, Measure]:
    record = read_result(path, kind="run")
    try:
        return measures(record)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition(";")[0][:200]
        raise InputError(
            f"The baseline {str(path)!r} is damaged ({cause}); make it again with `sherate run`."
        ) from error


def measures(record: Mapping[str, Any]) -> dict[Figure, Measure]:
    """Return the figures of a result.

    Settings that differ only in seed or paths are one problem, so later ones' figures are named "(run 2)" and so on.
    """
    found: dict[Figure, Measure] = {}
    for entries, figures in ((record["fits"], _fit_figures), (record["raw_means"], _mean_figures)):
        repeats: dict[Figure, int] = {}
        for entry in entries:
            problem = problem_of(entry["settings"])
            for name, measure in figures(entry):
                count = repeats[Figure(problem, name)] = repeats.get(Figure(problem, name), 0) + 1
                found[Figure(problem, name if count == 1 else f"{name} (run {count})")] = measure
    if not found:
        raise InputError("it has no fits")
    return found


def _fit_figures(fit: Mapping[str, Any]) -> Iterator[tuple[str, Measure]]:
    norm = f"L^{require_positive('p', fit['p']):g}"
    freedom = require_count("degrees_of_freedom", fit["degrees_of_freedom"], least=0)
    yield (
        f"{norm} exponent",
        Measure(require_finite("exponent", fit["exponent"]), _spread(fit["standard_error"]), freedom),
    )
    for h, error, spread in zip(fit["h"], fit["error"], fit["log_error_se"], strict=True):
        measure = Measure(require_positive("error", error), _spread(spread), freedom, logarithmic=True)
        yield f"{norm} error at h = {step_text(require_positive('h', h))}", measure


def _mean_figures(means: Mapping[str, Any]) -> Iterator[tuple[str, Measure]]:
    freedom = require_count("degrees_of_freedom", means["degrees_of_freedom"], least=0)
    for h, mean, spread in zip(means["h"], means["mean"], means["standard_error"], strict=True):
        measure = Measure(require_finite("mean", mean), _spread(spread), freedom)
        yield f"mean estimate at h = {step_text(require_positive('h', h))}", measure


def _spread(value: object) -> float:
    return 0.0 if value == 0 else require_positive("a standard error", value)
