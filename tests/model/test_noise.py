import numpy as np
import pytest
from scipy.integrate import dblquad, quad
from scipy.stats import norm, qmc

from sherate import InputError, simulate
from sherate.model.noise import Riesz, ShortRange

LAGS = [0, 1, 2, 7, 39, 40, 300]


@pytest.mark.parametrize("beta", [0.05, 0.5, 0.95])
def test_cell_averages_on_the_line_are_fractional_gaussian_noise(beta):
    def average(lag):
        if lag == 0:
            return 2 / ((1 - beta) * (2 - beta))
        return quad(lambda s: (1 - abs(s)) * abs(lag + s) ** -beta, -1, 1, points=[0])[0]

    np.testing.assert_allclose(Riesz(beta).cell_covariance(np.array(LAGS)), [*map(average, LAGS)], rtol=2e-7)


@pytest.mark.parametrize("lag", [(0, 0), (1, 0), (2, 1), (39, 3), (41, 0)])
def test_cell_averages_in_the_plane(lag):
    def integrand(s, r):
        return (1 - abs(s)) * (1 - abs(r)) * np.hypot(lag[0] + s, lag[1] + r) ** -0.5

    expected = sum(dblquad(integrand, a, a + 1, b, b + 1, epsabs=1e-8)[0] for a in (-1, 0) for b in (-1, 0))
    assert Riesz(0.5, dim=2).cell_covariance(np.arange(42))[lag] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("length", [0.02, 0.1, 3])
def test_cell_averages_of_smooth_noise(length):
    def average(lag, dx=0.1):
        return quad(lambda s: (1 - abs(s)) * norm.pdf((lag + s) * dx, scale=length), -1, 1, points=[0])[0]

    np.testing.assert_allclose(
        ShortRange(length).cell_covariance(np.array(LAGS), 0.1), [*map(average, LAGS)], atol=1e-9
    )


def test_cell_averages_in_space():
    points = qmc.Sobol(6, seed=0).random(2**16)
    for lag in [(0, 0, 0), (1, 0, 0), (3, 1, 2)]:
        values = np.linalg.norm(points[:, :3] - points[:, 3:] + lag, axis=1) ** -0.5
        assert abs(Riesz(0.5, dim=3).cell_covariance(np.arange(4))[lag] - values.mean()) < 4 * values.std() / 2**8


@pytest.mark.parametrize(("dim", "bound"), [(1, 1e-12), (2, 1e-4), (3, 0.01)])
@pytest.mark.parametrize("beta", [0.05, 0.5, 0.95])
def test_the_embedding_misses_the_covariance_by_no_more_than_the_manual_says(beta, dim, bound):
    exact = Riesz(beta, dim=dim).cell_covariance(np.arange(9))
    drawn = np.fft.ifftn(Riesz(beta, dim=dim).torus_spectrum(16)).real[(slice(9),) * dim]
    assert abs(drawn - exact).max() <= bound * exact.max()


@pytest.mark.parametrize(
    ("dim", "nx", "boundary"), [(1, 64, "neumann"), (1, 64, "periodic"), (2, 12, "neumann"), (3, 6, "neumann")]
)
def test_the_simulators_increments_have_that_covariance(dim, nx, boundary):
    steps, dt = 6000, 1e-12  # so short that the field only adds up its noise
    field = simulate(
        1, beta=0.5, dim=dim, nx=nx, length=2, boundary=boundary, u0=0, t_end=steps * dt, frames=steps + 1, rng=0
    )
    noise = np.diff(field.u[0], axis=0) / np.sqrt(dt)
    exact, corner = Riesz(0.5, dim=dim).cell_covariance(np.arange(nx)) * field.dx**-0.5, (0,) * dim
    far = nx // 2 if boundary == "periodic" else nx - 1
    for lag in (corner, (1, *corner[1:]), (2,) * dim, (far,) * dim):
        products = noise[(..., *corner)] * noise[(..., *lag)]
        assert abs(products.mean() - exact[lag]) < 4 * products.std() / np.sqrt(steps)
    in_time = noise[(slice(1, None), *corner)] * noise[(slice(-1), *corner)]
    assert abs(in_time.mean()) < 4 * in_time.std() / np.sqrt(steps)


@pytest.mark.parametrize(
    ("settings", "cause"), [({"dim": 2}, "no function-valued solution"), ({"beta": 1}, "0 < beta < 1")]
)
def test_refusals(settings, cause):
    with pytest.raises(InputError, match=cause):
        simulate(1, **settings)
