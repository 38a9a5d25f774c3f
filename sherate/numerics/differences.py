"""The finite differences of (3) and (17), in any dimension.

forward:  D_i f = (f(x + h e_i) - f(x)) / h              D_ij = D_i D_j
centred:  D_i f = (f(x + h e_i) - f(x - h e_i)) / (2h)   D_ij = D_i D_j for i != j, and
          D_ii f = (f(x - h e_i) - 2 f(x) + f(x + h e_i)) / h^2
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_choice

Offset = tuple[int, ...]
STENCILS = ("forward", "centred")


@dataclass(frozen=True)
class Difference:
    """D f(x) = h^-order sum of weight * f(x + h offset), over `taps`, a map from offset to weight.

    `apply` and `adjoint` also take weights that are arrays over the sites.
    """

    taps: Mapping[Offset, Any]
    order: int

    def __add__(self, other: "Difference") -> "Difference":
        if other.order != self.order:
            raise ValueError("only differences of one order can be added")
        return _collected([*self.taps.items(), *other.taps.items()], self.order)

    def __matmul__(self, other: "Difference") -> "Difference":
        taps = [
            (tuple(i + j for i, j in zip(first, second, strict=True)), outer * inner)
            for first, outer in self.taps.items()
            for second, inner in other.taps.items()
        ]
        return _collected(taps, self.order + other.order)

    def adjoint(self) -> "Difference":
        """The D* with sum(g D f) = sum(f D* g)."""
        taps = {
            tuple(-i for i in offset): np.roll(weight, offset, tuple(range(-len(offset), 0)))
            if np.ndim(weight)
            else weight
            for offset, weight in self.taps.items()
        }
        return Difference(taps, self.order)

    def symbol(self, frequencies: Sequence[Array | float], h: float) -> Array:
        """The factor by which D multiplies exp(i xi . x); `frequencies` are the components of xi."""
        # The weights sum to 0, so expm1 gives the same sum without cancelling at small h xi.
        terms = (
            weight * np.expm1(1j * h * sum(i * np.asarray(xi) for i, xi in zip(offset, frequencies, strict=True)))
            for offset, weight in self.taps.items()
        )
        return np.asarray(sum(terms) / h**self.order)

    def apply(self, values: Array, h: float = 1, *, cells: int = 1, periodic: bool = False) -> Array:
        """Apply D along the last axes of `values`, on a lattice where h spans `cells` sites.

        The result has the shape of `values`. Unless `periodic`, it is NaN where D reaches past an edge.
        """
        values = np.asarray(values)
        axes = tuple(range(-len(next(iter(self.taps))), 0))
        result = np.zeros(values.shape, np.result_type(values, np.float32))
        for offset, weight in self.taps.items():
            shifted = np.roll(values, [-cells * i for i in offset], axes) if any(offset) else values
            result += weight / h**self.order * shifted
        if not periodic:
            offsets = np.array(list(self.taps)) * cells
            for axis, before, after in zip(axes, -offsets.min(0), offsets.max(0), strict=True):
                along = np.moveaxis(result, axis, 0)
                along[: max(before, 0)] = along[max(len(along) - after, 0) :] = np.nan
        return result


def _collected(taps: Iterable[tuple[Offset, float]], order: int) -> Difference:
    total: dict[Offset, float] = defaultdict(float)
    for offset, weight in taps:
        total[offset] += weight
    return Difference({offset: weight for offset, weight in total.items() if weight}, order)


def first_difference(axis: int = 0, *, dim: int = 1, stencil: str = "forward") -> Difference:
    """Return the first difference D_i. With step h^2, the forward one is also the time difference of (3).

    Parameters
    ----------
    axis, dim
        The direction i, counted from 0, and the dimension of space.
    stencil
        "forward" as in (3), or "centred" as in (17).

    Returns
    -------
    Difference
        Its `apply` acts on an array, and its `symbol` on a Fourier mode.

    Examples
    --------
    >>> import sherate
    >>> sherate.first_difference().apply([0.0, 1.0, 4.0], 0.5)
    array([ 2.,  6., nan])
    """
    if not 0 <= axis < dim:
        raise InputError(f"There is no axis {axis} in dimension {dim}; count axes from 0.")
    forward = require_choice("stencil", stencil, STENCILS) == "forward"
    weights = {1: 1.0, 0: -1.0} if forward else {1: 0.5, -1: -0.5}
    return Difference({tuple(step * (i == axis) for i in range(dim)): w for step, w in weights.items()}, 1)


def second_difference(i: int = 0, j: int = 0, *, dim: int = 1, stencil: str = "forward") -> Difference:
    """Return the second difference D_ij.

    Parameters
    ----------
    i, j, dim
        The two directions, counted from 0, and the dimension of space.
    stencil
        "forward" as in (3), or "centred" as in (17).

    Returns
    -------
    Difference
        Its `apply` acts on an array, and its `symbol` on a Fourier mode.

    Examples
    --------
    >>> import sherate
    >>> sherate.second_difference(stencil="centred").apply([0.0, 1.0, 4.0], 1.0)
    array([nan,  2., nan])
    """
    if stencil == "centred" and i == j:
        ahead = first_difference(i, dim=dim)
        behind = Difference({offset: -weight for offset, weight in ahead.adjoint().taps.items()}, 1)
        return ahead @ behind
    return first_difference(i, dim=dim, stencil=stencil) @ first_difference(j, dim=dim, stencil=stencil)
