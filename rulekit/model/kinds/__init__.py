"""Each kind of book has one file here, which holds all that is particular to it.

Other code asks `kind_of(book)` for a trait or a method, and does not test a book's fields to guess
its kind.
"""

from typing import assert_never

from rulekit.model.book import Book, Kind
from rulekit.model.kinds.base import BookKind
from rulekit.model.kinds.ordered_list import ListKind
from rulekit.model.kinds.points import PointsKind
from rulekit.model.kinds.scorecard import ScorecardKind
from rulekit.model.kinds.tree import TreeKind


def kind_named(name: Kind) -> BookKind:
    match name:
        case "tree":
            return TreeKind()
        case "list":
            return ListKind()
        case "points":
            return PointsKind()
        case "scorecard":
            return ScorecardKind()
        case _:
            assert_never(name)


def kind_of(book: Book) -> BookKind:
    return kind_named(book.kind)
