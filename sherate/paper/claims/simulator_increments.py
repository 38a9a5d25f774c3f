"""The simulator's increments have the law that the equation gives them: no larger and no smaller.

One step of the scheme (12) is u' = u + dt S u + sigma(u) sqrt(dt) w, where w is the noise averaged over cells. From a
stored path, w is recovered with the stencil of `sherate.paper.independent`. In units of its own standard deviation it
is called z. Each z should be standard normal, correlated in space as gamma says, and independent of the past.
"""

import dataclasses
import math

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.model import Model
from sherate.paper.cross_checks import CrossCheck, cross_checked
from sherate.paper.independent import cell_covariance, space_part
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.paper.rate_cases import KINKED, MATRIX, SMOOTH
from sherate.simulation.ensemble import stream

_STANDARD_ERRORS = 5.0  # a sound simulator then fails one of the 45 sampled comparisons in 3 runs of 1e5
_VALUES = 2**20  # in each path, which gives the variance of white noise to 0.14%
_SITES, _DX = {1: 64, 2: 16}, 1 / 16  # along each side, by dimension
_DT = 0.2 * _DX**2  # stable for each setting
_LAGS: dict[int, list[tuple[int, ...]]] = {1: [(1,), (2,), (8,)], 2: [(1, 0), (0, 2), (3, 3)]}  # in cells
_ROUNDING = 1e-9
_SETTINGS = (
    ("white noise, smooth sigma", Model(SMOOTH), "periodic"),
    ("white noise, kinked sigma, a = 0.8, b = 1", Model(KINKED, diffusivity=0.8, drift=1), "dirichlet"),
    ("beta = 0.5, d = 1, smooth sigma", Model(SMOOTH, beta=0.5), "periodic"),
    (
        "beta = 0.2, d = 1, kinked sigma, variable a, b",
        Model(KINKED, beta=0.2, diffusivity="0.5+0.2*sin(3*x+t)", drift="cos(x)"),
        "neumann",
    ),
    ("beta = 0.8, d = 2, smooth sigma, matrix a, b", Model(SMOOTH, beta=0.8, dim=2, **MATRIX), "dirichlet"),
)


def _steps(model: Model, boundary: str, count: int, seed: int) -> tuple[Array, Array, Array]:
    """Return (u' - u) / dt, u and S u as [step, x, ...], at the inner sites of one path."""
    nx, u0 = _SITES[model.dim], "1+sin(3*x)" if model.dim == 1 else "1+sin(3*x-2*y)"
    field = stream(
        model, nx=nx, length=nx * _DX, t_end=count * _DT, dt=_DT, frames=count + 1, u0=u0, boundary=boundary, rng=seed
    )
    path = field.load(1)[0]

    def frames(x: Array, _: Array | float) -> Array:
        """The path as a function of x for the stencil. It gives every step at once, so it ignores the time."""
        sites = np.rint((x - field.x[0]) / _DX).astype(int)
        return np.asarray(path[(slice(-1), *np.moveaxis(sites, -1, 0))])

    inner = np.stack(np.meshgrid(*[axis[1:-1] for axis in field.axes], indexing="ij"), -1)
    times = _DT * np.arange(count).reshape(-1, *[1] * model.dim)
    u, following = frames(inner, times), path[(slice(1, None), *[slice(1, -1)] * model.dim)]
    return (following - u) / _DT, u, space_part(frames, model.operator, _DX, "centred")(inner, times)


def _noiseless_check(name: str, model: Model, boundary: str) -> CrossCheck:
    change, _, drift = _steps(model.replace(sigma=0), boundary, 64, 0)
    return CrossCheck(name, "without noise, the largest |(u' - u) / dt - S u|", abs(change - drift).max(), 0, _ROUNDING)


def _checks(name: str, model: Model, boundary: str, seed: int) -> list[CrossCheck]:
    change, u, drift = _steps(model, boundary, _VALUES // _SITES[model.dim] ** model.dim, seed)
    beta, dim = model.arguments["beta"], model.dim
    variance = cell_covariance(beta, (0,) * dim, _DX)
    z = (change - drift) / model.sigma(u) * math.sqrt(_DT / variance)

    def check(quantity: str, values: Array, expected: float) -> CrossCheck:
        means = values.reshape(len(values), -1).mean(1)  # those of distinct steps are uncorrelated
        allowance = _STANDARD_ERRORS * means.std(ddof=1) / math.sqrt(len(means))
        return CrossCheck(name, quantity, means.mean(), expected, allowance)

    def across(lag: tuple[int, ...]) -> CrossCheck:
        """z and z' are the noise of one step, at two sites that are `lag` cells apart."""
        ahead = z[(..., *[slice(cells, None) for cells in lag])]
        behind = z[(..., *[slice(-cells or None) for cells in lag])]
        expected = 2 - 2 * cell_covariance(beta, lag, _DX) / variance
        return check(f"E (z - z')^2 at a lag of {', '.join(map(str, lag))} cells", (ahead - behind) ** 2, expected)

    return [
        check("E z^2", z**2, 1.0),
        *map(across, _LAGS[dim]),
        check("E z^4", (z**2) ** 2, 3.0),
        check("E z", z, 0.0),
        check("E z z' for consecutive steps", z[1:] * z[:-1], 0.0),
        check("E z u, which is 0 for the Ito integral", z * u / u.std(), 0.0),
        check("E z S u, which is 0 if the drift is S u", z * drift / drift.std(), 0.0),
        _noiseless_check(name, model, boundary),
    ]


@shared
def increment_checks(seed: int, white: bool) -> list[CrossCheck]:
    """The comparisons for white noise, or those for Riesz noise."""
    chosen = [setting for setting in _SETTINGS if setting[1].noise.independent == white]
    return [check for setting in chosen for check in _checks(*setting, seed)]


@claim(
    "simulator-increments",
    title="Our simulator's increments have the right law",
    place="A check of sherate against (1) and (12)",
    statement=r"Each step of the simulator, less its drift and divided by $\sigma(u)$ from before the step, is centred "
    r"Gaussian noise with the covariance $\gamma$ averaged over cells, and is independent of the past.",
    method=r"Every step of a path is stored, and the noise $z$ is recovered from it with a second implementation of "
    r"the stencil. Its moments are compared from both sides with those that a separate quadrature of $\gamma$ gives. "
    f"The allowance is {_STANDARD_ERRORS:g} standard errors. Without noise, each step must be right to rounding.",
    covers="A million values of z in each of five models: white and Riesz noise; d = 1 and 2; smooth and kinked "
    "sigma; each boundary; a drift, variable coefficients and an off-diagonal a.",
    recorded=Verdict.CONSISTENT,
    group=Group.OURS,
    perturbed=Variant("The moments are 1.5% higher.", {"factor": 1.015}),
)
def simulator_increments(run: Run, *, factor: float = 1.0) -> Finding:
    checks = increment_checks(run.seed, True) + increment_checks(run.seed, False)
    finding = cross_checked(checks, "Moments of the noise z, as recovered from the simulated field.", factor=factor)
    white = f"For white noise the variance is {checks[0].found:.4f} ± {checks[0].allowance:.4f} of the equation's."
    return dataclasses.replace(finding, summary=f"{finding.summary} {white}")
