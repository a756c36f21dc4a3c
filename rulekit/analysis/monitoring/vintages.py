"""A cohort is the approvals that were booked in one month. Each is judged by earlier cohorts.

Every loan of a cohort counts, and is good unless it has gone bad. Without `months_to_bad`, the
earlier cohorts' bad rate at the same age is unknown. Their rate today stands in, since it can only
be higher.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rulekit._utils.values import Mask
from rulekit.analysis.monitoring.bad_rates import Rates, Row, compare
from rulekit.analysis.monitoring.portfolio import Portfolio
from rulekit.errors import RulekitError


class Vintages:
    def __init__(self, portfolio: Portfolio) -> None:
        self._loans = loans = portfolio.loans
        self._n_deciders = len(portfolio.book.deciders)
        self._is_bad = loans["so_far"] == 1
        self._bad_at = loans.get("months_to_bad", np.zeros(len(self._is_bad)))
        if n_blank := int(loans["rows"] @ (self._is_bad & np.isnan(self._bad_at))):
            raise RulekitError(
                f"The column of `months_to_bad=` is blank for {n_blank:,} bad loans. Fill it in, "
                "or leave that keyword out."
            )
        # A cohort with no outcome at all has not been reported on, and is no standard for others.
        rows = portfolio.is_approved & ~np.isnan(loans["age"]) & (loans["weights"] > 0)
        self._ages = np.unique(loans["age"][rows & (loans["so_far"] >= 0)])[::-1].astype(int)
        self._rows = rows & np.isin(loans["age"], self._ages)
        self._mature = portfolio.ages.mature

    def cohort_rows(self) -> Iterator[Row]:
        """Compare each cohort, from the oldest on, and then the young ones together."""
        ages, pairs, rows = self._loans["age"], {}, {}
        for age in self._ages:
            own = self._rows & (ages == age)
            now, before = self._rates(own, age), self._rates(self._rows & (ages > age), age)
            pairs[age] = now, before
            rows[age] = int(self._loans["rows"] @ own)
            row = {"kind": "cohort", "period": self._name(age), "age": age, "loans": rows[age]}
            rate = np.nansum(now.rates * now.weights) / now.weights.sum()
            yield row | compare(now, before) | ({} if before.weights.any() else {"bad_rate": rate})
        # Each cohort's difference from all before it is independent of the others', so they add up.
        later = self._ages[1:]
        young = later[later < self._mature] if self._mature else later[len(later) // 2 :]
        if len(young) > 1:
            sides = zip(*(pairs[age] for age in young), strict=True)
            now, before = (Rates(*np.hstack(side)) for side in sides)
            row = {"kind": "cohorts", "period": "", "age": young[0]}
            yield row | {"loans": sum(rows[age] for age in young)} | compare(now, before)

    def curves(self) -> pd.DataFrame:
        """Give the share of each `cohort` that was bad at each `age`, as far as that is known."""
        loans, points = self._loans, []
        for age in self._ages:
            own = self._rows & (loans["age"] == age)
            weights, bads = loans["weights"][own], self._is_bad[own]
            for at in range(age + 1) if "months_to_bad" in loans else [age]:
                rate = weights @ (bads & (self._bad_at[own] <= at)) / weights.sum()
                points.append((self._name(age), at, rate))
        return pd.DataFrame(points, columns=["cohort", "age", "bad_rate"])

    def _rates(self, rows: Mask, age: int) -> Rates:
        outcomes = (self._is_bad & (self._bad_at <= age)).astype(int)
        return Rates.of(self._loans | {"outcome": outcomes}, rows, self._n_deciders)

    def _name(self, age: int) -> str:
        """Name a cohort by its month of booking, or else by its age."""
        loans = self._loans
        if "months_on_book" in loans:
            return str(age)
        return str(loans["booked_on"][(loans["age"] == age).argmax()])
