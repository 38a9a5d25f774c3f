"""The diffusivity frozen at the anchors (x0, t0). As h -> 0 a window sees nothing else of the operator.

For sigma = 1, u(x0, .) moves in a time s by a Gaussian of variance V(s) = kappa s^(1 - beta/2), and kappa depends on
a(x0, t0) alone; see `theory.limit`. Where a varies with x, the anchors are sorted into classes by their kappa.
"""

from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.model.grid import coordinates
from sherate.model.noise import ScaleFree
from sherate.model.operator import Operator
from sherate.simulation.refinement import ANCHORED
from sherate.theory.limit import variance_rate

_CLASSES = 5
_NUDGE = 1e-6  # the step of the gradient's differences
_SURVEYED = (200, 24, 8)  # sites along each axis, by dimension


@dataclass(frozen=True, eq=False)
class FrozenOperator:
    """The anchors in a few classes of similar kappa.

    Each class has its share of the anchors, its mean kappa, and the matrix a of its median member. `edges` are the
    values of kappa that part the classes. A diffusivity that does not depend on x has one class.

    Freezing leaves out terms of the order of h times `steepness`, the root mean square of (|b| + |grad a|) / a.
    """

    operator: Operator
    noise: ScaleFree
    t0: float
    edges: Array
    shares: Array
    kappas: Array
    matrices: Array
    steepness: float

    @classmethod
    def of(cls, operator: Operator, noise: ScaleFree, t0: float) -> "FrozenOperator":
        count = _SURVEYED[operator.dim - 1] if operator.variables - {"t"} else 1
        axis = ANCHORED * np.linspace(-1, 1, 2 * count + 1)[1::2]
        matrices = _matrices(operator, (axis,) * operator.dim, t0)
        eigenvalues = np.linalg.eigvalsh(matrices)
        kappa = variance_rate(noise, eigenvalues)

        edges = np.unique(np.quantile(kappa, np.arange(1, _CLASSES + 1) / _CLASSES, method="lower"))[:-1]
        order = np.argsort(kappa)
        members = np.split(order, np.searchsorted(kappa[order], edges, side="right"))
        shares, kappas = np.transpose([(len(some) / len(kappa), kappa[some].mean()) for some in members])
        medians = matrices[[some[len(some) // 2] for some in members]]

        nudged = [_matrices(operator, tuple(axis + step[:, None]), t0) for step in _NUDGE * np.eye(operator.dim)]
        gradient = abs(nudged - matrices).max((0, 2, 3)) / _NUDGE
        drift = np.linalg.norm([b(**coordinates((axis,) * operator.dim), t=t0).ravel() for b in operator.b], axis=0)
        steepness = float(np.sqrt(np.mean(((drift + gradient) / eigenvalues[:, 0]) ** 2)))
        return cls(operator, noise, t0, edges, shares, kappas, medians, steepness)

    @property
    def kappa(self) -> float:
        return float(self.shares @ self.kappas)

    def classes(self, axes: tuple[Array, ...]) -> Array:
        """The class of each site of these axes, flattened."""
        if not self.edges.size:
            return np.zeros(np.prod([axis.size for axis in axes]), int)
        eigenvalues = np.linalg.eigvalsh(_matrices(self.operator, axes, self.t0))
        return np.searchsorted(self.edges, variance_rate(self.noise, eigenvalues))


def _matrices(operator: Operator, axes: tuple[Array, ...], t: float) -> Array:
    """The symmetric part of a at each site: [site, i, j]."""
    where = coordinates(axes)
    a = np.stack([np.stack([entry(**where, t=t).ravel() for entry in row], -1) for row in operator.a], -2)
    return np.asarray((a + a.swapaxes(1, 2)) / 2)
