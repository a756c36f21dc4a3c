"""Describes the columns that a rule may use, and says why each of the others is left out.

Those are identifiers, free text, dates, constants and protected traits.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from rulekit._utils.dates import is_date_column
from rulekit._utils.threads import map_columns
from rulekit._utils.values import (
    NUMERAL,
    Floats,
    Labels,
    as_labels,
    as_numbers,
    has_number_dtype,
    name_words,
    spell,
)
from rulekit.book.column_styles import ColumnStyle, Styles
from rulekit.errors import TextAmongNumbersError, keyword, quoted, raise_together, warn
from rulekit.induction.criteria import TOLERANCE
from rulekit.learning.column_settings import with_file_words, with_seen_codes, with_settings
from rulekit.learning.customers import identity_rank, tally
from rulekit.learning.infer_schema import (
    category_of,
    declared_numbers,
    holds_numbers,
    is_declared_category,
)
from rulekit.learning.level_order import with_evident_order
from rulekit.learning.manual_bins import with_manual_bins
from rulekit.learning.pooling import MANY_LEVELS, LevelSizes, with_seen_levels
from rulekit.learning.sensitive import is_protected
from rulekit.learning.settings import Settings
from rulekit.model.provenance import LeftOut
from rulekit.model.schema import Column

_HEAD_ROWS = 1_000  # the first rows settle most questions about a long column

_MIN_DISTINCT = 10  # with fewer values, a column is never an identifier
_MAX_IDENTIFIER_WORDS = 2  # on average; longer values are free text
_MIN_EXPECTED_REPEATS = 25
_IDENTIFIER_NAME = re.compile(
    r"^(id|unnamed|rownames?)\b|\b(id|key|ref|reference|number|no|num|nr|index|row)$|[编序]号$"
)
_NUMERAL_SHARE = 0.9  # of a text column's distinct values, for it to look like a quantity

_DAY, _MONTH, _YEAR = r"(0[1-9]|[12]\d|3[01])", r"(0[1-9]|1[0-2])", r"(19|20)\d\d"
# No amounts keep to these, so they are dates under any name: 202210, 20221005 or 5102022. The year
# 2000 cannot come last, since 5102000 is a round amount.
_DATE_NUMBER = re.compile(
    rf"{_YEAR}{_MONTH}({_DAY}(\d{{4}}|\d{{6}})?)?"
    rf"|(([1-9]|[12]\d|3[01]){_MONTH}|([1-9]|1[0-2]){_DAY}){_YEAR}(?<!000)"
)
# These need a name that speaks of time: 2022, 20224, 2022.1, or seconds since 1970.
_PERIOD_NUMBER = re.compile(rf"{_YEAR}\d{{0,3}}(\.\d\d?)?|1\d{{9}}(\d{{3}})*(\.\d+)?")
_PERIOD_NAME = re.compile(
    r"\b(year|yr|quarter|qtr|month|week|period|vintage|cohort|time|ts|at|on|created|opened)\b|年|月"
)
# Under such a name, any large numbers that lie close together are dates: 221005, or Excel's 44839.
_DATE_NAME = re.compile(r"^(date|dt)\b|(?<!to )\b(date|dt|datetime|timestamp|yymm(dd)?)$|日期$")
_LEAST_DATE = 1_000
_NO_DATE = re.compile(r"0|-.*|9{4}\d*")  # what stands for "never"
_DATE_SHARE = 0.95  # of a column's different values
_VALUES_FOR_DATES = 200
_ROWS_FOR_DATES = 5_000


def screen_columns(
    series: dict[str, pd.Series],
    settings: Settings,
    sizes_of: Callable[[str], tuple[Floats | None, Floats | None]],
    total: float,
    styles: Styles,
) -> tuple[list[Column], dict[str, LeftOut]]:
    """Give the usable columns, and why each of the others is left out.

    `sizes_of` gives the weight of each of a column's cells, and how many loans it stands for.
    Each column in `series` is replaced by one that later stages can read without parsing it again.
    """
    settings = settings.sized_for(total)
    # Telling the levels of text apart is the slowest step, and is one that threads can share.
    texts = [name for name, cells in series.items() if isinstance(cells.dtype, pd.StringDtype)]
    texts = [name for name in texts if name not in {*settings.not_inputs, *settings.kept_out}]
    n_cells = sum(len(series[name]) for name in texts)
    labels = dict(
        zip(texts, map_columns(as_labels, map(series.__getitem__, texts), n_cells), strict=True)
    )

    def screened(name: str, cells: pd.Series) -> Column | LeftOut:
        if name in settings.kept_out:
            return "protected" if name in settings.protected else "excluded"
        cells = declared_numbers(name, cells, settings)
        is_kept, is_code = name in settings.always_kept, is_declared_category(name, settings)
        if name == settings.group_column and not is_kept:
            return "identifier"
        if not (is_code or is_kept or name in settings.numeric) and holds_dates(name, cells):
            return "date"
        column, cells = _parsed(name, cells, is_code, labels.pop(name, None))
        series[name] = cells
        (weights, counts), style = sizes_of(name), styles.get(name, ColumnStyle())
        reason = None if is_kept else reason_to_leave_out(column, cells, counts)
        if column.kind == "number":
            column = with_seen_codes(with_settings(column, settings), cells)
        else:
            sizes = LevelSizes.of(cells, weights, counts)
            column = with_settings(with_evident_order(column, sizes.weights, settings), settings)
            if not column.ordered:
                floor = settings.leaf_floor(total)
                column = with_seen_levels(column, sizes, settings, floor, style.spellings)
        column = with_manual_bins(column, cells, settings.bins.get(name))
        if not reason and _is_constant(column, cells, weights, settings.blanks_floor(total)):
            reason = "rare_levels" if column.has_other else "constant"
        if reason in (None, "rare_levels") and is_protected(
            with_file_words(column, style), settings
        ):
            return "protected"
        return reason or column

    verdicts: dict[str, Column | LeftOut] = {}
    faults: list[TextAmongNumbersError] = []
    for name, cells in series.items():
        if name not in settings.not_inputs:
            try:
                verdicts[name] = screened(name, cells)
            except TextAmongNumbersError as error:
                faults.append(error)
    raise_together(faults)
    columns = [each for each in verdicts.values() if isinstance(each, Column)]
    left_out = {name: why for name, why in verdicts.items() if not isinstance(why, Column)}
    traits = [name for name, why in left_out.items() if why == "protected"]
    if unasked := [name for name in traits if name not in settings.protected]:
        warn(
            f"Left out {quoted(unasked)}: lenders may not decide on sex, marital status, race, "
            "religion or nationality. If a column is none of these, or you may use it, set "
            f"{keyword('keep', unasked[:1])}."
        )
    if not columns:
        # With nothing else to learn from, a run of whole numbers was meant as the input.
        for name, why in list(left_out.items()):
            is_named_id = name == settings.group or _has_identifier_name(name)
            if why == "identifier" and has_number_dtype(series[name]) and not is_named_id:
                columns.append(with_settings(Column(name, "number"), settings))
                del left_out[name]
    return columns, left_out


def _parsed(
    name: str, cells: pd.Series, is_code: bool, labels: Labels | None
) -> tuple[Column, pd.Series]:
    """Infer a column, and give its cells a numeric dtype or the categorical one, in one pass."""
    if not is_code and holds_numbers(name, cells):
        if not has_number_dtype(cells):
            cells = pd.Series(as_numbers(cells).values, name=name)
        return Column(name, "number"), cells
    labels = labels or as_labels(cells)
    if not (is_code or isinstance(cells.dtype, pd.CategoricalDtype)):
        _warn_of_numbers_as_text(name, labels.spellings)
    categories = pd.Categorical.from_codes(labels.codes, pd.Index(labels.spellings, dtype=object))
    return category_of(name, cells, labels.spellings), pd.Series(categories, name=name)


def reason_to_leave_out(
    column: Column, series: pd.Series, frequencies: Floats | None
) -> LeftOut | None:
    """Tell whether the column names or describes single loans or customers.

    `frequencies` are the row weights, where those are counts.
    """
    may_name_customers = identity_rank(column.name, series) is not None
    if may_name_customers and tally(series, frequencies).is_of_individuals:
        return "identifier"
    if column.kind == "number":
        is_serial = _is_serial_number(column.name, as_numbers(series).values, frequencies)
        return "identifier" if is_serial else None
    cells = as_labels(series)
    totals = cells.totals(frequencies)
    n_distinct = np.count_nonzero(totals)
    if n_distinct < _MIN_DISTINCT or n_distinct <= totals.sum() / 2:
        return None
    mean_words = np.mean([len(spelling.split()) for spelling in cells.spellings[:_HEAD_ROWS]])
    return "free_text" if mean_words > _MAX_IDENTIFIER_WORDS else "identifier"


def _has_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name_words(name)))


def _is_serial_number(name: str, values: Floats, frequencies: Floats | None) -> bool:
    """Tell whether these are whole numbers that never repeat or, if named like an id, seldom do."""
    if (np.nan_to_num(values[:_HEAD_ROWS]) % 1).any():
        return False
    is_finite = np.isfinite(values)
    values = values[is_finite]
    n_rows = len(values) if frequencies is None else frequencies[is_finite].sum()
    head = values[:_HEAD_ROWS]
    if not _has_identifier_name(name) and len(np.unique(head)) < len(head):
        return False
    n_distinct = len(np.unique(values))
    if n_distinct < _MIN_DISTINCT or (values % 1).any():
        return False
    if _has_identifier_name(name):
        return bool(n_distinct > n_rows / 2)
    # A quantity with this many rows in this range would repeat a value many times over.
    expected_repeats = n_rows**2 / 2 / (float(values.max()) - float(values.min()))
    return bool(n_distinct >= n_rows and expected_repeats >= _MIN_EXPECTED_REPEATS)


def holds_dates(name: str, series: pd.Series) -> bool:
    """Tell whether a column holds dates: as such, as text, or written as numbers."""
    if is_date_column(series):
        return True
    filled = _thinned(series).dropna()
    if len(filled) < _VALUES_FOR_DATES:  # a column that is seldom filled is searched whole
        filled = _thinned(series.dropna())
    numbers = as_numbers(filled)
    values = np.unique(numbers.values[numbers.values >= 0])
    is_text = numbers.text is not None and 2 * numbers.text.sum() > len(numbers.text)
    if is_text or not (values > _LEAST_DATE).any():
        return False
    values = values[:: len(values) // _VALUES_FOR_DATES + 1]
    spellings = [each for each in map(spell, values) if not _NO_DATE.fullmatch(each)]
    if len(spellings) < 2:
        return False

    def are_all(pattern: re.Pattern[str]) -> bool:
        return bool(np.mean([bool(pattern.fullmatch(each)) for each in spellings]) >= _DATE_SHARE)

    words, first, last = name_words(name), float(spellings[0]), float(spellings[-1])
    if _DATE_NAME.search(words) and first > _LEAST_DATE and last < 3 * first:
        return True
    is_one_width = last < 2 * first
    return are_all(_DATE_NUMBER) or (
        bool(_PERIOD_NAME.search(words)) and is_one_width and are_all(_PERIOD_NUMBER)
    )


def _thinned(series: pd.Series) -> pd.Series:
    return series.iloc[:: len(series) // _ROWS_FOR_DATES + 1]


def _is_constant(
    column: Column, series: pd.Series, weights: Floats | None, min_blanks: float
) -> bool:
    """Tell whether a column has under two values. At least `min_blanks` blanks count as one."""
    if column.kind == "number":
        values = as_numbers(series).values
        if _varies(values[:_HEAD_ROWS]) or _varies(values):
            return False
    elif len(column.levels) > 1 and not column.ordered:  # then it lists only levels that occur
        return False
    totals = as_labels(series).totals(weights)
    n_values = int(np.count_nonzero(totals))
    if column.has_other:
        n_values = min(n_values, len(column.levels) + 1)
    total_weight = len(series) if weights is None else weights.sum()
    if total_weight - totals.sum() >= min_blanks - TOLERANCE:
        n_values += 1
    return n_values < 2


def _varies(values: Floats) -> bool:
    """Tell whether there are two different values, ignoring NaN."""
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))


def _warn_of_numbers_as_text(name: str, levels: Sequence[str]) -> None:
    """Warn if a text column has the many values of a quantity, and name a stray cell."""
    numerals = [level for level in levels if NUMERAL.fullmatch(level)]
    is_code = any(re.match("0[0-9]", numeral) for numeral in numerals)  # such as a postcode
    if is_code or len(numerals) <= max(MANY_LEVELS, _NUMERAL_SHARE * len(levels)):
        return
    stray = next((level for level in levels if not NUMERAL.fullmatch(level)), None)
    cause = "is stored as text" if stray is None else f'has "{stray}" among them'
    warn(
        f'Column "{name}" holds numbers but {cause}, so it was not used as a number. '
        f"Convert it if it is a quantity. If it holds codes, set {keyword('categorical', [name])}."
    )
