"""The reasons that rulekit words itself, until someone writes their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from rulekit.language import _
from rulekit.schema import Schema
from rulekit.wording import describe_all, joined

if TYPE_CHECKING:
    from rulekit.rules import Rule

R = TypeVar("R", bound="Rule")

_MOST_DRIVERS = 3
_MINOR_EFFECT = 0.25  # of the largest; anything smaller is no reason


def default_reason() -> str:
    return _("A value is blank, new or unreadable, so no rule can decide.")


def band_reason(decision: str) -> str:
    """For an applicant whom no rule took points from."""
    return _("The score is high enough.") if decision == "approve" else _("The score is too low.")


def main_drivers(effects: Mapping[str, float], adverse: bool) -> tuple[str, ...]:
    """The columns that did most to raise the bad rate or, for an approval, to lower it."""
    push = {name: effect if adverse else -effect for name, effect in effects.items()}
    ranked = sorted(push, key=lambda name: -push[name])[:_MOST_DRIVERS]
    least = max([*push.values(), 0]) * _MINOR_EFFECT
    return tuple(name for index, name in enumerate(ranked) if not index or push[name] > least)


def reworded(rule: R, schema: Schema, portfolio: float | None = None) -> R:
    """With a reason that says what the rule now says, unless a person wrote its reason."""
    if rule.drivers is None:
        return rule
    by_column = {each.column: each for each in rule.conditions}
    drivers = tuple(name for name in rule.drivers if name in by_column) or tuple(by_column)
    words = describe_all((by_column[name] for name in drivers), schema)
    if not words:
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
    return replace(rule, reason=reason, drivers=drivers)
