"""Binary formats are read as their standards and their writers mean them."""

import json
import pickle
import tracemalloc
from functools import partial

import h5py
import netCDF4
import numpy as np
import psutil
import pytest
import scipy.io
import tifffile
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import sherate
from sherate import InputError, as_field, read_field, write_field
from sherate.io import arrangement

U = np.random.default_rng(0).normal(size=(7, 7)).round(3)  # square, so that lengths cannot tell time from space
T, X = 0.125 * np.arange(7), 0.25 + 0.5 * np.arange(7)
FILM = np.random.default_rng(1).integers(100, 900, (9, 6, 5)).astype(np.uint16)


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(arrangement, "_SMALL_VALUES", 0)


def assert_field(field, u=U, x=X):
    assert_allclose(field.u, [u], atol=1e-6)
    assert_allclose(field.t, T[: len(u)])
    assert_allclose(field.x, x)


def from_file_and_memory(dataset, path, **options):
    dataset.to_netcdf(path)
    return read_field(path, **options), as_field(xr.load_dataset(path).u, **options)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [("r", {"axis": "X"}), ("r", {"standard_name": "depth"}), ("r", {"positive": "down"}), ("depth", {"units": "m"})],
)
@pytest.mark.parametrize("numbers", [np.arange(7), 100 + 3 * np.arange(7)])
def test_cf_tells_positions_from_an_index(tmp_path, name, attributes, numbers):
    coordinates = {"k": numbers, name: ("k", X, attributes), "n": np.arange(7), "when": ("n", T, {"axis": "T"})}
    for field in from_file_and_memory(xr.Dataset({"u": (("k", "n"), U.T)}, coordinates), tmp_path / "a.nc"):
        assert_field(field)


def test_rival_coordinates_are_refused_until_one_is_named():
    array = xr.DataArray(U, {"t": T, "lat": ("k", X), "lon": ("k", 3 * X)}, ["t", "k"])
    with pytest.raises(InputError, match=r"'lat', 'lon'.*--axes"):
        as_field(array)
    assert_field(as_field(array, axes="time,lon"), x=3 * X)


@pytest.mark.parametrize(
    ("kind", "attributes", "wild"),
    [
        ("f4", {"valid_range": np.float32([-9, 9])}, 70),
        ("f4", {"valid_max": 9.1}, 70),
        ("f8", {"valid_min": -9.0}, -70),
        ("i2", {"scale_factor": 0.001, "valid_range": np.int16([-9000, 9000])}, 20000),
        ("i2", {"scale_factor": 0.001}, netCDF4.default_fillvals["i2"]),
    ],
)
def test_cf_tells_what_is_missing(tmp_path, kind, attributes, wild):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name, labels in {"t": T, "x": X}.items():
            file.createDimension(name, 7)
            file.createVariable(name, "f8", [name])[:] = labels
        u = file.createVariable("u", kind, ["t", "x"])
        u.setncatts(attributes)
        u[:] = U
        u.set_auto_maskandscale(False)
        u[2, 3] = wild
    expected = U.copy()
    expected[2, 3] = np.nan
    assert_field(read_field(tmp_path / "a.nc"), expected)
    assert_field(as_field(xr.load_dataset(tmp_path / "a.nc")), expected)


