"""A Dask cluster as a `concurrent.futures.Executor`."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager

from sherate._util.errors import InputError
from sherate._util.progress import track

_CONNECT_SECONDS = 5
_RESUME = "give the same command, which resumes"


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Yield an executor on the workers of a running scheduler. Unfinished work is cancelled on leaving."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise InputError("--scheduler needs Dask; install sherate with the extra [dask].") from error

    remedy = "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
    if not address.strip():
        raise InputError(f"The scheduler's address is empty; {remedy}.")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {address[:200]!r}; {remedy}.") from error
    log = logging.getLogger("distributed.client")
    log.addFilter(_has_no_traceback)
    try:
        with track("Waiting for a Dask worker", 1):
            client.wait_for_workers(1)
        yield client.get_executor(pure=False)
    except KilledWorker as error:
        raise InputError(f"Several Dask workers died on one piece; give them more memory, then {_RESUME}.") from error
    except Exception as error:
        # What a lost scheduler raises depends on the moment: in a wait, a submission or the fetching of a result.
        if not isinstance(error, CancelledError | CommClosedError) and client.status == "running":
            raise
        raise InputError(f"Lost the Dask scheduler at {address!r}; start it again, then {_RESUME}.") from error
    finally:
        client.close()
        log.removeFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Dask logs one for each attempt to reconnect, and the error above says all that they do."""
    return not record.exc_info
