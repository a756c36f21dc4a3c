"""A decision matrix is an ordinary book, whose decisions form a staircase."""

import itertools
import sqlite3
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit import RulekitError, RulekitWarning, export
from rulekit.book.grid import grid_of
from rulekit.export.pages.matrix import matrix_section

pytestmark = pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")

BINS = {"score": [550, 600, 650, 700], "pti": [0.1, 0.2, 0.3, 0.4]}
SCORES, PTIS = [525, 575, 625, 675, 725], [0.05, 0.15, 0.25, 0.35, 0.45]
SEVERITY = {"approve": 0, "refer": 1, "decline": 2}


def true_risk(table):
    log_odds = -1.5 - (table["score"] - 625) / 80 + (table["pti"].fillna(0) - 0.25) * 5
    return 1 / (1 + np.exp(-log_odds - 0.4 * (table["term"] == "long")))


def simulated(n_rows=3000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "score": random.integers(500, 751, n_rows),
            "pti": random.uniform(0, 0.5, n_rows).round(3),
            "term": random.choice(["short", "long"], n_rows),
            "amount": random.integers(1, 50, n_rows) * 100,
        }
    )
    table["pti"] = table["pti"].mask(random.random(n_rows) < 0.1)
    return table.assign(status=np.where(random.random(n_rows) < true_risk(table), "bad", "good"))


def matrix(table, **options):
    usual = {"target": "status", "bad": "bad", "rows": "score", "columns": "pti"}
    return rulekit.matrix(table, **usual | options)


def centres(scores=SCORES, ptis=PTIS):
    cells = itertools.product(["short", "long"], scores, ptis)
    return pd.DataFrame(cells, columns=["term", "score", "pti"])


def assert_staircase(book):
    answers = book.apply(centres())
    for values in (answers["decision"].map(SEVERITY), answers["risk"]):
        grids = values.to_numpy(float).reshape(2, 5, 5)
        assert (np.diff(grids, axis=1) <= 0).all() and (np.diff(grids, axis=2) >= 0).all()
    assert rulekit.check(book).empty


@pytest.fixture(scope="module")
def table():
    return simulated()


@pytest.fixture(scope="module")
def grid_book(table):
    return matrix(table, by="term", bins=BINS, exposure="amount", approval_rate=0.6)


def test_the_cells_have_the_figures_that_pandas_gives(table, grid_book):
    shown = {block.title: block for block in matrix_section(grid_book).blocks[:-1]}
    bands = [pd.cut(table[name], [-np.inf, *BINS[name], np.inf], labels=False) for name in BINS]
    groups = table.groupby([table["term"], bands[0], bands[1].fillna(5).astype(int)])
    assert len(groups) == 60
    for (term, row, column), loans in groups:
        cell = shown[f"score by pti, where term is {term}"].cells[row][column]
        assert cell.lines[:3] == [
            f"{len(loans)} loans",
            f"{(loans['status'] == 'bad').mean():.1%} bad",
            f"{loans['amount'].sum():,} lent",
        ]
        answers = grid_book.apply(loans)[["rule", "decision"]].drop_duplicates()
        assert answers.to_numpy().tolist() == [[cell.rule, cell.decision]]


@pytest.mark.parametrize("seed", range(3))
def test_thin_cells_borrow_and_form_a_staircase(seed):
    table = simulated(500, seed)
    book = matrix(table, by="term", bins=BINS)
    for rate in (0.2, 0.5, 0.8):
        assert_staircase(rulekit.set_cutoffs(book, approval_rate=rate, refer_rate=0.15))
    rules, truth = book.apply(table), true_risk(table)
    own_rates = (table["status"] == "bad").groupby(rules["rule"]).transform("mean")
    assert ((rules["risk"] - truth) ** 2).mean() < ((own_rates - truth) ** 2).mean() / 2


