"""A tree is dealt out here over as many pages as it needs to stay readable."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from rulekit._utils.language import _
from rulekit.export.diagram.boxes import Box, walk
from rulekit.export.diagram.folding import Room, Shown, fold, is_at_depth_limit
from rulekit.export.diagram.graph import Picture, dot_source
from rulekit.export.diagram.labels import FONT_SIZE
from rulekit.export.diagram.rendering import Paper, Size, measure, place
from rulekit.export.diagram.view import View

SMALLEST_TYPE = 8  # in points, on paper

_FIRST_TRY = Room(leaves=32, levels=10)


def paginate(view: View, paper: Paper, most_pages: int | None = None) -> list[Picture]:
    """Give the pages. A folded box names the page on which it is opened, if there is one."""
    waiting = deque([Shown(view.top)])
    pages: list[Picture] = []
    while waiting and len(pages) != most_pages:
        pages.append(_fill_page(view, paper, waiting))
        shown = pages[-1].shown
        folded = (each for each in shown if each.is_folded and not is_at_depth_limit(view, each))
        waiting.extend(sorted(folded, key=lambda each: each.box.node or 0))
    if len(pages) == 1:
        return pages

    opened_on: dict[Box, int] = {}
    folded_on: dict[Box, int] = {}
    for number, picture in enumerate(pages, start=1):
        opened_on |= {each.box: number for each in picture.shown if each.parent is None}
        folded_on |= {each.box: number for each in picture.shown if each.is_folded}
    pictures = []
    for number, picture in enumerate(pages, start=1):
        pointers = {}
        for each in picture.shown:
            if each.is_folded and each.box in opened_on:
                pointers[each.box] = _("see page {n}", n=opened_on[each.box])
            elif each.parent is None and each.box in folded_on:
                pointers[each.box] = _("from page {n}", n=folded_on[each.box])
        page = _("page {n} of {total}", n=number, total=len(pages))
        pictures.append(replace(picture, page=page, pointers=pointers))
    return pictures


def is_readable(size: Size, paper: Paper) -> bool:
    return place(size, paper).scale * FONT_SIZE >= SMALLEST_TYPE


def _fill_page(view: View, paper: Paper, waiting: deque[Shown]) -> Picture:
    """Take one subtree from `waiting`, or several small ones, and fold until they fit a page."""
    tops = [waiting.popleft()]
    room = _FIRST_TRY
    while waiting and _n_leaves([*tops, waiting[0]]) <= room.leaves:
        tops.append(waiting.popleft())
    while True:
        shown = fold(view, tops, room)
        picture = Picture(shown)
        size = _measure_with_pointers(view, picture)
        if _is_too_wide(size, paper) and not view.is_top_down:
            picture = Picture(shown, is_narrow=True)
            size = _measure_with_pointers(view, picture)
        if is_readable(size, paper):
            return picture
        if len(tops) > 1:
            waiting.appendleft(tops.pop())
        elif (smaller := _less_room(view, paper, shown, size, room)) != room:
            room = smaller
        else:  # one fork alone fills the page
            return picture


def _is_too_wide(size: Size, paper: Paper) -> bool:
    return not is_readable(Size(size.width, 1), paper)


def _measure_with_pointers(view: View, picture: Picture) -> Size:
    """Leave room for the numbers of pages, which are not known yet."""
    shown = picture.shown
    onward = {each.box: _("see page {n}", n=999) for each in shown if each.is_folded}
    tops = [each.box for each in shown if each.parent is None and each.box is not view.top]
    pointers = onward | dict.fromkeys(tops, _("from page {n}", n=999))
    page = _("page {n} of {total}", n=999, total=999)
    if pointers:
        picture = replace(picture, page=page, pointers=pointers)
    return measure(dot_source(view, picture))


def _less_room(view: View, paper: Paper, shown: Sequence[Shown], size: Size, room: Room) -> Room:
    """Take away a level or some leaves, whichever makes the picture overflow."""
    n_levels = min(max(each.level for each in shown), room.levels)
    n_leaves = min(sum(not each.is_open for each in shown), room.leaves)
    if _is_too_wide(size, paper) != view.is_top_down and n_levels > 1:
        return Room(n_leaves, n_levels - 1)
    return Room(max(n_leaves * 7 // 8, 1), room.levels)


def _n_leaves(tops: Sequence[Shown]) -> int:
    return sum(not box.children for top in tops for box in walk(top.box))
