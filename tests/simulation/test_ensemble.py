import gc
import math
import multiprocessing
import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from sherate import BlowUpError, InputError, simulate, stream

SMALL = {"nx": 20, "t_end": 0.02, "rng": 5}


@pytest.mark.parametrize("model", [{}, {"beta": 0.5, "dim": 2}])
def test_a_path_depends_on_the_seed_and_its_number_alone(model):
    many = simulate("sigma3", paths=5, threads=2, **SMALL, **model).u
    np.testing.assert_array_equal(many[:3], simulate("sigma3", paths=3, threads=1, **SMALL, **model).u)
    assert not np.array_equal(many[0], many[1])
    assert not np.array_equal(many[0], simulate("sigma3", **SMALL | {"rng": 6}, **model).u[0])


@pytest.mark.parametrize("boundary", ["dirichlet", "neumann", "periodic"])
@pytest.mark.parametrize(
    ("nx", "model"),
    [
        (20_000, {"reaction": "sin(x*t)-u"}),
        (330, {"dim": 2, "correlation_length": 0, "diffusivity": "0.5, 0.2; 0.2, 0.5"}),
        (70, {"dim": 3, "correlation_length": 0}),
        (260, {"dim": 2, "beta": 0.5}),
    ],
    ids=str,
)
def test_threads_that_share_one_path_keep_its_bits(nx, model, boundary):
    steps = {1: 4000, 2: 60, 3: 12}[model.get("dim", 1)]
    run = {"nx": nx, "boundary": boundary, "t_end": steps / (2 * model.get("dim", 1) * nx**2), "frames": 4, "rng": 0}
    alone = simulate("sigma3", threads=1, **run, **model).u
    np.testing.assert_array_equal(simulate("sigma3", threads=3, **run, **model).u, alone)


def test_short_paths_taken_together_are_those_taken_singly():
    run = SMALL | {"paths": 9, "frames": 4, "stride": 2, "drift": "t", "dtype": "float32"}
    np.testing.assert_array_equal(simulate("sigma3", threads=2, **run).u, stream("sigma3", **run).u)


def test_the_blocks_of_a_stream_can_be_pickled():
    field = stream("sigma3", beta=0.5, reaction="-u", paths=2, **SMALL)
    expected = field.u[1]
    np.testing.assert_array_equal(next(pickle.loads(pickle.dumps(field.blocks))(1)), expected)


@pytest.mark.parametrize("model", [{}, {"beta": 0.5}, {"reaction": "sin(1e3*t)", "dt": 2**-19}])
def test_kept_frames_and_sites_are_those_of_the_full_run(model):
    settings = {"nx": 512, "t_end": 2**-9, "rng": 0} | model
    full = simulate("sigma3", frames=1025, **settings).u
    np.testing.assert_array_equal(simulate("sigma3", frames=5, stride=4, **settings).u, full[:, ::256, ::4])


@pytest.mark.parametrize(
    "model",
    [{}, {"beta": 0.5}, {"beta": 0.5, "nx": 34, "boundary": "periodic"}, {"correlation_length": 0.2, "reaction": "-u"}],
    ids=str,
)
def test_a_path_frees_its_buffers_without_the_garbage_collector(model):
    field = stream("sigma3", **SMALL | model)
    list(field.blocks(0))  # compiling makes cycles, once
    gc.collect()
    gc.disable()
    try:
        list(field.blocks(0))
        list(stream(**field.settings).blocks(0))
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_memory_does_not_grow_with_the_run():
    field = stream("sigma3", t_end=1 / 8, frames=2**16 + 1, rng=0)
    tracemalloc.start()
    assert sum(len(block) for block in field.blocks(0)) == field.frames
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # the frames come to 270 MB


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda u: 0.1, "0.1"),
        (lambda u: 1 + np.sin(u) ** 2, "1+sin(u)**2"),
        (lambda u: 1 + math.sin(u) ** 2, "1+sin(u)**2"),
        (lambda u: np.where(u > 3, u, 3), "max(u, 3)"),
        (lambda u: u if u > 3 else 3, "max(u, 3)"),
    ],
)
def test_a_function_gives_the_path_of_its_formula(function, formula):
    np.testing.assert_allclose(simulate(function, **SMALL).u, simulate(formula, **SMALL).u, atol=1e-13)


