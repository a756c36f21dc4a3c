"""The learner's split search is run at one node of a book's tree here, on rows binned once."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from rulekit._utils.validation import validated
from rulekit.book.data import Book
from rulekit.induction.build import grow_to_size
from rulekit.induction.growth import Start, TreeGrower
from rulekit.induction.histograms import make_blocks
from rulekit.induction.settings import TreeSettings
from rulekit.learning import fitting
from rulekit.learning.preparing import as_row_weights
from rulekit.learning.settings import default_settings
from rulekit.learning.shaping.loans import Loans
from rulekit.model.conditions import Condition
from rulekit.model.nodes import Candidate, Tree


class ColumnSplit(NamedTuple):
    """A column's best split at a node, with the condition of each of its branches."""

    candidate: Candidate
    conditions: list[Condition]


def tree_settings(book: Book) -> TreeSettings:
    """Give the limits that a book was learned with. A blank takes one branch, as in any book."""
    names = [setting.name for setting in fields(TreeSettings)]
    recorded = {name: value for name, value in book.provenance.settings.items() if name in names}
    max_bins = recorded.get("max_bins") or default_settings()["max_bins"]
    return validated(TreeSettings, recorded | {"missing": "branch", "max_bins": max_bins})


class SplitSearch:
    """Searches on the outcomes themselves, since a book does not hold its guide."""

    def __init__(self, book: Book, loans: Loans) -> None:
        self._loans, self._columns = loans, loans.schema.columns
        loans.read(column.name for column in self._columns)
        settings, weights = tree_settings(book), as_row_weights(loans.weights)
        self._is_coded = loans.at_root if weights is None else loans.at_root & (weights > 0)
        coded = fitting.code_table(
            self._columns,
            loans.series.__getitem__,
            classes=np.where(self._is_coded, loans.outcomes, -1),
            n_classes=2,
            weights=weights,
            settings=settings,
        )
        if class_weight := book.provenance.settings.get("class_weight"):
            coded = fitting.with_class_weights(coded, class_weight, book.schema.target.outcomes)
        # The book has settled which columns know blanks, whatever these rows hold.
        features = [
            replace(feature, places_blanks=column.knows_blanks)
            for column, feature in zip(self._columns, coded.data.features, strict=True)
        ]
        self._data = replace(coded.data, features=features)
        # A node's candidates are usually looked at just before one of them is taken.
        self._last_search: tuple[Sequence[Condition], list[ColumnSplit]] | None = None
        self._blocks = make_blocks(self._data)
        # A limit that is a share is a share of all the rows, and not of a node's.
        total = float(self._data.class_counts(self._data.all_rows()).sum())
        self._settings = replace(
            settings,
            min_samples_leaf=max(settings.leaf_floor(total), 1),
            min_samples_split=max(settings.split_floor(total), 1),
        )

    def splits(self, path: Sequence[Condition]) -> list[ColumnSplit]:
        """Give each column's best split: the learner's own choice first, and then by gain."""
        if self._last_search and self._last_search[0] == path:
            return self._last_search[1]
        splits = [
            ColumnSplit(
                fitting.as_candidate(score, self._columns),
                fitting.branch_conditions(split, self._columns[split.feature]),
            )
            for score, split in self._grower(path).root_splits()
        ]
        splits.sort(key=lambda each: (each.candidate.verdict != "won", -each.candidate.gain))
        self._last_search = (path, splits)
        return splits

    def grow(self, path: Sequence[Condition], max_rules: int) -> Tree:
        root = grow_to_size(self._grower(path), self._data, max_rules, self._settings.overgrow)
        return fitting.freeze_tree(root, self._columns)

    def _grower(self, path: Sequence[Condition]) -> TreeGrower:
        positions = np.flatnonzero(self._loans.where(path)[self._is_coded])
        tested = {condition.column for condition in path}
        features = (index for index, column in enumerate(self._columns) if column.name in tested)
        start = Start(self._blocks, depth=len(path), path_features=frozenset(features))
        return TreeGrower(self._data, self._settings, self._data.rows_at(positions), start)
