"""A book as its workbook lays it out, and the room that the workbook leaves for edits."""

from dataclasses import replace

from rulekit.book.grid import grid_of
from rulekit.book.kinds import kind_of
from rulekit.io.workbook.grammar import fields_of, vocabulary
from rulekit.io.workbook.lines import decision_names, lines_of, shared_cuts
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.schema import Schema
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.rule_book import RuleBook

MOST_LIVE_RULES, MOST_LIVE_FIELDS = 300, 1_000
# So many empty yellow rows, or columns of terms, follow the book's own.
SPARE_LINES, SPARE_FIELDS, SPARE_CODES, _SPARE_TERMS = 60, 12, 3, 2
# The range of an open-ended table is this long, so that deleting rows never uses it up.
RANGE_ROWS = 50_000


class Layout:
    """What the sheets and the formulas behind them must agree on.

    A workbook is *live* if it has the calculators and their formulas. A very large book gets none
    of these, but can still be edited and read back. The underwriters' edition is not
    *editable*, and its layout has only as much of the book as it takes to decide.
    """

    def __init__(self, book: RuleBook, is_editable: bool = True) -> None:
        self.is_editable = is_editable
        self.n_table_columns = len(book.schema.columns) + len(book.provenance.left_out)
        self.book = book = book if is_editable else _deciding_part(book)
        self.kind = kind_of(book)
        self.words = vocabulary(book)
        self.lines = lines_of(book)
        self.cuts = shared_cuts(book)
        self.decision_names = decision_names(book) if grid_of(book) else {}
        self.fields = fields_of(book)
        self.typed_fields = [column for column in self.fields if not column.formula]
        self.derived = {column.name: column.formula for column in self.fields if column.formula}
        # The name of each column of loan terms, by its key. A spare column's is empty.
        term_names = [*book.term_types, *[""] * _SPARE_TERMS]
        self.terms = {f"term{number}": name for number, name in enumerate(term_names, start=1)}
        n_sides = sum(len(rule.sides) for rule in book.all_rules)
        self.is_live = n_sides <= MOST_LIVE_RULES and len(self.fields) <= MOST_LIVE_FIELDS
        # The formulas also have room for new rules, and for rows inserted among the spare ones.
        self.n_rules = n_sides + 30
        self.n_lines = len(self.lines) + SPARE_LINES + 20
        self.n_fields = len(self.fields) + SPARE_FIELDS + 8
        self.n_codes = len(book.reason_codes) + 40


def _deciding_part(book: RuleBook) -> RuleBook:
    """Leave behind the counts, the comments, the history and every column that no rule needs."""
    columns = tuple(each for each in book.schema.all_columns if each.name in book.columns_in_use)
    names = {*book.columns_in_use, *(rule.id for rule in book.all_rules)}
    codes = tuple(code for code in book.reason_codes if code.name in names)
    if book.reason_codes and not codes:  # Names still stand in for codes, as this one would.
        codes = (ReasonCode(code=DEFAULT_ID, rule=DEFAULT_ID),)
    return RuleBook(
        Schema(columns, book.schema.target),
        tuple(replace(rule, comment="") for rule in book.rules),
        book.default,
        kind=book.kind,
        overrides=tuple(replace(rule, comment="") for rule in book.overrides),
        bands=tuple(replace(band, comment="") for band in book.bands),
        scale=book.scale,
        reason_codes=codes,
        lang=book.lang,
    )
