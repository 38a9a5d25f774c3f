"""Random fields with random complications, from solvers that share no code with the package.

The solvers work on a fine lattice with unit cells and unit steps, where a step is

    u <- u + A u + f(u) + source + s(u) z,

with A taken explicitly, implicitly, by the trapezoid rule or exactly. A camera then records every `stride`-th site once
in `steps` steps. `Recipe.sigma_sq` converts s^2 to the units of the recorded dx and dt.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numba import njit
from scipy import fft, special

SIGMAS = {
    "constant": lambda u: 0.6 + 0 * u,
    "sine": lambda u: 0.6 + 0.3 * np.sin(2 * u),
    "bump": lambda u: 0.35 + 0.4 / (1 + u**2),
    "step": lambda u: 0.6 + 0.25 * np.tanh(3 * u - 1),
    "kink": lambda u: 0.45 + 0.4 * np.tanh(np.abs(u - 0.3)),
}
REACTIONS = {"bistable": lambda u: u - u**3, "linear": lambda u: 0.3 - u, "sine": lambda u: -np.sin(2 * u) - u / 2}
COMPLICATIONS = (
    *("reaction", "drift", "profile", "matrix", "short range", "Riesz"),
    *("sensor", "shot", "offsets", "saturation", "exposure", "pixels", "missing", "uneven"),
)
_THETA = {"explicit": 0.0, "trapezoid": 0.5, "implicit": 1.0}
_TABLE = np.linspace(-60, 60, 60_001)  # s and f are interpolated, so that one compiled solver serves them all
_WORK = 5e7  # the most updates of a site that a drawn field may take


@dataclass(frozen=True)
class Recipe:
    """How to make a field. `courant` is a dt / dx^2, and `spread` the standard deviation of u if sigma were 0.6.

    `extras` maps each complication to its size:

    reaction      its name and its rate a frame          sensor, shot    the noise's size, in one frame's increments
    drift         cells a frame, along x                 offsets         their standard deviation
    profile       a runs over (1 -+ this) a along x      saturation      the share of values clipped
    matrix        (p, r) in a [[1 + p, r], [r, 1 - p]]   exposure        the share of a frame that is averaged
    short range   the length, in cells                   missing         the share of values lost
    Riesz         beta                                   pixels, uneven  True
    """

    sigma: str = "sine"
    dim: int = 1
    sites: int = 128
    frames: int = 1000
    courant: float = 0.8
    stride: int = 1
    steps: int = 8
    stepper: str = "explicit"
    spectral: bool = False
    boundary: str = "periodic"
    spread: float = 0.5
    pattern: float = 0.0  # the amplitude of a smooth wave in the initial value
    diffusivity: float = 0.5
    dx: float = 0.1
    seed: int = 0
    extras: dict = field(default_factory=dict)

    @property
    def dt(self):
        return self.courant * self.dx**2 / self.diffusivity

    @property
    def step_courant(self):
        return self.courant * self.stride**2 / self.steps

    def wavenumbers(self):
        size = self.sites * self.stride
        along = [2 * np.pi * fft.fftfreq(size)] * (self.dim - 1) + [2 * np.pi * fft.rfftfreq(size)]
        return np.meshgrid(*along, indexing="ij", sparse=True)

    def noise_spectrum(self):
        """The Fourier transform of gamma on the fine lattice."""
        k = np.sqrt(sum(k**2 for k in self.wavenumbers()))
        if beta := self.extras.get("Riesz"):
            d = self.dim
            constant = np.pi ** (d / 2) * 2 ** (d - beta) * special.gamma((d - beta) / 2) / special.gamma(beta / 2)
            return constant * np.maximum(k, np.pi / self.sites / self.stride) ** (beta - d)
        return np.exp(-((self.extras.get("short range", 0) * self.stride * k) ** 2) / 2)

    def rates(self):
        """The symbol of -A."""
        k, (p, r) = self.wavenumbers(), self.extras.get("matrix", (0, 0))
        second = [one**2 if self.spectral else 4 * np.sin(one / 2) ** 2 for one in k]
        first = [one if self.spectral else np.sin(one) for one in k]
        rate = second[0] if self.dim == 1 else (1 + p) * second[0] + (1 - p) * second[1] + 2 * r * first[0] * first[1]
        return self.step_courant * rate + 1j * self.step_drift * first[0]

    @property
    def step_drift(self):
        return self.extras.get("drift", 0) * self.stride / self.steps

    def settled(self):
        """Each mode's stationary standard deviation for s = 1, and the variance of u that they add up to."""
        rate = self.rates().real + self.extras.get("reaction", ("", 0))[1] / self.steps
        variances = self.noise_spectrum() / np.maximum(2 * rate, 1e-300)
        variances.flat[0] = 0
        return np.sqrt(variances), fft.irfftn(variances, (self.sites * self.stride,) * self.dim).flat[0]

    @property
    def scale(self):
        """s(u) / SIGMAS[sigma](u)."""
        return self.spread / 0.6 / math.sqrt(self.settled()[1])

    def sigma_sq(self, u):
        cell = (self.dx / self.stride) ** self.extras.get("Riesz", self.dim)
        return (self.scale * SIGMAS[self.sigma](u)) ** 2 * cell * self.steps / self.dt

    def reaction(self, u):
        name, rate = self.extras.get("reaction", ("linear", 0))
        return rate * REACTIONS[name](u) / self.dt


