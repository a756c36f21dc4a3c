"""Read the loan terms from their columns on the Edit sheet, each of which is headed by a name."""

from collections import Counter

from rulekit._utils.values import fold
from rulekit.errors import RulekitError
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.grammar import Words, trim
from rulekit.io.workbook.tables import TERM_KEY, SheetTable
from rulekit.model.loan_terms import LoanTerms, TermValue, term_name, term_types, term_value
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook


class TermReader:
    def __init__(
        self, table: SheetTable, original: RuleBook, words: Words, mistakes: Mistakes
    ) -> None:
        self._words = words
        self._mistakes = mistakes
        self._headings = {
            key: table.header[position]
            for key, position in table.positions.items()
            if key.startswith(TERM_KEY)
        }
        self._typed: list[tuple[str, TermValue, Cell]] = []
        for position, heading in enumerate(table.header):
            if heading.text in original.term_types and position not in table.positions.values():
                mistakes.add(heading, f"this term's column was moved. {self._where_terms_go()}")

    def filled_cells(self, row: Row) -> list[Cell]:
        return [row[key] for key in self._headings if row[key].text]

    def refuse(self, row: Row, message: str) -> None:
        """Note a mistake for each term in a row that may have none."""
        for cell in self.filled_cells(row):
            self._mistakes.add(cell, message)

    def read(self, row: Row, old: Rule | None) -> LoanTerms:
        values = {}
        for key, heading in self._headings.items():
            if row[key].text and (name := self._read_name(heading)):
                old_value = old.terms.get(name) if old else None
                if (value := self._read_value(name, row[key], old_value)) is not None:
                    values[name] = value
                    self._typed.append((name, value, row[key]))
        return LoanTerms(values)

    def check_types(self) -> None:
        """After the last `read`, note each value that is not of its term's commoner type."""
        counts = Counter((name, isinstance(value, str)) for name, value, _cell in self._typed)
        for name, value, cell in self._typed:
            is_text = counts[name, True] > counts[name, False]
            if isinstance(value, str) != is_text:
                self._mistakes.add(
                    cell,
                    f'"{name}" is {"text" if is_text else "a number"} in other rules, and '
                    f'"{cell.text}" is not. Give the term one type.',
                )

    def _read_name(self, heading: Cell) -> str | None:
        if heading.text in ("", self._words["term"]["unnamed"]):
            self._mistakes.add(heading, "this column has terms. Type their name here, as in limit.")
            return None
        if sum(fold(other.text) == fold(heading.text) for other in self._headings.values()) > 1:
            self._mistakes.add(heading, f'two columns have the term "{heading.text}".')
        try:
            return term_name(heading.text)
        except RulekitError as error:
            self._mistakes.add(heading, f"{error} {self._where_terms_go()}")
            return None

    def _read_value(self, name: str, cell: Cell, old: TermValue | None) -> TermValue | None:
        if isinstance(old, str) and cell.value == old:
            return old
        try:
            value = term_value(
                name, trim(cell.value) if isinstance(cell.value, str) else cell.value
            )
            term_types([LoanTerms({name: value})])
        except RulekitError as error:
            self._mistakes.add(cell, str(error))
            return None
        return value

    def _where_terms_go(self) -> str:
        titles = self._words["edit"]
        return f'The terms are the columns between "{titles["reason"]}" and "{titles["comment"]}".'
