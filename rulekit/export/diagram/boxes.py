"""A book of any kind is turned here into a tree of boxes, which is what the diagram draws.

Rules that form no tree make a ladder: each step has a branch to its rule, and another down to
the next step. The written rules are such a ladder, and it ends on the rest of the book. A box's
figures are summed from the counts of the rules under it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rich.cells import cell_len

from rulekit._utils.language import _
from rulekit.book.figures import card_columns, column_heading, counts_of
from rulekit.book.kinds import kind_of, scale_of
from rulekit.model.conditions import Condition, Levels
from rulekit.model.counts import Counts, add_up, ratio
from rulekit.model.schema import Column
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, clauses, conditions_text
from rulekit.text.wording import bracketed, describe, ordered_levels, predicate

# A "gate" is a step of the written rules, and a "step" one of a list. Rules whose order does not
# matter hang from a "joint". A "rest" stands for those branches of a fork that had no room.
Role = Literal["fork", "gate", "step", "joint", "rest", "leaf", "default"]

_FEW_LEVELS = 5
_MOST_LETTERS_OF_LEVELS = 60
_SHORT_LIST_LETTERS = 36  # a list of many levels is kept whole only if it is this short


class Branch(NamedTuple):
    """The words that say who gets to a box. `whole` is for the tooltip."""

    phrases: tuple[str, ...] = ()
    whole: str = ""
    is_shortened: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Box:
    """One node of the diagram, with the `branch` that leads to it.

    `rules` are those at or under the box. `node` is its index in `book.tree`, if it has one. A box
    that `is_next_step` stands under its parent in a ladder. The box that `is_start` has all rows.
    """

    role: Role
    rules: tuple[Rule, ...]
    branch: Branch = Branch()  # noqa: RUF009
    children: tuple["Box", ...] = ()
    title: str = ""
    node: int | None = None
    is_next_step: bool = False
    is_start: bool = False


def book_boxes(book: RuleBook) -> Box:
    """Give the box at which every applicant starts."""
    start = _ladder(book, book.overrides, "gate", _body(book))
    if not start.children:
        start = Box("fork", start.rules, children=(start,))
    ((_if, cause),) = clauses(book, book.default)
    default = Box("default", (book.default,), plain_branch(cause))
    # In a ladder, the default's branch would cross the others if it came last.
    is_ladder = start.children[-1].is_next_step
    children = (default, *start.children) if is_ladder else (*start.children, default)
    return replace(start, rules=(*start.rules, book.default), children=children, is_start=True)


def tree_boxes(book: RuleBook) -> list[Box]:
    """Give the box of each node of `book.tree`."""
    rule_by_id = {rule.id: rule for rule in book.rules}
    boxes: dict[int, Box] = {}
    for index, node in reversed(list(enumerate(book.tree))):
        branch = plain_branch(_("everyone"))
        if node.condition:
            branch = condition_branch(node.condition, book.schema[node.condition.column])
        # An empty branch of a textbook tree may have become no rule.
        children = tuple(boxes[child] for child in node.children if boxes[child].rules)
        if node.children:
            asked = book.tree[node.children[0]].condition
            title = _("{column}?", column=book.schema[asked.column].title) if asked else ""
            boxes[index] = Box("fork", rules_under(children), branch, children, title, node=index)
        else:
            rules = (rule_by_id[node.rule],) if node.rule else ()
            boxes[index] = Box("leaf", rules, branch, node=index)
    return [boxes[index] for index in range(len(book.tree))]


def rules_under(boxes: Sequence[Box]) -> tuple[Rule, ...]:
    return tuple(rule for box in boxes for rule in box.rules)


def shared_answer(box: Box) -> str:
    """Word the decision, or else the outcome, of a branch whose rules all agree. It may be none."""
    answers = set(map(answer, box.rules))
    return answers.pop() if box.node is not None and len(answers) == 1 else ""


def _body(book: RuleBook) -> Box:
    """Give the box under which are the book's own rules."""
    kind = kind_of(book)
    if book.tree:
        return tree_boxes(book)[0]
    if kind.has_score:
        bands = tuple(_leaf(book, band) for band in book.bands)
        total = Box("fork", book.bands, children=bands, title=_("Total score"))
        start = _card(book, total) if kind.has_bins else _ladder(book, book.rules, "joint", total)
        return replace(start, title=_("Start from {base} points", base=scale_of(book).base))
    role: Role = "step" if kind.rules_are_ordered else "joint"
    last = tuple(_leaf(book, rule) for rule in book.rules[-1:])
    return _ladder(book, book.rules[:-1], role, Box(role, book.rules[-1:], children=last))


