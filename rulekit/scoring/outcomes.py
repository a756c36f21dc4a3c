"""This module reads a sample's outcomes, weights and money, as a book's schema describes them."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask, as_numbers, named_columns, require_columns
from rulekit._utils.weights import DRAWN_WEIGHT, read_amounts, read_weights, weights_or_zero
from rulekit.book.data import Book
from rulekit.errors import RulekitError, warn
from rulekit.model.counts import Money
from rulekit.model.schema import Schema
from rulekit.model.tally import Ledger


def read_outcomes(book: Book, name: str, table: pd.DataFrame) -> tuple[Indices, Floats | None]:
    """Read each row's outcome, which is -1 if it has none, and the row weights if there are any.

    `name` is the sample's name, for messages.
    """
    schema, columns = book.schema, named_columns(table)
    check_outcome_columns(book, name, columns)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if schema.target.is_observed:
        outcomes = schema.target.read(columns[schema.target.name])
    has_outcome = outcomes >= 0
    if not has_outcome.any():
        raise no_outcomes_error(book, name)
    weights = None
    if schema.weight is not None and schema.weight in columns:
        # A row with no outcome needs no weight, but has it in the approval rates of fairness.
        weights = weights_or_zero(columns[schema.weight])
        weights[has_outcome] = read_weights(columns[schema.weight][has_outcome])
    return outcomes, weights


def check_outcome_columns(book: Book, name: str, columns: Collection[str]) -> None:
    schema = book.schema
    if schema.target.is_observed:
        require_columns([schema.target.name], columns, f'with the outcomes of the "{name}" sample')
    if schema.weight not in (None, DRAWN_WEIGHT, *columns):
        warn(f'The "{name}" sample has no column "{schema.weight}", so its rows count equally.')


def no_outcomes_error(book: Book, name: str) -> RulekitError:
    return RulekitError(
        f'No row of the "{name}" sample has an outcome in "{book.schema.target.name}".'
    )


def read_money(
    schema: Schema, columns: Mapping[str, pd.Series], *, is_bad: Mask, required: Mask | None
) -> Money | None:
    """Give the rows' amounts, or None if the table has no column of exposure.

    A missing amount is an error in the `required` rows, and counts as zero in the others. Only a
    bad loan has a loss, so the loss column is not read in any other row.
    """
    if schema.exposure is None or schema.exposure not in columns:
        return None
    exposure = columns[schema.exposure]
    if required is not None:
        read_weights(exposure[required], "exposure")
    lent, is_missing = _amounts_or_zero(exposure)
    lost = None
    if schema.loss_rate is not None:
        lost = lent * schema.loss_rate * is_bad
    elif schema.loss_column is not None and schema.loss_column in columns:
        losses = columns[schema.loss_column]
        if required is not None:
            read_amounts(losses[required & is_bad], "losses of the bad loans")
        lost, has_no_loss = _amounts_or_zero(losses)
        lost, is_missing = lost * is_bad, is_missing | (has_no_loss & is_bad)
    return Money(lent, lost, is_missing)


def _amounts_or_zero(series: pd.Series) -> tuple[Floats, Mask]:
    values = as_numbers(series).values
    is_amount = np.isfinite(values) & (values >= 0)
    return np.where(is_amount, values, 0), ~is_amount


def sample_ledger(book: Book, name: str, table: pd.DataFrame) -> Ledger:
    """Read past loans. Only those with an outcome need a weight and an amount."""
    schema, (outcomes, weights) = book.schema, read_outcomes(book, name, table)
    money = read_money(schema, named_columns(table), is_bad=outcomes == 1, required=outcomes >= 0)
    n_outcomes = schema.target.n_counted
    return Ledger.of_loans(outcomes, n_outcomes, weights, schema.weights_are_counts, money)
