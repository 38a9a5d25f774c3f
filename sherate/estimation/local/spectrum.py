"""Stage 3, the residual's spectrum as noise times scheme times sensor.

Whatever sigma(u) is, the covariances of the field are those of the linear equation with sigma^2 replaced by its mean,
because the noise is a martingale. So each Fourier mode is an autoregression. Lengths are in observed cells and times in
frames, so the diffusivity is c = a dt / dx^2. A mode k decays at the rate c k^2, and a theta scheme with n steps a
frame, q = rate / n, multiplies it at each step by

    F = (1 - (1 - theta) q) / (1 + theta q),   and its variance is   V = level N(k) / (n |1 + theta q|^2 (1 - |F|^2)).

N is the noise's spectrum: 1, exp(-l^2 k^2 / 2) or a power of k. At a lag of l frames, C(l) = V F^(n l).
The sensor averages over its pixel and its exposure, sees one site in `stride`, which folds the modes together, and adds
white noise. Then r has the covariance (1 + |P|^2) C(l) - P C(l - 1) - conj(P) C(l + 1).

All schemes agree as k -> 0. At the finest scales they differ by tens of percent, and a file does not name its own.

A hypothesis has some of these parameters, and lacks the effects of the others. A *case* is one set of their values.

    log_courant, shift    log c, and what a zone adds to it
    log_level, sensor     log level, and T, both relative to the periodogram's mean
    log_steps             the log of how far an unknown n lies above its least value (`Theory.steps`)
    log_decay             the log of a linear reaction's rate d, which takes d / (n (1 + theta q)) off F
    drift_i               the speed along axis i, which makes the rate complex
    matrix_ij             the diffusivity over the mean of its diagonal, less the identity
    log_length, halo      short-range noise: log l, and a logit for the share of its variance at the length l / sqrt(2)
    power, cells          Riesz noise: N = |k|^-power with power = dim - beta, and how far it is averaged over cells
    exposure              an angle, whose squared sine is the share of a frame over which the sensor averages
    noise_i, rate_i       the coefficients of fineness^i in log N and in log rate (`Theory.fineness`)
    nugget, uniform       further noise that scales with sigma^2: white in y, or the same at every site in r
    first                 the lag of one frame counts as 1 - first frames
    common_i              the spectrum of flicker, in band i of the frequencies
    log_grain             the log of the length over which the sensor's noise is correlated
    persistence           the artanh of that noise's correlation from frame to frame
    order                 the rate goes as |k|^(2 + order)
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sherate._util.arrays import Array
from sherate.estimation.local.hypotheses import Hypothesis
from sherate.model.noise import Riesz
from sherate.numerics.jit import kernel

Values = Mapping[str, Array]  # each parameter's value in every case, [case, 1, 1]

# On the stability limit the checkerboard mode has |F| = 1, and so no stationary variance. In a finite record its
# variance is finite, so it is given this rate of decay.
_DAMPING = 5e-4
_MOST_HALO = 0.25  # of the variance of short-range noise


@dataclass(frozen=True, eq=False)
class Theory:
    """A hypothesis with values for its parameters. `aspect` is dx over the spacing along each axis."""

    hypothesis: Hypothesis
    values: Values
    aspect: Array

    def __getitem__(self, name: str) -> Array:
        return self.values[name] if name in self.values else np.zeros_like(self.values["log_level"])

    @cached_property
    def courant(self) -> Array:
        return np.asarray(np.exp(self["log_courant"] + self["shift"]))

    @property
    def decay(self) -> Array:
        return np.asarray(np.exp(self["log_decay"]) * ("log_decay" in self.values))

    @property
    def exposure(self) -> Array:
        return np.asarray(np.sin(self["exposure"]) ** 2)

    def matrix(self, i: int, j: int) -> Array:
        """An entry of the diffusivity, over the mean of its diagonal."""
        last = self.aspect.size - 1
        if i == j == last:  # the trace is fixed; no parameter is called "none", so that reads as 0 in every case
            return np.asarray(1 - sum((self[f"matrix_{n}{n}"] for n in range(last)), self["none"]))
        return np.asarray((i == j) + self[f"matrix_{min(i, j)}{max(i, j)}"])

    @cached_property
    def fewest_steps(self) -> Array:
        """The number of steps a frame at which explicit Euler is on its stability limit."""
        return np.asarray(2 * np.exp(self["log_courant"]) * self.hypothesis.stride**2 * np.sum(self.aspect**2))

    @cached_property
    def steps(self) -> Array:
        """n. An unknown one is above 2, and for explicit Euler above `fewest_steps`."""
        stepper = self.hypothesis.stepper
        if stepper.steps is not None:
            return np.full_like(self.courant, stepper.steps)
        if stepper.on_limit:
            return self.fewest_steps
        least = np.maximum(2, self.fewest_steps * (stepper.theta == 0))
        return np.asarray(least + np.maximum(least, self.fewest_steps / 2) * np.exp(self["log_steps"]))

    def fineness(self, k: Array) -> Array:
        """0 for the longest waves, and 1 for the shortest that the sites resolve."""
        return np.asarray(np.mean(np.sin(np.minimum(np.abs(k), np.pi) / 2) ** 2, axis=0))

    def _lengths(self, k: Array) -> Array:
        return np.asarray(np.sqrt(sum((one * ratio) ** 2 for one, ratio in zip(k, self.aspect, strict=True))))

    def rate(self, k: Array) -> Array:
        """The rate at which each mode k [axis, alias, mode] decays; complex if it also drifts."""
        stride, aspect, options = self.hypothesis.stride, self.aspect[:, None, None], self.hypothesis.options
        # The symbols of the centred first and second differences on the solver's lattice.
        first, second = (k, k) if "spectral" in options else (s * np.sin(k / s) for s in (stride, 2 * stride))
        first, second = first * aspect, (second * aspect) ** 2
        rate = second.sum(0)
        if "matrix" in options:
            pairs = itertools.combinations_with_replacement(range(len(k)), 2)
            terms = (self.matrix(i, j) * (second[i] if i == j else 2 * first[i] * first[j]) for i, j in pairs)
            rate = np.maximum(sum(terms), 0.01 * rate)
        if "order" in options:
            rate = rate * (rate * (1 + self.courant)) ** np.clip(self["order"] / 2, -0.95, 1.5)
        if "rate_1" in self.values:
            fine = self.fineness(k)
            rate = rate * np.exp(fine * (self["rate_1"] + fine * self["rate_2"]))
        rate = self.courant * rate
        if "drift" in options:
            rate = rate + 1j * sum(self[f"drift_{axis}"] * first[axis] for axis in range(len(k)))
        return np.asarray(rate)

    def step(self, k: Array) -> tuple[Array, Array]:
        """F, and the factor on a step's noise. A reaction's decay is taken explicitly, as most solvers take it."""
        q = self.rate(k) / self.steps
        gain = 1 / (1 + theta * q) if (theta := self.hypothesis.stepper.theta) else np.ones((1, 1, 1))
        return 1 - (q + self.decay / self.steps) * gain, gain

    def noise(self, k: Array) -> Array:
        """level N(k)."""
        log_noise, lengths = self["log_level"], self._lengths(k)
        if "log_length" in self.values:
            # A sigma that varies within one length moves some of the noise's variance to shorter waves.
            exponent, halo = -np.exp(2 * self["log_length"]) * lengths**2 / 2, _MOST_HALO / (1 + np.exp(-self["halo"]))
            shorter = exponent / 2 + np.log(halo) - len(k) / 2 * math.log(2)
            log_noise = log_noise + np.logaddexp(exponent + np.log1p(-halo), shorter)
        if "power" in self.values:
            log_noise = log_noise + self._log_power_law(k)
        if "noise_2" in self.values:
            fine = self.fineness(k)
            log_noise = log_noise + fine * (self["noise_1"] + fine * self["noise_2"])
        return np.asarray(np.exp(np.maximum(log_noise, -200)))

    def _log_power_law(self, k: Array) -> Array:
        """log |k|^-power, moved by the share `cells` towards the spectrum of its means over the solver's cells."""
        period = 2 * np.pi * self.hypothesis.stride
        images = [
            k - period * np.reshape(one, (-1, 1, 1)) * np.copysign(1, k)
            for one in itertools.product((0, 1), repeat=len(k))
        ]
        logs = [-self["power"] * np.log(np.maximum(self._lengths(image), 1e-3)) for image in images]
        averaged = sum(
            np.exp(log - logs[0]) * np.prod(np.sinc(image / period) ** 2, axis=0)
            for log, image in zip(logs, images, strict=True)
        )
        return np.asarray(logs[0] + self["cells"] * np.log(averaged))

    def pixel(self, k: Array) -> Array:
        """What the mean over a pixel does to each mode."""
        if "pixels" not in self.hypothesis.options:
            return np.ones((1, 1))
        return np.asarray(np.prod(np.sinc(k / (2 * np.pi)) / np.sinc(k / (2 * np.pi * self.hypothesis.stride)), axis=0))

    def autoregression(self, k: Array) -> tuple[Array, Array, Array, Array]:
        """For each mode [case, alias, mode]: V, then C(0) and C(1) as the sensor sees them, and F^n."""
        stepper, steps = self.hypothesis.stepper, self.steps
        factor, gain = self.step(k)
        size, flips = np.clip(np.abs(factor), 1e-30, 1 - 1e-12), factor.real < 0
        if stepper.on_limit:
            size = np.minimum(size, 1 - flips * _DAMPING / steps)
        log_size = np.log(size)
        carried = np.exp(np.maximum(steps * log_size, -200))
        variance = self.noise(k) * np.abs(gain) ** 2 / (steps * (1 - size * size))
        seen = variance * self.pixel(k) ** 2
        now, later = seen, seen * carried
        if "first" in self.values:  # the first lag, which a camera most easily disturbs, counts for less than a frame
            later = seen * carried ** (1 - np.minimum(self["first"], 0.9))
        if "exposure" in self.values:
            # The mean of m steps, with D = m (1 - F):
            #   C(0) = V ((1 + F) / D - 2 F (1 - F^m) / D^2),   C(1) = V (1 - F^m)^2 F^(n - m + 1) / D^2.
            m, signed = 1 + self.exposure * (steps - 1), np.where(flips, -size, size)
            lost = -np.expm1(m * log_size)
            now = now * np.maximum((1 + signed) / (m * (1 - signed)) - 2 * signed * lost / (m * (1 - signed)) ** 2, 0)
            slow = m * (1 - signed) < 1e-4  # there the two terms cancel
            now = np.where(slow, seen * (1 + (m * m - 1) / (3 * m) * log_size), now)
            later = seen * (lost / (m * (1 - signed))) ** 2 * np.exp(np.maximum((steps - m + 1) * log_size, -200))
        # The phase of F^n: a sign where F < 0 and n is odd, and the rotation that a drift gives.
        turn = np.where(flips, -1.0, 1.0) if stepper.odd or (stepper.steps or 0) % 2 else np.ones((1, 1))
        if np.iscomplexobj(factor):
            turn = turn * np.exp(1j * steps * np.angle(np.where(flips, -factor, factor)))
        return variance, now, later * turn, carried * turn

    @property
    def nugget(self) -> Array:
        """A white term that scales with sigma^2, as scales finer than any in the hypothesis would leave."""
        return np.asarray(
            self["nugget"] * self.noise(np.full((self.aspect.size, 1, 1), np.pi)) / (8 * self.courant + 4)
        )

    def covariances(self, modes: Array, lags: int, *, fold: bool = True) -> tuple[Array, Array]:
        """C [lag, case, mode] on the observed lattice, without the sensor's noise; and the variance that it hides.

        Without `fold`, each of the modes' `aliases` stands alone, and the nugget is left out.
        """
        k = aliases(modes, self.hypothesis.stride)
        variance, now, later, carried = self.autoregression(k if fold else k.reshape(len(k), 1, -1))
        folded = np.zeros((lags, len(now), now.shape[2]), complex)
        folded[0] = now.sum(1) + fold * self.nugget[:, 0]
        _fold(later.astype(complex), carried.astype(complex), folded)
        return folded, (variance - now).sum((1, 2)) / modes.shape[1]

    def log_sigma_sq(self, dx: float) -> Array:
        """log(sigma^2 dt / the volume of a cell), for the mean of sigma^2."""
        if "power" not in self.values:
            return self["log_level"]
        dim = self.aspect.size
        powers = np.clip(self["power"].ravel(), 0.01, dim - 0.01).tolist()
        densities = [Riesz(dim - power, dim=dim).spectral_density(np.ones(1))[0] * dx**power for power in powers]
        return np.asarray(self["log_level"] - np.log(densities)[:, None, None])


