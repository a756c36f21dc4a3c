"""This module writes a scorecard's bins as text: a small table for each column."""

import textwrap

from rich.cells import cell_len

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.book.data import Book
from rulekit.book.figures import (
    CardBin,
    CardColumn,
    card_columns,
    column_heading,
    figures_of,
    later_sample,
)
from rulekit.text.wording import predicate

_LETTERS_OF_BIN = 36  # a longer description runs on to further lines
_FIGURE_WIDTH = 9


def bin_words(column: CardColumn, card_bin: CardBin) -> str:
    """Word a bin without its column, as in "over 2 and at most 5"."""
    return predicate(card_bin.rule.conditions[0], column.column)


def card_paragraphs(book: Book, later_title: str) -> list[str]:
    """Write each column. `later_title` heads the bad rates of a later sample, if there is one."""
    later = later_sample(book)
    headings = [_("Points"), _("Loans"), _("Share"), _("Bad rate"), _("WoE")]
    if later:
        headings.append(later_title)
    id_width = max(cell_len(rule.id) for rule in book.rules) + 2
    paragraphs = []
    for column in card_columns(book):
        lines = [column_heading(column), _line("", id_width, "", headings)]
        for each in column.bins:
            cells = _figure_cells(each)
            if later:
                cells.append(percent(figures_of(book, each.rule, later).bad_rate))
            first, *others = textwrap.wrap(bin_words(column, each), _LETTERS_OF_BIN)
            lines.append(_line(each.rule.id, id_width, first, cells))
            lines += [" " * (id_width + 2) + words for words in others]
        paragraphs.append("\n".join(lines))
    return paragraphs


def _figure_cells(card_bin: CardBin) -> list[str]:
    figures = card_bin.figures
    return [
        f"{card_bin.rule.points:+}",
        decimal(figures.rows, 0),
        percent(figures.coverage),
        percent(figures.bad_rate),
        decimal(card_bin.woe, 3),
    ]


def _line(rule_id: str, id_width: int, words: str, cells: list[str]) -> str:
    left = rule_id + _padding(rule_id, id_width) + words + _padding(words, _LETTERS_OF_BIN)
    return left + "".join(" " + _padding(cell, _FIGURE_WIDTH - 1) + cell for cell in cells)


def _padding(text: str, width: int) -> str:
    """Count in the cells of a terminal, where a Chinese character takes two."""
    return " " * (width - cell_len(text))
