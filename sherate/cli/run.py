"""`sherate run`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sherate.cli import options


def command(
    study: Annotated[Path, Argument(help="A TOML file with a grid of the settings of `sherate rate`.")],
    baseline: Annotated[
        Path | None, Option(help="An earlier result.json. Exit with status 1 if a figure has moved from it.")
    ] = None,
    scheduler: options.Scheduler = None,
    out: Annotated[
        Path | None, Option(help="Folder for the report, the result and saved work.  [default: sherate-run/STUDY]")
    ] = None,
    seed: Annotated[int | None, Option(help="Seed of the random numbers.  [default: the study's]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study and estimate its cost; run nothing.")] = False,
    figures: options.Figures = "png",
    overwrite: options.Overwrite = False,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Measure rates over a grid of settings. After an interruption, the same command resumes."""
    from sherate.api.run import run_study, study_cost
    from sherate.cli import console
    from sherate.report.studies import difference_table, grid_table, inconclusive_lines

    if dry_run:
        (console.print_json if json else console.print_table)(study_cost(study))
        return

    folder = Path("sherate-run", study.stem) if out is None else out
    with console.showing_progress():
        result = run_study(
            study,
            out=folder,
            baseline=baseline,
            figures=figures,
            overwrite=overwrite,
            rng=seed,
            threads=threads,
            scheduler=scheduler,
        )
    check = result.baseline
    if json:
        console.print_json(result.record)
    else:
        console.print_table(grid_table(result.labels, result.studies))
        for line in inconclusive_lines(result.labels, result.studies):
            console.say(line)
        console.say(f"Wrote {result.report_path} and {result.result_path}.")
        if check:
            if not check.passed:
                console.print_table(difference_table(check))
            console.say(check.summary())
    if check and not check.passed:
        raise Exit(1)
