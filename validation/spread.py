"""Random fields that follow the model, over the solvers, samplings and units that users bring."""

import math
from dataclasses import dataclass

import numpy as np

import sherate
from validation.fields import solve

SIGMAS = {
    "constant": lambda u: 0.7 + 0 * u,
    "sine": lambda u: 0.6 + 0.3 * np.sin(2 * u),
    "bump": lambda u: 0.5 + 1 / (1 + u**2),
    "root": lambda u: np.sqrt(0.1 + 0.5 * u**2),
    "step": lambda u: 0.7 + 0.3 * np.tanh(3 * u - 1),
    "kink": lambda u: 0.4 + 0.4 * np.abs(u - 0.3),
}
LISTED = [
    ("explicit", False),
    ("explicit", False),
    ("implicit", False),
    ("trapezoid", False),
    ("exact", True),
    ("exponential", True),
]
UNLISTED = [("heun", False), ("implicit", "elements")]  # the estimator's own list of solvers lacks these


@dataclass(frozen=True)
class Trial:
    settings: dict
    sigma: str
    result: object
    central: np.ndarray  # which of the result's u lie in the central 90% of the data

    @property
    def truth(self):
        return SIGMAS[self.sigma](self.result.u) ** 2

    @property
    def error(self):
        return np.nanmean(np.abs(self.result.sigma_sq / self.truth - 1)[self.central])

    def covered(self, lower, upper):
        return ((lower <= self.truth) & (self.truth <= upper))[~np.isnan(lower)]


def draw(seed, values=(2e4, 2e5)):
    """Return the name of a sigma and the other arguments of `solve`."""
    rng = np.random.default_rng([5, seed])
    stepper, spectral = (LISTED + UNLISTED)[rng.integers(len(LISTED + UNLISTED))]
    courant, stride = 10 ** rng.uniform(-1, 1), int(rng.choice([1, 1, 2]))
    longest = rng.choice([0.125, 0.25, 0.4] if stepper in ("explicit", "heun") else [0.1, 0.25])
    if stepper in ("implicit", "trapezoid"):
        longest = rng.choice([0.25, 1, 100])
    sites, paths = int(rng.choice([48, 64, 128])), int(rng.choice([1, 1, 4]))
    diffusivity = 10 ** rng.uniform(-1, 0.5)
    settings = {
        "stepper": stepper,
        "spectral": spectral,
        "boundary": str(rng.choice(["dirichlet", "neumann", "periodic"])),
        "courant": courant,
        "steps": math.ceil(courant * stride**2 / longest),
        "stride": stride,
        "sites": sites,
        "frames": round(math.exp(rng.uniform(*np.log(values))) / sites / paths),
        "paths": paths,
        "diffusivity": diffusivity,
        "length": 2 * diffusivity * rng.uniform(0.5, 1.5),
        "u0": rng.choice([0, 0.5, 1.5]),
        "sensor": rng.choice([0, 0, 0.3, 1]),
        "seed": seed,
    }
    return str(rng.choice(list(SIGMAS))), settings


def trial(seed, **options):
    sigma, settings = draw(seed, **options)
    u, dx, dt = solve(lambda u, x, t: SIGMAS[sigma](u), **settings)
    result = sherate.estimate(u, dx=dx, dt=dt, axes="path,time,x", force=True, threads=1)
    low, high = np.quantile(u, [0.05, 0.95])
    return Trial(settings, sigma, result, (low <= result.u) & (result.u <= high))