def _ladder(book: RuleBook, rules: Sequence[Rule], role: Role, end: Box) -> Box:
    """Give the first step of a ladder that tries `rules` in order, and then goes on to `end`."""
    if rules and not end.children:
        end = Box("fork", end.rules, children=(end,))
    step = end
    for position, rule in reversed(list(enumerate(rules, start=1))):
        onward = replace(step, branch=Branch(), is_next_step=True)
        children = (_leaf(book, rule), onward)
        title = _("Gate {n}", n=position) if role == "gate" else ""
        step = Box(role, rules_under(children), children=children, title=title)
    return step


def _card(book: RuleBook, total: Box) -> Box:
    """Give a ladder with a step for each column of a scorecard, from which its bins fan out."""
    step = total
    for column in reversed(card_columns(book)):
        bins = tuple(
            Box("leaf", (rule,), condition_branch(rule.conditions[0], column.column))
            for rule in column.rules
        )
        fan = Box("fork", column.rules, children=bins, title=column_heading(column, "\n"))
        children = (fan, replace(step, is_next_step=True))
        step = Box("joint", rules_under(children), children=children)
    return _ladder(book, [rule for rule in book.rules if not rule.conditions], "joint", step)


def _leaf(book: RuleBook, rule: Rule) -> Box:
    return Box("leaf", (rule,), _rule_branch(book, rule))


def plain_branch(text: str) -> Branch:
    return Branch((text,), text)


def condition_branch(condition: Condition, column: Column) -> Branch:
    """Word a condition without its column, which the box before it names."""
    short = _shortened(condition, column)
    return Branch((predicate(short, column),), describe(condition, column), short != condition)


def _rule_branch(book: RuleBook, rule: Rule) -> Branch:
    """Word all the conditions of a rule, with a phrase for each."""
    if not rule.conditions:
        return plain_branch(conditions_text(book, rule))
    first, *others = (
        tuple(_shortened(condition, book.schema[condition.column]) for condition in side)
        for side in rule.sides
    )
    short = replace(rule, conditions=first, alternatives=tuple(others))
    (_if, opening), *rest = clauses(book, short)
    later = (f"{keyword} {bracketed(words)}" for keyword, words in rest)
    phrases = (bracketed(opening), *later) if rest else (opening,)
    return Branch(phrases, conditions_text(book, rule), short != rule)


def _shortened(condition: Condition, column: Column) -> Condition:
    """Give a condition to word in place of one with many levels: the first few, and a count."""
    if not isinstance(condition, Levels):
        return condition
    levels = ordered_levels(condition, column)
    whole = predicate(condition, column)
    most_letters = _MOST_LETTERS_OF_LEVELS if len(levels) <= _FEW_LEVELS else _SHORT_LIST_LETTERS
    if cell_len(whole) <= most_letters:
        return condition
    short = condition
    # At least two levels are left out, since a count of one would save nothing.
    for n_kept in range(min(_FEW_LEVELS, len(levels)) - 2, 0, -1):
        others = _("{n} others", n=f"{len(levels) - n_kept:,}")
        short = replace(condition, levels=frozenset([*levels[:n_kept], others]))
        if cell_len(predicate(short, column)) <= _MOST_LETTERS_OF_LEVELS:
            break
    return short if cell_len(predicate(short, column)) < cell_len(whole) else condition


def counts_in(book: RuleBook, box: Box, sample: str) -> Counts | None:
    """Count the rows that reach a box, or give None if a rule under it has no counts."""
    if sample not in book.samples:
        return None
    if box.is_start:
        return book.samples[sample].total
    # A row can match several points rules, so their counts cannot be added up.
    rules = [rule for rule in box.rules if rule.points is None or box.role == "leaf"]
    counts = [counts_of(book, rule, sample) for rule in rules]
    if not counts or None in counts:
        return None
    return add_up(filter(None, counts))


def coverage_of(book: RuleBook, box: Box, sample: str) -> float:
    counts = counts_in(book, box, sample)
    return ratio(counts.weight, book.samples[sample].total.weight) if counts else math.nan


def risk_of(book: RuleBook, box: Box, sample: str) -> float:
    """Give the bad rate or, where no outcome was observed, the mean risk. It may be NaN."""
    counts = counts_in(book, box, sample)
    if counts is None or not book.has_decisions:
        return math.nan
    if book.has_bad_rates:
        return counts.bad_rate
    parts = [(rule.risk, counts_of(book, rule, sample)) for rule in box.rules]
    known = [(risk, each.weight) for risk, each in parts if risk is not None and each]
    if len(known) < len(parts):
        return math.nan
    return ratio(sum(risk * weight for risk, weight in known), counts.weight)
