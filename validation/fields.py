"""Fields from solvers that share no code with the package, on a periodic lattice or between walls."""

import numpy as np
from scipy import fft


def solve(
    sigma,
    *,
    stepper="explicit",
    spectral=False,
    boundary="dirichlet",
    courant=1.0,
    steps=8,
    stride=1,
    sites=64,
    frames=1024,
    paths=1,
    diffusivity=0.5,
    length=1.0,
    u0=0.5,
    sensor=0.0,
    colour=None,
    order=2.0,
    reaction=None,
    drift=0.0,
    average=False,
    seed=0,
):
    """Return u[path, time, x], dx and dt, with a dt / dx^2 = `courant` and `steps` steps a frame.

    `sigma` takes u, x and t. `sensor` is the noise's size relative to one frame's increment. `colour(k)` multiplies the
    noise's spectrum, with k in radians a site. `average` sees each `stride` sites as their mean, like a pixel.
    """
    rng, size, dx = np.random.default_rng(seed), sites * stride, length / sites
    dt = courant * dx**2 / diffusivity
    fine_dx, step = dx / stride, dt / steps
    forward, back, k = {
        "periodic": (fft.rfft, lambda v: fft.irfft(v, size), 2 * np.pi * fft.rfftfreq(size)),
        "dirichlet": (fft.dst, fft.idst, np.pi * np.arange(1, size + 1) / size),
        "neumann": (fft.dct, fft.idct, np.pi * np.arange(size) / size),
    }[boundary]
    bent = 4 * np.sin(k / 2) ** 2
    symbol = {False: bent, True: k * k, "elements": bent / (1 - bent / 6)}[spectral]
    z = np.maximum(diffusivity * step / fine_dx**2 * symbol ** (order / 2), 1e-12)
    if drift:
        z = z + 1j * drift * step / fine_dx * np.sin(k)
    factor, gain = {
        "explicit": (1 - z, 1),
        "implicit": (1 / (1 + z), 1 / (1 + z)),
        "trapezoid": ((2 - z) / (2 + z), 2 / (2 + z)),
        "exact": (np.exp(-z), np.sqrt(-np.expm1(-2 * z.real) / (2 * z.real))),
        "exponential": (np.exp(-z), np.exp(-z)),
        "heun": (1 - z + z * z / 2, 1 - z / 2),
    }[stepper]
    if spectral == "elements":
        gain = gain / np.sqrt(1 - bent / 6)
    basis = forward(np.eye(size))
    carry, spread = back(basis * factor), back(basis * gain)
    tint = None if colour is None else back(basis * np.sqrt(colour(np.maximum(k * stride, np.pi / sites))))
    x = (np.arange(size) + 0.5) * fine_dx
    u, kept = np.full((paths, size), float(u0)), np.empty((paths, frames, sites))
    for frame in range(frames):
        kept[:, frame] = u.reshape(paths, sites, stride).mean(2) if average else u[:, ::stride]
        noises = rng.standard_normal((steps, paths, size)) * np.sqrt(step / fine_dx)
        for noise in noises if tint is None else noises @ tint:
            forcing = sigma(u, x, frame * dt) * noise
            if reaction is not None:
                forcing += step * reaction(u)
            u = u @ carry + (forcing if stepper == "explicit" else forcing @ spread)
    if sensor:
        kept += sensor * np.diff(kept[:, frames // 4 :], axis=1).std() * rng.standard_normal(kept.shape)
    return kept, dx, dt
