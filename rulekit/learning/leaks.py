"""Finds columns that may leak the outcome, because they were filled in after it was known.

A large leak gives most of the outcome away in one split. A small one, such as recoveries that are
over 0 for a few loans, is a group of rows that is almost purely bad.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Cells, Floats, Indices, Labels
from rulekit.induction.criteria import TOLERANCE, entropy
from rulekit.induction.features import SAMPLE_ROWS, sample_rows
from rulekit.induction.growth import TreeGrower
from rulekit.induction.rows import partition_rows
from rulekit.learning.preparing import Prepared
from rulekit.model.schema import Column
from rulekit.settings import TreeSettings
from rulekit.tree import CodedTable

_LEAK_GAIN = 0.5  # as a share of the outcome's entropy
# A branch isolates the rarest class if it is this pure, and has this share and count of its rows.
_LEAK_PURITY = 0.99
_LEAK_CAPTURE = 0.2
_LEAK_ROWS = 30

# A group is almost purely bad if its share of goods is at most this, in itself and as a part of
# the whole table's.
_MAX_GOOD_SHARE = 0.1
_MAX_RELATIVE_GOOD_SHARE = 0.2
_FALSE_ALARM_RATE = 0.001  # for a column that says nothing of the outcome
_USUAL_SHARE = 0.5  # of the rows, for one value to be a column's usual one
_MAX_CODES = 30  # a number with more values is a quantity
_SEARCH_ROWS = 16_000
_PROBE_ROWS = 1_000


def suspicious_columns(prepared: Prepared, coded: CodedTable) -> tuple[str, ...]:
    """Name the columns that may leak the outcome."""
    large = _large_leaks(coded, prepared.settings)
    search = _PureGroupSearch(prepared)

    def is_suspicious(column: Column) -> bool:
        return column.name in large or search.finds_one(column.read(prepared.series[column.name]))

    n_cells = len(coded.columns) * len(prepared.outcomes)
    verdicts = map_columns(is_suspicious, coded.columns, n_cells)
    return tuple(
        column.name for column, found in zip(coded.columns, verdicts, strict=True) if found
    )


def _large_leaks(table: CodedTable, settings: TreeSettings) -> set[str]:
    """Name the columns whose best split gives much away, or isolates the rarest class."""
    data = replace(table.data, class_weights=None)
    n_rows = len(data.classes)
    min_leaf_weight = settings.leaf_floor(data.row_weights.sum()) * min(SAMPLE_ROWS / n_rows, 1)
    data = data.subset(sample_rows(n_rows))
    class_totals = data.class_counts(data.all_rows())
    rarest = class_totals.argmin()
    leak_gain = max(_LEAK_GAIN * entropy(class_totals[:, None])[0], TOLERANCE)
    leak_weight = max(_LEAK_CAPTURE * class_totals[rarest], _LEAK_ROWS)
    binary = TreeSettings(categorical_split="binary", min_samples_leaf=max(min_leaf_weight, 1))
    grower, rows = TreeGrower(data, binary, class_totals.sum()), data.all_rows()
    names = set()
    for score, split in grower.best_splits(grower.open_node(rows)):
        parts = partition_rows(split, data, rows, fractional=False)
        counts = np.array([data.class_counts(part.rows) for part in parts])  # (branches, classes)
        is_pure = counts[:, rarest] >= _LEAK_PURITY * counts.sum(1)
        if score.gain > leak_gain or (is_pure & (counts[:, rarest] >= leak_weight)).any():
            names.add(table.columns[split.feature].name)
    return names


class _PureGroupSearch:
    """Looks in a column for a group of rows that is almost purely bad, beyond chance.

    With no bad label, the rarest class counts as bad. Groups are held as "sums", an array of shape
    (3, groups) with each one's weight, its weight of bads, and its sum of squared weights.
    """

    def __init__(self, prepared: Prepared) -> None:
        outcomes, self._weights = prepared.outcomes, prepared.row_weights
        self._weights_are_counts = prepared.schema.weights_are_counts
        class_totals = np.bincount(outcomes, self._weights, minlength=2)
        bad = class_totals.argmin() if prepared.schema.target.bad is None else 1
        self._is_bad = outcomes == bad
        self._bad_rate = class_totals[bad] / class_totals.sum()
        self._purity = 1 - min(_MAX_GOOD_SHARE, _MAX_RELATIVE_GOOD_SHARE * (1 - self._bad_rate))

    def finds_one(self, cells: Cells) -> bool:
        rows = _rows_to_search(cells)
        if isinstance(cells, Labels):
            sums = self._sums_by_code(cells.codes[rows], len(cells.spellings), rows)
            groups = _level_groups(sums[:, 1:])
        else:
            codes, values = pd.factorize(cells.values[rows])
            sums = self._sums_by_code(codes, len(values), rows)
            groups = _number_groups(sums[:, 1 + values.argsort()])
        blank, filled = sums[:, :1], sums[:, 1:].sum(axis=1, keepdims=True)
        return self._has_pure(np.hstack([blank, filled, groups]))

    def _sums_by_code(self, codes: Indices, n_codes: int, rows: Indices | slice) -> Floats:
        """Blanks have the code -1, and come first."""
        codes = codes.astype(np.intp) + 1
        weights = None if self._weights is None else self._weights[rows]
        by_outcome = np.bincount(2 * codes + self._is_bad[rows], weights, 2 * (n_codes + 1))
        bads, total = by_outcome[1::2], by_outcome[::2] + by_outcome[1::2]
        squares = total
        if weights is not None and not self._weights_are_counts:
            squares = np.bincount(codes, weights**2, n_codes + 1)
        return np.array([total, bads, squares], float)

    def _has_pure(self, groups: Floats) -> bool:
        is_occupied = groups[0] > 0
        weight, bads, squares = groups[:, is_occupied & (groups[1] >= self._purity * groups[0])]
        if not len(weight):
            return False
        from scipy.special import betainc

        # The binomial chance of this many bads, on the effective number of rows.
        size = weight**2 / squares
        n_bads = size * np.minimum(bads / weight, 1)
        chances = betainc(n_bads, size - n_bads + 1, self._bad_rate)
        return bool(chances.min() * is_occupied.sum() < _FALSE_ALARM_RATE)


def _rows_to_search(cells: Cells) -> Indices | slice:
    """A long column is sampled, unless it has a usual value or few values."""
    values = cells.codes if isinstance(cells, Labels) else cells.values
    if len(values) <= SAMPLE_ROWS:
        return slice(None)
    rows = sample_rows(len(values))
    _, counts = np.unique(values[rows[:: SAMPLE_ROWS // _PROBE_ROWS]], return_counts=True)
    if counts.max() >= _USUAL_SHARE * counts.sum() or len(counts) <= _MAX_CODES:
        return slice(None)
    return rows[:: SAMPLE_ROWS // _SEARCH_ROWS]


def _level_groups(by_level: Floats) -> Floats:
    """Give each level, and all but the commonest together."""
    if not by_level.size:
        return by_level
    others = np.delete(by_level, by_level[0].argmax(), axis=1)
    return np.hstack([by_level, others.sum(axis=1, keepdims=True)])


def _number_groups(by_value: Floats) -> Floats:
    """Give the groups of a numeric column, from the sums of its values in rising order.

    A sound predictor's far end may be purely bad too, but the risk climbs to it. So a single value
    or an end counts only if most of the rows next to it are good.
    """
    if not by_value.size:
        return by_value
    weight, bads = by_value[:2]
    groups = [_abrupt_ends(by_value), _abrupt_ends(by_value[:, ::-1])]
    if len(weight) <= _MAX_CODES:
        is_mostly_good = np.pad(bads < weight / 2, 1, constant_values=True)
        groups.append(by_value[:, is_mostly_good[:-2] & is_mostly_good[2:]])
    else:
        groups.append(by_value[:, [0, -1]])  # where a code such as -1 or 999 would be
    usual = int(weight.argmax())
    if weight[usual] >= _USUAL_SHARE * weight.sum():
        groups += [
            side.sum(axis=1, keepdims=True) for side in np.hsplit(by_value, [usual, usual + 1])
        ]
    return np.hstack(groups)


def _abrupt_ends(by_value: Floats) -> Floats:
    """Give each bad run from the first value, where as many rows after it are mostly good."""
    runs = by_value.cumsum(axis=1)
    weight, bads = runs[:2]
    ends = np.flatnonzero((weight >= _LEAK_ROWS) & (bads >= (1 - _MAX_GOOD_SHARE) * weight))
    doubled = np.minimum(np.searchsorted(weight, 2 * weight[ends]), len(weight) - 1)
    is_abrupt = bads[doubled] - bads[ends] < (weight[doubled] - weight[ends]) / 2
    return runs[:, ends[is_abrupt]]
