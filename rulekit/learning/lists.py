"""A tree book simplified into an ordered list."""

import functools
import itertools
import math
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.conditions import Condition, Interval, is_true, merge
from rulekit.counts import Counts, add_up
from rulekit.learning.flatten import rule_ids
from rulekit.learning.induction.decision_list import ListBuilder, ListLimits
from rulekit.learning.monotonic import breaches
from rulekit.learning.preparing import Prepared
from rulekit.learning.risk_estimates import path_risk
from rulekit.model.book import Effects
from rulekit.model.regions import Space
from rulekit.model.steps import FirstMatch
from rulekit.risk import short
from rulekit.rules import Rule, RuleBook
from rulekit.scoring.matching import matcher_for
from rulekit.text.reasons import as_effects, reworded


def list_book(tree: RuleBook, prepared: Prepared, chances: Floats | None) -> RuleBook:
    """With a guide's `chances`, the list follows those and not the outcomes."""
    settings, schema = prepared.settings, tree.schema
    paths = [[part for each in rule.conditions for part in _sides(each)] for rule in tree.rules]
    conditions = list(dict.fromkeys(each for path in paths for each in path))
    cells = {name: schema[name].read(prepared.series[name]) for name in tree.used_columns}
    truth = np.array([is_true(c, schema[c.column], cells[c.column]) for c in conditions]).reshape(
        len(conditions), len(prepared.outcomes)
    )
    weights = np.ones(truth.shape[1]) if prepared.row_weights is None else prepared.row_weights
    n_outcomes = len(schema.target.outcomes)
    shares = (
        np.eye(n_outcomes)[prepared.outcomes].T
        if chances is None
        else np.array([1 - chances, chances])
    )
    chosen: list[tuple[int, ...]] = []
    if conditions:
        packed = np.ascontiguousarray(np.packbits(truth, axis=0).T)
        _, first, cell = np.unique(
            packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        masses = np.array([np.bincount(cell, weights * each) for each in shares], float)
        limits = ListLimits(
            settings.leaf_floor(weights.sum()), settings.min_lift, settings.max_declined
        )
        builder = ListBuilder(truth[:, first], masses, limits, tree.has_decisions)
        chosen = builder.build([tuple(map(conditions.index, path)) for path in paths])
    rules = [_merged([conditions[index] for index in rule]) for rule in [*chosen, ()]]
    drafts = [
        Rule(rule_id, rule, tree.default.outcome, effects=())
        for rule_id, rule in zip(rule_ids(len(rules)), rules, strict=True)
    ]
    matcher = matcher_for(itertools.chain(*rules), schema, prepared.table)
    position = matcher.answer_positions(
        FirstMatch.in_order(tuple(drafts), tree), [*drafts, tree.default], none=len(drafts)
    )
    masses = np.array(
        [np.bincount(position, weights * each, len(drafts) + 1)[:-1] for each in shares]
    ).T
    drafts = [
        replace(draft, outcome=schema.target.outcomes[mass.argmax()])
        for draft, mass in zip(drafts, masses, strict=True)
    ]
    if tree.has_decisions:
        for index, parts in enumerate(chosen):
            tests = [(conditions[each].column, truth[each]) for each in parts]
            drafts[index] = replace(drafts[index], effects=_effects(tests, shares[-1], weights))
        return _with_risks(
            tree, drafts, masses, is_knockout=bool(settings.min_lift or settings.max_declined)
        )
    return replace(
        tree,
        kind="list",
        rules=tuple(reworded(each, schema) for each in drafts),
        tree=(),
        samples={},
    )


def _sides(condition: Condition) -> list[Condition]:
    """A range as its two ends, so that either can be dropped."""
    if isinstance(condition, Interval) and math.isfinite(condition.high - condition.low):
        return [replace(condition, high=math.inf), replace(condition, low=-math.inf)]
    return [condition]


def _merged(parts: list[Condition]) -> tuple[Condition, ...]:
    names = dict.fromkeys(each.column for each in parts)
    return tuple(functools.reduce(merge, (c for c in parts if c.column == n)) for n in names)


def _effects(tests: list[tuple[str, Mask]], bad: Floats, weights: Floats) -> Effects:
    """How far each column moves the bad rate of those who meet the rule's other conditions."""

    def rate(but: str | None) -> float:
        met = weights * np.all([true for name, true in tests if name != but], axis=0)
        return float(met @ bad / met.sum())

    return as_effects({name: rate(None) - rate(name) for name, _true in tests})


def _with_risks(tree: RuleBook, drafts: list[Rule], masses: Floats, is_knockout: bool) -> RuleBook:
    assert tree.cutoffs
    schema, cutoffs = tree.schema, tree.cutoffs
    counts = [Counts((0, round(sum(mass))), tuple(mass)) for mass in masses.tolist()]
    risks = np.array([path_risk([add_up(counts), each]) for each in counts])
    sizes, pool = masses.sum(axis=1) + 1, np.arange(len(drafts))
    ids = [rule.id for rule in drafts]
    while True:
        rules = []
        for draft, risk in zip(drafts, map(short, risks), strict=True):
            decision = (
                ("decline" if draft.conditions else "approve")
                if is_knockout
                else cutoffs.decide(risk)
            )
            outcome = schema.target.outcomes[decision != "approve"]
            rules.append(
                reworded(
                    replace(draft, outcome=outcome, decision=decision, risk=risk),
                    schema,
                    tree.default.risk,
                )
            )
        book = replace(
            tree,
            kind="list",
            rules=tuple(rules),
            tree=(),
            samples={},
            cutoffs=None if is_knockout else cutoffs,
        )
        space = Space(schema, (each for rule in rules for each in rule.conditions))
        pairs = ([ids.index(name) for name in each.rules] for each in breaches(book, space))
        pair = next((each for each in pairs if pool[each[0]] != pool[each[1]]), None)
        if pair is None:
            return book
        # Rules that break a monotone constraint share their mean risk.
        members = np.isin(pool, pool[pair])
        pool[members], risks[members] = (
            pool[pair[0]],
            np.average(risks[members], weights=sizes[members]),
        )
