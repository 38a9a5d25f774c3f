"""The exact variance of a linear filter of the scheme (12) with sigma = 1.

The filter is a sum of the noise against a kernel, which obeys the adjoint scheme backwards in time. With constant
coefficients each Fourier mode does so alone, and a run of n like frames costs log n. Otherwise the kernel is stepped.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import fft

from sherate.core.arrays import Array
from sherate.core.parallel import stop_if_abandoned
from sherate.model.field import frames_a_block
from sherate.model.filter import Filter, Stage, Stepped
from sherate.model.grid import AXIS_NAMES, Grid
from sherate.model.noise import roughness, torus_spectrum
from sherate.model.operator import Operator

_NODES = {1: 17, 2: 5, 3: 3, 4: 3}  # along each variable of the coefficients, by how many there are


@dataclass(frozen=True)
class Lattice:
    """The scheme with step `dt` on `grid`, seen at every `every`-th step and every `stride`-th site.

    A bounded grid stands for the whole space: a filter that keeps off the boundary hardly feels it.
    """

    operator: Operator
    grid: Grid
    dt: float
    beta: float | None = None
    every: int = 1
    stride: int = 1


def filter_variance(filter: Filter, lattice: Lattice, *, t0: float, site: Array | None = None) -> Array:
    """Return the variance of `filter` anchored at time `t0`, for a field that starts without noise at time 0.

    `site[anchor, direction]` counts the sites that are seen, and matters only if the coefficients vary in space. The
    result has one value an anchor, or no axis if `site` is None. With variable coefficients the noise is followed
    back only until heat has crossed the filter twice, since a filter that estimates sigma forgets the rest.
    """
    sites = np.zeros((1, lattice.grid.dim), int) if site is None else np.asarray(site)
    stages = [_on_every_site(stage, lattice.stride) for stage in filter.stages]
    if lattice.operator.variables:
        squares = _swept(Filter(tuple(stages)), lattice, t0, sites * lattice.stride)
    else:
        squares = np.full(len(sites), _by_modes(Filter(tuple(stages)), lattice, t0))
    variance: Array = squares * lattice.dt / lattice.grid.dx ** roughness(lattice.beta)
    return variance[0, ...] if site is None else variance


def variance_at_anchors(filter: Filter, lattice: Lattice, t0: Array, site: Array) -> Array:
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
    values = np.array([filter_variance(filter, lattice, t0=float(t), site=sites) for t in nodes[0]])
    if not any(varying):
        return np.full(len(places), values.item())
    kept = [node for node, varies in zip(nodes, varying, strict=True) if varies]
    return np.asarray(RegularGridInterpolator(kept, values.reshape([len(node) for node in kept]))(places[:, varying]))


def _on_every_site(stage: Stage, stride: int) -> Stage:
    weights = np.zeros([(size - 1) * stride + 1 for size in stage.weights.shape])
    weights[(slice(None, None, stride),) * weights.ndim] = stage.weights
    through = stage.through
    if through is not None and not isinstance(through, Stepped):
        through = dataclasses.replace(through, cells=through.cells * stride)
    return Stage(weights, stage.start, stage.stop, through)


@dataclass(frozen=True)
class _Run:
    """What some frames with the same source c do to the kernel a of one mode, going back in time.

    a becomes `decay` a + `gain` c, and the sum of squares grows by `aa` |a|^2 + 2 Re(`ac` a conj(c)) + `cc` |c|^2.
    """

    decay: Array
    gain: Array
    aa: Array
    ac: Array
    cc: Array

    def then(self, other: "_Run") -> "_Run":
        return _Run(
            other.decay * self.decay,
            other.decay * self.gain + other.gain,
            self.aa + other.aa * abs(self.decay) ** 2,
            self.ac + self.decay * (other.aa * self.gain.conj() + other.ac),
            self.cc + other.aa * abs(self.gain) ** 2 + 2 * (other.ac * self.gain).real + other.cc,
        )

    def times(self, count: int) -> "_Run":
        if count == 1:
            return self
        doubled = self.then(self).times(count // 2)
        return doubled.then(self) if count % 2 else doubled


def _by_modes(filter: Filter, lattice: Lattice, t0: float) -> float:
    grid = lattice.grid
    size = grid.nx if grid.boundary == "periodic" else fft.next_fast_len(2 * grid.nx, real=True)
    axes = (grid.dx * np.arange(size),) * grid.dim

    def modes(stage: Stage) -> Array:
        weights = stage.on_torus((size,) * grid.dim)
        return np.asarray(fft.rfftn(stage.through.apply(weights, axes, t0, adjoint=True) if stage.through else weights))

    factor = modes(Stage(np.ones((1,) * grid.dim), through=Stepped(lattice.operator, lattice.dt)))
    nothing = np.zeros(factor.shape)
    steps = _Run(factor, nothing, nothing + 1, nothing, nothing).times(lattice.every)
    frame = _Run(steps.decay, steps.decay, steps.aa, steps.aa, steps.aa)
    first = 1 - round(t0 / (lattice.dt * lattice.every))  # no noise precedes the frame at time 0
    edges = sorted({first, *(max(j, first) for stage in filter.stages for j in stage.jumps)}, reverse=True)
    sources = [(stage, modes(stage)) for stage in filter.stages]
    kernel, squares = nothing, nothing
    for stop, start in pairwise(edges):
        run, source = frame.times(stop - start), np.asarray(sum(stage.share(start) * c for stage, c in sources))
        cross = 2 * (run.ac * kernel * source.conj()).real
        squares = squares + run.aa * abs(kernel) ** 2 + cross + run.cc * abs(source) ** 2
        kernel = run.decay * kernel + run.gain * source
    return float(np.sum(squares * mode_weights(size, lattice.beta, grid.dim)))


def mode_weights(size: int, beta: float | None, dim: int) -> Array:
    """The w for which sum(w |rfftn(f)|^2) is the variance of sum(f noise), on a torus of unit cells."""
    weights: Array = torus_spectrum(size, beta, dim)[..., : size // 2 + 1] / size**dim
    weights[..., 1 : (size + 1) // 2] *= 2
    return weights


def _swept(filter: Filter, lattice: Lattice, t0: float, sites: Array) -> Array:
    grid, interval = lattice.grid, lattice.dt * lattice.every
    size = grid.x.size if grid.boundary == "periodic" else fft.next_fast_len(2 * grid.x.size, real=True)
    weights, space = mode_weights(size, lattice.beta, grid.dim), tuple(range(1, grid.dim + 1))
    least = lattice.operator.extremes(grid.axes, t0 + filter.frames.stop * interval).least
    memory = min((sum(filter.reach) * grid.dx) ** 2 / least, t0)
    step = Stepped(lattice.operator, lattice.dt)
    kernel, squares = np.zeros((len(sites), *grid.shape)), np.zeros(len(sites))
    frames = range(filter.frames.stop - 1, -round(memory / interval), -1)
    for frame, source in zip(frames, _sources(filter, lattice, t0, sites, frames), strict=True):
        stop_if_abandoned()
        kernel += source
        for back in range(1, lattice.every + 1):
            if lattice.beta is None:
                squares += np.sum(kernel**2, axis=space)
            else:
                squares += np.sum(weights * abs(fft.rfftn(kernel, (size,) * grid.dim, space)) ** 2, axis=space)
            kernel = step.apply(kernel, grid.axes, t0 + frame * interval - back * lattice.dt, adjoint=True)
    return squares


def _sources(filter: Filter, lattice: Lattice, t0: float, sites: Array, frames: range) -> Iterator[Array]:
    """Yield the weights [anchor, x, ...] that the filter puts on each of `frames`."""
    grid, directions = lattice.grid, tuple(range(lattice.grid.dim))
    placed = [
        np.stack([np.roll(stage.on_torus(grid.shape), tuple(site), directions) for site in sites])
        for stage in filter.stages
    ]
    rows = frames_a_block(placed[0].shape)
    for first in range(0, len(frames), rows):
        block = np.reshape(frames[first : first + rows], (-1, *[1] * placed[0].ndim))
        t = t0 + block * lattice.dt * lattice.every
        total = np.zeros((len(block), *placed[0].shape))
        for stage, weights in zip(filter.stages, placed, strict=True):
            if not (share := stage.share(block)).any():
                continue
            if stage.through is not None and "t" in stage.through.operator.variables:
                weights = stage.through.apply(np.broadcast_to(weights, total.shape), grid.axes, t, adjoint=True)
            elif stage.through is not None:
                weights = stage.through.apply(weights, grid.axes, t0, adjoint=True)
            total += share * weights
        yield from total
