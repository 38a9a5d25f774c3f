"""g = sigma^2 and its first two derivatives on a mesh in u, graded toward the points where g is not smooth.

Only values of sigma are used, so a Python function serves as well as a formula. Cells are halved until g'' is resolved.
Where that never happens g has a singular point c. Differences of g drown in rounding long before the layer round c
is resolved (at h = 2^-128 it may be 1e-17 wide), so within a small radius r of c, g follows a fitted local model:

    g''(c + d) = J delta(d) + A (|d| / r)^(alpha - 2),    with its own A and alpha on each side.

A kink has J != 0. The *smoothness* of g is 1 if it has a kink, and otherwise the least alpha, or 2 if there is none.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.model.sigma import Sigma

_TOLERANCE = 0.05  # the change of g'' across a cell, relative to its largest value
_NEIGHBOURS = 25  # at this many nodes around
_GROWTH = 0.12  # a cell is at most this much wider than its neighbour, on average
_ROUNDING = 100 * np.finfo(float).eps  # a second difference this small, relative to g, is taken for rounding
_NARROWEST = 2.0**-23  # of the mesh's scale; a cell this narrow marks a singular point
_RADIUS = 256  # of the local model, in narrowest cells: c is then known to 0.4% of the radius
_LEAST_POWER = 1.02  # an alpha below this cannot be told from a slope that is unbounded
_FLAT = 1 / 30  # a g'' below this share of the rounding bound, about 3 roundings, is taken for 0
_FIT_ERROR, _SMOOTH_FIT_ERROR = 0.2, 0.02  # of the change in slope that a power of |d| gives, or a constant g''
_SCAN = 512  # points in each given cell, in the search for narrow features
_MOST_NODES = 100_000


@dataclass(frozen=True, eq=False)
class Mesh:
    """Nodes `u`, with the mean `slope` g' and `curvature` g'' of each node's cell.

    The `gaps` between nodes are kept apart from `u`, since near a singular point they are below its rounding.
    """

    u: Array
    gaps: Array
    slope: Array
    curvature: Array

    @property
    def widths(self) -> Array:
        """The width of each node's cell."""
        return np.asarray((np.r_[0, self.gaps] + np.r_[self.gaps, 0]) / 2)


@dataclass(frozen=True, eq=False)
class SingularPoint:
    """The local model at c = `place`. `slopes`, `amplitudes` A and `powers` alpha are for the left side and the right.

    `lipschitz` is false where g jumps or its slope is unbounded.
    """

    place: float
    radius: float
    jump: float
    slopes: Array
    amplitudes: Array
    powers: Array
    lipschitz: bool

    @property
    def smoothness(self) -> float:
        if not self.lipschitz:
            return 0.0
        return 1.0 if self.jump else float(self.powers.min())

    def graded(self, finest: float) -> tuple[Array, Array, Array]:
        """Offsets from `place` that shrink geometrically to `finest`, and g' and g'' at each."""
        count = max(2, math.ceil(math.log(self.radius / finest) / math.log1p(_GROWTH)))
        shares = (1 + _GROWTH) ** -np.arange(1.0, count + 1)
        left, right = self.amplitudes[:, None] * shares ** (self.powers[:, None] - 2)
        half = shares[-1] / 2  # the middle node's cell reaches this far each way, and holds the delta
        mass = self.jump / self.radius + np.sum(self.amplitudes * half ** (self.powers - 1) / (self.powers - 1))
        return (
            self.radius * np.r_[-shares, 0, shares[::-1]],
            np.repeat([self.slopes[0], self.slopes.mean(), self.slopes[1]], [count, 1, count]),
            np.r_[left, mass / (2 * half), right[::-1]],
        )


