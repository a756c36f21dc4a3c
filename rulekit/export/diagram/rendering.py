"""Graphviz draws the pictures here, on as many pages as a tree needs. Lengths are in points."""

import functools
import io
import os
import re
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pygraphviz

from rulekit._utils.language import _
from rulekit.export.diagram.boxes import Box
from rulekit.export.diagram.graph import FONT_SIZE, Picture, dot_source
from rulekit.export.diagram.view import Room, Shown, View, fold, stays_folded

_MARGIN = 18
_POINTS_PER_INCH = 72
_PNG_DPI = 192
_MOST_PIXELS = 16_000  # along one side

_GRAPHVIZ_LOCK = threading.Lock()  # Graphviz keeps its state in globals

_A4_SHORT, _A4_LONG = 595 - 2 * _MARGIN, 842 - 2 * _MARGIN
_LEAST_SCALE = 8 / FONT_SIZE  # smaller type cannot be read
_FIRST_TRY = Room(leaves=32, levels=10)


class Size(NamedTuple):
    width: float
    height: float


class Paper(NamedTuple):
    """The room that a page has for a picture, when it is turned either way."""

    landscape: Size
    portrait: Size


A4 = Paper(landscape=Size(_A4_LONG, _A4_SHORT), portrait=Size(_A4_SHORT, _A4_LONG))
# A report may be printed on either. This is what templates/print.css leaves.
A4_OR_LETTER = Paper(landscape=Size(744, 553), portrait=Size(546, 742))


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture's DOT `source`, and how it sits on `paper`. It is drawn when it is first needed."""

    source: str
    paper: Paper = A4

    def file(self, suffix: str) -> bytes:
        if suffix == ".dot":
            return self.source.encode()
        if suffix == ".png":
            dpi = min(_PNG_DPI, int(_MOST_PIXELS * _POINTS_PER_INCH / max(self.size)))
            return _run_graphviz(self.source, "png", dpi=dpi)
        picture = _run_graphviz(self.source, suffix.removeprefix("."))
        if suffix == ".svg":
            # A browser would show the internal names of nodes and edges as tooltips.
            return re.sub(rb"(?s)<title>.*?</title>\n|<!--.*?-->\n", b"", picture)
        return picture

    @functools.cached_property
    def svg(self) -> str:
        """The element alone, for a web page."""
        return "<svg" + self.file(".svg").decode().partition("<svg")[2]

    @property
    def size(self) -> Size:
        return Size(*map(int, re.findall(r'<svg width="(\d+)pt" height="(\d+)pt"', self.svg)[0]))

    def scale_in(self, room: Size) -> float:
        """A small picture is not enlarged."""
        return min(1, room.width / self.size.width, room.height / self.size.height)

    @property
    def is_landscape(self) -> bool:
        """The paper is turned whichever way shows the picture larger."""
        return self.scale_in(self.paper.landscape) >= self.scale_in(self.paper.portrait)

    @property
    def is_readable(self) -> bool:
        return max(map(self.scale_in, self.paper)) >= _LEAST_SCALE

    def _repr_html_(self) -> str:
        """A notebook cannot zoom, so the picture scrolls rather than shrink past reading."""
        width = self.size.width
        style = f"width: 100%; height: auto; min-width: {width * _LEAST_SCALE:.0f}pt"
        svg = self.svg.replace("<svg", f'<svg style="{style}; max-width: {width}pt"', 1)
        return f'<div style="overflow-x: auto">{svg}</div>'


def bind_pages(drawings: Iterable[Drawing]) -> bytes:
    """Put each picture at the top of an A4 page, in one PDF."""
    import pypdf

    writer = pypdf.PdfWriter()
    for drawing in drawings:
        picture = pypdf.PdfReader(io.BytesIO(drawing.file(".pdf"))).pages[0]
        room = A4.landscape if drawing.is_landscape else A4.portrait
        scale = drawing.scale_in(room)
        bottom = _MARGIN + room.height - picture.mediabox.height * scale
        page = writer.add_blank_page(*(side + 2 * _MARGIN for side in room))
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


def paginate(view: View, paper: Paper, most_pages: int | None) -> list[Picture]:
    """Give the pages. A folded box names the part in which it is opened, if there is one."""
    waiting = deque([Shown(view.top)])
    pages: list[list[Shown]] = []
    opened_in: dict[Box, int] = {}
    folded_in: dict[Box, int] = {}
    while waiting and len(pages) != most_pages:
        pages.append(shown := _fill_page(view, paper, waiting))
        opened_in |= {each.box: len(pages) for each in shown if each.parent is None}
        folded = [each for each in shown if each.is_folded and not stays_folded(view, each)]
        folded_in |= {each.box: len(pages) for each in folded}
        waiting.extend(sorted(folded, key=lambda each: each.box.node or 0))
    return [
        _as_part(shown, number, len(pages), opened_in, folded_in)
        for number, shown in enumerate(pages, start=1)
    ]


def _as_part(
    shown: Sequence[Shown], n: int, total: int, opened_in: dict[Box, int], folded_in: dict[Box, int]
) -> Picture:
    """Number a picture as a part, since a report or a workbook has its own numbers for pages."""
    pointers = {}
    for each in shown:
        if each.is_folded and each.box in opened_in:
            pointers[each.box] = _("see part {n}", n=opened_in[each.box])
        elif each.parent is None and each.box in folded_in:
            pointers[each.box] = _("from part {n}", n=folded_in[each.box])
    return Picture(shown, _("part {n} of {total}", n=n, total=total) if pointers else "", pointers)


def _fill_page(view: View, paper: Paper, waiting: deque[Shown]) -> list[Shown]:
    """Take one subtree from `waiting`, or several small ones, and fold until they fit a page."""
    tops = [waiting.popleft()]
    room = _FIRST_TRY
    while waiting and sum(len(top.box.rules) for top in (*tops, waiting[0])) <= room.leaves:
        tops.append(waiting.popleft())
    while True:
        shown = fold(view, tops, room)
        # Room is left for the numbers of the parts, which are not known yet.
        unknown = {each.box: 999 for each in shown if each.box is not view.top}
        drawing = Drawing(dot_source(view, _as_part(shown, 999, 999, unknown, unknown)), paper)
        if drawing.is_readable:
            return shown
        if len(tops) > 1:
            waiting.appendleft(tops.pop())
        elif (smaller := _less_room(view, drawing, shown, room)) != room:
            room = smaller
        else:  # one fork alone fills the page
            return shown


def _less_room(view: View, drawing: Drawing, shown: Sequence[Shown], room: Room) -> Room:
    """Take away a level or some leaves, whichever makes the picture overflow."""
    n_levels = min(max(each.level for each in shown), room.levels)
    n_leaves = min(sum(not each.is_open for each in shown), room.leaves)
    is_too_wide = drawing.size.width * _LEAST_SCALE > drawing.paper.landscape.width
    if is_too_wide != view.is_top_down and n_levels > 1:
        return Room(n_leaves, n_levels - 1)
    return Room(max(n_leaves * 7 // 8, 1), room.levels)
