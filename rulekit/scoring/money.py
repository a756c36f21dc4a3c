"""This module reads what each loan lent and lost, from the columns that a schema names."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Mask, as_numbers
from rulekit._utils.weights import read_amounts, read_weights
from rulekit.model.counts import Money
from rulekit.model.schema import Schema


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
