"""The normalizers beside what SciPy and mpmath give for the same value to twelve digits."""

import math

import mpmath
import pytest
from scipy.integrate import quad
from scipy.special import hyp1f1

from sherate.theory.normalizers import normalizer

pytestmark = pytest.mark.benchmark

H, EPS = 2.0**-12, 2.0**-10


def over_lags(pair_integral, h, eps):
    """The heat-kernel form, in the root of the lag, where the integrand is smooth."""

    def integrand(root):
        w = min(root * root, 2 - root * root)
        return 2 * root * pair_integral(h * root) * (eps * w - h * h * w * w / 2)

    return sum(quad(integrand, *piece, epsabs=0, epsrel=1e-12)[0] for piece in ((0, 1), (1, math.sqrt(2))))


def white_by_scipy(h=H, eps=EPS):
    def pair_integral(width):
        x = math.sqrt(2) * eps / width
        return 2 * eps * (math.erf(x) + math.expm1(-x * x) / (x * math.sqrt(math.pi)))

    return over_lags(pair_integral, h, eps)


def riesz_by_scipy(h=H, eps=EPS, beta=0.5):
    q = 2 - beta
    constant = 2 * 2 ** (q / 2) * math.gamma((q + 1) / 2) / math.sqrt(math.pi) / (q * (q - 1))
    return over_lags(lambda w: constant * w**q * (hyp1f1(-q / 2, 0.5, -2 * (eps / w) ** 2) - 1), h, eps)


def ball_by_mpmath(h=H, eps=EPS, beta=0.5, dim=2, digits=25):
    """The Bessel form in closed form: SciPy has no 2F2."""
    with mpmath.workdps(digits):
        half, middle, upper = mpmath.mpf(beta) / 2, mpmath.mpf(dim + 1) / 2, mpmath.mpf(dim + 2) / 2
        radius, steps = mpmath.mpf(eps) / h, mpmath.mpf(eps) / h**2

        def term(n, t):
            a = half - n
            if not t:
                above, below = [a, middle - a, upper, dim + 1], [middle, upper - a, dim + 1 - a]
                return 2**n * mpmath.gammaprod(above, below) * radius ** (-2 * a)
            series = mpmath.hyp2f2(a, middle, upper, dim + 1, -2 * radius**2 / t)
            return 2**n * mpmath.gamma(a) * (mpmath.mpf(t) / 2) ** -a * series

        total = steps * (term(2, 0) + term(2, 2)) + (2 - 2 * steps) * term(2, 1) - term(3, 0) + term(3, 2)
        spectrum = 4**-half * mpmath.gammaprod([upper - 1 - half], [upper - 1, half])
        return total * spectrum * (mpmath.pi ** (upper - 1) / mpmath.gamma(upper) * eps**dim) ** 2 * h ** (2 - 2 * half)


def second_moment_by_mpmath(h=H, eps=EPS, t0=0.25):
    """White noise, forward stencil, in closed form. Its terms cancel by 30 digits, which rules out doubles."""
    with mpmath.workdps(45):
        radius, steps, past = (mpmath.mpf(value) for value in (eps / h, eps / h**2, t0 / h**2))

        def times(left, right):
            return [(c * d, n + m, t + s) for c, n, t in left for d, m, s in right]

        def psi(sign, x):
            return [(sign, 2, x), (sign * x, 1, 0), (-sign, 2, 0)]

        decayed, window = [(1, 0, 0), (-1, 0, 1)], [(1, 1, past), (-1, 1, past + steps)]
        aa = [(steps, 2, 0), (2 - 2 * steps, 2, 1), (steps, 2, 2), (-1, 3, 0), (1, 3, 2)]
        ar = times(psi(1, steps - 1) + psi(-1, steps + 1) + times([(2 * steps, 1, 0)], decayed), [(1, 1, 0)])
        rr = times(psi(2, steps) + times([(-1, 0, 0)], times(window, window)), [(0.5, 1, 0)])
        terms = {}
        for shift, single, double in ((0, 0.5, 1.5), (1, -1, -2), (2, 0.5, 0.5)):
            parts = times(ar, [(-single, 0, 0)]) + times(rr, [(2 * single + double, 0, 0), (-2 * single, 0, 1)])
            if not shift:
                parts += aa + times(decayed, times(rr, decayed) + times(ar, [(-1, 0, 0)]))
            for c, n, t in parts:
                for weight, x in ((2, shift), (-1, 2 * radius + shift), (-1, abs(2 * radius - shift))):
                    terms[n, t, x] = terms.get((n, t, x), 0) + c * weight

        def wave(n, t, x):
            a = -n - 0.5
            if t:
                t = mpmath.mpf(t)
                return 2**n * mpmath.gamma(a) * (t / 2) ** -a * mpmath.hyp1f1(a, 0.5, -(x**2) / (2 * t))
            return 2**n * mpmath.gammaprod([a, 0.5], [n + 1]) * (x / 2) ** (2 * n + 1)

        return h**3 * mpmath.fsum(c * wave(*key) for key, c in terms.items() if c) / (2 * mpmath.pi)


def many_digits_by_mpmath(h=H, eps=EPS):
    with mpmath.workdps(55):

        def integrand(root):
            w, x = min(root**2, 2 - root**2), mpmath.sqrt(2) * eps / (h * root)
            kept = mpmath.erf(x) + mpmath.expm1(-(x**2)) / (x * mpmath.sqrt(mpmath.pi))
            return 4 * root * eps * kept * (eps * w - h * h * w**2 / 2)

        return mpmath.quad(integrand, [0, 1, mpmath.sqrt(2)])


CASES = {
    "white": ({}, white_by_scipy),
    "riesz-line": ({"beta": 0.5}, riesz_by_scipy),
    "riesz-plane": ({"beta": 0.5, "dim": 2}, ball_by_mpmath),
    "second-moment": ({"normalizer": "exact"}, second_moment_by_mpmath),
    "50-digits": ({"digits": 50}, many_digits_by_mpmath),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("by", ["sherate", "peer"])
def test_normalizer(benchmark, case, by):
    options, peer = CASES[case]
    benchmark.group = f"normalizer: {case}"
    value = benchmark(peer if by == "peer" else lambda: normalizer(H, EPS, **options).m_sq)
    assert float(value) == pytest.approx(normalizer(H, EPS, **{**options, "digits": 17}).m_sq, rel=1e-12, abs=0)
