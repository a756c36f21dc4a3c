"""This module explains why one applicant got their decision, and what would change it.

In a change, each column takes one value: its present one, or a candidate near a rule's threshold.
An integer program chooses among them or, in a large tree or list, a best-first search does.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import (
    as_numbers,
    as_pandas,
    matched_names,
    named_columns,
    require_columns,
)
from rulekit.analysis.explanation.searches import (
    Choices,
    SearchLimitError,
    choose_best_first,
    choose_by_program,
)
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, warn
from rulekit.learning.sensitive import trait_of
from rulekit.model.conditions import Condition, Interval, accepted_numbers, thresholds_of
from rulekit.model.predicates import not_false_tests, true_tests
from rulekit.model.schema import Column, Decision, Label
from rulekit.rules import Rule
from rulekit.scoring.adverse_reasons import REASON_COLUMNS
from rulekit.scoring.deciding import decide
from rulekit.scoring.matching import Matcher
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.wording import describe, predicate

Candidates = dict[Any, float]  # the values to try, each with its distance from the applicant's

# A change that has no size of its own, as to another level or from a blank, counts as far as half
# of a number's typical range.
_UNORDERED_DISTANCE = 0.5
_TIE_BREAK = 1e-3
_SOLUTION_DIGITS = 6
_MAX_RULES_FOR_SOLVER = 100  # with a few hundred, the solver can take minutes


@dataclass(frozen=True)
class Explanation(ShownInNotebook):
    """The result of `explain`: the decision on one applicant, its grounds, and a way to approval.

    `conditions` sets the applicant's values against the rules that bore on the decision.
    `changes` is the smallest change that reaches approval, under the rule `approved_by`, and
    leaves the `fixed` columns alone. It is empty if the applicant is approved, or cannot be. Its
    `range` says what else a number could be, with the other changes as they stand. If the book has
    codes, `reason_codes` has that of each of the `reasons`. If `search_gave_up`, the book was too
    large to search, and the empty `changes` does not mean that no change would be approved.
    """

    book: RuleBook
    rule: str
    decision: Decision | None
    outcome: Label
    risk: float | None
    score: int | None
    note: str
    reasons: tuple[str, ...]
    conditions: pd.DataFrame
    changes: pd.DataFrame
    approved_by: str | None
    fixed: tuple[str, ...]
    reason_codes: tuple[str, ...] = ()
    search_gave_up: bool = False

    def __repr__(self) -> str:
        return f"<Explanation: {self.rule}, {self.decision or self.outcome}>"


def explain(
    book: RuleBook,
    applicant: pd.DataFrame | pd.Series | Mapping[str, Any],
    *,
    fixed: str | Iterable[str] = (),
) -> Explanation:
    """Explain the decision on one applicant: a dict, a Series or a table of one row.

    No change is proposed to a column in `fixed`, nor to one that was `fixed` or `protected` when
    the book was learned.
    """
    require_book(book)
    row = as_one_row(applicant, "explain")
    fixed_columns = _fixed_columns(book, [fixed] if isinstance(fixed, str) else fixed, row)
    answer = book.apply(row, reasons=True).iloc[0]
    decider = next(rule for rule in book.deciders if rule.id == answer["rule"])
    new_values: dict[str, Any] = {}
    search_gave_up = False
    if decider.decision in ("refer", "decline"):
        try:
            new_values = _find_smallest_change(book, row, fixed_columns)
        except SearchLimitError:
            search_gave_up = True
            warn(
                "The search for the smallest change reached its limit, so none is given, though "
                "one may exist. To narrow the search, name more columns in `fixed=`."
            )
    with use_language(book.lang):
        conditions = _conditions_table(book, decider, row)
        changes = _changes_table(book, row, new_values)
    approved_by = _confirm_approval(book, row, new_values) if new_values else None
    for name in new_values:
        if trait := trait_of(book.schema[name]):
            warn(
                f'The change moves "{name}", which looks like {trait}. To rule that out, name it '
                "in `fixed=`."
            )
    return Explanation(
        book=book,
        rule=decider.id,
        decision=decider.decision,
        outcome=decider.outcome,
        risk=float(answer["risk"]) if book.has_decisions else None,
        score=None if pd.isna(answer.get("score")) else int(answer["score"]),
        note=answer["note"],
        reasons=tuple(reason for reason in answer[list(REASON_COLUMNS)] if reason),
        conditions=conditions,
        changes=changes,
        approved_by=approved_by,
        fixed=tuple(name for name in book.used_columns if name in fixed_columns),
        reason_codes=tuple(answer[name] for name in book.plan.code_outputs if answer[name]),
        search_gave_up=search_gave_up,
    )


def as_one_row(applicant: pd.DataFrame | pd.Series | Mapping[str, Any], taker: str) -> pd.DataFrame:
    """Give one applicant as a table. `taker` names, in an error, what needs the applicant."""
    if isinstance(applicant, Mapping | pd.Series):
        # Iterating over a Series would give its values, and not its names.
        applicant = pd.DataFrame({name: [applicant[name]] for name in applicant.keys()})  # noqa: SIM118
    row = pd.DataFrame(named_columns(as_pandas(applicant)))
    if len(row) != 1:
        raise RulekitError(f"{taker} takes one applicant, and this table has {len(row):,} rows.")
    return row


def _fixed_columns(book: RuleBook, names: Iterable[str], row: pd.DataFrame) -> list[str]:
    """List the columns not to change: those in `names`, and the book's fixed and protected ones."""
    settings = book.provenance.settings
    book_columns = [column.name for column in book.schema.all_columns]
    known = [*book_columns, *row.columns]
    given = matched_names(names, dict.fromkeys(known))
    require_columns(given, known, "for fixed")
    return [*given, *settings.get("fixed", ()), *settings.get("protected", ())]


