"""Which arrays and attributes of a binary file label its field."""

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
from numpy.testing import assert_allclose
from scipy.io import savemat

from sherate import InputError, as_field, read_field

U = np.random.default_rng(0).normal(size=(8, 5))
T, X = 2.0 * np.arange(8), 0.5 * np.arange(5)


def assert_field(field, dt=2, dx=0.5):
    assert_allclose(field.u, [U])
    assert_allclose([field.dt, field.dx], [dt, dx])


def test_units_tell_time_from_space():
    assert_field(as_field(xr.DataArray(U.T, [("a", X, {"units": "m"}), ("b", T, {"units": "s"})])))


def test_all_directions_are_in_one_unit():
    axes = [("time", T), ("depth", 1000 * X, {"units": "m"}), ("y", X, {"units": "km"})]
    field = as_field(xr.DataArray(np.dstack([U] * 5), axes))
    assert_allclose(field.axes, [1000 * X] * 2)
    assert field.space_unit == "m"


@pytest.mark.parametrize(("t", "x"), [("tspan", "xmesh"), ("tVec", "xVec"), ("tt", "xx")])
def test_the_usual_names_of_grids(tmp_path, t, x):
    savemat(tmp_path / "a.mat", {"sol": U.T, t: T, x: X})
    assert_field(read_field(tmp_path / "a.mat"))


def test_labels_without_names_are_not_passed_over(tmp_path):
    np.savez(tmp_path / "a.npz", T, X, U.T)
    with pytest.raises(InputError, match=r"'arr_0', 'arr_1'.*--axes"):
        read_field(tmp_path / "a.npz")
    assert_field(read_field(tmp_path / "a.npz", axes="x,time", dt=2, dx=0.5))


def test_a_run_has_its_own_steps(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"a/u": U, "b/u": U, "b/t": 7 * T, "b/grid/x": 3 * X})
        file["a/u"].attrs.update(dt=2, dx=0.5)
    assert_field(read_field(tmp_path / "a.h5", variable="a/u"))
    assert_field(read_field(tmp_path / "a.h5", variable="b/u"), 14, 1.5)


def test_the_two_clocks_of_an_ome_file_must_agree(tmp_path):
    def film(milliseconds, times, **options):
        stated = {"TimeIncrement": milliseconds, "TimeIncrementUnit": "ms", "Plane": {"DeltaT": times.tolist()}}
        tifffile.imwrite(tmp_path / "a.ome.tif", np.dstack([U] * 6), metadata={"axes": "TYX", **stated})
        return read_field(tmp_path / "a.ome.tif", **options)

    assert film(2000, T).dt == film(2000, 0 * T).dt == 2000
    with pytest.raises(InputError, match=r"TimeIncrement is 1 s, but its planes are 2 s apart.*--dt"):
        film(1000, T)
    assert film(1000, T, dt=2).dt == 2
