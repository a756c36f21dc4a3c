"""The plan against a second reading of the design: three-valued logic, one applicant at a time.

Every engine but the workbook translates the plan, so a fault in compiling it would be in them all.
"""

import math
import pickle
import pickletools

import numpy as np
import pytest
from answers import RANDOM
from random_books import scoring_book
from slowness import slow_except
from truths import rule_truth

from rulekit.analysis.verification.edge_cases import edge_applicants


def by_own_rules(book, row):
    """The rule's id, the risk and the score, or None if the rules cannot place the applicant."""
    truths = [(rule, rule_truth(book, rule, row)) for rule in book.rules]
    if book.kind in ("points", "scorecard"):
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
            return override.id, override.risk, score
    return rule_id, risk, score


@pytest.mark.parametrize("seed", slow_except([1, 6, 200], RANDOM))
def test_the_plan_decides_as_the_design_says(seed):
    book, random = scoring_book(seed), np.random.default_rng(seed)
    table = edge_applicants(book, 300, seed).astype(object)
    table = table.mask(random.random(table.shape) < 0.03, "unheard of")
    expected = [by_the_design(book, row) for row in table.to_dict("records")]
    ids, risks, scores = zip(*expected, strict=True)
    given = book.apply(table)
    assert list(given["rule"]) == list(ids)
    np.testing.assert_allclose(given["risk"], risks, rtol=1e-12)
    if book.kind in ("points", "scorecard"):
        np.testing.assert_array_equal(given["score"].astype(float), scores)
    assert (given["note"][given["rule"] == "DEFAULT"] != "").all()


def test_a_book_is_compiled_once():
    book = scoring_book(1)
    assert book.plan is book.plan


@pytest.mark.parametrize("seed", [1, 4, 7])
def test_a_pickle_names_only_modules_that_will_stay(seed):
    """Every module that a release's pickles name must keep its classes, or be in pickled_names."""
    book = scoring_book(seed)
    book.apply(edge_applicants(book, 10))
    arguments = (argument for _, argument, _ in pickletools.genops(pickle.dumps(book)))
    modules = {text for text in arguments if isinstance(text, str) and text.startswith("rulekit.")}
    lasting = (
        "rules scoring.rule_book model.signoff model.nodes model.conditions model.schema "
        "model.counts model.profiles model.provenance model.risk model.loan_terms "
        "model.reason_codes"
    )
    assert "rulekit.rules" in modules
    assert modules <= {f"rulekit.{name}" for name in lasting.split()}
