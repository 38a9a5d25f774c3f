"""The scheme (12) as an expert would write it in NumPy, SciPy, Numba and JAX.

Each function returns a callable that takes `steps` steps of `paths` paths and returns the last frames [path, x, ...].
"""

import math

import numba
import numpy as np
from scipy import fft

from sherate.model.noise import Riesz


def as_function(formula, library):
    return eval(f"lambda u: {formula}", {name: getattr(library, name) for name in dir(library)})


def _sigma3_in_place(u, out):
    np.abs(np.subtract(u, 2, out=out), out=out)
    np.exp(np.sin(np.multiply(out, 4, out=out), out=out), out=out)
    return np.multiply(out, 1 / 8, out=out)


def with_numpy(formula, nx, steps, paths, dtype):
    """Paths are batched so that the arrays stay in cache, with space first so that every slice is contiguous."""
    plain = as_function(formula, np)
    sigma = _sigma3_in_place if formula == "exp(sin(4*abs(u-2)))/8" else lambda u, _: plain(u)

    def batch(random, width):
        u = np.pad(np.full((nx - 1, width), 6, dtype), ((1, 1), (0, 0)))
        inner, kick, work = u[1:-1], np.empty((nx - 1, width), dtype), np.empty((nx - 1, width), dtype)
        for _ in range(steps):
            random.standard_normal(out=kick, dtype=dtype)
            kick *= sigma(inner, work)
            kick *= 4 * math.sqrt(0.5 / nx)
            kick += u[2:]
            kick += u[:-2]
            inner *= 2
            inner += kick
            inner *= 0.25
        return inner.T

    def run():
        random, width = np.random.Generator(np.random.SFC64(0)), min(paths, max(1, 2**15 // nx))
        return np.concatenate([batch(random, width) for _ in range(paths // width)])

    return run


def with_numba(formula, nx, steps, paths, dtype):
    sigma = numba.njit(as_function(formula, np), fastmath=True, inline="always")

    @numba.njit(fastmath=True)
    def run(random, result):
        amplitude = math.sqrt(0.5 / nx)
        for path in range(paths):
            now, following = np.zeros(nx + 1, result.dtype), np.zeros(nx + 1, result.dtype)
            now[1:-1] = 6
            for _ in range(steps):
                noise = random.standard_normal(nx)
                for i in range(1, nx):
                    following[i] = (now[i - 1] + 2 * now[i] + now[i + 1]) / 4 + amplitude * sigma(now[i]) * noise[i]
                now, following = following, now
            result[path] = now[1:-1]
        return result

    return lambda: run(np.random.Generator(np.random.SFC64(0)), np.empty((paths, nx - 1), dtype))


def with_jax(formula, nx, steps, paths, dtype):
    import jax

    jax.config.update("jax_enable_x64", dtype == "float64")
    sigma = as_function(formula, jax.numpy)

    def step(u, key):
        around = jax.numpy.pad(u, ((1, 1), (0, 0)))
        kick = math.sqrt(0.5 / nx) * sigma(u) * jax.random.normal(key, u.shape, dtype)
        return (around[2:] + 2 * u + around[:-2]) / 4 + kick, None

    @jax.jit
    def run(key):
        return jax.lax.scan(step, jax.numpy.full((nx - 1, paths), 6, dtype), jax.random.split(key, steps))[0].T

    return lambda: np.asarray(run(jax.random.key(0)))


def riesz_with_scipy(formula, nx, steps, dim, beta):
    """Circulant embedding, with the real and imaginary parts of one transform serving two steps."""
    sigma, dt, space = as_function(formula, np), 1 / (2 * dim * nx**2), tuple(range(-dim, 0))
    root = np.sqrt(Riesz(beta, dim=dim).torus_spectrum(2 * nx) * dt * nx**beta / (2 * nx) ** dim).astype(np.float32)
    inner, paths = (..., *[slice(1, nx)] * dim), max(1, 2**13 // nx**dim)

    def run():
        random, u = np.random.Generator(np.random.SFC64(0)), np.zeros((paths, *[nx + 1] * dim))
        u[inner] = 6
        for _ in range(steps // paths // 2):
            modes = random.standard_normal((paths, *root.shape, 2), np.float32).view(np.complex64)[..., 0]
            modes *= root
            pair = fft.fftn(modes, axes=space, overwrite_x=True)[inner]
            for noise in (pair.real, pair.imag):
                change = sigma(u[inner]) * noise
                for axis in space:
                    for side in (slice(2, None), slice(-2)):
                        change += u[(..., *[side if k == axis else slice(1, nx) for k in space])] / (4 * dim)
                u[inner] *= 0.5
                u[inner] += change
        return u[inner]

    return run


def varying_with_numpy(formula, nx, steps, paths):
    """a = 0.4 + 0.1 sin(6 x + t) and b = cos(3 x). One evaluation of a serves every path."""
    sigma, dt, x = as_function(formula, np), 1 / (2 * nx**2), np.arange(1, nx)[:, None] / nx
    drift = dt * nx / 2 * np.cos(3 * x)

    def run():
        random, u = np.random.Generator(np.random.SFC64(0)), np.pad(np.full((nx - 1, paths), 6.0), ((1, 1), (0, 0)))
        inner, kick = u[1:-1], np.empty((nx - 1, paths))
        for step in range(steps):
            courant = dt * nx**2 * (0.4 + 0.1 * np.sin(6 * x + step * dt))
            random.standard_normal(out=kick)
            kick *= math.sqrt(dt * nx) * sigma(inner)
            kick += (courant + drift) * u[2:]
            kick += (courant - drift) * u[:-2]
            inner *= 1 - 2 * courant
            inner += kick
        return inner.T

    return run
