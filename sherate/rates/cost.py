"""The estimated time of one simulated path, in seconds of one core.

The prices are constants, not timings, so that the default number of paths is the same on every machine.
"""

from sherate.simulation.refinement import Refinement

_PATH = 1.5e-3
_UPDATE = 1.2e-9
_RIESZ_NOISE = {1: 4e-9, 2: 5e-9, 3: 7e-9}
_PASS = 2e-9
_CALL = 3e-5


def path_seconds(refinement: Refinement, steps: int, *, solutions: int, passes: float, calls: int = 0) -> float:
    """The way to t0, then `steps` steps of some `solutions` on one noise, and some `passes` of NumPy over a frame."""
    equation = refinement.equation
    noise = 0 if equation.noise.independent else _RIESZ_NOISE[equation.dim]
    after = steps * (solutions * _UPDATE + noise) + passes * _PASS
    return _PATH + calls * _CALL + refinement.updates * (_UPDATE + noise) + refinement.sites * after
