"""Each planted fault makes the quick `sherate verify` exit with status 1.

A claim's verdict does not depend on which other claims run. So it is enough, and far quicker, to run only the claims
that should catch the fault: if they give status 1, so does the whole ledger.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from validation.faults import FAULTS

pytestmark = pytest.mark.slow


def run(folder, *arguments):
    command = [sys.executable, "-m", *arguments, "--json", "--out", str(folder)]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=False)


def test_the_same_claims_pass_without_a_fault(tmp_path):
    done = run(tmp_path, "sherate", "verify", *sorted({id for fault in FAULTS.values() for id in fault.caught_by}))
    assert done.returncode == 0, done.stderr or json.loads(done.stdout)["changes"]


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_caught(name, tmp_path):
    done = run(tmp_path, "validation.faults", name, *FAULTS[name].caught_by)
    assert done.returncode == 1 and done.stdout, done.stderr
    for claim in json.loads(done.stdout)["claims"]:
        assert claim["verdict"] != claim["recorded"], claim["id"]
        # A fault that only breaks the program would prove nothing about the checks.
        assert not claim["evidence"]["summary"].startswith("The check raised"), claim["evidence"]["summary"]
