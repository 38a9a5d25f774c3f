"""Propositions 5.1 and 5.5, whose errors vanish for constant sigma. Both are tested in d = 1 with one that varies."""

import math
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from scipy.special import erfc

from sherate._util.arrays import Array
from sherate._util.evidence import Cell, Chart, Panel, Series, Table, Verdict
from sherate._util.parallel import map_in_order
from sherate.estimation.window.window import ball_weights
from sherate.model.field import Field
from sherate.model.filter import Stage
from sherate.model.noise import scale_free
from sherate.model.sigma import as_sigma
from sherate.numerics.differences import second_difference
from sherate.numerics.quadrature import between, gauss
from sherate.paper.comparisons import Approach, bounded
from sherate.paper.ledger import Finding, Run, Variant, claim, overall
from sherate.simulation.ensemble import stream
from sherate.stats.rate_fit import RateFit, fit_rate
from sherate.stats.verdict import judge
from sherate.theory.closed_form import context, solution_covariance
from sherate.theory.exponents import holder_exponent, remainder_exponent
from sherate.theory.gaussian_kernel import heat_kernel
from sherate.theory.moments import window_moments

_WINDOWS = 2.0 ** -np.arange(5, 36, 5)
_T0, _SIMULATED_T0 = 0.25, 1 / 64
_RHO = 0.6  # at the theorem's own, no lattice that runs in seconds has h much below eps


@cache
def transitions(beta: float, eps: float) -> tuple[float, Array, Array, Array]:
    """Var u(x0, t0) for sigma = 1; and over the window, the weights of (7) and the law N(slope u, variance) given u."""
    mp = context(30)
    (roots, root_weights), (places, place_weights) = gauss(5), gauss(3)
    weights = np.outer(roots * root_weights, place_weights * ((1 + places) ** (1 - beta) + (1 - places) ** (1 - beta)))
    start = solution_covariance(mp, beta, 1, 0, _T0, _T0)
    laws = []
    for root, place in product(roots, places):
        later = mp.mpf(_T0) + eps * root**2
        shared = solution_covariance(mp, beta, 1, eps * place, _T0, later)
        laws.append((shared / start, solution_covariance(mp, beta, 1, 0, later, later) - shared**2 / start))
    slopes, variances = np.array(laws, float).T
    return float(start), weights.ravel() / weights.sum(), slopes, variances


def first_order_error(beta: float, eps: float, *, kinked: bool, p: float) -> float:
    """The L^p norm of omega^1 over M, as M -> 0, for sigma = 1 + M |u| if `kinked`, and otherwise 1 + M sin u."""
    start, weights, slopes, variances = transitions(beta, eps)
    rule = between(1e-12, 12 * math.sqrt(start))
    u = rule.nodes[:, None]
    mean, spread = slopes * u, np.sqrt(2 * variances)
    if kinked:
        expected = mean * (1 - erfc(mean / spread)) + spread * np.exp(-((mean / spread) ** 2)) / math.sqrt(math.pi)
    else:
        expected = np.sin(mean) * np.exp(-variances / 2)
    error = 2 * (expected - (u if kinked else np.sin(u))) @ weights
    return float(rule.integrate(abs(error) ** p * 2 * heat_kernel(rule.nodes, start))[0] ** (1 / p))


@claim(
    "proposition-5.1",
    title="The main term tends to sigma squared",
    place="Proposition 5.1",
    statement=r"Given $u(x_0, t_0)$, the squared window integral of $A$ over $m^2$ has mean "
    r"$\sigma^2(u(x_0, t_0)) + O_{L^p}(\varepsilon^\nu)$, for every $\nu < 1/2 - \beta/4$.",
    method=r"For constant $\sigma$ the error is 0 by the definition of $m$. So take $\sigma = 1 + M g(u)$, with $g$ "
    r"smooth or kinked, to first order in $M$, where $u$ is Gaussian and the conditional mean is explicit. The weights "
    r"$\tilde A$ are taken at their limit as $h / \varepsilon \to 0$, and $\nu$ at its supremum. With a kink the bound "
    r"is nearly sharp for large $p$. Larger $M$ is simulated under Theorem 2.1.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The error is $O_{L^p}(\varepsilon^{1.25\, \nu})$.", {"gain": 1.25}),
)
def main_term(run: Run, *, gain: float = 1) -> Finding:
    approaches = []
    for beta, kinked, p in product((0.5, 0.2, 0.8), (True, False), (1, 2, 8)):
        errors = np.array([first_order_error(beta, eps, kinked=kinked, p=p) for eps in _WINDOWS])
        label = f"g = {'|u|' if kinked else 'sin u'}, beta = {beta}, p = {p}"
        approaches.append(
            Approach(label, "eps", _WINDOWS, errors / _WINDOWS ** (gain * holder_exponent(scale_free(beta))))
        )
    return bounded("proposition-5.1", approaches)


def on_the_circle(sigma: str, beta: float, h: float, eps: float, paths: int, seed: int) -> Field:
    """Paths on a circle of length 1 with cells of h, to the window's end. Keeping every step gives back the noise."""
    dt, nx = h**2 / 2, round(1 / h)
    steps = round(_SIMULATED_T0 / dt) + round(eps / dt)
    model: dict[str, Any] = {"u0": 0, "boundary": "periodic", "beta": beta, "rng": np.random.SeedSequence([seed, nx])}
    return stream(sigma, nx=nx, t_end=steps * dt, dt=dt, frames=steps + 1, paths=paths, **model)


