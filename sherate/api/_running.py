"""What the commands that run pieces share: where the user's code is found, where work goes, and where it is written."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import invalidate_caches
from os import PathLike
from pathlib import Path
from typing import Any

from sherate._util.errors import InputError
from sherate._util.evidence import Page
from sherate._util.output import output_folder
from sherate.io.results import write_result
from sherate.report.formats import require_figures
from sherate.studies.cluster import dask_executor

Out = str | PathLike[str] | None


@contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """Let a method be named that lies in one of `folders` or in the working folder, as a script could."""
    places = dict.fromkeys(str(folder.absolute()) for folder in (*folders, Path.cwd()))
    added = [place for place in places if place not in sys.path]
    sys.path.extend(added)
    invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = [place for place in sys.path if place not in added]


def workers(scheduler: str | None, executor: Executor | None) -> AbstractContextManager[Executor | None]:
    """The executor that was asked for; None stands for local threads."""
    if scheduler is not None and executor is not None:
        raise InputError("Both a scheduler and an executor were given; give one.")
    return nullcontext(executor) if scheduler is None else dask_executor(scheduler)


def report_folder(
    out: Out,
    *,
    command: str,
    figures: str,
    overwrite: bool,
    stems: Sequence[str],
    result: str = "result.json",
    inputs: Iterable[str | PathLike[str]] = (),
) -> AbstractContextManager[Path | None]:
    """The staging folder of a report, or None if there is no `out`. `stems` match its figures' and tables' names."""
    require_figures(figures, out)
    if out is None:
        return nullcontext()
    files = [f"figures/{stem}.{figures}" for stem in stems]
    files += [f"tables/{stem}.{ending}" for stem in ("overview", *stems) for ending in ("csv", "tex")]
    writes = ["README.md", "report.html", result, *files]
    return output_folder(out, command=command, overwrite=overwrite, inputs=inputs, writes=writes)


def publish(staging: Path, page: Page, record: Mapping[str, Any], figures: str, result: str = "result.json") -> None:
    from sherate.report.pages import write_report  # Matplotlib is slow to load

    write_result(staging / result, record)
    write_report(page, staging, figures)


def as_folder(out: Out) -> Path | None:
    return None if out is None else Path(out)
