"""The counts that a database or Spark sends back, as the tallies and samples of a local table."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import Indices
from rulekit.analysis.measures.periods import rows_by_month
from rulekit.analysis.measures.tally import ALL, Key, Tally, merged
from rulekit.counts import Counts, Sample, add_up
from rulekit.errors import RulekitError
from rulekit.io.database.counting import count_remotely
from rulekit.io.database.tables import Remote
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import RuleBook


def tally_remote(book: RuleBook, remote: Remote, by: str | None) -> Tally:
    """For `monitor`."""
    step("Counting the rows where they are")
    groups = count_remotely(book, remote, by, bins=True)
    outcomes = _outcomes(book, groups) + 1 if book.has_bad_rates else np.zeros(len(groups), int)
    return _tally(book, remote, groups, by, outcomes, 3, None)


def remote_samples(book: RuleBook, remote: Remote, by: str | None) -> dict[str, Sample]:
    """For `evaluate`: all the rows, and those of each month. Empty if no row has an outcome."""
    step("Counting the rows where they are")
    groups, target = count_remotely(book, remote, by, bins=False), book.schema.target
    outcomes = _outcomes(book, groups) if target.is_observed else np.zeros(len(groups), int)
    known, exposure = outcomes >= 0, book.schema.exposure
    tally = _tally(book, remote, groups[known], by, outcomes[known], target.n_counted, exposure)
    left_out = groups[~known & (groups["part"] == "decider")]
    no_outcome = left_out["rows"].groupby(_periods(left_out, by)).sum()
    no_outcome[ALL] = left_out["rows"].sum()
    tally |= merged({key._replace(period=ALL): each} for key, each in tally.items())
    return {
        period: _sample(book, tally, period, int(no_outcome.get(period, 0)))
        for period in sorted({key.period for key in tally})
    }


def _outcomes(book: RuleBook, groups: pd.DataFrame) -> Indices:
    return book.schema.target.read(groups["outcome"].rename(book.schema.target.name))


def _periods(groups: pd.DataFrame, by: str | None) -> np.ndarray:
    periods = np.full(len(groups), ALL, object)
    if by and len(groups):
        for month, rows in rows_by_month(groups["date"].to_frame(by), by).items():
            periods[rows] = month
    return periods


def _tally(
    book: RuleBook,
    remote: Remote,
    groups: pd.DataFrame,
    by: str | None,
    outcomes: Indices,
    n_outcomes: int,
    exposure: str | None,
) -> Tally:
    schema = book.schema
    has_weights, has_amounts = (name in remote.columns for name in (schema.weight, exposure))
    for name, flaw in ((schema.weight, "no_weight"), (exposure, "no_amount")):
        if name in remote.columns and (n := int(groups[flaw][groups["part"] == "decider"].sum())):
            raise RulekitError(
                f'Column "{name}" must be a number from zero up in every row, and is not in {n:,}.'
            )
    wanted = (True, has_weights, has_weights and not schema.weights_are_counts, has_amounts)
    parts = []
    for group, period, outcome in zip(
        groups.to_dict("records"), _periods(groups, by), outcomes, strict=True
    ):
        sums = (int(group["rows"]), *(float(group[n]) for n in ("weight", "squares", "amount")))
        spread = [
            tuple(total * (at == int(outcome)) for at in range(n_outcomes)) if is_wanted else None
            for total, is_wanted in zip(sums, wanted, strict=True)
        ]
        key = Key(period, group["part"], int(group["value"]), group["column"])
        parts.append({key: Counts(*spread)})  # type: ignore[arg-type]
    return merged(parts)


def _sample(book: RuleBook, tally: Tally, period: str, no_outcome: int) -> Sample:
    found: dict[str, dict[int, Counts]] = defaultdict(dict)
    for key, counts in tally.items():
        if key.period == period:
            found[key.part][key.value] = counts
    total = add_up(found["decider"].values())
    nobody = Counts(*(each and tuple(0 * n for n in each) for each in vars(total).values()))
    by_rule = {r.id: found["decider"].get(at, nobody) for at, r in enumerate(book.deciders)}
    if kind_of(book).has_score:
        by_rule |= {r.id: found["match"].get(at, nobody) for at, r in enumerate(book.rules)}
    kept = [(book.deciders[at].risk, counts) for at, counts in found["kept_rule"].items()]
    if kind_of(book).has_score:
        kept += [(float(scale_of(book).risk(at)), each) for at, each in found["kept_score"].items()]
    return Sample(
        total,
        {rule.id: by_rule[rule.id] for rule in book.all_rules},
        no_outcome,
        by_score=tuple(sorted(found["score"].items())),
        overridden=_by_risk(kept),
    )


def _by_risk(kept: Iterable[tuple[float | None, Counts]]) -> tuple[tuple[float, Counts], ...]:
    """A band has no risk of its own: its rows are there again by their score."""
    groups = defaultdict(list)
    for risk, counts in kept:
        if risk is not None:
            groups[risk].append(counts)
    return tuple((risk, add_up(groups[risk])) for risk in sorted(groups))
