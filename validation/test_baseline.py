"""The code is held to validation/studies/regression.baseline.json. The study's first lines say how to remake it."""

import shutil
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import sherate
from sherate.api.run import run_study
from sherate.rates.study import RateSettings, plan
from sherate.stats.comparison import compare
from sherate.studies.baseline_file import measures
from sherate.studies.study_file import read_study

STUDIES = Path(__file__).parent / "studies"
STUDY, BASELINE = STUDIES / "regression.toml", STUDIES / "regression.baseline.json"


def test_no_figure_has_moved():
    # Not the baseline's own seed: this must pass on the strength of the statistics, as it must where the bits differ.
    check = run_study(STUDY, baseline=BASELINE, rng=1).baseline
    assert check.differences == ()
    assert check.compared > 40


@pytest.mark.parametrize("study", sorted(STUDIES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_can_be_planned(study):
    assert all(plan(RateSettings(**point)).pieces for point in read_study(study).grid)


def on_its_scale(measure):
    return np.log(measure.value) if measure.logarithmic else measure.value


@pytest.mark.slow
def test_another_seed_does_not_trip_it():
    runs = [measures(run_study(STUDY, rng=seed).record) for seed in range(16)]
    # Among 120 pairs at 0.1% each, one may trip; and the standard errors must match the real scatter.
    tripped = sum(any(shift.moved for shift in compare(*pair).values()) for pair in combinations(runs, 2))
    sampled = [figure for figure, measure in runs[0].items() if measure.standard_error]
    values = np.array([[on_its_scale(run[figure]) for figure in sampled] for run in runs])
    errors = np.array([[run[figure].standard_error for figure in sampled] for run in runs])
    ratios = values.var(axis=0, ddof=1) / np.mean(errors**2, axis=0)
    print(f"\n{tripped} of 120 pairs trip; scatter over standard error: {np.sqrt(ratios.mean()):.2f} on average")
    assert tripped <= 1
    assert ratios.max() < stats.chi2.isf(0.001 / len(sampled), 15) / 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "right", "wrong", "route"),
    [
        (
            "rates/direct_filters.py",
            "return normalizer, whole",
            "normalizer = 1.1 * normalizer\n        return normalizer, whole",
            "direct",
        ),
        ("rates/exact.py", "return cls(bias,", "bias = (1 + bias) / 1.1 - 1\n        return cls(bias,", "exact"),
        (
            "model/filter.py",
            "Stage(-ball, 0, frames, in_space)",
            "Stage(-2 * ball, 0, frames, in_space)",
            "direct",
        ),
    ],
    ids=["lattice normalizer 10% off", "exact normalizer 10% off", "stencil without its 1/2"],
)
def test_a_fault_in_the_source_trips_it(tmp_path, file, right, wrong, route):
    source = shutil.copytree(Path(sherate.__file__).parent, tmp_path / "sherate") / file
    assert source.read_text().count(right) == 1
    source.write_text(source.read_text().replace(right, wrong))
    command = [sys.executable, "-m", "sherate", "run", STUDY, "--baseline", BASELINE, "--seed", "1"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    differences = run.stdout.partition("What differs")[2]
    print(differences)
    assert run.returncode == 1
    assert f"route = {route}" in differences
