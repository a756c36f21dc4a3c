"""A column's marginal is the count of each of its values. An engine gives many in one query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.database.counting import FRACTION, no_text
from rulekit.database.describing import Question, group_values, to_values, value_keys
from rulekit.database.tables import Remote
from rulekit.learning.in_engine.rows import RowQuery, Written, typed_cells
from rulekit.learning.settings import Settings
from rulekit.model.schema import UNKNOWN_NUMBER
from rulekit.scoring.sql.stages import binary

# A sum of doubles depends in its last digits on the order in which the engine met the rows.
_STEADY_DIGITS = 12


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
    written: Written,
    questions: Sequence[Question],
    settings: Settings,
    most_groups: int | None = None,
) -> dict[str, Marginal]:
    """Answer all the questions with one query. One may be about a derived column."""
    if not questions:
        return {}
    query = written.start_query(remote)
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
            cells=typed_cells(to_values(question.column, groups), settings),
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
