"""Small text files that a user names."""

from pathlib import Path

from sherate._util.errors import InputError


def read_text(path: Path, *, max_bytes: int) -> str:
    """Return the text of a UTF-8 file of at most `max_bytes`, or refuse it."""
    name = repr(str(path))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}; check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text; save it as UTF-8.") from error
    if len(text) > max_bytes:
        raise InputError(
            f"{name} is larger than the limit of {max_bytes / 2**20:g} MiB; check that it is the right file."
        )
    return text
