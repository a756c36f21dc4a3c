"""A user's table is made ready to learn from here: its outcome, weights and usable columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    as_labels,
    as_numbers,
    has_number_dtype,
    named_columns,
    require_columns,
    sorted_levels,
    spell,
)
from rulekit._utils.weights import read_weights
from rulekit.errors import RulekitError, quoted, suggestion, warn
from rulekit.io.policy.parser import ConditionParser
from rulekit.io.tables import ColumnStyle, Styles, is_date_column
from rulekit.learning import pooling, screening
from rulekit.learning.infer_schema import declared_numbers, infer_column, infer_target
from rulekit.learning.policy import policy_rules, who_passes
from rulekit.learning.settings import Settings
from rulekit.model.book import Rule
from rulekit.provenance import LeftOut
from rulekit.schema import UNKNOWN_NUMBER, Column, Schema, Target, derive
from rulekit.scoring.matching import where_each_is_true

_MOST_CLASSES = 100
# A level with fewer rows than this might be an applicant's own name.
_FEWEST_TO_NAME = 3


@dataclass(frozen=True)
class Prepared:
    """The rows of a table that have an outcome, with the columns that rules may use.

    `series` holds those columns by name. `kept` marks these rows in `source`, which is the table
    as it was given. `settings` has the preset's leaf size filled in.
    `policy` has the written rules.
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

    def passing(self) -> Self:
        """Give the rows that pass the policy, which are those to learn from."""
        if not self.policy:
            return self
        passes = who_passes(self.schema, self.policy, self.table)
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
        return int((~self.kept).sum())

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.series, range(len(self.outcomes)), copy=False)

    @property
    def exposure(self) -> Floats | None:
        if self.settings.exposure is None:
            return None
        amounts = named_columns(self.source)[self.settings.exposure]
        return read_weights(amounts[self.kept], "exposure")

    @property
    def row_weights(self) -> Floats | None:
        return _as_row_weights(self.weights)

    @property
    def total_weight(self) -> float:
        return _total_weight(self.row_weights, len(self.outcomes))


def prepare(
    table: pd.DataFrame, settings: Settings, styles: Styles | None = None, *, learns: bool = True
) -> Prepared:
    """`styles` say how the columns were written, if the table came from a file.

    Unless something `learns` from the result, only the columns that the policy names are described.
    """
    styles = styles or {}
    all_rows = named_columns(table)
    for setting, names in settings.named_columns().items():
        require_columns(names, [*all_rows, *settings.derive], f"for {setting}")
    if not len(table):
        raise RulekitError("The table has no rows.")

    target, outcomes = _read_outcomes(all_rows, settings, len(table))
    has_outcome = outcomes >= 0
    parser = ConditionParser(all_rows, lambda name: _written_column(name, all_rows[name], settings))
    derived = [parser.define(name, formula) for name, formula in settings.derive.items()]
    policy = policy_rules(settings.policy, parser, target)
    _refuse_unfit_parts(derived, settings)

    series = all_rows
    if not learns:
        needed = {*parser.columns, settings.weight}
        series = {name: cells for name, cells in series.items() if name in needed}
    if not has_outcome.all():
        series = {name: cells[has_outcome] for name, cells in series.items()}
        outcomes = outcomes[has_outcome]
    weights = None if settings.weight is None else read_weights(series[settings.weight])
    series = {name: cells.set_axis(range(len(outcomes))) for name, cells in series.items()}
    series |= _derived_series(parser.columns, series)
    row_weights = _as_row_weights(weights)
    total = _total_weight(row_weights, len(outcomes))
    settings = settings.sized_for(total)

    columns: list[Column] = []
    left_out: dict[str, LeftOut] = {}
    if learns:
        # Arithmetic that only a condition has is not learned from.
        offered = {name: series[name] for name in (*all_rows, *settings.derive)}
        columns, left_out = _screen_columns(offered, settings, row_weights, total, styles)
        series |= offered
    kept_out = [
        name for name in left_out if name in settings.kept_out and name not in parser.columns
    ]
    spare = [column for name in kept_out if (column := _spare_column(name, series[name], settings))]
    learned_on = {column.name for column in columns}
    spare += [column for name, column in parser.columns.items() if name not in learned_on]

    def as_written(column: Column) -> Column:
        if written := parser.columns.get(column.name):
            column = _fit_for_policy(column, written)
        return _with_style(column, series[column.name], styles.get(column.name, ColumnStyle()))

    schema = Schema(
        tuple(map(as_written, columns)),
        target,
        weight=settings.weight,
        weights_are_counts=settings.weights_are_counts,
        spare=tuple(map(as_written, spare)),
        exposure=settings.exposure,
    )
    needed = {*learned_on, *parser.columns, target.name, settings.weight}
    return Prepared(
        schema,
        settings,
        series={name: cells for name, cells in series.items() if name in needed},
        outcomes=outcomes,
        weights=weights,
        left_out=left_out,
        source=table,
        kept=has_outcome,
        policy=policy,
    )


