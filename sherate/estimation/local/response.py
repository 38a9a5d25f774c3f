"""What the fitted model says that a residual measures.

r is a sum of noise against a kernel K, so by Ito's isometry E r^2 is the sum of K^2 sigma^2(u) over the frame's time
and the sites nearby, and u moves meanwhile. Regressing r^2 on z thus gives a blurred sigma^2. To undo the blur, each r
is paired with one observed value of u, drawn with the weights K^2 from the two frames that bracket it. The pairs have
the right mean, variance and covariance with z, which leaves an error of second order in the blur.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from sherate._util.arrays import Array
from sherate.estimation.local.drift import Residual
from sherate.estimation.local.selection import Selection
from sherate.estimation.local.spectrum import Theory, aliases

_SITES = {1: 128, 2: 20, 3: 8}  # along each axis of the torus on which K is worked out
_AGES = 24  # times within a frame at which K is worked out
_EARLIER_FRAMES = 2  # whose noise is still in r, because P is not the exact propagator
_DRAWS = 1024  # quantiles of K^2, which the residuals take in turn
_LEAST_ALLOWANCE = 0.15  # of the blur's correction, which is only of first order


@dataclass(frozen=True, eq=False)
class Response:
    """E r^2 = gain * (the mean of v over the values drawn) + sensor_gain * T.

    Attributes
    ----------
    gain, sensor_gain : [x, ...]
        At each site.
    draws : [draw, 1 + axis]
        The frame (0 or 1) and the offset of values of u, in proportion to K^2.
    allowance
        The share of the blur's correction that counts as uncertain.
    age
        The mean time from a step's noise to the later frame, weighed by K^2, in frames of this residual.
    hidden
        The variance of u that the sensor averages away, over the variance of r without the sensor's part.
    timing
        The number of steps in a frame is uncertain, and with it the time at which the scheme evaluates sigma. This is
        one standard error of the variance that this adds to the values drawn, on the same scale as `hidden`.
    memory : [2, 2]
        The covariances of y(t + 1) - z - f dt and of z - y, with z and with the z of the frame before, on that
        scale too. The first two are 0 if P is the best predictor.
    """

    gain: Array
    sensor_gain: Array
    draws: Array
    allowance: float
    age: float
    hidden: float
    timing: float
    memory: Array


def response(selection: Selection, residual: Residual, shifts: Array, lag: int = 1) -> Response:
    """For a residual between frames `lag` apart. `shifts` are those of log c at each site along x."""
    likelihood, best = selection.likelihood, selection.best
    modes, tried = likelihood.data.modes, np.linspace(shifts.min(), shifts.max(), 5 if shifts.any() else 1)
    theory = likelihood.theory(best.hypothesis, best.values)
    even = residual.positions is None
    shifted = likelihood.theory(best.hypothesis, best.values, tried)
    covariances, hidden = shifted.covariances(modes, 2 * lag + 1, fold=even)
    k, covariances = (
        modes if even else aliases(modes, best.hypothesis.stride).reshape(1, -1),
        covariances / modes.shape[1],
    )

    def variances(filtering: Residual, apart: int) -> Array:
        """Var r without the sensor's part, at each site along x."""
        symbols = min(1, 1 + filtering.slope) * filtering.symbols(k)
        table = ((1 + abs(symbols) ** 2) @ covariances[0].T - 2 * symbols.conj() @ covariances[apart].T).real
        table = table + (not even) * np.outer(filtering.sensor_gain, shifted.nugget) + apart * theory["uniform"].item()
        weights = np.array([np.interp(shifts, tried, one) for one in np.eye(tried.size)]).T
        return np.asarray(np.maximum(np.sum(table * weights, 1), 1e-300))

    # The spectrum gave the gain of the one-frame residual, averaged over the sites. Scale it to this one at each site.
    own, usual = (
        variances(residual, lag),
        variances(likelihood.residual, 1)[likelihood.residual.inner[0]] @ likelihood.data.coverage,
    )
    gain = (math.exp(selection["log_gain"]) * own / usual)[(slice(None), *[None] * (residual.source.ndim - 1))]

    middle, variance = tried.size // 2, own[residual.inner[0]].mean()
    symbols = residual.symbols(k)[slice(None) if even else residual.inner[0]]
    later, timing = _later_share(selection)
    draws, allowance, age = _footprint(theory, residual, lag, later)
    offsets, repeats = np.unique(draws, axis=0, return_counts=True)
    first, second = (  # the Fourier transform of the draws from each frame
        repeats * (offsets[:, 0] == frame) / len(draws) @ np.exp(1j * offsets[:, 1:] @ k) for frame in (0, 1)
    )
    decay, adjoint, square = lag * theory.decay.item(), symbols.conj().mean(0), np.mean(abs(symbols) ** 2, axis=0)
    now, after = covariances[[0, lag], middle], covariances[[lag, 2 * lag], middle]
    memory = np.array(
        [after @ (adjoint * (1 + decay * second)) + now @ (decay * first * adjoint - square), now @ (square - adjoint)]
    )
    gain, sensor_gain = (np.array(np.broadcast_to(one, residual.source.shape)) for one in (gain, residual.sensor_gain))
    allowance *= 1 if even else 2  # the draws take no account of uneven positions
    return Response(
        gain, sensor_gain, draws, allowance, age, float(hidden[middle] / variance), timing, memory.real / variance
    )


