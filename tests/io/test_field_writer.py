import dataclasses
import json
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import sherate
from sherate.io import field_writer
from sherate.io.fields import as_field, read_field, write_field
from sherate.model.field import Field

SUFFIXES = pytest.mark.parametrize("suffix", [".npz", ".nc"])


def counting(paths, frames, sites=256):
    """A field whose every value says where it belongs, made a block at a time."""

    def blocks(path):
        for start in range(0, frames, 100):
            yield 1e6 * path + np.arange(start, min(frames, start + 100))[:, None] + np.arange(sites) / sites

    return Field(blocks, paths, frames, 0.5, (np.arange(sites) * 0.25,), t_start=2.0)


@SUFFIXES
@pytest.mark.parametrize("settings", [{"paths": 3}, {"dim": 2, "beta": 0.5, "dtype": "float32", "stride": 2}])
def test_a_simulation_comes_back_as_it_went(tmp_path, suffix, settings):
    path = tmp_path / f"field{suffix}"
    field = sherate.simulate("1", nx=8, frames=9, u0=999, rng=1, out=path, **settings)
    back = read_field(path)
    np.testing.assert_array_equal(back.u, field.u, strict=True)
    np.testing.assert_allclose([back.dt, back.dx, *back.x], [field.dt, field.dx, *field.x], rtol=1e-14)
    assert back.settings == field.settings


def test_settings_are_dropped_once_they_no_longer_describe_the_field(tmp_path):
    sherate.simulate("1", nx=8, frames=9, rng=1, out=tmp_path / "a.nc")
    assert not read_field(tmp_path / "a.nc", dx=2).settings
    with xr.open_dataset(tmp_path / "a.nc") as dataset:
        assert as_field(dataset).settings
        for part in {"t": slice(1, None)}, {"x": slice(None, None, 2)}, {"x": slice(5)}:
            assert not as_field(dataset.isel(part)).settings


def test_numpy_and_xarray_read_the_documented_layout(tmp_path):
    field = dataclasses.replace(counting(2, 5, 4), time_unit="s", space_unit="mm", value_unit="K")
    for name in ("a.npz", "a.nc"):
        write_field(field, tmp_path / name)
        back = read_field(tmp_path / name)
        assert (back.time_unit, back.space_unit, back.value_unit, back.t_start) == ("s", "mm", "K", 2.0)
    with np.load(tmp_path / "a.npz") as archive, xr.open_dataset(tmp_path / "a.nc") as dataset:
        for name in ("u", "t", "x"):
            np.testing.assert_array_equal(archive[name], getattr(field, name))
            np.testing.assert_array_equal(dataset[name], getattr(field, name))
        assert json.loads(archive["settings"].item()) == json.loads(dataset.settings) == {}
        assert archive["sherate_format"] == dataset.sherate_format == 1


def test_threads_and_spooling_to_disk_change_no_byte(tmp_path, monkeypatch):
    write_field(counting(5, 250), tmp_path / "one.npz", threads=1)
    monkeypatch.setattr(field_writer, "_SPOOL_BYTES", 1000)
    write_field(counting(5, 250), tmp_path / "two.npz", threads=2)
    assert (tmp_path / "one.npz").read_bytes() == (tmp_path / "two.npz").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


@SUFFIXES
def test_memory_does_not_grow_with_the_field(tmp_path, suffix):
    path, field = tmp_path / f"big{suffix}", counting(1, 24_000)  # 49 MB
    write_field(counting(1, 2), path)
    read_field(path)
    tracemalloc.start()
    write_field(field, path)
    total = sum(block.sum() for block in read_field(path).blocks(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert total == pytest.approx(sum(block.sum() for block in field.blocks(0)), rel=1e-12)
    assert peak < 25e6


@SUFFIXES
@pytest.mark.parametrize("threads", [1, 2])
def test_a_failure_leaves_the_old_file(tmp_path, suffix, threads):
    def blocks(path):
        yield np.zeros((1, 256))
        raise KeyboardInterrupt

    path = tmp_path / f"field{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_field(dataclasses.replace(counting(3, 2), blocks=blocks), path, overwrite=True, threads=threads)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "frames", "message"), [("a.csv", 2, "end the name in .npz"), ("a.nc", 10**13, "disk")]
)
def test_refusals_come_before_any_work(tmp_path, name, frames, message):
    with pytest.raises(sherate.InputError, match=message):
        write_field(dataclasses.replace(counting(1, frames), blocks=None), tmp_path / name)
    assert not list(tmp_path.iterdir())


@SUFFIXES
@pytest.mark.parametrize(
    ("settings", "version"),
    [({}, 1), ({"reaction": "-u"}, 2), ({"correlation_length": 0.2, "boundary": "periodic"}, 2)],
)
def test_a_setting_that_format_1_lacks_needs_format_2(tmp_path, suffix, settings, version):
    path = tmp_path / f"a{suffix}"
    field = sherate.simulate("1", nx=8, frames=3, t_end=0.01, rng=1, out=path, **settings)
    with np.load(path) if suffix == ".npz" else xr.open_dataset(path) as file:
        assert (file["sherate_format"] if suffix == ".npz" else file.sherate_format) == version
    assert read_field(path).settings == field.settings


@SUFFIXES
def test_only_an_unchanged_file_of_the_same_origin_is_replaced(tmp_path, suffix):
    path, simulated = tmp_path / f"a{suffix}", sherate.stream("1", nx=8, frames=3, t_end=0.01, rng=1)

    def assert_refused(field, message="would be lost.*--overwrite", **options):
        before = path.read_bytes()
        with pytest.raises(sherate.InputError, match=message):
            write_field(field, path, **options)
        assert path.read_bytes() == before

    def edit(name, change):
        if suffix == ".npz":
            with np.load(path) as archive:
                arrays = dict(archive)
            np.savez(path, **arrays | {name: change(arrays)})
        else:
            dataset = xr.load_dataset(path)
            dataset.assign({name: change(dataset)}).to_netcdf(path)

    for _ in range(2):
        write_field(counting(1, 3), path)
    assert_refused(simulated)
    assert_refused(read_field(path), "is an input", overwrite=True)
    for name, change in ("u", lambda file: file["u"] + 1), ("mine", lambda file: file["u"]):
        write_field(simulated, path, overwrite=True)
        write_field(simulated, path)
        edit(name, change)
        assert_refused(simulated)
