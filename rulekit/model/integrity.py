"""What every book must satisfy, however it was made, so that no later step meets a broken one."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable

from rulekit._utils.values import fold
from rulekit.conditions import Condition, Interval
from rulekit.errors import RulekitError
from rulekit.model.book import DEFAULT_ID, Book, Rule
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.scale import MOST_POINTS
from rulekit.schema import Column

MOST_RULES = 5_000


def check_size(n_rules: int) -> None:
    _require(
        n_rules <= MOST_RULES,
        f"A book holds at most {MOST_RULES:,} rules, and this one has {n_rules:,}. "
        "Set max_rules, or raise min_samples_leaf.",
    )


def check_book(book: Book) -> None:
    check_size(len(book.rules) + len(book.overrides))
    _require(bool(book.rules), "The book has no rules.")
    _require(bool(book.schema.target.labels), "The outcome has no labels.")
    every = (*book.schema.columns, *book.schema.spare)
    _require_unique((column.name for column in every), "column is named")
    _require_unique((rule.id for rule in book.all_rules), "rule has the id")
    default = book.default
    _require(
        default.id == DEFAULT_ID and not default.conditions and default.decision in ("refer", None),
        f"The default rule must have the id {DEFAULT_ID} and no conditions, and must refer.",
    )
    columns = {column.name: column for column in every}
    for column in every:
        _check_spellings(column)
    own = {rule.id for rule in book.rules}
    for rule in book.all_rules:
        _check_rule(book, rule, columns, rule.id in own)
    _check_kind(book)
    _check_counts(book)
    _check_tree(book, columns)
    for name, profile in book.profiles.items():
        _require(
            name in columns and profile.fits(columns[name]),
            f'The profile of "{name}" does not fit its column.',
        )


def _check_spellings(column: Column) -> None:
    others = dict(column.spellings)
    _require(
        len(others) == len(column.spellings)
        and others.keys().isdisjoint(column.levels)
        and all(b in column.levels and a and fold(a) == fold(b) for a, b in others.items()),
        f'Each other spelling of "{column.name}" must stand once, and differ from one of its '
        "levels in letter case or outer spaces alone.",
    )


def _check_rule(book: Book, rule: Rule, columns: dict[str, Column], is_own: bool) -> None:
    outcomes = book.schema.target.outcomes
    _require_unique((each.column for each in rule.conditions), f"condition of {rule.id} is on")
    for condition in rule.conditions:
        _check_condition(condition, columns, f"Rule {rule.id}")
    _require(bool(rule.id.strip()), "A rule has no id.")
    adds_points = is_own and kind_of(book).has_score
    if adds_points:
        _require(
            rule.points is not None and abs(rule.points) <= MOST_POINTS and rule.decision is None,
            f"Rule {rule.id} needs whole points, and no decision.",
        )
    elif book.has_decisions:
        _require(rule.decision is not None, f"Rule {rule.id} has no decision.")
        outcomes = (outcomes[rule.decision != "approve"],)
    else:
        _require(rule.decision is None, f"Rule {rule.id} has a decision, but no label is bad.")
    _require(
        rule.points is None or adds_points,
        f"Rule {rule.id} cannot have points.",
    )
    if book.has_decisions and (rule is book.default or (is_own and not adds_points)):
        _require(
            rule.risk is not None and 0 <= rule.risk <= 1,
            f"The risk of rule {rule.id} must be from 0 to 1.",
        )
    else:
        _require(rule.risk is None, f"Rule {rule.id} cannot have a risk of its own.")
    _require(rule.outcome in outcomes, f'Rule {rule.id} cannot have the outcome "{rule.outcome}".')


def _check_kind(book: Book) -> None:
    kind = kind_of(book)
    _require(
        kind.has_score == bool(book.bands) == (book.scale is not None)
        and (book.has_decisions or not kind.has_score),
        "A points book, and no other, has a bad label, a scale and bands.",
    )
    _require(not book.tree or kind.keeps_tree, "Only a tree book has a tree.")
    if kind.has_score:
        lowest, *floors = (band.from_score for band in book.bands)
        _require(
            lowest is None
            and all(floor is not None and abs(floor) <= MOST_POINTS for floor in floors)
            and all((a or 0) < (b or 0) for a, b in itertools.pairwise(floors))
            and not any(band.conditions for band in book.bands)
            and abs(scale_of(book).base) <= MOST_POINTS,
            "Bands must run from the lowest scores up, and only the first has no floor.",
        )


def _check_condition(condition: Condition, columns: dict[str, Column], owner: str) -> None:
    name = condition.column
    _require(name in columns, f'{owner} uses "{name}", which is not a column of the book.')
    _require(
        isinstance(condition, Interval) == (columns[name].kind == "number"),
        f'{owner} has the wrong kind of condition on "{name}", which is a {columns[name].kind}.',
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
    ids = {rule.id for rule in book.all_rules}
    for name, sample in book.samples.items():
        every = [sample.total, *sample.by_rule.values()]
        every += [counts for _, counts in (*sample.by_score, *sample.overridden)]
        _require(
            set(sample.by_rule) <= ids
            and all(len(each.rows) == book.schema.target.n_counted for each in every)
            and all(each.n_rows <= sample.total.n_rows < 2**53 for each in every)
            and 0 < sample.total.weight < math.inf,
            f'The counts of sample "{name}" do not fit the rules.',
        )


def _check_tree(book: Book, columns: dict[str, Column]) -> None:
    children = [child for node in book.tree for child in node.children]
    _require(
        sorted(children) == list(range(1, len(book.tree)))
        and all(child > i for i, node in enumerate(book.tree) for child in node.children)
        and all(bool(node.children) != bool(node.rule) for node in book.tree)
        and (
            not book.tree
            or sorted(n.rule for n in book.tree if n.rule) == sorted(r.id for r in book.rules)
        )
        and all(len(node.weights) == len(book.schema.target.outcomes) for node in book.tree)
        and all((node.condition is None) == (i == 0) for i, node in enumerate(book.tree)),
        "The nodes of the book's tree do not form a tree.",
    )
    for node in book.tree:
        if node.condition:
            _check_condition(node.condition, columns, "The tree")
        for candidate in node.candidates:
            _require(candidate.column in columns, f'The tree names no column "{candidate.column}".')


def _require_unique(names: Iterable[str], sharing: str) -> None:
    for name, times in Counter(names).items():
        _require(times == 1, f'More than one {sharing} "{name}".')


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RulekitError(otherwise)
