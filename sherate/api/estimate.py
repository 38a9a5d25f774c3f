"""`sherate estimate`."""

import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Seed
from sherate._util.errors import InputError, require_choice, require_positive
from sherate._util.output import output_folder
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.estimation.joining import joined
from sherate.estimation.local.method import require_extent
from sherate.estimation.methods import Request, local_estimate, paper_estimate
from sherate.estimation.result import Estimate
from sherate.io.fields import as_field
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.noise import scale_free
from sherate.model.operator import Coefficients, Operator
from sherate.report.estimates import FILES, write_estimate
from sherate.report.formats import require_figures
from sherate.stats.inputs import require_confidence
from sherate.stats.regression import require_points

METHODS = ("local", "paper")


def estimate(
    data: Any,
    *,
    method: str = "local",
    diffusivity: Coefficients | None = None,
    beta: float | None = None,
    at: ArrayLike | None = None,
    confidence: float = 0.95,
    force: bool = False,
    h: float | None = None,
    eps: float | None = None,
    u0: Formula | None = None,
    dx: float | None = None,
    dt: float | None = None,
    axes: str | Sequence[str] | None = None,
    variable: str | None = None,
    missing: float | Sequence[float] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    out: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = 0,
    threads: int | None = None,
) -> Estimate:
    """Estimate sigma^2(u) in du/dt = a Laplacian(u) + f(u) + sigma(u) W' from a field, and check that it fits.

    The diffusivity a, the drift, the reaction f, the kind of noise and the sensor's own noise are estimated with it.
    The field is read twice, a block at a time. A field that fails the check gets no curve: see `Estimate.fits`.

    Parameters
    ----------
    data
        An array u[time, x, ...], a DataArray, a DataFrame, a `Field` or the path of a file; or a list of those, which
        are records of one experiment and may differ in length.
    method
        "local" needs nothing but the field. "paper" is the predictor (5).
    diffusivity, beta
        The a, and the exponent of Riesz noise, if they are known. A value that the data contradict fails the check.
        The paper's method also takes a formula for a.
    at
        Where to estimate. By default 401 values of u, closer together where the data are dense.
    confidence
        The level of the bands and the intervals.
    force
        Return a curve even from a field that fails the check.
    h, eps, u0
        For the paper's method: its window, and the initial value.
    dx, dt, axes, variable, missing, decimal, date_format, encoding
        How to read the data, as for `read_field`.
    out, figures, overwrite
        A folder for report.html, estimate.json, estimate.csv, estimate.png and check.png; the format of the report's
        figures; and whether to replace files there that this command did not write.
    rng, threads
        The seed of the simultaneous band's critical value and of the paper's windows, and the number of threads, on
        which the result does not depend.

    Returns
    -------
    Estimate
        The curve with its bands, all else that was fitted, and the check.

    Examples
    --------
    >>> import sherate
    >>> field = sherate.simulate(2, nx=64, t_end=0.25, u0=0, frames=2049, rng=0)
    >>> result = sherate.estimate(field, at=[0.0])
    >>> result.fits, round(result.sigma_sq[0]), round(result.diffusivity, 1), result.noise.kind
    (True, 4, 0.5, 'white')
    """
    require_choice("method", method, METHODS)
    require_confidence(confidence)
    require_figures(figures, out)
    window = {"h": h, "eps": eps, "u0": u0}
    if method == "local" and (given := [name for name, value in window.items() if value is not None]):
        raise InputError(f"{given[0]} belongs to the paper's method; leave it out, or add --method paper.")
    scale_free(beta)
    known = None if method == "paper" or diffusivity is None else _constant(diffusivity)
    points, generator = None if at is None else require_points(at), np.random.default_rng(root_seed(rng))
    request = Request(method, points, confidence, force, beta, generator, thread_count(threads))
    reading: dict[str, Any] = {"dx": dx, "dt": dt, "axes": axes, "variable": variable, "missing": missing}
    reading |= {"decimal": decimal, "date_format": date_format, "encoding": encoding}
    records = [_read(record, reading, uneven=method == "local") for record in _records(data)]
    field, sources = joined(records), [record.source for record in records if record.source]

    with (
        nullcontext()
        if out is None
        else output_folder(out, command="estimate", overwrite=overwrite, inputs=sources, writes=FILES) as folder
    ):
        require_extent(field)
        if method == "local":
            result = local_estimate(field, request, diffusivity=known)
        else:
            result = paper_estimate(field, request, h=h, eps=eps, diffusivity=diffusivity, u0=u0)
        files = {"file": sources[0] if sources else None} | ({"files": sources} if len(sources) > 1 else {})
        settings = {**files, "diffusivity": diffusivity, "force": force, **window, "beta": beta, **reading}
        result = dataclasses.replace(result, settings=settings, seed=rng if isinstance(rng, int) else None)
        if folder is not None:
            write_estimate(result, Path(folder), figures)
    return result


def _records(data: Any) -> Sequence[Any]:
    """A list of files, fields or tables is several records; a list of rows of numbers is one."""

    def is_record(item: Any) -> bool:
        return isinstance(item, str | PathLike | Field) or getattr(item, "ndim", 0) > 1 or hasattr(item, "data_vars")

    return data if isinstance(data, list | tuple) and data and all(map(is_record, data)) else [data]


def _read(record: Any, reading: dict[str, Any], *, uneven: bool) -> Field:
    """Uneven sensors are kept on a line; in the plane, the reader keeps an even part of the grid."""
    field = as_field(record, **reading, uneven=uneven)
    return as_field(record, **reading) if uneven and field.dim > 1 and not field.is_even else field


def _constant(diffusivity: Coefficients) -> float:
    value = Operator.parse(diffusivity, 0, dim=1).heat_diffusivity
    if value is None:
        raise InputError(
            f"The diffusivity {diffusivity!r} is not one positive number; leave it out, or use --method paper."
        )
    return require_positive("diffusivity", value)
