"""Values that have tripped other tools."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from tables import learn, two_groups

import rulekit
from rulekit import C45Classifier, RulekitError


def classifier(table, **settings):
    return C45Classifier(**settings).fit(table.drop(columns="y"), table["y"])


@pytest.mark.parametrize(
    "pair",
    [
        (16777216, 16777217),
        (0, 1e-7),
        (0.1234564, 0.1235),
        (1e308, 1.7e308),
        (1, np.inf),
        (-np.inf, 0),
        (True, False),
        ("a", "b"),
    ],
)
def test_two_values_are_separated(pair, tmp_path):
    table = two_groups(*pair)
    assert classifier(table).predict(table).tolist() == table["y"].tolist()
    rulekit.save(learn(table), tmp_path / "book.json")
    json.loads((tmp_path / "book.json").read_text(), parse_constant=pytest.fail)
    decided = rulekit.load(tmp_path / "book.json").apply(table)
    assert decided["decision"].tolist() == ["approve"] * 6 + ["decline"] * 4


@pytest.mark.parametrize("max_bins", [None, 64])
def test_the_printed_threshold_is_the_executed_one(max_bins):
    book = learn(two_groups(0.1234564, 0.1235), max_bins=max_bins)
    printed = float(re.search(r"at most (\S+)", str(book))[1])
    assert 0.1234564 <= printed < 0.1235
    assert printed == book.rules[1].conditions[0].high


def test_blanks_are_shared_by_the_tree_and_whole_in_the_book():
    table = pd.concat([two_groups(1, 2), pd.DataFrame({"x": [np.nan] * 2, "y": "bad"})])
    tree = classifier(table)
    assert [node.weight for node in tree.nodes_[1:]] == pytest.approx([7.2, 4.8])
    for book in learn(table), rulekit.RuleBook.from_tree(tree, table[["x"]], table["y"], bad="bad"):
        assert book.to_frame()["rows"].tolist() == [6, 6, 0]


@pytest.mark.parametrize(
    ("pair", "new", "note"),
    [
        ((1, 2), np.nan, "x is blank"),
        (("a", "b"), "c", '"c"'),
        (("a", "b"), "", "x is blank"),
        (("a", "b"), "A ", 'it knows "a"'),
    ],
)
def test_nothing_unknown_is_approved(pair, new, note):
    table, applicant = two_groups(*pair), pd.DataFrame({"x": [new]})
    assert classifier(table).predict_proba(applicant)[0, 0] == pytest.approx(0.4)
    decided = learn(table).apply(applicant).iloc[0]
    assert (decided["rule"], decided["decision"], decided["risk"]) == ("DEFAULT", "refer", 0.4)
    assert note in decided["note"]


def test_text_in_a_number_is_referred():
    decided = learn(two_groups(1, 2)).apply(pd.DataFrame({"x": [1, "one", "2"]}))
    assert decided["decision"].tolist() == ["approve", "refer", "decline"]


@pytest.mark.parametrize(
    ("pair", "dtype"),
    [
        (("a", "b"), "object"),
        (("a", "b"), "string"),
        (("a", "b"), "category"),
        ((1, 2), "Int64"),
        ((1, 2), "float32"),
    ],
)
def test_types_make_no_difference(pair, dtype):
    plain = pd.concat([two_groups(*pair), pd.DataFrame({"x": [None] * 2, "y": "bad"})])
    typed = plain.astype({"x": dtype})
    assert classifier(typed).nodes_ == classifier(plain).nodes_
    assert learn(typed) == learn(plain)


def test_booleans_with_a_blank_match_plain_ones():
    table = pd.concat([two_groups(True, False), pd.DataFrame({"x": [None], "y": "bad"})])
    new = pd.DataFrame({"x": [True, False]})
    assert classifier(table).predict(new).tolist() == ["good", "bad"]
    assert learn(table).apply(new)["decision"].tolist() == ["approve", "decline"]


def test_columns_are_found_by_name(book, loans):
    shuffled = loans.iloc[::-1, ::-1].assign(extra=1)
    pd.testing.assert_frame_equal(book.apply(shuffled), book.apply(loans).iloc[::-1])
    with pytest.raises(RulekitError, match='no column "Income"'):
        book.apply(loans.drop(columns="Income"))


def test_names_are_never_altered():
    table = two_groups(1, 2).rename(columns={"x": "debt $"}).assign(**{"debt %": 5})
    assert learn(table).used_columns == ("debt $",)


def test_labels_keep_their_type():
    table = two_groups(1, 2).assign(y=[3] * 6 + [7] * 4)
    assert classifier(table).predict(table).tolist() == table["y"].tolist()
    assert [rule.outcome for rule in learn(table, bad="7").rules] == [7, 3]


def test_one_class():
    table = two_groups(1, 2).assign(y="good")
    assert classifier(table).get_n_leaves() == 1
    with pytest.raises(RulekitError, match=r'never occurs.*labels are "good"'):
        learn(table)


def test_weighted_rows_are_repeated_rows():
    short = pd.DataFrame({"x": [1, 2], "y": ["good", "bad"], "n": [6, 4]})
    weighted, plain = learn(short, weight="n", weights_are_counts=True), learn(two_groups(1, 2))
    assert weighted.rules == plain.rules
    figures = ["coverage", "bad_rate", "bad_rate_low", "bad_rate_high", "lift"]
    pd.testing.assert_frame_equal(weighted.to_frame()[figures], plain.to_frame()[figures])


def test_depth_one_gives_one_condition():
    table = pd.DataFrame([(p, q) for p in (0, 1) for q in (0, 1)] * 10, columns=["p", "q"])
    table["y"] = np.where(table["p"] & table["q"], "bad", "good")
    assert [len(rule.conditions) for rule in learn(table, max_depth=1).rules] == [1, 1]
    assert max(len(rule.conditions) for rule in learn(table).rules) == 2
