"""A rule, and the converter that flattens a tree's paths into rules."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from rulekit._utils.pickled_names import finder_for
from rulekit.model.conditions import Condition
from rulekit.model.loan_terms import NO_TERMS, CheckedTerms
from rulekit.model.schema import Decision, Label

if not TYPE_CHECKING:
    __getattr__ = finder_for(__name__)

Side = tuple[Condition, ...]  # conditions that are joined by AND

Effects = tuple[tuple[str, float], ...]

DEFAULT_ID = "DEFAULT"


@dataclass(frozen=True)
class Rule:
    """IF all `conditions` hold THEN `outcome`. With no bad label there is no decision or risk.

    A points rule has `points` in place of a decision and a risk. `effects` say how far each column
    moved the bad rate, and the reason is worded from them. They are None if a person wrote it.

    An override may have `alternatives`, each of which follows an OR. It is then true if any of its
    `sides` is, and otherwise unknown if any is unknown. If it has no `risk`, its book gives it one.

    A rule is `pinned` if its decision was set by a step of shaping, which later steps respect.
    `terms` are what an applicant is given with the decision, such as {"limit": 5000}.
    """

    id: str
    conditions: tuple[Condition, ...]
    outcome: Label
    decision: Decision | None = None
    risk: float | None = None
    reason: str = ""
    points: int | None = field(default=None, kw_only=True)
    comment: str = field(default="", kw_only=True)
    effects: Effects | None = field(default=None, kw_only=True)
    alternatives: tuple[Side, ...] = field(default=(), kw_only=True)
    pinned: bool = field(default=False, kw_only=True)
    terms: CheckedTerms = field(default=NO_TERMS, kw_only=True)

    @property
    def sides(self) -> tuple[Side, ...]:
        return (self.conditions, *self.alternatives)

    @property
    def all_conditions(self) -> Side:
        return tuple(condition for side in self.sides for condition in side)

    def one_per_side(self) -> tuple[Self, ...]:
        """Give a copy of the rule for each of its sides, with that side's conditions alone."""
        if not self.alternatives:
            return (self,)
        return tuple(replace(self, conditions=side, alternatives=()) for side in self.sides)


@dataclass(frozen=True)
class Band(Rule):
    """A band decides the scores from `from_score` up to the next band. The lowest has no floor."""

    from_score: int | None = field(default=None, kw_only=True)
