"""`sherate reproduce`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import Any

from sherate._util.arrays import Seed
from sherate._util.errors import require_choice
from sherate._util.evidence import Page
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.api._running import as_folder, publish, report_folder
from sherate.io.results import result_record
from sherate.paper.experiment import TABLE_4, Cells, Design
from sherate.paper.summaries import Summary, by_window, summarise
from sherate.report import exhibits
from sherate.report.reproduction import ITEMS, reproduction_page, sigmas_of
from sherate.studies.runner import run_all
from sherate.studies.work import Piece, Work


@dataclass(frozen=True)
class Reproduction:
    """`results[sigma][h, eps]`, with h and eps in cells, holds the curve at `paper.experiment.U` and its error."""

    items: tuple[str, ...]
    design: Design
    results: Mapping[str, Mapping[Cells, Summary]]
    page: Page

    @property
    def errors(self) -> list[dict[str, Any]]:
        """The mean error over 0 <= u <= 4 of every window that was run."""
        return [
            {"sigma": sigma, "h_cells": h, "eps_cells": eps, "error": one.error, "standard_error": one.standard_error}
            for sigma, found in self.results.items()
            for (h, eps), one in exhibits.in_table_order(found)
        ]

    @property
    def table_4(self) -> list[dict[str, Any]]:
        """The `errors` of sigma_3, each with the paper's value, or None where it gives none."""
        rows = [row for row in self.errors if row["sigma"] == "sigma3"]
        return [row | {"paper": TABLE_4.get((row["h_cells"], row["eps_cells"]))} for row in rows]

    def record(self) -> dict[str, Any]:
        body = {"items": self.items, "errors": self.errors} | ({"table_4": self.table_4} if self.table_4 else {})
        return result_record("reproduce", body, settings=self.design, seed=self.design.seed)


def reproduce(
    items: str | Sequence[str] = (),
    *,
    as_printed: bool = False,
    nx: int = Design.nx,
    paths: int = Design.paths,
    points: int = Design.points,
    bandwidth: float = Design.bandwidth,
    out: str | PathLike[str] | None = None,
    figures: str = "png",
    overwrite: bool = False,
    rng: Seed = 0,
    threads: int | None = None,
) -> Reproduction:
    """Run the experiments behind the paper's figures and tables, by default all of them and at the paper's size.

    Parameters
    ----------
    items
        "figure-1" ... "figure-5", "table-2" ... "table-6", and "as-printed", which shows what the corrections change.
    as_printed
        Use the time step N_t = N_x^2 and the stencil (17) without its 1/2, and compare with the corrected run.
    nx, paths, points, bandwidth
        Cells, paths of each sigma, points of each path, and the standard deviation of the regression's kernel.
    out
        A folder for the report and result.json. Each finished simulation is kept there, and is not run again.
    figures, overwrite
        The figures' format, "png", "pdf" or "svg", and whether files that sherate did not write may be replaced.
    rng, threads
        The seed, and the threads to use. The result does not depend on the threads.

    Returns
    -------
    Reproduction

    Examples
    --------
    >>> import sherate
    >>> made = sherate.reproduce("figure-3", nx=160, paths=2, points=1000, bandwidth=0.1)
    >>> [(row["h_cells"], row["eps_cells"]) for row in made.errors]
    [(2, 2), (2, 4), (2, 8)]
    """
    names = {require_choice("item", name, (*ITEMS, "all")) for name in ([items] if isinstance(items, str) else items)}
    asked = tuple(name for name in ITEMS if name in names or not names or "all" in names)
    design = Design(nx, paths, points, bandwidth, seed=root_seed(rng))
    if as_printed:
        design = design.as_printed()
    threads = thread_count(threads)

    @cache
    def summaries(sigma: str, design: Design) -> Mapping[Cells, Summary]:
        # One simulation at a time, since each uses every thread and much memory.
        return run_all([_Experiment(sigma, design, threads)], folder=as_folder(out), threads=1)[0]

    stems = [f"{name}*" for name in ((*asked, "as-printed") if as_printed else asked)]
    with report_folder(out, command="reproduce", figures=figures, overwrite=overwrite, stems=stems) as staging:
        page = reproduction_page(asked, design, summaries, as_printed=as_printed)
        made = Reproduction(asked, design, {sigma: summaries(sigma, design) for sigma in sigmas_of(asked)}, page)
        if staging:
            publish(staging, page, made.record(), figures)
    return made


@dataclass(frozen=True)
class _Experiment(Work[Mapping[Cells, Summary]]):
    """The simulation of one sigma, which serves all its windows, as one piece."""

    sigma: str
    design: Design
    threads: int

    def costs(self) -> Sequence[float]:
        return [1.0]

    def run(self, index: int) -> Piece:
        return summarise(self.sigma, self.design, self.threads)

    def combine(self, pieces: Sequence[Piece]) -> Mapping[Cells, Summary]:
        return by_window(self.sigma, pieces[0])

    def identity(self) -> object:
        return self.sigma, self.design
