"""A policy is read here for a table in a database or Spark, as `prepare` reads it in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from sqlglot import exp

from rulekit._utils.progress import step
from rulekit._utils.values import as_labels, as_numbers, fold, require_columns
from rulekit.analysis.policy.remote_hits import Grouping, RemoteHits
from rulekit.errors import RulekitError
from rulekit.io.database.describing import Question, Values, list_values
from rulekit.io.database.tables import Remote
from rulekit.io.policy.parser import ConditionParser
from rulekit.io.policy.tokens import Source
from rulekit.io.tables.dates import holds_segments
from rulekit.learning.policy import policy_rules
from rulekit.learning.preparing import infer_outcomes
from rulekit.learning.settings import Settings
from rulekit.learning.written_columns import (
    fit_for_policy,
    refuse_unfit_parts,
    warn_of_percent_signs,
    written_column,
)
from rulekit.model.book import Rule
from rulekit.schema import Column, Schema


@dataclass(frozen=True)
class RemotePrepared:
    """A policy and its columns. `source` is the table as it was given."""

    schema: Schema
    settings: Settings
    policy: tuple[Rule, ...]
    source: Any


def prepare_remote(
    table: Any, remote: Remote, settings: Settings, by: str | None
) -> tuple[RemotePrepared, RemoteHits]:
    """Describe the outcome, `by` and the columns that the policy names, and count the hits."""
    present = remote.columns
    for setting, names in settings.named_columns().items():
        require_columns(names, [*present, *settings.derive], f"for {setting}")
    step("Describing the columns where they are")
    typed = set(_typed_names(settings))
    inputs = {name: _question(name, settings) for name in present if fold(name) in typed}
    outcome = Question(settings.target, "labels") if settings.target else None
    groups = Question(by, "months") if by else None
    questions = [each for each in (*inputs.values(), outcome, groups) if each]
    answers = list_values(remote, questions) if questions else {}

    labels = {outcome.column: answers[outcome].cells} if outcome else {}
    target, _outcomes = infer_outcomes(labels, settings, 0)
    parser = ConditionParser(
        present, lambda name: _describe(inputs[name], answers[inputs[name]], settings)
    )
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
    grouping = None
    if groups:
        cells = answers[groups].cells
        grouping = Grouping(groups.column, not holds_segments(cells), as_labels(cells).spellings)
    hits = RemoteHits(schema, policy, remote, grouping)
    with_percent_sign = {name for _place, name, _share in parser.percentages if name in inputs}
    quantiles = {name: pd.Series(hits.quantiles(name)) for name in with_percent_sign}
    warn_of_percent_signs(parser, quantiles)
    return RemotePrepared(schema, settings, policy, table), hits


def _typed_names(settings: Settings) -> Iterator[str]:
    sources = [Source(text, f'The formula for "{name}"') for name, text in settings.derive.items()]
    sources += [Source(rule.when, rule.place) for rule in settings.policy]
    for source in sources:
        for column in source.parse().find_all(exp.Column):
            yield fold(column.name)


def _question(name: str, settings: Settings) -> Question:
    if name in settings.categorical or name in settings.ordered:
        return Question(name, "labels")
    codes = (*settings.special.get("*", ()), *settings.special.get(name, ()))
    return Question(name, "input", codes)


def _describe(question: Question, values: Values, settings: Settings) -> Column:
    name, cells = question.column, values.cells
    # Only SQLite lets a column hold both numbers and text.
    if question.role == "input" and (values.has_numbers or name in settings.numeric):
        numbers = as_numbers(cells)
        if numbers.text is not None:
            raise RulekitError(
                f'Column "{name}" holds "{cells[numbers.text].iloc[0]}" among its numbers. Correct '
                "the cell, or declare the column categorical."
            )
        cells = pd.Series(numbers.values, name=name)
    return written_column(name, cells, settings, values.sizes)
