"""Turns `blanks="refer"` into policy rules, which refer an applicant who has such a blank.

Policy rules are tried first in every kind and form of a book, and neither cut-offs nor shaping
change them. Each has its own counts and risk, and the other rules are learned on whoever passes.

A column that the setting names, or matches by a pattern, is always covered. "refer" alone covers
the columns that a written or learned rule tests, so that nobody is referred for a blank that has
no bearing.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from rulekit.errors import RulekitError, quoted
from rulekit.learning.bins import without_weak
from rulekit.learning.preparing import Prepared
from rulekit.learning.written_rules import who_passes
from rulekit.model.conditions import only_blanks
from rulekit.model.schema import Column, Schema
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook

_ID_PREFIX = "BLANK"


def is_blank_rule(rule: Rule) -> bool:
    return bool(re.fullmatch(rf"{_ID_PREFIX}\d+", rule.id))


def with_blanks_referred(prepared: Prepared, learn: Callable[[Prepared], RuleBook]) -> Prepared:
    """Add a rule for each covered column that has blanks in training.

    Which of those columns the rules need is found by `learn`, from a trial book that may use their
    blanks. The others are left out, since the final book could not use them without referring more.
    """
    settings = prepared.settings
    if "refer" not in settings.blanks.values():
        return prepared
    if taken := next(filter(is_blank_rule, prepared.policy), None):
        raise RulekitError(
            f"`blanks=` needs ids such as {taken.id} for itself. Give the policy rule another."
        )
    for name in settings.named_columns()["blanks"]:
        if settings.refers_blanks(name) and name not in {each.name for each in _inputs(prepared)}:
            raise RulekitError(
                f'`blanks=` names "{name}", which is not learned from. To refer its blanks all '
                f'the same, write the policy rule "{name} IS NULL" with the decision "refer".'
            )
    with_blanks = [
        column
        for column in _inputs(prepared)
        if settings.refers_blanks(column.name)
        and column.read(prepared.series[column.name]).blank.any()
    ]
    needed = [column for column in with_blanks if _is_always_covered(column, prepared)]
    if needed != with_blanks:
        trial = replace(
            _with_rule_for_each(needed, prepared), settings=replace(settings, blanks={})
        )
        book = learn(trial)
        used = _used_by(book.rules, book.schema)
        needed = [column for column in with_blanks if column in needed or column.name in used]
    offered = prepared.schema.columns
    unused = [column.name for column in with_blanks if column in offered and column not in needed]
    return without_weak(_with_rule_for_each(needed, prepared), unused)


def without_blank_rules(prepared: Prepared) -> Prepared:
    written = {rule.id for rule in prepared.settings.policy}
    return replace(prepared, policy=tuple(rule for rule in prepared.policy if rule.id in written))


def policy_for(book: RuleBook, prepared: Prepared) -> tuple[Rule, ...]:
    """Give the policy, with one more rule for the covered columns that had no blank in training."""
    used = _used_by(book.rules, book.schema)
    have_rules = {rule.conditions[0].column for rule in prepared.policy if is_blank_rule(rule)}
    others = [
        column
        for column in _inputs(prepared)
        if prepared.settings.refers_blanks(column.name)
        and column.name not in have_rules
        and (column.name in used or _is_always_covered(column, prepared))
    ]
    return _with_rule(others, prepared).policy if others else prepared.policy


def _inputs(prepared: Prepared) -> list[Column]:
    return [column for column in prepared.schema.all_columns if column.name in prepared.series]


def _is_always_covered(column: Column, prepared: Prepared) -> bool:
    if column.name in _used_by(without_blank_rules(prepared).policy, prepared.schema):
        return True
    named = {key: choice for key, choice in prepared.settings.blanks.items() if key != "*"}
    return replace(prepared.settings, blanks=named).refers_blanks(column.name)


def _used_by(rules: Sequence[Rule], schema: Schema) -> set[str]:
    tested = {condition.column for rule in rules for condition in rule.all_conditions}
    return {column.name for name in tested for column in schema.with_parts(name)}


def _with_rule_for_each(columns: Sequence[Column], prepared: Prepared) -> Prepared:
    for column in columns:
        prepared = _with_rule([column], prepared)
    if columns and not who_passes(prepared.schema, prepared.policy, prepared.table).any():
        raise RulekitError(
            f"Every row has a blank in one of {quoted(each.name for each in columns)}, so there is "
            "nothing to learn from. Name fewer columns in `blanks=`, or exclude some."
        )
    return prepared


def _with_rule(columns: Sequence[Column], prepared: Prepared) -> Prepared:
    """The new rule comes after the written ones, unless one of those approves."""
    policy = list(prepared.policy)
    first, *others = [(only_blanks(column),) for column in columns]
    rule = Rule(
        f"{_ID_PREFIX}{sum(map(is_blank_rule, policy)) + 1}",
        first,
        prepared.schema.target.outcome_of("refer"),
        "refer",
        effects=(),
        alternatives=tuple(others),
    )
    approvals = (place for place, each in enumerate(policy) if each.decision == "approve")
    policy.insert(next(approvals, len(policy)), rule)
    return replace(prepared, policy=tuple(policy))
