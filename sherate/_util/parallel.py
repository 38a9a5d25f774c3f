"""Independent pieces of work on threads. The kernels release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from sherate._util.errors import require_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def thread_count(threads: int | None) -> int:
    """Return `threads`, or by default the number of cores that this process may use."""
    if threads is not None:
        return require_count("threads", threads, most=1024)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def stop_if_abandoned() -> None:
    """Call between blocks of a long piece, so that Ctrl-C or another piece's error ends it promptly."""
    if any(event.is_set() for event in getattr(_worker, "abandoned", ())):
        raise CancelledError


@contextmanager
def thread_pool(threads: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Yield an executor whose unfinished work is abandoned, not awaited, on leaving."""
    abandoned = threading.Event()
    events = (*getattr(_worker, "abandoned", ()), abandoned)
    pool = ThreadPoolExecutor(thread_count(threads), initializer=setattr, initargs=(_worker, "abandoned", events))
    try:
        yield pool
    finally:
        abandoned.set()
        pool.shutdown(wait=False, cancel_futures=True)


def map_in_order(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None) -> Iterator[Result]:
    """Yield `work(item)` in the order of `items`, holding only a few results at a time."""
    count = thread_count(threads)
    if count == 1:
        yield from map(work, items)
        return
    with thread_pool(count) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
