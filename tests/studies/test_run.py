import json
import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sherate import InputError
from sherate.api.run import run_study, study_cost
from sherate.report.studies import difference_table
from sherate.stats.comparison import compare
from sherate.studies.baseline_file import read_baseline

pytestmark = pytest.mark.usefixtures("no_figures")

EXACT = 'sigma = 1\np = 2\nlevels = "8:12"\n'


@pytest.fixture
def study(tmp_path):
    def written(text=EXACT):
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return written


@pytest.fixture
def baseline(study, tmp_path):
    return run_study(study(), out=tmp_path / "first").result_path


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_the_command_runs_a_grid_and_holds_it_to_a_baseline(cli, study, tmp_path):
    path = study(EXACT + 'title = "<b>*Mine*</b>"\nrho = ["8/9", "default", "4/5"]\nseed = 7')
    first = cli("run", path, "--json")
    record, folder = json.loads(first.stdout), tmp_path / "sherate-run" / "study"
    assert first.returncode == 0
    assert record == json.loads((folder / "result.json").read_text())
    assert (record["format"], record["seed"], "numpy" in record["versions"]) == (1, 7, True)
    assert [fit["settings"]["rho"] for fit in record["fits"]] == [8 / 9, 4 / 5]
    assert record["fits"][0]["exponent"] == pytest.approx(0.132, abs=5e-4)
    assert {"p", "h", "error", "interval", "verdict", "claimed"} < record["fits"][0].keys()
    page = (folder / "report.html").read_text()
    assert "&lt;b&gt;*Mine*&lt;/b&gt;" in page
    assert {*re.findall(r'href="#([^"]+)"', page)} <= {*re.findall(r'id="([^"]+)"', page)}

    edit(folder / "result.json", lambda record: record["fits"][1].update(exponent=0.3))
    held = (folder / "result.json").read_bytes()
    second = cli("run", path, "--baseline", folder / "result.json")
    assert second.returncode == 1
    assert re.search(r"rho = 0.8 +L\^2 exponent +0.3 ", second.stdout)
    assert "1 of 12 figures moved" in second.stdout
    assert (folder / "result.json").read_bytes() == held
    assert json.loads((folder / "latest.json").read_text())["baseline"]["passed"] is False


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EXACT + "normaliser = 'paper'", "study.toml.* 'normaliser'; did you mean 'normalizer'"),
        (EXACT + "normalizer = ['paper', 'exakt']", "At sigma = 1, normalizer = exakt: .* did you mean 'exact'"),
        (EXACT + "rho = [0.8, 2]", "rho is 2"),
        (EXACT + "method = 'absent:estimate'", "method 'absent:estimate' cannot be imported"),
        ("sigma = \"__import__('os')\"", "sigma"),
    ],
)
def test_a_bad_study_is_refused_before_any_work(study, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        run_study(study(text), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_cost_is_estimated_without_running_anything(project):
    project.study.write_text(project.study.read_text().replace("paths = 12", "paths = [12, 24]"))
    small, large, total = (row[3] for row in study_cost(project.study).rows)
    assert (large, total) == pytest.approx((2 * small, 3 * small))
    assert not project.callers()


def test_someone_elses_files_in_the_folder_are_not_replaced(study, tmp_path):
    for name in ("README.md", "result.json"):
        (folder := tmp_path / name[:4]).mkdir()
        (folder / name).write_text('{"mine": 1}')
        with pytest.raises(InputError, match="would be lost"):
            run_study(study(), out=folder)
        assert [path.name for path in folder.iterdir()] == [name]


def test_another_seed_passes_and_a_tenth_more_gain_does_not(project):
    baseline = run_study(project.study, out=project.out).result_path
    again = run_study(project.study, baseline=baseline, rng=1).baseline
    assert again.passed and again.compared == 5 and again.closest > 0
    (project.folder / "gain").write_text("1.1")
    moved = run_study(project.study, baseline=baseline, rng=1).baseline.differences
    assert {"L^2 error at h = 2^-3", "mean estimate at h = 2^-3"} & {difference.figure for difference in moved}


def test_one_moved_level_is_named(study, baseline):
    edit(baseline, lambda record: record["fits"][0]["error"].insert(2, 2 * record["fits"][0]["error"].pop(2)))
    check = run_study(study(), baseline=baseline).baseline
    assert [(row[1], row[4]) for row in difference_table(check).rows] == [("L^2 error at h = 2^-10", "-50%")]


def test_a_setting_that_only_one_run_has_does_not_pass_in_silence(study, baseline, tmp_path):
    wider = run_study(study(EXACT + "rho = [0.8, 'default']"), baseline=baseline, out=tmp_path / "wider")
    assert [(row[0], row[4]) for row in difference_table(wider.baseline).rows] == [
        ("sigma = 1, rho = 0.8", "not in the baseline")
    ]
    narrower = run_study(study(), baseline=wider.result_path).baseline
    assert [(row[0], row[4]) for row in difference_table(narrower).rows] == [("rho = 0.8", "not in this run")]


def test_defaults_spelt_out_and_reformatted_numbers_are_the_same_setting(study, baseline):
    edit(baseline, lambda record: record["fits"][0]["settings"].update(dim=1.0))
    assert run_study(study(EXACT + "u0 = 0\ndiffusivity = '0.5'"), baseline=baseline).baseline.passed


def test_each_of_several_seeds_is_compared(study, tmp_path):
    path = study(EXACT + "seed = [0, 1]")
    baseline = run_study(path, out=tmp_path).result_path
    edit(baseline, lambda record: record["fits"][0].update(exponent=1))
    assert len(run_study(path, baseline=baseline).baseline.differences) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record["fits"][0]["settings"].update(sigma="2"), "shares no setting .* sigma = 2"),
        (lambda record: record["fits"][0].pop("error"), "damaged .*lacks 'error'"),
        (lambda record: record["fits"][0]["h"].pop(), "damaged"),
        (lambda record: record["fits"][0].update(standard_error=float("inf")), "damaged"),
        (lambda record: record.update(fits=[]), "no fits"),
        (lambda record: record.update(kind="rate"), "not a result of this command"),
        (lambda record: record.update(format=2), "format"),
    ],
)
def test_a_bad_baseline_is_refused_before_any_work(study, baseline, tmp_path, change, message):
    edit(baseline, change)
    with pytest.raises(InputError, match=message):
        run_study(study(), baseline=baseline, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=5,
)
FIELDS = "settings p h error exponent standard_error degrees_of_freedom log_error_se fits raw_means"


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(FIELDS.split()), JSON)
def test_a_baseline_with_any_value_anywhere_is_compared_or_refused(baseline, key, value):
    record, edited = json.loads(baseline.read_text()), baseline.with_name("edited.json")
    (record if key in record and key != "settings" else record["fits"][0])[key] = value
    edited.write_text(json.dumps(record))
    with suppress(InputError):
        assert all(shift.allowed >= 0 for shift in compare(read_baseline(edited), read_baseline(baseline)).values())


def test_a_baseline_from_before_a_setting_existed_was_made_at_its_default(study, baseline):
    edit(baseline, lambda record: [record["fits"][0]["settings"].pop(name) for name in ("stencil", "claimed")])
    assert run_study(study(EXACT + "claimed = '1/9'"), baseline=baseline).baseline.passed
    with pytest.raises(InputError, match="stencil = forward"):
        run_study(study(EXACT + "stencil = 'centred'"), baseline=baseline)
