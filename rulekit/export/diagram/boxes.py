"""A book of any kind is turned here into a tree of boxes, which is what the diagram draws.

Rules that form no tree make a ladder: each step has a branch to its rule, and another down to
the next step. The written rules are such a ladder, and it ends on the rest of the book.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rulekit._utils.language import _
from rulekit.book.figures import card_columns, column_heading
from rulekit.book.kinds import kind_of, scale_of
from rulekit.export.diagram.phrases import Branch, condition_branch, plain_branch, rule_branch
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import clauses

# A "gate" is a step of the written rules, and a "step" one of a list. Rules whose order does not
# matter hang from a "joint". A "rest" stands for those branches of a fork that had no room.
Role = Literal["fork", "gate", "step", "joint", "rest", "leaf", "default"]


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
    branch = Branch((_("otherwise") if kind_of(book).has_gap(book) else _("unknown"),), cause)
    default = Box("default", (book.default,), branch)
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
            boxes[index] = Box("fork", rules_under(children), branch, children, node=index)
        else:
            rules = (rule_by_id[node.rule],) if node.rule else ()
            boxes[index] = Box("leaf", rules, branch, node=index)
    return [boxes[index] for index in range(len(book.tree))]


def rules_under(boxes: Sequence[Box]) -> tuple[Rule, ...]:
    return tuple(rule for box in boxes for rule in box.rules)


def walk(top: Box) -> Iterator[Box]:
    pending = [top]
    while pending:
        yield (box := pending.pop())
        pending.extend(box.children)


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
            Box("leaf", (rule,), condition_branch(rule.conditions[0], column.column, named=False))
            for rule in column.rules
        )
        fan = Box("fork", column.rules, children=bins, title=column_heading(column, "\n"))
        children = (fan, replace(step, is_next_step=True))
        step = Box("joint", rules_under(children), children=children)
    return _ladder(book, [rule for rule in book.rules if not rule.conditions], "joint", step)


def _leaf(book: RuleBook, rule: Rule) -> Box:
    return Box("leaf", (rule,), rule_branch(book, rule))
