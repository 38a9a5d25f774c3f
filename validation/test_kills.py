"""Kill a run again and again at random moments, writes and reports included, until it gets through."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

STUDY = 'sigma = "0.5+1/(1+u**2)"\np = 2\nlevels = "5:7"\nt0 = 0.05\npaths = 32\nseed = [0, 1, 2, 3]\n'


@pytest.mark.slow
def test_kills_at_random_moments_change_no_bit(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)

    def start(out):
        command = [sys.executable, "-m", "sherate", "run", "study.toml", "--out", out]
        return subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)

    def files():
        # Unlike a glob, a walk does not mind a folder that vanishes under it.
        found = {Path(folder, name) for folder, _, names in os.walk(tmp_path / "broken") for name in names}
        return {file for file in found if file.suffix != ".lock"}

    assert start("whole").wait() == 0
    expected, rng, kills = (tmp_path / "whole" / "result.json").read_bytes(), np.random.default_rng(0), 0
    while True:
        before, run = files(), start("broken")
        # The first new file is usually the scratch file of a write under way.
        while run.poll() is None and files() <= before:
            time.sleep(0.005)
        time.sleep(rng.choice([0, rng.exponential(0.5 + kills / 10)]))
        run.kill()
        if run.wait() == 0:
            break
        kills += 1
        assert run.returncode < 0 and kills < 200
        if (result := tmp_path / "broken" / "result.json").exists():
            assert json.loads(result.read_bytes())
    print(f"\n{kills} kills")
    assert not [file for file in files() if "partial" in str(file.relative_to(tmp_path))]
    assert kills > 0
    for name in ("README.md", "report.html"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert (tmp_path / "broken" / "result.json").read_bytes() == expected
