"""TIFF images: kymographs and films, with ImageJ's or OME's calibration. Films are read a page at a time."""

import dataclasses
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate.io.numpy_files import ArrayOnDisk
from sherate.io.recording import Dimension, LazyArray, Options, Recording, choose_variable, role_of
from sherate.io.units import seconds_in

_IMAGEJ_POLYNOMIALS, _IMAGEJ_UNCALIBRATED = (0, 1, 2, 3), 20  # ImageJ's numbers for its calibration functions
_SAMPLED_FRAMES = 5
_CLOCK_TOLERANCE = 0.02  # between the interval asked of a camera and the one that it kept

Scales = dict[str, Dimension]  # by the letter of the axis


def read_tiff(path: Path, options: Options) -> Recording:
    notes = []
    with _opened(path) as file:
        # Frames that were appended one at a time each call themselves a whole image.
        is_appended = file.is_shaped and len(file.series) > 1
    with _opened(path, **({"is_shaped": False} if is_appended else {})) as file:
        series, imagej = file.series[0], file.imagej_metadata or {}
        if len(file.series) > 1:
            notes.append(f"The file holds {len(file.series):,} images, and the first is read.")
        values, letters = _pixels(path, file, series), str(series.axes)
        sizes = dict(zip(letters, values.shape, strict=True))
        ome = file.ome_metadata if file.is_ome else None
        scales = _ome_scales(ome, sizes, options.dt) if ome else _imagej_scales(imagej, series, sizes)
    for letter in "SC":
        if letter in letters:
            axis = letters.index(letter)
            number = _channel(values, letters, axis, options.variable)
            notes.append(f"The field is channel {number + 1} of {values.shape[axis]}.")
            values, letters = _slice_of(values, axis, number), letters.replace(letter, "")
    dimensions = _dimensions(letters, values.shape, scales, options, notes)
    return Recording(_calibrated(values, imagej), dimensions, _unescaped(imagej.get("vunit", "")), notes=notes)


@contextmanager
def _opened(path: Path, **flags: Any) -> Iterator[Any]:
    """tifffile logs damage and reads on, filling in zeros. Raise its errors, and keep its remarks off the terminal."""
    import tifffile

    errors = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return False

    tifffile.logger().addFilter(intercept)
    try:
        with tifffile.TiffFile(path, _multifile=False, **flags) as file:
            yield file
    finally:
        tifffile.logger().removeFilter(intercept)
    if errors:
        raise ValueError(errors[0])


def _pixels(path: Path, file: Any, series: Any) -> Any:
    import tifffile

    shape, dtype, page = tuple(series.shape), series.dtype, series.keyframe
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        raise InputError("This image's compression needs the package imagecodecs; install it, or save without it.")
    if series.dataoffset is not None:
        if series.dataoffset + series.nbytes > path.stat().st_size:
            raise ValueError("it is shorter than its header says")
        return ArrayOnDisk(path, series.dataoffset, shape, series.dtype.newbyteorder(file.byteorder))
    require_memory("A page of the image", 4 * page.nbytes, "save it without compression")
    if any(frame is None for frame in series):
        raise ValueError("some of its frames are missing, or in other files")
    offsets = np.array([frame.offset for frame in series])
    outer = next(count for count in range(len(shape) + 1) if math.prod(shape[:count]) == offsets.size)

    def read(index: tuple[slice, ...]) -> Array:
        piece = np.empty([part.stop - part.start for part in index], dtype)
        with _opened(path) as file:
            for place, offset in np.ndenumerate(offsets.reshape(shape[:outer])[index[:outer]]):
                file.filehandle.seek(int(offset))
                piece[place] = tifffile.TiffPage(file, 0).asarray().reshape(shape[outer:])[index[outer:]]
        return piece

    return LazyArray(shape, dtype, read, (1,) * outer + shape[outer:])


def _slice_of(values: Any, axis: int, number: int) -> LazyArray:
    def read(index: tuple[slice, ...]) -> Any:
        return np.squeeze(values[*index[:axis], slice(number, number + 1), *index[axis:]], axis)

    shape, chunks = (sizes[:axis] + sizes[axis + 1 :] for sizes in (values.shape, getattr(values, "chunk_shape", ())))
    return LazyArray(shape, values.dtype, read, chunks)


def _channel(values: Any, letters: str, axis: int, variable: str | None) -> int:
    """The channel asked for, or the only one that differs from a blank and from the others in a few frames."""
    count = min(values.shape[axis], 3) if letters[axis] == "S" else values.shape[axis]  # a fourth sample is opacity
    lit = list(range(count))
    if variable is None:

        def frames(share: float) -> Any:
            starts = [round(share * (size - 1)) for size in values.shape]
            index = zip(letters, starts, values.shape, strict=True)
            piece = values[tuple(slice(0, n) if letter in "YXSC" else slice(at, at + 1) for letter, at, n in index)]
            return np.moveaxis(piece, axis, 0)[:count].reshape(count, -1)

        sample = np.hstack([frames(share) for share in np.linspace(0, 1, _SAMPLED_FRAMES if len(letters) > 3 else 1)])
        lit = [number for number in lit if sample[number].min() != sample[number].max()] or [0]
        if all(np.array_equal(sample[number], sample[lit[0]]) for number in lit):
            return lit[0]
    return int(choose_variable([str(number + 1) for number in lit], variable, "channel")) - 1


