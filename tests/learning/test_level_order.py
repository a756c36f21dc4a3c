"""Bands and grades are kept in their evident order, and codes that look like them are not."""

import random
import warnings

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.learning.level_order import evident_order
from rulekit.model.conditions import Levels
from rulekit.model.schema import Column
from rulekit.text.parser import ConditionParser
from rulekit.text.wording import describe

YEARS = ["< 1 year", "1 year", *(f"{n} years" for n in range(2, 10)), "10+ years"]
SUBGRADES = [letter + digit for letter in "ABCDEFG" for digit in "12345"]


@pytest.mark.parametrize(
    ("name", "ranked", "outside"),
    [
        ("x", YEARS, ["n/a", "other"]),
        ("x", SUBGRADES[:-2], []),
        ("x", ["0-100", "100-500", "500-1,000", "1,000-5,000"], ["-1"]),
        ("x", ["less than 20000", "20000 to 29000", "30000 to 39000", "more than 69000"], []),
        ("x", ["1", "2 to 4", "more than 4"], ["none"]),
        ("x", ["1 vehicle", "2 vehicles", "3 to 4", "more than 8"], []),
        ("x", ["under 6 months", "1 year", "18 months", "2 to 3 years"], ["no change"]),
        ("x", ["... < 0 DM", "0 <= ... < 200 DM", "... >= 200 DM / salary for 1 year"], ["no"]),
        ("x", ["$500-$1k", "$1k-$10k", "$10-20k", "$20k or more"], []),
        ("x", ["(-inf, 2.5]", "(2.5, 10.0]", "(10.0, inf]"], []),
        ("x", ["0-5%", "5%-10%", "10%+"], []),
        ("x", ["1年以下", "1-3年", "3-10年", "10年以上"], ["未知"]),
        ("x", ["AAA", "AA", "A", "BBB", "BB", "B", "CCC"], ["NR"]),
        ("risk_grade", ["A", "B", "C", "D"], []),
        ("Rating", ["A1", "A2", "B1", "B2"], []),
    ],
)
def test_an_evident_order_is_found(name, ranked, outside):
    levels = random.Random(0).sample([*ranked, *outside], len(ranked) + len(outside))
    assert evident_order(name, levels) == ranked


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("x", ["104xx", "112xx", "300xx", "other"]),
        ("x", ["E1", "E2", "N1", "N2", "W1"]),
        ("x", ["A1", "A2", "B1", "B2", "C1", "C2"]),
        ("x", ["A11", "A12", "A13", "A14"]),
        ("x", ["B01", "B02", "B03"]),
        ("x", ["1", "2", "3", "unknown"]),
        ("x", ["A", "B", "C", "D"]),
        ("x", ["10-25", "41-52", "70-88"]),
        ("x", ["100-1001", "102-1002", "530-8001"]),
        ("x", ["2018-01", "2018-02", "2018-03"]),
        ("x", ["0-10", "5-20", "20+"]),
        ("x", ["1 kg", "2-3 lb", "4+ kg"]),
        ("x", ["6 months", "1 year", "12 months", "2 years"]),
        ("x", ["6 months", "2 years", "more than 7"]),
        ("x", ["1 year", "2 years", "3 years", "about 4 or 5"]),
        ("x", ["36 months", "60 months"]),
        ("branch", SUBGRADES),
        ("zip_code", ["10-19", "20-29", "30-39"]),
        ("grade", ["A", "B", "C", "X"]),
        ("grade", ["AA", "A", "B", "C", "D"]),
    ],
)
def test_codes_and_doubtful_levels_get_none(name, levels):
    assert evident_order(name, levels) == []


@pytest.fixture(scope="module")
def loans():
    """Risk falls with the years, but 7 years is risky as if by chance, and so is n/a."""
    rates = dict(zip(YEARS, np.linspace(0.6, 0.1, 11), strict=True)) | {"7 years": 0.6, "n/a": 0.7}
    rows = [(level, int(row < 100 * rate)) for level, rate in rates.items() for row in range(100)]
    return pd.DataFrame(rows, columns=["emp_length", "y"])


def learn(loans, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        book = rulekit.learn(loans, target="y", bad=1, **options)
    return book, " ".join(str(each.message) for each in caught)


def skips_a_year(book):
    conditions = [condition for rule in book.rules for condition in rule.conditions]
    ranks = [[n for n, level in enumerate(YEARS) if each.has(level)] for each in conditions]
    return any(each and each[-1] - each[0] >= len(each) for each in ranks)


@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_rules_keep_the_order_and_place_the_other_level_by_its_risk(loans, kind):
    book, said = learn(loans, kind=kind, max_rules=3)
    assert not skips_a_year(book)
    assert '"emp_length" (from "< 1 year" to 10+ years, with "n/a" outside the order)' in said
    risks = book.apply(pd.DataFrame({"emp_length": ["n/a", "< 1 year", "10+ years"]}))["risk"]
    assert risks[0] >= risks[1] > risks[2]


@pytest.mark.parametrize(
    "options",
    [{"categorical": "emp_length"}, {"bins": {"emp_length": [["1 year", "7 years"]]}}],
    ids=str,
)
def test_a_setting_overrules_the_order(loans, options):
    book, said = learn(loans, max_rules=2, **options)
    assert skips_a_year(book) and "in order" not in said


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_monotone_follows_the_order_and_leaves_the_other_level_free(loans, kind):
    policy = ["emp_length = 'retired'"]
    book, _said = learn(loans, kind=kind, monotone={"emp_length": "down"}, policy=policy)
    *by_years, not_given = book.apply(pd.DataFrame({"emp_length": [*YEARS, "n/a"]}))["risk"]
    assert by_years == sorted(by_years, reverse=True) and not_given > 0.55
    assert book.schema["emp_length"].ranked_levels == tuple(YEARS)


def test_neighbours_are_worded_as_a_range(loans):
    column = learn(loans)[0].schema["emp_length"]

    def words(*levels):
        return describe(Levels("emp_length", frozenset(levels)), column)

    assert words(*YEARS[2:6]) == "emp_length is from 2 years to 5 years"
    assert words(*YEARS[7:], "n/a") == "emp_length is from 7 years to 10+ years, or n/a"
    assert words(*YEARS[2:5], "7 years") == "emp_length is 2 years, 3 years, 4 years or 7 years"


def test_the_order_survives_the_workbook(loans, tmp_path):
    book, _said = learn(loans, max_rules=3)
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    loaded = rulekit.load(tmp_path / "book.xlsx")
    assert (loaded.schema, loaded.rules) == (book.schema, book.rules)


def test_a_typed_range_of_levels_leaves_out_those_outside_the_order():
    levels = ("1 year", "2 years", "3 years", "n/a")
    column = Column("job", "category", levels, ordered=True, outside_order=("n/a",))
    parser = ConditionParser(["job"], lambda _name: column)
    assert parser.read("job > '2 years'", "") == [(Levels("job", frozenset(["3 years"])),)]
    with pytest.raises(rulekit.RulekitError, match="no place in the order"):
        parser.read("job < 'n/a'", "")