def draw(seed):
    """A recipe for 1e5 to 2e6 values, a third of them in the plane, with up to three complications."""
    rng = np.random.default_rng([12, seed])
    dim = 2 if seed % 3 == 2 else 1

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def one_of(*options):
        return options[rng.integers(len(options))]

    possible = [name for name in COMPLICATIONS if name != ("matrix", "uneven")[dim - 1]]
    names = set(rng.choice(possible, rng.integers(4), replace=False).tolist())
    for first, second in (("Riesz", "short range"), ("shot", "sensor"), ("uneven", "pixels")):
        names -= {second} if first in names else set()
    sizes = {
        "reaction": (one_of(*REACTIONS), between(0.005, 0.15)),
        "drift": one_of(-1, 1) * between(0.1, 0.6),
        "profile": rng.uniform(0.2, 0.5),
        "matrix": (rng.uniform(-0.4, 0.4), rng.uniform(-0.4, 0.4)),
        "short range": between(0.7, 2.5),
        "Riesz": rng.uniform(0.3, 0.8),
        "sensor": between(0.2, 1),
        "shot": between(0.2, 1),
        "offsets": between(0.05, 0.4),
        "saturation": between(0.003, 0.03),
        "exposure": one_of(0.5, 1.0),
        "missing": between(0.002, 0.03),
    }
    extras = {name: sizes.get(name, True) for name in sorted(names)}
    courant, wanted = between(0.05, 50), between(1e5, 2e6)
    if "drift" in extras:
        extras["drift"] *= min(1, 3 * courant)  # centred differences need a cell Peclet number below 2
    sites = one_of(64, 128, 256) if dim == 1 else one_of(48, 64, 96)
    while True:  # until the solver is one that can be run
        stride = one_of(1, 1, 1, 2, 2, 4, 8, 16) if dim == 1 else one_of(1, 1, 1, 2, 4)
        stepper = one_of("explicit", "explicit", "implicit", "trapezoid", "exact")
        fine = courant * stride**2
        steps = {
            "explicit": math.ceil(fine * dim * (1 + extras.get("profile", 0)) / one_of(0.125, 0.25, 0.4)),
            "implicit": one_of(1, 4, 16),
            "trapezoid": max(one_of(1, 4, 16), math.ceil(fine / 2)),
            "exact": max(16, math.ceil(fine / 8)),
        }[stepper]
        steps = max(steps, 8) if "exposure" in extras else steps
        by_fft = stepper == "exact" or (dim == 2 and stepper != "explicit")
        values = min(wanted, _WORK / (steps * stride**dim * (3 if by_fft else 1)))
        needs_a_fine_lattice = stride == 1 and names & {"pixels", "uneven"}
        if values >= 1e5 and not needs_a_fine_lattice and not (by_fft and "profile" in extras and dim == 1):
            if by_fft and "profile" in extras:
                extras.pop("profile")
            break
    walls = not by_fft and "drift" not in extras
    return Recipe(
        sigma=one_of("constant", *SIGMAS),
        dim=dim,
        sites=sites,
        frames=math.ceil(values / sites**dim),
        courant=courant,
        stride=stride,
        steps=steps,
        stepper=stepper,
        spectral=stepper == "exact" and one_of(False, True),
        boundary=one_of("periodic", "dirichlet", "neumann") if walls else "periodic",
        spread=rng.uniform(0.3, 0.6),
        pattern=one_of(0, 0.8),
        diffusivity=between(0.1, 3),
        dx=between(0.01, 1),
        seed=seed,
        extras=extras,
    )


