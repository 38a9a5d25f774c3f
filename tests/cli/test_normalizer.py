import json

import numpy as np
import pytest

from sherate._util.errors import InputError
from sherate.theory.normalizers import fundamental_solution, initial_term, normalizer


def test_json(cli):
    done = cli("normalizer", "--h", "2/512", "--eps", "2^-5", "--dim", 1, "--form", "bessel", "--json")
    result = json.loads(done.stdout)
    assert result["m_sq"] == pytest.approx(0.0018578439777288823, rel=1e-14)
    assert 0 < result["error"] < 1e-16
    assert result["method"] == "bessel"


def test_every_option_reaches_the_function(cli):
    case = {"h": 0.5, "eps": 0.25, "beta": 0.5, "normalizer": "exact", "t0": 0.125, "stencil": "centred"}
    for more in ({"diffusivity": "1 + sin(x)/4", "drift": 1, "x0": 1, "t0": 0}, {"digits": 25, "dim": 3}):
        done = cli("normalizer", *(f"--{name}={value}" for name, value in (case | more).items()))
        expected = normalizer(**(case | more))
        assert done.stdout.startswith(f"m^2 = {expected.decimal or expected.m_sq} ")


def test_bad_input_is_one_line(cli):
    done = cli("normalizer", "--h", 0.5, "--eps", 0.1, "--json")
    assert (done.returncode, json.loads(done.stdout)["status"], done.stderr.count("\n")) == (2, 2, 1)
    assert "eps >= h^2" in done.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h": 0}, "h is 0"),
        ({"h": "nan"}, "unknown name"),
        ({"h": float("nan")}, "finite"),
        ({"eps": "0,1"}, "comma"),
        ({"beta": 1}, "0 < beta < 1"),
        ({"beta": 1e-300}, "beta is"),
        ({"dim": 2}, "White noise"),
        ({"dim": 4, "beta": 0.5}, "dim is 4"),
        ({"t0": -1}, "t0 is"),
        ({"form": "besel"}, "bessel"),
        ({"normalizer": "best"}, "Unknown normalizer"),
        ({"stencil": "back"}, "Unknown stencil"),
        ({"digits": 10**6}, "digits is"),
        ({"digits": 20, "drift": 1}, "closed form"),
        ({"digits": 20, "normalizer": "exact", "dim": 2, "beta": 0.5}, "dimension 2"),
        ({"h": "2^-100", "eps": "2^-200", "dim": 3, "beta": 0.5}, "give digits"),
        ({"digits": 20, "h": "1e20 - 0.4 - 1e20 + 0.1"}, "changes with the precision"),
        ({"x0": "1, 2"}, "x0 is"),
        ({"diffusivity": -1}, "diffusivity is"),
        ({"diffusivity": "x"}, "not uniformly elliptic"),
        ({"diffusivity": "0.3 - t"}, "not uniformly elliptic"),
        ({"diffusivity": "x", "normalizer": "simple"}, "not uniformly elliptic"),
        ({"drift": "1e4*x"}, "too fast with distance"),
        ({"h": 1e-9, "diffusivity": "1 + sin(x)/2"}, "too large a lattice"),
        ({"h": 1e-5, "eps": 1e-4, "drift": 1, "normalizer": "exact"}, "too large a lattice"),
    ],
    ids=str,
)
def test_refusals(change, message):
    with pytest.raises(InputError, match=message):
        normalizer(**{"h": 0.1, "eps": 0.2, **change})


def test_eps_may_equal_h_squared_up_to_rounding():
    assert normalizer(0.1, 0.01).m_sq == pytest.approx(normalizer("0.1", "0.01", digits=17).m_sq, rel=1e-14)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fundamental_solution(0, 0.5, 0, 0.5),
        lambda: fundamental_solution(0, 1, [np.nan]),
        lambda: fundamental_solution(0, 1, "z"),
        lambda: fundamental_solution(0, 1, [1, 2, 3], dim=2),
        lambda: fundamental_solution(0, 1, 0, diffusivity=-1),
        lambda: initial_term("log(x)", 0.1, 0.2),
        lambda: initial_term("sin(x)", "2^-60", 0.2),
    ],
)
def test_refusals_of_the_other_functions(call):
    with pytest.raises(InputError):
        call()
