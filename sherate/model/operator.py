"""The operator of (2), L = d_t - S with S = sum a_ij d_i d_j + sum b_i d_i, and its differences S^h.

(3) prints b with the opposite sign to (2). We follow (2): with the printed sign L^h would not tend to L.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_count
from sherate.model.expression import Expression, number
from sherate.model.formula import Formula, parse_list
from sherate.model.grid import AXIS_NAMES, coordinates, describe_site
from sherate.numerics.differences import Difference, Offset, first_difference, second_difference

Coefficients = Formula | Sequence[Formula] | Sequence[Sequence[Formula]]
Term = tuple[Expression, Difference]

_ZERO = number(0)
_SURVEYED_TIMES = 1024
_LEAST_ELLIPTICITY = 1e-6  # the smallest eigenvalue of a, over its largest


@dataclass(frozen=True)
class Operator:
    """The matrix `a` and the vector `b`, as formulas in x, y, z and t."""

    a: tuple[tuple[Expression, ...], ...]
    b: tuple[Expression, ...]

    @classmethod
    def parse(cls, diffusivity: Coefficients = 0.5, drift: Coefficients = 0, *, dim: int = 1) -> "Operator":
        """Read a, as one formula, a diagonal "p, q" or a matrix "p, r; r, q", and b, as one formula or "p, q"."""
        names = [*AXIS_NAMES[: require_count("dim", dim, most=3)], "t"]
        rows, vectors = _rows(diffusivity, names, "diffusivity"), _rows(drift, names, "drift")
        if len(rows) == 1 and len(rows[0]) in (1, dim):
            diagonal = rows[0] * (dim // len(rows[0]))
            rows = [[diagonal[i] if i == j else _ZERO for j in range(dim)] for i in range(dim)]
        if [len(row) for row in rows] != [dim] * dim:
            raise InputError(
                f"diffusivity {diffusivity!r} is not {dim} by {dim}; give one formula, with a point for decimals, "
                'or a matrix such as "1, 0.2; 0.2, 0.5" with dim 2.'
            )
        if len(vectors) != 1 or len(vectors[0]) not in (1, dim):
            raise InputError(f"drift {drift!r} does not fit dim {dim}; give one formula, or one for each direction.")
        return cls(tuple(map(tuple, rows)), tuple(vectors[0] * (dim // len(vectors[0]))))

    @property
    def dim(self) -> int:
        return len(self.b)

    @property
    def variables(self) -> frozenset[str]:
        return frozenset[str]().union(*(entry.variables for row in (*self.a, self.b) for entry in row))

    @property
    def heat_diffusivity(self) -> float | None:
        """The number a if S = a Laplacian, and otherwise None."""
        first = self.a[0][0]
        return first.value if first.is_number and self == Operator.parse(first.value, dim=self.dim) else None

    @lru_cache(maxsize=64)  # noqa: B019 (an operator is a small value)
    def terms(self, stencil: str) -> list[Term]:
        """S^h as a sum of coefficient times difference, with equal coefficients gathered."""
        sides = range(self.dim)
        parts = [
            (self.a[i][j], second_difference(i, j, dim=self.dim, stencil=stencil)) for i, j in product(sides, sides)
        ]
        parts += [(self.b[i], first_difference(i, dim=self.dim, stencil=stencil)) for i in sides]
        gathered: dict[tuple[Expression, int], Difference] = {}
        for coefficient, difference in parts:
            key = coefficient, difference.order
            gathered[key] = gathered[key] + difference if key in gathered else difference
        return [(coefficient, difference) for (coefficient, _), difference in gathered.items() if coefficient != _ZERO]

    def difference(
        self, axes: tuple[Array, ...], t: Array | float, *, cells: int = 1, stencil: str = "centred"
    ) -> Difference:
        """S^h on these sites, with h = `cells` sites, as one difference whose weights vary as the coefficients do.

        `t` broadcasts against a frame.
        """
        h = cells * float(axes[0][-1] - axes[0][0]) / (axes[0].size - 1)
        where, taps = {**coordinates(axes), "t": t}, dict[Offset, Any]()
        for coefficient, difference in self.terms(stencil):
            weight = coefficient(**{name: where[name] for name in coefficient.variables}) / h**difference.order
            for offset, factor in difference.taps.items():
                sites = tuple(cells * step for step in offset)
                taps[sites] = taps.get(sites, 0) + factor * weight
        return Difference(taps, 0)

    def extremes(self, axes: tuple[Array, ...], t_end: float) -> "Extremes":
        """Survey the coefficients on these sites from time 0 to `t_end`; refuse them unless uniformly elliptic."""
        axes = tuple(axis if name in self.variables else axis[:1] for name, axis in zip(AXIS_NAMES, axes, strict=False))
        if "t" not in self.variables:
            return self._survey(axes, np.zeros(1))
        # Every site at a few times and a few sites at many. The times are irregular, so that no period hides in them.
        times = t_end * np.r_[0, 1, np.arange(1, _SURVEYED_TIMES) * (math.sqrt(5) - 1) / 2 % 1]
        few = max(8, 2**15 // math.prod(axis.size for axis in axes))
        thinned = tuple(axis[:: math.ceil(axis.size / 32 ** (1 / self.dim))] for axis in axes)
        first, second = (astuple(self._survey(*where)) for where in ((axes, times[:few]), (thinned, times)))
        return Extremes(min(first[0], second[0]), *map(max, first[1:], second[1:]))

    def _survey(self, axes: tuple[Array, ...], times: Array) -> "Extremes":
        sites = math.prod(axis.size for axis in axes)
        where = {"t": times.reshape(-1, *[1] * self.dim), **coordinates(axes)}
        a = np.stack([np.stack([entry(**where).ravel() for entry in row], -1) for row in self.a], -2)
        a = (a + a.swapaxes(1, 2)) / 2  # S sees only the symmetric part
        b = np.stack([entry(**where).ravel() for entry in self.b], -1)

        def point(index: int | np.integer) -> str:
            return f"{describe_site(axes, int(index) % sites)}, t = {times[index // sites]:.6g}"

        finite = (np.abs(a) < 1e100).all((1, 2)) & (np.abs(b) < 1e100).all(1)
        if not finite.all():
            raise InputError(f"The diffusivity or drift is not finite at {point(finite.argmin())}; keep both bounded.")
        eigenvalues = a[:, 0] if self.dim == 1 else np.linalg.eigvalsh(a)
        least = eigenvalues[:, 0]
        if least.min() <= max(_LEAST_ELLIPTICITY * eigenvalues.max(), 1e-100):
            raise InputError(
                f"The diffusivity is not uniformly elliptic: its least eigenvalue is {least.min():.3g} at "
                f"{point(least.argmin())}; keep it above {_LEAST_ELLIPTICITY:g} of its largest value, and above 0."
            )
        speed = np.linalg.norm(b, axis=1)
        return Extremes(
            least=float(least.min()),
            greatest=float(eigenvalues.max()),
            trace=float(eigenvalues.sum(1).max()),
            speed=float(speed.max()),
            peclet=float((speed / least).max()),
            drift_rate=float((speed**2 / least).max()),
        )


@dataclass(frozen=True)
class Extremes:
    """The least and greatest eigenvalue of a, and the greatest trace of a, |b|, |b| / a and |b|^2 / a."""

    least: float
    greatest: float
    trace: float
    speed: float
    peclet: float
    drift_rate: float

    def stable_step(self, dx: float) -> float:
        """The von Neumann limit of explicit Euler with centred differences."""
        if self.peclet * dx > 2:
            raise InputError(
                f"The drift is too strong for cells of {dx:.4g}, where centred differences would oscillate; "
                f"raise nx by a factor of at least {self.peclet * dx / 2:.3g}."
            )
        return 1 / max(2 * self.trace / dx**2, self.drift_rate / 2)


def _rows(value: Coefficients, names: Sequence[str], what: str) -> list[list[Expression]]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str):
        return [parse_list(row, names, what) for row in value.split(";", 3)]
    if not isinstance(value, Sequence):
        return [parse_list(value, names, what)]
    rows = value if all(isinstance(row, list | tuple) for row in value) else [value]
    return [[entry for text in row for entry in parse_list(text, names, what)] for row in rows]  # type: ignore[union-attr,arg-type]
