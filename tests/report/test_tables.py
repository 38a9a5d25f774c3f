import csv
import io
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sherate._util.evidence import Link, Number, Table, Verdict, fraction_text
from sherate.report.tables import to_csv, to_latex

AWKWARD = r"""[1]* \input{x} $a_b^c$ 50% #1 & ~ -- <|> "q" `t` ^^M Lᵖ σ² Λ ≤ é ř 温"""


def csv_rows(*cells):
    return list(csv.reader(io.StringIO(to_csv(Table("", ["a"], [[cell] for cell in cells])))))[1:]


def test_csv_keeps_every_digit_and_leaves_a_missing_number_empty():
    cells = 1 / 3, Number(8 / 9, "8/9"), -2, "-1.5e-07", float("nan"), Verdict.CONSISTENT, Link('a,"b"', "c")
    expected = repr(1 / 3), repr(8 / 9), "-2", "-1.5e-07", "", "consistent", 'a,"b"'
    assert csv_rows(*cells) == [[text] for text in expected]


@pytest.mark.parametrize("text", ["=1+1", "-u**2", "+A1", "@SUM(A1)", " =1", "-2+3"])
def test_a_spreadsheet_takes_no_text_for_a_formula(text):
    assert csv_rows(text) == [[f"'{text}"]]
    assert to_csv(Table("", [text], [])) == f"'{text}\n"


def test_latex_sets_numbers_and_powers_as_mathematics():
    table = Table("The L^2 error", ["h", "error", "interval"], [["2^-8", -1.5e-7, "-0.1 to 0.2"]])
    assert r"$2^{-8}$ & $-1.5 \times 10^{-7}$ & $-0.1$ to $0.2$ \\" in to_latex(table)
    assert to_latex(table).startswith("% \\caption{The $L^{2}$ error}\n\\begin{tabular}{lrl}")


@given(st.text("\\{}$&#^_%~[]*-\n aé温", max_size=20))
def test_text_leaves_no_active_character_in_latex(text):
    row = to_latex(Table("", ["a"], [[text]])).splitlines()[4].removesuffix(r" \\")
    harmless = r"\\[#$%&_{}]|\\text(?:backslash|asciicircum|asciitilde)\{\}|\{[][*-]\}|\\'\{e\}"
    assert re.fullmatch(r"[\w +]*", re.sub(harmless, "", row), re.ASCII)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_no_package(tmp_path):
    table = Table(
        AWKWARD, [AWKWARD[:9], "n"], [[AWKWARD, 1e-9], ["*", "12%"], ["αβγδεζηθικλμνξπρστυφχψω ΓΔΘΛΞΠΣΦΨΩ", 1]]
    )
    (tmp_path / "t.tex").write_text(to_latex(table), encoding="ascii")
    (tmp_path / "main.tex").write_text(r"\documentclass{article}\begin{document}\input{t}\end{document}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "main.tex"]
    run = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    assert run.returncode == 0, run.stdout.decode()


@pytest.mark.parametrize(
    ("value", "text"),
    [(8 / 9, "8/9"), (16 / 23, "16/23"), (0.8, "0.8"), (2.0, "2"), (0.8889, "0.8889"), (1e-9, "1e-09")],
)
def test_a_fraction_is_written_as_one(value, text):
    assert fraction_text(value) == text
