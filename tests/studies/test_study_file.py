import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sherate import InputError
from sherate.studies.study_file import MAX_BYTES, parse_study, read_study

STUDY = """
title = "Two repairs"
sigma = [1, "0.5+1/(1+u**2)"]
p = [1, 2]
levels = "8:14"

[[case]]
rho = ["default", "4/5"]

[[case]]
sigma = 2.5
beta = ["white", 0.5]
levels = [4, 6]
"""


def test_lists_span_a_grid_and_cases_override_the_top():
    study, common = parse_study(STUDY), {"p": (1, 2), "levels": (8, 14)}
    assert study.title == "Two repairs"
    assert study.grid == (
        common | {"sigma": "1"},
        common | {"sigma": "1", "rho": 0.8},
        common | {"sigma": "0.5+1/(1+u**2)"},
        common | {"sigma": "0.5+1/(1+u**2)", "rho": 0.8},
        common | {"sigma": "2.5", "levels": (4, 6)},
        common | {"sigma": "2.5", "levels": (4, 6), "beta": 0.5},
    )


def test_several_ranges_of_levels_span_the_grid():
    grid = parse_study('sigma = 1\nlevels = ["4:6", [8, 9]]').grid
    assert [point["levels"] for point in grid] == [(4, 6), (8, 9)]


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_bytes(STUDY.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_study(tmp_path / "a.toml") == parse_study(STUDY)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("normaliser = 'paper'", "key 'normaliser'; did you mean 'normalizer'"),
        ("d = 2", "key 'd'; did you mean 'dim'"),
        ("Sigma = 2", "key 'Sigma'; did you mean 'sigma'"),
        ("[[cases]]", "key 'cases'; did you mean 'case'"),
        ("[[case]]\nlevel = '4:6'", "key 'level'; did you mean 'levels'"),
        ("[case]\nrho = 0.5", r"\[\[case\]\]"),
        ("levels = [4, 5, 6]", "levels is .* first and last"),
        ("levels = 10:12:00", "levels is"),
        ("levels = 4:8", "not TOML.* line 2"),
        ("rho = '0,8'", "rho '0,8' has a comma"),
        ("rho = nan", "rho is nan"),
        ("rho = 'u'", "rho 'u'"),
        ("rho = []", "rho is an empty list"),
        ("p = [[1, 2]]", r"p is \[1, 2\]"),
        ("dim = true", "dim is True"),
        ("seed = -1", "seed is -1"),
        ("method = 3", "method is 3"),
        ("u0 = 2020-01-01", "u0 is"),
        ("format = 2", "format"),
    ],
)
def test_a_fault_is_named(line, message):
    with pytest.raises(InputError, match=message):
        parse_study(f"sigma = 1\n{line}")


def test_sigma_is_required_in_every_case():
    with pytest.raises(InputError, match="sigma is missing"):
        parse_study("[[case]]\nsigma = 1\n[[case]]\ndim = 1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (MAX_BYTES + 1), "larger than the limit"),
        ("a" + ".a" * 30_000 + " = 1", "full stops"),
        ("".join(f"a{k}" + ".a" * 499 + " = 1\n" for k in range(60)), "Unknown key"),
        ("sigma = " + "[" * 30_000 + "]" * 30_000, "nested too deeply"),
        ("sigma = 0x" + "f" * 30_000, "digits"),
        ("sigma = 1\n" + "".join(f"{key} = {[1] * 3000}\n" for key in ("rho", "t0", "seed")), "27,000,000,000"),
    ],
    ids=["size", "dots", "many dots", "nesting", "digits", "grid"],
)
def test_past_a_limit_the_refusal_is_prompt(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        read_study(tmp_path / "a.toml")
    assert time.process_time() - start < 3


@settings(max_examples=150)
@given(st.integers(0, len(STUDY)), st.integers(0, 8), st.text("[]{}=,.:\"'\n\\ 019aeux/*-_\x00", max_size=6))
def test_an_edited_study_is_read_or_refused(place, removed, inserted):
    with suppress(InputError):
        study = parse_study(STUDY[:place] + inserted + STUDY[place + removed :])
        assert all(isinstance(point["sigma"], str) for point in study.grid)