def make(recipe):
    """Return the recorded u[time, x, ...] and the positions along x."""
    rng, extras = np.random.default_rng([13, recipe.seed]), recipe.extras
    places = np.arange(recipe.sites) * recipe.stride
    if "uneven" in extras:
        places = np.sort(rng.choice(recipe.sites * recipe.stride, recipe.sites, replace=False))
    u = np.concatenate([_seen(frames, places, recipe) for frames in _solve(recipe, rng)])
    increment = np.diff(u, axis=0).std()
    if size := extras.get("sensor"):
        u += size * increment * rng.standard_normal(u.shape)
    if size := extras.get("shot"):  # Poisson counts, which are 0 a little below the least u
        dark = u.min() - 0.1 * u.std()
        photon = (size * increment) ** 2 / (u.mean() - dark)
        u = dark + photon * rng.poisson((u - dark) / photon)
    if size := extras.get("offsets"):
        offsets = size * rng.standard_normal(u.shape[1:])
        u += offsets - offsets.mean()
    if share := extras.get("saturation"):
        u = np.minimum(u, np.quantile(u, 1 - share))
    if share := extras.get("missing"):
        u[rng.random(u.shape) < share] = np.nan
    return u, places * recipe.dx / recipe.stride


def _seen(frames, places, recipe):
    for axis in range(1, recipe.dim + 1):
        if "pixels" in recipe.extras:
            shape = (*frames.shape[:axis], recipe.sites, recipe.stride, *frames.shape[axis + 1 :])
            frames = frames.reshape(shape).mean(axis + 1)
        else:
            frames = frames.take(places, axis)
    return frames


