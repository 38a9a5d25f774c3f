"""Published theorems on the increments of du = a u_xx dt + sigma(u) dW, as tests of the simulator.

D(m, n) is the variance of an increment of the theta scheme over m cells and n steps, and c = a dt / dx^2.
The simulator is the explicit scheme, theta = 0. The theorems for the continuum are about lags of many cells. At a short
lag the lattice adds a known share, which is divided out: the share compares D with its own growth at long lags, and so
does not use the theorem's constant.
"""

import math
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.sigma import as_sigma
from sherate.numerics.richardson import extrapolate
from sherate.paper.cross_checks import CrossCheck
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.paper.sampled import PATHS, Sampled, agrees, over_paths, seed_of
from sherate.paper.scheme_increments import increment_variance
from sherate.simulation.ensemble import stream

_LONG_LAG = 2**16  # steps; the lattice then adds under 0.3% to D
_SIGMA = "1+0.5*sin(u)"
_PERIOD = 4  # of u0 = 1.5 sin(2 pi x / period), so that sigma^2 is near 2 on one half of it and near 1/2 on the other
_HALVES = ("u0 > 0", "u0 < 0")
_TWO_GRIDS = (
    r"Two grids are extrapolated to $dx = 0$, which removes the first-order effect of the start and of the "
    r"change of $\sigma$ within an increment."
)
_COVERS = f"sigma = {_SIGMA}, on two intervals where sigma^2 differs threefold; white noise; "


def _space_share(c: float, cells: int) -> float:
    """D(m, 0) / m over its limit. At long lags D is linear in m, so a difference gives the limit."""
    long = math.isqrt(_LONG_LAG)
    limit = (increment_variance(c, cells=2 * long) - increment_variance(c, cells=long)) / long
    return increment_variance(c, cells=cells) / cells / limit


def _time_share(c: float, steps: int) -> float:
    """D(0, n) / sqrt(n) over its limit. At long lags D is linear in sqrt(n)."""
    growth = increment_variance(c, steps=4 * _LONG_LAG) - increment_variance(c, steps=_LONG_LAG)
    return increment_variance(c, steps=steps) / math.sqrt(steps) / (growth / math.sqrt(_LONG_LAG))


@dataclass(frozen=True)
class _Design:
    """Increments over `cells` cells and over `lag` steps, in a run of `steps` steps on `periods` periods of u0."""

    a: float
    c: float
    cells: int
    lag: int
    steps: int
    periods: int

    def __str__(self) -> str:
        return f"a = {self.a:g}, c = {self.c:g}"


_LONG_INCREMENTS = _Design(a=0.8, c=0.25, cells=4, lag=16, steps=4096, periods=6)
_SINGLE_INCREMENTS = [_Design(a, c, 1, 1, 512, 1) for a, c in ((0.5, 0.25), (0.8, 0.1), (0.5, 0.4))]


