"""Published theorems on the law of du = a u_xx dt + sigma(u) dW and on its scheme, as tests of the simulator."""

import math
from itertools import pairwise

import numpy as np
from scipy.special import ndtr

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.field import Field
from sherate.model.sigma import as_sigma
from sherate.numerics.richardson import extrapolate
from sherate.paper.cross_checks import CrossCheck
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.paper.sampled import PATHS, Sampled, agrees, over_paths, seed_of
from sherate.simulation.ensemble import stream
from sherate.simulation.sheet import coarsen_noise

_COURANT = 0.25  # a dt / dx^2, the simulator's default
_DX, _T_END = 1 / 8, 0.25  # of the runs on a long line


def _long_line(sigma: str, a: float, run: Run, key: int, *, sites: int, frames: int | None = None) -> Field:
    """Paths from u0 = 1 on a long torus, with `frames` frames or else every step."""
    nx, dt = sites * (4 if run.full else 1), _COURANT * _DX**2 / a
    return stream(
        sigma,
        diffusivity=a,
        u0=1,
        boundary="periodic",
        nx=nx,
        length=nx * _DX,
        dt=dt,
        t_end=_T_END,
        frames=frames or round(_T_END / dt) + 1,
        paths=PATHS,
        rng=seed_of(run, key, round(100 * a)),
    )


@shared
def _scheme_variance(lam: float, a: float, dx: float) -> float:
    """Var u of the scheme for sigma = lam u and u0 = 1, with no sampling.

    With phi the factor by which a step multiplies a mode, the second moment after n steps is
    f(n) = 1 + lam^2 (dt / dx) sum over j < n of mean(phi^(2j)) f(n - 1 - j).
    """
    dt = _COURANT * dx**2 / a
    steps = round(_T_END / dt)
    modes = 8 * math.isqrt(steps)  # a torus far wider than heat spreads
    phi = 1 - 4 * _COURANT * np.sin((np.arange(modes) + 0.5) * math.pi / (2 * modes)) ** 2
    kernel, moments = lam**2 * dt / dx * np.vander(phi**2, steps, increasing=True).mean(0), np.ones(steps + 1)
    for n in range(1, steps + 1):
        moments[n] += kernel[:n] @ moments[n - 1 :: -1]
    return float(moments[-1] - 1)


@shared
def _simulated_variance(lam: float, a: float, run: Run) -> Array:
    field = _long_line(f"{lam}*u", a, run, 3, sites=2**17, frames=2)
    return over_paths(lambda path: [np.mean((block[-1] - 1) ** 2) for block in field.blocks(path)][-1], run)


@claim(
    "anderson-moment",
    title="The second moment of the Anderson model",
    place="Bertini and Cancrini 1995; Chen and Dalang 2015",
    group=Group.PUBLISHED,
    statement=r"For $\sigma = \lambda u$ and $u_0 = 1$, "
    r"$E u^2 = 2 \exp(\lambda^4 t / 8a)\, \Phi(\lambda^2 \sqrt{t / 4a})$. The scheme's error in it is of order $dx$.",
    method="The scheme's second moment obeys an exact recursion. That gives the order of its error, and the share by "
    "which the simulated lattice exceeds the recursion's own limit, which is divided out of the simulated variance.",
    covers="sigma = u with a = 0.5, and 1.25 u with a = 1; t = 1/4; white noise.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The simulated $E u^2$ is that of a $\lambda$ larger by 1%.", {"factor": 1.01}),
)
def anderson_moment(run: Run, *, factor: float = 1.0) -> Finding:
    def variance(lam: float, a: float) -> float:
        return float(2 * math.exp(lam**4 * _T_END / (8 * a)) * ndtr(lam**2 * math.sqrt(_T_END / (4 * a))) - 1)

    sampled, exact, cells = [], [], [_DX / 2, _DX / 4, _DX / 8]
    for lam, a in ((1.0, 0.5), (1.25, 1.0)):
        case, scheme = f"lambda = {lam:g}, a = {a:g}", [_scheme_variance(lam, a, dx) for dx in cells]
        limit = float(extrapolate(cells, scheme, [1, 2]))
        found = _simulated_variance(lam, a, run) * limit / _scheme_variance(lam, a, _DX)
        sampled.append(Sampled(case, "E u^2 - 1", found, variance(factor * lam, a)))
        orders = -np.diff(np.log2(abs(np.array(scheme) - variance(lam, a))))
        # Each allowance is what the last term of the extrapolation changed, which exceeds what it leaves.
        last_term = abs(limit - float(extrapolate(cells[1:], scheme[1:], [1])))
        order = float(extrapolate(cells[1:], orders, [1]))
        exact += [
            CrossCheck(case, "the scheme's E u^2 - 1 as dx -> 0", limit, variance(lam, a), last_term),
            CrossCheck(case, "the order of the scheme's error", order, 1.0, abs(order - orders[-1])),
        ]
    return agrees(sampled, exact)


_WIDTHS = np.array([4, 8, 16])  # 2R
_SEED_KEYS = {"u": 5, "0.5+1/(1+u**2)": 18}  # each sigma has its own noise


