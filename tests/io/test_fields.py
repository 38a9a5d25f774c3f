"""Arrays, in memory and in binary files: axes, spacings, units, gaps and missing values."""

import io
import zipfile

import netCDF4
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from sherate import InputError
from sherate.io import arrangement, numpy_files
from sherate.io.fields import as_field, read_field, write_field
from sherate.model import field as field_module

U = np.random.default_rng(0).normal(size=(40, 12))
T, X = 3 + 0.25 * np.arange(40), -1 + 0.5 * np.arange(12)


@pytest.fixture
def small_blocks(monkeypatch):
    """So that small arrays take the paths of large ones."""
    monkeypatch.setattr(field_module, "BLOCK_VALUES", 36)
    monkeypatch.setattr(arrangement, "_SMALL_VALUES", 0)
    monkeypatch.setattr(numpy_files, "_MAPPED_BYTES", 200)


def labelled(u=U, t=T, x=X):
    return xr.DataArray(u, {"t": t, "x": x}, ["t", "x"], "u")


def assert_clean(field):
    assert_allclose(field.u[0], U, strict=True)
    assert_allclose(field.t, T)
    assert_allclose(field.x, X)


def said(field):
    return " ".join(field.notes)


def test_a_bare_array_is_in_cells_and_frames_and_says_so():
    field = as_field(U.tolist())
    assert (field.dx, field.dt, field.space_unit, field.time_unit) == (1, 1, "cells", "frames")
    assert "Rows are taken as time" in said(field)
    scaled = as_field(U.T, dx=0.5, dt=0.25, axes="x,time")
    assert (scaled.dx, scaled.dt, scaled.space_unit) == (0.5, 0.25, "")
    assert_array_equal(scaled.u[0], U)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("turn", [(0, 1, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0)])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_any_stored_order_of_axes(tmp_path, small_blocks, order, turn, save):
    u = np.stack([U, -U, 2 * U])
    with (tmp_path / "u").open("wb") as file:
        save(file, np.asarray(u.transpose(turn), ">f8", order=order))
    assert_array_equal(read_field(tmp_path / "u", axes=[("path", "t", "x")[axis] for axis in turn]).u, u)


@pytest.mark.parametrize(
    "arrays",
    [
        {"u": U, "t": T, "x": X},
        {"temperature": U.T, "time": T[:, None], "position": X},
        {"u": U[::-1, ::-1], "t": T[::-1], "x": X[::-1], "v": U},
        {"U": U, "T": T[:, None] + 0 * X, "X": X + 0 * T[:, None]},
    ],
)
def test_npz_labels_find_their_axes(tmp_path, small_blocks, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    assert_clean(read_field(tmp_path / "a.npz"))


def test_npz_of_equal_lengths_needs_its_axes_and_may_state_its_steps(tmp_path):
    cube = np.arange(64.0).reshape(4, 4, 4)
    np.savez(tmp_path / "a.npz", u=cube, x=X[:4], t=T[:4])
    with pytest.raises(InputError, match="does not show which axis is time; --axes"):
        read_field(tmp_path / "a.npz")
    field = read_field(tmp_path / "a.npz", axes="path,time,x")
    assert_array_equal(field.u, cube)
    assert (field.dt, field.dx) == (0.25, 0.5)
    write_field(field, tmp_path / "ours.npz")
    assert_array_equal(read_field(tmp_path / "ours.npz").u, cube)
    np.savez(tmp_path / "b.npz", u=U, dt=0.125, dx=2)
    field = read_field(tmp_path / "b.npz")
    assert (field.dt, field.dx) == (0.125, 2)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((3, 4, 5)), {}, "--axes, such as path,time,x or time,x,y"),
        (U, {"axes": "path,time,x"}, "3 names"),
        (U, {"axes": "time,q"}, "Unknown name"),
        (U, {"axes": "x,y"}, "one axis of time"),
        (U[0], {}, "at least two times"),
        (U * 1j, {}, "real numbers"),
        (U * np.nan, {}, "Every value is missing"),
        ([[1, 2], [3]], {}, "differ in length"),
        (U, {"dx": 0}, "above 0"),
        (labelled(t=T**4), {}, "--dt"),
        (labelled(t=T.round(0)), {}, "--dt"),
        (labelled(t=(0.015 * np.arange(40)).round(2)), {}, "rounding or from gaps.*--dt"),
        (labelled(x=2 ** (2 * X)), {}, "--dx"),
        (labelled(x=np.where(X, X, np.nan)), {}, "Entry 3 along x"),
        (xr.Dataset({"a": labelled(), "b": labelled()}), {}, "'a', 'b'; choose with --variable"),
        (np.broadcast_to(0.0, (10**7, 10**6)), {}, "limit"),
        ("absent.npy", {}, "does not exist"),
    ],
)
def test_refusals_name_the_remedy(data, options, message):
    with pytest.raises(InputError, match=message):
        as_field(data, **options)