def rows_where(table: pd.DataFrame, condition: str, settings: Settings) -> pd.DataFrame:
    """Keep the rows for which a condition is true. As in SQL, those where it is unknown go."""
    series = named_columns(table)
    no_outcome = replace(settings, target=None, weight=None)  # here they may be tested too
    parser = ConditionParser(series, lambda name: _written_column(name, series[name], no_outcome))
    for name, formula in settings.derive.items():
        parser.define(name, formula)
    sides = parser.read(condition, "--where")
    schema = Schema(tuple(parser.columns.values()), Target("", ()))
    is_kept = np.any(
        [where_each_is_true(side, schema, table).all(axis=0) for side in sides], axis=0
    )
    if not is_kept.any():
        raise RulekitError(f"No row has {condition}.")
    return table[is_kept].reset_index(drop=True)


def _written_column(name: str, cells: pd.Series, settings: Settings) -> Column:
    """Describe a column that a written rule or a formula names, from all of the table's rows."""
    if name in (settings.target, settings.weight):
        raise RulekitError(f'"{name}" is the outcome or the weight, which no applicant has.')
    if is_date_column(cells) and name not in settings.categorical:
        raise RulekitError(f'"{name}" holds dates. Add a column of days or years, and test that.')
    if name in settings.numeric:
        cells = declared_numbers(name, cells)
    column = infer_column(name, cells, name in settings.categorical or name in settings.ordered)
    column = _with_seen_codes(_apply_settings(column, settings), cells)
    if column.kind == "number" or column.ordered:
        return column
    floor = settings.sized_for(len(cells)).leaf_floor(len(cells))
    return pooling.with_seen_levels(column, cells, None, settings, floor, {})


def _fit_for_policy(column: Column, written: Column) -> Column:
    """Give a column its formula, and the codes that the written rules were read with."""
    if column.kind != "number":
        return column
    return replace(
        column, formula=written.formula, special=written.special, unseen_codes=written.unseen_codes
    )


def _derived_series(
    columns: dict[str, Column], series: dict[str, pd.Series]
) -> dict[str, pd.Series]:
    """Calculate the derived columns. For learning, a value that is unknown counts as a blank."""
    derived = {}
    for name, column in columns.items():
        if column.formula:
            values = derive(column.formula, map(columns.__getitem__, column.formula.parts), series)
            derived[name] = pd.Series(np.where(values == UNKNOWN_NUMBER, np.nan, values), name=name)
    return derived


def _refuse_unfit_parts(derived: list[Column], settings: Settings) -> None:
    """Rules that are learned on a derived column would get round what is set for its parts."""
    for column in derived:
        if column.formula is None or column.name in settings.kept_out:
            continue
        if column.name in (*settings.categorical, *settings.ordered, *settings.special):
            raise RulekitError(f'"{column.name}" is derived, so it is a number with no codes.')
        for setting in ("protected", "monotone"):
            for part in set(column.formula.parts).intersection(getattr(settings, setting)):
                raise RulekitError(
                    f'"{column.name}" is derived from "{part}", which is named in {setting}. '
                    f'Drop that, or exclude "{column.name}".'
                )


