"""Digests of the code behind a result, so that saved work is never taken for that of other code."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path

import sherate
from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.plain import to_json, versions

_COMPILED = (".so", ".pyd", ".dll", ".dylib")  # extension modules and libraries, on Linux, Windows and macOS
_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()


def arrays_digest(arrays: Mapping[str, Array]) -> str:
    return digest({name: hashlib.sha256(arrays[name].tobytes()).hexdigest() for name in sorted(arrays)})


def _files_digest(files: Iterable[Path], root: Path) -> str:
    def content(file: Path) -> bytes:
        # The lines of a source, not its bytes: a checkout on Windows is the same code.
        return b"\n".join(file.read_bytes().splitlines()) if file.suffix == ".py" else file.read_bytes()

    named = {file.relative_to(root).as_posix(): file for file in files if file.is_file()}
    return digest({name: hashlib.sha256(content(named[name])).hexdigest() for name in sorted(named)})


# Taken on import, since it is the code in memory that runs, whatever happens to the files later.
_PACKAGE = Path(sherate.__file__).parent
_OWN_SOURCES = _files_digest(_PACKAGE.rglob("*.py"), _PACKAGE)


@cache
def own_code() -> str:
    """Return a digest of sherate's sources and the versions of its numerical libraries."""
    return digest(_OWN_SOURCES, versions() | {"python": sys.version_info[:2]})


@dataclass(frozen=True)
class ModuleCode:
    """Digests of a user's module, its package, and whatever they import from the same folder, `root`.

    This is sent to workers. So `root` is text: a `Path` made on Windows cannot be unpickled elsewhere, nor the reverse.
    """

    name: str
    root: str
    sources: str
    compiled: str
    platform: str = field(default_factory=sysconfig.get_platform)

    def require_here(self) -> None:
        """Refuse to work in a process that has other code under this name."""
        if self.name not in sys.modules and self.root and self.root not in sys.path:
            sys.path.append(self.root)  # a worker that shares the file system needs no setting up
        try:
            here = module_code(self.name)
        except ImportError as error:
            raise InputError(f"A worker cannot import {self.name!r} ({error}); install it on every worker.") from error
        # The same code compiles to other bytes on another platform.
        if here.sources != self.sources or (here.platform == self.platform and here.compiled != self.compiled):
            raise InputError(f"A worker has another version of {self.name!r}; update it there and restart the workers.")


_seen: dict[str, tuple[ModuleSpec | None, ModuleCode]] = {}


def module_code(module: str) -> ModuleCode:
    loaded = import_module(module)
    # A worker that imported the module before it was edited keeps the old digest. A reload makes a new spec.
    if module not in _seen or _seen[module][0] is not loaded.__spec__:
        code = ModuleCode(module, "", "", "")
        if file := getattr(loaded, "__file__", None):
            root = Path(file).absolute().parents[module.count(".") + hasattr(loaded, "__path__")]
            files = _code_files(module.partition(".")[0], root)
            sources = {file for file in files if file.suffix == ".py"}
            code = ModuleCode(module, str(root), _files_digest(sources, root), _files_digest(files - sources, root))
        _seen[module] = loaded.__spec__, code
    return _seen[module][1]


def _code_files(package: str, root: Path) -> set[Path]:
    """The files of `package`, and of all that it imports from `root`, unless `root` holds the installed packages."""
    files: set[Path] = set()
    names = [package]
    for name in names:  # which grows as imports are found
        candidates = *root.glob(f"{name}.*"), *root.glob(f"{name}/**/*")
        found = {file for file in candidates if file.suffix in (".py", *_COMPILED)}
        files |= found
        if root not in _INSTALLED:
            names += {imported for file in found if file.suffix == ".py" for imported in _imports(file)} - {*names}
    return files


def _imports(file: Path) -> set[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError, OSError):  # what Python cannot read imports nothing
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}
