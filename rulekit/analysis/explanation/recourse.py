"""This module finds the smallest change to an applicant's values that would win approval.

The search is a 0-1 integer program. Each column takes exactly one value, either its present one or
a candidate near a rule's threshold. Further variables say which rules those values match, and
constraints require that an approving rule decides.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import as_numbers
from rulekit.analysis.explanation.binary_program import BinaryProgram, LinearSum, Variable
from rulekit.conditions import Condition, Interval, Levels, is_true, is_unknown
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import Rule, RuleBook
from rulekit.schema import Column
from rulekit.scoring.deciding import decide

Candidates = dict[Any, float]  # the values to try, each with its distance from the applicant's
RuleVariables = Mapping[str, Variable]  # by the rule's id

# A change that has no size of its own, as to another level or from a blank, counts as far as half
# of a number's typical range.
_UNORDERED_DISTANCE = 0.5
_TIE_BREAK = 1e-3
_SOLUTION_DIGITS = 6


def find_smallest_change(
    book: RuleBook, applicant: pd.DataFrame, fixed: Collection[str]
) -> dict[str, float | str] | None:
    """Find new values for the fewest columns and, among such changes, the nearest.

    `applicant` has one row. A value never becomes a blank or a special code. The result is None if
    no change to the columns outside `fixed` reaches approval. Of the columns that a derived one
    links together, only one is changed.
    """
    rules = (*book.overrides, *book.rules)
    program = BinaryProgram()
    changes: dict[Variable, tuple[str, float | str]] = {}
    # Each sum is 1 if the value chosen for the column makes the condition true, or not false.
    true: dict[Condition, LinearSum] = {}
    not_false: dict[Condition, LinearSum] = {}
    for group in _linked_columns(book):
        choices = [program.add_variable()]  # keeping the present values costs nothing
        variants = [applicant]
        for name in group:
            if name in fixed or book.schema[name].formula:
                continue
            candidates = _candidates(book, book.schema[name], applicant)
            for value, distance in candidates.items():
                variable = program.add_variable(_change_cost(distance, len(book.used_columns)))
                changes[variable] = (name, value)
                choices.append(variable)
            copies = applicant.iloc[[0] * len(candidates)]
            variants.append(copies.assign(**{name: np.array(list(candidates), object)}))
        program.require_exactly_one(choices)

        series = [book.schema.series_of(variant) for variant in variants]
        for name in group:
            column = book.schema[name]
            cells = [column.read(each[name]) for each in series]
            for condition in _conditions_on(name, rules):
                holds = np.concatenate([is_true(condition, column, part) for part in cells])
                unknown = np.concatenate([is_unknown(condition, column, part) for part in cells])
                true[condition] = dict.fromkeys(itertools.compress(choices, holds), 1)
                may_hold = itertools.compress(choices, holds | unknown)
                not_false[condition] = dict.fromkeys(may_hold, 1)

    _require_approval(
        program,
        book,
        matches=_add_rule_variables(program, rules, true),
        may_match=_add_rule_variables(program, rules, not_false),
    )
    is_chosen = program.solve()
    if is_chosen is None:
        return None
    return dict(change for variable, change in changes.items() if is_chosen[variable])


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
    thresholds = _thresholds(_conditions_on(column.name, book.all_rules))
    codes = (*column.special, *column.unseen_codes)
    probes = {}
    for low, high in itertools.pairwise([-math.inf, *thresholds, math.inf]):
        gap = Interval(column.name, low, high, low_closed=False, high_closed=False)
        threshold = Interval(column.name, high, high, low_closed=True, high_closed=True)
        for interval, value in ((gap, math.nextafter(high, low)), (threshold, high)):
            if math.isfinite(value) and value not in codes:
                probes[interval] = value
    return probes


def _conditions_on(name: str, rules: Iterable[Rule]) -> list[Condition]:
    """List the distinct conditions that the rules set on one column."""
    conditions = dict.fromkeys(condition for rule in rules for condition in rule.all_conditions)
    return [condition for condition in conditions if condition.column == name]


def _thresholds(conditions: Iterable[Condition]) -> list[float]:
    ends: set[float] = set()
    for condition in conditions:
        if isinstance(condition, Interval):
            ends.update((condition.low, condition.high))
    return sorted(end for end in ends if math.isfinite(end))


def _change_cost(distance: float, n_columns: int) -> float:
    """Charge 1 for changing a column, and a little more for the distance.

    The extras of all the columns add up to less than 1, so that fewer columns always win.
    """
    return 1 + (1 - 1 / (1 + distance)) / n_columns


def _add_rule_variables(
    program: BinaryProgram, rules: Iterable[Rule], sums: Mapping[Condition, LinearSum]
) -> RuleVariables:
    """Add a variable for each rule, which is 1 when all the sums on one of its sides are."""
    variables = {}
    for rule in rules:
        sides = [program.add_conjunction([sums[each] for each in side]) for side in rule.sides]
        variables[rule.id] = program.add_disjunction(sides) if rule.alternatives else sides[0]
    return variables


def _require_approval(
    program: BinaryProgram, book: RuleBook, *, matches: RuleVariables, may_match: RuleVariables
) -> None:
    """Require that an approving rule or band decides the applicant.

    A rule's variable in `matches` is 1 if the rule is true, and in `may_match` if it is true or
    unknown.
    """
    approving = [rule for rule in book.deciders if rule.decision == "approve"]
    decides = {rule.id: program.add_variable() for rule in approving}
    program.require_exactly_one(list(decides.values()))
    # A rule can decide only if it matches.
    for rule_id in decides.keys() & matches.keys():
        program.require({decides[rule_id]: 1, matches[rule_id]: -1}, high=0)

    def any_decides(rules: Iterable[Rule]) -> LinearSum:
        return {decides[rule.id]: 1 for rule in rules if rule.id in decides}

    # An ordered rule that is true or unknown keeps every later rule from deciding.
    for index, rule in enumerate(kind_of(book).ordered_rules(book)):
        program.require(any_decides(book.deciders[index + 1 :]) | {may_match[rule.id]: 1}, high=1)
    if kind_of(book).has_score:
        # A band can decide only if no points rule is unknown.
        for rule in book.rules:
            rule_is_unknown: LinearSum = {may_match[rule.id]: 1, matches[rule.id]: -1}
            program.require(any_decides(book.bands) | rule_is_unknown, high=1)
        _require_score_in_band(program, book, matches=matches, decides=decides)


def _require_score_in_band(
    program: BinaryProgram, book: RuleBook, *, matches: RuleVariables, decides: RuleVariables
) -> None:
    """Require `floor <= points < ceiling` of the band that decides.

    For any other band, the same constraints relax to `lowest <= points <= highest`, which is
    always true.
    """
    points: LinearSum = {matches[rule.id]: rule.points or 0 for rule in book.rules}
    lowest = sum(min(rule_points, 0) for rule_points in points.values())
    highest = sum(max(rule_points, 0) for rule_points in points.values())
    cutoffs = [(band.from_score or 0) - scale_of(book).base for band in book.bands[1:]]
    floors, ceilings = [lowest, *cutoffs], [*cutoffs, highest + 1]
    for band, floor, ceiling in zip(book.bands, floors, ceilings, strict=True):
        if band.id in decides:
            program.require(points | {decides[band.id]: lowest - floor}, low=lowest)
            program.require(points | {decides[band.id]: highest - ceiling + 1}, high=highest)


def _candidates(book: RuleBook, column: Column, applicant: pd.DataFrame) -> Candidates:
    conditions, cell = _conditions_on(column.name, book.all_rules), applicant[column.name]
    if column.kind == "category":
        return _candidate_levels(column, conditions, str(cell.iloc[0]))
    thresholds = sorted({*_thresholds(conditions), *_derived_thresholds(book, column, applicant)})
    return _candidate_numbers(book, column, thresholds, float(as_numbers(cell).values[0]))


def _derived_thresholds(book: RuleBook, column: Column, applicant: pd.DataFrame) -> Iterator[float]:
    """Give the values of a column at which one that is derived from it reaches a threshold."""
    for derived in derived_from(book, column.name):
        assert derived.formula is not None
        values = {
            name: float(as_numbers(applicant[name]).values[0]) for name in derived.formula.parts
        }
        for threshold in _thresholds(_conditions_on(derived.name, book.all_rules)):
            solution = derived.formula.solve_for(column.name, threshold, values)
            if math.isfinite(solution):
                yield float(f"{solution:.{_SOLUTION_DIGITS}g}")


def _candidate_levels(column: Column, conditions: Iterable[Condition], present: str) -> Candidates:
    """Offer every level. Unless the levels have an order, an earlier one is slightly nearer."""
    named: set[str] = set()
    for condition in conditions:
        if isinstance(condition, Levels):
            named |= condition.levels
    levels = [*column.levels, *sorted(named.difference(column.levels))]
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
            if value in codes:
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
