"""Makes a list book, in which the first rule that applies decides, starting from a tree's paths.

With a bad label, risk falls from each rule to the next. A condition on a monotone column only
points towards its risky end, so a better value can only take an applicant further down the list.

It also measures a rule's *effects*, from which its reasons are worded, where no tree gives them.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.book.steps import FirstMatch
from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.menu import Conjunction, Menu
from rulekit.induction.rule_lists import ListLimits, find_list, list_menu
from rulekit.learning.coding import decode_rule, for_lists, importance_sample
from rulekit.learning.flatten import counts_by_position
from rulekit.learning.guides import Guide, labels_to_follow
from rulekit.learning.made_up_rows import ENOUGH_ROWS, with_made_up_rows
from rulekit.learning.preparing import Prepared
from rulekit.model.conditions import Condition, Interval
from rulekit.model.counts import add_up, ratio
from rulekit.model.risk import path_risk, prior_weight, short
from rulekit.model.risk_estimates import (
    guided_risks,
    kept_within_intervals,
    pool_adjacent_violators,
)
from rulekit.model.schema import Decision
from rulekit.rules import Effects, Rule, RuleCounts, Side, as_effects, rule_ids
from rulekit.scoring.matching import matcher_for, where_each_is_true
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import reworded
from rulekit.tree import CodedTable

_MOST_CONDITIONS = 3
_DEFAULT_MIN_LIFT = 1.2  # so that a safe rule is never declined merely because it fits
_SAMPLING_MARGIN = 1.2  # on a rule's least size, since a sample only estimates it


def list_book(
    tree_book: RuleBook,
    prepared: Prepared,
    coded: CodedTable,
    chances: Floats | None,
    guide: Guide | None = None,
) -> RuleBook:
    """With a guide's `chances`, the list follows those and not the outcomes."""
    schema, settings = tree_book.schema, prepared.settings
    sides = _find_rules(tree_book, prepared, coded, chances, guide)
    # The search may have seen only a sample, and it took an unknown condition to be false, where
    # the book refers the applicant. So the limits are checked on the real counts.
    floor = settings.leaf_floor(prepared.total_weight) - TOLERANCE
    while True:
        rules = _drafts([*sides, ()], tree_book)
        counts, _no_outcome, expected_bads = _count(rules, tree_book, prepared, chances)
        least_rate = settings.min_lift and settings.min_lift * add_up(counts).bad_rate
        fails = [
            each.weight < floor or (least_rate and each.bad_rate < least_rate)
            for each in counts[:-2]
        ]
        if not any(fails):
            break
        del sides[fails.index(True)]

    if not tree_book.has_decisions:
        outcomes = [schema.target.outcomes[np.argmax(each.mass)] for each in counts]
        rules = [replace(rule, outcome=each) for rule, each in zip(rules, outcomes, strict=False)]
        return _as_list(tree_book, [reworded(rule, schema) for rule in rules])

    total, counts = add_up(counts), counts[:-1]
    if expected_bads is None:
        risks = [path_risk([total, each]) for each in counts]
    else:
        risks = guided_risks(expected_bads, counts=counts, total=total)
    safer = {place: set(range(place + 1, len(rules))[:1]) for place in range(len(rules))}
    risks = pool_adjacent_violators(
        risks, [each.weight + prior_weight(total) for each in counts], safer
    )
    if schema.target.is_observed:
        risks = kept_within_intervals(risks, counts, safer)
    bad = prepared.outcomes.astype(float) if chances is None else chances
    if settings.is_knockout_list:
        tree_book = replace(tree_book, cutoffs=None)
    decided = []
    for rule, risk in zip(rules, map(short, risks), strict=True):
        knockout: Decision = "decline" if rule.conditions else "approve"
        decision = tree_book.cutoffs.decide(risk) if tree_book.cutoffs else knockout
        rule = replace(
            rule,
            outcome=schema.target.outcome_of(decision),
            decision=decision,
            risk=risk,
            effects=_effects(rule.conditions, prepared, bad),
        )
        decided.append(reworded(rule, schema, tree_book.default.risk))
    return _as_list(tree_book, decided)


