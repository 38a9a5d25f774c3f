"""`sherate rate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sherate._util.errors import InputError
from sherate.cli import options


def command(
    sigma: options.Sigma,
    beta: options.Beta = None,
    dim: options.Dim = 1,
    rho: Annotated[str | None, Option(help="eps = h^rho, such as 0.8 or 4/5.  [default: the theorem's]")] = None,
    p: Annotated[list[float] | None, Option("--p", help="The p of L^p; may be repeated.  [default: 1, 2, 4]")] = None,
    levels: Annotated[str | None, Option(help="LO:HI, for h = 2^-LO ... 2^-HI.  [default: by route]")] = None,
    normalizer: Annotated[str | None, Option(help="paper, simple or exact.  [default: paper]")] = None,
    route: Annotated[str | None, Option(help="exact, isometry or direct.  [default: the first that applies]")] = None,
    method: Annotated[str, Option(help="paper, local, or your own as package.module:function.")] = "paper",
    stencil: options.Stencil = "forward",
    t0: Annotated[float, Option("--t0", help="The time of the estimate.")] = 0.25,
    u0: options.Initial = "0",
    diffusivity: options.Diffusivity = "0.5",
    drift: options.Drift = "0",
    paths: Annotated[int | None, Option(help="Paths at each level.  [default: 30 core-seconds' worth]")] = None,
    out: Annotated[Path | None, Option(help="Folder for a report, the result and saved work.  [default: none]")] = None,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Measure the exponent in h of the L^p error, and judge the paper's claim."""
    from sherate.api.rate import rate, rate_record
    from sherate.cli import console
    from sherate.model.formula import parse
    from sherate.rates.settings import levels_in
    from sherate.report.rates import exponent_table, level_table, route_note

    ends = levels_in(levels or "")
    if levels is not None and not ends:
        raise InputError(f"levels is {levels[:60]!r}; give LO:HI, such as 8:14.")
    with console.showing_progress():
        study = rate(
            sigma,
            beta=beta,
            dim=dim,
            rho=None if rho is None else parse(rho, [], "rho").value,
            levels=ends,
            normalizer=normalizer,
            route=route,
            method=method,
            stencil=stencil,
            t0=t0,
            u0=u0,
            diffusivity=diffusivity,
            drift=drift,
            paths=paths,
            out=out,
            rng=seed,
            threads=threads,
            **({"p": tuple(p)} if p else {}),
        )
    if json:
        console.print_json(rate_record(study))
        return
    console.print_table(level_table(study.central_fit))
    console.print_table(exponent_table(study))
    for one in study.fits:
        console.say(f"p = {one.p:g}: {one.reason}")
    console.say(route_note(study).replace("$", ""))
    if out is not None:
        console.say(f"Wrote {out / 'report.html'} and {out / 'result.json'}.")
