"""The one rule for output.

A command replaces only what the same command wrote, and only while the user has neither changed it nor made it
read-only. Anything else is refused before any work, unless `overwrite` is given. A command never replaces its own
input. A folder changes as a whole, and the user's other files in it are kept.

A folder's `.sherate.json` lists each command's files with their checksums. A lone file must show its own origin.
"""

import hashlib
import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from sherate._util import atomic
from sherate._util.errors import InputError

FORMAT = 1
MANIFEST = ".sherate.json"
REPORT_FILES = ("README.md", "report.html", "result.json", "figures/*", "tables/*")

PathLike = str | os.PathLike[str]
Checksums = dict[str, str]  # by a file's name within the folder, written with "/"


@contextmanager
def output_file(
    path: PathLike,
    *,
    command: str,
    is_own: Callable[[Path], bool],
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
) -> Iterator[Path]:
    """Refuse `path` now, or yield a scratch path that takes its place if the block succeeds.

    `is_own(path)` says whether the file there is as `command` wrote it.
    """
    path = Path(path)
    _require_not_input(path, inputs)
    _require_replaceable(path, command, is_own, overwrite=overwrite)
    target = Path(os.path.realpath(path))
    checked = _last_change(target)
    with _working_in(target.parent):
        scratch = atomic.scratch_path(target.parent, path.suffix)
        try:
            yield scratch
            with _keeping_the_work(scratch, target.with_name(f"{target.stem}-{_tag()}{path.suffix}")):
                if _last_change(target) != checked:  # someone has saved a file there meanwhile
                    _require_replaceable(path, command, is_own, overwrite=overwrite)
                atomic.prepare_to_replace(scratch, target)
                scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def output_folder(
    out: PathLike,
    *,
    command: str,
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
    writes: Sequence[str] = REPORT_FILES,
) -> Iterator[Path]:
    """Refuse `out` now, or yield an empty staging folder whose files all move into `out` if the block succeeds.

    The files of the command's earlier run that are not written again are removed, unless they are among `inputs`.
    `writes` names the files that the command may write, with * where only the work will tell. Work that should
    outlive a failure, such as resumable pieces, goes straight into `out`.
    """
    folder = _Folder(Path(out), command, overwrite, tuple(inputs))
    with _working_in(folder.path):
        staging = atomic.scratch_path(folder.path)
        try:
            staging.mkdir()
            with _locked(folder.path):
                folder.require_replaceable(folder.at_risk(writes))
            yield staging
            with _locked(folder.path), atomic.uninterrupted():
                folder.take_in(staging)
        finally:
            with atomic.uninterrupted():
                shutil.rmtree(staging, ignore_errors=True)


@dataclass(frozen=True)
class _Folder:
    path: Path
    command: str
    overwrite: bool
    inputs: tuple[PathLike, ...]

    def at_risk(self, writes: Sequence[str]) -> list[str]:
        """The files that the command might replace.

        Once it has files under a pattern such as figures/*, the others there are taken for the user's additions.
        """
        own, names = self._manifest()[self.command], []
        for pattern in writes:
            found = [file.relative_to(self.path).as_posix() for file in sorted(self.path.glob(pattern))]
            shown = [name for name in found if not Path(name).name.startswith(".")]  # such as .DS_Store
            names += [name for name in own if fnmatchcase(name, pattern)] or shown or [pattern]
        return names

    def require_replaceable(self, names: Iterable[str]) -> None:
        own = self._manifest()[self.command]
        for name in names:
            path = self.path / name
            if path.parent.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
                raise InputError(f"{str(path.parent)!r} is not a folder that can be written; choose another --out.")
            _require_not_input(path, self.inputs)
            _require_replaceable(path, self.command, partial(_has_checksum, own.get(name)), overwrite=self.overwrite)

    def take_in(self, staging: Path) -> None:
        files = sorted(file for file in staging.rglob("*") if file.is_file())
        new = {file.relative_to(staging).as_posix(): _checksum(file) for file in files}
        with _keeping_the_work(staging, self.path / f"{self.command}-{_tag()}"):
            self.require_replaceable(new)
            self._exchange(staging, new)

    def _exchange(self, staging: Path, new: Checksums) -> None:
        manifest = self._manifest()
        earlier = {name: checksum for name, checksum in manifest[self.command].items() if name not in new}
        stale = [name for name, checksum in earlier.items() if self._is_disposable(self.path / name, checksum)]
        kept = {name: earlier[name] for name in earlier if name not in stale and (self.path / name).exists()}
        commands = {command: _without(files, new) for command, files in manifest.items()} | {self.command: kept | new}
        (staging / MANIFEST).write_bytes(json.dumps({"format": FORMAT, "commands": commands}, indent=1).encode())

        targets = {name: Path(os.path.realpath(self.path / name)) for name in (MANIFEST, *new)}
        for name, target in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            atomic.prepare_to_replace(staging / name, target)
        # Every old file leaves before a new one arrives, so that not even a power cut leaves a mixture. The old
        # manifest leaves last and the new one comes first, so that each file in the folder is always accounted for.
        leaving = [*(self.path / name for name in stale), *filter(Path.exists, reversed(targets.values()))]
        aside = [atomic.scratch_path(staging) for _ in leaving]
        try:
            _move_all([*zip(leaving, aside, strict=True), *((staging / name, to) for name, to in targets.items())])
        finally:
            (staging / MANIFEST).unlink(missing_ok=True)

    def _is_disposable(self, path: Path, checksum: str) -> bool:
        is_unchanged = path.is_file() and _is_writable(path) and _checksum(path) == checksum
        return is_unchanged and not _is_input(path, self.inputs)

    def _manifest(self) -> dict[str, Checksums]:
        """What each command wrote here. A damaged list proves nothing, so it counts as none."""
        commands: dict[str, Checksums] = {}
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads((self.path / MANIFEST).read_bytes())
            if stored["format"] == FORMAT:
                commands = {
                    command: {name: checksum for name, checksum in files.items() if _stays_inside(name)}
                    for command, files in stored["commands"].items()
                }
        if self.command not in commands:
            marked = {name: _checksum(self.path / name) for name in _marked_files(self.path, self.command)}
            commands[self.command] = _without(marked, [name for files in commands.values() for name in files])
        return commands


