"""A Gaussian-process posterior for a function at some nodes, averaged over how smooth the function may be.

The data enter as an information matrix and a score, so any linearised model will do. The prior is a constant plus a
process whose roughness, length and amplitude are weighed by their evidence, so the band allows for their choice too.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sherate.core.arrays import Array

_AMPLITUDES = np.geomspace(1e-3, 10, 25) ** 2
_LENGTHS = np.geomspace(0.025, 3.2, 8)  # as a share of the nodes' range
_NEGLIGIBLE = 1e-3


@dataclass(frozen=True, eq=False)
class Posterior:
    """`freedom` is the effective number of parameters, and `priors` are those that kept any weight."""

    mean: Array
    covariance: Array
    freedom: float
    priors: list[Array]


def prior_shapes(coordinates: Sequence[Array]) -> list[Array]:
    """Correlations between the nodes: Matern 3/2, Matern 5/2 and Gaussian, at each length in each coordinate."""
    shapes = []
    for coordinate in coordinates:
        apart = np.abs(coordinate[:, None] - coordinate) / np.ptp(coordinate)
        for length in _LENGTHS:
            d = apart / length
            three, five = np.sqrt(3) * d, np.sqrt(5) * d
            shapes += [(1 + three) * np.exp(-three), (1 + five + five**2 / 3) * np.exp(-five), np.exp(-d * d / 2)]
    return shapes


def posterior(design: Array, data: Array, priors: Sequence[Array]) -> Posterior:
    """`data` = `design` @ function + independent standard normals."""
    basis, design = np.linalg.qr(design)
    data, parts, scores = basis.T @ data, [], []
    for prior in priors:
        sizes, vectors = np.linalg.eigh(design @ prior @ design.T)
        ones, turned = vectors.T @ design.sum(1), vectors.T @ data
        variances = 1 + _AMPLITUDES[:, None] * np.maximum(sizes, 0)
        precision = np.sum(ones**2 / variances, 1)
        constant = np.sum(ones * turned / variances, 1) / precision
        left = turned - constant[:, None] * ones
        scores.append(-(np.sum(left**2 / variances + np.log(variances), 1) + np.log(precision)) / 2)
        parts.append((vectors, ones, variances, precision, constant, left))
    shares = special.softmax(np.maximum(np.array(scores) - np.max(scores), -200))
    shares[shares < _NEGLIGIBLE * shares.max()] = 0
    shares /= shares.sum()

    means, covariance, freedom = [], np.zeros(priors[0].shape), 0.0
    for prior, share, (vectors, ones, variances, precision, constant, left) in zip(priors, shares, parts, strict=True):
        if not (used := share > 0).any():
            continue
        share, amplitude, variances = share[used], _AMPLITUDES[used, None], variances[used]
        cross = prior @ design.T @ vectors
        means.append(constant[used, None] + amplitude * (left[used] / variances) @ cross.T)
        unknown = 1 - amplitude * (ones / variances) @ cross.T  # what the constant's own error does
        covariance += share @ amplitude * prior - cross * (share @ (amplitude**2 / variances)) @ cross.T
        covariance += unknown.T * (share / precision[used]) @ unknown
        freedom += float(share @ (1 + np.sum(1 - 1 / variances, 1)))
    weights, every = shares[shares > 0], np.concatenate(means)
    mean = weights @ every
    covariance += (every - mean).T * weights @ (every - mean)
    return Posterior(mean, covariance, freedom, [p for p, share in zip(priors, shares, strict=True) if share.any()])
