"""Whatever is done to a file, reading it gives a sound field or a refusal in one line."""

import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from sherate import InputError
from sherate.io.fields import as_field, write_field

U = np.random.default_rng(0).normal(size=(9, 5)).round(2)
ARRAY = xr.DataArray(U, {"t": 0.5 * np.arange(9), "x": np.arange(5.0)}, ["t", "x"], "u")
DATED = pd.DataFrame(U, pd.date_range("2020-01-01", periods=9, freq="12h"), [f"T_{x}m" for x in range(5)])
WRITERS = {
    "a.npy": lambda path: np.save(path, U),
    "a.npz": lambda path: write_field(as_field(ARRAY), path),
    "b.npz": lambda path: np.savez_compressed(path, u=U, t=ARRAY.t, dx=2),
    "a.tif": lambda path: tifffile.imwrite(path, U.astype("f4"), imagej=True, metadata={"unit": "um"}),
    "wide.csv": ARRAY.to_pandas().to_csv,
    "long.csv": ARRAY.to_dataframe().to_csv,
    "bare.txt": lambda path: np.savetxt(path, np.c_[ARRAY.t, U], "%g"),
    "dated.csv": lambda path: DATED.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
}
PIECES = [b"", b"\n", b",", b";", b" ", b'"', b"#", b"-", b"0", b"\0", b"\xff", b"1e999", b"1e308", b"nan", b"9" * 30]
PIECES += [b"time", b"x", b"path", b"12:00", b"2020-01-01", b"\r", b"\t", b"True"]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 1, 4, 40, 10**6]), st.sampled_from(PIECES)), max_size=4
)
OPTIONS = st.sampled_from([{}, {}, {"dt": 1, "dx": 1}, {"axes": "x,t"}, {"axes": "t,x,u"}, {"date_format": "%d.%m.%Y"}])


def assert_sound_or_refused(data, **options):
    try:
        field = as_field(data, **options)
        u = field.u
    except InputError as error:
        assert "\n" not in str(error)
        assert "; " in str(error)
    else:
        assert u.shape == (field.paths, field.t.size, *field.frame_shape)
        assert not np.isinf(u).any()
        assert 0 < field.dt < np.inf
        assert 0 < field.dx < np.inf


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    for name, write in WRITERS.items():
        write(folder / name)
    return folder


@pytest.mark.parametrize("name", WRITERS)
@given(edits=EDITS, options=OPTIONS)
def test_edited_files(folder, name, edits, options):
    content = (folder / name).read_bytes()
    for place, length, piece in edits:
        start = int(place * len(content))
        content = content[:start] + piece + content[start + length :]
    (folder / "edited").write_bytes(content)
    assert_sound_or_refused(folder / "edited", **options)


@given(st.lists(st.floats() | st.integers(-3, 12), min_size=9, max_size=9), st.sampled_from(["t", "x"]), st.booleans())
def test_any_labels(labels, name, in_order):
    labels = np.sort(labels) if in_order else np.array(labels)
    assert_sound_or_refused(xr.DataArray(U, {name: labels}, [name, "x" if name == "t" else "t"]))


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_cut_short(tmp_path, format):
    ARRAY.to_netcdf(tmp_path / "a.nc", format=format)
    content = (tmp_path / "a.nc").read_bytes()
    for size in range(5, len(content) - 1, len(content) // 4):
        (tmp_path / f"{size}.nc").write_bytes(content[:size])
        with pytest.raises(InputError):
            as_field(tmp_path / f"{size}.nc").load()


def test_a_header_that_crashes_the_netcdf_library(tmp_path):
    ARRAY.to_netcdf(tmp_path / "a.nc", format="NETCDF3_CLASSIC")
    content = bytearray((tmp_path / "a.nc").read_bytes())
    content[12] = 44  # the top byte of the number of dimensions
    (tmp_path / "b.nc").write_bytes(content)
    with pytest.raises(InputError, match="Cannot read"):
        as_field(tmp_path / "b.nc")
