"""Study files: a grid of rate settings in TOML. See docs/studies.md for the format."""

import math
import re
import reprlib
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from sherate._util.errors import InputError, require_choice, require_count, require_finite
from sherate.io.text import read_text
from sherate.model.formula import parse
from sherate.rates.settings import levels_in

FORMAT = 1
MAX_BYTES = 64 * 2**10
MAX_SETTINGS = 1000
# tomllib needs time and memory quadratic in the number of parts of a dotted key.
MAX_DOTS_IN_LINE = 500

# Python refuses to print an integer of thousands of digits, even in a message.
_LONG_NUMBER = re.compile(r"0[xob][0-9a-fA-F_]{101}|[0-9][0-9_]{100}")


@dataclass(frozen=True)
class StudyFile:
    """`grid` holds the keyword arguments of one `RateSettings` for each point, without those left at the default."""

    title: str
    grid: tuple[dict[str, Any], ...]


def read_study(path: Path) -> StudyFile:
    """Read a study. Keys and types are checked here; whether the values make sense together is for `plan` to say."""
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        return parse_study(text, default_title=path.stem)
    except InputError as error:
        raise InputError(f"In {str(path)!r}: {error}") from error


def parse_study(text: str, *, default_title: str = "Study") -> StudyFile:
    shared = _toml(text)
    if require_count("format", shared.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"format is not {FORMAT}, which this version of sherate reads; upgrade sherate.")
    title, cases = _text("title", shared.pop("title", default_title)), shared.pop("case", [{}])
    if not (isinstance(cases, list) and cases and all(isinstance(case, dict) for case in cases)):
        raise InputError("case is not a list of tables; start each case with the line [[case]].")

    common = _axes(shared, also=("title", "format", "case"))
    grids = [common | _axes(case) for case in cases]
    if not all("sigma" in axes for axes in grids):
        raise InputError('sigma is missing; give it at the top or in every case, as in sigma = "1".')
    size = sum(math.prod(map(len, axes.values())) for axes in grids)
    if size > MAX_SETTINGS:
        raise InputError(f"The grid has {size:,} settings and the limit is {MAX_SETTINGS:,}; split the study.")
    points = (zip(axes, values, strict=True) for axes in grids for values in product(*axes.values()))
    grid = tuple({key: value for key, value in point if value is not None} for point in points)
    return StudyFile(title.strip() or default_title, grid)


def read_setting(key: str, text: str) -> Any:
    """Read one value as a study file does, so that the command line takes the same spellings."""
    return _READERS[key](key, text)


def _toml(text: str) -> dict[str, Any]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.count(".") > MAX_DOTS_IN_LINE:
            raise InputError(f"Line {number} has more than {MAX_DOTS_IN_LINE} full stops; break it up.")
        if _LONG_NUMBER.search(line):
            raise InputError(f"Line {number} has a number of more than 100 digits; shorten it.")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError("Lists are nested too deeply; a study needs two levels at most.") from error
    except ValueError as error:
        remedy = 'write key = value, with formulas and levels in straight quotes, as in levels = "4:8"'
        raise InputError(f"This is not TOML: {str(error)[:200]}; {remedy}.") from error


def _axes(table: Mapping[str, Any], also: tuple[str, ...] = ()) -> dict[str, list[Any]]:
    """Return the values that each key takes across the grid. None stands for the default."""
    axes = {}
    for key, value in table.items():
        read = _READERS[require_choice("key", key[:60], [*_READERS, *also])]
        if value == []:
            raise InputError(f"{key} is an empty list; give a value, or remove the line.")
        values = value if _is_axis(key, value) else [value]
        axes[key] = [None if item == "default" and key != "sigma" else read(key, item) for item in values]
    return axes


def _is_axis(key: str, value: object) -> bool:
    """A list spans the grid, but one run serves every p, and two whole numbers are one range of levels."""
    if not isinstance(value, list) or key == "p":
        return False
    return key != "levels" or not isinstance(value[0], int | float)


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{key} is {reprlib.repr(value)}; give text in quotes.")
    return value


def _formula(key: str, value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{key} is {reprlib.repr(value)}; give a number, or a formula in quotes.")
    return repr(require_finite(key, value)).removesuffix(".0")


def _number(key: str, value: object) -> float:
    """Read a number, or a formula for one such as "8/9"."""
    return require_finite(key, parse(_formula(key, value), [], key).value)


def _beta(key: str, value: object) -> float | None:
    return None if value == "white" else _number(key, value)


def _whole(key: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**63:
        raise InputError(f"{key} is {reprlib.repr(value)}; give a whole number, 0 or more, without quotes.")
    return value


def _powers(key: str, value: object) -> tuple[float, ...]:
    return tuple(_number(key, item) for item in (value if isinstance(value, list) else [value]))


def _levels(key: str, value: object) -> tuple[int, int]:
    if isinstance(value, str) and (found := levels_in(value)):
        return found
    if isinstance(value, list) and len(value) == 2:
        return _whole(key, value[0]), _whole(key, value[1])
    raise InputError(f'{key} is {reprlib.repr(value)}; give the first and last, as in "8:14" for h = 2^-8 to 2^-14.')


_READERS: dict[str, Callable[[str, Any], object]] = {
    "sigma": _formula,
    "beta": _beta,
    "dim": _whole,
    "rho": _number,
    "p": _powers,
    "levels": _levels,
    "normalizer": _text,
    "route": _text,
    "method": _text,
    "stencil": _text,
    "t0": _number,
    "u0": _formula,
    "diffusivity": _formula,
    "drift": _formula,
    "paths": _whole,
    "seed": _whole,
    "claimed": _number,
}
