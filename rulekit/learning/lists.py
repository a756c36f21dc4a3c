"""Simplifies a tree book into an ordered list, in the manner of C4.5rules.

It also measures a rule's *effects*, from which its reasons are worded, where no tree gives them.
"""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.book.steps import FirstMatch
from rulekit.induction.decision_list import Conjunction, ListBuilder
from rulekit.learning.monotonic import breaches
from rulekit.learning.preparing import Prepared
from rulekit.model.conditions import Condition, Interval, merge
from rulekit.model.counts import Counts, add_up, ratio
from rulekit.model.regions import Space
from rulekit.model.risk import Cutoffs, path_risk, short
from rulekit.model.schema import Decision
from rulekit.rules import Effects, Rule, as_effects, rule_ids
from rulekit.scoring.matching import matcher_for, where_each_is_true
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import reworded


def list_book(tree_book: RuleBook, prepared: Prepared, chances: Floats | None) -> RuleBook:
    """With a guide's `chances`, the list follows those and not the outcomes."""
    schema = tree_book.schema
    weights = prepared.row_weights
    if weights is None:
        weights = np.ones(len(prepared.outcomes))
    # How much of each outcome each row is, with the shape (outcomes, rows).
    if chances is None:
        outcome_shares = np.eye(len(schema.target.outcomes))[prepared.outcomes].T
    else:
        outcome_shares = np.array([1 - chances, chances])

    paths = [_split_ranges(rule.conditions) for rule in tree_book.rules]
    conditions = list(dict.fromkeys(itertools.chain(*paths)))
    is_true = where_each_is_true(conditions, schema, prepared.table)
    numbered_paths = [tuple(map(conditions.index, path)) for path in paths]
    chosen = _choose_rules(numbered_paths, is_true, weights * outcome_shares, prepared)

    drafts = []
    for rule_id, numbers in zip(rule_ids(len(chosen) + 1), [*chosen, ()], strict=True):
        parts = [conditions[number] for number in numbers]
        effects: Effects = ()
        if tree_book.has_decisions:
            columns, met = [part.column for part in parts], is_true[list(numbers)]
            effects = effects_given_others(columns, met, outcome_shares[-1], weights)
        drafts.append(
            Rule(rule_id, _merge_by_column(parts), tree_book.default.outcome, effects=effects)
        )
    class_weights = _weights_by_rule(drafts, tree_book, prepared, weights * outcome_shares)

    if tree_book.has_decisions:
        cutoffs = None if prepared.settings.is_knockout_list else tree_book.cutoffs
        return _with_risks(tree_book, drafts, class_weights, cutoffs)
    rules = [
        reworded(replace(draft, outcome=schema.target.outcomes[by_class.argmax()]), schema)
        for draft, by_class in zip(drafts, class_weights, strict=True)
    ]
    return _as_list(tree_book, rules, cutoffs=None)


def _split_ranges(conditions: tuple[Condition, ...]) -> list[Condition]:
    """Write each range as its two ends, so that either of them can be dropped."""
    parts: list[Condition] = []
    for condition in conditions:
        if isinstance(condition, Interval) and math.isfinite(condition.high - condition.low):
            parts += [replace(condition, high=math.inf), replace(condition, low=-math.inf)]
        else:
            parts.append(condition)
    return parts


def _merge_by_column(parts: list[Condition]) -> tuple[Condition, ...]:
    by_column: dict[str, list[Condition]] = {}
    for part in parts:
        by_column.setdefault(part.column, []).append(part)
    return tuple(functools.reduce(merge, same_column) for same_column in by_column.values())


def _choose_rules(
    paths: list[Conjunction], is_true: Mask, class_weights: Floats, prepared: Prepared
) -> list[Conjunction]:
    """Give the list's rules but for "everyone else", each as the numbers of its conditions.

    `is_true` has the shape (conditions, rows), and `class_weights` (outcomes, rows).
    """
    if not len(is_true):
        return []
    # Rows that meet the same conditions are alike to the search, so each such group is one row.
    packed = np.ascontiguousarray(np.packbits(is_true, axis=0).T)
    patterns = packed.view(f"V{packed.shape[1]}").ravel()
    _, first_rows, groups = np.unique(patterns, return_index=True, return_inverse=True)
    by_group = np.array([np.bincount(groups, of_class) for of_class in class_weights], float)
    settings, has_bad_label = prepared.settings, prepared.schema.target.bad is not None
    min_weight = settings.leaf_floor(prepared.total_weight)
    builder = ListBuilder(is_true[:, first_rows], by_group, min_weight, by_risk=has_bad_label)
    return builder.build(paths, settings.min_lift, settings.max_declined)


