"""What must hold of any learned book, on seeded random tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from tables import learn, random_book, random_loans

import rulekit
from rulekit import Interval
from rulekit.model.risk import DECISIONS

SEEDS = range(20)
EACH_SEED = [*SEEDS[:3], *(pytest.param(seed, marks=pytest.mark.slow) for seed in SEEDS[3:])]


def meets(condition, column, value):
    """A second reading of a condition, one value at a time."""
    if pd.isna(value):
        return condition.blank is True
    if not isinstance(condition, Interval):
        known = column.pooled or str(value) in column.known_levels
        return known and (str(value) in condition.levels) != condition.complement
    if value in column.special:
        return value in condition.codes
    return condition.low < value <= condition.high


@pytest.mark.parametrize("seed", EACH_SEED)
def test_every_row_gets_exactly_one_rule(seed):
    book, new = random_book(seed), random_loans(seed + 100, 200)
    for row, given in zip(new.to_dict("records"), book.apply(new)["rule"], strict=True):
        true = [
            rule.id
            for rule in book.rules
            if all(
                meets(each, book.schema[each.column], row[each.column]) for each in rule.conditions
            )
        ]
        assert (true or ["DEFAULT"]) == [given]
        assert (
            true
            or any(pd.isna(row[c.name]) and not c.knows_blanks for c in book.schema.columns)
            or row["town"] not in book.schema["town"].levels
        )


@pytest.mark.parametrize("seed", EACH_SEED)
def test_figures_are_counted_from_the_rows(seed):
    table, book = random_loans(seed), random_book(seed)
    frame, is_bad = book.to_frame().set_index("rule"), table["y"] == "bad"
    assert frame["coverage"].sum() == pytest.approx(1)
    assert frame["capture"].sum() == pytest.approx(1)
    assert frame["risk"].iloc[:-1].is_monotonic_decreasing
    for rule, bads in is_bad.groupby(book.apply(table)["rule"]):
        interval = binomtest(int(bads.sum()), len(bads)).proportion_ci(method="wilson")
        right = bads.mean() if frame["outcome"][rule] == "bad" else 1 - bads.mean()
        expected = [len(bads), right, bads.mean(), *interval, bads.mean() / is_bad.mean()]
        names = ["rows", "confidence", "bad_rate", "bad_rate_low", "bad_rate_high", "lift"]
        assert frame.loc[rule, names].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("seed", EACH_SEED)
def test_a_saved_book_is_the_same_book(seed, tmp_path):
    book, new = random_book(seed), random_loans(seed + 100)
    rulekit.save(book, tmp_path / "first.json")
    rulekit.save(random_book(seed), tmp_path / "second.json")
    loaded = rulekit.load(tmp_path / "first.json")
    assert loaded == book
    pd.testing.assert_frame_equal(loaded.apply(new), book.apply(new))
    assert (tmp_path / "first.json").read_bytes() == (tmp_path / "second.json").read_bytes()


def worst_step(book, table, name, values):
    """The largest rise in risk, and in severity, as one column goes through its values."""
    decided = [book.apply(table.assign(**{name: value})) for value in values]
    known = np.all([each["rule"] != "DEFAULT" for each in decided], axis=0)
    risks = np.array([each["risk"] for each in decided])[:, known]
    severities = np.array([each["decision"].map(DECISIONS.index) for each in decided])[:, known]
    return np.diff(risks, axis=0).max(), np.diff(severities, axis=0).max()


def cuts_of(book, name):
    ends = {c.high for rule in book.rules for c in rule.conditions if c.column == name}
    return sorted({*book.schema[name].accepted, *filter(np.isfinite, ends)})


@pytest.mark.parametrize("seed", EACH_SEED)
def test_monotone_holds_across_the_whole_book(seed):
    directions = {"income": "down", "ratio": "up", "grade": "up"}
    book = random_book(seed, monotone=directions, ordered={"grade": list("ABCDE")})
    new = random_loans(seed + 100, 400)
    assert max(worst_step(book, new, "income", cuts_of(book, "income"))) <= 0
    assert max(worst_step(book, new, "ratio", cuts_of(book, "ratio")[::-1])) <= 0
    assert max(worst_step(book, new, "grade", "EDCBA")) <= 0


@pytest.mark.slow
def test_without_the_constraint_some_book_breaks_it():
    books = [learn(random_loans(seed)) for seed in range(5)]
    new = random_loans(100)
    assert any(worst_step(book, new, "income", cuts_of(book, "income"))[0] > 0 for book in books)
