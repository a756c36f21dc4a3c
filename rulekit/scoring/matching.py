"""The plan's yes-or-no tests are evaluated on a table here, a whole column at a time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Cells, Indices, Labels, Mask, Numbers, require_columns
from rulekit.book.data import policy_schema
from rulekit.book.steps import FirstMatch
from rulekit.model.conditions import Condition
from rulekit.model.predicates import LevelTest, Test, Tests, true_tests, unknown_tests
from rulekit.model.schema import Schema
from rulekit.rules import Rule

# The masks of this many rows stay in the processor's cache.
_CHUNK_ROWS = 131_072
_MOST_CACHED_TESTS = 256


class Matcher:
    """Some rows of a table, read for testing. Rules share tests, so recent results are cached."""

    def __init__(self, cells: Mapping[str, Cells], n_rows: int) -> None:
        self.cells = cells
        self.n_rows = n_rows
        self._cache: dict[Test, Mask] = {}

    @classmethod
    def read(cls, names: Iterable[str], schema: Schema, table: pd.DataFrame) -> Self:
        series, needed = schema.series_of(table), list(dict.fromkeys(names))
        supplied = (each for name in needed for each in schema.with_parts(name) if not each.formula)
        require_columns(
            dict.fromkeys(column.name for column in supplied),
            series,
            "in the table, and the rules need it",
        )
        return cls({name: schema[name].read(series[name]) for name in needed}, len(table))

    def take(self, rows: Indices | slice) -> Self:
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        return type(self)({name: cells.take(rows) for name, cells in self.cells.items()}, n_rows)

    def passes(self, tests: Iterable[Test]) -> Mask:
        """Find the rows that pass all of the tests."""
        passed = np.ones(self.n_rows, bool)
        for test in tests:
            if test not in self._cache:
                if len(self._cache) == _MOST_CACHED_TESTS:
                    self._cache.clear()
                self._cache[test] = _evaluate(test, self.cells[test.column])
            passed &= self._cache[test]
        return passed

    def where_true(self, rule: Rule, schema: Schema) -> Mask:
        """Find the rows for which a written rule is true."""
        own = policy_schema(schema, rule)
        return reduce(np.logical_or, (self.passes(true_tests(side, own)) for side in rule.sides))

    def where_not_false(self, rule: Rule, schema: Schema) -> Mask:
        """This is quicker than `not_false_tests`, as all rules share a column's test of unknown."""
        own, is_open = policy_schema(schema, rule), np.zeros(self.n_rows, bool)
        for side in rule.sides:
            is_side_open = np.ones(self.n_rows, bool)
            for condition in side:
                is_true = self.passes(true_tests([condition], own))
                is_side_open &= is_true | self.passes(unknown_tests([condition], schema))
            is_open |= is_side_open
        return is_open

    def first_passed(self, branches: Sequence[Tests]) -> Indices:
        """Give each row's first branch whose tests it passes, or `len(branches)` for none."""

        def search_from(start: int) -> Indices:
            chunk = self.take(slice(start, start + _CHUNK_ROWS))
            # Keeping the highest of falling ranks is several times faster than masked assignment.
            rank = np.zeros(chunk.n_rows, np.min_scalar_type(len(branches)))
            for index, tests in enumerate(branches):
                own_rank = rank.dtype.type(len(branches) - index)
                np.maximum(rank, chunk.passes(tests) * own_rank, out=rank)
            return len(branches) - rank

        starts = range(0, max(self.n_rows, 1), _CHUNK_ROWS)
        return np.concatenate(map_columns(search_from, starts, self.n_rows))

    def answer_positions(self, choice: FirstMatch, answers: Sequence[Rule], none: int) -> Indices:
        """Give the position in `answers` of each row's answer, or `none` if it passes no step."""
        position_of = {answer.id: position for position, answer in enumerate(answers)}
        positions = [*(position_of[step.answer.id] for step in choice.steps), none]
        return np.array(positions).take(self.first_passed([step.tests for step in choice.steps]))


def matcher_for(conditions: Iterable[Condition], schema: Schema, table: pd.DataFrame) -> Matcher:
    return Matcher.read((condition.column for condition in conditions), schema, table)


def where_each_is_true(
    conditions: Sequence[Condition], schema: Schema, table: pd.DataFrame
) -> Mask:
    """Find where each of the conditions is true. The shape is (conditions, rows)."""
    matcher = matcher_for(conditions, schema, table)
    masks = [matcher.passes([test]) for test in true_tests(conditions, schema)]
    return np.array(masks, bool).reshape(len(conditions), len(table))


def _evaluate(test: Test, cells: Cells) -> Mask:
    if isinstance(test, LevelTest):
        assert isinstance(cells, Labels)
        levels = set(test.levels)
        passed = cells.among(set(cells.spellings) - levels if test.negated else levels)
    else:
        assert isinstance(cells, Numbers)
        values = cells.values
        passed = test.spans[0].spans_each(values) if test.spans else np.zeros(len(values), bool)
        for span in test.spans[1:]:
            passed |= span.spans_each(values)
        for code in test.without:
            passed &= values != code
        for code in test.values:
            passed |= values == code
        if test.text and cells.text is not None:
            passed |= cells.text
    return passed | cells.blank if test.blank else passed
