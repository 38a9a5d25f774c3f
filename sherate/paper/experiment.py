"""The experiment of Section 3: simulate (11), sample (18), regress on u.

A window is (h, eps) in cells. The window's ends are those of (15) and the normalizer is that of (16), as printed.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_count, require_memory, require_positive
from sherate.estimation.window.predictor import predict
from sherate.estimation.window.window import Window
from sherate.model.grid import Grid
from sherate.model.noise import White
from sherate.model.operator import Operator
from sherate.model.sigma import TABLE_1, as_sigma
from sherate.simulation.ensemble import stream
from sherate.stats import jackknife
from sherate.stats.regression import Regression, regress
from sherate.theory.lattice import Lattice, filter_variance

Cells = tuple[int, int]

U = np.linspace(0.005, 3.995, 400)  # the paper shows 0 <= u <= 4
WINDOWS: dict[str, tuple[Cells, ...]] = {
    "sigma1": ((2, 2), (2, 4), (2, 8)),
    "sigma2": ((2, 2), (2, 4), (2, 8)),
    "sigma3": tuple((h, ratio * h) for ratio in (1, 2, 4, 8) for h in (2, 4, 8)),
    "sigma4": ((2, 8),),
    "sigma5": ((2, 8),),
    "sigma6": ((2, 4),),
    "sigma7": ((2, 2),),
}
TABLE_4: dict[Cells, float] = {
    **{(2, 4): 0.0070, (4, 4): 0.0076},
    **{(2, 8): 0.0127, (4, 8): 0.0129, (8, 8): 0.0142},
    **{(2, 16): 0.0206, (4, 16): 0.0205, (8, 16): 0.0207},
    **{(4, 32): 0.0282, (8, 32): 0.0288},
}
AGREEMENT = 0.15  # the share by which an entry of Table 4 may differ and still count as reproduced
LEAST_NX = 160  # holds the widest window


@dataclass(frozen=True)
class Design:
    """The size and the scheme. The defaults are the paper's size, with its two slips corrected.

    `steps` is N_t / N_x^2, printed as 1, and `diffusivity` the factor of the second difference in (17), printed as 1.
    The paper states no bandwidth.
    """

    nx: int = 512
    paths: int = 100
    points: int = 10_000
    bandwidth: float = 0.01
    steps: int = 2
    diffusivity: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("nx", self.nx, least=LEAST_NX, most=2**14)
        require_count("paths", self.paths, least=2, most=10**5)
        require_count("points", self.points, least=100, most=10**7)
        if not 1e-4 <= require_positive("bandwidth", self.bandwidth) <= 10:
            raise InputError(f"bandwidth is {self.bandwidth:g}; give one from 0.0001 to 10.")
        require_memory("The samples", 200.0 * self.paths * self.points, "ask for fewer points or paths")

    def as_printed(self) -> "Design":
        return dataclasses.replace(self, steps=1, diffusivity=1.0)

    def gain(self, cells: Cells) -> float:
        return exact_gain(cells, self.nx, steps=self.steps, diffusivity=self.diffusivity)


@dataclass(frozen=True)
class Samples:
    """u at the anchors and (18) there, as [path, point]."""

    u: Array
    sigma_sq: Array

    def curve(self, bandwidth: float, degree: int = 0) -> Regression:
        paths = np.arange(len(self.u))[:, None]
        return regress(self.u, self.sigma_sq, at=U, bandwidth=bandwidth, degree=degree, groups=paths)


@dataclass(frozen=True)
class Measured:
    """A statistic, and its values with each path left out in turn."""

    value: float
    without: Array

    @classmethod
    def of(cls, values: Array) -> "Measured":
        """From a statistic of the rows of `replicates`."""
        return cls(float(values[0]), values[1:])

    @property
    def standard_error(self) -> float:
        return float(jackknife.standard_error(self.without))

    @property
    def rounded_error(self) -> float:
        return float(f"{self.standard_error:.2g}")


def replicates(curve: Regression) -> Array:
    """The curve, then the curve without each path in turn, as rows."""
    return np.vstack([curve.mean, curve.leave_one_out])


def truth(sigma: str) -> Array:
    return as_sigma(sigma)(U) ** 2


def mean_errors(sigma: str, curves: Array) -> Array:
    """The mean of |curve - sigma^2| for each row, over that part of [0, 4] which every row reaches."""
    reached = np.isfinite(curves).all(axis=0)
    return np.asarray(np.abs(curves - truth(sigma))[:, reached].sum(axis=1) / (reached.sum() or np.nan))


def sample(sigma: str, design: Design, threads: int | None, windows: Sequence[Cells] = ()) -> dict[Cells, Samples]:
    """One simulation of a sigma of Table 1 serves all its `windows`, by default the paper's. Each has its own noise."""
    windows = windows or WINDOWS[sigma]
    rng = np.random.SeedSequence([design.seed, list(TABLE_1).index(sigma)])
    steps = design.steps * design.nx**2
    predictions = predict(
        stream(sigma, nx=design.nx, dt=1 / steps, frames=steps + 1, paths=design.paths, rng=rng),
        [(h / design.nx, eps / design.nx) for h, eps in windows],
        points=design.points,
        normalizer="simple",
        edges="printed",
        diffusivity=design.diffusivity,
        rng=design.seed,
        threads=threads,
    )
    found = {}
    for cells in windows:  # single precision is ample, and each window's doubles are freed in turn
        prediction = predictions.pop(0)
        found[cells] = Samples(prediction.u.astype(np.float32), prediction.sigma_sq.astype(np.float32))
    return found


def exact_gain(cells: Cells, nx: int, *, steps: int = 2, diffusivity: float = 0.5, edges: str = "printed") -> float:
    """The mean of (18) over sigma^2, for constant sigma, at t0 = 1/2 and away from the ends. Nothing is simulated."""
    h, eps, dt = cells[0] / nx, cells[1] / nx, 1 / (steps * nx**2)
    filter = Window(h, eps, 1 / nx, dt, edges=edges).filter(Operator.parse(diffusivity, 0, dim=1), "centred")
    lattice = Lattice(Operator.parse(0.5, 0, dim=1), Grid(nx), dt, White())
    return float(filter_variance(filter, lattice, t0=0.5)) / (2 * eps**2)


def window_label(cells: Cells) -> str:
    return f"h = {cells[0]}, ε = {cells[1]} cells"


def toy_curve(design: Design, *, reading: str = "y") -> Regression:
    """The toy model of Appendix A: regress y = sigma_3^2(x) on x + 2 sigma_3^2(`reading`) (1 - chi^2).

    The paper prints y there, and probably means x. It gives no law for x: here x is uniform, well beyond [0, 4].
    """
    sigma, random = as_sigma("sigma3"), np.random.default_rng(design.seed)
    x = random.uniform(-1, 7, (design.paths, design.points))
    y = sigma(x) ** 2
    noise = 1 - random.standard_normal(x.shape) ** 2
    return Samples(x + 2 * (sigma(y) ** 2 if reading == "y" else y) * noise, y).curve(design.bandwidth)
