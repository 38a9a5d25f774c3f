"""Windows that shrink as eps = h^rho, and the moments for sigma = 1 that several claims share.

The heat operator has exact formulas, down to any h. For an operator with variable coefficients and a drift the same
moments come from a graded mesh, as far down as double precision allows.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

import numpy as np

from sherate._util.arrays import Array
from sherate.model.noise import Riesz, ScaleFree, White
from sherate.model.operator import Operator
from sherate.paper.comparisons import Approach
from sherate.paper.graded_mesh import CELLS_A_STEP, MeshWindow
from sherate.paper.ledger import Run, shared
from sherate.theory.bessel_form import split_remainder
from sherate.theory.exponents import theorem_rho
from sherate.theory.moments import WindowMoments, moments_of
from sherate.theory.setting import Setting

VARIABLE_COEFFICIENTS: dict[str, Any] = {"diffusivity": "0.5 + sin(2*x)/4", "drift": "1 + cos(x)/2"}
VARIABLE_OPERATOR = Operator.parse(**VARIABLE_COEFFICIENTS)
VARIABLE_LABEL = "variable a and b"
VARIABLE_METHOD = r"for $a = 1/2 + \sin(2x)/4$ and $b = 1 + \cos(x)/2$ on the line, from the modes of a graded mesh"
RIESZ_COVERS = "Riesz noise with beta from 0.2 to 0.8 (0.05 to 0.95 in the full run)"


@dataclass(frozen=True)
class Windows(ABC):
    """The windows eps = h^rho at h = 2^-level for each of `levels`, for sigma = 1."""

    noise: ScaleFree
    rho: float
    t0: float = 0.25
    levels: tuple[int, ...] = ()

    operator_label: ClassVar[str]
    kappa_shares: ClassVar[tuple[float, ...]]

    @property
    def steps(self) -> Array:
        return np.asarray(2.0 ** -np.array(self.levels))

    @abstractmethod
    def moment(self, name: str) -> Array:
        """At each step, an attribute of `WindowMoments` or of `MeshWindow`; they share most."""

    @abstractmethod
    def _split(self, kappa: float) -> Array: ...

    def split(self, kappa: float) -> dict[str, Array]:
        """The variances over m^2 of R's "old" and "recent" parts, with s - r above and below h^(2 kappa)."""
        return dict(zip(("old", "recent"), self._split(kappa), strict=True))

    def bias_bound(self) -> Array:
        """|cross| + remainder. With variable coefficients the bias itself can change sign, and then has no slope."""
        return np.asarray(abs(self.moment("cross")) + self.moment("remainder"))

    def l2_error(self, bias: Array) -> Array:
        """The L^2 error of the predictor, which is (1 + bias) (1 + explained (Z^2 - 1)) with Z standard normal."""
        return np.asarray(np.hypot(bias, np.sqrt(2) * (1 + bias) * self.moment("explained")))

    def kappas(self) -> list[float]:
        """Toward both ends of (rho, 1), and in its middle."""
        return [self.rho + share * (1 - self.rho) for share in self.kappa_shares]

    def approach(self, ratios: Array, detail: str = "") -> Approach:
        parts = self.noise.label, self.operator_label, f"rho = {self.rho:.3g}", detail
        return Approach(", ".join(filter(None, parts)), "h", self.steps, ratios)


@dataclass(frozen=True)
class HeatWindows(Windows):
    levels: tuple[int, ...] = (8, 16, 32, 48, 64, 80, 96)
    stencil: str = "forward"

    operator_label: ClassVar[str] = ""
    kappa_shares: ClassVar[tuple[float, ...]] = (0.05, 0.5, 0.95)

    def setting(self, h: float) -> Setting:
        return Setting(h, h**self.rho, self.noise, self.t0, self.stencil)

    def moment(self, name: str) -> Array:
        return np.array([getattr(moments, name) for moments in _heat_moments(self)])

    def _split(self, kappa: float) -> Array:
        return np.asarray(_heat_split(self, kappa) * (self.moment("simple_sq") / self.moment("m_sq")))


@dataclass(frozen=True)
class VariableWindows(Windows):
    """For `VARIABLE_OPERATOR`. Its steps end too soon to tell h^kappa from h or eps for a kappa near either end."""

    # The modes' rates reach 1/h^2, so rounding blurs the slow ones by 1e-16/h^2, which must stay far below h.
    levels: tuple[int, ...] = (8, 10, 12, 14)

    operator_label: ClassVar[str] = VARIABLE_LABEL
    kappa_shares: ClassVar[tuple[float, ...]] = (0.35, 0.5, 0.65)

    @property
    def steps(self) -> Array:
        """The nearest h at which eps is a whole number of cells, so that no rounding of eps disturbs a slope."""
        cells = np.rint(CELLS_A_STEP * super().steps ** (self.rho - 1))
        return np.asarray((cells / CELLS_A_STEP) ** (1 / (self.rho - 1)))

    def moment(self, name: str) -> Array:
        return _mesh_moment(self, name)

    def _split(self, kappa: float) -> Array:
        return _mesh_split(self, kappa)


def riesz_noises(run: Run) -> list[Riesz]:
    every = [(beta, dim) for dim, beta in product((1, 2, 3), (0.05, 0.2, 0.5, 0.8, 0.95))]
    return [Riesz(beta, dim=dim) for beta, dim in (every if run.full else [(0.2, 1), (0.8, 1), (0.5, 2), (0.5, 3)])]


def line_noises(run: Run) -> list[Riesz]:
    return [noise for noise in riesz_noises(run) if noise.dim == 1]


def riesz_windows(run: Run) -> list[Windows]:
    heat = [HeatWindows(noise, rho) for noise in riesz_noises(run) for rho in (theorem_rho(noise), 0.2, 0.9)]
    return [*heat, *variable_windows(run)]


def variable_windows(run: Run) -> list[Windows]:
    """A wide window feels the drift and the change in a most."""
    return [VariableWindows(noise, rho) for noise in line_noises(run) for rho in (theorem_rho(noise), 0.2)]


def white_windows() -> list[Windows]:
    heat = [HeatWindows(White(), rho) for rho in (theorem_rho(White()), 0.5, 0.2)]
    return [*heat, *(VariableWindows(White(), rho) for rho in (0.5, 0.2))]


@shared
def _heat_moments(windows: HeatWindows) -> list[WindowMoments]:
    return [moments_of(windows.setting(h)) for h in windows.steps]


@shared
def _heat_split(windows: HeatWindows, kappa: float) -> Array:
    return np.array([split_remainder(windows.setting(h), h ** (2 * kappa)) for h in windows.steps]).T


def _meshes(windows: VariableWindows) -> list[MeshWindow]:
    """Not kept: their matrices take more memory than time."""
    return [MeshWindow.of(VARIABLE_OPERATOR, windows.noise, h, h**windows.rho, windows.t0) for h in windows.steps]


@shared
def _mesh_moment(windows: VariableWindows, name: str) -> Array:
    return np.array([getattr(mesh, name) for mesh in _meshes(windows)])


@shared
def _mesh_split(windows: VariableWindows, kappa: float) -> Array:
    return np.array([mesh.split(mesh.h ** (2 * kappa)) for mesh in _meshes(windows)]).T
