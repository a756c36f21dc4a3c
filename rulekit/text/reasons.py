"""This module words each rule's reason, unless a person has written one.

A generated reason names the conditions that did most to move the rule's bad rate. A rule's
`effects` hold those moves by column, and are None if a person wrote the reason.
"""

import re
from dataclasses import replace
from typing import TypeVar

from rulekit._utils.language import Language, _, use_language
from rulekit.book.data import AnyBook, Book
from rulekit.book.kinds import band_reason, kind_of
from rulekit.model.conditions import Condition, Levels, no_numbers
from rulekit.model.schema import Column, Schema
from rulekit.rules import Band, Rule
from rulekit.text.wording import describe, describe_all, joined
from rulekit.text.written import compared_categories

AnyRule = TypeVar("AnyRule", bound=Rule)

MOST_REASONS = 4
MINOR_EFFECT_SHARE = 0.25  # an effect of at most this share of the largest is no reason
_VAGUE = re.compile(
    r"^\W*((does not|doesn't|did not|fails? to) (meet|satisfy|pass)|outside|against|per)?\s*"
    r"(our |the )?((internal|credit|lending|bank|company) )*(policy|criteria|standards?)\W*$"
    r"|^(不符合|不满足)(本行|我行|内部|信贷|授信)*(政策|标准|要求)\W*$",
    re.IGNORECASE,
)


def default_reason(schema: Schema) -> str:
    if not any(column.accepted_range for column in schema.all_columns):
        return _("A value is blank, new or unreadable, so no rule can decide.")
    return _("A value is blank, new, unreadable or out of range, so no rule can decide.")


def uncovered_reason() -> str:
    """Give the default's reason where it also takes applicants whose values are all in order."""
    return _("No rule decides this case.")


def reworded_default(book: Book) -> Rule:
    """Return the default rule, with a reason that is true of all whom it can take."""
    if book.default.effects is None:
        return book.default
    reason = uncovered_reason() if kind_of(book).has_gap(book) else default_reason(book.schema)
    return replace(book.default, reason=reason)


def is_vague(reason: str) -> bool:
    """Say whether a reason tells an applicant nothing, as "does not meet policy" does."""
    return bool(_VAGUE.match(reason.strip()))


def stated_reasons(rule: Rule, schema: Schema) -> list[str]:
    """List a rule's reasons, the most important first. A person's text is split at semicolons."""
    if rule.effects is None:
        return [part.strip() for part in re.split("[;；]", rule.reason) if part.strip()]
    if compared := compared_categories(rule.sides, schema):
        first, symbol, second = compared
        if symbol == "=":
            return [_("{first} is the same as {second}", first=first.title, second=second.title)]
        return [_("{first} differs from {second}", first=first.title, second=second.title)]
    if rule.alternatives:
        return [_(", or ").join(joined(describe_all(side, schema)) for side in rule.sides)]
    return describe_all(driving_conditions(rule), schema)


def true_part(condition: Condition, column: Column, value: str | float | None) -> str:
    """Word just the part of a condition that is true of one value, which is None for a blank.

    "Income is at most 100, or blank" becomes "Income is at most 100" or "Income is blank", because
    a value that is too low and one that was not supplied are different reasons.
    """
    part = replace(condition, blank=None)
    if value is None:
        part = Levels(column.name, blank=True)
    elif isinstance(part, Levels):
        if part.levels and part.levels != set(column.levels):
            part = Levels(column.name, frozenset([str(value)]))
    elif value in part.codes:
        part = no_numbers(column.name, codes=[float(value)])
    elif not part.has_all_numbers:
        part, column = replace(part, codes=frozenset()), replace(column, special=())
    return describe(part, column)


def driving_conditions(rule: Rule) -> list[Condition]:
    """List the conditions that did most to raise the bad rate or, for an approval, to lower it.

    A condition that was written by hand has no measured effect, and is always listed.
    """
    sign = -1 if rule.decision == "approve" else 1
    strengths = {name: sign * effect for name, effect in rule.effects or ()}
    measured = [condition for condition in rule.conditions if condition.column in strengths]
    unmeasured = [condition for condition in rule.conditions if condition.column not in strengths]
    if not measured:
        return unmeasured
    ranked = sorted(measured, key=lambda condition: -strengths[condition.column])[:MOST_REASONS]
    threshold = max(strengths[ranked[0].column], 0) * MINOR_EFFECT_SHARE
    major = [condition for condition in ranked if strengths[condition.column] > threshold]
    if major or unmeasured:
        return major + unmeasured
    return ranked[:1]  # a rule with conditions always gives at least one reason


def reworded(rule: AnyRule, schema: Schema, portfolio: float | None = None) -> AnyRule:
    """Return the rule with a reason that fits its present conditions, unless a person wrote it.

    `portfolio` is the portfolio's risk, against which the rule's is called lower or higher.
    """
    if rule.effects is None:
        return rule
    return replace(rule, reason=_generate_reason(rule, schema, portfolio))


def _generate_reason(rule: Rule, schema: Schema, portfolio_risk: float | None) -> str:
    if isinstance(rule, Band):
        return band_reason(rule.decision)
    reasons = stated_reasons(rule, schema)
    if not reasons:
        return _("No other rule applies.")
    if rule.points is not None:
        return joined(reasons)
    conditions = "; ".join(reasons)
    # The risk is named only where the decision agrees with it.
    if rule.risk is not None and portfolio_risk is not None and not rule.is_held(schema):
        if rule.decision == "approve" and rule.risk < portfolio_risk:
            return _("Lower risk: {conditions}", conditions=conditions)
        if rule.decision != "approve" and rule.risk > portfolio_risk:
            return _("Higher risk: {conditions}", conditions=conditions)
    return conditions


def in_words_of(book: AnyBook, language: Language) -> AnyBook:
    """Return the book set to `language`, with every generated reason worded again in it.

    That wording only follows the rules, so any approval is bound afresh and does not lapse.
    """

    def reword(rule: AnyRule) -> AnyRule:
        return reworded(rule, book.schema, book.default.risk)

    with use_language(language):
        return replace(
            book,
            lang=language,
            signoff=dict(book.signoff),
            signature=None,
            overrides=tuple(reworded(rule, book.schema) for rule in book.overrides),
            rules=tuple(map(reword, book.rules)),
            bands=tuple(map(reword, book.bands)),
            default=reworded_default(book),
        )