def aliases(modes: Array, stride: int) -> Array:
    """The wavenumbers [axis, alias, mode] of a lattice `stride` times finer that look like each of `modes`."""
    shifts = np.array(list(itertools.product(range(stride), repeat=len(modes)))).T
    return np.asarray(
        (modes[:, None] + np.pi * (2 * shifts[..., None] + stride)) % (2 * np.pi * stride) - np.pi * stride
    )


@kernel
def filtered(covariances: Array, symbol: Array) -> Array:
    """The covariances of r, from those of y, which need one lag more."""
    lags, cases, modes = covariances.shape
    result = np.empty((lags - 1, cases, modes), np.complex128)
    for lag in range(lags - 1):
        for case in range(cases):
            for mode in range(modes):
                p, here, after = symbol[mode], covariances[lag, case, mode], covariances[lag + 1, case, mode]
                before = covariances[lag - 1, case, mode] if lag else after.conjugate()
                result[lag, case, mode] = (1 + p.real**2 + p.imag**2) * here - p * before - p.conjugate() * after
    return result


@kernel
def _fold(later: Array, carried: Array, folded: Array) -> None:
    """Add C(l) = C(1) F^(n (l - 1)) of every alias to `folded`[l], for l >= 1, until it is negligible."""
    for case in range(later.shape[0]):
        for alias in range(later.shape[1]):
            value, factor = later[case, alias].copy(), carried[case, alias]
            slowest, left = np.abs(factor.real).max() + np.abs(factor.imag).max(), 1.0
            for lag in range(1, len(folded)):
                total = folded[lag, case]
                for mode in range(value.size):
                    total[mode] += value[mode]
                    value[mode] = value[mode] * factor[mode] if abs(value[mode].real) > 1e-100 else 0
                if (left := left * slowest) < 1e-14:
                    break
