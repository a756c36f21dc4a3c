"""The classic scorecard: its bins, WoE, IV and points, and what an edit may do to it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sheets import Editor
from sklearn.linear_model import LogisticRegression
from tables import EXAMPLE, learn, random_loans

import rulekit
from rulekit import RulekitError, export
from rulekit.model.conditions import is_true

CODES = {"arrears": [-7, -9]}


def card(table, **options):
    return learn(table, kind="scorecard", **options)


def loans_of(*groups):
    """Each group is a value of x, with its numbers of good and of bad loans."""
    rows = []
    for value, goods, bads in groups:
        rows += [(value, "good")] * goods + [(value, "bad")] * bads
    return pd.DataFrame(rows, columns=["x", "y"])


def matches(book, rule, table):
    [condition] = rule.conditions
    column = book.schema[condition.column]
    return is_true(condition, column, column.read(table[column.name]))


def with_rule(book, old, *new):
    rules = [each for rule in book.rules for each in (new if rule is old else [rule])]
    return replace(book, rules=tuple(rules), samples={})


@pytest.fixture(scope="module")
def worked():
    """There are 800 goods and 200 bads."""
    table = loans_of((1, 100, 100), (2, 400, 25), (999, 200, 50), (None, 100, 25))
    return card(table, special={"x": [999]})


@pytest.fixture(scope="module")
def credit():
    table = rulekit.read_table(EXAMPLE)
    return table, rulekit.learn(table, target="Status", bad="bad", kind="scorecard")


def test_woe_iv_and_points_match_a_worked_example(worked):
    table = worked.to_card()
    assert list(table["bin"]) == ["at most 1", "over 1 (not code 999)", "code 999", "blank"]
    assert list(table["rows"]) == [200, 425, 250, 125]
    assert list(table["bad_rate"]) == pytest.approx([0.5, 1 / 17, 0.2, 0.2])
    assert list(table["woe"]) == pytest.approx([-math.log(4), math.log(4), 0, 0])
    assert list(table["iv"]) == pytest.approx([2 * 0.375 * math.log(4)] * 4)
    # Four times the odds is two doublings, and 4 to 1 is 73 points under 50 to 1.
    assert list(table["points"]) == [-40, 40, 0, 0]
    assert (worked.kind, worked.scale.base) == ("scorecard", 527)
    assert "x (IV 1.040)" in str(worked)


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_points_are_scikit_learns_regression_on_the_woe(is_weighted):
    loans = random_loans(1, 2000)
    weights = np.random.default_rng(0).uniform(0.5, 2, 2000) if is_weighted else np.ones(2000)
    book = card(loans.assign(w=weights), weight="w", special=CODES, scale_double=200)
    is_good = (loans["y"] == "good").to_numpy()
    design, woes = {}, []
    for rule in book.rules:
        inside = matches(book, rule, loans)
        good, bad = (np.average(inside[k], weights=weights[k]) for k in (is_good, ~is_good))
        woes.append(math.log(good / bad))
        name = rule.conditions[0].column
        design[name] = design.get(name, 0) + woes[-1] * inside
    fitted = LogisticRegression(C=1e9, tol=1e-9).fit(pd.DataFrame(design), is_good, weights)
    table = book.to_card()
    slopes = table["column"].map(dict(zip(design, fitted.coef_[0], strict=True)))
    assert len(design) > 3
    np.testing.assert_allclose(table["woe"], woes, atol=1e-9)
    np.testing.assert_allclose(table["points"], slopes * woes * 200 / math.log(2), atol=0.6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_one_bin_matches_in_each_column_and_points_follow_the_woe(seed):
    loans = random_loans(seed)
    book = card(loans, special=CODES, max_rules=20, monotone={"age": "down", "ratio": "up"})
    assert 2 < len(book.rules) <= 20
    assert rulekit.check(book).empty
    n_matched = sum(matches(book, rule, loans).astype(int) for rule in book.rules)
    is_scored = book.apply(loans)["rule"] != "DEFAULT"
    assert (n_matched[is_scored] == len(book.used_columns)).all()
    for _, bins in book.to_card().groupby("column"):
        assert bins.sort_values("woe")["points"].is_monotonic_increasing
        assert (bins["points"] * bins["woe"] >= 0).all()


@pytest.mark.slow
def test_monotone_removes_a_turn():
    loans = loans_of((1, 100, 100), (2, 380, 20), (3, 160, 40))
    assert len(card(loans, monotone="none").rules) == 3
    assert list(card(loans, monotone={"x": "down"}).to_card()["bin"]) == ["at most 1", "over 1"]


@pytest.mark.slow
def test_given_bins_are_the_only_places_to_cut(credit):
    groups = [["owner", "parents"], ["rent", "priv", "other", "ignore"]]
    bins = {"Seniority": [3, 11], "Home": groups}
    book = rulekit.learn(credit[0], target="Status", bad="bad", kind="scorecard", bins=bins)
    conditions = [rule.conditions[0] for rule in book.rules]
    assert [each.high for each in conditions if each.column == "Seniority"] == [3, 11, math.inf]
    homes = [each.levels for each in conditions if each.column == "Home"]
    assert homes == [set(groups[1]), set(groups[0])]


def test_a_rare_blank_or_a_new_level_is_referred():
    book = card(loans_of(("a", 100, 100), ("b", 400, 25), (None, 3, 0)))
    answers = book.apply(pd.DataFrame({"x": ["b", None, "c"]}))
    assert list(answers["decision"]) == ["approve", "refer", "refer"]
    assert list(answers["rule"][1:]) == ["DEFAULT", "DEFAULT"]


def test_a_rare_code_joins_the_riskiest_bin():
    book = card(loans_of((1, 100, 100), (2, 400, 25), (-9, 3, 0)), special={"x": [-9]})
    assert list(book.to_card()["bin"]) == ["at most 1, or code -9", "over 1"]


def test_a_card_with_nothing_to_say_gives_everyone_one_score():
    book = card(loans_of((1, 100, 50), (2, 100, 50)))
    assert book.to_card().empty
    assert book.apply(pd.DataFrame({"x": [1, 2]}))["score"].nunique() == 1
    assert "everyone" in str(book)


@pytest.mark.slow
def test_reasons_are_the_bins_that_lose_most(credit):
    table, book = credit
    answers = book.apply(table, reasons=True)
    points = np.array([rule.points * matches(book, rule, table) for rule in book.rules])
    turned_down = np.flatnonzero(answers["rule"].isin(["B1", "B2"]))
    assert len(turned_down) > 1000
    for row in turned_down:
        worst = book.rules[points[:, row].argmin()].conditions[0].column
        assert answers["reason_1"].iloc[row].startswith(f"{worst} is ")


@pytest.mark.parametrize(
    ("position", "change", "problem", "value"),
    [
        (0, {"high": 0}, "gap", 1),
        (0, {"high": 2}, "overlap", 2),
        (0, {"blank": True}, "overlap", None),
        (2, {"codes": frozenset(), "low": 5, "high": 5}, "gap", 999),
        (3, {"blank": False}, "gap", None),
    ],
)
def test_an_edit_that_leaves_a_gap_or_an_overlap_is_found_and_cannot_score(
    worked, position, change, problem, value
):
    rule = worked.rules[position]
    changed = replace(rule, conditions=(replace(rule.conditions[0], **change),))
    edited = with_rule(worked, rule, changed)
    first = rulekit.check(edited).iloc[0]
    assert (first["problem"], first["example"]) == (problem, {"x": value})
    with pytest.raises(RulekitError, match="rulekit check"):
        edited.apply(pd.DataFrame({"x": [1]}))


@pytest.mark.slow
def test_a_bin_tests_one_column(credit):
    _, book = credit
    first, last = book.rules[0], book.rules[-1]
    with pytest.raises(RulekitError, match="only one column"):
        with_rule(book, first, replace(first, conditions=first.conditions + last.conditions))


def test_every_output_shows_the_card(worked, tmp_path):
    for write, name in [(export.to_html, "report.html"), (export.to_diagram, "card.dot")]:
        write(worked, tmp_path / name)
        text = (tmp_path / name).read_text("utf-8")
        assert "(IV 1.040)" in text and "-1.3" in text
    rulekit.save(worked, tmp_path / "book.json")
    assert rulekit.load(tmp_path / "book.json") == worked


def test_the_workbook_scores_as_python_does_and_reads_back(worked, tmp_path):
    applicants = pd.DataFrame({"x": [1, 1.5, 999, None]})
    editor = Editor(worked, tmp_path / "card.xlsx")
    editor.paste(applicants)
    assert list(editor.calculate().table("Batch")["Score"][:4]) == [487, 567, 527, 527]
    assert rulekit.load(editor.path).rules == worked.rules
    editor.delete("R04")
    assert list(rulekit.check(rulekit.load(editor.save()))["problem"]) == ["gap"]


@pytest.mark.slow
def test_tuning_tries_no_limits_of_a_tree():
    options = {"target": "y", "bad": "bad", "kind": "scorecard", "max_rules": 10}
    tuning = rulekit.tune(random_loans(0), folds=2, min_samples_leaf=30, **options)
    assert list(tuning.settings) == ["max_rules"]
    assert list(tuning.algorithms.index) == ["Scorecard", "Boosted"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guide": "age"}, "fitted to the outcomes"),
        ({"bad": None}, "need a bad label"),
        ({"max_bins": None}, "needs `max_bins=`"),
        ({"max_depth": 3}, 'only for `kind="tree"` or `kind="list"`'),
    ],
)
def test_settings_that_a_scorecard_cannot_follow_are_refused(options, message):
    with pytest.raises(RulekitError, match=message):
        card(random_loans(0), **options)


def test_whoever_loses_no_points_is_told_of_their_own_bin_and_not_of_a_worse_one():
    table = loans_of((1, 100, 100), (2, 400, 50), (3, 400, 10))
    book = rulekit.set_cutoffs(card(table), approval_rate=0.39)
    answer = book.apply(pd.DataFrame({"x": [2]}), reasons=True).iloc[0]
    assert answer["decision"] != "approve" and answer["score"] > book.scale.base
    assert (answer["reason_1"], answer["reason_2"]) == ("x is over 1 and at most 2", "")


@pytest.mark.slow
@pytest.mark.parametrize(("bads_over", "cuts"), [(30, {110, 115}), (90, {113})])
def test_a_cut_is_round_unless_a_finer_one_is_better_beyond_chance(bads_over, cuts):
    """Of the 100 loans at each value, 25 are bad up to 113, and `bads_over` beyond."""
    bads = {x: 25 if x <= 113 else bads_over for x in range(85, 141)}
    book = card(loans_of(*((x, 100 - n, n) for x, n in bads.items())), max_rules=2)
    assert book.rules[0].conditions[0].high in cuts
