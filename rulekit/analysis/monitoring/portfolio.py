"""Counted loans are sorted here into months and segments, young and mature, booked and not."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.analysis.monitoring.counting import Counted
from rulekit.analysis.monitoring.significance import chance_of_spread
from rulekit.model.ages import Ages, month_numbers, require_present_ages
from rulekit.model.periods import NO_DATE, are_segments, united_groups
from rulekit.model.tally import ALL, DECIDER, Part

Groups = dict[str, np.ndarray]  # the columns of a frame of `Counted`

# A table holds only booked loans if it has less than this share of the declines that training
# leads one to expect. Without outcomes it may well be of applicants, so the bar is higher.
_MOST_DECLINES_BOOKED = 0.5
_MOST_DECLINES_IF_NO_OUTCOMES = 0.2
_CHANCE_OF_SO_FEW = 0.01
_NEARLY_ALL = 0.95  # of the outcomes that the oldest loans have


class Period(NamedTuple):
    """All the rows, a month or a segment. `months` and `segment` are positions in their lists."""

    name: str
    kind: Literal["all", "month", "segment"]
    months: range | None = None
    segment: int | None = None

    def rows(self, groups: Groups) -> Mask:
        rows: Mask = np.ones(len(groups["value"]), bool)
        if self.months is not None:
            rows &= (groups["month"] >= self.months.start) & (groups["month"] < self.months.stop)
        return rows if self.segment is None else rows & (groups["segment"] == self.segment)


class Portfolio:
    """The counted loans, with what is known of their dates and ages.

    `parts` has the columns of `Counted`'s frames as arrays, and `loans` is the part that has each
    loan once. Each part gains these columns:

    - `month` and `segment` are positions in `months` and `segments`. `age` is in months, or NaN.
    - `order` rises from the oldest loans to the youngest, by age or else by month.
    - `is_young` marks loans whose outcome is not settled. Their `outcome` is -1, whether good or
      bad so far, since counting young bads without young goods would overstate the bad rate.
      `so_far` is the outcome that the table gives.
    """

    def __init__(self, counted: Counted, ages: Ages, meanings: Mapping[str, str]) -> None:
        self.book, self.ages = counted.book, ages
        by = counted.loans.get("by", pd.Series([], dtype=object)).unique()
        self._segment_key = "by" if are_segments(by) else None
        self._month_key = "by" if len(by) and not self._segment_key else "booked_on"
        self.months = _names(counted.loans, self._month_key)
        self.segments = _names(counted.loans, self._segment_key)
        self.n_dated = len(set(self.months) - {NO_DATE})
        frames = {DECIDER: counted.loans, **counted.parts}
        self.parts = {part: self.with_ages(frame) for part, frame in frames.items()}
        self.loans = loans = self.parts[DECIDER]
        self.is_approved: Mask = loans["decision"] == "approve"
        finals = [meanings.get(label) for label in loans.get("actual", [""])]
        self._is_turned_down = (np.array(finals) == "decline") & (loans["so_far"] < 0)
        # One month in `by` may be the date of the extract, which says nothing of the ages.
        if dates := "booked_on" if ages.booked_on else "by" if self.n_dated > 1 else None:
            months = month_numbers(loans[dates], ages.booked_on)
            if ages.months_on_book:
                require_present_ages(loans["age"], months, loans["rows"], ages.months_on_book)

        self.young_from = self._first_open() if ages.mature is None else 1 - ages.mature
        for groups in self.parts.values():
            self.mark_young(groups)

        self.is_booked_only = self._lacks_declines(np.ones(len(self.is_approved), bool))
        # A date of booking is blank for the declined, so the months may lack them too.
        is_dated = loans["month"] < self.n_dated
        self.has_booked_months = self.is_booked_only or self._lacks_declines(is_dated)
        # Where declined applicants have an age too, it shows nothing about who got a loan.
        may_be_booked = ~np.isnan(loans["age"]) | (not ages.are_known)
        lacks_declines = self._lacks_declines(may_be_booked)
        self.age_shows_loan = ages.are_known and lacks_declines
        if self.book.has_decisions and not lacks_declines:
            may_be_booked &= self.is_approved
        self.is_booked: Mask = may_be_booked | (loans["so_far"] >= 0)

    @property
    def periods(self) -> Iterator[Period]:
        yield Period(ALL, "all")
        for index, name in enumerate(self.months):
            yield Period(name, "month", months=range(index, index + 1))
        for index, name in enumerate(self.segments):
            yield Period(name, "segment", segment=index)

    def halves(self, segment: Period, rows: Mask | bool = True) -> tuple[Period, Period] | None:
        """Cut a segment's months in two, with about as many of these rows in each half."""
        rows = rows & segment.rows(self.loans) & (self.loans["month"] < self.n_dated)
        weights = np.bincount(self.loans["month"][rows], self.loans["weights"][rows])
        if np.count_nonzero(weights) < 2:
            return None
        cut = int(abs(weights.cumsum()[:-1] - weights.sum() / 2).argmin()) + 1
        earlier, later = range(cut), range(cut, self.n_dated)
        return segment._replace(months=earlier), segment._replace(months=later)

    def sums(self, part: Part, period: Period, n_values: int, column: str = "weights") -> Floats:
        groups = self.parts[part]
        return sums_of(groups, period.rows(groups), n_values, column)

    def mark_young(self, groups: Groups) -> Groups:
        groups["is_young"] = groups["order"] >= self.young_from
        if self.ages.mature:
            groups["is_young"] |= np.isnan(groups["age"]) & (groups["so_far"] >= 0)
        groups["outcome"] = np.where(groups["is_young"], -1, groups["so_far"])
        return groups

    def with_ages(self, frame: pd.DataFrame) -> Groups:
        groups = {str(name): cells.to_numpy() for name, cells in frame.items()}
        groups["month"] = _positions(frame, self._month_key, self.months)
        groups["segment"] = _positions(frame, self._segment_key, self.segments)
        groups["age"] = groups.get("months_on_book", np.full(len(frame), np.nan))
        if self.ages.as_of is not None:
            groups["age"] = self.ages.since(month_numbers(groups["booked_on"], self.ages.booked_on))
        by_month = np.where(groups["month"] < self.n_dated, groups["month"], np.nan)
        groups["order"] = -groups["age"] if self.ages.are_known else by_month
        return groups | {"so_far": groups["outcome"]}

    def _first_open(self) -> float:
        """Find the `order` from which approvals lack outcomes that the oldest third of them have.

        A good loan is often given no outcome until it is repaid, while a bad one has it at once.
        """
        loans = self.loans
        rows = self.is_approved & ~np.isnan(loans["order"])
        orders, positions = np.unique(loans["order"][rows], return_inverse=True)
        if len(orders) < 2:
            return np.inf
        sizes = np.bincount(positions, loans["rows"][rows])
        known = np.bincount(positions, (loans["rows"] * (loans["so_far"] >= 0))[rows])
        n_oldest = np.searchsorted(sizes.cumsum(), sizes.sum() / 3) + 1
        usual = known[:n_oldest].sum() / max(sizes[:n_oldest].sum(), 1)
        least = _NEARLY_ALL * usual * sizes - 2 * np.sqrt(sizes * usual * (1 - usual))
        last_whole = np.flatnonzero(known >= least).max(initial=0)
        return float(np.append(orders, np.inf)[last_whole + 1])

    def _lacks_declines(self, rows: Mask) -> bool:
        """Tell whether these rows are loans that were booked, and not all who applied."""
        book, loans = self.book, self.loans
        weights, has_outcome = loans["weights"] * rows, loans["so_far"] >= 0
        approved = weights * self.is_approved
        if not approved.any() or weights @ self._is_turned_down:
            return False
        share_known = approved @ has_outcome / approved.sum()
        for others in (rows & ~self.is_approved, rows & (loans["decision"] == "decline")):
            if_booked = share_known * (loans["rows"] @ others)
            if loans["rows"] @ (others & has_outcome) < if_booked / 2 - np.sqrt(if_booked):
                return False  # applicants who got no loan are here
        most = _MOST_DECLINES_BOOKED if share_known else _MOST_DECLINES_IF_NO_OUTCOMES
        train = book.samples[book.main_sample]
        decisions = np.array([rule.decision for rule in book.deciders])
        then = np.array([train.by_rule[rule.id].weight for rule in book.deciders], float)
        then *= train.total.effective_size / then.sum()
        now = np.bincount(loans["value"], weights, len(decisions))
        now = now * weights.sum() / (loans["squares"] @ rows)
        for is_missing in (decisions == "decline", decisions != "approve"):
            sides = np.array([is_missing, decisions == "approve"])
            before, after = sides @ then, sides @ now
            are_few = after[0] * before[1] < most * before[0] * after[1]
            if are_few and chance_of_spread(before, after) < _CHANCE_OF_SO_FEW:
                return True
        return False


def sums_of(groups: Groups, rows: Mask, n_values: int, column: str = "weights") -> Floats:
    """Add up a column by value and outcome. The shape is (n_values, 3): none, good and bad."""
    cells = groups["value"][rows] * 3 + groups["outcome"][rows] + 1
    return np.bincount(cells, groups[column][rows], n_values * 3).reshape(-1, 3).astype(float)


def _names(frame: pd.DataFrame, key: str | None) -> list[str]:
    return list(united_groups(frame[key].unique(), key)) if key and key in frame else []


def _positions(frame: pd.DataFrame, key: str | None, names: list[str]) -> Indices:
    if not names:
        return np.zeros(len(frame), np.intp)
    return pd.Index(names).get_indexer(pd.Index(frame[key]))
