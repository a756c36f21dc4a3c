"""This module says how old loans are, since a young loan has not had time to go bad."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from rulekit._utils.cells import DistinctCells
from rulekit._utils.dates import read_dates
from rulekit._utils.values import Floats, as_numbers, named_columns, require_columns
from rulekit.errors import RulekitError, warn
from rulekit.model.periods import NO_DATE, are_segments, rows_by_group

_MOST_MONTHS = 600
# A loan may be booked this many months after it was applied for, and a few are later still.
_MOST_LAG = 3
_MOST_OUT_OF_STEP = 0.1


@dataclass(frozen=True)
class Ages:
    """How a table gives its loans' ages, and the age from which an outcome counts.

    A loan's age is in `months_on_book`, or is the calendar months from `booked_on` to `as_of`.
    """

    months_on_book: str | None = None
    booked_on: str | None = None
    as_of: Any = None
    mature: int | None = None

    def __post_init__(self) -> None:
        if self.as_of is not None and (self.months_on_book or not self.booked_on):
            raise RulekitError("`as_of=` goes with `booked_on=`, in place of `months_on_book=`.")
        if self.mature is None:
            return
        if isinstance(self.mature, bool) or self.mature not in range(1, _MOST_MONTHS + 1):
            raise RulekitError(f"`mature=` must be a number of months, from 1 to {_MOST_MONTHS}.")
        self.require("mature")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        return cls(*(settings.get(each.name) for each in fields(cls)))

    @property
    def are_known(self) -> bool:
        return bool(self.months_on_book) or self.as_of is not None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.months_on_book, self.booked_on) if name]

    def require(self, keyword: str) -> None:
        if not self.are_known:
            raise RulekitError(
                f"`{keyword}=` needs each loan's age. Give `months_on_book=`, or else `booked_on=` "
                "and `as_of=`."
            )

    def since(self, months: Floats) -> Floats:
        """Give the ages at `as_of` of loans that were booked in these `month_numbers`."""
        cells = DistinctCells.from_column(pd.Series([str(self.as_of)], name="as_of"))
        end = read_dates(cells, None, "`as_of=`", declared=True)[0].astype("datetime64[M]")
        ages: Floats = end.astype(int) - months
        if np.isnat(end) or (ages < 0).any():
            raise RulekitError(
                f'"{self.booked_on}" has dates after `as_of=`, which is "{self.as_of}". It must be '
                "the date on which the outcomes were taken."
            )
        return ages

    def mature_loans(self, table: pd.DataFrame) -> pd.DataFrame:
        """Leave out the young loans, bad ones too, or they would overstate the bad rate."""
        if self.mature is None:
            return table
        columns, ages = named_columns(table), np.full(len(table), np.nan)
        require_columns(self.columns, columns, "for the loans' ages")
        if self.months_on_book:
            ages = read_months(columns[self.months_on_book])
        if self.booked_on:
            groups, months = rows_by_group(table, self.booked_on), np.zeros(len(table))
            numbers = month_numbers(groups, self.booked_on)
            for rows, number in zip(groups.values(), numbers, strict=True):
                months[rows] = number
            if self.months_on_book:
                require_present_ages(ages, months, np.ones(len(table)), self.months_on_book)
            else:
                ages = self.since(months)
        if (is_mature := ages >= self.mature).all():
            return table
        if not is_mature.any():
            raise RulekitError(f"No loan is {self.mature} months old. Lower `mature=`.")
        warn(
            f"Left out {np.count_nonzero(~is_mature):,} of {len(table):,} loans, good and bad "
            f"alike, that are under {self.mature} months old or have no age."
        )
        return table[is_mature]

    def as_learned(self, table: pd.DataFrame) -> pd.DataFrame:
        """Leave young loans out of a later table too, or warn that it cannot be done."""
        if self.mature is None:
            return table
        why = "Leave them out with a view."
        try:
            if isinstance(table, pd.DataFrame):  # and not in a database
                return self.mature_loans(table)
        except RulekitError as error:  # it may have other columns, or another date
            why = str(error)
        warn(f"The book was learned on mature loans, but young ones here are counted too. {why}")
        return table


def month_numbers(months: Iterable[str], column: str | None) -> Floats:
    """Number months such as "2025-01", with NaN for no date."""
    codes, names = pd.factorize(np.array(list(months), object))
    if are_segments(names):
        raise RulekitError(f'`booked_on=` must name a column of dates, and "{column}" is not one.')
    numbers = [np.nan if each == NO_DATE else np.datetime64(each).astype(int) for each in names]
    return np.array(numbers, float)[codes]


def require_present_ages(ages: Floats, months: Floats, rows: Floats, column: str) -> None:
    """Refuse ages that do not all run from the loans' months to one date."""
    ends = ages + months
    if not (known := ~np.isnan(ends) & (rows > 0)).any():
        return
    usual = np.average(ends[known], weights=rows[known])
    if np.average(abs(ends[known] - usual) > _MOST_LAG, weights=rows[known]) > _MOST_OUT_OF_STEP:
        raise RulekitError(
            f'"{column}" is not the age of every loan on one date. If the table has a row for each '
            "loan and month, keep one row for each loan. If the age stops when a loan goes bad or "
            "is repaid, give it as `months_to_bad=`, with `booked_on=` and `as_of=`."
        )


def read_months(cells: pd.Series) -> Floats:
    """Read a column of months as whole months, with NaN for a blank."""
    numbers = as_numbers(cells)
    is_wrong = (numbers.values < 0) | (numbers.values > _MOST_MONTHS)
    if numbers.text is not None:
        is_wrong[numbers.text] = True
    if is_wrong.any():
        raise RulekitError(
            f'"{cells.name}" must hold a number of months, from 0 to {_MOST_MONTHS}, and has '
            f'"{cells.iloc[int(is_wrong.argmax())]}". Correct or empty such cells.'
        )
    return np.floor(numbers.values)
