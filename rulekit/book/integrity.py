"""Every book is validated here, however it was made, so that no later step meets a broken one."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from rulekit._utils.validation import validated
from rulekit._utils.values import fold
from rulekit.book.data import Book
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError
from rulekit.model.conditions import Condition, Interval
from rulekit.model.counts import Sample
from rulekit.model.loan_terms import term_types
from rulekit.model.reason_codes import check_reason_codes
from rulekit.model.risk import MOST_POINTS
from rulekit.model.schema import Column, word_code
from rulekit.rules import DEFAULT_ID, Band, Rule

MOST_RULES = 5_000
MOST_SIDES = 64  # of one rule with OR
_MAX_EXACT_COUNT = 2**53  # a float holds every whole number up to this


def check_size(n_rules: int) -> None:
    if n_rules > MOST_RULES:
        raise RulekitError(
            f"A book holds at most {MOST_RULES:,} rules, and this one has {n_rules:,}. "
            "Set `max_rules=`, or raise `min_samples_leaf=`."
        )


def typed_fields(book: Book) -> dict[str, Any]:
    """Give a book's fields as `load` would give them back, and refuse what it would refuse."""
    given = {field.name: getattr(book, field.name) for field in fields(Book)}
    typed = validated(Book, given, "field")
    try:
        json.dumps(typed.provenance.settings, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise RulekitError(f"The book's settings must be plain data: {error}.") from error
    return vars(typed)


def check_book(book: Book) -> None:
    """Raise a RulekitError that describes the first thing wrong with the book, if anything is."""
    check_size(len(book.rules) + len(book.overrides))
    if fault := next(_faults(book), None):
        raise RulekitError(fault)


def _faults(book: Book) -> Iterator[str]:
    """Only the first fault is asked for, so each check may rely on those before it."""
    if not book.rules:
        yield "The book has no rules."
    if not book.schema.target.labels:
        yield "The outcome has no labels."
    yield from _repeats((column.name for column in book.schema.all_columns), "column is named")
    yield from _repeats((rule.id for rule in book.all_rules), "rule has the id")
    default = book.default
    if default.id != DEFAULT_ID or default.conditions or default.decision not in ("refer", None):
        yield f"The default rule must have the id {DEFAULT_ID} and no conditions, and must refer."
    columns = {column.name: column for column in book.schema.all_columns}
    for column in columns.values():
        yield from _column_faults(column, columns)
    regression = book.provenance.regression
    if any(len(each.correlations) != len(regression) for each in regression):
        yield "The regression needs one correlation for each two of its columns."
    main_rule_ids = {rule.id for rule in book.rules}
    for rule in book.all_rules:
        yield from _side_faults(rule, columns)
        if not rule.id.strip():
            yield "A rule has no id."
        yield from _result_faults(book, rule, is_main_rule=rule.id in main_rule_ids)
    for rule in (*book.rules, *book.bands):
        if rule.alternatives:
            yield f"{rule.id} has an OR, which only a policy rule may have."
    term_types(rule.terms for rule in book.all_rules)  # this refuses terms that do not agree
    check_reason_codes(book.reason_codes, book.schema)
    yield from _kind_faults(book)
    for name, sample in book.samples.items():
        if not _counts_fit(book, sample):
            yield f'The counts of sample "{name}" do not fit the rules.'
    yield from _tree_faults(book, columns)
    for name, profile in book.profiles.items():
        if name not in columns or not profile.fits(columns[name]):
            yield f'The profile of "{name}" does not fit its column.'


def _column_faults(column: Column, columns: dict[str, Column]) -> Iterator[str]:
    name = column.name
    if not _are_valid_spellings(column):
        yield (
            f'Each other spelling of "{name}" must stand once, and differ from one of its '
            "levels in letter case or outer spaces alone."
        )
    if column.screened and column.kind != "category":
        yield f'"{name}" is a number, so it cannot be screened.'
    named = {*column.levels, *dict(column.spellings)}
    if column.rare_levels and not (column.screened and named.isdisjoint(column.rare_levels)):
        yield f'"{name}" must be screened to have rare levels, and must name none of them.'
    if any(code != word_code(word) or code not in column.special for word, code in column.words):
        yield f'Each word of "{name}" needs its own code among the special ones.'
    low, high = column.accepted
    if not low <= high:
        yield f'The accepted range of "{name}" ends before it starts.'
    if column.formula is None:
        return
    if column.kind != "number" or not column.formula.parts:
        yield f'"{name}" is derived, so it must be a number, and use a column.'
    for part in column.formula.parts:
        if part not in columns or columns[part].kind != "number" or columns[part].formula:
            yield f'"{name}" is derived from "{part}", which must be a number in the data.'


def _are_valid_spellings(column: Column) -> bool:
    spellings = {spelling for spelling, _level in column.spellings}
    stand_once = len(spellings) == len(column.spellings) and spellings.isdisjoint(column.levels)
    return stand_once and all(
        spelling and level in column.levels and fold(spelling) == fold(level)
        for spelling, level in column.spellings
    )


def _side_faults(rule: Rule, columns: dict[str, Column]) -> Iterator[str]:
    if rule.alternatives and not (all(rule.sides) and len(rule.sides) <= MOST_SIDES):
        yield (
            f"Each side of an OR in {rule.id} needs a condition, and there may be {MOST_SIDES} "
            "sides."
        )
    for side in rule.sides:
        yield from _repeats((each.column for each in side), f"condition of {rule.id} is on")
        for condition in side:
            yield from _condition_faults(condition, columns, f"Rule {rule.id}")


def _condition_faults(
    condition: Condition, columns: dict[str, Column], owner: str
) -> Iterator[str]:
    """Check that a condition suits its column. `owner` names the rule or tree in the message."""
    name = condition.column
    if name not in columns:
        yield f'{owner} uses "{name}", which is not a column of the book.'
    column = columns[name]
    if isinstance(condition, Interval) != (column.kind == "number"):
        yield f'{owner} has the wrong kind of condition on "{name}", which is a {column.kind}.'
    if condition.blank not in (True, False, None):
        yield f'{owner} must give True, False or None for a blank in "{name}".'
    if isinstance(condition, Interval):
        if not condition.codes <= set(column.special):
            yield f'{owner} names a special code that "{name}" does not have.'
    elif not condition.levels.isdisjoint(dict(column.spellings)):
        yield f'{owner} names a level of "{name}" by another spelling than its own.'


def _result_faults(book: Book, rule: Rule, is_main_rule: bool) -> Iterator[str]:
    """Check that a rule has the points, decision, risk and outcome that its place calls for.

    A main rule is one of `book.rules`, and not an override, a band or the default.
    """
    target = book.schema.target
    allowed_outcomes = target.outcomes
    adds_points = is_main_rule and kind_of(book).has_score
    if adds_points:
        if rule.points is None or abs(rule.points) > MOST_POINTS or rule.decision:
            yield f"Rule {rule.id} needs whole points, and no decision."
        if rule.terms:
            yield f"Rule {rule.id} only adds points. Give its terms to a band."
    elif rule.decision is None:
        if book.has_decisions:
            yield f"Rule {rule.id} has no decision."
    elif book.has_decisions:
        allowed_outcomes = (target.outcome_of(rule.decision),)
    else:
        yield f"Rule {rule.id} has a decision, but no label is bad."
    if rule.points is not None and not adds_points:
        yield f"Rule {rule.id} cannot have points."

    may_have_risk = book.has_decisions and not (adds_points or isinstance(rule, Band))
    if rule.risk is not None and not may_have_risk:
        yield f"Rule {rule.id} cannot have a risk of its own."
    lacks_risk = rule.risk is None and may_have_risk and (is_main_rule or rule is book.default)
    if lacks_risk or not 0 <= (rule.risk or 0) <= 1:
        yield f"The risk of rule {rule.id} must be from 0 to 1."
    if rule.outcome not in allowed_outcomes:
        yield f'Rule {rule.id} cannot have the outcome "{rule.outcome}".'


def _kind_faults(book: Book) -> Iterator[str]:
    """Check that the book has the parts that its kind needs, and no others."""
    kind = kind_of(book)
    if kind.has_score:
        has_right_parts = bool(book.bands) and book.scale is not None and book.has_decisions
    else:
        has_right_parts = not book.bands and book.scale is None
    if not has_right_parts:
        yield "A points book, and no other, has a bad label, a scale and bands."
    if book.tree and not kind.keeps_tree:
        yield "Only a tree book has a tree."
    for rule in book.rules:
        if kind.has_bins and len(rule.conditions) > 1:
            yield f"Rule {rule.id} is a bin of a scorecard, so it may test only one column."
    if book.scale and not (_are_valid_bands(book.bands) and abs(book.scale.base) <= MOST_POINTS):
        yield "Bands must run from the lowest scores up, and only the first has no floor."


def _are_valid_bands(bands: Sequence[Band]) -> bool:
    floors = [band.from_score for band in bands if band.from_score is not None]
    only_first_has_no_floor = bands[0].from_score is None and len(floors) == len(bands) - 1
    return (
        only_first_has_no_floor
        and all(abs(floor) <= MOST_POINTS for floor in floors)
        and all(lower < higher for lower, higher in itertools.pairwise(floors))
        and not any(band.conditions for band in bands)
    )


def _counts_fit(book: Book, sample: Sample) -> bool:
    all_counts = [sample.total, *sample.by_rule.values()]
    all_counts += [counts for _score, counts in sample.by_score]
    extremes = sample.extremes or ()
    all_counts += [counts for extreme in extremes for counts in extreme.by_rule.values()]
    return (
        {each.column for each in extremes} <= {column.name for column in book.schema.all_columns}
        and set(sample.by_rule) <= {rule.id for rule in book.all_rules}
        and all(len(counts.rows) == book.schema.target.n_counted for counts in all_counts)
        and all(counts.n_rows <= sample.total.n_rows for counts in all_counts)
        and sample.total.n_rows < _MAX_EXACT_COUNT
        and 0 < sample.total.weight < math.inf
    )


def _tree_faults(book: Book, columns: dict[str, Column]) -> Iterator[str]:
    if book.tree and not _is_valid_tree(book):
        yield "The nodes of the book's tree do not form a tree."
    for node in book.tree:
        if node.condition:
            yield from _condition_faults(node.condition, columns, "The tree")
        for candidate in node.candidates:
            if candidate.column not in columns:
                yield f'The tree names no column "{candidate.column}".'


def _is_valid_tree(book: Book) -> bool:
    n_outcomes = len(book.schema.target.outcomes)
    for index, node in enumerate(book.tree):
        is_root, is_leaf = index == 0, not node.children
        is_valid_node = (
            all(child > index for child in node.children)
            and bool(node.rule) == is_leaf
            and (node.condition is None) == is_root
            and len(node.weights) == n_outcomes
        )
        if not is_valid_node:
            return False
    children = [child for node in book.tree for child in node.children]
    each_has_one_parent = sorted(children) == list(range(1, len(book.tree)))
    leaf_rule_ids = sorted(node.rule for node in book.tree if node.rule)
    return each_has_one_parent and leaf_rule_ids == sorted(rule.id for rule in book.rules)


def _repeats(names: Iterable[str], phrase: str) -> Iterator[str]:
    """`phrase` completes the sentence 'More than one ... "name".'"""
    for name, count in Counter(names).items():
        if count > 1:
            yield f'More than one {phrase} "{name}".'