def test_a_changed_closure_is_not_stale():
    level = 1.0
    sigma = lambda u: level + 0 * u  # noqa: E731
    first = simulate(sigma, u0=0, **SMALL).u
    level = 3.0
    np.testing.assert_allclose(simulate(sigma, u0=0, **SMALL).u, 3 * first, atol=1e-13)


def last_value(seed):
    return simulate("sigma3", paths=4, threads=2, **SMALL | {"rng": seed}).u[-1, -1, 5]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_fork_after_threads_works():
    context, expected = multiprocessing.get_context("fork"), last_value(1)
    found = context.Value("d")
    child = context.Process(target=lambda: setattr(found, "value", last_value(1)))
    child.start()
    child.join(60)
    assert found.value == expected


def in_another_process(cache, sigma="1+u*u/50", **environment):
    code = f"import sherate; print(sherate.simulate({sigma!r}, **{SMALL}).u[0, -1, 5])"
    environment = os.environ | {"SHERATE_CACHE": str(cache)} | environment
    return float(subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True).stdout)


def test_the_cache_hits_and_survives_damage(tmp_path):
    first = in_another_process(tmp_path)
    (kernel,) = tmp_path.iterdir()
    written = kernel.stat().st_mtime_ns
    assert in_another_process(tmp_path) == first
    assert [path.stat().st_mtime_ns for path in tmp_path.iterdir()] == [written]
    assert in_another_process(tmp_path, "1+u*u/60") != first
    (other,) = set(tmp_path.iterdir()) - {kernel}
    kernel.write_bytes(other.read_bytes())
    assert in_another_process(tmp_path) == first
    kernel.write_bytes(kernel.read_bytes()[:-99] + bytes(99))
    assert in_another_process(tmp_path) == first
    assert in_another_process(kernel / "not a folder") == first


def test_numba_may_be_switched_off():
    code = "from sherate.numerics.jit import kernel; assert kernel(lambda x: 2 * x)(3) == 6"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)


def test_a_cpu_without_avx2_gives_the_same_path(tmp_path):
    plain = in_another_process(tmp_path, "sigma3", NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert plain == pytest.approx(simulate("sigma3", **SMALL).u[0, -1, 5], abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"nx": 10, "dt": 0.0101}, "largest stable step is 0.01"),
        ({"diffusivity": "x-0.25"}, "not uniformly elliptic.* x = 0,"),
        ({"diffusivity": "1, 2; 2, 1", "dim": 2, "beta": 0.5}, "least eigenvalue is -1"),
        ({"diffusivity": "1-2*t"}, "t = 1"),
        ({"nx": 16384, "length": 1000, "diffusivity": "0.5-0.6*sin(8*pi*t)^2*cos(x)^2"}, "not uniformly elliptic"),
        ({"nx": 10, "drift": 100}, "drift is too strong"),
        ({"nx": 10**9}, "too many for memory"),
        ({"nx": 10**6}, "past the limit"),
        ({"paths": 10**5}, "GB of memory"),
        ({"correlation_length": 1e20}, "at most 10000 cells"),
        ({"dtype": "int32"}, "Unknown dtype"),
        ({"u0": "log(x-1)"}, "u0 is not finite"),
        ({"boundary": "periodc"}, "did you mean 'periodic'"),
        ({"t_end": math.nan}, "finite number"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(InputError, match=cause):
        simulate(1, **settings)


@pytest.mark.parametrize(("sigma", "remedy"), [("u**4", "grows no faster"), ("sqrt(u)", "defined for every u")])
def test_a_blow_up_names_its_time_and_place(sigma, remedy):
    with pytest.raises(BlowUpError, match=rf"at t = [0-9.e-]+, x = [0-9.]+, .*{remedy}"):
        simulate(sigma, nx=32, paths=4, threads=1, rng=0)
