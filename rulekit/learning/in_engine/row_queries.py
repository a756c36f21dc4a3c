"""Reads the outcome, formulas and policy of a table in an engine, and counts each column's values.

A column's *marginal* is the count of each of its values. An engine gives many in one query.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.values import Floats, Indices, Mask, as_numbers, spell
from rulekit.database.counting import FRACTION, no_text
from rulekit.database.describing import (
    Question,
    Values,
    fetch_ends,
    fetch_extremes,
    group_values,
    list_values,
    to_values,
    value_keys,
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
from rulekit.model.schema import UNKNOWN_NUMBER, Column
from rulekit.scoring.plan import Input
from rulekit.scoring.sql.inputs import Cell, passes_all, read_amount, read_columns, read_outcome
from rulekit.scoring.sql.stages import Stages, binary, case

# A sum of doubles depends in its last digits on the order in which the engine met the rows.
_STEADY_DIGITS = 12


class RowQuery(NamedTuple):
    """The start of a query, which has read what every row is to the learner.

    `cells` are the written columns. `outcome` is the position of a row's outcome, or NULL if it has
    none, and `passes` is 1 if no written rule stops the row, and otherwise 0.
    """

    stages: Stages
    cells: dict[str, Cell]
    outcome: exp.Expr
    passes: exp.Expr
    weight: exp.Expr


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
        inputs = {name: question_for(name, settings) for name in typed}
        outcome = [Question(settings.target, "labels")] if settings.target else []
        questions = [*inputs.values(), *outcome]
        answers = list_values(remote, questions) if questions else {}
        labels = {question.column: answers[question].cells for question in outcome}
        target, _outcomes = infer_outcomes(labels, settings, 0)

        def describe(name: str) -> Column:
            values = answers[inputs[name]]
            return written_column(name, _typed_cells(values, settings), settings, values.sizes)

        super().__init__(present, describe, settings, target, codes)
        self.schema = self.schema_of((), map(self.fitted, self.parser.columns.values()))

    def start_query(self) -> RowQuery:
        schema, stages = self.schema, Stages(self.remote.dialect)
        target, literal = schema.target, stages.dialect.literal
        inputs = {column.name: Input(column, column.levels) for column in schema.spare}
        passes = literal(1)
        if self.policy:
            plan = policy_book(schema, self.policy, passing_risk=0, portfolio_risk=0).plan
            cells = read_columns(stages, plan.schema, inputs | plan.inputs)
            stops = [passes_all(stages, step.tests, cells) for step in plan.overrides.steps]
            passes = case([(stop, literal(0)) for stop in stops], literal(1))
        else:
            cells = read_columns(stages, schema, inputs)
        outcome = literal(0)
        if target.is_observed:
            labels = [spell(label) for label in target.labels]
            positions = target.read(pd.Series(labels, dtype=object)).tolist()
            branches = zip(map(literal, labels), map(literal, positions), strict=True)
            outcome = case(branches, of=read_outcome(stages, target))
        weight = read_amount(stages, schema.weight) if schema.weight else literal(1)
        return RowQuery(stages, cells, outcome, passes=passes, weight=weight)


def _ends_in_engine(
    remote: Remote, names: list[str], settings: Settings
) -> tuple[dict[str, End], dict[str, End]]:
    """Only a column whose least or greatest value looks like a code is grouped by its values."""
    if remote.types:
        numbers = {*remote.dialect.exact_numbers, *remote.dialect.decimal_numbers}
        names = [name for name in names if name in numbers]
    extremes = fetch_extremes(remote, names) if names else {}
    counts = settings.weight if settings.weights_are_counts else None
    low = [name for name, (least, _most) in extremes.items() if is_low_code(least)]
    high = [name for name, (_least, most) in extremes.items() if is_high_code(most)]
    lowest = fetch_ends(remote, low, N_LOWEST, counts, order="ASC")
    return lowest, fetch_ends(remote, high, N_HIGHEST, counts, order="DESC")


def question_for(name: str, settings: Settings) -> Question:
    """Ask for a category's levels, or for those of a number's special codes that occur."""
    if is_declared_category(name, settings):
        return Question(name, "labels")
    return Question(name, "input", settings.codes_of(name))


def _typed_cells(values: Values, settings: Settings) -> pd.Series:
    """Give a numeric column's values as floats, and any other column's as they came."""
    cells = values.cells
    name = str(cells.name)
    if is_declared_category(name, settings) or not (values.has_numbers or name in settings.numeric):
        return cells
    numbers = as_numbers(cells, settings.words_of(name))
    if numbers.text is not None:  # only SQLite lets a column hold both numbers and text
        raise RulekitError(
            f'Column "{name}" holds "{cells[numbers.text].iloc[0]}" among its numbers. Correct '
            "the cell, or name the column in `categorical=`."
        )
    return pd.Series(numbers.values, name=name)


@dataclass(frozen=True)
class Marginal:
    """The rows with an outcome, in groups that agree in one column's value, outcome and passing.

    Every field has an entry for each group. The groups are sorted by `outcomes`, then by whether
    they pass the policy, and then by value.
    """

    cells: pd.Series
    outcomes: Indices
    passes: Mask
    rows: Indices
    weights: Floats

    def take(self, groups: Mask | Indices) -> Self:
        return replace(
            self,
            cells=self.cells.iloc[groups].reset_index(drop=True),
            outcomes=self.outcomes[groups],
            passes=self.passes[groups],
            rows=self.rows[groups],
            weights=self.weights[groups],
        )

    def passing(self) -> Self:
        """Give the groups that are learned from."""
        return self.take(self.passes & (self.weights > 0))

    def row_by_row(self) -> Self:
        """Give a group for each row. Any two columns' then line up in outcome and passing alone."""
        each = self.take(np.repeat(np.arange(len(self.rows)), self.rows))
        return replace(each, rows=np.ones_like(each.rows), weights=each.weights / each.rows)

    def followed_by(self, other: Self) -> Self:
        return replace(
            self,
            cells=pd.concat([self.cells, other.cells], ignore_index=True),
            outcomes=np.append(self.outcomes, other.outcomes),
            passes=np.append(self.passes, other.passes),
            rows=np.append(self.rows, other.rows),
            weights=np.append(self.weights, other.weights),
        )


