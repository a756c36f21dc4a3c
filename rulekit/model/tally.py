"""A tally counts a table's rows by period, by rule and by the bins of each column.

It is all that monitoring needs of the rows. The tallies of a table's chunks add up, and a database
can compute one, so the table never has to fit in memory.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from rulekit.model.counts import Counts, add_up

ALL = "all"  # the name of the period that holds every row

# Monitoring and back-tests count by (no outcome, good, bad), since some loans have no outcome yet.
N_TALLIED_OUTCOMES = 3

Part = Literal["decider", "match", "score", "column", "no_amount"]


class Key(NamedTuple):
    """A key names one group of rows in a period. What `value` means depends on the `part`.

    - "decider": the position in `book.deciders` of the rule that decided the rows.
    - "match": the position in `book.rules` of a points rule that the rows match.
    - "score": the score of rows that a band decided.
    - "column": the position of one of the bins of `column`.
    - "no_amount": 0, for the rows whose amount could not be added.
    """

    period: str
    part: Part
    value: int
    column: str = ""


Tally = dict[Key, Counts]


def with_known_outcome(counts: Counts) -> Counts:
    """Turn counts of (no outcome, good, bad) into the usual (good, bad), without the money."""
    return Counts(
        rows=counts.rows[1:],
        weights=None if counts.weights is None else counts.weights[1:],
        squares=None if counts.squares is None else counts.squares[1:],
    )


def merged(tallies: Iterable[Tally]) -> Tally:
    total: Tally = {}
    for tally in tallies:
        for key, counts in tally.items():
            total[key] = add_up([total[key], counts]) if key in total else counts
    return total


def sum_over_periods(tally: Tally) -> Tally:
    """Add up the periods into a tally that has only the period of all rows."""
    return merged({key._replace(period=ALL): counts} for key, counts in tally.items())
