"""Simulations with a varying sigma, variable coefficients and a drift, for the bounds of Sections 4.3, 5 and 6.

Each h has its own lattice on a circle of length 1, with cells of h and steps of h^2 / 2, so the lattice changes a
quantity by the same factor at every h. u solves the equation, and v solves it with sigma = 1 and the same noise; both
start from 0. With P_t the noiseless flow, every Walsh integral of the paper is a linear function of u or v:

    R of (37)                                     Q u(s),  where Q = (P_{h^2} - 1) / h^2 - S^h
    the same with sigma frozen at u(x0, t0)       sigma(u(x0, t0)) Q v(s)
    the part of that from noise older than l      sigma(u(x0, t0)) Q P_l v(s - l)
    the part of u(t) from noise aged l to 2 l     P_l u(t - l) - P_2l u(t - 2 l)
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import correlate1d

from sherate._util.arrays import Array
from sherate._util.parallel import map_in_order
from sherate.estimation.window.window import Window
from sherate.model.field import Field
from sherate.model.filter import Filter, Stepped
from sherate.model.model import Model
from sherate.model.noise import Riesz, ScaleFree
from sherate.numerics.differences import second_difference
from sherate.paper.comparisons import Decay
from sherate.paper.ledger import Run, shared
from sherate.simulation.ensemble import stream
from sherate.stats.jackknife import leave_one_out_means
from sherate.stats.rate_fit import fit_rate
from sherate.theory.moments import moments_of
from sherate.theory.setting import Setting

RHO = 0.6  # at the theorems' own, no lattice that runs in seconds has h much below eps
KAPPA = 0.8  # the middle of its range
T0 = 1 / 32  # longer than every h^(2 kappa)
# h^(rho - 1) is then within 2% of 3, 4, 5 and 7, so that every window cuts its end cells alike.
STEPS = 1 / np.array([16, 32, 56, 128])
MARGIN = 0.1  # how far an exponent may fall short: at such steps the local slopes are still rising to their limits
METHOD = (
    r"simulated on a circle with cells of $h$, for $a = 1/2 + \sin(2\pi x)/4$, $b = 1 + \cos(2\pi x)/2$ and a "
    rf"kinked $\sigma$ (in the full run a smooth one too), where an exponent may fall short by {MARGIN}"
)
COVERS = "a varying sigma with variable a and b, simulated on a circle to h = 2^-7"
RIESZ_COVERS = f"{COVERS} at beta = 0.5 (0.2 to 0.8 in the full run)"
# Both are bounded. Otherwise the eighth moment of u enters, and one path in a thousand can decide an exponent.
_KINKED, _SMOOTH = "0.5+abs(u)/(1+abs(u))", "1+u/(1+u**2)"
_ORDERS = (2, 4)  # of the moments that are kept
_HEAVY_TAILED = {("freezing", 4)}  # a product of two noises, whose fourth power a few paths can dominate
_INCREMENT_TIMES = 8  # between t0 / 2 and t0


def simulated_noises(run: Run) -> list[Riesz]:
    return [Riesz(beta) for beta in ((0.5, 0.2, 0.8) if run.full else (0.5,))]


def model_for(sigma: str, noise: ScaleFree) -> Model:
    beta = None if noise.independent else noise.exponent
    return Model(sigma, diffusivity="0.5 + sin(2*pi*x)/4", drift="1 + cos(2*pi*x)/2", beta=beta)


@dataclass(frozen=True)
class Circle:
    """The lattice for one h, from time 0 to the end of the window."""

    model: Model
    h: float
    eps: float

    @property
    def dt(self) -> float:
        return self.h**2 / 2

    @property
    def window(self) -> Window:
        return Window(self.h, self.eps, self.h, self.dt)

    def field(self, paths: int, seed: int, *, additive: bool = False) -> Field:
        """u, or v if `additive`, at every step."""
        nx, steps = round(1 / self.h), round(T0 / self.dt) + math.ceil(self.window.duration)
        return stream(
            self.model.replace(sigma=1) if additive else self.model,
            nx=nx,
            t_end=steps * self.dt,
            dt=self.dt,
            u0=0,
            boundary="periodic",
            frames=steps + 1,
            paths=paths,
            rng=np.random.SeedSequence([seed, nx]),
        )

    def integrals(self, paths: int, seed: int, threads: int | None) -> dict[str, Array]:
        """Each quantity of the module's heading, and u's differences over h (the second) and h^2, as [path, place]."""
        fields = self.field(paths, seed), self.field(paths, seed, additive=True)
        operator, axes, window = self.model.operator, fields[0].axes, self.window
        identity, first, lag = np.eye(axes[0].size), round(T0 / self.dt), round(self.h ** (2 * KAPPA) / self.dt)

        def flow(steps: int) -> Array:
            """P, as a matrix that acts on a frame from the right."""
            return Stepped(operator, self.dt, steps).apply(identity, axes, 0)

        def during_the_window(filter: Filter) -> Array:
            """The stages that start at t0, as a matrix that acts likewise on the sum of the window's frames."""
            total = np.zeros_like(identity)
            for stage in (stage for stage in filter.stages if stage.start == 0):
                applied = stage.through.apply(identity, axes, 0) if stage.through else identity
                total += correlate1d(applied, stage.weights, mode="wrap")
            return total

        # R is the window sum less its part A. Their other stages, at the time h^2 later, are equal.
        remainder = during_the_window(window.filter(operator, "forward")) - during_the_window(
            window.fresh_part(operator)
        )
        remainder /= math.sqrt(
            moments_of(Setting(self.h, self.eps, self.model.require_scale_free("The remainder"))).m_sq
        )
        shares = np.minimum(window.duration - np.arange(math.ceil(window.duration)), 1)
        carried, once, twice = flow(lag), flow(window.lag), flow(2 * window.lag)

        times = first - np.arange(_INCREMENT_TIMES) * first // (2 * _INCREMENT_TIMES)

        def one_path(path: int) -> dict[str, Array]:
            u, v = (np.concatenate([block.copy() for block in field.blocks(path)]) for field in fields)
            frozen_sigma = self.model.sigma(u[first])
            whole = shares @ u[first : first + shares.size] @ remainder
            frozen = frozen_sigma * (shares @ v[first : first + shares.size] @ remainder)
            old = frozen_sigma * (shares @ v[first - lag : first - lag + shares.size] @ carried @ remainder)
            return {
                "remainder": whole,
                "old": old,
                "recent": frozen - old,
                "freezing": frozen - whole,
                "space": second_difference().apply(u[times], periodic=True).ravel(),
                "time": (u[times + window.lag] - u[times]).ravel(),
                "aged": (u[times - window.lag] @ once - u[times - 2 * window.lag] @ twice).ravel(),
            }

        found = list(map_in_order(one_path, range(paths), threads))
        return {name: np.array([one[name] for one in found]) for name in found[0]}