def _solve(recipe, rng):
    """Yield blocks of frames on the fine lattice, each the mean over its exposure."""
    size, steps, extras = recipe.sites * recipe.stride, recipe.steps, recipe.extras
    shape, space = (size,) * recipe.dim, tuple(range(-recipe.dim, 0))
    x = (np.arange(size) + 0.5) / size

    def filtered(values, factor):
        return fft.irfftn(fft.rfftn(values, axes=space) * factor, shape, axes=space)

    along_x = (slice(None), *[None] * (recipe.dim - 1))
    u = filtered(rng.standard_normal(shape), 0.6 * recipe.scale * recipe.settled()[0])
    u += 0.2 + recipe.pattern * np.sin(2 * np.pi * x)[along_x]
    if recipe.boundary == "dirichlet":
        for axis in range(recipe.dim):
            u *= np.expand_dims(np.minimum(1, 3 * np.sin(np.pi * x)), [a for a in range(recipe.dim) if a != axis])
    wave = np.sin(2 * np.pi * x) if recipe.boundary == "periodic" else 2 * x - 1
    a = recipe.step_courant * (1 + extras.get("profile", 0) * wave)
    source = ("profile" in extras) * a * (2 * np.pi / size) ** 2 * recipe.pattern * np.sin(2 * np.pi * x)
    s = recipe.scale * SIGMAS[recipe.sigma](_TABLE)
    f = recipe.reaction(np.clip(_TABLE, -2.5, 2.5)) * recipe.dt / steps
    exposed = max(1, round(extras.get("exposure", 0) * steps))
    colour = np.sqrt(recipe.noise_spectrum()).astype(np.float32)
    mirror = {"periodic": 0, "dirichlet": -1, "neumann": 1}[recipe.boundary]
    by_fft = recipe.stepper == "exact" or (recipe.dim == 2 and recipe.stepper != "explicit")
    z = recipe.rates() + 1e-12
    if recipe.stepper == "exact":
        carry, gain = np.exp(-z), np.sqrt(-np.expm1(-2 * z.real) / (2 * z.real))
    else:
        gain = 1 / (1 + _THETA[recipe.stepper] * z)
        carry = 1 - z * gain

    together = max(1, 2**20 // (steps * u.size))
    for first in range(0, recipe.frames, together):
        count = min(together, recipe.frames - first)
        noise = rng.standard_normal((count, steps, *shape), np.float32)
        if extras.keys() & {"Riesz", "short range"}:
            noise = filtered(noise, colour).astype(np.float32)
        frames = np.zeros((count, *shape))
        if by_fft:
            modes, forcing = fft.rfftn(u), np.empty(shape)
            for frame, step in np.ndindex(count, steps):
                _force(u.ravel(), noise[frame, step].ravel(), s, f, forcing.ravel())
                modes = carry * modes + gain * fft.rfftn(forcing)
                u = fft.irfftn(modes, shape)
                if step >= steps - exposed:
                    frames[frame] += u
        elif recipe.dim == 1:
            _line(u, noise, s, f, a, recipe.step_drift, source, _THETA[recipe.stepper], mirror, exposed, frames)
        else:
            p, r = extras.get("matrix", (0.0, 0.0))
            _plane(u, noise, s, f, a, p, r, recipe.step_drift, source, mirror, exposed, frames)
        yield frames / exposed


@njit(cache=True, fastmath=True)
def _force(u, noise, s, f, out):
    for i in range(u.size):
        place = (min(max(u[i], -59.9), 59.9) + 60) * 500
        j = int(place)
        part = place - j
        out[i] = (s[j] + part * (s[j + 1] - s[j])) * noise[i] + f[j] + part * (f[j + 1] - f[j])


@njit(cache=True, fastmath=True)
def _line(u, noise, s, f, a, drift, source, theta, mirror, exposed, frames):
    """The theta scheme. Beyond a wall lies `mirror` times the last site; a `mirror` of 0 closes the line to a ring."""
    n, steps = u.size, noise.shape[1]
    left, right = a + drift / 2, a - drift / 2
    lower, upper, middle = -theta * left, -theta * right, 1 + 2 * theta * a
    middle[0] += mirror * lower[0]
    middle[-1] += mirror * upper[-1]
    pivots = np.empty(n)
    for i in range(n):
        pivots[i] = 1 / (middle[i] - (lower[i] * upper[i - 1] * pivots[i - 1] if i else 0))

    def eliminate(v):
        v[0] *= pivots[0]
        for i in range(1, n):
            v[i] = (v[i] - lower[i] * v[i - 1]) * pivots[i]
        for i in range(n - 2, -1, -1):
            v[i] -= upper[i] * pivots[i] * v[i + 1]

    head, tail, change, padded = np.zeros(n), np.zeros(n), np.empty(n), np.empty(n + 2)
    head[0], tail[-1] = lower[0], upper[-1]  # the two corners of a ring's matrix, for Woodbury's formula
    eliminate(head)
    eliminate(tail)
    for frame in range(len(frames)):
        for step in range(steps):
            _force(u, noise[frame, step], s, f, change)
            padded[1:-1] = u
            padded[0], padded[-1] = (mirror * u[0], mirror * u[-1]) if mirror else (u[-1], u[0])
            for i in range(n):
                change[i] += source[i] + left[i] * padded[i] + right[i] * padded[i + 2] - 2 * a[i] * padded[i + 1]
            if theta:
                eliminate(change)
                if not mirror:
                    determinant = (1 + head[-1]) * (1 + tail[0]) - tail[-1] * head[0]
                    last = ((1 + tail[0]) * change[-1] - tail[-1] * change[0]) / determinant
                    first = ((1 + head[-1]) * change[0] - head[0] * change[-1]) / determinant
                    change -= last * head + first * tail
            u += change
            if step >= steps - exposed:
                frames[frame] += u


@njit(cache=True, fastmath=True)
def _plane(u, noise, s, f, a, p, r, drift, source, mirror, exposed, frames):
    """Explicit Euler, with the walls of `_line`."""
    n, steps = len(u), noise.shape[1]
    v, change = np.zeros((n + 2, n + 2)), np.empty(n)
    for frame in range(len(frames)):
        for step in range(steps):
            v[1:-1, 1:-1] = u
            for _ in range(2):  # the second round fills the corners
                for i in range(n + 2):
                    v[0, i], v[-1, i] = (mirror * v[1, i], mirror * v[-2, i]) if mirror else (v[-2, i], v[1, i])
                    v[i, 0], v[i, -1] = (mirror * v[i, 1], mirror * v[i, -2]) if mirror else (v[i, -2], v[i, 1])
            for i in range(n):
                _force(u[i], noise[frame, step, i], s, f, change)
                before, here, after = v[i], v[i + 1], v[i + 2]
                for j in range(n):
                    xx = before[j + 1] + after[j + 1] - 2 * here[j + 1]
                    yy = here[j] + here[j + 2] - 2 * here[j + 1]
                    xy = (after[j + 2] - after[j] - before[j + 2] + before[j]) / 4
                    moved = (
                        a[i] * ((1 + p) * xx + (1 - p) * yy + 2 * r * xy) + drift * (before[j + 1] - after[j + 1]) / 2
                    )
                    u[i, j] += moved + source[i] + change[j]
            if step >= steps - exposed:
                frames[frame] += u
