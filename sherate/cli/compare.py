"""`sherate compare`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sherate._util.errors import InputError
from sherate.cli import options

_METHOD = "paper, local, or your own as package.module:function; may be repeated.  [default: paper and local]"
_NX = "Observed cells along each side; may be repeated.  [default: 32, 64, 128 on a line]"
_PATHS = "Paths of one data set; may be repeated.  [default: 1, 4, 16]"
_RANGE = "LO:HI, the values of u that are scored.  [default: the central 80% of a typical path]"


def command(
    sigma: options.Sigma,
    method: Annotated[list[str] | None, Option(help=_METHOD)] = None,
    nx: Annotated[list[int] | None, Option(help=_NX)] = None,
    paths: Annotated[list[int] | None, Option(help=_PATHS)] = None,
    replicates: Annotated[int, Option(help="Independent data sets of each size.")] = 8,
    u_range: Annotated[str | None, Option(help=_RANGE)] = None,
    refine: Annotated[int, Option(help="Simulate on a lattice this many times as fine as the observed one.")] = 2,
    t_end: Annotated[float, Option(help="The last time.")] = 1.0,
    u0: options.Initial = "6",
    boundary: options.Boundary = "dirichlet",
    reaction: options.Reaction = "0",
    diffusivity: options.Diffusivity = "0.5",
    drift: options.Drift = "0",
    beta: options.Beta = None,
    correlation_length: Annotated[float | None, Option(help="Smooth noise.  [default: white noise]")] = None,
    dim: options.Dim = 1,
    out: options.Folder = Path("sherate-compare"),
    figures: options.Figures = "png",
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Run whole estimators on the same simulated fields: their bias, variance, coverage and cost."""
    from sherate.api.compare import DEFAULT_METHODS, DEFAULT_PATHS, compare, comparison_record
    from sherate.cli import console
    from sherate.model.formula import parse
    from sherate.report.comparison import exponent_table, notes, score_table

    ends = None
    if u_range is not None:
        if u_range.count(":") != 1:
            raise InputError(f"The range of u is {u_range[:60]!r}; give LO:HI, such as 0:4.")
        low, high = (parse(end, [], "the range of u").value for end in u_range.split(":"))
        ends = low, high
    with console.showing_progress():
        comparison = compare(
            sigma,
            methods=method or DEFAULT_METHODS,
            nx=nx or None,
            paths=paths or DEFAULT_PATHS,
            replicates=replicates,
            u_range=ends,
            refine=refine,
            t_end=t_end,
            u0=u0,
            boundary=boundary,
            reaction=reaction,
            diffusivity=diffusivity,
            drift=drift,
            beta=beta,
            correlation_length=correlation_length,
            dim=dim,
            out=out,
            figures=figures,
            overwrite=overwrite,
            rng=seed,
            threads=threads,
            scheduler=scheduler,
        )
    if json:
        console.print_json(comparison_record(comparison))
        return
    console.print_table(score_table(comparison))
    if comparison.exponents:
        console.print_table(exponent_table(comparison))
    for note in (*notes(comparison), f"Wrote {out / 'report.html'} and {out / 'result.json'}."):
        console.say(note)