def _variations_on(design: _Design, run: Run, coarsening: int) -> Array:
    """[path left out, kind, half]: the squares in space over int sigma^2 dx; the fourth powers in time over
    int sigma^4 dt. The first quarter of the run is left out, because u0 is smooth."""
    refinement = (2 if run.full else 1) / coarsening
    per_period, periods = round(256 * _PERIOD * refinement), design.periods * coarsening**2
    dx, steps = _PERIOD / per_period, round(design.steps * refinement**2)
    dt, sigma = design.c * dx**2 / design.a, as_sigma(_SIGMA)
    field = stream(
        _SIGMA,
        diffusivity=design.a,
        u0=f"1.5*sin(2*pi*x/{_PERIOD})",
        boundary="periodic",
        nx=per_period * periods,
        length=_PERIOD * periods,
        dt=dt,
        t_end=steps * dt,
        frames=steps // design.lag + 1,
        paths=PATHS,
        rng=seed_of(run, 1, coarsening, design.lag, round(100 * design.c)),
    )

    def by_half(values: Array) -> Array:
        return np.asarray(values.mean(0).reshape(periods, 2, -1).mean((0, 2)))

    def measure(path: int) -> Array:
        # sums[increments or sigma, in space or in time, half]. Each block of frames is joined to the frame before it.
        sums, before, seen = np.zeros((2, 2, 2)), np.empty((0, field.x.size)), 0
        for block in field.blocks(path):
            u = np.concatenate([before, block[max(field.frames // 4 - seen, 0) :]])
            before, seen = u[-1:], seen + len(block)
            if len(u) > 1:
                sigma_sq = sigma(u[:-1, ::4]) ** 2  # it varies slowly, so every fourth site gives its integral
                in_space, in_time = (np.roll(u[:-1], -design.cells, 1) - u[:-1]) ** 2, np.diff(u, axis=0) ** 2
                means = [[by_half(in_space), by_half(in_time**2)], [by_half(sigma_sq), by_half(sigma_sq**2)]]
                sums += (len(u) - 1) * np.array(means)
        return sums

    means = over_paths(measure, run)
    return np.asarray(means[:, 0] / means[:, 1] / np.array([[design.cells * dx], [design.lag * dt]]))


@shared
def _variations(design: _Design, run: Run) -> Array:
    """`_variations_on`, extrapolated to dx = 0."""
    return extrapolate([2, 1], [_variations_on(design, run, coarsening) for coarsening in (2, 1)], [1])


@claim(
    "quadratic-variation",
    title="The quadratic variation in space",
    place="Pospisil and Tribe 2007",
    group=Group.PUBLISHED,
    statement=r"The sum of the squared increments of $u$ in space tends to $\frac1{2a} \int \sigma^2(u)\, dx$.",
    method=f"Simulated increments over 4 cells, with the lattice's known share divided out. {_TWO_GRIDS}",
    covers=_COVERS + "a = 0.8. The sum's mean is tested, not its scatter.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The limit is 4% larger.", {"factor": 1.04}),
)
def quadratic_variation(run: Run, *, factor: float = 1.0) -> Finding:
    design = _LONG_INCREMENTS
    found = _variations(design, run)[:, 0] / _space_share(design.c, design.cells)
    expected = factor / (2 * design.a)
    return agrees(
        [Sampled(half, "the sum over int sigma^2 dx", found[:, i], expected) for i, half in enumerate(_HALVES)]
    )


@claim(
    "quartic-variation",
    title="The quartic variation in time",
    place="Swanson 2007; Pospisil and Tribe 2007",
    group=Group.PUBLISHED,
    statement=r"The sum of the fourth powers of the increments of $u$ in time tends to "
    r"$\frac3{\pi a} \int \sigma^4(u)\, dt$.",
    method=f"Simulated increments over 16 steps, with the lattice's known share divided out. {_TWO_GRIDS}",
    covers=_COVERS + "a = 0.8. The sum's mean is tested, not its scatter.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The limit is 4% larger.", {"factor": 1.04}),
)
def quartic_variation(run: Run, *, factor: float = 1.0) -> Finding:
    design = _LONG_INCREMENTS
    found = _variations(design, run)[:, 1] / _time_share(design.c, design.lag) ** 2
    expected = factor * 3 / (math.pi * design.a)
    return agrees(
        [Sampled(half, "the sum over int sigma^4 dt", found[:, i], expected) for i, half in enumerate(_HALVES)]
    )


def _chong_walsh_limits(a: float, c: float, theta: float) -> tuple[float, float]:
    root = math.sqrt(1 + 2 * c * (2 * theta - 1))
    return 1 / (2 * a * root), 3 * c / a * ((1 - 2 * theta) / root + 2 * theta / math.sqrt(1 + 4 * c * theta)) ** 2


@claim(
    "chong-walsh",
    title="A scheme's variations are not the equation's",
    place="Chong and Walsh 2012",
    group=Group.PUBLISHED,
    statement=r"For a stable $\theta$ scheme, with $c = a\, dt / dx^2$ and $R = \sqrt{1 + 2c(2\theta - 1)}$, the sum "
    r"of squares from cell to cell tends to $\frac1{2aR} \int \sigma^2 dx$, and the sum of fourth powers from step to "
    r"step to $\frac{3c}a \big( \frac{1 - 2\theta}R + \frac{2\theta}{\sqrt{1 + 4c\theta}} \big)^2 \int \sigma^4 dt$.",
    method=rf"The simulator's own increments, with no correction for the lattice. {_TWO_GRIDS} The simulator is "
    r"explicit, so other values of $\theta$ are checked by summing the scheme's Fourier modes.",
    covers=_COVERS + "simulated for theta = 0 and c = 0.1, 0.25, 0.4; computed for theta = 1/4, 1/2 and 1.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The simulated sums are those of a step that is 2% longer.", {"step": 1.02}),
)
def chong_walsh(run: Run, *, step: float = 1.0) -> Finding:
    names = ("squares in space over int sigma^2 dx", "fourth powers in time over int sigma^4 dt")
    sampled = [
        Sampled(f"{design}, {half}", names[kind], _variations(design, run)[:, kind, i], limit)
        for design in _SINGLE_INCREMENTS
        for kind, limit in enumerate(_chong_walsh_limits(design.a, step * design.c, 0))
        for i, half in enumerate(_HALVES)
    ]
    exact = []
    for c, theta in ((0.5, 0.25), (2.0, 0.5), (8.0, 1.0)):  # with a = 1, so that dt / dx^2 = c
        in_space, in_time = increment_variance(c, cells=1, theta=theta), increment_variance(c, steps=1, theta=theta)
        pairs = zip(names, (c * in_space, 3 * c * in_time**2), _chong_walsh_limits(1, c, theta), strict=True)
        exact += [CrossCheck(f"a = 1, c = {c:g}, theta = {theta:g}, by modes", *pair, 1e-9) for pair in pairs]
    return agrees(sampled, exact)


_TIMES, _SITES, _SITE_SPACING = 32, 4, 16  # of one realised volatility; the spacing is in cells
_VOLATILITY = _Design(a=0.8, c=0.25, cells=0, lag=16, steps=16 * 9 * _TIMES, periods=0)
_CONSTANT_SIGMA = 1.5


def _variance_of_mean_square(variances: Array, times: float) -> float:
    """n Var(mean of n squared increments) / mean^2 for a Gaussian process with `variances` at lags 0, 1, 2..."""
    correlations = np.diff(variances, 2) / (2 * variances[1])
    return float(2 + 4 * (1 - np.arange(1, len(correlations) + 1) / times) @ correlations**2)


@shared
def _volatilities(run: Run) -> Array:
    """[path left out, power]: the means of the realised volatility and of its square, over sigma^2 and sigma^4."""
    design, nx = _VOLATILITY, 2**15 if run.full else 2**13
    dt = design.c / design.a  # with dx = 1; the constant sigma makes every scale alike
    field = stream(
        _CONSTANT_SIGMA,
        diffusivity=design.a,
        u0=0,
        boundary="periodic",
        nx=nx,
        length=nx,
        dt=dt,
        t_end=design.steps * dt,
        frames=design.steps // design.lag + 1,
        stride=2,
        paths=PATHS,
        rng=seed_of(run, 2),
    )
    scale = math.sqrt(math.pi * design.a / field.dt) / _CONSTANT_SIGMA**2 / _time_share(design.c, design.lag)

    def measure(path: int) -> Array:
        u = np.concatenate([block.astype(np.float32) for block in field.blocks(path)])[_TIMES:]  # past the smooth start
        squares = (np.diff(u, axis=0) ** 2).reshape(
            -1, _TIMES, nx // (_SITES * _SITE_SPACING), _SITES, _SITE_SPACING // 2
        )
        volatility = scale * squares.mean((1, 3), dtype=float)
        return np.array([volatility.mean(), np.mean(volatility**2)])

    return over_paths(measure, run)


@claim(
    "bibinger-trabs",
    title="The realised volatility and its variance",
    place="Bibinger and Trabs, arXiv:1710.03519",
    group=Group.PUBLISHED,
    statement=r"$\sqrt{\pi a / dt}$ times the mean squared increment in time estimates $\sigma^2$. From $n$ times at "
    r"$m$ sites that are far apart, its variance for large $n$ is $2.35749\, \sigma^4 / (m n)$.",
    method=f"Simulated estimates from {_TIMES} increments of 16 steps at {_SITES} sites. The known effects of the "
    "lattice and of the finite $n$ are divided out. The constant is also summed from the increments' correlations.",
    covers=f"sigma = {_CONSTANT_SIGMA}, a = 0.8, white noise.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The simulated variance is $2.45\, \sigma^4 / (m n)$.", {"simulated": 2.45}),
)
def bibinger_trabs(run: Run, *, constant: float = 2.35749, simulated: float | None = None) -> Finding:
    def on_lattice(lag: int, times: float) -> float:
        variances = [increment_variance(_VOLATILITY.c, steps=lag * count) for count in range(_TIMES + 1)]
        return _variance_of_mean_square(np.array(variances), times)

    mean, square = _volatilities(run).T
    share = on_lattice(_VOLATILITY.lag, _TIMES) / on_lattice(_LONG_LAG, math.inf)
    variance, case = (square - mean**2) * _SITES * _TIMES / share, f"sigma = {_CONSTANT_SIGMA}"
    series = _variance_of_mean_square(np.sqrt(np.arange(10_000)), math.inf)
    return agrees(
        [
            Sampled(case, "the mean over sigma^2", mean, 1.0),
            Sampled(case, "the variance over sigma^4 / (m n)", variance, simulated or constant),
        ],
        [CrossCheck("the continuum", "2 times the sum of the squared correlations", series, constant, 5e-6)],
    )
