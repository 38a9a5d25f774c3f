"""`sherate rate`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from os import PathLike
from typing import Any

import numpy as np

from sherate._util.arrays import Seed
from sherate._util.errors import InputError
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.api._running import as_folder, importing_from, publish, report_folder
from sherate.api.run import StudyResult
from sherate.io.results import result_record
from sherate.model.formula import Formula
from sherate.model.model import Model, ModelLike
from sherate.model.operator import Coefficients
from sherate.rates.settings import Estimator
from sherate.rates.study import RateSettings, RateStudy, plan
from sherate.report.studies import STEMS, grid_page, rate_page
from sherate.studies.grid import grid_record, plan_grid
from sherate.studies.runner import run_plans
from sherate.studies.study_file import MAX_SETTINGS


def rate(
    sigma: ModelLike,
    *,
    beta: float | None = None,
    dim: int | None = None,
    rho: float | None = None,
    p: float | Sequence[float] = (1.0, 2.0, 4.0),
    claimed: float | None = None,
    levels: tuple[int, int] | None = None,
    normalizer: str | None = None,
    route: str | None = None,
    method: str | Estimator = "paper",
    stencil: str = "forward",
    t0: float = 0.25,
    u0: Formula = 0,
    diffusivity: Coefficients | None = None,
    drift: Coefficients | None = None,
    paths: int | None = None,
    out: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = 0,
    threads: int | None = None,
) -> RateStudy:
    """Measure the exponent in h of the L^p error of an estimate of sigma^2(u(x0, t0)), and judge a claimed one.

    Parameters
    ----------
    sigma
        A formula in u, a Python function, or a `Model` with white or Riesz noise and no reaction.
    beta, dim, diffusivity, drift
        The rest of the model, as for `Model`.
    rho
        The window is eps = h^rho; by default the theorem's. For several values, see `rate_sweep`.
    p
        The norms. One run serves them all.
    claimed
        The exponent to judge; by default the one that the paper's bounds give at this rho.
    levels
        The first and last level, for h = 2^-level. The default depends on the route.
    normalizer
        "paper", "simple" or "exact", for the paper's method.
    route
        How the error is computed: "exact", "isometry", "direct" or "limit". By default the first that applies.
    method
        "paper", "local", or your own `function(frames, *, dx, dt, h, eps)`. It may be named as "module:function",
        and is then looked for among the installed packages and in the working folder.
    stencil
        "forward", as in (3), or "centred", as in (17).
    t0, u0
        The time of the estimate, and the initial value.
    paths
        Independent paths at each level; by default about 30 seconds' worth for one core.
    out
        A folder for a report, result.json and the finished pieces, from which the same call resumes.
    figures, overwrite
        The figures' format, "png", "pdf" or "svg", and whether files that sherate did not write may be replaced.
    rng, threads
        The seed, and the threads to use. The result does not depend on the threads.

    Returns
    -------
    RateStudy
        Its `fits` has the errors, the exponent and the verdict for each p.

    Examples
    --------
    >>> import sherate
    >>> (one,) = sherate.rate(1, rho=0.8, p=2).fits
    >>> round(one.fit.exponent, 3), str(one.verdict)
    (0.2, 'consistent')
    """
    if isinstance(rho, list | tuple | np.ndarray) or isinstance(beta, list | tuple | np.ndarray):
        raise InputError("rate takes one rho and one beta; for several, use sherate.rate_sweep.")
    settings = RateSettings(
        sigma,
        beta=beta,
        dim=dim,
        rho=rho,
        p=tuple(np.atleast_1d(p).tolist()),
        claimed=claimed,
        levels=levels,
        normalizer=normalizer,
        route=route,
        method=method,
        stencil=stencil,
        t0=t0,
        u0=u0,
        diffusivity=diffusivity,
        drift=drift,
        paths=paths,
        seed=root_seed(rng),
    )
    with importing_from():
        planned, threads = plan(settings), thread_count(threads)
        with report_folder(out, command="rate", figures=figures, overwrite=overwrite, stems=STEMS) as staging:
            (study,) = run_plans([planned], folder=as_folder(out), threads=threads)
            if staging:
                publish(staging, rate_page(study), rate_record(study), figures)
    return study


def rate_sweep(
    settings: RateSettings,
    *,
    rho: Sequence[float] = (),
    beta: Sequence[float | None] = (),
    out: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    threads: int | None = None,
) -> StudyResult:
    """Measure the rate at several values of rho or beta, and plot the exponent against them beside the theory.

    Parameters
    ----------
    settings
        What the studies share, the seed included.
    rho, beta
        The values that take the place of those in `settings`. With both, every pair is run. A beta of None is white.
    out, figures, overwrite, threads
        As for `rate`.

    Returns
    -------
    StudyResult
        Its `studies` has a `RateStudy` for each setting, and `record["fits"]` an entry for each setting and p.

    Examples
    --------
    >>> import sherate
    >>> sweep = sherate.rate_sweep(sherate.RateSettings(1, p=(2,)), rho=[0.7, 0.8])
    >>> [(fit["rho"], round(fit["exponent"], 3)) for fit in sweep.record["fits"]]
    [(0.7, 0.3), (0.8, 0.2)]
    """
    if not isinstance(settings, RateSettings):
        raise InputError("rate_sweep takes its settings first; give sherate.RateSettings(sigma, ...).")
    if isinstance(settings.sigma, Model):
        settings = settings.spelled_out()  # or a beta of None would stand for the model's own
    rhos = np.atleast_1d(rho).tolist() or [settings.rho]
    betas = np.atleast_1d(np.array(beta)).tolist() or [settings.beta]
    if len(rhos) * len(betas) > MAX_SETTINGS:
        raise InputError(f"The sweep has more than {MAX_SETTINGS:,} settings; split it.")
    grid = [vars(settings) | {"beta": one_beta, "rho": one_rho} for one_beta, one_rho in product(betas, rhos)]
    title, folder, threads = "Rate sweep", as_folder(out), thread_count(threads)
    with importing_from():
        plans, labels = plan_grid(grid)
        with report_folder(out, command="rate", figures=figures, overwrite=overwrite, stems=STEMS) as staging:
            studies = run_plans(plans, folder=folder, threads=threads)
            record = grid_record("rate", title, labels, studies)
            if staging:
                publish(staging, grid_page(title, labels, studies, seed=record["seed"]), record, figures)
    result = StudyResult(title, tuple(labels), tuple(studies), None, record)
    return replace(result, result_path=folder / "result.json", report_path=folder / "report.html") if folder else result


def rate_record(study: RateStudy) -> dict[str, Any]:
    return result_record("rate", study.record(), settings=study.settings.described(), seed=study.settings.seed)
