"""Section 4.4 and (39): integrals over balls."""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np
from scipy.special import betainc, hyp2f1, jv

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.numerics.quadrature import gauss
from sherate.paper.comparisons import Approach, bounded, equal
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.theory.setting import unit_ball_volume

_NEGLIGIBLE = 10.0  # standard deviations


def ball_integral(
    radial: Callable[[Array], Array], distance: Array, radius: Array | float, dim: int, reach: float = math.inf
) -> Array:
    """Integrate radial(|y|), taken as 0 past `reach`, over balls whose centres are at `distance` from the origin."""
    distance, radius = np.broadcast_arrays(distance, radius)
    inner, inner_weights = gauss(40, 0.0, np.clip(radius - distance, 0, reach))
    # Spheres that the ball cuts, measured from `distance` so that a small ball loses no digits.
    low = np.maximum(-radius, radius - 2 * distance)
    gap, gap_weights = gauss(40, low, np.clip(reach - distance, low, radius))
    cut = distance[..., None] + gap
    height = np.clip((radius[..., None] ** 2 - gap**2) / np.maximum(4 * cut * distance[..., None], 1e-200), 0, 1)
    # The share of each such sphere that is in the ball: a cap's area is an incomplete beta function of its height.
    inside = 0.5 if dim == 1 else betainc((dim - 1) / 2, (dim - 1) / 2, height)
    spheres = inner_weights * radial(inner) * inner ** (dim - 1) + gap_weights * inside * radial(cut) * cut ** (dim - 1)
    return np.asarray(dim * unit_ball_volume(dim) * spheres.sum(-1))


def riesz_potential(beta: float, dim: int, radius: float, distance: Array) -> Array:
    """The integral of |y - z|^-beta over y in a ball, for points z at `distance` from its centre."""
    near, far, half = np.minimum(distance / radius, 1), np.maximum(distance / radius, 1), (beta - dim) / 2
    inside = dim / (dim - beta) * hyp2f1(beta / 2, half, dim / 2, near**2)
    outside = far**-beta * hyp2f1(beta / 2, half + 1, dim / 2 + 1, far**-2.0)
    return np.asarray(unit_ball_volume(dim) * radius ** (dim - beta) * np.where(distance < radius, inside, outside))


@claim(
    "lemma-4.6",
    title="The Riesz kernel over two sets",
    place="Lemma 4.6",
    statement=r"$\int_A \int_B \|z_1 - \alpha z_2 + c\|^{-\beta} \le K (1 \vee |A|) |B|$, uniformly in $\alpha$ and "
    r"$c$, for $0 < \beta < d$.",
    method=r"Among sets of given volumes, balls give the largest integral, by Riesz's rearrangement inequality. Take "
    r"balls, the worst of several $c$, and $K = 1 + \mathrm{area}(S^{d-1}) / (d - \beta)$. Only $\alpha$ times the "
    r"radius of $B$ matters.",
    covers="Balls in d = 1 to 3, beta = 0.1 d and 0.9 d, radii and alpha from 2^-40 to 2^40.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(
        r"For $|A| < 1$ the bound is $K |A|^{1.01 - \beta/d} |B|$, where the exponent $1 - \beta/d$ is true.",
        {"beyond": 0.01},
    ),
)
def riesz_over_sets(run: Run, *, beyond: float | None = None) -> Finding:
    small, ones = 2.0 ** -np.arange(0, 41, 5), np.ones(9)
    paths = {
        "radius(A)": (small, small),
        "1/radius(A)": (1 / small, ones),
        "alpha": (ones, small),
        "1/alpha": (ones, 1 / small),
    }
    approaches = []
    for dim, share, (scale, path) in product((1, 2, 3), (0.1, 0.9), paths.items()):
        beta, volume, ratios = share * dim, unit_ball_volume(dim), []
        for radius, alpha in zip(*path, strict=True):
            potential, shifts = partial(riesz_potential, beta, dim, radius), radius * np.array([0, 0.5, 1, 2])
            mean = ball_integral(potential, shifts, alpha, dim).max() / (volume * alpha**dim)
            size = volume * radius**dim
            least = 1 if beyond is None else size ** (1 - share + beyond)
            ratios.append(mean / max(least, size) / (1 + dim * volume / (dim - beta)))
        approaches.append(Approach(f"d = {dim}, beta = {beta:.2g}", scale, small, ratios))
    return bounded("lemma-4.6", approaches)


def _shell_sum(suprema: Array, dim: int) -> float:
    """The sum over k of max(k^(d - 1), 1) times a function's supremum over the shell k <= |z| <= k + 1."""
    return float(suprema @ np.maximum(np.arange(len(suprema)) ** (dim - 1), 1))


