"""Every result has a page, which goes to a file or shows in a notebook."""

import html
import re

import openpyxl
import pandas as pd
import pytest

import rulekit
from rulekit import RulekitError, export
from rulekit.analysis.ranking import rank
from rulekit.export.results import page_of
from rulekit.learning.settings import Settings

NAME = "<b>$x$</b>"
TITLES = {
    "backtest": "Back-test of the policy",
    "comparison": "Old against new",
    "monitoring": "Is the book still working?",
    "tuning": "Tuning the rule book",
    "explanation": "Why this decision?",
    "mined": "Mined rules",
    "ranked": "Columns ranked for Status",
    "ranking": "Table",
    "bins": "Table",
    "faults": "Table",
}


@pytest.fixture(scope="module")
def results(loans):
    table = loans[["Status", "Records", "Seniority"]][:900].rename(columns={"Seniority": NAME})
    outcome = {"target": "Status", "bad": "bad"}
    book, smaller = (rulekit.learn(table, **outcome, max_rules=n) for n in (5, 2))
    declined = table[book.apply(table)["decision"] == "decline"]
    return {
        "book": book,
        "evaluation": rulekit.evaluate(book, test=table[:300]),
        "backtest": rulekit.backtest([f'"{NAME}" < 1'], table, **outcome),
        "comparison": rulekit.compare(smaller, book, data=table),
        "edits": rulekit.compare(smaller, book),
        "monitoring": rulekit.monitor(book, table[table[NAME] < 3]),
        "tuning": rulekit.tune(table, **outcome, folds=2, grid={"max_rules": [2, 4]}),
        "explanation": rulekit.explain(book, declined[:1]),
        "mined": rulekit.mine(table, **outcome, max_rules=2),
        "ranked": rank(table, Settings.of(outcome)),
        "ranking": rulekit.rank_features(table, **outcome),
        "bins": rulekit.bin_features(table, **outcome),
        "faults": rulekit.check(book),
    }


@pytest.mark.parametrize("kind", TITLES)
def test_every_result_is_written_as_a_page_and_a_workbook(kind, results, tmp_path):
    export.to_html(source=results[kind], path=tmp_path / "page.html")
    export.to_excel(source=results[kind], path=tmp_path / "page.xlsx", title="Ours")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert f"<h1>{TITLES[kind]}</h1>" in page and NAME not in page
    workbook = openpyxl.load_workbook(tmp_path / "page.xlsx")
    assert workbook.worksheets[0]["A1"].value == "Ours"
    assert workbook.sheetnames[1:] == [each.title for each in page_of(results[kind]).sections]


def test_a_plain_table_keeps_its_index_and_its_blanks():
    table = pd.DataFrame(
        {"year": pd.array([2018, None]), "rate": [0.25, None], "note": [{"a": 1}, None]},
        index=pd.Index(["x", "y"], name="column"),
    )
    (shown,) = page_of(table).sections[0].blocks
    assert [field.title for field in shown.fields] == ["column", "year", "rate", "note"]
    cells = [list(map(str, row)) for row in shown.cells]
    assert cells == [["x", "2018", "0.25", "{'a': 1}"], ["y", "", "–", ""]]


def test_a_page_takes_a_language_and_templates(results, tmp_path):
    (tmp_path / "footer.html.j2").write_text("Our bank")
    export.to_html(results["monitoring"], tmp_path / "page.html", lang="zh", template=tmp_path)
    page = (tmp_path / "page.html").read_text("utf-8")
    assert 'lang="zh-Hans"' in page and "Our bank" in page and TITLES["monitoring"] not in page


def test_what_has_no_page_is_refused(tmp_path):
    for write, name in ((export.to_html, "page.html"), (export.to_excel, "page.xlsx")):
        with pytest.raises(RulekitError, match="A dict has no page"):
            write({}, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "kind",
    [
        "book",
        "evaluation",
        "backtest",
        "comparison",
        "edits",
        "monitoring",
        "tuning",
        "explanation",
    ],
)
def test_a_notebook_shows_each_result_with_no_style_or_script(kind, results):
    shown = results[kind]._repr_html_()
    assert "<table" in shown and "mathjax_ignore" in shown
    assert not re.search("<(style|script|link|b>)", shown)
    if kind != "book":
        assert page_of(results[kind]).finding in html.unescape(shown)
    if kind not in ("evaluation", "comparison", "tuning"):
        assert html.escape(NAME) in shown