def _later_share(selection: Selection) -> tuple[float, float]:
    """A scheme of n steps takes sigma at the start of each, on average (1 - 1 / n) / 2 through a frame.

    Return how far the mean of that over the hypotheses is from the best one's, and its standard deviation. Smooth noise
    hardly shows n, so the evidence is tempered.
    """
    fits = selection.fits[:40]
    scores = np.array([fit.posterior(selection.dispersion).score for fit in fits])
    delays = np.array(
        [(1 - 1 / selection.likelihood.theory(fit.hypothesis, fit.values).steps.item()) / 2 for fit in fits]
    )
    weights = np.exp(np.maximum(scores - scores.max(), -200) / 2)
    mean = np.average(delays, weights=weights)
    return float(mean - delays[0]), math.sqrt(np.average((delays - mean) ** 2, weights=weights))


def _footprint(theory: Theory, residual: Residual, lag: int, delay: float) -> tuple[Array, float, float]:
    """`Response.draws`, `allowance` and `age`, when sigma is taken `delay` frames later than in `theory`."""
    stride, dim, reach = theory.hypothesis.stride, residual.source.ndim, residual.reach
    shape, space = (_SITES[dim] * stride,) * dim, range(1, dim + 1)
    k = np.reshape(np.meshgrid(*[2 * np.pi * fft.fftfreq(shape[0], 1 / stride)] * dim, indexing="ij"), (dim, 1, -1))
    steps = max(1, round(theory.steps.item())) * lag
    factor, gain = (np.broadcast_to(part, (1, *k.shape[1:])).ravel() for part in theory.step(k))
    factor = np.where(np.abs(factor) < 1e-30, 1e-30, factor / np.maximum(np.abs(factor), 1)).astype(complex)
    # The kernel is sharpest just before the later frame, so the ages crowd there.
    edges = np.unique(np.round(np.linspace(0, 1, _AGES + 1) ** 2 * steps).astype(int))
    ages, lengths = (edges[:-1] + edges[1:] - 1) // 2, np.diff(edges)
    fresh, colour = theory.pixel(k).ravel() * gain * factor ** ages[:, None], theory.noise(k).ravel()

    def squared(modes: Array) -> Array:
        """K times (gamma * K), which is K^2 for white noise: [age, site]."""
        plain, coloured = (fft.fftn(one.reshape(-1, *shape), axes=space).real for one in (modes, modes * colour))
        return np.asarray(lengths[:, None] * np.maximum(plain * coloured, 0).reshape(len(modes), -1))

    # In each mode, noise from j steps before the later frame enters r as F^j, `fresh`. Noise from before the earlier
    # frame enters times F^n - P. The weight of each time is shared between the two frames by linear interpolation.
    carried, new = factor**steps, squared(fresh)
    unpredicted = carried - min(1, 1 + residual.slope) * residual.symbol(k).ravel()
    older = sum(squared(unpredicted * carried**n * fresh).sum(0) for n in range(_EARLIER_FRAMES))
    later = np.clip((steps - 1 - ages) / steps + delay / lag, 0, 1)
    shares = np.array([(1 - later) @ new + older, later @ new]).reshape(2, *shape)
    # A site between two that are seen is shared between them. That suits a rough field, and blurs a steep one more.
    places, seen = np.clip(fft.fftfreq(shape[0], 1 / _SITES[dim]), -reach, reach), np.arange(-reach, reach + 1)
    along_x = shares.sum((0, *space[1:]))
    added = along_x @ (places % 1 * (1 - places % 1))
    allowance = math.hypot(
        _LEAST_ALLOWANCE, 2 / 3 * added / (along_x @ places**2 + added + 1e-6 * shares.sum() + 1e-300)
    )
    for _ in range(dim):
        shares = np.tensordot(shares, np.maximum(1 - np.abs(places[:, None] - seen), 0), (1, 0))
    if theory.hypothesis.stepper.on_limit:
        # On its stability limit the scheme is two interleaved fields, and each one's noise is scaled by the other.
        own = (seen + np.array([[steps], [0]])) % 2 == 0
        shares = np.where(own, 0, ndimage.convolve1d(shares, [0.5, 1, 0.5], mode="constant"))

    totals = np.cumsum(shares + 1e-300)
    picked = np.searchsorted(totals, (np.arange(_DRAWS) + 0.5) / _DRAWS * totals[-1])
    draws = np.column_stack(np.unravel_index(picked, shares.shape)) - [0, *[reach] * dim]
    age = float(ages @ new.sum(1) / steps / (new.sum() + 1e-300))
    return np.random.default_rng(0).permutation(draws), allowance, age
