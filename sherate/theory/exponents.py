"""Exponents of h in the predictor's error at eps = h^rho: those that the paper claims, and those that we derive.

beta is the noise's exponent; white noise on the line scales as beta = 1. The error has two parts:

    normalization, what a constant sigma gives     (h / eps)^(2 - beta) on the line, and (h / eps)^2 for d >= 2
    smoothing, from u moving by eps^nu             eps^(nu min(2, smoothness + 1/p))

The sharp exponent is the smaller of theirs. The *smoothness* of sigma^2, over the values that u takes, is 1 for a kink,
alpha for a point like |u|^alpha, 2 if it has two bounded derivatives, and infinity if it is constant.
"""

import math
from collections.abc import Callable

from sherate.model.noise import Riesz, ScaleFree, White

KINKED, SMOOTH, CONSTANT = 1.0, 2.0, math.inf  # values of the smoothness

# Theorem 2.3, for white noise, is not Theorem 2.1 at beta = 1: its proof has another bound on the remainder R. That
# bound is h^(gain (1 - rho)) at the best kappa, by Section 6 or by Proposition 5.2.
_REMAINDER_GAIN: dict[type[ScaleFree], Callable[[float], float]] = {
    White: lambda _: 2.0,
    Riesz: lambda beta: 2 * (2 - beta) / (4 - beta),
}
_THEOREM_RHO: dict[type[ScaleFree], Callable[[float], float]] = {
    White: lambda _: 8 / 9,
    Riesz: lambda beta: 8 / (12 - beta),
}


def holder_exponent(noise: ScaleFree) -> float:
    """Return nu = (2 - beta)/4, the supremum of the solution's Holder exponents in time (Lemma 4.5)."""
    return (2 - noise.exponent) / 4


def theorem_rho(noise: ScaleFree) -> float:
    """Return the rho of Theorem 2.1, or of Theorem 2.3 for white noise."""
    return _THEOREM_RHO[type(noise)](noise.exponent)


def remainder_exponent(noise: ScaleFree, rho: float) -> float:
    """Return the exponent of the paper's bound on R at the best kappa: Proposition 5.2's, or Section 6's."""
    return _REMAINDER_GAIN[type(noise)](noise.exponent) * (1 - rho)


def claimed_exponent(noise: ScaleFree, rho: float) -> float:
    """Return the exponent that the paper's bounds give at `rho`, with the best kappa and nu.

    At `theorem_rho` it is the theorem's own: 2 (2 - beta) / (12 - beta), or 2/9 for white noise.
    """
    return min(holder_exponent(noise) * rho, remainder_exponent(noise, rho))


def normalization_exponent(noise: ScaleFree, rho: float, normalizer: str = "paper") -> float:
    """Return the exponent of the error for constant sigma.

    L^h is wrong by (k h)^2 at wavenumber k. On the line the window's sharp ends put enough weight at k = 1/h to give
    (h/eps)^(2 - beta); a ball's spectrum decays faster, and k = 1/eps gives (h/eps)^2. The exact normalizer removes
    that bias. What it leaves is the squared correlation of the window sum with u(x0, t0), h^4 / eps^(1 + beta).
    """
    if normalizer == "exact":
        return 4 - (1 + noise.exponent) * rho
    return (1 - rho) * (4 * holder_exponent(noise) if noise.dim == 1 else 2)


def smoothing_exponent(noise: ScaleFree, rho: float, *, p: float, smoothness: float = SMOOTH) -> float:
    """Return the formal exponent of the L^p error that comes from u moving during the window. `p` may be infinity.

    u moves by eps^nu. For smooth sigma the first order averages out. A kink keeps it, on a set of u of width eps^nu.
    """
    return math.inf if smoothness == CONSTANT else holder_exponent(noise) * rho * min(2, smoothness + 1 / p)


def sharp_exponent(
    noise: ScaleFree, rho: float, *, p: float, smoothness: float = SMOOTH, normalizer: str = "paper"
) -> float:
    """Return the true exponent of the L^p error, that of its slower part.

    With a kink and p = infinity it is the best that holds for every Lipschitz sigma and every p.
    """
    return min(
        normalization_exponent(noise, rho, normalizer), smoothing_exponent(noise, rho, p=p, smoothness=smoothness)
    )


def best_rho(noise: ScaleFree, *, p: float, smoothness: float = SMOOTH, normalizer: str = "paper") -> float:
    """Return the rho in [0, 1] at which `sharp_exponent` is greatest: where the two parts' lines cross, or an end."""
    start, end = (normalization_exponent(noise, rho, normalizer) for rho in (0, 1))
    return min(1.0, start / (start - end + smoothing_exponent(noise, 1, p=p, smoothness=smoothness)))
