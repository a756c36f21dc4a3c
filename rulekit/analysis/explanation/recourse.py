"""This module finds the smallest change to an applicant's values that would win approval.

Each column takes exactly one value, either its present one or a candidate near a rule's threshold.
An integer program chooses among them or, in a large tree or list, a best-first search does.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import as_numbers
from rulekit.analysis.explanation.searches import Choices, choose_best_first, choose_by_program
from rulekit.book.kinds import kind_of
from rulekit.model.conditions import Interval, accepted_numbers, thresholds_of
from rulekit.model.predicates import not_false_tests, true_tests
from rulekit.model.schema import Column
from rulekit.scoring.deciding import decide
from rulekit.scoring.matching import Matcher
from rulekit.scoring.rule_book import RuleBook

Candidates = dict[Any, float]  # the values to try, each with its distance from the applicant's

# A change that has no size of its own, as to another level or from a blank, counts as far as half
# of a number's typical range.
_UNORDERED_DISTANCE = 0.5
_TIE_BREAK = 1e-3
_SOLUTION_DIGITS = 6
_MAX_RULES_FOR_SOLVER = 100  # with a few hundred, the solver can take minutes


def find_smallest_change(
    book: RuleBook, applicant: pd.DataFrame, fixed: Collection[str]
) -> dict[str, float | str] | None:
    """Find new values for the fewest columns and, among such changes, the nearest.

    `applicant` has one row. A value never becomes a blank or a special code. The result is None if
    no change to the columns outside `fixed` reaches approval. Of the columns that a derived one
    links together, only one is changed. A search that reaches its limit raises `SearchLimitError`.
    """
    columns = [_choices_for(book, group, applicant, fixed) for group in _linked_columns(book)]
    if kind_of(book).has_score or len(book.deciders) <= _MAX_RULES_FOR_SOLVER:
        chosen = choose_by_program(book, columns)
    else:
        chosen = choose_best_first(book, columns)
    if chosen is None:
        return None
    changes = (column.changes[choice] for column, choice in zip(columns, chosen, strict=True))
    return dict(change for change in changes if change)


def _choices_for(
    book: RuleBook, group: list[str], applicant: pd.DataFrame, fixed: Collection[str]
) -> Choices:
    """List what may be done to a group of linked columns, and what each choice makes true."""
    choices = Choices(changes=[None], costs=[0], true={}, not_false={})
    n_columns = len(book.used_columns)
    variants = [applicant]
    for name in group:
        if name in fixed or book.schema[name].formula:
            continue
        candidates = _candidates(book, book.schema[name], applicant)
        for value, distance in candidates.items():
            choices.changes.append((name, value))
            choices.costs.append(_change_cost(distance, n_columns))
        copies = applicant.iloc[[0] * len(candidates)]
        variants.append(copies.assign(**{name: np.array(list(candidates), object)}))

    matchers = [Matcher.read(group, book.schema, variant) for variant in variants]
    conditions = [condition for name in group for condition in book.conditions_on(name)]
    for masks, tests_of in ((choices.true, true_tests), (choices.not_false, not_false_tests)):
        for condition, test in zip(conditions, tests_of(conditions, book.schema), strict=True):
            masks[condition] = np.concatenate([each.passes([test]) for each in matchers])
    return choices


def derived_from(book: RuleBook, name: str) -> list[Column]:
    """List the derived columns that the rules test, and that have this column as a part."""
    columns = (book.schema[each] for each in book.tested_columns)
    return [column for column in columns if column.formula and name in column.formula.parts]


def _linked_columns(book: RuleBook) -> list[list[str]]:
    """Group each derived column with its parts. Any other column is a group of its own."""
    groups: list[list[str]] = []
    for name in book.tested_columns:
        names = [column.name for column in book.schema.with_parts(name)]
        linked = [group for group in groups if not set(names).isdisjoint(group)]
        groups = [group for group in groups if group not in linked]
        groups.append(list(dict.fromkeys(itertools.chain(*linked, names))))
    return groups


def find_approved_range(book: RuleBook, approved: pd.DataFrame, name: str) -> Interval:
    """Find how far an approved applicant's number could move, all else equal, and stay approved."""
    probes = _probe_values(book, book.schema[name])
    intervals = list(probes)
    variants = approved.iloc[[0] * len(probes)].assign(**{name: list(probes.values())})
    deciders = decide(book.plan, variants).decider
    is_approved = [book.deciders[index].decision == "approve" for index in deciders]

    value = float(approved[name].iloc[0])
    first = last = next(index for index, interval in enumerate(intervals) if interval.spans(value))
    while first > 0 and is_approved[first - 1]:
        first -= 1
    while last + 1 < len(intervals) and is_approved[last + 1]:
        last += 1
    top = intervals[last]
    return replace(intervals[first], high=top.high, high_closed=top.high_closed)


