"""Errors that a user can mend, and the checks that raise them."""

import math
import reprlib
from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real

from sherate._util.memory import free_memory

_NEGLIGIBLE_BYTES = 2**24  # asking the system would take longer than so small a job
_USABLE_SHARE = 0.8  # of the free memory; the rest is for temporary arrays


class InputError(ValueError):
    """Bad input. The message is one line: the cause, then the remedy."""


class BlowUpError(InputError):
    """The simulated field stopped being finite."""


def require_finite(name: str, value: object) -> float:
    # The built-in types come first because asking an abstract class is slow.
    if isinstance(value, (float, int, Real)) and not isinstance(value, bool):
        number = float(value) if not isinstance(value, int) or abs(value) < 1e300 else math.inf
        if abs(number) < 1e300:
            return number
    raise InputError(f"{name} is {reprlib.repr(value)}; give a finite number.")


def require_positive(name: str, value: object) -> float:
    number = require_finite(name, value)
    if number <= 0:
        raise InputError(f"{name} is {value!r}; give a number above 0.")
    return number


def require_count(name: str, value: object, *, least: int = 1, most: int = 10**15) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or not least <= int(value) <= most:
        raise InputError(f"{name} is {value!r}; give a whole number from {least} to {most:,}.")
    return int(value)


def require_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    nearest = get_close_matches(str(value)[:100].lower(), list(choices), n=1, cutoff=0.5)
    guess = f"did you mean {nearest[0]!r}? " if nearest else ""
    raise InputError(f"Unknown {name} {value!r}; {guess}{'C' if guess else 'c'}hoose from {', '.join(choices)}.")


def require_memory(what: str, size: float, remedy: str) -> None:
    """Refuse, before any work, a job of `size` bytes that this machine cannot hold."""
    if size < _NEGLIGIBLE_BYTES:
        return
    free = free_memory()
    if size > _USABLE_SHARE * free:
        raise InputError(
            f"{what} needs {size / 1e9:.3g} GB of memory, and may take only {_USABLE_SHARE * free / 1e9:.3g} GB, "
            f"which is {_USABLE_SHARE:.0%} of what is free for this job; {remedy}."
        )
