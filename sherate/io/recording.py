"""What a reader finds in a file, before it is arranged as a field, and the words that name its axes."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.io.field_writer import FORMATS

Role = Literal["path", "time", "space"]

_WORDS: dict[Role, str] = {
    "time": "t ts time times date dates datetime timestamp frame frames step steps second seconds minutes hours days "
    "doy elapsed zeit",
    "path": "path paths member ensemble realization realisation replicate run trial",
    "space": "x xs y ys z zs space position positions pos site sites cell cells distance depth height "
    "lat latitude lon longitude level",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_UNIT = re.compile(r"(.*?)\s*(?:[(\[]([^()\[\]]*)[)\]]|/\s*([^\d/]+))")


@dataclass(frozen=True)
class Options:
    """What the user says about a file. See `sherate.read_field`."""

    dx: float | None = None
    dt: float | None = None
    axes: tuple[str, ...] | None = None
    variable: str | None = None
    missing: tuple[float, ...] = ()
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    uneven: bool = False


@dataclass(frozen=True)
class Dimension:
    """One axis as it is stored. `labels` are its times or positions."""

    name: str = ""
    role: Role | None = None
    labels: Array | None = None
    unit: str = ""


@dataclass(frozen=True)
class LazyArray:
    """An array that stays on disk. `chunk_shape` is that of the pieces that must be decoded whole, if there are any."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[tuple[slice, ...]], Any]
    chunk_shape: tuple[int, ...] = ()

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self.read(index)


@dataclass(frozen=True)
class Recording:
    """`values` has a `shape` and a `dtype`, and gives an array for a tuple of slices, from any thread.

    `steps` holds "dt" or "dx" where the file states a step without labelling the axis. `arranged` says that the
    reader has already applied the option `axes`.
    """

    values: Any
    dimensions: Sequence[Dimension]
    unit: str = ""
    settings: Mapping[str, Any] | None = None
    notes: Sequence[str] = ()
    steps: Mapping[str, float] = field(default_factory=dict)
    arranged: bool = False


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split "Time (s)", "depth [m]" or "t / ms"."""
    match = _UNIT.fullmatch(heading.strip()[:200])
    if not match or not match[1]:
        return heading.strip(), ""
    unit = (match[2] or match[3] or "").strip()
    return match[1], "" if _ROLES.get(unit.lower()) == "space" else unit  # "t/x" is a corner, and has no unit


def role_of(name: str) -> Role | None:
    """What an axis or column of this name holds: "Time (s)", "valid_time" and "t_ms" are times; "t_0.5" is not."""
    stem = name_and_unit(name)[0]
    if re.search(r"\d", stem):
        return "space" if re.fullmatch(r"Points[:_][012]", name) else None  # as ParaView exports x, y and z
    return next((_ROLES[word] for word in re.findall(r"[^\W_]+", stem.lower()) if word in _ROLES), None)


def listed(names: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def choose_variable(candidates: Sequence[str], variable: str | None, what: str) -> str:
    """Return `variable`, or else the only candidate, or the one called u."""
    if not candidates:
        raise InputError(f"The file has no {what} of numbers over time and space; check that it is the right file.")
    if variable is not None:
        if variable not in candidates:
            raise InputError(f"The file has no {what} {variable!r}; give --variable one of {listed(candidates)}.")
        return variable
    if len(candidates) == 1:
        return candidates[0]
    if "u" in candidates:
        return "u"
    raise InputError(f"More than one {what} could be the field: {listed(candidates)}; choose with --variable.")


def stored_settings(version: object, text: object) -> dict[str, Any] | None:
    """The settings in a file of `write_field`; None for any other file, which has no `version`."""
    if version is None:
        return None
    if str(version) not in map(str, FORMATS):
        raise InputError(
            f"The file is in format {str(version)[:20]}, and this version reads up to {FORMATS[-1]}; upgrade sherate."
        )
    settings = json.loads(str(text))
    if not isinstance(settings, dict):
        raise ValueError("its settings are not a JSON object")
    return settings


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Libraries raise errors of every class on a damaged file. To the user they all mean the same."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise InputError(
            f"Cannot read {str(path)!r}: {reason}; check that the file is whole, or save it again."
        ) from error
