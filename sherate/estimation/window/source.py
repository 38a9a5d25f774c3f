"""What the predictor knows of where a field came from, and the two things that (5) takes from that knowledge:

the noiseless solution from u0, whose window sum is subtracted;
the normalizer, a variance of the window sum for sigma = 1.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate.estimation.window.window import Window
from sherate.model.equation import Equation
from sherate.model.field import Field
from sherate.model.formula import Formula
from sherate.model.grid import Grid
from sherate.model.model import Model, given, require_model
from sherate.model.operator import Operator
from sherate.simulation.scheme import Scheme, Solution
from sherate.simulation.stepping import NoiseStream, blocks, new_state
from sherate.theory.lattice import Lattice, variance_at_anchors
from sherate.theory.moments import moments_of
from sherate.theory.setting import LATEST_T0, Setting

_SAME_STEP = 1e-3  # how far the frames' time step may be from h^2 for the continuum's second moment to apply


@dataclass(frozen=True, eq=False)
class Source:
    """The `equation` with sigma = 0, and the `lattice` that made the field or else ours on the field's own sites.

    `operator` is the one in L^h, which the caller may choose to differ from the field's. The normalizer is always
    that of the field's own operator, so a wrong one in L^h shows as a bias.
    """

    field: Field
    equation: Equation
    operator: Operator
    lattice: Lattice
    knows_u0: bool

    @classmethod
    def of(cls, field: Field, model: Model | None, u0: Formula | None, boundary: str | None, **parts: Any) -> "Source":
        """`parts` are arguments of `Model`; those that are None are the model's, the simulation's or the defaults."""
        made, parts = field.provenance, given(parts)
        if model is None:
            model = made.additive_model.replace(**parts) if made else Model(0, dim=field.dim, **parts)
        elif require_model(model).dim != field.dim:
            raise InputError(f"The model has dim {model.dim} and the field {field.dim}; give the field's own model.")
        model.require_same(**parts)
        truth = made.additive_model if made else model
        for one in (model, truth):
            one.require_linear("The paper's predictor")
        if made and model.noise != truth.noise:
            raise InputError(f"The field was simulated with {truth.noise.label}; leave out beta, or give that noise.")
        if made and boundary not in (None, made.boundary):
            raise InputError(
                f"boundary is {boundary!r}, but the field was simulated with {made.boundary!r}; leave it out."
            )
        u0 = made.u0 if made and u0 is None else u0
        if made:
            lattice = Lattice(truth.operator, made.grid, made.dt, truth.noise, round(field.dt / made.dt), made.stride)
        else:
            lattice = _own_lattice(field, truth, boundary or "dirichlet", placed=u0 is not None)
        return cls(field, Equation.of(truth.replace(sigma=0), u0 or 0), model.operator, lattice, u0 is not None)

    def noiseless_blocks(self) -> Iterator[Array]:
        """The solution for sigma = 0, at the field's own frames and sites."""
        lattice, field = self.lattice, self.field
        scheme = Scheme(self.equation, lattice.grid)
        solution = Solution(scheme, self.equation.initial_frame(lattice.grid), field.t_start)
        for (block,) in blocks([solution], NoiseStream(scheme, new_state(0)), lattice.dt, field.frames, lattice.every):
            yield block[(slice(None), *[slice(None, None, lattice.stride)] * field.dim)]

    def normalizer(self, name: str, window: Window, stencil: str, t: Array, sites: Array) -> Array:
        """The squared normalizer at each anchor: from the continuum's formulas where they apply, else the lattice's."""
        truth = self.equation.model
        h = math.sqrt(window.lag * window.dt)  # that of the time step which the frames allow
        if name == "simple":
            has_formula = True
        elif truth.operator.heat_diffusivity is None or not truth.has_papers_noise:
            has_formula = False
        else:  # a simulated field's second moment is its lattice's
            has_formula = name == "paper" or (
                not self.field.provenance and math.isclose(h, window.h, rel_tol=_SAME_STEP)
            )
        if has_formula:
            noise = truth.require_scale_free("The simple normalizer")
            age = min(float(np.median(t)) - self.lattice.t_start, LATEST_T0)  # by then the moments have long settled
            diffusivity = truth.operator.heat_diffusivity or Setting.diffusivity  # "simple" does not depend on it
            moments = moments_of(Setting(h, max(window.eps, h**2), noise, age, stencil, diffusivity))
            values = {"paper": moments.m_sq, "simple": moments.simple_sq, "exact": moments.second_moment}
            return np.full(len(t), values[name])
        if name == "paper":
            return variance_at_anchors(window.fresh_part(truth.operator, self.lattice.every), self.lattice, t, sites)
        return variance_at_anchors(window.filter(truth.operator, stencil), self.lattice, t, sites)


def _own_lattice(field: Field, model: Model, boundary: str, *, placed: bool) -> Lattice:
    """Our scheme on the field's sites, at half its stability limit. If `placed`, the positions themselves matter.

    The noise begins at time 0, or at the first frame if that is earlier.
    """
    cells = max(field.frame_shape) - (boundary == "dirichlet")
    origin = float(field.x[0]) - field.dx / 2 * (boundary == "neumann")
    if (placed or model.operator.variables) and any(
        axis.shape != field.x.shape or not np.allclose(axis, field.x) for axis in field.axes
    ):
        raise InputError("u0 and variable coefficients need the same positions along each direction; crop the field.")
    grid = Grid(cells, cells * field.dx, field.dim, boundary, origin)
    limit = model.operator.extremes(grid.axes, field.t_start + field.frames * field.dt).stable_step(grid.dx)
    every = math.ceil(2 * field.dt / limit - 1e-9)
    return Lattice(model.operator, grid, field.dt / every, model.noise, every, t_start=min(field.t_start, 0.0))
