"""Exponents of h in the predictor's error at eps = h^rho: those that the paper claims, and those that we derive.

beta is the noise's exponent; white noise on the line scales as beta = 1.
"""

from collections.abc import Callable

from sherate.model.noise import Riesz, ScaleFree, White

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


def normalization_exponent(noise: ScaleFree, rho: float) -> float:
    """Return the exponent of the bias for constant sigma under the paper's normalizer.

    L^h is wrong by (k h)^2 at wavenumber k. On the line the window's sharp ends put enough weight at k = 1/h to give
    (h/eps)^(2 - beta); a ball's spectrum decays faster, and k = 1/eps gives (h/eps)^2.
    """
    return (1 - rho) * (4 * holder_exponent(noise) if noise.dim == 1 else 2)


def smoothing_exponent(noise: ScaleFree, rho: float, *, kinked: bool, p: float) -> float:
    """Return the heuristic exponent of the L^p error that comes from u moving during the window.

    u moves by eps^nu. For smooth sigma the first order averages out. A kink keeps it, on a set of u of width eps^nu.
    """
    return holder_exponent(noise) * rho * (1 + 1 / p if kinked else 2)
