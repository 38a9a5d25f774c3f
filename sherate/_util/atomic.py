"""Files are written whole or not at all: under a scratch name first, which no interruption leaves behind for good."""

import os
import platform
import shutil
import signal
import threading
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sherate._util.errors import InputError

# What `kill`, a batch scheduler and a closed terminal send. Windows has no SIGHUP.
_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
_THIS_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"


def require_folder(folder: Path) -> None:
    """Make `folder`, or refuse it before any work is spent on what would go there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {str(folder)!r}: {error.strerror}; choose another --out.") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {str(folder)!r} is read-only; choose another --out.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds.

    A file that is replaced keeps its mode, and a symbolic link keeps pointing at it.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_path(target.parent, path.suffix)
    try:
        yield scratch
        prepare_to_replace(scratch, target)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def prepare_to_replace(new: Path, old: Path) -> None:
    """Flush `new` to disk, so that a power cut cannot leave it empty, and give it the mode of `old`."""
    with new.open("r+b") as written:
        os.fsync(written.fileno())
    if old.exists():
        shutil.copymode(old, new)


def scratch_path(folder: Path, suffix: str = "") -> Path:
    """A new hidden name in `folder`. It says which process it belongs to, for `remove_abandoned`."""
    return folder / f".{_THIS_MACHINE}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial{suffix}"


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch files and folders of this machine's processes that were killed outright."""
    for scratch in folder.glob(f".{_THIS_MACHINE}-*-*.partial*"):
        import psutil

        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(scratch.name.split("-")[1])):
                shutil.rmtree(scratch) if scratch.is_dir() else scratch.unlink()


@contextmanager
def unwinding_when_stopped() -> Iterator[None]:
    """Let SIGTERM and SIGHUP run the `finally` clauses within, as Ctrl-C does, before they end the process.

    A signal that the program already handles or ignores is left to it.
    """
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        if not received:  # a second signal must not cut the tidying short
            received.append(number)
            raise SystemExit(128 + number)

    try:
        with _handling([number for number in _STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL], unwind):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C, SIGTERM and SIGHUP until a short block has finished."""
    received: list[int] = []
    try:
        with _handling([signal.SIGINT, *_STOP_SIGNALS], lambda number, _: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    on_main_thread = threading.current_thread() is threading.main_thread()  # the only one that signals interrupt
    previous = {number: signal.signal(number, handler) for number in numbers if on_main_thread}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
