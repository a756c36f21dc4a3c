"""What the user asked to see is checked here against the book."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.explanation.explain import as_one_row
from rulekit.book.figures import later_sample
from rulekit.errors import RulekitError, quoted
from rulekit.export.diagram.boxes import Box, book_boxes, tree_boxes
from rulekit.model.nodes import Tree
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer
from rulekit.text.wording import joined

Layout = Literal["left-right", "top-down"]
Applicant = pd.DataFrame | pd.Series | Mapping[str, Any]


@dataclass(frozen=True)
class DiagramOptions:
    """The options of `export.to_diagram`, which describes them."""

    layout: Layout = "left-right"
    depth: int | None = None
    node: int | None = None
    applicant: Applicant | None = None
    holdout: bool = False

    def __post_init__(self) -> None:
        if self.layout not in get_args(Layout):
            choices = quoted(get_args(Layout))
            raise RulekitError(f'There is no layout "{self.layout}". Choose from {choices}.')
        for name, least in (("depth", 1), ("node", 0)):
            value = getattr(self, name)
            is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
            if value is not None and not (is_whole and value >= least):
                raise RulekitError(f"{name} must be a whole number from {least} up, not {value!r}.")


@dataclass(frozen=True)
class View:
    """The part of a book to draw, from `top` down, and what to show on it.

    `later` names the sample whose figures are added. `path` has the ids of the rules that decided
    the applicant, and is empty if there is none. `remarks` go under the title.
    """

    book: RuleBook
    top: Box
    is_top_down: bool
    depth: int | None
    later: str | None
    path: frozenset[str]
    remarks: tuple[str, ...]

    def is_on_path(self, box: Box) -> bool:
        return bool(self.path) and any(rule.id in self.path for rule in box.rules)


def view_of(book: RuleBook, options: DiagramOptions) -> View:
    remarks = []
    if options.node is None:
        top = book_boxes(book)
    else:
        top, remark = _subtree(book, operator.index(options.node))
        remarks.append(remark)
    path: frozenset[str] = frozenset()
    if options.applicant is not None:
        path, remark = _applicants_path(book, options.applicant)
        remarks.append(remark)
    later = later_sample(book) if options.holdout else None
    if options.holdout and later is None:
        raise RulekitError(
            "The book has no hold-out figures. Draw the result of evaluate(book, test=...), or a "
            "book that `rulekit build` made with a hold-out."
        )
    return View(
        book=book,
        top=top,
        is_top_down=options.layout == "top-down",
        depth=options.depth,
        later=later,
        path=path,
        remarks=tuple(filter(None, remarks)),
    )


def _subtree(book: RuleBook, node: int) -> tuple[Box, str]:
    """Give a node's box, and a sentence on who gets there."""
    if not book.tree:
        raise RulekitError("This book has no tree, so it has no node to start from.")
    if node >= len(book.tree):
        raise RulekitError(f"There is no node {node}. The tree's are 0 to {len(book.tree) - 1}.")
    boxes = tree_boxes(book)
    if not boxes[node].rules:
        raise RulekitError(f"Node {node} is an empty branch, which has no rule.")
    conditions = [boxes[index].branch.whole for index in _way_to(book.tree, node)]
    sentences = []
    if conditions:
        sentences.append(_("Node {n} is where {path}.", n=node, path=joined(conditions)))
    if book.overrides:
        sentences.append(_("Overrides are tried first, in order."))
    return boxes[node], " ".join(sentences)


def _way_to(tree: Tree, node: int) -> list[int]:
    """List the nodes from the root's child down to `node`."""
    parent_of = {child: index for index, each in enumerate(tree) for child in each.children}
    way = []
    while node:
        way.append(node)
        node = parent_of[node]
    return way[::-1]


def _applicants_path(book: RuleBook, applicant: Applicant) -> tuple[frozenset[str], str]:
    """Give the ids of the rules that decide an applicant, and a sentence on the decision."""
    decisions = decide(book.plan, as_one_row(applicant, "A diagram"))
    decider = book.deciders[decisions.decider[0]]
    path = {decider.id}
    verdict = f"{decider.id}, {answer(decider)}"
    if decider in book.bands and decisions.matches is not None and decisions.score is not None:
        matches = zip(book.rules, decisions.matches[:, 0], strict=True)
        path |= {rule.id for rule, is_match in matches if is_match}
        verdict += ", " + _("{points} points", points=int(decisions.score[0]))
    sentence = _("The dark line is the applicant's path: {verdict}.", verdict=verdict)
    return frozenset(path), f"{sentence} {decisions.notes[0]}".strip()
