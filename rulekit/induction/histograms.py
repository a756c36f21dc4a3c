"""Counts the classes along each column at a node, which is all that the split search needs.

Columns that are searched alike form a *block*, so that one array expression scores them all. A
block has a *state* at each node: a histogram for binned columns and levels, or the sorted order of
the node's rows for exact numbers. Every block has the same four methods:

- `make_state` computes the state of some rows from scratch
- `child_states` derives the states of a node's children from its own, which is cheaper
- `column_chunks` divides the columns into pieces of work
- `column_counts` turns a state into the `ColumnCounts` of one such piece
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.features import Feature
from rulekit.induction.rows import BranchRows, Rows, TrainingSet

_CHUNK_CELLS = 65_536  # few enough to stay in the processor's cache
_ROUNDING_ERROR = 1e-9  # what subtracting weighted histograms leaves in a bin that is really empty
_MAX_PAIR_KEYS = 32_768  # more would not stay in the cache, or fit in 16 bits
_FEWEST_ROWS_FOR_PAIRS = 4_000  # with fewer, the joint histograms are larger than the rows
_NARROW_CODES = 127  # columns with up to this many codes can all share a block


@dataclass(frozen=True)
class ColumnCounts:
    """The class counts of some columns at one node.

    A position is a bin of a histogram or, for exact numbers, a row in sorted order.
    """

    features: list[int]
    counts: Floats  # (classes, columns, positions), without the reserved codes
    reserved: Floats  # (classes, columns, reserved codes): the blank, then the special codes
    can_cut_after: Mask  # (columns, positions): true at the last position of each value present
    codes: Indices  # (columns, positions)
    is_round: Mask | None = None  # (columns, positions), if some cuts are not: see `Feature`


class HistogramBlock:
    """Binned numbers, or levels. The state is a histogram of shape (classes, columns, codes)."""

    def __init__(self, data: TrainingSet, features: list[int]) -> None:
        self.features = features
        self._data = data
        self._columns = [data.features[index] for index in features]
        self._first_bin = self._columns[0].first_bin
        self._width = max(column.n_codes for column in self._columns)
        self._codes = np.tile(np.arange(self._first_bin, self._width), (len(features), 1))
        is_round = np.ones(self._codes.shape, bool)
        for row, column in zip(is_round, self._columns, strict=True):
            if column.is_round is not None:
                row[: len(column.is_round)] = column.is_round
        self._is_round = None if is_round.all() else is_round

    def make_state(self, rows: Rows) -> Floats:
        data = self._data
        if data.soft_labels is not None:
            return sums_by_code(self._columns, rows.index, data.counts_by_row(rows))
        count = self._count_each
        can_pair = rows.weights is None and data.n_classes * self._width**2 <= _MAX_PAIR_KEYS
        if can_pair and len(rows) >= _FEWEST_ROWS_FOR_PAIRS:
            count = partial(self._count_in_pairs, self._pair_keys)
        starts = range(0, len(rows) or 1, _CHUNK_CELLS)
        chunks = [rows.take(slice(start, start + _CHUNK_CELLS)) for start in starts]
        counts = np.sum(map_columns(count, chunks, len(rows) * len(self.features)), axis=0)
        return np.ascontiguousarray(counts.transpose(1, 0, 2), dtype=float)

    def stacked(self, histograms: list[Floats]) -> Floats:
        """Make a state from every feature's histogram, which was counted elsewhere."""
        state = np.zeros((self._data.n_classes, len(self.features), self._width))
        for position, feature in enumerate(self.features):
            state[:, position, : histograms[feature].shape[1]] = histograms[feature]
        return state

    def child_states(self, histogram: Floats, rows: Rows, parts: list[BranchRows]) -> list[Floats]:
        """Count every branch but the largest, which is its parent less the others."""
        largest = max(range(len(parts)), key=lambda branch: len(parts[branch].rows))
        histograms = [self.make_state(part.rows) for i, part in enumerate(parts) if i != largest]
        others = list(histograms)
        if sum(len(part.rows) for part in parts) < len(rows):
            is_unplaced = np.ones(len(rows), bool)
            for part in parts:
                is_unplaced[part.positions] = False
            others.append(self.make_state(rows.take(np.flatnonzero(is_unplaced))))
        histograms.insert(largest, less_others(histogram, others))
        return histograms

    def column_chunks(self, n_rows: int) -> list[slice]:
        return [slice(None)]

    def column_counts(self, histogram: Floats, rows: Rows, chunk: slice) -> ColumnCounts:
        counts = histogram[:, :, self._first_bin :]
        return ColumnCounts(
            features=self.features,
            counts=counts,
            reserved=histogram[:, :, : self._first_bin],
            can_cut_after=counts.sum(0) > 0,
            codes=self._codes,
            is_round=self._is_round,
        )

    def _count_each(self, rows: Rows) -> Indices:
        """Count some rows, with the shape (columns, classes, codes)."""
        shape = (self._data.n_classes, self._width)
        offsets = self._data.classes.take(rows.index).astype(np.intp) * self._width
        counts = [
            np.bincount(offsets + column.codes.take(rows.index), rows.weights, math.prod(shape))
            for column in self._columns
        ]
        return np.reshape(counts, (-1, *shape))

    def _count_in_pairs(self, pair_keys: Indices, rows: Rows) -> Indices:
        """Do what `_count_each` does in half the time, for rows without weights.

        One bincount gives the joint histogram of two columns, whose margins are their own.
        """
        shape = (self._data.n_classes, self._width, self._width)
        histograms = []
        for keys in pair_keys.take(rows.index, axis=0, mode="clip").T:
            joint = np.bincount(keys, minlength=math.prod(shape)).reshape(shape)
            histograms += [joint.sum(axis=2), joint.sum(axis=1)]
        return np.array(histograms[: len(self.features)])

    @cached_property
    def _pair_keys(self) -> Indices:
        """Each key holds a row's class and its codes in two columns. The shape is (rows, pairs).

        An odd column out is paired with itself.
        """
        codes = [column.codes for column in self._columns]
        pairs = list(zip(codes[::2], [*codes[1::2], codes[-1]], strict=False))
        classes = self._data.classes
        keys = np.empty((len(classes), len(pairs)), np.uint16)
        for start in range(0, len(classes), _CHUNK_CELLS):
            chunk = slice(start, start + _CHUNK_CELLS)
            offsets = classes[chunk].astype(np.uint16) * self._width
            for pair, (first, second) in enumerate(pairs):
                keys[chunk, pair] = (offsets + first[chunk]) * self._width + second[chunk]
        return keys


