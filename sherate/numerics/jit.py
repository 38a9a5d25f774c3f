"""The one way that this package compiles a Python loop."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar, cast

from numba import njit

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# Named one by one: the full set includes `nnan`, which would delete checks for missing values.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}


def kernel(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Compile `function` with Numba: serial, free of the GIL, and cached on disk."""
    compile_function = partial(njit, function, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    try:
        compiled = compile_function(cache=True)
    except RuntimeError:  # with no writable cache folder, each process compiles for itself
        compiled = compile_function()
    return cast(Callable[Parameters, Result], compiled)
