"""Quadrature rules for integrands with many scales, powers at the ends, and waves.

A rule is its nodes and two rows of weights, a fine one and a coarse one on separate nodes. So one vectorised
evaluation gives an integral and its error, and the rules of several pieces join into one.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.polynomial.laguerre import laggauss
from numpy.polynomial.legendre import leggauss

from sherate._util.arrays import Array

# Phase past which a wave's tail is taken along a vertical line. It exceeds every Laguerre node, so that the line
# stays within 45 degrees of the real axis, where Gaussians decay.
TAIL_PHASE = 40.0
ROUNDING = 32 * math.ulp(1.0)  # of a sum of special functions, relative to the sum of their sizes

_PANEL_PHASE = 7.0  # radians of a wave in one panel: about a period
# Edges of panels in log x, past an integrand's last scale: only powers are left there, so the panels may grow.
_BEYOND = np.array([0.0, 0.7, 1.6, 3.0, 5.0, 8.0, 13.0, 20.0, 28.0, 38.0])

_legendre = cache(leggauss)


@dataclass(frozen=True)
class Integral:
    """A value and an estimate of its absolute error."""

    value: float
    error: float


@dataclass(frozen=True)
class Rule:
    """`nodes[node]`, and `weights[2, node]` of the fine rule and the coarse one, each 0 at the other's nodes."""

    nodes: Array
    weights: Array

    def times(self, factor: Array | float) -> "Rule":
        return Rule(self.nodes, self.weights * factor)

    def integrate(self, values: Array) -> tuple[Array, Array]:
        """Return the real part of the integral of `values[..., node]`, and its error, rounding included."""
        sums = (values @ self.weights.T).real
        return sums[..., 0], abs(sums[..., 0] - sums[..., 1]) + ROUNDING * (abs(values) @ abs(self.weights[0]))


def join(rules: Sequence[Rule]) -> Rule:
    return Rule(np.concatenate([rule.nodes for rule in rules]), np.concatenate([rule.weights for rule in rules], 1))


@cache
def _pair(fine: int, coarse: int, *, half_line: bool = False) -> Rule:
    family = laggauss if half_line else _legendre
    (fine_nodes, fine_weights), (coarse_nodes, coarse_weights) = family(fine), family(coarse)
    weights = np.zeros((2, fine + coarse))
    weights[0, :fine], weights[1, fine:] = fine_weights, coarse_weights
    return Rule(np.concatenate([fine_nodes, coarse_nodes]), weights)


def gauss(count: int, low: Array | float = 0.0, high: Array | float = 1.0) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights on [low, high], along a new last axis."""
    nodes, weights = _legendre(count)
    start, half = np.asarray(low)[..., None], (np.asarray(high) - low)[..., None] / 2
    return start + half * (1 + nodes), half * weights


def crowded_gauss(count: int, power: int) -> tuple[Array, Array]:
    """`gauss` on [0, 1] in the variable x^(1 / power), for an integrand with fractional powers of x at 0."""
    roots, weights = gauss(count)
    return roots**power, power * roots ** (power - 1) * weights


def panels(edges: Array) -> Rule:
    """Gauss-Legendre rules between consecutive `edges`."""
    unit = _pair(15, 12)
    half = (edges[1:, None] - edges[:-1, None]) / 2
    return Rule((edges[:-1, None] + half * (1 + unit.nodes)).ravel(), (unit.weights[:, None] * half).reshape(2, -1))


def _log_panels(log_edges: Array) -> Rule:
    rule = panels(log_edges)
    nodes = np.exp(rule.nodes)
    return Rule(nodes, rule.weights * nodes)


def between(low: float, high: float, *, frequency: float = 0.0, ratio: float = 2.0) -> Rule:
    """Integrate over [low, high] a function that is smooth in log x, but for waves up to `frequency`.

    No panel's ends are in a higher `ratio`: 2 resolves exp(-c x^2) for every c, and 4 resolves exp(-c x).
    """
    # Panels are even in log x up to `turn`, and even in x after it.
    turn = min(max(_PANEL_PHASE / frequency, low), high) if frequency else high
    span = math.log(turn / low)
    count = math.ceil(span / math.log(ratio))
    # Scaling afterwards keeps the logarithms, and so their rounding, small at the end where waves are fastest.
    logarithmic = _log_panels(np.arange(-count, 1) * (span / max(count, 1)))
    logarithmic = Rule(logarithmic.nodes * turn, logarithmic.weights * turn)
    if turn == high:
        return logarithmic
    count = math.ceil((high - turn) * frequency / _PANEL_PHASE)
    return join([logarithmic, panels(turn + np.arange(count + 1) * ((high - turn) / count))])


@cache
def _beyond(direction: int) -> Rule:
    return _log_panels(np.sort(direction * _BEYOND))


def _to_limit(scale: float, direction: int, order: float) -> Rule:
    """From `scale` to 0 (`direction` -1) or infinity (+1). One node at the last edge integrates the power beyond it."""
    unit, last = _beyond(direction), math.exp(direction * _BEYOND[-1])
    rule = join([unit, Rule(np.array([last]), np.full((2, 1), last / order))])
    return Rule(rule.nodes * scale, rule.weights * scale)


def from_zero(high: float, *, order: float) -> Rule:
    """Integrate over [0, high] a function with no scale below `high`, which behaves as x^(order - 1) at 0."""
    return _to_limit(high, -1, order)


def to_infinity(low: float, *, order: float) -> Rule:
    """Integrate over [low, inf) a function with no scale above `low`, which decays as x^(-order - 1)."""
    return _to_limit(low, 1, order)


def wave_tail(low: float, frequency: float) -> Rule:
    """Integrate f(x) exp(i frequency x) over [low, inf) from f alone, by steepest descent.

    f must be analytic within 45 degrees of the real axis and slow beside the wave, and |frequency| low >= TAIL_PHASE.
    """
    unit = _pair(12, 10, half_line=True)
    return Rule(low + 1j * unit.nodes / frequency, unit.weights * (1j * np.exp(1j * frequency * low) / frequency))


def power_series(coefficients: Array, x: Array) -> Array:
    """Sum `coefficients[j, ...] x^j`. On short arrays a matrix product is several times quicker than Horner's loop."""
    total: Array = (np.vander(x, len(coefficients), increasing=True) @ coefficients).T
    return total


def sphere(dim: int, order: int) -> tuple[Array, Array]:
    """Directions [node, axis] and weights for the mean of an even function, exact up to the odd degree `order`."""
    if dim < 3:
        count = 1 if dim == 1 else (order + 1) // 2
        angles = np.pi * np.arange(count) / count
        return np.stack([np.cos(angles), np.sin(angles)][:dim], -1), np.full(count, 1 / count)
    from scipy.integrate import lebedev_rule

    directions, weights = lebedev_rule(order)
    half = np.array([1, math.e, math.pi]) @ directions > 0  # one of each opposite pair; no node is on this plane
    return directions.T[half], weights[half] / (2 * math.pi)


def refined(results: Iterable[Integral], tolerance: float) -> Integral:
    """Take ever finer `results` until two agree to the relative `tolerance`. The change is the error."""
    for before, result in pairwise(results):
        change = abs(result.value - before.value)
        if change <= tolerance * abs(result.value) + result.error:
            break
    return Integral(result.value, result.error + change)
