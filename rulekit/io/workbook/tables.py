"""Find a table among a sheet's cells, wherever its header and its columns now stand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rulekit._utils.values import fold
from rulekit.errors import RulekitError, warn
from rulekit.io.workbook.cells import Cell, Mistakes, Row, WorkbookFile
from rulekit.io.workbook.grammar import Words

TERM_KEY = "term "  # In a row of the Edit sheet, a term's key is this and its heading's address.


@dataclass(frozen=True)
class SheetTable:
    """`positions` gives the place of each wanted column in the header and the rows, by its key."""

    header: list[Cell]
    body: list[list[Cell]]
    positions: Mapping[str, int]

    def filled_rows(
        self, mistakes: Mistakes, follow: Callable[[Cell], Cell] = lambda cell: cell
    ) -> list[Row]:
        """Give the rows that hold anything. `follow` leads from a reference to its cell."""
        rows: list[Row] = []
        for cells in self.body:
            row = {key: follow(cells[position]) for key, position in self.positions.items()}
            for cell in row.values():
                if cell.fault:
                    mistakes.add(cell, cell.fault)
            if any(cell.text for cell in row.values()):
                rows.append(row)
        return rows

    def warn_of_stray_note(self) -> None:
        """Warn of the first text that stands in a column with no title."""
        untitled = [
            position
            for position, title in enumerate(self.header)
            if not title.text and position not in self.positions.values()
        ]
        for cells in self.body:
            for position in untitled:
                if cells[position].text:
                    warn(
                        f"{cells[position].address}: notes outside the table are not kept. Use the "
                        "Comment column."
                    )
                    return


def find_table(file: WorkbookFile, words: Words, key: str) -> SheetTable:
    """Find "edit", or a table of the Fields sheet, by the row that has most of its titles."""
    name = words["sheet"]["edit" if key == "edit" else "fields"]
    rows = file.read_rows(name) or [[]]
    wanted = {fold(title) for title in words[key].values()}
    folded = [[fold(cell.text) for cell in row] for row in rows]
    n_matches = [len(wanted.intersection(row)) for row in folded]
    top = n_matches.index(max(n_matches))
    terms = term_positions(folded[top], words) if key == "edit" else range(0)
    # A term may have the name of another column, such as "type".
    titles = ["" if place in terms else title for place, title in enumerate(folded[top])]
    positions = {}
    for column, title in words[key].items():
        if titles.count(fold(title)) != 1:
            raise RulekitError(f'The sheet "{name}" needs one column headed "{title}".')
        positions[column] = titles.index(fold(title))
    for place in terms:
        positions[TERM_KEY + rows[top][place].address] = place
    n_rows = table_length(folded[top + 1 :], words, key)
    return SheetTable(rows[top], rows[top + 1 : top + 1 + n_rows], positions)


def term_positions(titles: Sequence[str], words: Words) -> range:
    """Find the columns of loan terms in a folded header. They stand between Reason and Comment."""
    reason, comment = (fold(words["edit"][key]) for key in ("reason", "comment"))
    if "term" not in words or reason not in titles or comment not in titles:
        return range(0)
    last_comment = max(place for place, title in enumerate(titles) if title == comment)
    return range(titles.index(reason) + 1, last_comment)


def table_length(rows: Sequence[Sequence[str]], words: Words, key: str) -> int:
    """Count the folded rows under a header, up to one that has only a later table's title."""
    keys = list(words.get("table", {}))
    later = keys[keys.index(key) + 1 :] if key in keys else []
    ends = [[fold(words["table"][each])] for each in later]
    for index, row in enumerate(rows):
        if [text for text in row if text] in ends:
            return index
    return len(rows)
