"""The plan against a second reading of the design: three-valued logic, one applicant at a time.

Every engine but the workbook translates the plan, so a fault in compiling it would be in them all.
"""

import math
import pickle
import pickletools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from answers import RANDOM
from random_books import scoring_book

from rulekit import Interval
from rulekit._utils.arithmetic import OPERATIONS
from rulekit._utils.near_matches import BLANK_LEVELS
from rulekit.analysis.verification.edge_cases import edge_applicants


def resembles(value, levels):
    def bare(text):
        return "".join(text.replace("İ", "i").split()).casefold().lstrip("0")

    return any(bare(value) in (bare(level), bare(level) + ".0") for level in levels)


def condition_truth(condition, column, value):
    """True, False, or None for unknown."""
    if pd.isna(value) or value == "":
        return condition.blank
    if not isinstance(condition, Interval):
        level = dict(column.spellings).get(str(value), str(value))
        if column.screened and level not in column.known_levels:
            if level in BLANK_LEVELS and not resembles(level, column.known_levels):
                return condition.blank
            if not column.pooled or resembles(level, [*column.levels, *BLANK_LEVELS, "#REF!"]):
                return None
        if column.pooled or level in column.known_levels or level in condition.levels:
            return (level in condition.levels) != condition.complement
        return None
    if isinstance(value, str) or value in column.unseen_codes:
        return None
    if value in column.special:
        return value in condition.codes
    if column.format and column.format.symbol == "%" and abs(value) > column.format.extent[1]:
        return None
    above = value >= condition.low if condition.low_closed else value > condition.low
    below = value <= condition.high if condition.high_closed else value < condition.high
    return bool(above and below)


def value_of(book, name, row):
    """A derived value is worked out in exact fractions, and is text if a part is unreadable."""
    formula = book.schema[name].formula
    if formula is None:
        return row[name]
    parts = [(book.schema[part], row[part]) for part in formula.parts]
    if any(condition_truth(Interval(part.name, blank=True), part, x) is None for part, x in parts):
        return "unreadable"
    if any(pd.isna(value) or value in part.special for part, value in parts):
        return None
    try:
        exact = formula.translate(
            lambda part: Fraction(row[part]), Fraction, lambda sign, a, b: OPERATIONS[sign](a, b)
        )
    except ZeroDivisionError:
        return None
    return float(round(exact, 9))


def side_truth(book, side, row):
    truths = [
        condition_truth(c, book.schema[c.column], value_of(book, c.column, row)) for c in side
    ]
    if False in truths:
        return False
    return None if None in truths else True


def rule_truth(book, rule, row):
    truths = [side_truth(book, side, row) for side in rule.sides]
    if True in truths:
        return True
    return None if None in truths else False


def by_own_rules(book, row):
    """The rule's id, the risk and the score, or None if the rules cannot place the applicant."""
    truths = [(rule, rule_truth(book, rule, row)) for rule in book.rules]
    if book.kind == "points":
        if any(truth is None for _, truth in truths):
            return None
        score = book.scale.base + sum(rule.points for rule, truth in truths if truth)
        band = [b for b in book.bands if b.from_score is None or score >= b.from_score][-1]
        odds = book.scale.odds * 2 ** ((score - book.scale.score) / book.scale.double)
        return band.id, 1 / (1 + odds), score
    for rule, truth in truths:
        if truth:
            return rule.id, rule.risk, math.nan
        if truth is None and book.kind == "list":
            return None
    return None


def by_the_design(book, row):
    default = "DEFAULT", book.default.risk, math.nan
    rule_id, risk, score = by_own_rules(book, row) or default
    for override in book.overrides:
        truth = rule_truth(book, override, row)
        if truth is None:
            return default
        if truth:
            return override.id, risk, score
    return rule_id, risk, score


@pytest.mark.parametrize("seed", RANDOM)
def test_the_plan_decides_as_the_design_says(seed):
    book, random = scoring_book(seed), np.random.default_rng(seed)
    table = edge_applicants(book, 300, seed).astype(object)
    table = table.mask(random.random(table.shape) < 0.03, "unheard of")
    expected = [by_the_design(book, row) for row in table.to_dict("records")]
    ids, risks, scores = zip(*expected, strict=True)
    given = book.apply(table)
    assert list(given["rule"]) == list(ids)
    np.testing.assert_allclose(given["risk"], risks, rtol=1e-12)
    if book.kind == "points":
        np.testing.assert_array_equal(given["score"].astype(float), scores)
    assert (given["note"][given["rule"] == "DEFAULT"] != "").all()


def test_a_book_is_compiled_once():
    book = scoring_book(1)
    assert book.plan is book.plan


@pytest.mark.parametrize("seed", [1, 4, 7])
def test_a_pickle_names_only_modules_that_will_stay(seed):
    """Every module that a release's pickles name must keep their classes for good."""
    book = scoring_book(seed)
    book.apply(edge_applicants(book, 10))
    arguments = (argument for _, argument, _ in pickletools.genops(pickle.dumps(book)))
    modules = {text for text in arguments if isinstance(text, str) and text.startswith("rulekit.")}
    lasting = (
        "rules model.book model.signoff nodes conditions schema counts profiles provenance "
        "risk scale"
    )
    assert "rulekit.rules" in modules
    assert modules <= {f"rulekit.{name}" for name in lasting.split()}
