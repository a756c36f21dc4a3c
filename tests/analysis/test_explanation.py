import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_books import LIMITS, PLAIN_COLUMNS, written_book
from slowness import slow_except
from tables import EXAMPLE, learn

import rulekit
from rulekit import Interval, Levels, Rule, RulekitError, RulekitWarning

REASONS = ["reason_1", "reason_2", "reason_3", "reason_4"]
GRID = {
    "age": [0.0, 1.0, 1.5, 2.0, 2.5, 3.0, 4.0],
    "arrears": [0.0, 1.0, 1.5, 2.5, 3.0, 4.0],
    "home": ["own", "rent", "other"],
    "town": ["north", "south"],
}


def planted():
    """Arrears add 50 points of bad rate, low income 30, and a phone takes away 10."""
    rows = []
    for arrears, income, phone in itertools.product((0, 3), (10, 50), ("no", "yes")):
        bads = 15 + 50 * bool(arrears) + 30 * (income == 10) - 10 * (phone == "yes")
        rows += [(arrears, income, phone, "bad" if i < bads else "good") for i in range(100)] * 3
    return pd.DataFrame(rows, columns=["arrears", "income", "phone", "y"])


@pytest.mark.parametrize("kind", slow_except(["tree"], ["tree", "list", "points"]))
def test_reasons_come_in_order_of_effect_and_name_nothing_that_helped(kind):
    book = learn(planted(), kind=kind, max_conditions=1 if kind == "points" else 3)
    found = rulekit.explain(book, {"arrears": 3, "income": 10, "phone": "yes"})
    assert found.decision == "decline"
    assert [each.removeprefix("Not met: ").split()[0] for each in found.reasons] == [
        "arrears",
        "income",
    ]


@pytest.mark.parametrize("kind", slow_except(["tree"], ["tree", "list", "points"]))
def test_everyone_not_approved_gets_a_specific_reason(kind, loans):
    book = rulekit.learn(loans, target="Status", bad="bad", kind=kind, approval_rate=0.2)
    decided = book.apply(loans, reasons=True)
    refused = decided[decided["decision"] != "approve"]
    assert refused["reason_1"].str.contains("|".join(book.used_columns)).all()
    assert (decided.drop(refused.index)[REASONS] == "").all().all()
    pd.testing.assert_frame_equal(decided.drop(columns=REASONS), book.apply(loans))


def test_a_persons_wording_is_used_unless_it_says_nothing(book, loans):
    def reasons(text):
        override = Rule("P1", (Interval("Age", high=99),), "bad", "decline", reason=text)
        edited = replace(book, overrides=(override,), samples={})
        return rulekit.explain(edited, loans.iloc[0]).reasons, list(
            rulekit.check(edited)["problem"]
        )

    assert reasons("Too young; No history")[0] == ("Too young", "No history")
    words, problems = reasons("Does not meet our credit policy.")
    assert words == ("Age is at most 99",) and "no_reason" in problems


def test_a_reason_states_only_what_is_true_of_the_applicant():
    values = {"debt": [1.0, 9.0, None, -9.0], "home": ["own", "rent", "other", None]}
    wanted = {
        "debt": ["debt is over 5", "debt is blank", "debt is code -9"],
        "home": ["home is rent", "home is other", "home is blank"],
    }
    for name, cells in values.items():
        table = pd.DataFrame({name: cells * 60, "y": ["good", "bad", "bad", "bad"] * 60})
        book = learn(table, **({"special": {name: [-9]}} if name == "debt" else {}))
        decided = book.apply(table[1:4], reasons=True)
        assert decided["rule"].nunique() == 1
        assert decided["reason_1"].tolist() == wanted[name]


def test_missed_points_name_only_the_conditions_that_failed():
    book = written_book(1, "points", PLAIN_COLUMNS, LIMITS)
    both = (Interval("age", low=30), Levels("home", frozenset(["own"])))
    bonus = replace(book.rules[0], conditions=both, points=40)
    refused = replace(book.bands[0], from_score=None, decision="decline")
    book = replace(book, rules=(bonus,), overrides=(), bands=(refused,))
    applicants = pd.DataFrame({"age": [20, 40, 20], "home": ["own", "rent", "rent"]})
    assert book.apply(applicants, reasons=True)["reason_1"].tolist() == [
        "Not met: age is over 30",
        "Not met: home is own",
        "Not met: age is over 30 and home is own",
    ]


