"""This module converts pandas columns to the arrays that rules work on, and finds columns by name.

A numeric column becomes `Numbers`, and a categorical one becomes `Labels`. A level is one value
of a categorical column, and a blank is a missing value: null, NaN or the empty string.
"""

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
Texts = NDArray[np.object_]

NUMERAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NUMBER_TYPES = (float, int, Decimal, Real)  # the abstract class is last, since it is slow to test
_FRACTION_TYPES = (float, np.floating, Decimal)
_INFINITIES = ("inf", "-inf", "Infinity", "-Infinity")
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_POWERS_OF_TEN = 10.0 ** np.arange(23)  # all that a float64 holds exactly


def is_number(value: object) -> bool:
    """Say whether a value is a real number or a Decimal. A boolean does not count."""
    return isinstance(value, _NUMBER_TYPES) and not isinstance(value, bool)


def spell(value: Any) -> str:
    """Return the canonical text of a level, so that it is the same whatever the column's dtype.

    For example, 1.0 is spelt `1`, and a boolean is spelt `True` or `False`.
    """
    if isinstance(value, _FRACTION_TYPES):
        number = float(str(value))
        return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)
    return str(value)


def fold(text: str) -> str:
    """Normalise a name or level for comparisons that ignore letter case and outer spaces.

    A no-break space also counts as a space, and a full-width letter as the usual one.
    """
    return unicodedata.normalize("NFKC", text).strip().casefold()


def sorted_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """Sort levels so that numeric codes come first, by value, and text follows."""

    def sort_key(level: str) -> tuple[float, str]:
        value = float(level) if NUMERAL.fullmatch(level) else np.inf
        return value, level

    return tuple(sorted(levels, key=sort_key))


def name_words(name: str) -> str:
    """Split a column name into lower-case words: both loanID and LOAN_ID give "loan id"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def printable(text: str) -> str:
    """Replace the characters that XML cannot hold with the Unicode replacement character."""
    return _NOT_XML.sub("\ufffd", text)


@dataclass(frozen=True)
class Numbers:
    """The cells of a numeric column. Both arrays have shape (n_rows,).

    `text` marks the cells that hold text which is not a number, and may be None if there are no
    such cells. `values` is NaN there, and also where the cell is blank.
    """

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
    """The cells of a categorical column.

    `spellings` holds the text of each distinct level. `codes` has shape (n_rows,) and holds each
    row's index into `spellings`, or -1 for a blank.
    """

    codes: Indices
    spellings: tuple[str, ...]

    @property
    def blank(self) -> Mask:
        return self.codes < 0

    def take(self, rows: Indices | slice) -> Self:
        return type(self)(self.codes[rows], self.spellings)

    def respelt(self, levels: Mapping[str, str]) -> "Labels":
        """Rename levels by a mapping from old to new. Levels that get one name are merged."""
        if levels.keys().isdisjoint(self.spellings):
            return self
        return _make_labels(self.codes, [levels.get(level, level) for level in self.spellings])

    def among(self, levels: Iterable[str]) -> Mask:
        """Mark the rows whose level is one of `levels`. A blank is never marked."""
        wanted = frozenset(levels)
        is_wanted = [level in wanted for level in self.spellings]
        return np.array([*is_wanted, False])[self.codes]  # code -1 picks the last entry

    def totals(self, weights: Floats | None = None) -> Floats:
        """Sum the row weights of each level, or count its rows. The shape is (n_levels,)."""
        with_blanks = np.bincount(self.codes + 1, weights, minlength=len(self.spellings) + 1)
        return with_blanks[1:].astype(float)

    def totals_by_level(self, weights: Floats | None = None) -> dict[str, float]:
        return dict(zip(self.spellings, self.totals(weights).tolist(), strict=True))


Cells = Numbers | Labels


def has_number_dtype(column: pd.Series) -> bool:
    return types.is_integer_dtype(column.dtype) or types.is_float_dtype(column.dtype)


def as_numbers(column: pd.Series, words: Iterable[tuple[str, float]] = ()) -> Numbers:
    """Convert a column of any dtype to numbers. Text is parsed, and marked if it is no number.

    `words` pairs some texts with the numbers that stand for them.
    """
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column), name=column.name)
    if has_number_dtype(column):
        if str(column.dtype) in ("float32", "Float32", "float[pyarrow]"):
            return Numbers(_widen_float32(column.to_numpy(np.float32, na_value=np.nan)))
        if column.dtype == np.float64:
            return Numbers(column.to_numpy())
        return Numbers(column.to_numpy(np.float64, na_value=np.nan))
    labels, code_of = as_labels(column), dict(words)
    parsed = [
        float(level)
        if NUMERAL.fullmatch(level) or level in _INFINITIES
        else code_of.get(level, np.nan)
        for level in labels.spellings
    ]
    values = np.array([*parsed, np.nan])[labels.codes]  # code -1 picks the last entry
    text = np.isnan(values) & ~labels.blank
    return Numbers(values, text if text.any() else None)


def as_labels(column: pd.Series) -> Labels:
    """Convert a column to labels. A pandas Categorical keeps its declared levels, in order."""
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
    values = distinct.to_numpy()
    if types.infer_dtype(values, skipna=False) == "string":
        return _make_labels(codes, list(map(str, values)))
    if values.dtype == object:
        values = _restore_float32(values)
    spellings = [spell(value) for value in values]
    # Arrow and nullable floats tell NaN from null, so NaN can be among the distinct values.
    for code in np.flatnonzero(pd.isna(values)):
        spellings[code] = ""
    return _make_labels(codes, spellings)


def _make_labels(codes: Indices, spellings: list[str]) -> Labels:
    """Build Labels in which equal spellings share one code, and the empty string is a blank."""
    distinct = dict.fromkeys(filter(None, spellings))
    if len(distinct) == len(spellings):
        return Labels(codes.astype(np.int32), tuple(spellings))
    code_of = {level: code for code, level in enumerate(distinct)}
    new_codes = [code_of.get(level, -1) for level in spellings]
    new_codes.append(-1)  # code -1 picks the last entry, so a blank stays a blank
    return Labels(np.array(new_codes, np.int32)[codes], tuple(code_of))


def _widen_float32(narrow: NDArray[np.float32]) -> Floats:
    """Convert float32 values to the float64 values of the decimals that they print as.

    A plain cast turns 0.1 into 0.10000000149, which a rule could decide differently from the
    same row in a CSV file. So each value is rounded to 6 significant digits, or else to 7, if
    that gives the same float32 back. Any other value is cast exactly.
    """
    exact = narrow.astype(np.float64)
    with np.errstate(all="ignore"):
        exponent = np.nan_to_num(np.floor(np.log10(np.abs(exact))), posinf=0, neginf=0)
        widened = exact
        for digits in (7, 6):
            places = (digits - 1 - exponent).astype(np.intp)
            # Clipping makes one of the two factors 1, since negative powers of ten are inexact.
            multiplier = _POWERS_OF_TEN.take(places, mode="clip")
            divisor = _POWERS_OF_TEN.take(-places, mode="clip")
            rounded = np.rint(exact * multiplier / divisor) * divisor / multiplier
            widened = np.where(rounded.astype(np.float32) == narrow, rounded, widened)
    return widened


def _restore_float32(values: Texts) -> Texts:
    """Widen the fractions that were float32 before `astype(object)` cast them exactly."""
    positions = np.flatnonzero([isinstance(value, float | np.float32) for value in values])
    exact = values[positions].astype(np.float64)
    with np.errstate(all="ignore"):
        narrow = exact.astype(np.float32)
        was_narrow = (narrow == exact) & (exact % 1 != 0)
    if not was_narrow.any():
        return values
    restored = values.copy()
    restored[positions[was_narrow]] = _widen_float32(narrow[was_narrow])
    return restored


def is_spark(table: object) -> bool:
    """Say whether `table` is a Spark DataFrame, without importing pyspark."""
    return type(table).__module__.startswith("pyspark.sql") and hasattr(table, "selectExpr")


def as_pandas(value: Any) -> Any:
    """Convert a table or a column of polars or Arrow to pandas. Anything else stays as it is."""
    library = type(value).__module__.partition(".")[0]
    if library not in ("polars", "pyarrow") or not hasattr(value, "to_pandas"):
        return value
    return value.to_pandas(date_as_object=False) if library == "pyarrow" else value.to_pandas()


def as_column_of(table: pd.DataFrame, values: Any, subject: str, noun: str) -> pd.Series:
    """Take one value for each of the table's rows. `subject` and `noun` name them in errors."""
    if len(values) != len(table):
        raise RulekitError(
            f"{subject} has {len(values):,} {noun}, but the table has {len(table):,} rows."
        )
    if isinstance(values, pd.Series) and not values.index.equals(table.index):
        raise RulekitError(
            f"{subject}'s index is not the table's. Align it, or pass its .to_numpy()."
        )
    return pd.Series(as_pandas(values)).set_axis(table.index)


