"""The page of `sherate.compare_estimators`."""

from collections.abc import Sequence

from sherate._util.evidence import Cell, Chart, Number, Page, Section, Table
from sherate.model.sigma import TABLE_1
from sherate.paper.contests import Contest
from sherate.paper.experiment import Design, window_label
from sherate.rates.compare.result import Comparison
from sherate.report.comparison import curve_panels


def contest_page(contests: Sequence[Contest], comparisons: Sequence[Comparison], design: Design) -> Page:
    ratios = [contest.paper_error / contest.local_error for contest in contests]
    headers = ["sigma", "the paper's best window", "its error", "local error", "ratio", "range reached", "in the band"]
    rows: list[list[Cell]] = [
        [
            *(one.sigma, window_label(one.window)),
            *(Number(value, f"{value:.2g}") for value in (one.paper_error, one.local_error)),
            Number(ratio, f"{ratio:.1f}"),
            *(Number(share, f"{share:.0%}") for share in (one.reached, one.covered)),
            *(one.diffusivity, one.verdict),
        ]
        for one, ratio in zip(contests, ratios, strict=True)
    ]
    summary = (
        f"The paper's predictor has {min(ratios):.1f} to {max(ratios):.1f} times the local method's mean error in "
        f"$\\sigma^2$ on $0 \\le u \\le 4$. Both see every second site and every eighth step of {design.paths} paths "
        f"of the model (11) on {design.nx} cells. The predictor has the exact normalizer, a cross-validated bandwidth, "
        "and the best of the windows with $h = 2$ cells that the paper tries for that sigma."
    )
    sections = []
    for one, comparison in zip(contests, comparisons, strict=True):
        panels = curve_panels(comparison, {"local": "local", "the paper's predictor": window_label(one.window)})
        caption = f"{one.sigma} = {TABLE_1[one.sigma]}, with pointwise 95% bands"
        sections.append(Section(one.sigma, charts=[Chart(one.sigma, caption, panels, columns=2)]))
    return Page(
        "The local method and the paper's predictor",
        summary,
        sections,
        Table("", [*headers, "diffusivity", "model check"], rows),
        f"python -c \"import sherate; sherate.compare_estimators('reports/estimators', nx={design.nx}, "
        f'paths={design.paths}, rng={design.seed})"',
        design.seed,
    )
