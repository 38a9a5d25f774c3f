import numpy as np
import pytest

from sherate import rate
from sherate.rates.parts import Measured, Parts
from sherate.stats.rate_fit import fit_rate

SMOOTH = "0.5+1/(1+u**2)"


def quadratic_variation(frames, *, dx, dt, h, eps):
    """Exact for a constant sigma on the true field, and 25% too high on the scheme's frames."""
    return np.mean(np.diff(frames, axis=0) ** 2, axis=0) * np.sqrt(np.pi / 2 / dt)


def euler_residual(frames, *, dx, dt, h, eps):
    """Exact on the scheme's frames, and too low on the true field."""
    u = frames[: round(h * h / dt) + 1]
    laplacian = (np.roll(u, 1, axis=1) - 2 * u + np.roll(u, -1, axis=1)) / dx**2
    return np.mean((np.diff(u, axis=0) - dt * laplacian[:-1] / 2) ** 2, axis=0) * dx / dt


def measured(sigma, method):
    return rate(sigma, method=method, levels=(3, 5), p=2, paths=8).fits[0]


def test_the_lattices_bias_is_not_held_against_an_exact_estimator():
    one = measured(1, quadratic_variation)
    assert one.verdict == "inconclusive"
    assert one.fit.error.max() < 0.01


def test_a_true_bias_is_measured_at_its_size_and_contradicts():
    one = measured(1, lambda frames, **scales: 1.2 * quadratic_variation(frames, **scales))
    assert one.fit.error == pytest.approx(0.2, abs=0.01)
    assert one.verdict == "contradicted"


def test_the_parts_add_up_and_an_exact_estimator_has_only_smoothing():
    one = measured(SMOOTH, quadratic_variation)
    assert one.verdict != "contradicted"
    assert one.normalization.max() < 0.02
    assert one.smoothing == pytest.approx(one.fit.error, abs=0.02)


def test_an_estimator_for_the_schemes_frames_is_judged_on_them_and_told_so():
    one = rate(SMOOTH, method=euler_residual, levels=(4, 6), p=2, paths=8).fits[0]
    assert one.verdict == "consistent"
    assert "judged on the scheme's frames" in one.reason


def test_a_true_claim_is_not_contradicted_while_smoothing_is_saturated():
    (one,) = rate(SMOOTH, method=quadratic_variation, levels=(2, 5), p=2, paths=8, claimed=4 / 9).fits
    assert one.interval[1] < 4 / 9
    assert one.verdict == "inconclusive"


def test_a_bias_that_smoothing_cancels_for_now_does_not_pass():
    def shifted(frames, **scales):
        return euler_residual(frames, **scales) + 0.3

    assert rate(SMOOTH, method=shifted, levels=(2, 4), p=2, paths=16).fits[0].verdict != "consistent"


def test_an_estimator_that_ignores_the_field_is_contradicted():
    assert measured(SMOOTH, lambda frames, **_: np.ones(frames.shape[1:])).verdict == "contradicted"


@pytest.mark.parametrize(
    ("normalization", "verdict"), [([0.5, 0.65, 0.85], "contradicted"), ([0.5, 0.4, 0.3], "inconclusive")]
)
def test_growth_contradicts_unless_two_falling_parts_are_ceasing_to_cancel(normalization, verdict):
    h = np.array([1 / 16, 1 / 32, 1 / 64])
    growing, falling = Measured(fit_rate(h, 0.02 * h**-0.37)), Measured(fit_rate(h, h**0.4))
    parts = Parts(growing, np.array(normalization), smoothing=falling, limit=falling)
    assert parts.judge(0.25).verdict == verdict
    assert (parts.judge_by_parts(0.25).verdict == "contradicted") == (verdict == "contradicted")
