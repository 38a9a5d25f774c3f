import csv
import json
import math
import pickle

import numpy as np
import pytest
from scipy.stats import binom

from sherate import InputError, Model
from sherate.api.compare import compare, compare_estimators
from sherate.rates.compare.result import Comparison
from sherate.rates.compare.scores import Curves, Trial

U = np.linspace(0, 1, 40)
TINY = {"nx": 8, "paths": 1, "replicates": 3, "t_end": 0.25, "u_range": (1, 3), "threads": 1}
OWN = """
import numpy as np

def whole(field, *, at):
    with open("calls", "a") as calls:
        print(field.x.size, file=calls)
    guess = np.full(at.shape, 1 + field.u[:, -1].mean() / 100)
    return guess, guess - 1, guess + 1
"""


def curves(values):
    nothing = np.zeros(len(values))
    return Curves(values, values - 1.96, values + 1.96, nothing, nothing, nothing)


def synthetic(rng, replicates, bias=2.0):
    """A method whose bias is `bias` / nx^2 and whose standard deviation is 1 / nx."""
    made = {
        Trial("m", nx, 1): curves(bias / nx**2 + rng.standard_normal((replicates, U.size)) / nx) for nx in (1, 2, 4)
    }
    return Comparison.of({}, U, 0 * U, made)


def test_the_parts_are_unbiased_and_add_up():
    rng = np.random.default_rng(0)
    scores = [synthetic(rng, 3, bias=0.5)["m", 1, 1] for _ in range(150)]
    assert all(one.bias_sq + one.variance == pytest.approx(one.mise) for one in scores)
    # The squared error of the mean curve would be too large by variance / 3, which is 20 standard errors here.
    for name, truth in (("bias_sq", 0.25), ("variance", 1.0), ("coverage", 0.9209)):
        values = [getattr(one, name) for one in scores]
        assert np.mean(values) == pytest.approx(truth, abs=4 * np.std(values) / math.sqrt(len(values)))


def test_the_intervals_of_the_exponents_cover():
    rng, runs = np.random.default_rng(1), 100
    fits = [{one.part: one.fit for one in synthetic(rng, 8, bias=8).exponents} for _ in range(runs)]
    for part, truth in (("bias", 2), ("deviation", 1)):
        covered = sum(fit[part].interval[0] <= truth <= fit[part].interval[1] for fit in fits)
        assert covered >= binom.ppf(1e-3, runs, 0.95)
        spread = np.std([fit[part].exponent for fit in fits])
        assert np.mean([fit[part].standard_error for fit in fits]) == pytest.approx(spread, rel=0.35)


def test_a_bias_that_is_not_there_gets_no_exponent():
    assert {one.part for one in synthetic(np.random.default_rng(2), 8, bias=0).exponents} == {"error", "deviation"}


def test_all_methods_are_scored_on_the_same_values_of_u():
    shy, bold = np.tile(np.where(U < 0.5, 1.0, np.nan), (3, 1)), np.tile(np.where(U < 0.5, 1.0, 9.0), (3, 1))
    made = Comparison.of({}, U, 0 * U, {Trial("shy", 1, 1): curves(shy), Trial("bold", 1, 1): curves(bold)})
    assert ([one.error for one in made.scores], made.reached.mean()) == ([1, 1], 0.5)


def test_methods_see_the_same_fields_and_never_sigma():
    seen = {"a": [], "b": []}

    def spy(name):
        def method(field, *, at):
            seen[name].append(field.u)
            assert "0.77" not in repr(field.provenance) and field.provenance.rng is None
            assert (field.dx, field.dt) == (1 / 8, 1 / 64)
            return 0 * at

        return method

    made = compare(Model("0.77*u"), methods={name: spy(name) for name in seen}, **TINY | {"paths": [2, 1]})
    assert all(np.array_equal(a, b) for a, b in zip(*seen.values(), strict=True))
    one, two, next_replicate = seen["a"][:3]
    assert np.array_equal(one[0], two[0]) and not np.array_equal(one, next_replicate)
    assert made["a", 8, 2].absolute_error == pytest.approx(0.77**2 * 13 / 3, rel=1e-4)
    assert math.isnan(made["a", 8, 2].coverage)
    assert pickle.loads(pickle.dumps(made))["b", 8, 1].error == made["b", 8, 1].error


