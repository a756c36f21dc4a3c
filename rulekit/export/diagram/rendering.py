"""Graphviz draws the pictures here, on as many pages as a tree needs. Lengths are in points."""

import functools
import io
import os
import re
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import pygraphviz

from rulekit._utils.language import _
from rulekit.export.diagram.boxes import Box, walk
from rulekit.export.diagram.graph import Picture, dot_source
from rulekit.export.diagram.labels import FONT_SIZE
from rulekit.export.diagram.view import Room, Shown, View, fold, stays_folded

_MARGIN = 18
_POINTS_PER_INCH = 72
_PNG_DPI = 192
_MOST_PIXELS = 16_000  # along one side

_GRAPHVIZ_LOCK = threading.Lock()  # Graphviz keeps its state in globals

_A4_SHORT, _A4_LONG = 595, 842
SMALLEST_TYPE = 8  # in points, on paper
_FIRST_TRY = Room(leaves=32, levels=10)


class Size(NamedTuple):
    width: float
    height: float


class Paper(NamedTuple):
    """The room that a page has for a picture, when it is turned either way."""

    landscape: Size
    portrait: Size


class Placement(NamedTuple):
    is_landscape: bool
    scale: float


A4 = Paper(
    landscape=Size(_A4_LONG - 2 * _MARGIN, _A4_SHORT - 2 * _MARGIN),
    portrait=Size(_A4_SHORT - 2 * _MARGIN, _A4_LONG - 2 * _MARGIN),
)
# A report may be printed on either. This is what templates/print.css leaves under a heading.
A4_OR_LETTER = Paper(landscape=Size(744, 520), portrait=Size(546, 715))


def draw(source: str, suffix: str) -> bytes:
    """Draw DOT as .svg, .png or .pdf."""
    if suffix == ".png":
        longest = max(measure(source))
        dpi = min(_PNG_DPI, int(_MOST_PIXELS * _POINTS_PER_INCH / longest))
        return _run_graphviz(source, "png", dpi=dpi)
    picture = _run_graphviz(source, suffix.removeprefix("."))
    if suffix == ".svg":
        # A browser would show the internal names of nodes and edges as tooltips.
        return re.sub(rb"(?s)<title>.*?</title>\n|<!--.*?-->\n", b"", picture)
    return picture


def measure(source: str) -> Size:
    return size_of_svg(draw(source, ".svg").decode())


def size_of_svg(svg: str) -> Size:
    found = re.search(r'<svg width="(\d+)pt" height="(\d+)pt"', svg)
    assert found
    return Size(int(found[1]), int(found[2]))


def place(size: Size, paper: Paper) -> Placement:
    """Turn the paper whichever way shows a picture larger. A small one is not enlarged."""
    wide, tall = (min(1, room.width / size.width, room.height / size.height) for room in paper)
    return Placement(is_landscape=wide >= tall, scale=max(wide, tall))


def bind_pages(pdfs: Iterable[bytes]) -> bytes:
    """Put each picture at the top of an A4 page, in one PDF."""
    import pypdf

    writer = pypdf.PdfWriter()
    for pdf in pdfs:
        picture = pypdf.PdfReader(io.BytesIO(pdf)).pages[0]
        size = Size(picture.mediabox.width, picture.mediabox.height)
        is_landscape, scale = place(size, A4)
        paper = Size(_A4_LONG, _A4_SHORT) if is_landscape else Size(_A4_SHORT, _A4_LONG)
        bottom = paper.height - _MARGIN - size.height * scale
        page = writer.add_blank_page(*paper)
        page.merge_transformed_page(picture, (scale, 0, 0, scale, _MARGIN, bottom))
        page.compress_content_streams()
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


# A picture is measured before it is drawn, and `build` draws the same one for several files.
@functools.lru_cache(maxsize=8)
def _run_graphviz(source: str, file_format: str, **attributes: int) -> bytes:
    with _GRAPHVIZ_LOCK:
        _load_fonts()
        graph = pygraphviz.AGraph(string=source)
        graph.graph_attr.update(attributes)
        picture = bytes(graph.draw(format=file_format, prog="dot"))
        graph.close()
    return picture


@functools.cache
def _load_fonts() -> None:
    """Have Graphviz read the system's font settings, which it does once in a process.

    Its fontconfig complains, harmlessly, of newer systems' settings, straight to file descriptor 2.
    Those lines are dropped, and whatever else is written there in that moment is passed on.
    """
    try:
        stderr = os.fdopen(os.dup(2), "wb")
    except OSError:  # a program with no console has no standard error
        return
    with stderr, tempfile.TemporaryFile() as captured:
        os.dup2(captured.fileno(), 2)
        try:
            pygraphviz.AGraph(string='graph { a [pos="0,0"] }').draw(format="svg", prog="nop2")
        finally:
            os.dup2(stderr.fileno(), 2)
            captured.seek(0)
            stderr.writelines(line for line in captured if not line.startswith(b"Fontconfig "))


def paginate(view: View, paper: Paper, most_pages: int | None = None) -> list[Picture]:
    """Give the pages. A folded box names the page on which it is opened, if there is one."""
    waiting = deque([Shown(view.top)])
    pages: list[Picture] = []
    while waiting and len(pages) != most_pages:
        pages.append(_fill_page(view, paper, waiting))
        shown = pages[-1].shown
        folded = (each for each in shown if each.is_folded and not stays_folded(view, each))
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