def _conditions_table(book: RuleBook, decider: Rule, row: pd.DataFrame) -> pd.DataFrame:
    series = book.schema.series_of(row)
    applicant = Matcher.read(book.tested_columns, book.schema, row)
    records = []
    for rule in _relevant_rules(book, decider, applicant):
        for condition in rule.all_conditions:
            name = condition.column
            text = describe(condition, book.schema[name])
            holds = _holds(book, rule, condition, applicant)
            value = None if book.schema[name].formula and holds is None else series[name].iloc[0]
            records.append((rule.id, rule.points, name, value, text, holds))
    headings = ["rule", "points", "column", "value", "condition", "holds"]
    table = pd.DataFrame(records, columns=headings, dtype=object)
    return table if kind_of(book).has_score else table.drop(columns="points")


def _relevant_rules(book: RuleBook, decider: Rule, applicant: Matcher) -> list[Rule]:
    """Choose the rules whose conditions account for the decision.

    For a score band, they are the points rules that matched, the costliest first. For the default
    rule, it is the first rule that is unknown. Any other decider accounts for itself, by those of
    its sides that are true.
    """

    def answers(rule: Rule) -> list[bool | None]:
        return [_holds(book, rule, condition, applicant) for condition in rule.conditions]

    if decider in book.bands:
        matched = [rule for rule in book.rules if all(answers(rule))]
        return sorted(matched, key=lambda rule: rule.points or 0)
    if decider is book.default:
        for rule in (*book.overrides, *book.rules):
            for side in rule.one_per_side():
                if None in answers(side) and False not in answers(side):
                    return [side]
        return []
    return [side for side in decider.one_per_side() if all(answers(side))]


def _holds(book: RuleBook, rule: Rule, condition: Condition, applicant: Matcher) -> bool | None:
    """Tell whether the applicant meets the condition. None means that this is unknown."""
    if applicant.passes(true_tests([condition], book.schema_for(rule)))[0]:
        return True
    return None if applicant.passes(not_false_tests([condition], book.schema))[0] else False


def _changes_table(
    book: RuleBook, row: pd.DataFrame, new_values: Mapping[str, Any]
) -> pd.DataFrame:
    records = []
    for name, new_value in new_values.items():
        column = book.schema[name]
        range_text = ""
        # A part of a derived column has no range that the rules' own limits would give.
        if column.kind == "number" and not _derived_from(book, name):
            approved_range = _find_approved_range(book, row.assign(**new_values), name)
            range_text = predicate(approved_range, column)
        records.append((name, row[name].iloc[0], new_value, range_text))
    return pd.DataFrame(records, columns=["column", "value", "new_value", "range"], dtype=object)


def _confirm_approval(book: RuleBook, row: pd.DataFrame, new_values: Mapping[str, Any]) -> str:
    """Check the solver's change by applying the book, and return the id of the approving rule."""
    answer = book.apply(row.assign(**new_values)).iloc[0]
    if answer["decision"] != "approve":
        raise RuntimeError(
            f"The change {new_values} was found for approval, and does not reach it."
        )
    return str(answer["rule"])


def _find_smallest_change(
    book: RuleBook, applicant: pd.DataFrame, fixed: Collection[str]
) -> dict[str, float | str]:
    """Find new values for the fewest columns and, among such changes, the nearest.

    `applicant` has one row. A value never becomes a blank or a special code. The result is empty
    if no change to the columns outside `fixed` wins approval. Of the columns that a derived one
    links together, only one is changed. A search that reaches its limit raises `SearchLimitError`.
    """
    columns = [_choices_for(book, group, applicant, fixed) for group in _linked_columns(book)]
    suits_solver = kind_of(book).has_score or len(book.deciders) <= _MAX_RULES_FOR_SOLVER
    chosen = (choose_by_program if suits_solver else choose_best_first)(book, columns)
    if chosen is None:
        return {}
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
            # All the charges for distance add up to less than 1, so that fewer columns always win.
            choices.costs.append(1 + (1 - 1 / (1 + distance)) / n_columns)
        copies = applicant.iloc[[0] * len(candidates)]
        variants.append(copies.assign(**{name: np.array(list(candidates), object)}))

    matchers = [Matcher.read(group, book.schema, variant) for variant in variants]
    conditions = [condition for name in group for condition in book.conditions_on(name)]
    for masks, tests_of in ((choices.true, true_tests), (choices.not_false, not_false_tests)):
        for condition, test in zip(conditions, tests_of(conditions, book.schema), strict=True):
            masks[condition] = np.concatenate([each.passes([test]) for each in matchers])
    return choices


def _derived_from(book: RuleBook, name: str) -> list[Column]:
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


def _find_approved_range(book: RuleBook, approved: pd.DataFrame, name: str) -> Interval:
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


def _candidates(book: RuleBook, column: Column, applicant: pd.DataFrame) -> Candidates:
    cell = applicant[column.name]
    if column.kind == "category":
        return _candidate_levels(column, book.plan.inputs[column.name].levels, str(cell.iloc[0]))
    own_thresholds = thresholds_of(book.conditions_on(column.name))
    thresholds = sorted({*own_thresholds, *_derived_thresholds(book, column, applicant)})
    return _candidate_numbers(book, column, thresholds, float(as_numbers(cell).values[0]))


def _derived_thresholds(book: RuleBook, column: Column, applicant: pd.DataFrame) -> Iterator[float]:
    """Give the values of a column at which one that is derived from it reaches a threshold."""
    for derived in _derived_from(book, column.name):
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
