"""This module asks a remote table what its columns hold: types, levels, codes and quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd
from sqlglot import exp

from rulekit._utils.values import Floats
from rulekit.database.counting import (
    BOOLEAN,
    FRACTION,
    INTEGER,
    cell_type,
    fetch_staged,
    group_by_sql,
    no_text,
)
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.scoring.sql.inputs import among, read_amount, read_level, read_number
from rulekit.scoring.sql.stages import Stages, case

_MOST_LEVELS = 100_000


@dataclass(frozen=True)
class Question:
    """Which of a column's different values to list. `role` says how its cells are read.

    - "input": a cell of a numeric type is a quantity, and is listed only if it is one of `codes`.
    - "quantities": likewise, but every quantity is listed.
    - "labels": every value is listed.
    """

    column: str
    role: Literal["input", "quantities", "labels"]
    codes: tuple[float, ...] = ()


class Values(NamedTuple):
    """A column's different values, and the number of rows with each.

    A blank is missing from `cells`, and so is a number that was not to be listed.
    """

    cells: pd.Series
    sizes: Floats
    has_numbers: bool


def list_values(remote: Remote, questions: Sequence[Question]) -> dict[Question, Values]:
    """Answer all the questions with one query."""
    stages = Stages(remote.dialect)
    answers = {question: value_keys(stages, question) for question in questions}
    found = group_values(remote, stages, answers, keys={}, sums={}, most=_MOST_LEVELS)
    return {question: to_values(question.column, groups) for question, groups in found.items()}


def group_values(
    remote: Remote,
    stages: Stages,
    answers: Mapping[Question, tuple[exp.Expr, exp.Expr, exp.Expr]],
    *,
    keys: Mapping[str, exp.Expr],
    sums: Mapping[str, exp.Expr],
    most: int | None,
) -> dict[Question, pd.DataFrame]:
    """Group the rows by each question's `value_keys` and the other `keys`, in one query.

    More than `most` groups in all are refused.
    """
    types, numbers, texts = zip(*answers.values(), strict=True)
    by_part = {"type": types, "number": numbers, "text": texts}
    with remote.sql_name() as table:
        query = group_by_sql(stages, table, keys, sums, by_part)
        groups = remote.fetch(query if most is None else f"{query}\nLIMIT {most + 1}")
    if groups.empty:
        raise RulekitError("The table has no rows.")
    if most is not None and len(groups) > most:
        widest = list(answers)[groups["part"].mode()[0]].column
        raise RulekitError(
            f'"{widest}" has too many different values to fetch: the categories may have '
            f"{most:,} in all. Group them in a view or, for numbers, use a numeric type."
        )
    return {question: groups[groups["part"] == index] for index, question in enumerate(answers)}


def value_keys(stages: Stages, question: Question) -> tuple[exp.Expr, exp.Expr, exp.Expr]:
    """Give a cell's type, its value if it is a number to be listed, and otherwise its text."""
    literal, name = stages.dialect.literal, question.column
    kind = cell_type(stages, name)
    value = read_number(stages, name).value
    text = read_level(stages, name, ()).cell
    if question.role in ("input", "quantities"):
        is_number = among(kind, [literal(FRACTION), literal(INTEGER)])
        listed: exp.Expr = exp.cast(exp.null(), "DOUBLE")
        if question.role == "quantities":
            listed = value
        elif question.codes:
            listed = case([(among(value, [literal(code) for code in question.codes]), value)])
    else:  # a whole number comes as text, since a double cannot hold a long one
        is_number, listed = among(kind, [literal(FRACTION)]), value
    return kind, case([(is_number, listed)]), case([(is_number.copy(), no_text())], text)


def to_values(name: str, groups: pd.DataFrame) -> Values:
    def typed(kind: int, number: float, text: object) -> object:
        if not isinstance(text, str):
            return None if pd.isna(number) else number
        if kind == BOOLEAN:
            return text == "true"
        return int(text) if kind == INTEGER else text

    cells = list(map(typed, groups["type"], groups["number"], groups["text"]))
    sizes = groups["rows"].to_numpy(float)
    has_numbers = bool(groups["type"].isin([FRACTION, INTEGER]).any())
    return Values(pd.Series(cells, dtype=object, name=name), sizes, has_numbers)


def fetch_extremes(remote: Remote, names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """Find the least and the greatest of each column's cells that are of a numeric type."""
    stages = Stages(remote.dialect)
    values = [remote.dialect.write(_quantity(stages, name)) for name in names]
    items = ", ".join(f"MIN({value}), MAX({value})" for value in values)
    found = fetch_staged(remote, stages, lambda last_stage: f"SELECT {items} FROM {last_stage}")
    return dict(zip(names, map(tuple, found.to_numpy(float).reshape(-1, 2)), strict=True))


def fetch_ends(
    remote: Remote,
    names: Sequence[str],
    n_values: int,
    counts: str | None,
    *,
    order: Literal["ASC", "DESC"],
) -> dict[str, tuple[Floats, Floats]]:
    """Give the `n_values` numbers that come first by `order` in each column, and their loans.

    The numbers come back in rising order. The loans are rows, or sums of the column `counts`.
    """
    if not names:
        return {}
    stages = Stages(remote.dialect)
    loans = read_amount(stages, counts) if counts else remote.dialect.literal(1)
    by_part = {"value": [_quantity(stages, name) for name in names]}
    with remote.sql_name() as table:
        counted = group_by_sql(stages, table, {}, {"loans": loans}, by_part)
        found = remote.fetch(
            "SELECT part, value, loans FROM (SELECT part, value, loans,\n"
            f"RANK() OVER (PARTITION BY part ORDER BY value {order}) AS place\n"
            f"FROM ({counted}) AS counted WHERE value IS NOT NULL) AS ranked\n"
            f"WHERE place <= {n_values} ORDER BY part, value"
        )
    return {
        name: (end["value"].to_numpy(float), end["loans"].to_numpy(float))
        for name, (_part, end) in zip(names, found.groupby("part"), strict=True)
    }


def _quantity(stages: Stages, name: str) -> exp.Expr:
    return value_keys(stages, Question(name, "quantities"))[1]


def fetch_quantiles(
    remote: Remote, stages: Stages, values: Mapping[str, exp.Expr], n_quantiles: int
) -> dict[str, pd.DataFrame]:
    """Find each value's least, and those at which its running count passes each quantile.

    Each result has `value` in rising order, and the number of rows `up_to` and including it.
    """
    rows = stages.quote("rows")
    with remote.sql_name() as table:
        counted = group_by_sql(stages, table, {}, {}, {"value": list(values.values())})
        found = remote.fetch(
            f"SELECT part, value, up_to FROM (SELECT part, value, {rows} AS n,\n"
            f"SUM({rows}) OVER (PARTITION BY part ORDER BY value) AS up_to,\n"
            f"SUM({rows}) OVER (PARTITION BY part) AS total\n"
            f"FROM ({counted}) AS counted WHERE value IS NOT NULL) AS ranked\n"
            f"WHERE up_to = n OR up_to * {n_quantiles} % total < n * {n_quantiles}\n"
            "ORDER BY part, value"
        )
    return {name: found[found["part"] == index] for index, name in enumerate(values)}
