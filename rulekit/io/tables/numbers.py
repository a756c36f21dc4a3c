"""Reading numbers as people write them: `$3,320.20`, `3.320,20 €`, `15%` or `(250)`.

A cell such as 1,234 cannot be read alone. So every cell is first parsed under both decimal marks,
and the cells of a column that are numbers under only one of them vote for it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isnan, nan
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulekit._utils.cells import SAMPLE_ROWS, DistinctCells, truncate
from rulekit._utils.near_matches import MISSING_MARKS
from rulekit._utils.values import Floats, Mask, fold, has_number_dtype, spell
from rulekit.errors import RulekitError, TextAmongNumbersError, keyword, warn

_CURRENCY = (
    r"(?:US|AU?|CA?|HK|NZ|S|R|MX|NT|N)?\$|[£¥￥€₹₩₽₺₪₫₱₦฿元円]|zł|Kč|kr\.?|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|ZAR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HKD|SGD"
)
_SYMBOL_OF_CODE = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "￥": "¥"}
# The unit may come before or after the digits, and a sign or bracket on either side of the unit.
_NUMBER = re.compile(
    rf"(?P<outer_left>[-+(]?) ?(?P<prefix>{_CURRENCY}|%)? ?(?P<inner_left>[-+(]?) ?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf" ?(?P<inner_right>\)?) ?(?P<suffix>{_CURRENCY}|%)? ?(?P<outer_right>[-)]?)"
)
_LOOKALIKES_TO_ASCII = str.maketrans(
    "\u00a0\u202f\u2009’−–％．，－０１２３４５６７８９", "   '--%.,-0123456789"
)
# The signs and brackets that may surround a number, joined up, and the sign that they mean.
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
# The accounting format shows zero as a currency symbol and a dash.
_CURRENCY_DASH = re.compile(rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})")
_DELETE_SEPARATORS = str.maketrans("", "", ".,' ")

EXACT_INTEGER_LIMIT = 1e15  # a float keeps 15 digits
INTEGER = "-?[0-9]+"
DASHES = frozenset("-–—")

_PLAIN_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
_POINT_MAY_MARK_THOUSANDS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
# The accounting format shows zero as a dash with room for the decimals after it.
_ACCOUNTING_ZERO = re.compile(r" +- +| *-  +")
FORMULA_ERROR = r"#[A-ZÄÖÜÉ/0_]+[!?]|#NV"

_MAX_SETTLED_BY_ONE_VOTE = 3  # ambiguous cells

AMBIGUOUS = "ambiguous"  # counted beside the marks "." and ","


def _compile_digits(decimal: str, thousands: str) -> re.Pattern[str]:
    """Match digits that are ungrouped, in threes (1,234,567), or in the Indian way (12,34,567)."""
    threes = rf"[1-9][0-9]{{0,2}}(?P<gap>[{thousands}' ])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    indian = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    return re.compile(rf"(?P<whole>[0-9]*|{threes}|{indian})(?:[{decimal}](?P<fraction>[0-9]*))?")


_DIGITS_WITH_POINT = _compile_digits(decimal=".", thousands=",")
_DIGITS_WITH_COMMA = _compile_digits(decimal=",", thousands=".")


class ParsedNumber(NamedTuple):
    """A cell's value under each decimal mark, or NaN, and its currency or percent sign."""

    with_point: float
    with_comma: float
    unit: str = ""


_NOT_A_NUMBER = ParsedNumber(nan, nan)


def parse_number(text: str) -> ParsedNumber:
    match = _NUMBER.fullmatch(re.sub(" +", " ", text.strip().translate(_LOOKALIKES_TO_ASCII)))
    if not match:
        if _CURRENCY_DASH.fullmatch(text):
            return ParsedNumber(0.0, 0.0)
        if _INFINITY.fullmatch(text):
            return ParsedNumber(float(text), float(text))
        return _NOT_A_NUMBER
    sign_marks = "".join(match.group("outer_left", "inner_left", "inner_right", "outer_right"))
    sign = _SIGNS.get(sign_marks)
    if sign is None or (match["prefix"] and match["suffix"]):
        return _NOT_A_NUMBER
    unit = match["prefix"] or match["suffix"] or ""
    exponent = int(match["exponent"] or 0)
    if unit == "%":
        exponent -= 2  # this is exact, and dividing by 100 is not: 0.7 / 100 != 0.007

    with_point = _to_float(_DIGITS_WITH_POINT.fullmatch(match["digits"]), sign, exponent)
    with_comma = _to_float(_DIGITS_WITH_COMMA.fullmatch(match["digits"]), sign, exponent)
    if match["prefix"] in ("$", "£") and "," in text and not isnan(with_point):
        with_comma = nan  # nobody means $1.20 by $1,200
    return ParsedNumber(with_point, with_comma, unit)


