import os
import subprocess
import sys

import numpy as np
import pytest

from sherate._util.atomic import scratch_path
from sherate._util.errors import InputError
from sherate.studies.pieces import PieceStore

PIECE = {"sums": np.array([[0.1, np.nan], [-0.0, 1e-310]]), "count": np.array(3)}


def same(piece):
    return {name: (array.shape, array.tobytes()) for name, array in piece.items()} == {
        name: (array.shape, array.tobytes()) for name, array in PIECE.items()
    }


@pytest.fixture
def saved(tmp_path):
    store = PieceStore(tmp_path, "key")
    store.save(0, PIECE)
    return store, tmp_path / "pieces" / "key" / "0.npz"


def test_a_piece_comes_back_bit_for_bit_under_its_own_name_only(saved, tmp_path):
    store, file = saved
    assert same(store.load(0))
    other = PieceStore(tmp_path, "other")
    for copy in (file.with_name("1.npz"), tmp_path / "pieces" / "other" / "0.npz"):
        copy.write_bytes(file.read_bytes())
    assert store.load(1) is store.load(2) is other.load(0) is None


def test_no_damaged_byte_and_no_cut_yields_other_numbers(saved):
    store, file = saved
    whole = file.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            file.write_bytes(damaged)
            piece = store.load(0)
            assert piece is None or same(piece)


def test_a_pickle_is_not_loaded(saved, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    store, file = saved
    np.savez(file, sums=np.array([Marker()]))
    assert store.load(0) is None
    assert not (tmp_path / "ran").exists()


def test_a_killed_runs_scratch_file_goes_and_that_of_a_live_run_stays(saved, tmp_path):
    (live := scratch_path(saved[1].parent, ".npz")).touch()
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        dead = live.with_name(live.name.replace(f"-{os.getpid()}-", f"-{ended.pid}-"))
    dead.touch()
    PieceStore(tmp_path, "key")
    assert (dead.exists(), live.exists()) == (False, True)


def test_a_piece_that_another_run_holds_open_counts_as_saved(saved, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("pathlib.Path.replace", refuse)
    saved[0].save(0, PIECE)
    with pytest.raises(InputError, match="Cannot save work"):
        saved[0].save(1, PIECE)
