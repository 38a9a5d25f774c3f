"""The `sherate` command. Each subcommand imports its workflow only when it runs, so that help is instant."""

import codecs
import gc
import io
import json
import os
import sys
import unicodedata
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from sherate._util.atomic import unwinding_when_stopped
from sherate._util.errors import InputError
from sherate.cli import COMMANDS

BAD_INPUT, INTERRUPTED = 2, 130
_SPELLINGS = {"²": "^2", "³": "^3", "µ": "u", "°": "deg", "±": "+-", "≤": "<=", "≥": ">=", "→": "->", "…": "..."}
_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it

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


class _Command(TyperCommand):
    """Where some options may be repeated, refuses a repeat of any other, of which Typer would keep the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [one for one in self.params if isinstance(one, TyperOption) and not one.is_flag]
        if any(option.multiple for option in options):
            _, _, given = self.make_parser(ctx).parse_args(list(args))
            for option in options:
                if (count := given.count(option)) > 1 and not option.multiple:
                    ctx.fail(f"{option.opts[0]} is given {count} times, and takes one value; give it once.")
        return super().parse_args(ctx, args)


for _name in COMMANDS:
    app.command(_name, cls=_Command)(import_module(f"sherate.cli.{_name}").command)


def main() -> None:
    gc.set_threshold(200_000, 50, 50)  # importing the numerical libraries makes many objects and little garbage
    _spell_out_what_the_terminal_lacks()
    try:
        with unwinding_when_stopped():
            status = app(standalone_mode=False)
    except _UsageError as error:
        error.show()
        status = _failed(error.format_message(), BAD_INPUT)
    except (InputError, OSError, MemoryError) as error:
        from sherate._util.evidence import printable

        message = str(error) or "The memory ran out; ask for less."
        print(f"Error: {printable(message)}", file=sys.stderr)
        status = _failed(message, BAD_INPUT)
    except Exception as error:  # a fault of ours, or of the user's own code, for which the traceback is needed
        _failed(f"{type(error).__name__}: {error}", 1)
        raise
    finally:
        gc.freeze()  # spares half a second of collecting at exit
    if status == INTERRUPTED:
        _failed("Interrupted.", INTERRUPTED)
        os._exit(INTERRUPTED)  # scratch files are gone by now; do not wait for the threads
    sys.exit(status)


def _failed(message: str, status: int) -> int:
    """A script that asked for --json gets an object on standard output, whatever happens."""
    if "--json" in sys.argv[1:]:
        print(json.dumps({"error": message, "status": status}, indent=1), flush=True)
    return status


def _spell_out_what_the_terminal_lacks() -> None:
    """Output that is redirected on Windows is in a code page such as cp1250, which has no Greek or superscripts."""

    def spelled(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        return "".join(map(_in_ascii, error.object[error.start : error.end])), error.end

    codecs.register_error("sherate.spelled", spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="sherate.spelled")


def _in_ascii(letter: str) -> str:
    name = unicodedata.name(letter, "")
    if name.startswith("GREEK SMALL LETTER"):
        return name.split()[-1].lower()
    return _SPELLINGS.get(letter) or letter.encode("ascii", "backslashreplace").decode()
