"""This module asks a remote table what its columns hold: types, levels, codes and quantiles."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from rulekit.database.counting import BOOLEAN, FRACTION, INTEGER, cell_type, group_by_sql
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.scoring.sql.inputs import read_level, read_number
from rulekit.scoring.sql.stages import Stages, case

VALUE_KEYS = ("type", "number", "text")


class Question(NamedTuple):
    """Which of a column's different values to list.

    Unless the column `has_labels`, a cell of a numeric type is a quantity. That is listed only if
    it is one of the `codes`, or if those are None.
    """

    column: str
    has_labels: bool = False
    codes: tuple[float, ...] | None = None


def value_keys(stages: Stages, question: Question) -> dict[str, str]:
    """Give a cell's type, its value if it is a number to be listed, and otherwise its text."""
    dialect, (name, has_labels, codes) = stages.dialect, question
    kind, value = cell_type(stages, name), read_number(stages, name).value
    # A whole number that is a label comes as text, since a double cannot hold a long one.
    is_number = f"{kind} = {FRACTION}" if has_labels else f"{kind} IN ({FRACTION}, {INTEGER})"
    if codes is not None:
        value = case(
            [(dialect.literal(code), value) for code in codes], dialect.cast("NULL"), value
        )
    text = case([(is_number, dialect.cast("NULL", "TEXT"))], read_level(stages, name, ()).cell)
    return {"type": kind, "number": case([(is_number, value)]), "text": text}


def read_quantity(stages: Stages, name: str) -> str:
    """Give a cell's value if it is of a numeric type, and otherwise NULL."""
    if stages.dialect.is_number(name):
        return read_number(stages, name).value
    return value_keys(stages, Question(name))["number"]


def to_cells(name: str, types: pd.Series, numbers: pd.Series, texts: pd.Series) -> pd.Series:
    """Put fetched `value_keys` together. A blank is None, and so is a number that is not listed."""

    def typed(kind: int, number: float, text: object) -> object:
        if not isinstance(text, str):
            return None if pd.isna(number) else number
        if kind == BOOLEAN:
            return text == "true"
        return int(text) if kind == INTEGER else text

    return pd.Series(list(map(typed, types, numbers, texts)), dtype=object, name=name)


def group_values(
    remote: Remote,
    stages: Stages,
    questions: Sequence[Question],
    most: int,
    keys: Mapping[str, str] = {},
    sums: Mapping[str, str] = {},
) -> dict[Question, pd.DataFrame]:
    """Group the rows by each question's `value_keys` and the other `keys`, in one query.

    The groups come back sorted. More than `most` of them in all are refused.
    """
    if not questions:
        return {}
    answers = [value_keys(stages, question) for question in questions]
    by_part = {key: [each[key] for each in answers] for key in VALUE_KEYS}
    groups = remote.fetch(f"{group_by_sql(remote, stages, keys, sums, by_part)}\nLIMIT {most + 1}")
    if groups.empty:
        raise RulekitError("The table has no rows.")
    if len(groups) > most:
        widest = questions[groups["part"].mode()[0]].column
        raise RulekitError(
            f'"{widest}" has too many different values to fetch: the categories may have '
            f"{most:,} in all. Group them in a view or, for numbers, use a numeric type."
        )
    groups = groups.sort_values([*keys, *VALUE_KEYS])
    return {question: groups[groups["part"] == index] for index, question in enumerate(questions)}


def fetch_ranked(
    remote: Remote, stages: Stages, values: Mapping[str, str], loans: str, wanted: str
) -> dict[str, pd.DataFrame]:
    """Rank each of the `values`' different numbers, and fetch those that are `wanted`, in order.

    Each `value` comes with its `loans`, and those `up_to` and including it. `wanted` is SQL on
    these, the `total` of loans, the value's `place` from 1, and the number of `places`.
    """
    if not values:
        return {}
    counted = group_by_sql(remote, stages, {}, {"loans": loans}, {"value": list(values.values())})
    so_far, in_all = "OVER (PARTITION BY part ORDER BY value)", "OVER (PARTITION BY part)"
    found = remote.fetch(
        "SELECT part, value, loans, up_to FROM (SELECT part, value, loans,\n"
        f"SUM(loans) {so_far} AS up_to, SUM(loans) {in_all} AS total,\n"
        f"COUNT(*) {so_far} AS place, COUNT(*) {in_all} AS places\n"
        f"FROM ({counted}) AS counted WHERE value IS NOT NULL) AS ranked\n"
        f"WHERE {wanted} ORDER BY part, value"
    )
    return {name: found[found["part"] == index] for index, name in enumerate(values)}
