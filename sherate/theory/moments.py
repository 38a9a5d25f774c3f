"""The exact law of the window sum X, the integral of L^h u over the window of (5), for sigma = 1 on R^d."""

from dataclasses import dataclass

from sherate.model.noise import scale_free
from sherate.theory.bessel_form import bessel_parts, explained_variance
from sherate.theory.setting import Setting


@dataclass(frozen=True)
class WindowMoments:
    """X and u(x0, t0) are jointly Gaussian, so with Z the standardised u(x0, t0),

        E[X^2 | u(x0, t0)] = second_moment (1 + explained (Z^2 - 1)).

    Attributes
    ----------
    m_sq : the paper's normalizer, (7) or (9).
    simple_sq : its limit as h -> 0; 2 eps^2 for white noise, as in (16).
    second_moment : E X^2.
    paper_bias, simple_bias : E X^2 / m_sq - 1 and E X^2 / simple_sq - 1.
    cross, remainder : twice the covariance of the A and R parts of X, and the variance of the R part, over m_sq.
    explained : the squared correlation of X and u(x0, t0).
    """

    m_sq: float
    simple_sq: float
    second_moment: float
    paper_bias: float
    simple_bias: float
    cross: float
    remainder: float
    explained: float


def window_moments(
    h: float,
    eps: float,
    *,
    beta: float | None = None,
    dim: int = 1,
    t0: float = 0.25,
    stencil: str = "forward",
    diffusivity: float = 0.5,
) -> WindowMoments:
    """Return the moments of X for L = d_t - diffusivity Laplacian, u0 = 0, and white noise unless `beta` is given.

    Each ratio is integrated for itself, so it keeps its relative precision however small it is. Safe on threads.
    """
    return moments_of(Setting(h, eps, scale_free(beta, dim), t0, stencil, diffusivity))


def moments_of(setting: Setting) -> WindowMoments:
    m_sq, deficit, cross, remainder = (part.value for part in bessel_parts(setting))
    second_moment = m_sq + cross + remainder
    return WindowMoments(
        m_sq=m_sq * setting.simple_sq,
        simple_sq=setting.simple_sq,
        second_moment=second_moment * setting.simple_sq,
        paper_bias=(cross + remainder) / m_sq,
        simple_bias=cross + remainder - deficit,
        cross=cross / m_sq,
        remainder=remainder / m_sq,
        explained=explained_variance(setting) / second_moment,
    )