def sums_by_code(features: Sequence[Feature], rows: Indices, values: Floats) -> Floats:
    """Add up `values` of shape (n, rows) by each feature's codes, as (n, features, codes)."""
    width = max((feature.n_codes for feature in features), default=0)
    sums = np.empty((len(values), len(features), width))
    for column, feature in enumerate(features):
        codes = feature.codes.take(rows).astype(np.intp)
        sums[:, column] = [np.bincount(codes, each, width) for each in values]
    return sums


class SortedBlock:
    """Exact numbers, which are sorted once at the root and never again.

    The state has shape (columns, rows): the positions of the node's rows, in each column's order.
    """

    def __init__(self, data: TrainingSet, features: list[int]) -> None:
        self.features = features
        self._data = data
        self._first_bin = data.features[features[0]].first_bin
        self._codes = np.array([data.features[index].codes for index in features])

    def make_state(self, rows: Rows) -> Indices:
        def sort_column(codes: Indices) -> Indices:
            return np.argsort(codes.take(rows.index), kind="stable").astype(np.int32)

        return np.array(map_columns(sort_column, self._codes, self._codes.size))

    def child_states(self, order: Indices, rows: Rows, parts: list[BranchRows]) -> list[Indices]:
        """Filter the parent's order down to each child's rows, and renumber them."""

        def child_order(part: BranchRows) -> Indices:
            position_in_child = np.full(len(rows), -1, np.int32)
            position_in_child[part.positions] = np.arange(len(part.rows))
            result = np.empty((len(order), len(part.rows)), np.int32)
            for chunk in self.column_chunks(len(rows)):
                renumbered = position_in_child.take(order[chunk]).ravel()
                renumbered.compress(renumbered >= 0, out=result[chunk].reshape(-1))
            return result

        return map_columns(child_order, parts, order.size)

    def column_chunks(self, n_rows: int) -> list[slice]:
        step = max(1, _CHUNK_CELLS // max(n_rows, 1))
        return [slice(start, start + step) for start in range(0, len(self.features), step)]

    def column_counts(self, order: Indices, rows: Rows, chunk: slice) -> ColumnCounts:
        order = order[chunk].astype(np.intp)
        unsorted_codes = self._codes[chunk].take(rows.index, axis=1)
        # A flat take is quicker than np.take_along_axis.
        codes = unsorted_codes.take(order + np.arange(len(order))[:, None] * len(rows))
        counts = self._data.counts_by_row(rows).take(order, axis=1)

        # Reserved codes sort first, so only the head of each column holds any.
        is_ordinary = codes >= self._first_bin
        head = slice(0, len(rows) - int(is_ordinary.sum(axis=1).min()))
        reserved = [
            (counts[..., head] * (codes[:, head] == code)).sum(-1)
            for code in range(self._first_bin)
        ]
        counts[..., head] *= is_ordinary[:, head]

        can_cut_after = is_ordinary  # changed in place, to spare a copy
        can_cut_after[:, :-1] &= codes[:, :-1] != codes[:, 1:]
        return ColumnCounts(
            features=self.features[chunk],
            counts=counts,
            reserved=np.stack(reserved, -1),
            can_cut_after=can_cut_after,
            codes=codes,
        )


Block = HistogramBlock | SortedBlock


def less_others(whole: Floats, others: list[Floats]) -> Floats:
    """Give the histogram of those rows of a node that are in none of its other parts."""
    remainder = whole - sum(others)
    remainder[remainder < _ROUNDING_ERROR * np.maximum(whole, 1)] = 0
    return remainder


def make_blocks(data: TrainingSet) -> list[Block]:
    """Group the columns that are searched alike. A column of only blanks is left out."""
    groups = defaultdict(list)
    for index, feature in enumerate(data.features):
        if not (feature.n_bins or feature.n_special):
            continue
        # Histograms are padded to their block's widest, so wide columns are grouped by width.
        width_bits = 0
        if feature.kind != "exact":
            width_bits = max(feature.n_codes, _NARROW_CODES).bit_length()
        groups[feature.kind, feature.n_special, width_bits].append(index)
    return [
        (SortedBlock if kind == "exact" else HistogramBlock)(data, features)
        for (kind, _, _), features in groups.items()
    ]
