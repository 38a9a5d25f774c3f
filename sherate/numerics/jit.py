"""The one way that this package compiles a Python loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import ParamSpec, TypeVar, cast

from numba import njit

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Named one by one: the full set includes `nnan`, which would delete checks for missing values.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile `function` with Numba: serial, free of the GIL, and cached on disk."""
    compiled = njit(function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    with suppress(RuntimeError):  # with no writable cache folder, each process compiles for itself
        compiled.enable_caching()
    return cast(Callable[Parameters, Result], compiled)
