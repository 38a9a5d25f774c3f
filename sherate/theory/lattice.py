"""The exact variance of a linear filter F of the scheme (12) with sigma = 1.

The scheme is u_(n+1) = P_n u_n + w_n, where P_n = 1 + dt S^dx and w_n is the noise that one step adds. So

    F = sum_n <c_n, u_n> = sum_n <K_n, w_(n-1)>,    K_n = c_n + P_n* K_(n+1),    Var F = dt sum_n |K_n|^2.

The c_n are the filter's weights, and the *kernel* K_n obeys the adjoint scheme backwards in time. <,> sums over sites,
and |K|^2 = sum_ij K_i K_j C_ij, where C is the covariance of the noise's cell averages.

With constant coefficients P multiplies each Fourier mode by a number, and n frames with the same c cost log n.
Otherwise the kernel is stepped.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise, product

import numpy as np
from scipy import fft

from sherate._util.arrays import Array
from sherate._util.parallel import stop_if_abandoned
from sherate.model.filter import Filter, Stage, Stepped
from sherate.model.grid import AXIS_NAMES, Grid
from sherate.model.noise import Noise
from sherate.model.operator import Operator

_HOLDS = 64  # the variance is then that of coefficients which change in this many small jumps during the filter
_NODES = {1: 13, 2: 5, 3: 3, 4: 3}  # of the interpolation along each variable, by the number of variables


@dataclass(frozen=True)
class Lattice:
    """The scheme with step `dt` on `grid`, seen at every `every`-th step and every `stride`-th site.

    A bounded grid stands for the whole space: a filter that keeps off the boundary hardly feels it. The noise
    begins at time `t_start`.
    """

    operator: Operator
    grid: Grid
    dt: float
    noise: Noise
    every: int = 1
    stride: int = 1
    t_start: float = 0.0


def filter_variance(
    filter: Filter, lattice: Lattice, *, t0: float, site: Array | None = None, history: float | None = None
) -> Array:
    """Return the variance of `filter` anchored at time `t0`, from the last `history` of noise: by default all.

    `site[anchor, direction]` counts the sites that are seen, and matters only if the coefficients vary in space. The
    result has one value an anchor, or no axis if `site` is None. With variable coefficients the default history ends
    when heat has crossed the filter twice, since a filter that estimates sigma forgets the rest.
    """
    grid, operator = lattice.grid, lattice.operator
    sites = np.zeros((1, grid.dim), int) if site is None else np.asarray(site) * lattice.stride
    filter, age = filter.refined(lattice.stride), t0 - lattice.t_start
    if operator.variables:
        if history is None:
            history = min((sum(filter.reach) * grid.dx) ** 2 / operator.extremes(grid.axes, t0).least, age)
        kernels = adjoint_kernels(filter, lattice, t0, sites, history, hold=1 + len(filter.frames) // _HOLDS)
        squares = sum((noise_norm(kernel, grid, lattice.noise) for kernel in kernels), np.zeros(len(sites)))
    else:
        squares = np.full(len(sites), _by_modes(filter, lattice, age if history is None else history))
    variance: Array = squares * lattice.dt
    return variance[0, ...] if site is None else variance


def variance_at_anchors(
    filter: Filter, lattice: Lattice, t0: Array, site: Array, *, history: float | None = None
) -> Array:
    """`filter_variance` at many anchors `t0[anchor]`, `site[anchor, direction]`, interpolated between a few."""
    from scipy.interpolate import RegularGridInterpolator

    names = ["t", *AXIS_NAMES[: lattice.grid.dim]]
    places = np.column_stack([t0, site])
    varying = [name in lattice.operator.variables and np.ptp(places[:, i]) > 0 for i, name in enumerate(names)]
    nodes = [
        np.linspace(column.min(), column.max(), _NODES[sum(varying)]) if varies else np.median(column, keepdims=True)
        for column, varies in zip(places.T, varying, strict=True)
    ]
    nodes[1:] = [np.unique(node.round().astype(int)) for node in nodes[1:]]
    sites = np.array(list(product(*nodes[1:])))
    values = np.array([filter_variance(filter, lattice, t0=float(t), site=sites, history=history) for t in nodes[0]])
    if not any(varying):
        return np.full(len(places), values.item())
    kept = [node for node, varies in zip(nodes, varying, strict=True) if varies]
    table = values.reshape([len(node) for node in kept]) / values.mean()  # the spline's solver wants values near 1
    interpolate = RegularGridInterpolator(kept, table, "cubic" if min(table.shape) > 3 else "linear")
    return np.asarray(interpolate(places[:, varying]) * values.mean())


@dataclass(frozen=True)
class _Run:
    """What a run of frames with the same weight c does to the kernel K of each Fourier mode, going back in time.

    K becomes `decay` K + `gain` c, and the sum of squares grows by `kk` |K|^2 + 2 Re(`kc` K conj(c)) + `cc` |c|^2.
    """

    decay: Array
    gain: Array
    kk: Array
    kc: Array
    cc: Array

    def then(self, other: "_Run") -> "_Run":
        return _Run(
            other.decay * self.decay,
            other.decay * self.gain + other.gain,
            self.kk + other.kk * abs(self.decay) ** 2,
            self.kc + self.decay * (other.kk * self.gain.conj() + other.kc),
            self.cc + other.kk * abs(self.gain) ** 2 + 2 * (other.kc * self.gain).real + other.cc,
        )

    def times(self, count: int) -> "_Run":
        """`count` such runs in a row, by repeated doubling."""
        if count == 1:
            return self
        doubled = self.then(self).times(count // 2)
        return doubled.then(self) if count % 2 else doubled


def _by_modes(filter: Filter, lattice: Lattice, history: float) -> float:
    """sum_n |K_n|^2 for constant coefficients."""
    grid, size = lattice.grid, _torus_size(lattice.grid, lattice.noise)
    axes = (grid.dx * np.arange(size),) * grid.dim

    def modes(stage: Stage) -> Array:
        weights = stage.on_torus((size,) * grid.dim)
        return np.asarray(fft.rfftn(stage.through.apply(weights, axes, 0, adjoint=True) if stage.through else weights))

    factor = modes(Stage(np.ones((1,) * grid.dim), through=Stepped(lattice.operator, lattice.dt)))
    zero = np.zeros(factor.shape)
    steps = _Run(decay=factor, gain=zero, kk=zero + 1, kc=zero, cc=zero).times(lattice.every)
    # A frame is those steps, applied to K + c.
    frame = _Run(decay=steps.decay, gain=steps.decay, kk=steps.kk, kc=steps.kk, cc=steps.kk)
    first = 1 - round(history / (lattice.dt * lattice.every))  # no noise precedes the frame before this one
    edges = sorted({first, *(max(j, first) for stage in filter.stages for j in stage.jumps)}, reverse=True)
    sources = [(stage, modes(stage)) for stage in filter.stages]
    kernel, squares = zero, zero
    for stop, start in pairwise(edges):
        run, source = frame.times(stop - start), np.asarray(sum(stage.share(start) * c for stage, c in sources))
        cross = 2 * (run.kc * kernel * source.conj()).real
        squares = squares + run.kk * abs(kernel) ** 2 + cross + run.cc * abs(source) ** 2
        kernel = run.decay * kernel + run.gain * source
    return float(np.sum(squares * _mode_weights(grid, lattice.noise)))


def _torus_size(grid: Grid, noise: Noise) -> int:
    """The grid's own sites if it is periodic, and otherwise a torus so large that no correlation wraps round it."""
    if grid.boundary == "periodic":
        return grid.nx
    return int(fft.next_fast_len(max(2 * grid.x.size, noise.embedding(grid.x.size, grid.dx)), real=True))


