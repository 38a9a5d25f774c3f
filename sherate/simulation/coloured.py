"""Coloured noise on a lattice, with the exact covariance of its cell averages, by circulant embedding.

On a torus of m sites a side the covariance has the Fourier modes as its eigenvectors. With eigenvalues S[k] and
independent complex normals z[k], the real and the imaginary part of

    sum over k of sqrt(S[k] / m^d) z[k] exp(-2 pi i k . j / m)

are two independent frames of noise. A periodic grid is its own torus. A bounded grid is cut from a torus so large
that the way round it adds nothing to the covariance.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import cycle

import numpy as np
from scipy import fft

from sherate._util.arrays import Array
from sherate._util.errors import require_memory
from sherate._util.parallel import thread_pool
from sherate.model.noise import Noise
from sherate.simulation._jit import SINGLE, Layout, LineTransforms, ModeSums, Normals, aligned, has_fast_transform

_BATCH_VALUES = 2**15  # of the torus, transformed in one call
_FAST_LINES = 16  # the fast transform takes so many lines at a time
_FEW_MODES = 64  # up to here a product with a matrix is quicker than a fast Fourier transform
_LEAST_STEPS = 8  # in a batch of few modes, where memory allows, since each batch costs a check of the whole frame
_LEAST_SHARED = 2**17  # sites and steps in a batch that is worth handing to another thread


def coloured_rows(state: Array, noise: Noise, layout: Layout, threads: int = 1) -> Iterator[Array]:
    """Yield batches [step, span] of noise with variance 1, without end. Each is valid until the next is asked for."""
    grid = layout.grid
    # The least even size that embeds the covariance and has a fast transform.
    half_torus = fft.next_fast_len(-(-noise.embedding(layout.sites, grid.dx) // 2), real=True)
    torus = layout.sites if grid.boundary == "periodic" else 2 * half_torus
    modes = noise.axis_modes(torus, grid.dx)

    def sampler() -> _Sampler:
        if modes is not None and modes <= _FEW_MODES:
            return _FewModes(layout, _axis_basis(noise, grid.dx, torus, layout.sites, modes))
        return _AllModes(layout, _amplitudes(noise, grid.dx, torus))

    first = sampler()
    while threads == 1 or first.rows.size < _LEAST_SHARED:
        yield first.colour(first.normals.draw(state))
    # A second thread colours the next batch, while this one takes its steps and draws the normals of the one after.
    with thread_pool(1) as pool:
        ready = pool.submit(first.colour, first.normals.draw(state))
        for each in cycle([sampler(), first]):
            following = pool.submit(each.colour, each.normals.draw(state))
            yield ready.result()
            ready = following


class _Sampler(ABC):
    """Turns `normals` normals at a time into the `rows` of `steps` steps."""

    def __init__(self, layout: Layout, steps: int, normals: int) -> None:
        self.rows, self.normals = aligned(steps * layout.span, SINGLE).reshape(steps, -1), Normals(normals)

    @abstractmethod
    def colour(self, z: Array) -> Array: ...


class _AllModes(_Sampler):
    """The sum of the module's formula, by a fast Fourier transform."""

    def __init__(self, layout: Layout, amplitudes: Array) -> None:
        torus, dim = amplitudes.shape[-1] // 2, amplitudes.ndim
        fast = has_fast_transform(torus, layout.sites)
        pairs = max(_BATCH_VALUES // torus**dim, _FAST_LINES if fast and dim == 1 else 1)
        super().__init__(layout, 2 * pairs, pairs * amplitudes.size)
        frames = layout.free_sites(self.rows.reshape(pairs, 2, -1))
        self._transform = (
            LineTransforms(amplitudes, frames, self.rows) if fast else partial(_by_scipy, amplitudes, frames)
        )

    def colour(self, z: Array) -> Array:
        self._transform(z)
        return self.rows


def _by_scipy(amplitudes: Array, frames: Array, z: Array) -> None:
    modes = (z.reshape(-1, *amplitudes.shape) * amplitudes).view(np.complex64)
    for axis in range(modes.ndim - 1, 0, -1):  # cutting after each direction spares the later transforms
        modes = fft.fft(modes, axis=axis, overwrite_x=True)[(slice(None),) * axis + (slice(frames.shape[-1]),)]
    frames[:, 0], frames[:, 1] = modes.real, modes.imag


class _FewModes(_Sampler):
    """Smooth noise whose covariance factors by direction: a short sum of modes along each axis in turn."""

    def __init__(self, layout: Layout, basis: Array) -> None:
        size = max(basis.shape) ** layout.grid.dim
        steps = max(1, 4 * _BATCH_VALUES // size, min(_LEAST_STEPS, 64 * _BATCH_VALUES // size))
        super().__init__(layout, steps, steps * len(basis) ** layout.grid.dim)
        self._basis, self._frames = basis, layout.free_sites(self.rows)
        self._along_the_last_axis = ModeSums(basis, self._frames, self.rows)

    def colour(self, z: Array) -> Array:
        modes, values = len(self._basis), z
        for axis in range(1, self._frames.ndim - 1):
            values = self._basis.T @ values.reshape(math.prod(self._frames.shape[:axis]), modes, -1)
        self._along_the_last_axis(values)
        return self.rows


@lru_cache(maxsize=32)
def _amplitudes(noise: Noise, dx: float, torus: int) -> Array:
    require_memory("Coloured noise on this grid", 80.0 * torus**noise.dim, "lower nx")
    root = np.sqrt(noise.torus_spectrum(torus, dx) / noise.cell_variance(dx) / torus**noise.dim).astype(SINGLE)
    twice = aligned(2 * root.size, SINGLE).reshape(*root.shape, 2)  # for the real part and for the imaginary
    twice[...] = root[..., None]
    return twice.reshape(*root.shape[:-1], -1)


@lru_cache(maxsize=32)
def _axis_basis(noise: Noise, dx: float, torus: int, sites: int, modes: int) -> Array:
    """B[mode, site] with B^T B the correlation along one axis: each low mode's amplitude times cos + sin."""
    line = dataclasses.replace(noise, dim=1)
    numbers = np.arange(modes) - modes // 2
    amplitudes = np.sqrt(line.torus_spectrum(torus, dx)[numbers] / line.cell_variance(dx) / torus)
    phases = 2 * np.pi / torus * np.outer(numbers, np.arange(sites))
    return np.asarray(amplitudes[:, None] * (np.cos(phases) + np.sin(phases)), SINGLE)