def test_blanks_refer_whatever_the_cutoffs_and_count_as_referred(table, grid_book):
    blanks = pd.concat([centres(scores=[None]), centres(ptis=[None]), centres([None], [None])])
    for book in (grid_book, rulekit.set_cutoffs(grid_book, approval_rate=0.85, refer_rate=0.1)):
        answers = book.apply(blanks.astype({"score": float, "pti": float}), reasons=True)
        assert set(answers["decision"]) == {"refer"} and answers["rule"].nunique() == 22
        assert set(answers["reason_1"]) == {"score is blank", "pti is blank"}
    shares = book.apply(table)["decision"].value_counts(normalize=True)
    assert shares["approve"] == pytest.approx(0.85, abs=0.015)
    assert shares["refer"] == pytest.approx(0.1, abs=0.015)
    assert grid_book.apply(centres().assign(term=None))["rule"].eq("DEFAULT").all()


def test_a_brief_takes_no_cutoffs_since_it_merges_the_blanks_with_others(grid_book):
    with pytest.raises(RulekitError, match="on the matrix itself"):
        rulekit.set_cutoffs(rulekit.simplify(grid_book), approval_rate=0.9)


def test_blanks_are_learned_on_request_if_training_had_them(table):
    book = matrix(table, blanks="learn", approval_rate=0.6)
    assert book.decide({"score": 725, "pti": None})["decision"] == "approve"
    assert book.decide({"score": None, "pti": 0.05})["decision"] == "refer"


def test_shaping_does_not_approve_blanks(table, grid_book):
    editor = rulekit.TreeEditor(grid_book, train=table)
    best = {"term": "short", "score": 725, "pti": None, "amount": 100}
    editor.split(grid_book.decide(best)["rule"], "amount", at=[2000])
    assert editor.book.decide(best)["decision"] == "refer"
    assert grid_of(editor.book) is None and not matrix_section(editor.book).blocks


def test_an_empty_cell_is_approved_only_behind_a_riskier_one(table):
    is_best = (table["score"] > 700) & (table["pti"] <= 0.1)
    is_worst = (table["score"] <= 550) & (table["pti"] > 0.4)
    book = matrix(table[~is_best & ~is_worst], by="term", bins=BINS, approval_rate=0.9)
    best = book.decide({"term": "short", "score": 725, "pti": 0.05})
    assert best["decision"] == "approve" and best["rule"] in matrix_section(book).blocks[-1]
    assert book.decide({"term": "short", "score": 525, "pti": 0.45})["decision"] != "approve"
    assert_staircase(book)


def test_found_bands_are_few_and_round_and_codes_have_their_own(table):
    coded = table.assign(score=table["score"].mask(table.index < 200, -9))
    grid = grid_of(matrix(coded, special={"score": [-9]}))
    *ranges, code, blank = grid.rows
    assert len(ranges) == 5 and all(band.high % 5 == 0 for band in ranges[:-1])
    assert (code.codes, code.has_numbers, blank.is_only_blanks) == ({-9}, False, True)
    assert len(grid_of(matrix(table[:400])).rows) == 4


def test_levels_and_derived_columns_make_bands(table):
    table = table.assign(grade=pd.cut(table["score"], 4, labels=list("DCBA")).astype(str))
    table = table.assign(town=[f"town {'abcdefghijkl'[row % 12]}" for row in table.index])
    book = matrix(table, rows="grade", columns="due", by="town", derive={"due": "pti * 100"})
    grid = grid_of(book)
    assert [set(band.levels) for band in grid.rows] == [{"A"}, {"B"}, {"C"}, {"D"}, set()]
    assert len(grid.segments) == 4 and rulekit.check(book).empty
    assert not book.apply(table)["rule"].eq("DEFAULT").any()


def test_an_axis_with_no_clear_trend_gets_a_direction_unless_it_is_freed(table):
    with pytest.warns(RulekitWarning, match='"amount" has no clear trend'):
        assert matrix(table, columns="amount").schema["amount"].monotone
    assert (
        not matrix(table, columns="amount", monotone={"amount": "none"}).schema["amount"].monotone
    )


def test_counts_give_the_matrix_of_the_expanded_table(table):
    counted = table.assign(n=table.index % 3 + 1)
    short = matrix(counted, weight="n", weights_are_counts=True, approval_rate=0.5)
    expanded = matrix(table.loc[table.index.repeat(counted["n"])], approval_rate=0.5)
    assert short.rules == expanded.rules


