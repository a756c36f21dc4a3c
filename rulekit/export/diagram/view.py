"""The part of a book that the user asked to see is found here, and folded to fit one picture."""

import heapq
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.explanation.explain import as_one_row
from rulekit.book.figures import later_sample
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, quoted
from rulekit.export.diagram.boxes import (
    Box,
    book_boxes,
    counts_in,
    plain_branch,
    rules_under,
    shared_answer,
    tree_boxes,
)
from rulekit.model.nodes import path_to
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer
from rulekit.text.wording import describe_all, joined

Layout = Literal["left-right", "top-down"]
Applicant = pd.DataFrame | pd.Series | Mapping[str, Any]


@dataclass(frozen=True)
class View:
    """The part of a book to draw, from `top` down, and what to show on it.

    `later` names the sample whose figures are added. `path` has the ids of the rules that decided
    the applicant, and is empty if there is none. `remarks` go under the title.
    """

    book: RuleBook
    top: Box
    is_top_down: bool = False
    depth: int | None = None
    later: str | None = None
    path: frozenset[str] = frozenset()
    remarks: tuple[str, ...] = ()
    folds_agreeing: bool = False

    def is_on_path(self, box: Box) -> bool:
        return bool(self.path) and any(rule.id in self.path for rule in box.rules)


class Room(NamedTuple):
    """The most leaves and levels of a picture. A folded box counts as a leaf."""

    leaves: int
    levels: int


_ONE_PICTURE = Room(leaves=60, levels=20)
_WHOLE_CARD = Room(leaves=120, levels=20)  # bins do not spread sideways, so more of them fit


@dataclass
class Shown:
    """A box in a picture. `parent` is a position in the picture's list, and None for a top.

    `level` counts the branches across from the top, so the steps of a ladder share one. `depth` is
    what the user's limit applies to. It carries on from one page to the next.
    """

    box: Box
    parent: int | None = None
    level: int = 0
    depth: int = 0
    is_open: bool = False

    @property
    def is_folded(self) -> bool:
        return bool(self.box.children) and not self.is_open


def view_of(
    book: RuleBook,
    layout: Layout = "left-right",
    depth: int | None = None,
    node: int | None = None,
    applicant: Applicant | None = None,
    holdout: bool = False,
    fold: bool = False,
) -> View:
    """Check the options of `export.to_diagram`, which describes them, against the book."""
    if layout not in get_args(Layout):
        raise RulekitError(
            f'There is no layout "{layout}". Choose from {quoted(get_args(Layout))}.'
        )
    for name, value, least in (("depth", depth, 1), ("node", node, 0)):
        is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
        if value is not None and not (is_whole and value >= least):
            raise RulekitError(f"{name} must be a whole number from {least} up, not {value!r}.")
    later = later_sample(book) if holdout else None
    if holdout and later is None:
        raise RulekitError(
            "The book has no hold-out figures. Draw the result of evaluate(book, test=...), or a "
            "book that `rulekit build` made with a hold-out."
        )
    if fold and not book.tree:
        raise RulekitError("This book has no tree, so `fold=` has no branch to fold.")
    top, on_top = (book_boxes(book), "") if node is None else _subtree(book, operator.index(node))
    path, on_path = _applicants_path(book, applicant)
    remarks = tuple(filter(None, [on_top, on_path]))
    return View(book, top, layout == "top-down", depth, later, path, remarks, fold)


def _subtree(book: RuleBook, node: int) -> tuple[Box, str]:
    """Give a node's box, and a sentence on who gets there."""
    if not book.tree:
        raise RulekitError("This book has no tree, so it has no node to start from.")
    if node >= len(book.tree):
        raise RulekitError(
            f"There is no node {node}. The tree's nodes are numbered 0 to {len(book.tree) - 1}."
        )
    boxes = tree_boxes(book)
    if not boxes[node].rules:
        raise RulekitError(f"Node {node} is an empty branch, which has no rule.")
    sentences = []
    if conditions := describe_all(path_to(book.tree, node), book.schema):
        sentences.append(_("Node {n} is where {path}.", n=node, path=joined(conditions)))
    if book.overrides:
        sentences.append(_("Policy rules are tried first, in order."))
    return boxes[node], " ".join(sentences)


def _applicants_path(book: RuleBook, applicant: Applicant | None) -> tuple[frozenset[str], str]:
    """Give the ids of the rules that decide an applicant, and a sentence on the decision."""
    if applicant is None:
        return frozenset(), ""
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


def one_picture(view: View) -> list[Shown]:
    room = _WHOLE_CARD if kind_of(view.book).has_bins else _ONE_PICTURE
    return fold(view, [Shown(view.top)], room)


def fold(view: View, tops: Sequence[Shown], room: Room) -> list[Shown]:
    """List the boxes to show, parents first. Those with the most rows are opened first.

    Every top is opened, whatever the room, so that a run of pages comes to an end.
    """
    shown = [Shown(top.box, depth=top.depth) for top in tops]
    n_leaves = len(shown)
    waiting = [(_priority(view, each), index) for index, each in enumerate(shown)]
    heapq.heapify(waiting)
    while waiting:
        _order, index = heapq.heappop(waiting)
        parent = shown[index]
        children = parent.box.children
        if not children or stays_folded(view, parent):
            continue
        spare = room.leaves - n_leaves + 1
        if parent.parent is None:
            children = _first_branches(view, parent.box, spare)
        else:
            if parent.level >= room.levels:
                continue
            # Half a fork is hard to read. It is shown only where the whole could never be.
            if len(children) > spare:
                if spare < 3 or not (len(children) > room.leaves or view.is_on_path(parent.box)):
                    continue
                children = _first_branches(view, parent.box, spare)
        parent.is_open = True
        n_leaves += len(children) - 1
        for box in children:
            child = Shown(box, parent=index, level=parent.level, depth=parent.depth)
            if not box.is_next_step:
                child.level += 1
            if parent.box.role != "gate" and box.role != "rest":
                child.depth += 1
            if box.role != "rest":
                heapq.heappush(waiting, (_priority(view, child), len(shown)))
            shown.append(child)
    return shown


def stays_folded(view: View, shown: Shown) -> bool:
    """Tell whether the user asked for a box to be folded, so that no later page opens it."""
    if view.folds_agreeing and shown.parent is not None and shared_answer(shown.box):
        return True
    return view.depth is not None and shown.depth >= view.depth


def _priority(view: View, shown: Shown) -> tuple[bool, bool, float, int]:
    """Put the tops first, then the applicant's path, and then the boxes with the most rows."""
    counts = counts_in(view.book, shown.box, view.book.main_sample)
    weight = counts.weight if counts else 0.0
    return shown.parent is not None, not view.is_on_path(shown.box), -weight, shown.level


def _first_branches(view: View, fork: Box, room: int) -> tuple[Box, ...]:
    """Keep as many of a fork's branches as there is room for, and gather the rest in one box."""
    always = [box for box in fork.children if box.role == "default" or box.is_next_step]
    branches = [box for box in fork.children if box not in always]
    n_kept = max(room - len(always) - 1, 1)
    if len(branches) <= n_kept + 1:
        return fork.children
    kept = set(sorted(branches, key=lambda box: not view.is_on_path(box))[:n_kept])
    others = tuple(box for box in branches if box not in kept)
    rest = Box("rest", rules_under(others), plain_branch(_("other branches")), others, fork.title)
    return (*(box for box in branches if box in kept), rest, *always)
