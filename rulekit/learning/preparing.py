"""A user's table is made ready to learn from here: its outcome, weights and usable columns."""

from dataclasses import dataclass, replace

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
from rulekit.io.tables import ColumnStyle, Styles, is_date_column
from rulekit.learning import pooling, screening
from rulekit.learning.infer_schema import declared_numbers, infer_column, infer_target
from rulekit.learning.settings import Settings
from rulekit.provenance import LeftOut
from rulekit.schema import Column, Schema, Target

_MOST_CLASSES = 100
# A level with fewer rows than this might be an applicant's own name.
_FEWEST_TO_NAME = 3


@dataclass(frozen=True)
class Prepared:
    """The rows of a table that have an outcome, with the columns that rules may use.

    `series` holds those columns by name. `kept` marks these rows in `source`, which is the table
    as it was given. `settings` has the preset's leaf size filled in.
    """

    schema: Schema
    settings: Settings
    series: dict[str, pd.Series]
    outcomes: Indices
    weights: Floats | None
    left_out: dict[str, LeftOut]
    source: pd.DataFrame
    kept: Mask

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


def prepare(table: pd.DataFrame, settings: Settings, styles: Styles | None = None) -> Prepared:
    """`styles` say how the columns were written, if the table came from a file."""
    styles = styles or {}
    series = named_columns(table)
    for setting, names in settings.named_columns().items():
        require_columns(names, series, f"for {setting}")
    if not len(table):
        raise RulekitError("The table has no rows.")

    target, outcomes = _read_outcomes(series, settings, len(table))
    has_outcome = outcomes >= 0
    if not has_outcome.all():
        series = {name: cells[has_outcome] for name, cells in series.items()}
        outcomes = outcomes[has_outcome]
    weights = None if settings.weight is None else read_weights(series[settings.weight])
    series = {name: cells.set_axis(range(len(outcomes))) for name, cells in series.items()}
    row_weights = _as_row_weights(weights)
    total = _total_weight(row_weights, len(outcomes))
    settings = settings.sized_for(total)

    columns, left_out = _screen_columns(series, settings, row_weights, total, styles)
    kept_out = [name for name in left_out if name in settings.kept_out]
    spare = (_spare_column(name, series[name], settings) for name in kept_out)

    def as_written(column: Column) -> Column:
        return _with_style(column, series[column.name], styles.get(column.name, ColumnStyle()))

    schema = Schema(
        tuple(map(as_written, columns)),
        target,
        weight=settings.weight,
        weights_are_counts=settings.weights_are_counts,
        spare=tuple(map(as_written, filter(None, spare))),
        exposure=settings.exposure,
    )
    needed = {*(column.name for column in columns), target.name, settings.weight}
    return Prepared(
        schema,
        settings,
        series={name: cells for name, cells in series.items() if name in needed},
        outcomes=outcomes,
        weights=weights,
        left_out=left_out,
        source=table,
        kept=has_outcome,
    )


def _read_outcomes(
    series: dict[str, pd.Series], settings: Settings, n_rows: int
) -> tuple[Target, Indices]:
    if settings.target is None:
        name = settings.guide_column or "the guide"
        return Target(name, ("bad", "good"), "bad", is_observed=False), np.zeros(n_rows, np.intp)
    target = infer_target(settings.target, series[settings.target], settings.bad)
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
