"""Graphviz draws the pictures here, on as many pages as a tree needs. Lengths are in points."""

import functools
import io
import os
import re
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pygraphviz

from rulekit._utils.language import _
from rulekit.export.diagram.boxes import Box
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
# A report may be printed on either. This is what templates/print.css leaves.
A4_OR_LETTER = Paper(landscape=Size(744, 553), portrait=Size(546, 742))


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
    """Give the pages. A folded box names the part in which it is opened, if there is one."""
    waiting = deque([Shown(view.top)])
    pages: list[Picture] = []
    while waiting and len(pages) != most_pages:
        pages.append(_fill_page(view, paper, waiting))
        shown = pages[-1].shown
        folded = (each for each in shown if each.is_folded and not stays_folded(view, each))
        waiting.extend(sorted(folded, key=lambda each: each.box.node or 0))
    if len(pages) == 1:
        return pages

    opened_in: dict[Box, int] = {}
    folded_in: dict[Box, int] = {}
    for number, picture in enumerate(pages, start=1):
        opened_in |= {each.box: number for each in picture.shown if each.parent is None}
        folded_in |= {each.box: number for each in picture.shown if each.is_folded}
    return [
        _as_part(picture.shown, number, len(pages), opened_in, folded_in)
        for number, picture in enumerate(pages, start=1)
    ]


def _as_part(
    shown: Sequence[Shown],
    number: int,
    total: int,
    opened_in: Mapping[Box, int],
    folded_in: Mapping[Box, int],
) -> Picture:
    """Number a picture as a part, since a report or a workbook has its own numbers for pages."""
    pointers = {}
    for each in shown:
        if each.is_folded and each.box in opened_in:
            pointers[each.box] = _("see part {n}", n=opened_in[each.box])
        elif each.parent is None and each.box in folded_in:
            pointers[each.box] = _("from part {n}", n=folded_in[each.box])
    return Picture(shown, _("part {n} of {total}", n=number, total=total), pointers)


def is_readable(size: Size, paper: Paper) -> bool:
    return place(size, paper).scale * FONT_SIZE >= SMALLEST_TYPE


def _fill_page(view: View, paper: Paper, waiting: deque[Shown]) -> Picture:
    """Take one subtree from `waiting`, or several small ones, and fold until they fit a page."""
    tops = [waiting.popleft()]
    room = _FIRST_TRY
    while waiting and sum(len(top.box.rules) for top in (*tops, waiting[0])) <= room.leaves:
        tops.append(waiting.popleft())
    while True:
        picture = measured = Picture(shown := fold(view, tops, room))
        # Room is left for the numbers of the parts, which are not known yet.
        if tops[0].box is not view.top or any(each.is_folded for each in shown):
            unknown = {each.box: 999 for each in shown if each.box is not view.top}
            measured = _as_part(shown, 999, 999, unknown, unknown)
        size = measure(dot_source(view, measured))
        if is_readable(size, paper):
            return picture
        if len(tops) > 1:
            waiting.appendleft(tops.pop())
        elif (smaller := _less_room(view, paper, shown, size, room)) != room:
            room = smaller
        else:  # one fork alone fills the page
            return picture


def _less_room(view: View, paper: Paper, shown: Sequence[Shown], size: Size, room: Room) -> Room:
    """Take away a level or some leaves, whichever makes the picture overflow."""
    n_levels = min(max(each.level for each in shown), room.levels)
    n_leaves = min(sum(not each.is_open for each in shown), room.leaves)
    is_too_wide = not is_readable(Size(size.width, 1), paper)
    if is_too_wide != view.is_top_down and n_levels > 1:
        return Room(n_leaves, n_levels - 1)
    return Room(max(n_leaves * 7 // 8, 1), room.levels)
