"""`sherate compare`, and its use on the paper's own experiment."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from sherate._util.arrays import Seed
from sherate._util.errors import InputError, require_choice, require_count, require_finite, require_positive
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.api._compare_work import CompareWork, estimator
from sherate.api._running import as_folder, importing_from, publish, report_folder, workers
from sherate.api.estimate import estimate
from sherate.io.results import result_record
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.model import ModelLike, as_model
from sherate.model.operator import Coefficients
from sherate.model.sigma import TABLE_1
from sherate.paper.contests import H_CELLS, Contest, windows_of
from sherate.paper.experiment import Design, window_label
from sherate.rates.compare.fields import Fields
from sherate.rates.compare.methods import Method
from sherate.rates.compare.result import Comparison
from sherate.report.comparison import STEMS, comparison_page
from sherate.report.contests import contest_page
from sherate.studies.runner import run_all

DEFAULT_METHODS, DEFAULT_PATHS = ("paper", "local"), (1, 4, 16)
_LEAST_NX, _MOST_SIZES = 8, 16
_DEFAULT_NX = {1: (32, 64, 128), 2: (16, 24, 32), 3: (8, 12, 16)}
MAX_FIELD_BYTES = 64e9  # one replicate, which is kept in a temporary file


def compare(
    sigma: ModelLike,
    *,
    methods: str | Method | Sequence[str | Method] | Mapping[str, str | Method] = DEFAULT_METHODS,
    nx: int | Sequence[int] | None = None,
    paths: int | Sequence[int] = DEFAULT_PATHS,
    replicates: int = 8,
    u_range: tuple[float, float] | None = None,
    refine: int = 2,
    t_end: float = 1.0,
    u0: Formula = 6,
    boundary: str = "dirichlet",
    reaction: Formula | None = None,
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    beta: float | None = None,
    correlation_length: float | None = None,
    dim: int | None = None,
    out: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = 0,
    threads: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> Comparison:
    """Run whole estimators of the curve sigma^2(u) on the same simulated fields, and measure their errors.

    Parameters
    ----------
    sigma
        A formula in u, a Python function, or a `Model`.
    methods
        "paper" and "local" are those of `estimate`. Your own is a function, or is named as "module:function". It is
        either `function(field, *, at)`, which returns the curve at the values `at` of u, or
        `function(frames, *, dx, dt, h, eps)` as for `rate`, whose estimates are then regressed on u. A dictionary
        gives each method a label.
    nx, paths
        The observed cells along each side, by default 32, 64 and 128 on a line, and the paths of one data set.
        Every pair is run.
    replicates
        Independent data sets at each size. The split into bias and variance, and every exponent, needs three.
    u_range
        The range of u that is scored; by default the central 80% of the values of a typical path.
    refine
        The simulation's lattice is this many times as fine as the observed one.
    t_end, u0, boundary
        As for `simulate`. The defaults are the paper's model (11).
    reaction, diffusivity, drift, beta, correlation_length, dim
        The rest of the model, as for `Model`.
    out
        A folder for a report, result.json and the finished pieces, from which the same call resumes.
    figures, overwrite
        The figures' format, "png", "pdf" or "svg", and whether files that sherate did not write may be replaced.
    rng
        The seed.
    threads, scheduler, executor
        Where the work goes: local threads, the Dask scheduler at this address, or any executor.

    Returns
    -------
    Comparison
        The error of each method at each size, split into bias and variance, with the band's coverage, the CPU time
        and the fitted exponents.

    Examples
    --------
    >>> import sherate
    >>> def guess(field, *, at):
    ...     return 1.5 + 0 * at
    >>> score = sherate.compare(1, methods=guess, nx=8, paths=1, replicates=3)["guess", 8, 1]
    >>> score.bias_sq, score.variance
    (0.25, 0.0)
    """
    parts = {"reaction": reaction, "diffusivity": diffusivity, "drift": drift, "beta": beta}
    model = as_model(sigma, **parts, correlation_length=correlation_length, dim=dim)
    fields = Fields(model, u0, boundary, require_positive("t_end", t_end), require_count("refine", refine, most=64))
    cells = _sizes("nx", _DEFAULT_NX[model.dim] if nx is None else nx, least=_LEAST_NX)
    counts, labelled = _sizes("paths", paths, least=1), _labelled(methods)
    replicates = require_count("replicates", replicates, most=1000)
    seed, threads = root_seed(rng), thread_count(threads)
    _require_room(fields.simulated(cells[-1], counts[-1], seed))
    with importing_from():
        for name, method in labelled.items():
            estimator(name, method)  # refuses, before any work, a method that cannot be imported or called
        with report_folder(out, command="compare", figures=figures, overwrite=overwrite, stems=STEMS) as staging:
            scored = fields.usual_range(cells[0]) if u_range is None else _range(u_range)
            work = CompareWork(fields, labelled, cells, counts, replicates, scored, seed)
            with workers(scheduler, executor) as pool:
                (comparison,) = run_all([work], folder=as_folder(out), executor=pool, threads=threads)
            if staging:
                publish(staging, comparison_page(comparison), comparison_record(comparison), figures)
    return comparison


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    return result_record("compare", comparison.record(), settings=comparison.settings, seed=comparison.settings["seed"])


def _require_room(largest: Field) -> None:
    if (size := 8.0 * largest.paths * largest.frames * largest.x.size**largest.dim) > MAX_FIELD_BYTES:
        raise InputError(
            f"One data set takes {size / 1e9:.3g} GB and the limit is {MAX_FIELD_BYTES / 1e9:g} GB; "
            "lower nx, paths or t_end."
        )


def _sizes(name: str, values: int | Sequence[int], *, least: int) -> tuple[int, ...]:
    sizes = {require_count(name, value, least=least, most=10**6) for value in np.ravel(np.array(values, object))}
    if not 1 <= len(sizes) <= _MOST_SIZES:
        raise InputError(f"{name} has {len(sizes)} values; give from 1 to {_MOST_SIZES}.")
    return tuple(sorted(sizes))


def _labelled(methods: str | Method | Sequence[str | Method] | Mapping[str, str | Method]) -> dict[str, str | Method]:
    if isinstance(methods, Mapping):
        labelled = {str(name): method for name, method in methods.items()}
    else:
        labelled = {}
        for method in [methods] if isinstance(methods, str) or not isinstance(methods, Sequence) else methods:
            name = method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)
            if labelled.setdefault(name, method) != method:
                raise InputError(f"Two methods are called {name!r}; give a dictionary of labels and methods.")
    if not labelled:
        raise InputError("methods is empty; give at least one.")
    return labelled


def _range(ends: Sequence[float]) -> tuple[float, float]:
    if np.shape(ends) != (2,) or not require_finite("u_range", ends[0]) < require_finite("u_range", ends[1]):
        raise InputError(f"The range of u is {ends!r}; give its lower end and then its upper end.")
    return float(ends[0]), float(ends[1])


def compare_estimators(
    out: str | PathLike[str] | None = None,
    *,
    sigmas: Sequence[str] = tuple(TABLE_1),
    nx: int = Design.nx,
    paths: int = 20,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = 0,
    threads: int | None = None,
) -> list[Contest]:
    """Run both methods of `estimate` on the paper's experiment, and score them over 0 <= u <= 4.

    Both see one data set: every second site and every eighth step of the model (11). The paper's predictor gets the
    best of the windows with h = 2 cells that the paper tries for that sigma.

    Parameters
    ----------
    out
        A folder for a report and result.json.
    sigmas
        Names from the paper's Table 1.
    nx, paths
        The simulation's cells, an even number, and its paths.
    figures, overwrite, rng, threads
        As for `compare`.

    Returns
    -------
    list of Contest
        One for each sigma.

    Examples
    --------
    >>> import sherate
    >>> (contest,) = sherate.compare_estimators(sigmas=["sigma7"], nx=160, paths=2)
    >>> contest.window
    (2, 2)
    """
    design = Design(nx, paths, seed=root_seed(rng))
    names = [require_choice("sigma", name, TABLE_1) for name in sigmas]
    if nx % H_CELLS or not names:
        raise InputError(f"nx is {nx} and there are {len(names)} sigmas; give an even nx and at least one sigma.")
    with report_folder(out, command="compare", figures=figures, overwrite=overwrite, stems=names) as staging:
        comparisons = [_compared(name, design, threads) for name in names]
        contests = [Contest.of(name, comparison) for name, comparison in zip(names, comparisons, strict=True)]
        if staging:
            settings = {"nx": nx, "paths": paths, "seed": design.seed}
            record = result_record("compare-estimators", {"contests": contests}, settings=settings, seed=design.seed)
            publish(staging, contest_page(contests, comparisons, design), record, figures)
    return contests


def _compared(sigma: str, design: Design, threads: int | None) -> Comparison:
    """The local method and each of the paper's windows, on one data set of this sigma."""
    method = partial(estimate, force=True, threads=threads)  # there is one piece, so the threads go to the methods
    windows = {
        window_label((h, eps)): partial(method, method="paper", h=h / design.nx, eps=eps / design.nx)
        for h, eps in windows_of(sigma)
    }
    return compare(
        sigma,
        methods={"local": method, **windows},
        nx=design.nx // H_CELLS,
        refine=H_CELLS,
        paths=design.paths,
        replicates=1,
        u_range=(0, 4),
        rng=np.random.SeedSequence([design.seed, list(TABLE_1).index(sigma)]),
        threads=1,
    )
