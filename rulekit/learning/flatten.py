"""A fitted tree becomes a book here: its paths are flattened, counted and put into words."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices
from rulekit.book.integrity import check_size
from rulekit.model.counts import TRAIN, Counts
from rulekit.model.nodes import Tree
from rulekit.model.predicates import true_tests
from rulekit.model.provenance import Provenance
from rulekit.model.risk import Cutoffs, short
from rulekit.model.schema import Schema
from rulekit.model.tally import count_groups
from rulekit.rules import DEFAULT_ID, Rule, RuleCounts, Side, tree_to_rules
from rulekit.scoring.matching import matcher_for
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import default_reason, reworded


def tree_book(
    tree: Tree,
    schema: Schema,
    table: pd.DataFrame,
    *,
    outcomes: Indices,
    weights: Floats | None,
    provenance: Provenance,
    chances: Floats | None = None,
    within_intervals: bool = False,
) -> RuleBook:
    """Make one rule for each leaf, and count it by applying it to the rows.

    A guide's `chances` of going bad, one for each row, bear on the risks and on no count.
    """

    def count(rules: list[Side]) -> RuleCounts:
        matcher = matcher_for(itertools.chain(*rules), schema, table)
        positions = matcher.first_passed([true_tests(rule, schema) for rule in rules])
        return counts_by_position(positions, len(rules), schema, outcomes, weights, chances)

    return counted_tree_book(tree, schema, count, provenance, within_intervals)


def counts_by_position(
    positions: Indices,
    n_rules: int,
    schema: Schema,
    outcomes: Indices,
    weights: Floats | None,
    chances: Floats | None,
) -> RuleCounts:
    """Count the rows by the position of their rule, which is `n_rules` if none takes them."""
    n_outcomes, are_counts = schema.target.n_counted, schema.weights_are_counts
    counts = count_groups(positions, n_rules + 1, outcomes, n_outcomes, weights, are_counts)
    expected_bads = None
    if chances is not None:
        weighted = chances if weights is None else weights * chances
        expected_bads = np.bincount(positions, weighted, len(counts)).astype(float)
    return RuleCounts(counts, int(np.count_nonzero(outcomes < 0)), expected_bads)


def counted_tree_book(
    tree: Tree,
    schema: Schema,
    count: Callable[[list[Side]], RuleCounts],
    provenance: Provenance,
    within_intervals: bool = False,
) -> RuleBook:
    """Make one rule for each leaf. `count` applies the rules' conditions to the training rows."""

    def count_if_few(rules: list[Side]) -> RuleCounts:
        check_size(len(rules))
        return count(rules)

    flat = tree_to_rules(tree, schema, count_if_few, within_intervals)
    default = default_rule(schema, flat.train.total, flat.portfolio or 0.0)
    return RuleBook(
        schema,
        tuple(reworded(rule, schema, default.risk) for rule in flat.rules),
        default,
        cutoffs=None if flat.portfolio is None else Cutoffs.starting_values(flat.portfolio),
        samples={TRAIN: flat.train},
        tree=flat.tree,
        provenance=provenance,
    )


def default_rule(schema: Schema, total: Counts, portfolio: float = 0.0) -> Rule:
    """The default refers at the portfolio's risk or, with no bad label, gives the majority."""
    target = schema.target
    majority = target.outcomes[np.argmax(total.mass)]
    rule = Rule(DEFAULT_ID, (), majority, reason=default_reason(schema), effects=())
    if target.bad is None:
        return rule
    return replace(
        rule, outcome=target.outcome_of("refer"), decision="refer", risk=short(portfolio)
    )