def number_grammar() -> dict[str, object]:
    """Give the patterns and tables of `parse_number`, for the report's form to read by them too."""
    patterns = {
        "number": _NUMBER,
        "withPoint": _DIGITS_WITH_POINT,
        "withComma": _DIGITS_WITH_COMMA,
        "currencyDash": _CURRENCY_DASH,
        "infinity": _INFINITY,
    }
    return {
        "patterns": {name: pattern.pattern for name, pattern in patterns.items()},
        "lookalikes": {chr(old): chr(new) for old, new in _LOOKALIKES_TO_ASCII.items()},
        "signs": _SIGNS,
        "symbolOfCode": _SYMBOL_OF_CODE,
    }


def same_currency(first: str, second: str) -> bool:
    """Tell whether two units are the same, or are the symbol and the code of one currency."""
    return _SYMBOL_OF_CODE.get(first, first) == _SYMBOL_OF_CODE.get(second, second)


def is_numeric_text(text: str) -> bool:
    """Tell whether the text is a number under either decimal mark."""
    number = parse_number(text)
    return not (isnan(number.with_point) and isnan(number.with_comma))


def is_word(cell: object) -> bool:
    """Tell whether a cell holds text that is neither a number nor a mark for a blank."""
    if not isinstance(cell, str) or not cell.strip():
        return False
    return cell.strip() not in MISSING_MARKS and not is_numeric_text(cell)


def _to_float(digits: re.Match[str] | None, sign: str, exponent: int) -> float:
    if digits is None:
        return nan
    whole = digits["whole"].translate(_DELETE_SEPARATORS)
    return float(f"{sign}{whole}.{digits['fraction'] or 0}e{exponent}")


@dataclass(frozen=True)
class ParsedColumn:
    """Each distinct cell's value under a decimal point and under a decimal comma, and its unit.

    The arrays have shape (n_distinct,). A value is NaN if the cell is no number under that mark.
    A unit is a currency, "%" or "".
    """

    cells: DistinctCells
    with_point: Floats
    with_comma: Floats
    units: NDArray[np.object_]

    @classmethod
    def from_cells(cls, cells: DistinctCells, delimiter: str | None) -> Self:
        texts = cells.stripped.to_numpy(object)
        with_point, with_comma = np.full((2, len(texts)), np.nan)
        units = np.full(len(texts), "", object)

        # Nearly every cell is a plain number, and those are converted in bulk.
        is_plain = cells.fullmatch(_PLAIN_NUMBER)
        if delimiter != ",":
            is_plain = is_plain & ~cells.fullmatch(_POINT_MAY_MARK_THOUSANDS)
        is_stored = cells.stripped.isin(cells.stored_numbers).to_numpy(bool)
        in_bulk = is_plain | is_stored
        with_point[in_bulk] = texts[in_bulk].astype(float)
        same_under_both = is_stored | cells.fullmatch(INTEGER)
        with_comma[same_under_both] = with_point[same_under_both]

        for i in np.flatnonzero(~in_bulk):
            with_point[i], with_comma[i], units[i] = parse_number(texts[i])
        for i in np.flatnonzero(cells.fullmatch("-")):
            if _ACCOUNTING_ZERO.fullmatch(cells.raw.iloc[i]):
                with_point[i] = with_comma[i] = 0
        return cls(cells, with_point, with_comma, units)

    @cached_property
    def is_number(self) -> Mask:
        """The cells that are numbers under at least one decimal mark."""
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @cached_property
    def is_formula_error(self) -> Mask:
        """The cells such as #DIV/0!, where a spreadsheet's formula has no value."""
        return self.cells.fullmatch(FORMULA_ERROR)

    @property
    def is_word(self) -> Mask:
        """The cells that are neither numbers nor marks for a blank."""
        return ~self.is_number & ~self.cells.is_missing

    @property
    def is_ambiguous(self) -> Mask:
        """The cells such as 1,234, whose value depends on the decimal mark."""
        valid_under_both = ~np.isnan(self.with_point) & ~np.isnan(self.with_comma)
        return np.asarray(valid_under_both & (self.with_point != self.with_comma))

    def under(self, mark: str) -> Floats:
        return self.with_comma if mark == "," else self.with_point

    def count_marks(self) -> Counter[str]:
        """Count the rows that are numbers only under ".", only under ",", or are ambiguous."""
        counts = Counter({AMBIGUOUS: self.cells.count_rows(self.is_ambiguous)})
        counts["."] = self.cells.count_rows(self.is_number & np.isnan(self.with_comma))
        counts[","] = self.cells.count_rows(self.is_number & np.isnan(self.with_point))
        return counts


