"""The report, the diagram and the workbook, read back by other libraries."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from PIL import Image
from tables import AWKWARD_PAIRS, learn, random_loans, two_groups

import rulekit
from rulekit import RulekitError, export


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(path.read_text("utf-8"))

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))


def svg_texts(path):
    return [each.text for each in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def write_all(source, folder):
    export.to_html(source, folder / "report.html")
    export.to_excel(source, folder / "book.xlsx")
    export.to_diagram(source, folder / "tree.svg")


@pytest.mark.parametrize("pair", AWKWARD_PAIRS)
def test_users_text_stays_text(pair, tmp_path):
    name = f"{pair[0]} $x$"
    book = learn(two_groups(*pair).rename(columns={"x": name}))
    write_all(book, tmp_path)
    page, sheet = (
        Page(tmp_path / "report.html"),
        openpyxl.load_workbook(tmp_path / "book.xlsx")["Rules"],
    )
    cells = [cell for row in sheet for cell in row if cell.value]
    for words, level in zip(book.to_frame()["conditions"], pair[::-1], strict=False):
        assert name in words and level in words
        assert words in page.text
        assert words in " ".join(svg_texts(tmp_path / "tree.svg"))
        assert any(words in cell.value for cell in cells if cell.data_type == "s")
    assert not {"x", "b"} & {tag for tag, _ in page.tags}
    (banner,) = [cell.value for cell in cells if cell.data_type in "fe"]
    assert banner.startswith('=IF(book_edited=1,"OUT OF DATE')


def test_the_report_is_whole_offline_and_without_scripts(result, tmp_path):
    export.to_html(result, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    links = [v for _, attrs in page.tags for k, v in attrs.items() if k.endswith(("href", "src"))]
    ids = [attrs["id"] for _, attrs in page.tags if "id" in attrs]
    assert len(ids) == len(set(ids))
    assert all(link[0] == "#" and link[1:] in ids for link in links)
    assert {f"#rule-{rule.id}" for rule in result.book.rules} <= set(links)
    assert f"{result.metrics['gini']['test']:.3f}" in page.text
    assert "starting values" in page.text


def test_a_bank_can_replace_or_extend_a_template(book, tmp_path):
    (tmp_path / "header.html.j2").write_text(
        '<p>Our bank</p>{% include "rulekit/header.html.j2" %}'
    )
    export.to_html(book, tmp_path / "report.html", template=tmp_path, title="Car loans")
    assert re.search(r"Our bank\s*Car loans", Page(tmp_path / "report.html").text)
    (tmp_path / "logo.png").write_bytes(b"logo")
    (tmp_path / "footer.html.j2").write_text("<img src='{{ embed('logo.png') }}'>")
    export.to_html(book, tmp_path / "report.html", template=tmp_path)
    assert ("img", {"src": "data:image/png;base64,bG9nbw=="}) in Page(tmp_path / "report.html").tags
    (tmp_path / "footer.html.j2").write_text("\n{% if %}")
    with pytest.raises(RulekitError, match=r"footer\.html\.j2, line 2"):
        export.to_html(book, tmp_path / "report.html", template=tmp_path)
    (tmp_path / "empty").mkdir()
    with pytest.raises(RulekitError, match="no file here has the name of a template"):
        export.to_html(book, tmp_path / "report.html", template=tmp_path / "empty")


def test_diagrams_need_no_graphviz_program(book, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for suffix in ("svg", "png", "pdf", "dot"):
        export.to_diagram(book, tmp_path / f"tree.{suffix}")
    assert (tmp_path / "tree.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "tree.dot").read_text().startswith("digraph")
    assert Image.open(tmp_path / "tree.png").width > 1200


def diagram_texts(book, folder):
    export.to_diagram(book, folder / "tree.svg")
    return svg_texts(folder / "tree.svg")


def test_a_large_tree_is_folded_and_says_so(loans, tmp_path):
    book = rulekit.learn(loans, target="Status", bad="bad", preset="textbook", min_samples_leaf=5)
    texts = diagram_texts(book, tmp_path)
    folded = sum(
        int(each.split()[0]) for each in texts if re.fullmatch(r"\d+ rules?(, #\d+)?", each)
    )
    assert folded + sum(bool(re.match(r"R\d+", each)) for each in texts) == len(book.rules) > 100
    assert f"{folded} deeper rules are folded" in " ".join(texts)


def test_the_workbook_holds_the_figures_as_numbers(result, tmp_path):
    export.to_excel(result, tmp_path / "book.xlsx")
    evidence = pd.read_excel(tmp_path / "book.xlsx", "Evidence", header=3, engine="calamine")
    evidence = evidence[: len(result.book.all_rules)]
    np.testing.assert_allclose(
        evidence["Coverage"].astype(float), result.book.to_frame()["coverage"]
    )
    held = pd.to_numeric(evidence["Hold-out bad rate"], errors="coerce")
    np.testing.assert_allclose(held, result.book.to_frame("test")["bad_rate"])
    workbook = openpyxl.load_workbook(tmp_path / "book.xlsx")
    assert len(workbook["Evidence"]._charts) == 4  # by rule, ROC, gains and the columns' ranking
    assert len(workbook["Diagram"]._images) == len(workbook["Diagram"].row_breaks.brk) + 1
    assert workbook["Rules"].freeze_panes and workbook["Rules"].auto_filter.ref


@pytest.mark.parametrize(
    "make",
    [
        lambda: learn(two_groups(1, 1)),
        lambda: learn(random_loans(0), target="grade", bad=None),
        lambda: learn(random_loans(1).assign(w=0.001), weight="w"),
        lambda: learn(two_groups("a\x01b", "line\nbreak")),
    ],
    ids=["one rule", "five classes", "weights", "control characters"],
)
def test_unusual_books_take_every_form(make, tmp_path):
    book = make()
    write_all(book, tmp_path)
    assert book.rules[0].id in " ".join(svg_texts(tmp_path / "tree.svg")).split()
    assert not re.search(r"\b(nan|None)\b", Page(tmp_path / "report.html").text)
    assert openpyxl.load_workbook(tmp_path / "book.xlsx")["Rules"]["A5"].value == book.rules[0].id