def _find_rules(
    tree_book: RuleBook,
    prepared: Prepared,
    coded: CodedTable,
    chances: Floats | None,
    guide: Guide | None,
) -> list[Side]:
    """Give the conditions of each rule, but for the "everyone else" that ends the list."""
    if not coded.data.features:
        return []
    settings, data = prepared.settings, for_lists(coded).data
    if not tree_book.schema.target.is_observed:
        data = replace(data, n_classes=1)
    n_rules = len(tree_book.rules)  # as many as the outcomes support, or the search would fit noise
    if chances is not None:
        data = replace(data, soft_labels=labels_to_follow(chances, prepared)[prepared.coded_rows])
        n_rules = settings.max_leaf_nodes or n_rules
    limits = ListLimits(
        max_rules=n_rules - 1,
        max_conditions=min(
            filter(None, (_MOST_CONDITIONS, settings.max_conditions, settings.max_depth))
        ),
        min_weight=settings.leaf_floor(prepared.total_weight),
        min_lift=settings.min_lift or (settings.max_declined and _DEFAULT_MIN_LIFT),
        max_declined=settings.max_declined,
    )
    coded, menu = replace(coded, data=data), list_menu(data)
    start = list(_paths(tree_book, menu, prepared, coded))
    n_real = len(data.classes)
    if guide and guide.scores and not settings.has_own_guide:
        data = with_made_up_rows(coded, prepared, guide.scores)
    if n_real > ENOUGH_ROWS and chances is not None and not settings.is_knockout_list:
        data = importance_sample(data, ENOUGH_ROWS)
        limits = limits._replace(min_weight=limits.min_weight * _SAMPLING_MARGIN)
    found = find_list(
        data,
        menu,
        start,
        limits,
        n_real=n_real,
        by_risk=tree_book.has_decisions,
        seed=settings.seed,
    )
    return [decode_rule(coded, menu.by_feature(rule)) for rule in found]


def _paths(
    tree_book: RuleBook, menu: Menu, prepared: Prepared, coded: CodedTable
) -> Iterator[Conjunction]:
    """Write the tree's rules, riskiest first, in those of the menu's conditions that are near."""
    paths = [_split_ranges(rule.conditions) for rule in tree_book.rules]
    conditions = list(dict.fromkeys(itertools.chain(*paths)))
    truths = where_each_is_true(conditions, tree_book.schema, prepared.table)
    nearest = {}
    for condition, is_true in zip(conditions, truths, strict=True):
        index = coded.feature_named(condition.column)
        assert index is not None
        codes = coded.data.features[index].codes
        nearest[condition] = menu.nearest(index, codes, is_true[prepared.coded_rows])
    for path in paths:
        yield tuple(number for each in path if (number := nearest[each]) is not None)


def _split_ranges(conditions: Side) -> list[Condition]:
    """Write each range as its two ends, so that either of them can be dropped."""
    parts: list[Condition] = []
    for condition in conditions:
        if isinstance(condition, Interval) and math.isfinite(condition.high - condition.low):
            parts += [replace(condition, high=math.inf), replace(condition, low=-math.inf)]
        else:
            parts.append(condition)
    return parts


def _drafts(sides: list[Side], tree_book: RuleBook) -> list[Rule]:
    ids, outcome = rule_ids(len(sides)), tree_book.default.outcome
    return [Rule(each, side, outcome, effects=()) for each, side in zip(ids, sides, strict=True)]


def _count(
    rules: list[Rule], tree_book: RuleBook, prepared: Prepared, chances: Floats | None
) -> RuleCounts:
    schema, weights = tree_book.schema, prepared.weights
    conditions = (condition for rule in rules for condition in rule.conditions)
    matcher = matcher_for(conditions, schema, prepared.table)
    in_order = FirstMatch.in_order(tuple(rules), tree_book)
    positions = matcher.answer_positions(in_order, [*rules, tree_book.default], none=len(rules))
    return counts_by_position(positions, len(rules), schema, prepared.outcomes, weights, chances)


def _effects(conditions: Side, prepared: Prepared, bad: Floats) -> Effects:
    if not conditions:
        return ()
    is_true = where_each_is_true(conditions, prepared.schema, prepared.table)
    weights = np.ones(len(bad)) if prepared.weights is None else prepared.weights
    return effects_given_others([each.column for each in conditions], is_true, bad, weights)


def _as_list(tree_book: RuleBook, rules: list[Rule]) -> RuleBook:
    return replace(tree_book, kind="list", rules=tuple(rules), tree=(), samples={})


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
