"""Read the condition on one row of the Edit sheet."""

import math
import re

from rulekit._utils.values import fold, spell
from rulekit.errors import suggestion
from rulekit.io.workbook import grammar
from rulekit.io.workbook.cells import Cell, Row
from rulekit.io.workbook.grammar import escape, split_items
from rulekit.io.workbook.record import Record
from rulekit.model.conditions import Condition, Interval, Levels, thresholds_of
from rulekit.model.schema import Column

_ARITHMETIC = re.compile(r"[-+*/×÷()=]")
_HOW_TO_DERIVE = (
    "A formula cannot be added in the workbook. Build the book again with a derived column, as in "
    '`derive={"ltv": "Amount / Price"}`, and it will be a field here.'
)


class ConditionReader:
    """`columns` are the fields as they now stand on the Fields sheet, by name."""

    def __init__(self, record: Record, columns: dict[str, Column]) -> None:
        self._columns = columns
        self._words = record.words
        self._fields_sheet = f'the sheet "{record.words["sheet"]["fields"]}"'
        # A spreadsheet keeps 15 digits, so a limit that agrees so far was not edited.
        self._exact_limits = {
            (condition.column, f"{limit:.15g}"): limit
            for rule in record.book.all_rules
            for condition in rule.all_conditions
            for limit in thresholds_of([condition])
        }

    def read(self, row: Row) -> Condition | None:
        """Note the row's mistakes, and give its condition if its field and test make sense."""
        column = self._read_field(row["field"])
        tests = self._words["test"]
        test = grammar.SYMBOLS.get(row["test"].text) or row["test"].choose(tests, "test")
        choice = row["blank"].text and row["blank"].choose(self._words["blank"], "choice")
        blank = grammar.BLANKS[choice or "refer"]
        if column is None or test is None:
            return None
        allowed = grammar.NUMBER_TESTS if column.kind == "number" else grammar.LEVEL_TESTS
        if test not in allowed:
            options = ", ".join(tests[key] for key in allowed)
            row["test"].refuse(f'"{column.name}" is a {column.kind}, so choose from: {options}.')
            return None
        needs_value = test in grammar.TESTS_WITH_VALUE
        if needs_value and not row["value"].text:
            row["value"].refuse("this test needs a value.")
        elif row["value"].text and not needs_value:
            row["value"].refuse("this test takes no value.")
        if test in ("blank", "not_blank"):
            blank = test == "blank"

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
        advice = "A new field needs a row there first."
        if _ARITHMETIC.search(cell.text):
            advice = f"{_HOW_TO_DERIVE} A column of the data needs only a row on that sheet."
        names = {name: name for name in self._columns}
        name = cell.choose(names, f"field on {self._fields_sheet}", advice)
        return None if name is None else self._columns[name]

    def _read_limit(self, cell: Cell, column: Column, is_needed: bool) -> float:
        if cell.number is None and is_needed:
            problem = f'"{cell.text}" is not a number.'
            terms = {fold(term.strip()) for term in _ARITHMETIC.split(cell.text)}
            if terms.intersection(map(fold, self._columns)):
                problem += f" {_HOW_TO_DERIVE}"
            cell.refuse(problem)
        limit = cell.number or 0
        return self._exact_limits.get((column.name, f"{limit:.15g}"), limit)

    def _read_items(
        self, cell: Cell, known: dict[str, str], noun: str, column: Column
    ) -> frozenset[str]:
        """Read a list of levels or codes. `known` maps each allowed item to what it stands for."""
        items = split_items(cell.text)
        for item in items:
            if item not in known:
                cell.refuse(
                    f'"{item}" is not a {noun} of "{column.name}". {suggestion(item, known)} '
                    f"Put ; between several, and add a new one on {self._fields_sheet} first."
                )
        return frozenset(known[item] for item in items if item in known)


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
        low,
        high,
        low_closed=passes_at,
        high_closed=passes_at,
        codes=codes,
        blank=blank,
    )
