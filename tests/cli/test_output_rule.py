"""Every command keeps the rule for output: it replaces only what it wrote, and changes a folder as a whole."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import sherate
from sherate.cli.main import app

COMMANDS = {
    "verify": "verify lemma-4.2",
    "rate": "rate --sigma 1 --p 2 --levels 8:11",
    "run": "run study.toml",
    "reproduce": "reproduce figure-1 --nx 160 --paths 2 --points 200",
    "compare": "compare --sigma 1 --method paper --nx 24 --paths 1 --replicates 3",
    "estimate": "estimate field.npz --force",
}
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links or signals")


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text('sigma = "1"\np = 2\nlevels = "8:11"\n')
    sherate.simulate("1", nx=32, t_end=0.5, boundary="periodic", rng=0, out="field.npz")


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "pieces" not in path.parts}


def assert_refused(command, folder, message="would be lost"):
    before = contents(folder)
    with pytest.raises(sherate.InputError, match=message):
        run(command)
    assert contents(folder) == before


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_its_own_unchanged_files(tmp_path, monkeypatch, name):
    command, out = f"{COMMANDS[name]} --out out", tmp_path / "out"
    mine = [out / "notes.txt", out / "pieces" / ".gitignore"]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    run(command)
    written = [path for path in contents(out) if path not in mine and not path.name.startswith(".")]
    assert len(written) >= 3

    def no_work(*_):
        raise KeyboardInterrupt

    before = contents(out)
    with monkeypatch.context() as patch:
        patch.setattr(Figure, "draw", no_work)
        assert CliRunner().invoke(app, [*command.split(), "--seed", "1"]).exit_code == 130
        assert contents(out) == before
        for path in written:  # each is refused before anything is drawn
            path.write_text("mine")
            assert_refused(command, out)
            path.write_bytes(before[path])
    run(command)
    written[0].write_text("mine")
    run(f"{command} --overwrite")
    assert [path.read_text() for path in mine] == ["mine", "mine"]


def test_a_folder_of_the_users_own_or_of_another_command(tmp_path):
    (tmp_path / "project" / "figures").mkdir(parents=True)
    (tmp_path / "project" / "figures" / "figure-1.png").write_text("mine")
    assert_refused(f"{COMMANDS['reproduce']} --out project", tmp_path)
    run("run study.toml --out baseline")
    assert_refused(f"{COMMANDS['verify']} --out baseline", tmp_path)
    baseline = (tmp_path / "baseline" / "result.json").read_bytes()
    for _ in range(2):
        run("run study.toml --out baseline --baseline baseline/result.json")
    assert (tmp_path / "baseline" / "result.json").read_bytes() == baseline


def test_estimate_never_replaces_its_input(tmp_path):
    (tmp_path / "results").mkdir()
    np.savetxt("results/estimate.csv", sherate.read_field("field.npz").u[0], delimiter=",")
    assert_refused("estimate results/estimate.csv --out results --overwrite", tmp_path, "is an input")


@POSIX
def test_simulate_keeps_foreign_files_modes_and_links(tmp_path):
    command, data = "simulate --sigma 1 --nx 4 --out link.npz", tmp_path / "measurements.npz"
    np.savez(data, u=np.ones((3, 3)))
    (tmp_path / "link.npz").symlink_to(data)
    assert_refused(command, tmp_path)
    data.chmod(0o600)
    run(f"{command} --overwrite")
    run(f"{command} --paths 2")
    assert (tmp_path / "link.npz").is_symlink()
    assert (data.stat().st_mode & 0o777, sherate.read_field(data).paths) == (0o600, 2)
    data.chmod(0o400)
    assert_refused(command, tmp_path, "read-only")


@POSIX
def test_sigterm_leaves_no_partial_field(tmp_path):
    before = contents(tmp_path)
    arguments = "-m sherate simulate --sigma 1 --nx 2048 --t-end 100 --frames 1001 --paths 2 --out field.npz"
    with subprocess.Popen([sys.executable, *arguments.split()]) as process:
        while process.poll() is None and not list(tmp_path.glob(".*partial*")):
            time.sleep(0.05)
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert contents(tmp_path) == before
