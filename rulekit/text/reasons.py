"""The reasons that rulekit words itself, until someone writes their own."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from rulekit._utils.language import Language, _, use_language
from rulekit.conditions import Condition
from rulekit.model.book import DEFAULT_ID, AnyBook, Band, Effects, Rule
from rulekit.model.kinds.points import band_reason
from rulekit.schema import Schema
from rulekit.text.wording import describe_all, joined

R = TypeVar("R", bound=Rule)

MOST_REASONS = 4
_MINOR_EFFECT = 0.25  # of the largest; anything smaller is no reason
_VAGUE = re.compile(
    r"^\W*((does not|doesn't|did not|fails? to) (meet|satisfy|pass)|outside|against|per)?\s*"
    r"(our |the )?((internal|credit|lending|bank|company) )*(policy|criteria|standards?)\W*$"
    r"|^(不符合|不满足)(本行|我行|内部|信贷|授信)*(政策|标准|要求)\W*$",
    re.IGNORECASE,
)


def default_reason() -> str:
    return _("A value is blank, new or unreadable, so no rule can decide.")


def is_vague(reason: str) -> bool:
    """Such as "does not meet policy", which tells an applicant nothing."""
    return bool(_VAGUE.match(reason.strip()))


def as_effects(shifts: Mapping[str, float]) -> Effects:
    return tuple((name, round(shift, 4) + 0.0) for name, shift in shifts.items())


def stated_reasons(rule: Rule, schema: Schema) -> list[str]:
    """A rule's reasons one by one, the weightiest first. People part theirs with semicolons."""
    if rule.effects is None:
        return [part.strip() for part in re.split("[;；]", rule.reason) if part.strip()]
    return describe_all(driving_conditions(rule), schema)


def driving_conditions(rule: Rule) -> list[Condition]:
    by_column = {each.column: each for each in rule.conditions}
    return [by_column[name] for name in _drivers(rule)]


def _drivers(rule: Rule) -> list[str]:
    """The columns that did most to raise the bad rate or, for an approval, to lower it.

    A condition that was written by hand has no measured effect, and is always named.
    """
    sign, measured = -1 if rule.decision == "approve" else 1, dict(rule.effects or ())
    names = [each.column for each in rule.conditions]
    push = {name: sign * measured[name] for name in names if name in measured}
    unmeasured = [name for name in names if name not in push]
    ranked = sorted(push, key=lambda name: -push[name])[:MOST_REASONS]
    least = max([*push.values(), 0]) * _MINOR_EFFECT
    return [name for name in ranked if push[name] > least] + unmeasured or ranked[:1]


def reworded(rule: R, schema: Schema, portfolio: float | None = None) -> R:
    """With a reason that says what the rule now says, unless a person wrote its reason."""
    if rule.effects is None:
        return rule
    words = stated_reasons(rule, schema)
    if rule.id == DEFAULT_ID:
        reason = default_reason()
    elif isinstance(rule, Band):
        reason = band_reason(rule.decision)
    elif not words:
        reason = _("No other rule applies.")
    elif rule.points is not None:
        reason = joined(words)
    elif (
        rule.risk is not None
        and portfolio is not None
        and rule.risk != portfolio
        and (rule.risk < portfolio) == (rule.decision == "approve")
    ):
        lower, higher = _("Lower risk: {conditions}"), _("Higher risk: {conditions}")
        reason = (lower if rule.risk < portfolio else higher).format(conditions="; ".join(words))
    else:  # a decision that goes against the risk must not claim it
        reason = "; ".join(words)
    return replace(rule, reason=reason)


def in_words_of(book: AnyBook, language: Language) -> AnyBook:
    """With each reason that rulekit words made afresh, in this language."""

    def fresh(rule: R) -> R:
        return reworded(rule, book.schema, book.default.risk)

    with use_language(language):
        return replace(
            book,
            lang=language,
            overrides=tuple(map(fresh, book.overrides)),
            rules=tuple(map(fresh, book.rules)),
            bands=tuple(map(fresh, book.bands)),
            default=fresh(book.default),
        )
