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
from collections.abc import Iterable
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
        self._first_bin = data.features[features[0]].first_bin
        self._width = max(data.features[index].n_codes for index in features)
        self._codes = np.tile(np.arange(self._first_bin, self._width), (len(features), 1))
        is_round = np.ones(self._codes.shape, bool)
        for row, index in zip(is_round, features, strict=True):
            if (marks := data.features[index].is_round) is not None:
                row[: len(marks)] = marks
        self._is_round = None if is_round.all() else is_round

    def make_state(self, rows: Rows) -> Floats:
        raise NotImplementedError("A subclass counts rows in memory.")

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


class HardLabelBlock(HistogramBlock):
    """Builds histograms of rows that each belong to one class.

    A row's class and code make one *key*, so that a column's histogram is a bincount of its keys.
    """

    def make_state(self, rows: Rows) -> Floats:
        n_classes, n_columns = self._data.n_classes, len(self.features)
        n_keys = self._width * n_classes
        n_cells = len(rows) * n_columns
        if n_cells <= 2 * _CHUNK_CELLS:
            # At a small node, one call for all the columns is quicker than a call for each.
            keys = self._keys.take(rows.index, axis=1) + np.arange(n_columns)[:, None] * n_keys
            weights = None if rows.weights is None else np.tile(rows.weights, n_columns)
            counts = np.bincount(keys.ravel(), weights, n_columns * n_keys)
        elif rows.weights is None and n_keys * self._width <= _MAX_PAIR_KEYS:
            starts = range(0, len(rows), _CHUNK_CELLS)
            chunks = [rows.index[start : start + _CHUNK_CELLS] for start in starts]
            count_chunk = partial(self._count_in_pairs, self._pair_keys)
            counts = np.sum(map_columns(count_chunk, chunks, n_cells), axis=0)
        else:
            counts = np.array(
                map_columns(lambda column: _count_keys(column, rows, n_keys), self._keys, n_cells)
            )
        by_column = counts.reshape(n_columns, n_classes, self._width)
        return np.ascontiguousarray(by_column.transpose(1, 0, 2), dtype=float)

    @cached_property
    def _keys(self) -> Indices:
        """Each key is class * width + code. The shape is (columns, rows)."""
        dtype = np.min_scalar_type(self._width * self._data.n_classes)
        offsets = self._data.classes.astype(dtype) * dtype.type(self._width)
        keys = np.empty((len(self.features), len(offsets)), dtype)
        for index, column_keys in zip(self.features, keys, strict=True):
            np.add(self._data.features[index].codes, offsets, out=column_keys, casting="unsafe")
        return keys

    @cached_property
    def _pair_keys(self) -> Indices:
        """Each key holds a row's class and its codes in two columns. The shape is (rows, pairs).

        An odd column out is paired with itself.
        """
        codes = [self._data.features[index].codes for index in self.features]
        pairs = list(zip(codes[::2], [*codes[1::2], codes[-1]], strict=False))
        classes = self._data.classes
        keys = np.empty((len(classes), len(pairs)), np.uint16)
        for start in range(0, len(classes), _CHUNK_CELLS):
            chunk = slice(start, start + _CHUNK_CELLS)
            offsets = classes[chunk].astype(np.uint16) * self._width
            for pair, (first, second) in enumerate(pairs):
                keys[chunk, pair] = (offsets + first[chunk]) * self._width + second[chunk]
        return keys

    def _count_in_pairs(self, pair_keys: Indices, index: Indices) -> Indices:
        """Count some rows, with the shape (columns, classes, codes).

        One bincount gives the joint histogram of two columns, whose margins are their own
        histograms. That takes half as long as counting each column.
        """
        shape = (self._data.n_classes, self._width, self._width)
        histograms = []
        for keys in pair_keys.take(index, axis=0, mode="clip").T:
            joint = np.bincount(keys, minlength=math.prod(shape)).reshape(shape)
            histograms += [joint.sum(axis=2), joint.sum(axis=1)]
        return np.array(histograms[: len(self.features)])


class SoftLabelBlock(HistogramBlock):
    """Builds histograms of rows that belong partly to each of two classes."""

    def __init__(self, data: TrainingSet, features: list[int]) -> None:
        super().__init__(data, features)
        self._table = CodeTable([data.features[index] for index in features])

    def make_state(self, rows: Rows) -> Floats:
        return self._table.sums(rows.index, self._data.counts_by_row(rows))


class CodeTable:
    """Holds several features side by side, to add up values by the codes of all of them at once."""

    def __init__(self, features: list[Feature]) -> None:
        self.width = max(feature.n_codes for feature in features)
        # A key is column * width + code, so that all the columns' histograms are one bincount.
        codes = np.column_stack([feature.codes for feature in features]).astype(np.intp)
        self._keys = codes + np.arange(len(features)) * self.width  # (rows, columns)

    def sums(self, rows: Indices, values: Iterable[Floats]) -> Floats:
        """Add up n arrays that have a value for each of the `rows`, as (n, columns, codes)."""
        n_columns = self._keys.shape[1]
        keys = self._keys.take(rows, axis=0).ravel()
        sums = [
            np.bincount(keys, each.repeat(n_columns), n_columns * self.width) for each in values
        ]
        return np.array(sums, float).reshape(-1, n_columns, self.width)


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
    binned_block = HardLabelBlock if data.soft_labels is None else SoftLabelBlock
    return [
        (SortedBlock if data.features[group[0]].kind == "exact" else binned_block)(data, group)
        for group in group_features(data)
    ]


def group_features(data: TrainingSet) -> list[list[int]]:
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
    return list(groups.values())


def _count_keys(column_keys: Indices, rows: Rows, n_keys: int) -> Floats:
    """Add up the rows' weights by their key in one column, a chunk of rows at a time."""
    counts = np.zeros(n_keys)
    has_all_rows = len(rows) == len(column_keys)
    for start in range(0, len(rows), _CHUNK_CELLS):
        chunk = slice(start, start + _CHUNK_CELLS)
        if has_all_rows:
            keys = column_keys[chunk]
        else:
            keys = column_keys.take(rows.index[chunk], mode="clip")
        weights = None if rows.weights is None else rows.weights[chunk]
        counts += np.bincount(keys, weights, n_keys)
    return counts