def _imagej_scales(imagej: dict[str, Any], series: Any, sizes: dict[str, int]) -> Scales:
    """A resolution without ImageJ's unit is a printer's, and is ignored."""
    steps = {letter: 1 / count for letter, count in zip("XY", series.keyframe.resolution, strict=True) if count}
    steps |= {"Z": imagej["spacing"]} if imagej.get("spacing") else {}
    scales = {}
    for letter in steps.keys() & sizes.keys():
        unit = _unescaped(imagej.get(f"{letter.lower()}unit", imagej.get("unit", "")))
        if unit not in ("", "pixel", "pixels"):
            role = "time" if seconds_in(unit) else None
            scales[letter] = Dimension("", role, steps[letter] * np.arange(sizes[letter]), unit)  # type: ignore[arg-type]
    letter = "T" if "T" in sizes else "Z"  # a plain stack calls its frames slices
    if imagej.get("finterval") and letter in sizes:
        times = imagej["finterval"] * np.arange(sizes[letter])
        scales[letter] = Dimension("", "time", times, _unescaped(imagej.get("tunit", "s")))
    return scales


def _ome_scales(xml: str, sizes: dict[str, int], dt: float | None) -> Scales:
    """The default units are those of the OME schema. The times of the planes stand in for a missing increment."""
    import tifffile

    def as_list(item: Any) -> list[Any]:
        return item if isinstance(item, list) else [item]

    pixels, scales = as_list(tifffile.xml2dict(xml)["OME"]["Image"])[0]["Pixels"], {}
    for letter in sizes.keys() & set("XYZT"):
        key, unit = ("TimeIncrement", "s") if letter == "T" else (f"PhysicalSize{letter}", "µm")
        if pixels.get(key):
            scales[letter] = Dimension("", None, pixels[key] * np.arange(sizes[letter]), pixels.get(f"{key}Unit", unit))
    planes = {plane["TheT"]: plane for plane in reversed(as_list(pixels.get("Plane", []))) if "DeltaT" in plane}
    if len(planes) == sizes.get("T"):
        times = np.array([planes[frame]["DeltaT"] for frame in sorted(planes)], float)
        measured = Dimension("", None, times, planes[min(planes)].get("DeltaTUnit", "s"))
        if np.ptp(times) and dt is None:  # some programs write zeros
            _require_same_step(scales.get("T", measured), measured)
        scales.setdefault("T", measured)
    return scales


def _require_same_step(stated: Dimension, measured: Dimension) -> None:
    one, other = (np.median(np.diff(np.asarray(t.labels))) * (seconds_in(t.unit) or 1) for t in (stated, measured))
    if not math.isclose(one, other, rel_tol=_CLOCK_TOLERANCE):
        raise InputError(
            f"The image's TimeIncrement is {one:g} s, but its planes are {other:g} s apart; give the true --dt."
        )


def _dimensions(
    letters: str, shape: tuple[int, ...], scales: Scales, options: Options, notes: list[str]
) -> list[Dimension]:
    """Time runs along the axis that the file or the user says, or else through the pages, or else down the image."""
    dimensions = [scales.get(letter, Dimension()) for letter in letters]
    stated = [axis for axis, letter in enumerate(letters) if letter == "T" or dimensions[axis].role == "time"]
    long = [axis for axis, size in enumerate(shape) if size > 1]
    if options.axes is not None:
        named = range(len(shape)) if len(options.axes) == len(shape) else long
        times = [axis for axis, name in zip(named, options.axes, strict=False) if role_of(name) == "time"]
    elif stated:
        times = stated
    elif len(long) == 3 and letters[long[0]] not in scales:  # slices a known distance apart are not frames
        times = stated = long[:1]
        notes.append("The pages are taken as the frames of a film; --axes says otherwise.")
    elif len(long) > 2:
        raise InputError(f"None of the image's axes {letters} is time; say which is with --axes, such as time,y,x.")
    else:
        times = long[:1]
    for axis in times:
        if axis in stated:
            dimensions[axis] = dataclasses.replace(dimensions[axis], role="time")
        else:  # a kymograph keeps its source's scale, which means nothing along time
            dimensions[axis] = Dimension()
    if len(long) > 2:
        for axis in (axis for axis, letter in enumerate(letters) if letter in "YX" and axis not in times):
            name = "the image's rows" if letters[axis] == "Y" else "the image's columns"
            dimensions[axis] = dataclasses.replace(dimensions[axis], name=name, role="space")
    return dimensions


def _calibrated(values: Any, imagej: dict[str, Any]) -> Any:
    """ImageJ's value is c0 + c1 n + c2 n^2 + ..., for the unsigned count n. It calibrates whole numbers only."""
    function = imagej.get("cf", _IMAGEJ_UNCALIBRATED)
    if function == _IMAGEJ_UNCALIBRATED or values.dtype.kind == "f":
        return values
    if function not in _IMAGEJ_POLYNOMIALS:
        raise InputError(
            "The image's values are calibrated by a function that is not a polynomial; "
            "in ImageJ convert it to 32-bit, which applies the function, and save it again."
        )
    coefficients = [float(imagej[f"c{power}"]) for power in range(function + 2)]
    read = partial(_polynomial, values, coefficients, -float(np.iinfo(values.dtype).min))
    return LazyArray(values.shape, np.dtype(float), read, getattr(values, "chunk_shape", ()))


def _polynomial(values: Any, coefficients: list[float], shift: float, index: tuple[slice, ...]) -> Array:
    return np.asarray(np.polynomial.polynomial.polyval(values[index] + shift, coefficients))


def _unescaped(unit: object) -> str:
    return str(unit).replace("\\u00B5", "µ").replace("\\u00B0", "°").replace("Gray Value", "")
