import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sherate.api.run import run_study

ESTIMATOR = '''
import os
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent


def estimate(frames, *, dx, dt, h, eps):
    """The squared residual of one step. It logs each call, and waits while there are more than `limit` says."""
    from own_units import UNIT

    with (HERE / "calls").open("a") as calls:
        print(os.getpid(), file=calls)
    while len((HERE / "calls").read_text().split()) > float((HERE / "limit").read_text() or 0):
        time.sleep(0.01)
    u = frames[0]
    residual = frames[1] - u - dt / 2 * (np.roll(u, 1) - 2 * u + np.roll(u, -1)) / dx**2
    return residual**2 * dx / dt * UNIT * float((HERE / "gain").read_text())
'''
STUDY = """
sigma = "0.5+1/(1+u**2)"
method = "own_estimator:estimate"
p = 2
levels = "2:3"
t0 = 0.05
paths = 12
"""


class Project:
    """A user's folder with a study of their own estimator, and the processes started in it."""

    pieces = 12

    def __init__(self, folder: Path, calls_a_piece=1):
        self.calls_a_piece = calls_a_piece
        self.folder, self.study, self.out, self._processes = folder, folder / "study.toml", folder / "out", []
        files = {"own_estimator.py": ESTIMATOR, "own_units.py": "UNIT = 1\n", "study.toml": STUDY}
        for name, text in (files | {"gain": "1", "calls": "", "limit": "inf"}).items():
            (folder / name).write_text(text)

    def start(self, *arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        options = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        self._processes.append(subprocess.Popen(command, **options))
        signal.signal(signal.SIGINT, previous)
        return self._processes[-1]

    def start_run(self, *arguments, **options):
        return self.start("-m", "sherate", "run", self.study, "--out", self.out, "--threads", 2, *arguments, **options)

    def interrupt(self, run):
        run.send_signal(signal.SIGINT)
        assert run.wait(30) == 130
        assert "Traceback" not in run.stderr.read()

    def run(self, **options):
        """Run the study in this process, and return its fits and the number of pieces that it computed."""
        self.allow(float("inf"))
        fits = run_study(self.study, **{"out": self.out} | options).record["fits"]
        return fits, len(self.callers()) / self.calls_a_piece - 1  # the estimator is first tried on one path

    def allow(self, pieces):
        """Let the estimator do this many more pieces' worth of work, and then hang."""
        (self.folder / "calls").write_text("")
        (self.folder / "limit").write_text(str(pieces * self.calls_a_piece))

    def callers(self):
        return [int(pid) for pid in (self.folder / "calls").read_text().split()]

    def saved(self):
        return sorted(self.out.glob("pieces/*/[0-9]*.npz"))

    def result(self):
        return json.loads((self.out / "result.json").read_text())

    def wait_until(self, condition, process):
        deadline = time.monotonic() + 180
        while not condition():
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def forget_imports(self):
        for module in ("own_estimator", "own_units"):
            sys.modules.pop(module, None)
        shutil.rmtree(self.folder / "__pycache__", ignore_errors=True)

    def close(self):
        self.forget_imports()
        for process in self._processes:
            process.kill()
            process.communicate()


@pytest.fixture
def project(tmp_path, unbroken_run):
    opened = Project(tmp_path, calls_a_piece=unbroken_run[1])
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def unbroken_run(tmp_path_factory):
    """What one thread makes of the study with nothing saved, and how often a piece calls the estimator."""
    opened = Project(tmp_path_factory.mktemp("unbroken"))
    fits, _ = opened.run(out=None, threads=1)
    opened.close()
    return fits, len(opened.callers()) / opened.pieces


@pytest.fixture
def unbroken_fits(unbroken_run):
    return unbroken_run[0]


@pytest.fixture
def no_figures(monkeypatch):
    """Figures cost more than these studies do."""
    monkeypatch.setattr("sherate.report.studies.MAX_CHARTED", 0)