def test_the_named_option_settles_it():
    assert as_field(labelled(t=T.round(0)), dt=0.25).dt == 0.25
    assert as_field(labelled(t=(0.015 * np.arange(40)).round(2)), dt=0.015).frames == 40
    assert as_field(labelled(x=2 ** (2 * X)), dx=2).frame_shape == (12,)
    assert_clean(as_field(xr.Dataset({"a": -labelled(), "b": labelled()}), variable="b"))
    assert as_field(np.ones((3, 4, 5)), axes="txy").dim == 2


def test_dates_in_any_resolution_agree_with_seconds(tmp_path):
    dates = np.datetime64("2020-01-01") + np.timedelta64(90, "s") * np.arange(40)
    other_calendar = xr.date_range("2000-02-30", periods=40, freq="90s", calendar="360_day")
    for number, t in enumerate([dates.astype("M8[ns]"), dates, dates - dates[0], other_calendar]):
        labelled(t=t).to_netcdf(tmp_path / f"{number}.nc")
        for field in as_field(labelled(t=t)), as_field(tmp_path / f"{number}.nc"):
            assert (field.dt, field.time_unit, field.t_start) == (90, "s", 0)
            assert "dt = 90 s" in said(field)


def test_unequal_months_and_rounded_labels_are_even():
    months = as_field(labelled(t=pd.date_range("2020-01-01", periods=40, freq="MS")))
    assert months.frames == 40
    assert months.dt == pytest.approx(30.44 * 86400, rel=1e-3)
    assert "taken as equal" in said(months)
    rounded = as_field(labelled(t=(np.arange(40) / 64).round(3), x=(np.arange(12) / 64).round(3)))
    assert_allclose([rounded.frames, rounded.dt, rounded.x.size, rounded.dx], [40, 1 / 64, 12, 1 / 64], rtol=2e-3)


@pytest.mark.parametrize("absent", [[20], [1], [38], [5, 6, 7, 8, 9, 10, 11, 30], [10, 12, 14]])
@pytest.mark.parametrize("direction", [1, -1])
def test_absent_frames_become_nan_in_their_places(small_blocks, absent, direction):
    field = as_field(labelled().drop_isel(t=absent)[::direction])
    expected = U.copy()
    expected[absent] = np.nan
    assert_array_equal(field.u[0], expected)
    assert_allclose(field.t, T)
    assert f"missing in them: {len(absent)}." in said(field)


@pytest.mark.parametrize("delay", [0.1, -0.1, 1e9])
def test_no_difference_spans_a_break_in_the_rhythm(delay):
    field = as_field(labelled(t=T + delay * (np.arange(40) >= 20)))
    steps = np.diff(field.u[0, :, 0])
    assert_array_equal(steps[np.isfinite(steps)], np.delete(np.diff(U[:, 0]), 19))
    assert field.dt == pytest.approx(0.25)
    assert field.frames < 5000


@pytest.mark.parametrize("direction", [1, -1])
def test_of_uneven_positions_the_longest_even_run_is_used(direction):
    field = as_field(labelled(x=[0, 1, 2, 3, 3.5, 4, 4.5, 5, 5.5, 6, 8, 11])[:, ::direction])
    assert_array_equal(field.u[0], U[:, 3:10])
    assert_allclose(field.x, np.arange(3, 6.1, 0.5))
    assert "7 of 12 sites, from 3 to 6" in said(field)


@pytest.mark.parametrize("code", [-999, -9999, -99.9, 1e20, np.inf])
@pytest.mark.parametrize("scale", [1, 1000, 1e6])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_of_codes_never_passes_for_data(small_blocks, code, scale, dtype):
    u = (scale * U).astype(dtype)
    u[:, 4] = u[7, 0] = code
    assert_array_equal(as_field(u).u[0], np.where(u == dtype(code), np.nan, u), strict=True)
    assert (u[:, 4] == dtype(code)).all()  # the caller's array is as it was


def test_counts_that_pass_through_a_code_are_kept():
    counts = np.random.default_rng(1).poisson(1000, (200, 50)).astype(np.uint16)
    assert (counts == 999).any()
    assert_array_equal(as_field(counts).u[0], counts.astype(float), strict=True)
    assert np.isnan(as_field(counts, missing=999).u).sum() == (counts == 999).sum()
    counts[:, :5] = 999
    assert np.isnan(as_field(counts).u[0, :, :5]).all()
    assert "missing: 999." in said(as_field(counts))
    assert np.isnan(as_field(np.ma.masked_equal(counts, 1001)).u[0, counts == 1001]).all()


