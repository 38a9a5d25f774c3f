"""The scheme (12) for one equation on one grid, and a solution stepping through it:

    u <- u + dt (S^dx u + f(u, x, t)) + sigma(u) sqrt(dt v) z.

S^dx is the operator of (2) in centred differences, v the variance of the noise's average over a cell, and z the noise
of a site, with variance 1. This module hands the step to the compiled kernel; `reference` is its specification.
"""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.model.expression import Expression, apply, number, variable
from sherate.model.grid import AXIS_NAMES, Grid, coordinates
from sherate.simulation._jit import DOUBLE, STATE, Form, Kind, Layout, Stepper, split_factor
from sherate.simulation.blow_up import blow_up
from sherate.simulation.slabs import Slabs
from sherate.simulation.stability import Stability


class Scheme:
    """Explicit Euler-Maruyama with centred differences. Shared by any number of solutions and threads.

    `form` is what must be compiled. Constant factors are split off the formulas and passed as `constants`, so that
    equations which differ only in those share their machine code. If `draws_its_noise`, the kernel makes its own
    normals as it goes; otherwise it is given rows of them.
    """

    def __init__(
        self, equation: Equation, grid: Grid, kind: Kind = DOUBLE, *, stability: Stability | None = None
    ) -> None:
        self.equation, self.grid, self.stability = equation, grid, stability or Stability()
        self.layout = Layout(grid, kind)
        self.profiles: dict[str, Array] = {}
        self._rates: list[float] = []
        terms = []
        for coefficient, difference in equation.operator.terms("centred"):
            factor, core = split_factor(coefficient)
            self._rates.append(factor / grid.dx**difference.order)
            taps = sorted(difference.taps.items(), key=lambda tap: not any(tap[0]))  # the large centre tap goes last
            terms.append((self._with_profiles(core), tuple(taps)))
        formula = equation.sigma.expression
        self._sigma_factor, sigma = (1.0, number(1)) if formula is None else split_factor(formula)
        noiseless = not self._sigma_factor
        self.draws_its_noise = (equation.noise.independent and formula is not None) or noiseless
        reaction = self._with_profiles(equation.model.reaction)
        noisy = None if noiseless else sigma
        self.form = Form(kind, grid.dim, self.layout.draw, tuple(terms), tuple(self.profiles), noisy, reaction)

    def _with_profiles(self, formula: Expression) -> Expression:
        """Replace each part that depends on place alone by an array, computed once."""
        if formula.variables.isdisjoint(AXIS_NAMES):
            return formula
        if not formula.variables.issubset(AXIS_NAMES):
            return apply(formula.operation, *map(self._with_profiles, formula.operands))
        name = f"profile{len(self.profiles)}"
        self.profiles[name] = self.layout.buffer(formula(**coordinates(self.grid.axes)))[self.layout.first :]
        return variable(name)

    def constants(self, dt: float, origin: float = 0.0, sign: float = 1.0) -> dict[str, float]:
        """The kernel's numbers, for steps of `dt` from the time `origin`."""
        return {
            **{f"scale{term}": dt * rate for term, rate in enumerate(self._rates)},
            "dt": dt,
            "origin": origin,
            "amplitude": sign * self._sigma_factor * math.sqrt(dt * self.equation.noise.cell_variance(self.grid.dx)),
            "slack": self.stability.slack(dt),
            "negligible": self.stability.negligible,
        }


class Solution:
    """One field at time `t`. With `sign` -1 it feels the opposite of the noise that it is given.

    If it has `slabs`, their threads share its steps.
    """

    def __init__(self, scheme: Scheme, frame: Array, t: float = 0.0, *, sign: float = 1.0) -> None:
        self.scheme, self.sign, self.layout = scheme, sign, scheme.layout
        self.slabs: Slabs | None = None
        self._stepper = Stepper(scheme.form, scheme.layout, scheme.profiles)
        self._now = scheme.layout.buffer(frame)
        # Time is counted in whole steps, so that its rounding does not depend on how they are divided between calls.
        self._origin, self._dt, self._taken = t, 0.0, 0
        self._constants: dict[str, float] = {}

    def restart(self, buffer: Array) -> None:
        """Go back to the first step, with these values. For a short path this is much cheaper than a new solution."""
        self._now, self._taken = buffer, 0

    @property
    def t(self) -> float:
        return self._origin + self._taken * self._dt

    @property
    def frame(self) -> Array:
        """The present values. Later steps may overwrite them."""
        return self.layout.frame(self._now)

    def advance(
        self, dt: float, steps: int, noise: Array, out: Array | None = None, every: int = 0, due: int = 0
    ) -> None:
        """Take `steps` steps, copying a padded frame to `out` after `due` of them and then after each `every` more.

        `noise` is the state of a stream of white noise, or rows [step, span] of any noise.
        """
        scheme = self.scheme
        if dt != self._dt:
            self._origin, self._dt, self._taken = self.t, dt, 0
            self._constants = scheme.constants(dt, self._origin, self.sign)
            self._stepper.set_constants(self._constants)
        drawn = noise.dtype == STATE
        if scheme.equation.sigma.expression is None:
            if drawn:
                raise TypeError("a sigma that is no formula needs rows of noise, not a stream's state")
            for step, row in enumerate(noise, start=1):  # Python evaluates sigma, so the kernel takes single steps
                saved = out[(step - due) // every :] if out is not None and step % every == due % every else None
                self._accept(self._stepper.run(self._now, self._taken, 1, self._kicks(row), saved, every, 1), 1)
            return
        noise_before = noise.copy() if drawn else noise  # to replay the steps if they fail
        if self.slabs is not None and drawn:
            after = self.slabs.run(self._constants, self._now, self._taken, steps, noise, out, every, due)
        else:
            after = self._stepper.run(self._now, self._taken, steps, noise, out, every, due)
        if not self._accept(after, steps):
            for start, stop in ((0, steps // 2), (steps // 2, steps)):  # halve, down to the step that fails
                self.advance(dt, stop - start, noise_before if drawn else noise[start:stop])

    def _accept(self, after: Array, steps: int) -> bool:
        """Move on to the buffer `after` if it is finite. If a single step has failed, raise its cause."""
        scheme, frame = self.scheme, self.layout.frame(after)
        if np.isfinite(frame).all():
            self._now, self._taken = after, self._taken + steps
            return True
        if steps == 1:
            raise blow_up(scheme.equation, scheme.grid, scheme.stability, self.frame, frame, self.t, self._dt)
        return False

    def _kicks(self, row: Array) -> Array:
        """sigma(u) z, for a sigma that is no formula. The kernel then has sigma = 1, and takes this as its noise."""
        kicks, sigma = np.zeros(self.layout.span), self.scheme.equation.sigma(self.frame[self.scheme.grid.free])
        with np.errstate(all="ignore"):
            np.multiply(self.layout.free_sites(row), sigma, out=self.layout.free_sites(kicks))
        return kicks
