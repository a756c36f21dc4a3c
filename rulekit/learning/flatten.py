"""A fitted tree is flattened into a book here, with one rule for each path."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices
from rulekit.book.integrity import check_size
from rulekit.learning.paths import Path, complete_tree
from rulekit.learning.risk_estimates import (
    enforce_monotonic,
    guided_risks,
    portfolio_rate,
    tree_risks,
)
from rulekit.model.counts import TRAIN, Counts, Sample, add_up, count_groups
from rulekit.model.nodes import Tree
from rulekit.model.predicates import true_tests
from rulekit.model.provenance import Provenance
from rulekit.model.risk import Cutoffs, short
from rulekit.model.schema import Schema
from rulekit.rules import DEFAULT_ID, Rule, Side
from rulekit.scoring.matching import matcher_for
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import as_effects, default_reason, reworded


class RuleCounts(NamedTuple):
    """The counts of each rule, and last of the rows that none takes.

    With a guide, `expected_bads` has the sum of its chances of going bad for each of the same.
    """

    counts: list[Counts]
    no_outcome: int
    expected_bads: Floats | None


def flatten(
    tree: Tree,
    schema: Schema,
    table: pd.DataFrame,
    *,
    outcomes: Indices,
    weights: Floats | None,
    provenance: Provenance,
    chances: Floats | None = None,
) -> RuleBook:
    """Make one rule for each leaf, and count it by applying it to the rows.

    A guide's `chances` of going bad, one for each row, bear on the risks and on no count.
    """

    def count(rules: list[Side]) -> RuleCounts:
        matcher = matcher_for(itertools.chain(*rules), schema, table)
        positions = matcher.only_passed([true_tests(rule, schema) for rule in rules])
        counts = count_groups(
            positions,
            len(rules) + 1,
            outcomes=outcomes,
            n_outcomes=schema.target.n_counted,
            weights=weights,
            weights_are_counts=schema.weights_are_counts,
        )
        expected_bads = None
        if chances is not None:
            weighted = chances if weights is None else weights * chances
            expected_bads = np.bincount(positions, weighted, len(counts)).astype(float)
        return RuleCounts(counts, int(np.count_nonzero(outcomes < 0)), expected_bads)

    return flatten_counted(tree, schema, count, provenance)


def flatten_counted(
    tree: Tree, schema: Schema, count: Callable[[list[Side]], RuleCounts], provenance: Provenance
) -> RuleBook:
    """Make one rule for each leaf. `count` applies the rules' conditions to the training rows."""
    tree, paths = complete_tree(tree, schema)
    check_size(len(paths))
    conditions = [tuple(path.conditions.values()) for path in paths]
    (*counts, unmatched), no_outcome, expected_bads = count(conditions)
    total = add_up([*counts, unmatched], schema.target.n_counted)

    if schema.target.bad is None:
        cutoffs = None
        rules = _majority_rules(tree, paths, counts, schema)
        default = default_rule(schema, total)
        order = sorted(range(len(rules)), key=lambda index: -counts[index].weight)
    else:
        mean_chance = None if expected_bads is None else float(expected_bads.sum()) / total.weight
        portfolio = portfolio_rate(total, mean_chance)
        cutoffs = Cutoffs.starting_values(portfolio)
        if expected_bads is None:
            risks = tree_risks(tree, paths, counts, total)
        else:
            risks = guided_risks(expected_bads, counts=counts, total=total)
        risks = enforce_monotonic(risks, conditions, schema, counts=counts, total=total)
        rules = _deciding_rules(paths, counts, risks, schema, cutoffs)
        default = default_rule(schema, total, portfolio)
        order = sorted(range(len(rules)), key=lambda index: -risks[index])

    ids = dict(zip(order, rule_ids(len(rules)), strict=True))
    id_of_leaf = {path.leaf: ids[index] for index, path in enumerate(paths)}
    by_rule = {ids[index]: counts[index] for index in order} | {DEFAULT_ID: unmatched}
    return RuleBook(
        schema,
        tuple(replace(rules[index], id=ids[index]) for index in order),
        default,
        cutoffs=cutoffs,
        samples={TRAIN: Sample(total, by_rule, no_outcome=no_outcome)},
        tree=tuple(replace(node, rule=id_of_leaf.get(index)) for index, node in enumerate(tree)),
        provenance=provenance,
    )


def rule_ids(n_rules: int) -> list[str]:
    """Give R01, R02 and so on, with enough digits for the ids to sort as text."""
    n_digits = max(2, len(str(n_rules)))
    return [f"R{rank:0{n_digits}}" for rank in range(1, n_rules + 1)]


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


def _deciding_rules(
    paths: list[Path], counts: list[Counts], risks: list[float], schema: Schema, cutoffs: Cutoffs
) -> list[Rule]:
    rules = []
    for path, rule_counts, risk in zip(paths, counts, risks, strict=True):
        decision = cutoffs.for_rule(risk, rule_counts)
        rule = Rule(
            id="",
            conditions=tuple(path.conditions.values()),
            outcome=schema.target.outcome_of(decision),
            decision=decision,
            risk=risk,
            effects=as_effects(path.effects),
        )
        rules.append(reworded(rule, schema, cutoffs.approve))
    return rules


def _majority_rules(
    tree: Tree, paths: list[Path], counts: list[Counts], schema: Schema
) -> list[Rule]:
    rules = []
    for path, rule_counts in zip(paths, counts, strict=True):
        class_weights = rule_counts.mass if rule_counts.weight else tree[path.leaf].weights
        outcome = schema.target.outcomes[np.argmax(class_weights)]
        rule = Rule("", tuple(path.conditions.values()), outcome, effects=())
        rules.append(reworded(rule, schema))
    return rules
