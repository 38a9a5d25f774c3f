"""TIFF images: kymographs, line scans and stacks."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.errors import InputError, require_memory
from sherate.io.recording import Dimension, Options, Recording, choose_variable, role_of

MAX_BYTES = 2**32
_TIME_UNITS = ("s", "sec", "second", "seconds", "ms", "msec", "min", "h", "hr")


class _Complaints(logging.Filter):
    """tifffile logs damage and reads on, filling in zeros. Keep its errors, and keep all of it off the terminal."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            self.errors.append(record.getMessage())
        return False


def read_tiff(path: Path, options: Options) -> Recording:
    import tifffile

    complaints = _Complaints()
    tifffile.logger().addFilter(complaints)
    try:
        with tifffile.TiffFile(path, _multifile=False) as file:
            series, metadata = file.series[0], file.imagej_metadata or {}
            if series.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
                raise InputError(
                    "This image's compression needs the package imagecodecs; install it, or save without compression."
                )
            if series.nbytes > MAX_BYTES:
                raise InputError(f"The image is past the limit of {MAX_BYTES / 2**30:g} GiB; save it as .npy.")
            require_memory("The image", 2 * series.nbytes, "save it as .npy")
            values, letters, resolution = series.asarray(), series.axes, series.keyframe.resolution
    finally:
        tifffile.logger().removeFilter(complaints)
    if complaints.errors:
        raise ValueError(complaints.errors[0])
    notes = []
    for letter in "SC":
        if letter in letters:
            channels = np.moveaxis(values, letters.index(letter), 0)
            number = _channel(channels[:3] if letter == "S" else channels, options.variable)
            values, letters = channels[number - 1], letters.replace(letter, "")
            notes.append(f"The field is channel {number} of {len(channels)}.")
    dimensions = [_dimension(*axis, metadata, resolution) for axis in zip(letters, values.shape, strict=True)]
    if options.axes is not None:
        times = [axis for axis, name in enumerate(options.axes[: len(letters)]) if role_of(name) == "time"]
    else:
        times = [axis for axis, dimension in enumerate(dimensions) if dimension.role == "time"] or [0]
    for axis in times:
        if dimensions[axis].role != "time":  # a kymograph keeps its source's scale, which means nothing along time
            dimensions[axis] = Dimension()
    return Recording(values, dimensions, notes=notes)


def _channel(channels: Any, variable: str | None) -> int:
    """The number of the channel asked for, or of the only one that differs from a blank and from the others."""
    if variable is not None:
        return int(choose_variable([str(n + 1) for n in range(len(channels))], variable, "channel"))
    lit = [number for number, channel in enumerate(channels) if channel.min() != channel.max()] or [0]
    if all(np.array_equal(channels[number], channels[lit[0]]) for number in lit):
        return lit[0] + 1
    return int(choose_variable([str(number + 1) for number in lit], None, "channel"))


def _dimension(letter: str, size: int, metadata: dict[str, Any], resolution: Any) -> Dimension:
    """An axis with ImageJ's calibration. A resolution without ImageJ's unit is a printer's, and is ignored."""
    if letter == "T":
        interval = metadata.get("finterval")
        return Dimension("", "time", interval * np.arange(size) if interval else None, str(metadata.get("tunit", "s")))
    unit = str(metadata.get("yunit" if letter == "Y" and "yunit" in metadata else "unit", "")).replace("\\u00B5", "µ")
    per_unit = dict(zip("XY", resolution, strict=True)).get(letter)
    if not per_unit or unit in ("", "pixel", "pixels"):
        return Dimension()
    return Dimension("", "time" if unit in _TIME_UNITS else None, np.arange(size) / per_unit, unit)
