"""Reads and bins a table once, so that a tree can be counted and searched again at every step."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from rulekit._utils.validation import validated
from rulekit._utils.values import Cells, Mask, require_columns
from rulekit.book.data import Book
from rulekit.induction.growth import OpenNode, TreeGrower
from rulekit.induction.rows import Rows
from rulekit.learning.coding import code_table, with_class_weights
from rulekit.learning.preparing import as_row_weights
from rulekit.model.conditions import Condition
from rulekit.model.counts import Counts, Sample
from rulekit.model.nodes import Candidate, Tree
from rulekit.model.predicates import not_false_tests, true_tests
from rulekit.model.schema import Schema
from rulekit.model.tally import count_groups
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide_without_notes
from rulekit.scoring.matching import Matcher
from rulekit.scoring.outcomes import read_money, read_outcomes
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import LEARN_SETTINGS, LearnSettings, TreeSettings
from rulekit.tree import as_candidate, grow, split_conditions, to_nodes

# Each column's best split at a node, with the condition of each of its branches.
Splits = dict[str, tuple[Candidate, list[Condition]]]


class Loans:
    """One sample of past loans. `at_root` marks those with an outcome that no override stops.

    They are read by `schema`, which may know more levels of unused columns than the book does.
    """

    def __init__(self, book: RuleBook, name: str, table: pd.DataFrame, schema: Schema) -> None:
        self.schema = schema
        self.outcomes, self.weights = read_outcomes(book, name, table)
        self.series = book.schema.series_of(table)
        self._name = name
        self._is_bad = self.outcomes == 1
        self._money = read_money(
            book.schema, self.series, is_bad=self._is_bad, required=self.outcomes >= 0
        )
        self._cells: dict[str, Cells] = {}
        self._matcher = Matcher(self._cells, len(table))
        self.at_root: Mask = self.outcomes >= 0
        for rule in book.overrides:
            self.read(condition.column for condition in rule.all_conditions)
            for side in rule.sides:
                self.at_root &= ~self._matcher.passes(not_false_tests(side, self.schema))

    def read(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._cells:
                needed = self.schema.supplied_columns([name])
                require_columns(needed, self.series, f'in the "{self._name}" sample')
                # Taking every row makes the values contiguous, and so quicker to test.
                self._cells[name] = self.schema[name].read(self.series[name]).take(slice(None))

    def cells(self, name: str) -> Cells:
        self.read([name])
        return self._cells[name]

    def where(self, conditions: Iterable[Condition], among: Mask | None = None) -> Mask:
        """Mark the loans, of those at the root or `among` these, that meet all the conditions."""
        conditions = list(conditions)
        self.read(condition.column for condition in conditions)
        passes = self._matcher.passes(true_tests(conditions, self.schema))
        return passes & (self.at_root if among is None else among)

    def counts(self, rows: Mask, condition: Condition | None = None) -> Counts:
        """Count the goods and the bads, by number and weight, of the rows that meet a condition."""
        rows = self.where([condition], rows) if condition else rows
        if self.weights is None:
            n_bads = int(np.count_nonzero(rows & self._is_bad))
            return Counts((int(np.count_nonzero(rows)) - n_bads, n_bads))
        outcomes, weights = self.outcomes[rows], self.weights[rows]
        one_group = np.zeros_like(outcomes)
        return count_groups(one_group, 1, outcomes, 2, weights, self.schema.weights_are_counts)[0]

    def sample(self, book: RuleBook) -> Sample:
        """Count what each of the book's rules does, as `evaluate` would."""
        self.read(book.tested_columns)
        decisions = decide_without_notes(book.plan, self._matcher)
        return count_decisions(book, decisions, self.outcomes, self.weights, self._money)


def tree_settings(book: Book) -> TreeSettings:
    """Give the limits that a book was learned with. A blank takes one branch, as in any book."""
    names = ["preset", "bad", *(setting.name for setting in fields(TreeSettings))]
    recorded = {name: value for name, value in book.provenance.settings.items() if name in names}
    max_bins = recorded.get("max_bins") or LEARN_SETTINGS["max_bins"].credit
    kind = LearnSettings if "preset" in recorded else TreeSettings
    return validated(kind, recorded | {"missing": "branch", "max_bins": max_bins})


class SplitSearch:
    """Searches on the outcomes themselves, since a book does not hold its guide."""

    def __init__(self, book: Book, loans: Loans) -> None:
        self._loans, self._columns = loans, loans.schema.columns
        loans.read(column.name for column in self._columns)
        settings, weights = tree_settings(book), as_row_weights(loans.weights)
        self._is_coded = loans.at_root if weights is None else loans.at_root & (weights > 0)
        coded = code_table(
            self._columns,
            loans.series.__getitem__,
            classes=np.where(self._is_coded, loans.outcomes, -1),
            n_classes=2,
            weights=weights,
            settings=settings,
            weights_are_counts=book.schema.weights_are_counts,
        )
        class_weight = book.provenance.settings.get("class_weight")
        coded = with_class_weights(coded, class_weight, book.schema.target.outcomes)
        # The book has settled which columns know blanks, whatever these rows hold.
        features = [
            replace(feature, places_blanks=column.knows_blanks)
            for column, feature in zip(self._columns, coded.data.features, strict=True)
        ]
        data = replace(coded.data, features=features)
        self._grower = TreeGrower(data, settings, data.weight_of(data.all_rows()))
        # A node's candidates are usually looked at just before one of them is taken.
        self._last_search: tuple[Sequence[Condition], Splits] | None = None

    def splits(self, path: Sequence[Condition]) -> Splits:
        """Give each column's best split: the learner's own choice first, and then by gain."""
        if not self._last_search or self._last_search[0] != path:
            columns, splits = self._columns, []
            for score, split in self._grower.best_splits(self._node_at(path)):
                conditions = split_conditions(split, columns[split.feature])
                splits.append((as_candidate(score, columns), conditions))
            splits.sort(key=lambda each: (each[0].verdict != "won", -each[0].gain))
            self._last_search = path, {each[0].column: each for each in splits}
        return self._last_search[1]

    def grow(self, path: Sequence[Condition], max_rules: int) -> Tree:
        return to_nodes(grow(self._grower, self._node_at(path), max_rules), self._columns)

    def _node_at(self, path: Sequence[Condition]) -> OpenNode:
        positions = np.flatnonzero(self._loans.where(path)[self._is_coded])
        weights = self._grower.data.weights
        rows = Rows(positions, None if weights is None else weights[positions])
        names = [column.name for column in self._columns]
        return self._grower.open_node(rows, [names.index(each.column) for each in path])