def _read_outcomes(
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


def _as_row_weights(weights: Floats | None) -> Floats | None:
    """A weight stands for that many rows, so shares are scaled up until they average one."""
    return None if weights is None else weights / min(weights.mean(), 1)


def _total_weight(row_weights: Floats | None, n_rows: int) -> float:
    return float(n_rows if row_weights is None else row_weights.sum())


def _screen_columns(
    series: dict[str, pd.Series],
    settings: Settings,
    weights: Floats | None,
    total: float,
    styles: Styles,
) -> tuple[list[Column], dict[str, LeftOut]]:
    """Give the usable columns, and why each of the others is left out.

    Each column in `series` is replaced by one that later stages can read without parsing it again.
    """
    counts = weights if settings.weights_are_counts else None
    columns: list[Column] = []
    left_out: dict[str, LeftOut] = {}
    for name, cells in series.items():
        if name in (settings.target, settings.weight, settings.guide_column):
            continue
        if name in settings.kept_out:
            left_out[name] = "protected" if name in settings.protected else "excluded"
            continue
        if name in settings.numeric:
            cells = declared_numbers(name, cells)
        is_always_kept = name in settings.always_kept
        is_code = name in settings.categorical or name in settings.ordered
        if not (is_code or is_always_kept) and is_date_column(cells):
            left_out[name] = "date"
            continue
        column = infer_column(name, cells, is_code)
        series[name] = cells = _parsed(column, cells, is_code)
        reason = None if is_always_kept else screening.reason_to_leave_out(column, cells, counts)
        column = _with_seen_codes(_apply_settings(column, settings), cells)
        if column.kind == "category" and not column.ordered:
            spellings = styles.get(name, ColumnStyle()).spellings
            floor = settings.leaf_floor(total)
            column = pooling.with_seen_levels(column, cells, weights, settings, floor, spellings)
        blanks_floor = settings.blanks_floor(total)
        if not reason and screening.is_constant(column, cells, weights, blanks_floor):
            reason = "rare_levels" if column.has_other else "constant"
        if reason:
            left_out[name] = reason
        else:
            columns.append(column)
    if not columns:
        # With nothing else to learn from, a run of whole numbers was meant as the input.
        for name, why in list(left_out.items()):
            if why == "identifier" and has_number_dtype(series[name]):
                columns.append(_apply_settings(Column(name, "number"), settings))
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


def _with_seen_codes(column: Column, cells: pd.Series) -> Column:
    """Set apart the special codes that no row has, since nothing can be learned of them."""
    if not column.special:
        return column
    values = as_numbers(cells).values
    seen = tuple(code for code in column.special if (values == code).any())
    unseen = tuple(code for code in column.special if code not in seen)
    return replace(column, special=seen, unseen_codes=unseen)


def _with_style(column: Column, cells: pd.Series, style: ColumnStyle) -> Column:
    """Add the format of a column's numbers, and the file's labels where the settings give none."""
    if column.kind == "number" and (written := screening.number_format(column, cells)):
        written = replace(written, decimal=style.decimal)
        if style.symbol and not _is_rescaled(column, cells, style):
            written = replace(written, symbol=style.symbol)
        column = replace(column, format=written)
    labels = {**style.value_labels, **dict(column.value_labels)}
    values = column.levels or tuple(map(spell, column.special))
    return replace(
        column,
        label=column.label or style.label,
        value_labels=tuple((value, labels[value]) for value in values if value in labels),
    )


def _is_rescaled(column: Column, cells: pd.Series, style: ColumnStyle) -> bool:
    """Tell whether the table's numbers go beyond the file's, as after multiplying by 100."""
    return bool((np.abs(screening.sample_quantities(column, cells)) > style.greatest).any())


def _spare_column(name: str, cells: pd.Series, settings: Settings) -> Column | None:
    """Describe an excluded column so that an override could use it, if it is fit for that."""
    if has_number_dtype(cells) and name not in settings.categorical:
        return _apply_settings(Column(name, "number"), settings)
    try:
        labels = as_labels(cells)
    except RulekitError:
        return None
    if not 0 < len(labels.spellings) <= pooling.MANY_LEVELS or is_date_column(cells):
        return None
    sizes = zip(labels.spellings, labels.totals(), strict=True)
    common = sorted_levels(level for level, size in sizes if size >= _FEWEST_TO_NAME)
    return Column(name, "category", common, label=settings.labels.get(name, "")) if common else None


def _apply_settings(column: Column, settings: Settings) -> Column:
    """Add what the settings say of the column: its order, codes, direction and words."""
    name = column.name
    if name in settings.ordered:
        if unlisted := [level for level in column.levels if level not in settings.ordered[name]]:
            raise RulekitError(f'ordered does not list {quoted(unlisted)}, found in "{name}".')
        column = replace(column, levels=settings.ordered[name], ordered=True)
    if column.kind == "number" and name in (*settings.open, *settings.closed):
        raise RulekitError(f'open and closed are for categories. Name "{name}" in categorical too.')
    if column.kind == "number":
        codes = (*settings.special.get("*", ()), *settings.special.get(name, ()))
        column = replace(column, special=tuple(sorted(set(codes))))
    elif name in settings.special or name in settings.units:
        setting = "special" if name in settings.special else "units"
        raise RulekitError(f'{setting} is for numbers, but "{name}" is a category.')
    elif name in settings.monotone and not column.ordered:
        raise RulekitError(
            f'monotone needs an order, but "{name}" is a category. List its levels in ordered.'
        )
    return replace(
        column,
        monotone=settings.monotone.get(name),
        label=settings.labels.get(name, ""),
        unit=settings.units.get(name, ""),
        value_labels=_value_labels(column, settings),
    )


def _value_labels(column: Column, settings: Settings) -> tuple[tuple[str, str], ...]:
    name = column.name
    values = column.levels or tuple(spell(code) for code in column.special)
    own_labels = settings.value_labels.get(name, {})
    for value in own_labels:
        if value in values:
            continue
        if column.kind == "number":
            raise RulekitError(f'value_labels names {value}, which is no special code of "{name}".')
        hint = suggestion(value, values)
        warn(f'value_labels names "{value}", which is not a level of "{name}". {hint}')
    labels = {**settings.value_labels.get("*", {}), **own_labels}
    return tuple((value, labels[value]) for value in values if value in labels)
