"""This module turns the counts that a database or Spark returns into tallies and samples.

They are the same as a table in memory would give. Below, `groups` is the DataFrame from
`count_remotely`, which has the sums for each part, value, date and outcome.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import TypeVar

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.book.kinds import kind_of
from rulekit.database.counting import count_remotely
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.io.tables.periods import rows_by_group
from rulekit.model.counts import Counts, Sample, add_up
from rulekit.model.schema import Schema
from rulekit.model.tally import (
    ALL,
    N_TALLIED_OUTCOMES,
    Key,
    Part,
    Tally,
    merged,
    sum_over_periods,
)
from rulekit.scoring.rule_book import RuleBook

_Number = TypeVar("_Number", int, float)


def tally_remote(book: RuleBook, remote: Remote, by: str | None) -> Tally:
    """Count a remote table for `monitor`, as `tally_table` counts one in memory."""
    step("Counting the rows where they are")
    groups = count_remotely(book, remote, by, bins=True)
    outcomes: Indices = np.zeros(len(groups), int)
    if book.has_bad_rates:
        outcomes = _read_outcomes(book, groups) + 1
    tally = _to_tally(book, remote, groups, by, outcomes=outcomes, n_outcomes=N_TALLIED_OUTCOMES)
    is_bad = outcomes == N_TALLIED_OUTCOMES - 1
    n_missing = np.maximum(groups["no_amount"], groups["no_loss"] * is_bad)
    if total := int(n_missing[groups["part"] == "decider"].sum()):
        tally[Key(ALL, "no_amount", 0)] = Counts((total, 0, 0))
    return tally


def remote_samples(book: RuleBook, remote: Remote, by: str | None) -> dict[str, Sample]:
    """Count a remote table for `evaluate`: one sample of all its rows, and one for each month.

    The result is empty if no row has an outcome.
    """
    step("Counting the rows where they are")
    groups, target = count_remotely(book, remote, by, bins=False), book.schema.target
    outcomes = _read_outcomes(book, groups) if target.is_observed else np.zeros(len(groups), int)
    has_outcome = outcomes >= 0
    # Every row has exactly one decider, so that part counts each row once.
    is_once = groups["part"] == "decider"
    require_numbers(book.schema.exposure, groups["no_amount"][is_once & has_outcome])
    require_numbers(
        book.schema.loss_column, groups["no_loss"][is_once & (outcomes == 1)], "bad loan"
    )
    tally = _to_tally(
        book,
        remote,
        groups[has_outcome],
        by,
        outcomes=outcomes[has_outcome],
        n_outcomes=target.n_counted,
    )
    tally |= sum_over_periods(tally)

    left_out = groups[is_once & ~has_outcome]
    are_counted = book.schema.weights_are_counts and book.schema.weight in remote.columns
    loans = left_out["weight" if are_counted else "rows"]
    n_left_out = loans.groupby(_read_periods(left_out, by)).sum()
    n_left_out[ALL] = loans.sum()
    return {
        period: _to_sample(book, tally, period, no_outcome=int(n_left_out.get(period, 0)))
        for period in sorted({key.period for key in tally})
    }


def _read_outcomes(book: RuleBook, groups: pd.DataFrame) -> Indices:
    return book.schema.target.read(groups["outcome"].rename(book.schema.target.name))


def _read_periods(groups: pd.DataFrame, by: str | None) -> np.ndarray:
    periods = np.full(len(groups), ALL, object)
    if by and len(groups):
        for month, rows in rows_by_group(groups["date"].to_frame(by), by).items():
            periods[rows] = month
    return periods


def _to_tally(
    book: RuleBook,
    remote: Remote,
    groups: pd.DataFrame,
    by: str | None,
    *,
    outcomes: Indices,
    n_outcomes: int,
) -> Tally:
    """Gather the groups into a tally. `outcomes` has the position of each group's outcome."""
    schema = book.schema
    if schema.weight in remote.columns:
        require_numbers(schema.weight, groups["no_weight"][groups["part"] == "decider"])
    sums = sums_by_field(schema, remote.columns, groups, is_bad=outcomes == n_outcomes - 1)
    tallies = []
    periods = _read_periods(groups, by)
    for index, group in enumerate(groups.to_dict("records")):
        outcome = outcomes[index]
        counts = Counts(
            _by_outcome(int(group["rows"]), outcome, n_outcomes),
            **{
                field: _by_outcome(float(values[index]), outcome, n_outcomes)
                for field, values in sums.items()
            },
        )
        key = Key(periods[index], group["part"], int(group["value"]), group["column"])
        tallies.append({key: counts})
    return merged(tallies)


def sums_by_field(
    schema: Schema, present: Collection[str], groups: pd.DataFrame, is_bad: Mask
) -> dict[str, Floats]:
    """Give each group's sums under their names in `Counts`, for the columns that are `present`."""

    def sums_of(name: str) -> Floats:
        totals: Floats = groups[name].to_numpy(float)
        return np.nan_to_num(totals)  # SQL's sum of only NULLs is NULL

    sums = {}
    if schema.weight in present:
        sums["weights"] = sums_of("weight")
        if not schema.weights_are_counts:
            sums["squares"] = sums_of("squares")
    if schema.exposure in present:
        sums["amounts"] = sums_of("amount")
        if schema.loss_rate is not None:
            sums["losses"] = sums["amounts"] * schema.loss_rate * is_bad
        elif schema.loss_column in present:
            sums["losses"] = sums_of("loss") * is_bad
    return sums


def require_numbers(column: str | None, invalid_counts: pd.Series, each: str = "row") -> None:
    """Raise if any cell of `column` could not be summed. `invalid_counts` counts those."""
    n_invalid = int(invalid_counts.sum())
    if n_invalid:
        raise RulekitError(
            f'Column "{column}" must be a number from zero up in every {each}, and is not in '
            f"{n_invalid:,}."
        )


def _by_outcome(total: _Number, outcome: int, n_outcomes: int) -> tuple[_Number, ...]:
    """Put `total` at the position of its outcome, among zeros of the same type."""
    sums = [type(total)(0)] * n_outcomes
    sums[outcome] = total
    return tuple(sums)


def _to_sample(book: RuleBook, tally: Tally, period: str, no_outcome: int) -> Sample:
    by_part: dict[Part, dict[int, Counts]] = defaultdict(dict)
    for key, counts in tally.items():
        if key.period == period:
            by_part[key.part][key.value] = counts
    total = add_up(by_part["decider"].values())
    no_rows = total.emptied()
    by_rule = {}
    for index, rule in enumerate(book.deciders):
        by_rule[rule.id] = by_part["decider"].get(index, no_rows)
    if kind_of(book).has_score:
        for index, rule in enumerate(book.rules):
            by_rule[rule.id] = by_part["match"].get(index, no_rows)
    return Sample(
        total=total,
        by_rule={rule.id: by_rule[rule.id] for rule in book.all_rules},
        no_outcome=no_outcome,
        by_score=tuple(sorted(by_part["score"].items())),
    )
