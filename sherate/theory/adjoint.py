"""The fundamental solution and its integrals, for coefficients that depend on place.

Each is a linear functional F of the solution. Its *kernel* K(., r), the weight that F gives to the field at an earlier
time r, solves the adjoint equation backwards in time, so one *sweep* gives it at every r. With |K|^2 for the integral
of K(y) gamma(y - y') K(y'),

    F = u(x, t)                                 Gamma(x, t; z, r) = K(z, r)
    F = X                                       E X^2 = int |K(., r)|^2 dr, and the u0 term is int K(z, 0) u0(z) dz
    F_r = h^-2 int int_B u(y, s + h^2) dy ds    m^2 = int |K_r(., r)|^2 dr, as in (6) and (7)

The last is over the window's s in [r - h^2, r]. `lattice` makes the sweep on a `truncated_domain` at each refinement
n, and the results are extrapolated.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

import numpy as np
from scipy.ndimage import map_coordinates, zoom

from sherate._util.arrays import Array
from sherate.model.expression import Expression
from sherate.model.filter import Differenced, Filter, Stage
from sherate.model.grid import Grid
from sherate.model.operator import Operator
from sherate.numerics.quadrature import Integral, crowded_gauss, gauss
from sherate.theory.gaussian_kernel import ball_modes, initial_values, noise_times
from sherate.theory.lattice import Lattice, adjoint_kernels, noise_norm
from sherate.theory.setting import Setting
from sherate.theory.truncated_domain import TruncatedDomain, extrapolated, survey

_SETTLING = 2.0  # in units of cell^2 / a: after so long, a kernel holds nothing that cells twice as large would miss
_U0_SITES = (2**16, 2**9, 2**6)  # along each axis; u0 may be rougher than the kernel


def _sweep(filter: Filter, lattice: Lattice, t0: float, last: int) -> Iterator[Array]:
    """Yield the filter's kernel at each frame, from its latest back to frame `last`. Frame 0 is at time `t0`."""
    middle = np.full((1, lattice.grid.dim), lattice.grid.nx // 2)
    kernels = adjoint_kernels(filter, lattice, t0, middle, (1 - last) * lattice.dt)
    return (kernel[0] for kernel in islice(kernels, filter.frames.stop - last))


def _final(kernels: Iterator[Array]) -> Array:
    return deque(kernels, maxlen=1)[0]


def _ball(grid: Grid, radius: float) -> Array:
    """Weights for the mean over a ball, from its exact Fourier modes: no error depends on where it cuts cells."""
    return np.fft.fftshift(np.fft.ifftn(ball_modes(grid.nx, grid.dx, radius, grid.dim)[1]).real)


def adjoint_density(operator: Operator, x: Array, t: float, z: Array, r: float) -> tuple[Array, Array]:
    """Return Gamma(x, t; z, r) at the points `z[..., axis]`, and its error."""
    found = survey(operator, x, 0.0, t, t - r)
    domain = TruncatedDomain.covering(
        operator, x, found.extremes, cell=found.cell(t - r), reach=found.reach, span=t - r
    )
    offsets = (z - x).reshape(-1, operator.dim).T

    def solve(n: int) -> Array:
        lattice = domain.lattice(n)
        kernel = _final(_sweep(Filter.point(operator.dim), lattice, t, -domain.steps * n**2))
        # The peak rides along, so that the accuracy asked of points in the tails is relative to it.
        places = np.column_stack([offsets / lattice.grid.dx + domain.half * n, np.full(operator.dim, domain.half * n)])
        return np.asarray(map_coordinates(kernel, places, order=5) / lattice.grid.dx**operator.dim)

    density, error = extrapolated(solve, [domain], "shorten the time from r to t, or use smoother ones")
    return np.maximum(density[:-1], 0).reshape(z.shape[:-1]), error[:-1].reshape(z.shape[:-1])


def _over_simple(setting: Setting, value: Array, error: Array) -> Integral:
    """Scale the variance of a mean over the window to that of its integral, over `setting.simple_sq`."""
    scale = setting.volume / setting.simple_sq * setting.volume  # the square alone may underflow
    return Integral(float(value) * scale, float(error) * scale)


def adjoint_m_sq(setting: Setting, operator: Operator, x0: Array) -> Integral:
    """Return m^2 of (7) or (9) over its limit `setting.simple_sq`. Each time r of (6) takes a sweep of length h^2."""
    delta, steps = setting.h**2, setting.duration
    found = survey(operator, x0, setting.eps, setting.end, delta)
    cell = min(found.cell(delta), setting.eps)
    domain = TruncatedDomain.covering(operator, x0, found.extremes, cell=cell, reach=found.reach, span=delta)

    def times(n: int) -> list[tuple[float, float, float, float]]:
        """The `noise_times` at refinement `n`. Between the ends one serves, unless the coefficients depend on t."""
        between_ends = gauss(2 + n if "t" in operator.variables else 1, 1.0, steps)
        return list(zip(*noise_times(steps, crowded_gauss(4 + n // 2, 2), between_ends), strict=True))

    def solve(n: int) -> float:
        lattice, frames, total = domain.lattice(n), domain.steps * n**2, 0.0
        ball = _ball(lattice.grid, setting.eps) / frames
        for r, weight, low, high in times(n):
            filter = Filter((Stage(ball, low * frames, high * frames),))
            kernel = _final(_sweep(filter, lattice, setting.t0 + r * delta, 0))
            total += weight * float(noise_norm(kernel, lattice.grid, setting.noise))
        return total / steps / setting.eps

    sweeps = len(times(4))  # at a typical refinement, to reckon the cost
    remedy = "bring eps nearer to h, or lower both"
    return _over_simple(setting, *extrapolated(solve, [domain] * sweeps, remedy))


def _window_domains(setting: Setting, operator: Operator, x0: Array) -> list[TruncatedDomain]:
    """The window, and then the past back to time 0 on ever larger cells."""
    h, end = setting.h, setting.end
    overall = survey(operator, x0, setting.reach, end, end)
    cell = h / max(round(h / min(overall.cell(h**2), setting.eps)), 1)  # h is a whole number of cells

    def covering(cell: float, span: float, age: float) -> TruncatedDomain:
        """A domain for `span` of time, which begins `age` before the end of the window."""
        reach = survey(operator, x0, setting.reach, end, age).reach
        return TruncatedDomain.covering(operator, x0, overall.extremes, cell=cell, reach=reach, span=span)

    age = setting.eps + h**2
    window = covering(cell, h**2, age)
    domains, left = [replace(window, steps=math.ceil(age / window.dt))], setting.t0
    while left > 0:
        coarser = 2 * cell <= overall.widest
        span = min(left, _SETTLING * cell**2 / overall.extremes.least) if coarser else left
        age, left = age + span, left - span
        domains.append(covering(cell, span, age))
        cell *= 2
    return domains


def _window_kernels(setting: Setting, domains: list[TruncatedDomain], n: int) -> Iterator[tuple[Array, Lattice, float]]:
    """Yield the kernel of the window's mean of L^h u at each frame back to time 0, its lattice, and its weight dr.

    Each domain starts from the last kernel of the one before. That kernel comes twice, so the first time its dr is 0.
    """
    lattice, start = domains[0].lattice(n), setting.t0
    lag, frames = round(setting.h**2 / lattice.dt), setting.eps / lattice.dt
    ball = _ball(lattice.grid, setting.eps) / frames
    in_space = Differenced(lattice.operator, round(setting.h / lattice.grid.dx), setting.stencil)
    filter = Filter.window_sum(ball, frames, lag, lattice.dt, in_space)
    for index, domain in enumerate(domains):
        in_past = index > 0
        lattice, steps = domain.lattice(n), domain.steps * n**2 if in_past else 0  # before `start`
        for frame, kernel in zip(count(filter.frames.stop - 1, -1), _sweep(filter, lattice, start, -steps)):
            yield kernel, lattice, lattice.dt * (frame > -steps)
        start -= steps * lattice.dt
        if in_past:  # the next domain has cells twice as large: keep the centre, and every other site from it
            kernel = kernel[(slice(domain.half * n % 2, None, 2),) * setting.dim] * 2**setting.dim
        filter = Filter((Stage(kernel),))


def adjoint_second_moment(setting: Setting, operator: Operator, x0: Array) -> Integral:
    """Return the variance of the window's integral of L^h u for sigma = 1, over `setting.simple_sq`."""
    domains = _window_domains(setting, operator, x0)

    def solve(n: int) -> float:
        return sum(
            dt * float(noise_norm(kernel, lattice.grid, setting.noise))
            for kernel, lattice, dt in _window_kernels(setting, domains, n)
        )

    # Each domain counts twice in the cost, for its steps and for its norms.
    return _over_simple(setting, *extrapolated(solve, domains * 2, "raise h, or lower eps"))


def adjoint_initial_term(setting: Setting, operator: Operator, u0: Expression, x0: Array) -> Integral:
    """Return the window's integral of L^h Gamma u0."""
    domains = _window_domains(setting, operator, x0)

    def solve(n: int) -> Array:
        kernel, lattice, _ = deque(_window_kernels(setting, domains, n), maxlen=1)[0]
        x = lattice.grid.x
        factor = math.ceil(_U0_SITES[setting.dim - 1] / x.size)
        finer = np.linspace(x[0], x[-1], (x.size - 1) * factor + 1)
        kernel = zoom(kernel, finer.size / x.size, order=5) / factor**setting.dim
        terms = kernel * initial_values(u0, tuple(middle + finer for middle in x0))
        return np.array([terms.sum(), abs(terms).sum()])  # the second sets the scale of the accuracy asked

    value, error = extrapolated(solve, domains, "raise h, or lower eps")
    return Integral(setting.volume * float(value[0]), setting.volume * float(error[0]))
