"""This module reads a sample's outcomes and weights, as a book's schema describes them."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, named_columns, require_columns
from rulekit._utils.weights import DRAWN_WEIGHT, read_weights, weights_or_zero
from rulekit.book.data import Book
from rulekit.errors import RulekitError, warn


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
