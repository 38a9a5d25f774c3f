"""Run the pieces of rate studies on any executor, saving each as it finishes."""

import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.parallel import thread_pool
from sherate._util.progress import track
from sherate.rates.settings import LEAST_PATHS
from sherate.rates.study import Plan, RateStudy, combine, run_piece
from sherate.rates.study import plan as make_plan
from sherate.studies.fingerprints import arrays_digest, digest, import_root, module_code, own_code
from sherate.studies.pieces import PieceStore

Piece = dict[str, Array]

# Enough to fill a cluster, and few enough to submit in a moment.
_IN_FLIGHT = 4096
_TRIAL_SECONDS = 2.0


def run_plans(
    plans: Sequence[Plan], *, folder: Path | None = None, executor: Executor | None = None, threads: int | None = None
) -> list[RateStudy]:
    """Return the study of each plan. The bits do not depend on the executor, or on how often the run was cut short.

    With a `folder`, each piece is saved in `folder`/pieces as it finishes, and pieces found there are reused if the
    settings and the code are the same. A plan that holds a Python function rather than its name is not saved, since
    nothing would show that the function is still the same. Without an `executor`, the work goes to `threads` threads.
    """
    with ExitStack() as stack:
        executor = executor or stack.enter_context(thread_pool(threads))
        advance = stack.enter_context(track("Pieces", sum(plan.cost for plan in plans)))
        jobs = [_Job(_Task.of(plan), advance) for plan in plans]
        if folder is not None:
            # An estimator can change with no change of source: its data, a library, the environment. So it is tried
            # afresh on one path, and its pieces are stored under the digest of what comes out.
            trials = [(job, executor.submit(_Task.of(_trial(job.task.plan)).run, 0)) for job in jobs if job.task.module]
            for job, trial in trials:
                job.behaviour = arrays_digest(trial.result())
        _compute(((job, index) for job in jobs for index in job.missing(folder)), executor)
    return [job.study for job in jobs if job.study]


def _trial(whole: Plan) -> Plan:
    """Return a plan whose pieces are single paths, without the finest levels if those are slow."""
    assert whole.settings.levels
    first, last = whole.settings.levels
    while True:
        trial = make_plan(replace(whole.settings, levels=(first, last), paths=LEAST_PATHS))
        if last == first + 1 or trial.cost <= _TRIAL_SECONDS * trial.pieces:
            return trial
        last -= 1


@dataclass(frozen=True)
class _Task:
    """What travels to a worker: a plan, and digests of the code that must run it."""

    plan: Plan = field(compare=False)
    own_code: str
    module: str | None = None
    module_code: str = ""
    import_root: Path | None = None
    identity: uuid.UUID = field(default_factory=uuid.uuid4)

    @classmethod
    def of(cls, plan: Plan) -> "_Task":
        method = plan.settings.method
        if not isinstance(method, str) or ":" not in method:
            return cls(plan, own_code())
        module = method.partition(":")[0]
        return cls(plan, own_code(), module, module_code(module), import_root(module))

    def run(self, index: int) -> Piece:
        return run_piece(_checked_plan(self), index)


@lru_cache(maxsize=4)
def _checked_plan(task: _Task) -> Plan:
    """Check this process's code. The cache also spares a worker from setting up a plan again for each piece."""
    if own_code() != task.own_code:
        raise InputError(
            "A worker has another version of sherate, Python or a numerical library; "
            "install the same ones everywhere and restart the workers."
        )
    if module := task.module:
        if module not in sys.modules and task.import_root and str(task.import_root) not in sys.path:
            sys.path.append(str(task.import_root))  # a worker that shares the file system needs no setting up
        try:
            same = module_code(module) == task.module_code
        except ImportError as error:
            raise InputError(f"A worker cannot import {module!r} ({error}); install it on every worker.") from error
        if not same:
            raise InputError(f"A worker has another version of {module!r}; update it there and restart the workers.")
    return task.plan


@dataclass
class _Job:
    """One plan's pieces, which are dropped once they are combined."""

    task: _Task
    advance: Callable[[float], None]
    pieces: dict[int, Piece] = field(default_factory=dict)
    behaviour: str = ""
    store: PieceStore | None = None
    study: RateStudy | None = None

    def missing(self, folder: Path | None) -> Iterator[int]:
        """Take up the pieces saved in `folder`, and yield the indices of the others."""
        task, plan = self.task, self.task.plan
        if folder is not None and not any(map(callable, vars(plan.settings).values())):
            key = digest(plan.settings, plan.pieces, task.own_code, task.module_code, self.behaviour)
            self.store = PieceStore(folder, key)
        for index in range(plan.pieces):
            if self.store and (piece := self.store.load(index)) is not None:
                self.add(index, piece)
            else:
                yield index

    def save(self, index: int, piece: Piece) -> None:
        if self.store:
            self.store.save(index, piece)

    def add(self, index: int, piece: Piece) -> None:
        plan = self.task.plan
        self.pieces[index] = piece
        self.advance(plan.cost / plan.pieces)
        if len(self.pieces) == plan.pieces:
            self.study = combine(plan, [self.pieces.pop(index) for index in range(plan.pieces)])


def _compute(work: Iterable[tuple[_Job, int]], executor: Executor) -> None:
    work = iter(work)
    pending: dict[Future[Piece], tuple[_Job, int]] = {}
    finished: SimpleQueue[Future[Piece]] = SimpleQueue()
    try:
        while True:
            for job, index in islice(work, _IN_FLIGHT - len(pending)):
                future = executor.submit(job.task.run, index)
                pending[future] = job, index
                future.add_done_callback(finished.put)
                if not finished.empty():
                    break
            if not pending:
                return
            future = finished.get()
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
