"""The diagram: a book as a node-link tree that Graphviz lays out.

`boxes` turns a book into a tree, and `view` cuts that to what one picture shows. `graph` and
`labels` write a picture as DOT, and `rendering` draws it, on as many pages as it needs.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from rulekit._utils.language import use_language
from rulekit.book.kinds import kind_of
from rulekit.export.diagram.graph import Picture, dot_source
from rulekit.export.diagram.labels import FONT_SIZE
from rulekit.export.diagram.rendering import (
    A4,
    A4_OR_LETTER,
    SMALLEST_TYPE,
    Paper,
    Size,
    bind_pages,
    draw,
    is_readable,
    measure,
    paginate,
    place,
    size_of_svg,
)
from rulekit.export.diagram.view import ONE_PICTURE, Room, Shown, View, fold, view_of
from rulekit.scoring.rule_book import RuleBook

SUFFIXES = (".svg", ".png", ".pdf", ".dot")

_WHOLE_CARD = Room(leaves=120, levels=20)  # bins do not spread sideways, so more of them fit
_MOST_PRINTED_PAGES = 8  # in a report or a workbook
_LARGEST_ZOOM = 1.15


@dataclass(frozen=True, repr=False)
class InlineSvg:
    """A picture for a web page or a notebook. In the latter, it scrolls if it cannot be read."""

    svg: str

    @property
    def size(self) -> Size:
        return size_of_svg(self.svg)

    @property
    def is_landscape(self) -> bool:
        return place(self.size, A4_OR_LETTER).is_landscape

    def _repr_html_(self) -> str:
        width = self.size.width
        least, most = math.ceil(width * SMALLEST_TYPE / FONT_SIZE), round(width * _LARGEST_ZOOM)
        style = f"width: 100%; height: auto; min-width: {least}pt; max-width: {most}pt"
        svg = self.svg.replace("<svg", f'<svg style="{style}"', 1)
        return f'<div style="overflow-x: auto">{svg}</div>'


class PrintedPicture(NamedTuple):
    png: bytes
    size: Size
    is_landscape: bool


class ReportDiagrams(NamedTuple):
    """`pages` are printed in place of a `tree` that is too large for one, and are otherwise empty.

    `paths` has, for each box of the tree, its parent's position and the rules that end there.
    """

    tree: InlineSvg
    pages: list[InlineSvg]
    paths: list[tuple[int | None, list[str]]]


def render_diagram(book: RuleBook, suffix: str, **options: Any) -> bytes:
    """Draw the book in the format that `suffix` names. The `options` are those of `view_of`."""
    with use_language(book.lang):
        view = view_of(book, **options)
        if suffix == ".pdf":
            pages = paginate(view, A4)
            return bind_pages(draw(dot_source(view, page), ".pdf") for page in pages)
        source = dot_source(view, _one_picture(view))
    return source.encode() if suffix == ".dot" else draw(source, suffix)


def inline_diagram(book: RuleBook, **options: Any) -> InlineSvg:
    return _inline(render_diagram(book, ".svg", **options))


def report_diagrams(book: RuleBook) -> ReportDiagrams:
    with use_language(book.lang):
        view = view_of(book)
        picture = _one_picture(view)
        tree = _inline(draw(dot_source(view, picture, linked=True), ".svg"))
        pages = []
        if not is_readable(tree.size, A4_OR_LETTER):
            printed = paginate(view, A4_OR_LETTER, _MOST_PRINTED_PAGES)
            for number, page in enumerate(printed, start=1):
                pages.append(_inline(draw(dot_source(view, page, f"page{number}"), ".svg")))
    paths = [
        (each.parent, [] if each.is_open else [rule.id for rule in each.box.rules])
        for each in picture.shown
    ]
    return ReportDiagrams(tree, pages, paths)


def printed_pictures(book: RuleBook) -> list[PrintedPicture]:
    """Draw a PNG for each printed page of a sheet, whose pages are all turned the same way."""
    with use_language(book.lang):
        view = view_of(book)
        sources = _page_sources(view, A4)
        if len({place(measure(source), A4).is_landscape for source in sources}) > 1:
            sources = _page_sources(view, Paper(A4.landscape, A4.landscape))
    return [
        PrintedPicture(draw(source, ".png"), size := measure(source), place(size, A4).is_landscape)
        for source in sources
    ]


def _page_sources(view: View, paper: Paper) -> list[str]:
    return [dot_source(view, page) for page in paginate(view, paper, _MOST_PRINTED_PAGES)]


def _one_picture(view: View) -> Picture:
    room = _WHOLE_CARD if kind_of(view.book).has_bins else ONE_PICTURE
    return Picture(fold(view, [Shown(view.top)], room))


def _inline(file: bytes) -> InlineSvg:
    svg = file.decode()
    return InlineSvg(svg[svg.index("<svg") :])
