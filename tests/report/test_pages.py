import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sherate._util.evidence import Chart, Link, Page, Panel, Section, Series, Table, Verdict, literal, printable
from sherate.report.pages import write_report


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def attribute(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def chart(name):
    return Chart(name, "A line", [Panel("", "x", "y", [Series("", [0, 1], [0, 1])])])


def test_a_report_is_whole_in_one_file(tmp_path):
    overview = Table("Claims", ["Claim", "Verdict"], [[Link("2.3", "Theorem 2.3: a_b"), Verdict.CONTRADICTED]])
    section = Section("Theorem 2.3: a_b", r"$$h^{\frac{2}{9}}$$", charts=[chart("../Up"), chart("up")])
    page = Parsed(write_report(Page("Ledger", r"At $\rho$.", [section], overview, "sherate verify", 7), tmp_path))

    assert [source[:22] for source in page.attribute("src")] == ["data:image/png;base64,"] * 2
    assert page.attribute("href") == [f"#{page.attribute('id')[0]}"]
    assert {"math", "mfrac"} <= {tag for tag, _ in page.tags}
    assert "$" not in page.text
    assert page.text.index("✗ contradicted") < page.text.index("Claims")
    assert re.search(r"sherate verify\s+Seed 7\. Versions: python", page.text)
    files = re.findall(r"\((figures/.*)\)", (tmp_path / "README.md").read_text(encoding="utf-8"))
    assert sorted(tmp_path / file for file in files) == sorted((tmp_path / "figures").iterdir())
    assert len(files) == 2


@given(
    st.text("<>&\\`*_[]()|$#!~-+=\"' \n\x1b:/a1.", min_size=1, max_size=12).filter(lambda text: text == text.strip())
)
@example("<script>alert(1)</script> ![x](y.png) [a](b) $x$ `c` &amp; a|b")
def test_users_text_stays_text(tmp_path_factory, text):
    def page(words):
        section = Section(words, f"Of {literal(words)}", [Table(words, [words], [[words]])])
        return Parsed(write_report(Page(words, "", [section], command=words), tmp_path_factory.mktemp("page")))

    found, tame = page(text), page("Ж")
    assert [tag for tag, _ in found.tags] == [tag for tag, _ in tame.tags]
    assert found.text == tame.text.replace("Ж", printable(text))


def test_formulas_survive_a_code_host_and_keep_their_spacing(tmp_path):
    page = Page("", r"$h^2$, $a\,\sin x/2$, $$b\,c$$ and \$5\,\$", [], command=r"echo $a*b$")
    html = write_report(page, tmp_path).read_text(encoding="utf-8")
    markdown = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert r"$h^2$, $`a\,\sin x/2`$, $$b\,c$$ and \$5\,\$" in markdown
    assert "    echo $a*b$" in markdown
    assert '<mo lspace="0" rspace="0">&#x0002F;' in html
    assert ">sin</mo>" in html


def test_long_evidence_is_folded_but_never_the_verdicts(tmp_path):
    table = Table("", ["case"], [["h = 2^-8, sigma = u*2^3"]] * 20)
    html = write_report(Page("", "", [Section("A", tables=[table])], table), tmp_path).read_text(encoding="utf-8")
    assert html.count("<details>") == html.count("</details>") == 1
    assert html.index("<h2") < html.index("<details>")
    assert html.count("h = 2<sup>-8</sup>, sigma = u*2^3") == 40


@pytest.mark.parametrize("figures", ["pdf", "svg"])
def test_a_report_for_a_paper_has_vector_figures_and_every_table_twice(tmp_path, figures):
    table = Table("Errors", ["h"], [[0.5]])
    page = Page("", "", [Section("A/b", tables=[table, table], charts=[chart("line")])], table)
    assert len(Parsed(write_report(page, tmp_path, figures)).attribute("src")) == 1
    assert [path.name for path in (tmp_path / "figures").iterdir()] == [f"line.{figures}"]
    assert f"](figures/line.{figures})" in (tmp_path / "README.md").read_text(encoding="utf-8")
    names = {f"{stem}.{ending}" for stem in ("overview", "a-b", "a-b_2") for ending in ("csv", "tex")}
    assert {path.name for path in (tmp_path / "tables").iterdir()} == names