@shared
def _integral_moments(sigma: str, run: Run) -> Array:
    """[path left out, 1 + power, width]: int E sigma^2 ds, then four moments of the integral of u - 1."""
    field, function = _long_line(sigma, 0.5, run, _SEED_KEYS[sigma], sites=2**18), as_sigma(sigma)

    def measure(path: int) -> Array:
        levels: list[float] = []
        for block in field.blocks(path):
            levels += list(np.mean(function(block[:, ::16]) ** 2, 1))
        pieces = (block[-1] - 1).reshape(-1, round(1 / _DX)).sum(1) * _DX  # over unit lengths
        integrals = np.array([sum(np.roll(pieces, shift) for shift in range(width)) for width in _WIDTHS])
        squares = integrals**2
        powers = np.mean([integrals, squares, squares * integrals, squares**2], axis=-1)
        return np.array([np.full(len(_WIDTHS), sum(levels[:-1]) * field.dt), *powers])

    return over_paths(measure, run)


@claim(
    "spatial-clt",
    title="The central limit theorem in space",
    place="Huang, Nualart and Viitasaari 2020",
    group=Group.PUBLISHED,
    statement=r"If $u_0 = 1$ and $\sigma(1) \ne 0$, the integral of $u - 1$ over $[-R, R]$ is asymptotically normal "
    r"as $R \to \infty$, with the variance $2R \int_0^t E \sigma^2(u)\, ds$.",
    method=r"The mean, variance, skewness and kurtosis of simulated integrals for $2R = 4, 8, 16$, extrapolated in "
    r"$1/R$. The integral of $E \sigma^2(u)$ is a sum over the same paths' steps, so the lattice adds no bias.",
    covers="sigma = u and 0.5+1/(1+u**2); a = 1/2, t = 1/4; white noise. Normality is tested through four moments.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The variance is 4% larger.", {"factor": 1.04}),
)
def spatial_clt(run: Run, *, factor: float = 1.0) -> Finding:
    sampled = []
    for sigma in _SEED_KEYS:
        level, mean, second, third, fourth = _integral_moments(sigma, run).transpose(1, 2, 0)
        # Each cumulant is linear in R, apart from a term that is exponentially small. That fixes the powers of 1 / R.
        variance = extrapolate(1 / _WIDTHS[:2], (second / level / _WIDTHS[:, None])[:2], [1])
        sampled += [
            Sampled(f"sigma = {sigma}", quantity, left_out, expected)
            for quantity, left_out, expected in (
                ("the mean over the standard deviation", mean[0] / np.sqrt(second[0]), 0.0),
                ("the variance over 2R int E sigma^2", variance, factor),
                ("the skewness", extrapolate(1 / _WIDTHS, third / second**1.5, [0.5, 1.5]), 0.0),
                ("the kurtosis", extrapolate(1 / _WIDTHS, fourth / second**2, [1, 2]), 3.0),
            )
        ]
    return agrees(sampled)


_STRONG_SIGMA = "1+0.5*sin(u)"
_STRONG_CELLS = [1 / 256, 1 / 128, 1 / 64, 1 / 32]
_STRONG_TIME = 1 / 64


@shared
def _strong_errors(run: Run) -> Array:
    """[path left out, pair]: the mean square distance of each grid from the one twice as fine, on one Brownian sheet.

    The fine field is averaged over each coarse cell. Its value at a point would differ by sqrt(dx) from mere roughness.
    """
    length, steps = 4, round(_STRONG_TIME / (_COURANT * _STRONG_CELLS[0] ** 2 / 0.5))

    def one_sheet(rng: np.random.Generator) -> list[float]:
        sheets, runs = [rng.standard_normal((1, steps, round(length / _STRONG_CELLS[0])))], []
        for _ in _STRONG_CELLS[1:]:
            sheets.append(coarsen_noise(sheets[-1], boundary="periodic"))
        for z in sheets:
            frames = min(z.shape[1], steps // 16) + 1
            field = stream(
                _STRONG_SIGMA,
                u0=0,
                boundary="periodic",
                nx=z.shape[2],
                length=length,
                t_end=_STRONG_TIME,
                frames=frames,
                noise=z,
            )
            runs.append(field.load(threads=1)[0])
        squares = []
        for fine, coarse in pairwise(runs):
            fine = fine[:: (len(fine) - 1) // (len(coarse) - 1)]
            distance = (fine[:, ::2] + fine[:, 1::2]) / 2 - coarse
            squares.append(float(np.mean(distance[len(distance) // 4 :] ** 2)))
        return squares

    def measure(path: int) -> Array:
        rng = np.random.default_rng(seed_of(run, 0, path))
        return np.asarray(np.mean([one_sheet(rng) for _ in range(8 if run.full else 3)], axis=0))

    return over_paths(measure, run)


@claim(
    "strong-order",
    title="The scheme's strong order",
    place="Gyongy 1999; Davie and Gaines 2001",
    group=Group.PUBLISHED,
    statement=r"With $dt$ proportional to $dx^2$, the scheme's root mean square error is of order $dx^{1/2}$, "
    "and no smaller.",
    method="Four grids are driven by one Brownian sheet, and each is compared with the one twice as fine. The two "
    "local slopes of these distances are extrapolated to $dx = 0$.",
    covers=f"sigma = {_STRONG_SIGMA}; a = 1/2; white noise; dx from 1/32 to 1/256. Only this scheme, not every scheme.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The order is 0.56.", {"order": 0.56}),
)
def strong_order(run: Run, *, order: float = 0.5) -> Finding:
    slopes = np.diff(np.log2(_strong_errors(run)), axis=1).T / 2
    found = extrapolate(_STRONG_CELLS[1:3], slopes, [1])
    return agrees([Sampled(f"sigma = {_STRONG_SIGMA}", "the order", found, order)])