def steady(sums: Floats) -> Floats:
    """Round sums that an engine made, so that they do not depend on its order of adding."""
    if (sums % 1 == 0).all():
        return sums
    return np.array([float(f"{each:.{_STEADY_DIGITS}g}") for each in sums.tolist()])


def fetch_marginals(
    remote: Remote,
    written: WrittenInEngine,
    questions: Sequence[Question],
    most_groups: int | None = None,
) -> dict[str, Marginal]:
    """Answer all the questions with one query. One may be about a derived column."""
    if not questions:
        return {}
    query, settings = written.start_query(), written.settings
    answers = {question: _value_keys(remote, query, question) for question in questions}
    strata = {"outcome": query.outcome, "passes": query.passes}
    sums = {"weight": query.weight} if settings.weight else {}
    found = group_values(remote, query.stages, answers, keys=strata, sums=sums, most=most_groups)
    marginals = {}
    for question, groups in found.items():
        groups = groups[groups["outcome"].notna()]
        groups = groups.sort_values(["outcome", "passes", "type", "number", "text"])
        rows = groups["rows"].to_numpy(np.intp)
        marginals[question.column] = Marginal(
            cells=_typed_cells(to_values(question.column, groups), settings),
            outcomes=groups["outcome"].to_numpy(np.intp),
            passes=groups["passes"].to_numpy(bool),
            rows=rows,
            weights=steady(groups["weight"].to_numpy(float)) if sums else rows.astype(float),
        )
    return marginals


def derived_value(query: RowQuery, name: str) -> exp.Expr:
    """For learning, a derived value that is unknown counts as a blank."""
    unknown = query.stages.dialect.literal(UNKNOWN_NUMBER)
    return binary(exp.Nullif, query.cells[name].value, unknown)


def _value_keys(
    remote: Remote, query: RowQuery, question: Question
) -> tuple[exp.Expr, exp.Expr, exp.Expr]:
    if question.column in remote.columns:
        return value_keys(query.stages, question)
    return query.stages.dialect.literal(FRACTION), derived_value(query, question.column), no_text()