def test_netcdf_groups(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name in "ab":
            file.createDimension(name, 7)
        for name, axis, labels in ("wall_time", "b", T**2), ("sim_time", "b", T), ("x", "a", X):
            file.createVariable(f"scales/{name}", "f8", [axis])[:] = labels
        for name, values in {"u": U.T, "v": -U.T}.items():
            file.createVariable(f"tasks/{name}", "f8", ["a", "b"])[:] = values
    assert_field(read_field(tmp_path / "a.nc"))
    assert_field(read_field(tmp_path / "a.nc", variable="tasks/v"), -U)


def test_the_layout_of_dedalus(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        u = file.create_dataset("tasks/c", data=U, maxshape=(None, 7))
        file.create_dataset("tasks/modes", data=U).attrs["grid_space"] = [False]
        u.dims[0].label, u.dims[1].label = "t", "x"
        scales = {"sim_time": T, "wall_time": 9 * T, "timestep": 0 * T, "iteration": np.arange(7), "x_hash_3f9a": X}
        for name, labels in scales.items():
            scale = file.create_dataset(f"scales/{name}", data=labels)
            scale.make_scale(name)
            u.dims[int(labels is X)].attach_scale(scale)
    assert_field(read_field(tmp_path / "a.h5"))


@pytest.mark.parametrize("several", [False, True])
def test_the_layout_of_py_pde(tmp_path, several):
    grid = json.dumps({"bounds": [[0, 3.5]], "shape": [7], "periodic": [True], "class": "CartesianGrid"})
    fields = [{"class": '"ScalarField"', "grid": grid, "label": json.dumps(label)} for label in "ab"]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"], file["times"] = np.stack([-U, U], 1) if several else U, T
        described = {"class": '"FieldCollection"', "fields": json.dumps(fields)} if several else fields[1]
        file.attrs.update(data_length="6", field_attributes=json.dumps(described))
    assert_field(read_field(tmp_path / "a.h5", variable="b"), U[:6])


def save_matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update({f"run/{name}": array for name, array in arrays.items()})


def save_struct(path, arrays):
    scipy.io.savemat(path, {"run": arrays})


@pytest.mark.parametrize(
    "save", [scipy.io.savemat, partial(scipy.io.savemat, format="4"), save_struct, save_matlab_73, save_hdf5]
)
def test_arrays_without_named_axes(tmp_path, save):
    path = tmp_path / "a.mat"
    save(path, {"c": U[:5].T, "t": T[:5], "x": X})
    assert_field(read_field(path), U[:5])
    save(path, {"c": U[:5], "dt": 0.125, "dx": 0.5})
    assert_field(read_field(path), U[:5], X - 0.25)
    save(path, {"c": U.T, "t": T, "x": X})
    with pytest.raises(InputError, match=r"which axis is time.*--axes"):
        read_field(path)
    assert_field(read_field(path, axes="x,time"))


@pytest.mark.parametrize("shape", [(7, 7, 1), (1, 7, 7), (7, 1, 7)])
def test_an_axis_of_length_one_does_not_hide_the_hint(shape):
    assert "--axes x,time" in " ".join(as_field(U.reshape(shape)).notes)


@pytest.mark.parametrize("coefficients", [(-5.0, 0.01), (1.0, 0.01, 1e-5)])
def test_imagej_value_calibration(tmp_path, coefficients):
    metadata = {"cf": len(coefficients) - 2, "vunit": "K"} | {f"c{n}": c for n, c in enumerate(coefficients)}
    tifffile.imwrite(tmp_path / "a.tif", FILM[0], imagej=True, metadata=metadata)
    field = read_field(tmp_path / "a.tif")
    assert_allclose(field.u[0], sum(c * FILM[0].astype(float) ** n for n, c in enumerate(coefficients)))
    assert field.value_unit == "K"
    tifffile.imwrite(tmp_path / "a.tif", FILM[0], imagej=True, metadata=metadata | {"cf": 7})
    with pytest.raises(InputError, match="32-bit"):
        read_field(tmp_path / "a.tif")


OME = {"axes": "TYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
IMAGEJ = {"imagej": True, "resolution": (2, 2)}


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, (1, "frames", 1, "cells")),
        ({"metadata": None, "byteorder": ">"}, (1, "frames", 1, "cells")),
        (IMAGEJ | {"metadata": {"axes": "TYX", "unit": "um", "finterval": 3}}, (3, "s", 0.5, "um")),
        (IMAGEJ | {"metadata": {"axes": "ZYX", "unit": "um", "finterval": 3}}, (3, "s", 0.5, "um")),
        ({"ome": True, "metadata": OME | {"TimeIncrement": 3, "TimeIncrementUnit": "ms"}}, (3, "ms", 0.5, "µm")),
        ({"ome": True, "metadata": OME | {"Plane": {"DeltaT": [3.0 * n for n in range(9)]}}}, (3, "s", 0.5, "µm")),
    ],
)
def test_films(tmp_path, options, compression, steps):
    tifffile.imwrite(tmp_path / "a.tif", FILM, compression=compression, **options)
    field = read_field(tmp_path / "a.tif")
    assert_array_equal(field.u[0], FILM)
    assert (field.dt, field.time_unit, field.dx, field.space_unit) == steps