def test_an_estimator_written_for_rate_is_regressed_on_u():
    def cheat(frames, *, dx, dt, h, eps):
        assert (len(frames) - 1) * dt >= eps + h**2
        return 1 + frames[0]

    made = compare("sqrt(abs(1+u))", methods=cheat, **TINY | {"nx": 16, "t_end": 1})
    assert made["cheat", 16, 1].error < 1e-5


def test_a_method_that_refuses_a_replicate_is_not_scored_on_the_rest():
    calls = iter(range(99))

    def fussy(field, *, at):
        if next(calls) == 1:
            raise InputError("Too rough.")
        return 1 + 0 * at

    made = compare(1, methods={"fussy": fussy, "steady": lambda field, at: 2 + 0 * at}, **TINY)
    assert math.isnan(made["fussy", 8, 1].error) and made["fussy", 8, 1].curves.refusal == "Too rough."
    assert made["steady", 8, 1].error == 1


def test_a_masked_value_is_no_estimate_and_no_check_is_no_pass():
    def half(field, *, at):
        return np.ma.masked_greater(np.where(at > np.median(at), 1e6, 1.5), 2)

    score = compare(1, methods=half, **TINY)["half", 8, 1]
    assert score.error == 0.5 and math.isnan(score.record()["rejected"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": "locl"}, "did you mean 'local'"),
        ({"methods": []}, "empty"),
        ({"methods": lambda u: u}, "must be function"),
        ({"methods": [lambda field, at: at, lambda field, at: at]}, "Two methods"),
        ({"methods": lambda field, at: at[1:]}, "one number for each"),
        ({"methods": lambda field, at: (at, at + 1, at - 1)}, "ends are swapped"),
        ({"methods": lambda field, at: 1 / 0}, "raised ZeroDivisionError"),
        ({"methods": lambda field, at: at * np.nan}, "No method gave a curve"),
        ({"nx": [4]}, "nx is 4"),
        ({"nx": 4096, "t_end": 1}, "limit"),
        ({"u_range": (3, 1)}, "range of u"),
        ({"replicates": 0}, "replicates"),
    ],
)
def test_bad_input_is_named_and_nothing_is_left(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        compare(1, **TINY | options, out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_command_imports_from_the_working_folder_and_resumes(cli, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    command = "compare --sigma 1 --method own:whole --nx 8 --nx 16 --paths 1 --replicates 3 --t-end 0.1 --json"
    first, out = json.loads(cli(*command.split()).stdout), tmp_path / "sherate-compare"
    assert [(one["nx"], one["coverage"]) for one in first["scores"]] == [(8, 1), (16, 1)]
    with (out / "tables/overview.csv").open(encoding="utf-8") as table:
        assert [float(row["error"]) for row in csv.DictReader(table)] == [one["error"] for one in first["scores"]]

    next(out.glob("pieces/*/4.npz")).unlink()
    (tmp_path / "calls").unlink()
    second = json.loads(cli(*command.split(), "--figures", "svg").stdout)
    assert (tmp_path / "calls").read_text().split() == ["9", "17"]  # the trial, and the lost piece
    assert second["exponents"] == first["exponents"]
    assert sorted(path.name for path in (out / "figures").iterdir()) == ["comparison.svg", "curves.svg"]


def test_the_papers_experiment_is_a_comparison(tmp_path):
    (contest,) = compare_estimators(tmp_path, sigmas=["sigma3"], nx=160, paths=2)
    assert contest.local_error < contest.paper_error / 3
    assert json.loads((tmp_path / "result.json").read_text())["contests"][0]["local_error"] == contest.local_error
    assert (tmp_path / "figures" / "sigma3.png").exists()
