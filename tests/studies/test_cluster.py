import json
import socket
import subprocess
import sys

import pytest

from sherate import InputError
from sherate.studies import cluster

pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("no_figures")

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def start_cluster(project):
    """Start a scheduler and two workers outside the user's folder, and return the address and the processes."""
    elsewhere = project.folder / "cluster"
    elsewhere.mkdir()
    file, quiet = elsewhere / "scheduler.json", {"cwd": elsewhere, "stderr": subprocess.DEVNULL}
    scheduler = project.start("-m", "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file, **quiet)
    project.wait_until(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
    address = json.loads(file.read_text())["address"]
    worker = "-m", "dask", "worker", address, *LOOPBACK, "--no-nanny", "--nthreads", 1, "--local-directory", elsewhere
    return address, scheduler, [project.start(*worker, **quiet) for _ in range(2)]


def test_a_cluster_gives_the_same_bits_though_a_worker_is_killed(project, unbroken_fits):
    address, scheduler, workers = start_cluster(project)

    project.allow(1.5)  # the estimator's trial, and then each worker hangs in one of its own
    run = project.start_run("--scheduler", address)
    project.wait_until(lambda: set(project.callers()) == {worker.pid for worker in workers}, run)
    workers[0].kill()
    workers[0].wait()
    assert len(project.saved()) < project.pieces
    project.allow(float("inf"))
    assert run.wait(180) == 0
    assert project.result()["fits"] == unbroken_fits
    assert set(project.callers()) == {workers[1].pid}

    # The worker still holds the module as it was, and would report the old estimator's rate for the new one.
    units = project.folder / "own_units.py"
    units.write_text("UNIT = 2\n")
    with pytest.raises(InputError, match="another version of 'own_estimator'"):
        project.run(scheduler=address)
    units.write_text("UNIT = 1\n")
    project.forget_imports()

    project.allow(0)
    run = project.start_run("--scheduler", address)
    project.wait_until(project.callers, run)
    project.interrupt(run)
    project.allow(float("inf"))
    project.wait_until(lambda: len(project.callers()) == project.calls_a_piece - 1, scheduler)

    project.allow(0)
    run = project.start_run("--scheduler", address)
    project.wait_until(project.callers, run)
    scheduler.kill()
    message = run.communicate(timeout=180)[1]
    assert run.returncode == 2
    assert "Lost the Dask scheduler" in message and "Traceback" not in message


def test_a_scheduler_that_is_not_there_is_refused_before_anything_is_written(project, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            project.run(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(InputError, match="empty"):
        project.run(scheduler="")
    assert not project.out.exists()


def test_without_dask_the_extra_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\[dask\]"):
        project.run(scheduler="")
