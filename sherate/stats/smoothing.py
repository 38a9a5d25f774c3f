"""A Gaussian-process posterior for a function at some nodes, averaged over how smooth the function may be.

    data = X g + independent standard normals,        g = a constant + N(0, A K).

Any linearised model can be put so. The constant has a flat prior. The correlation K, with its roughness and length, and
the variance A are weighed by their evidence, the restricted likelihood, so the band allows for their choice too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sherate._util.arrays import Array

_AMPLITUDES = np.geomspace(1e-3, 10, 25) ** 2  # the values of A
_LENGTHS = tuple(np.geomspace(0.025, 3.2, 8).tolist())  # as a share of the nodes' range
# The estimate, the pointwise band and the simultaneous band weigh the priors by these powers of their evidence. A kink,
# or a bend where data are sparse, moves the evidence little, so the rougher priors that would follow it keep a say.
_POWERS = np.array([1, 0.7, 0.3])
_NEGLIGIBLE = 0.01  # a prior is dropped if even its most tempered weight is below this share of the best one's
_CHANCE = 3  # standard deviations that `clear_part` puts down to chance


@dataclass(frozen=True, eq=False)
class Posterior:
    """The `mean` of g, with the `covariance` for a pointwise band and the `cautious_covariance` for a simultaneous one.

    `freedom` is the effective number of parameters, and `priors` are the K that kept any weight.
    """

    mean: Array
    covariance: Array
    cautious_covariance: Array
    freedom: float
    priors: list[Array]


def prior_shapes(coordinates: Sequence[Array], lengths: Sequence[float] = _LENGTHS) -> list[Array]:
    """Correlations between the nodes: Matern 3/2, Matern 5/2 and Gaussian, at each length in each coordinate."""
    shapes = []
    for coordinate in coordinates:
        apart = np.abs(coordinate[:, None] - coordinate) / np.ptp(coordinate)
        for length in lengths:
            d = apart / length
            three, five = np.sqrt(3) * d, np.sqrt(5) * d
            shapes += [(1 + three) * np.exp(-three), (1 + five + five**2 / 3) * np.exp(-five), np.exp(-d * d / 2)]
    return shapes


def posterior(design: Array, data: Array, priors: Sequence[Array]) -> Posterior:
    """`design` is X, and `priors` are the correlations K to try."""
    basis, design = np.linalg.qr(design)
    data, parts, scores = basis.T @ data, [], []
    for prior in priors:
        # In the eigenvectors of X K X^T the data are independent, with the variances 1 + A size, for every A at once.
        sizes, vectors = np.linalg.eigh(design @ prior @ design.T)
        ones, turned = vectors.T @ design.sum(1), vectors.T @ data
        variances = 1 + _AMPLITUDES[:, None] * np.maximum(sizes, 0)
        precision = np.sum(ones**2 / variances, 1)
        constant = np.sum(ones * turned / variances, 1) / precision
        left = turned - constant[:, None] * ones
        scores.append(-(np.sum(left**2 / variances + np.log(variances), 1) + np.log(precision)) / 2)
        parts.append((vectors, ones, variances, precision, constant, left))
    relative = np.maximum(np.array(scores) - np.max(scores), -200)
    kept = _POWERS[-1] * relative > math.log(_NEGLIGIBLE)
    shares = kept * np.exp(_POWERS[:, None, None] * relative)
    shares /= shares.sum((1, 2), keepdims=True)

    # Universal kriging under each prior that is kept. The mixture's covariance adds the scatter of their means.
    means, freedoms, covariances = [], [], np.zeros((_POWERS.size, *priors[0].shape))
    for number in np.flatnonzero(kept.any(1)).tolist():
        prior, used, (vectors, ones, variances, precision, constant, left) = priors[number], kept[number], parts[number]
        share, amplitude, variances = shares[:, number, used], _AMPLITUDES[used, None], variances[used]
        cross = prior @ design.T @ vectors
        means.append(constant[used, None] + amplitude * (left[used] / variances) @ cross.T)
        freedoms.append(1 + np.sum(1 - 1 / variances, 1))
        unknown = 1 - amplitude * (ones / variances) @ cross.T  # what the constant's own error does
        covariances += (share @ amplitude)[..., None] * prior - _outer(cross.T, share @ (amplitude**2 / variances))
        covariances += _outer(unknown, share / precision[used])
    every, shares = np.concatenate(means), shares[:, kept]
    mean = shares[0] @ every
    _, pointwise, simultaneous = covariances + _outer(every - mean, shares)
    surviving = [priors[number] for number in np.flatnonzero(kept.any(1)).tolist()]
    return Posterior(mean, pointwise, simultaneous, float(shares[0] @ np.concatenate(freedoms)), surviving)


def _outer(rows: Array, weights: Array) -> Array:
    """The sum of the rows' outer squares, for each row of `weights`."""
    return np.asarray(rows.T * weights[:, None] @ rows)


def clear_part(scores: Array) -> Array:
    """Standard normal `scores` shrunk by the non-negative garrote, which leaves nothing of one that chance explains."""
    return np.asarray(scores * np.maximum(1 - _CHANCE**2 / np.maximum(scores**2, 1e-300), 0))