def _marked_files(folder: Path, command: str) -> list[str]:
    """The files that `command` wrote, by the marks that they carry. Folders from sherate 0.1.0 have no manifest."""

    def text(name: str) -> str:
        return (folder / name).read_text("utf-8", "replace") if (folder / name).is_file() else ""

    def author(name: str) -> str | None:
        opening = re.match(r'\{\s*"format": \d+,\s*"kind": "([a-z]+)', text(name))
        return opening[1] if opening else None

    names = [name for name in ("result.json", "latest.json", "estimate.json") if author(name) == command]
    if "estimate.json" in names:
        names += ["estimate.csv", "estimate.png", "check.png"]
    elif author("result.json") in (command, None):
        names += [name for name in ("README.md", "report.html") if text(name).startswith("<!-- sherate report")]
    if "README.md" in names:
        names += re.findall(r"(?m)^!\[.*\]\((figures/[a-z0-9._-]+\.png)\)$", text("README.md"))
    return [name for name in names if (folder / name).is_file()]


def _require_replaceable(path: Path, command: str, is_own: Callable[[Path], bool], *, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{str(path)!r} is {'a folder' if path.is_dir() else 'not a file'}; choose another --out.")
    if overwrite:
        return
    remedy = "choose another --out, or give --overwrite"
    if not _is_writable(path):
        raise InputError(f"{str(path)!r} is read-only; {remedy}.")
    if not is_own(path):
        raise InputError(
            f"{str(path)!r} would be lost: `{command}` did not write it, or it has been changed since; {remedy}."
        )


def _require_not_input(path: Path, inputs: Iterable[PathLike]) -> None:
    if _is_input(path, inputs):
        raise InputError(f"{str(path)!r} is an input, and would be lost; choose another --out.")


def _is_input(path: Path, inputs: Iterable[PathLike]) -> bool:
    return path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs)


def _is_writable(path: Path) -> bool:
    """The mode is asked too, because the system lets an administrator write anything."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH))


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _without(files: Checksums, names: Collection[str]) -> Checksums:
    return {name: checksum for name, checksum in files.items() if name not in names}


def _has_checksum(checksum: str | None, path: Path) -> bool:
    return _checksum(path) == checksum


def _checksum(path: Path) -> str:
    """Line endings are left out, because Git changes them on Windows."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:32]


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Make every move or none. One fails on Windows, for example, if a spreadsheet has the file open."""
    with ExitStack() as undo:
        for source, target in moves:
            _move(source, target)
            undo.callback(_move, target, source)
        undo.pop_all()


def _move(source: Path, target: Path) -> None:
    if source.parent.stat().st_dev == target.parent.stat().st_dev:
        source.replace(target)
    else:  # through a symbolic link to another disk
        shutil.move(source, target)


@contextmanager
def _keeping_the_work(finished: Path, visible: Path) -> Iterator[None]:
    """If finished work cannot take its place, it is kept under a visible name."""
    try:
        yield
    except (InputError, OSError) as error:
        finished.rename(visible)
        raise InputError(f"{str(error).rstrip('.')}. The new results are in {str(visible)!r}.") from error


def _tag() -> str:
    return f"new-{uuid.uuid4().hex[:6]}"


def _last_change(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    """Make `folder` and tidy it. After a failure, the folders that were made for nothing are removed."""
    made = [path for path in (folder, *folder.parents) if not os.path.lexists(path)]
    with atomic.unwinding_when_stopped():
        try:
            atomic.require_folder(folder)
            atomic.remove_abandoned(folder)
            yield
        except BaseException:
            with suppress(OSError):
                for path in made:
                    path.rmdir()
            raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two runs may share a folder. They take turns only to look at it and to move their files in."""
    from filelock import FileLock

    lock = folder / ".sherate.lock"
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release instead
                lock.unlink()
