import json

import numpy as np
import pandas as pd
import pytest

import sherate
from sherate.api.estimate import estimate


def test_from_a_simulated_file_to_a_curve_and_then_a_rejection(cli, tmp_path):
    sherate.simulate("1+0.3*sin(u)", nx=64, u0=1, out=tmp_path / "field.nc", rng=0)
    sherate.simulate("1+0.3*sin(u)", nx=64, u0=1, out=tmp_path / "more.nc", rng=1)
    done = cli("estimate", "field.nc", "more.nc", "--figures", "svg")
    folder = tmp_path / "field-estimate"
    assert done.returncode == 0, done.stderr
    assert "dx = 0.015625" in done.stdout
    assert "fits the model" in done.stdout
    record, table = json.loads((folder / "estimate.json").read_text()), pd.read_csv(folder / "estimate.csv")
    assert record["model_check"]["verdict"] == "fits"
    assert (record["noise"]["kind"], record["reaction"], len(record["settings"]["files"])) == ("white", None, 2)
    assert sherate.Model(**record["model"]).sigma(0.0) == pytest.approx(1, rel=0.05)
    assert {path.name for path in (folder / "figures").iterdir()} == {"check.svg", "estimate.svg", "model.svg"}
    assert record["diffusivity"] == pytest.approx(0.5, rel=0.2)
    for name in ("u", "sigma_sq", "lower", "upper"):
        assert table[name].to_numpy() == pytest.approx(np.array(record[name], float), nan_ok=True)
    assert {path.name for path in folder.glob("*.png")} == {"check.png", "estimate.png"}

    np.save(tmp_path / "noise.npy", np.random.default_rng(0).standard_normal((400, 32)))
    done = cli("estimate", "noise.npy", "--json", "--out", folder)
    record = json.loads(done.stdout)
    assert (done.returncode, record["model_check"]["verdict"], record["sigma_sq"]) == (3, "rejected", [])
    assert "in cells" in " ".join(record["notes"])
    assert {path.name for path in folder.glob("estimate.*")} == {"estimate.json"}
    assert "FAILED" in (folder / "report.html").read_text(encoding="utf-8")


def test_force_gives_a_curve_but_keeps_the_status(cli, tmp_path):
    np.save(tmp_path / "walks.npy", np.random.default_rng(0).standard_normal((400, 32)).cumsum(0))
    done = cli("estimate", "walks.npy", "--json", "--force")
    assert done.returncode == 3
    assert any(json.loads(done.stdout)["sigma_sq"])
    assert [path.name for path in tmp_path.iterdir()] == ["walks.npy"]


@pytest.mark.parametrize("name", ["estimate.csv", "estimate.json"])
def test_someones_own_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("1,2\n")
    with pytest.raises(sherate.InputError, match="would be lost"):
        estimate(np.eye(50), out=tmp_path)
    assert (tmp_path / name).read_text() == "1,2\n"


def test_its_own_input_is_not_replaced_even_with_overwrite(tmp_path):
    np.savetxt(tmp_path / "estimate.csv", np.random.default_rng(0).random((50, 20)), delimiter=",")
    with pytest.raises(sherate.InputError, match="input"):
        estimate(tmp_path / "estimate.csv", out=tmp_path, overwrite=True)
