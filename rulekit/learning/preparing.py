"""A user's table is made ready to learn from here: its outcome, weights and usable columns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    as_labels,
    as_numbers,
    as_pandas,
    has_number_dtype,
    named_columns,
    require_columns,
)
from rulekit._utils.weights import count_loans, read_weights, weights_or_zero
from rulekit.errors import RulekitError, TextAmongNumbersError, quoted, raise_together, warn
from rulekit.io.tables import ColumnStyle, Styles
from rulekit.learning import pooling, screening
from rulekit.learning.column_settings import (
    spare_column,
    with_accepted_range,
    with_file_words,
    with_seen_codes,
    with_settings,
    with_style,
)
from rulekit.learning.customers import customer_column, customers_in
from rulekit.learning.infer_schema import declared_numbers, infer_column, infer_target
from rulekit.learning.level_order import with_evident_order
from rulekit.learning.manual_bins import with_manual_bins
from rulekit.learning.policy import policy_rules, who_passes
from rulekit.learning.pooling import Sizes
from rulekit.learning.sensitive import is_protected
from rulekit.learning.settings import Settings
from rulekit.learning.special_codes import Codes, codes_in_memory, with_evident_codes
from rulekit.learning.written_columns import (
    columns_to_read,
    derived_series,
    fit_for_policy,
    refuse_limits_off_scale,
    refuse_unfit_parts,
    written_column,
)
from rulekit.model.counts import Money
from rulekit.model.provenance import LeftOut
from rulekit.model.schema import Column, Schema, Target
from rulekit.rules import Rule
from rulekit.scoring.money import read_money
from rulekit.text.parser import ConditionParser

_MOST_CLASSES = 100


@dataclass(frozen=True)
class Prepared:
    """The rows of a table that have an outcome, with the columns that rules may use.

    `series` holds those columns by name. `kept` marks these rows in `source`, which is the table
    as it was given. `settings` has the preset's leaf size filled in.
    `policy` has the written rules, and `evident_codes` the special codes that no one declared.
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
    def total_weight(self) -> float:
        return _total_weight(self.row_weights, len(self.outcomes))


def prepare(
    table: pd.DataFrame, settings: Settings, styles: Styles | None = None, *, learns: bool = True
) -> Prepared:
    """`styles` say how the columns were written, if the table came from a file.

    Unless something `learns` from the result, only the columns that the policy names are described.
    """
    table, styles = as_pandas(table), styles or {}
    all_rows = named_columns(table)
    for setting, names in settings.named_columns().items():
        require_columns(names, [*all_rows, *settings.derive], f"for {setting}")
    if not len(table):
        raise RulekitError("The table has no rows.")

    target, outcomes = infer_outcomes(all_rows, settings, len(table))
    has_outcome = outcomes >= 0
    weights = None
    if settings.weight is not None:
        weights = read_weights(all_rows[settings.weight][has_outcome])
    if learns:
        settings = replace(settings, group=settings.group or customer_column(all_rows, settings))
    declared, counts = settings.special, np.ones(len(table))
    if weights is not None and settings.weights_are_counts:
        counts[has_outcome] = weights
    settings, evident_codes = with_evident_codes(
        settings,
        columns_to_read(all_rows, settings, learns=learns),
        lambda names: codes_in_memory(all_rows, names, counts),
    )
    parser = ConditionParser(
        all_rows, lambda name: written_column(name, all_rows[name], settings), evident_codes
    )
    derived = [parser.define(name, formula) for name, formula in settings.derive.items()]
    policy = policy_rules(settings.policy, parser, target)
    refuse_unfit_parts(derived, settings)
    refuse_limits_off_scale(parser, all_rows | derived_series(parser.columns, all_rows))

    series = all_rows
    if not learns:
        needed = {*parser.columns, settings.weight}
        series = {name: cells for name, cells in series.items() if name in needed}
    if not has_outcome.all():
        series = {name: cells[has_outcome] for name, cells in series.items()}
        outcomes = outcomes[has_outcome]
    series = {name: cells.set_axis(range(len(outcomes))) for name, cells in series.items()}
    series |= derived_series(parser.columns, series)
    row_weights = as_row_weights(weights)
    total = _total_weight(row_weights, len(outcomes))
    settings = settings.sized_for(total)

    columns: list[Column] = []
    left_out: dict[str, LeftOut] = {}
    if learns:
        # Arithmetic that only a condition has is not learned from.
        offered = {name: series[name] for name in (*all_rows, *settings.derive)}
        sizes = Sizes(row_weights, row_weights if settings.weights_are_counts else None)
        columns, left_out = screen_columns(offered, settings, lambda _name: sizes, total, styles)
        series |= offered
    schema = schema_of(
        columns,
        left_out,
        series,
        target=target,
        parser=parser,
        policy=policy,
        settings=settings,
        styles=styles,
    )
    needed = {*(column.name for column in columns), *parser.columns, target.name, settings.weight}
    return Prepared(
        schema,
        replace(settings, special=declared),
        series={name: cells for name, cells in series.items() if name in needed},
        outcomes=outcomes,
        weights=weights,
        left_out=left_out,
        source=table,
        kept=has_outcome,
        policy=policy,
        evident_codes=evident_codes,
    )


