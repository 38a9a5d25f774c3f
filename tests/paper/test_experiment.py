import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sherate._util.evidence import Verdict
from sherate.paper.experiment import Design, Measured, Samples, U, exact_gain, mean_errors, sample, toy_curve, truth
from sherate.paper.ledger import Finding
from sherate.paper.observations import LowerBound, above, confirmed, contrast, moments, shift


def leaving_out(values):
    """The mean of `values`, and then the mean without each."""
    return np.r_[values.mean(), (values.sum() - values) / (values.size - 1)]


NOISE = np.random.default_rng(0).normal(size=400)
NOISE = (NOISE - NOISE.mean()) / NOISE.std(ddof=1) * 20  # the standard error of its mean is 1


def test_the_jackknife_of_a_mean_is_its_standard_error():
    measured = Measured.of(leaving_out(3 + NOISE))
    assert_allclose([measured.value, measured.standard_error], [3, 1])


def test_the_error_is_a_mean_over_the_points_that_are_reached():
    assert_allclose([U[0] - np.diff(U)[0] / 2, U[-1] + np.diff(U)[0] / 2], [0, 4], atol=1e-12)
    curves = truth("sigma2") + np.array([0.5 * (-1) ** np.arange(U.size), -U])
    assert_allclose(mean_errors("sigma2", curves), [0.5, 2])
    curves[0, 200:] = np.nan
    assert_allclose(mean_errors("sigma2", curves), [0.5, 1])


@pytest.mark.parametrize("printed", [False, True])
def test_samples_have_the_lattices_exact_mean(printed):
    design = Design(160, 12, 3000).as_printed() if printed else Design(160, 12, 3000)
    for cells, found in sample("sigma2", design, 1).items():
        mean = Measured.of(moments(found)[0] / 4)
        # Student's t with 11 degrees of freedom passes 4.5 once in 1,000.
        assert abs(mean.value - design.gain(cells)) < 4.5 * mean.standard_error < 0.25 * mean.value
        assert (design.gain(cells) > 2.9) == printed


def test_threads_and_other_windows_change_no_sample():
    design = Design(160, 3, 100)
    whole = sample("sigma7", design, 1)[2, 2]
    assert_array_equal(sample("sigma7", design, 2)[2, 2].sigma_sq, whole.sigma_sq)
    beside_another = sample("sigma7", design, 1, [(2, 8), (2, 2)])[2, 2]
    assert_allclose(beside_another.sigma_sq, whole.sigma_sq, rtol=2.5e-7)  # two roundings in single precision
    assert np.unique(whole.u[:, -1]).size == 3


def test_the_exact_gain_is_that_of_the_noise_that_the_stencil_sums():
    # On a long window, the centred stencil of two cells weighs the noise by 1/4, 3/4, 1, ..., 1, 3/4, 1/4.
    assert exact_gain((2, 8), 4096) == pytest.approx((15 + 2 * (0.75**2 + 0.25**2)) / 16, rel=1e-3)


def test_the_toy_model_as_printed_is_a_convolution():
    curve, x = toy_curve(Design(paths=20)), np.linspace(-1, 7, 4001)[:, None]
    y = np.exp(2 * np.sin(4 * np.abs(x - 2))) / 64
    z = np.linspace(0, 5, 1001)[1::2]
    seen = x + 2 * np.exp(2 * np.sin(4 * np.abs(y - 2))) / 64 * (1 - z**2)
    for index in 100, 170, 260, 330:
        weights = np.exp(-(z**2) / 2 - (seen - U[index]) ** 2 / (2 * 0.01**2))
        assert abs(curve.mean[index] - (weights * y).sum() / weights.sum()) < 4.5 * curve.standard_error[index]


def test_shift_and_contrast_each_see_one_thing():
    exact = truth("sigma3")
    moved = 3 * np.roll(exact, 5)
    assert_allclose([shift(exact), shift(moved)], [0, 0.05], atol=3e-3)
    assert contrast(moved) == pytest.approx(contrast(exact), rel=1e-3)
    assert contrast(exact + exact.mean()) < 0.6 * contrast(exact)


def test_moments_leave_out_whole_paths():
    y = np.random.default_rng(0).random((3, 50))
    mean, deviation = moments(Samples(y, y), y > 0.3)
    kept = y[[0, 2]][y[[0, 2]] > 0.3]
    assert_allclose([mean[0], mean[2], deviation[2]], [y[y > 0.3].mean(), kept.mean(), kept.std()])


@pytest.mark.parametrize(
    ("core", "other", "verdict"),
    [(3.2, 0, "consistent"), (3.0, 9, "inconclusive"), (-3.0, 9, "inconclusive"), (9, -3.2, "contradicted")],
)
def test_a_verdict_needs_the_one_sided_test_at_one_in_a_thousand(core, other, verdict):
    cases = [LowerBound("a", leaving_out(1 + core + NOISE), 1), LowerBound("b", leaving_out(other + NOISE), core=False)]
    finding = above(cases, "", "")
    assert finding.verdict == verdict
    assert bool(finding.counterexample) == (verdict == "contradicted")


@pytest.mark.parametrize(("exact", "verdict"), [(4, "consistent"), (-4.5, "inconclusive"), (np.nan, "inconclusive")])
def test_a_simulation_that_disagrees_withholds_the_verdict(exact, verdict):
    assert confirmed(Finding(Verdict.CONSISTENT, ""), [("a", leaving_out(NOISE), exact)]).verdict == verdict
