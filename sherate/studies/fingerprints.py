"""Digests of the code behind a result, so that saved work is never taken for that of other code."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path

import sherate
from sherate._util.arrays import Array
from sherate._util.plain import to_json, versions

_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}


def digest(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()


def arrays_digest(arrays: Mapping[str, Array]) -> str:
    return digest({name: hashlib.sha256(arrays[name].tobytes()).hexdigest() for name in sorted(arrays)})


def _files_digest(files: Iterable[Path], root: Path) -> str:
    # Lines, not bytes: a checkout on Windows is the same code.
    lines = {file.relative_to(root).as_posix(): file.read_bytes().splitlines() for file in files if file.is_file()}
    return digest({name: hashlib.sha256(b"\n".join(lines[name])).hexdigest() for name in sorted(lines)})


# Taken on import, since it is the code in memory that runs, whatever happens to the files later.
_PACKAGE = Path(sherate.__file__).parent
_OWN_SOURCES = _files_digest(_PACKAGE.rglob("*.py"), _PACKAGE)


@cache
def own_code() -> str:
    """Return a digest of sherate's sources and the versions of its numerical libraries."""
    return digest(_OWN_SOURCES, versions() | {"python": sys.version_info[:2]})


def import_root(module: str) -> Path | None:
    """Return the folder on `sys.path` that `module` comes from, or None if it has no file."""
    loaded = import_module(module)
    file = getattr(loaded, "__file__", None)
    return Path(file).absolute().parents[module.count(".") + hasattr(loaded, "__path__")] if file else None


def module_code(module: str) -> str:
    """Return a digest of a user's module, its package, and whatever they import from the same folder."""
    spec = import_module(module).__spec__
    # A worker that imported the module before it was edited keeps the old digest. A reload makes a new spec.
    if module not in _seen or _seen[module][0] is not spec:
        root = import_root(module)
        _seen[module] = spec, _files_digest(_sources(module.partition(".")[0], root), root) if root else ""
    return _seen[module][1]


_seen: dict[str, tuple[ModuleSpec | None, str]] = {}


def _sources(package: str, root: Path) -> set[Path]:
    files: set[Path] = set()
    names = [package]
    for name in names:
        found = {*root.glob(f"{name}.py"), *root.glob(f"{name}.*.so"), *root.glob(f"{name}/**/*.py")}
        files |= found
        if root not in _INSTALLED:
            names += {imported for file in found for imported in _imports(file)} - {*names}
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
