"""The steps of docs/proof.md that hold for any L = d_t - a d_xx - b d_x, tried where a and b depend on x and t.

The window is B = [-eps, eps] from t0 to t1 = t0 + eps. The forward second difference averages v'' over a triangular
density theta on [0, 2h], and the first difference averages v' over a uniform density theta1 on [0, h]. Then

    g0 = theta * 1_B        g = theta * (a 1_B) / a        f = theta1 * (b 1_B)        G = int int g^2

and the window sum of L^h v is I + N, where I is the integral of g Lv.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.numerics.quadrature import gauss
from sherate.paper.comparisons import Approach, bounded, equal
from sherate.paper.cross_checks import Bound, within
from sherate.paper.ledger import Finding, Group, Run, Variant, claim, shared
from sherate.stats.rate_fit import fit_rate
from sherate.theory.normalizers import normalizer

Function = Callable[[Array, Array], Array]  # of y and s

_T0 = 0.25
_NODES = 12  # on each piece where an integrand is smooth
_COMPLEX_STEP = 1e-30j  # f'(x) = Im f(x + i step) / step, with no cancellation
_CELLS = 2  # of the lattice, in h
_MARGIN = 0.02  # in an exponent: a ratio that nears its limit like sqrt(h) still moves by about 1% over these levels
_COEFFICIENTS = "a = 0.5 + 0.2 sin(3x + t + 1), b = cos(2x - t)"


def _a(y: Array, s: Array | float) -> Array:
    return np.asarray(0.5 + 0.2 * np.sin(3 * y + s + 1))


def _b(y: Array, s: Array | float) -> Array:
    return np.asarray(np.cos(2 * y - s))


def _one(y: Array, s: Array) -> Array:
    return np.ones_like(y + s)


@dataclass(frozen=True)
class _Window:
    """The functions of Lemma 2 on quadrature nodes [s, y]. `a` is the weight in g, which a control replaces."""

    h: float
    eps: float
    a: Function = _a

    @property
    def nodes(self) -> tuple[Array, Array]:
        """Nodes and weights in y, on pieces that end wherever g or f has a kink."""
        edges = np.sort(np.add.outer([-self.eps, self.eps], self.h * np.arange(3)).ravel())
        y, weights = gauss(_NODES, edges[:-1], edges[1:])
        return y.ravel(), weights.ravel()

    def _over_step(self, function: Callable[[Array], Array], y: Array, start: float) -> Array:
        """The integral of `function(x)` over the x in B with start < y - x < start + h."""
        x, weights = gauss(_NODES, *(np.clip(y - shift, -self.eps, self.eps) for shift in (start + self.h, start)))
        return np.asarray(np.sum(function(x) * weights, -1))

    def _blurred(self, weight: Function, y: Array, s: Array) -> tuple[Array, Array]:
        """theta * (weight 1_B), and its derivative in y."""
        h, at, when = self.h, y[:, None], s[..., None]
        rising = self._over_step(lambda x: weight(x, when) * (at - x), y, 0)
        falling = self._over_step(lambda x: weight(x, when) * (2 * h - at + x), y, h)
        near, far = (self._over_step(lambda x: weight(x, when), y, start) for start in (0, h))
        return (rising + falling) / h**2, (near - far) / h**2

    def g0(self, s: Array) -> Array:
        return self._blurred(_one, self.nodes[0], s)[0]

    def g(self, s: Array) -> Array:
        y = self.nodes[0]
        return np.asarray(self._blurred(self.a, y, s)[0] / self.a(y, s))

    def g_rate(self, s: Array) -> Array:
        """d_s g."""
        return np.asarray(self.g(s + _COMPLEX_STEP).imag / _COMPLEX_STEP.imag)

    def flux_slope(self, s: Array, sign: int = 1) -> Array:
        """d_y (f - b g), where b has this `sign` in L^h."""
        y = self.nodes[0]
        here, behind = (_b(x, s) * (abs(x) < self.eps) for x in (y, y - self.h))
        ratio = _b(y + _COMPLEX_STEP, s) / self.a(y + _COMPLEX_STEP, s)
        blurred, slope = self._blurred(self.a, y, s)
        product_rule = ratio.imag / _COMPLEX_STEP.imag * blurred + ratio.real * slope
        return np.asarray(sign * (here - behind) / self.h - product_rule)


def _two_sides(window: _Window, sign: int, k: float) -> tuple[float, float]:
    """X and I + N for v = sin(k y + 5 s + 1), over the window's area."""
    h, eps, delta = window.h, window.eps, window.h**2
    (y, dy), (inside, dx), (s, ds) = window.nodes, gauss(2 * _NODES, -eps, eps), gauss(_NODES, _T0, _T0 + eps)
    s = s[:, None]

    def v(y: Array, s: Array) -> Array:
        return np.asarray(np.sin(k * y + 5 * s + 1))

    def end(t: float) -> float:
        step, weights = gauss(_NODES, t, t + delta)
        time = np.array([[t]])
        return float(weights @ v(inside, step[:, None]) @ dx / delta - (v(y, time) * window.g(time))[0] @ dy)

    here, next_site, beyond = (v(inside + shift * h, s) for shift in range(3))
    in_space = _a(inside, s) * (beyond - 2 * next_site + here) / h**2 + sign * _b(inside, s) * (next_site - here) / h
    window_sum = ds @ ((v(inside, s + delta) - here) / delta - in_space) @ dx
    source = (5 - k * _b(y, s)) * np.cos(k * y + 5 * s + 1) + k**2 * _a(y, s) * v(y, s)  # Lv
    rest = ds @ (window.g(s) * source + v(y, s) * (window.g_rate(s) + window.flux_slope(s, sign))) @ dy
    return window_sum / (2 * eps**2), (rest + end(_T0 + eps) - end(_T0)) / (2 * eps**2)