def named_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Return a DataFrame's columns, keyed by their names as text, which must be unique."""
    if not isinstance(table, pd.DataFrame):
        kind = type(table).__name__
        if kind == "DatabaseTable" or is_spark(table):
            remedy = "rulekit.draw_sample fetches a sample, and export.to_sql decides rows there."
        elif kind == "LazyFrame":
            remedy = "Call its .collect() first."
        else:
            remedy = "rulekit.read_table reads a file into one."
        raise RulekitError(f"Expected a pandas DataFrame, got {kind}. {remedy}")
    names = pd.Index([str(name) for name in table.columns])
    if names.has_duplicates:
        repeated = names[names.duplicated()].unique()
        raise RulekitError(f"More than one column is named {quoted(repeated)}. Rename one.")
    return {str(name): column for name, column in table.items()}


def matched_names(typed: Iterable[str], present: Iterable[str]) -> list[str]:
    """Match the column names that a user typed to the names that are `present` in the table.

    A name may be typed in another case, and several may be joined by commas. A name that matches
    no column, or more than one, is returned as it was typed.
    """
    known = list(present)

    def match(name: str) -> str:
        alike = [column for column in known if fold(column) == fold(name)]
        return alike[0] if len(alike) == 1 and name not in known else name

    names = []
    for name in map(match, typed):
        if name in known:
            names.append(name)
        else:
            names.extend(match(part) for part in name.split(",") if part)
    return names


def require_columns(names: Iterable[str], present: Iterable[str], purpose: str) -> None:
    """Raise an error if any of `names` is not `present`.

    `purpose` completes the sentence 'There is no column "x" ...', as "for target" does.
    """
    known = list(present)
    absent = [name for name in names if name not in known]
    if absent:
        raise RulekitError(
            f"There is no column {quoted(absent)} {purpose}. {suggestion(absent[0], known)}"
        )
