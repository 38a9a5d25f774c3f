"""Result files: one JSON object that also says what made it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sherate._util.atomic import replacing
from sherate._util.errors import InputError
from sherate._util.plain import plain, to_json, versions
from sherate.io.text import read_text

FORMAT = 1
MAX_BYTES = 32 * 2**20


def result_record(kind: str, body: Mapping[str, Any], *, settings: object, seed: int | None) -> dict[str, Any]:
    """Return the keys of `body` after those of every result: format, kind, settings, seed and versions.

    `kind` is the command's name. The record holds JSON's own types only.
    """
    header = {"format": FORMAT, "kind": kind, "settings": settings, "seed": seed, "versions": versions()}
    return dict(plain({**header, **body} | header))


def write_result(path: Path, record: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(to_json(record) + "\n", encoding="utf-8")


def read_result(path: Path, *, kind: str) -> dict[str, Any]:
    """Read what `sherate KIND` wrote. Only the format and the kind are checked; the body is the caller's to check."""
    name, remedy = repr(str(path)), f"give the JSON that `sherate {kind}` wrote"
    text = read_text(path, max_bytes=MAX_BYTES)
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}); {remedy}.") from error
    if not isinstance(record, dict) or record.get("kind") != kind:
        raise InputError(f"{name} is not a result of this command; {remedy}.")
    if record.get("format") != FORMAT:
        raise InputError(f"{name} is not in format {FORMAT}, which this version of sherate reads; make it again.")
    return record
