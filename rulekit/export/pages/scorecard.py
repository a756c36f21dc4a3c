"""A scorecard is laid out here as a section, with a table of bins for each column."""

from rulekit._utils.language import _
from rulekit.book.figures import CardColumn, card_columns, column_heading, figures_of, later_sample
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Field, Section, Table
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.card import bin_words
from rulekit.text.listing import hit_policy, sample_name


def scorecard_section(book: RuleBook) -> Section:
    """The section has no blocks for any other kind of book."""
    blocks: list[Block] = []
    if kind_of(book).has_bins:
        tables = [_column_table(book, column) for column in card_columns(book)]
        blocks = [hit_policy(book), *tables, _definitions(book)]
    return Section("scorecard", _("Scorecard"), blocks, leads=True)


def _column_table(book: RuleBook, column: CardColumn) -> Table:
    later = later_sample(book)
    fields = [
        Field(_("Rule")),
        Field(_("Bin")),
        Field(_("Points"), "exact"),
        Field(_("Loans"), "count"),
        Field(_("Share"), "percent"),
        Field(_("Bad rate"), "percent"),
        Field(_("WoE"), "decimal", 3),
    ]
    if later:
        fields.append(Field(_("{sample} bad rate", sample=sample_name(later)), "percent"))
    rows = []
    for each in column.bins:
        rule, figures = each.rule, each.figures
        row = [rule.id, bin_words(column, each), rule.points]
        row_figures = [figures.rows, figures.coverage, figures.bad_rate, each.woe]
        if later:
            row_figures.append(figures_of(book, rule, later).bad_rate)
        rows.append([*row, *row_figures])
    return Table(column_heading(column), fields, rows)


def _definitions(book: RuleBook) -> str:
    sentences = [
        _("Figures are from the {sample} sample.", sample=sample_name(book.main_sample).lower()),
        _(
            "WoE is ln(share of goods / share of bads), so it is positive in a bin that is safer "
            "than the portfolio. IV adds up WoE times the difference of those shares. A blank that "
            "has no bin is referred."
        ),
    ]
    if book.overrides:
        sentences.append(
            _("The figures include the loans that an override stops, which did not set the points.")
        )
    return " ".join(sentences)