def schema_of(
    columns: list[Column],
    left_out: dict[str, LeftOut],
    series: dict[str, pd.Series],
    *,
    target: Target,
    parser: ConditionParser,
    policy: tuple[Rule, ...],
    settings: Settings,
    styles: Styles,
) -> Schema:
    """Add to the usable `columns` the spare ones, and say of each how it is written."""
    kept_out = [
        name
        for name, why in left_out.items()
        if why in ("excluded", "protected") and name not in parser.columns
    ]
    spare = [column for name in kept_out if (column := spare_column(name, series[name], settings))]
    learned_on = {column.name for column in columns}
    spare += [column for name, column in parser.columns.items() if name not in learned_on]

    def as_written(column: Column) -> Column:
        cells, style = series[column.name], styles.get(column.name, ColumnStyle())
        if written := parser.columns.get(column.name):
            column = fit_for_policy(column, written, policy)
            column = pooling.with_file_spellings(column, cells, style.spellings)
        return with_accepted_range(with_style(column, cells, style), cells, settings.accepted_range)

    return Schema(
        tuple(map(as_written, columns)),
        target,
        weight=settings.weight,
        weights_are_counts=settings.weights_are_counts,
        spare=tuple(map(as_written, spare)),
        exposure=settings.exposure,
        loss_column=settings.loss_column,
        loss_rate=settings.loss_rate,
    )


def infer_outcomes(
    series: dict[str, pd.Series], settings: Settings, n_rows: int
) -> tuple[Target, Indices]:
    if settings.target is None:
        name = settings.guide_column or "the guide"
        return Target(name, ("bad", "good"), "bad", is_observed=False), np.zeros(n_rows, np.intp)
    target = infer_target(settings.target, series[settings.target], settings.bad, settings.good)
    if len(target.labels) > _MOST_CLASSES:
        raise RulekitError(
            f'Column "{target.name}" has {len(target.labels):,} different values. An outcome has '
            f"a few labels, such as good and bad, and at most {_MOST_CLASSES}."
        )
    return target, target.read(series[target.name])


def as_row_weights(weights: Floats | None) -> Floats | None:
    """A weight stands for that many rows, so shares are scaled up until they average one."""
    return None if weights is None else weights / min(weights.mean(), 1)


def _total_weight(row_weights: Floats | None, n_rows: int) -> float:
    return float(n_rows if row_weights is None else row_weights.sum())


def screen_columns(
    series: dict[str, pd.Series],
    settings: Settings,
    sizes_of: Callable[[str], Sizes],
    total: float,
    styles: Styles,
) -> tuple[list[Column], dict[str, LeftOut]]:
    """Give the usable columns, and why each of the others is left out.

    Each column in `series` is replaced by one that later stages can read without parsing it again.
    """
    columns: list[Column] = []
    left_out: dict[str, LeftOut] = {}
    faults: list[TextAmongNumbersError] = []
    for name, cells in series.items():
        if name in (settings.target, settings.weight, settings.loss_column, settings.guide_column):
            continue
        if name in settings.kept_out:
            left_out[name] = "protected" if name in settings.protected else "excluded"
            continue
        cells = declared_numbers(name, cells, settings)
        is_always_kept = name in settings.always_kept
        if name == settings.group_column and not is_always_kept:
            left_out[name] = "identifier"
            continue
        is_code = name in settings.categorical or name in settings.ordered
        is_declared = is_code or is_always_kept or name in settings.numeric
        if not is_declared and screening.holds_dates(name, cells):
            left_out[name] = "date"
            continue
        weights, counts = sizes = sizes_of(name)
        try:
            column = infer_column(name, cells, is_code)
        except TextAmongNumbersError as error:
            faults.append(error)
            continue
        series[name] = cells = _parsed(column, cells, is_code)
        reason = None if is_always_kept else screening.reason_to_leave_out(column, cells, counts)
        column = with_evident_order(column, cells, weights, settings)
        column = with_seen_codes(with_settings(column, settings), cells)
        if column.kind == "category" and not column.ordered:
            spellings = styles.get(name, ColumnStyle()).spellings
            floor = settings.leaf_floor(total)
            column = pooling.with_seen_levels(column, cells, sizes, settings, floor, spellings)
        column = with_manual_bins(column, cells, settings.bins.get(name))
        blanks_floor = settings.blanks_floor(total)
        if not reason and screening.is_constant(column, cells, weights, blanks_floor):
            reason = "rare_levels" if column.has_other else "constant"
        described = with_file_words(column, styles.get(name, ColumnStyle()))
        if reason in (None, "rare_levels") and is_protected(described, settings):
            reason = "protected"
        if reason:
            left_out[name] = reason
        else:
            columns.append(column)
    raise_together(faults)
    traits = [name for name, why in left_out.items() if why == "protected"]
    if unasked := [name for name in traits if name not in settings.protected]:
        warn(
            f"Left out {quoted(unasked)}: lenders may not decide on sex, marital status, race, "
            "religion or nationality. If a column is none of these, or you may use it, name it in "
            "keep."
        )
    if not columns:
        # With nothing else to learn from, a run of whole numbers was meant as the input.
        for name, why in list(left_out.items()):
            is_named_id = name == settings.group or screening.has_identifier_name(name)
            if why == "identifier" and has_number_dtype(series[name]) and not is_named_id:
                columns.append(with_settings(Column(name, "number"), settings))
                del left_out[name]
    return columns, left_out


def _parsed(column: Column, cells: pd.Series, is_code: bool) -> pd.Series:
    """Give a numeric column a numeric dtype, and a category the categorical one."""
    if column.kind == "number":
        if has_number_dtype(cells):
            return cells
        return pd.Series(as_numbers(cells).values, name=column.name)
    labels = as_labels(cells)
    categories = pd.Categorical.from_codes(labels.codes, pd.Index(labels.spellings, dtype=object))
    parsed = pd.Series(categories, name=column.name)
    is_declared = is_code or isinstance(cells.dtype, pd.CategoricalDtype)
    if not is_declared and (message := screening.numbers_as_text_warning(parsed)):
        warn(message)
    return parsed
