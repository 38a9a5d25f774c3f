"""The local method beside the paper's predictor, on every sigma of Table 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from sherate._util.arrays import Array, Seed
from sherate._util.errors import require_choice
from sherate._util.evidence import Chart, Page, Panel, Section, Series, Table
from sherate._util.seeds import root_seed
from sherate.api.estimate import estimate
from sherate.estimation.result import Estimate
from sherate.io.results import result_record, write_result
from sherate.model.sigma import TABLE_1
from sherate.paper.experiment import Cells, Design, U, mean_errors, sample, truth, window_label
from sherate.simulation.ensemble import stream

_H_CELLS = 2  # the finest h of the paper's experiments


@dataclass(frozen=True)
class Contest:
    """Mean errors in sigma^2 over the part of 0 <= u <= 4 that both methods reach, which is the share `reached`.

    `window` is the (h, eps), in cells, that served the paper's predictor best. `covered` is the share of that range in
    which the local method's pointwise band holds the truth.
    """

    sigma: str
    window: Cells
    paper_error: float
    local_error: float
    reached: float
    covered: float
    diffusivity: float | None
    verdict: str


def compare_estimators(
    out: str | PathLike[str] | None = None,
    *,
    sigmas: Sequence[str] = tuple(TABLE_1),
    nx: int = Design.nx,
    paths: int = 20,
    rng: Seed = 0,
    threads: int | None = None,
) -> list[Contest]:
    """Run both methods on the paper's experiment, and write a report and result.json in `out`.

    The paper's predictor sees every step and knows the model. The local method sees the field every h = 2 cells and
    every h^2, and is told nothing else.
    """
    design = Design(nx, paths, seed=root_seed(rng))
    names = [require_choice("sigma", name, TABLE_1) for name in sigmas]
    if out is not None:
        from sherate.report.pages import require_output_folder, write_report

        require_output_folder(Path(out))
    contests, charts = zip(*(_contest(name, design, threads) for name in names), strict=True)
    if out is not None:
        write_report(_page(contests, charts, design), Path(out))
        record = result_record("compare-estimators", {"contests": contests}, settings=design, seed=design.seed)
        write_result(Path(out, "result.json"), record)
    return list(contests)


def local_on_the_papers_data(sigma: str, design: Design, threads: int | None) -> Estimate:
    steps = design.steps * design.nx**2
    frames = steps // (design.steps * _H_CELLS**2) + 1
    rng = np.random.SeedSequence([design.seed, list(TABLE_1).index(sigma)])
    field = stream(sigma, nx=design.nx, dt=1 / steps, frames=frames, stride=_H_CELLS, paths=design.paths, rng=rng)
    return estimate(field, at=U, force=True, threads=threads)


def _contest(sigma: str, design: Design, threads: int | None) -> tuple[Contest, Chart]:
    curves = {cells: found.curve(design.bandwidth).mean for cells, found in sample(sigma, design, threads).items()}
    local = local_on_the_papers_data(sigma, design, threads)
    local_error, *errors = mean_errors(sigma, np.array([local.sigma_sq, *curves.values()])).tolist()
    paper_error, window = min(zip(errors, curves, strict=True))
    exact, reached = truth(sigma), np.isfinite([local.sigma_sq, *curves.values()]).all(0)
    covered = float(np.mean(((local.lower <= exact) & (exact <= local.upper))[reached]))
    verdict = local.model_check.verdict
    contest = Contest(
        sigma, window, paper_error, local_error, float(reached.mean()), covered, local.diffusivity, verdict
    )
    return contest, _chart(sigma, curves[window], local)


def _chart(sigma: str, paper: Array, local: Estimate) -> Chart:
    exact = truth(sigma)

    def series(less: Array | float) -> list[Series]:
        return [
            Series("local, with its 95% band", U, local.sigma_sq - less, local.lower - less, local.upper - less),
            Series("the paper's predictor", U, paper - less),
            Series("truth", U, exact - less, style="truth"),
        ]

    panels = [Panel("The curves", "u", "σ²", series(0)), Panel("Their errors", "u", "estimate - σ²", series(exact))]
    return Chart(sigma, f"{sigma} = {TABLE_1[sigma]}", panels, columns=2)


def _page(contests: Sequence[Contest], charts: Sequence[Chart], design: Design) -> Page:
    ratios = [contest.paper_error / contest.local_error for contest in contests]
    headers = ["sigma", "the paper's best window", "its error", "local error", "ratio", "range reached", "in the band"]
    rows = [
        [
            *(one.sigma, window_label(one.window), f"{one.paper_error:.2g}", f"{one.local_error:.2g}", f"{ratio:.0f}"),
            *(f"{one.reached:.0%}", f"{one.covered:.0%}", one.diffusivity, one.verdict),
        ]
        for one, ratio in zip(contests, ratios, strict=True)
    ]
    summary = (
        f"The paper's predictor has {min(ratios):.0f} to {max(ratios):.0f} times the local method's mean error in "
        f"$\\sigma^2$ on $0 \\le u \\le 4$. Each has {design.paths} paths of the model (11) on {design.nx} cells. "
        "The predictor sees every step, knows the diffusivity and the initial value, and gets the best of the windows "
        f"that the paper tries for that sigma, with {design.points:,} points a path and a bandwidth of "
        f"{design.bandwidth:g}. The local method sees every second site and every eighth step, uses every point, and "
        "finds the diffusivity, which is 0.5, for itself. Where sigma is nearly constant, the predictor's error is "
        "mostly noise, which a wider bandwidth would lower; elsewhere it is mostly bias."
    )
    return Page(
        "The local method and the paper's predictor",
        summary,
        [Section(chart.name, charts=[chart]) for chart in charts],
        Table("", [*headers, "diffusivity", "model check"], rows),
        f"python -c \"import sherate; sherate.compare_estimators('reports/estimators', nx={design.nx}, "
        f'paths={design.paths}, rng={design.seed})"',
        design.seed,
    )
