"""What validators ask of a scorecard: its coefficients, and how far its columns overlap."""

from collections.abc import Iterator

import pandas as pd

from rulekit._utils.formatting import decimal, listed
from rulekit._utils.language import _
from rulekit.export.blocks import Block, Field, Figure, Table
from rulekit.export.pages.common import field_of
from rulekit.model.risk import Scale
from rulekit.scoring.rule_book import RuleBook

_MOST_ACROSS = 10  # columns of correlations that fit across a page


def regression_blocks(book: RuleBook) -> Iterator[Block]:
    if not book.provenance.regression:
        return
    titles = {column.name: column.title for column in book.schema.all_columns}
    yield _what_was_fitted(book)
    yield _coefficients_table(book, book.to_coefficients().rename(index=titles))
    yield from _correlation_tables(book.to_correlations().rename(index=titles))


def _what_was_fitted(book: RuleBook) -> str:
    settings = book.provenance.settings  # the book's own scale may have been edited
    scale = Scale(double=settings.get("scale_double", Scale.double))
    sentences = [
        _(
            "The points come from a logistic regression of good against bad on the WoE of each "
            "column, fitted on the training loans. A bin's points are its WoE x its column's "
            "coefficient x {factor}, rounded.",
            factor=decimal(scale.per_log_odds, 2),
        )
    ]
    if book.overrides:
        sentences.append(
            _(
                "Loans that a policy rule stopped in learning were not fitted, so the fitted WoE "
                "may differ from the WoE on the card."
            )
        )
    if book.provenance.edited:
        sentences.append(_("The book has been edited since. These figures are from before that."))
    return " ".join(sentences)


def _coefficients_table(book: RuleBook, coefficients: pd.DataFrame) -> Table:
    fields = {
        "column": field_of("column"),
        "coefficient": Field(_("Coefficient"), "decimal", 3),
        "std_error": Field(_("Standard error"), "decimal", 3),
        "low": Field(_("95% from"), "decimal", 3),
        "high": Field(_("95% to"), "decimal", 3),
        "vif": Field(_("VIF"), "decimal", 2),
    }
    sentences = [
        _(
            "A column alone would have a coefficient of 1. The intervals do not allow for the bins "
            "and their WoE having been chosen on the same loans, so they overstate the evidence. "
            "VIF is 1 for a column unrelated to the others, and over 5 is usually thought high."
        )
    ]
    if book.schema.weight and not book.schema.weights_are_counts:
        sentences.append(_("All figures are weighted, with robust (sandwich) standard errors."))
    title = _("The coefficient of each column's WoE")
    if doubtful := coefficients.index[coefficients["low"] <= 0].tolist():
        sentences.insert(0, _("The interval includes 0 for {columns}.", columns=listed(doubtful)))
    return Table.of(title, coefficients.reset_index(), fields, " ".join(sentences))


def _correlation_tables(correlations: pd.DataFrame) -> Iterator[Table]:
    """Show each pair once. Columns are headed by their numbers, and go on in further tables."""
    labels = [f"{number}. {title}" for number, title in enumerate(correlations.index, start=1)]
    values, n_columns = correlations.to_numpy().tolist(), len(labels)
    for first in range(0, n_columns - 1, _MOST_ACROSS):
        across = range(first, min(first + _MOST_ACROSS, n_columns - 1))
        fields = [field_of("column"), *(Field(str(each + 1), "decimal", 2) for each in across)]
        rows = []
        for down in range(first, n_columns):
            cells = [values[down][each] if each <= down else Figure("", "text") for each in across]
            rows.append([labels[down], *cells])
        yield Table(_("Correlations between the columns' WoE"), fields, rows)
