"""A command replaces only what it wrote, never its input, and a folder changes as a whole."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sherate import InputError
from sherate._util.output import MANIFEST, output_file, output_folder

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links or signals")
FILES = ("README.md", "result.json", "figures/a.png")


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(out, text="new", files=FILES, command="rate", **options):
    with output_folder(out, command=command, **options) as staging:
        put(staging, dict.fromkeys(files, text))


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def assert_refused_before_work(out, message, command="rate", **options):
    before = contents(out)
    with pytest.raises(InputError, match=message), output_folder(out, command=command, **options):
        pytest.fail("the work began")
    assert contents(out) == before


def test_a_second_run_replaces_the_first_and_keeps_the_users_files(tmp_path):
    run(tmp_path, "old", [*FILES, "figures/stale.png"])
    mine = {"notes.txt": "mine", "figures/mine.png": "mine", "pieces/0.npz": "piece"}
    put(tmp_path, mine)
    run(tmp_path)
    assert contents(tmp_path) == dict.fromkeys(FILES, "new") | mine


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ran_before", [False, True])
def test_a_foreign_or_changed_file_needs_overwrite(tmp_path, name, ran_before):
    if ran_before:
        run(tmp_path, "old")
    put(tmp_path, {name: "mine"})
    assert_refused_before_work(tmp_path, "would be lost.*--overwrite")
    run(tmp_path, overwrite=True)
    run(tmp_path, "newer")
    assert contents(tmp_path) == dict.fromkeys(FILES, "newer")


def test_commands_share_a_folder_only_under_different_names(tmp_path):
    run(tmp_path, "rate")
    assert_refused_before_work(tmp_path, "`verify` did not write it", command="verify")
    for _ in range(2):
        run(tmp_path, "estimate", ["estimate.json"], "estimate", writes=["estimate.json"])
        run(tmp_path, "rate")
    assert contents(tmp_path) == dict.fromkeys(FILES, "rate") | {"estimate.json": "estimate"}


def test_an_input_is_never_replaced_or_removed(tmp_path):
    run(tmp_path, "old")
    inputs = [tmp_path / "figures" / ".." / "result.json"]
    assert_refused_before_work(tmp_path, "is an input", inputs=inputs, overwrite=True)
    run(tmp_path, "new", ["latest.json"], inputs=inputs, writes=["latest.json"])
    assert contents(tmp_path) == {"result.json": "old", "latest.json": "new"}
    run(tmp_path)
    assert contents(tmp_path) == dict.fromkeys(FILES, "new")


@POSIX
def test_modes_and_links_are_kept(tmp_path):
    out = tmp_path / "out"
    run(out, "old")
    (out / "README.md").chmod(0o600)
    (out / "result.json").rename(tmp_path / "target.json")
    (out / "result.json").symlink_to(tmp_path / "target.json")
    run(out)
    assert (out / "README.md").stat().st_mode & 0o777 == 0o600
    assert (out / "result.json").is_symlink()
    assert (tmp_path / "target.json").read_text() == "new"
    (out / "README.md").chmod(0o444)
    assert_refused_before_work(out, "read-only")


def test_a_failure_changes_nothing(tmp_path):
    run(tmp_path / "a", "old")
    for out in tmp_path / "a", tmp_path / "b" / "c":
        with pytest.raises(KeyboardInterrupt), output_folder(out, command="rate") as staging:
            put(staging, {"result.json": "new"})
            raise KeyboardInterrupt
    assert contents(tmp_path) == {f"a/{name}": "old" for name in FILES}
    assert not (tmp_path / "b").exists()


def test_a_file_held_open_as_on_windows_leaves_the_old_folder_and_keeps_the_work(tmp_path, monkeypatch):
    run(tmp_path, "old")
    replace = Path.replace

    def replace_unless_open(source, target):
        if tmp_path / "README.md" in (source, target):
            raise PermissionError(13, "The file is being used by another process", str(source))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    with pytest.raises(InputError, match=r"another process.*new results are in"):
        run(tmp_path)
    (kept,) = tmp_path.glob("rate-*")
    assert contents(tmp_path) == dict.fromkeys(FILES, "old") | {f"{kept.name}/{name}": "new" for name in FILES}
    lone = output_file(tmp_path / "README.md", command="rate", is_own=Path.exists)
    with pytest.raises(InputError, match=r"another process.*new results are in"), lone as scratch:
        scratch.write_text("new")
    assert sorted(file.read_text() for file in tmp_path.glob("README*")) == ["new", "old"]


def test_a_file_saved_during_the_work_is_not_lost(tmp_path):
    with pytest.raises(InputError, match="would be lost"), output_folder(tmp_path, command="rate") as staging:
        put(staging, {"README.md": "new"})
        put(tmp_path, {"README.md": "mine"})
    assert sorted(contents(tmp_path).values()) == ["mine", "new"]


def test_runs_at_the_same_time_leave_one_whole_result(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: run(tmp_path, str(number)), range(8)))
    assert contents(tmp_path).keys() == set(FILES)
    assert len(set(contents(tmp_path).values())) == 1


@POSIX
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_leaves_nothing_hidden_for_good(tmp_path, name):
    run(tmp_path, "old")
    script = f"""
import signal, sys
from sherate._util.output import output_folder
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with output_folder(sys.argv[1], command="rate") as staging:
    (staging / "result.json").write_text("half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.Signals[name]
    if name == "SIGKILL":  # which cannot be caught, so the next run tidies up
        run(tmp_path, "old")
    assert contents(tmp_path) == dict.fromkeys(FILES, "old")


def test_a_folder_without_a_manifest_is_known_by_its_marks(tmp_path):
    report = "<!-- sherate report, format 1 -->\n![A](figures/old.png)\n"
    put(tmp_path, {"result.json": json.dumps({"format": 1, "kind": "rate"}, indent=1), "README.md": report})
    put(tmp_path, {"figures/old.png": "old", "figures/mine.png": "mine"})
    assert_refused_before_work(tmp_path, "would be lost", command="verify")
    run(tmp_path)
    assert contents(tmp_path) == dict.fromkeys(FILES, "new") | {"figures/mine.png": "mine"}