def test_netcdf_with_bounds_fill_values_packing_and_a_level(tmp_path):
    with netCDF4.Dataset(tmp_path / "sea.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name, size in {"when": 40, "level": 1, "station": 12, "ends": 2}.items():
            file.createDimension(name, size)
        when = file.createVariable("when", "i4", ["when"])
        when[:], when.units, when.bounds = 6 * np.arange(40), "hours since 1970-01-01", "edges"
        file.createVariable("edges", "f8", ["when", "ends"])[:] = 0
        distance = file.createVariable("distance", "f4", ["station"])
        distance[:], distance.units = X / 3, "km"
        sst = file.createVariable("sst", "i2", ["station", "level", "when"], fill_value=-5)
        sst.scale_factor, sst.add_offset, sst.units = 0.001, 280.0, "K"
        sst[:, 0] = np.ma.masked_where(U.T > 1, 280 + U.T)
    field = read_field(tmp_path / "sea.nc")
    assert_allclose(field.u[0], np.where(U > 1, np.nan, 280 + U), atol=6e-4)
    assert (field.dt, field.dx) == (21600, pytest.approx(1 / 6))
    assert (field.time_unit, field.space_unit, field.value_unit) == ("s", "km", "K")


IMAGE = (2000 + 300 * U).astype(np.uint16)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (IMAGE, {"byteorder": ">", "resolution": (72, 72)}),
        (IMAGE, {"compression": "zlib", "bigtiff": True}),
        (np.dstack([IMAGE] * 3), {"photometric": "rgb"}),
        (np.dstack([0 * IMAGE, IMAGE, 0 * IMAGE]), {"photometric": "rgb"}),
        (IMAGE[:, None], {"imagej": True, "metadata": {"axes": "TYX"}}),
    ],
)
def test_an_unsigned_image_equals_its_float_copy(tmp_path, image, options):
    tifffile.imwrite(tmp_path / "a.tif", image, **options)
    field = read_field(tmp_path / "a.tif")
    assert_array_equal(field.u[0], IMAGE.astype(float), strict=True)
    assert (field.dx, field.dt, field.space_unit) == (1, 1, "cells")


def test_imagej_calibration_and_channels(tmp_path):
    path, scale = tmp_path / "a.tif", {"imagej": True, "resolution": (4, 10)}
    tifffile.imwrite(path, IMAGE, metadata={"unit": "um", "yunit": "ms"}, **scale)
    field = read_field(path)
    assert (field.dx, field.space_unit, field.dt, field.time_unit) == (0.25, "um", pytest.approx(0.1), "ms")
    tifffile.imwrite(path, np.stack([IMAGE, IMAGE + 1]), metadata={"unit": "um", "axes": "CYX"}, **scale)
    with pytest.raises(InputError, match="--variable"):
        read_field(path)
    field = read_field(path, variable="2")
    assert_array_equal(field.u[0], IMAGE + 1)
    assert (field.dx, field.dt, field.time_unit) == (0.25, 1, "frames")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_is_never_loaded(tmp_path):
    objects = np.full((2, 2), Touches(tmp_path / "loaded"))
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "b.npz", u=objects)
    np.savez(tmp_path / "c.npz", u=U, t=objects[0])
    np.savez(tmp_path / "d.npz", u=U, sherate_format=1, settings=objects[0])
    objects.dump(tmp_path / "e.npy")
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match=r"pickled|no format"):
            read_field(path)
    np.savez(tmp_path / "f.npz", u=U, t=T, x=X, parameters=objects[0])
    assert_clean(read_field(tmp_path / "f.npz"))
    assert not (tmp_path / "loaded").exists()


def test_a_header_that_promises_too_much_is_refused_unread(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**5)})
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("u.npy", header.getvalue())
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("t", 10**11)
        file.createVariable("t", "f8", ["t"], chunksizes=[1000])
        file.createDimension("x", 2)
        file.createVariable("u", "f8", ["t", "x"], chunksizes=[1000, 2])
    labelled().to_netcdf(tmp_path / "b.nc", format="NETCDF3_CLASSIC")
    (tmp_path / "b.nc").write_bytes((tmp_path / "b.nc").read_bytes()[:3000])
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=r"short|limit"):
            read_field(path)


def test_a_newer_format_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", u=U, sherate_format=3, settings="{}")
    with pytest.raises(InputError, match="format 3"):
        read_field(tmp_path / "a.npz")