@cache
def _sum_33(radius: float, dim: int) -> float:
    """For H(z), the integral of |y| exp(-|y|^2 / 2) over the ball round z. Five distances give a shell's supremum."""
    distances = np.arange(4 * math.ceil(radius + _NEGLIGIBLE) + 1) / 4
    # Deep inside the ball the integral no longer changes.
    distinct, places = np.unique(np.maximum(distances, radius - _NEGLIGIBLE), return_inverse=True)
    values = ball_integral(lambda y: y * np.exp(-(y**2) / 2), distinct, radius, dim, _NEGLIGIBLE)[places]
    return _shell_sum(np.maximum(values[:-1].reshape(-1, 4).max(1), values[4::4]), dim)


def _sum_34(peak: float, variance: float, dim: int) -> float:
    """For exp(-(|z| - peak)^2 / (2 variance)), which is greatest at the shell's nearest point to the peak."""
    shells = np.arange(math.ceil(peak + _NEGLIGIBLE))
    return _shell_sum(np.exp(-((np.clip(peak, shells, shells + 1) - peak) ** 2) / (2 * variance)), dim)


@claim(
    "lemma-4.7",
    title="Two sums over shells",
    place="Lemma 4.7, (33) and (34)",
    statement=r"For $t \le \sqrt\varepsilon$, the sums (33) and (34) are at most $C (\varepsilon / \sqrt t)^d$ and "
    r"$C (\varepsilon / \sqrt t)^{d - 1}$.",
    method=r"Sum both along paths to the edges of the range. The first term of (34) is 1, while its right side tends "
    r"to 0 at $t = \sqrt\varepsilon$ when $d \ge 2$. Proposition 5.4 needs only $t \le \varepsilon^2$.",
    covers="d = 1 to 3, along three paths on which eps or t falls to 2^-30.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant(
        r"Both hold for $t \le \varepsilon^2$, and so does (34) in the form that its proof uses, with "
        r"$\exp(-(\|z\| - \varepsilon / \sqrt t)^2 / 2)$.",
        {"t_power": 2, "rescaled": True},
    ),
    perturbed=Variant(
        "The corrected lemma holds with both exponents lowered by 0.02.", {"t_power": 2, "rescaled": True, "less": 0.02}
    ),
)
def shell_sums(run: Run, *, t_power: float = 0.5, rescaled: bool = False, less: float = 0) -> Finding:
    small = 2.0 ** -np.arange(2, 31, 4)
    paths = [
        (f"t = eps^{t_power:g}", "eps", small, small**t_power),
        ("t = eps^3", "eps", small, small**3),
        ("eps = 1/2", "t", np.full(small.size, 0.5), small),
    ]
    approaches = []
    for dim, (label, scale, eps, t) in product((1, 2, 3), paths):
        radii = eps / np.sqrt(t)
        sums = {
            "(33)": ([_sum_33(radius, dim) for radius in radii], dim),
            "(34)": ([_sum_34(*point, dim) for point in zip(eps, t, strict=True)], dim - 1),
        }
        if rescaled:
            sums["(34) rescaled"] = [_sum_34(radius, 1.0, dim) for radius in radii], dim - 1
        for name, (values, power) in sums.items():
            approaches.append(Approach(f"{name}, d = {dim}, {label}", scale, small, values / radii ** (power - less)))
    return bounded("lemma-4.7", approaches)


@claim(
    "eq-39",
    title="The Fourier transform of the ball",
    place="Section 5.3, (39), with the volume (4)",
    statement=r"The ball's transform is $C \varepsilon^d \|\varepsilon\xi\|^{-d/2} J_{d/2}(\varepsilon\|\xi\|)$.",
    method=r"Integrate a plane wave over slices of the ball, whose volumes are those of (4), with $x_0 = 0$ and "
    r"$C = (2\pi)^{d/2}$. Another centre adds a phase, which (7) does not see.",
    covers="d = 1 to 3, at four frequencies from 0.001 to 60.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The same, with $J_{d/2 - 0.001}$.", {"lower": 0.001}),
)
def ball_transform(run: Run, *, lower: float = 0) -> Finding:
    angles, weights = gauss(120, 0.0, math.pi)
    sides = []
    for dim, k in product((1, 2, 3), (1.0, 1e-3, 10.0, 60.0)):
        slices = unit_ball_volume(dim - 1) * np.sin(angles) ** dim
        formula = (2 * math.pi / k) ** (dim / 2) * jv(dim / 2 - lower, k)
        sides.append((f"d = {dim}, eps = 1, |xi| = {k:g}", weights @ (slices * np.cos(k * np.cos(angles))), formula))
    return equal(sides)
