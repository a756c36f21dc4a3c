"""Special codes in words: said together, and exactly."""

import itertools
import math
from dataclasses import replace

import pandas as pd
import pytest
from tables import learn

import rulekit
from rulekit.model.conditions import Interval
from rulekit.model.schema import Column
from rulekit.text.reasons import in_words_of
from rulekit.text.wording import predicate

CODES = (-9.0, -8.0, -7.0)
LABELS = (("-9", "no record"), ("-7", "not met"))


@pytest.mark.parametrize(
    ("labels", "codes", "words"),
    [
        ((), {-9, -7}, "at most 0, or code -9 or -7 (not -8)"),
        ((), set(), "at most 0 (not code -9, -8 or -7)"),
        ((), {-9, -8, -7}, "at most 0, or code -9, -8 or -7"),
        (LABELS, {-9, -7}, "at most 0, or no record or not met (code -9 or -7, not -8)"),
        (LABELS, {-9, -8}, "at most 0, or no record (code -9) or code -8 (not -7)"),
    ],
)
def test_the_codes_are_said_together(labels, codes, words):
    column = Column("x", "number", special=CODES, value_labels=labels)
    assert predicate(Interval("x", high=0, codes=frozenset(codes)), column) == words


@pytest.mark.parametrize("labels", [(), LABELS])
def test_no_two_conditions_share_their_words(labels):
    column = Column("x", "number", special=CODES, value_labels=labels)
    subsets = [frozenset(each) for n in range(4) for each in itertools.combinations(CODES, n)]
    ranges = [(-math.inf, 0), (0, math.inf), (-math.inf, math.inf), (-8.5, 3)]
    conditions = [
        Interval("x", low, high, codes=codes, blank=blank)
        for (low, high), codes, blank in itertools.product(ranges, subsets, (True, False))
    ]
    assert len({predicate(each, column) for each in conditions}) == len(conditions)


def test_a_book_signed_in_other_words_keeps_its_reasons_and_may_be_reworded(tmp_path):
    table = pd.DataFrame({"x": [-9, -8, 0, 5] * 50, "y": ["bad", "good"] * 100})
    book = learn(table, special={"x": [-9, -8]})
    earlier = "Higher risk: x is at most 0 (not code -8), or code -9"
    rules = (replace(book.rules[0], reason=earlier), *book.rules[1:])
    signed = replace(book, rules=rules, signoff={"approved_by": "Committee"}, signature=None)
    rulekit.save(signed, tmp_path / "book.json")
    loaded = rulekit.load(tmp_path / "book.json")
    assert loaded.apply(table)["reason"][0] == earlier and not loaded.signoff_lapsed
    rulekit.save(in_words_of(loaded, "en"), tmp_path / "book.json")
    reworded = rulekit.load(tmp_path / "book.json")
    assert reworded.rules[0].reason.endswith("or code -9 (not -8)")
    assert reworded.signoff == signed.signoff
