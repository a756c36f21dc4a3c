"""A user's table made ready to learn from: its outcome, its weights and its usable columns."""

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
from rulekit.io.tables import is_date_column, kept_spellings
from rulekit.learning import screening
from rulekit.learning.infer_schema import infer_column, infer_target
from rulekit.learning.settings import Settings
from rulekit.provenance import LeftOut
from rulekit.schema import Column, Schema, Target

_MOST_CLASSES = 100
_FEWEST_TO_NAME = 3


@dataclass(frozen=True)
class Prepared:
    """The rows that have an outcome. `settings` has the preset's leaf size filled in."""

    schema: Schema
    settings: Settings
    series: dict[str, pd.Series]
    outcomes: Indices
    weights: Floats | None
    left_out: dict[str, LeftOut]
    source: pd.DataFrame
    kept: Mask  # the rows of `source` that are here

    @property
    def no_outcome(self) -> int:
        return int((~self.kept).sum())

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.series, range(len(self.outcomes)), copy=False)

    @property
    def exposure(self) -> Floats | None:
        name = self.settings.exposure
        return (
            None
            if name is None
            else read_weights(named_columns(self.source)[name][self.kept], "exposure")
        )

    @property
    def row_weights(self) -> Floats | None:
        return _as_rows(self.weights)


def prepare(table: pd.DataFrame, settings: Settings) -> Prepared:
    series = named_columns(table)
    for setting, names in settings.named_columns().items():
        require_columns(names, series, f"for {setting}")
    if not len(table):
        raise RulekitError("The table has no rows.")
    target, outcomes = _outcomes(series, settings, len(table))
    known = outcomes >= 0
    if not known.all():
        series, outcomes = {name: each[known] for name, each in series.items()}, outcomes[known]
    weights = None if settings.weight is None else read_weights(series[settings.weight])
    series = {name: each.set_axis(range(len(outcomes))) for name, each in series.items()}
    row_weights = _as_rows(weights)
    total = len(outcomes) if row_weights is None else float(row_weights.sum())
    settings = settings.sized_for(total)
    columns, left_out = _screen(series, settings, row_weights, total)
    columns = [replace(c, spellings=kept_spellings(table, c)) if c.pooled else c for c in columns]
    spare = (_spare(name, series[name], settings) for name in left_out if name in settings.kept_out)
    schema = Schema(
        tuple(columns),
        target,
        settings.weight,
        settings.weights_are_counts,
        tuple(filter(None, spare)),
        settings.exposure,
    )
    kept = {*(column.name for column in columns), target.name, settings.weight}
    series = {name: each for name, each in series.items() if name in kept}
    return Prepared(schema, settings, series, outcomes, weights, left_out, table, known)


def _outcomes(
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


def _as_rows(weights: Floats | None) -> Floats | None:
    """A weight stands for that many rows, so shares are scaled up until they average one."""
    return None if weights is None else weights / min(weights.mean(), 1)


def _screen(
    series: dict[str, pd.Series], settings: Settings, weights: Floats | None, total: float
) -> tuple[list[Column], dict[str, LeftOut]]:
    """The usable columns, and why each other one is left out. Text in `series` gets coded."""
    insisted = settings.insisted
    counts = weights if settings.weights_are_counts else None
    columns: list[Column] = []
    left_out: dict[str, LeftOut] = {}
    for name, cells in series.items():
        if name in (settings.target, settings.weight, settings.guide_column):
            continue
        if name in settings.kept_out:
            left_out[name] = "protected" if name in settings.protected else "excluded"
            continue
        is_code = name in settings.categorical or name in settings.ordered
        if not (is_code or name in insisted) and is_date_column(cells):
            left_out[name] = "date"
            continue
        column = infer_column(name, cells, is_code)
        if column.kind == "category":
            labels = as_labels(cells)
            coded = pd.Categorical.from_codes(
                labels.codes, pd.Index(labels.spellings, dtype=object)
            )
            is_text = not (is_code or isinstance(cells.dtype, pd.CategoricalDtype))
            series[name] = cells = pd.Series(coded, name=name)
            if is_text and (message := screening.numbers_as_text_warning(cells)):
                warn(message)
        elif not has_number_dtype(cells):
            series[name] = cells = pd.Series(column.read(cells).values, name=name)  # type: ignore[union-attr]
        reason = None if name in insisted else screening.reason_to_leave_out(column, cells, counts)
        column = _declare(column, settings)
        if column.special:
            values = as_numbers(cells).values
            unseen = tuple(code for code in column.special if not (values == code).any())
            seen = tuple(code for code in column.special if code not in unseen)
            column = replace(column, special=seen, unseen_codes=unseen)
        if column.kind == "category" and not column.ordered:
            column = screening.with_seen_levels(column, cells, weights, settings.leaf_floor(total))
        if not reason and screening.is_constant(
            column, cells, weights, settings.blanks_floor(total)
        ):
            reason = "rare_levels" if column.pooled else "constant"
        if reason:
            left_out[name] = reason
        else:
            columns.append(column)
    if not columns:
        # With nothing else to learn from, a run of whole numbers was meant as the input.
        numbers = [
            n for n, why in left_out.items() if why == "identifier" and has_number_dtype(series[n])
        ]
        columns = [_declare(Column(name, "number"), settings) for name in numbers]
        left_out = {name: why for name, why in left_out.items() if name not in numbers}
    return columns, left_out


def _spare(name: str, cells: pd.Series, settings: Settings) -> Column | None:
    """An excluded column that an override could use. Rare levels might name applicants."""
    if has_number_dtype(cells) and name not in settings.categorical:
        return _declare(Column(name, "number"), settings)
    try:
        labels = as_labels(cells)
    except RulekitError:
        return None
    if not 0 < len(labels.spellings) <= screening.MANY_LEVELS or is_date_column(cells):
        return None
    sizes = zip(labels.spellings, labels.totals(), strict=True)
    common = sorted_levels(level for level, size in sizes if size >= _FEWEST_TO_NAME)
    return Column(name, "category", common, label=settings.labels.get(name, "")) if common else None


def _declare(column: Column, settings: Settings) -> Column:
    """Add what the settings say of the column."""
    name = column.name
    if name in settings.ordered:
        if unlisted := [level for level in column.levels if level not in settings.ordered[name]]:
            raise RulekitError(f'ordered does not list {quoted(unlisted)}, found in "{name}".')
        column = replace(column, levels=settings.ordered[name], ordered=True)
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
    values = column.levels or tuple(spell(code) for code in column.special)
    own = settings.value_labels.get(name, {})
    if column.kind == "number" and (strange := [each for each in own if each not in values]):
        raise RulekitError(
            f'value_labels names {strange[0]}, which is no special code of "{name}".'
        )
    for strange_level in (each for each in own if each not in values):
        hint = suggestion(strange_level, values)
        warn(f'value_labels names "{strange_level}", which is not a level of "{name}". {hint}')
    labels = {**settings.value_labels.get("*", {}), **own}
    return replace(
        column,
        monotone=settings.monotone.get(name),
        label=settings.labels.get(name, ""),
        unit=settings.units.get(name, ""),
        value_labels=tuple((each, labels[each]) for each in values if each in labels),
    )
