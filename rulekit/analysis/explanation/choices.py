"""This module holds what both searches for the smallest change start from, and how they give up."""

from dataclasses import dataclass

from rulekit._utils.values import Mask
from rulekit.model.conditions import Condition

Change = tuple[str, float | str]  # a column and its new value


class SearchLimitError(Exception):
    """The search reached its limit, so it is not known whether any change would be approved."""


@dataclass(frozen=True)
class Choices:
    """What may be done to one column, or to one group of linked columns. Exactly one is chosen.

    The first choice keeps the present values: its change is None and its cost is 0. Each mask has
    an entry for each choice, which tells whether it makes the condition true, or not false.
    """

    changes: list[Change | None]
    costs: list[float]
    true: dict[Condition, Mask]
    not_false: dict[Condition, Mask]
