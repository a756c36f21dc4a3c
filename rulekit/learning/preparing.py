"""Makes a user's table ready to learn from, by finding its outcome, weights and usable columns."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask, as_pandas, named_columns
from rulekit._utils.weights import count_loans, read_weights, weights_or_zero
from rulekit.book.column_styles import ColumnStyle, Styles
from rulekit.errors import RulekitError
from rulekit.learning.column_settings import spare_column, with_accepted_range, with_style
from rulekit.learning.customers import customer_column, customers_in
from rulekit.learning.infer_schema import Codes, ends_in_memory, infer_outcomes, with_evident_codes
from rulekit.learning.pooling import with_file_spellings
from rulekit.learning.screening import screen_columns
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import (
    Written,
    columns_to_read,
    derived_series,
    refuse_limits_off_scale,
    require_named_columns,
    who_passes,
    written_column,
)
from rulekit.model.counts import Money
from rulekit.model.provenance import LeftOut, Trend
from rulekit.model.schema import Column, Schema
from rulekit.rules import Rule
from rulekit.scoring.outcomes import read_money


@dataclass(frozen=True)
class Prepared:
    """The rows of a table that have an outcome, with the columns that rules may use.

    `series` holds those columns by name. `kept` marks these rows in `source`, which is the table
    as it was given. `settings` has the preset's leaf size filled in.
    `policy` has the written rules, and `evident_codes` the special codes that no one declared.
    `trends` has the evidence for the columns' directions, once those have been found.
    """

    schema: Schema
    settings: Settings
    series: dict[str, pd.Series]
    outcomes: Indices
    weights: Floats | None
    left_out: dict[str, LeftOut]
    source: pd.DataFrame
    kept: Mask
    policy: tuple[Rule, ...] = ()
    evident_codes: Codes = field(default_factory=dict)
    trends: dict[str, Trend] = field(default_factory=dict)

    def passing(self) -> Self:
        """Give the rows that pass the policy, which are those to learn from."""
        if not self.policy:
            return self
        return self.only(who_passes(self.schema, self.policy, self.table))

    def only(self, passes: Mask) -> Self:
        """Give the rows that are marked as passing the policy."""
        if not passes.any():
            raise RulekitError("No row passes the policy, so there is nothing to learn from.")
        kept = self.kept.copy()
        kept[kept] = passes
        return replace(
            self,
            series={
                name: cells[passes].reset_index(drop=True) for name, cells in self.series.items()
            },
            outcomes=self.outcomes[passes],
            weights=None if self.weights is None else self.weights[passes],
            kept=kept,
        )

    @property
    def no_outcome(self) -> int:
        if self.kept.all():
            return 0
        name, are_counts = self.schema.weight, self.schema.weights_are_counts
        weights = weights_or_zero(named_columns(self.source)[name]) if name and are_counts else None
        return count_loans(~self.kept, weights, are_counts)

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.series, range(len(self.outcomes)), copy=False)

    @property
    def money(self) -> Money | None:
        source = named_columns(self.source)
        columns = {name: source[name][self.kept] for name in self.schema.money_columns}
        every_row = np.ones(len(self.outcomes), bool)
        return read_money(self.schema, columns, is_bad=self.outcomes == 1, required=every_row)

    @property
    def customers(self) -> Indices | None:
        """The number of each row's customer, if the table says who that is."""
        customers = customers_in(named_columns(self.source), self.settings.group_column)
        return None if customers is None else customers[self.kept]

    @property
    def row_weights(self) -> Floats | None:
        return as_row_weights(self.weights)

    @property
    def coded_rows(self) -> Mask | slice:
        """The rows that coding keeps, which are all but those of weight 0."""
        return slice(None) if self.weights is None else self.weights > 0

    @property
    def loans_by_outcome(self) -> Floats:
        counts = self.weights if self.schema.weights_are_counts else None
        return np.bincount(self.outcomes, counts, 2).astype(float)

    @property
    def total_weight(self) -> float:
        return float(len(self.outcomes) if self.row_weights is None else self.row_weights.sum())


