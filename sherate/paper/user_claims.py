"""A user's own claims, from a Python file or an importable module."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from types import ModuleType

from sherate._util.errors import InputError
from sherate.paper.ledger import Claim, apart, ledger, module_of

Source = str | PathLike[str] | ModuleType


def claims_in(source: Source) -> dict[str, Claim]:
    """Return the claims of a file ending in .py, which is run afresh, or of a module or package, which is imported."""
    if not isinstance(source, str | PathLike | ModuleType):
        raise InputError(f"module is {source!r}; give a file such as 'my_claims.py', a module, or a module's name.")
    name = source.__name__ if isinstance(source, ModuleType) else fspath(source)
    if name.endswith(".py"):
        if not (path := Path(name).resolve()).is_file():
            raise InputError(f"There is no file {name!r}; give the path of the Python file that holds your claims.")
        with apart() as claims, _importing(name, path.parent):
            runpy.run_path(str(path))
    else:
        with _importing(name, Path.cwd()):
            module = source if isinstance(source, ModuleType) else import_module(name)
        claims = {id: entry for id, entry in ledger().items() if _belongs(entry, module)}
    if not claims:
        raise InputError(f"{name!r} holds no claims; decorate a function in it with sherate.paper.ledger.claim.")
    return claims


def _belongs(entry: Claim, module: ModuleType) -> bool:
    defined_within = f"{module_of(entry.check)}.".startswith(f"{module.__name__}.")
    return defined_within or any(value is entry.check for value in vars(module).values())


@contextmanager
def _importing(name: str, folder: Path) -> Iterator[None]:
    """Let the user's code import its neighbours in `folder`, as Python itself would, and name any error in it."""
    sys.path.insert(0, str(folder))
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # loading runs the user's code, which may raise anything
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        raise InputError(
            f"The claims in {name!r} cannot be loaded: {type(error).__name__}{place}: {error}. "
            "Give a Python file that runs, or the name of a module that can be imported."
        ) from error
    finally:
        sys.path.remove(str(folder))
