"""Reading and writing 1e7 values (1e6 as text), beside the libraries alone, which find no axes, gaps or codes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from sherate.io.fields import read_field, write_field
from sherate.model.field import Field

pytestmark = pytest.mark.benchmark

PEER_READERS = {
    "field.npz": lambda path: np.load(path)["u"],
    "field.nc": lambda path: xr.load_dataset(path)["u"].to_numpy(),
    "by_xarray.nc": lambda path: xr.load_dataset(path)["u"].to_numpy(),
    "compressed.nc": lambda path: xr.load_dataset(path)["u"].to_numpy(),
    "field.csv": lambda path: pd.read_csv(path, index_col=0).to_numpy(),
    "long.csv": lambda path: pd.read_csv(path).pivot(index="t", columns="x", values="u").to_numpy(),
}


@pytest.fixture(scope="module")
def field():
    return Field.of(np.random.default_rng(0).normal(size=(1, 40_000, 250)), dt=0.25, axes=(0.5 * np.arange(250),))


@pytest.mark.parametrize("by", ["sherate", "peer"])
@pytest.mark.parametrize("name", PEER_READERS)
def test_read(benchmark, tmp_path, field, name, by):
    path, frames = tmp_path / name, 4000 if name.endswith("csv") else field.frames
    array = xr.DataArray(field.u[0, :frames], {"t": field.t[:frames], "x": field.x}, name="u")
    if name.endswith("csv"):
        (array.to_dataframe() if name == "long.csv" else array.to_pandas()).to_csv(path)
    elif name.startswith("field"):
        write_field(field, path)
    else:
        array.to_netcdf(path, encoding={"u": {"zlib": name == "compressed.nc"}})

    def total():
        blocks = read_field(path).blocks(0) if by == "sherate" else [PEER_READERS[name](path)]
        return sum(block.sum() for block in blocks)

    benchmark.group = f"read {name}"
    assert benchmark.pedantic(total, rounds=7, warmup_rounds=1) == pytest.approx(field.u[0, :frames].sum())


@pytest.mark.parametrize("by", ["sherate", "numpy"])
def test_write(benchmark, tmp_path, field, by):
    path, u = tmp_path / "field.npz", field.u
    writers = {"sherate": lambda: write_field(field, path), "numpy": lambda: np.savez(path, u=u, t=field.t, x=field.x)}
    benchmark.group = "write field.npz"
    benchmark.pedantic(writers[by], rounds=3)
    np.testing.assert_array_equal(np.load(path)["u"], u)
