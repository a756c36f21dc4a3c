"""This module sets test rows aside, so that a book is judged on loans that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulekit._utils.sampling import stratified_share
from rulekit._utils.values import Indices, Mask, as_labels, named_columns, require_columns, spell
from rulekit.errors import RulekitError, warn
from rulekit.learning.customers import customers_in, dates_to_split_by
from rulekit.learning.infer_schema import infer_target
from rulekit.model.provenance import HoldoutRecipe
from rulekit.text.wording import counted


@dataclass(frozen=True)
class Holdout:
    """The training rows and any test rows. `recipe` records how the test rows were chosen."""

    train: pd.DataFrame
    test: pd.DataFrame | None = None
    recipe: HoldoutRecipe | None = None


def hold_out(
    table: pd.DataFrame,
    target: str | None,
    share: float,
    seed: int,
    by: str | None = None,
    undecided: Sequence[object] = (),
    group: str | None = None,
) -> Holdout:
    """Set aside a random `share` of each outcome or, with the date column `by`, the latest rows.

    The latest loans are often still open, so those with an `undecided` label fill no share.
    If `group` names the customers, it is they who are drawn, or who are the latest.
    """
    columns = named_columns(table)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if target is not None:
        require_columns([target], columns, "for target")
        outcomes = infer_target(target, columns[target]).read(columns[target])
    require_columns([by] if by else [], columns, "for split_by")
    require_columns([group] if group else [], columns, "for group")
    customers = customers_in(columns, group)
    dates = None if by is None else dates_to_split_by(columns[by], customers)
    if dates is None:
        is_test, by, since = stratified_share(outcomes, share, seed, customers), None, ""
    else:
        has_outcome = outcomes >= 0
        if target is not None and undecided:
            has_outcome &= ~as_labels(columns[target]).among([spell(each) for each in undecided])
        is_test, since = _select_latest(dates, has_outcome, share)
    if not is_test.any():
        return Holdout(train=table)
    recipe = HoldoutRecipe(share=share, seed=seed, by=by, since=since, group=group)
    return Holdout(train=table[~is_test], test=table[is_test], recipe=recipe)


def _select_latest(dates: pd.Series, has_outcome: Mask, share: float) -> tuple[Mask, str]:
    """Give a mask of the latest rows, and the first of their dates as text.

    Rows of one date stay together, so the share is met only as nearly as the dates allow.
    """
    rows_per_date = dates[has_outcome].value_counts().sort_index(ascending=False)
    if len(rows_per_date) < 2:
        raise RulekitError(f'Column "{dates.name}" needs two different dates to split by.')
    n_undated = int((dates.isna().to_numpy() & has_outcome).sum())
    if n_undated:
        warn(f'{counted(n_undated, "row")} with no date in "{dates.name}" went into training.')
    first_date = rows_per_date.index[n_latest_dates(rows_per_date.to_numpy(), share) - 1]
    return (dates >= first_date).to_numpy(bool), str(first_date).removesuffix(" 00:00:00")


def n_latest_dates(rows_per_date: Indices, share: float) -> int:
    """Give how many dates, from the latest back, come nearest to holding that share of the rows."""
    # The earliest date is no candidate, since it would leave nothing to train on.
    share_from_date = rows_per_date.cumsum()[:-1] / rows_per_date.sum()
    return int(np.abs(share_from_date - share).argmin()) + 1
