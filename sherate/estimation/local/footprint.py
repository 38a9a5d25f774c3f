"""Where a residual feels sigma^2.

r is a sum of noise against a kernel K, so E r^2 is the sum of K^2 sigma^2(u) over the frame's time and the sites
nearby, and u moves meanwhile. Regressing r^2 on P u thus gives a blurred sigma^2. To undo the blur, each r is paired
with one observed value of u, drawn with the weights K^2 from the two frames that bracket it. The pairs have the right
mean, variance and covariance with P u, which leaves an error of second order in the blur.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from sherate._util.arrays import Array
from sherate.estimation.local.matching import DRIFT, Match
from sherate.estimation.local.residual import Residual
from sherate.estimation.local.solvers import EXACT

_SITES, _MOST_STEPS, _EARLIER_FRAMES = 128, 48, 3
_LEAST_DOUBT = 0.15
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Footprint:
    """`shares[frame, offset]` sum to 1, over the earlier and the later frame and the sites within the stencil.

    `doubt` is the share of the blur's correction that counts as uncertain.
    """

    shares: Array
    doubt: float = _LEAST_DOUBT

    def draw(self, numbers: Array) -> tuple[Array, Array]:
        """The frame (0 or 1) and the offset that go with each of the consecutive `numbers`, evenly and repeatably."""
        picked = np.searchsorted(np.cumsum(self.shares), (0.5 + numbers * _GOLDEN) % 1)
        frame, place = np.divmod(np.minimum(picked, self.shares.size - 1), self.shares.shape[1])
        return frame, place - self.shares.shape[1] // 2


def footprint(match: Match, residual: Residual) -> Footprint:
    solver, size = match.solver, _SITES * match.solver.stride
    k = 2 * np.pi * fft.fftfreq(size, 1 / solver.stride)
    rate = math.exp(match.derived[0]) * solver.rate(k) + 1e-9 + 1j * match.values.get(DRIFT, 0.0) * np.sin(k)
    exact = solver.stepper is EXACT
    steps = _MOST_STEPS if exact else max(1, round(match.steps))
    factor, gain = solver.stepper.step(rate / steps)
    factor = factor / np.maximum(np.abs(factor), 1)
    # The kernel is sharpest just before the later frame, so the ages crowd there.
    edges = np.unique(np.round(np.linspace(0, 1, _MOST_STEPS + 1) ** 2 * steps).astype(int))
    ages, lengths = (edges[:-1] + edges[1:] - 1) // 2, np.diff(edges)[:, None]
    fresh = gain * factor ** ages[:, None]
    later = (steps - 1 - ages[:, None] + exact / 2) / steps

    def squared(modes: Array) -> Array:
        return np.asarray(lengths * np.abs(fft.fft(modes)) ** 2)

    carried = factor**steps
    older = sum(squared((carried - residual.symbol(k)) * carried**n * fresh) for n in range(_EARLIER_FRAMES))
    weights = np.array([((1 - later) * squared(fresh) + older).sum(0), (later * squared(fresh)).sum(0)])
    offsets = np.clip(fft.fftfreq(size, 1 / _SITES), -residual.reach, residual.reach)
    shares = weights @ np.maximum(1 - np.abs(offsets[:, None] - np.arange(-residual.reach, residual.reach + 1)), 0)
    if solver.on_limit:
        # On its stability limit the scheme is two interleaved fields, and each one's noise is scaled by the other.
        own = (np.arange(-residual.reach, residual.reach + 1) + np.array([[steps], [0]])) % 2 == 0
        shares = np.where(own, 0, ndimage.convolve1d(shares, [0.5, 1, 0.5], mode="constant"))
    # A site between two that are seen is shared between them. That suits a rough field, and blurs a steep one more.
    spread = shares.sum(0) @ np.arange(-residual.reach, residual.reach + 1) ** 2
    added = weights.sum(0) @ (offsets % 1 * (1 - offsets % 1))
    return Footprint(shares / shares.sum(), math.hypot(_LEAST_DOUBT, 2 / 3 * added / (spread + 1e-6 * shares.sum())))
