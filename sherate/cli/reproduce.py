"""`sherate reproduce`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sherate.cli import options

_ITEMS = "figure-1 ... figure-5, table-2 ... table-6, as-printed.  [default: all]"


def command(
    items: Annotated[list[str] | None, Argument(metavar="[ITEM]...", help=_ITEMS)] = None,
    as_printed: Annotated[
        bool, Option("--as-printed", help="Use N_t = N_x^2 and (17) without its 1/2, and show what that changes.")
    ] = False,
    nx: Annotated[int, Option(help="Cells.")] = 512,
    paths: Annotated[int, Option(help="Paths of each sigma.")] = 100,
    points: Annotated[int, Option(help="Points of each path.")] = 10_000,
    bandwidth: Annotated[float, Option(help="Standard deviation of the regression's kernel.")] = 0.01,
    out: options.Folder = Path("sherate-reproduce"),
    figures: options.Figures = "png",
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Make the paper's Figures 1 to 5 and Tables 2 to 6, at the paper's size."""
    from sherate.api.reproduce import reproduce
    from sherate.cli import console
    from sherate.report.reproduction import agreement

    with console.showing_progress():
        made = reproduce(
            items or (),
            as_printed=as_printed,
            nx=nx,
            paths=paths,
            points=points,
            bandwidth=bandwidth,
            out=out,
            figures=figures,
            overwrite=overwrite,
            rng=seed,
            threads=threads,
        )
    if json:
        console.print_json(made.record())
        return
    for section in made.page.sections:
        if section.tables:
            console.say(section.title)
            console.print_table(section.tables[0])
    if made.table_4:
        console.say(agreement(made.results))
    console.say(f"Wrote {out / 'report.html'} and {out / 'result.json'}.")
