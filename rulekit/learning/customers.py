"""Finds the column that says whose loan a row is, and the customers in it.

A book that is judged on customers whom it was learned from looks better than it is. So every
split keeps a customer's rows together.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.near_matches import MISSING_MARKS
from rulekit._utils.values import Floats, Indices, has_number_dtype, name_words, spell
from rulekit.book.data import Book
from rulekit.errors import warn
from rulekit.learning.pooling import MANY_LEVELS
from rulekit.learning.settings import Settings

COMMONEST = 100  # values, among which placeholders are looked for
HEAD_ROWS = 1_000

_PERSON = (
    r"(customer|cust|client|consumer|borrower|applicant|member|debtor|obligor|person|party|user"
    r"|household|(account|card|policy) ?holder)"
)
_LOAN = r"(loan|account|acct|application|app|contract|agreement|facility)"
_NUMBER = r"(id|no|nr|num|number|key|ref|reference|code|uuid|hash)"
# From the surest sign of one customer to the least sure.
_NAMES = (
    rf"(\w+ )?{_PERSON} ?{_NUMBER}|{_PERSON}|id {_PERSON}|cid|cif|ssn|cpf"
    rf"|(national id|tax id|passport|social security)( {_NUMBER})?"
    r"|(客户|用户|会员)(编?号| ?id)|身份证号?码?",
    rf"(({_PERSON}|contact|home|mobile|cell) )?(e ?mail|(tele)?phone|mobile)( address| {_NUMBER})?"
    r"|手机号?码?|(电子)?邮箱",
    rf"{_LOAN} ?{_NUMBER}|id {_LOAN}|id|uid|uuid|key|ref|reference|iban"
    r"|(贷款|合同|借据|申请)编?号|账号",
    rf"(({_PERSON}|full) ?)?name|(客户)?姓名",
)
_EMAIL = re.compile(r"\S+@\S+\.\w+")
_OF_A_FIRM = re.compile(r"\b(branch|employer|company|dealer|broker|agent|officer|merchant)\b")
_UNKNOWN = re.compile(r"(not|no)[ _][a-z ]+|unknown|none|refused|withheld|tb[acd]|未知|无")
_FILLER = re.compile(r"-\d+|(\d)\1*")
# No customer holds more of a table than this, where there are over MANY_LEVELS of them.
_LARGEST_SHARE = 0.05
_PLACEHOLDER_TIMES = 10  # as common as the average value
_FEWEST_NEW = 0.1


class Tally(NamedTuple):
    """A column's filled rows, its different values, and the rows of each of the `commonest`."""

    n_rows: float
    n_values: int
    commonest: Mapping[str, float]

    @property
    def placeholders(self) -> list[str]:
        """The values that stand for no one: `not given`, or a far too common 0 or none@x.com."""

        def is_placeholder(value: str, size: float) -> bool:
            if value in MISSING_MARKS or _UNKNOWN.fullmatch(value):
                return True
            is_odd = size > _LARGEST_SHARE * self.n_rows or bool(_FILLER.fullmatch(value))
            return is_odd and size > _PLACEHOLDER_TIMES * self.n_rows / self.n_values

        return [value for value, size in self.commonest.items() if is_placeholder(value, size)]

    @property
    def largest(self) -> float:
        """The rows of the commonest value that is no placeholder."""
        placeholders = self.placeholders
        sizes = [size for value, size in self.commonest.items() if value not in placeholders]
        return max(sizes, default=0)

    @property
    def is_of_individuals(self) -> bool:
        return self.n_values > MANY_LEVELS and self.largest <= _LARGEST_SHARE * self.n_rows


def tally(cells: pd.Series, frequencies: Floats | None = None) -> Tally:
    return _coded(cells, frequencies)[2]


def _coded(cells: pd.Series, frequencies: Floats | None) -> tuple[Indices, dict[str, int], Tally]:
    """Give each row's code, the codes of the commonest values, and the tally."""
    if not has_number_dtype(cells):
        cells = cells.astype("string").str.strip().str.lower().replace("", None)
    codes, values = pd.factorize(cells)
    sizes = np.bincount(codes + 1, frequencies, minlength=len(values) + 1)[1:]
    top = {spell(values[code]): code for code in np.argsort(-sizes, kind="stable")[:COMMONEST]}
    commonest = {value: float(sizes[code]) for value, code in top.items()}
    return codes, top, Tally(float(sizes.sum()), len(values), commonest)


def identity_rank(name: str, cells: pd.Series) -> int | None:
    """Say how surely a column's name, or its emails, point to a customer. The surest is 0."""
    words, head = name_words(name), cells.head(HEAD_ROWS).dropna()
    if pd.api.types.is_float_dtype(head) and (head != head.round()).any():
        return None
    for rank, pattern in enumerate(_NAMES):
        if re.fullmatch(pattern, words):
            return rank
    return len(_NAMES) if _holds_emails(head) and not _OF_A_FIRM.search(words) else None


def _holds_emails(head: pd.Series) -> bool:
    values = [] if has_number_dtype(head) else [str(value).strip() for value in head]
    return 2 * sum(bool(_EMAIL.fullmatch(value)) for value in set(values)) > len(set(values))


def customer_column(
    series: Mapping[str, pd.Series],
    settings: Settings,
    tally_of: Callable[[str], Tally] | None = None,
) -> str | None:
    """Give the column that `group` names or, failing that, an identifier whose values repeat.

    With `tally_of`, which counts a column elsewhere, `series` need only have the first rows.
    """
    if settings.group is not None:
        return settings.group_column
    taken = {*settings.always_kept, settings.target, settings.weight, settings.guide_column}
    ranks = {name: identity_rank(name, series[name]) for name in series if name not in taken}
    candidates = {name: rank for name, rank in ranks.items() if rank is not None}
    for name in sorted(candidates, key=candidates.__getitem__):
        counted = tally_of(name) if tally_of else tally(series[name])
        if counted.is_of_individuals and counted.largest > 1:
            return name
    return None


def recorded_group(book: Book) -> str | None:
    """Give the column that named the customers when a book was learned."""
    group: str | None = book.provenance.settings.get("group")
    return None if group == "none" else group


def customers_in(series: Mapping[str, pd.Series], group: str | None) -> Indices | None:
    """Number each row's customer in order of appearance, or give None if there is no such column.

    A row with a blank or a placeholder is a customer of its own.
    """
    if group is None or group not in series:
        return None
    codes, top, counted = _coded(series[group], None)
    no_one = [top[value] for value in counted.placeholders]
    own_codes = -1 - np.arange(len(codes))
    customers: Indices = pd.factorize(np.where(np.isin(codes, [-1, *no_one]), own_codes, codes))[0]
    return customers


def dates_to_split_by(dates: pd.Series, customers: Indices | None) -> pd.Series | None:
    """Date each row by its customer's first loan, so that a cut in time divides no customer.

    There are no such dates if nearly every customer is there from the start.
    """
    if customers is None or dates.nunique() < 2:
        return dates
    first_dates = dates.groupby(customers).transform("min")
    n_new_rows = (first_dates > dates.min()).sum()
    return first_dates if has_new_customers(n_new_rows / dates.count(), dates.name) else None


def has_new_customers(share_of_rows: float, split_by: object) -> bool:
    """Tell whether those who came after the first date have rows enough to test on, or warn."""
    if share_of_rows < _FEWEST_NEW:
        warn(
            f'Too few customers are new after the first "{split_by}" to split them by date, so '
            'they were split at random. To split their rows by date, set `group="none"`.'
        )
    return share_of_rows >= _FEWEST_NEW
