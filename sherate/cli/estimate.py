"""`sherate estimate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sherate.cli import options

REJECTED = 3


def command(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE...",
            help="The field: NumPy, NetCDF, HDF5, MATLAB, TIFF, .xlsx or text. Several are records of one experiment.",
        ),
    ],
    dx: Annotated[float | None, Option(help="The distance between sites.  [default: the file's, or 1]")] = None,
    dt: Annotated[float | None, Option(help="The time between frames.  [default: the file's, or 1]")] = None,
    diffusivity: Annotated[str | None, Option(help="The a of (2), if it is known.  [default: estimated]")] = None,
    axes: Annotated[str | None, Option(help='The stored axes in order, such as "x,time" or "path,time,x".')] = None,
    variable: Annotated[
        str | None, Option(help="The array, variable, group path, sheet, column or channel of u.")
    ] = None,
    missing: Annotated[list[float] | None, Option(help="A code for a missing value; may be repeated.")] = None,
    decimal: Annotated[str | None, Option(help='The decimal mark of a text file: "." or ",".')] = None,
    date_format: Annotated[str | None, Option(help='The dates of a text file, such as "%d/%m/%Y".')] = None,
    encoding: Annotated[
        str | None, Option(help="The encoding of a text file, such as cp1252.  [default: UTF-8]")
    ] = None,
    force: Annotated[bool, Option("--force", help="Give a curve even if the field fails the model check.")] = False,
    method: Annotated[str, Option(help="local, or paper for the paper's predictor (5).")] = "local",
    h: Annotated[float | None, Option("--h", help="The paper's step in space.  [default: the least possible]")] = None,
    eps: Annotated[float | None, Option(help="The paper's window.  [default: the larger of h and h^2]")] = None,
    u0: Annotated[str | None, Option("--u0", help="For the paper's method: the initial value, a formula.")] = None,
    beta: Annotated[
        float | None, Option(help="The exponent of Riesz noise, if it is known.  [default: estimated]")
    ] = None,
    out: Annotated[
        Path | None, Option(help="Folder for the report, JSON and CSV.  [default: NAME-estimate; none with --json]")
    ] = None,
    figures: options.Figures = "png",
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Estimate sigma^2(u) from a field. Exits with status 3 if the field does not fit the model."""
    from sherate.api.estimate import estimate
    from sherate.cli import console
    from sherate.report.estimates import curve_table, estimate_record, summary

    folder = Path(f"{files[0].stem}-estimate") if out is None else out
    with console.showing_progress():
        result = estimate(
            files,
            method=method,
            diffusivity=diffusivity,
            force=force,
            h=h,
            eps=eps,
            u0=u0,
            beta=beta,
            dx=dx,
            dt=dt,
            axes=axes,
            variable=variable,
            missing=missing or (),
            decimal=decimal,
            date_format=date_format,
            encoding=encoding,
            figures=figures,
            overwrite=overwrite,
            out=out if json else folder,
            rng=seed,
            threads=threads,
        )
    if json:
        console.print_json(estimate_record(result))
    else:
        for line in (*result.notes, "", *summary(result), ""):
            console.say(line)
        if result.u.size:
            console.print_table(curve_table(result))
            console.say(f"The curve is in {folder / 'estimate.png'}, and beside it as CSV and JSON.")
        console.say(f"The report is {folder / 'report.html'}, and the check's plots are in {folder / 'check.png'}.")
    if not result.fits:
        raise Exit(REJECTED)
