"""Read the condition on one row of the Edit sheet."""

import math
import re

from rulekit._utils.values import fold, spell
from rulekit.errors import suggestion
from rulekit.io.workbook import grammar
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.grammar import Words, escape, keys_by_word, split_items
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook

_ARITHMETIC = re.compile(r"[-+*/×÷()=]")
_HOW_TO_DERIVE = (
    "A formula cannot be added in the workbook. Build the book again with a derived column, as in "
    '--derive "ltv=Amount / Price", and it will be a field here.'
)


class ConditionReader:
    """`columns` are the fields as they now stand on the Fields sheet, by name."""

    def __init__(
        self, original: RuleBook, columns: dict[str, Column], words: Words, mistakes: Mistakes
    ) -> None:
        self._columns = columns
        self._words = words
        self._mistakes = mistakes
        self._exact_limits = _limits_by_rounding(original)

    def read(self, row: Row) -> Condition | None:
        """Note the row's mistakes, and give its condition if its field and test make sense."""
        column = self._read_field(row["field"])
        tests = keys_by_word(self._words, "test") | grammar.SYMBOLS
        test = self._mistakes.read_choice(row["test"], tests, "test")
        blank = self._read_blank(row["blank"])
        if column is None or test is None:
            return None
        allowed = grammar.NUMBER_TESTS if column.kind == "number" else grammar.LEVEL_TESTS
        if test not in allowed:
            options = ", ".join(self._words["test"][key] for key in allowed)
            self._mistakes.add(
                row["test"], f'"{column.name}" is a {column.kind}, so choose from: {options}.'
            )
            return None
        needs_value = test in grammar.TESTS_WITH_VALUE
        if needs_value and not row["value"].text:
            self._mistakes.add(row["value"], "this test needs a value.")
        elif row["value"].text and not needs_value:
            self._mistakes.add(row["value"], "this test takes no value.")
        if test == "blank":
            blank = True
        elif test == "not_blank":
            blank = False

        known_codes = {escape(spell(column.as_given(code))): spell(code) for code in column.special}
        codes = self._read_items(row["codes"], known_codes, "special code", column)
        if column.kind == "category":
            known_levels = {escape(level): level for level in column.levels}
            levels = self._read_items(row["value"], known_levels, "level", column)
            complement = test in ("none_of", "any", "not_blank")
            return Levels(column.name, levels, complement=complement, blank=blank)
        limit = self._read_limit(row["value"], column, needs_value)
        return _make_interval(column, test, limit, frozenset(map(float, codes)), blank)

    def _read_field(self, cell: Cell) -> Column | None:
        names = {name: name for name in self._columns}
        name = self._mistakes.read_choice(
            cell, names, f'field on the sheet "{self._words["sheet"]["fields"]}"'
        )
        if name is not None:
            return self._columns[name]
        advice = "A new field needs a row there first."
        if _ARITHMETIC.search(cell.text):
            advice = f"{_HOW_TO_DERIVE} A column of the data needs only a row on that sheet."
        self._mistakes.messages[cell.address] += f" {advice}"
        return None

    def _read_blank(self, cell: Cell) -> bool | None:
        """Read "If blank". An empty cell means the same as "refer"."""
        if not cell.text:
            return None
        key = self._mistakes.read_choice(cell, keys_by_word(self._words, "blank"), "choice")
        return grammar.BLANKS[key or "refer"]

    def _read_limit(self, cell: Cell, column: Column, is_needed: bool) -> float:
        if cell.number is None and is_needed:
            problem = f'"{cell.text}" is not a number.'
            terms = {fold(term.strip()) for term in _ARITHMETIC.split(cell.text)}
            if terms.intersection(map(fold, self._columns)):
                problem += f" {_HOW_TO_DERIVE}"
            self._mistakes.add(cell, problem)
        limit = cell.number or 0
        return self._exact_limits.get((column.name, _as_sheet_keeps(limit)), limit)

    def _read_items(
        self, cell: Cell, known: dict[str, str], noun: str, column: Column
    ) -> frozenset[str]:
        """Read a list of levels or codes. `known` maps each allowed item to what it stands for."""
        items = split_items(cell.text)
        for item in items:
            if item not in known:
                self._mistakes.add(
                    cell,
                    f'"{item}" is not a {noun} of "{column.name}". {suggestion(item, known)} '
                    "Put ; between several, and add a new one on the sheet "
                    f'"{self._words["sheet"]["fields"]}" first.',
                )
        return frozenset(known[item] for item in items if item in known)


def _as_sheet_keeps(number: float) -> str:
    return f"{number:.15g}"


def _limits_by_rounding(book: RuleBook) -> dict[tuple[str, str], float]:
    """Index the book's limits by their column and their first 15 digits.

    A spreadsheet keeps no more than that, so a limit that agrees so far was not edited.
    """
    limits = set()
    for rule in book.all_rules:
        for condition in rule.all_conditions:
            if isinstance(condition, Interval):
                limits.add((condition.column, condition.low))
                limits.add((condition.column, condition.high))
    return {(name, _as_sheet_keeps(limit)): limit for name, limit in limits}


def _make_interval(
    column: Column, test: str, limit: float, codes: frozenset[float], blank: bool | None
) -> Interval:
    passes_below, passes_at, passes_above = (
        digit == "0" for digit in grammar.FAILURE_PATTERNS[test]
    )
    if test in grammar.COMPARISONS:
        low = -math.inf if passes_below else limit
        high = math.inf if passes_above else limit
    elif passes_at:  # Every number passes.
        low, high = -math.inf, math.inf
    else:  # No number passes.
        low, high = math.inf, -math.inf
    if test == "blank":
        codes = frozenset()
    elif test == "not_blank":
        codes = frozenset(column.special)
    return Interval(
        column.name,
        low=low,
        high=high,
        low_closed=passes_at,
        high_closed=passes_at,
        codes=codes,
        blank=blank,
    )
