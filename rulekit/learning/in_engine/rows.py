"""The outcome, formulas and policy are read here for a table in an engine, and put into SQL."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd
from sqlglot import exp

from rulekit._utils.values import as_numbers, require_columns, spell
from rulekit.database.describing import Question, Values, fetch_ends, fetch_extremes, list_values
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.learning import special_codes
from rulekit.learning.policy import policy_book, policy_rules
from rulekit.learning.preparing import infer_outcomes
from rulekit.learning.settings import Settings
from rulekit.learning.special_codes import Codes, with_evident_codes
from rulekit.learning.written_columns import (
    columns_to_read,
    fit_for_policy,
    refuse_unfit_parts,
    written_column,
)
from rulekit.model.schema import Column, Schema
from rulekit.rules import Rule
from rulekit.scoring.plan import Input
from rulekit.scoring.sql.deciding import read_columns
from rulekit.scoring.sql.inputs import Cell, passes_all, read_amount, read_outcome
from rulekit.scoring.sql.stages import Stages, case
from rulekit.text.parser import ConditionParser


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


@dataclass(frozen=True)
class Written:
    """What the settings say of a table. `schema` has the written columns alone, as `spare`.

    `settings` have the `evident_codes` among their special ones.
    """

    schema: Schema
    parser: ConditionParser
    policy: tuple[Rule, ...]
    answers: dict[Question, Values]
    settings: Settings
    evident_codes: Codes

    def start_query(self, remote: Remote) -> RowQuery:
        schema, stages = self.schema, Stages(remote.dialect)
        target, literal = schema.target, remote.dialect.literal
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


def read_written(
    remote: Remote, settings: Settings, also: Iterable[Question] = (), *, learns: bool = True
) -> Written:
    """Describe the outcome and the columns that formulas and rules name.

    The same query answers the questions in `also`. If something `learns`, codes are looked for in
    the other columns too.
    """
    present = remote.columns
    for setting, names in settings.named_columns().items():
        require_columns(names, [*present, *settings.derive], f"for {setting}")
    settings, codes = with_evident_codes(
        settings,
        columns_to_read(present, settings, learns=learns),
        lambda names: _codes_in_engine(remote, names, settings),
    )
    typed = columns_to_read(present, settings, learns=False)
    inputs = {name: question_for(name, settings) for name in typed}
    outcome = [Question(settings.target, "labels")] if settings.target else []
    questions = [*inputs.values(), *outcome, *also]
    answers = list_values(remote, questions) if questions else {}

    labels = {question.column: answers[question].cells for question in outcome}
    target, _outcomes = infer_outcomes(labels, settings, 0)

    def describe(name: str) -> Column:
        values = answers[inputs[name]]
        return written_column(name, typed_cells(values, settings), settings, values.sizes)

    parser = ConditionParser(present, describe, codes)
    derived = [parser.define(name, formula) for name, formula in settings.derive.items()]
    policy = policy_rules(settings.policy, parser, target)
    refuse_unfit_parts(derived, settings)
    schema = Schema(
        (),
        target,
        weight=settings.weight,
        weights_are_counts=settings.weights_are_counts,
        spare=tuple(fit_for_policy(column, column, policy) for column in parser.columns.values()),
        exposure=settings.exposure,
        loss_column=settings.loss_column,
        loss_rate=settings.loss_rate,
    )
    return Written(schema, parser, policy, answers, settings, codes)


def _codes_in_engine(remote: Remote, names: list[str], settings: Settings) -> Codes:
    """Only a column whose least or greatest value looks like a code is grouped by its values."""
    if remote.types:
        numbers = {*remote.dialect.exact_numbers, *remote.dialect.decimal_numbers}
        names = [name for name in names if name in numbers]
    extremes = fetch_extremes(remote, names) if names else {}
    counts = settings.weight if settings.weights_are_counts else None
    low = [name for name, (least, _most) in extremes.items() if special_codes.is_low_code(least)]
    high = [name for name, (_least, most) in extremes.items() if special_codes.is_high_code(most)]
    lowest = fetch_ends(remote, low, special_codes.N_LOWEST, counts, order="ASC")
    highest = fetch_ends(remote, high, special_codes.N_HIGHEST, counts, order="DESC")
    found = {name: tuple(special_codes.low_codes(*end)) for name, end in lowest.items()}
    for name, end in highest.items():
        found[name] = (*found.get(name, ()), *special_codes.high_codes(*end))
    return {name: found[name] for name in names if name in found}


def question_for(name: str, settings: Settings) -> Question:
    """Ask for a category's levels, or for those of a number's special codes that occur."""
    if _is_code(name, settings):
        return Question(name, "labels")
    return Question(name, "input", settings.codes_of(name))


def typed_cells(values: Values, settings: Settings) -> pd.Series:
    """Give a numeric column's values as floats, and any other column's as they came."""
    cells = values.cells
    name = str(cells.name)
    if _is_code(name, settings) or not (values.has_numbers or name in settings.numeric):
        return cells
    numbers = as_numbers(cells, settings.words_of(name))
    if numbers.text is not None:  # only SQLite lets a column hold both numbers and text
        raise RulekitError(
            f'Column "{name}" holds "{cells[numbers.text].iloc[0]}" among its numbers. Correct '
            "the cell, or declare the column categorical."
        )
    return pd.Series(numbers.values, name=name)


def _is_code(name: str, settings: Settings) -> bool:
    return name in settings.categorical or name in settings.ordered
