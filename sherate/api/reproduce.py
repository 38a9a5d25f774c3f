"""`sherate reproduce`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from sherate._util.arrays import Seed
from sherate._util.errors import require_choice
from sherate._util.evidence import Link, Page, Table
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.io.results import result_record, write_result
from sherate.paper.experiment import AGREEMENT, TABLE_4, Cells, Design
from sherate.paper.summaries import Summary, by_window, summarise
from sherate.report import exhibits
from sherate.report.exhibits import EXHIBITS
from sherate.studies.fingerprints import digest, own_code
from sherate.studies.pieces import PieceStore

_COMPARISON = "as-printed"
ITEMS = (*EXHIBITS, _COMPARISON)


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
    """
    names = {require_choice("item", name, (*ITEMS, "all")) for name in ([items] if isinstance(items, str) else items)}
    asked = tuple(name for name in ITEMS if name in names or not names or "all" in names)
    design = Design(nx, paths, points, bandwidth, seed=root_seed(rng))
    design, threads = design.as_printed() if as_printed else design, thread_count(threads)
    folder = None if out is None else Path(out)
    if folder:
        from sherate.report.pages import require_output_folder

        require_output_folder(folder)
    finished: dict[tuple[str, Design], Mapping[Cells, Summary]] = {}

    def summaries(sigma: str, design: Design) -> Mapping[Cells, Summary]:
        if (sigma, design) not in finished:
            store = PieceStore(folder, digest(sigma, design, own_code())) if folder else None
            if (arrays := store.load(0) if store else None) is None:
                arrays = summarise(sigma, design, threads)
                if store:
                    store.save(0, arrays)
            finished[sigma, design] = by_window(sigma, arrays)
        return finished[sigma, design]

    sections = [EXHIBITS[name].draw(design, summaries) for name in asked if name in EXHIBITS]
    subjects = [EXHIBITS[name].subject for name in asked if name in EXHIBITS]
    compared = {sigma for sigma, _ in finished if as_printed} | ({"sigma3"} if _COMPARISON in asked else set())
    if compared:
        sections.append(exhibits.as_printed(sorted(compared), design, summaries))
        subjects.append("What the corrections change")
    results = {sigma: finished[sigma, design] for sigma in sorted({sigma for sigma, _ in finished})}
    contents = [(Link(section.title, section.title), text) for section, text in zip(sections, subjects, strict=True)]
    page = Page(
        "The paper's experiments, reproduced",
        _summary(design, results, as_printed=as_printed),
        sections,
        Table("", ["item", "subject"], contents),
        _command(asked, design, as_printed=as_printed),
        design.seed,
    )
    reproduction = Reproduction(asked, design, results, page)
    if folder:
        from sherate.report.pages import write_report

        write_report(page, folder)
        write_result(folder / "result.json", reproduction.record())
    return reproduction


def agreement(results: Mapping[str, Mapping[Cells, Summary]]) -> str:
    count = exhibits.agreeing(results["sigma3"])
    return f"{count} of the {len(TABLE_4)} entries of Table 4 are within {AGREEMENT:.0%} of the paper's."


def _summary(design: Design, results: Mapping[str, Mapping[Cells, Summary]], *, as_printed: bool) -> str:
    at_size = (design.nx, design.paths, design.points) == (Design.nx, Design.paths, Design.points)
    return (
        (f"**{agreement(results)}** " if "sigma3" in results else "")
        + "These are the experiments of Section 3 and Appendix A of *Non-parametric estimation of non-linear diffusion "
        + f"coefficient in parabolic SPDEs*, {'at' if at_size else '**not** at'} the paper's size: $N_x = {design.nx}$ "
        + f"and {design.paths:,} paths of {design.points:,} points. The scheme and the stencil are "
        + ("**as printed**. " if as_printed else "corrected: $N_t = 2N_x^2$, and (17) has the factor 1/2 of (11). ")
        + f"The paper states no bandwidth; this is Nadaraya-Watson regression with a Gaussian of {design.bandwidth:g}."
    )


def _command(items: Sequence[str], design: Design, *, as_printed: bool) -> str:
    sizes = ("nx", "paths", "points", "bandwidth", "seed")
    options = [f"--{name} {getattr(design, name)}" for name in sizes if getattr(design, name) != getattr(Design, name)]
    return " ".join(["sherate reproduce", *(() if items == ITEMS else items), *["--as-printed"] * as_printed, *options])
