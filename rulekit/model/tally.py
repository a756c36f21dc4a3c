"""Loans are counted here, by outcome. Every figure of a report follows from such counts.

A `Ledger` lists rows, each with an outcome and with what it adds to the sums. In memory a row is
one loan. From a database it is a group of like loans, which the engine has already added up. Both
are counted by the same code, so they give the same figures.

Some loans have no outcome yet, so the `Counts` of a ledger have an extra first entry for them, as
in (no outcome, good, bad). `with_known_outcome` drops that entry.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.model.counts import Counts, Money, add_up

ALL = "all"  # the name of the month or segment that holds every row

Rows = Indices | Mask | slice

# A part is one way to sort the loans, each of which gets a whole number as its value.
Part = tuple[Literal["decider", "score", "match", "bin"], str]
DECIDER: Part = ("decider", "")  # the position of the loan's rule in `book.deciders`
SCORE: Part = ("score", "")  # the score of a loan that a band decides
# ("match", id) is 1 if the loan matches that points rule, and ("bin", name) is its bin of a column.


@dataclass(frozen=True)
class Tally:
    """The counts of some loans, for each part and each of its values. Tallies add up."""

    parts: Mapping[Part, Mapping[int, Counts]]
    no_loans: Counts

    @classmethod
    def sum_of(cls, tallies: Iterable[Self]) -> Self:
        tallies = list(tallies)
        parts: dict[Part, dict[int, Counts]] = {}
        for tally in tallies:
            for part, by_value in tally.parts.items():
                sums = parts.setdefault(part, {})
                for value, counts in by_value.items():
                    sums[value] = add_up([sums[value], counts]) if value in sums else counts
        return cls(parts, add_up(tally.no_loans for tally in tallies))

    def counts(self, part: Part, value: int) -> Counts:
        return self.parts.get(part, {}).get(value, self.no_loans)

    @cached_property
    def total(self) -> Counts:
        """Every loan has exactly one deciding rule, so that part counts each loan once."""
        return add_up([self.no_loans, *self.parts[DECIDER].values()])


@dataclass(frozen=True)
class Ledger:
    """Rows to be counted. Every array has shape (n_rows,).

    `outcomes` are positions under `n_outcomes`, or -1 for none. `sums` has what each row adds to
    a field of `Counts`, by the field's name. Unless "rows" is among them, a row is one loan.
    """

    outcomes: Indices
    n_outcomes: int = 2
    sums: Mapping[str, Floats] = field(default_factory=dict)
    lacks_amount: Mask | None = None

    @classmethod
    def of_loans(
        cls,
        outcomes: Indices,
        n_outcomes: int = 2,
        weights: Floats | None = None,
        weights_are_counts: bool = False,
        money: Money | None = None,
    ) -> Self:
        sums = {}
        if weights is not None:
            sums["weights"] = weights
            if not weights_are_counts:
                sums["squares"] = weights**2
        if money is None:
            return cls(outcomes, n_outcomes, sums)
        for name, amounts in (("amounts", money.lent), ("losses", money.lost)):
            if amounts is not None:
                sums[name] = amounts if weights is None else amounts * weights
        return cls(outcomes, n_outcomes, sums, money.is_missing)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each row. Without a column of weights, it is the row's number of loans."""
        if "weights" in self.sums:
            return self.sums["weights"]
        return self.sums.get("rows", np.ones(len(self.outcomes), int))

    @property
    def squares(self) -> Floats:
        """Each row's sum of squared weights. Without one, its weight is its number of loans."""
        return self.sums.get("squares", self.weights)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            outcomes=self.outcomes[rows],
            sums={name: values[rows] for name, values in self.sums.items()},
            lacks_amount=None if self.lacks_amount is None else self.lacks_amount[rows],
        )

    def count(self, rows: Rows = slice(None)) -> Counts:
        """Count some of the rows, or all of them, as one group."""
        return self.take(rows).count_each(0, n_groups=1)[0]

    def count_each(self, groups: Indices | Mask | int, n_groups: int) -> list[Counts]:
        """Count each group. `groups` has each row's, from 0 to `n_groups` - 1."""
        # Each row falls in one cell of a table of groups by outcomes.
        shape = (n_groups, self.n_outcomes + 1)
        cells = np.asarray(groups, np.intp) * shape[1] + self.outcomes + 1
        tables = {}
        for name, values in {"rows": None, **self.sums}.items():
            table = np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)
            tables[name] = table.astype(int if name == "rows" else float).tolist()
        return [
            Counts(**{name: tuple(table[group]) for name, table in tables.items()})
            for group in range(n_groups)
        ]

    def count_by(self, values: np.ndarray) -> dict[int, Counts]:
        """Count the rows of each value: positions from 0 up, or floats with NaN for "no value"."""
        if values.dtype.kind != "f":
            return dict(enumerate(self.count_each(values, int(values.max(initial=0)) + 1)))
        positions, distinct = pd.factorize(values)  # the position of NaN is -1
        _no_value, *counted = self.count_each(positions + 1, len(distinct) + 1)
        return dict(zip(map(int, distinct), counted, strict=True))

    def summed_by(self, groups: Indices) -> tuple[Indices, Self]:
        """Add up the rows of each group and outcome. Give the sums' groups and their ledger."""
        width = self.n_outcomes + 1
        cells = np.asarray(groups, np.intp) * width + self.outcomes + 1
        columns = {"rows": None, **self.sums}
        sums = {name: np.bincount(cells, values) for name, values in columns.items()}
        filled = np.flatnonzero(sums["rows"])
        kept = {name: values[filled].astype(float) for name, values in sums.items()}
        return filled // width, type(self)(filled % width - 1, self.n_outcomes, kept)

    def tally(self, parts: Mapping[Part, np.ndarray], rows: Rows = slice(None)) -> Tally:
        """Count some of the rows, or all of them. `parts` has every row's value in each part."""
        taken = self.take(rows)
        counted = {part: taken.count_by(values[rows]) for part, values in parts.items()}
        return Tally(counted, no_loans=self.count(slice(0)))


def with_known_outcome(counts: Counts) -> Counts:
    """Leave the loans with no outcome out of a ledger's counts."""
    return Counts(**{name: sums[1:] for name, sums in vars(counts).items() if sums})


def count_groups(
    groups: Indices | Mask,
    n_groups: int,
    outcomes: Indices,
    n_outcomes: int,
    weights: Floats | None = None,
    weights_are_counts: bool = False,
) -> list[Counts]:
    """Count the loans of each group by outcome, and leave out those whose outcome is -1."""
    ledger = Ledger.of_loans(outcomes, n_outcomes, weights, weights_are_counts)
    return [with_known_outcome(counts) for counts in ledger.count_each(groups, n_groups)]
