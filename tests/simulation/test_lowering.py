"""sigma as the kernel computes it, against NumPy's."""

import numpy as np
import pytest

from sherate.model.expression import OPERATIONS
from sherate.model.formula import FUNCTIONS, parse
from sherate.model.sigma import TABLE_1
from sherate.simulation._jit.lowering import lower
from sherate.simulation._jit.machine_code import Arguments, Compiled
from sherate.simulation._jit.routine import Routine
from sherate.simulation._jit.simd import DOUBLE, SINGLE

ONE_ARGUMENT = sorted({name for name in FUNCTIONS.values() if OPERATIONS[name].nin == 1} - {"absolute"} | {"abs"})
FORMULAS = [
    *(f"{name}(u)" for name in ONE_ARGUMENT),
    *(f"{name}(u - 273)" for name in ("exp", "tanh", "arctan", "sinh", "expm1")),
    *list(TABLE_1.values())[2:],
    *("tan(sin(u))", "u**2", "u**-3", "abs(u)**1.5", "2**sin(u)", "min(u, 1, 2*u)"),
    *("max(u, 273)", "0.5+1/(1+u**2)", "cos(1000*u)", "sin(1e9*u)", "log(2+u*u)", "log1p(1e-9*u)", "u/49"),
]
EPS = np.finfo(float).eps


def compiled(formula, kind):
    routine = Routine()
    with routine.loop(routine.count("size"), 16) as index:
        values = {"u": (routine.array("u", kind) + index).load(16)}
        (routine.array("out", kind) + index).store(lower(parse(formula, ["u"], "sigma"), values))
    arguments = Arguments(Compiled(routine))

    def call(u):
        out = np.empty(u.size, kind)
        arguments.set(u=u.astype(kind), out=out, size=u.size).call()
        return out

    return call


@pytest.mark.parametrize("formula", FORMULAS)
def test_float64_is_within_a_few_roundings(formula):
    u = np.concatenate([np.linspace(c - w, c + w, 4096) for c, w in ((0, 1e-5), (0, 1), (3, 3), (-4, 2), (273, 2))])
    np.testing.assert_allclose(compiled(formula, DOUBLE)(u), parse(formula, ["u"], "sigma")(u=u), rtol=6 * EPS)


@pytest.mark.parametrize(
    ("formula", "u"),
    [
        ("exp(u)", [709.7, 709.8, -708.5, -720, -745.1, -746]),
        ("log(u)", [5e-324, 1e-310, 1e-300, 1.7e308, 1 + EPS, 1 - EPS]),
        ("sin(u)", np.pi * np.arange(16)),
        ("cos(u)", np.pi * (np.arange(16) + 0.5)),
        ("(-2)**u", [-3, 0, 1, 2, 0.5]),
        ("u**u", [0, -1, -2, 1]),
    ],
)
def test_float64_at_the_ends_of_its_range(formula, u):
    u = np.resize(np.asarray(u, float), 16)
    expected = parse(formula, ["u"], "sigma")(u=u)
    np.testing.assert_allclose(
        compiled(formula, DOUBLE)(u), expected, rtol=4 * EPS, atol=1e-31 if formula == "cos(u)" else 1e-323
    )


@pytest.mark.parametrize("formula", ["abs(u)**0.7", "(1+u*u)**sin(u)", "2**u"])
def test_a_power_is_within_a_few_roundings_of_its_exponent(formula):
    u = np.geomspace(1e-8, 300, 4096)
    expected = parse(formula, ["u"], "sigma")(u=u)
    assert np.all(abs(compiled(formula, DOUBLE)(u) / expected - 1) < 3 * EPS * (1 + abs(np.log(expected))))


def test_a_sine_never_passes_1():
    u = np.r_[np.pi / 2 + 1e-9 * np.arange(-512, 512), np.geomspace(1e10, 1e300, 1024)]
    assert abs(compiled("sin(u)", DOUBLE)(u)).max() <= 1


@pytest.mark.parametrize(
    "wrong",
    [{"size": 16.0}, {"size": "16"}, {"x": np.zeros(1)}, {"u": 0}, {"u": np.zeros(16, "f4")}, {"u": np.zeros(32)[::2]}],
    ids=str,
)
def test_an_argument_of_the_wrong_type_raises(wrong):
    routine = Routine()
    (routine.array("u", DOUBLE) + routine.count("size")).store(routine.real("x"))
    arguments, u = Arguments(Compiled(routine)), np.zeros(2)
    with pytest.raises(TypeError, match="must be"):
        arguments.set(**wrong)
    with pytest.raises(TypeError, match="no value was given for x"):
        arguments.set(u=u, size=1).call()
    arguments.set(x=3).call()  # a whole number is a real number
    assert u.tolist() == [0, 3]


@pytest.mark.parametrize(
    "formula", [TABLE_1["sigma3"], "tanh(u)", "log(1+u*u)", "abs(u)**0.7", "arctan(u)", "tan(u/5)"]
)
def test_float32_is_within_1e_5(formula):
    u = np.linspace(-2, 6, 4096).astype(np.float32)
    expected = parse(formula, ["u"], "sigma")(u=u)
    assert np.max(abs(compiled(formula, SINGLE)(u) - expected)) < 1e-5 * np.mean(abs(expected))


@pytest.mark.parametrize("formula", ["exp(u)", "log(u)", "tanh(u)", "min(u, 1)", "max(1, u)", "sqrt(u)", "arctan(u)"])
def test_nan_and_infinity_come_through(formula):
    u = np.resize([np.nan, np.inf, -np.inf, 0.0, 1e300, -1e300], 16)
    np.testing.assert_allclose(compiled(formula, DOUBLE)(u), parse(formula, ["u"], "sigma")(u=u), rtol=4 * EPS)
