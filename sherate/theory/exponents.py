"""Exponents of h in the predictor's error at eps = h^rho: those that the paper claims, and those that we derive.

`beta` is None for white noise on the line, which scales as beta = 1.
"""

from sherate.model.noise import roughness


def holder_exponent(beta: float | None) -> float:
    """Return nu = (2 - beta)/4, the supremum of the solution's Holder exponents in time (Lemma 4.5)."""
    return (2 - roughness(beta)) / 4


def theorem_rho(beta: float | None) -> float:
    """Return the rho of Theorem 2.1, or of Theorem 2.3 for white noise."""
    return 8 / 9 if beta is None else 8 / (12 - beta)


def remainder_exponent(beta: float | None, rho: float) -> float:
    """Return the exponent of the paper's bound on R at the best kappa: Proposition 5.2's, or Section 6's."""
    return 2 * (1 - rho) if beta is None else 2 * (2 - beta) * (1 - rho) / (4 - beta)


def claimed_exponent(beta: float | None, rho: float) -> float:
    """Return the exponent that the paper's bounds give at `rho`, with the best kappa and nu.

    At `theorem_rho` it is the theorem's own: 2 (2 - beta) / (12 - beta), or 2/9 for white noise.
    """
    return min(holder_exponent(beta) * rho, remainder_exponent(beta, rho))


def normalization_exponent(beta: float | None, dim: int, rho: float) -> float:
    """Return the exponent of the bias for constant sigma under the paper's normalizer.

    L^h is wrong by (k h)^2 at wavenumber k. On the line the window's sharp ends put enough weight at k = 1/h to give
    (h/eps)^(2 - beta); a ball's spectrum decays faster, and k = 1/eps gives (h/eps)^2.
    """
    return (1 - rho) * (4 * holder_exponent(beta) if dim == 1 else 2)


def smoothing_exponent(beta: float | None, rho: float, *, kinked: bool, p: float) -> float:
    """Return the heuristic exponent of the L^p error that comes from u moving during the window.

    u moves by eps^nu. For smooth sigma the first order averages out. A kink keeps it, on a set of u of width eps^nu.
    """
    return holder_exponent(beta) * rho * (1 + 1 / p if kinked else 2)
