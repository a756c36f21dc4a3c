"""The diagram: a book as a node-link tree that Graphviz lays out.

`boxes` turns a book into a tree, and `view` cuts that to what one picture shows. `graph`
writes a picture as DOT, and `rendering` draws it, on as many pages as it needs.
"""

from typing import Any

from rulekit._utils.language import use_language
from rulekit.export.diagram.graph import Picture, dot_source
from rulekit.export.diagram.rendering import A4, A4_OR_LETTER, Drawing, Paper, bind_pages, paginate
from rulekit.export.diagram.view import View, one_picture, view_of
from rulekit.scoring.rule_book import RuleBook

SUFFIXES = (".svg", ".png", ".pdf", ".dot")

_MOST_PRINTED_PAGES = 8  # in a report or a workbook


def render_diagram(book: RuleBook, suffix: str, **options: Any) -> bytes:
    """Draw the book in the format that `suffix` names. The `options` are those of `view_of`."""
    if suffix != ".pdf":
        return inline_diagram(book, **options).file(suffix)
    with use_language(book.lang):
        return bind_pages(_parts(view_of(book, **options), A4, most=None))


def inline_diagram(book: RuleBook, **options: Any) -> Drawing:
    with use_language(book.lang):
        view = view_of(book, **options)
        return Drawing(dot_source(view, Picture(one_picture(view))))


def report_diagrams(
    book: RuleBook,
) -> tuple[Drawing, list[Drawing], list[tuple[int | None, list[str]]]]:
    """Give the tree, the parts that are printed in its place if it is too large, and its boxes.

    A box is given as its parent's position, and the rules that end or are folded in it.
    """
    view = view_of(book)
    shown = one_picture(view)
    tree = Drawing(dot_source(view, Picture(shown), linked=True), A4_OR_LETTER)
    boxes = [
        (each.parent, [] if each.is_open else [rule.id for rule in each.box.rules])
        for each in shown
    ]
    return tree, [] if tree.is_readable else _parts(view, A4_OR_LETTER), boxes


def printed_pictures(book: RuleBook) -> list[Drawing]:
    """Draw each printed page of a sheet, whose pages are all turned the same way."""
    with use_language(book.lang):
        view = view_of(book)
        parts = _parts(view, A4)
        if len({part.is_landscape for part in parts}) > 1:
            return _parts(view, Paper(A4.landscape, A4.landscape))
    return parts


def _parts(view: View, paper: Paper, most: int | None = _MOST_PRINTED_PAGES) -> list[Drawing]:
    return [
        Drawing(dot_source(view, picture, f"part{number}"), paper)
        for number, picture in enumerate(paginate(view, paper, most), start=1)
    ]