@claim(
    "repair-decomposition",
    title="Lemma 2: the window sum, split in two",
    place="docs/proof.md, Lemma 2",
    group=Group.OURS,
    statement=r"$X = I + Q(t_1) - Q(t_0) + J$, where $I$ is the integral of $g\, Lv$ and $g = \theta * (a 1_B) / a$.",
    method=r"The identity is linear in $v$, so both sides are computed by quadrature for travelling waves $v$.",
    covers=f"{_COEFFICIENTS}; the forward stencil, with either sign of b; three windows and two waves.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The same with $g = \theta * 1_B$, which is within $O(h)$ of it.", {"weighted": False}),
)
def decomposition(run: Run, *, weighted: bool = True) -> Finding:
    sides = [
        (f"h = {h:g}, eps = {eps:g}, k = {k}, sign of b {sign:+}", *_two_sides(window, sign, k))
        for h, eps in ((0.1, 0.1), (0.1, 0.3), (0.02, 0.1))
        for window in [_Window(h, eps, _a if weighted else _one)]
        for k in (2, 11)
        for sign in (1, -1)
    ]
    return equal(sides, tolerance=1e-10)


def _weight_sizes(h: float, eps: float) -> list[float]:
    """The left sides of Lemma 3: sup |g - g0| / g0, sup |d_s g| / g0, the variation of f - b g, and |G - 2 eps^2|."""
    window, (s, ds) = _Window(h, eps), gauss(3, _T0, _T0 + eps)
    s, dy = s[:, None], window.nodes[1]
    g0, g = window.g0(s), window.g(s)
    variation = max((abs(window.flux_slope(s, sign)) @ dy).max() for sign in (1, -1))
    return [abs(g / g0 - 1).max(), abs(window.g_rate(s) / g0).max(), variation, abs(ds @ g**2 @ dy - 2 * eps**2)]


@shared
def _paper_excess(h: float, eps: float, diffusivity: str, drift: str) -> float:
    return abs(normalizer(h, eps, diffusivity=diffusivity, drift=drift, t0=_T0).m_sq - 2 * eps**2)


@claim(
    "repair-weights",
    title="Lemmas 3 and 6: the blurred windows",
    place="docs/proof.md, Lemmas 3 and 6",
    group=Group.OURS,
    statement=r"$|g - g_0| \le C h g_0$, $|\partial_s g| \le C g_0$, $\|\partial_y (f - b g)\|_{L^1} \le C$, and both "
    r"$G$ and $\hat m^2$ are within $C \varepsilon h$ of $2\varepsilon^2$.",
    method=r"Quadrature at $\varepsilon = h^{4/5}$ as $h \to 0$, and the package's normalizer (9).",
    covers=f"{_COEFFICIENTS}, h to 2^-30. For (9), coefficients that depend on t; on x too in the full run.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The bounds hold with $h^{1.02}$ in place of $h$.", {"power": 1.02}),
)
def weights(run: Run, *, power: float = 1.0) -> Finding:
    h = 2.0 ** -np.arange(15, 31, 5)
    eps = h**0.8
    sizes = np.array([_weight_sizes(*window) for window in zip(h, eps, strict=True)]).T
    names = ("|g - g0| / g0", "|d_s g| / g0", "the variation of f - b g", "|G - 2 eps^2|")
    rights = (h**power, 1, 1, eps * h**power)
    approaches = [Approach(name, "h", h, left / right) for name, left, right in zip(names, sizes, rights, strict=True)]
    operators = [("0.5+0.2*sin(3*t)", "1+t"), ("0.5+0.2*sin(3*x+t+1)", "cos(2*x-t)")]
    for a, b in operators[: 2 if run.full else 1]:
        excess = np.array([_paper_excess(*window, a, b) for window in zip(h, eps, strict=True)])
        approaches.append(Approach(f"|(9) - 2 eps^2|, a = {a}", "h", h, excess / (eps * h**power)))
    return bounded("repair-weights", approaches)


