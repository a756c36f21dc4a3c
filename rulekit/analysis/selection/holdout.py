"""Keeping rows back, so that a book is judged on loans that it has not seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulekit._utils.sampling import stratified_share
from rulekit._utils.values import Indices, Mask, named_columns, require_columns
from rulekit.errors import RulekitError, warn
from rulekit.learning.infer_schema import infer_target
from rulekit.provenance import HoldoutRecipe
from rulekit.text.wording import counted


@dataclass(frozen=True)
class Holdout:
    """`recipe` is how the test rows were chosen."""

    train: pd.DataFrame
    test: pd.DataFrame | None = None
    recipe: HoldoutRecipe | None = None


def hold_out(
    table: pd.DataFrame, target: str | None, share: float, seed: int, by: str | None = None
) -> Holdout:
    """A random `share` of each outcome or, with `by`, the latest rows by that date column."""
    columns = named_columns(table)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if target is not None:
        require_columns([target], columns, "for target")
        outcomes = infer_target(target, columns[target]).read(columns[target])
    if by is None:
        held, since = stratified_share(outcomes, share, seed), ""
    else:
        require_columns([by], columns, "for split_by")
        held, since = _latest(columns[by], outcomes >= 0, share)
    recipe = HoldoutRecipe(share, seed, by, since)
    return Holdout(table[~held], table[held], recipe) if held.any() else Holdout(table)


def _latest(dates: pd.Series, has_outcome: Mask, share: float) -> tuple[Mask, str]:
    """Rows of one date stay together, so the share is met as nearly as the dates allow."""
    per_date = dates[has_outcome].value_counts().sort_index(ascending=False)
    if len(per_date) < 2:
        raise RulekitError(f'Column "{dates.name}" needs two different dates to split by.')
    if undated := int((dates.isna().to_numpy() & has_outcome).sum()):
        warn(f'{counted(undated, "row")} with no date in "{dates.name}" went into training.')
    reached = per_date.to_numpy().cumsum()[:-1] / per_date.sum()
    first = per_date.index[int(np.abs(reached - share).argmin())]
    start = str(first).removesuffix(" 00:00:00")
    return (dates >= first).to_numpy(bool), start