def _probe_values(book: RuleBook, column: Column) -> dict[Interval, float]:
    """Cut the number line into the thresholds and the gaps around them, and pick a value in each.

    No rule changes its answer inside such an interval, so one value stands for all of it.
    """
    conditions = book.conditions_on(column.name)
    thresholds = thresholds_of([*conditions, accepted_numbers(column)])
    codes = (*column.special, *column.unseen_codes)
    probes = {}
    for low, high in itertools.pairwise([-math.inf, *thresholds, math.inf]):
        gap = Interval(column.name, low, high, low_closed=False, high_closed=False)
        threshold = Interval(column.name, high, high, low_closed=True, high_closed=True)
        for interval, value in ((gap, math.nextafter(high, low)), (threshold, high)):
            if math.isfinite(value) and value not in codes:
                probes[interval] = value
    return probes


def _change_cost(distance: float, n_columns: int) -> float:
    """Charge 1 for changing a column, and a little more for the distance.

    The extras of all the columns add up to less than 1, so that fewer columns always win.
    """
    return 1 + (1 - 1 / (1 + distance)) / n_columns


def _candidates(book: RuleBook, column: Column, applicant: pd.DataFrame) -> Candidates:
    cell = applicant[column.name]
    if column.kind == "category":
        return _candidate_levels(column, book.plan.inputs[column.name].levels, str(cell.iloc[0]))
    own_thresholds = thresholds_of(book.conditions_on(column.name))
    thresholds = sorted({*own_thresholds, *_derived_thresholds(book, column, applicant)})
    return _candidate_numbers(book, column, thresholds, float(as_numbers(cell).values[0]))


def _derived_thresholds(book: RuleBook, column: Column, applicant: pd.DataFrame) -> Iterator[float]:
    """Give the values of a column at which one that is derived from it reaches a threshold."""
    for derived in derived_from(book, column.name):
        assert derived.formula is not None
        values = {
            name: float(as_numbers(applicant[name]).values[0]) for name in derived.formula.parts
        }
        for threshold in thresholds_of(book.conditions_on(derived.name)):
            solution = derived.formula.solve_for(column.name, threshold, values)
            if math.isfinite(solution):
                yield float(f"{solution:.{_SOLUTION_DIGITS}g}")


def _candidate_levels(column: Column, levels: Sequence[str], present: str) -> Candidates:
    """Offer every level. Unless the levels have an order, an earlier one is slightly nearer."""
    distances = {
        level: _UNORDERED_DISTANCE * (1 + index * _TIE_BREAK) for index, level in enumerate(levels)
    }
    ranked = [level for level in levels if column.ordered and level not in column.outside_order]
    if present in ranked:
        start = ranked.index(present)
        distances |= {level: abs(index - start) / len(ranked) for index, level in enumerate(ranked)}
    return distances


def _candidate_numbers(
    book: RuleBook, column: Column, thresholds: list[float], present: float
) -> Candidates:
    """Offer each threshold and its two neighbours. Distances are shares of the typical range."""
    thresholds = thresholds or [0.0]
    low, high = column.typical or (thresholds[0], thresholds[-1])
    width = (high - low) or abs(high) or 1
    if profile := book.profiles.get(column.name):
        is_whole = profile.is_whole
    else:
        is_whole = all(number.is_integer() for number in (present, *thresholds))
    codes = (*column.special, *column.unseen_codes)
    is_ordinary_number = math.isfinite(present) and present not in codes

    candidates = {}
    for threshold in thresholds:
        for value in _values_around(threshold, width, is_whole):
            if value in codes or not accepted_numbers(column).spans(value):
                continue
            if is_ordinary_number:
                candidates[value] = abs(value - present) / width
            else:  # with nothing to measure from, prefer the threshold, and avoid negative values
                penalty = abs(value - threshold) / width + (1 if value < 0 else 0)
                candidates[value] = _UNORDERED_DISTANCE + _TIE_BREAK * penalty
    return candidates


def _values_around(threshold: float, width: float, is_whole: bool) -> list[float]:
    """Give the threshold, and the values one step above and below it.

    The step is 1 in a column of whole numbers. Elsewhere it is the threshold's last digit or the
    third digit of the column's `width`, whichever is finer. Decimals keep the values short.
    """
    exact = Decimal(repr(threshold))
    last_digit = int(exact.normalize().as_tuple().exponent)
    exponent = min(last_digit, math.floor(math.log10(width)) - 2)
    start, step = (round(exact), 1) if is_whole else (exact, Decimal(1).scaleb(exponent))
    return [float(start + direction * step) for direction in (0, 1, -1)]