def frozen_remainders(field: Field, eps: float, threads: int | None) -> Array:
    """The window integral of R over m, as [path, 2, x0]: with sigma frozen at u(x0, t0), and as it is."""
    h, dt, nx, beta = field.dx, field.dt, field.x.size, field.settings["beta"]
    first, steps, size = round(_SIMULATED_T0 / dt), field.frames - 1, as_sigma(field.settings["sigma"])
    k = 2 * np.pi * np.arange(1, nx // 2 + 1)  # L^h removes the mean
    decay = 1 + dt * second_difference(stencil="centred").symbol([k], h).real / 2
    residual = (decay**2 - 1) / h**2 - second_difference().symbol([k], h) / 2
    step = np.arange(steps)[:, None]
    in_time = dt * (decay ** np.maximum(first - 1 - step, 0) - decay ** (steps - 1 - step)) / (1 - decay)
    ball = Stage(h * ball_weights(eps / h, 1)).on_torus((nx,))
    in_space = residual * np.fft.rfft(ball)[1:] / math.sqrt(window_moments(h, eps, beta=beta).m_sq)

    def one_path(path: int) -> Array:
        u = np.concatenate([block.copy() for block in field.blocks(path)])
        kicks = np.diff(u, axis=0) - dt * second_difference(stencil="centred").apply(u[:-1], h, periodic=True) / 2
        modes = np.einsum("ntk,tk->nk", np.fft.rfft([kicks / size(u[:-1]), kicks])[..., 1:], in_time) * in_space
        additive, actual = np.fft.irfft(np.pad(modes, ((0, 0), (1, 0))))
        return np.array([size(u[first]) * additive, actual])

    return np.array(list(map_in_order(one_path, range(field.paths), threads)))


@cache
def _freezing_fits(sigma: str, beta: float, run: Run) -> dict[int, RateFit]:
    steps, paths = 2.0 ** -np.arange(4, 8), 512 if run.full else 256
    fields = [on_the_circle(sigma, beta, h, h**_RHO, paths, run.seed) for h in steps]
    samples = [frozen_remainders(field, field.dx**_RHO, run.threads) for field in fields]
    fits = {}
    for p in (1, 2):
        moments = np.array([np.mean((sample[:, 0] - sample[:, 1]) ** (2 * p), axis=1) for sample in samples]).T
        others = (moments.sum(0) - moments) / (paths - 1)
        fits[p] = fit_rate(steps, moments.mean(0) ** (1 / p), leave_one_out=others ** (1 / p))
    return fits


@claim(
    "proposition-5.5",
    title="The cost of freezing sigma in the remainder",
    place="Proposition 5.5",
    statement=r"Replacing $\sigma(u(z, r))$ by $\sigma(u(x_0, t_0))$ changes the window integral of $R$, over $m$, by "
    r"a term whose square is $O_{L^p}(h^{\rho\nu} (h^{2 - 2\kappa} + h^{(\kappa - \rho)(2 - \beta)}))$.",
    method=r"Simulate the equation on a circle with cells of $h$, and integrate both forms against the same noise, at "
    r"$\rho = 0.6$ and the best $\kappa$ and $\nu$. $\sigma(u(x_0, t_0))$ is not adapted before $t_0$, so it "
    r"is read as a factor outside the integral.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The square is of the order of the fifth power of that bound.", {"gain": 5}),
)
def freezing(run: Run, *, gain: float = 1) -> Finding:
    rows: list[list[Cell]] = []
    series, verdicts, exponents, claims = [], [], [], []
    cases = list(product(("0.5+abs(u)/2", "1+sin(u)/2"), (0.5, 0.2, 0.8)))
    for sigma, beta in cases if run.full else cases[:1]:
        claimed = gain * (holder_exponent(scale_free(beta)) * _RHO + remainder_exponent(scale_free(beta), _RHO))
        for p, fit in _freezing_fits(sigma, beta, run).items():
            verdicts.append(judge(fit, claimed, margin=0).verdict)
            exponents.append(fit.exponent)
            claims.append(claimed)
            label = f"sigma = {sigma}, beta = {beta}, p = {p}"
            rows.append([label, claimed, fit.exponent, *fit.interval, verdicts[-1]])
            if beta == 0.5:
                series.append(Series(label, fit.h, fit.error, style="measured"))
    headers = ["case", "claimed", "exponent", "95% from", "to", "verdict"]
    panel = Panel("", "h", "L^p norm of the square", series, log_x=True, log_y=True)
    return Finding(
        overall(verdicts),
        f"The measured exponents lie between {min(exponents):.2f} and {max(exponents):.2f}, against at most "
        f"{max(claims):.2f} claimed.",
        {"least_exponent": min(exponents)},
        [Table("Exponents of h.", headers, rows)],
        [Chart("proposition-5.5", "The change that freezing sigma makes to the remainder.", [panel])],
        next((f"{row[0]}: the exponent is {row[2]:.2f}." for row in rows if row[-1] == Verdict.CONTRADICTED), ""),
        [str(row[0]) for row in rows if row[-1] == Verdict.INCONCLUSIVE],
    )
