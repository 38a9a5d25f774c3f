"""`sherate verify`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from sherate.cli import options

if TYPE_CHECKING:
    from sherate.report.ledger import Line

_WIDEST = 120  # columns; longer lines of prose are hard to read


def command(
    claims: Annotated[list[str] | None, Argument(help="Claims such as theorem-2.3.  [default: all]")] = None,
    module: Annotated[
        str | None, Option("--claims", metavar="MODULE", help="Check your own claims: a .py file or a module's name.")
    ] = None,
    full: Annotated[bool, Option("--full", help="Every case, and Section 3 at the paper's size.")] = False,
    names: Annotated[bool, Option("--list", help="List the claims with their recorded verdicts, and stop.")] = False,
    out: options.Folder = Path("sherate-verify"),
    figures: options.Figures = "png",
    overwrite: options.Overwrite = False,
    seed: options.Seed = 0,
    threads: options.Threads = None,
    json: options.Json = False,
) -> None:
    """Compute which of the paper's claims hold. Exit with status 1 if a verdict differs from the recorded one."""
    from sherate.api.verify import verify
    from sherate.cli import console
    from sherate.report.ledger import CAVEAT, one_by_one, overview

    if names:
        _list_claims(module, json=json)
        return
    with console.showing_progress():
        result = verify(
            claims or (),
            module=module,
            full=full,
            out=out,
            figures=figures,
            overwrite=overwrite,
            rng=seed,
            threads=threads,
        )
    if json:
        console.print_json(result.record())
    else:
        _print_lines((one_by_one if claims or module else overview)(list(result.outcomes.values())))
        if not (claims or module):
            console.say(CAVEAT)
        for change in result.changes:
            console.say(f"Changed: {change}.")
        console.say(f"Wrote {result.report_path}.")
    if result.changes:
        raise Exit(1)


def _list_claims(module: str | None, *, json: bool) -> None:
    from sherate._util.evidence import Table
    from sherate.cli import console
    from sherate.paper.ledger import ledger
    from sherate.paper.user_claims import claims_in

    headers, claims = ["id", "group", "recorded", "place", "title"], ledger() if module is None else claims_in(module)
    rows = [[getattr(claim, header) for header in headers] for claim in claims.values()]
    if json:
        console.print_json({"claims": [dict(zip(headers, row, strict=True)) for row in rows]})
    else:
        console.print_table(Table("Claims", headers, rows))


def _print_lines(lines: Sequence["Line"]) -> None:
    """Print each heading once, and under it its lines as paragraphs with a hanging indent."""
    import shutil
    import textwrap

    from sherate._util.evidence import printable

    width, heading = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST), ""
    for line in lines:
        if line.heading != heading:
            print(heading := line.heading)
        label = f"{line.label}: {line.verdict.upper()}." if line.verdict else f"{line.label}."
        ids = ", ".join(one.claim.id for one in line.outcomes) + "." if line.lists else ""
        text = printable(" ".join(filter(None, [label, line.text, ids])))
        print(textwrap.fill(text, width, initial_indent="  ", subsequent_indent="      ", break_on_hyphens=False))
