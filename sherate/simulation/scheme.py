"""The scheme (12) for one equation on one grid, and a solution stepping through it."""

import math

import numpy as np

from sherate._util.arrays import Array
from sherate.model.equation import Equation
from sherate.model.expression import Expression, apply, number, variable
from sherate.model.grid import Grid, coordinates
from sherate.simulation._jit.kernel import TILE, Form, NoiseKind, compile_steps
from sherate.simulation._jit.layout import Layout, aligned
from sherate.simulation._jit.lowering import split_factor
from sherate.simulation._jit.machine_code import Arguments
from sherate.simulation._jit.simd import DOUBLE, SINGLE, Kind
from sherate.simulation.blow_up import blow_up
from sherate.simulation.stability import Stability


class Scheme:
    """Explicit Euler-Maruyama with centred differences. Shared by any number of solutions and threads."""

    def __init__(
        self,
        equation: Equation,
        grid: Grid,
        kind: Kind = DOUBLE,
        *,
        stability: Stability | None = None,
        given_noise: bool = False,
    ) -> None:
        self.equation, self.grid, self.stability = equation, grid, stability or Stability()
        self.layout = Layout(grid, kind)
        self.profiles: dict[str, Array] = {}
        self.rates: list[float] = []
        terms = []
        for coefficient, difference in equation.operator.terms("centred"):
            factor, core = split_factor(coefficient)
            self.rates.append(factor / grid.dx**difference.order)
            taps = sorted(difference.taps.items(), key=lambda tap: not any(tap[0]))  # the large centre tap goes last
            terms.append((self._with_profiles(core), tuple(taps)))
        formula = equation.sigma.expression
        self.sigma_factor, sigma = (1.0, number(1)) if formula is None else split_factor(formula)
        self.draws_its_noise = (
            equation.noise.independent and formula is not None and not given_noise
        ) or not self.sigma_factor
        noise: NoiseKind = "none" if not self.sigma_factor else "drawn" if self.draws_its_noise else "given"
        reaction = self._with_profiles(equation.model.reaction)
        self.kernel = compile_steps(
            Form(kind, grid.dim, self.layout.draw, tuple(terms), tuple(self.profiles), sigma, noise, reaction)
        )

    def _with_profiles(self, formula: Expression) -> Expression:
        """Replace each part that depends on place alone by an array, computed once."""
        if formula.variables <= {"t", "u"}:
            return formula
        if formula.variables & {"t", "u"}:
            return apply(formula.operation, *map(self._with_profiles, formula.operands))
        name = f"profile{len(self.profiles)}"
        self.profiles[name] = self.layout.buffer(formula(**coordinates(self.grid.axes)))[self.layout.first :]
        return variable(name)


class Solution:
    """One field at time `t`. With `sign` -1 it feels the opposite of the noise that it is given."""

    def __init__(self, scheme: Scheme, frame: Array, t: float = 0.0, *, sign: float = 1.0) -> None:
        self.scheme, self.t, self.sign = scheme, t, sign
        layout = self.layout = scheme.layout
        with np.errstate(over="ignore"):
            self._buffers = [layout.buffer(frame), layout.buffer()]
        self._addresses = [buffer[layout.first :].ctypes.data for buffer in self._buffers]
        self._arguments = Arguments(scheme.kernel)
        self._arguments.set(
            **scheme.profiles,
            **{f"stride{axis}": stride for axis, stride in enumerate(layout.strides[:-1])},
            span=layout.span,
            normals=aligned(TILE, SINGLE),
            kicks=aligned(TILE, DOUBLE),
            ghosts=layout.ghosts,
            ghost_count=layout.ghosts.size,
            frame_start=1 - layout.first,
            frame_bytes=layout.frame_size * layout.kind.itemsize,
        )
        self._dt = math.nan

    def return_to(self, other: "Solution") -> None:
        """Take on the values and time of `other`. For a short path this is much cheaper than a new solution."""
        self._buffers[0][:], self.t = other._buffers[0], other.t

    @property
    def frame(self) -> Array:
        """The present values. Later steps overwrite them."""
        return self.layout.frame(self._buffers[0])

    def advance(
        self, dt: float, steps: int, noise: Array, out: Array | None = None, every: int = 0, due: int = 0
    ) -> None:
        """Take `steps` steps, copying a padded frame to `out` after `due` of them and then after each `every` more.

        `noise` is a stream's state if the scheme draws its own noise, and otherwise rows [step, span] of it.
        """
        if dt != self._dt:
            self._set_step(dt)
        scheme, start = self.scheme, self.t
        before, noise_before = self._buffers[0].copy(), noise.copy() if scheme.draws_its_noise else noise
        if scheme.equation.sigma.expression is None:
            self._step_through_python(steps, noise, out, every, due)
        else:
            self._run(steps, noise, out, every, due)
        if not np.isfinite(self.frame).all():
            if steps == 1:
                raise blow_up(
                    scheme.equation, scheme.grid, scheme.stability, self.layout.frame(before), self.frame, start, dt
                )
            self._buffers[0][:], self.t = before, start
            for first, last in ((0, steps // 2), (steps // 2, steps)):  # halve, down to the step that fails
                self.advance(dt, last - first, noise_before if scheme.draws_its_noise else noise[first:last])

    def _set_step(self, dt: float) -> None:
        scheme, self._dt = self.scheme, dt
        variance = dt * scheme.equation.noise.cell_variance(scheme.grid.dx)
        self._arguments.set(
            **{f"scale{term}": float(dt * rate) for term, rate in enumerate(scheme.rates)},
            dt=float(dt),
            slack=scheme.stability.slack(dt),
            negligible=float(scheme.stability.negligible(dt)),
            amplitude=self.sign * scheme.sigma_factor * math.sqrt(variance),
        )

    def _run(self, steps: int, noise: Array, out: Array | None, every: int, due: int) -> None:
        now, following = self._addresses
        self._arguments.set(now=now, next=following, steps=steps, t=float(self.t), noise=noise, every=every)
        self._arguments.set(out=0 if out is None else out, due=-1 if out is None else due)
        self._arguments.call()
        self.t += steps * self._dt
        if steps % 2:
            self._buffers.reverse()
            self._addresses.reverse()

    def _step_through_python(self, steps: int, noise: Array, out: Array | None, every: int, due: int) -> None:
        kicks, free = np.zeros_like(noise[0]), self.scheme.grid.free
        for step, row in enumerate(self.layout.free_sites(noise), start=1):
            with np.errstate(all="ignore"):
                self.layout.free_sites(kicks)[...] = row * self.scheme.equation.sigma(self.frame[free])
            saved = out is not None and step >= due and (step - due) % every == 0
            self._run(1, kicks, out[(step - due) // every] if out is not None and saved else None, every, 1)
            if not np.isfinite(self.frame).all():
                break
