"""Nothing is lost, and nothing stale is used. Equal fits have equal bits, since JSON keeps every digit."""

import dataclasses
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest

import sherate
from sherate.rates.study import RateSettings, plan
from sherate.studies import runner as execution
from sherate.studies.fingerprints import module_code
from sherate.studies.work import RateWork, Work

pytestmark = pytest.mark.usefixtures("no_figures")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def test_after_two_kills_the_rest_is_computed_and_the_bits_are_the_same(project, unbroken_fits):
    for least in (2, 5):
        project.allow(5)
        run = project.start_run()
        project.wait_until(lambda least=least: len(project.saved()) >= least, run)
        run.kill()
        run.wait()
    saved = len(project.saved())
    assert saved < project.pieces
    assert not (project.out / "result.json").exists()
    assert project.run() == (unbroken_fits, project.pieces - saved)


@posix
def test_ctrl_c_stops_without_waiting_for_the_piece_and_keeps_what_had_finished(project, unbroken_fits):
    project.allow(4.5)
    run = project.start_run("--threads", 1)
    project.wait_until(lambda: len(project.callers()) > 4.5 * project.calls_a_piece, run)
    project.interrupt(run)
    assert project.run() == (unbroken_fits, project.pieces - 3)


@posix
def test_a_full_disk_is_reported_and_the_run_resumes(project, unbroken_fits):
    import resource

    project.run()
    for file in [*project.saved()[4:], project.out / "result.json"]:
        file.unlink()
    room = project.saved()[0].stat().st_size // 2
    run = project.start_run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    message = run.communicate()[1].splitlines()[-1]
    assert run.returncode == 2
    assert message.startswith("Error: Cannot save work") and message.endswith("resumes.")
    assert len(list(project.out.rglob("*.npz"))) == 4
    assert project.run() == (unbroken_fits, project.pieces - 4)


def test_pieces_that_finished_behind_an_interruption_are_saved(tmp_path):
    class InterruptedAtTheFourth(Executor):
        def __init__(self):
            self.waiting = []

        def submit(self, work, index):
            if index < 3:
                self.waiting.append((Future(), work(index)))
                return self.waiting[-1][0]
            for future, piece in self.waiting:
                future.set_result(piece)
            raise KeyboardInterrupt

    planned = plan(RateSettings("0.5+1/(1+u**2)", levels=(5, 6), t0=0.05, paths=8))
    with pytest.raises(KeyboardInterrupt):
        execution.run_plans([planned], folder=tmp_path, executor=InterruptedAtTheFourth())
    assert len(list(tmp_path.rglob("*.npz"))) == 3


def test_two_runs_share_a_folder(project, unbroken_fits):
    project.allow(0)
    runs = [project.start_run(), project.start_run()]
    project.wait_until(lambda: len(set(project.callers())) == 2, runs[0])
    project.allow(float("inf"))
    assert [run.wait(180) for run in runs] == [0, 0]
    assert project.result()["fits"] == unbroken_fits
    assert (project.out / "report.html").read_text().rstrip().endswith("</html>")
    assert not list(project.out.rglob("*.partial*"))
    assert project.run() == (unbroken_fits, 0)


def test_a_damaged_piece_is_computed_again(project, unbroken_fits):
    project.run()
    first, second = project.saved()[:2]
    first.write_bytes(second.read_bytes())
    second.write_bytes(second.read_bytes()[:-100])
    assert project.run() == (unbroken_fits, 2)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("study.toml", "paths = 12", "paths = 12\nseed = 1"),
        ("study.toml", "0.5+1", "0.6+1"),
        ("own_estimator.py", "one step", "one time step"),
        ("own_units.py", "1", "1.0"),
        ("gain", "1", "1.1"),
    ],
    ids=["seed", "sigma", "the estimator's source", "a module that it imports", "its data"],
)
def test_no_piece_is_reused_after_a_change_of(project, file, old, new):
    project.run()
    (project.folder / file).write_text((project.folder / file).read_text().replace(old, new))
    project.forget_imports()
    assert project.run()[1] == project.pieces