def test_the_range_that_would_do_ends_where_approval_does():
    table = pd.DataFrame({"term": np.tile([10, 30, 50, 70], 60)})
    table["y"] = np.where(table["term"].isin([30, 50]), "good", "bad")
    book = learn(table)
    (approved,) = (rule.conditions for rule in book.rules if rule.decision == "approve")
    assert approved == (Interval("term", 20, 50),)
    found = rulekit.explain(book, {"term": 5})
    assert found.changes["range"].tolist() == ["over 20 and at most 50"]


@pytest.mark.parametrize("seed", slow_except(range(4), range(24)))
def test_no_smaller_change_exists(seed):
    """Against trying every value of a grid that has one in each cell of the rules."""
    book = written_book(seed, ("list", "points")[seed % 2], PLAIN_COLUMNS, LIMITS)
    random = np.random.default_rng(seed)
    for fixed in ([], ["age"], ["home", "arrears"], []):
        applicant = {
            n: [*values, None][random.integers(len(values) + 1)] for n, values in GRID.items()
        }
        options = [[applicant[n], *(() if n in fixed else GRID[n])] for n in GRID]
        trials = pd.DataFrame(itertools.product(*options), columns=list(GRID))
        moved = pd.Series(
            sum(i > 0 for i in at) for at in itertools.product(*map(range, map(len, options)))
        )
        fewest = moved[book.apply(trials)["decision"] == "approve"].min()
        found = rulekit.explain(
            book, {n: v + 0.001 if v in (0, 4) else v for n, v in applicant.items()}, fixed=fixed
        )
        assert len(found.changes) == (0 if np.isnan(fewest) else fewest)
        assert not set(fixed) & set(found.changes["column"])


def test_the_change_is_the_nearest_value_and_respects_fixed_columns():
    table = pd.DataFrame(
        {"age": np.tile(np.arange(18, 38), 30), "income": np.repeat(np.arange(30) * 10.5, 20)}
    )
    table["y"] = np.where((table["age"] > 24) | (table["income"] > 200), "good", "bad")
    applicant = {"age": 23, "income": 20.5}
    with pytest.warns(RulekitWarning, match="looks like age"):
        found = rulekit.explain(learn(table), applicant)
    assert found.changes.to_numpy().tolist() == [["age", 23, 25, "over 24 and at most 70"]]
    book = learn(table, fixed=["age"])
    ((column, _, value, _),) = rulekit.explain(book, applicant).changes.to_numpy()
    assert column == "income" and 199.5 < value <= 211
    found = rulekit.explain(book, applicant, fixed="income")
    assert found.changes.empty and found.approved_by is None
    with pytest.raises(RulekitError, match='Did you mean "income"'):
        rulekit.explain(book, applicant, fixed="incom")


def test_a_referral_by_default_names_what_is_missing(book, loans):
    found = rulekit.explain(book, {**loans.iloc[0], "Records": "maybe"})
    assert found.rule == "DEFAULT" and "maybe" in found.reasons[0]
    assert found.conditions.set_index("column")["holds"]["Records"] is None


@pytest.mark.slow
def test_the_commands(run, book, loans, tmp_path):
    rulekit.save(book, path := tmp_path / "book.json")
    decided = book.apply(loans, reasons=True)
    at = int((decided["decision"] == "decline").argmax())
    done = run("explain", path, EXAMPLE, "--row", at + 1, "--fixed", "age", "--out", tmp_path)
    assert f"Decline, by {decided['rule'][at]}" in done.out and decided["reason_1"][at] in done.out
    assert "smallest change" in (tmp_path / "explanation.html").read_text()
    assert "from 1 to 4,454" in run("explain", path, EXAMPLE, "--row", 0).err
    run("score", path, EXAMPLE, "--reasons", "--out", tmp_path / "scored.csv")
    scored = pd.read_csv(tmp_path / "scored.csv", keep_default_na=False)
    assert scored[REASONS].to_numpy().tolist() == decided[REASONS].to_numpy().tolist()
