"""The ledger's machinery and its presentation, on claims that cost nothing."""

import dataclasses
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sherate
from sherate import Verdict
from sherate._util.errors import InputError
from sherate.paper.ledger import Cause, Finding, Group, Outcome, ledger, shared
from sherate.report.ledger import ledger_page, overview

HEADER = "from sherate import Verdict\nfrom sherate.paper.ledger import Finding, Variant, claim\n"
CLAIM = """
@claim("{id}", title="{title}", place="Notes", statement="$2 + 2 = 4$.", method="Add.", covers="One sum.",
       recorded=Verdict.CONSISTENT, perturbed=Variant("It is 5.", {{"total": 5}}))
def check(run, total=4):
    return {result}
"""
SOUND = 'Finding(Verdict.CONSISTENT if 2 + 2 == total else Verdict.CONTRADICTED, "The sum is 4.")'


def claim_text(id="sum", title="A sum", result=SOUND):
    return CLAIM.format(id=id, title=title, result=result)


@pytest.fixture
def module(tmp_path):
    def write(*claims):
        (path := tmp_path / "mine.py").write_text(HEADER + "".join(claims))
        return path

    return write


def test_a_users_claims_get_the_same_report(cli, module, tmp_path):
    module(claim_text(title="A <b>sum</b>"))
    done = cli("verify", "--claims", "mine", "--figures", "svg")
    assert done.returncode == 0
    assert "sum: CONSISTENT. The sum is 4. Covered: One sum." in done.stdout
    (found,) = json.loads((tmp_path / "sherate-verify/result.json").read_text())["claims"]
    assert (found["group"], found["covered"], found["perturbed"]["verdict"]) == ("user", "One sum.", "contradicted")
    page = (tmp_path / "sherate-verify/report.html").read_text()
    assert "Your claims" in page and "A &lt;b&gt;sum" in page and "--claims mine" in page


def test_a_file_is_read_afresh_and_leaves_the_ledger_alone(module):
    assert list(sherate.verify(module=module(claim_text("first"), claim_text("second"))).outcomes) == [
        "first",
        "second",
    ]
    assert list(sherate.verify(module=module(claim_text("first", "Renamed"))).outcomes) == ["first"]
    assert "first" not in ledger()


@pytest.mark.parametrize(
    ("result", "summary"),
    [
        ('Finding(Verdict.CONSISTENT, "Always.")', "Always."),
        ("1 / 0", "The check raised ZeroDivisionError at line 7 of mine.py: division by zero"),
        ("True", "The check returned True; return Finding(Verdict, text)."),
        ('Finding(True, "Yes.")', "The finding's verdict is True; give one such as Verdict.CONSISTENT."),
    ],
)
def test_a_check_that_cannot_fail_or_breaks_is_a_change_and_spares_the_others(module, result, summary):
    found = sherate.verify(module=module(claim_text("bad", result=result), claim_text("good")))
    assert found.outcomes["bad"].finding.summary == summary
    assert found.outcomes["bad"].changes and not found.outcomes["good"].changes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no claims"),
        ("undefined", "NameError at line 3 of mine.py"),
        ("def (", "SyntaxError"),
        (claim_text("theorem-2.3"), "already belongs"),
        (claim_text() + claim_text(title="Another"), "already belongs to the claim 'A sum'"),
        (claim_text("two words"), "use letters"),
        (claim_text().replace("2 + 2 = 4$", "2 + {$"), "cannot be typeset"),
    ],
)
def test_a_bad_module_is_refused_before_anything_is_written(module, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        sherate.verify(module=module(text), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_figures_that_json_cannot_hold_do_not_cost_the_report(module, tmp_path):
    mine = module(claim_text(result='Finding(Verdict.CONSISTENT, "Yes.", {"root": 1j})'))
    found = sherate.verify(module=mine, out=tmp_path / "out")
    assert found.report_path.exists() and "figures cannot be stored" in found.changes[0]


def test_a_control_that_breaks_says_why(module):
    (change,) = sherate.verify(module=module(claim_text().replace('"total"', '"totl"'))).changes
    assert "unexpected keyword argument 'totl'" in change


def test_another_file_in_the_folder_is_replaced_only_on_request(module, tmp_path):
    (tmp_path / "README.md").write_text("My notes.")
    with pytest.raises(InputError, match="overwrite"):
        sherate.verify(module=module(claim_text()), out=tmp_path)
    assert (tmp_path / "README.md").read_text() == "My notes."
    assert sherate.verify(module=module(claim_text()), out=tmp_path, overwrite=True).report_path.exists()


def test_a_shared_computation_runs_once_however_many_ask_at_once():
    calls, together = [], threading.Barrier(4)

    @shared
    def compute(key):
        calls.append(key)
        threading.Event().wait(0.05)
        return object()

    def ask(_):
        together.wait()
        return compute("same")

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ask, range(4)))) == 1
    assert calls == ["same"]


def as_recorded(claim):
    corrected = Finding(Verdict.CONSISTENT, "Holds.") if claim.corrected else None
    return Outcome(claim, Finding(claim.recorded, "Found."), corrected, Finding(Verdict.CONTRADICTED, "Fails."))


def built_in():
    return [claim for claim in ledger().values() if claim.is_built_in]


def test_the_overview_opens_with_the_main_results_and_omits_no_claim():
    outcomes = list(map(as_recorded, built_in()))
    lines = overview(outcomes)
    headings = list(dict.fromkeys(line.heading for line in lines))
    assert headings[:4] == ["Main results", "Substantive errors", "Misprints and slips", "The rest of the paper"]
    assert sum(line.heading == "Substantive errors" for line in lines) == len(Cause)
    assert {one.claim.id for line in lines for one in line.outcomes} == {one.claim.id for one in outcomes}
    assert len(lines) <= 12
    assert len(ledger_page(outcomes, changes=[], command="", seed=0).sections) == len(outcomes) + 2


def test_the_overview_follows_the_findings_and_not_the_record():
    outcomes = {claim.id: as_recorded(claim) for claim in built_in()}
    for id, verdict in {"lemma-4.2": Verdict.CONTRADICTED, "cross-term": Verdict.CONSISTENT}.items():
        outcomes[id] = dataclasses.replace(outcomes[id], finding=Finding(verdict, "Changed."))
    lines = overview(list(outcomes.values()))
    (failed,) = (line for line in lines if line.lists and line.verdict == Verdict.CONTRADICTED)
    assert [one.claim.id for one in failed.outcomes] == ["lemma-4.2"]
    assert outcomes["cross-term"] not in [one for line in lines if line.verdict is None for one in line.outcomes]


def test_the_overview_names_a_claim_that_holds_with_a_case_unresolved():
    outcomes = {claim.id: as_recorded(claim) for claim in built_in()}
    finding = Finding(Verdict.CONSISTENT, "Holds.", unresolved=["d = 3"])
    outcomes["lemma-4.2"] = dataclasses.replace(outcomes["lemma-4.2"], finding=finding)
    assert any("Not every case is resolved in lemma-4.2." in line.text for line in overview(list(outcomes.values())))


def test_each_failure_of_the_paper_is_a_slip_or_has_a_root_cause_and_is_corrected():
    failed = [claim for claim in built_in() if claim.group == Group.PAPER and claim.recorded == Verdict.CONTRADICTED]
    assert [claim.id for claim in failed if claim.slip == bool(claim.cause) or not claim.corrected] == []