def test_an_unrelated_file_or_one_more_setting_loses_nothing(project, unbroken_fits):
    project.run()
    (project.folder / "plots.py").write_text("import own_estimator")
    project.study.write_text(project.study.read_text() + "seed = [0, 1]")
    project.forget_imports()
    fits, computed = project.run()
    assert (fits[0]["error"], computed) == (unbroken_fits[0]["error"], 1 + project.pieces)


def test_no_piece_is_reused_after_a_change_of_sherate(project, monkeypatch):
    def digest_of_copy():
        code = "from sherate.studies.fingerprints import own_code; print(own_code())"
        return subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True).strip()

    copy = project.folder / "sherate"
    shutil.copytree(Path(sherate.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    assert digest_of_copy() == execution.own_code()
    project.run()
    with (copy / "numerics" / "differences.py").open("a") as source:
        source.write("# edited\n")
    edited = digest_of_copy()
    monkeypatch.setattr(execution, "own_code", lambda: edited)
    assert project.run()[1] == project.pieces


def test_the_trial_of_an_estimator_stays_short_however_fine_the_levels():
    whole = plan(RateSettings("1", route="direct", levels=(3, 13), paths=100))
    trial = RateWork(whole).trial_plan()
    assert trial.pieces == trial.settings.paths
    assert 0.3 < trial.cost / trial.pieces <= 2 < whole.cost / whole.pieces


def test_a_python_function_leaves_no_pieces_for_another_of_its_name(tmp_path):
    plans = [plan(RateSettings(lambda u, s=s: s, p=(2,), levels=(8, 10))) for s in (1, 2)]
    one, two = (execution.run_plans([each], folder=tmp_path)[0].fits[0].fit.error for each in plans)
    assert two == pytest.approx(4 * one)


def test_any_executor_gives_the_same_bits(project, unbroken_fits):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as processes:
        assert project.run(executor=processes) == (unbroken_fits, project.pieces)
    assert os.getpid() not in project.callers()


class Squares(Work):
    def __init__(self):
        self.done = []

    def costs(self):
        return [1, 1, 1]

    def run(self, index):
        self.done.append(index)
        return {"square": np.array(index**2)}

    def combine(self, pieces):
        return [int(piece["square"]) for piece in pieces]

    def identity(self):
        return "squares"


def test_any_work_resumes_and_the_users_own_pieces_folder_is_left_alone(tmp_path):
    (mine := tmp_path / "pieces" / ".gitignore").parent.mkdir()
    mine.write_text("mine")
    assert execution.run_all([Squares()], folder=tmp_path) == [[0, 1, 4]]
    next(tmp_path.glob("pieces/*/1.npz")).unlink()
    assert execution.run_all([again := Squares()], folder=tmp_path) == [[0, 1, 4]]
    assert (again.done, mine.read_text()) == ([1], "mine")


@pytest.mark.parametrize(
    "compiled", ["fast.cp312-win_amd64.pyd", "fast.pyd", "fast.cpython-312-darwin.so", "fast.so", "fast/lib/core.dylib"]
)
def test_a_compiled_module_is_part_of_the_code(project, monkeypatch, compiled):
    monkeypatch.syspath_prepend(project.folder)
    (project.folder / "own_units.py").write_text("def later():\n    import fast\n")
    (file := project.folder / compiled).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"a\r\n")
    before = module_code("own_estimator")
    file.write_bytes(b"a\n")
    project.forget_imports()
    with pytest.raises(sherate.InputError, match="another version"):
        before.require_here()
    dataclasses.replace(before, platform="another", root=r"C:\work").require_here()


def test_no_path_is_sent_to_a_worker_which_may_have_another_system(project):
    class Pickling(Executor):
        def submit(self, work, *arguments):
            sent = pickle.dumps((work, arguments))
            assert b"pathlib" not in sent
            work, arguments = pickle.loads(sent)
            (future := Future()).set_result(work(*arguments))
            return future

    assert project.run(executor=Pickling())[1] == project.pieces
