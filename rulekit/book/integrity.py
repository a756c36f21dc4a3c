"""Every book is validated here, however it was made, so that no later step meets a broken one."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from rulekit._utils.validation import validated
from rulekit._utils.values import fold
from rulekit.book.data import Book
from rulekit.book.kinds import kind_of, scale_of
from rulekit.errors import RulekitError
from rulekit.model.conditions import Condition, Interval
from rulekit.model.loan_terms import term_types
from rulekit.model.reason_codes import check_reason_codes
from rulekit.model.risk import MOST_POINTS
from rulekit.model.schema import Column, word_code
from rulekit.rules import DEFAULT_ID, Band, Rule

MOST_RULES = 5_000
MOST_SIDES = 64  # of one rule with OR
_MAX_EXACT_COUNT = 2**53  # a float holds every whole number up to this


def check_size(n_rules: int) -> None:
    _require(
        n_rules <= MOST_RULES,
        f"A book holds at most {MOST_RULES:,} rules, and this one has {n_rules:,}. "
        "Set `max_rules=`, or raise `min_samples_leaf=`.",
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
    _require(bool(book.rules), "The book has no rules.")
    _require(bool(book.schema.target.labels), "The outcome has no labels.")
    all_columns = book.schema.all_columns
    _require_unique((column.name for column in all_columns), "column is named")
    _require_unique((rule.id for rule in book.all_rules), "rule has the id")
    default = book.default
    _require(
        default.id == DEFAULT_ID and not default.conditions and default.decision in ("refer", None),
        f"The default rule must have the id {DEFAULT_ID} and no conditions, and must refer.",
    )
    columns = {column.name: column for column in all_columns}
    for column in all_columns:
        _check_spellings(column)
        _check_screen(column)
        _require(
            all(code == word_code(word) and code in column.special for word, code in column.words),
            f'Each word of "{column.name}" needs its own code among the special ones.',
        )
        low, high = column.accepted
        _require(low <= high, f'The accepted range of "{column.name}" ends before it starts.')
        _check_formula(column, columns)
    main_rule_ids = {rule.id for rule in book.rules}
    for rule in book.all_rules:
        _check_rule_conditions(rule, columns)
        _require(bool(rule.id.strip()), "A rule has no id.")
        _check_rule_result(book, rule, is_main_rule=rule.id in main_rule_ids)
    for rule in (*book.rules, *book.bands):
        _require(not rule.alternatives, f"{rule.id} has an OR, which only an override may have.")
    term_types(rule.terms for rule in book.all_rules)
    check_reason_codes(book.reason_codes, book.schema)
    _check_kind(book)
    _check_counts(book)
    _check_tree(book, columns)
    for name, profile in book.profiles.items():
        _require(
            name in columns and profile.fits(columns[name]),
            f'The profile of "{name}" does not fit its column.',
        )


def _check_spellings(column: Column) -> None:
    level_by_spelling = dict(column.spellings)
    all_resemble_their_level = all(
        spelling and level in column.levels and fold(spelling) == fold(level)
        for spelling, level in level_by_spelling.items()
    )
    _require(
        len(level_by_spelling) == len(column.spellings)
        and level_by_spelling.keys().isdisjoint(column.levels)
        and all_resemble_their_level,
        f'Each other spelling of "{column.name}" must stand once, and differ from one of its '
        "levels in letter case or outer spaces alone.",
    )


def _check_screen(column: Column) -> None:
    _require(
        column.kind == "category" or not column.screened,
        f'"{column.name}" is a number, so it cannot be screened.',
    )
    if column.rare_levels:
        named = {*column.levels, *dict(column.spellings)}
        _require(
            column.screened and named.isdisjoint(column.rare_levels),
            f'"{column.name}" must be screened to have rare levels, and must name none of them.',
        )


def _check_rule_conditions(rule: Rule, columns: dict[str, Column]) -> None:
    _require(
        not rule.alternatives or (all(rule.sides) and len(rule.sides) <= MOST_SIDES),
        f"Each side of an OR in {rule.id} needs a condition, and there may be {MOST_SIDES} sides.",
    )
    for side in rule.sides:
        _require_unique((condition.column for condition in side), f"condition of {rule.id} is on")
        for condition in side:
            _check_condition(condition, columns, f"Rule {rule.id}")


def _check_formula(column: Column, columns: dict[str, Column]) -> None:
    if column.formula is None:
        return
    _require(
        column.kind == "number" and bool(column.formula.parts),
        f'"{column.name}" is derived, so it must be a number, and use a column.',
    )
    for name in column.formula.parts:
        _require(
            name in columns and columns[name].kind == "number" and not columns[name].formula,
            f'"{column.name}" is derived from "{name}", which must be a number in the data.',
        )


def _check_rule_result(book: Book, rule: Rule, is_main_rule: bool) -> None:
    """Check that a rule has the points, decision, risk and outcome that its place calls for.

    A main rule is one of `book.rules`, and not an override, a band or the default.
    """
    target = book.schema.target
    allowed_outcomes = target.outcomes
    adds_points = is_main_rule and kind_of(book).has_score
    if adds_points:
        _require(
            rule.points is not None and abs(rule.points) <= MOST_POINTS and rule.decision is None,
            f"Rule {rule.id} needs whole points, and no decision.",
        )
        _require(not rule.terms, f"Rule {rule.id} only adds points. Give its terms to a band.")
    elif book.has_decisions:
        if rule.decision is None:
            raise RulekitError(f"Rule {rule.id} has no decision.")
        allowed_outcomes = (target.outcome_of(rule.decision),)
    else:
        _require(rule.decision is None, f"Rule {rule.id} has a decision, but no label is bad.")
    _require(rule.points is None or adds_points, f"Rule {rule.id} cannot have points.")

    if adds_points or isinstance(rule, Band) or not book.has_decisions:
        _require(rule.risk is None, f"Rule {rule.id} cannot have a risk of its own.")
    elif rule.risk is not None or is_main_rule or rule is book.default:
        _require(
            rule.risk is not None and 0 <= rule.risk <= 1,
            f"The risk of rule {rule.id} must be from 0 to 1.",
        )
    _require(
        rule.outcome in allowed_outcomes,
        f'Rule {rule.id} cannot have the outcome "{rule.outcome}".',
    )


def _check_kind(book: Book) -> None:
    """Check that the book has the parts that its kind needs, and no others."""
    kind = kind_of(book)
    if kind.has_score:
        has_right_parts = bool(book.bands) and book.scale is not None and book.has_decisions
    else:
        has_right_parts = not book.bands and book.scale is None
    _require(
        has_right_parts,
        "A points book, and no other, has a bad label, a scale and bands.",
    )
    _require(not book.tree or kind.keeps_tree, "Only a tree book has a tree.")
    if kind.has_bins:
        for rule in book.rules:
            _require(
                len(rule.conditions) <= 1,
                f"Rule {rule.id} is a bin of a scorecard, so it may test only one column.",
            )
    if kind.has_score:
        _require(
            _are_valid_bands(book.bands) and abs(scale_of(book).base) <= MOST_POINTS,
            "Bands must run from the lowest scores up, and only the first has no floor.",
        )


def _are_valid_bands(bands: Sequence[Band]) -> bool:
    floors = [band.from_score for band in bands if band.from_score is not None]
    only_first_has_no_floor = bands[0].from_score is None and len(floors) == len(bands) - 1
    return (
        only_first_has_no_floor
        and all(abs(floor) <= MOST_POINTS for floor in floors)
        and all(lower < higher for lower, higher in itertools.pairwise(floors))
        and not any(band.conditions for band in bands)
    )


def _check_condition(condition: Condition, columns: dict[str, Column], owner: str) -> None:
    """Check that a condition suits its column. `owner` names the rule or tree in the message."""
    name = condition.column
    _require(name in columns, f'{owner} uses "{name}", which is not a column of the book.')
    _require(
        isinstance(condition, Interval) == (columns[name].kind == "number"),
        f'{owner} has the wrong kind of condition on "{name}", which is a {columns[name].kind}.',
    )
    _require(
        condition.blank in (True, False, None),
        f'{owner} must give True, False or None for a blank in "{name}".',
    )
    if isinstance(condition, Interval):
        _require(
            condition.codes <= set(columns[name].special),
            f'{owner} names a special code that "{name}" does not have.',
        )
    else:
        _require(
            condition.levels.isdisjoint(dict(columns[name].spellings)),
            f'{owner} names a level of "{name}" by another spelling than its own.',
        )


def _check_counts(book: Book) -> None:
    rule_ids = {rule.id for rule in book.all_rules}
    for name, sample in book.samples.items():
        all_counts = [sample.total, *sample.by_rule.values()]
        all_counts += [counts for _, counts in sample.by_score]
        _require(
            set(sample.by_rule) <= rule_ids
            and all(len(counts.rows) == book.schema.target.n_counted for counts in all_counts)
            and all(counts.n_rows <= sample.total.n_rows for counts in all_counts)
            and sample.total.n_rows < _MAX_EXACT_COUNT
            and 0 < sample.total.weight < math.inf,
            f'The counts of sample "{name}" do not fit the rules.',
        )


def _check_tree(book: Book, columns: dict[str, Column]) -> None:
    if not book.tree:
        return
    _require(_is_valid_tree(book), "The nodes of the book's tree do not form a tree.")
    for node in book.tree:
        if node.condition:
            _check_condition(node.condition, columns, "The tree")
        for candidate in node.candidates:
            _require(candidate.column in columns, f'The tree names no column "{candidate.column}".')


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


def _require_unique(names: Iterable[str], phrase: str) -> None:
    """Refuse a repeated name. `phrase` completes the sentence 'More than one ... "name".'"""
    for name, count in Counter(names).items():
        _require(count == 1, f'More than one {phrase} "{name}".')


def _require(is_valid: bool, message: str) -> None:
    if not is_valid:
        raise RulekitError(message)
