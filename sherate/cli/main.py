"""The `sherate` command. Each subcommand imports its workflow only when it runs, so that help is instant."""

import gc
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from sherate._util.errors import InputError
from sherate.cli import COMMANDS

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    help="Verify, measure and improve estimators of sigma(u) in the stochastic heat equation.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"sherate {version('sherate')}")
        raise typer.Exit


@app.callback()
def _group(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and stop.")] = False,
) -> None:
    pass


for _name in COMMANDS:
    app.command(_name)(import_module(f"sherate.cli.{_name}").command)


def main() -> None:
    gc.set_threshold(200_000, 50, 50)  # importing the numerical libraries makes many objects and little garbage
    try:
        app()
    except (InputError, OSError, MemoryError) as error:
        from sherate._util.evidence import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:
            os._exit(INTERRUPTED)  # scratch files are gone by now; do not wait for the threads
        raise
    finally:
        gc.freeze()  # spares half a second of collecting at exit
