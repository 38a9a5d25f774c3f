"""What the figures and tables need of one simulation: a few arrays, small enough to keep."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array
from sherate.paper.experiment import (
    WINDOWS,
    Cells,
    Design,
    Measured,
    Samples,
    mean_errors,
    replicates,
    sample,
)
from sherate.theory.moments import window_moments

# The choices that the paper leaves open, or that move Table 4. The first is the one that we report.
READINGS = (
    "as reported",
    "half the bandwidth",
    "five times the bandwidth",
    "local linear regression",
    "the normalizer (9)",
    "the exact normalizer",
)
_SCATTERED = 1200


@dataclass(frozen=True, eq=False)
class Summary:
    """One window's results. The curves are given at `experiment.U`.

    Attributes
    ----------
    mean, lower, upper
        The regression of (18) on u, and its pointwise 95% confidence band.
    deviation
        The standard deviation of (18) given u.
    scatter : [2, point]
        A few of the samples: u, and (18).
    errors, standard_errors
        The mean of |curve - sigma^2| over [0, 4], under each of `READINGS` for sigma_3, and the first otherwise.
    """

    mean: Array
    lower: Array
    upper: Array
    deviation: Array
    scatter: Array
    errors: Array
    standard_errors: Array

    @property
    def error(self) -> float:
        return float(self.errors[0])

    @property
    def standard_error(self) -> float:
        return float(self.standard_errors[0])


def summarise(sigma: str, design: Design, threads: int | None) -> dict[str, Array]:
    """Simulate, and return each field of `Summary` with a first axis for the windows of `sigma`."""
    rows = [vars(_summary(sigma, cells, samples, design)) for cells, samples in sample(sigma, design, threads).items()]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def by_window(sigma: str, arrays: Mapping[str, Array]) -> dict[Cells, Summary]:
    return {
        cells: Summary(**{name: values[number] for name, values in arrays.items()})
        for number, cells in enumerate(WINDOWS[sigma])
    }


def _summary(sigma: str, cells: Cells, samples: Samples, design: Design) -> Summary:
    curve = samples.curve(design.bandwidth)
    curves = [replicates(curve)]
    if sigma == "sigma3":
        moments = window_moments(cells[0] / design.nx, cells[1] / design.nx)
        others = [(design.bandwidth / 2, 0), (5 * design.bandwidth, 0), (design.bandwidth, 1)]
        curves += [replicates(samples.curve(bandwidth, degree)) for bandwidth, degree in others]
        curves.append(curves[0] * moments.simple_sq / moments.m_sq)
        curves.append(curves[0] / design.gain(cells))
    errors = [Measured.of(mean_errors(sigma, rows)) for rows in curves]
    chosen = np.random.default_rng(design.seed).integers(samples.u.size, size=_SCATTERED)
    return Summary(
        curve.mean,
        curve.lower,
        curve.upper,
        curve.deviation,
        np.array([samples.u.flat[chosen], samples.sigma_sq.flat[chosen]]),
        np.array([error.value for error in errors]),
        np.array([error.standard_error for error in errors]),
    )
