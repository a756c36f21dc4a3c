"""This module turns the counts that a database or Spark returns into tallies and samples.

They are the same as a table in memory would give. Below, `groups` is the DataFrame from
`count_remotely`, which has the sums for each part, value, date and outcome.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Indices
from rulekit.analysis.measures.periods import rows_by_group
from rulekit.analysis.measures.tally import (
    ALL,
    N_MONITORED_OUTCOMES,
    Key,
    Part,
    Tally,
    merged,
    sum_over_periods,
)
from rulekit.counts import Counts, Sample, add_up
from rulekit.errors import RulekitError
from rulekit.io.database.counting import count_remotely
from rulekit.io.database.tables import Remote
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import RuleBook

_Number = TypeVar("_Number", int, float)


def tally_remote(book: RuleBook, remote: Remote, by: str | None) -> Tally:
    """Count a remote table for `monitor`, as `tally_table` counts one in memory."""
    step("Counting the rows where they are")
    groups = count_remotely(book, remote, by, bins=True)
    outcomes: Indices = np.zeros(len(groups), int)
    if book.has_bad_rates:
        outcomes = _read_outcomes(book, groups) + 1
    return _to_tally(
        book, remote, groups, by, outcomes=outcomes, n_outcomes=N_MONITORED_OUTCOMES, exposure=None
    )


def remote_samples(book: RuleBook, remote: Remote, by: str | None) -> dict[str, Sample]:
    """Count a remote table for `evaluate`: one sample of all its rows, and one for each month.

    The result is empty if no row has an outcome.
    """
    step("Counting the rows where they are")
    groups, target = count_remotely(book, remote, by, bins=False), book.schema.target
    outcomes = _read_outcomes(book, groups) if target.is_observed else np.zeros(len(groups), int)
    has_outcome = outcomes >= 0
    tally = _to_tally(
        book,
        remote,
        groups[has_outcome],
        by,
        outcomes=outcomes[has_outcome],
        n_outcomes=target.n_counted,
        exposure=book.schema.exposure,
    )
    tally |= sum_over_periods(tally)

    # Every row has exactly one decider, so that part counts each row once.
    left_out = groups[~has_outcome & (groups["part"] == "decider")]
    n_left_out = left_out["rows"].groupby(_read_periods(left_out, by)).sum()
    n_left_out[ALL] = left_out["rows"].sum()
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
    exposure: str | None,
) -> Tally:
    """Gather the groups into a tally. `outcomes` has the position of each group's outcome."""
    schema = book.schema
    has_weights, has_amounts = schema.weight in remote.columns, exposure in remote.columns
    has_squares = has_weights and not schema.weights_are_counts
    deciders = groups[groups["part"] == "decider"]
    if has_weights:
        require_numbers(schema.weight, deciders["no_weight"])
    if has_amounts:
        require_numbers(exposure, deciders["no_amount"])

    tallies = []
    periods = _read_periods(groups, by)
    for group, period, outcome in zip(groups.to_dict("records"), periods, outcomes, strict=True):
        weights = _by_outcome(float(group["weight"]), outcome, n_outcomes)
        squares = _by_outcome(float(group["squares"]), outcome, n_outcomes)
        amounts = _by_outcome(float(group["amount"]), outcome, n_outcomes)
        counts = Counts(
            rows=_by_outcome(int(group["rows"]), outcome, n_outcomes),
            weights=weights if has_weights else None,
            squares=squares if has_squares else None,
            amounts=amounts if has_amounts else None,
        )
        tallies.append({Key(period, group["part"], int(group["value"]), group["column"]): counts})
    return merged(tallies)


def require_numbers(column: str | None, invalid_counts: pd.Series) -> None:
    """Raise if any cell of `column` could not be summed. `invalid_counts` counts those."""
    n_invalid = int(invalid_counts.sum())
    if n_invalid:
        raise RulekitError(
            f'Column "{column}" must be a number from zero up in every row, and is not in '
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
    no_rows = _zeros_like(total)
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
        overridden=_overridden_by_risk(book, by_part["kept_rule"], by_part["kept_score"]),
    )


def _zeros_like(counts: Counts) -> Counts:
    zeros = (0.0,) * len(counts.rows)
    return Counts(
        rows=(0,) * len(counts.rows),
        weights=None if counts.weights is None else zeros,
        squares=None if counts.squares is None else zeros,
        amounts=None if counts.amounts is None else zeros,
    )


def _overridden_by_risk(
    book: RuleBook, by_decider: Mapping[int, Counts], by_score: Mapping[int, Counts]
) -> tuple[tuple[float, Counts], ...]:
    """Group the overridden rows by the risk of the decider or score that they would have had."""
    by_risk = defaultdict(list)
    for index, counts in by_decider.items():
        risk = book.deciders[index].risk
        if risk is not None:  # a band has no risk, and its rows come again in by_score
            by_risk[risk].append(counts)
    for score, counts in by_score.items():
        by_risk[float(scale_of(book).risk(score))].append(counts)
    return tuple((risk, add_up(by_risk[risk])) for risk in sorted(by_risk))