@lru_cache(maxsize=8)
def _mode_weights(grid: Grid, noise: Noise) -> Array:
    """The w for which sum(w |rfftn(f)|^2) is the variance of sum(f noise), for noise averaged over cells."""
    size = _torus_size(grid, noise)
    spectrum = noise.torus_spectrum(size, grid.dx, clipped=grid.boundary == "periodic")
    weights: Array = spectrum[..., : size // 2 + 1] / size**grid.dim
    weights[..., 1 : (size + 1) // 2] *= 2
    return weights


def noise_norm(kernel: Array, grid: Grid, noise: Noise) -> Array:
    """|K|^2, for kernels that fill the last `grid.dim` axes."""
    space = tuple(range(-grid.dim, 0))
    if noise.independent:
        return np.asarray(np.sum(kernel**2, axis=space) * noise.cell_variance(grid.dx))
    modes = fft.rfftn(kernel, (_torus_size(grid, noise),) * grid.dim, space)
    return np.asarray(np.sum(_mode_weights(grid, noise) * (modes.real**2 + modes.imag**2), axis=space))


def adjoint_kernels(
    filter: Filter, lattice: Lattice, t0: float, sites: Array, history: float, hold: int = 1
) -> Iterator[Array]:
    """Yield K_n as [anchor, x, ...], from the filter's last step back to `history` before the anchor.

    The grid wraps, so leave room around the anchors.
    Coefficients that depend on t are held still for `hold` frames at a time.
    """
    grid, interval, stepped = lattice.grid, lattice.dt * lattice.every, Stepped(lattice.operator, lattice.dt)
    placed = [
        np.stack([np.roll(stage.on_torus(grid.shape), tuple(site), tuple(range(grid.dim))) for site in sites])
        for stage in filter.stages
    ]
    kernel, frames = np.zeros(placed[0].shape), range(filter.frames.stop - 1, -round(history / interval), -1)
    hold = hold if "t" in lattice.operator.variables else max(len(frames), 1)
    for held in (frames[first : first + hold] for first in range(0, len(frames), hold)):
        t = t0 + interval * (held[0] + held[-1]) / 2
        steps = [stepped.step(grid.axes, t - back * lattice.dt).adjoint() for back in range(1, lattice.every + 1)]
        sources = [
            (stage, stage.through.apply(weights, grid.axes, t, adjoint=True) if stage.through else weights)
            for stage, weights in zip(filter.stages, placed, strict=True)
            if stage.start < held[0] + 1 and stage.stop > held[-1]
        ]
        for shares, run in groupby([stage.share(frame) for stage, _ in sources] for frame in held):
            source = sum(share * weights for share, (_, weights) in zip(shares, sources, strict=True))
            for _ in run:
                stop_if_abandoned()
                kernel = kernel + source
                for step in steps:
                    yield kernel
                    kernel = step.apply(kernel, periodic=True)
