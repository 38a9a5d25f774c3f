"""The page of `sherate reproduce`."""

from collections.abc import Mapping, Sequence

from sherate._util.evidence import Link, Page, Table
from sherate.paper.experiment import AGREEMENT, TABLE_4, Cells, Design
from sherate.paper.summaries import Summary
from sherate.report import exhibits
from sherate.report.exhibits import EXHIBITS, Summaries

_COMPARISON = "as-printed"
ITEMS = (*EXHIBITS, _COMPARISON)


def sigmas_of(items: Sequence[str]) -> list[str]:
    """The functions of Table 1 that must be simulated for `items`."""
    return sorted({sigma for name in items for sigma in (EXHIBITS[name].sigmas if name in EXHIBITS else ["sigma3"])})


def reproduction_page(items: Sequence[str], design: Design, summaries: Summaries, *, as_printed: bool) -> Page:
    sections = [EXHIBITS[name].draw(design, summaries) for name in items if name in EXHIBITS]
    subjects = [EXHIBITS[name].subject for name in items if name in EXHIBITS]
    if compared := sigmas_of([name for name in items if as_printed or name == _COMPARISON]):
        sections.append(exhibits.as_printed(compared, design, summaries))
        subjects.append("What the corrections change")
    results = {sigma: summaries(sigma, design) for sigma in sigmas_of(items)}
    contents = [(Link(section.title, section.title), text) for section, text in zip(sections, subjects, strict=True)]
    return Page(
        "The paper's experiments, reproduced",
        _summary(design, results, as_printed=as_printed),
        sections,
        Table("", ["item", "subject"], contents),
        _command(items, design, as_printed=as_printed),
        design.seed,
    )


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