def prepare(
    table: pd.DataFrame, settings: Settings, styles: Styles | None = None, *, learns: bool = True
) -> Prepared:
    """`styles` say how the columns were written, if the table came from a file.

    Unless something `learns` from the result, only the columns that the policy names are described.
    """
    table, styles = as_pandas(table), styles or {}
    all_rows = named_columns(table)
    require_named_columns(all_rows, settings)
    if not len(table):
        raise RulekitError("The table has no rows.")

    target, outcomes = infer_outcomes(all_rows, settings, len(table))
    has_outcome = outcomes >= 0
    weights = None
    if settings.weight is not None:
        weights = read_weights(all_rows[settings.weight][has_outcome])
    if learns:
        settings = replace(settings, group=settings.group or customer_column(all_rows, settings))
    given, counts = settings, np.ones(len(table))
    if weights is not None and settings.weights_are_counts:
        counts[has_outcome] = weights
    settings, codes = with_evident_codes(
        given,
        columns_to_read(all_rows, given, learns=learns),
        lambda names: ends_in_memory(all_rows, names, counts),
    )
    written = Written(
        all_rows,
        lambda name: written_column(name, all_rows[name], settings),
        settings,
        target,
        codes,
    )
    named = written.parser.columns
    refuse_limits_off_scale(written.parser, all_rows | derived_series(named, all_rows))

    series = {
        name: all_rows[name] for name in all_rows if learns or name in (*named, settings.weight)
    }
    if not has_outcome.all():
        series = {name: cells[has_outcome] for name, cells in series.items()}
        outcomes = outcomes[has_outcome]
    series = {name: cells.set_axis(range(len(outcomes))) for name, cells in series.items()}
    series |= derived_series(named, series)
    row_weights = as_row_weights(weights)
    total = float(len(outcomes) if row_weights is None else row_weights.sum())

    # Arithmetic that only a condition has is not learned from.
    offered = {name: series[name] for name in (*all_rows, *settings.derive)} if learns else {}
    sizes = row_weights, (row_weights if settings.weights_are_counts else None)
    columns, left_out = screen_columns(offered, settings, lambda _name: sizes, total, styles)
    series |= offered
    needed = {*(column.name for column in columns), *named, target.name, settings.weight}
    return Prepared(
        full_schema(columns, left_out, series, written, styles),
        given.sized_for(total),
        series={name: cells for name, cells in series.items() if name in needed},
        outcomes=outcomes,
        weights=weights,
        left_out=left_out,
        source=table,
        kept=has_outcome,
        policy=written.policy,
        evident_codes=codes,
    )


def full_schema(
    columns: list[Column],
    left_out: dict[str, LeftOut],
    series: dict[str, pd.Series],
    written: Written,
    styles: Styles,
) -> Schema:
    """Add to the usable `columns` the spare ones, and say of each how it is written."""
    named, settings = written.parser.columns, written.settings
    kept_out = [name for name, why in left_out.items() if why in ("excluded", "protected")]
    spare = [spare_column(name, series[name], settings) for name in kept_out if name not in named]
    learned_on = {column.name for column in columns}
    spare += [column for name, column in named.items() if name not in learned_on]

    def as_written(column: Column) -> Column:
        cells, style = series[column.name], styles.get(column.name, ColumnStyle())
        if column.name in named:
            column = with_file_spellings(written.fitted(column), cells, style.spellings)
        return with_accepted_range(with_style(column, cells, style), cells, settings.accepted_range)

    return written.schema_of(columns, filter(None, spare)).with_each(as_written)


def as_row_weights(weights: Floats | None) -> Floats | None:
    """A weight stands for that many rows, so shares are scaled up until they average one."""
    return None if weights is None else weights / min(weights.mean(), 1)
