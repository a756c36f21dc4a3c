"""A book must be judged on loans that it has not seen.

`hold_out` sets such loans aside, and `refuse_overlap` checks a hold-out that the user brings.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.values import (
    Indices,
    Mask,
    as_labels,
    as_numbers,
    named_columns,
    require_columns,
    spell,
)
from rulekit._utils.weights import stratified_share
from rulekit.book.data import Book
from rulekit.database.counting import fetch_staged
from rulekit.database.sampling import add_hash_functions, row_bucket
from rulekit.database.tables import Remote, as_remote
from rulekit.errors import RulekitError, warn
from rulekit.learning.customers import customers_in, dates_to_split_by, recorded_group
from rulekit.learning.infer_schema import infer_target
from rulekit.model.provenance import HoldoutRecipe
from rulekit.model.schema import Schema
from rulekit.scoring.sql.inputs import read_level, read_number
from rulekit.scoring.sql.stages import Stages, select
from rulekit.text.wording import counted

# The share of a hold-out's rows that may also be in training, beyond what chance explains.
_MAX_EXCESS_OVERLAP = 0.25
_MOST_HASHES = 100_000  # that are fetched from an engine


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
    draws_all: bool = False,
) -> Holdout:
    """Set aside a random `share` of each outcome or, with the date column `by`, the latest rows.

    The latest loans are often still open, so those with an `undecided` label fill no share.
    If `group` names the customers, it is they who are drawn, or who are the latest. With
    `draws_all` the rows with no outcome are drawn too, for jobs whose rates count them.
    """
    columns = named_columns(table)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if target is not None:
        require_columns([target], columns, "for `target=`")
        outcomes = infer_target(target, columns[target]).read(columns[target])
    require_columns([by] if by else [], columns, "for `split_by=`")
    require_columns([group] if group else [], columns, "for `group=`")
    customers = customers_in(columns, group)
    dates = None if by is None else dates_to_split_by(columns[by], customers)
    if dates is None:
        if draws_all:
            outcomes = np.where(outcomes < 0, outcomes.max(initial=0) + 1, outcomes)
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
        raise RulekitError(
            f'"{dates.name}" has only one date, so no loans are later than the others. Name '
            "another column as `split_by=`, or leave that out."
        )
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


def refuse_overlap(book: Book, train: Any, test: Any) -> None:
    """Raise an error if `test` is a copy of `train`, or has many of its rows.

    Rows are compared whole, and then on the columns that the rules use. Different loans can look
    the same: the share of training rows that another customer has too estimates how often.
    """
    if train is None or test is None:
        return
    group = recorded_group(book)
    tables = [_Table(table, book.schema, group) for table in (train, test)]
    shared = [name for name in tables[0].columns if name in tables[1].columns]
    if tables[0].engine != tables[1].engine or not set(book.used_columns) <= set(shared):
        return  # their rows cannot be compared
    whole = [name for name in shared if name not in book.provenance.left_out]
    for names in filter(None, (whole, book.used_columns)):
        in_train, in_test = (table.hashed(names) for table in tables)
        is_copy = names is whole and in_train["rows"].equals(in_test["rows"])
        # Any two tables of counts have much the same rows.
        overlap = None if book.schema.weights_are_counts else _excess_overlap(in_train, in_test)
        if is_copy or overlap:
            raise RulekitError(
                f"Check the test table: {percent(overlap or 1, 0)} of its rows are also in the "
                "training table, so it is no hold-out. Remove them from one of the two."
            )
    if tables[0].engine is None and group and group in shared:
        _warn_of_shared_customers(named_columns(train)[group], named_columns(test)[group])


def _warn_of_shared_customers(train: pd.Series, test: pd.Series) -> None:
    """Customers do come back, so a later sample may fairly have some of those in training."""
    both = pd.concat([train, test]).astype(object).map(spell, na_action="ignore")
    customers = customers_in({"both": both}, "both")
    assert customers is not None
    if share := np.isin(customers[len(train) :], customers[: len(train)]).mean():
        warn(
            f'{percent(share)} of the test rows have a "{train.name}" that is also in training. '
            "The rules may do worse on new customers."
        )


def _excess_overlap(train: pd.DataFrame, test: pd.DataFrame) -> float | None:
    """Give the share of test rows that are in training, if chance does not explain it."""
    if len(train) == _MOST_HASHES:  # these are only the lowest
        test = test[test.index <= train.index.max()]
    if train.empty or test.empty:
        return None
    overlap = float(np.average(test.index.isin(train.index), weights=test["rows"]))
    chance = np.average(train["customers"] > 1, weights=train["rows"])
    noise = 2 / math.sqrt(min(train["rows"].sum(), test["rows"].sum()))
    return overlap if overlap > chance + max(_MAX_EXCESS_OVERLAP, noise) else None


class _Table:
    """A table in memory or in an engine, whose rows are hashed whatever their columns' types."""

    def __init__(self, table: Any, schema: Schema, group: str | None) -> None:
        self._table, self._remote = table, as_remote(table)
        self._kinds = {column.name: column.kind for column in schema.all_columns}
        self._kinds[schema.target.name] = "category"
        self.engine = self._remote.dialect.name if self._remote else None
        self.columns = self._remote.columns if self._remote else list(named_columns(table))
        self._group = group if group in self.columns else None

    def hashed(self, names: Sequence[str]) -> pd.DataFrame:
        """Count the `rows` and the `customers` that have each hash of these columns, in order."""
        if self._remote:
            return self._hashed_in_engine(self._remote, names)
        series, cells = named_columns(self._table), {}
        for name in names:
            if name not in self._kinds:
                other = series[name].reset_index(drop=True)
                cells[name] = other.astype(str) if other.dtype == object else other
            elif self._kinds[name] == "number":
                cells[name] = pd.Series(as_numbers(series[name]).values)
            else:
                labels = as_labels(series[name])
                levels = pd.Index(labels.spellings, dtype=object)
                cells[name] = pd.Series(pd.Categorical.from_codes(labels.codes, levels))
        hashes = pd.util.hash_pandas_object(pd.DataFrame(cells), index=False, categorize=False)
        customers = customers_in(series, self._group)
        by_hash = pd.Series(hashes.index if customers is None else customers).groupby(hashes)
        return pd.DataFrame({"rows": by_hash.size(), "customers": by_hash.nunique()})

    def _hashed_in_engine(self, remote: Remote, names: Sequence[str]) -> pd.DataFrame:
        add_hash_functions(self._table, remote)
        stages = Stages(remote.dialect)
        cells = {
            f"cell_{index}": read_number(stages, name).value
            if self._kinds.get(name) == "number"
            else read_level(stages, name, ()).cell
            for index, name in enumerate(names)
        }
        bucket, customers = row_bucket(remote, list(cells), seed=0), "COUNT(*)"
        if self._group:
            cells["customer"] = read_level(stages, self._group, ()).cell
            customers = "COUNT(DISTINCT customer) + COUNT(*) - COUNT(customer)"
        found = fetch_staged(
            remote,
            stages,
            lambda last_stage: (
                f"SELECT {bucket}, COUNT(*), {customers}\n"
                f"FROM ({select(stages.items(cells), last_stage)}) AS cells\n"
                f"GROUP BY 1 ORDER BY 1 LIMIT {_MOST_HASHES}"
            ),
        )
        return found.set_axis(["hash", "rows", "customers"], axis=1).set_index("hash")
