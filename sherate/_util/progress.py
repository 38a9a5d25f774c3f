"""Progress of long jobs. Nothing is shown until a display is installed, as the command line does."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[float], None]
Display = Callable[[str, float], AbstractContextManager[Advance]]

_displays: list[Display] = []


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)


@contextmanager
def track(label: str, total: float) -> Iterator[Advance]:
    """Yield a function, safe to call from any thread, that reports an amount of work done out of `total`."""
    if not _displays:
        yield lambda _: None
        return
    with _displays[-1](label, total) as advance:
        yield advance
