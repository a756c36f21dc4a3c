"""Class weights along each column at a node: from histograms, or from rows kept in sorted order.

Columns that are searched alike form a block, so that one array expression scores them all.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.learning.induction.features import Rows, TrainingSet
from rulekit.learning.induction.splits import Part

_CHUNK_CELLS = 65_536
_RESIDUE = 1e-9  # what subtracting weighted histograms leaves in a bin that is really empty


@dataclass(frozen=True)
class Tally:
    """Some columns at one node. A position is a bin of a histogram, or a row in sorted order."""

    features: list[int]
    mass: Floats  # (classes, columns, positions)
    low: Floats  # (classes, columns, 1 + special codes): the blank first
    ends_run: Mask  # (columns, positions): a cut may follow this position
    codes: Indices  # (columns, positions)


class HistogramBlock:
    """Binned numbers, or levels. Its state at a node is a (classes, columns, codes) histogram."""

    def __init__(self, data: TrainingSet, features: list[int]) -> None:
        self.features = features
        members = [data.features[each] for each in features]
        self._first_bin = members[0].first_bin
        self._n_classes = data.n_classes
        self._width = max(member.n_codes for member in members)
        # With the class folded into the code, a column's histogram is one bincount.
        dtype = np.min_scalar_type(self._width * data.n_classes)
        offsets = data.classes.astype(dtype) * dtype.type(self._width)
        self._folded = np.empty((len(members), len(offsets)), dtype)
        for member, folded in zip(members, self._folded, strict=True):
            np.add(member.codes, offsets, out=folded, casting="unsafe")

    def start(self, rows: Rows) -> Floats:
        size, n_columns = self._width * self._n_classes, len(self.features)
        if len(rows) * n_columns <= 2 * _CHUNK_CELLS:
            keys = self._folded.take(rows.index, axis=1) + np.arange(n_columns)[:, None] * size
            weights = None if rows.weights is None else np.tile(rows.weights, n_columns)
            counts = np.bincount(keys.ravel(), weights, n_columns * size)
        else:
            cells = len(rows) * n_columns
            counts = np.array(
                map_columns(lambda column: _count(column, rows, size), self._folded, cells)
            )
        by_column = counts.reshape(n_columns, self._n_classes, self._width)
        return np.ascontiguousarray(by_column.transpose(1, 0, 2), dtype=float)

    def descend(self, histogram: Floats, rows: Rows, parts: list[Part]) -> list[Floats]:
        """Count all but the largest branch, which is its parent less the others."""
        largest = max(range(len(parts)), key=lambda branch: len(parts[branch].rows))
        counted = [self.start(part.rows) for i, part in enumerate(parts) if i != largest]
        rest = histogram - sum(counted)
        if sum(len(part.rows) for part in parts) < len(rows):
            dropped = np.ones(len(rows), bool)
            for part in parts:
                dropped[part.positions] = False
            rest -= self.start(rows.take(np.flatnonzero(dropped)))
        rest[rest < _RESIDUE * np.maximum(histogram, 1)] = 0
        counted.insert(largest, rest)
        return counted

    def chunks(self, n_rows: int) -> list[slice]:
        return [slice(None)]

    def tally(self, histogram: Floats, rows: Rows, chunk: slice) -> Tally:
        mass = histogram[:, :, self._first_bin :]
        codes = np.broadcast_to(np.arange(self._first_bin, self._width), mass.shape[1:])
        low = histogram[:, :, : self._first_bin]
        return Tally(self.features, mass, low, mass.sum(0) > 0, codes)


class ChanceBlock(HistogramBlock):
    """Histograms of rows that belong to both classes in part."""

    def __init__(self, data: TrainingSet, features: list[int]) -> None:
        self.features, self._data = features, data
        members = [data.features[each] for each in features]
        self._first_bin = members[0].first_bin
        self._width = max(member.n_codes for member in members)
        by_row = np.column_stack([member.codes for member in members]).astype(np.intp)
        self._keys = by_row + np.arange(len(members)) * self._width

    def start(self, rows: Rows) -> Floats:
        n_columns = len(self.features)
        keys, size = self._keys.take(rows.index, axis=0).ravel(), n_columns * self._width
        counts = [
            np.bincount(keys, each.repeat(n_columns), size) for each in self._data.by_class(rows)
        ]
        return np.array(counts, float).reshape(2, n_columns, self._width)


class SortedBlock:
    """Exact numbers, sorted once. Its state at a node is each column's order of the node's rows."""

    def __init__(self, data: TrainingSet, features: list[int]) -> None:
        self.features = features
        self._data = data
        self._first_bin = data.features[features[0]].first_bin
        self._codes = np.array([data.features[each].codes for each in features])

    def start(self, rows: Rows) -> Indices:
        def order(codes: Indices) -> Indices:
            return np.argsort(codes.take(rows.index), kind="stable").astype(np.int32)

        return np.array(map_columns(order, self._codes, self._codes.size))

    def descend(self, order: Indices, rows: Rows, parts: list[Part]) -> list[Indices]:
        def restrict(part: Part) -> Indices:
            renumbered = np.full(len(rows), -1, np.int32)
            renumbered[part.positions] = np.arange(len(part.rows))
            kept = np.empty((len(order), len(part.rows)), np.int32)
            for chunk in self.chunks(len(rows)):
                moved = renumbered.take(order[chunk]).ravel()
                moved.compress(moved >= 0, out=kept[chunk].reshape(-1))
            return kept

        return map_columns(restrict, parts, order.size)

    def chunks(self, n_rows: int) -> list[slice]:
        step = max(1, _CHUNK_CELLS // max(n_rows, 1))
        return [slice(start, start + step) for start in range(0, len(self.features), step)]

    def tally(self, order: Indices, rows: Rows, chunk: slice) -> Tally:
        order = order[chunk].astype(np.intp)
        unsorted = self._codes[chunk].take(rows.index, axis=1)
        codes = unsorted.take(order + np.arange(len(order))[:, None] * len(rows))
        mass = self._data.by_class(rows).take(order, axis=1)
        ends_run = codes >= self._first_bin
        # Blanks and special codes sort first, so only the head of each column holds any.
        head = slice(0, len(rows) - int(ends_run.sum(axis=1).min()))
        low = np.stack(
            [(mass[..., head] * (codes[:, head] == i)).sum(-1) for i in range(self._first_bin)], -1
        )
        mass[..., head] *= ends_run[:, head]
        ends_run[:, :-1] &= codes[:, :-1] != codes[:, 1:]
        return Tally(self.features[chunk], mass, low, ends_run, codes)


Block = HistogramBlock | SortedBlock


def make_blocks(data: TrainingSet) -> list[Block]:
    alike = defaultdict(list)
    for index, feature in enumerate(data.features):
        if feature.n_bins:
            # Histograms are padded to their block's widest, so wide columns keep to themselves.
            width = 0 if feature.kind == "exact" else max(feature.n_codes, 127).bit_length()
            alike[feature.kind, feature.n_special, width].append(index)
    binned = HistogramBlock if data.chances is None else ChanceBlock
    return [
        (SortedBlock if kind == "exact" else binned)(data, features)
        for (kind, _, _), features in alike.items()
    ]


def _count(folded: Indices, rows: Rows, size: int) -> Floats:
    counts = np.zeros(size)
    everyone = len(rows) == len(folded)
    for start in range(0, len(rows), _CHUNK_CELLS):
        chunk = slice(start, start + _CHUNK_CELLS)
        keys = folded[chunk] if everyone else folded.take(rows.index[chunk], mode="clip")
        counts += np.bincount(keys, None if rows.weights is None else rows.weights[chunk], size)
    return counts
