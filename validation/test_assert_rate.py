"""How often `assert_rate` is wrong, on errors whose exponent is known. Run with `-m slow -s` to see the rates."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from sherate.testing import assert_rate

pytestmark = pytest.mark.slow

H = 2.0 ** -np.arange(4, 11)
ALPHA, TRIALS = 0.01, 500


def lognormal(normals, spread):
    return np.exp(spread * normals - spread**2)


def shared(rng, shape):
    """Normals with correlation 0.9 between neighbouring levels."""
    lags = np.abs(np.subtract.outer(range(len(H)), range(len(H))))
    return np.linalg.cholesky(0.9**lags) @ rng.normal(size=shape)


# Each law has the same root mean square at every level. Skew that changes with the level is the hard case, since it
# does not cancel in a slope.
RAMP = np.linspace(0.1, 0.7, len(H))[:, np.newaxis]
LAWS = {
    "half-normal": lambda rng, shape: np.abs(rng.normal(size=shape)),
    "chi-squared": lambda rng, shape: rng.normal(size=shape) ** 2,
    "half-normal, correlated": lambda rng, shape: np.abs(shared(rng, shape)),
    "lognormal, correlated": lambda rng, shape: lognormal(shared(rng, shape), 0.7),
    "skew at coarse levels": lambda rng, shape: lognormal(rng.normal(size=shape), RAMP[::-1]),
    "skew at fine levels": lambda rng, shape: lognormal(rng.normal(size=shape), RAMP),
}


def outcomes(law, exponent, replicates):
    rng, counts = np.random.default_rng(0), Counter()
    for _ in range(TRIALS):
        errors = H[:, np.newaxis] ** exponent * LAWS[law](rng, (len(H), replicates))
        try:
            assert_rate(H, errors, at_least=2 / 9, alpha=ALPHA)
            counts["passed"] += 1
        except AssertionError as failure:
            counts["inconclusive" if str(failure).startswith("Inconclusive") else "rejected"] += 1
    shares = ", ".join(f"{name} {count / TRIALS:.2%}" for name, count in sorted(counts.items()))
    print(f"\n{law}, exponent {exponent:.3f}, {replicates} replicates: {shares}")
    return counts


def at_most_alpha(count):
    return stats.binomtest(count, TRIALS, ALPHA, alternative="greater").pvalue > 0.01


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("replicates", [10, 100])
def test_a_true_claim_is_rejected_at_most_alpha_of_the_time(law, replicates):
    assert at_most_alpha(outcomes(law, 2 / 9, replicates)["rejected"])


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("replicates", [10, 100])
def test_noise_buys_a_pass_at_most_alpha_of_the_time(law, replicates):
    assert at_most_alpha(outcomes(law, 2 / 9 * 0.85, replicates)["passed"])


@pytest.mark.parametrize("law", LAWS)
def test_one_ninth_is_told_from_two_ninths(law):
    assert at_most_alpha(TRIALS - outcomes(law, 2 / 9, 10_000)["passed"])
    assert at_most_alpha(TRIALS - outcomes(law, 1 / 9, 10_000)["rejected"])
