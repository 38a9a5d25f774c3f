"""Every ```python block of a page runs, and every `sherate` line of a ```sh block, in order and in an empty folder."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sherate.cli.main import app
from sherate.paper.ledger import ledger

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = sorted((ROOT / "tests/released/manual").glob("*.md"))


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"))


def examples(page):
    for language, text in blocks(page):
        if named := re.match(r"# file: (\S+)", text):
            yield named[1], text
        elif language == "python":
            yield "python", text
        elif language == "sh":
            yield from (("sh", line) for line in text.replace("\\\n", "").splitlines() if line.startswith("sherate "))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES + RELEASED if any(examples(page))],
    ids=lambda page: f"{page.parent.name}/{page.name}" if page in RELEASED else page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    monkeypatch.setattr("sherate.paper.ledger._claims", ledger())  # an example adds one
    names, test_files = {"__name__": "manual"}, []
    for kind, text in examples(page):
        if kind == "python":
            known = set(names)
            exec(compile(text, page.name, "exec"), names)
            for name in sorted(set(names) - known):
                if name.startswith("test_"):
                    names[name]()
        elif kind == "sh":
            done = CliRunner().invoke(app, shlex.split(text, comments=True)[1:], catch_exceptions=False)
            assert done.exit_code == 0, f"{text}\n{done.output}"
        else:
            Path(kind).write_text(text, encoding="utf-8")
            if kind.startswith("test_"):
                test_files.append(kind)
    for name, test in (item for file in test_files for item in runpy.run_path(file).items()):
        if name.startswith("test_"):
            test()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []
