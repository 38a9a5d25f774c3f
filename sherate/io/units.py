"""Units of time and of length, as files spell them."""

from sherate.io.recording import Role

SPELLED_TIMES: dict[str, float] = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
SPELLED_TIMES |= {"millisecond": 1e-3, "microsecond": 1e-6, "nanosecond": 1e-9}
_MICRO = "uµμ"  # the letter u, the micro sign and the Greek letter

_SECONDS = SPELLED_TIMES | {"d": 86400, "h": 3600, "hr": 3600, "min": 60, "sec": 1, "s": 1, "msec": 1e-3, "ms": 1e-3}
_SECONDS |= {f"{micro}s": 1e-6 for micro in _MICRO} | {"ns": 1e-9}
_METRES = {"km": 1e3, "m": 1, "meter": 1, "metre": 1, "dm": 0.1, "cm": 0.01, "mm": 1e-3, "micron": 1e-6, "nm": 1e-9}
_METRES |= {f"{micro}m": 1e-6 for micro in _MICRO} | {"ft": 0.3048, "in": 0.0254, "inch": 0.0254}


def seconds_in(unit: str) -> float | None:
    return _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s"))


def metres_in(unit: str) -> float | None:
    return None if seconds_in(unit) else _METRES.get(unit.removesuffix("s"))


def role_of_unit(unit: str) -> Role | None:
    """What an axis in this unit is, if its name does not say."""
    return "time" if seconds_in(unit) else "space" if metres_in(unit) else None
