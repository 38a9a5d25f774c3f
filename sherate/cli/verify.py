"""`sherate verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sherate.cli import options


def command(
    claims: Annotated[list[str] | None, Argument(help="Claims such as theorem-2.3.  [default: all]")] = None,
    full: Annotated[bool, Option("--full", help="Every case, and Section 3 at the paper's size.")] = False,
    names: Annotated[bool, Option("--list", help="List the claims with their recorded verdicts, and stop.")] = False,
    out: options.Folder = Path("sherate-verify"),
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Compute which of the paper's claims hold. Exit with status 1 if a verdict differs from the recorded one."""
    from sherate._util.evidence import Table
    from sherate.api.verify import verify
    from sherate.cli import console
    from sherate.paper.ledger import ledger

    if names:
        headers, rows = (
            ["id", "recorded", "place", "title"],
            [[c.id, c.recorded, c.place, c.title] for c in ledger().values()],
        )
        if json:
            console.print_json({"claims": [dict(zip(headers, row, strict=True)) for row in rows]})
        else:
            console.print_table(Table("Claims", headers, rows))
        return
    with console.showing_progress():
        result = verify(claims or (), full=full, out=out, rng=seed, threads=threads)
    if json:
        console.print_json(result.record())
    else:
        console.print_table(result.table())
        for id, outcome in result.outcomes.items():
            if claims or id in ("theorem-2.1", "theorem-2.3", "theorem-2.3-repaired"):
                console.say(f"{id}: {outcome.finding.summary}")
        for change in result.changes:
            console.say(f"Changed: {change}.")
        console.say(f"Wrote {result.report_path}.")
    if result.changes:
        raise Exit(1)
