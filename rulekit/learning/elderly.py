"""This module finds, by proof, whether being 62 or older can alone make an applicant fare worse.

Regulation B calls such an applicant elderly (12 CFR 1002.2(o)). It forbids taking age into account
once an applicant can enter into a contract (12 CFR 1002.6(b)(2)(i)). A scoring system may use it if
an elderly applicant's age "is not assigned a negative factor or value" (12 CFR 1002.6(b)(2)(ii)).
"""

import itertools
import re
from collections.abc import Iterator

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.learning.monotonic import Breach, breaches_between
from rulekit.learning.sensitive import is_age_in_years
from rulekit.model.conditions import Condition, Interval
from rulekit.model.regions import Axis, Space, Value
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook

ELDERLY_FROM = 62

_MOST_RULES = 300  # every two rules are compared
_OPEN_TOP = re.compile(r"\+|>|≥|over|above|older|plus|以上", re.IGNORECASE)
_OPEN_BOTTOM = re.compile(r"^\s*(<(?!=)|under|below)", re.IGNORECASE)


def age_cautions(book: RuleBook) -> Iterator[str]:
    if not book.has_decisions:
        return
    for name in book.tested_columns:
        column = book.schema[name]
        if not is_age_in_years(column):
            continue
        try:
            breach = _first_breach(book, column)
        except RulekitError:
            yield _(
                'The rules are too many to check whether "{column}" counts against applicants '
                "aged 62 or older.",
                column=name,
            )
            continue
        if breach:
            yield _(
                'Applicants aged 62 or older can fare worse for their age alone: with "{column}" '
                "{older} and not {younger}, under {rules}. In the United States, Regulation B "
                "forbids taking age into account (12 CFR 1002.6(b)(2)(i)). A scoring system may, "
                "if such an age is given no negative factor or value (1002.6(b)(2)(ii)). Exclude "
                'the column, make it monotone "down", or change the rules.',
                column=name,
                older=_age_words(breach.better),
                younger=_age_words(breach.worse),
                rules=listed(breach.rules),
            )


def _first_breach(book: RuleBook, column: Column) -> Breach | None:
    if len(book.deciders) > _MOST_RULES:
        raise RulekitError("There are too many rules to check.")
    conditions: list[Condition] = [each for rule in book.all_rules for each in rule.all_conditions]
    if column.kind == "number":
        conditions.append(Interval(column.name, low=ELDERLY_FROM))  # gives that age its own cell
    space = Space(book.schema, conditions)
    index = [axis.column.name for axis in space.axes].index(column.name)
    is_elderly = _elderly_by_cell(space.axes[index])
    elderly = [cell for cell in is_elderly if is_elderly[cell]]
    younger = [cell for cell in reversed(is_elderly) if not is_elderly[cell]]
    return next(breaches_between(book, space, index, itertools.product(elderly, younger)), None)


def _elderly_by_cell(axis: Axis) -> dict[int, bool]:
    """Tell of each cell that holds ages whether any is 62 or more. A level may be "55-64"."""
    is_elderly = {}
    for cell, value in enumerate(axis.values):
        if isinstance(value, str):
            if ages := [float(age) for age in re.findall(r"\d+(?:\.\d+)?", value)]:
                oldest = max(ages) - 1 if _OPEN_BOTTOM.search(value) else max(ages)
                is_elderly[cell] = oldest >= ELDERLY_FROM or bool(_OPEN_TOP.search(value))
        elif value is not None and cell < axis.n_ordered:
            is_elderly[cell] = value >= ELDERLY_FROM
    return is_elderly


def _age_words(value: Value) -> str:
    return value if isinstance(value, str) else number(value or 0)
