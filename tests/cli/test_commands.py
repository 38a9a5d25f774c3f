import json
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import numpy as np
import pytest

import sherate
from sherate._util.evidence import Verdict
from sherate.paper import ledger


def test_help_and_import_load_no_numerical_library():
    code = "import sys, sherate, sherate.cli.main; print(sorted({'numpy', 'numba', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_every_export_exists():
    assert all(getattr(sherate, name).__name__ == name for name in set(sherate.__all__) - {"__version__"})
    assert sherate.__version__ == version("sherate")


def test_simulate_writes_the_documented_arrays(cli, tmp_path):
    options = "--nx 16 --t-end 0.1 --paths 2 --frames 5 --stride 2 --dtype float32 --seed 3 --json"
    printed = json.loads(cli("simulate", "--sigma", "sigma3", "--out", "u.npz", *options.split()).stdout)
    stored = np.load(tmp_path / "u.npz")
    expected = sherate.simulate("sigma3", nx=16, t_end=0.1, paths=2, frames=5, stride=2, dtype="float32", rng=3)
    np.testing.assert_array_equal(stored["u"], expected.u, strict=True)
    assert printed["shape"] == [2, 5, 9]
    np.testing.assert_allclose(stored["t"], np.linspace(0, 0.1, 5))
    np.testing.assert_allclose(stored["x"], np.linspace(0, 1, 9))


def test_rate_prints_one_json_object_and_exits_0_when_contradicted(cli, tmp_path):
    done = cli("rate", "--sigma", 1, "--levels", "60:80", "--p", 2, "--p", 3, "--json", "--out", "r")
    result = json.loads(done.stdout)
    assert (done.returncode, result["claimed"]) == (0, pytest.approx(2 / 9))
    assert [(fit["p"], round(fit["exponent"], 3), fit["verdict"]) for fit in result["fits"]] == [
        (2, 0.111, "contradicted"),
        (3, 0.111, "contradicted"),
    ]
    assert {"h", "error", "interval"} <= result["fits"][0].keys()
    assert json.loads((tmp_path / "r/result.json").read_text()) == result


def test_verify_writes_its_report(cli, tmp_path):
    done = cli("verify", "lemma-4.2", "--json")
    (found,) = json.loads(done.stdout)["claims"]
    assert (done.returncode, found["id"], found["verdict"], found["recorded"]) == (0, "lemma-4.2", *["consistent"] * 2)
    assert found["evidence"]["summary"]
    assert "lemma-4.2" in (tmp_path / "sherate-verify/report.html").read_text()


def test_a_changed_verdict_exits_1(monkeypatch, tmp_path):
    from dataclasses import replace

    from typer.testing import CliRunner

    from sherate.cli.main import app

    monkeypatch.setitem(
        ledger._claims, "lemma-4.2", replace(ledger.ledger()["lemma-4.2"], recorded=Verdict.CONTRADICTED)
    )
    done = CliRunner().invoke(app, ["verify", "lemma-4.2", "--out", str(tmp_path)])
    assert done.exit_code == 1
    assert "lemma-4.2: the verdict is consistent, recorded as contradicted" in done.output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("simulate --sigma sin(u --out u.npz", "check its brackets"),
        ("simulate --sigma 1 --dt 1e-3 --out u.npz", "largest stable step"),
        ("simulate --sigma u**4 --nx 32 --out u.npz", "blew up at t ="),
        ("simulate --sigma \x1b[2J --out u.npz", r"\x1b[2J"),
        ("rate --sigma 1 --dim 2", "White noise in dimension 2"),
        ("rate --sigma 1 --levels 8-14", "give LO:HI"),
        ("verify theorem-23", "did you mean 'theorem-2.3'"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(cli, tmp_path, arguments, cause):
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT")
def test_ctrl_c_stops_a_long_simulation_and_leaves_no_partial_file(tmp_path):
    command = "-m sherate simulate --sigma sigma3 --nx 4096 --frames 3 --paths 4 --out u.npz"
    default_handler = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen([sys.executable, *command.split()], cwd=tmp_path, preexec_fn=default_handler) as process:
        try:
            while process.poll() is None and not list(tmp_path.iterdir()):
                time.sleep(0.05)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert not list(tmp_path.iterdir())
