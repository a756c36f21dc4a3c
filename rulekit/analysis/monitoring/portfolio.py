"""Loans are counted here in one pass, wherever they are. All of `monitor` works from the result.

The counts are then sorted into months and segments, young and mature, booked and not.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import (
    Floats,
    Indices,
    Mask,
    as_labels,
    as_pandas,
    named_columns,
    require_columns,
)
from rulekit.analysis.decided import read_ledger
from rulekit.analysis.monitoring.significance import chance_of_spread
from rulekit.database.counting import group_remote
from rulekit.database.tables import as_remote
from rulekit.errors import RulekitError
from rulekit.model.ages import Ages, month_numbers, read_months, require_present_ages
from rulekit.model.counts import Counts
from rulekit.model.periods import (
    NO_DATE,
    NO_SEGMENT,
    are_segments,
    refuse_too_many,
    rows_by_group,
    united_groups,
)
from rulekit.model.tally import ALL, DECIDER, Ledger, Part
from rulekit.scoring.counting import decision_parts
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook

# Groups of like loans, a row for each, in a frame for each part. The columns are the keys, the
# part's `value`, and the `outcome`: 1 for bad, 0 for good and -1 for none. The rest are sums:
# `rows`, `weights`, `squares`, and with money `amounts`, `losses` and the rows with `no_amount`.
# The part `DECIDER` has each loan once, and also names its `rule` and `decision`.
Counted = dict[Part, pd.DataFrame]

_SUMS = ("rows", "weights", "squares", "amounts", "losses")
Groups = dict[str, np.ndarray]  # the columns of a frame of `Counted`

# A table holds only booked loans if it has less than this share of the declines that training
# leads one to expect. Without outcomes it may well be of applicants, so the bar is higher.
_MOST_DECLINES_BOOKED = 0.5
_MOST_DECLINES_IF_NO_OUTCOMES = 0.2
_CHANCE_OF_SO_FEW = 0.01
_NEARLY_ALL = 0.95  # of the outcomes that the oldest loans have


class Key(NamedTuple):
    """A column to count by, and how to read it.

    A "level" is text, with `NO_SEGMENT` for a blank. A "period" is a month such as "2025-01", or a
    segment if the column holds no dates. "months" is a whole number, or NaN for a blank.
    """

    column: str
    kind: Literal["level", "period", "months"]


def count_loans(
    books: Sequence[RuleBook],
    data: Any,
    keys: Mapping[str, Key],
    inspect: Callable[[pd.DataFrame], None] | None = None,
) -> list[Counted]:
    """Count loans under each book, by deciding rule, outcome and the `keys`, named by keyword.

    `data` is a DataFrame, an iterable of them, a Spark DataFrame or a `DatabaseTable`. `inspect`
    sees each table that passes through memory.
    """
    if remote := as_remote(data):
        for keyword, key in keys.items():
            require_columns([key.column], remote.columns, f"for `{keyword}=`")
        months = {key.column: key.kind == "period" for key in keys.values()}
        sums = [[_summed(*group_remote(book, remote, months), keys)] for book in books]
    else:
        sums = [[] for _book in books]
        for table in map(as_pandas, data if isinstance(data, Iterator | list | tuple) else [data]):
            for book, own in zip(books, sums, strict=True):
                parts = decision_parts(book, decide(book.plan, table))
                columns = book.schema.series_of(table)
                for name in book.profiles.keys() & book.tested_columns:
                    parts["bin", name] = book.profiles[name].bins(book.schema[name], columns[name])
                own.append(_summed(parts, table, read_ledger(book.schema, table), keys))
            if inspect:
                inspect(table)
    return [_counted(book, own, keys) for book, own in zip(books, sums, strict=True)]


def _counted(book: RuleBook, sums: list[Counted], keys: Mapping[str, Key]) -> Counted:
    if not any(each[DECIDER]["weights"].any() for each in sums):
        raise RulekitError("There are no rows to monitor.")

    frames = {part: pd.concat([each[part] for each in sums]) for part in sums[0]}
    if len(sums) > 1:
        by = [*keys, "value", "outcome"]
        frames = {p: f.groupby(by, as_index=False, dropna=False).sum() for p, f in frames.items()}
    for keyword, key in keys.items():
        if key.kind == "period":
            names = united_groups(frames[DECIDER][keyword].unique(), key.column)
            for frame in frames.values():
                frame[keyword] = frame[keyword].map(names)
    loans = frames[DECIDER]
    loans["rule"] = np.array([rule.id for rule in book.deciders])[loans["value"]]
    loans["decision"] = np.array([rule.decision for rule in book.deciders])[loans["value"]]
    return frames


def counts_of(groups: Groups | pd.DataFrame, rows: Any = slice(None)) -> Counts:
    """Add up some rows of a part, as (no outcome, good, bad)."""
    sums = {name: np.asarray(groups[name], float) for name in _SUMS if name in groups}
    return Ledger(np.asarray(groups["outcome"]), 2, sums).count(rows)


def _summed(
    parts: Mapping[Part, np.ndarray], table: pd.DataFrame, ledger: Ledger, keys: Mapping[str, Key]
) -> Counted:
    """Add up one table's rows by each part. A row whose value is NaN is not in that part."""
    group: Indices = np.zeros(len(table), np.intp)
    labels: dict[str, np.ndarray] = {}  # each key's value in each group
    for keyword, key in keys.items():
        require_columns([key.column], named_columns(table), f"for `{keyword}=`")
        codes, names = _read_key(table, key)
        group, pairs = pd.factorize(group * len(names) + codes)
        labels = {name: values[pairs // len(names)] for name, values in labels.items()}
        labels[keyword] = names[pairs % len(names)]

    sums: dict[str, Any] = dict(ledger.sums)
    if ledger.lacks_amount is not None:
        sums["no_amount"] = ledger.lacks_amount * sums.get("rows", 1)
    if "arm" in keys and "amounts" in sums and "amount_squares" not in sums:
        n_loans = 1 if "squares" in sums else np.where(ledger.weights > 0, ledger.weights, 1)
        sums["amount_squares"] = sums["amounts"] ** 2 / n_loans  # for the intervals of money
    frames = {}
    for part, values in parts.items():
        codes, distinct = pd.factorize(values)
        width = len(distinct) + 1  # the code of NaN is -1
        cells, summed = Ledger(ledger.outcomes, 2, sums).summed_by(group * width + codes + 1)
        is_in_part = cells % width > 0
        cells, summed = cells[is_in_part], summed.take(is_in_part)
        columns: dict[str, Any] = {name: each[cells // width] for name, each in labels.items()}
        columns |= {"value": distinct[cells % width - 1].astype(int), "outcome": summed.outcomes}
        columns.update(summed.sums, weights=summed.weights)
        if "squares" not in columns:  # each unit of weight is one loan
            columns.update(squares=summed.weights, rows=np.ceil(summed.weights.round(6)))
        frames[part] = pd.DataFrame(columns)
    return frames


def _read_key(table: pd.DataFrame, key: Key) -> tuple[Indices, np.ndarray]:
    """Give each row's position among the key's values, and those values."""
    cells = named_columns(table)[key.column]
    if key.kind == "months":
        return pd.factorize(read_months(cells), use_na_sentinel=False)
    if key.kind == "level":
        labels = as_labels(cells)
        refuse_too_many(len(np.unique(labels.codes[~labels.blank])), key.column)
        names = np.array([*labels.spellings, NO_SEGMENT], object)
        return labels.codes.astype(np.intp) % len(names), names
    groups, codes = rows_by_group(table, key.column), np.zeros(len(table), np.intp)
    for code, rows in enumerate(groups.values()):
        codes[rows] = code
    return codes, np.array(list(groups), object)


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

    def __init__(
        self, book: RuleBook, counted: Counted, ages: Ages, meanings: Mapping[str, str]
    ) -> None:
        self.book, self.ages = book, ages
        by = counted[DECIDER].get("by", pd.Series([], dtype=object)).unique()
        self._segment_key = "by" if are_segments(by) else None
        self._month_key = "by" if len(by) and not self._segment_key else "booked_on"
        self.months = _names(counted[DECIDER], self._month_key)
        self.segments = _names(counted[DECIDER], self._segment_key)
        self.n_dated = len(set(self.months) - {NO_DATE})
        self.parts = {part: self.with_ages(frame) for part, frame in counted.items()}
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

    def by_rule(self, period: Period, column: str = "weights") -> Floats:
        """Give `sums` for each of `book.all_rules`. A points rule has the loans that it matches."""
        ids = [rule.id for rule in self.book.deciders]
        sums = dict(zip(ids, self.sums(DECIDER, period, len(ids), column), strict=True))
        for part in self.parts:
            if part[0] == "match":
                sums[part[1]] = self.sums(part, period, 2, column)[1]
        return np.array([sums[rule.id] for rule in self.book.all_rules])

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