def detect_decimal_mark(rows: pd.DataFrame, delimiter: str | None) -> str | None:
    """Return the decimal mark that a file's columns show in its first rows, if they agree."""
    shown: set[str] = set()
    ruled_out: set[str] = set()
    for _, column in rows.head(SAMPLE_ROWS).items():
        # Once a mark is shown, only the other one or a cell such as 1.290 can tell anything new.
        telling = re.compile(f"[{''.join({'.', ','} - shown)}][0-9]|[.,][0-9][0-9]0$")
        if not any(isinstance(cell, str) and telling.search(cell) for cell in column.tolist()):
            continue
        cells = DistinctCells.from_column(column)
        parsed = ParsedColumn.from_cells(cells, delimiter)
        if cells.count_rows(parsed.is_number) <= cells.count_rows(parsed.is_word):
            continue
        if mark := winning_mark(parsed.count_marks()):
            shown.add(mark)
        elif cells.fullmatch("[1-9][0-9]{1,2}").any():
            # Nothing writes 990 with no decimals and 1.290 with a needless zero: it is 1290.
            padded = parsed.is_ambiguous & cells.fullmatch(".*0")
            ruled_out.update(text[-4] for text in cells.stripped[padded])
        if len(shown) > 1:
            return None
    return next(iter(shown - ruled_out), None)


def winning_mark(mark_counts: Counter[str]) -> str | None:
    """Give the decimal mark that a column's cells show, if any, from what `count_marks` found."""
    points, commas = mark_counts["."], mark_counts[","]
    # A lone cell that differs is as likely to be a typo as a clue to all the others.
    is_lone = points + commas == 1 and mark_counts[AMBIGUOUS] > _MAX_SETTLED_BY_ONE_VOTE
    if is_lone or points == commas:
        return None
    return "." if points > commas else ","


def read_numbers(parsed: ParsedColumn, values: Floats, source: str, remedy: str = "") -> Floats:
    """Give each row's number from the distinct cells' `values`. The shape is (n_rows,).

    A blank or a formula error is NaN. Any other cell with no value is an error, whose message
    ends with the further `remedy`.
    """
    cells = parsed.cells
    is_invalid = np.isnan(values) & ~cells.is_missing & ~parsed.is_formula_error
    if not is_invalid.any():
        return cells.expand(values, np.nan)
    place, n_more = cells.describe_first(source, is_invalid), cells.count_rows(is_invalid) - 1
    mend = f"Correct or empty it and {n_more:,} more like it" if n_more else "Correct the cell"
    if parsed.is_number[is_invalid.argmax()]:
        fault = "has a decimal mark or unit that does not fit"
        raise RulekitError(f"{place} {fault}. {mend}, check `decimal=`{remedy}.")
    n_valid = cells.count_rows(~np.isnan(values))
    unlike = f", unlike the other {n_valid:,} values" if n_valid > 1 else ""
    name, text = str(cells.column.name), truncate(cells.stripped.iloc[is_invalid.argmax()])
    if remedy and not re.search("[0-9]", text):
        special = keyword("special", {name: [text]})
        mend = f"If it has a meaning, pass {special}. If not, {mend.lower()}"
    raise TextAmongNumbersError(f"{place} is not a number{unlike}. {mend}{remedy}.", name, text)


def convert_around_words(
    column: pd.Series, words: Iterable[str], convert: Callable[[pd.Series], pd.Series]
) -> pd.Series:
    """Convert a column to numbers but for these words, which are matched in any letter case."""
    word_of = {fold(word): word for word in words}
    if not word_of or has_number_dtype(column):
        return convert(column)
    cells = DistinctCells.from_column(column)
    found = cells.expand(np.array([word_of.get(fold(text)) for text in cells.raw], object), None)
    is_word = pd.notna(found)
    converted = convert(column.mask(is_word))
    return converted.astype(object).mask(is_word, found) if is_word.any() else converted


def warn_of_formula_errors(columns: list[ParsedColumn], source: str) -> None:
    """Give one warning for all these columns, each of which has a formula error."""
    if not columns:
        return
    total = sum(column.cells.count_rows(column.is_formula_error) for column in columns)
    others = f", like {total - 1:,} more in the file" if total > 1 else ""
    first_cell = columns[0].cells.describe_first(source, columns[0].is_formula_error)
    warn(f"{first_cell} is a formula without a value and was read as blank{others}.")


def warn_of_dashes(cells: DistinctCells, values: Floats, source: str) -> bool:
    """Warn that dashes may mean zero, unless the column has zeros or marks such as NA.

    Return whether there was a warning.
    """
    is_dash = cells.stripped.isin(DASHES).to_numpy(bool)
    is_blank_dash = is_dash & np.isnan(values)
    if not is_blank_dash.any():
        return False
    is_other_mark = cells.is_missing & ~is_dash & ~cells.fullmatch("")
    if (values == 0).any() or is_other_mark.any():
        return False
    warn(
        f"{cells.describe_first(source, is_blank_dash)} was read as blank, like every dash in "
        "the column. If a dash means zero, replace it with 0."
    )
    return True


def ambiguous_number_error(
    parsed: ParsedColumn, is_ambiguous: Mask, source: str, evidence: str
) -> RulekitError:
    first = int(is_ambiguous.argmax())
    return RulekitError(
        f"{parsed.cells.describe_first(source, is_ambiguous)} could be "
        f"{spell(parsed.with_point[first])} or {spell(parsed.with_comma[first])}, and "
        f'{evidence} does not show which. Pass `decimal="."` for the first or `decimal=","` '
        "for the second."
    )
