"""What every command shares: errors as JSON, and output in any encoding."""

import io
import json
import sys

import pytest

from sherate.cli import main as entry


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(*arguments, encoding="utf-8"):
        streams = [io.TextIOWrapper(io.BytesIO(), encoding, write_through=True) for _ in range(2)]
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            for name, value in zip(("argv", "stdout", "stderr"), (["sherate", *arguments], *streams), strict=True):
                patch.setattr(sys, name, value)
            patch.setattr(entry.gc, "freeze", lambda: None)
            patch.setattr(entry.gc, "set_threshold", lambda *_: None)
            patch.chdir(tmp_path)
            entry.main()
        return stop.value.code or 0, *(stream.buffer.getvalue().decode(encoding) for stream in streams)

    return run


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["estimate", "absent.csv"], "does not exist"),
        (["simulate", "--sigma", "1"], "--out"),
        (["simulate", "--sigma", "1", "--out", "a.npz", "--nx", "many"], "--nx"),
        (["verify", "--no-such-option"], "--no-such-option"),
        (["rate", "--sigma", "1", "--rho", "0.7", "--rho", "0.8", "--sigma=2"], "--sigma is given 2 times"),
        (["compare", "--sigma", "1", "--nx", "8", "--nx", "16", "--seed", "1", "--seed", "2"], "--seed is given 2"),
        (["no-such-command"], "no-such-command"),
    ],
)
def test_with_json_an_error_is_an_object(run, arguments, cause):
    status, output, complaint = run(*arguments, "--json")
    assert status == json.loads(output)["status"] == 2
    assert cause in json.loads(output)["error"]
    assert cause in complaint
    assert run(*arguments)[:2] == (2, "")


@pytest.mark.parametrize("encoding", ["ascii", "cp1250", "cp932"])
def test_output_survives_a_narrow_encoding(run, encoding):
    status, output, _ = run("simulate", "--sigma", "1", "--nx", "4", "--out", "m²µ.npz", encoding=encoding)
    assert status == 0
    assert "m^2" in output
    assert "m^2" in run("estimate", "m².csv", encoding=encoding)[2]


@pytest.mark.parametrize("command", entry.COMMANDS)
def test_help_is_printed_in_ascii(run, command):
    status, output, _ = run(command, "--help", encoding="ascii")
    assert status == 0
    assert "\\u" not in output
