"""A table is read once here, so that a tree can be counted on it again after every step."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from rulekit._utils.values import Cells, Mask, require_columns
from rulekit.model.conditions import Condition
from rulekit.model.counts import Counts, Sample, count_groups
from rulekit.model.predicates import not_false_tests, true_tests
from rulekit.model.schema import Schema
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide_without_notes
from rulekit.scoring.matching import Matcher
from rulekit.scoring.money import read_money
from rulekit.scoring.outcomes import read_outcomes
from rulekit.scoring.rule_book import RuleBook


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

    def counts(self, rows: Mask) -> Counts:
        """Count the goods and the bads among some loans, by their number and weight alone."""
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
