"""sigma as the kernel computes it, against NumPy's."""

import numpy as np
import pytest

from sherate.model.expression import OPERATIONS
from sherate.model.formula import FUNCTIONS, parse
from sherate.model.sigma import TABLE_1
from sherate.simulation._jit.lowering import lower
from sherate.simulation._jit.machine_code import Arguments, Compiled
from sherate.simulation._jit.simd import DOUBLE, SINGLE, Routine

ONE_ARGUMENT = sorted(
    {name for name in FUNCTIONS.values() if OPERATIONS[name].nin == 1} - {"absolute", "tan"} | {"abs"}
)
FORMULAS = [
    *(f"{name}(u)" for name in ONE_ARGUMENT),
    *(f"{name}(u - 273)" for name in ("exp", "tanh", "arctan", "sinh", "expm1")),
    *list(TABLE_1.values())[2:],
    *("tan(sin(u))", "u**2", "u**-3", "abs(u)**0.7", "abs(u)**1.5", "2**u", "(1+u*u)**sin(u)", "min(u, 1, 2*u)"),
    *("max(u, 273)", "0.5+1/(1+u**2)", "sin(100*sin(u))", "exp(5*sin(u))", "1e6*(exp(1e-6*sin(u))-1)", "cos(1000*u)"),
    *("sqrt(1.0001+sin(u))", "log(1+u*u)", "1/(1.001+cos(u))", "tanh(u)-tanh(1.0001*u)", "log1p(1e-9*u)"),
]


def compiled(formula, kind):
    routine = Routine(["u", "out", "size"])
    with routine.loop(routine["size"], 16) as index:
        values = {"u": routine.load(routine["u"], index, kind, 16)}
        routine.store(lower(parse(formula, ["u"], "sigma"), values, kind).to(kind), routine["out"], index)
    arguments = Arguments(Compiled(routine))

    def call(u):
        out = np.empty(u.size, kind)
        arguments.set(u=u.astype(kind), out=out, size=u.size).call()
        return out

    return call


@pytest.mark.parametrize("formula", FORMULAS)
def test_float64_is_within_1e_6_of_the_typical_size(formula):
    function = compiled(formula, DOUBLE)
    for centre, width in ((0, 1), (3, 3), (-4, 2), (273, 2)):
        u = np.linspace(centre - width, centre + width, 4096)
        expected, found = parse(formula, ["u"], "sigma")(u=u), function(u)
        known = np.isfinite(expected)
        np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
        if known.any():
            typical = np.maximum(np.mean(abs(expected[known])), abs(expected[known]))
            assert np.all(abs(found[known] - expected[known]) <= 1e-6 * typical + 1e-15)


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
    np.testing.assert_allclose(compiled(formula, DOUBLE)(u), parse(formula, ["u"], "sigma")(u=u), rtol=1e-6)