def test_a_film_saved_a_frame_at_a_time_or_with_channels_and_a_stack_of_slices(tmp_path):
    for frame in FILM:
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
    assert_array_equal(read_field(tmp_path / "a.tif").u[0], FILM)
    tifffile.imwrite(tmp_path / "b.tif", np.stack([0 * FILM, FILM], 1), imagej=True, metadata={"axes": "TCYX"})
    assert_array_equal(read_field(tmp_path / "b.tif").u[0], FILM)
    tifffile.imwrite(tmp_path / "c.tif", FILM, metadata={"axes": "ZYX", "unit": "um", "spacing": 2}, **IMAGEJ)
    with pytest.raises(InputError, match="--axes"):
        read_field(tmp_path / "c.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_film_streams(tmp_path, compression):
    film = np.broadcast_to(np.arange(400, dtype=np.uint16)[:, None, None] // 5, (400, 256, 256))  # 210 MB as floats
    tifffile.imwrite(tmp_path / "a.tif", film, compression=compression)
    tracemalloc.start()
    corners = [value for block in read_field(tmp_path / "a.tif").blocks(0) for value in block[:, 0, 0]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    (tmp_path / "a.tif").unlink()
    assert_array_equal(corners, film[:, 0, 0])
    assert peak < 30e6


@pytest.mark.parametrize("through_xarray", [False, True])
def test_netcdf_is_copied_on_several_threads(tmp_path, through_xarray):
    u = np.random.default_rng(0).normal(size=(24, 300, 64)).round(1)
    encoding = {"u": {"zlib": True, "chunksizes": (1, 10, 64)}}
    xr.Dataset({"u": (("path", "t", "x"), u)}).to_netcdf(tmp_path / "a.nc", encoding=encoding)
    with xr.open_dataset(tmp_path / "a.nc", cache=False) as dataset:
        write_field(as_field(dataset if through_xarray else tmp_path / "a.nc"), tmp_path / "b.nc", threads=4)
    assert_array_equal(read_field(tmp_path / "b.nc").u, u)


def test_chunks_longer_than_a_block(tmp_path, monkeypatch):
    monkeypatch.setattr("sherate.model.field.BLOCK_VALUES", 7)
    u = np.where(U > 1, -999, U)
    dataset = xr.Dataset({"u": (("t", "x"), u)}, {"t": T, "x": X})
    dataset.to_netcdf(tmp_path / "a.nc", encoding={"u": {"zlib": True, "chunksizes": (4, 3)}})
    field = read_field(tmp_path / "a.nc")
    for _ in range(2):
        assert_array_equal(field.load()[0], np.where(U > 1, np.nan, U))


def test_a_file_is_not_held_open_and_a_newer_one_is_not_mistaken_for_it(tmp_path):
    path = tmp_path / "a.nc"
    xr.Dataset({"u": (("t", "x"), U)}).to_netcdf(path)
    field = read_field(path)
    blocks = field.blocks(0)
    next(blocks)
    assert str(path) not in [file.path for file in psutil.Process().open_files()]
    xr.Dataset({"u": (("x", "t"), np.tile(U, 50))}).to_netcdf(path)
    with pytest.raises(InputError, match="has changed since it was opened"):
        field.load()


def test_any_field_can_be_pickled(tmp_path):
    simulated = sherate.stream(lambda u: 1 + 0 * u, nx=8, frames=5, paths=2, rng=1)
    write_field(simulated, tmp_path / "a.nc")
    fields = [simulated, as_field(U, dt=2), read_field(tmp_path / "a.nc")]
    pickles = [(pickle.dumps(field), field.u) for field in fields]
    (tmp_path / "a.nc").unlink()
    for field, (stored, u) in zip(fields, pickles, strict=True):
        back = pickle.loads(stored)
        assert_array_equal(np.concatenate(list(back.blocks(field.paths - 1))), u[-1])
        assert (back.dt, back.settings, back.notes) == (field.dt, field.settings, field.notes)