@dataclass(frozen=True, eq=False)
class Profile:
    """Nodes `u` that resolve g everywhere but at its `singular` points."""

    sigma: Sigma
    u: Array
    singular: tuple[SingularPoint, ...]

    def smoothness(self, low: float, high: float) -> float:
        """The smoothness of g from `low` to `high`; infinity if g is constant there, and 0 if it is not Lipschitz."""
        if not np.ptp(self.sigma(np.r_[low, self.u[(low < self.u) & (self.u < high)], high]) ** 2):
            return math.inf
        within = [point for point in self.singular if low <= point.place <= high]
        return min((point.smoothness for point in within), default=2.0)

    def mesh(self, finest: float) -> Mesh:
        """The mesh whose cells at each singular point are `finest` wide."""
        slope, curvature, rounding = _derivatives(self.u, self.sigma(self.u) ** 2)
        curvature = np.where(abs(curvature) > _FLAT * rounding, curvature, 0)
        # A node is a base and an offset, which is 0 except round a singular point.
        rows = np.array([self.u, np.zeros(self.u.size), slope, curvature])
        for point in self.singular:
            if point.lipschitz:
                inner = point.graded(finest)
                outer = rows[:, abs(rows[0] - point.place) >= point.radius]
                rows = np.hstack([outer, [np.full(inner[0].size, point.place), *inner]])
        base, offset, slope, curvature = rows[:, np.lexsort((rows[1], rows[0]))]
        return Mesh(base + offset, np.diff(base) + np.diff(offset), slope, curvature)


def profile(sigma: Sigma, nodes: Array, scale: float) -> Profile:
    """Refine the increasing `nodes` until they resolve sigma^2. `scale` is the typical spread of u."""
    narrowest = max(_NARROWEST * scale, 64 * float(np.spacing(abs(nodes).max())))  # and well above the rounding of u
    u = _with_narrow_features(sigma, nodes, scale)
    near = abs(nodes - np.median(nodes)) < 2 * scale
    typical = np.ptp(sigma(nodes[near]) ** 2) / scale**2  # a size of g'' below which its changes do not matter
    while True:
        gaps, (_, curvature, rounding) = np.diff(u), _derivatives(u, sigma(u) ** 2)
        allowed = _TOLERANCE * (maximum_filter1d(abs(curvature), _NEIGHBOURS)[1:] + typical)
        rough = abs(np.diff(curvature)) > allowed + rounding[1:] + rounding[:-1]
        rough[1:-1] |= _not_smooth(sigma, u[1:-2], gaps[1:-1], scale)
        middles = u[:-1] + gaps / 2
        split = (rough | (gaps > 2 * _graded_widths(middles, gaps))) & (gaps > narrowest)
        if not split.any():
            break
        if u.size > _MOST_NODES:
            raise InputError(
                f"sigma is too rough for the limit route: {_MOST_NODES:,} nodes do not resolve it. Give a sigma with "
                "fewer wiggles and kinks, computed in double precision, or use route isometry or direct."
            )
        u = np.sort(np.r_[u, middles[split]])
    return Profile(sigma, u, _singular_points(sigma, u, curvature, rough, _RADIUS * narrowest))


def _graded_widths(middles: Array, gaps: Array) -> Array:
    """The widest that each cell may be: the least over all cells j of gap_j + _GROWTH |middle - middle_j|."""
    ramp = _GROWTH * (middles - middles[0])
    from_left = np.minimum.accumulate(gaps - ramp) + ramp
    from_right = np.minimum.accumulate((gaps + ramp)[::-1])[::-1] - ramp
    return np.asarray(np.minimum(from_left, from_right))


def _singular_points(
    sigma: Sigma, u: Array, curvature: Array, rough: Array, radius: float
) -> tuple[SingularPoint, ...]:
    """One point for each cluster of cells that are still `rough`, at the centre of its g''^2."""
    marked, points = np.flatnonzero(rough), []
    for cells in np.split(marked, 1 + np.flatnonzero(np.diff(u[marked]) > 4 * radius)) if marked.size else []:
        around = np.arange(cells[0], cells[-1] + 2)
        place = float(np.average(u[around], weights=curvature[around] ** 2))
        points.append(_local_model(sigma, place, radius))
    return tuple(points)


def smoothness_between(sigma: Sigma, low: float, high: float) -> float:
    """The smoothness of sigma^2 from `low` to `high`, or 0 if it has none that can be told."""
    if sigma.constant is not None:
        return math.inf
    with suppress(InputError):
        if low < high and np.isfinite(sigma(nodes := np.linspace(low, high, 400))).all():
            return profile(sigma, nodes, (high - low) / 6).smoothness(low, high)
    return 0.0


