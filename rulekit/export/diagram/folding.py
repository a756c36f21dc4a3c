"""A tree of boxes is cut down here to what one picture has room for."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rulekit._utils.language import _
from rulekit.export.diagram.boxes import Box, rules_under
from rulekit.export.diagram.figures import counts_in
from rulekit.export.diagram.phrases import plain_branch
from rulekit.export.diagram.view import View


class Room(NamedTuple):
    """The most leaves and levels of a picture. A folded box counts as a leaf."""

    leaves: int
    levels: int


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
        if not children or is_at_depth_limit(view, parent):
            continue
        spare = room.leaves - n_leaves + 1
        if parent.parent is None:
            children = _first_branches(view, children, spare)
        else:
            if parent.level >= room.levels:
                continue
            # Half a fork is hard to read. It is shown only where the whole could never be.
            if len(children) > spare:
                if spare < 3 or not (len(children) > room.leaves or view.is_on_path(parent.box)):
                    continue
                children = _first_branches(view, children, spare)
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


def is_at_depth_limit(view: View, shown: Shown) -> bool:
    return view.depth is not None and shown.depth >= view.depth


def _priority(view: View, shown: Shown) -> tuple[bool, bool, float, int]:
    """Put the tops first, then the applicant's path, and then the boxes with the most rows."""
    counts = counts_in(view.book, shown.box, view.book.main_sample)
    weight = counts.weight if counts else 0.0
    return shown.parent is not None, not view.is_on_path(shown.box), -weight, shown.level


def _first_branches(view: View, children: tuple[Box, ...], room: int) -> tuple[Box, ...]:
    """Keep as many of a fork's branches as there is room for, and gather the rest in one box."""
    always = [box for box in children if box.role == "default" or box.is_next_step]
    branches = [box for box in children if box not in always]
    n_kept = max(room - len(always) - 1, 1)
    if len(branches) <= n_kept + 1:
        return children
    kept = set(sorted(branches, key=lambda box: not view.is_on_path(box))[:n_kept])
    others = tuple(box for box in branches if box not in kept)
    rest = Box("rest", rules_under(others), plain_branch(_("other branches")), others)
    return (*(box for box in branches if box in kept), rest, *always)
