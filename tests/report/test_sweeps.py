import json

import numpy as np
import pytest

from sherate import InputError, Model, RateSettings, rate, rate_sweep, run_study
from sherate.report.sweeps import sweep_sections, sweeps

EXACT = {"p": (2,), "levels": (60, 62)}


def test_repeated_rho_gives_a_fit_for_each_rho_and_p_and_one_plot(cli, tmp_path):
    command = "rate --sigma 1 --levels 60:62 --p 1 --p 2 --rho 8/9 --rho 0.7 --claimed 1/9 --out r --json"
    done = cli(*command.split())
    fits = json.loads(done.stdout)["fits"]
    assert [(fit["rho"], fit["p"]) for fit in fits] == [(8 / 9, 1), (8 / 9, 2), (0.7, 1), (0.7, 2)]
    assert [fit["exponent"] for fit in fits] == pytest.approx([1 / 9, 1 / 9, 0.3, 0.3], abs=1e-3)
    assert [fit["sharpness"] for fit in fits] == ["sharp", "sharp", "beaten", "beaten"]
    assert [path.name for path in tmp_path.glob("r/figures/exponent*")] == ["exponent-against-rho.png"]
    page = (tmp_path / "r/README.md").read_text(encoding="utf-8")
    assert "rho = 8/9" in page and "0.88888" not in page


def test_the_best_rho_is_where_the_two_parts_of_the_error_cross():
    settings = RateSettings("0.5+1/(1+u**2)", route="limit", paths=8, **EXACT)
    studies = rate_sweep(settings, rho=[0.6, 0.8]).studies
    (sweep,) = sweeps(studies)
    assert sweep.best(2) == pytest.approx((2 / 3, 1 / 3), abs=1e-12)  # rho / 2 = 1 - rho
    (section,) = sweep_sections(studies)
    series = {one.label.partition(":")[0]: one for one in section.charts[0].panels[0].series}
    assert "1/3 at" in series["theory's best"].label and series["theory's best"].label.endswith("2/3")
    theory, measured = series["theory"], series["measured"]
    assert np.interp(measured.x, theory.x, theory.y) == pytest.approx(measured.y, abs=0.01)


def test_a_slope_that_cannot_be_trusted_is_set_apart_and_explained(cli):
    # At rho = 0.05 the window is still long at these levels, and the slope is a third below its limit.
    settings = RateSettings("2+sin(u)", route="limit", paths=8, **EXACT)
    (section,) = sweep_sections(rate_sweep(settings, rho=[0.05, 0.8]).studies)
    series = {one.label: one for one in section.charts[0].panels[0].series}
    assert (list(series["inconclusive"].x), list(series["measured"].x)) == ([0.05], [0.8])
    command = "rate --sigma 2+sin(u) --route limit --paths 8 --p 2 --levels 60:62 --rho 0.05 --rho 0.8"
    said = " ".join(cli(*command.split()).stdout.split())
    assert said.count("Inconclusive at") == 1 and "rho = 0.05, p = 2: At h = 2^-" in said
    assert "inconclusive at rho = 0.05;" in said


def test_beta_is_spelled_as_in_a_study_and_the_overview_is_narrow(cli, tmp_path):
    command = "rate --sigma 3 --p 2 --levels 60:62 --rho 1 --beta 1/2 --beta white --out r --json"
    assert [fit["beta"] for fit in json.loads(cli(*command.split()).stdout)["fits"]] == [0.5, None]
    caption, table = (tmp_path / "r/tables/overview.tex").read_text().split("\n", 1)
    assert "sigma = 3" in caption and "sigma" not in table
    assert table.count("$0.0000$") == 2 and "white" in table


def test_a_study_file_is_split_into_its_sweeps(tmp_path):
    cases = "[[case]]\nbeta = [0.25, 0.5]\n[[case]]\nrho = [0.6, 0.7]\nstencil = ['forward', 'centred']"
    (tmp_path / "s.toml").write_text(f"sigma = 1\np = 2\nlevels = '60:61'\n{cases}")
    found = sweeps(run_study(tmp_path / "s.toml").studies)
    assert [(one.axis, one.label, len(one.studies)) for one in found] == [
        ("rho", "sigma = 1", 2),
        ("rho", "sigma = 1, stencil = centred", 2),
        ("beta", "sigma = 1, the theorem's rho", 2),
    ]


def test_one_study_is_a_sweep_over_p_only_if_it_has_several():
    assert [one.axis for one in sweeps([rate(1, p=(1, 2), levels=(60, 61))])] == ["p"]
    assert sweeps([rate(1, **EXACT)]) == []


def test_rate_takes_a_model_and_refuses_what_its_formulas_cannot():
    assert rate(Model(2, beta=0.5), **EXACT).record()["claimed"] == rate(2, beta=0.5, **EXACT).claimed == 6 / 23
    for options, message in [({"reaction": "u"}, "linear equation"), ({"correlation_length": 0.1}, "white or Riesz")]:
        with pytest.raises(InputError, match=message):
            rate(Model(1, **options))
    with pytest.raises(InputError, match="rate_sweep"):
        rate(1, rho=[0.7, 0.8])
    with pytest.raises(TypeError, match="unexpected keyword argument 'seed'"):
        rate(1, seed=3)


def test_another_claim_is_judged_on_the_saved_work(tmp_path, monkeypatch):
    assert rate(1, out=tmp_path, claimed=0.1, **EXACT).fits[0].verdict == "consistent"
    monkeypatch.setattr("sherate.studies.work.run_piece", None)
    assert rate(1, out=tmp_path, claimed=0.5, **EXACT).fits[0].verdict == "contradicted"


def test_rate_imports_a_method_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "beside_me.py").write_text("def estimate(frames, *, dx, dt, h, eps):\n    return 1 + h + 0 * frames[0]")
    monkeypatch.chdir(tmp_path)
    (one,) = rate(1, method="beside_me:estimate", p=2, levels=(2, 4), t0=0.05, paths=8).fits
    assert one.fit.exponent == pytest.approx(1)


def test_a_sweep_over_beta_takes_the_place_of_a_models_own():
    sweep = rate_sweep(RateSettings(Model(1, beta=0.5), p=(2,)), beta=[None, 0.5])
    assert [study.settings.beta for study in sweep.studies] == [None, 0.5]
