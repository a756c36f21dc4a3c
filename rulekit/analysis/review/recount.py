"""Counting an edited book again."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.values import named_columns
from rulekit.analysis.evaluation.evaluate import evaluate, read_outcomes
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.selection.holdout import Holdout, hold_out
from rulekit.counts import RECOUNT, TEST, TRAIN, count_groups
from rulekit.learning.risk_estimates import path_risk
from rulekit.model.book import is_current
from rulekit.model.kinds import kind_of
from rulekit.profiles import profile_columns
from rulekit.provenance import fingerprint
from rulekit.rules import Rule, RuleBook
from rulekit.scoring.deciding import decide
from rulekit.scoring.matching import where_each_is_true
from rulekit.text.reasons import in_words_of


def recount(book: RuleBook, table: pd.DataFrame, *, test: pd.DataFrame | None = None) -> RuleBook:
    """Count every rule on past loans, and give a risk to those that were edited or added.

    The table from which the book was built is recognised, and parted into training and hold-out as
    before. Any other becomes the sample "recount". No decision changes.
    """
    return recounted(book, table, test).book


def recounted(
    book: RuleBook, table: pd.DataFrame, test: pd.DataFrame | None, by: str | None = None
) -> Evaluation:
    original = _as_built(book, table)
    samples = {TRAIN: original.train} if original else {RECOUNT: table}
    if test is not None or (original and original.test is not None):
        samples[TEST] = test if test is not None else original.test  # type: ignore[union-attr,assignment]
    name = next(iter(samples))
    fresh = replace(book, samples={n: s for n, s in book.samples.items() if is_current(book, s)})
    if book.awaiting_risk and book.has_bad_rates:
        fresh = replace(fresh, rules=_with_risks(book, name, samples[name]))
    result = evaluate(in_words_of(fresh, book.lang), samples=samples, by=by)
    fresh = result.book
    if original and original.recipe and test is None:
        held = replace(fresh.samples[TEST], origin=original.recipe.origin)
        fresh = replace(fresh, samples={**fresh.samples, TEST: held})
    if fresh.main_sample == name:
        outcomes, weights = read_outcomes(book, name, samples[name])
        known = outcomes >= 0
        series, weights = (
            named_columns(samples[name][known]),
            weights if weights is None else weights[known],
        )
        fresh = replace(
            fresh, profiles=profile_columns(book.schema, book.used_columns, series, weights)
        )
    return replace(result, book=fresh)


def _with_risks(book: RuleBook, name: str, table: pd.DataFrame) -> tuple[Rule, ...]:
    """Smoothed through the rule's first condition, its first two and so on, as down a tree."""
    outcomes, weights = read_outcomes(book, name, table)
    # An override keeps a rule's risk, so that risk is of all whom the rule would take.
    taken = decide(replace(book, overrides=(), samples={}).plan, table).decider
    rules = []
    for index, rule in enumerate(book.rules):
        if rule.id in book.awaiting_risk:
            groups = [np.ones(len(table), bool)]
            if kind_of(book).keeps_tree:
                is_true = where_each_is_true(rule.conditions[:-1], book.schema, table)
                groups += list(np.logical_and.accumulate(is_true))
            groups.append(taken == index)
            path = [count_groups(each, 2, outcomes, 2, weights)[1] for each in groups]
            rule = replace(rule, risk=path_risk(path))
        rules.append(rule)
    return tuple(rules)


def _as_built(book: RuleBook, table: pd.DataFrame) -> Holdout | None:
    origin, schema, recipe = book.provenance, book.schema, book.provenance.holdout
    needed = {*origin.columns, schema.target.name, schema.weight, recipe and recipe.by}
    if not needed - {None} <= named_columns(table).keys():
        return None
    if TRAIN not in book.samples or len(table) < book.samples[TRAIN].total.n_rows:
        return None
    candidates = [Holdout(table)]
    if recipe and (recipe.by is None or table[recipe.by].nunique() > 1):
        candidates.append(
            hold_out(
                table,
                schema.target.name if schema.target.is_observed else None,
                recipe.share,
                recipe.seed,
                recipe.by,
            )
        )
    for rows in candidates:
        outcomes, weights = read_outcomes(book, TRAIN, rows.train)
        known = outcomes >= 0
        columns, series = (
            [schema[name] for name in origin.columns],
            named_columns(rows.train[known]),
        )
        weights = None if weights is None else weights[known]
        if fingerprint(columns, series, outcomes[known], weights) == origin.fingerprint:
            return rows
    return None
