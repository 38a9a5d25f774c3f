import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import sherate
from sherate import InputError, Model

MODEL = Model("1+u*u", diffusivity="0.3+0.1*t", drift=1, beta=0.4)


@pytest.mark.parametrize("model", [MODEL, Model(np.cos, reaction="u-u**3", correlation_length=0.1, dim=2)])
def test_a_model_is_a_value(model):
    assert pickle.loads(pickle.dumps(model)) == model == Model(**model.arguments) != model.replace(drift=2)
    assert hash(model) == hash(model.replace())


def test_the_theory_takes_a_model_in_place_of_its_parts():
    parts = {"diffusivity": "0.3+0.1*t", "drift": 1}
    assert sherate.normalizer(0.01, 0.1, model=MODEL) == sherate.normalizer(0.01, 0.1, beta=0.4, **parts)
    assert sherate.initial_term("sin(x)", 0.01, 0.1, model=MODEL) == sherate.initial_term("sin(x)", 0.01, 0.1, **parts)
    by_model, by_parts = (sherate.fundamental_solution(0, 1, 0.5, **given) for given in ({"model": MODEL}, parts))
    assert by_model.value == by_parts.value


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sherate.normalizer(0.01, 0.1, model=Model(1, reaction="-u")), "has the reaction '-u'"),
        (lambda: sherate.normalizer(0.01, 0.1, model=Model(1, correlation_length=0.1)), "white or Riesz"),
        (lambda: sherate.normalizer(0.01, 0.1, model=Model(1, correlation_length=0, dim=2)), "white or Riesz"),
        (lambda: sherate.normalizer(0.01, 0.1, model=MODEL, beta=0.6), "beside a Model"),
        (lambda: sherate.normalizer(0.01, 0.1, model=MODEL, diffusivity=0.5), "diffusivity was given beside"),
        (lambda: sherate.initial_term("x", 0.01, 0.1, model=MODEL, drift=0), "drift was given beside"),
        (lambda: sherate.fundamental_solution(0, 1, 0.5, model=MODEL.replace(dim=2), dim=1), "dim was given beside"),
        (lambda: sherate.simulate(Model(1, diffusivity=1), diffusivity=0.5), "diffusivity was given beside"),
        (lambda: sherate.stream(Model(1, reaction="-u"), reaction=0), "reaction was given beside"),
        (lambda: sherate.rate(Model(1, diffusivity=1), diffusivity=0.5), "diffusivity was given beside"),
        (lambda: sherate.compare(Model(1, drift=1), drift=0), "drift was given beside"),
        (lambda: sherate.stream(1, nx=2, noise=np.zeros((1, 8, 3)), rng=0), "Both rng and noise"),
        (lambda: sherate.normalizer(0.01, 0.1, model="sigma3"), "give a sherate.Model"),
        (lambda: sherate.predict(sherate.stream(1, reaction="-u", nx=16), [(1 / 8, 1 / 8)]), "has the reaction"),
        (lambda: Model(1, beta=0.5, correlation_length=0.1), "give one"),
        (lambda: Model(1, dim=2), "no function-valued solution"),
        (lambda: Model(1, reaction="y*u"), "unknown name 'y'"),
    ],
)
def test_no_part_of_a_model_is_ignored(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("normalizer", ["exact", "paper"])
def test_the_predictor_is_normalized_for_short_range_noise(normalizer):
    model = Model(2, correlation_length=0.05)
    field = sherate.stream(model, nx=64, t_end=0.125, dt=1 / 8192, frames=1025, boundary="periodic", paths=200, rng=0)
    (found,) = sherate.predict(field, [(1 / 64, 1 / 64)], normalizer=normalizer, model=model, points=500, rng=0)
    means = found.sigma_sq.mean(axis=1)
    assert means.mean() == pytest.approx(4, abs=4 * stats.sem(means))


@pytest.mark.parametrize("length", [0.02, 0.1, 3.0])
def test_short_range_cells_average_the_gaussian(length):
    noise, dx = Model(1, correlation_length=length).noise, 0.1

    def average(lag):
        return integrate.quad(lambda s: (1 - abs(s)) * stats.norm.pdf((lag + s) * dx, scale=length), -1, 1, points=[0])

    np.testing.assert_allclose(noise.cell_covariance(np.arange(3), dx), [average(k)[0] for k in range(3)], atol=1e-9)
    assert noise.torus_spectrum(16, dx)[0] * dx == pytest.approx(1)


@pytest.mark.parametrize("model", [Model(1), Model(1, beta=0.5), Model(1, correlation_length=0.3)])
def test_the_spectral_density_is_the_limit_of_the_lattices_spectrum(model):
    sites, dx, mode = 2**16, 2.0**-10, 33
    lattice = model.noise.torus_spectrum(sites, dx)[mode] * dx
    assert lattice == pytest.approx(model.noise.spectral_density(2 * np.pi * mode / (sites * dx)), rel=1e-3)