@shared
def _lattice_remainder(h: float, eps: float, sign: int) -> tuple[float, float]:
    """||N||_2 and |E X^2 - G| for sigma = 1 and t0 = 0, from the kernel K of X on a lattice.

    X is the integral of K against the noise, so ||N||^2 = int (K - g)^2 and E X^2 - G = int (K^2 - g^2).
    K is found by running the scheme's adjoint backwards in time. This is written out here, apart from the package's
    own adjoint, because the kernel is compared with g at every step.
    """
    dx = h / _CELLS
    lag = 3 * _CELLS**2  # steps in h^2, which keeps a dt / dx^2 below 1/4
    dt, reach = h**2 / lag, math.ceil((eps + 4 * math.sqrt(eps)) / dx)
    steps, y = round(eps / dt), dx * np.arange(-reach, reach)
    ball = np.clip((eps - abs(y)) / dx + 0.5, 0, 1)
    box = np.ones(_CELLS) / _CELLS
    theta = np.convolve(np.r_[0, box], box)  # the lattice's own triangle, on the sites 0 to 2h

    def shifted(values: Array, sites: int) -> Array:
        return np.concatenate([values[-sites:], values[:-sites]])

    kernel, remainder_sq, excess = np.zeros(y.size), 0.0, 0.0
    for step in range(steps + lag - 1, 0, -1):
        if step % lag == (steps - 1) % lag:  # the coefficients are held still for one step of L^h
            a, b = _a(y, step * dt), _b(y, step * dt)
            g = np.convolve(a * ball, theta)[: y.size] / a
            second = (shifted(a * ball, 2 * _CELLS) - 2 * shifted(a * ball, _CELLS) + a * ball) / h**2
            in_space = second + sign * (shifted(b * ball, _CELLS) - b * ball) / h
            ahead, behind = dt * (a / dx**2 + b / (2 * dx)), dt * (a / dx**2 - b / (2 * dx))
        kernel = (1 - ahead - behind) * kernel + shifted(ahead * kernel, 1) + shifted(behind * kernel, -1)
        kernel += dt * (((step >= lag) - (step < steps)) * ball / h**2 - (step < steps) * in_space)
        main = g * (step <= steps)
        remainder_sq += float((kernel - main) @ (kernel - main))
        excess += float(kernel @ kernel - main @ main)
    return math.sqrt(remainder_sq * dx * dt), abs(excess * dx * dt)


@claim(
    "repair-remainder",
    title="Lemmas 4 and 6: the remainder is small",
    place="docs/proof.md, Lemmas 4 and 6",
    group=Group.OURS,
    statement=r"$\|N\|_2 \le C \varepsilon^{3/2}$ and $|E X^2 - G| \le C \varepsilon^{5/2}$, for $h \le \varepsilon$.",
    method="The kernel of the window sum, from the adjoint of the scheme on a lattice of $h / 2$, with no sampling. "
    rf"The exponents of $\varepsilon$ may fall short by {_MARGIN}.",
    covers=f"sigma = 1, t0 = 0, {_COEFFICIENTS}; eps = h with either sign of b in L^h, and eps = 2h with one; "
    "h from 2^-7 to 2^-9.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$\|N\|_2 \le C \varepsilon^{1.6}$.", {"power": 1.6}),
)
def remainder(run: Run, *, power: float = 1.5) -> Finding:
    h, bounds = 2.0 ** -np.arange(7, 10), []
    for width, sign in ((1, 1), (2, 1), (1, -1)):
        case, sizes = f"eps = {width} h, sign of b {sign:+}", [_lattice_remainder(x, width * x, sign) for x in h]
        for name, size, least in zip(("||N||", "|E X^2 - G|"), np.array(sizes).T, (power, 2.5), strict=True):
            bounds.append(Bound(case, f"the exponent of {name}", least - _MARGIN, fit_rate(h, size).exponent, math.inf))
    return within(bounds)