def _weights_by_rule(
    rules: list[Rule], tree_book: RuleBook, prepared: Prepared, class_weights: Floats
) -> Floats:
    """Add up the rows that each rule takes, in the shape (rules, outcomes)."""
    conditions = (condition for rule in rules for condition in rule.conditions)
    matcher = matcher_for(conditions, tree_book.schema, prepared.table)
    in_order = FirstMatch.in_order(tuple(rules), tree_book)
    positions = matcher.answer_positions(in_order, [*rules, tree_book.default], none=len(rules))
    sums = [np.bincount(positions, of_class, len(rules) + 1) for of_class in class_weights]
    return np.array(sums, float).T[:-1]


def _with_risks(
    tree_book: RuleBook, drafts: list[Rule], class_weights: Floats, cutoffs: Cutoffs | None
) -> RuleBook:
    """Give each rule a risk and a decision. A knock-out list has no `cutoffs`."""
    schema = tree_book.schema
    counts = [Counts((0, round(sum(row))), tuple(row)) for row in class_weights.tolist()]
    risks = np.array([path_risk([add_up(counts), rule_counts]) for rule_counts in counts])
    sizes = class_weights.sum(axis=1) + 1
    pool_of = np.arange(len(drafts))
    position_of = {rule.id: position for position, rule in enumerate(drafts)}
    # Rules that break a monotone constraint share their mean risk, until none does.
    while True:
        rules = []
        for draft, risk in zip(drafts, map(short, risks), strict=True):
            knockout: Decision = "decline" if draft.conditions else "approve"
            decision = cutoffs.decide(risk) if cutoffs else knockout
            outcome = schema.target.outcome_of(decision)
            rule = replace(draft, outcome=outcome, decision=decision, risk=risk)
            rules.append(reworded(rule, schema, tree_book.default.risk))
        book = _as_list(tree_book, rules, cutoffs)
        space = Space(schema, (condition for rule in rules for condition in rule.conditions))
        for breach in breaches(book, space):
            first, second = (pool_of[position_of[rule_id]] for rule_id in breach.rules)
            if first != second:
                members = np.isin(pool_of, [first, second])
                risks[members] = np.average(risks[members], weights=sizes[members])
                pool_of[members] = first
                break
        else:
            return book


def _as_list(tree_book: RuleBook, rules: list[Rule], cutoffs: Cutoffs | None) -> RuleBook:
    return replace(tree_book, kind="list", rules=tuple(rules), cutoffs=cutoffs, tree=(), samples={})


def effects_given_others(
    columns: Sequence[str], is_true: Mask, bad: Floats, weights: Floats
) -> Effects:
    """Measure how far each column moves the bad rate of those who meet the other conditions.

    `is_true` has the shape (conditions, rows), and `columns` names each condition's column. `bad`
    is each row's outcome, or a guide's chance of bad. An effect that no row shows is left out.
    """
    with_all = _bad_rate(is_true, bad, weights)
    shifts = {}
    for column in columns:
        others = is_true[[other != column for other in columns]]
        shifts[column] = with_all - _bad_rate(others, bad, weights)
    return _measured(shifts)


def effects_along_path(
    columns: Sequence[str], is_true: Mask, bad: Floats, weights: Floats
) -> Effects:
    """Measure each column among those who meet the conditions before it, as down a tree."""
    rates = [_bad_rate(is_true[:depth], bad, weights) for depth in range(len(columns) + 1)]
    return _measured({name: rates[depth + 1] - rates[depth] for depth, name in enumerate(columns)})


def _bad_rate(is_true: Mask, bad: Floats, weights: Floats) -> float:
    matched = weights * is_true.all(axis=0)
    return ratio(float(matched @ bad), float(matched.sum()))


def _measured(shifts: Mapping[str, float]) -> Effects:
    return as_effects({name: shift for name, shift in shifts.items() if not math.isnan(shift)})
