"""Counting an edited book again."""

from dataclasses import replace

import pandas as pd

from rulekit.analysis.evaluation import evaluate, read_outcomes
from rulekit.analysis.holdout import Holdout, hold_out
from rulekit.counts import RECOUNT, TEST, TRAIN
from rulekit.figures import counts_of, is_current
from rulekit.provenance import fingerprint
from rulekit.risk import lone_risk
from rulekit.rules import RuleBook
from rulekit.values import named_columns


def recount(book: RuleBook, table: pd.DataFrame, *, test: pd.DataFrame | None = None) -> RuleBook:
    """Count every rule on past loans, and give a risk to those that were edited or added.

    The table from which the book was built is recognised, and parted into training and hold-out as
    before. Any other becomes the sample "recount". No decision changes.
    """
    original = _as_built(book, table)
    samples = {TRAIN: original.train} if original else {RECOUNT: table}
    if test is not None or (original and original.test is not None):
        samples[TEST] = test if test is not None else original.test  # type: ignore[union-attr,assignment]
    name = next(iter(samples))
    waiting = {r.id for r in book.rules if r.risk == book.default.risk and not counts_of(book, r)}
    fresh = replace(book, samples={n: s for n, s in book.samples.items() if is_current(book, s)})
    if waiting and book.has_decisions:
        # A rule's risk is of all whom it matches, since an override keeps that risk.
        bare = replace(book, overrides=(), samples={})
        counted = evaluate(bare, samples={name: samples[name]}).book.samples[name]
        rules = tuple(
            replace(r, risk=lone_risk(counted.by_rule[r.id], counted.total))
            if r.id in waiting
            else r
            for r in book.rules
        )
        fresh = replace(fresh, rules=rules)
    fresh = evaluate(fresh, samples=samples).book
    if original and test is None and TEST in samples:
        held = replace(fresh.samples[TEST], origin=original.origin)
        fresh = replace(fresh, samples={**fresh.samples, TEST: held})
    return fresh


def _as_built(book: RuleBook, table: pd.DataFrame) -> Holdout | None:
    origin, schema, recipe = book.provenance, book.schema, book.provenance.holdout
    needed = {*origin.columns, schema.target.name, schema.weight, recipe and recipe.by}
    if not needed - {None} <= named_columns(table).keys():
        return None
    if TRAIN not in book.samples or len(table) < book.samples[TRAIN].total.n_rows:
        return None
    candidates = [Holdout(table)]
    if recipe and (recipe.by is None or table[recipe.by].nunique() > 1):
        candidates.append(hold_out(table, schema.target.name, recipe.share, recipe.seed, recipe.by))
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
