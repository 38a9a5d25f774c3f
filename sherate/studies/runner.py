"""The one runner: do the pieces of any `Work` on any executor, saving each as it finishes."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Generic

from sherate._util.errors import InputError
from sherate._util.parallel import thread_pool
from sherate._util.progress import track
from sherate.rates.study import Plan, RateStudy
from sherate.studies.fingerprints import ModuleCode, arrays_digest, digest, module_code, own_code
from sherate.studies.pieces import PieceStore
from sherate.studies.work import Piece, RateWork, Result, Work

# Enough to fill a cluster, and few enough to submit in a moment.
_IN_FLIGHT = 4096
# On Windows, Ctrl-C does not interrupt a wait on a lock, so the wait is cut short this often.
_WAKE_SECONDS = 0.5


def run_all(
    works: Sequence[Work[Result]],
    *,
    folder: Path | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
) -> list[Result]:
    """Return the result of each work. The bits do not depend on the executor, or on how often the run was cut short.

    With a `folder`, each piece is saved in `folder`/pieces as it finishes, and pieces found there are reused if the
    work's identity and the code are the same. Without an `executor`, the work goes to `threads` threads.
    """
    with ExitStack() as stack:
        executor = executor or stack.enter_context(thread_pool(threads))
        advance = stack.enter_context(track("Pieces", sum(sum(work.costs()) for work in works)))
        jobs = [_Job(work, advance) for work in works]
        if folder is not None:
            # An estimator can change with no change of source: its data, a library, the environment. So it is tried
            # afresh, and its pieces are stored under the digest of what comes out.
            trials = [(job, executor.submit(job.task.trial)) for job in jobs if job.task.modules]
            for job, trial in trials:
                job.trial_digest = arrays_digest(trial.result())
        _compute(((job, index) for job in jobs for index in job.missing(folder)), executor)
    return [job.result for job in jobs]


def run_plans(
    plans: Sequence[Plan], *, folder: Path | None = None, executor: Executor | None = None, threads: int | None = None
) -> list[RateStudy]:
    """Return the rate study of each plan, as `run_all` does."""
    return run_all([RateWork(plan) for plan in plans], folder=folder, executor=executor, threads=threads)


@dataclass(frozen=True)
class _Task:
    """What travels to a worker: the work, and digests of the code that must run it."""

    work: Work[Any] = field(compare=False)
    own_code: str
    modules: tuple[ModuleCode, ...]
    identity: uuid.UUID = field(default_factory=uuid.uuid4)

    def run(self, index: int) -> Piece:
        return _checked_work(self).run(index)

    def trial(self) -> Piece:
        return _checked_work(self).trial()


@lru_cache(maxsize=4)
def _checked_work(task: _Task) -> Work[Any]:
    """Check this process's code. The cache also spares a worker from setting up the work again for each piece."""
    if own_code() != task.own_code:
        raise InputError(
            "A worker has another version of sherate, Python or a numerical library; "
            "install the same ones everywhere and restart the workers."
        )
    for module in task.modules:
        module.require_here()
    return task.work


class _Job(Generic[Result]):
    """One work's pieces, which are dropped once they are combined."""

    result: Result

    def __init__(self, work: Work[Result], advance: Callable[[float], None]) -> None:
        self.task = _Task(work, own_code(), tuple(map(module_code, work.modules())))
        self.trial_digest = ""  # of what the user's code makes of a fixed input, if the work calls any
        self._work, self._costs, self._advance = work, work.costs(), advance
        self._pieces: dict[int, Piece] = {}
        self._store: PieceStore | None = None

    def missing(self, folder: Path | None) -> Iterator[int]:
        """Take up the pieces saved in `folder`, and yield the indices of the others."""
        if folder is not None and (identity := self._work.identity()) is not None:
            code = [(module.sources, module.compiled) for module in self.task.modules]
            key = digest(type(self._work).__name__, identity, self.task.own_code, code, self.trial_digest)
            self._store = PieceStore(folder, key)
        for index in range(len(self._costs)):
            if self._store and (piece := self._store.load(index)) is not None:
                self.add(index, piece)
            else:
                yield index

    def save(self, index: int, piece: Piece) -> None:
        if self._store:
            self._store.save(index, piece)

    def add(self, index: int, piece: Piece) -> None:
        self._pieces[index] = piece
        self._advance(self._costs[index])
        if len(self._pieces) == len(self._costs):
            self.result = self._work.combine([self._pieces.pop(index) for index in range(len(self._costs))])


def _compute(missing: Iterable[tuple[_Job[Any], int]], executor: Executor) -> None:
    """Run each job's missing pieces, at most `_IN_FLIGHT` at a time, and save each as soon as it finishes."""
    missing = iter(missing)
    pending: dict[Future[Piece], tuple[_Job[Any], int]] = {}
    finished: SimpleQueue[Future[Piece]] = SimpleQueue()
    try:
        while True:
            for job, index in islice(missing, _IN_FLIGHT - len(pending)):
                future = executor.submit(job.task.run, index)
                pending[future] = job, index
                future.add_done_callback(finished.put)
                if not finished.empty():  # save it before submitting more
                    break
            if not pending:
                return
            future = _next_of(finished)
            job, index = pending[future]
            job.save(index, future.result())
            del pending[future]
            job.add(index, future.result())
    finally:
        # After Ctrl-C or another piece's error, whatever has finished is still worth saving.
        for future in [future for future in pending if not future.cancel() and future.done()]:
            if future.exception() is None:
                job, index = pending[future]
                job.save(index, future.result())


def _next_of(finished: SimpleQueue[Future[Piece]]) -> Future[Piece]:
    while True:
        with suppress(Empty):
            return finished.get(timeout=_WAKE_SECONDS)
