"""Verify, measure and improve estimators of sigma(u) in Lu = sigma(u) W'."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sherate.core.errors import InputError as InputError
    from sherate.simulation.ensemble import stream as stream
    from sherate.workflows.simulations import simulate as simulate

# Loaded on first use, so that importing the package costs no NumPy, Numba or Matplotlib.
_HOMES = {
    "InputError": "core.errors",
    "simulate": "workflows.simulations",
    "stream": "simulation.ensemble",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'sherate' has no attribute {name!r}")
    return getattr(import_module(f"sherate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
