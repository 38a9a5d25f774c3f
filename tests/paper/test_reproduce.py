import json

import numpy as np
import pytest

from sherate import InputError
from sherate._util.evidence import cell_text
from sherate.api import reproduce as reproductions
from sherate.api.reproduce import ITEMS, reproduce
from sherate.paper.experiment import TABLE_4, WINDOWS, Samples, truth
from sherate.paper.summaries import READINGS, Summary
from sherate.report import exhibits
from sherate.theory.normalizers import normalizer

SMALL = {"nx": 160, "paths": 2, "points": 200, "bandwidth": 0.1, "threads": 1}


@pytest.fixture
def simulated(monkeypatch):
    """The sigma and the printedness of each simulation."""
    calls, summarise = [], reproductions.summarise

    def counted(sigma, design, threads):
        calls.append((sigma, design.steps, design.diffusivity))
        return summarise(sigma, design, threads)

    monkeypatch.setattr(reproductions, "summarise", counted)
    return calls


def test_everything_comes_from_one_simulation_of_each_sigma(simulated):
    made = reproduce(**SMALL)
    assert made.items == ITEMS
    assert [section.title.lower().replace(" ", "-") for section in made.page.sections] == list(ITEMS)
    corrected = [(f"sigma{number}", 2, 0.5) for number in range(1, 8)]
    assert sorted(simulated) == sorted([*corrected, ("sigma3", 1, 0.5), ("sigma3", 1, 1)])
    panels = {chart.name: sum(map(bool, chart.panels)) for section in made.page.sections for chart in section.charts}
    assert [panels[f"figure-{number}"] for number in range(1, 6)] == [1, 3, 3, 4, 2]
    assert [panels[f"table-{number}"] for number in (2, 3, 5, 6)] == [12, 10, 10, 10]
    assert "**not** at the paper's size" in made.page.summary
    for row in made.table_4:
        curve = made.results["sigma3"][row["h_cells"], row["eps_cells"]].mean
        assert row["error"] == pytest.approx(np.nanmean(np.abs(curve - truth("sigma3"))), rel=0.3)


def test_other_normalizers_and_the_prediction_interval(monkeypatch):
    u = np.tile(np.linspace(-1, 5, 2000), (2, 1))
    samples = Samples(u, 100 + 10 * (-1) ** np.arange(2000) + 0 * u)  # so far above sigma_3^2 that errors are levels
    monkeypatch.setattr("sherate.paper.summaries.sample", lambda sigma, *_: dict.fromkeys(WINDOWS[sigma], samples))
    made = reproduce("table-2", bandwidth=0.1)
    levels = dict(zip(READINGS, made.results["sigma3"][4, 4].errors + truth("sigma3").mean(), strict=True))
    assert levels["as reported"] == pytest.approx(100)
    assert levels["the exact normalizer"] == pytest.approx(100 / made.design.gain((4, 4)))
    assert levels["the normalizer (9)"] == pytest.approx(100 * 2 / 128**2 / normalizer(1 / 128, 1 / 128).m_sq)
    interval = made.page.sections[0].charts[0].panels[0].series[2]
    np.testing.assert_allclose([interval.lower[200], interval.upper[200]], [80.4, 119.6], atol=0.2)


def test_as_printed_is_compared_with_the_corrected_run(simulated):
    made = reproduce("figure-3", as_printed=True, **SMALL | {"points": 3000})
    assert simulated == [("sigma2", 1, 1), ("sigma2", 2, 0.5)]
    assert np.nanmean(made.results["sigma2"][2, 2].mean) > 2.5 * 4
    *_, corrected, _, printed, _ = made.page.sections[-1].tables[0].rows[0]
    assert printed == made.errors[0]["error"] > 4 * corrected
    assert "figure-3 --as-printed --nx 160" in made.page.command


def test_an_interrupted_run_keeps_each_finished_sigma(tmp_path, simulated, monkeypatch):
    monkeypatch.setattr("sherate.report.pages.write_report", lambda *_: None)
    counted = reproductions.summarise

    def interrupted(sigma, design, threads):
        if sigma == "sigma6":
            raise KeyboardInterrupt
        return counted(sigma, design, threads)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reproductions, "summarise", interrupted)
        reproduce("figure-4", out=tmp_path, **SMALL)
    resumed = reproduce("figure-4", out=tmp_path, **SMALL)
    assert [sigma for sigma, *_ in simulated] == ["sigma4", "sigma5", "sigma6", "sigma7"]
    assert resumed.errors == reproduce("figure-4", **SMALL).errors
    assert resumed.errors != reproduce("figure-4", out=tmp_path, rng=1, **SMALL).errors


def test_entries_are_compared_with_their_own_cell_of_the_paper():
    def found(factor):
        return {cells: Summary(*[None] * 5, [factor(cells) * paper], [1e-4]) for cells, paper in TABLE_4.items()}

    assert (TABLE_4[2, 4], TABLE_4[4, 4], TABLE_4[8, 32]) == (0.0070, 0.0076, 0.0288)
    assert exhibits.agreeing(found(lambda cells: {2: 0.84, 4: 1.14, 8: 1.16}[cells[0]])) == 4
    table = exhibits.table_4(found(lambda cells: 1.1))
    assert list(map(cell_text, table.rows[0])) == ["4", "2", "0.00770", "0.0001", "0.007", "+10.0%"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"items": "table4"}, "did you mean 'table-4'"), ({"nx": 64}, "from 160"), ({"paths": 1}, "paths is 1")],
)
def test_bad_input_is_refused_before_any_work(tmp_path, simulated, options, message):
    with pytest.raises(InputError, match=message):
        reproduce(out=tmp_path / "report", **options)
    assert not simulated
    assert not list(tmp_path.iterdir())


def test_the_command_prints_table_4_as_json(cli, tmp_path):
    done = cli("reproduce", "table-4", "--json", *(f"--{name}={value}" for name, value in SMALL.items()))
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    assert {(row["h_cells"], row["eps_cells"]): row["paper"] for row in record["table_4"]} == TABLE_4 | {
        (2, 2): None,
        (8, 64): None,
    }
    assert record == json.loads((tmp_path / "sherate-reproduce/result.json").read_text())
    assert "<math" in (tmp_path / "sherate-reproduce/report.html").read_text(encoding="utf-8")


def test_a_users_figure_is_replaced_only_on_request(tmp_path):
    (mine := tmp_path / "figures" / "figure-1.png").parent.mkdir()
    mine.write_text("mine")
    mine.with_name("other.png").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        reproduce("figure-1", out=tmp_path)
    assert (mine.read_text(), [path.name for path in tmp_path.iterdir()]) == ("mine", ["figures"])
    reproduce("figure-1", out=tmp_path, overwrite=True)
    reproduce("figure-1", out=tmp_path, figures="svg")
    assert sorted(path.name for path in mine.parent.iterdir()) == ["figure-1.svg", "other.png"]