def _derivatives(u: Array, g: Array) -> tuple[Array, Array, Array]:
    """g', g'' and the rounding error of g'' at each node. The two end nodes copy their neighbours."""
    gaps = np.diff(u)
    slopes = np.diff(g) / gaps
    slope = (slopes[1:] * gaps[:-1] + slopes[:-1] * gaps[1:]) / (gaps[1:] + gaps[:-1])
    curvature = 2 * np.diff(slopes) / (gaps[1:] + gaps[:-1])
    rounding = _ROUNDING * (abs(g[1:-1]) + abs(u[1:-1] * slope)) / (gaps[1:] * gaps[:-1])
    return np.pad(slope, 1, "edge"), np.pad(curvature, 1, "edge"), np.pad(rounding, 1, "edge")


def _with_narrow_features(sigma: Sigma, nodes: Array, scale: float) -> Array:
    """Add nodes wherever a dense scan finds g not smooth, since a narrow bump could lie between the given ones."""
    gaps = np.diff(nodes)[:, None] / _SCAN
    u = nodes[:-1, None] + gaps * np.arange(-4, _SCAN + 4)
    u[0, :4] = nodes[0]  # sigma may be undefined beyond the ends, so the two end cells go unscanned
    u[-1, -3:] = nodes[-1]
    found = _above_rounding(sigma(u) ** 2, _SCAN * gaps, abs(nodes[:-1, None]) + scale)
    return np.union1d(nodes, u[1:-1, 4:-4][found[1:-1]])


def _above_rounding(g: Array, width: Array, size_of_u: Array) -> Array:
    """Which eighth differences of g[cell, point] are more than the rounding of g, and of u, can explain."""
    size = g.max(1, keepdims=True) + np.ptp(g, axis=1, keepdims=True) / width * size_of_u
    return np.asarray(abs(np.diff(g, 8)) > 2**8 * _ROUNDING * size)


def _not_smooth(sigma: Sigma, starts: Array, gaps: Array, scale: float) -> Array:
    """Whether an eighth difference across each cell is above rounding. It finds a kink too weak to show in g''."""
    g = sigma(starts[:, None] + gaps[:, None] * np.arange(-4, 13) / 8) ** 2
    return np.asarray(_above_rounding(g, gaps[:, None], abs(starts[:, None]) + scale).any(1))


def _local_model(sigma: Sigma, place: float, radius: float) -> SingularPoint:
    """Fit the model from g' and g'' at r and 2 r on each side."""
    distances = radius * np.array([[-1.0, -2.0], [1.0, 2.0]])  # [side, distance]
    step = abs(distances) / 8
    below, at, above = (sigma(place + distances + shift * step) ** 2 for shift in (-1, 0, 1))
    slope, curvature = (above - below) / (2 * step), (above - 2 * at + below) / step**2
    resolved = (abs(curvature) > 10 * _ROUNDING * (at + abs(place * slope)) / step**2).all(1)
    # g''(2 r) / g''(r) = 2^(alpha - 2). A side whose g'' is lost in rounding is taken to be smooth.
    powers = 2 + np.log2(abs(np.divide(curvature[:, 1], curvature[:, 0], out=np.ones(2), where=resolved)))
    powers = np.minimum(powers.round(2), 2)
    # The model's g'' accounts for this much of the change in slope. What is left beyond the fit's own error is a kink.
    gradual = curvature[:, 0] * radius / np.maximum(powers - 1, _LEAST_POWER - 1)
    jump = slope[1, 0] - slope[0, 0] - gradual.sum()
    fit_error = np.where(powers < 2, _FIT_ERROR, _SMOOTH_FIT_ERROR) @ abs(gradual)
    kinked = abs(jump) > fit_error + _ROUNDING * at.max() / step.min()
    # A Lipschitz g changes across the radius by no more than its slopes allow.
    continuous = abs(at[1, 0] - at[0, 0]) <= 4 * radius * (abs(slope).max() + abs(gradual).sum()) + _ROUNDING * at.max()
    lipschitz = bool(continuous and powers.min() >= _LEAST_POWER)
    return SingularPoint(place, radius, float(jump) if kinked else 0.0, slope[:, 0], curvature[:, 0], powers, lipschitz)
