"""`sherate run`: run a study file, saving as it goes, then compare with a baseline and report."""

import shlex
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from sherate._util.arrays import Seed
from sherate._util.errors import InputError
from sherate._util.evidence import Table
from sherate._util.parallel import thread_count
from sherate._util.plain import plain
from sherate._util.seeds import root_seed
from sherate.api._running import as_folder, importing_from, publish, report_folder, workers
from sherate.rates.study import Plan, RateStudy
from sherate.report.studies import STEMS, grid_page
from sherate.studies.baseline_file import measures, problem_of
from sherate.studies.baselines import Baseline, BaselineCheck
from sherate.studies.grid import grid_record, plan_grid
from sherate.studies.runner import run_plans
from sherate.studies.study_file import StudyFile, read_study


@dataclass(frozen=True)
class StudyResult:
    """The rate studies of a grid of settings.

    Attributes
    ----------
    title, labels, studies
        The grid's title, and a label and a `RateStudy` for each distinct setting.
    baseline
        The check against a baseline; None if none was given.
    record
        The JSON object that `result_path` holds. Its `fits` has an entry for each setting and p.
    result_path, report_path
        The files that were written; None if there was no `out`.
    """

    title: str
    labels: tuple[str, ...]
    studies: tuple[RateStudy, ...]
    baseline: BaselineCheck | None
    record: dict[str, Any]
    result_path: Path | None = None
    report_path: Path | None = None


def run_study(
    study: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    baseline: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = None,
    threads: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
) -> StudyResult:
    """Measure the rate at every setting of a study file.

    Parameters
    ----------
    study
        A TOML file; see docs/studies.md. An estimator that it names is imported, and so runs its own code.
    out
        A folder for the report, result.json and the finished pieces, from which the same call resumes.
        Without it nothing is written.
    baseline
        An earlier result.json. What has moved is in the result's `baseline.differences`. The file is never changed.
    figures, overwrite
        The figures' format, "png", "pdf" or "svg", and whether files that sherate did not write may be replaced.
    rng
        Takes the place of the study's seed.
    threads, scheduler, executor
        Where the work goes: local threads, the Dask scheduler at this address, or any executor.

    Returns
    -------
    StudyResult

    Examples
    --------
    >>> import pathlib, tempfile, sherate
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "study.toml")
    ...     _ = path.write_text('sigma = 1\\np = 2\\nrho = ["8/9", "4/5"]')
    ...     result = sherate.run_study(path)
    >>> [round(fit["exponent"], 3) for fit in result.record["fits"]]
    [0.111, 0.2]
    """
    path, folder = Path(study), as_folder(out)
    threads = thread_count(threads)
    seed = None if rng is None else root_seed(rng)
    file = read_study(path)
    inputs = [path, baseline] if baseline else [path]

    with importing_from(path.parent):
        plans, labels = _planned(path, file, seed)
        problems = {problem_of(plain(one.settings)): label for one, label in zip(plans, labels, strict=True)}
        earlier = None if baseline is None else Baseline(Path(baseline), problems)
        name = _result_name(folder, baseline)
        with report_folder(
            out, command="run", figures=figures, overwrite=overwrite, stems=STEMS, result=name, inputs=inputs
        ) as staging:
            with workers(scheduler, executor) as pool:
                studies = run_plans(plans, folder=folder, executor=pool, threads=threads)
            record = grid_record("run", file.title, labels, studies)
            check = earlier.check(measures(record)) if earlier else None
            record["baseline"] = None if check is None else {"passed": check.passed} | plain(check)
            if staging:
                command = _command(path, seed, baseline)
                page = grid_page(file.title, labels, studies, check=check, command=command, seed=record["seed"])
                publish(staging, page, record, figures, name)
    result = StudyResult(file.title, tuple(labels), tuple(studies), check, record)
    return replace(result, result_path=folder / name, report_path=folder / "report.html") if folder else result


def study_cost(study: str | PathLike[str]) -> Table:
    """Check a study file without running it, and estimate the work at each setting.

    Parameters
    ----------
    study
        A TOML file, as for `run_study`.

    Returns
    -------
    Table
        Its `rows` hold each setting's label, paths, pieces and seconds of one core, and then their totals.

    Examples
    --------
    >>> import pathlib, tempfile, sherate
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "study.toml")
    ...     _ = path.write_text('sigma = 1\\nrho = ["8/9", "4/5"]')
    ...     [row[0] for row in sherate.study_cost(path).rows]
    ['sigma = 1, rho = 8/9', 'sigma = 1, rho = 0.8', 'all']
    """
    path = Path(study)
    with importing_from(path.parent):
        plans, labels = _planned(path, read_study(path), None)
    rows = [(label, one.settings.paths, one.pieces, one.cost) for label, one in zip(labels, plans, strict=True)]
    total = "all", None, sum(one.pieces for one in plans), sum(one.cost for one in plans)
    return Table("Estimated work", ["setting", "paths", "pieces", "core-seconds"], [*rows, total])


def _planned(path: Path, file: StudyFile, seed: int | None) -> tuple[list[Plan], list[str]]:
    try:
        return plan_grid([point if seed is None else point | {"seed": seed} for point in file.grid])
    except InputError as error:
        raise InputError(f"In {str(path)!r}: {error}") from error


def _command(path: Path, seed: int | None, baseline: str | PathLike[str] | None) -> str:
    """The command line that repeats the run."""
    options = {"--seed": seed, "--baseline": baseline}
    words = [word for option, value in options.items() if value is not None for word in (option, str(value))]
    return shlex.join(["sherate", "run", str(path), *words])


def _result_name(folder: Path | None, baseline: str | PathLike[str] | None) -> str:
    # Were the baseline overwritten, a run that failed would pass the second time.
    is_baseline = folder and baseline and (path := folder / "result.json").exists() and path.samefile(baseline)
    return "latest.json" if is_baseline else "result.json"
