"""Riesz noise on a lattice, by circulant embedding of its exact cell averages."""

import dataclasses
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import fft

from sherate._util.arrays import Array
from sherate._util.errors import require_memory
from sherate.model.noise import Noise
from sherate.simulation._jit.streams import normals

_BATCH_VALUES = 2**15  # of the torus, transformed in one call
_FEW_MODES = 96  # up to here a product with a matrix is quicker than a fast Fourier transform


@lru_cache(maxsize=32)
def _amplitudes(torus: int, noise: Noise, dx: float) -> Array:
    require_memory("Riesz noise on this grid", 80.0 * torus**noise.dim, "lower nx")
    root = np.sqrt(noise.torus_spectrum(torus, dx) / noise.cell_variance(dx) / torus**noise.dim).astype(np.float32)
    return np.repeat(root, 2, axis=-1)  # once for the real part and once for the imaginary


@lru_cache(maxsize=32)
def _axis_basis(noise: Noise, dx: float, torus: int, sites: int, modes: int) -> Array:
    """B[mode, site] with B^T B the correlation along one axis: each low mode's amplitude times cos + sin."""
    line = dataclasses.replace(noise, dim=1)
    numbers = np.arange(modes) - modes // 2
    amplitudes = np.sqrt(line.torus_spectrum(torus, dx)[numbers] / line.cell_variance(dx) / torus)
    phases = 2 * np.pi / torus * np.outer(numbers, np.arange(sites))
    return np.asarray(amplitudes[:, None] * (np.cos(phases) + np.sin(phases)), np.float32)


def _summed_modes(state: Array, basis: Array, dim: int) -> Iterator[Array]:
    modes, sites = basis.shape
    steps = max(1, 4 * _BATCH_VALUES // max(modes, sites) ** dim)
    while True:
        values = normals(state, steps * modes**dim)
        for axis in range(dim - 1):
            values = basis.T @ values.reshape(steps * sites**axis, modes, -1)
        yield (values.reshape(-1, modes) @ basis).reshape(steps, *[sites] * dim)


def coloured_frames(state: Array, sites: int, noise: Noise, dx: float, *, periodic: bool) -> Iterator[Array]:
    """Yield batches [pair, 2, x, ...] of independent frames with variance 1, without end.

    A bounded grid is cut from a torus twice its size, so that no two of its sites are closer the other way round.
    """
    torus = sites if periodic else 2 * fft.next_fast_len(-(-noise.embedding(sites, dx) // 2), real=True)
    modes_needed = noise.axis_modes(torus, dx)
    if modes_needed is not None and modes_needed <= _FEW_MODES:
        yield from _summed_modes(state, _axis_basis(noise, dx, torus, sites, modes_needed), noise.dim)
    amplitudes, dim = _amplitudes(torus, noise, dx), noise.dim
    shape = (max(_BATCH_VALUES // torus**dim, 8 if dim == 1 and torus <= 2**17 else 1), *amplitudes.shape)
    while True:
        parts = normals(state, int(np.prod(shape))).reshape(shape)
        parts *= amplitudes
        modes = parts.view(np.complex64)
        for axis in range(dim, 0, -1):  # cutting after each direction spares the later transforms
            modes = fft.fft(modes, axis=axis, overwrite_x=True)[(slice(None),) * axis + (slice(sites),)]
        yield np.moveaxis(modes.view(np.float32).reshape(*modes.shape, 2), -1, 1)
