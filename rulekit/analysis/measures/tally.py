"""Rows counted by period, by rule and by each column's bins: all that monitoring needs of them.

Tallies of parts of a table add up, and a database can make one.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, named_columns
from rulekit._utils.weights import read_weights
from rulekit.analysis.measures.periods import rows_by_month
from rulekit.counts import Counts, add_up, count_groups
from rulekit.rules import RuleBook
from rulekit.scoring.deciding import decide

ALL = "all"


class Key(NamedTuple):
    """`value` is a position among the deciders, the rules or a column's bins, or a score.

    The kept parts are the rule and the score that an overridden row would have had.
    """

    period: str
    part: Literal["decider", "match", "score", "column", "kept_rule", "kept_score"]
    value: int
    column: str = ""


# Here counts are by (no outcome, good, bad), since new applicants have none yet.
Tally = dict[Key, Counts]


def merged(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for key, counts in tally.items():
            total[key] = add_up([total[key], counts]) if key in total else counts
    return total


def tally_table(book: RuleBook, table: pd.DataFrame, by: str | None) -> Tally:
    schema, columns, decided = book.schema, named_columns(table), decide(book.plan, table)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if book.has_bad_rates and schema.target.name in columns:
        outcomes = schema.target.read(columns[schema.target.name]) + 1
    weights = read_weights(columns[schema.weight]) if schema.weight in columns else None
    months = rows_by_month(table, by) if by else {ALL: np.arange(len(table))}
    period = np.zeros(len(table), np.intp)
    for index, rows in enumerate(months.values()):
        period[rows] = index
    tally: Tally = {}

    def count(
        part: str, values: Indices, among: np.ndarray | bool = True, column: str = ""
    ) -> None:
        position, distinct = pd.factorize(values)
        groups, known = period * len(distinct) + position, np.where(among, outcomes, -1)
        keys = (Key(month, part, int(v), column) for month in months for v in distinct)  # type: ignore[arg-type]
        n_groups = len(months) * len(distinct)
        counted = count_groups(groups, n_groups, known, 3, weights, schema.weights_are_counts)
        tally.update((key, each) for key, each in zip(keys, counted, strict=True) if each.n_rows)

    count("decider", decided.decider)
    if decided.score is not None and decided.matches is not None:
        in_band = (decided.decider >= len(book.overrides)) & ~np.isnan(decided.score)
        count("score", np.nan_to_num(decided.score).astype(int), in_band)
        for index, matched in enumerate(decided.matches):
            count("match", np.full(len(table), index), matched)
    for name in book.used_columns:
        if name in book.profiles:
            count("column", book.profiles[name].bins(schema[name], columns[name]), column=name)
    return tally