def test_the_grid_says_where_a_policy_rule_decides(table):
    book = matrix(table, bins=BINS, policy=["pti > 0.45"])
    cells = matrix_section(book).blocks[0].cells
    assert [cell.lines == ["a policy rule decides first"] for cell in cells[0]] == [0] * 5 + [1]
    assert rulekit.check(book).empty


def test_every_form_decides_alike(table, grid_book, tmp_path):
    rulekit.save(grid_book, tmp_path / "book.json")
    assert rulekit.load(tmp_path / "book.json") == grid_book
    expected = grid_book.apply(table)
    assert rulekit.simplify(grid_book).apply(table)["decision"].equals(expected["decision"])
    with sqlite3.connect(":memory:") as connection:
        table.to_sql("applicants", connection, index=False)
        answers = pd.read_sql(export.to_sql(grid_book, dialect="sqlite"), connection)
    connection.close()
    assert answers["rule"].tolist() == expected["rule"].tolist()
    assert grid_book._repr_html_().count("<strong>Refer</strong>") >= 22


def test_rules_that_form_no_grid_show_none(grid_book):
    first, *others = grid_book.rules
    narrower = replace(first.conditions[1], low=510)
    moved = replace(first, conditions=(first.conditions[0], narrower, first.conditions[2]))
    for rules in (others, [moved, *others]):
        assert grid_of(replace(grid_book, rules=tuple(rules), tree=(), samples={})) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rules": 20}, "`max_rules=` has no effect on a matrix"),
        ({"guide": "boosted"}, "`guide=` has no effect"),
        ({"kind": "list"}, "no other `kind=`"),
        ({"bins": {"amount": [100]}}, "no axis of the matrix"),
        ({"columns": "score"}, "in both `rows=` and `columns=`"),
        ({"by": "trem"}, 'Did you mean "term"'),
        ({"exclude": "pti"}, "in both `exclude=` and `columns=`"),
        ({"bad": None}, "`rows=` needs a bad label"),
        ({"bins": {"score": range(505, 750, 5)}}, "at most 30 bands"),
        ({"by": "term", "policy": ["term = 'long'"]}, "all in one band"),
        ({"by": "sex"}, "protected. To use it, set `keep="),
    ],
)
def test_bad_settings_are_refused(table, options, message):
    with pytest.raises(RulekitError, match=message):
        matrix(table.assign(sex=np.where(table.index % 2, "male", "female")), **options)


def test_build_prints_the_grid_and_its_settings_repeat_it(table, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")  # a narrow terminal wraps the heading
    table.to_csv("loans.csv", index=False)
    flags = "--target status --bad bad --matrix-rows score --matrix-columns pti"
    assert "score \\ pti" in run("build", "loans.csv", *flags.split()).out
    report = (tmp_path / "out/report.html").read_text()
    assert report.index('id="matrix"') < report.index('id="rules"')
    again = rulekit.build(config="out/settings.toml", resamples=2)
    assert again.book.rules == rulekit.load("out/rulebook.xlsx").rules


def test_the_note_names_each_approval_of_a_thin_cell():
    table = simulated(900)
    book = matrix(table, by="term", bins=BINS, approval_rate=0.6)
    sizes, note = book.apply(table)["rule"].value_counts(), matrix_section(book).blocks[-1]
    approvals = [rule.id for rule in book.rules if rule.decision == "approve"]
    thin = [name for name in approvals if sizes.get(name, 0) < 20]
    assert 0 < len(thin) < len(approvals)
    assert [rule.id for rule in book.rules if rule.id in note] == thin


@pytest.mark.slow
def test_a_printed_report_has_the_grid_and_policy_rules_but_no_rule_for_a_cell(
    table, chromium, tmp_path
):
    book = matrix(table, bins=BINS, policy=["amount > 4500"])
    export.to_html(rulekit.evaluate(book, train=table), tmp_path / "report.html")
    with chromium.new_context(offline=True) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        rows = page.locator("#rule-table tbody tr:visible")
        assert rows.count() > 30
        page.emulate_media(media="print")
        assert rows.count() == 1 and "amount" in rows.inner_text()
        assert page.locator("#matrix").is_visible() and not page.locator("#diagram").is_visible()
