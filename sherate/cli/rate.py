"""`sherate rate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sherate._util.errors import InputError
from sherate.cli import options

_BETA = "Riesz noise |x-y|^-beta, 0 < beta < 1, or white; repeat it for a sweep.  [default: white noise]"
_RHO = "eps = h^rho, such as 0.8 or 4/5; repeat it for a sweep.  [default: the theorem's]"
_ROUTE = (
    "exact (quadrature, for constant sigma), isometry, direct (the estimator itself on a lattice), or limit "
    "(a formal small-h formula, which reaches any h).  [default: the first that applies]"
)


def command(
    sigma: options.Sigma,
    beta: Annotated[list[str] | None, Option(help=_BETA)] = None,
    dim: options.Dim = 1,
    rho: Annotated[list[str] | None, Option(help=_RHO)] = None,
    p: Annotated[list[float] | None, Option("--p", help="The p of L^p; may be repeated.  [default: 1, 2, 4]")] = None,
    claimed: Annotated[str | None, Option(help="The exponent to judge, such as 2/5.  [default: the paper's]")] = None,
    levels: Annotated[str | None, Option(help="LO:HI, for h = 2^-LO ... 2^-HI.  [default: by route]")] = None,
    normalizer: Annotated[str | None, Option(help="paper, simple or exact.  [default: paper]")] = None,
    route: Annotated[str | None, Option(help=_ROUTE)] = None,
    method: Annotated[str, Option(help="paper, local, or your own as package.module:function.")] = "paper",
    stencil: options.Stencil = "forward",
    t0: Annotated[float, Option("--t0", help="The time of the estimate.")] = 0.25,
    u0: options.Initial = "0",
    diffusivity: options.Diffusivity = "0.5",
    drift: options.Drift = "0",
    paths: Annotated[int | None, Option(help="Paths at the finest level.  [default: 30 core-seconds' worth]")] = None,
    out: Annotated[Path | None, Option(help="Folder for a report, the result and saved work.  [default: none]")] = None,
    figures: options.Figures = "png",
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Measure the exponent in h of the L^p error, and judge the paper's claim or your own."""
    from sherate.api.rate import rate, rate_record, rate_sweep
    from sherate.cli import console
    from sherate.rates.settings import RateSettings, levels_in
    from sherate.report.rates import exponent_table, level_table, route_note, verdict_text
    from sherate.report.studies import grid_table, inconclusive_lines
    from sherate.report.sweeps import sweeps
    from sherate.studies.study_file import read_setting

    ends = levels_in(levels or "")
    if levels is not None and not ends:
        raise InputError(f"levels is {levels[:60]!r}; give LO:HI, such as 8:14.")
    rhos, betas = [read_setting("rho", text) for text in rho or ()], [read_setting("beta", text) for text in beta or ()]
    settings: dict[str, Any] = {
        "beta": betas[0] if betas else None,
        "dim": dim,
        "rho": rhos[0] if rhos else None,
        "p": tuple(p or RateSettings.p),
        "claimed": None if claimed is None else read_setting("claimed", claimed),
        "levels": ends,
        "normalizer": normalizer,
        "route": route,
        "method": method,
        "stencil": stencil,
        "t0": t0,
        "u0": u0,
        "diffusivity": diffusivity,
        "drift": drift,
        "paths": paths,
    }
    output: dict[str, Any] = {"out": out, "figures": figures, "overwrite": overwrite, "threads": threads}
    with console.showing_progress():
        if len(rhos) > 1 or len(betas) > 1:
            sweep = rate_sweep(RateSettings(sigma, seed=seed, **settings), rho=rhos, beta=betas, **output)
            study, record, tables = sweep.studies[0], sweep.record, [grid_table(sweep.labels, sweep.studies)]
            lines = [*inconclusive_lines(sweep.labels, sweep.studies), *(one.summary for one in sweeps(sweep.studies))]
        else:
            study = rate(sigma, rng=seed, **settings, **output)
            record, tables = rate_record(study), [level_table(study.central_fit), exponent_table(study)]
            lines = [f"p = {one.p:g}: {verdict_text(one)}" for one in study.fits]
    if json:
        console.print_json(record)
        return
    for table in tables:
        console.print_table(table)
    for line in (*lines, route_note(study).replace("$", "")):
        console.say(line)
    if out is not None:
        console.say(f"Wrote {out / 'report.html'} and {out / 'result.json'}.")
