"""Reading row weights and amounts, turning counted rows into loans, and drawing samples of rows."""

import math
from typing import Protocol

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask, as_numbers, named_columns, spell
from rulekit.errors import RulekitError

# The weight column that `draw_sample` adds to a sample. The full table is not expected to have it.
DRAWN_WEIGHT = "draw_weight"

_MOST_COPIES = 250_000


class Weighting(Protocol):
    """A book's schema, or the settings that it is learned with."""

    @property
    def weight(self) -> str | None: ...

    @property
    def weights_are_counts(self) -> bool: ...


def weighted_by(weighting: Weighting) -> str | None:
    """Name the column of weights, unless they are counts, with which all is as if unweighted."""
    return None if weighting.weights_are_counts else weighting.weight


def read_weights(series: pd.Series, holds: str = "weights") -> Floats:
    """Return the column as `read_amounts` does, and refuse it if it is all zero."""
    weights = read_amounts(series, holds)
    if len(weights) and not weights.any():
        raise RulekitError(f'The {holds} in "{series.name}" are all zero.')
    return weights


def weights_or_zero(series: pd.Series) -> Floats:
    """Read the weights of rows that need none, such as those with no outcome."""
    return np.nan_to_num(as_numbers(series).values, posinf=0).clip(0)


def read_amounts(series: pd.Series, holds: str) -> Floats:
    """Return the column as floats, which must be finite and not negative.

    `holds` is what error messages call the column's values.
    """
    amounts = as_numbers(series).values
    invalid_rows = np.flatnonzero(~(np.isfinite(amounts) & (amounts >= 0)))
    if len(invalid_rows):
        row = invalid_rows[0]
        cell = series.iloc[row]
        raise RulekitError(
            f'Column "{series.name}" holds the {holds}, and must be a number from zero up in '
            f"every row. Data row {series.index[row]} (counting from 0) is "
            f"{'blank' if pd.isna(cell) else spell(cell)}."
        )
    return amounts


def split_counts(counts: Floats) -> tuple[Indices, Floats]:
    """Copy each row once for each loan that it stands for. Give each copy's row, and its count.

    Whatever draws loans at random must draw from these copies. Where the loans are too many to
    copy, each copy stands for a few of them.
    """
    unit = math.ceil(counts.sum() / _MOST_COPIES) or 1
    n_copies = np.ceil(counts / unit).astype(np.intp)
    rows = np.repeat(np.arange(len(counts)), n_copies)
    earlier_copies = np.arange(len(rows)) - (n_copies.cumsum() - n_copies)[rows]
    return rows, np.minimum(counts[rows] - unit * earlier_copies, unit)


def one_row_per_loan(table: pd.DataFrame, weighting: Weighting) -> pd.DataFrame:
    """Expand a table as `split_counts` does, if its weights are counts.

    A row with no count, or a wrong one, stays as it is for whatever reads the counts to judge.
    """
    columns, counts = named_columns(table), weighting.weight
    if not weighting.weights_are_counts or counts not in columns:
        return table
    values = as_numbers(columns[counts]).values
    is_count = np.isfinite(values) & (values >= 0)
    rows, sizes = split_counts(np.where(is_count, values, 1))
    cells = np.where(is_count[rows], sizes, columns[counts].to_numpy()[rows])
    loans = table.iloc[rows].copy()
    loans[columns[counts].name] = cells
    return loans


def loan_rows(weights: Floats | None, are_counts: bool) -> Indices | slice:
    """Select every row, and repeat it for each of its loans if the weights are counts."""
    return split_counts(weights)[0] if are_counts and weights is not None else slice(None)


def count_loans(rows: Mask, weights: Floats | None, are_counts: bool) -> int:
    """Count the loans in the marked rows. A row is one loan, unless the weights are counts."""
    return round(weights[rows].sum()) if are_counts and weights is not None else int(rows.sum())


def stratified_share(
    classes: Indices, share: float, seed: int, groups: Indices | None = None
) -> Mask:
    """Draw about `share` of the rows of each class, and return a mask of shape (n_rows,).

    `classes` holds each row's class code. At least one row of each class is left undrawn, and
    rows of class -1 are never drawn. If `groups` numbers each row's group, whole groups are drawn
    in that way, each by the highest class among its rows.
    """
    if groups is not None:
        return stratified_share(highest_classes(classes, groups), share, seed)[groups]
    random = np.random.default_rng(seed)
    drawn = np.zeros(len(classes), bool)
    for label in range(int(classes.max(initial=0)) + 1):
        rows = random.permutation(np.flatnonzero(classes == label))
        all_but_one = max(len(rows) - 1, 0)
        n_drawn = min(round(share * len(rows)), all_but_one)
        drawn[rows[:n_drawn]] = True
    return drawn


def highest_classes(classes: Indices, groups: Indices) -> Indices:
    """Give the highest class in each group, or -1 for a number that no group has."""
    highest = np.full(int(groups.max(initial=0)) + 1, -1)
    np.maximum.at(highest, groups, classes)
    return highest
