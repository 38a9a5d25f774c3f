"""The estimated time of one simulated path, in seconds of one core.

The prices are constants, not timings, so that the default number of paths is the same on every machine. They were
fitted to CPU times; validation/benchmarks/test_study_cost.py compares them with the machine at hand.
"""

from contextlib import suppress

import numpy as np

from sherate.model.equation import Equation
from sherate.model.expression import Expression
from sherate.simulation.refinement import Refinement

_PATH, _LEG, _CALL = 6e-4, 1.2e-4, 1.6e-5  # Python's share: of a path, of each lattice on its way, of a call to step
_PASS = 2e-9  # of NumPy over one site
# For one update of one site:
_UPDATE = {1: 0.4e-9, 2: 0.8e-9, 3: 1.2e-9}  # by dimension
_COLOURED_NOISE = {1: 1.6e-9, 2: 1.0e-9, 3: 1.4e-9}
_FUNCTION = 0.3e-9  # each sin, exp or the like in sigma or the coefficients
_PYTHON_ON_ARRAYS, _PYTHON_ON_NUMBERS = 12e-9, 115e-9  # a sigma that is no formula
_FUNCTIONS = {"exp", "expm1", "log", "log1p", "sin", "cos", "tan", "arctan", "sinh", "cosh", "tanh"}


def path_seconds(refinement: Refinement, steps: int, *, solutions: int, passes: float, calls: int = 0) -> float:
    """The way to t0, then `steps` steps of some `solutions` on one noise, in some `calls`, with `passes` of NumPy."""
    equation = refinement.equation
    noise, update = 0 if equation.noise.independent else _COLOURED_NOISE[equation.dim], _update_seconds(equation)
    after = steps * (solutions * update + noise) + passes * _PASS
    python = _PATH + refinement.lattices * _LEG + calls * _CALL
    return python + refinement.updates * (update + noise) + refinement.sites * after


def _update_seconds(equation: Equation) -> float:
    sigma, operator = equation.sigma, equation.operator
    seconds = _UPDATE[equation.dim] + _FUNCTION * sum(
        _functions(one) for row in (*operator.a, operator.b) for one in row
    )
    if sigma.expression is not None:
        return seconds + _FUNCTION * _functions(sigma.expression)
    assert sigma.function is not None
    with suppress(Exception):  # whatever the user's function objects to, it will be called on one number at a time
        sigma.function(np.ones(2))
        return seconds + _PYTHON_ON_ARRAYS
    return seconds + _PYTHON_ON_NUMBERS


def _functions(formula: Expression) -> int:
    return (formula.operation in _FUNCTIONS) + sum(map(_functions, formula.operands))
