"""Reads the outcome, the formulas and the policy of a table in an engine."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, as_numbers, spell
from rulekit.database.counting import FRACTION, INTEGER, fetch_staged
from rulekit.database.describing import (
    VALUE_KEYS,
    Question,
    fetch_ranked,
    group_values,
    read_quantity,
    to_cells,
)
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.learning.infer_schema import (
    N_HIGHEST,
    N_LOWEST,
    End,
    infer_outcomes,
    is_declared_category,
    is_high_code,
    is_low_code,
    with_evident_codes,
)
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import (
    Written,
    columns_to_read,
    policy_book,
    require_named_columns,
    written_column,
)
from rulekit.model.schema import Column
from rulekit.scoring.plan import Input
from rulekit.scoring.sql.inputs import Cell, passes_all, read_amount, read_columns, read_outcome
from rulekit.scoring.sql.stages import Stages, case, select

_MOST_LEVELS = 100_000
# A sum of doubles depends in its last digits on the order in which the engine met the rows.
_STEADY_DIGITS = 12


class RowQuery(NamedTuple):
    """The start of a query, which has read what every row is to the learner.

    `cells` are the written columns. `outcome` is the position of a row's outcome, or NULL if it has
    none, and `passes` is 1 if no written rule stops the row, and otherwise 0.
    """

    stages: Stages
    cells: dict[str, Cell]
    outcome: str
    passes: str
    weight: str


class WrittenInEngine(Written):
    """Describes the outcome, and the columns that formulas and rules name, with one query.

    `schema` has those columns alone, as `spare`. If something `learns`, evident codes are looked
    for in the other columns as well.
    """

    def __init__(self, remote: Remote, given: Settings, *, learns: bool = True) -> None:
        self.remote, present = remote, remote.columns
        require_named_columns(present, given)
        settings, codes = with_evident_codes(
            given,
            columns_to_read(present, given, learns=learns),
            lambda names: _ends_in_engine(remote, names, given),
        )
        typed = columns_to_read(present, settings, learns=False)
        outcome = [Question(settings.target, has_labels=True)] if settings.target else []
        questions = [*(question_for(name, settings) for name in typed), *outcome]
        answers = group_values(remote, Stages(remote.dialect), questions, _MOST_LEVELS)
        labels = {each.column: typed_cells(each, answers[each], settings) for each in outcome}
        target, _outcomes = infer_outcomes(labels, settings, 0)

        def describe(name: str) -> Column:
            groups = answers[question := question_for(name, settings)]
            cells = typed_cells(question, groups, settings)
            return written_column(name, cells, settings, groups["rows"].to_numpy(float))

        super().__init__(present, describe, settings, target, codes)
        self.schema = self.schema_of((), map(self.fitted, self.parser.columns.values()))

    def start_query(self) -> RowQuery:
        schema, stages = self.schema, Stages(self.remote.dialect)
        target, literal = schema.target, stages.dialect.literal
        inputs = {column.name: Input(column, column.levels) for column in schema.spare}
        passes = "1"
        if self.policy:
            plan = policy_book(schema, self.policy, passing_risk=0, portfolio_risk=0).plan
            cells = read_columns(stages, plan.schema, inputs | plan.inputs)
            stops = [passes_all(stages, step.tests, cells) for step in plan.overrides.steps]
            passes = case([(stop, 0) for stop in stops], 1)
        else:
            cells = read_columns(stages, schema, inputs)
        outcome = "0"
        if target.is_observed:
            labels = [spell(label) for label in target.labels]
            positions = target.read(pd.Series(labels, dtype=object)).tolist()
            branches = zip(map(literal, labels), positions, strict=True)
            outcome = case(branches, of=read_outcome(stages, target))
        weight = read_amount(stages, schema.weight) if schema.weight else "1"
        return RowQuery(stages, cells, outcome, passes=passes, weight=weight)


def _ends_in_engine(
    remote: Remote, names: list[str], settings: Settings
) -> tuple[dict[str, End], dict[str, End]]:
    """Only a column whose least or greatest value looks like a code is grouped by its values."""
    dialect, stages = remote.dialect, Stages(remote.dialect)
    names = [name for name in names if dialect.is_number(name) or not remote.types]
    if not names:
        return {}, {}
    values = [read_quantity(stages, name) for name in names]
    items = [f"MIN({value}), MAX({value})" for value in values]
    extremes = fetch_staged(remote, stages, lambda last: select(items, last)).to_numpy(float)

    stages = Stages(dialect)
    suspects = {
        name: read_quantity(stages, name)
        for name, (least, most) in zip(names, extremes.reshape(-1, 2), strict=True)
        if is_low_code(least) or is_high_code(most)
    }
    counts = settings.weight if settings.weights_are_counts else None
    loans = read_amount(stages, counts) if counts else "1"
    wanted = f"place <= {N_LOWEST} OR place > places - {N_HIGHEST}"
    lowest, highest = {}, {}
    for name, found in fetch_ranked(remote, stages, suspects, loans, wanted).items():
        numbers, sizes = found[["value", "loans"]].to_numpy(float).T
        lowest[name] = numbers[:N_LOWEST], sizes[:N_LOWEST]
        highest[name] = numbers[-N_HIGHEST:], sizes[-N_HIGHEST:]
    return lowest, highest


def question_for(name: str, settings: Settings) -> Question:
    """Ask for a category's levels, or for those of a number's special codes that occur."""
    if is_declared_category(name, settings):
        return Question(name, has_labels=True)
    return Question(name, codes=settings.codes_of(name))


def typed_cells(question: Question, found: pd.DataFrame, settings: Settings) -> pd.Series:
    """Give a numeric column's `value_keys` as floats, and any other column's as they came."""
    name = question.column
    cells = to_cells(name, *(found[key] for key in VALUE_KEYS))
    has_numbers = found["type"].isin([FRACTION, INTEGER]).any() or name in settings.numeric
    if question.has_labels or not has_numbers:
        return cells
    numbers = as_numbers(cells, settings.words_of(name))
    if numbers.text is not None:  # only SQLite lets a column hold both numbers and text
        raise RulekitError(
            f'Column "{name}" holds "{cells[numbers.text].iloc[0]}" among its numbers. Correct '
            "the cell, or name the column in `categorical=`."
        )
    return pd.Series(numbers.values, name=name)


def steady(sums: Floats) -> Floats:
    """Round sums that an engine made, so that they do not depend on its order of adding."""
    if (sums % 1 == 0).all():
        return sums
    return np.array([float(f"{each:.{_STEADY_DIGITS}g}") for each in sums.tolist()])
