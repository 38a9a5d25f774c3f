"""Files that release 0.1.0 (commit 886c16b) wrote, in format 1 of each kind, open whole. Never make them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sherate
from sherate.studies.pieces import PieceStore


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "stored", tmp_path / "stored"))


@pytest.mark.parametrize("name", ["field.npz", "field.nc"])
def test_a_field_keeps_its_values_axes_and_settings(stored, name):
    field, raw = sherate.read_field(stored / name), np.load(stored / "field.npz")
    np.testing.assert_array_equal(field.u, raw["u"])
    np.testing.assert_allclose(field.t, raw["t"])
    np.testing.assert_allclose(field.x, raw["x"])
    assert field.settings == json.loads(raw["settings"].item()) | {"reaction": 0, "correlation_length": None}
    assert field.provenance.additive_model == sherate.Model(1, beta=0.5)


def test_a_study_still_agrees_with_its_baseline(stored):
    check = sherate.run_study(stored / "study.toml", baseline=stored / "run/result.json").baseline
    assert (check.passed, check.compared) == (True, 8)  # two settings, each with an exponent and three errors


def test_a_piece_loads(stored):
    errors = [fit["error"] for fit in json.loads((stored / "run/result.json").read_text())["fits"]]
    pieces = sorted(stored.glob("run/pieces/*/0.npz"))
    keys = [np.load(path)["__piece__"].item().split(", ")[1] for path in pieces]
    assert sorted(PieceStore(stored / "run", key).load(0)["norms"][0].tolist() for key in keys) == sorted(errors)


def test_the_same_command_runs_again_into_its_report(stored):
    (stored / "run/notes.txt").write_text("mine")
    result = sherate.run_study(stored / "study.toml", out=stored / "run")
    assert "A stored study" in result.report_path.read_text(encoding="utf-8")
    assert (stored / "run/notes.txt").read_text() == "mine"
