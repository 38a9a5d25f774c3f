"""Printing: results on standard output, progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table as Grid
from rich.text import Text

from sherate._util import progress
from sherate._util.evidence import Table, Verdict, cell_text, printable
from sherate._util.plain import to_json

_COLOURS = {Verdict.CONSISTENT: "blue", Verdict.CONTRADICTED: "bold red", Verdict.INCONCLUSIVE: "yellow"}


def say(text: str) -> None:
    print(printable(text))


def print_json(result: object) -> None:
    print(to_json(result))


def print_table(table: Table) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in table.headers:
        grid.add_column(Text(printable(header)), overflow="fold")
    for row in table.rows:
        styles = [_COLOURS.get(cell, "") if isinstance(cell, Verdict) else "" for cell in row]
        grid.add_row(*(Text(cell_text(cell), style) for cell, style in zip(row, styles, strict=True)))
    say(table.caption)
    Console(width=None if sys.stdout.isatty() else 160).print(grid)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the bars of long jobs on a terminal; in a log, a line for each tenth of a job that is slow."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bars = Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)

    @contextmanager
    def display(label: str, total: float) -> Iterator[progress.Advance]:
        identity = bars.add_task(printable(label), total=total)
        task = next(task for task in bars.tasks if task.id == identity)
        logged, patience = 0, 3 if len(bars.tasks) == 1 else 30  # seconds; a job within a job is mostly noise

        def advance(amount: float) -> None:
            nonlocal logged
            bars.advance(identity, amount)
            if bars.disable and (task.elapsed or 0) > patience and (tenths := int(task.percentage // 10)) > logged:
                logged = tenths
                print(f"{task.description}: {10 * tenths}%", file=sys.stderr)

        try:
            yield advance
        finally:
            bars.remove_task(identity)

    with nullcontext() if bars.disable else bars, progress.shown_by(display):
        yield
