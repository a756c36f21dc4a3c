import warnings

import numpy as np
import pandas as pd
import pytest
from tables import learn, random_loans, two_groups

import rulekit
from rulekit import RulekitError, RulekitWarning


def warned(table, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RulekitWarning)
        book = learn(table, **options)
    return book, "\n".join(str(each.message) for each in caught)


def test_the_credit_presets_limits(book):
    assert len(book.rules) == 20
    assert max(len(rule.conditions) for rule in book.rules) == 5
    assert book.to_frame()["coverage"].iloc[:-1].min() >= 0.01


def test_risk_and_cutoffs_by_hand():
    book = learn(two_groups(1, 2))
    assert [rule.risk for rule in book.rules] == pytest.approx([4.2 / 4.5, 0.2 / 6.5], rel=1e-5)
    assert (book.cutoffs.approve, book.cutoffs.decline) == pytest.approx((0.4, 2 / 3), rel=1e-5)


def test_what_cannot_predict_is_left_out_and_said():
    table = random_loans(0)
    rows = np.arange(len(table))
    table = table.assign(
        loan_id=rows + 1000,
        ref=[f"L{row}" for row in rows],
        opened=pd.Timestamp("2025-01-01") + pd.to_timedelta(rows % 90, "D"),
        remark=[f"spoke to the client on day {row}" for row in rows],
        country="ES",
    )
    book, said = warned(table, first_split="town")
    assert book.provenance.left_out == {
        "loan_id": "identifier",
        "ref": "identifier",
        "opened": "date",
        "remark": "free_text",
        "country": "constant",
    }
    assert all(f'"{name}"' in said for name in [*book.provenance.left_out, "town"])
    rare_town = book.schema["town"].rare_levels[0]
    assert "DEFAULT" not in set(book.apply(table.dropna().assign(town=rare_town))["rule"])


def test_a_leak_and_rows_without_an_outcome_are_told():
    table = random_loans(0)
    table["collections"] = np.where(table["y"] == "bad", 3, 0)
    table.loc[:6, "y"] = None
    book, said = warned(table)
    assert '"collections" predicts the outcome suspiciously well' in said
    assert "7 rows with no outcome" in said
    assert book.to_frame()["rows"].sum() == len(table) - 7


def test_blank_against_known_is_a_split():
    book = learn(two_groups(1, np.nan))
    assert book.to_frame()["conditions"].tolist()[:2] == ["x is blank", "x is not blank"]


def test_a_special_code_is_no_quantity():
    table = pd.DataFrame(
        {"x": [1] * 20 + [5] * 20 + [98] * 20, "y": ["good"] * 20 + ["bad"] * 20 + ["good"] * 20}
    )
    book = learn(
        table,
        special={"*": [98]},
        accepted_range={"x": (0, 100)},
        value_labels={"x": {98: "no file"}},
        max_rules=2,
        labels={"x": "Arrears"},
        units={"x": "months"},
    )
    assert book.apply(pd.DataFrame({"x": [97, 98, 99]}))["decision"].tolist() == [
        "decline",
        "approve",
        "decline",
    ]
    assert "Arrears is at most 3 months, or no file (code 98)" in str(book)


def test_ordered_levels_are_cut_only_in_order():
    table = pd.DataFrame({"x": list("ABC") * 20, "y": ["good", "bad", "good"] * 20})
    assert (
        len(learn(table).rules)
        == len(learn(table.replace({"x": {"A": 1, "B": 2, "C": 3}}), categorical="x").rules)
        == 2
    )
    assert len(learn(table, ordered={"x": list("ABC")}).rules) == 3


def test_a_forced_first_split(loans):
    book = rulekit.learn(loans, target="Status", bad="bad", first_split="Age")
    assert {rule.conditions[0].column for rule in book.rules} == {"Age"}


def test_class_weights_steer_splits_and_leave_the_counts(loans):
    plain, steered = (
        rulekit.learn(loans, target="Status", bad="bad", class_weight=w)
        for w in (None, {"bad": 20})
    )
    assert plain.rules != steered.rules
    assert steered.to_frame()["bads"].sum() == (loans["Status"] == "bad").sum()
    assert steered.default.risk == plain.default.risk


def test_uneven_weights_widen_the_interval():
    table = two_groups(1, 2).assign(w=[1, 1, 1, 1, 1, 15, 1, 1, 1, 1])
    counts = learn(table, weight="w").samples["train"].by_rule["R02"]
    assert counts.effective_size == pytest.approx(20**2 / 230)


def test_any_number_of_classes():
    table = pd.DataFrame({"x": [1, 2, 3] * 10, "y": ["a", "b", "c"] * 10})
    decided = learn(table, bad=None).apply(table)
    assert decided["outcome"].tolist() == table["y"].tolist()
    assert "decision" not in decided


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_rule": 3}, 'no setting "max_rule". Did you mean "max_rules"'),
        ({"exclude": ["incom"]}, 'Did you mean "income"'),
        ({"monotone": {"income": "falling"}}, "monotone.income"),
        ({"monotone": {"home": "up"}}, '"home" is a category'),
        ({"exclude": "age", "first_split": "age"}, "both `exclude=` and `first_split=`"),
        ({"special": {"home": [1]}}, "`special=` is for numbers"),
        ({"ordered": {"grade": ["A", "B"]}}, 'does not list "C"'),
        ({"class_weight": {"awful": 2}}, '"awful"'),
        ({"max_rules": 0}, "max_rules"),
        ({"top": "many"}, "top"),
        ({"weight": "ratio"}, "must be a number from zero up"),
    ],
)
def test_a_wrong_setting_is_named(options, message):
    with pytest.raises(RulekitError, match=message):
        learn(random_loans(0), **options)


def test_several_bad_labels():
    table = two_groups(1, 2).assign(y=["paid"] * 6 + ["late", "lost"] * 2)
    assert learn(table, bad=["late", "lost"]).to_frame()["bads"].tolist() == [4, 0, 0]
    assert '"late", "paid" all count as good' in warned(table, bad="lost")[1]


def test_a_code_that_training_never_had_is_referred():
    book = learn(two_groups(1, 2), special={"*": [-9]}, accepted_range={"x": None})
    decided = book.apply(pd.DataFrame({"x": [-9, -8]}))
    assert decided["decision"].tolist() == ["refer", "approve"]
    assert "a code that the book has not seen" in decided["note"][0]


def test_an_approval_that_a_constraint_forces_is_told():
    cells = [
        (1, "p", "a", 40, 24),
        (1, "q", "a", 400, 0),
        (2, "q", "a", 2000, 200),
        (2, "q", "c", 1000, 900),
    ]
    rows = [(*key, "bad" if i < bads else "good") for *key, n, bads in cells for i in range(n)]
    table = pd.DataFrame(rows, columns=["x", "z", "k", "y"])
    said = warned(table, monotone={"x": "up"}, first_split="x")[1]
    assert "approves although 60.0% of its loans went bad: a monotone constraint" in said
