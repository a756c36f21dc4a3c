"""A table's cells as the rules see them: numbers, levels and blanks."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from rulekit.errors import CellTypeError, RulekitError, quoted, suggestion

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_INFINITIES = ("inf", "-inf", "Infinity", "-Infinity")
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_POWERS_OF_TEN = 10.0 ** np.arange(23)  # all that a float64 holds exactly


def is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def spell(value: Any) -> str:
    """The one spelling of a level: 1.0 is `1`, a boolean is `True` or `False`."""
    if isinstance(value, float | np.floating | Decimal):
        number = float(str(value))
        return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)
    return str(value)


def fold(text: str) -> str:
    """What is left of a name or level without its letter case and outer spaces."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """Numeric codes by value, then text."""
    return tuple(sorted(levels, key=lambda s: (float(s) if NUMERAL.fullmatch(s) else np.inf, s)))


def name_words(name: str) -> str:
    """Both loanID and LOAN_ID give the words loan id."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def printable(text: str) -> str:
    """With the characters that XML cannot hold shown as the replacement character."""
    return _NOT_XML.sub("\ufffd", text)


@dataclass(frozen=True)
class Numbers:
    """A numeric column. `values` is NaN where the cell is blank or where `text` is set."""

    values: Floats
    text: Mask | None = None

    @property
    def blank(self) -> Mask:
        missing = np.isnan(self.values)
        return missing if self.text is None else missing & ~self.text

    def take(self, rows: Indices | slice) -> Self:
        text = None if self.text is None else self.text[rows]
        return type(self)(np.ascontiguousarray(self.values[rows]), text)


@dataclass(frozen=True)
class Labels:
    """A categorical column. `codes` index `spellings`, and -1 is a blank."""

    codes: Indices
    spellings: tuple[str, ...]

    @property
    def blank(self) -> Mask:
        return self.codes < 0

    def take(self, rows: Indices | slice) -> Self:
        return type(self)(self.codes[rows], self.spellings)

    def respelt(self, levels: Mapping[str, str]) -> "Labels":
        if levels.keys().isdisjoint(self.spellings):
            return self
        return _labels(self.codes, [levels.get(each, each) for each in self.spellings])

    def among(self, levels: Iterable[str]) -> Mask:
        wanted = frozenset(levels)
        return np.array([each in wanted for each in self.spellings] + [False])[self.codes]

    def totals(self, weights: Floats | None = None) -> Floats:
        """The weight of each spelling."""
        counted = np.bincount(self.codes + 1, weights, minlength=len(self.spellings) + 1)
        return counted[1:].astype(float)


Cells = Numbers | Labels


def has_number_dtype(column: pd.Series) -> bool:
    return types.is_integer_dtype(column.dtype) or types.is_float_dtype(column.dtype)


def as_numbers(column: pd.Series) -> Numbers:
    if has_number_dtype(column):
        if str(column.dtype) in ("float32", "Float32", "float[pyarrow]"):
            return Numbers(_as_printed(column.to_numpy(np.float32, na_value=np.nan)))
        if column.dtype == np.float64:
            return Numbers(column.to_numpy())
        return Numbers(column.to_numpy(np.float64, na_value=np.nan))
    labels = as_labels(column)
    parsed = [
        float(each) if NUMERAL.fullmatch(each) or each in _INFINITIES else np.nan
        for each in labels.spellings
    ]
    values = np.array([*parsed, np.nan])[labels.codes]
    text = np.isnan(values) & ~labels.blank
    return Numbers(values, text if text.any() else None)


def as_labels(column: pd.Series) -> Labels:
    """Spell a column's values. A pandas Categorical keeps its declared levels and their order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        try:
            codes, distinct = pd.factorize(column)
        except TypeError as error:
            raise CellTypeError(
                f'Column "{column.name}" holds lists or other objects. '
                "Each cell of this argument must be a string or a number."
            ) from error
    return _labels(codes, [spell(each) if each == each else "" for each in distinct.to_numpy()])


def _labels(codes: Indices, spelt: list[str]) -> Labels:
    position = {each: i for i, each in enumerate(dict.fromkeys(filter(None, spelt)))}
    recoded = np.array([position.get(each, -1) for each in spelt] + [-1], np.int32)
    return Labels(recoded[codes], tuple(position))


def _as_printed(narrow: NDArray[np.float32]) -> Floats:
    """Widen so that a float32 0.1 is 0.1, and so decides as its copy in a CSV file does."""
    exact = narrow.astype(np.float64)
    with np.errstate(all="ignore"):
        exponent = np.nan_to_num(np.floor(np.log10(np.abs(exact))), posinf=0, neginf=0)
        widened = exact
        for digits in (7, 6):
            places = (digits - 1 - exponent).astype(np.intp)
            up = _POWERS_OF_TEN.take(places, mode="clip")
            down = _POWERS_OF_TEN.take(-places, mode="clip")
            short = np.rint(exact * up / down) * down / up
            widened = np.where(short.astype(np.float32) == narrow, short, widened)
    return widened


def is_spark(table: object) -> bool:
    return type(table).__module__.startswith("pyspark.sql") and hasattr(table, "selectExpr")


def named_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """A table's columns by their names as text."""
    if not isinstance(table, pd.DataFrame):
        kind, remedy = type(table).__name__, "rulekit.read_table reads a file into one."
        if kind == "DatabaseTable" or is_spark(table):
            remedy = "rulekit.draw_sample fetches a sample, and export.to_sql decides rows there."
        raise RulekitError(f"Expected a pandas DataFrame, got {kind}. {remedy}")
    names = pd.Index([str(name) for name in table.columns])
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise RulekitError(f"More than one column is named {quoted(repeated)}. Rename one.")
    return {str(name): column for name, column in table.items()}


def matched_names(typed: Iterable[str], present: Iterable[str]) -> list[str]:
    """Names as the table spells them, for names typed in another case or joined by commas."""
    known = list(present)

    def match(name: str) -> str:
        alike = [each for each in known if fold(each) == fold(name)]
        return alike[0] if len(alike) == 1 and name not in known else name

    found = []
    for name in map(match, typed):
        found += [name] if name in known else [match(part) for part in name.split(",") if part]
    return found


def require_columns(names: Iterable[str], present: Iterable[str], purpose: str) -> None:
    """Refuse absent columns. `purpose` completes 'There is no column "x" ...'."""
    known = list(present)
    absent = [name for name in names if name not in known]
    if absent:
        raise RulekitError(
            f"There is no column {quoted(absent)} {purpose}. {suggestion(absent[0], known)}"
        )
