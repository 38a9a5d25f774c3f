"""`sherate estimate`."""

import dataclasses
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sherate._util.arrays import Seed
from sherate._util.errors import InputError, require_choice, require_positive
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.estimation.local.fit import require_extent
from sherate.estimation.methods import Request, local_estimate, paper_estimate
from sherate.estimation.result import Estimate
from sherate.io.fields import as_field
from sherate.model.formula import Formula
from sherate.model.operator import Coefficients, Operator
from sherate.report.estimates import require_estimate_folder, write_estimate
from sherate.stats.inputs import require_confidence
from sherate.stats.regression import require_points

METHODS = ("local", "paper")


def estimate(
    data: Any,
    *,
    method: str = "local",
    diffusivity: Coefficients | None = None,
    at: ArrayLike | None = None,
    confidence: float = 0.95,
    force: bool = False,
    h: float | None = None,
    eps: float | None = None,
    u0: Formula | None = None,
    beta: float | None = None,
    dx: float | None = None,
    dt: float | None = None,
    axes: str | Sequence[str] | None = None,
    variable: str | None = None,
    missing: float | Sequence[float] = (),
    decimal: str | None = None,
    date_format: str | None = None,
    out: str | PathLike[str] | None = None,
    rng: Seed = 0,
    threads: int | None = None,
) -> Estimate:
    """Estimate sigma^2(u) in du/dt = a u_xx + sigma(u) W' from a field, and check that the field follows the equation.

    The field is read twice, a block at a time. A field that fails the check gets no curve: see `Estimate.fits`.

    Parameters
    ----------
    data
        An array u[time, x], a DataArray, a DataFrame, a `Field`, or the path of a file.
    method
        "local" is for white noise in one dimension, and needs nothing but the field. "paper" is the predictor (5).
    diffusivity
        The a, if it is known. The paper's method also takes a formula.
    at
        Where to estimate. By default 401 values of u, closer together where the data are dense.
    force
        Return a curve even from a field that fails the check.
    h, eps, u0, beta
        For the paper's method: its window, the initial value, and the exponent of Riesz noise.
    dx, dt, axes, variable, missing, decimal, date_format
        How to read the data, as for `read_field`.
    out
        A folder for estimate.json, estimate.csv, estimate.png and check.png.
    rng
        Seeds the simultaneous band's critical value, and where the paper's windows lie.
    """
    require_choice("method", method, METHODS)
    require_confidence(confidence)
    window = {"h": h, "eps": eps, "u0": u0, "beta": beta}
    if method == "local" and (given := [name for name, value in window.items() if value is not None]):
        raise InputError(f"{given[0]} belongs to the paper's method; leave it out, or add --method paper.")
    known = None if method == "paper" or diffusivity is None else _constant(diffusivity)
    points, generator = None if at is None else require_points(at), np.random.default_rng(root_seed(rng))
    request = Request(method, points, confidence, force, generator, thread_count(threads))
    reading: dict[str, Any] = {"dx": dx, "dt": dt, "axes": axes, "variable": variable, "missing": missing}
    reading |= {"decimal": decimal, "date_format": date_format}
    field = as_field(data, **reading)
    require_extent(field)
    if out is not None:
        require_estimate_folder(Path(out))
    if method == "local":
        result = local_estimate(field, request, diffusivity=known)
    else:
        result = paper_estimate(field, request, h=h, eps=eps, diffusivity=diffusivity, u0=u0, beta=beta)
    source = data if isinstance(data, str | PathLike) else None
    settings = {"file": source and Path(source), "diffusivity": diffusivity, "force": force, **window, **reading}
    result = dataclasses.replace(result, settings=settings, seed=rng if isinstance(rng, int) else None)
    if out is not None:
        write_estimate(result, Path(out))
    return result


def _constant(diffusivity: Coefficients) -> float:
    value = Operator.parse(diffusivity, 0, dim=1).heat_diffusivity
    if value is None:
        raise InputError(f"The diffusivity {diffusivity!r} is not one positive number; use --method paper.")
    return require_positive("diffusivity", value)
