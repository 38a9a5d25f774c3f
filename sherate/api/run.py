"""`sherate run`: run a study file, saving as it goes, then compare with a baseline and report."""

import dataclasses
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import invalidate_caches
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from sherate._util.arrays import Seed
from sherate._util.errors import InputError
from sherate._util.evidence import Cell, Link, Page, Table
from sherate._util.parallel import thread_count
from sherate._util.plain import plain, to_json
from sherate._util.seeds import root_seed
from sherate.io.results import require_result_path, result_record, write_result
from sherate.rates.settings import resolve
from sherate.rates.study import Plan, RateSettings, RateStudy, plan
from sherate.report.rates import exponent_table, rate_section
from sherate.studies.baseline_file import measures, problem_of
from sherate.studies.baselines import Baseline, BaselineCheck
from sherate.studies.cluster import dask_executor
from sherate.studies.runner import run_plans
from sherate.studies.study_file import read_study

Checked = TypeVar("Checked")

# A page with more figures than this is too heavy to open; later settings keep their tables.
MAX_CHARTED = 40


@dataclass(frozen=True)
class StudyResult:
    """`record` is what `result_path` holds. `baseline` is None if none was given; the paths, if there was no `out`."""

    title: str
    labels: tuple[str, ...]
    studies: tuple[RateStudy, ...]
    baseline: BaselineCheck | None
    record: dict[str, Any]
    result_path: Path | None = None
    report_path: Path | None = None

    def table(self) -> Table:
        rows: list[list[Cell]] = [
            [Link(label, _heading(number, label)), *row]
            for number, (label, study) in enumerate(zip(self.labels, self.studies, strict=True), 1)
            for row in exponent_table(study).rows
        ]
        first = exponent_table(self.studies[0])
        return Table(first.caption, ["setting", *first.headers], rows)