@shared
def _moments(sigma: str, noise: ScaleFree, run: Run) -> dict[tuple[str, int], Array]:
    """For each quantity and order, each path's moment around the circle, as [path, step]."""
    model, paths = model_for(sigma, noise), 1024 if run.full else 512
    levels = [Circle(model, h, h * round(h ** (RHO - 1))).integrals(paths, run.seed, run.threads) for h in STEPS]
    return {
        (name, order): np.column_stack([np.mean(level[name] ** order, axis=1) for level in levels])
        for name, order in product(levels[0], _ORDERS)
    }


def decays(
    run: Run, noises: Sequence[ScaleFree], name: str, claimed: Callable[[ScaleFree], float], *, power: int = 1
) -> list[Decay]:
    """How two L^p norms of the `power` of a quantity fall with h, beside the exponent `claimed` for each noise."""
    found = []
    for noise, sigma, order in product(noises, (_KINKED, _SMOOTH) if run.full else (_KINKED,), _ORDERS):
        moments, root = _moments(sigma, noise, run)[name, order], power / order
        fit = fit_rate(STEPS, moments.mean(0) ** root, leave_one_out=leave_one_out_means(moments) ** root)
        core = (name, order) not in _HEAVY_TAILED
        found.append(Decay(f"sigma = {sigma}, {noise.label}, p = {order // power}", fit, claimed(noise), core))
    return found