def run_study(
    study: str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    baseline: str | PathLike[str] | None = None,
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
    rng
        Takes the place of the study's seed.
    threads, scheduler, executor
        Where the work goes: local threads, the Dask scheduler at this address, or any executor.
    """
    path, folder = Path(study), None if out is None else Path(out)
    threads, seed = thread_count(threads), None if rng is None else root_seed(rng)
    if scheduler is not None and executor is not None:
        raise InputError("Both a scheduler and an executor were given; give one.")
    file = read_study(path)

    with ExitStack() as stack:
        stack.enter_context(_importing_from(path.parent))
        plans, labels = _plan_grid(path, [point | {"seed": seed} if seed is not None else point for point in file.grid])
        problems = {problem_of(plain(one.settings)): label for one, label in zip(plans, labels, strict=True)}
        earlier = None if baseline is None else Baseline(Path(baseline), problems)
        if scheduler is not None:
            executor = stack.enter_context(dask_executor(scheduler))
        if folder is not None:
            from sherate.report.pages import require_report_folder  # Matplotlib is slow to load

            require_result_path(_result_path(folder, baseline))
            require_report_folder(folder)
        studies = run_plans(plans, folder=folder, executor=executor, threads=threads)

    record = _record(file.title, labels, studies)
    check = earlier.check(measures(record)) if earlier else None
    record["baseline"] = None if check is None else {"passed": check.passed} | plain(check)
    result = StudyResult(file.title, tuple(labels), tuple(studies), check, record)
    if folder is None:
        return result
    command = ["sherate", "run", str(path), *(["--seed", str(seed)] if seed is not None else [])]
    return _write(result, folder, shlex.join(command + (["--baseline", str(baseline)] if check else [])))


def study_cost(study: str | PathLike[str]) -> Table:
    """Check a study file without running it, and estimate the work at each setting."""
    path = Path(study)
    with _importing_from(path.parent):
        plans, labels = _plan_grid(path, read_study(path).grid)
    rows = [(label, one.settings.paths, one.pieces, one.cost) for label, one in zip(labels, plans, strict=True)]
    total = "all", None, sum(one.pieces for one in plans), sum(one.cost for one in plans)
    return Table("Estimated work", ["setting", "paths", "pieces", "core-seconds"], [*rows, total])


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a study name an estimator that lies beside it or in the working folder, as a script could."""
    added = [str(place) for place in {folder.absolute(): None, Path.cwd(): None} if str(place) not in sys.path]
    sys.path.extend(added)
    invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = [place for place in sys.path if place not in added]


def _plan_grid(path: Path, grid: Sequence[Mapping[str, Any]]) -> tuple[list[Plan], list[str]]:
    """Check every point, and return the distinct plans with their labels."""
    named = list(zip(grid, _labels(grid), strict=True))

    def checked(check: Callable[[RateSettings], Checked], point: Mapping[str, Any], label: str) -> Checked:
        try:
            return check(RateSettings(**point))
        except InputError as error:
            raise InputError(f"In {str(path)!r}{f', at {label[:200]}' if len(grid) > 1 else ''}: {error}") from error

    for point, label in named:  # the quick checks first, so that a slip in the last setting is reported at once
        checked(resolve, point, label)
    plans: dict[str, Plan] = {}
    labels: dict[str, str] = {}
    for point, label in named:
        planned = checked(plan, point, label)
        plans.setdefault(key := to_json(planned.settings), planned)
        labels.setdefault(key, label)
    return list(plans.values()), list(labels.values())


def _labels(grid: Sequence[Mapping[str, Any]]) -> list[str]:
    """Name each point by its sigma and by the keys that are not the same across the grid."""
    varying = {key for point in grid for key in point if point[key] != grid[0].get(key)} | {"sigma"}
    varying |= {key for key in grid[0] if not all(key in point for point in grid)}
    order = [field.name for field in dataclasses.fields(RateSettings) if field.name in varying]
    return [", ".join(f"{key} = {_shown(key, point[key])}" for key in order if key in point) for point in grid]


def _heading(number: int, label: str) -> str:
    # Links ignore punctuation, so without the number 2*u and 2/u would lead to one section.
    return f"{number}. {label}"


def _shown(key: str, value: object) -> str:
    if isinstance(value, tuple):
        return (":" if key == "levels" else " and ").join(f"{item:g}" for item in value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _record(title: str, labels: Sequence[str], studies: Sequence[RateStudy]) -> dict[str, Any]:
    fits, raw_means = [], []
    for label, study in zip(labels, studies, strict=True):
        body = plain(study.record())
        head = {"label": label, "settings": study.settings}
        fits += [head | {"claimed": body["claimed"]} | fit for fit in body["fits"]]
        if body["raw_mean"]:
            raw_means.append(head | body["raw_mean"])
    seeds = {study.settings.seed for study in studies}
    return result_record(
        "run",
        {"title": title, "fits": fits, "raw_means": raw_means},
        settings=[study.settings for study in studies],
        seed=seeds.pop() if len(seeds) == 1 else None,
    )


def _result_path(folder: Path, baseline: str | PathLike[str] | None) -> Path:
    # Were the baseline overwritten, a run that failed would pass the second time.
    path = folder / "result.json"
    return folder / "latest.json" if baseline and path.exists() and path.samefile(baseline) else path


def _write(result: StudyResult, folder: Path, command: str) -> StudyResult:
    from filelock import FileLock

    from sherate.report.pages import write_report

    check = result.baseline
    path = _result_path(folder, check.path if check else None)
    sections = [check.section()] if check else []
    for number, (label, study) in enumerate(zip(result.labels, result.studies, strict=True), 1):
        section = rate_section(study)
        charts = section.charts if number <= MAX_CHARTED else ()
        sections.append(dataclasses.replace(section, title=_heading(number, label), charts=charts))
    summary = (
        "Each row fits the $L^p$ error of an estimator of $\\sigma^2$ against the step $h$. A claimed exponent bounds "
        "the error from above, so a larger one agrees with it."
    )
    if check:
        summary += f" The run **{'agrees with' if check.passed else 'differs from'}** its [baseline](#baseline)."
    page = Page(result.title, summary, sections, result.table(), command, result.record["seed"])
    # Pieces need no lock, but the result and the report must come from the same run.
    with FileLock(folder / "pieces" / "report.lock"):
        write_result(path, result.record)
        report = write_report(page, folder)
    return dataclasses.replace(result, result_path=path, report_path=report)
